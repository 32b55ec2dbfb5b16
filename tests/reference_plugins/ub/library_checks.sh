#!/usr/bin/env bash
# library_checks.sh FOREIGN_FOLDER VENDOR_BUILD: which liburma each build of the ub plugin accepts.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"

ours=$build/lib/hcomm_plugin/libhcomm_nic_ub.so
export LD_LIBRARY_PATH=$1 HCOMM_NIC_LOG_LEVEL=info

# examined PLUGIN TEXT
examined() {
    exits 0 "$build/hcomm-info" "$1"
    grep -qF -- "$2" "$scratch"/{out,err} || fail "hcomm-info does not say '$2'"
}

examined "$ours" "is not the mock"
HCOMM_NIC_UB_TRUST_LIBRARY=1 examined "$ours" "lacks urma_uninit"
examined "$2" "lacks urma_uninit"
LD_LIBRARY_PATH=$build/lib/hcomm_mock examined "$2" udma0
