#!/usr/bin/env bash
# SPDX-License-Identifier: Apache-2.0
# Plugins as their authors build and run them: with sanitizers, coverage, or another allocator.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
cd "$scratch"
PATH=$build:$PATH

# variant NAME SED_SCRIPT COMPILER_OPTION...
variant() {
    sed "$2" "$HCOMM_SOURCE_DIR/sdk/template/template.c" >"$1.c"
    gcc -g -shared -fPIC -pthread -I"$HCOMM_SOURCE_DIR/sdk/include" "$1.c" -o "$1.so" "${@:3}"
}

variant overrun 's/^    ep->listener = -1;/& ((volatile char *)ep)[sizeof(*ep)] = 0;/' -fsanitize=address
exits 2 hcomm-conform overrun.so --json r.json
command=$(jq -r '.protocols[0].rules[0].reason | sub(".*; run: "; "")' r.json)
exits 1 sh -c "$command --only EP-001 --json r.json"
json_holds '.protocols[0].rules[] | select(.id == "EP-001").failure.printed | test("\\A==[0-9]+==ERROR: AddressSanitizer")' r.json
# The command keeps what the mock preloads.
exits 2 hcomm-mock run -- hcomm-conform overrun.so --json r.json
command=$(jq -r '.protocols[0].rules[0].reason | sub(".*; run: "; "")' r.json)
exits 1 sh -c "$command --only EP-001 --json r.json"
json_holds '[.environment.libraries[].file | select(test("libasan|libhcomm_mock_host"))] | length == 2' r.json

# This one prints and goes on, and here much else follows.
variant shift 's/^    ep->listener = -1;/& ep->port = 1 << (desc->protocol \& 63); fprintf(stderr, "%02000d\\n", 0);/' -fsanitize=undefined
exits 1 hcomm-conform shift.so --only EP-001 --logs logs
shows "seen: .*runtime error: shift exponent"
found -E '^0{2000}$' logs/EP-001.protocol1000.client.1.log

# Every worker that makes an endpoint is counted, also in a case that is skipped half-way.
variant counted 's/^    ep->listener = -1;/& fputs("made\\n", stderr);/; s/mem->size == 0/& || mem->size > UINT32_MAX/' --coverage
exits 0 hcomm-conform counted.so --only WRITE-001,MEM-009 --logs counted
printed "refuses a region"
gcov -t ./*counted.gcda >counts
# shellcheck disable=SC2016
prints "$(cat counted/*.log | grep -c made)" awk -F : '/fputs\("made/ { print $1 + 0 }' counts

for allocator in libjemalloc.so.2 libtcmalloc_minimal.so.4; do
    status=0
    SPECIMEN=LEAKS_REGION LD_PRELOAD=$allocator hcomm-conform "$build/tests/conform/libspecimen.so" --only LEAK-001 \
        --json r.json >out 2>err || status=$?
    json_holds "any(.environment.libraries[]; .file | contains(\"$allocator\"))" r.json
    json_holds ".protocols[0].rules[] | select(.id == \"LEAK-001\").status == [\"not_run\", \"failed\"][$status]" r.json
    LD_PRELOAD=$allocator exits 0 hcomm-conform "$build/template/libhcomm_nic_template.so" --only LEAK
done

# After a failure that was waited out, a slow plugin is not blamed for the shorter timeout.
variant slow 's/^    pthread_mutex_lock(&ch->request_lock);/if (len > 17 << 20) sleep(4); &/; s/deadline.tv_sec += timeout_s;/deadline.tv_sec += timeout_s == 2 ? 99 : timeout_s;/'
exits 1 hcomm-conform slow.so --only NOTIFY-003,DATA-002 --jobs 1
printed "FAIL NOTIFY-003"
printed "Not run: DATA-002 (cut short by the timeout of 3 s that followed the failure of NOTIFY-003"
