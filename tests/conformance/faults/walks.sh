#!/usr/bin/env bash
# walks.sh NAME [WALK_OPTION...]: a tool's own failure is status 2 with its cause. It is never a verdict on
# the plugin, and never a pass with something left out.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
cd "$scratch"

walk=("$build/tests/fault-walk" --status 2 --timeout 60 "${@:2}")
two_hosts=$HCOMM_SOURCE_DIR/tests/conformance/faults/two_hosts.sh

# The plugins' own calls are left alone: those failures are theirs.
conform_walk=("${walk[@]}" --skip-file libspecimen.so --before 'rm -f report.*' --check reports_are_whole_or_absent)
conform=("$build/hcomm-conform" "$build/tests/conform/libspecimen.so" --seed 1 --json report.json --junit report.xml)

template=$build/template/libhcomm_nic_template.so
perf_walk=("${walk[@]}" --skip-file "${template##*/}")
perf=(--protocol 1000 --test write_bw --size 64 --duration-ms 1 --json)

# What a report says, less its times, the server's port, and its digests, whose absence is only a warning.
essence() {
    if [[ $1 == json ]]; then
        jq -S 'del(.. | .seconds?, .sha256?, .peer_sha256?, .note?, .environment?)' report.json
    else
        sed -E 's/ time="[0-9.]*"//; /name="(sha256|date)"/d; /name="command"/s/(--peer [0-9.]*):[0-9]+/\1:PORT/' report.xml
    fi
}

reports_are_whole_or_absent() {
    for kind in json xml; do
        if [[ -z $FAULT_CALL ]]; then
            essence $kind >expected.$kind
        elif ((FAULT_STATUS != 2)); then
            essence $kind | diff expected.$kind -
        elif [[ -e report.$kind ]]; then
            essence $kind >seen
            cmp -s expected.$kind seen || { grep -q could_not_run seen && tail -n 1 seen | grep -qE '^(}|</testsuites>)$'; } ||
                return 1
        fi
    done
}

result_goes_with_success() {
    if ((FAULT_STATUS == 0)); then grep -q '"verified":true}$' "$FAULT_OUT"; else [[ ! -s $FAULT_OUT ]]; fi
}
export -f essence reports_are_whole_or_absent result_goes_with_success

case $1 in
conform_runner)
    "${conform_walk[@]}" --depth 1 --at-least 20 -- "${conform[@]}" --only EP-001
    ;;
conform_failure)
    SPECIMEN=ENDPOINT_NO_DESTROY "${conform_walk[@]}" --at-least 35 -- "${conform[@]}" --only EP-001 --wrap env
    ;;
conform_cases)
    # The rules whose cases make calls of their own.
    for rules in LOAD-005,EP-004 CONN-005,CONN-006,CONN-012,CONN-013 LEAK-002,LEAK-004,PEER-004,PROC-002,THREAD-002; do
        "${conform_walk[@]}" --depth 1 --skip-call malloc,realloc,calloc --at-least 15 -- "${conform[@]}" --only $rules
    done
    ;;
conform_two_hosts)
    "${conform_walk[@]}" --depth 2 --at-least 60 -- "$two_hosts" "${conform[@]:0:2}" --serve --listen 127.0.0.1:0 -- \
        "${conform[@]:1}" --only EP-001 --peer 127.0.0.1:PORT
    ;;
perf)
    HCOMM_NIC_PLUGIN_SO=$template "${perf_walk[@]}" --at-least 25 --check result_goes_with_success -- \
        "$build/hcomm-perf" "${perf[@]}"
    ;;
perf_two_hosts)
    HCOMM_NIC_PLUGIN_SO=$template "${perf_walk[@]}" --at-least 30 -- "$two_hosts" "$build/hcomm-perf" --serve \
        --addr 127.0.0.1 --port 0 -- "${perf[@]}" --peer 127.0.0.1 --port PORT
    ;;
*) fail "no walk is called $1" ;;
esac
