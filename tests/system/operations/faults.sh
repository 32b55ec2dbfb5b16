#!/usr/bin/env bash
# faults.sh COMMAND: fails each allocation and system call of one of the monitor's commands in turn.
# Options for fault-walk may follow. The plugins have walks of their own, so their calls are left alone.
# shellcheck disable=SC2016,SC2317
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
cd "$scratch"
export build monitor=$build/hcomm-monitor HOME=$scratch CONFIG=cluster.json
export HCOMM_MOCK_FABRIC=$scratch/fabric.json HCOMM_MOCK_RUN_ID=$scratch HCOMM_NIC_SIM_PACE_PROBES=0
export HCOMM_NIC_LOG_LEVEL=info backend=sim interfaces='' domains=''
options=("${@:2}")
plugins=$(find "$build/lib/hcomm_plugin" -name '*.so' -printf '%f,')

walk() { "$build/tests/fault-walk" --skip-file "$plugins" "${options[@]}" "$@"; }

no_drafts() {
    local drafts
    drafts=$(find . -name '*.tmp' -o -path '*/.hcomm-*/old' -o -name 'control.key.*') || return
    [[ -z $drafts ]]
}

# start_agent HOST [OPTION...]: sets $agent, and $port unless it has ended.
start_agent() {
    : >"agent$1.log"
    "$build/rpc_host" -i "127.1.0.$(($1 + 1))" -p 0 "${@:2}" 2>"agent$1.log" &
    agent=$! port=
    while [[ -z $port ]] && kill -0 $agent 2>/dev/null; do
        sleep 0.01
        port=$(sed -n 's/^listening on .*:\([0-9]*\)$/\1/p' "agent$1.log")
    done
}

# configure PORT...: one host for each, with three devices.
configure() {
    local host=0 port hosts='' scope=''
    for port; do
        hosts+="${hosts:+,}{\"id\": \"h$host\", \"ip\": \"127.1.0.$((host + 1))\", \"rpc_port\": $port, \"user\": \"ops\"$interfaces}"
        scope+="${scope:+,}\"h$((host++))\": \"0-2\""
    done
    echo "{\"schema_version\": 2, \"hosts\": [$hosts], \"deploy\": {\"to_path\": \"$PWD/deployed\"},
        \"probe\": {\"backend\": \"$backend\", \"scope\": {$scope}, \"rpc_timeout_ms\": 20000, $domains
                    \"pingpong\": {\"turns\": 2, \"times\": 2, \"turn_interval_ms\": 0}}}" >cluster.json
}

start_cluster() {
    local ports=() host
    for host in 0 1; do
        start_agent $host
        started+=("$agent") ports+=("$port")
    done
    configure "${ports[@]}"
    "$monitor" topo >/dev/null 2>&1
}

# An agent's life: it starts, serves a discovery and a run, and is told to stop.
agent_life() {
    local status=0 command first
    start_agent 0 -f first.json --pingpong-local-log --pingpong-log-dir logs
    if [[ -n $port ]]; then
        configure "$port"
        for command in topo probe; do
            "$monitor" $command &
            wait -n -p first $agent $! || status=$?
            # A controller would wait for a dead agent to come back.
            if [[ $first == "$agent" ]]; then
                kill -KILL $! && wait $! 2>/dev/null
                rm -rf output # with any draft of the controller's, which the kill has left
            fi
            ((status == 0)) || break
        done
        kill $agent 2>/dev/null
    fi
    wait $agent || status=$?
    cat agent0.log >&2
    return "$status"
}

# Unless it says that it is incomplete, each file is the untouched run's. After a success all are there.
topology_is_whole() {
    local file
    ! grep -qs '"incomplete"' output/probe_topo_lldp.json || return $((FAULT_STATUS == 0))
    for file in expected/*; do
        [[ -e output/${file#*/} ]] || ((FAULT_STATUS == 0)) || continue
        cmp "$file" "output/${file#*/}" || return 1
    done
}

# An agent that is said to have started is running, and whatever a start leaves can be stopped.
deployment() {
    local status=0
    "$monitor" deploy start || status=$?
    unset LD_PRELOAD
    ((status != 0)) || "$monitor" deploy status >/dev/null || status=3
    "$monitor" deploy stop >/dev/null || status=3
    return "$status"
}

export -f deployment no_drafts start_agent configure agent_life topology_is_whole
echo '{"version": 1, "network": {"topology": {"hosts": 2, "devices_per_host": 3, "leaves": 2, "spines": 2}}}' >fabric.json
[[ $1 == make-key ]] || "$monitor" agent --make-key >/dev/null

case $1 in
migrate-config)
    install -m 600 "$HCOMM_SOURCE_DIR/tests/formats/config-v1.json" old.json
    "$monitor" migrate-config old.json expected.json 2>/dev/null
    walk --at-least 50 --before 'rm -f new.json' \
        --check 'no_drafts; if ((FAULT_STATUS == 0)); then cmp expected.json new.json; else [[ ! -e new.json ]]; fi' \
        -- "$monitor" migrate-config old.json new.json
    ;;
make-key)
    walk --at-least 10 --before 'rm -rf keys' \
        --check 'no_drafts; [[ ! -e keys/control.key && $FAULT_STATUS != 0 ]] || grep -qxE "[0-9a-f]{64}" keys/control.key' \
        -- "$monitor" agent --make-key --key-file keys/control.key
    ;;
inspect)
    walk --at-least 5 --same-output -- "$monitor" inspect --backend sim trace 10.1.1.1 --json
    ;;
topo)
    start_cluster
    mv output expected
    walk --at-least 100 --same-output --before 'rm -rf output' --check 'no_drafts; topology_is_whole' -- "$monitor" topo
    ;;
probe)
    start_cluster
    walk --at-least 100 --status 2,255 --says 'standard output' --before 'rm -rf output/*/' \
        --check 'no_drafts; ((FAULT_STATUS != 0)) || [[ $(tail -qn 1 output/*/samples.tsv | cut -f 1) == 1 ]]' \
        -- "$monitor" probe
    ;;
agent | agent-channels)
    if [[ $1 == agent-channels ]]; then
        export HCOMM_NIC_PLUGIN_SO=${TEMPLATE_PLUGIN:?}
        plugins+=${TEMPLATE_PLUGIN##*/} backend=1000
        interfaces=', "interfaces": ["127.2.0.1", "127.2.0.2", "127.2.0.3"]' domains='"domains": {"leaf": ["h0"]},'
    fi
    configure 1
    mv cluster.json first.json
    walk --at-least 20 --status 2 --program rpc_host --before 'rm -rf output logs' --check no_drafts -- bash -c agent_life
    ;;
deploy | deploy-start)
    # In place of ssh, the host's shell runs here.
    mkdir bin
    printf '%s\n' '#!/bin/bash' 'exec sh -c "${!#}"' >bin/ssh
    chmod +x bin/ssh
    PATH=$scratch/bin:$PATH
    if [[ $1 == deploy ]]; then
        configure 1
        walk --at-least 30 --same-output --says 'standard output' --program hcomm-monitor -- "$monitor" deploy check
        exit
    fi
    start_agent 0 # finds a free port
    kill $agent
    wait $agent
    configure "$port"
    walk --at-least 30 --says 'standard output' --program hcomm-monitor --before 'rm -rf deployed' -- bash -c deployment
    ;;
*) fail "no walk for $1" ;;
esac
