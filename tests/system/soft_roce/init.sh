#!/bin/busybox sh
# shellcheck shell=sh
# The guest's first process. It enters the host's file system, read-only, and runs the command there.
/bin/busybox --install -s /bin
for module in /modules/*; do
    insmod "$module"
done

share=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o "$share,ro,cache=loose" host /host
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t devtmpfs devtmpfs /host/dev
mount -t tmpfs tmpfs /host/run
mkdir /host/dev/shm /host/run/exchange
mount -t tmpfs tmpfs /host/dev/shm
mount -t 9p -o "$share" exchange /host/run/exchange
# Otherwise every process loads the provider of every vendor, slowly.
mount -t tmpfs tmpfs /host/etc/libibverbs.d
echo 'driver rxe' >/host/etc/libibverbs.d/rxe.driver
ln -s /proc/self/fd /host/dev/fd

PATH=/usr/sbin:/usr/bin:/sbin:/bin TMPDIR=/dev/shm chroot /host /bin/bash /run/exchange/command
echo $? >/host/run/exchange/status
poweroff -f
