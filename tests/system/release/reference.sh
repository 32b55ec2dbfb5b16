#!/usr/bin/env bash
# SPDX-License-Identifier: Apache-2.0
# The API reference builds with no warning, and describes every name in the kit's headers.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
cd "$HCOMM_SOURCE_DIR"

reference() { printf '%s\n' "$(<docs/Doxyfile)" "$@" | doxygen -; }
reference "OUTPUT_DIRECTORY = $build/reference"
for header in sdk/kit/include/*.h; do
    found -F "${header##*/}" "$build/reference/html/files.html"
done
# HCOMM's own enumerators are left bare, so only the kit's warnings count.
exits 0 reference "OUTPUT_DIRECTORY = $scratch" "EXTRACT_ALL = NO" "WARN_IF_UNDOC_ENUM_VAL = YES" "WARN_AS_ERROR = NO"
complained "hcomm_res_defs.h"
not grep sdk/kit/ "$scratch/err"
