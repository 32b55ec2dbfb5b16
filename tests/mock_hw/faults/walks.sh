#!/usr/bin/env bash
# walks.sh NAME [WALK_OPTION...]: a failure names its cause and leaks nothing, and a success has the right result.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
cd "$scratch"

walk=("$build/tests/fault-walk" "${@:2}")

cat >fabric.json <<'JSON'
{"version": 1, "seed": 7,
 "devices": [{"name": "roce0", "kind": "verbs"}],
 "network": {
  "topology": {"kind": "graph", "switches": 3, "cables": [[0, 1], [1, 2], [0, 2]], "devices": [0, 2]},
  "faults": [{"kind": "loss", "switch": "switch1", "probability": 0.2}],
  "stages": [{"stage": "credits"}, {"stage": "ecmp"},
             {"stage": "source_routing", "params": {"routing_string": "1:1,0,1,2|1:3,0,2|0:1,2,0|0:2,2,1,0"}}],
  "traffic": [{"from": 0, "to": 1, "kib": 256}]}}
JSON

# A stage without memory drops a packet and says so. Otherwise a success has the file's own figures.
figures_are_right() {
    [[ -n $FAULT_CALL ]] || cp "$FAULT_OUT" expected
    ((FAULT_STATUS != 0)) || cmp -s expected "$FAULT_OUT" || grep -q 'stage credits: out of memory' "$FAULT_ERR"
}
no_trace_is_running() { ! compgen -G 'hcomm-mock-*'; }
export -f figures_are_right no_trace_is_running

case $1 in
mock)
    # The walk counts what is held when a program of ours exits, so the command ends with one.
    "${walk[@]}" --status 2 --same-output --hits 3 --at-least 15 -- "$build/hcomm-mock" run --fabric fabric.json -- \
        bash -c "printenv HCOMM_MOCK_FABRIC LD_LIBRARY_PATH PATH; '$build/hcomm-mock' --version"
    ;;
sim)
    "${walk[@]}" --status 2 --memory --hits 2 --at-least 55 --check figures_are_right -- \
        "$build/hcomm-sim" fabric.json --json
    ;;
hccn_tool)
    export HCOMM_MOCK_FABRIC=$PWD/fabric.json HCOMM_MOCK_RUN_ID=${scratch##*/} TMPDIR=$PWD
    walk+=(--status 1 --same-output --memory --at-least 15 --check no_trace_is_running)
    tool=("$build/lib/hcomm_mock/bin/hccn_tool" -i 0)
    "${walk[@]}" -- "${tool[@]}" -lldp -g
    "${walk[@]}" -- "${tool[@]}" -traceroute -g -sport 1 -dport 1 -d 10.1.1.1
    ;;
*) fail "no walk is called $1" ;;
esac
