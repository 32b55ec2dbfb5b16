#!/usr/bin/env bash
# SPDX-License-Identifier: Apache-2.0
# search.sh COMPILER [privileged]: plugins as packagers install them, seen by an application and by hcomm-info.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
unset ASCEND_HOME_PATH HCOMM_NIC_PLUGIN_SO HCOMM_NIC_LOG_LEVEL
umask 022
cd -P "$scratch"
top=$PWD
mock=$build/tests/mock_plugins/mock_whole.so
own=$top/real/lib/hcomm_plugin
export MOCK_PLUGIN_DOES=announce

mkdir -p real/bin "$own"
cp "$build"/hcomm-{info,conform,perf} real/bin
cp -P "$build"/lib/libhcomm_nic.so* real/lib
cat >app.c <<'PROGRAM'
#include <hcomm_nic.h>
#include <stdio.h>
#include <unistd.h>
int main(void)
{
    EndpointDesc desc = {.protocol = 2000, .loc.locType = ENDPOINT_LOC_TYPE_HOST};
    EndpointHandle endpoint;
    const char *path;
    return chdir("/") || HcommEndpointCreate(&desc, &endpoint) || HcommNicGetPlugin(2000, NULL, &path) || puts(path) < 0;
}
PROGRAM
"$1" -I "$HCOMM_SOURCE_DIR/sdk/include" app.c -L real/lib -lhcomm_nic "-Wl,--enable-new-dtags,-rpath,$top/real/lib" -o app
info=real/bin/hcomm-info app=./app runner=()

# loads PATH: both find it, and nothing else, once.
loads() {
    exits 0 "${runner[@]}" "$app"
    prints "$1" cat out
    prints 1 grep -c "asked for its info" err
    exits 0 "${runner[@]}" "$info" --json
    json_holds "[.plugins[] | select(.accepted) | .path] == [null, \"$1\"]"
}
# misses PATTERN...: neither finds it, and both say all this.
misses() {
    local pattern
    exits 1 "${runner[@]}" "$app"
    complained "protocol[2000] is served by no plugin"
    for pattern; do shows "error: .*$pattern" err; done
    exits 0 "${runner[@]}" "$info"
    not grep "2000  mock" out
    for pattern; do shows "$pattern"; done
}
# fresh NAME...: our folder holds just these, each a copy of the mock.
fresh() {
    local name
    rm -rf "$own"
    mkdir "$own"
    for name; do cp "$mock" "$own/$name"; done
}
# make_view FOLDER PREFIX: a prefix of links to the other.
make_view() {
    mkdir -p "$1"/{bin,lib/hcomm_plugin}
    ln -s "$top/$2"/bin/* "$1/bin"
    ln -s "$top/$2"/lib/libhcomm_nic.so* "$1/lib"
}

if [[ ${2:-} == privileged ]]; then
    # Only the one group can reach the privileged copies.
    chown :65534 . && chmod 750 .
    runner=(setpriv --reuid 65534 --regid 65534 --clear-groups)
    mkdir -p cann/hcomm_plugin
    cp "$mock" cann/hcomm_plugin/acme.so
    make_view view real
    cp "$mock" view/lib/hcomm_plugin/acme.so
    HCOMM_NIC_PLUGIN_SO=$top/cann/hcomm_plugin/acme.so loads "$top/cann/hcomm_plugin/acme.so"
    HCOMM_NIC_PLUGIN_SO=$top/cann/hcomm_plugin/acme.so exits 0 "${runner[@]}" --inh-caps +net_raw --ambient-caps +net_raw ./app

    for kind in "has a file capability" "is set-user-ID" "is set-group-ID"; do
        for program in $app $info; do
            chown 65533:65533 "$program" # which takes the last privilege away
            chmod 755 "$program"
            case $kind in
            *capability) PATH=$PATH:/usr/sbin:/sbin setcap cap_net_raw+ep "$program" ;;
            *user*) chmod u+s "$program" && chown 65533 . ;;
            *) chmod g+s "$program" ;;
            esac
        done
        [[ $kind != *group* ]] || chown 65534 .
        fresh
        HCOMM_NIC_PLUGIN_SO=$top/cann/hcomm_plugin/acme.so ASCEND_HOME_PATH=$top/cann \
            misses "HCOMM_NIC_PLUGIN_SO: this program $kind" "ASCEND_HOME_PATH: this program $kind"
        exits 1 "${runner[@]}" "$app"
        complained "This program is privileged"
        not grep -e HCOMM_NIC_PLUGIN_SO -e ASCEND_HOME_PATH err
        exits 0 "${runner[@]}" view/bin/hcomm-info --json
        json_holds '(.plugins | length) == 1 and (.near_misses[0].reason | contains("anyone can make a link"))'

        fresh acme.so
        loads "$own/acme.so"
        HCOMM_NIC_PLUGIN_SO=other.so HCOMM_NIC_LAYERS=trace HCOMM_NIC_TRACE_FILE=$top/trace.json exits 0 "${runner[@]}" "$app"
        shows "warning: .*HCOMM_NIC_PLUGIN_SO is ignored: this program $kind" err
        shows "warning: .*HCOMM_NIC_LAYERS is ignored" err
        not test -e trace.json
    done

    echo "what plugins read"
    fresh
    cp "$build"/lib/hcomm_plugin/libhcomm_nic_{socket,sim,hccn}.so "$own"
    cp "$build/hcomm-monitor" real/bin
    mkdir tools
    printf '#!/bin/sh\necho ipaddr:192.0.2.7\n' >tools/hccn_tool
    chmod +x tools/hccn_tool
    echo '{"version": 1, "network": {"stages": [{"file": "cann/hcomm_plugin/acme.so"}]}}' >fabric.json
    perf=("${runner[@]}" real/bin/hcomm-perf --test write_lat --size 8 --protocol)
    inspect=("${runner[@]}" real/bin/hcomm-monitor inspect --backend hccn --device 0 ip)
    HCOMM_NIC_SOCKET_CONNECT_TIMEOUT_MS=never exits 2 "${perf[@]}" socket
    complained "set an integer"
    HCOMM_MOCK_FABRIC=fabric.json exits 2 "${perf[@]}" sim
    complained acme.so
    HCOMM_NIC_HCCN_DEVICES=0 PATH=$top/tools:$PATH exits 0 "${inspect[@]}"
    printed 192.0.2.7
    PATH=$PATH:/usr/sbin:/sbin setcap cap_net_raw+ep real/bin/hcomm-perf cap_net_raw+ep real/bin/hcomm-monitor
    HCOMM_NIC_SOCKET_CONNECT_TIMEOUT_MS=never exits 0 "${perf[@]}" socket
    complained "HCOMM_NIC_SOCKET_CONNECT_TIMEOUT_MS is ignored: this program is privileged"
    HCOMM_MOCK_FABRIC=fabric.json exits 2 "${perf[@]}" sim
    complained "a fabric file can name code"
    not grep acme.so err
    if [[ ! -e /usr/local/Ascend/driver/tools/hccn_tool ]]; then
        PATH=$top/tools:$PATH exits 1 "${inspect[@]}"
        complained "as this program is privileged"
    fi
    exit
fi

echo "versions"
fresh libacme.so.1
loads "$own/libacme.so.1"
fresh libacme.so.1.2.3
ln -s libacme.so.1.2.3 "$own/libacme.so.1"
loads "$own/libacme.so.1"
ln -s libacme.so.1 "$own/libacme.so"
loads "$own/libacme.so"
json_holds '.near_misses == []'
fresh libacme.so.9 libacme.so.10 libacme.so.10.1
loads "$own/libacme.so.10"
json_holds '.near_misses | length == 2 and all(.reason == "libacme.so.10 is tried in its place")'
ln -s libacme.so.9 "$own/libacme.so"
loads "$own/libacme.so"
rm "$own/libacme.so.9"
loads "$own/libacme.so.10"

echo "near misses"
fresh acme.so.bak acme.so.1~ acme.so. acme.SO acme $'odd\e[2J.so.off'
echo text >"$own/README"
mkdir "$own/vendor"
mkfifo "$own/pipe"
ln -s gone.so.1 "$own/gone.so"
ln -s loop.so "$own/loop.so"
misses "$own\$" {acme.so.bak,acme.so.1~,acme.so.,acme.SO,acme,'odd\?\[2J.so.off'}": its name does not end in .so" \
    "vendor: folders inside" "gone.so failed: it is a symbolic link to gone.so.1, which does not exist" \
    "loop.so failed: Too many levels"
not grep -e README -e pipe out
exits 2 real/bin/hcomm-conform --protocol 2000
complained "Searched for plugins in $own"
exits 2 real/bin/hcomm-conform --protocol acme
complained "Passed over $own/acme.SO"
complained "no plugin named 'acme'"
(cd "$own" && exits 0 "$top/real/bin/hcomm-conform" acme.SO --protocol mock --only LOAD-001)
exits 2 real/bin/hcomm-perf --protocol acme --test write_bw --size 8
complained "Passed over $own/acme.SO"
fresh
touch "$own"/{1..20}.so.off
exits 1 $app
complained "Passed over 4 more"

echo "CANN's folder"
fresh
export ASCEND_HOME_PATH=$top/cann
misses "$top/cann/hcomm_plugin: No such file"
mkdir cann
ln -s unmounted cann/hcomm_plugin
misses "$top/cann/hcomm_plugin: it is a symbolic link to unmounted, which does not exist"
mkdir cann/unmounted
cp "$mock" cann/hcomm_plugin/libacme.so.1
misses "cann/hcomm_plugin/libacme.so.1: in CANN's folder only names that end in .so"
ln -s libacme.so.1 cann/hcomm_plugin/libacme.so
loads "$top/cann/hcomm_plugin/libacme.so"
json_holds '.near_misses == [] and (.folders | length == 2 and all(.reason == null))'
((EUID != 0)) || runner=(setpriv "--bounding-set=-dac_override,-dac_read_search")
chmod 0 cann/unmounted
misses "cann/hcomm_plugin: Permission denied"
chmod 644 cann/unmounted
misses "libacme.so failed: Permission denied"
chmod 755 cann/unmounted
unset ASCEND_HOME_PATH
runner=()

echo "prefixes of links"
make_view inner real
make_view view inner
mkdir acme
cp "$mock" acme/libacme.so.1
info=view/bin/hcomm-info
export LD_LIBRARY_PATH=view/lib
misses "$own\$" "$top/inner/lib/hcomm_plugin\$" "$top/view/lib/hcomm_plugin\$"
ln -s ../../../acme/libacme.so.1 inner/lib/hcomm_plugin
loads "$top/inner/lib/hcomm_plugin/libacme.so.1"
mv inner/lib/hcomm_plugin/libacme.so.1 view/lib/hcomm_plugin
in_view=$top/view/lib/hcomm_plugin/libacme.so.1
loads "$in_view"
PATH=$top/view/bin/:$PATH info=hcomm-info loads "$in_view"
info=./view/lib/../bin/./hcomm-info loads "$in_view"
exits 0 view/bin/hcomm-conform --protocol 2000 --only LOAD-001
printed "$in_view"
exits 0 view/bin/hcomm-conform --protocol mock --only LOAD-001
printed "$in_view"
ln "$top/acme/libacme.so.1" "$own"
loads "$in_view"
fresh

# Stow links a whole folder where only one package has it.
rm -r view/bin
ln -s ../real/bin view/bin
loads "$in_view"
chmod o+w view view/lib
misses "$top/view/lib/hcomm_plugin: .* anyone can write to"

# A lone link finds the real folder.
fresh acme.so
mkdir -p lone/{bin,lib}
ln -s "$top"/real/bin/hcomm-info lone/bin/other-name
ln -s "$top"/real/lib/libhcomm_nic.so.0 lone/lib
LD_LIBRARY_PATH=lone/lib info=lone/bin/other-name loads "$own/acme.so"
