#!/usr/bin/env bash
# SPDX-License-Identifier: Apache-2.0
# monitor_on_built_fabrics.sh CASE: the monitor on Linux routers, wired and broken as real clusters are.
# shellcheck source=../../support/isolated.bash
source "$HCOMM_SOURCE_DIR/tests/support/isolated.bash"
# shellcheck source=../../support/fabric.bash
source "$HCOMM_SOURCE_DIR/tests/support/fabric.bash"
# shellcheck source=../../support/monitor.bash
source "$HCOMM_SOURCE_DIR/tests/support/monitor.bash"

make_fabric 3 2 2 2
leaves=(0 1 2)

# Each fabric port has its switch's one address: 198.19.200.(L+1) on a leaf, 198.19.201.(S+1) on a spine.
unnumber() {
    local leaf spine host
    for leaf in "${leaves[@]}"; do
        for spine in 0 1; do
            ip -n "leaf$leaf" address flush dev "s$spine"
            ip -n "leaf$leaf" address add "198.19.200.$((leaf + 1))/32" dev "s$spine"
            ip -n "spine$spine" address flush dev "l$leaf"
            ip -n "spine$spine" address add "198.19.201.$((spine + 1))/32" dev "l$leaf"
            for host in $((2 * leaf)) $((2 * leaf + 1)); do
                ip -n "spine$spine" route replace "198.18.$host.0/24" via "198.19.200.$((leaf + 1))" dev "l$leaf" onlink
            done
        done
        ip -n "leaf$leaf" route replace default nexthop via 198.19.201.1 dev s0 onlink nexthop via 198.19.201.2 dev s1 onlink
    done
}

spray() {
    local leaf spine
    for leaf in "${leaves[@]}"; do
        inside "leaf$leaf" nft 'add table ip spray; add chain ip spray c { type filter hook prerouting priority -150;
            meta mark set numgen random mod 2 offset 1; }'
        ip -n "leaf$leaf" rule add priority 10 table main suppress_prefixlength 0
        for spine in 0 1; do
            ip -n "leaf$leaf" route add default via "198.19.$leaf.$((4 * spine + 1))" table $((spine + 1))
            ip -n "leaf$leaf" rule add priority 20 fwmark $((spine + 1)) table $((spine + 1))
        done
    done
}

# strike_flows SWITCH MATCH ONE_IN: drops all of that share of the flows.
strike_flows() {
    inside "$1" nft "add rule ip faults forward $2 meta l4proto udp \
        jhash ip saddr . ip daddr . udp sport . udp dport mod $3 seed 7 == 0 drop"
}

# The cable from leaf 2 to spine 1 goes, and the routes move as BGP would move them.
lose_uplink() {
    local leaf host
    ip -n leaf2 route replace default via 198.19.2.1
    for leaf in 0 1; do
        for host in 4 5; do ip -n "leaf$leaf" route add "198.18.$host.0/24" via "198.19.$leaf.1"; done
    done
    ip -n leaf2 link set s1 down
}

case $1 in
unnumbered) unnumber ;;
spraying) spray ;;
esac
# Delay on a shared processor is real, and not the fabric's. The lost uplink is found by a quicker sweep.
write_config socket '[range(1; 7) | {ip: "192.0.2.\(.)", devices: [0, 1], interfaces: ["p0", "p1"]}]' \
    "{timeout_ms: 200, thresholds: {delay_us: 1e6}, topology: {retrace_interval_s: 20}}"
for host in 0 1 2 3 4 5; do
    start_agent "192.0.2.$((host + 1))" ip netns exec "host$host"
done
discover 3 12
start_probing
eventually has_turn 8
not has_alert true

holds='any(.suspects[]; .to == "198.19.2.6")'
case $1 in
unnumbered)
    drop spine1 l2 30
    expected='.kind == "loss" and .confidence == "identified" and
              any(.suspects[]; .from == "198.19.201.2" and .to == "198.19.200.3")'
    ;;
bond)
    strike_flows spine1 'oifname "l2"' 2
    expected=".kind == \"loss\" and $holds"
    ;;
black_hole)
    strike_flows spine1 "" 3
    expected=".kind == \"loss\" and (.layer == \"switch\" or .confidence == \"ambiguous\") and $holds"
    ;;
spraying)
    drop spine1 l2 30
    expected=".kind == \"loss\" and .confidence == \"ambiguous\" and $holds"
    ;;
lost_uplink)
    lose_uplink
    expected=".kind == \"capacity\" and .confidence == \"identified\" and $holds"
    ;;
*) fail "unknown case $1" ;;
esac
eventually has_alert ".event == \"raised\""
has_alert "$expected" >/dev/null || fail "the incident is not the expected one"
eventually grep -rq ^BAD --include=verdict.txt output
jq -es 'length == 1' output/*/alerts.jsonl >/dev/null || fail "one fault gave several incidents"
