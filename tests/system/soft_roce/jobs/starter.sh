#!/bin/sh
# SPDX-License-Identifier: Apache-2.0
exec "$HCOMM_BUILD_DIR/hcomm-conform" "$HCOMM_BUILD_DIR/tests/libhcomm_nic_starter.so" --strict --addr 192.0.2.1 \
    --timeout 120
