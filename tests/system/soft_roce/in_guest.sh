#!/usr/bin/env bash
# in_guest.sh COMMAND...: runs a command of this host on the kernel's Soft-RoCE, in QEMU without a network.
# Exits with the command's status, or 125 if the guest hung or crashed. Only /dev/shm and /run are writable.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
build=$(cd "${HCOMM_BUILD_DIR:-$here/../../../build}" && pwd)
if [[ $(uname -m) != x86_64 ]] || ! command -v qemu-system-x86_64 >/dev/null; then
    echo "Soft-RoCE needs an x86-64 host with qemu-system-x86: ./run.sh test --full installs it." >&2
    exit 125
fi
"$here/make_image.sh" "$build/soft-roce" || exit 125

exchange=$(mktemp -d)
trap 'rm -rf "$exchange"' EXIT
{
    echo 'set -e; ulimit -l unlimited'
    printf '%q\ncd %q\nexport HCOMM_BUILD_DIR=%q HCOMM_SOURCE_DIR=%q\n' "$here/network.sh" "$PWD" "$build" \
        "${here%/tests/*}"
    printf '%q ' "$@"
} >"$exchange/command"

# Two processors: pollers that share one take a time slice for each round trip. Fixed addresses let
# QEMU reuse its translations from one process to the next.
timeout --foreground "${GUEST_TIMEOUT_S:-600}" qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 1G \
    -nodefaults -nic none -display none -serial stdio -no-reboot \
    -kernel "$build/soft-roce/kernel" -initrd "$build/soft-roce/initramfs" \
    -append 'console=ttyS0 quiet panic=-1 mitigations=off norandmaps' \
    -virtfs local,mount_tag=host,path=/,readonly=on,security_model=none,multidevs=remap \
    -virtfs "local,mount_tag=exchange,path=$exchange,security_model=none" </dev/null || true
if [[ ! -s $exchange/status ]]; then
    echo "The guest hung or crashed before the command ended." >&2
    exit 125
fi
exit "$(<"$exchange/status")"
