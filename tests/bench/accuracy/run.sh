#!/usr/bin/env bash
# The monitor's analysis on synthetic clusters: its accuracy, then its cost. Options go to the accuracy part.
set -euo pipefail
programs=${HCOMM_BUILD_DIR:?run this through ./run.sh bench accuracy}/tests

"$programs/bench_accuracy" "$@"
if (($# == 0)); then
    echo
    "$programs/bench_analysis_cost" --devices 1638 --turns 10000
    "$programs/bench_analysis_cost" --devices 16384
fi
