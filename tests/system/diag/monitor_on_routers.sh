#!/usr/bin/env bash
# The monitor with the socket back end, on Linux routers: it names a lossy access link and a lossy spine link.
# shellcheck source=../../support/isolated.bash
source "$HCOMM_SOURCE_DIR/tests/support/isolated.bash"
# shellcheck source=../../support/fabric.bash
source "$HCOMM_SOURCE_DIR/tests/support/fabric.bash"
# shellcheck source=../../support/monitor.bash
source "$HCOMM_SOURCE_DIR/tests/support/monitor.bash"

make_fabric 3 2 2 2
write_config socket '[range(1; 7) | {ip: "192.0.2.\(.)", devices: [0, 1], interfaces: ["p0", "p1"]}]' '{}'
for host in 0 1 2 3 4 5; do
    start_agent "192.0.2.$((host + 1))" ip netns exec "host$host"
done
discover 3 12
start_probing
eventually has_turn 10
prints 0 loss_incidents

drop leaf1 h2p1 20
access='.kind == "loss" and .layer == "l1" and .confidence == "identified" and
        (.suspects | map([.from, .to])) == [["198.18.2.6", "203.0.113.2"]]'
eventually has_alert ".event == \"raised\" and $access"
eventually grep -rqF '[198.18.2.6-203.0.113.2]' --include=bad_link.txt output
mend leaf1
eventually has_alert ".event == \"cleared\" and $access"
prints 1 loss_incidents

# Linux hashes a reply as it does its request, so the two directions of this cable may not be told apart.
drop spine1 l2 20
eventually has_alert '.event == "raised" and .kind == "loss" and .layer == "fabric" and
    (.suspects | map(.to)) - ["198.19.2.5"] == ["198.19.2.6"]'
prints 2 loss_incidents
