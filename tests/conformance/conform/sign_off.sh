#!/usr/bin/env bash
# SPDX-License-Identifier: Apache-2.0
# What a report is signed on: its qualifications, its environment, waivers, comparisons and verification.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
cd "$scratch"
PATH=$build:$PATH

cp "$build/tests/conform/libspecimen.so" plugin.so
verbs=$build/tests/conform/libverbs_specimen.so
conform=(hcomm-conform plugin.so)
closes_with() { tail -n 1 out >last && found -F "$1" last; }
rule() { json_holds ".protocols[0].rules[] | select(.id == \"$1\") | $2" "${3-r.json}"; }

# A refusal is told and not failed, and so is each thing that was left out.
SPECIMEN=ONE_PEER,ONE_ADDRESS,REFUSES_OVERLAP,REFUSES_HUGE,TWO_PROTOCOLS,NO_READS exits 0 "${conform[@]}" --protocol 1234 \
    --only MULTI,MEM-009,MEM-010,FAULT,LONG-001 --set qos=3 --json r.json --logs out.d/logs
for words in "refuses a second peer" "refuses a second address" "refuses registrations that overlap" \
    "refuses a region of over 4 GiB" "error handling was not tested" "claimed and not tested: 1;" "set: qos=3" \
    "run in part: LONG-001"; do
    closes_with "$words"
done
rule MULTI-002 '.status == "not_run"'
rule LONG-001 '[.cases[].status] == ["passed", "not_run", "passed"]'
json_holds '.environment | .mock == false and .set == ["qos=3"] and .untested_protocols == [1] and .peer == null and
    (.date | fromdate > 0) and (.command | contains("--logs out.d/logs")) and (.host.kernel | startswith("Linux"))' r.json
[[ -e out.d/logs/MULTI-004.protocol1234.the_only_client.client3.1.log ]] || fail "a worker has no log"
SPECIMEN=FEW_REGIONS exits 0 "${conform[@]}" --only MEM-003
closes_with "passed only alone or in a milder form: MEM-003"

# Waivers.
broken() { SPECIMEN=LAST_BYTE_REFUSED exits "$1" "${conform[@]}" --only MEM-003,MEM-004 --json r.json "${@:2}"; }
printf '\xef\xbb\xbf# Known\r\n\r\n  mem-004: the last byte, until 2.1\r\nFAULT-001 not run here\r\n' >waivers
broken 0 --expect waivers --junit r.xml
closes_with "failed and waived: MEM-004"
rule MEM-004 '.status == "waived" and .waiver.reason == "the last byte, until 2.1"'
found -F '<skipped message="waived: the last' r.xml
exits 1 "${conform[@]}" --only MEM-004 --expect waivers --json r.json
closes_with "stale waivers: MEM-004"
json_holds '.verdict == "fails"' r.json
for line in "MEM-004, Work-around in 2.1" "MEM-004;Work-around in 2.1" $'MEM-004\xc2\xa0Work-around in 2.1 '; do
    echo "$line" >waivers
    broken 0 --expect waivers
    rule MEM-004 '.waiver.reason == "Work-around in 2.1"'
done
echo "CAPS-001 a typing error" >waivers
SPECIMEN=DIAGNOSTICS_ONLY,CAPS_BAD_DEFAULT exits 0 "${conform[@]}" --expect waivers --json r.json
json_holds '.verdict == "conforms_with_waivers"' r.json
echo "CONN-001 nothing works" >waivers
SPECIMEN=CHANNEL_VERSION_2 exits 1 "${conform[@]}" --expect waivers
for line in "MEM-004" "MEM-999 why" "MEM why" "USE-001 why" "CONN-001 again" "MEM-003, MEM-004 why" \
    "MEM-003 mem-004" $'MEM-004\xc2\xa0' 'MEM-004,""'; do
    printf 'CONN-001 why\n# and\n%s\n' "$line" >waivers
    exits 2 "${conform[@]}" --expect waivers
    complained "waivers: line 3: "
done

# Comparisons.
exits 0 "${conform[@]}" --only MEM-003,MEM-004 --json good.json
exits 0 "${conform[@]}" --only MEM-003,MEM-004 --compare good.json
broken 1 --compare good.json
json_holds '.regressions == ["protocol 1234: MEM-004 is a new failure"]' r.json
broken 1 --compare r.json
json_holds '.regressions == []' r.json
exits 1 "${conform[@]}" --only MEM-004 --compare good.json --json r.json --junit r.xml
json_holds '.verdict == "regressed" and (.regressions[] | contains("MEM-003 is no longer run"))' r.json
found -F '<testsuite name="regressions" tests="1"' r.xml
SPECIMEN=UPSTREAM_SLOTS exits 1 "${conform[@]}" --only MEM-003,MEM-004 --compare good.json --json fewer.json
printed "drainOnThread is now absent"
SPECIMEN=FEW_REDUCTIONS exits 0 "${conform[@]}" --only MEM-003,MEM-004 --compare fewer.json
exits 1 "${conform[@]}" --only EP-001 --compare "$HCOMM_SOURCE_DIR/tests/formats/conform-report-v1.json"
printed "MEM-001 is no longer run"
line=$(grep -n -m 3 '"status": "passed"' good.json | tail -n 1 | cut -d : -f 1)
for edit in 's/passed/fine/' 's/:/;/'; do
    sed "$line$edit" good.json >bad.json
    for option in --compare --verify; do
        exits 2 "${conform[@]}" $option bad.json
        shows "bad.json: line ${line}[:,]" err
    done
done

# Verification, and a repeat on the mock.
exits 0 "${conform[@]}" --verify good.json
jq '.format_version = 1 | del(.environment)' good.json >first.json
exits 0 "${conform[@]}" --verify first.json
printed "none were checked"
LD_PRELOAD=$build/tests/conform/libstub.so exits 1 "${conform[@]}" --verify good.json
printed "not in the report"
echo >>plugin.so
exits 1 "${conform[@]}" --verify good.json
echo '{"version": 1, "seed": 3}' >"my fabric.json"
export SPECIMEN=IGNORES_STATUS
HCOMM_NIC_SOME_KEY=hidden HCOMM_NIC_LOG=error exits 1 hcomm-mock run --fabric "my fabric.json" -- \
    hcomm-conform "$verbs" --only FAULT-001 --json r.json --junit r.xml
closes_with "on mock hardware"
not grep -q hidden r.json r.xml out
found -F 'classname="protocol_1.mock"' r.xml
json_holds '.environment | .mock and (.fabric.sha256 | length == 64) and any(.libraries[]; .file | test("hcomm_mock/libibverbs"))' r.json
repeat=$(jq -r '.protocols[0].rules[] | select(.id == "FAULT-001").failure.repeat' r.json)
[[ $repeat == *HCOMM_NIC_LOG=error*--fabric* ]] || fail "the repeat is: $repeat"
exits 1 sh -c "$repeat"
printed "FAIL FAULT-001"
exits 0 hcomm-mock run -- hcomm-conform "$verbs" --verify r.json
exits 1 hcomm-conform "$verbs" --verify r.json
unset SPECIMEN
# Search paths grow long, and the repeat stays whole.
LD_LIBRARY_PATH=$(printf "/opt/vendor's/toolkit/%d/lib64:" {1..100})/last broken 1
repeat=$(jq -r '.protocols[0].rules[] | select(.id == "MEM-004").failure.repeat' r.json)
[[ $repeat == *:/last* ]] || fail "the repeat is: $repeat"
SPECIMEN=LAST_BYTE_REFUSED exits 1 sh -c "$repeat"
printed "FAIL MEM-004"

# A slow plugin gets through 10 bits, and is not said to get through 16.
SPECIMEN=VERY_SLOW exits 0 "${conform[@]}" --only LONG,MEM-009 --timeout 2 --jobs 7 --json r.json
closes_with "cut short for time: MEM-009, LONG-002"
rule LONG-001 '.status == "passed"'
rule LONG-002 '.status == "not_run"'
SPECIMEN=VERY_SLOW exits 0 "${conform[@]}" --only EP-001 --soak 2 --json r.json
rule DATA-006 '.status == "passed" and .seconds >= 2'
