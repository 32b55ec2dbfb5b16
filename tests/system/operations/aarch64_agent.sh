#!/usr/bin/env bash
# With no network, unpacks the aarch64 tarball beside a bare glibc 2.28, and probes through its agent.
set -euo pipefail
# shellcheck source=common.bash
source "$(dirname "$0")/common.bash"

mkdir -p agent system/lib64
ln -s lib64 system/lib
cp -P "$build"/aarch64/sysroot/lib64/{ld-*,lib{c,m,dl,rt,pthread}[-.]*so*} system/lib64
tar -C agent -xzf "$build/package/hcomm-agent-aarch64.tar.gz"
expect 0 qemu-aarch64 -L system system/lib64/libc.so.6
shows 'version 2\.28'

# qemu-user has no SO_TIMESTAMPING, which socket probes need, so the NPUs are mocks: RPing for aarch64, and a
# native hccn_tool.
jq -n '{version: 1, network: {faults: [{kind: "loss", device: "host1/2", probability: 0.4}],
    topology: {kind: "leaf_spine", hosts: 2, devices_per_host: 4, leaves: 2, spines: 1}}}' >fabric.json
jq -n '{schema_version: 2, hosts: [range(2) | {id: "h\(.)", ip: "127.0.0.\(. + 1)"}],
    probe: {timeout_ms: 100, scope: {h0: [0, 1, 2, 3], h1: [0, 1, 2, 3]}, check: {turns: 5},
            pingpong: {times: 25, turn_interval_ms: 100}}}' >cluster.json
"$build/rpc_host" --make-key
export HCOMM_MOCK_FABRIC=$work/fabric.json HCOMM_MOCK_RUN_ID=aarch64 HCOMM_NIC_HCCN_TRACE_GAP_MS=0
for host in 0 1; do
    PATH=$build/lib/hcomm_mock/bin:$PATH HCOMM_MOCK_HOST=host$host \
        qemu-aarch64 -L system -E "LD_LIBRARY_PATH=$build/aarch64/build/lib/hcomm_mock" \
        agent/bin/rpc_host -f cluster.json -i "127.0.0.$((host + 1))" >"h$host.log" 2>&1 &
    eventually grep -q 'listening on' "h$host.log"
done
expect 0 "$monitor" topo -f cluster.json
expect 1 "$monitor" probe -f cluster.json --check
shows '^bad: loss .*10\.1\.1\.3 '
shows '^BAD: 1 incident; 8 of 8 devices'

# The socket plugin at least loads, and opens an interface.
jq -n '{schema_version: 2, hosts: [{id: "h", ip: "127.0.0.3", interfaces: ["lo"]}],
    probe: {backend: "socket", scope: {h: [0]}, domains: {"203.0.113.1": ["h"]}}}' >socket.json
qemu-aarch64 -L system agent/bin/rpc_host -f socket.json -i 127.0.0.3 >socket.log 2>&1 &
eventually grep -q 'listening on' socket.log
"$monitor" topo -f socket.json >out 2>&1 || true
shows 'with 1 of 1 devices'
