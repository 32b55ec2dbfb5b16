#!/usr/bin/env bash
# SPDX-License-Identifier: Apache-2.0
# With no capability, on an old kernel: each thing works, or names the capability that it lacks.
# shellcheck source=../../support/isolated.bash
source "$HCOMM_SOURCE_DIR/tests/support/isolated.bash"

ip link add name port up type veth peer name switch
ip link set switch up
ip address add 198.18.0.2/30 dev port
ip address add 2001:db8::2/64 dev port nodad
PATH=$build:$PATH
plainly() { timeout 60 setpriv --bounding-set=-all --inh-caps=-all "$build/tests/as_linux_4_19" "$@"; }
inspect() { plainly hcomm-monitor inspect --backend socket --json --device "$@"; }

exits 0 inspect 0 counters
exits 1 inspect 0 lldp
complained CAP_NET_RAW
exits 0 plainly hcomm-conform --protocol 1100 --strict --addr 198.18.0.2 --only DIAG-004 --json report.json
json_holds '.protocols[].rules[] | select(.id == "DIAG-004") | .status == "passed"' report.json
exits 1 inspect 2001:db8::2 trace 2001:db8::1
complained "IPv6 needs CAP_NET_RAW"

exits 0 plainly rpc_host --make-key --key-file key
exits 2 plainly rpc_host --key-file key -i 127.0.0.1 -p 81
complained CAP_NET_BIND_SERVICE
exits 2 plainly hcomm-perf --serve --port 81
complained CAP_NET_BIND_SERVICE

# No process may look into one whose program it cannot read.
install -m 111 "$build/hcomm-conform" unreadable
exits 0 plainly ./unreadable --protocol 2 --only FENCE-001
printed CAP_SYS_PTRACE
