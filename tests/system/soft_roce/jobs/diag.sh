#!/bin/sh
# UD probes, lookups and traces between the two devices.
exec "$HCOMM_BUILD_DIR/tests/test_roce_diag" rxe0 rxe1
