#!/usr/bin/env bash
# SPDX-License-Identifier: Apache-2.0
# Builds and uses the product with the oldest tools and libraries that docs/install.md names, and with CMake 4.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
unset HCOMM_NIC_PLUGIN_SO ASCEND_HOME_PATH PKG_CONFIG_PATH
here=$(cd "$(dirname "$0")" && pwd)
floor=$build/floor
export HCOMM_FLOOR=$floor

# fetch FOLDER PACKAGE...: they do not all fit in one environment.
fetch() {
    [[ $(cat "$floor/$1/asked-for" 2>/dev/null) != "${*:2}" ]] || return 0
    command -v micromamba >/dev/null || fail "this test needs micromamba, to fetch its toolchain"
    rm -rf "${floor:?}/$1"
    CONDA_OVERRIDE_GLIBC=2.28 exits 0 micromamba create --quiet --yes --override-channels --channel conda-forge \
        --prefix "$floor/$1" "${@:2}"
    echo "${*:2}" >"$floor/$1/asked-for"
}

# describe NAME FLAGS: conda-forge's LAPACKE has no pkg-config file, and its cairo's needs files that it lacks.
describe() {
    printf 'Name: %s\nDescription:\nVersion: 0\nLibs: -L%s -l%s\nCflags: %s\n' "$1" "$floor/libraries/lib" "$1" "$2" \
        >"$scratch/pkgconfig/$1.pc"
}

# with CMAKE RDMA_CORE: chooses the folders whose cmake and libibverbs are found.
host_path=$PATH
with() {
    PATH=$floor/$1/bin:$host_path
    export PKG_CONFIG_PATH=$scratch/pkgconfig PKG_CONFIG_LIBDIR=$floor/$2/lib/pkgconfig:$floor/libraries/lib/pkgconfig
}

configure() {
    exits 0 cmake -G Ninja -S "$1" -B "$2" "-DCMAKE_TOOLCHAIN_FILE=$here/floor.cmake" -DCMAKE_BUILD_TYPE=Debug \
        -DCMAKE_C_FLAGS_DEBUG=-O0 "${@:3}"
}

# copy_and_build FOLDER COPY: as a vendor does, on the installed SDK.
copy_and_build() {
    cp -r "$1" "$2"
    configure "$2" "$2/build" "-DCMAKE_PREFIX_PATH=$prefix"
    printed "GNU 7.3.0"
    exits 0 cmake --build "$2/build"
}

fetch gcc gcc_impl_linux-64=7.3.0
fetch glibc sysroot_linux-64=2.28
fetch libraries openssl=1.1.1 libevent=2.1.10 jansson=2.14 libffi zlib liblapacke cairo
fetch cmake-3.16 cmake=3.16.3
fetch cmake-4 cmake=4
fetch rdma-core-28 rdma-core=28
fetch rdma-core-53 rdma-core=53
mkdir -p "$floor/include" "$scratch/pkgconfig"
cp "$here/include/jansson.h" /usr/include/lapack{,e,e_config,e_mangling}.h "$floor/include"
install -D -t "$floor/include/rdma" /usr/include/rdma/{fabric,fi_*}.h
printf 'Name: libfabric\nDescription: its headers\nVersion: 1.17\n' >"$scratch/pkgconfig/libfabric.pc"
describe lapacke ""
describe cairo "-I$floor/libraries/include/cairo"
cd "$scratch"
prefix=$scratch/prefix

with cmake-3.16 rdma-core-28
exits 1 cmake -S "$HCOMM_SOURCE_DIR" -B with-tests "-DCMAKE_TOOLCHAIN_FILE=$here/floor.cmake" -DBUILD_TESTS=ON
complained "-DHCOMM_PLUGIN_ROCE=OFF"
configure "$HCOMM_SOURCE_DIR" product -DHCOMM_WERROR=ON
complained "The roce plugin is left out: it needs"
complained "The mock libibverbs is left out: it needs"
[[ $(grep -c "left out" "$scratch/err") == 2 ]] || fail "other parts are left out too"
cmake --build product -- -k 0
exits 0 cmake --install product --prefix "$prefix"

LD_TRACE_LOADED_OBJECTS=1 "$prefix/bin/hcomm-monitor" >"$scratch/out"
printed "libssl.so.1.1 => $floor/libraries/"
printed "libc.so.6 => $floor/glibc/"
exits 0 "$prefix/bin/hcomm-conform" --protocol 1100 --strict --timeout 60
exits 0 "$prefix/bin/hcomm-monitor" demo
copy_and_build "$prefix/share/hcomm-nic/template" template
exits 0 env -C template/build ctest --output-on-failure
printed "0 tests failed out of 1"
copy_and_build "$HCOMM_SOURCE_DIR/reference_plugins/socket" socket

# The two parts that need a later rdma-core, with the same compiler.
with cmake-3.16 rdma-core-53
configure "$HCOMM_SOURCE_DIR" product
cmake --build product -- -k 0
exits 0 cmake --install product --prefix "$prefix"
exits 0 "$prefix/bin/hcomm-mock" run -- "$prefix/bin/hcomm-perf" --protocol 1 --test write_bw --size 64 --duration-ms 10

with cmake-4 rdma-core-53
configure "$HCOMM_SOURCE_DIR" product-4 -Werror=dev -Werror=deprecated
[[ $(grep -c "left out" "$scratch/err") == 0 ]] || fail "a part is left out"
copy_and_build "$prefix/share/hcomm-nic/template" template-4
