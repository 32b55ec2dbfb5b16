#!/bin/sh
exec "$HCOMM_BUILD_DIR/tests/test_soft_roce"
