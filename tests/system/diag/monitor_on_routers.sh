#!/usr/bin/env bash
# The monitor with the socket back end, on Linux routers: it names a lossy access link and a lossy spine link.
set -euo pipefail
# shellcheck source=fabric.bash
source "$(dirname "$0")/fabric.bash"
# shellcheck source=monitor.bash
source "$(dirname "$0")/monitor.bash"
isolate "$@"
begin_run

make_fabric 3 2 2 2
write_config socket '[range(1; 7) | {ip: "192.0.2.\(.)", devices: [0, 1], interfaces: ["p0", "p1"]}]' '{}'
for host in 0 1 2 3 4 5; do
    start_agent "192.0.2.$((host + 1))" ip netns exec "host$host"
done
discover 3 12
start_probing
await "healthy turns" has_turn 10
expect_loss_incidents 0

drop leaf1 h2p1 20
access='.kind == "loss" and .layer == "l1" and .confidence == "identified" and
        (.suspects | map([.from, .to])) == [["198.18.2.6", "203.0.113.2"]]'
await "the access link's incident" has_alert ".event == \"raised\" and $access"
await "bad_link.txt" grep -rqF '[198.18.2.6-203.0.113.2]' --include=bad_link.txt output
mend leaf1
await "it to clear" has_alert ".event == \"cleared\" and $access"
expect_loss_incidents 1

# Linux hashes a reply as it does its request, so the two directions of this cable may not be told apart.
drop spine1 l2 20
await "the spine link's incident" has_alert '.event == "raised" and .kind == "loss" and .layer == "fabric" and
    (.suspects | map(.to)) - ["198.19.2.5"] == ["198.19.2.6"]'
expect_loss_incidents 2
