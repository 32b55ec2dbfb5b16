#!/usr/bin/env bash
# In the guest: runs every script in jobs/, since a boot costs more than most of them.
set -uo pipefail

status=0
for job in "$(dirname "${BASH_SOURCE[0]}")"/jobs/*.sh; do
    SECONDS=0
    if "$job"; then verdict=passed; else verdict=FAILED status=1; fi
    echo "== ${job##*/} $verdict in $SECONDS s"
done
exit "$status"
