#!/usr/bin/env bash
# faults.sh replay|report|rotation [WALK_OPTION...]: with each allocation and system call failed in turn, the command
# names the cause or gives its usual files, and leaves none half written.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
cd "$scratch"

walk() { "$build/tests/fault-walk" --status 2 --depth 2 --at-least 100 "$@" || fail "the walk has findings"; }

# Its first turn is rotated and compressed.
mkdir output
cp -r "$HCOMM_SOURCE_DIR/tests/formats/run-v1" output/run
part=output/run/rotated/0000000000-0000000000
mkdir -p $part/l2_status $part/metrics
for table in output/run/{*.tsv,link_*.txt,l2_status/*,metrics/*}; do
    first="\$1 == 0"
    [[ $(head -c 4 "$table") == turn ]] || first='NR == 2'
    awk "NR == 1 || $first" "$table" | gzip >"$part/${table#output/run/}.gz"
    awk "NR == 1 || !($first)" "$table" >rest && mv rest "$table"
done
printf 'hcomm-monitor retention format 1\nfirst_live_turn 1\n' >output/run/retention.txt

# The untouched run gives the expected files, and a failure leaves the earlier ones. Only a call that fails while
# the stage is being removed leaves that behind.
cat >check <<'CHECK'
[[ -n $FAULT_CALL ]] || { rm -rf expected && cp -r result expected; exit; }
[[ $FAULT_CALL != @(unlink*|rmdir|remove|*alloc) ]] || ((FAULT_STATUS != 0)) || rm -rf result/.hcomm-stage-*
# report prints where its page is once that is in place.
if ((FAULT_STATUS == 0)) || [[ $(<"$FAULT_ERR") == "the pictures are in"*"standard output"* ]]; then
    diff -r expected result
else
    diff -r earlier result
fi
CHECK

case $1 in
replay)
    "$build/hcomm-monitor" replay output/run --out earlier --detector rfc >/dev/null
    "$build/hcomm-monitor" report earlier >/dev/null
    walk --before 'rm -rf result; cp -r earlier result' --check 'bash check' --same-output "${@:2}" -- \
        "$build/hcomm-monitor" replay output/run --out result
    ;;
report)
    "$build/hcomm-monitor" report --out earlier --turns 1 >/dev/null
    # cairo, with pixman and fontconfig below it, may crash or leave something out when its own calls fail.
    walk --skip-file libcairo.so.2 --before 'rm -rf result; cp -r earlier result' --check 'bash check' --same-output "${@:2}" -- \
        "$build/hcomm-monitor" report --out result
    ;;
rotation)
    # With metrics served and every turn rotated. Each turn that was announced must read back.
    jq '.retention.rotate = 1' "$HCOMM_SOURCE_DIR/tests/formats/config-v2.json" >config.json
    cat >check <<'CHECK'
drafts=$(find . -path './result/*.tmp') || exit 1
[[ -z $drafts || $(cat "$FAULT_ERR") == *"out of memory"* ]] || exit 1
turns=$(awk '/ measured / { count++ } END { print count + 0 }' "$FAULT_OUT") || exit 1
((turns == 3 || FAULT_STATUS != 0)) || exit 1
((turns == 0)) || "$HCOMM_BUILD_DIR/hcomm-monitor" replay result/run --out again | grep -q "turns: [$turns-3],"
CHECK
    walk --says 'standard output' --before 'rm -rf result' --check 'bash check' "${@:2}" -- \
        "$build/tests/watch_run" config.json "$HCOMM_SOURCE_DIR/tests/formats/run-v1" result/run
    ;;
esac
