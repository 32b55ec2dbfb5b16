#!/usr/bin/env bash
# Instructions of ours per 8-byte RoCE write, counted by callgrind on the mock. A count, not a speed.
# Ours is the framework, the plugin and what they call in libc, with the signalled writes and the reaping of
# their completions. The caller's loop and the verbs library are left out.
# shellcheck source=../../support/check.bash
source "$(dirname "$0")/../../support/check.bash"
writes=6400
profile=$scratch/profile

echo "RoCE posting: instructions of ours per 8 B write (callgrind, mock verbs, $writes writes)"
for case in "1 1" "10000 1" "10000 4" "10000 256"; do
    read -r regions spread <<<"$case"
    "$build/hcomm-mock" run -- valgrind -q --tool=callgrind --callgrind-out-file="$profile" \
        --toggle-collect=post_burst --compress-strings=no --compress-pos=no \
        "$build/tests/bench_roce_posting" "$writes" "$regions" "$spread"
    # The cost line after calls= is the callee's, in all.
    awk -v writes="$writes" -v regions="$regions" -v spread="$spread" '
        /^ob=/ { object = $0 }
        /^cob=/ { callee = $0 }
        /^calls=/ { in_call = 1 }
        /^[0-9]/ {
            if (object ~ /libhcomm_nic/ && (!in_call || (callee != "" && callee !~ /libhcomm_nic|libibverbs/)))
                total += $2
            if (in_call) callee = ""
            in_call = 0
        }
        END {
            if (total == 0) { print "callgrind counted nothing" > "/dev/stderr"; exit 1 }
            printf "%6d regions, %3d written in turn: %6.1f  target under 100: %s\n", regions, spread,
                total / writes, total < 100 * writes ? "met" : "MISSED"
        }' "$profile"
done
