#!/usr/bin/env bash
# Runs rdma-core's own programs and perftest, unmodified, on the mock.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"

mock=$build/hcomm-mock
cd "$scratch"

server_listens() {
    { find "/proc/$server/fd" -type l -printf '%l\n'; cat /proc/net/tcp /proc/net/tcp6; true; } 2>/dev/null |
        awk 'NF == 1 { own[$1] } $4 == "0A" && ("socket:[" $10 "]") in own { found = 1 } END { exit !found }'
}

# The programs cannot choose a free port, so ports are tried until the server holds one.
start_server() {
    for _ in {1..20}; do
        port=$((10000 + RANDOM % 20000))
        "$mock" run -- "$@" -p "$port" >server.log 2>&1 &
        server=$!
        started=("$server")
        while kill -0 "$server" 2>/dev/null; do
            if server_listens; then return; fi
            sleep 0.02
        done
    done
    fail "$* did not start"
}

exchange() {
    echo "$*"
    start_server "$@"
    timeout 60 "$mock" run -- "$@" -p "$port" 127.0.0.1 >client.log 2>&1 || fail "the client of $*"
    wait "$server" || fail "the server of $*"
    started=()
    # ib_send_bw leaves a completion queue at its close.
    not grep -P '^(?!.*ibv_close_device).*(invalid data|hcomm-mock:)' server.log client.log
}

pingpong() {
    exchange "$@" -n 50 -c
    shows '^50 iters in' client.log
    shows '^50 iters in' server.log
}

"$mock" run -- ibv_devinfo -v >devinfo.log
shows 'hca_id:\s+mock_roce0' devinfo.log
shows 'state:\s+PORT_ACTIVE' devinfo.log
shows 'active_mtu:\s+4096' devinfo.log
shows 'link_layer:\s+Ethernet' devinfo.log
shows 'GID\[ *3\]:\s+::ffff:127.0.0.1, RoCE v2' devinfo.log

echo '{"version": 1, "devices": [{"name": "six", "kind": "verbs", "addresses": ["fd00::7"], "index_shift": 5,
       "mtu": 1024, "port_up": false}]}' >fabric.json
"$mock" run --fabric fabric.json -- ibv_devinfo -v >devinfo.log
shows 'hca_id:\s+six' devinfo.log
shows 'state:\s+PORT_DOWN' devinfo.log
shows 'active_mtu:\s+1024' devinfo.log
shows 'GID\[ *8\]:\s+fd00::7, RoCE v2' devinfo.log

pingpong ibv_rc_pingpong -g 3
pingpong ibv_rc_pingpong -g 5 -e -s 200000
pingpong ibv_rc_pingpong -g 0 -e -N
pingpong ibv_ud_pingpong -g 3 -s 1024
pingpong ibv_ud_pingpong -g 5 -e -s 4096

# These also link librdmacm and two providers.
for tool in ib_write_bw ib_read_bw ib_send_bw ib_atomic_bw ib_write_lat; do
    exchange "$tool" -F -x 3 -n 200
    shows '^ *[0-9]+ +200 ' client.log
done

# A program linked with the real library finds each of the mock's symbols under the version that it expects.
symbols() { nm -D --defined-only --with-symbol-versions "$1" | awk '$3 ~ /ibv_.*@@/ { print $3 }' | sort; }
symbols "$(ldd "$(command -v ibv_devinfo)" | awk '/libibverbs/ { print $3 }')" >real
symbols "$build/lib/hcomm_mock/libibverbs.so.1" >mock
grep -q ibv_create_qp mock || fail "the mock's symbols could not be listed"
comm -13 real mock >strangers
not grep -v PRIVATE strangers
prints "" comm -23 real mock # what the mock lacks
