#!/usr/bin/env bash
# SPDX-License-Identifier: Apache-2.0
# The monitor with live agents on a simulated rail-only fabric: two rails of two leaves, with no route between them.
# shellcheck source=../../support/isolated.bash
source "$HCOMM_SOURCE_DIR/tests/support/isolated.bash"
# shellcheck source=../../support/monitor.bash
source "$HCOMM_SOURCE_DIR/tests/support/monitor.bash"

set_faults() {
    jq -n "{version: 1, network: {faults: [$1], rail_only: true,
        topology: {kind: \"leaf_spine\", wiring: \"rail\", hosts: 6, devices_per_host: 2, leaves: 4, spines: 2}}}" >draft.json
    mv draft.json fabric.json
}

set_faults ''
export HCOMM_MOCK_FABRIC=$scratch/fabric.json HCOMM_MOCK_RUN_ID=${scratch##*.} HCOMM_NIC_SIM_PACE_PROBES=0
write_config sim '[range(1; 7) | {ip: "127.1.0.\(.)", devices: [0, 1]}]' '{}'
for host in 0 1 2 3 4 5; do
    start_agent "127.1.0.$((host + 1))"
done
discover 4 12
shows '^the 2 rails are not joined' topo.log

sed -i 's/"turns": 1000/"turns": 10/' config.json
exits 0 "$monitor" probe -f config.json --check
shows '^GOOD.* 12 of 12 devices .*the 2 rails are not joined'
# A task between the rails would lose every probe.
awk 'NR == 1 { for (i = 1; i <= NF; i++) column[$i] = i; next }
     $column["received"] == 0 { lost++ } END { exit lost || NR < 100 }' output/*/samples.tsv || fail "a task leaves its rail"

set_faults '{kind: "loss", device: "host4/1", probability: 0.2}'
exits 1 "$monitor" probe -f config.json --check
has_alert '.kind == "loss" and .layer == "l1" and .confidence == "identified" and
    (.suspects | map(.from)) == ["10.1.4.2"]' >/dev/null || fail "the lossy link is not named"
prints 1 loss_incidents
