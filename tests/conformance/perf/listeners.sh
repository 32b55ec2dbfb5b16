#!/usr/bin/env bash
# SPDX-License-Identifier: Apache-2.0
# Where --serve listens, as the kernel lists it.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"

# listens_at HEX_ADDRESS COMMAND...
listens_at() {
    local port='' found
    : >"$scratch/err"
    "${@:2}" 2>>"$scratch/err" &
    while [[ -z $port ]] && kill -0 $! 2>/dev/null; do
        sleep 0.02
        port=$(sed -n 's/.*waiting on port \([0-9]*\) .*/\1/p' "$scratch/err")
    done
    found=$(awk -v sockets="$(readlink "/proc/$!/fd/"*)" '$4 == "0A" && index(sockets, "[" $10 "]") { print $2 }' \
        /proc/net/tcp*) || true
    kill $! || true
    wait $! || true
    [[ $found == "$1:$(printf %04X "$port")" ]] || fail "'${*:2}' listens at '$found'"
}

conform=("$build/hcomm-conform" --protocol 1100 --serve)
own=$((RANDOM % 250 + 2)) # the default port, at an address that another run is unlikely to have
listens_at "$(printf %02X $own)3E007F" "${conform[@]}" --addr "127.0.62.$own"
listens_at 0200007F "${conform[@]}" --addr 127.0.0.2 --listen :0
listens_at 0300007F "${conform[@]}" --addr 127.0.0.2 --listen 127.0.0.3:0
listens_at 0200007F "$build/hcomm-perf" --serve --addr 127.0.0.2 --port 0
