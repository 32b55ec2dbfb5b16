#!/usr/bin/env bash
# Of a host name's IPv4 and IPv6 addresses, an agent listens at the one that its controller dials.
# shellcheck source=../../support/isolated.bash
source "$HCOMM_SOURCE_DIR/tests/support/isolated.bash"
patience_s=90
monitor=$build/hcomm-monitor

printf '%s\n' '::1 both' '127.0.0.1 both' >hosts
mount --bind hosts /etc/hosts
jq -n '{schema_version: 2, hosts: [{id: "h", ip: "both", interfaces: ["lo"]}],
    probe: {backend: "socket", scope: {h: [0]}, domains: {leaf: ["h"]}}}' >cluster.json
"$build/rpc_host" -i both >agent.log 2>&1 &
eventually grep -q 'listening on' agent.log
exits 0 "$monitor" topo -f cluster.json
