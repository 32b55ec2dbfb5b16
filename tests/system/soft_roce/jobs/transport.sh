#!/bin/sh
exec "$HCOMM_BUILD_DIR/tests/test_transport" 1 192.0.2.1
