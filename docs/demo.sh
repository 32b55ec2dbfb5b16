#!/usr/bin/env bash
# What ./run.sh demo shows once it has built everything.
set -euo pipefail

build=${HCOMM_BUILD_DIR:?run this as ./run.sh demo}
export HCOMM_NIC_PLUGIN_SO=$build/template/libhcomm_nic_template.so${HCOMM_NIC_PLUGIN_SO:+:$HCOMM_NIC_PLUGIN_SO}

heading() { printf '\n== %s\n' "$*"; }

measure() {
    "$build/hcomm-perf" --duration-ms 200 --test write_lat --size 8 "$@"
    "$build/hcomm-perf" --duration-ms 200 --test write_bw --size 1M "$@"
}

heading "The plugins found (build/hcomm-info says more)"
# A refused file in HCOMM_NIC_PLUGIN_SO is shown, and does not stop the demo.
{ "$build/hcomm-info" || true; } | sed -n '/REFUSED$/p; /^  reason/p; /^Protocol  /,$p'

heading "Two processes, over the built-in shared memory"
measure --protocol 2 --memory shared
heading "Over the socket plugin"
measure --protocol 1100
heading "Over the template plugin"
measure --protocol 1000

heading "The monitor, on a simulated cluster with one link that goes bad"
"$build/hcomm-monitor" demo
