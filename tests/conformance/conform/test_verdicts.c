/* The proof of the suite: each rule catches a plugin that breaks it, and no legal plugin is blamed.
 * Usage: test_verdicts bugs|legal|every-quirk [PATTERN] */
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "abi_rules.h"
#include "runs.h"

enum {
    MAX_AT_ONCE = 6
};

struct trial {
    const char *traits, *rule, *words; /* with no rule, the whole core level must pass */
    const char *file;
};

static const struct trial bugs[] = {
#define QUIRK(trait)
#define BUG(trait, rule, words) {#trait, rule, words, SPECIMEN},
#define LEGAL(trait, rule, words) {#trait, rule, words, SPECIMEN},
#include "traits.def"
    {"", "LOAD-001", "undefined symbol", SAMPLE("stub_undefined")},
    {"", "LOAD-002", "HcommNicPluginCreateChannel", SAMPLE("stub_lacking")},
    {"", "LOAD-005", "stub_helper", SAMPLE("stub_exporting")},
    {"", "LOAD-006", "libhcomm_nic.so", SAMPLE("stub_linked")},
    {"", "MEM-001", "descLen 0", SAMPLE("stub")},
};

/* Between them, these have everything that the design says the core level tolerates. */
static const struct trial legal[] = {
    {.traits =
         "UPSTREAM_SLOTS,ARRIVAL_ORDER,AGAIN_UNTIL_FENCE,FIXED_REGIONS,NEEDS_ALL_MEMS,STATUS_BLOCKS,"
         "IGNORES_NAME,WILDCARD,ANY_PEER,STRAY_FAILS,DEATH_UNNOTICED,NO_EXTENSIONS,IGNORES_SIGPIPE,PRINTS"},
    {.traits =
         "REORDERS,BINARY_NOTIFIES,VIRTUAL_ADDRESSES,CREATE_BLOCKS,ZERO_WAITS_FOR_EVER,FEW_REDUCTIONS,"
         "FEW_NOTIFIES,FEW_REGIONS,CACHES,LONG_TABLES,NO_NAME,NO_LISTEN_PORT,TRUSTS_POINTERS,ONE_WAITER"},
};

static const struct trial quirks[] = {
    {.traits = "NO_NOTIFIES,NO_STATUS,IGNORES_HANDLES"},
    {.traits = "NO_READS,LISTEN_PORT_ONLY,PORT_0_REFUSED,SETS_VARIABLE,KEEPS_A_FILE"},
    {.traits = "NO_WRITES,DESTROY_FENCES,TRUSTS_INDEX,LENGTH_WRAPS,TRUSTS_DESCRIPTOR,TRUSTS_PEER"},
    {.traits = "ONLY_WRITE_WITH_NOTIFY,ARRIVAL_ORDER"},
    {.traits = "SHORT_CHANNEL_TABLE,QUEUES_EARLY,UNKNOWN_OPERATOR_ADDS"},
    {.traits = "HOLDS_UNTIL_FENCE,AGAIN_UNTIL_FENCE,ARRIVAL_ORDER"},
    {.traits = "SIGNALS_OVERTAKE,BINARY_NOTIFIES"},
    {.traits = "NEEDS_TARGET_STATUS"},
    {.traits = "NEEDS_TARGET_FENCE"},
    {.traits = "NEEDS_TARGET_WAIT,ARRIVAL_ORDER"},
    {.traits = "SLOW"},
};

static const char *pattern = "*";

static void start(struct run *run, const struct trial *trial)
{
    /* A short timeout only where the bug is one that has to be waited out. */
    bool waits =
        trial->rule && (strstr("hangs TIMEOUT CONNECTING", trial->words) || strstr(trial->rule, "DATA-009"));

    if (trial->rule)
        run_start(
            run, trial->traits,
            ARGUMENTS(trial->file, "--only", trial->rule, "--timeout", waits ? "2" : "10", "--seed", "1"));
    else
        run_start(run, trial->traits, ARGUMENTS(SPECIMEN));
}

static bool judge(struct run *run, const struct trial *trial)
{
    run_finish(run);
    const json_t *rule = trial->rule ? run_rule(run, trial->rule) : NULL;
    bool right = trial->rule ? run->status == 1 && strcmp(text_at(rule, "status"), "failed") == 0 &&
                                   strstr(text_at(rule, "failure.seen"), trial->words)
                             : run->status == 0 && strcmp(text_at(run->report, "verdict"), "conforms") == 0;

    printf("%s %s %s (%.1f s)\n", right ? "ok   " : "WRONG", trial->rule ? trial->rule : "core",
           trial->traits, json_number_value(json_object_get(run->report, "seconds")));
    if (!right)
        printf("%s\n", run->out);
    run_free(run);
    return right;
}

static void run_trials(const struct trial *trials, size_t count, size_t at_once)
{
    struct run runs[MAX_AT_ONCE];
    const struct trial *running[MAX_AT_ONCE] = {NULL};
    size_t next = 0, active = 0, wrong = 0, done = 0;

    while (next < count || active > 0) {
        siginfo_t ended = {0};

        for (size_t i = 0; i < at_once; i++) {
            while (next < count && fnmatch(pattern, trials[next].traits, 0) != 0)
                next++;
            if (!running[i] && next < count) {
                running[i] = &trials[next++];
                start(&runs[i], running[i]);
                active++;
            }
        }
        assert_true(active == 0 || waitid(P_ALL, 0, &ended, WEXITED | WNOWAIT) == 0);
        for (size_t i = 0; i < at_once; i++) {
            if (running[i] && runs[i].pid == ended.si_pid) {
                wrong += !judge(&runs[i], running[i]);
                running[i] = NULL;
                active--;
                done++;
            }
        }
    }
    assert_true(done > 0);
    assert_int_equal(wrong, 0);
}

static void every_rule_has_a_broken_plugin(void **state)
{
    (void)state;
    for (const struct abi_rule *rule = abi_rules; rule < abi_rules + ABI_RULE_COUNT; rule++) {
        bool covered = rule->level == ABI_LEVEL_CALLER;
        for (size_t i = 0; i < COUNT(bugs); i++)
            covered = covered || strcmp(bugs[i].rule, rule->id) == 0;
        if (!covered)
            fail_msg("no broken plugin is caught by %s", rule->id);
    }
}

static void each_bug_is_caught_by_its_rule(void **state)
{
    (void)state;
    run_trials(bugs, COUNT(bugs), MAX_AT_ONCE);
}

static void unusual_plugins_pass_core(void **state)
{
    (void)state;
    run_trials(legal, COUNT(legal), 2);
}

static void rarer_plugins_pass_core(void **state)
{
    (void)state;
    run_trials(quirks, COUNT(quirks), 3);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest bug_tests[] = {cmocka_unit_test(every_rule_has_a_broken_plugin),
                                           cmocka_unit_test(each_bug_is_caught_by_its_rule)};
    const struct CMUnitTest legal_tests[] = {cmocka_unit_test(unusual_plugins_pass_core)};
    const struct CMUnitTest quirk_tests[] = {cmocka_unit_test(rarer_plugins_pass_core)};

    pattern = argc > 2 ? argv[2] : pattern;
    if (argc > 1 && strcmp(argv[1], "legal") == 0)
        return cmocka_run_group_tests(legal_tests, NULL, NULL);
    if (argc > 1 && strcmp(argv[1], "every-quirk") == 0)
        return cmocka_run_group_tests(quirk_tests, NULL, NULL);
    return cmocka_run_group_tests(bug_tests, NULL, NULL);
}
