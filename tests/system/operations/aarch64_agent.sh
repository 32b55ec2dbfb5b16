#!/usr/bin/env bash
# With no network, unpacks the aarch64 tarball beside a bare glibc 2.28, and probes through its agent.
# shellcheck source=../../support/isolated.bash
source "$HCOMM_SOURCE_DIR/tests/support/isolated.bash"
patience_s=90
monitor=$build/hcomm-monitor

mkdir -p agent system/lib64
ln -s lib64 system/lib
cp -P "$build"/aarch64/sysroot/lib64/{ld-*,lib{c,m,dl,rt,pthread}[-.]*so*} system/lib64
tar -C agent -xzf "$build/package/hcomm-agent-aarch64.tar.gz"
exits 0 qemu-aarch64 -L system system/lib64/libc.so.6
shows 'version 2\.28'

# The NPUs are mocks: RPing for aarch64, and a native hccn_tool.
jq -n '{version: 1, network: {faults: [{kind: "loss", device: "host1/2", probability: 0.4}],
    topology: {kind: "leaf_spine", hosts: 2, devices_per_host: 4, leaves: 2, spines: 1}}}' >fabric.json
jq -n '{schema_version: 2, hosts: [range(2) | {id: "h\(.)", ip: "127.0.0.\(. + 1)"}],
    probe: {timeout_ms: 100, scope: {h0: [0, 1, 2, 3], h1: [0, 1, 2, 3]}, check: {turns: 5},
            pingpong: {times: 25, turn_interval_ms: 100}}}' >cluster.json
"$build/rpc_host" --make-key
export HCOMM_MOCK_FABRIC=$scratch/fabric.json HCOMM_MOCK_RUN_ID=aarch64 HCOMM_NIC_HCCN_TRACE_GAP_MS=0
for host in 0 1; do
    PATH=$build/lib/hcomm_mock/bin:$PATH HCOMM_MOCK_HOST=host$host \
        qemu-aarch64 -L system -E "LD_LIBRARY_PATH=$build/aarch64/build/lib/hcomm_mock" \
        agent/bin/rpc_host -f cluster.json -i "127.0.0.$((host + 1))" >"h$host.log" 2>&1 &
    eventually grep -q 'listening on' "h$host.log"
done
exits 0 "$monitor" topo -f cluster.json
exits 1 "$monitor" probe -f cluster.json --check
shows '^bad: loss .*10\.1\.1\.3 '
shows '^BAD: 1 incident; 8 of 8 devices'

# Socket probes, between three emulated agents and a native one. The kernel drops a third of what reaches one.
jq -n '{schema_version: 2, hosts: [range(4) | {id: "h\(.)", ip: "127.0.1.\(. + 1)", interfaces: ["127.0.2.\(. + 1)"]}],
    probe: {backend: "socket", timeout_ms: 300, scope: {h0: [0], h1: [0], h2: [0], h3: [0]}, check: {turns: 5},
            domains: {"203.0.113.1": ["h0", "h1", "h2", "h3"]}, thresholds: {delay_us: 100000},
            pingpong: {times: 25, turn_interval_ms: 100}}}' >socket.json
for host in 1 2 3 4; do
    ip address add "127.0.2.$host/32" dev lo
    program=(qemu-aarch64 -L system -E "LD_PRELOAD=$build/aarch64/build/tests/libqemu_gaps.so" agent/bin/rpc_host)
    ((host != 4)) || program=("$build/rpc_host")
    "${program[@]}" -f socket.json -i "127.0.1.$host" >"socket$host.log" 2>&1 &
    eventually grep -q 'listening on' "socket$host.log"
done
exits 0 "$monitor" topo -f socket.json
exits 0 "$monitor" probe -f socket.json --check
shows '^GOOD: .* 4 of 4 devices'
nft 'add table ip faults; add chain ip faults in { type filter hook input priority 0; };
    add rule ip faults in ip daddr 127.0.2.2 meta l4proto udp numgen inc mod 3 0 drop'
exits 1 "$monitor" probe -f socket.json --check
shows '^bad: loss .*127\.0\.2\.2 '
