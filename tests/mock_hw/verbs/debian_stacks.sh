#!/usr/bin/env bash
# SPDX-License-Identifier: Apache-2.0
# Runs programs of librdmacm, UCX and libfabric, unmodified, on the mock. With arguments, runs only those parts.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
# shellcheck source=pairs.bash
source "$HCOMM_SOURCE_DIR/tests/mock_hw/verbs/pairs.bash"

perftest() {
    local options
    for options in 'ib_write_bw -R' 'ib_read_bw -R' 'ib_send_bw -x 3 --use-srq' 'ib_write_bw -x 3 -c UC'; do
        exchange "$options" -F -n 200
        shows '^ *[0-9]+ +200 ' client.log
    done
}

rdmacm() {
    local own_queue_pair
    for own_queue_pair in '' -q; do
        pair "rping -s -a 127.0.0.1 -p PORT -C 20 -V $own_queue_pair" "rping -c -a 127.0.0.1 -p PORT -C 20 -V -v $own_queue_pair"
        shows 'rdma-ping-19:' client.log
    done
    pair 'ucmatose -b 127.0.0.1 -p PORT -c 20 -m' 'ucmatose -s 127.0.0.1 -p PORT -c 20 -m'
    shows 'return status 0' client.log
    pair 'rdma_server -s 127.0.0.1 -p PORT' 'rdma_client -s 127.0.0.1 -p PORT'
    shows 'end 0' client.log
}

ucx() {
    local transport
    export UCX_NET_DEVICES=mock_roce0:1
    for transport in rc_v ud_v; do
        export UCX_TLS=$transport
        pair 'ucx_perftest -p PORT' 'ucx_perftest 127.0.0.1 -p PORT -t tag_bw -s 20000 -n 100 -w 10'
        shows '^Final: +100 ' client.log
    done
}

libfabric() {
    local endpoint
    exits 0 "$mock" run -- fi_info -p tcp
    # Otherwise rxm 1.17 reposts a receive to an endpoint that it has freed, if it hears of the peer's
    # disconnection before it has polled the peer's last message.
    export FI_OFI_RXM_USE_SRX=1
    for endpoint in msg rdm; do
        pair "fi_pingpong -p verbs -e $endpoint -I 20 -S 65536 -c -B PORT" \
            "fi_pingpong -p verbs -e $endpoint -I 20 -S 65536 -c -P PORT 127.0.0.1"
        shows '^64k +20 +=20 ' client.log
    done
}

# A program that has listed the devices finds their files at the usual paths.
sysfs() {
    echo '{"version": 1, "devices": [{"name": "hns_0", "kind": "verbs", "profile": "hns"}]}' >hns.json
    exits 0 "$mock" run --fabric hns.json -- /usr/bin/python3 -c '
import pyverbs.device
pyverbs.device.get_device_list()
for name in "gids/3", "gid_attrs/types/3", "hw_counters/tx_cnp_pkt":
    print(open("/sys/class/infiniband/hns_0/ports/1/" + name).read().strip(), end="|")'
    printed ':ffff:7f00:0001|RoCE v2|0|'
}

# It registers a heap block that does not fill its pages.
under_valgrind() {
    exchange valgrind -q --error-exitcode=3 ibv_rc_pingpong -g 3 -e -n 5 -s 100
}

(($# > 0)) || set -- perftest rdmacm ucx libfabric sysfs under_valgrind
for part; do "$part"; done
