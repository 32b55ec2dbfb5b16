# Whole runs of the monitor, as an operator makes them. Source it, and call `begin_run` first.

monitor=$HCOMM_BUILD_DIR/hcomm-monitor
started=()

fail() {
    echo "FAILED: $*" >&2
    tail -n 25 ./*.log output/*/alerts.jsonl >&2 || true
    exit 1
}

end_run() {
    ((${#started[@]} == 0)) || kill "${started[@]}" 2>/dev/null || true
    ((${#started[@]} == 0)) || wait "${started[@]}" 2>/dev/null || true
    rm -rf "$work"
}

# Moves to a new folder, which holds the key and goes at exit with every process in `started`.
begin_run() {
    work=$(mktemp -d)
    trap end_run EXIT
    cd "$work" || exit 1
    (umask 077 && od -An -N32 -tx1 /dev/urandom | tr -d ' \n' >key)
}

# await WHAT COMMAND...
await() {
    local deadline=$((SECONDS + 60))
    until "${@:2}" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || fail "gave up waiting for $1"
        sleep 0.2
    done
}

# write_config BACKEND HOSTS PROBE: HOSTS is a jq list of {ip, devices, interfaces?}; PROBE is merged into "probe".
write_config() {
    jq -n "($2) as \$hosts | {
        schema_version: 2,
        security: {key_file: \"$work/key\"},
        hosts: [\$hosts[] | {id: .ip} + del(.devices)],
        probe: ({backend: \"$1\", scope: (\$hosts | map({(.ip): .devices}) | add),
                 pingpong: {turns: 1000, turn_interval_ms: 100}} * $3)}" >config.json
}

# start_agent ADDRESS [WRAPPER...]
start_agent() {
    "${@:2}" "$HCOMM_BUILD_DIR/rpc_host" -f config.json -i "$1" >"agent-$1.log" 2>&1 &
    started+=($!)
    await "the agent at $1" grep -qi listen "agent-$1.log"
}

# discover DOMAINS DEVICES
discover() {
    "$monitor" topo -f config.json >topo.log 2>&1 || fail "topo exited with $?"
    jq -e ".status == \"complete\" and (.mesh_map | length) == $1 and .discovered_device_count == $2" \
        output/probe_topo_lldp.json >/dev/null || fail "the topology is not $1 domains of $2 devices in all"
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
expect_loss_incidents() {
    jq -es "map(select(.event == \"raised\" and (.kind == \"loss\" or .kind == \"down\"))) | length == $1" \
        output/*/alerts.jsonl >/dev/null || fail "expected $1 incidents of loss"
}

# A loopback address that no overlapping run uses.
own_loopback() {
    echo "127.$((64 + $1)).$(($$ >> 8 & 255)).$(($$ & 255))"
}
