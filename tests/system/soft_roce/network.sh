#!/bin/sh
# In the guest: rxe0 at 192.0.2.1 and 2001:db8::1, and rxe1 at 192.0.2.2, on the two ends of a veth.
set -eu

ip link set lo up
ip link add wire0 mtu 4200 type veth peer name wire1 mtu 4200

# Both addresses are local. These rules come before the local table, so that packets cross the wire,
# where netem and a capture can see them.
ip rule add pref 100 lookup local
ip rule del pref 0
for end in 0 1; do
    own=192.0.2.$((1 + end))
    other=192.0.2.$((2 - end))
    echo 1 >"/proc/sys/net/ipv4/conf/wire$end/accept_local"
    ip address add "$own/24" dev "wire$end"
    ip link set "wire$end" up
    ip route add "$other" dev "wire$end" table $((10 + end))
    ip rule add pref 10 iif lo from "$own" to "$other" lookup $((10 + end))
    rdma link add "rxe$end" type rxe netdev "wire$end"
done
ip address add 2001:db8::1/64 dev wire0 nodad
