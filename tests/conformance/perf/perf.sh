#!/usr/bin/env bash
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
perf=("$build/hcomm-perf" --duration-ms 10 --json)

for test in write_lat write_bw read_bw reduce_bw; do
    exits 0 "${perf[@]}" --protocol 2 --test $test --size 4100 --memory shared --channels 3 --regions 5
    json_holds '.latency_us > 0 and (.mib_per_s / .ops_per_s * 1048576 | round) == 4100'
done
exits 0 "${perf[@]}" --protocol shm --test write_lat --size 2K --touch
json_holds '.size == 2048 and .protocol == 2'

HCOMM_NIC_PLUGIN_SO=$build/template/libhcomm_nic_template.so \
    exits 0 "${perf[@]}" --protocol 1000 --test write_bw --size 100
altered=(env "HCOMM_NIC_PLUGIN_SO=$build/tests/libaltered_template.so")
exits 1 "${altered[@]}" LOSES_LAST_BYTE=1 "${perf[@]}" --protocol 1000 --test write_bw --size 100
complained "wrong data: byte 99"
exits 1 "${altered[@]}" SERVER_EXITS=1 "${perf[@]}" --protocol 1000 --test write_bw --size 100
complained "the target exited in the middle of the run"

# A stray connection does not use the server up.
: >"$scratch/serve"
timeout 60 "$build/hcomm-perf" --serve --addr 127.0.0.1 --port 0 2>>"$scratch/serve" &
until port=$(grep -oP 'waiting on port \K\d+(?= )' "$scratch/serve"); do
    kill -0 $! || fail "the serving side did not start"
    sleep 0.02
done
echo "GET / HTTP/1.0" >"/dev/tcp/127.0.0.1/$port"
exits 0 "${perf[@]}" --peer 127.0.0.1 --port "$port" --protocol 2 --test read_bw --size 64
wait $! || fail "the serving side failed"
grep -q "dropped a connection" "$scratch/serve" || fail "the stray connection went unmentioned"

exits 2 "${perf[@]}" --protocol 4242 --test write_bw --size 8
complained "protocol[4242] is served by no plugin"
exits 2 "${perf[@]}" --protocol 2 --test write_bw --size -1
complained "--size is '-1'"
exits 2 "${perf[@]}" --protocol 2 --test reduce_bw --size 7
exits 2 "${perf[@]}" --protocol 2 --test write_bw --size 1000G
exits 2 "${perf[@]}" --protocol 2 --test write_bw --size 8 --cpus 1000,0
exits 0 "$build/hcomm-perf" --help
