#!/usr/bin/env bash
# SPDX-License-Identifier: Apache-2.0
# A command that fails, or is given its operands the wrong way round, leaves every earlier file as it was.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
mkdir "$scratch/work"
cd "$scratch/work"
monitor=$build/hcomm-monitor
formats=$HCOMM_SOURCE_DIR/tests/formats

remember() { rm -rf ../before && cp -a . ../before; }
unchanged() { diff -r --no-dereference ../before . || fail "line ${BASH_LINENO[0]}: files changed"; }
# capped KIB COMMAND...: no file can grow past that.
capped() { (trap '' XFSZ && ulimit -f "$1" && exec "${@:2}"); }
to_full_disk() { "$@" >/dev/full; }

# Replay and report.
cp -r "$formats/run-v1" run
cp -r run damaged
printf '2\tnot a row\n3\tnor this\n' >>damaged/samples.tsv
exits 0 "$monitor" replay run --out again
exits 0 "$monitor" report again
exits 0 "$monitor" report run --out page
echo mine >again/notes.txt
remember
exits 2 "$monitor" replay damaged --out again
exits 2 "$monitor" replay damaged --out new
exits 2 capped 4 "$monitor" replay run --out again --detector rfc
complained "cannot write again/"
exits 2 to_full_disk "$monitor" replay run --out again --detector rfc
exits 2 "$monitor" replay run --out page
exits 2 "$monitor" replay run --out ''
exits 2 "$monitor" report run --out ''
unchanged

# The last of its files cannot be written, when all the others have been.
rm again/coverage.tsv page/report.html
mkdir again/coverage.tsv page/report.html
remember
exits 2 "$monitor" replay run --out again --l1-only --detector rfc
complained "cannot write again/coverage.tsv"
exits 2 "$monitor" report run --out page --turns 1
unchanged
rmdir again/coverage.tsv

# It is ended while it waits to print, with its files written aside.
stopped_by() {
    local status=0 replay
    mkfifo ../pipe
    exec 3<>../pipe
    dd if=/dev/zero of=../pipe oflag=nonblock bs=1 2>/dev/null || true
    "$monitor" replay run --out again --detector rfc >&3 &
    replay=$!
    eventually compgen -G 'again/.hcomm-stage-*/new/coverage.tsv'
    kill -s "$1" $replay
    cat <&3 >/dev/null &
    wait $replay || status=$?
    kill $!
    exec 3<&-
    rm ../pipe
    ((status == 128 + $(kill -l "$1"))) || fail "a replay ended by $1 gave $status"
}
remember
stopped_by TERM
unchanged
stopped_by KILL
chmod 600 again/samples.tsv
exits 0 "$monitor" replay run --out again --detector rfc
prints "" find again -name 'report.html' -o -name '*_plot' -o -name '.*'
[[ $(<again/notes.txt) == mine && $(stat -c %a again/samples.tsv) == 600 ]] || fail "a user's choices were lost"

rm -r again/l2_status
ln -s ../run/l2_status again/l2_status
remember
exits 2 "$monitor" replay run --out again
unchanged
exits 0 "$monitor" replay run --out again --l1-only
diff -r "$formats/run-v1" run || fail "a link was followed into the recording"

# Migration.
install -m 600 "$formats/config-v1.json" old.json
exits 0 "$monitor" migrate-config old.json new.json
ln -s old.json link.json
remember
for taken in old.json link.json new.json; do
    exits 2 "$monitor" migrate-config new.json $taken
done
unchanged
: >empty.json
exits 0 "$monitor" migrate-config old.json empty.json
cmp new.json empty.json || fail "an empty file did not get the result"

cat >inline.json <<'JSON'
{"schema_version": 2, "_note": "root has hunter-2", "_owner": "ops",
 "deploy": {"host_to_su_pswd": {"192.0.2.2": "hunter-4"}, "host_to_user_pair": {"192.0.2.1": {"ops": "hunter-5"}}},
 "hosts": [{"id": "compass", "ip": "192.0.2.1", "password": "hunter-1", "su_password": "hunter-2"},
           {"id": "b", "ip": "192.0.2.2", "Password": "hunter-3", "pasword": "hunter-6", "_old_pwd": "hunter-7"},
           {"id": "c", "ip": "192.0.2.3", "password_env": "OWN", "password": "hunter-8"}],
 "probe": {"scope": {"compass": [0]}, "thresholds": {"pass_rate": 0.9, "loss": 0.1}}}
JSON
exits 0 "$monitor" migrate-config inline.json
not grep hunter "$scratch/out" "$scratch/err"
json_holds '[.hosts[] | .password_env, .su_password_env] == ["DISP_PROBE_PASS_192_0_2_1",
    "DISP_PROBE_SU_PASS_192_0_2_1", "DISP_PROBE_PASS_192_0_2_2", "DISP_PROBE_SU_PASS_192_0_2_2", "OWN", null]'
json_holds '._owner == "ops" and .probe == {scope: {compass: [0]}, thresholds: {pass_rate: 0.9, loss: 0.1}}'
complained "pasword is left out"
jq '.security.password = "hunter-9"' old.json >carried.json
exits 0 "$monitor" migrate-config carried.json
not grep hunter "$scratch/out" "$scratch/err"

# Keys.
exits 0 "$monitor" agent --make-key --key-file key
jq '.security.key_file = "key"' new.json >keyed.json
jq '.hosts = 7' keyed.json >broken.json
remember
exits 2 "$monitor" agent --make-key -f keyed.json --log-file key
HOME=$PWD exits 2 timeout 20 "$monitor" agent -i 127.0.0.1 -p 0 -f broken.json
complained "it may name the key"
exits 0 "$monitor" agent --make-key -f broken.json --key-file key
exits 0 "$monitor" agent --make-key --key-file key
exits 2 "$monitor" agent --make-key --key-file old.json
exits 2 "$monitor" agent --make-key --key-file key --log-file ./key
exits 2 "$monitor" agent --make-key --key-file key -f old.json --log-file old.json
unchanged

# Conformance reports.
cp "$build/lib/hcomm_plugin/libhcomm_nic_socket.so" plugin.so
conform=("$build/hcomm-conform" --only EP-001)
exits 0 "${conform[@]}" ./plugin.so --json report.json --junit report.xml
remember
# With no verdict, the earlier one is kept, but not where CI would take it for this run's.
for hindrance in './plugin.so --protocol 7 --json fresh.json' ./unbuilt.so './plugin.so --json no/such/folder'; do
    # shellcheck disable=SC2086
    exits 2 "${conform[@]}" $hindrance --junit report.xml
    complained "is now in report.xml.earlier"
    not test -e report.xml
    mv report.xml.earlier report.xml
done
exits 2 "${conform[@]}" ./plugin.so --json both --junit ./both
exits 2 "${conform[@]}" --json plugin.so ./report.json
exits 2 "${conform[@]}" --protocol 1100 --junit plugin.so
unchanged
ln -s report.json latest.json
exits 0 "${conform[@]}" ./plugin.so --seed 7 --json latest.json --junit >(cat >piped.xml)
[[ -L latest.json && $(jq .seed report.json) == 7 ]] || fail "the report did not go through the link"
eventually grep -q "</testsuites>" piped.xml
