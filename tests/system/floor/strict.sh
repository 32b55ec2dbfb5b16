#!/usr/bin/env bash
# SPDX-License-Identifier: Apache-2.0
# strict.sh PROTOCOL: the transport is strict on an old kernel too, and the kernel costs it no rule.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"

exits 0 "$build/tests/as_linux_4_19" "$build/hcomm-mock" run -- \
    "$build/hcomm-conform" --protocol "$1" --strict --timeout 60 --json "$scratch/report.json"
json_holds '.verdict == "conforms" and .level == "strict"' "$scratch/report.json"
json_holds '.protocols[].rules[] | .status == "passed" or (.reason | test("no diag extension|no library of its own|uses a device of hcomm-mock|no mock verbs device|has no queueNum|needs --(require|profile)"))' \
    "$scratch/report.json"
