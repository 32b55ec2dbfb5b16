#!/usr/bin/env bash
# SPDX-License-Identifier: Apache-2.0
# Which provider the plugin takes, and what it says when there is none.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
unset FI_PROVIDER HCOMM_NIC_OFI_PROVIDER HCOMM_NIC_OFI_DOMAIN
export FI_PROVIDER_PATH=$build/tests/ofi/providers HCOMM_NIC_LOG_LEVEL=info
transfer=("$build/hcomm-perf" --protocol 1103 --test write_lat --size 64 --duration-ms 10)

# refuses TEXT SETTING...
refuses() {
    exits 2 env "${@:2}" "${transfer[@]}"
    complained "$1"
    not grep "hcomm was asked" "$scratch/err"
}

fi_info -p hcomm 2>"$scratch/err" || true
complained "the provider hcomm was asked"
exits 0 "${transfer[@]}"
complained "uses the provider tcp"
not grep "hcomm was asked" "$scratch/err"
refuses "Found: none. With RMA: none." FI_PROVIDER=hcomm
refuses "runs on HCOMM's plugins" "HCOMM_NIC_OFI_PROVIDER=hcomm;ofi_rxm"

refuses "no libfabric provider named udp has RMA" FI_PROVIDER=^ofi_rxd HCOMM_NIC_OFI_PROVIDER=udp
shows "Found: [^.]*udp[^.]*\. With RMA: tcp" "$scratch/err"
not grep "With RMA: [^.]*udp" "$scratch/err"
refuses "in the domain absent" HCOMM_NIC_OFI_DOMAIN=absent

echo "not a library" >"$scratch/libfabric.so.1"
refuses "cannot load libfabric" "LD_LIBRARY_PATH=$scratch"
LD_LIBRARY_PATH=$scratch exits 0 "$build/hcomm-info" "$build/lib/hcomm_plugin/libhcomm_nic_ofi.so"
