#!/usr/bin/env bash
# Runs the commands of docs/write-a-plugin.md, and looks for the output that it shows.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"

guide=$HCOMM_SOURCE_DIR/docs/write-a-plugin.md
cd "$scratch"
ln -s "$build" build

blocks() { awk -v fence="\`\`\`$1" '/^```/ { inside = $0 == fence; next } inside' "$guide"; }

blocks sh >commands.sh
bash -eux commands.sh >guide.log 2>&1
blocks text >shown
shows . shown
echo "exit status 1" >>shown
while IFS= read -r line; do
    grep -qxF -- "$line" guide.log || fail "not in the output: $line"
done <shown
json_holds '.verdict == "conforms" and .level == "strict"' acme/build/hcomm_nic_acme_conformance.json
json_holds '.verdict == "conforms"' bare/build/hcomm_nic_template_conformance.json
# What is left behind is what conformed.
exits 0 prefix/bin/hcomm-mock run -- prefix/bin/hcomm-conform acme/build/libhcomm_nic_acme.so \
    --verify acme/build/hcomm_nic_acme_conformance.json

# The route for CANN, with only the headers that CANN has.
mkdir headers
cp prefix/include/hcomm-nic/hcomm_{nic_plugin,res,res_defs,channel,primitives,nic_base,nic_layout}.h headers
exits 0 cmake -S prefix/share/hcomm-nic/template -B cann -DCANN_INCLUDE_DIRS="$scratch/headers"
exits 0 cmake --build cann
exits 0 prefix/bin/hcomm-conform cann/libhcomm_nic_template.so --only WRITE-001
