#!/usr/bin/env bash
# The simulator at each of its limits and one past it, within 512 MiB of address space and 10 s of processor time.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
cd "$scratch"

sim=(prlimit --as=$((512 << 20)) --cpu=10 "$build/hcomm-sim")

# network JQ_OBJECT: writes the fabric file, with one small transfer unless the object has its own.
network() {
    jq -nc "def times(n; item): [range(n) | item];
            {version: 1, network: ({traffic: [{from: 0, to: 1, kib: 64}]} + $1)}" >fabric.json
}

# limit N MESSAGE JQ_OBJECT: the network runs with N in place of each #, and is refused with N + 1.
limit() {
    network "${3//#/$1}"
    exits 0 "${sim[@]}" fabric.json --limit 3600
    network "${3//#/$(($1 + 1))}"
    exits 2 "${sim[@]}" fabric.json
    complained "$2"
}

limit 16384 "from 1 to 16384" '{topology: {hosts: #, devices_per_host: 4}}'
limit 64 "from 1 to 64" '{topology: {devices_per_host: #}}'
limit 1024 "devices; the limit is 65536" '{topology: {hosts: #, devices_per_host: 64}}'
limit 65534 "switches; the limit is 65536" '{topology: {leaves: #}}'
limit 1024 "from 1 to 1024" '{topology: {spines: #}}'
limit 1024 "from 1 to 1024" '{topology: {pods: #, leaves: 1024}}'
limit 1024 "from 1 to 1024" '{topology: {pods: 2, cores: #}}'
limit 1024 "cables; the limit is 1048576" '{topology: {hosts: #, devices_per_host: 1, leaves: 1024, spines: 1023}}'
limit 125 "the limit is 64" '{topology: {kind: "torus", size: [#, 1, 1]}, traffic: [{from: 0, to: 62, kib: 64}]}'
limit 1024 "from 1 to 1024" \
    '{topology: {kind: "graph", switches: #, devices: [1, 2], cables: times(# - 1; [0, . + 1])}}'
limit 32768 "the limit is 32768" \
    '{topology: {kind: "graph", switches: 384, devices: [0, 1], cables: times(#; [. % 128, 128 + (. / 128 | floor)])}}'
limit 63 "the limit is 64" '{topology: {kind: "graph", switches: #, devices: [0, # - 1], cables: times(# - 1; [., . + 1])}}'

# The most faults, of each wide kind, on the most cables.
limit 4096 "the limit is 4096" '{topology: {hosts: 16384, leaves: 960, spines: 1024},
    faults: times(#; {kind: "dead", start_s: 100} + [{switch: "leaf9"}, {host: 9}, {all: true}][. % 3])}'

limit 9000 "from 256 to 9000" '{nic: {mtu: #}}'
limit 256 "from 1 to 256" '{nic: {window: #, mtu: 256}}'
limit 8 "the limit is 8" '{stages: times(#; {stage: "ecmp"})}'
limit 1024 "the limit is 1024" '{traffic: times(#; {from: (. % 16), to: ((. + 5) % 16), kib: 1})}'

# Every NIC checks every route, here those that start at the last of many leaves.
limit 4096 "the limit is 4096 routes" '{topology: {hosts: 16384, leaves: 1024}, traffic: times(32; {from: ., to: (. + 32), kib: 1}),
    stages: [{stage: "source_routing", params: {routing_string: (times(#; "65535:1,1023") | join("|"))}}]}'
limit 32 "more than 32 hops" '{topology: {kind: "torus", size: [70, 1, 1]}, traffic: [{from: 0, to: 31, kib: 64}],
    stages: [{stage: "source_routing", params: {routing_string: "31:1,\(times(#; tostring) | join(","))"}}]}'

network '{traffic: [{from: 0, to: 1, kib: 16777216}]}'
exits 1 "${sim[@]}" fabric.json --limit 0.0001
printed unfinished
network '{traffic: [{from: 0, to: 1, kib: 16777217}]}'
exits 2 "${sim[@]}" fabric.json
complained "from 1 to 16777216"
exits 2 "${sim[@]}" fabric.json --limit 3600.1
complained "up to 3600"

# A stage that sends control packets far faster than the link takes them.
network '{links: {gbps: 0.001}, faults: [{kind: "dead", device: 1}],
    stages: [{stage: "credits", params: {retry_us: 1}}]}'
exits 1 "${sim[@]}" fabric.json --limit 1 --json
json_holds '.dropped_by_stages > 900000'

truncate -s 8G huge.json
for file in huge.json /dev/zero; do
    exits 2 "${sim[@]}" $file
    complained "limit of 4 MiB"
done
