#!/bin/sh
# SPDX-License-Identifier: Apache-2.0
# It leaves out the two rules that conformance.sh does, for the same reason.
rules=$("$HCOMM_BUILD_DIR/hcomm-conform" --list | grep -oP '^(?!LONG-002|MEM-009)\S+(?= +(core|strict) )' | paste -sd ,)
exec "$HCOMM_BUILD_DIR/hcomm-conform" "$HCOMM_BUILD_DIR/tests/libhcomm_nic_starter.so" --strict --addr 192.0.2.1 \
    --timeout 120 --only "$rules"
