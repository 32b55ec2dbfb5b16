#!/usr/bin/env bash
# Makes the packages, unpacks them somewhere else, and uses them as a vendor and an operator would.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
unset HCOMM_NIC_PLUGIN_SO ASCEND_HOME_PATH
cd "$scratch"

exits 0 cpack --config "$build/CPackConfig.cmake" -G 'DEB;TGZ' -B packages
for package in hcomm-nic hcomm-nic-sdk hcomm-nic-monitor; do
    dpkg-deb -x packages/"$package"_*.deb root
    grep -q libffi "root/usr/share/doc/$package/copyright" || fail "$package has no notices"
done
mkdir tarball
tar -xzf packages/*.tar.gz -C tarball --strip-components 1
(cd tarball && find . | sort) >in-tarball
(cd root/usr && find . | sort) | diff - in-tarball || fail "the tarball and the .deb files differ"
mv root/usr "moved prefix"
prefix="$scratch/moved prefix"
not grep -rlF -e "$HCOMM_SOURCE_DIR" -e "$build" "$prefix" --exclude '*.a'

exits 0 "$prefix/bin/hcomm-info" --json
json_holds "[.protocols[].protocol] == [1, 2, 4, 5, 1100, 1101, 1102, 1103]"
printed "$prefix/lib/hcomm_plugin/"
exits 0 "$prefix/bin/hcomm-mock" run -- "$prefix/bin/hcomm-perf" --protocol 1 --test write_bw --size 64 --duration-ms 10
exits 0 "$prefix/bin/hcomm-monitor" demo

cp -r "$prefix/share/hcomm-nic/template" mine
exits 0 cmake -S mine -B mine/build "-DCMAKE_PREFIX_PATH=$prefix"
exits 0 cmake --build mine/build
exits 0 ctest --test-dir mine/build --no-tests=error --output-on-failure

# A copy of each reference plugin builds on the installed kit.
for plugin in socket roce ub hccn ofi; do
    cp -r "$HCOMM_SOURCE_DIR/reference_plugins/$plugin" "$plugin"
    exits 0 cmake -S "$plugin" -B "$plugin/build" "-DCMAKE_PREFIX_PATH=$prefix"
    exits 0 cmake --build "$plugin/build"
    exits 0 "$prefix/bin/hcomm-mock" run -- "$prefix/bin/hcomm-info" "$plugin/build/libhcomm_nic_$plugin.so"
done
HCOMM_NIC_PLUGIN_SO=$PWD/roce/build/libhcomm_nic_roce.so:$PWD/ub/build/libhcomm_nic_ub.so \
    exits 0 "$prefix/bin/hcomm-mock" run -- "$prefix/bin/hcomm-perf" --protocol 5 --test write_bw --size 64 --duration-ms 10
exits 0 gcc -fsyntax-only -x c "$prefix/include/hcomm-nic/mock_urma/urma_api.h"

# The manual's application, through pkg-config.
read -ra flags < <(PKG_CONFIG_PATH=tarball/lib/pkgconfig pkg-config --cflags --libs hcomm-nic)
exits 0 gcc -std=c11 -Wall -Wextra -Werror "$prefix/share/doc/hcomm-nic/docs/example.c" "${flags[@]}" -o example
LD_LIBRARY_PATH=tarball/lib exits 0 ./example 1100
printed "hello"

exits 0 grep -HoP '\]\(\K(?!https?:)[^)#]+' "$prefix"/share/doc/hcomm-nic/{,docs/}*.md
while IFS=: read -r page link; do
    [[ -e ${page%/*}/$link ]] || fail "$page links to $link"
done <out

for program in "$prefix"/bin/*; do
    exits 0 "$program" --version
    exits 0 man --warnings -l "$prefix/share/man/man1/${program##*/}.1"
    printed "Usage"
    [[ ! -s $scratch/err ]] || fail "the page of $program has warnings"
done
# shellcheck source=/dev/null
source "$prefix/share/bash-completion/completions/hcomm-monitor"
completes() {
    COMP_WORDS=("${@:2}") COMP_CWORD=$(($# - 2))
    _hcomm_nic "$prefix/bin/$2"
    [[ ${COMPREPLY[0]:-} == "$1" ]] || fail "completing '${*:2}' gave '${COMPREPLY[*]}'"
}
completes --check hcomm-monitor probe --chec
completes status hcomm-monitor deploy stat
completes lldp hcomm-monitor inspect --json --device 0 l
completes write_lat hcomm-perf --test write_l
