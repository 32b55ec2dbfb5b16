#!/usr/bin/env bash
# The monitor with its default back end, on mock NPUs: it names a lossy access link, and then a dead one.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
# shellcheck source=../../support/monitor.bash
source "$HCOMM_SOURCE_DIR/tests/support/monitor.bash"

set_faults() {
    jq -n "{version: 1, hccn: {first_physical_id: 4}, network: {faults: [$1],
        topology: {kind: \"leaf_spine\", hosts: 2, devices_per_host: 4, leaves: 2, spines: 2}}}" >draft.json
    mv draft.json fabric.json
}

set_faults ''
export HCOMM_MOCK_RUN_ID=${scratch##*.} TMPDIR=$scratch HCOMM_NIC_HCCN_TRACE_GAP_MS=0 HCOMM_NIC_HCCN_CONNECT_TIMEOUT_MS=100
write_config hccn "[\"$(own_loopback 0)\", \"$(own_loopback 1)\"] | map({ip: ., devices: [4, 5, 6, 7]})" '{pingpong: {times: 25}}'
for host in 0 1; do
    start_agent "$(own_loopback $host)" env HCOMM_MOCK_HOST=host$host "$HCOMM_BUILD_DIR/hcomm-mock" run --fabric fabric.json --
done
discover 2 8
start_probing
eventually has_turn 2
prints 0 loss_incidents

set_faults '{kind: "loss", device: "host1/2", probability: 0.2}'
eventually has_alert '.kind == "loss" and .layer == "l1" and .confidence == "identified" and
    (.suspects | map([.from, .to])) == [["10.1.1.3", "10.250.0.2"]]'
prints 1 loss_incidents

set_faults '{kind: "dead", device: "host0/1"}'
eventually has_alert '.event == "raised" and .layer == "l1" and
    (.kind == "down" or .kind == "loss") and (.suspects | map(.from)) == ["10.1.0.2"]'
eventually grep -rq '_dev7,0,true' output
