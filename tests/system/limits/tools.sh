#!/usr/bin/env bash
# tools.sh [slow]: hcomm-conform and hcomm-perf at each of their limits and one past it, within 1 GiB of address
# space and 60 s of processor time.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
cd "$scratch"

altered=$build/tests/libaltered_template.so
capped=(prlimit --as=$((1 << 30)) --cpu=60)
conform=("${capped[@]}" "$build/hcomm-conform" "$altered")
perf=("${capped[@]}" env "HCOMM_NIC_PLUGIN_SO=$altered" "$build/hcomm-perf" --test write_bw --size 8 --duration-ms 1)

# refused MESSAGE COMMAND...
refused() {
    exits 2 "${@:2}"
    complained "$1"
}

# serve COMMAND...: starts it, and sets $server and $port.
serve() {
    : >served
    timeout 100 "$@" >>served 2>&1 &
    server=$!
    until port=$(grep -oP 'waiting on port \K\d+(?= )' served); do
        kill -0 $server || fail "the server did not start: $(cat served)"
        sleep 0.02
    done
}

# server_refused MESSAGE
server_refused() {
    local status=0
    wait $server || status=$?
    if ((status != 2)) || ! grep -qF -- "$1" served; then fail "the server gave $status and: $(cat served)"; fi
}

if [[ ${1:-} == slow ]]; then
    exits 0 "${perf[@]}" --protocol 1100 --regions 60000
    exits 0 prlimit --cpu=60 "$build/hcomm-perf" --test write_bw --size 8 --duration-ms 1 --protocol 1100 --channels 10000

    # A port of this test's own, on which nobody listens any more.
    serve "$build/hcomm-perf" --serve --addr 127.0.61.2 --port 0
    kill $server
    wait $server || true
    "${perf[@]}" --protocol 2 --peer 127.0.61.2 --port "$port" 2>served &
    server=$!
    refused "in 15 s: Connection refused" "${conform[@]}" --peer "127.0.61.2:$port"
    server_refused "in 15 s: Connection refused"

    # A connection that says nothing is dropped, but not before 3 s, and the server goes on to a real peer.
    for tool in conform perf; do
        if [[ $tool == conform ]]; then
            serve "${conform[@]}" --serve --listen 127.0.0.1:0
            client=("${conform[@]}" --only EP-001 --peer "127.0.0.1:$port")
        else
            serve "${capped[@]}" "$build/hcomm-perf" --serve --addr 127.0.0.1 --port 0
            client=("${perf[@]}" --protocol 2 --peer 127.0.0.1 --port "$port")
        fi
        since_ms=$(date +%s%3N)
        timeout 25 cat <"/dev/tcp/127.0.0.1/$port" >/dev/null || fail "hcomm-$tool kept a silent connection"
        (($(date +%s%3N) - since_ms >= 2990)) || fail "hcomm-$tool dropped a silent connection too soon"
        exits 0 "${client[@]}"
        wait $server
        grep -qF "did not greet in 3 s" served || fail "hcomm-$tool did not name the limit: $(cat served)"
    done

    refused "a worker had not started after 7 s" "${conform[@]}" --timeout 1 --wrap 'sleep 100;'
    exit
fi

mapfile -t settings < <(seq -f '--set=raws[%g]=255' 96 127)
exits 0 "${conform[@]}" --only EP,CONN-001 --timeout 86400 --jobs 64 "${settings[@]}"
refused "from 1 to 86400" "${conform[@]}" --timeout 86401
refused "from 1 to 64" "${conform[@]}" --jobs 65
refused "at most 32" "${conform[@]}" "${settings[@]}" --set qos=1

DESCRIPTOR_BYTES=32768 exits 0 "${conform[@]}" --only MEM-001
DESCRIPTOR_BYTES=32769 refused "32769 bytes, and the suite's limit is 32768" "${conform[@]}" --only MEM-001
NAME_OF_PLUGIN=$(printf 'first%0300d' 0) LAST_WORDS=$(printf '%0100000dlast' 0) \
    exits 1 "${conform[@]}" --only EP-001 --json -
json_holds '.plugin.name | length == 255 and startswith("first")'
json_holds '.protocols[0].rules[] | select(.id == "EP-001").failure.printed | length == 800 and endswith("last")'

DESCRIPTOR_BYTES=65536 exits 0 "${perf[@]}" --protocol 1000
DESCRIPTOR_BYTES=65537 refused "65537 bytes; the limit is 65536" "${perf[@]}" --protocol 1000
refused "from 1 to 10000" "${perf[@]}" --protocol 2 --channels 10001
refused "from 1 to 60000" "${perf[@]}" --protocol 2 --regions 60001
refused "from 1 to 3600000" "${perf[@]}" --protocol 2 --duration-ms 3600001
refused "from 1 to 1099511627776" "${perf[@]}" --protocol 2 --size 1099511627777
refused "quarter of this host's memory" "${perf[@]}" --protocol 2 --size 1024G

# The same limits hold for what a peer asks: protocol, test, size, shared, touch, channels, regions, duration.
for request in "2 1 8 0 0 10001 1 1" "2 1 8 0 0 1 60001 1" "2 1 1099511627777 0 0 1 1 1" "2 4 8 0 0 1 1 1"; do
    serve "${capped[@]}" "$build/hcomm-perf" --serve --addr 127.0.0.1 --port 0
    exec {peer}<>"/dev/tcp/127.0.0.1/$port"
    read -ra numbers <<<"$request"
    printf 'HNPERF01%b' "$(printf '%016x' "${numbers[@]}" | sed 's/../\\x&/g')" >&$peer
    server_refused "10000 channels and 60000 regions"
    exec {peer}>&-
done
