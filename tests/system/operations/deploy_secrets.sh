#!/usr/bin/env bash
# SPDX-License-Identifier: Apache-2.0
# Which secret reaches which real sshd. Every account takes the same one, so a leak shows as a login.
# shellcheck disable=SC2016
# shellcheck source=../../support/isolated.bash
source "$HCOMM_SOURCE_DIR/tests/support/isolated.bash"

export SECRET='one "secret" for $all' WRONG='a mistyped secret'
export ROOT_SECRET=$SECRET
mkdir /run/sshd root ops bin pam.d
chown 1500 ops
printf '%s\n' "root:x:0:0::$scratch/root:/bin/sh" "ops:x:1500:1500::$scratch/ops:/bin/sh" sshd:x:1501:1501::/:/bin/false >passwd
printf "%s:$(openssl passwd -6 -stdin <<<"$SECRET"):19000::::::\n" root ops >shadow
printf '%s required pam_unix.so nodelay\n' auth account session | tee pam.d/sshd >pam.d/su
for file in passwd shadow pam.d; do mount --bind "$file" "/etc/$file"; done
for key in host_key plain; do ssh-keygen -q -t ed25519 -N '' -f $key; done
for key in locked unlisted; do ssh-keygen -q -t ed25519 -a 1 -N "$SECRET" -f $key; done
ssh-keygen -q -t ed25519 -a 1 -N 'another phrase' -f personal
ssh-keygen -q -t ecdsa -m PEM -N "$SECRET" -f unlisted.pem
cat plain.pub locked.pub personal.pub >authorized
echo "* $(<host_key.pub)" >known_hosts

# server NAME ADDRESS SSHD_OPTION...
server() {
    "$(command -v sshd)" -f /dev/null -h "$scratch/host_key" -E "$scratch/$1.log" -o "ListenAddress=$2" -o PidFile=none \
        -o StrictModes=no -o "AuthorizedKeysFile=$scratch/authorized" "${@:3}"
    eventually grep -q listening "$1.log"
}
server node 127.0.0.2 -o KbdInteractiveAuthentication=no
server jump 127.0.0.3 -o KbdInteractiveAuthentication=no
server pam 127.0.0.4 -o UsePAM=yes -o PasswordAuthentication=no

# check STATUS NODE_SETTINGS SSH_CONFIG_LINE...: the node is a jq object, and `edit` a filter on the whole file.
check() {
    truncate -s 0 ./*.log
    printf '%s\n' "UserKnownHostsFile $scratch/known_hosts" 'KexAlgorithms curve25519-sha256' 'User ops' \
        'Host 127.0.0.2' "${@:3}" >ssh_config
    jq -n '{schema_version: 2, deploy: {to_path: "~/agent", default_timeout: 30},
            hosts: [{id: "node", ip: "127.0.0.2", password_env: "SECRET"} + '"$2"'],
            probe: {backend: "socket", scope: {node: [0]}}} | '"${edit:-.}" >cluster.json
    exits "$1" "$build/hcomm-monitor" deploy check -F ssh_config -f cluster.json
}

# Not even an empty one, which would count towards locking the account.
got_no_password() {
    eventually grep -q 'user ops\|for ops' "$1.log"
    not grep -E '(Accepted|Failed) (password|keyboard)' "$1.log"
}
as_root() { shows 'ready .*as root through su'; }
as_user() { shows "ready +$(uname -m)\$"; }

echo "a password reaches its own host, and its su"
check 0 '{}'
as_root
check 0 '{ip: "127.0.0.4"}'
shows 'Accepted keyboard-interactive' pam.log
check 0 '{}' "IdentityFile $scratch/personal" 'HostKeyAlias another-name'
shows 'Accepted password' node.log
check 0 '{ssh_key: "plain"}'
as_root

echo "and no host that ssh_config puts on the way"
nested="ssh -F $scratch/ssh_config"
for route in 'ProxyJump 127.0.0.3' "ProxyCommand $nested -W %h:%p 127.0.0.3" \
    "ProxyCommand $nested -o HostKeyAlias=%h -W %h:%p 127.0.0.3"; do
    check 1 '{}' "$route"
    shows 'FAILED .*jump host from ssh_config asks .*deploy.control_topo'
    got_no_password jump
done
check 1 '{}' 'ProxyJump 127.0.0.4'
got_no_password pam
aside="$(command -v ssh) -F none -o UserKnownHostsFile=$scratch/known_hosts ops@127.0.0.3 true"
check 1 '{}' "KnownHostsCommand $aside"
got_no_password jump
check 0 '{ssh_key: "plain"}' "Match exec \"$aside\""
got_no_password jump
check 0 '{}' 'ProxyJump 127.0.0.3' 'Host 127.0.0.3' "IdentityFile $scratch/plain"
shows 'Accepted password' node.log

echo "a jump host of control_topo gets its own, and no further"
edit='.hosts += [{id: "jump", ip: "127.0.0.3", password_env: "ROOT_SECRET"}] | .deploy.control_topo = {jump: "node"}'
check 0 '{}'
shows 'Accepted password' jump.log
check 1 '{}' 'Host 127.0.0.3' 'ProxyJump 127.0.0.4'
got_no_password pam
edit+=' | del(.hosts[1].password_env)'
check 1 '{}'
got_no_password jump
edit=.

echo "an ssh on PATH may be a wrapper"
printf '#!/bin/sh\n%s "$@"\nexit\n' "$(command -v ssh)" >bin/ssh
chmod +x bin/ssh
PATH=$scratch/bin:$PATH check 0 '{}'

echo "a passphrase opens its key, and is no password"
check 0 '{ssh_key: "locked"}'
as_user
check 0 '{ssh_key: "locked", su_password_env: "UNSET"}'
as_user
check 0 '{ssh_key: "locked", su_password_env: "ROOT_SECRET"}'
as_root
check 0 '{ssh_key: "locked"}' 'ProxyJump 127.0.0.3' 'Host 127.0.0.3' "IdentityFile $scratch/locked"
got_no_password jump
check 1 '{ssh_key: "locked"}' 'ProxyJump 127.0.0.3'
got_no_password jump
install -m 644 locked exposed
for key in unlisted unlisted.pem unlisted.pub exposed absent; do
    check 1 "{ssh_key: \"$key\"}"
    shows "FAILED .*passphrase of $key, and so is not sent"
    got_no_password node
done
check 1 '{ssh_key: "locked", password_env: "WRONG"}'
got_no_password node
check 1 '{ip: "127.0.0.4", ssh_key: "unlisted"}'
got_no_password pam

echo "also when ssh_config names the key, or nothing does"
check 0 '{}' "IdentityFile $scratch/locked"
as_user
cp unlisted root/for-ops-127.0.0.2
for key in '%d/for-%r-%h' "$scratch/exposed" "$scratch/unlisted.pem"; do
    check 1 '{}' "IdentityFile $key"
    got_no_password node
done
check 1 '{}' 'IdentityFile ${UNSET}/key'
shows 'FAILED .*cannot tell whether'
mkdir root/.ssh
cp unlisted root/.ssh/id_ed25519
check 1 '{}'
got_no_password node
check 0 '{}' 'IdentityFile none'
