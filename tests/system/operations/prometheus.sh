#!/usr/bin/env bash
# Two controllers on simulated pods feed one real Prometheus, with the shipped rules, and one pod's link is bad.
# shellcheck source=../../support/isolated.bash
source "$HCOMM_SOURCE_DIR/tests/support/isolated.bash"
patience_s=90
here=$HCOMM_SOURCE_DIR/tests/system/operations
monitor=$build/hcomm-monitor
shipped=$HCOMM_SOURCE_DIR/monitor_app/packaging

promtool check config "$shipped/prometheus.yml"
promtool test rules "$here/alert-rules-test.yml"
cp "$shipped"/*.service .
mkdir -p /run/programs
cp "$monitor" /run/programs
mount --bind /run/programs /usr/local/sbin
exits 0 systemd-analyze verify ./hcomm-agent.service ./hcomm-monitor@a.service
[[ ! -s err ]] || fail "systemd has remarks on the units"

# start_pod NAME NUMBER FAULTS: the controller runs with the command lines of the systemd unit.
start_pod() {
    mkdir "$1"
    jq -n --argjson faults "$3" '{version: 1, network: {faults: $faults,
        topology: {kind: "leaf_spine", hosts: 2, devices_per_host: 4, leaves: 2, spines: 2}}}' >"$1/fabric.json"
    jq -n --argjson port "${2}100" '{schema_version: 2,
        hosts: [range(2) | {id: "h\(.)", ip: "127.1.0.\(. + 1)", rpc_port: $port}],
        probe: {backend: "sim", scope: {h0: [0, 1, 2, 3], h1: [0, 1, 2, 3]},
                pingpong: {turns: 0, turn_interval_ms: 100}},
        retention: {rotate: "50 KiB"}}' >"$1/config.json"
    "$build/rpc_host" --make-key --key-file "$1/control.key"
    for host in 0 1; do
        HCOMM_MOCK_FABRIC=$scratch/$1/fabric.json "$build/rpc_host" -f "$1/config.json" \
            --key-file "$1/control.key" -i "127.1.0.$((host + 1))" >"$1-agent$host.log" 2>&1 &
        eventually grep -q 'listening on' "$1-agent$host.log"
    done
    sed -n 's/%d/./g; s/^ExecStartPre=-//p; s/^ExecStart=/exec /p; /^    --/p' hcomm-monitor@.service >"$1/unit.sh"
    (cd "$1" && PATH=$build:$PATH METRICS_LISTEN=127.0.0.1:${2}810 exec sh -e unit.sh) >"$1.log" 2>&1 &
}
start_pod b 8 '[]'
start_pod a 9 '[{"kind": "loss", "device": "host1/2", "probability": 0.2}]'
controller=$!

cp "$shipped/alert-rules.yml" .
sed 's/15s/500ms/; s/controller-a.example:9810/127.0.0.1:9810/; s/controller-b.example:9810/127.0.0.1:8810/' \
    "$shipped/prometheus.yml" >prometheus.yml
prometheus --config.file=prometheus.yml --storage.tsdb.path=data --web.listen-address=127.0.0.1:9090 \
    >prometheus.log 2>&1 &
ask() { curl -sf --max-time 20 http://127.0.0.1:9090/api/v1/query --data-urlencode "query=$1"; }
has_data() { ask "$1" | satisfies '.data.result | length > 0' /dev/stdin; }

eventually has_data 'ALERTS{alertname="HcommLinkLoss", alertstate="firing", cluster_pod="a", host="127.1.0.2"}'
eventually has_data 'hcomm_monitor_turns_total{cluster_pod="b"} > 15'
not has_data 'ALERTS{cluster_pod="b"}'
curl -sf http://127.0.0.1:9810/metrics >page
promtool check metrics <page
# shellcheck disable=SC2016
jq -r '.panels[].targets[].expr' "$shipped/grafana-dashboard.json" |
    sed 's/\$cluster_pod/a|b/g; s/\$__rate_interval/1m/' >queries
shows hcomm_monitor_ queries
while read -r query; do eventually has_data "$query"; done <queries
grep -o 'hcomm_monitor_[a-z_]*' alert-rules.yml | while read -r name; do shows "^${name}[ {]" page; done

kill -TERM "$controller"
wait "$controller" || fail "the controller did not end cleanly"
run=$(echo a/output/2*)
[[ -n $(find "$run/rotated" -name samples.tsv.gz) ]] || fail "the run did not rotate"
exits 0 "$monitor" replay "$run" --out replayed
cmp "$run/alerts.jsonl" replayed/alerts.jsonl
exits 0 "$monitor" report "$run" --turns 1000
shows '"first":0,' "$(<out)"
