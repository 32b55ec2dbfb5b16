#!/bin/sh
exec "$HCOMM_BUILD_DIR/hcomm-conform" --protocol 1 --strict --addr 192.0.2.1 --timeout 120
