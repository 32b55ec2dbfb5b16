# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash disable=SC2154
# A leaf-spine fabric of Linux routers, one network namespace each. Source it after isolated.bash.
#
#   host H, port P   "pP" 198.18.H.(4P+2)/30, facing "hHpP" 198.18.H.(4P+1) on its leaf
#   leaf L, spine S  "sS" 198.19.L.(4S+2)/30, facing "lL" 198.19.L.(4S+1) on the spine
#   management       host H is 192.0.2.(H+1), the caller 192.0.2.254; leaf L announces 203.0.113.(L+1)

# lldpd is unpacked, not installed, so its account and its library exist only in here.
prepare_lldpd() {
    local file
    { grep -v '^_lldpd:' /etc/passwd; echo _lldpd:x:64123:64123::/run/lldpd:/bin/false; } >/run/passwd
    { grep -v '^_lldpd:' /etc/group; echo _lldpd:x:64123:; } >/run/group
    for file in passwd group; do mount --bind "/run/$file" "/etc/$file"; done
    for file in "$build"/servers/usr/lib/*/liblldpctl.so.?; do
        [[ ! -e $file ]] || export LD_LIBRARY_PATH=${file%/*}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    done
}

inside() {
    ip netns exec "$@"
}

# make_node NAME SETTING=VALUE...: the settings are under /proc/sys/net/ipv4.
make_node() {
    ip netns add "$1"
    ip -n "$1" link set lo up
    # shellcheck disable=SC2016
    inside "$1" sh -ec 'for s; do echo "${s#*=}" >"/proc/sys/net/ipv4/${s%=*}"; done' - \
        conf/all/rp_filter=0 conf/default/rp_filter=0 "${@:2}"
}

# Hash policy 3 with these fields is the 5-tuple, and a hop's address names the link that it came in on.
make_switch() {
    make_node "$1" ip_forward=1 fib_multipath_hash_policy=3 fib_multipath_hash_fields=0x37 \
        icmp_errors_use_inbound_ifaddr=1 icmp_ratemask=0
    inside "$1" nft 'add table ip faults; add chain ip faults forward { type filter hook forward priority 0; }'
}

# make_cable UPPER UPPER_PORT LOWER LOWER_PORT PREFIX NUMBER
make_cable() {
    ip -n "$1" -batch - <<END
link add name $2 up type veth peer name $4 netns $3
address add $5.$((4 * $6 + 1))/30 dev $2
END
    ip -n "$3" -batch - <<END
link set dev $4 up
address add $5.$((4 * $6 + 2))/30 dev $4
END
}

# make_host NUMBER LEAF PORTS
make_host() {
    local host=host$1 port
    make_node "$host" conf/all/accept_local=1
    for ((port = 0; port < $3; port++)); do
        make_cable "leaf$2" "h$1p$port" "$host" "p$port" "198.18.$1" "$port"
        ip -n "$host" route add default via "198.18.$1.$((4 * port + 1))" metric $((port + 1))
    done
    ip link add name "$host" up master management type veth peer name management netns "$host"
    ip -n "$host" address add "192.0.2.$(($1 + 1))/24" dev management
    ip -n "$host" link set dev management up
}

# start_lldpd NODE MANAGEMENT_ADDRESS PORT_PATTERN
start_lldpd() {
    printf 'configure system hostname %s\nconfigure lldp tx-interval 1\nconfigure lldp tx-hold 100\nconfigure lldp portidsubtype ifname\n' \
        "$1" >"/run/$1.conf"
    inside "$1" lldpd -d -u "/run/$1.socket" -O "/run/$1.conf" -L "$(command -v lldpcli)" \
        -m "$2" -I "$3" >"/run/$1.log" 2>&1 &
}

# make_fabric LEAVES SPINES HOSTS_PER_LEAF PORTS_PER_HOST
make_fabric() {
    local leaf spine host uplinks tool
    for tool in nft lldpd traceroute jq; do
        command -v "$tool" >/dev/null || fail "$tool is missing; ./run.sh test --full installs it"
    done
    prepare_lldpd
    ip link add name management up type bridge
    ip address add 192.0.2.254/24 dev management
    for ((spine = 0; spine < $2; spine++)); do
        make_switch "spine$spine"
    done
    for ((leaf = 0; leaf < $1; leaf++)); do
        make_switch "leaf$leaf"
        uplinks=()
        for ((spine = 0; spine < $2; spine++)); do
            make_cable "spine$spine" "l$leaf" "leaf$leaf" "s$spine" "198.19.$leaf" "$spine"
            uplinks+=(nexthop via "198.19.$leaf.$((4 * spine + 1))")
        done
        ip -n "leaf$leaf" route add default "${uplinks[@]}"
        for ((host = leaf * $3; host < (leaf + 1) * $3; host++)); do
            make_host "$host" "$leaf" "$4"
            for ((spine = 0; spine < $2; spine++)); do
                ip -n "spine$spine" route add "198.18.$host.0/24" via "198.19.$leaf.$((4 * spine + 2))"
            done
        done
        start_lldpd "leaf$leaf" "203.0.113.$((leaf + 1))" 'h*'
    done
}

# drop SWITCH PORT PERCENT: loses that share of what the switch sends on the port.
drop() {
    inside "$1" nft "add rule ip faults forward oifname \"$2\" numgen random mod 100 <= $(($3 - 1)) drop"
}

mend() {
    inside "$1" nft flush chain ip faults forward
}
