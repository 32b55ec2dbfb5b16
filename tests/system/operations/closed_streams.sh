#!/usr/bin/env bash
# SPDX-License-Identifier: Apache-2.0
# No file or socket takes the place of a standard stream that the caller closed.
# shellcheck source=../../support/check.bash disable=SC2016
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
cd "$scratch"
export HOME=$scratch

# without REDIRECTIONS COMMAND...
without() { sh -c "exec \"\$@\" $1" - "${@:2}"; }

conform=("$build/hcomm-conform" --protocol 1100 --only CONN-001 --json report.json --junit report.xml)
for closed in '0 2>&-' '0 <&- 2>&-' '2 >&-' '2 <&- >&- 2>&-'; do
    rm -f report.*
    exits "${closed%% *}" without "${closed#* }" "${conform[@]}"
    [[ $(jq -s length report.json) == 1 && $(head -c 5 report.xml) == '<?xml' ]] || fail "$closed spoils a report"
done

# A result that went nowhere is no success.
exits 2 without '>&-' "$build/hcomm-info" --json
exits 2 without '>&-' "$build/hcomm-perf" --protocol 1100 --test write_lat --size 8 --duration-ms 10
exits 2 without '>&-' "$build/hcomm-monitor" inspect --backend socket --device lo ip

exits 0 without '<&- 2>&-' "$build/hcomm-mock" run -- readlink /proc/self/fd/0 /proc/self/fd/2
[[ $(<out) == $'/dev/null\n/dev/null' ]] || fail "hcomm-mock's command lacks a stream"

# Each is looked at while it waits for its input, a pipe.
mkfifo input
holds_no_stream() {
    local streams
    "$@" <&- >&- 2>&- &
    exec 3<>input
    until readlink "/proc/$!/fd/"* 2>/dev/null | grep -xF "$scratch/input" >/dev/null; do
        kill -0 $! || fail "'$*' did not read its input"
        sleep 0.02
    done
    streams=$(readlink "/proc/$!/fd/"[012] | xargs) || true
    kill -KILL $!
    wait $! 2>/dev/null || true
    exec 3>&-
    [[ $streams == '/dev/null /dev/null /dev/null' ]] || fail "the streams of '$*' are: $streams"
}
for program in rpc_host probe_topo probe_controller; do holds_no_stream "$build/$program" -f input; done
holds_no_stream "$build/hcomm-monitor" deploy -f input
holds_no_stream "$build/hcomm-sim" input
HCOMM_MOCK_FABRIC=input holds_no_stream "$build/lib/hcomm_mock/bin/hccn_tool" -i 0 -ip -g
