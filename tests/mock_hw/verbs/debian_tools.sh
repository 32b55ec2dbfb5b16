#!/usr/bin/env bash
# Runs rdma-core's own programs and perftest, unmodified, on the mock.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
# shellcheck source=pairs.bash
source "$HCOMM_SOURCE_DIR/tests/mock_hw/verbs/pairs.bash"

"$mock" run -- ibv_devinfo -v >devinfo.log
shows 'hca_id:\s+mock_roce0' devinfo.log
shows 'state:\s+PORT_ACTIVE' devinfo.log
shows 'active_mtu:\s+4096' devinfo.log
shows 'link_layer:\s+Ethernet' devinfo.log
shows 'GID\[ *3\]:\s+::ffff:127.0.0.1, RoCE v2' devinfo.log

echo '{"version": 1, "devices": [{"name": "six", "kind": "verbs", "addresses": ["fd00::7"], "index_shift": 5,
       "mtu": 1024, "port_up": false}]}' >fabric.json
"$mock" run --fabric fabric.json -- ibv_devinfo -v >devinfo.log
shows 'hca_id:\s+six' devinfo.log
shows 'state:\s+PORT_DOWN' devinfo.log
shows 'active_mtu:\s+1024' devinfo.log
shows 'GID\[ *8\]:\s+fd00::7, RoCE v2' devinfo.log

pingpong ibv_rc_pingpong -g 3
pingpong ibv_rc_pingpong -g 5 -e -s 200000
pingpong ibv_rc_pingpong -g 0 -e -N
pingpong ibv_rc_pingpong -g 3 -t
shows "Average receive completion clock cycles = [1-9]" client.log
pingpong ibv_uc_pingpong -g 3 -s 200000
pingpong ibv_srq_pingpong -g 3 -q 4
pingpong ibv_ud_pingpong -g 3 -s 1024
pingpong ibv_ud_pingpong -g 5 -e -s 4096

# These also link librdmacm and two providers.
for tool in ib_write_bw ib_read_bw ib_send_bw ib_atomic_bw ib_write_lat; do
    exchange "$tool" -F -x 3 -n 200
    shows '^ *[0-9]+ +200 ' client.log
done

# A program linked with the real library finds each of the mock's symbols under the version that it expects.
symbols() { nm -D --defined-only --with-symbol-versions "$1" | awk '$3 ~ /^(ibv_|r).*@@/ { print $3 }' | sort; }
for library in libibverbs.so.1 librdmacm.so.1; do
    symbols "$(ldd "$(command -v ib_write_bw)" | awk -v name="$library" '$1 == name { print $3 }')" >real
    symbols "$build/lib/hcomm_mock/$library" >mock
    shows _create_qp real
    prints '' awk '!/PRIVATE/' <(comm -13 real mock)
    prints '' comm -23 real mock
done
