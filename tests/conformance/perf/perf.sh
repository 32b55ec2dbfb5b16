#!/usr/bin/env bash
# shellcheck source=../../check.bash
source "$HCOMM_SOURCE_DIR/tests/check.bash"
perf=("$build/hcomm-perf" --duration-ms 10 --json)

for test in write_lat write_bw read_bw reduce_bw; do
    exits 0 "${perf[@]}" --protocol 2 --test $test --size 4100 --memory shared --channels 3 --regions 5
    json_holds '.latency_us > 0 and (.mib_per_s / .ops_per_s * 1048576 | round) == 4100'
done
exits 0 "${perf[@]}" --protocol shm --test write_lat --size 2K --touch
json_holds '.size == 2048 and .protocol == 2'

HCOMM_NIC_PLUGIN_SO=$build/template/libhcomm_nic_template.so \
    exits 0 "${perf[@]}" --protocol 1000 --test write_bw --size 100
HCOMM_NIC_PLUGIN_SO=$build/tests/libperf_lossy.so exits 1 "${perf[@]}" --protocol 1000 --test write_bw --size 100
complained "wrong data: byte 99"

# Below the ephemeral range, and another one if it is taken.
for attempt in 1 2 3 4 5; do
    port=$((20000 + (RANDOM + attempt) % 10000))
    timeout 60 "$build/hcomm-perf" --serve --addr 127.0.0.1 --port $port 2>"$scratch/serve" &
    until [[ -s $scratch/serve ]]; do sleep 0.02; done
    grep -q waiting "$scratch/serve" && break
    rm "$scratch/serve"
done
exits 0 "${perf[@]}" --peer 127.0.0.1 --port "$port" --protocol 2 --test read_bw --size 64
wait $! || fail "the serving side failed"

exits 2 "${perf[@]}" --protocol 4242 --test write_bw --size 8
complained "protocol[4242] is served by no plugin"
exits 2 "${perf[@]}" --protocol 2 --test write_bw --size -1
complained "--size is '-1'"
exits 2 "${perf[@]}" --protocol 2 --test reduce_bw --size 7
exits 2 "${perf[@]}" --protocol 2 --test write_bw --size 1000G
exits 2 "${perf[@]}" --protocol 2 --test write_bw --size 8 --cpus 1000,0
exits 0 "$build/hcomm-perf" --help
