#!/usr/bin/env bash
# What the controller costs. Usage: run.sh [size HOSTS [TURNS] | spine HOSTS [TURNS] | huge | memory TURNS], or all.
#   size:   the real controller against synthetic agents of 8 devices each, with no pause between turns
#   spine:  the same while a spine loses a tenth of its packets too
#   huge:   the analysis alone at 131,072 devices, which is more than the fabric model holds
#   memory: a long run of the same at a tenth of full size
# shellcheck source=../../support/check.bash
source "$(dirname "$0")/../../support/check.bash"
self=$(realpath "$0")
monitor=$build/hcomm-monitor
patience_s=120
cd "$scratch"
"$monitor" agent --make-key --key-file "$scratch/key" >/dev/null

# configure PROBE_SETTINGS: from lines of "ADDRESS PORT"
configure() {
    awk -v settings="$1" -v key="$scratch/key" '
        NF == 2 {
            hosts = hosts comma sprintf("{\"id\": \"%s\", \"ip\": \"%s\", \"rpc_port\": %d}", $1, $1, $2)
            scope = scope comma "\"" $1 "\": \"0-7\""
            comma = ",\n"
            count++
        }
        END {
            print "{\"schema_version\": 2, \"hosts\": [" hosts "], \"security\": {\"key_file\": \"" key "\"},"
            # The default at full size, and as often at any other, so that compression has the same share.
            print "\"retention\": {\"limit\": \"2 GiB\", \"rotate\": " count * 131072 "},"
            print "\"probe\": {" settings ", \"scope\": {" scope "}}}"
        }' >config.json
}

# timed NAME COMMAND...: leaves its seconds of CPU in $cpu_s
timed() {
    local TIMEFORMAT='%U %S'
    { time HCOMM_NIC_LOG_LEVEL=debug "${@:2}" >"$1.out" 2>"$1.err"; } 2>"$1.time" || {
        tail "$1.err" >&2
        exit 2
    }
    cpu_s=$(awk '{ print $1 + $2 }' "$1.time")
}

# synthetic_run HOSTS TURNS: 32 devices under a leaf, 32 leaves and 8 spines in a pod, and two bad links
synthetic_run() {
    local hosts=$1 leaves=$(($1 / 4)) share=$((($1 + 3) / 4)) part
    rm -rf output agents.*
    cat >fabric.json <<EOF
{"version": 1, "network": {
  "topology": {"hosts": $hosts, "devices_per_host": 8, "leaves": $leaves, "spines": 8, "pods": $((leaves % 32 ? 3 : leaves / 32))},
  "faults": [{"kind": "loss", "device": "host5/3", "probability": 0.05},
             {"kind": "loss", "link": ["leaf2", "spine1"], "probability": 0.05}${spine_fault:-}]}}
EOF
    for part in 0 1 2 3; do
        HCOMM_MOCK_FABRIC=fabric.json "$build/tests/synthetic_agents" key $((part * share)) "$share" \
            >"agents.$part.log" 2>&1 &
        started+=($!)
    done
    for part in 0 1 2 3; do eventually grep -q ready "agents.$part.log"; done
    cat agents.* | configure "\"backend\": \"synthetic\", \"rpc_timeout_ms\": 60000,
        \"pingpong\": {\"turns\": $2, \"turn_interval_ms\": 0}"
    timed topo "$monitor" topo -f config.json
    topo_cpu_s=$cpu_s
    timed probe "$monitor" probe -f config.json
    end_started
    # As "TURN CPU_SECONDS PEAK_KIB".
    awk '/is written; so far/ { print $3, $8, $(NF - 3) }' probe.err >costs
    if ! tail -qn 1 output/2*/coverage.tsv | awk '$1 != "turn" && $3 != $4 { exit 1 }'; then
        echo "some tasks were not measured" >&2
        exit 2
    fi
}

size() {
    local turns=${2:-40}
    synthetic_run "$1" "$turns"
    "$build/tests/time_analysis" output/2*/ >analysis
    echo "$1 agents, $(($1 * 8)) devices, $(grep -c '^  \[' probe.out) tasks, $turns turns," \
        "$(grep -c '"raised"' output/2*/alerts.jsonl) incidents for 2 bad links${spine_fault:+ and a spine}"
    # The total is taken after the process has ended, so it holds the compression of rotated files.
    awk -v total="$cpu_s" -v topo="$topo_cpu_s" 'NR == 1 { start = $2 } END {
        printf "  controller CPU     %.3f s a turn, output included; %.1f s to start; topo %.1f s\n",
            (total - start) / (NR - 1), start, topo
        printf "  controller memory  %.0f MiB at most\n", $3 / 1024 }' costs
    tail -n +2 analysis | sort -n | awk -v first="$(head -n 1 analysis)" '{ ms[NR] = $1 } END {
        printf "  solve and detect   %.1f ms median, %.1f ms at most; %.0f ms in the first turn\n",
            ms[int((NR + 1) / 2)], ms[NR], first }'
}

memory() {
    synthetic_run 204 "$1"
    echo "204 agents, $1 turns: the controller's peak memory"
    awk -v last="$1" '$1 + 1 == int(last / 100) || $1 + 1 == int(last / 10) || $1 + 1 == int(last / 2) || $1 + 1 == last {
        printf "  after %5d turns  %.1f MiB\n", $1 + 1, $3 / 1024 }' costs
}

spine() {
    local spine_fault=', {"kind": "loss", "switch": "spine2", "probability": 0.1}'
    size "$@"
}

huge() {
    "$build/tests/bench_analysis_cost" --devices 131072 --spine --brief --turns 8
}

case ${1:-all} in
size) size "${2:-2048}" "${@:3}" ;;
spine) spine "${2:-2048}" "${@:3}" ;;
huge) huge ;;
memory) memory "${2:-10000}" ;;
all)
    size 204
    size 2048
    spine 2048
    huge
    memory 10000
    ;;
*)
    sed -n '2,6s/^# //p' "$self" >&2
    exit 2
    ;;
esac
