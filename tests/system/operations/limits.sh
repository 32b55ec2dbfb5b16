#!/usr/bin/env bash
# Configurations at and far beyond their limits, within 512 MiB of address space and 10 s of processor time.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
cd "$scratch"
export HOME=$scratch

capped() { exits "$1" prlimit --as=$((512 << 20)) --cpu=10 "$build/hcomm-monitor" "${@:2}"; }
# items COUNT FORMAT: the format with each number from 1, joined by commas.
items() { awk -v count="$1" -v format="$2" 'BEGIN { for (i = 1; i <= count; i++) printf (i > 1 ? "," : "") format, i }'; }

# An empty object is the value that takes most memory.
echo "{\"control_topo\": {\"h\": 0}, \"_\": [$(items 5000000 '{}')]}" >many.json
capped 1 migrate-config many.json
complained "limit of 1500000 values"
echo "{\"control_topo\": {\"h\": 0}, \"_\": [$(items 749000 '{}')]}" >most.json
capped 0 migrate-config most.json

echo "{\"control_topo\": {$(items 16384 '"127.0.0.1-%d":"0-63"')}}" >devices.json
capped 2 probe --print-pingpong-plan -f devices.json
complained "limit of 262144 devices"

# The last of all the hosts, named again and again, is found at once each time.
echo "{\"control_topo\": {\"h1\": 0}, \"deploy\": {\"hosts_to_user_pair\": [
    {\"user_pair\": {\"ops\": \"\"}, \"hosts\": [$(items 16384 '"h%d"'), $(items 200000 '"h16384"')]}]}}" >logins.json
HCOMM_NIC_LOG_LEVEL=error capped 0 migrate-config logins.json
json_holds '.hosts | length == 16384'

capped 2 agent --make-key --key-file /dev/zero
complained "larger than the limit of 4096 bytes"
