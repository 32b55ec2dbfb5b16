#!/usr/bin/env bash
# A released discovery, and a rotated run on it, open whole. They were made on the simulator, with one lossy link.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
cd "$scratch"
monitor=$build/hcomm-monitor
tar -xzf "$HCOMM_SOURCE_DIR/tests/formats/output-v1.tar.gz"
run=$(echo output/2*)
no_warning() { not grep -i warning "$scratch/err"; }

exits 0 "$monitor" probe -f cluster.json --print-pingpong-plan
no_warning
printed "total_mesh_count=2, total_task_count=12"
printed "[L2] task_count=18"

exits 0 "$monitor" replay "$run" --out replayed
no_warning
named() { jq -c '[.event, .kind, .layer, .suspects]' "$1/alerts.jsonl"; }
[[ -n $(named "$run") && $(named "$run") == "$(named replayed)" ]] || fail "the replay names other links"
for table in link_lat.txt l2_status/l2_path_passrate.txt; do
    for part in "$run"/rotated/*; do zcat "$part/$table.gz" | tail -n +2; done >recorded
    shows . recorded
    tail -n +2 "replayed/$table" | diff recorded - || fail "the replay's $table differs"
done
exits 0 "$monitor" report "$run" --out report
no_warning
grep -q 'Ethernet2' report/*.html || fail "the report lacks the incident"

# A run that was saved again as UTF-16 gives the same results.
exits 0 "$monitor" replay "$HCOMM_SOURCE_DIR/tests/formats/run-v1" --out narrow
exits 0 "$monitor" report "$HCOMM_SOURCE_DIR/tests/formats/run-v1" --out narrow.report
for order in LE BE; do
    cp -r "$HCOMM_SOURCE_DIR/tests/formats/run-v1" "$order"
    for file in "$order"/*.{json,jsonl,tsv,txt}; do
        sed -e '1s/^/\xef\xbb\xbf/' -e 's/$/\r/' "$file" | iconv -f UTF-8 -t "UTF-16$order" >wide
        mv wide "$file"
    done
    exits 0 "$monitor" replay "$order" --out "$order.d"
    for name in alerts.jsonl link_lat.txt; do
        [[ -s narrow/$name ]] || fail "the sample gives no $name"
        cmp "narrow/$name" "$order.d/$name" || fail "$name differs for UTF-16$order"
    done
    exits 0 "$monitor" report "$order" --out "$order.report"
    diff -r narrow.report/status_plot "$order.report/status_plot" || fail "the pictures differ for UTF-16$order"
done

# What a spreadsheet does to a table is named, and so is a version of any kind.
resaved() {
    rm -rf saved out.d
    cp -r replayed saved
    zcat "$run"/rotated/*/samples.tsv.gz | awk -F'\t' -v OFS='\t' "NR == 1 { print } \$1 != \"turn\" { $2; print }" \
        >saved/samples.tsv
    exits "$1" "$monitor" replay saved --out out.d
    complained "$3"
}
resaved 0 "\$2 = \"1.80E+09\"" 'the time "1.80E+09" has been rounded'
resaved 2 "sub(/\\./, \",\", \$8)" "a number with no comma"
jq '.format_version = "x"' "$run/run.json" >saved/run.json
exits 2 "$monitor" replay saved --out other
complained 'format_version is "x"'

jq '.probe.check.turns = 100001' cluster.json >over.json
exits 2 "$monitor" probe -f over.json --print-pingpong-plan
complained 100000
