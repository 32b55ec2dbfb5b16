#!/usr/bin/env bash
# What an agent with 8 socket devices costs at default settings: on loopback, and as root on Linux routers too.
# In network namespaces the kernel forwards a packet inside the call that sends it, so there the agent is also
# charged with the switches' work.
set -euo pipefail
support=$(cd "$(dirname "$0")/../../support" && pwd)
if (($# == 0)); then
    "$0" loopback
    if ((EUID == 0)); then "$0" routers; else echo "routers: left out, since network namespaces need root"; fi
    exit
elif [[ $1 == routers ]]; then
    # shellcheck source=../../support/isolated.bash
    source "$support/isolated.bash"
else
    # shellcheck source=../../support/check.bash
    source "$support/check.bash"
fi
# shellcheck source=../../support/fabric.bash
source "$support/fabric.bash"
# shellcheck source=../../support/monitor.bash
source "$support/monitor.bash"

seconds=20
defaults='{pingpong: {turn_interval_ms: 1000}}'

cpu_ticks() {
    awk '{ print $14 + $15 }' "/proc/$1/stat"
}

measure() {
    local agent=${started[0]} before
    discover 2 16
    start_probing
    eventually has_turn 2
    before=$(cpu_ticks "$agent")
    sleep "$seconds"
    awk -v where="$1" -v ticks=$(($(cpu_ticks "$agent") - before)) -v whole=$((seconds * $(getconf CLK_TCK))) \
        -v tasks="$(awk '$1 == 1' output/*/samples.tsv | wc -l)" '$1 == "VmHWM:" {
        printf "%-9s %d tasks a host: %.1f%% of a core, %.1f MiB resident at most\n",
            where, tasks / 2, 100 * ticks / whole, $2 / 1024 }' "/proc/$agent/status"
}

case $1 in
loopback)
    hosts=("$(own_loopback 0)" "$(own_loopback 1)")
    ports=$(for port in {2..17}; do own_loopback "$port"; done | jq -cRn '[inputs]')
    write_config socket "[{ip: \"${hosts[0]}\", interfaces: ${ports}[:8]}, {ip: \"${hosts[1]}\", interfaces: ${ports}[8:]}]
        | map(.devices = [range(8)])" "($defaults + {domains: {a: [\"${hosts[0]}\"], b: [\"${hosts[1]}\"]}})"
    start_agent "${hosts[0]}"
    start_agent "${hosts[1]}"
    measure loopback
    ;;
routers)
    make_fabric 2 2 1 8
    write_config socket '[1, 2] | map({ip: "192.0.2.\(.)", devices: [range(8)], interfaces: [range(8) | "p\(.)"]})' "$defaults"
    start_agent 192.0.2.1 ip netns exec host0
    start_agent 192.0.2.2 ip netns exec host1
    measure routers
    ;;
*) fail "name loopback or routers, or nothing for both" ;;
esac
