#!/usr/bin/env bash
# Runs rdma-core's own programs and perftest, unmodified, on the mock.
set -euo pipefail

mock=$HCOMM_BUILD_DIR/hcomm-mock
work=$(mktemp -d)
server=
trap '[[ -z $server ]] || kill "$server" 2>/dev/null; rm -rf "$work"' EXIT

fail() {
    echo "FAILED: $*" >&2
    tail -n 40 "$work"/*.out >&2
    exit 1
}

expect() { grep -Eq "$2" "$work/$1.out" || fail "no '$2' in the output of $1"; }

server_listens() {
    { find "/proc/$server/fd" -type l -printf '%l\n'; cat /proc/net/tcp /proc/net/tcp6; true; } 2>/dev/null |
        awk 'NF == 1 { own[$1] } $4 == "0A" && ("socket:[" $10 "]") in own { found = 1 } END { exit !found }'
}

# The programs cannot choose a free port, so ports are tried until the server holds one.
start_server() {
    for _ in {1..20}; do
        port=$((10000 + RANDOM % 20000))
        "$mock" run -- "$@" -p "$port" >"$work/server.out" 2>&1 &
        server=$!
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
    timeout 60 "$mock" run -- "$@" -p "$port" 127.0.0.1 >"$work/client.out" 2>&1 || fail "the client of $*"
    wait "$server" || fail "the server of $*"
    server=
    # ib_send_bw leaves a completion queue at its close.
    if grep -Eh 'invalid data|hcomm-mock:' "$work/server.out" "$work/client.out" | grep -v ibv_close_device; then
        fail "$*"
    fi
}

pingpong() {
    exchange "$@" -n 50 -c
    expect client '^50 iters in'
    expect server '^50 iters in'
}

"$mock" run -- ibv_devinfo -v >"$work/devinfo.out"
expect devinfo 'hca_id:\s+mock_roce0'
expect devinfo 'state:\s+PORT_ACTIVE'
expect devinfo 'active_mtu:\s+4096'
expect devinfo 'link_layer:\s+Ethernet'
expect devinfo 'GID\[ *3\]:\s+::ffff:127.0.0.1, RoCE v2'

echo '{"version": 1, "devices": [{"name": "six", "kind": "verbs", "addresses": ["fd00::7"], "index_shift": 5,
       "mtu": 1024, "port_up": false}]}' >"$work/fabric.json"
"$mock" run --fabric "$work/fabric.json" -- ibv_devinfo -v >"$work/devinfo.out"
expect devinfo 'hca_id:\s+six'
expect devinfo 'state:\s+PORT_DOWN'
expect devinfo 'active_mtu:\s+1024'
expect devinfo 'GID\[ *8\]:\s+fd00::7, RoCE v2'

pingpong ibv_rc_pingpong -g 3
pingpong ibv_rc_pingpong -g 5 -e -s 200000
pingpong ibv_rc_pingpong -g 0 -e -N
pingpong ibv_ud_pingpong -g 3 -s 1024
pingpong ibv_ud_pingpong -g 5 -e -s 4096

# These also link librdmacm and two providers.
for tool in ib_write_bw ib_read_bw ib_send_bw ib_atomic_bw ib_write_lat; do
    exchange "$tool" -F -x 3 -n 200
    expect client '^ *[0-9]+ +200 '
done

# A program linked with the real library finds each of the mock's symbols under the version that it expects.
symbols() { nm -D --defined-only --with-symbol-versions "$1" | awk '$3 ~ /ibv_.*@@/ { print $3 }' | sort; }
symbols "$(ldd "$(command -v ibv_devinfo)" | awk '/libibverbs/ { print $3 }')" >"$work/real"
symbols "$HCOMM_BUILD_DIR/lib/hcomm_mock/libibverbs.so.1" >"$work/mock"
grep -q ibv_create_qp "$work/mock" || fail "the mock's symbols could not be listed"
strangers=$(comm -13 "$work/real" "$work/mock" | grep -v PRIVATE || true)
[[ -z $strangers ]] || fail "the real library has no $strangers"
missing=$(comm -23 "$work/real" "$work/mock")
[[ -z $missing ]] || fail "the mock lacks $missing"
