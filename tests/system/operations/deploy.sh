#!/usr/bin/env bash
# Deploys to real sshd processes, then goes from there to a picture of a bad link.
# shellcheck disable=SC2016
# shellcheck source=../../support/isolated.bash
source "$HCOMM_SOURCE_DIR/tests/support/isolated.bash"
patience_s=90
here=$HCOMM_SOURCE_DIR/tests/system/operations
monitor=$build/hcomm-monitor
transcript=$scratch/transcript
# shellcheck source=hosts.bash
source "$here/hosts.bash"

make_network
make_host 1 "$LOGIN_1" unused
make_host 2 "$LOGIN_2" "$ROOT_2" 'Port 2222' 'PubkeyAuthentication no'
make_host 3 "$LOGIN_1" unused 'AllowUsers ops@198.18.0.2' 'PubkeyAuthentication no'
make_host 4 unused unused 'AllowUsers ops@198.18.0.3'
make_host 5 unused unused

printf 'Host 198.18.0.4\n    User ops\n' >>ssh_config
export PHRASE='a pass phrase'
cp 'user key' 'user key locked'
ssh-keygen -q -p -a 1 -N "$PHRASE" -f 'user key locked' >/dev/null

folder='agent $(touch pwned) `touch pwned`; it'\''s'
jq -n --arg key "$scratch/user key" --arg folder "$folder" '{
    schema_version: 2, controller: "h1",
    deploy: {to_path: ("~/" + $folder), default_timeout: 30,
             control_topo: {h1: null, h2: {h3: {h4: null}}, h5: null}},
    hosts: [{id: "h1", user: "root", ssh_key: $key},
            {id: "h2", user: "ops", ssh_port: 2222, password_env: "LOGIN_2", su_password_env: "ROOT_2"},
            {id: "h3", user: "ops", password_env: "LOGIN_1"},
            {id: "h4", ssh_key: $key},
            {id: "h5", ssh_key: ($key + " locked"), password_env: "PHRASE"}
           | .ip = "198.18.0." + .id[1:] | .interfaces = ["eth0"]],
    probe: {backend: "socket", timeout_ms: 300, scope: {h1: [0], h2: [0], h3: [0], h4: [0], h5: [0]},
            domains: {"203.0.113.1": ["h1", "h2", "h3", "h4", "h5"]},
            thresholds: {delay_us: 100000}, check: {turns: 6},
            pingpong: {turns: 0, turn_interval_ms: 100}}}' >cluster.json
export CONFIG=cluster.json
deploy() { "$monitor" deploy -F ssh_config "$@"; }
changed() { jq "$1" cluster.json >changed.json; }
agents_on() { on "$1" pgrep -x rpc_host; }

echo "host keys"
exits 1 deploy check --host h1
shows 'h1 .* FAILED .*host key.* unknown'
exits 1 env --ignore-signal=CHLD "$monitor" deploy -F ssh_config check --host h1 -j 128
shows 'h1 .* FAILED .*host key.* unknown'
DISP_PROBE_SSH_AUTO_ADD_HOST_KEY=1 exits 0 deploy check --host h1 --host h4 --host h5 -j 1
shows "h4 .* ready +$(uname -m)"
prints "" find h? -mindepth 2
not test -e .config

exits 2 deploy -j 129
shows 'from 1 to 128' err
exits 2 deploy --timeout 86401
shows 'from 1 to 86400' err
for misuse in '--timeout 0' '--host absent' restart; do
    # shellcheck disable=SC2086
    exits 2 deploy $misuse
done

echo "bad hosts do not stop the rest"
echo 'export HCOMM_NIC_LOG_LEVEL=warning' >h4/ops/.bashrc
changed '.hosts += [{id: "closed", ip: "198.18.0.1x; touch pwned"}, {id: "refused", ip: "198.18.0.254"}]
    | .probe.scope += {closed: [0], refused: [0]} | .deploy.control_topo += {closed: null, refused: null}'
exits 1 deploy -f changed.json
shows 'closed .* FAILED .*not an address'
shows 'refused .* FAILED .*Connection refused'
shows 'h2 .* started .*as root through su'
shows 'h3 .* started .*su refused the password'
(($(grep -c ' started ' out) == 5)) || fail "five hosts should have started"
not grep -r 'listening on' h4/ops/"$folder"/hcomm-agent/*/agent.log
prints 0 on 2 ps -o uid= -C rpc_host
prints 1500 on 3 ps -o uid= -C rpc_host
key=.config/hcomm-monitor/control.key
for copy in "$key" h?/*/"$folder"/hcomm-agent/*/current/control.key; do
    { cmp "$key" "$copy" && [[ $(stat -c %a "$copy") == 600 ]]; } || fail "$copy is not the key, of mode 600"
done

echo "it can be repeated"
before=$(agents_on 1)
exits 0 deploy --host h1 --host h2
shows 'h1 .* unchanged'
shows 'h2 .* unchanged'
[[ $(agents_on 1) == "$before" ]] || fail "the agent was restarted"
exits 0 deploy --host h1 --pingpong-log '/home/root/log $(touch pwned)'
shows 'h1 .* replaced'
[[ $(agents_on 1) != "$before" && $(agents_on 1 | wc -l) == 1 ]] || fail "the agent was not replaced"

echo "upstream's variables"
exits 0 deploy --host h5 --restart
shows 'h5 .* replaced'
state=h1/root/$folder/hcomm-agent/host-198.18.0.1
logging=(--host h1 --pingpong-log '/home/root/log $(touch pwned)')
# shellcheck disable=SC2088
REMOTE_RPC_HOST='./sbin/an agent' REMOTE_CONFIG='~/etc/a.json' exits 0 deploy "${logging[@]}"
on 1 "/home/root/$folder/sbin/an agent" --version >/dev/null || fail "REMOTE_RPC_HOST is not the agent"
on 1 grep -q 198.18.0.1 /home/root/etc/a.json || fail "REMOTE_CONFIG is not the agent's settings"
RPC_HOST_BIN=absent exits 1 deploy check --host h1
shows 'FAILED .*absent: No such file'
mkdir built
cat "$build/rpc_host" - <<<'another build' >built/agent
changed '.deploy.from_path = "~/built"'
RPC_HOST_BIN=./agent exits 0 deploy -f changed.json "${logging[@]}"
cmp built/agent "$state/current/bin/rpc_host"
(cd "$state/current" && LD_LIBRARY_PATH=lib bin/rpc_host inspect --backend socket --device lo ip) | grep -q 127.0.0.1
truncate -s 16M "$state/agent.log"

echo "from the agents to a verdict and a picture"
exits 0 "$monitor" topo --plot
[[ -s output/topo_plot/topo.png ]] || fail "topo --plot drew nothing"
"$monitor" probe >killed.log 2>&1 &
eventually grep -q 'turn 1: measured 5/5 devices' killed.log
kill -KILL $!
wait $! 2>/dev/null || true
exits 0 "$monitor" probe --check
shows '^GOOD: .* 5 of 5 devices'
[[ -n $(find 'h1/root/log $(touch pwned)' -name '*.txt') ]] || fail "--pingpong-log wrote nothing"
ip netns exec h4 nft 'add table ip faults; add chain ip faults in { type filter hook input priority 0; };
    add rule ip faults in meta l4proto udp numgen inc mod 3 0 drop'
exits 1 "$monitor" probe --check
shows '^bad: loss .*198\.18\.0\.4 '
exits 0 "$monitor" report
shows '"kind":"loss".*"from":"198.18.0.4"' "$(<out)"
ip netns exec h4 nft delete table ip faults

echo "status and stop"
eventually grep -q 'earlier lines are in' "$state/agent.log"
(($(stat -c %s "$state/agent.log.1") >= 16 << 20)) || fail "the agent's log was not set aside"
exits 0 deploy stop --host h5
exits 1 deploy status --host h2 --host h5
shows 'h2 .* running'
shows 'h5 .* stopped'
exits 2 "$monitor" probe --check --allow-incomplete
shows '^unmeasured: host 198.18.0.5 '

echo "another program is not ours to end"
on 5 cp /bin/sleep /home/root/rpc_host
on 5 setsid -f /home/root/rpc_host 600
bystander=$(eventually agents_on 5 && agents_on 5)
echo "$bystander" >"h5/root/$folder/hcomm-agent/host-198.18.0.5/agent.pid"
exits 0 deploy stop --host h5
rm "h5/root/$folder/bin/rpc_host"
cp /bin/sleep "h5/root/$folder/bin/rpc_host"
on 5 setsid -f "/home/root/$folder/bin/rpc_host" 601
eventually on 5 pgrep -f 'rpc_host 601'
exits 1 deploy --host h5
shows 'FAILED .*--replace-upstream'
exits 0 deploy --host h5 --replace-upstream
not on 5 pgrep -f 'rpc_host 601'
on 5 kill "$bystander" || fail "an unrelated rpc_host was ended"

echo "hosts are checked first"
changed '.probe.backend = "hccn"'
exits 1 deploy -f changed.json --host h1 --host h2 --host h4 --no-su
shows 'h1 .* FAILED .*hccn_tool is neither'
shows 'h2 .* FAILED .*belongs to another user'
shows 'h4 .* FAILED .*needs root'
cp -r "$build/lib/hcomm_mock" mock
echo "export PATH=$scratch/mock/bin:\$PATH" >set_env.sh
exits 1 deploy check -f changed.json --host h1 --env-file "$scratch/set_env.sh"
shows 'FAILED .*libascendcl.so is not found over SSH'
echo "export LD_LIBRARY_PATH=$scratch/mock" >>set_env.sh
exits 0 deploy check -f changed.json --host h1 --env-file "$scratch/set_env.sh"
before=$(agents_on 1)
printf '#!/bin/sh\necho riscv64\n' >other-uname && chmod +x other-uname
on 1 mount --bind "$scratch/other-uname" /bin/uname
exits 1 deploy --host h1
shows 'FAILED .*no agent bundle for riscv64'
mkdir -p bundles/riscv64/bin
printf '#!/bin/sh\necho the riscv64 bundle; exit 1\n' >bundles/riscv64/bin/rpc_host
exits 1 deploy --host h1 --bundles bundles
shows 'FAILED .*does not run here: the riscv64 bundle'
touch bundles/riscv64/lib
exits 1 deploy check --host h1 --bundles bundles
shows 'FAILED .*cannot list bundles/riscv64/lib/hcomm_plugin'
truncate -s 257M bundles/riscv64/bin/rpc_host
exits 1 deploy check --host h1 --bundles bundles
shows 'FAILED .*rpc_host.*(256 MiB|268435456)'
on 1 umount /bin/uname
[[ $(agents_on 1) == "$before" ]] || fail "a failed deploy ended the running agent"
LOGIN_2=wrong exits 1 deploy status --host h3
shows 'FAILED .*198.18.0.2: Permission denied'
echo 'exec sleep 30' >h4/ops/.bashrc
changed '.deploy.control_topo = {h2: {h3: {h4: {h1: {h5: {far: null}}}}}} | .hosts += [{id: "far", ip: "198.18.0.254"}]'
exits 1 deploy status -f changed.json --host h4 --host far --timeout 2
shows 'h4 .* FAILED .*no answer for 2 s'
shows 'far .* FAILED .*more than 4 jump hosts'
echo 'yes a long greeting | head -n 100000' >h4/ops/.bashrc
exits 0 deploy status --host h4
rm h4/ops/.bashrc
exits 0 deploy status -f changed.json --host h5
shows 'h5 .* running'

echo "secrets stay secret, and names stay text"
for host in 1 2 3 4 5; do
    on "$host" sh -c 'cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ' >seen || true # a process may end meanwhile
    shows 'rpc_host|an agent' seen
    cat seen
done >processes
not grep -rlF -e "$LOGIN_1" -e "$LOGIN_2" -e "$ROOT_2" -e "$PHRASE" h? output transcript ssh-calls processes ./*.log
not grep -lF "$(<"$key")" transcript ssh-calls processes
not grep -E '198.18.0.[1-4]|password|user key' h5/root/"$folder"/hcomm-agent/*/current/agent.json
prints "" find . -name pwned

exits 0 deploy stop
for host in 1 2 3 4 5; do not agents_on "$host"; done
