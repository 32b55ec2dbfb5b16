#!/usr/bin/env bash
# SPDX-License-Identifier: Apache-2.0
# Deploy changes the key of a running agent only when it is told to. In place of ssh, the hosts' shell runs here.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
cd "$scratch"
export HOME=$scratch/first CONFIG=cluster.json HCOMM_NIC_LOG_LEVEL=info PATH=$scratch/bin:$PATH
key=$HOME/.config/hcomm-monitor/control.key
mkdir bin
# shellcheck disable=SC2016
printf '%s\n' '#!/bin/bash' 'exec sh -c "${!#}"' >bin/ssh
chmod +x bin/ssh

deploy() { "$build/hcomm-monitor" deploy "$@"; }
agents() { cat deployed/hcomm-agent/*/{agent.pid,current/control.key}; }
key_on() { cmp -s "$2" "deployed/hcomm-agent/host-127.1.0.$1/current/control.key" || fail "h$1 lacks $2"; }

# start_by_hand PROGRAM OPTION...: sets $agent and $port.
start_by_hand() {
    : >by-hand.log
    "$@" 2>>by-hand.log &
    agent=$!
    started+=("$agent")
    eventually grep -q '^listening on' by-hand.log
    port=$(sed -n 's/^listening on .*:\([0-9]*\)$/\1/p' by-hand.log)
}

stop_and_end() {
    local status=$?
    deploy stop &>/dev/null || true
    ((status == 0)) || : >"$scratch/.failed"
    end_test
}
trap stop_and_end EXIT
"$build/rpc_host" --make-key --key-file other.key >/dev/null
start_by_hand "$build/rpc_host" -i 127.1.0.1 -p 0 --key-file other.key # finds a free port
end_started
jq -n --arg to "$scratch/deployed" --argjson port "$port" '{schema_version: 2, deploy: {to_path: $to},
    hosts: [1, 2 | {id: "h\(.)", ip: "127.1.0.\(.)", rpc_port: $port, user: "ops"}],
    probe: {backend: "socket", scope: {h1: [0], h2: [0]}}}' >cluster.json

echo "a first deploy makes the key"
exits 0 deploy --host h1
complained 'made the control key'
key_on 1 "$key"
before=$(agents)

echo "no other key reaches that cluster, not even its new host"
HOME=$scratch/second exits 1 deploy
printed 'no such file'
printed --replace-key
exits 1 deploy --key-file other.key --restart --replace-upstream
exits 1 deploy check --key-file typo.key
[[ $(agents) == "$before" && ! -e second && ! -e typo.key ]] || fail "a refused deploy changed something"

echo "the key is the same however it was saved"
printf '\xef\xbb\xbf%s\r\n' "$(tr a-f A-F <"$key")" >saved.key
exits 0 deploy --host h1 --key-file saved.key
printed unchanged
cp saved.key deployed/hcomm-agent/host-127.1.0.1/current/control.key
exits 0 deploy check
rm deployed/hcomm-agent/host-127.1.0.1/current/control.key
exits 1 deploy check

echo "it changes on request, and a host with another key does not hold up the cluster's"
exits 0 deploy --host h1 --replace-key --key-file other.key
exits 0 deploy --host h2
exits 1 deploy --restart
shows 'h2 .* replaced'
key_on 1 other.key
key_on 2 "$key"

echo "an agent that ended by itself keeps its key until it is stopped"
agent=$(<deployed/hcomm-agent/host-127.1.0.2/agent.pid)
kill -KILL "$agent"
eventually test ! -e "/proc/$agent/exe"
HOME=$scratch/second exits 1 deploy --host h2
printed --replace-key
exits 0 deploy stop --host h2
exits 0 deploy check --host h2 --key-file other.key

echo "an agent that was started by hand keeps its key too"
exits 0 deploy stop
rm deployed/bin/rpc_host
cp "$build/rpc_host" deployed/bin/
start_by_hand deployed/bin/rpc_host -i 127.1.0.1 -p "$port" --key-file other.key
exits 1 deploy --host h1 --replace-upstream
printed --replace-key
kill -0 "$agent" || fail "it was ended"
exits 0 deploy --host h1 --replace-upstream --key-file other.key

echo "a stopped agent takes any key"
exits 0 deploy stop
exits 0 deploy --host h1
key_on 1 "$key"

echo "a prefix of links adds its plugins, unless anyone can write to it"
mkdir -m 755 view view/{bin,lib,lib/hcomm_plugin}
ln -s "$build/hcomm-monitor" view/bin
echo newer | tee view/lib/hcomm_plugin/{libacme.so.1,libhcomm_nic_hccn.so} >/dev/null
sent=deployed/hcomm-agent/host-127.1.0.1/current/lib/hcomm_plugin
exits 0 view/bin/hcomm-monitor deploy --host h1
prints $'newer\nnewer' cat $sent/{libacme.so.1,libhcomm_nic_hccn.so}
exits 0 cmp {$sent,"$build/lib/hcomm_plugin"}/libhcomm_nic_socket.so
chmod o+w view
exits 0 view/bin/hcomm-monitor deploy --host h1
complained 'are not sent'
not test -e $sent/libacme.so.1
