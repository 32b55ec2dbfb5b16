# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash disable=SC2034,SC2154
# Runs a server and a client, each under its own hcomm-mock. Their output is in server.log and client.log.
mock=$build/hcomm-mock
# What the mock may say: ib_send_bw leaves a completion queue at its close, and programs ask for features.
tolerated='ibv_close_device|this device has no'
cd "$scratch" || exit

# At a TCP port, or at one of the mock librdmacm's.
server_listens() {
    { find "/proc/$server/fd" -type l -printf '%l\n'; cat /proc/net/{tcp,tcp6,unix}; true; } 2>/dev/null |
        awk 'NF == 1 { own[$1] }
             $4 == "0A" && ("socket:[" $10 "]") in own { found = 1 }
             $4 == "00010000" && $8 ~ /\/cm\// && ("socket:[" $7 "]") in own { found = 1 }
             END { exit !found }'
}

# The programs cannot choose a free port, so ports are tried until the server holds one.
start_server() {
    for _ in {1..20}; do
        port=$((10000 + RANDOM % 20000))
        "$mock" run -- "${@/PORT/$port}" >server.log 2>&1 &
        server=$!
        started=("$server")
        while kill -0 "$server" 2>/dev/null; do
            if server_listens; then return; fi
            sleep 0.02
        done
    done
    fail "$* did not start"
}

server_has_ended() { ! kill -0 "$server"; }

# pair SERVER_COMMAND CLIENT_COMMAND: in each, PORT stands for the port.
pair() {
    local words
    echo "$2"
    read -ra words <<<"$1"
    start_server "${words[@]}"
    read -ra words <<<"${2//PORT/$port}"
    timeout "$patience_s" "$mock" run -- "${words[@]}" >client.log 2>&1 || fail "the client $2"
    eventually server_has_ended
    wait "$server" || fail "the server $1"
    started=()
    not grep -P "^(?!.*($tolerated)).*(invalid data|hcomm-mock:)" server.log client.log
}

exchange() { pair "$* -p PORT" "$* -p PORT 127.0.0.1"; }

pingpong() {
    exchange "$@" -n 50 -c
    shows '^50 iters in' client.log
    shows '^50 iters in' server.log
}
