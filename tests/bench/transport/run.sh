#!/usr/bin/env bash
# Our transports beside UCX, libfabric and the bare floors: ./run.sh bench transport [rows] [scale] [sweep]
# BENCH_CPUS (0,1), BENCH_RUNS (21) and BENCH_MS (100) set the processors, the repeats and each run's length.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
build=${HCOMM_BUILD_DIR:?run this as ./run.sh bench transport}
out=$build/bench
cpus=${BENCH_CPUS:-0,1}
runs=${BENCH_RUNS:-21}
ms=${BENCH_MS:-100}
mkdir -p "$out"

ucx_perftest=ucx_perftest
if command -v micromamba >/dev/null; then
    ucx_perftest=$out/ucx/bin/ucx_perftest
    [[ -x $ucx_perftest ]] || micromamba create -q -y -p "$out/ucx" --override-channels -c conda-forge ucx >&2
fi

# Each of these prints one JSON object with latency_us, ops_per_s and mib_per_s.
ours() { "$build/hcomm-perf" --json --cpus "$cpus" --duration-ms "$ms" --protocol "$1" --test "$2" --size "$3" "${@:4}"; }
peer() { "$build/tests/bench_peers" "$1" "$2" "$3" "${cpus%,*}" "${cpus#*,}" "$ms"; }
dispatch() { taskset -c "${cpus%,*}" "$build/tests/bench_dispatch" "$1"; }

# ucx TRANSPORTS TEST BYTES ITERATIONS [OPTION...]
ucx() (
    local port=$((20000 + RANDOM % 10000)) line=
    export UCX_TLS=$1 UCX_NET_DEVICES=lo UCX_LOG_LEVEL=error
    timeout 120 "$ucx_perftest" -p $port -c "${cpus#*,}" >/dev/null 2>&1 &
    for _ in {1..100}; do
        sleep 0.05
        line=$(timeout 120 "$ucx_perftest" 127.0.0.1 -p $port -c "${cpus%,*}" -t "$2" -s "$3" -n "$4" \
            -w $(($4 / 10 + 1)) -f -v "${@:5}" 2>/dev/null | tail -n 1) && break
    done
    wait $!
    awk -F, '{ printf "{\"latency_us\":%s,\"mib_per_s\":%s,\"ops_per_s\":%s}\n", $2, $(NF - 2), $NF }' <<<"$line"
)

# row TITLE FIELD SCALE 'LABEL=COMMAND'...: runs the commands in turn, $runs times over.
row() {
    local title=$1 field=$2 scale=$3 entry command
    local -A values=()
    for ((run = 0; run < runs; run++)); do
        for entry in "${@:4}"; do
            read -ra command <<<"${entry#*=}"
            values[$entry]+="$("${command[@]}" | jq -e ".$field * $scale") "
        done
    done
    printf '\n%s\n' "$title"
    for entry in "${@:4}"; do
        tr ' ' '\n' <<<"${values[$entry]% }" | sort -g | awk -v label="${entry%%=*}" '{ v[NR] = $1 }
            END { printf "  %-28s %10.5g   (%.5g to %.5g)\n", label, v[int((NR + 1) / 2)], v[1], v[NR] }'
    done
}

rows() {
    local shared="--memory shared" mib=1048576
    row "Dispatch, cycles" cycles 1 "built-in=dispatch 2" "plugin=dispatch 1100"
    row "Shared memory, 8 B latency, us" latency_us 1 \
        "ours, HcommNicMemAlloc=ours 2 write_lat 8 $shared" "the same, --touch=ours 2 write_lat 8 $shared --touch" \
        "UCX ucp_put_lat=ucx sm ucp_put_lat 8 500000" "ours, heap=ours 2 write_lat 8" \
        "UCX tag_lat=ucx sm tag_lat 8 500000" "the same, thread-safe=ucx sm tag_lat 8 500000 -M multi" \
        "libfabric shm=peer fabric:shm lat 8" "one cache line=peer line lat 8"
    row "Shared memory, 8 B rate, M/s" ops_per_s 1e-6 \
        "ours, HcommNicMemAlloc=ours 2 write_bw 8 $shared" "UCX ucp_put_bw=ucx sm ucp_put_bw 8 10000000" \
        "ours, heap=ours 2 write_bw 8" "UCX tag_bw=ucx sm tag_bw 8 3000000" "libfabric shm=peer fabric:shm bw 8"
    row "Shared memory, 1 MiB, MiB/s" mib_per_s 1 \
        "ours, HcommNicMemAlloc=ours 2 write_bw $mib $shared" "memcpy=peer memcpy bw $mib" \
        "UCX ucp_put_bw=ucx sm ucp_put_bw $mib 2000" "ours, heap=ours 2 write_bw $mib" \
        "UCX tag_bw=ucx sm tag_bw $mib 2000" "libfabric shm=peer fabric:shm bw $mib"
    row "TCP, 8 B latency, us" latency_us 1 \
        "ours=ours 1100 write_lat 8" "bare socket=peer socket lat 8" "UCX tag_lat=ucx tcp tag_lat 8 15000" \
        "libfabric tcp=peer fabric:tcp lat 8"
    row "TCP, 8 B rate, M/s" ops_per_s 1e-6 \
        "ours=ours 1100 write_bw 8" "UCX ucp_put_bw=ucx tcp ucp_put_bw 8 25000" "libfabric tcp=peer fabric:tcp bw 8"
    row "TCP, 1 MiB, MiB/s" mib_per_s 1 \
        "ours=ours 1100 write_bw $mib" "bare socket=peer socket bw $mib" "UCX tag_bw=ucx tcp tag_bw $mib 400" \
        "libfabric tcp=peer fabric:tcp bw $mib"
}

scale() {
    local name options count entries
    for name in HcommNicMemAlloc heap TCP; do
        case $name in
        HcommNicMemAlloc) options="2 write_lat 8 --memory shared" ;;
        heap) options="2 write_lat 8" ;;
        TCP) options="1100 write_lat 8" ;;
        esac
        entries=()
        for count in 1 10 100 1000; do entries+=("$count channels in turn=ours $options --channels $count"); done
        for count in 100 10000; do entries+=("$count regions=ours $options --regions $count"); done
        entries+=("both ends on one core=ours $options --cpus ${cpus%,*},${cpus%,*}")
        runs=3 row "$name, 8 B latency, us" latency_us 1 "${entries[@]}"
    done
}

sweep() {
    local bytes count
    printf '\nSweep, MiB/s: bytes, HcommNicMemAlloc, heap, UCX sm, our TCP, bare socket, UCX tcp\n'
    for bytes in 8 32 64 256 1024 2048 4096 8192 16384 32768 65536 262144 1048576 4194304 16777216 67108864; do
        count=$((1000000000 / (bytes + 2000) + 10))
        {
            ours 2 write_bw $bytes --memory shared
            ours 2 write_bw $bytes
            ucx sm tag_bw $bytes $((3 * count))
            ours 1100 write_bw $bytes
            peer socket bw $bytes
            ucx tcp tag_bw $bytes $((count < 50000 ? count : 50000))
        } | jq -rs "[$bytes] + map(.mib_per_s * 10 | round / 10) | @tsv"
    done | tee "$out/sweep.tsv"
    (cd "$out" && gnuplot "$here/sweep.gp")
    echo "The plot is $out/sweep.svg"
}

sed -n '/^model name/{s/.*: //p;q}' /proc/cpuinfo
echo "Linux $(uname -r), UCX $("${ucx_perftest%perftest}info" -v | sed -n '1s/.* //p'),"\
    "libfabric $(pkg-config --modversion libfabric). Median (least to most) of $runs runs."
(($#)) || set -- rows scale sweep
for part in "$@"; do
    case $part in
    rows) rows ;;
    scale) scale ;;
    sweep) sweep ;;
    *) echo "Unknown part '$part': choose rows, scale or sweep." >&2 && exit 2 ;;
    esac
done
