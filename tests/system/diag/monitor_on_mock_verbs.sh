#!/usr/bin/env bash
# The monitor with the roce back end, on the mock libibverbs: it names the port that loses packets.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
# shellcheck source=../../support/monitor.bash
source "$HCOMM_SOURCE_DIR/tests/support/monitor.bash"

export HCOMM_MOCK_RUN_ID=${scratch##*.}
ports=$(for port in 2 3 4 5 6 7; do own_loopback "$port"; done | jq -cRn '[inputs]')
jq -n "{version: 1, faults: [{kind: \"loss\", device: \"nic4\", probability: 0.3}],
    devices: ($ports | to_entries | map({name: \"nic\\(.key)\", kind: \"verbs\", addresses: [.value]}))}" >fabric.json
hosts=("$(own_loopback 0)" "$(own_loopback 1)")
# Few packets and a long timeout: the mock is software, and what comes late counts as lost.
write_config roce "[{ip: \"${hosts[0]}\", devices: [0, 1, 2], interfaces: [\"nic0\", \"nic1\", \"nic2\"]},
                    {ip: \"${hosts[1]}\", devices: [0, 1, 2], interfaces: [\"nic3\", \"nic4\", \"nic5\"]}]" \
    "{timeout_ms: 1000, pingpong: {times: 20, interval_ms: 10}, topology: {sport_begin: 62000},
      domains: {\"203.0.113.1\": [\"${hosts[0]}\", \"${hosts[1]}\"]}}"
for host in "${hosts[@]}"; do
    start_agent "$host" "$HCOMM_BUILD_DIR/hcomm-mock" run --fabric fabric.json --
done
discover 1 6
start_probing
eventually has_alert ".kind == \"loss\" and .layer == \"l1\" and .confidence == \"identified\" and
    (.suspects | map([.from, .to])) == [[\"$(own_loopback 6)\", \"203.0.113.1\"]]"
prints 1 loss_incidents
