#!/usr/bin/env bash
# SPDX-License-Identifier: Apache-2.0
# rdma_core_tests.sh LEAST [OPTION...]: runs rdma-core's Python tests on whatever device there is, and prints each
# result. None may fail, and LEAST must pass.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"

modules=(addr atomic cq cq_events cqex device fork mr odp parent_domain pd qp qpex relaxed_ordering shared_pd)
# Slim images leave /usr/share/doc out as they install a package.
shipped=/usr/share/doc/rdma-core/tests
[[ -e $shipped/run_tests.py ]] || shipped=$build/servers$shipped
[[ -e $shipped/run_tests.py ]] || fail "rdma-core's tests are missing: ./run.sh test --full fetches them"

# Debian compresses the larger files. The runner takes every test module that it finds.
mkdir "$scratch/tests"
cd "$scratch/tests"
for name in __init__ args_parser base run_tests utils "${modules[@]/#/test_}" efa_base mlx5_base base_rdmacm; do
    zcat -f "$shipped/$name".py* >"$name.py"
done
# Some tests draw their flags at random, and are skipped if the device lacks one.
seeded="import random, runpy; random.seed(1); runpy.run_path('$PWD/run_tests.py', run_name='__main__')"
PYTHONPATH=$scratch /usr/bin/python3 -c "$seeded" -v "${@:2}" >"$scratch/out" 2>&1 || status=$?
cat "$scratch/out"
((${status:-0} == 0)) || fail "rdma-core's tests failed"
ran=$(sed -n 's/^Ran \([0-9]*\) tests.*/\1/p' "$scratch/out")
skipped=$(sed -n 's/^OK (skipped=\([0-9]*\))$/\1/p' "$scratch/out")
((ran - ${skipped:-0} >= $1)) || fail "of $ran tests, ${skipped:-0} were skipped"
