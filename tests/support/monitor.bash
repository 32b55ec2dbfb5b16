# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash disable=SC2154
# Whole runs of the monitor, as an operator makes them, in the scratch folder. Source it after check.bash or
# isolated.bash.

monitor=$build/hcomm-monitor
cd "$scratch" || exit
(umask 077 && od -An -N32 -tx1 /dev/urandom | tr -d ' \n' >key)

# write_config BACKEND HOSTS PROBE: HOSTS is a jq list of {ip, devices, interfaces?}; PROBE is merged into "probe".
write_config() {
    jq -n "($2) as \$hosts | {
        schema_version: 2,
        security: {key_file: \"$scratch/key\"},
        hosts: [\$hosts[] | {id: .ip} + del(.devices)],
        probe: ({backend: \"$1\", scope: (\$hosts | map({(.ip): .devices}) | add),
                 pingpong: {turns: 1000, turn_interval_ms: 100}} * $3)}" >config.json
}

# start_agent ADDRESS [WRAPPER...]
start_agent() {
    "${@:2}" "$HCOMM_BUILD_DIR/rpc_host" -f config.json -i "$1" >"agent-$1.log" 2>&1 &
    started+=($!)
    eventually grep -qi listen "agent-$1.log"
}

# discover DOMAINS DEVICES
discover() {
    "$monitor" topo -f config.json >topo.log 2>&1 || fail "topo exited with $?"
    json_holds ".status == \"complete\" and (.mesh_map | length) == $1 and .discovered_device_count == $2" \
        output/probe_topo_lldp.json
}

start_probing() {
    "$monitor" probe -f config.json >probe.log 2>&1 &
    started+=($!)
}

has_turn() {
    awk -v turn="$1" '$1 == turn { found = 1 } END { exit !found }' output/*/samples.tsv
}

has_alert() {
    jq -es "any(.[]; $1)" output/*/alerts.jsonl
}

# Latency is left out: on a shared processor it is real, and not the fabric's.
loss_incidents() {
    jq -s 'map(select(.event == "raised" and (.kind == "loss" or .kind == "down"))) | length' output/*/alerts.jsonl
}

# A loopback address that no overlapping run uses.
own_loopback() {
    echo "127.$((64 + $1)).$(($$ >> 8 & 255)).$(($$ & 255))"
}
