#!/usr/bin/env bash
# walk.sh SCENE [OPTION...]: fails each allocation and system call of one set-up in turn. Options go to fault-walk.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
cd "$scratch"
unset ASCEND_HOME_PATH HCOMM_NIC_PLUGIN_SO

# Addresses of this run's own, as probes use fixed ports.
first=127.$((192 + $$ / 16384 % 64)).$(($$ / 64 % 256)).$(($$ % 64 * 4 + 1))
second=${first%.*}.$((${first##*.} + 1))
on_mock=("$build/hcomm-mock" run)
options=()

# walk LEAST_ERRORS ARGUMENT...
walk() {
    "${launcher[@]}" "$build/tests/fault-walk" --memory --status 1 --same-output --program setup_scene --skip-file setup_scene \
        --at-least "$1" "${options[@]}" "${given[@]}" -- "$build/tests/setup_scene" "${@:2}"
}
mocked() {
    launcher=("${on_mock[@]}" --)
    walk "$@"
}

export HCOMM_NIC_SHM_PEER_TIMEOUT_MS=8000 # a lost doorbell is rung again by a ping
launcher=() given=("${@:2}")
case $1 in
shm) walk 40 2 127.0.0.1 ;;
socket)
    options=(--hits 3) # each end's watch goes back to the background thread through one site
    walk 40 1100 127.0.0.1
    ;;
template) walk 30 "1000=$build/template/libhcomm_nic_template.so" 127.0.0.1 ;;
layers)
    options=(--before 'rm -f trace.json' --check '[[ ! -s trace.json ]] || tail -n 1 trace.json | grep -qx ]')
    HCOMM_NIC_LAYERS=validate,trace,stats HCOMM_NIC_TRACE_FILE=trace.json walk 40 2 127.0.0.1
    ;;
roce | ub)
    mocked 40 "$([[ $1 == roce ]] && echo 1 || echo 5)" 127.0.0.1
    ;;
sim) mocked 40 1101 127.0.0.1 ;;
socket_diag)
    options=(--skip-call sendmsg) # ENOBUFS there is a drop in the port's queue, which rightly counts as loss
    walk 30 1100 "$first" "$second"
    ;;
roce_diag)
    on_mock+=(--fabric fabric.json)
    jq -n '{version: 1, devices: [$ARGS.positional | to_entries[] | {name: "nic\(.key)", kind: "verbs", addresses: [.value]}]}' \
        --args "$first" "$second" >fabric.json
    options=(--skip-file "setup_scene,libibverbs.so.1") # the mock is the wire, whose failures are loss
    mocked 20 1 nic0 nic1
    ;;
sim_diag) mocked 20 1101 0 1 ;;
hccn) mocked 20 1102 0 1 ;;
info)
    "$build/tests/fault-walk" --at-least 5 --status 2 "${given[@]}" --check "((FAULT_STATUS)) || grep -q accepted \$FAULT_OUT" \
        -- "$build/hcomm-info" "$build/template/libhcomm_nic_template.so"
    ;;
*) fail "there is no scene $1" ;;
esac
