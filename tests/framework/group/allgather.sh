#!/usr/bin/env bash
# SPDX-License-Identifier: Apache-2.0
# The manual's all-gather runs on our transports, the template, and plugins that do all that core tolerates.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
allgather=$build/tests/allgather
export SPECIMEN_FILE=$scratch/specimen

# gathers PROTOCOL RANKS [WRAPPER...]
gathers() {
    echo "protocol $1, $2 ranks ${SPECIMEN:-}"
    exits 0 "${@:3}" "$allgather" "$1" "$2"
    printed "$2 of $2 ranks have every part"
}
on_specimen() { SPECIMEN=$1 HCOMM_NIC_PLUGIN_SO=$build/tests/conform/libspecimen.so "${@:2}"; }

case $1 in
transports)
    gathers 1100 4
    for protocol in 1 4 5 1101; do
        gathers "$protocol" 4 "$build/hcomm-mock" run --
    done
    ;;
core)
    for ranks in 1 2 5; do
        gathers 2 "$ranks"
    done
    HCOMM_NIC_PLUGIN_SO=$build/template/libhcomm_nic_template.so gathers 1000 4
    on_specimen UPSTREAM_SLOTS,ARRIVAL_ORDER,AGAIN_UNTIL_FENCE,FIXED_REGIONS,NEEDS_ALL_MEMS,STATUS_BLOCKS,IGNORES_NAME,ANY_PEER,LISTEN_PORT_ONLY,NO_EXTENSIONS \
        gathers 1234 4
    on_specimen REORDERS,BINARY_NOTIFIES,VIRTUAL_ADDRESSES,CREATE_BLOCKS,ZERO_WAITS_FOR_EVER,NO_LISTEN_PORT,NO_STATUS,NO_WRITES \
        gathers 1234 3
    on_specimen MOVES_NOTHING exits 1 "$allgather" 1234 2
    complained "wrong data"
    ;;
every-quirk)
    exits 0 sed -nE 's/^(QUIRK|LEGAL)\((\w+).*/\2/p' "$HCOMM_SOURCE_DIR/tests/conformance/conform/traits.def"
    printed NEEDS_TARGET_WAIT
    mapfile -t traits <"$scratch/out"
    for trait in "${traits[@]}" NO_NOTIFIES,NEEDS_TARGET_STATUS NEEDS_TARGET_WAIT,ARRIVAL_ORDER; do
        if [[ $trait == DIAGNOSTICS_ONLY ]]; then
            on_specimen "$trait" exits 1 "$allgather" 1234 2
            complained "connect: NOT_SUPPORT"
        elif [[ $trait == ONE_PEER ]]; then
            on_specimen "$trait" gathers 1234 2
        else
            on_specimen "$trait" gathers 1234 4
        fi
        [[ $trait != FORKS ]] || mapfile -t started <"$SPECIMEN_FILE"
    done
    ;;
*) fail "unknown part $1" ;;
esac
