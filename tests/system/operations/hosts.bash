# Hosts with a real sshd each, on one bridge. Host N is 198.18.0.N, with accounts, processes and a /home of its
# own, which is $scratch/hN outside. The controller is 198.18.0.254.
# shellcheck disable=SC2154,SC2016

export LOGIN_1='first $(pass) "word' LOGIN_2="second 'pass' %h word" ROOT_2='root pass\word'

make_network() {
    ip link add bridge type bridge
    ip address add 198.18.0.254/24 dev bridge
    ip link set bridge up
    mkdir /run/sshd bin
    ssh-keygen -q -t ed25519 -N '' -f host_key
    ssh-keygen -q -t ed25519 -N '' -f 'user key'
    # A wide SendEnv shows whether a password is in ssh's environment.
    printf '%s\n' "UserKnownHostsFile $scratch/known_hosts" 'SendEnv *' 'KexAlgorithms curve25519-sha256' >ssh_config
    printf '#!/bin/sh\n{ echo "$*"; case "$*" in *" -G "*) ;; *) env ;; esac; } >>%s/ssh-calls\nexec %s "$@"\n' "$scratch" "$(command -v ssh)" >bin/ssh
    chmod +x bin/ssh
    PATH=$scratch/bin:$PATH
}

# make_host N USER_PASSWORD ROOT_PASSWORD SSHD_SETTING...
make_host() {
    local name=h$1 home=$scratch/h$1
    ip netns add "$name"
    ip link add "$name" type veth peer name eth0 netns "$name"
    ip link set "$name" master bridge up
    ip -n "$name" address add "198.18.0.$1/24" dev eth0
    ip -n "$name" link set eth0 up
    ip -n "$name" link set lo up
    mkdir -p "$home"/{root,ops} "$name-etc"
    chown 1500:1500 "$home/ops"
    printf '%s\n' root:x:0:0::/home/root:/bin/sh ops:x:1500:1500::/home/ops:/bin/bash \
        sshd:x:1501:1501::/run/sshd:/bin/false >"$name-etc/passwd"
    printf '%s:%s:19000::::::\n' ops "$(openssl passwd -6 -stdin <<<"$2")" \
        root "$(openssl passwd -6 -stdin <<<"$3")" >"$name-etc/shadow"
    printf '%s\n' "${@:4}" "HostKey $scratch/host_key" "AuthorizedKeysFile \"$scratch/user key.pub\"" 'StrictModes no' \
        'PidFile none' 'UsePAM no' 'AcceptEnv HCOMM_SSH_* LOGIN_* ROOT_*' >"$name-etc/sshd_config"
    env -i "PATH=$PATH" ip netns exec "$name" unshare --mount --pid --mount-proc --kill-child bash -ec '
        mount --bind "$1-etc/passwd" /etc/passwd
        mount --bind "$1-etc/shadow" /etc/shadow
        mount --bind "$1" /home
        "$(command -v sshd)" -D -e -f "$1-etc/sshd_config" &
        wait' - "$home" 2>"$name-sshd.log" &
    host_parents[$1]=$!
    eventually grep -q 'Server listening' "$name-sshd.log"
}

# on N COMMAND...
on() { env -i "PATH=$PATH" nsenter --target "$(pgrep -P "${host_parents[$1]}")" --net --mount --pid "${@:2}"; }
