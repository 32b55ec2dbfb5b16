#!/usr/bin/env bash
# Run directories at and just past the large limits, within 1 GiB of address space and 60 s of processor time.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
cd "$scratch"

monitor() { prlimit --as=$((${cap_gib:-1} << 30)) --cpu=60 "$build/hcomm-monitor" "$@"; }
fresh_run() {
    rm -rf run replayed
    cp -r "$HCOMM_SOURCE_DIR/tests/formats/run-v1" run
}
# refused MESSAGE COMMAND...
refused() {
    exits 2 monitor "${@:2}"
    complained "$1"
}
# topology DEVICES: all under one ToR, with the addresses 0, 1 and so on
topology() {
    awk -v count="$1" 'BEGIN {
        printf "{\"mesh_map\": {\"m\": {\"kid_to_link\": {\"0\": [[\"\", \"tor\", 0]]"
        for (i = 1; i < count; i++) printf ",\"%d\":[]", i
        print "}}}}" }' >run/probe_topo_lldp.json
    rm -f run/{paths,congestion}.tsv run/l2_fullmesh_path.json
}
# samples AWK_STATEMENTS: they call row(TURN, FROM, TO, PORT)
samples() {
    awk 'function row(turn, from, to, port) { print turn ",9," from "," to "," port ",9,9,2,2," from + to ",2" }
        BEGIN { print "turn,time,from_ip,to_ip,src_sport,sent,received,p50_us,p90_us,p99_us,mean_us"; '"$1"' }' >run/samples.tsv
}
# alerts COUNT EVENT
alerts() {
    seq -f '{"id":%.0f,"event":"'"$2"'","kind":"loss","layer":"l1","suspects":[{"from":"10.1.0.2"}]}' "$1"
}

for file in probe_topo_lldp.json l2_fullmesh_path.json; do
    fresh_run
    truncate -s $(((1 << 30) + 1)) run/$file
    refused "$file is larger than the limit of 1073741824" replay run --out replayed
    refused "$file is larger than the limit of 1073741824" report run
done

fresh_run
size=$(stat -c %s run/run.json)
head -c $(((16 << 20) - size)) /dev/zero | tr '\0' ' ' >>run/run.json
exits 0 monitor replay run --out replayed
echo >>run/run.json
refused "run.json is larger than the limit of 16777216" replay run --out replayed

for file in alerts.jsonl link_lat.txt coverage.tsv l2_status/l2_path_lat.txt; do
    fresh_run
    head -c $(((16 << 20) + 1)) /dev/zero | tr '\0' x >run/$file
    refused "$file: line 1: longer than the limit of 16 MiB" report run
done

fresh_run
topology 262144
samples 'row(0, 0, 1, 1)'
cap_gib=2 exits 0 monitor replay run --out replayed
topology 262145
refused "more devices than the limit of 262144" replay run --out replayed

topology 512
samples 'for (a = 0; a < 512; a++) for (b = 0; b < 512; b++) if (a != b) row(0, a, b, 1)'
exits 0 monitor replay run --out replayed
[[ $(tail -n 1 replayed/link_lat.txt | tr -d ' ') == "$(seq -f %.3f -s, 0 511)," ]] ||
    fail "a full mesh of 512 devices was not solved"

samples 'for (i = 0; i <= 4194304; i++) row(0, 0, 1, 1)'
refused "line 4194306: a turn has more rows than the limit of 4194304" replay run --out replayed
samples 'for (i = 0; i <= 4194304; i++) row(0, 0, int(i / 65536), i % 65536)'
refused "line 4194306: more different tasks than the limit of 4194304" replay run --out replayed

fresh_run
alerts 131073 raised >run/alerts.jsonl
refused "line 131073: more open incidents than the limit of 131072" report run
# Keeping all of these would pass the cap.
{
    alerts 1500000 cleared
    alerts 2 raised
} >run/alerts.jsonl
exits 0 monitor report run
grep -qF '"faulty":2,"unmeasured":0,"cleared":1500000' run/report.html || fail "the report miscounts incidents"
