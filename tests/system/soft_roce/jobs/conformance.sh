#!/bin/sh
# An emulated processor would take minutes over 66000 signals, or a million pinned pages.
rules=$("$HCOMM_BUILD_DIR/hcomm-conform" --list | grep -oP '^(?!LONG-002|MEM-009)\S+(?= +(core|strict) )' | paste -sd ,)
exec "$HCOMM_BUILD_DIR/hcomm-conform" --protocol 1 --strict --addr 192.0.2.1 --timeout 120 --only "$rules"
