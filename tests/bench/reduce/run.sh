#!/usr/bin/env bash
# The reduce kernels beside memcpy. Arguments: [BYTES [ROUNDS]].
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
exec "${HCOMM_BUILD_DIR:-$here/../../../build}/tests/bench_reduce" "$@"
