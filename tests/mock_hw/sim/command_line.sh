#!/usr/bin/env bash
# hcomm-sim as its user runs it, and the stage and the figures that docs/stages.md shows.
set -euo pipefail

compiler=$1
sim=$HCOMM_BUILD_DIR/hcomm-sim
examples=$HCOMM_SOURCE_DIR/mock_hw/model/examples
page=$HCOMM_SOURCE_DIR/docs/stages.md
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

expect() {
    local wanted=$1 words=$2 status=0
    shift 2
    "$sim" "$@" >"$work/output" 2>&1 || status=$?
    if ((status != wanted)) || ! grep -qF -- "$words" "$work/output"; then
        echo "hcomm-sim $*: expected status $wanted and \"$words\", got $status and:" >&2
        cat "$work/output" >&2
        exit 1
    fi
}

expect 0 Usage --help
expect 0 "hcomm-sim " --version
expect 2 "expected one fabric file"
expect 2 "--limit takes seconds" --limit 3601 "$examples/incast.json"
expect 2 "cannot read the fabric file" "$work/absent.json"
expect 1 unfinished --limit 0.0001 "$examples/incast.json"
expect 0 '"complete": true' --json "$examples/incast.json"
"$sim" --json "$examples/incast.json" | cmp - "$work/output"

# Each row of the page's table of results: | `ARGUMENTS` | TIME | DROPS | ...
rows=0
while IFS='|' read -r _ arguments time drops _; do
    read -r file option <<<"${arguments//\`/}"
    expect 0 "Done in${time}us of virtual time; packets dropped:${drops}by full" "$examples/$file" ${option:+"$option"}
    rows=$((rows + 1))
done < <(grep '^| .[a-z]*\.json' "$page")
((rows == 5))

fence='```'
sed -n "/^${fence}c\$/,/^$fence\$/p" "$page" | sed '1d;$d' >"$work/drop.c"
sed -n "/^${fence}json\$/,/^$fence\$/p" "$page" | sed '1d;$d' >"$work/drop.json"
"$compiler" -std=c11 -Wall -Wextra -Werror -shared -fPIC -I "$HCOMM_SOURCE_DIR/sdk/include" -o "$work/libdrop.so" "$work/drop.c"
expect 0 "Done in" "$work/drop.json"
grep -q ' [1-9][0-9]* by stages' "$work/output"

# A long path still leads to the stage beside the file, and leaves room for the cause of an error.
deep=$work$(printf '/%0200d' 1 2 3 4 5 6)
mkdir -p "$deep"
mv "$work"/drop.json "$work"/libdrop.so "$deep"
expect 0 "Done in" "$deep/drop.json"
echo '{"version": 1, "seeed": 1}' >"$deep/typo.json"
expect 2 'typo.json: unknown key "seeed"; did you mean "seed"?' "$deep/typo.json"
expect 0 "Done in" <(cat "$examples/weights.json")
