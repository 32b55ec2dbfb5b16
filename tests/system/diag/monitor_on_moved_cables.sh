#!/usr/bin/env bash
# SPDX-License-Identifier: Apache-2.0
# The monitor on Linux routers with lldpd: a port that hears two switches, and a cable that moves to another leaf.
# shellcheck source=../../support/isolated.bash
source "$HCOMM_SOURCE_DIR/tests/support/isolated.bash"
# shellcheck source=../../support/fabric.bash
source "$HCOMM_SOURCE_DIR/tests/support/fabric.bash"
# shellcheck source=../../support/monitor.bash
source "$HCOMM_SOURCE_DIR/tests/support/monitor.bash"

make_fabric 2 1 2 2
write_config socket '[range(1; 5) | {ip: "192.0.2.\(.)", devices: [0, 1], interfaces: ["p0", "p1"]}]' \
    '{timeout_ms: 200, thresholds: {delay_us: 1e6}}'
for host in 0 1 2 3; do
    start_agent "192.0.2.$((host + 1))" ip netns exec "host$host"
done
discover 2 8
start_probing
eventually has_turn 2

# A second speaker on one port, as behind an unmanaged switch. Its chassis sorts after the leaf's.
printf 'configure system hostname stray\nconfigure system chassisid stray\nconfigure lldp tx-interval 1\n' >stray.conf
inside leaf1 lldpd -d -u /run/stray.socket -O "$PWD/stray.conf" -L "$(command -v lldpcli)" \
    -m 203.0.113.9 -I h3p0 >stray.log 2>&1 &

# The second port of host 0 goes from leaf 0 to leaf 1, and keeps its address.
ip -n leaf0 link set h0p1 netns leaf1
ip -n leaf1 -batch - <<END
link set h0p1 name h9p9
address add 198.18.0.5/30 dev h9p9
link set h9p9 up
END
ip -n spine0 route add 198.18.0.4/30 via 198.19.1.2

eventually grep -q '192.0.2.4: .*hears two switches, leaf1 .* and stray .*probe.domains' probe.log
eventually grep -q '192.0.2.1: device .* has moved from leaf0 h0p1 to leaf1 h9p9' probe.log
eventually grep -rq ^GOOD --include=verdict.txt output

drop leaf1 h9p9 20
eventually has_alert '.event == "raised" and .kind == "loss" and .layer == "l1" and .confidence == "identified" and
    (.suspects | map([.from, .to, .switch_name, .switch_port])) == [["198.18.0.6", "203.0.113.2", "leaf1", "h9p9"]]'
not has_alert 'any(.suspects[]; .from != "198.18.0.6")'
