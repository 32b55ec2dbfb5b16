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
    const char *file, *option;
};

static const struct trial bugs[] = {
#define QUIRK(trait)
#define BUG(trait, rule, words) {#trait, rule, words, SPECIMEN, NULL},
#define LEGAL(trait, rule, words) {#trait, rule, words, SPECIMEN, NULL},
#include "traits.def"
    {"", "LOAD-001", "undefined symbol", SAMPLE("stub_undefined"), NULL},
    {"", "LOAD-002", "HcommNicPluginCreateChannel", SAMPLE("stub_lacking"), NULL},
    {"", "LOAD-005", "stub_helper", SAMPLE("stub_exporting"), NULL},
    {"", "LOAD-006", "libhcomm_nic.so", SAMPLE("stub_linked"), NULL},
    {"", "MEM-001", "descLen 0", SAMPLE("stub"), NULL},
    {"NO_READS", "REQ-001", "no working read, reduce", SPECIMEN, "--require=write,read,reduce"},
    {"DIAGNOSTICS_ONLY", "REQ-001", "diagnostics only", SPECIMEN, "--require=write"},
    {"NO_LISTEN_PORT", "HIXL-001", "getListenPort", SPECIMEN, NULL},
    {"", "HIXL-002", "it changed", SPECIMEN, NULL},
    {"VIRTUAL_ADDRESSES", "HIXL-003", "PARA", SPECIMEN, NULL},
    {"HOLDS_UNTIL_FENCE", "HIXL-004", "wrong bytes", SPECIMEN, "--timeout=2"},
#ifdef HAS_MOCK
    {"KEEPS_DOMAIN", "EP-001", "[misuse]", VERBS_SPECIMEN, NULL},
    {"SENDS_TO_OWN_GID", "MULTI-001", "", VERBS_SPECIMEN, "--timeout=2"},
    {"KEYS_BY_ADDRESS", "MULTI-002", "NETWORK", VERBS_SPECIMEN, "--timeout=2"},
    {"IGNORES_STATUS", "FAULT-001", "wrong bytes", VERBS_SPECIMEN, NULL},
    {"STATUS_DROPS_ERRORS", "FAULT-001", "wrong bytes", VERBS_SPECIMEN, NULL},
    {"TAKES_LOSS_FOR_SUCCESS", "FAULT-002", "wrong bytes", VERBS_SPECIMEN, NULL},
    {"FLUSH_IS_SIGNAL", "FAULT-003", "it returned 0", VERBS_SPECIMEN, NULL},
    {"IGNORES_EVENTS", "FAULT-003", "hangs", VERBS_SPECIMEN, NULL},
    {"USES_OWN_MTU", "DEVICE-001", "NETWORK", VERBS_SPECIMEN, NULL},
    {"DRAINS_AFTER_DESTROY", "DEVICE-002", "hangs", VERBS_SPECIMEN, NULL},
    {"SIGNALS_ON_FIRST_QUEUE", "DEVICE-003", "", VERBS_SPECIMEN, NULL},
#endif
};

/* Between them, these have everything that the design says the core level tolerates. */
static const struct trial legal[] = {
    {.traits =
         "UPSTREAM_SLOTS,ARRIVAL_ORDER,AGAIN_UNTIL_FENCE,FIXED_REGIONS,NEEDS_ALL_MEMS,STATUS_BLOCKS,"
         "IGNORES_NAME,WILDCARD,ANY_PEER,STRAY_FAILS,DEATH_UNNOTICED,NO_EXTENSIONS,IGNORES_SIGPIPE,PRINTS",
     .option = "--only=" QUICK_CORE_RULES},
    {.traits = "REORDERS,BINARY_NOTIFIES,VIRTUAL_ADDRESSES,CREATE_BLOCKS,ZERO_WAITS_FOR_EVER,FEW_REDUCTIONS,"
               "FEW_NOTIFIES,FEW_REGIONS,CACHES,LONG_TABLES,NO_NAME,NO_LISTEN_PORT,TRUSTS_POINTERS,ONE_"
               "WAITER,REFUSES_OVERLAP,REFUSES_EMPTY,REFUSES_HUGE,INHERITABLE",
     .option = "--only=" QUICK_CORE_RULES},
};

static const struct trial quirks[] = {
    {.traits = "NO_NOTIFIES,NO_STATUS,IGNORES_HANDLES,ONE_PEER,ONE_ADDRESS"},
    {.traits = "NO_READS,LISTEN_PORT_ONLY,PORT_0_REFUSED,SETS_VARIABLE,KEEPS_A_FILE",
     .option = "--only=" QUICK_CORE_RULES},
    {.traits = "NO_WRITES,DESTROY_FENCES,TRUSTS_INDEX,LENGTH_WRAPS,TRUSTS_DESCRIPTOR,TRUSTS_PEER",
     .option = "--only=" QUICK_CORE_RULES},
    {.traits = "ONLY_WRITE_WITH_NOTIFY,ARRIVAL_ORDER"},
    {.traits = "SHORT_CHANNEL_TABLE,QUEUES_EARLY,UNKNOWN_OPERATOR_ADDS",
     .option = "--only=" QUICK_CORE_RULES},
    {.traits = "HOLDS_UNTIL_FENCE,AGAIN_UNTIL_FENCE,ARRIVAL_ORDER", .option = "--only=" QUICK_CORE_RULES},
    {.traits = "SIGNALS_OVERTAKE,BINARY_NOTIFIES", .option = "--only=" QUICK_CORE_RULES},
    {.traits = "NEEDS_TARGET_STATUS", .option = "--only=" QUICK_CORE_RULES},
    {.traits = "NEEDS_TARGET_FENCE", .option = "--only=" QUICK_CORE_RULES},
    {.traits = "NEEDS_TARGET_WAIT,ARRIVAL_ORDER", .option = "--only=" QUICK_CORE_RULES},
    {.traits = "SLOW", .option = "--only=" QUICK_CORE_RULES},
#ifdef HAS_MOCK
    {.traits = "NONE", .file = VERBS_SPECIMEN, .option = "--only=" QUICK_CORE_RULES},
#endif
};

static const char *pattern = "*";

static void start(struct run *run, const struct trial *trial)
{
    /* A short timeout only where the bug is one that has to be waited out. */
    bool waits =
        trial->rule && (strstr("hangs TIMEOUT CONNECTING", trial->words) || strstr(trial->rule, "DATA-009"));

    if (trial->rule)
        run_start(run, trial->traits,
                  ARGUMENTS(trial->file, "--only", trial->rule, "--timeout", waits ? "2" : "10", "--seed",
                            "1", trial->option));
    else
        run_start(run, trial->traits, ARGUMENTS(trial->file ? trial->file : SPECIMEN, trial->option));
}

static bool judge(struct run *run, const struct trial *trial)
{
    run_finish(run);
    const json_t *rule = trial->rule ? run_rule(run, trial->rule) : NULL;
    bool right = trial->rule
                     ? run->status == 1 && strcmp(text_at(rule, "status"), "failed") == 0 &&
                           strstr(text_at(rule, "failure.seen"), trial->words)
                     : run->status == 0 && strcmp(text_at(run->report, "verdict"),
                                                  trial->option ? "selection_passed" : "conforms") == 0;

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
#ifndef HAS_MOCK
        covered = covered || strstr(rule->id, "FAULT-") || strstr(rule->id, "DEVICE-");
#endif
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
