#!/bin/sh
# SPDX-License-Identifier: Apache-2.0
# on_shm.sh COMMAND...: with the shm provider, and a /dev/shm of its own for the files of killed peers.
export HCOMM_NIC_OFI_PROVIDER=shm
# shellcheck disable=SC2016
exec unshare --map-root-user --mount sh -c 'mount -t tmpfs tmpfs /dev/shm && exec "$@"' sh "$@"
