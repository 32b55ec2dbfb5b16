#!/usr/bin/env bash
# library_checks.sh FOREIGN_FOLDER VENDOR_BUILD: which liburma each build of the ub plugin accepts.
set -euo pipefail

ours=$HCOMM_BUILD_DIR/lib/hcomm_plugin/libhcomm_nic_ub.so
export LD_LIBRARY_PATH=$1 HCOMM_NIC_LOG_LEVEL=info

expect() {
    local output
    output=$("$HCOMM_BUILD_DIR/hcomm-info" "$1" 2>&1)
    if [[ $output != *"$2"* ]]; then
        printf 'Expected "%s" in:\n%s\n' "$2" "$output" >&2
        exit 1
    fi
}

expect "$ours" "is not the mock"
HCOMM_NIC_UB_TRUST_LIBRARY=1 expect "$ours" "lacks urma_uninit"
expect "$2" "lacks urma_uninit"
LD_LIBRARY_PATH=$HCOMM_BUILD_DIR/lib/hcomm_mock expect "$2" udma0
