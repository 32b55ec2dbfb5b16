#!/usr/bin/env bash
# build.sh BUILD_DIR [CMAKE_OPTION...]: cross-builds the aarch64 agent bundle for glibc 2.28 and later, into
# BUILD_DIR/lib/hcomm_agent/aarch64, where deploy looks for it, and as a tarball in BUILD_DIR/package.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
build=$(realpath -m "${1:?usage: build.sh BUILD_DIR [CMAKE_OPTION...]}")
shift
work=$build/aarch64
bundle=$build/lib/hcomm_agent/aarch64
# OpenSSL reads its settings from below this prefix on each host, so only root may be able to create it.
prefix=/opt/hcomm-agent
export HCOMM_SYSROOT=$work/sysroot

conda_create() {
    CONDA_OVERRIDE_GLIBC=2.28 micromamba create --quiet --yes --platform linux-aarch64 --always-copy \
        --override-channels --channel conda-forge "$@" >&2
}

# apt with a state of its own fetches for arm64 and leaves the system as it is.
unpack_debian() {
    local state=$work/apt file
    local options=(-qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::State::lists=$state/lists"
        -o "Dir::State::status=$state/status" -o "Dir::Cache=$state/cache" -o "APT::Sandbox::User=$(id -un)")
    mkdir -p "$state"/{lists,cache/archives}/partial
    : >"$state/status"
    apt-get "${options[@]}" update >&2
    (cd "$state" && apt-get "${options[@]}" download "$@" >&2)
    for file in "$state"/*.deb; do dpkg-deb -x "$file" "$state/root"; done
    mkdir -p "$HCOMM_SYSROOT"/usr/{lib,share}
    cp -a "$state"/root/usr/{include,share} "$HCOMM_SYSROOT/usr"
    cp -a "$state/root/usr/lib/aarch64-linux-gnu" "$HCOMM_SYSROOT/usr/lib"
    rm -rf "$state"
}

# Debian's shared libraries need its own glibc. conda-forge's do not, and two small ones are linked in.
make_sysroot() {
    if ! command -v micromamba >/dev/null; then
        echo "The bundle needs micromamba, to fetch glibc 2.28, OpenSSL and libevent for aarch64." \
            "Install it, or build on an aarch64 host: see docs/monitor-operations.md." >&2
        exit 2
    fi
    rm -rf "$work"
    mkdir -p "$work"
    conda_create --prefix "$work/glibc" sysroot_linux-aarch64=2.28
    mv "$work"/glibc/aarch64-conda-linux-gnu/sysroot "$HCOMM_SYSROOT"
    rm -rf "$work/glibc"
    conda_create --prefix "$HCOMM_SYSROOT$prefix" --relocate-prefix "$prefix" 'openssl=3' 'libevent=2.1'
    unpack_debian libjansson-dev libjansson4 libffi-dev libffi8 libcmocka-dev libcmocka0
    rm "$HCOMM_SYSROOT"/usr/lib/aarch64-linux-gnu/lib{jansson,ffi}.so*
    cp "$HCOMM_SYSROOT"/usr/include/aarch64-linux-gnu/ffi*.h "$HCOMM_SYSROOT/usr/include"
    # Where test programs find them under qemu-user.
    ln -sr "$HCOMM_SYSROOT"{/usr/lib/aarch64-linux-gnu/libcmocka,"$prefix"/lib/lib{ssl,crypto,event_*}}.so.? "$HCOMM_SYSROOT/lib64"
    local name package notices=$HCOMM_SYSROOT/notices
    for name in openssl libevent; do
        package=$(jq -r .extracted_package_dir "$HCOMM_SYSROOT$prefix/conda-meta/$name"-*.json)
        install -D -m 644 "$package"/info/licenses/LICENSE* "$notices/$name"
    done
    cp "$HCOMM_SYSROOT/usr/share/doc/libjansson4/copyright" "$notices/jansson"
    cp "$HCOMM_SYSROOT/usr/share/doc/libffi8/copyright" "$notices/libffi"
    touch "$HCOMM_SYSROOT/complete"
}

add_libraries_of() {
    local name
    for name in $(aarch64-linux-gnu-readelf -d "$1" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p'); do
        if [[ -e $HCOMM_SYSROOT$prefix/lib/$name && ! -e $bundle/lib/$name ]]; then
            cp -L "$HCOMM_SYSROOT$prefix/lib/$name" "$bundle/lib"
            add_libraries_of "$bundle/lib/$name"
        fi
    done
}

[[ -e $HCOMM_SYSROOT/complete ]] || make_sysroot
cmake -S "$here/../.." -B "$work/build" -G Ninja --log-level=WARNING "-DCMAKE_TOOLCHAIN_FILE=$here/aarch64.cmake" \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_FLAGS_RELEASE=-O2 -DCMAKE_BUILD_WITH_INSTALL_RPATH=ON \
    "-DCMAKE_INSTALL_RPATH=\$ORIGIN/../lib" -DHCOMM_{BUILD_CONTROLLER,MOCK_VERBS,PLUGIN_ROCE,PLUGIN_OFI}=OFF "$@" >&2
cmake --build "$work/build" --target rpc_host hcomm_nic_hccn hcomm_nic_socket >&2

rm -rf "$bundle"
install -D -t "$bundle/bin" "$work/build/rpc_host"
install -D -t "$bundle/lib/hcomm_plugin" "$work"/build/lib/hcomm_plugin/libhcomm_nic_{hccn,socket}.so
add_libraries_of "$bundle/bin/rpc_host"
install -D -m 644 -t "$bundle/share" "$here/../../LICENSE" "$here/hcomm-agent.service"
cp -r "$HCOMM_SYSROOT/notices" "$bundle/share"
mkdir -p "$build/package"
tar -C "$bundle" --owner=0 --group=0 -czf "$build/package/hcomm-agent-aarch64.tar.gz" bin lib share
echo "$bundle"
