#!/usr/bin/env bash
# two_hosts.sh PROGRAM SERVER_ARGUMENT... -- CLIENT_ARGUMENT...: both ends of a run, with the higher status.
# PORT in a client's argument becomes the server's port.
set -euo pipefail

program=$1 server_arguments=()
shift
while [[ $1 != -- ]]; do
    server_arguments+=("$1")
    shift
done
shift

: >server.log
"$program" "${server_arguments[@]}" >>server.log 2>&1 &
server=$!
until port=$(sed -n 's/.*waiting on port \([0-9]*\) .*/\1/p' server.log) && [[ -n $port ]]; do
    kill -0 $server 2>/dev/null || break
    sleep 0.01
done

client_status=0 server_status=0
[[ -z $port ]] || "$program" "${@//PORT/$port}" || client_status=$?
# A client that failed early has left the server waiting for another.
if ((client_status != 0)); then
    for ((tick = 0; tick < 100; tick++)); do
        kill -0 $server 2>/dev/null || break
        sleep 0.01
    done
    kill $server 2>/dev/null || true
fi
wait $server || server_status=$?
cat server.log >&2
((server_status != 128 + 15)) || server_status=0
exit $((client_status > server_status ? client_status : server_status))
