#!/usr/bin/env bash
# Files far beyond a limit are refused by name, within 512 MiB of address space and 10 s of processor time.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
cd "$scratch"

# refused STATUS MESSAGE COMMAND...
refused() {
    exits "$1" prlimit --as=$((512 << 20)) --cpu=10 "${@:3}"
    complained "$2"
}
repeat() { head -c "$2" /dev/zero | tr '\0' "$1"; }

truncate -s 8G huge.json
repeat '[' 1000000 >deep.json
jq '.probe.scope.first.device_range = [0, 4000000000] | .hosts[0].ip = "127.0.0.1" | .hosts[1].ip = "127.0.0.2"' \
    "$HCOMM_SOURCE_DIR/tests/formats/config-v2.json" >range.json

refused 2 "limit of 4 MiB" "$build/hcomm-mock" run --fabric huge.json -- true
refused 2 "regular file" "$build/hcomm-mock" run --fabric /dev/zero -- true
refused 2 "limit of 32 levels" "$build/hcomm-mock" run --fabric deep.json -- true

refused 1 "huge.json is larger than the limit" "$build/hcomm-monitor" migrate-config huge.json
refused 1 "/dev/zero is larger than the limit" "$build/hcomm-monitor" migrate-config /dev/zero
refused 1 "depth" "$build/hcomm-monitor" migrate-config deep.json
refused 2 "device_range" "$build/hcomm-monitor" topo -f range.json

# replay_with FILE: a stored run in which that file is what comes on stdin, or else is huge.
replay_with() {
    rm -rf run replayed
    cp -r "$HCOMM_SOURCE_DIR/tests/formats/run-v1" run
    cat >"run/$1"
    [[ -s run/$1 ]] || truncate -s 8G "run/$1"
    refused 2 "$1" "$build/hcomm-monitor" replay run --out replayed
}
for file in probe_topo_lldp.json run.json samples.tsv paths.tsv; do
    replay_with $file </dev/null
done
replay_with probe_topo_lldp.json <deep.json
repeat x 20000000 | replay_with samples.tsv
