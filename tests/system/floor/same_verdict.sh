#!/usr/bin/env bash
# SPDX-License-Identifier: Apache-2.0
# same_verdict.sh PROTOCOL: it is strict on an old kernel too, and no rule that runs on this one is left out there.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"

conform=("$build/hcomm-mock" run -- "$build/hcomm-conform" --protocol "$1" --strict --timeout 60)
exits 0 "$build/tests/as_linux_4_19" "${conform[@]}" --json "$scratch/old.json"
exits 0 "${conform[@]}" --json "$scratch/new.json"
for kernel in old new; do
    json_holds '.verdict == "conforms" and .level == "strict"' "$scratch/$kernel.json"
    jq -r '.protocols[] | .absent[], (.rules[] | "\(.id) \(.status)")' "$scratch/$kernel.json" >"$scratch/$kernel"
done
exits 0 diff "$scratch/old" "$scratch/new"
