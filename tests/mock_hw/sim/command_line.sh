#!/usr/bin/env bash
# hcomm-sim as its user runs it, and the stage and the figures that docs/stages.md shows.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"

compiler=$1
sim=$build/hcomm-sim
examples=$HCOMM_SOURCE_DIR/mock_hw/model/examples
page=$HCOMM_SOURCE_DIR/docs/stages.md

exits 0 "$sim" --help
printed Usage
exits 0 "$sim" --version
printed "hcomm-sim "
exits 2 "$sim"
complained "expected one fabric file"
exits 2 "$sim" --limit 3601 "$examples/incast.json"
complained "--limit takes seconds"
exits 2 "$sim" "$scratch/absent.json"
complained "cannot read the fabric file"
exits 1 "$sim" --limit 0.0001 "$examples/incast.json"
printed unfinished
exits 0 "$sim" --json "$examples/incast.json"
printed '"complete": true'
"$sim" --json "$examples/incast.json" | cmp - "$scratch/out"

# Each row of the page's table of results: | `ARGUMENTS` | TIME | DROPS | ...
rows=0
while IFS='|' read -r _ arguments time drops _; do
    read -r file option <<<"${arguments//\`/}"
    exits 0 "$sim" "$examples/$file" ${option:+"$option"}
    printed "Done in${time}us of virtual time; packets dropped:${drops}by full"
    rows=$((rows + 1))
done < <(grep '^| .[a-z]*\.json' "$page")
((rows == 5))

fence='```'
sed -n "/^${fence}c\$/,/^$fence\$/p" "$page" | sed '1d;$d' >"$scratch/drop.c"
sed -n "/^${fence}json\$/,/^$fence\$/p" "$page" | sed '1d;$d' >"$scratch/drop.json"
"$compiler" -std=c11 -Wall -Wextra -Werror -shared -fPIC -I "$HCOMM_SOURCE_DIR/sdk/include" -o "$scratch/libdrop.so" "$scratch/drop.c"
exits 0 "$sim" "$scratch/drop.json"
printed "Done in"
shows ' [1-9][0-9]* by stages'

# A long path still leads to the stage beside the file, and leaves room for the cause of an error.
deep=$scratch$(printf '/%0200d' 1 2 3 4 5 6)
mkdir -p "$deep"
mv "$scratch"/drop.json "$scratch"/libdrop.so "$deep"
exits 0 "$sim" "$deep/drop.json"
printed "Done in"
echo '{"version": 1, "seeed": 1}' >"$deep/typo.json"
exits 2 "$sim" "$deep/typo.json"
complained 'typo.json: unknown key "seeed"; did you mean "seed"?'
exits 0 "$sim" <(cat "$examples/weights.json")
printed "Done in"
