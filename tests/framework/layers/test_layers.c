/* The layers, as an application meets them: through the environment, stderr and the trace file. */
#include "test.h"

#include "abi_slots.h"
#include "child.h"
#include "layer_fault_rules.h"
#include "layer_scenes.h"
#include "scratch.h"

#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define RUN(scene, ...) run(scene, (char *[]){__VA_ARGS__, NULL})
#define ALL_LAYERS "HCOMM_NIC_LAYERS=validate,trace,stats,fault", "HCOMM_NIC_FAULT=fence:delay_us=1:nth=99999"
#define TRACE_FILE "HCOMM_NIC_TRACE_FILE=trace.json"

static char *out, *err;
static pid_t last_child;

static void take(const char *path, char **text)
{
    free(*text);
    *text = scratch_read(path);
    assert_int_equal(unlink(path), 0);
}

/* Gives the exit status, or minus the signal. */
static int run(void (*scene)(void), char **settings)
{
    last_child = child_fork();
    if (last_child == 0) {
        child_redirect("out", "err");
        for (; *settings != NULL; settings++)
            putenv(*settings);
        scene();
        exit(0);
    }
    const int status = child_wait(last_child);
    take("out", &out);
    take("err", &err);
    return status;
}

/* Removes the file. */
static json_t *take_trace(const char *file)
{
    json_t *events = json_load_file(file, JSON_REJECT_DUPLICATES, NULL);
    assert_true(json_is_array(events));
    unlink(file);
    return events;
}

static const char *text_of(const json_t *event, const char *key)
{
    const json_t *value = json_object_get(event, key);
    const char *text =
        json_string_value(value != NULL ? value : json_object_get(json_object_get(event, "args"), key));
    return text != NULL ? text : "";
}

struct row {
    double calls, errors, bytes, mean_us, p50_us, p99_us, max_us;
};

static struct row stats_of(const char *slot)
{
    double values[7];
    char key[64];
    char *at;

    snprintf(key, sizeof(key), "\n  %s ", slot);
    at = (char *)assert_holds(err, key) + strlen(key);
    for (int i = 0; i < 7; i++)
        values[i] = strtod(at, &at);
    return (struct row){values[0], values[1], values[2], values[3], values[4], values[5], values[6]};
}

TEST(every_argument_and_result_passes_through)
{
    assert_int_equal(RUN(scene_every_slot, "HCOMM_NIC_LAYERS="), 0);
    assert_string_equal(err, "");
    assert_int_equal(count_matches(out, "\n"), ABI_SLOT_COUNT + 1);
    char *plain = out;
    out = NULL;
    assert_int_equal(RUN(scene_every_slot, ALL_LAYERS, TRACE_FILE, "HCOMM_NIC_VALIDATE=abort"), 0);
    assert_string_equal(out, plain);
    free(plain);
    assert_int_equal(count_matches(err, "hcomm-nic "), 0);
    json_decref(take_trace("trace.json"));
}

static void expect_report(const char *mistake, const char *rule, const char *detail)
{
    char key[64];
    const char *start;

    snprintf(key, sizeof(key), "mistake %s\n", mistake);
    start = assert_holds(err, key);
    assert_true(assert_holds(start, rule) < assert_holds(start, "\nresult ") &&
                assert_holds(start, detail) < assert_holds(start, "\nresult "));
}

TEST(validate_names_each_mistake)
{
    assert_int_equal(RUN(scene_mistakes, "HCOMM_NIC_LAYERS= Validate ,"), 0);
    expect_report("early", "USE-002", "HcommChannelFence on channel 1 of echo????: ");
    expect_report("past local", "USE-003", "src 0x100000000001 needs 1099511627776 bytes");
    expect_report("below remote", "USE-004", "src 0x1fffffffffff is in no imported region");
    expect_report("wrapping count", "USE-003", "USE-004");
    expect_report("null", "USE-005", "dst is NULL");
    expect_report("null batch", "USE-005", "USE-007");
    expect_report("index", "USE-006", "notifyNum is 4");
    expect_report("entry index", "USE-006", "entry 1: ");
    expect_report("entry type", "USE-008", "transType");
    expect_report("empty", "USE-007", "len is 0");
    expect_report("swapped", "USE-008", "reduceOp 4");
    expect_report("timeout", "USE-011", "timeOut is 0");
    expect_report("unregistered", "USE-003", "no registered region");
    expect_report("stale memory", "USE-009", "HcommMemUnreg on endpoint 1");
    expect_report("stale import", "USE-009", "not imported");
    expect_report("order", "USE-010", "still has channels");
    expect_report("stale channel", "USE-001", "HcommChannelFence");
    expect_report("stale status", "USE-001", "HcommChannelGetStatus");
    expect_report("destroyed twice", "USE-001", "HcommChannelDestroy");
    expect_report("stale endpoint", "USE-010", "HcommMemUnreg");
    assert_int_equal(count_matches(err, "[USE-"), 22);
    assert_int_equal(count_matches(out, "copy "), 5);
}

TEST(validate_can_refuse_or_abort)
{
    assert_int_equal(RUN(scene_mistakes, "HCOMM_NIC_LAYERS=validate", "HCOMM_NIC_VALIDATE=refuse"), 0);
    assert_int_equal(count_matches(out, "copy "), 0);
    assert_int_equal(count_matches(err, "result 0\n"), 2);
    assert_int_equal(RUN(scene_mistakes, "HCOMM_NIC_LAYERS=validate", "HCOMM_NIC_VALIDATE=abort"), -SIGABRT);
    assert_int_equal(count_matches(err, "[USE-"), 1);
    assert_int_equal(RUN(scene_mistakes, "HCOMM_NIC_LAYERS=stats"), 0);
    assert_int_equal(count_matches(err, "USE-"), 0);
}

TEST(validate_accepts_a_plugin_without_status_or_import_size)
{
    assert_int_equal(RUN(scene_sparse_plugin, "HCOMM_NIC_LAYERS=validate", "ECHO_SPARSE=1"), 0);
    expect_report("below remote", "USE-004", "in no imported region");
    assert_int_equal(count_matches(err, "[USE-"), 1);
}

TEST(repeated_reports_are_counted)
{
    assert_int_equal(RUN(scene_many_mistakes, "HCOMM_NIC_LAYERS=validate,stats"), 0);
    assert_int_equal(count_matches(err, "[USE-006]"), 10);
    assert_holds(err, "USE-006 was broken 25 times");
    /* The endpoint was never destroyed. */
    assert_true(stats_of("notifyRecord").calls == 25);
}

TEST(a_call_may_outlast_its_channel)
{
    assert_int_equal(RUN(scene_destroy_during_call, "HCOMM_NIC_LAYERS=validate,stats"), 0);
    assert_holds(err, "calls are still running on it, 1 in all [USE-001]");
    assert_true(stats_of("notifyWait").calls == 1);
}

TEST(the_trace_has_a_slice_for_each_call)
{
    uint32_t slots = 0;
    double previous_us = 0;
    json_t *events;
    char file[64];

    assert_int_equal(RUN(scene_every_slot, "HCOMM_NIC_LAYERS=trace"), 0);
    snprintf(file, sizeof(file), "hcomm-trace-%d.json", last_child);
    events = take_trace(file);
    assert_int_equal(json_array_size(events), 1 + 2 * (ABI_SLOT_COUNT + 2));
    for (size_t i = 1; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        const double time_us = json_number_value(json_object_get(event, "ts"));

        assert_string_equal(text_of(event, "ph"), i % 2 == 1 ? "B" : "E");
        assert_true(time_us >= previous_us &&
                    json_integer_value(json_object_get(event, "tid")) == last_child);
        previous_us = time_us;
        for (uint32_t slot = 0; slot < ABI_SLOT_COUNT; slot++)
            slots |= (uint32_t)(strcmp(text_of(event, "name"), abi_slots[slot].function) == 0) << slot;
        if (strcmp(text_of(event, "slot"), "writeReduceOnThread") != 0)
            continue;
        assert_string_equal(text_of(event, "dst"), "0x200000000000");
        assert_string_equal(text_of(event, "dataType"), "FP32");
        assert_string_equal(text_of(event, "reduceOp"), "MAX");
        assert_string_equal(text_of(json_array_get(events, i + 1), "result"), "SUCCESS");
    }
    assert_int_equal(slots, UINT32_MAX);
    json_decref(events);
}

TEST(the_trace_is_whole_after_a_kill)
{
    json_t *events;

    assert_int_equal(RUN(scene_killed, "HCOMM_NIC_LAYERS=trace", TRACE_FILE), -SIGKILL);
    events = take_trace("trace.json");
    assert_string_equal(text_of(json_array_get(events, json_array_size(events) - 1), "name"),
                        "HcommChannelNotifyWait");
    json_decref(events);
}

TEST(a_forked_child_keeps_its_own_records)
{
    json_t *events;
    char file[64];

    assert_int_equal(RUN(scene_forks, "HCOMM_NIC_LAYERS=trace,stats", TRACE_FILE), 0);
    assert_int_equal(count_matches(err, "[stats]"), 1);
    json_decref(take_trace("trace.json"));
    snprintf(file, sizeof(file), "trace.json.%ld", strtol(assert_holds(out, "child ") + 6, NULL, 10));
    events = take_trace(file);
    assert_int_equal(json_array_size(events), 3);
    json_decref(events);
}

TEST(the_trace_stops_at_its_limit)
{
    struct stat status;

    assert_int_equal(RUN(scene_floods, "HCOMM_NIC_LAYERS=trace", TRACE_FILE, "HCOMM_NIC_TRACE_MAX_MIB=1"), 0);
    assert_int_equal(count_matches(err, "raise HCOMM_NIC_TRACE_MAX_MIB"), 1);
    assert_true(stat("trace.json", &status) == 0 && status.st_size <= 1 << 20);
    json_decref(take_trace("trace.json"));
}

TEST(stats_count_calls_errors_and_bytes)
{
    assert_int_equal(RUN(scene_every_slot, "HCOMM_NIC_LAYERS=stats"), 0);
    assert_int_equal(count_matches(err, "\n"), 2 + ABI_SLOT_COUNT);
    assert_true(stats_of("writeNbi").bytes == REGION_BYTES && stats_of("writeReduceOnThread").bytes == 36);
    assert_true(stats_of("batchTransferOnThread").bytes == 50 && stats_of("channel.destroy").calls == 1);
    assert_true(stats_of("notifyWait").calls == 2 && stats_of("notifyWait").errors == 1);
}

TEST(stats_see_an_injected_delay)
{
    struct row row;

    assert_int_equal(
        RUN(scene_writes, "HCOMM_NIC_LAYERS=stats,fault", "HCOMM_NIC_FAULT=writeNbi:delay_ms=20:nth=7"), 0);
    row = stats_of("writeNbi");
    assert_true(row.errors == 0 && row.max_us >= 20000 && row.mean_us >= 500);
    assert_true(row.p99_us >= row.max_us * 0.96 && row.p99_us <= row.max_us && row.p50_us < row.p99_us);
}

TEST(threads_lose_no_record)
{
    json_t *events;

    assert_int_equal(RUN(scene_threads, ALL_LAYERS, TRACE_FILE, "HCOMM_NIC_VALIDATE=abort"), 0);
    assert_true(stats_of("writeNbi").calls == THREADS * CALLS_PER_THREAD);
    events = take_trace("trace.json");
    assert_int_equal(json_array_size(events), 1 + 2 * (8 + 3 * THREADS * CALLS_PER_THREAD));
    json_decref(events);
}

static const char *pattern_of(char *rules, char *seed)
{
    const char *pattern;

    assert_int_equal(RUN(scene_writes, "HCOMM_NIC_LAYERS=fault", rules, seed), 0);
    pattern = assert_holds(out, "pattern ") + strlen("pattern ");
    assert_int_equal(count_matches(out, "copy "), count_matches(pattern, "."));
    return pattern;
}

TEST(faults_strike_the_chosen_calls)
{
    char first[40];

    assert_memory_equal(pattern_of("HCOMM_NIC_FAULT=writeNbi:error=AGAIN", NULL), "xxxxxxxxxxxx", 12);
    assert_int_equal(count_matches(err, "rule 1 strikes"), 10);
    assert_memory_equal(pattern_of("HCOMM_NIC_FAULT=HcommWrite*:error=20:nth=3", NULL), "..x.........", 12);
    assert_holds(err, "rule 1 strikes its call 3: failed with AGAIN");
    assert_memory_equal(pattern_of("HCOMM_NIC_FAULT=write*:error=again:every=4", NULL), "...x...x...x", 12);
    assert_memory_equal(
        pattern_of("HCOMM_NIC_FAULT=read*:error=1, writeNbi:error=HCCL_E_AGAIN:nth=2:every=3:count=2", NULL),
        ".x..x.......", 12);
    memcpy(first, pattern_of("HCOMM_NIC_FAULT=writeNbi:error=AGAIN:percent=50", "HCOMM_NIC_FAULT_SEED=5"),
           40);
    assert_in_range(count_matches(out, "copy "), 10, 30);
    assert_memory_equal(
        pattern_of("HCOMM_NIC_FAULT=writeNbi:error=AGAIN:percent=50", "HCOMM_NIC_FAULT_SEED=5"), first, 40);
    assert_memory_not_equal(
        pattern_of("HCOMM_NIC_FAULT=writeNbi:error=AGAIN:percent=50", "HCOMM_NIC_FAULT_SEED=6"), first, 40);
}

TEST(a_failed_init_or_destroy_still_frees)
{
    assert_int_equal(RUN(scene_writes, "HCOMM_NIC_LAYERS=fault", "HCOMM_NIC_FAULT=*:error=DRV"),
                     EXIT_NO_ENDPOINT);
    assert_true(count_matches(out, "init ") == 0 && count_matches(out, "destroy ") == 1);
}

static void expect_refusal(char *layers, char *setting, const char *message)
{
    assert_int_equal(RUN(scene_writes, layers, setting), EXIT_NO_ENDPOINT);
    assert_holds(err, message);
    assert_int_equal(count_matches(out, "destroy "), 1);
}

TEST(wrong_settings_fail_the_endpoint)
{
    expect_refusal("HCOMM_NIC_LAYERS=trace,stat", NULL, "there is no layer \"stat\"");
    expect_refusal("HCOMM_NIC_LAYERS=validate", "HCOMM_NIC_VALIDATE=loud", "use report, refuse or abort");
    expect_refusal("HCOMM_NIC_LAYERS=trace", "HCOMM_NIC_TRACE_FILE=absent/t.json",
                   "cannot write absent/t.json");
    expect_refusal("HCOMM_NIC_LAYERS=fault", NULL, "HCOMM_NIC_FAULT: there is no rule");
}

static void expect_problem(const char *text, const char *problem)
{
    struct layer_fault_rules rules;
    assert_false(layer_fault_parse(text, &rules));
    assert_holds(rules.problem, problem);
}

TEST(wrong_fault_rules_are_explained)
{
    char text[LAYER_FAULT_MAX_BYTES + 2] = "";
    char *end = text;

    expect_problem("wrte:error=1", "matches no slot");
    expect_problem("fence", "does nothing");
    expect_problem("fence:error=SUCCESS", "neither a name");
    expect_problem("fence:error", "is not one of");
    expect_problem("fence:delay_ms=-1", "from 1 to 3600000");
    expect_problem("fence:delay_ms=3600001", "from 1 to 3600000");
    expect_problem("fence:error=1:percent=0.5", "from 1 to 100");
    for (int i = 0; i < LAYER_FAULT_MAX_RULES; i++)
        end = stpcpy(end, "fence:delay_ms=3600000,");
    memset(end, ' ', (size_t)(text + LAYER_FAULT_MAX_BYTES - end));
    assert_true(layer_fault_parse(text, &(struct layer_fault_rules){0}));
    stpcpy(end, "fence:error=1");
    expect_problem(text, "limit of 32 rules");
    memset(text, ' ', sizeof(text) - 1);
    expect_problem(text, "limit of 4096 bytes");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_argument_and_result_passes_through),
        cmocka_unit_test(validate_names_each_mistake),
        cmocka_unit_test(validate_can_refuse_or_abort),
        cmocka_unit_test(validate_accepts_a_plugin_without_status_or_import_size),
        cmocka_unit_test(repeated_reports_are_counted),
        cmocka_unit_test(a_call_may_outlast_its_channel),
        cmocka_unit_test(the_trace_has_a_slice_for_each_call),
        cmocka_unit_test(the_trace_is_whole_after_a_kill),
        cmocka_unit_test(a_forked_child_keeps_its_own_records),
        cmocka_unit_test(the_trace_stops_at_its_limit),
        cmocka_unit_test(stats_count_calls_errors_and_bytes),
        cmocka_unit_test(stats_see_an_injected_delay),
        cmocka_unit_test(threads_lose_no_record),
        cmocka_unit_test(faults_strike_the_chosen_calls),
        cmocka_unit_test(a_failed_init_or_destroy_still_frees),
        cmocka_unit_test(wrong_settings_fail_the_endpoint),
        cmocka_unit_test(wrong_fault_rules_are_explained),
    };

    if (chdir(scratch_folder()) != 0)
        return 1;
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return failures + (rmdir(scratch_folder()) != 0); /* no stray trace is left */
}
