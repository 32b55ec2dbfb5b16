#!/usr/bin/env bash
# Runs the commands of docs/write-a-plugin.md, and looks for the output that it shows.
set -euo pipefail

guide=${HCOMM_SOURCE_DIR:?}/docs/write-a-plugin.md
folder=$(mktemp -d)
trap 'status=$?; ((status == 0)) || cat "$folder/output"; rm -rf "$folder"' EXIT
cd "$folder"
ln -s "${HCOMM_BUILD_DIR:?}" build

blocks() { awk -v fence="\`\`\`$1" '/^```/ { inside = $0 == fence; next } inside' "$guide"; }

blocks sh >commands.sh
bash -eux commands.sh >output 2>&1
{
    blocks text
    echo "exit status 1"
} | while IFS= read -r line; do
    grep -qxF -- "$line" output || { echo "not in the output: $line" && exit 1; }
done
grep -q '"verdict": "conforms"' acme/build/hcomm_nic_acme_conformance.json

# The route for CANN, with only the headers that CANN has.
mkdir headers
cp prefix/include/hcomm-nic/hcomm_{nic_plugin,res,res_defs,channel,primitives,nic_layout}.h headers
cmake -S prefix/share/hcomm-nic/template -B cann -DCANN_INCLUDE_DIRS="$folder/headers" >output 2>&1
cmake --build cann >output 2>&1
prefix/bin/hcomm-conform cann/libhcomm_nic_template.so --only WRITE-001 >output 2>&1
