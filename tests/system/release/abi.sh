#!/usr/bin/env bash
# Compares the library and the headers with the release. New functions, types and constants pass.
# A structure that grows must be adopted, with `abi.sh --record`, which adopts the rest too.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
baseline=$HCOMM_SOURCE_DIR/tests/system/release/baseline
include=$HCOMM_SOURCE_DIR/sdk/include

# Plugins' tables appear in no exported function, so a library is made with a variable of each public type.
for header in "$include"/*.h; do
    [[ $header == *_layout.h ]] || echo "#include <${header##*/}>"
done >"$scratch/all.h"
{
    echo '#include "all.h"'
    grep -hoP '^(\} |typedef [^(]*[ *]|typedef .*?\(\*)\K\w+(?=;|\)\()' "$include"/*.h | sort -u | sed 's/.*/& *type_&;/'
} >"$scratch/types.c"
(cd "$scratch" && gcc -g -shared -fPIC -I"$include" types.c -o libtypes.so)
gcc -dM -E -I"$include" "$scratch/all.h" | grep -E '^#define (HCOMM|COMM)_\w+(\(.*\))? +[^ ]' | LC_ALL=C sort >"$scratch/constants.txt"

# Inline functions and a plugin's entry points are in no library of ours.
prototypes() {
    gcc -D_GNU_SOURCE -fsyntax-only -aux-info "$scratch/aux" -I"$include" "$@"
    sed -n 's|^/\* [^ ]*/sdk/[^ ]* \*/ \([^;]*;\).*|\1|p' "$scratch/aux"
}
prototypes -x c "$scratch/all.h" | LC_ALL=C sort -u >"$scratch/functions.txt"

describe() {
    abidw --no-architecture --no-corpus-path --no-comp-dir-path --no-show-locs --no-elf-needed --short-locs \
        --no-parameter-names --exported-interfaces-only --drop-undefined-syms --type-id-style hash "$1"
}
describe "$build/lib/libhcomm_nic.so" >"$scratch/library.abi"
describe "$scratch/libtypes.so" >"$scratch/headers.abi"
grep -q "name='HcommChannelDesc'" "$scratch/library.abi" || fail "the library was built without debug information"

if [[ ${1:-} == --record ]]; then
    mkdir -p "$baseline"
    cp "$scratch"/{library.abi,headers.abi,constants.txt,functions.txt} "$baseline"
fi
for part in library headers; do
    abidiff --harmless --no-added-syms "$baseline/$part.abi" "$scratch/$part.abi" || fail "the ABI of the $part has changed"
done
for part in constants functions; do
    LC_ALL=C prints "" comm -23 "$baseline/$part.txt" "$scratch/$part.txt" # the lines that are gone
done
