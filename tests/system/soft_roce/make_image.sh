#!/usr/bin/env bash
# make_image.sh FOLDER: puts Debian's kernel and an initramfs with Soft-RoCE in FOLDER, unless they are there.
# The packages are only unpacked, so this needs no root and leaves the host's boot files alone.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
mkdir -p "$1"
image=$(cd "$1" && pwd)
exec 9>"$image/lock"
flock -w 300 9
[[ $image/initramfs -nt $here/init.sh && $image/initramfs -nt ${BASH_SOURCE[0]} ]] && exit

PATH=$PATH:/usr/sbin:/sbin
work=$(mktemp -d "$image/work.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"

kernel=$(apt-cache depends linux-image-amd64 | sed -n 's/^ *Depends: \(linux-image-.*\)/\1/p')
if [[ -z $kernel ]] || ! apt-get -qq download "$kernel" busybox-static; then
    echo "Cannot download Debian's amd64 kernel and busybox-static: run apt-get update, and try again." >&2
    exit 1
fi
for package in ./*.deb; do
    dpkg-deb -x "$package" unpacked
done
[[ -d unpacked/lib/modules ]] || ln -s usr/lib unpacked/lib
release=$(basename unpacked/lib/modules/*)

mkdir -p initramfs/{bin,modules,host}
cp "$(find unpacked -type f -name busybox -path '*bin/*')" initramfs/bin/
install -m 755 "$here/init.sh" initramfs/init
depmod -b unpacked "$release"
# rdma_rxe needs crc32_generic without saying so. The names sort in the order of loading.
count=100
modprobe -d unpacked -S "$release" -C /dev/null --all --show-depends \
    virtio_pci 9pnet_virtio 9p crc32_generic rdma_rxe rdma_ucm veth sch_netem |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
    while read -r module; do
        cp "$module" "initramfs/modules/$((count++))-${module##*/}"
    done

cp "unpacked/boot/vmlinuz-$release" "$image/kernel"
(cd initramfs && find . | bin/busybox cpio -o -H newc 2>/dev/null) >archive
mv archive "$image/initramfs"
