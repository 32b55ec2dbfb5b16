/* Decides which cases run, in what order, and when one gets another attempt. */
#include <pthread.h>
#include <stdlib.h>

#include "cf_runner.h"

enum {
    MAX_GATE_REPEATS = 8,
    MAX_GATE_HANGS = 3,
    /* Once failures have used up this many timeouts, the remaining cases are not started. */
    FAILURE_TIMEOUTS = 10,
    MIN_FAILURE_BUDGET_MS = 60000,
    /* The verdict is known once a failure has been waited out, so the usual timeout drops to this. */
    BRISK_TIMEOUT_S = 3
};

struct suite {
    const struct cf_options *options;
    struct cf_remote *remote;
    struct cf_protocol_report *report;
    struct cf_survey *survey;
    struct cf_plan plan;
    const char *blocker; /* the gate that did not reach its stage */
    bool overlapping;

    pthread_mutex_t lock; /* the rest, and the report */
    uint32_t next_case;
    const char *waited_out; /* the rule whose failure was */
    int64_t *failing_ms;
    struct cf_outcome *doubts; /* by case: a failure that gets another attempt, alone */
};

static bool is_wanted(const struct cf_options *options, uint32_t index)
{
    const struct cf_case *test = &cf_cases[index];

    if (options->selected[test->rule])
        return true;
    for (uint32_t i = index + 1; i < cf_case_count && (test->flags & CF_GATE); i++) {
        if (options->selected[cf_cases[i].rule] &&
            (cf_cases[i].needs > test->needs || test->needs < CF_STAGE_INFO))
            return true;
    }
    return test->needs < CF_STAGE_INFO;
}

/* Among a rule's cases, one that passed outweighs only one that does not apply. */
static uint32_t weight(const struct cf_outcome *outcome)
{
    return outcome->verdict == CF_SKIPPED && outcome->omission == CF_INAPPLICABLE ? CF_ABANDONED
                                                                                  : outcome->verdict;
}

/* A waived failure must cost the other rules nothing. */
static bool decides_verdict(const struct suite *suite, uint32_t index, const struct cf_outcome *outcome)
{
    return cf_is_failure(outcome->verdict) && !suite->options->waivers[cf_cases[index].rule].text[0];
}

static void keep(struct suite *suite, uint32_t index, const struct cf_outcome *outcome, int64_t duration_ms)
{
    enum abi_rule_id rule = cf_cases[index].rule;
    struct cf_result *result = &suite->report->results[rule];

    pthread_mutex_lock(&suite->lock);
    suite->report->cases[index] =
        (struct cf_case_result){outcome->verdict, outcome->omission, outcome->is_retry, outcome->seen};
    if (weight(outcome) > weight(&result->outcome)) {
        result->outcome = *outcome;
        if (cf_cases[index].name[0] && cf_is_failure(outcome->verdict))
            cf_append(&result->outcome.hint, "; ", "the case was \"%s\"", cf_cases[index].name);
        cf_outcome_clean(&result->outcome);
    }
    result->duration_ms += duration_ms;
    if (decides_verdict(suite, index, outcome) && duration_ms >= suite->plan.timeout_s * 1000 &&
        !suite->waited_out)
        suite->waited_out = abi_rules[rule].id;
    if (--result->pending == 0 && !cf_interrupted() && !suite->options->verify &&
        (duration_ms > 0 || outcome->verdict != CF_SKIPPED))
        cf_print_progress(rule, result);
    pthread_mutex_unlock(&suite->lock);
}

static struct cf_outcome skipped(enum cf_omission omission, struct cf_text reason)
{
    return (struct cf_outcome){
        .verdict = CF_SKIPPED, .slot = CF_NO_SLOT, .omission = omission, .seen = reason};
}

/* How the case ends without being run, or CF_RUNNING. */
static struct cf_outcome foregone(struct suite *suite, const struct cf_case *test)
{
    const struct cf_facts *facts = &suite->plan.facts;
    int64_t budget_ms = (int64_t)suite->plan.timeout_s * 1000 * FAILURE_TIMEOUTS;

    if (facts->diagnostics_only && abi_rules[test->rule].level == ABI_LEVEL_ASKED)
        return (struct cf_outcome){.verdict = CF_FAILED,
                                   .slot = CF_NO_SLOT,
                                   .expected = {"a data plane"},
                                   .seen = {"the plugin has diagnostics only"}};
    if (facts->diagnostics_only && (test->needs > CF_STAGE_ENDPOINT || (test->flags & CF_DATA_PLANE)))
        return skipped(CF_INAPPLICABLE, cf_format("the plugin has diagnostics only"));
    if (facts->stage < test->needs)
        return skipped(CF_INAPPLICABLE, cf_format("it depends on %s",
                                                  suite->blocker ? suite->blocker : "the library's loading"));
    if ((test->flags & CF_ON_MOCK) && !facts->mocks)
        return skipped(CF_INAPPLICABLE, cf_format("it needs a plugin that uses a device of hcomm-mock run"));
    if (cf_interrupted() || (suite->remote && suite->remote->lost))
        return skipped(CF_CUT_SHORT, cf_format("the run was cut short"));
    pthread_mutex_lock(&suite->lock);
    bool spent = *suite->failing_ms > budget_ms && *suite->failing_ms > MIN_FAILURE_BUDGET_MS;
    pthread_mutex_unlock(&suite->lock);
    if (spent)
        return skipped(CF_CUT_SHORT,
                       cf_format("earlier failures took too long; fix them, or choose it with --only"));
    return (struct cf_outcome){.verdict = CF_RUNNING};
}

static bool may_run(struct suite *suite, uint32_t index)
{
    struct cf_outcome outcome = foregone(suite, &cf_cases[index]);

    if (outcome.verdict != CF_RUNNING)
        keep(suite, index, &outcome, 0);
    return outcome.verdict == CF_RUNNING;
}

static void attempt(struct suite *suite, struct cf_plan *plan, struct cf_outcome *outcome)
{
    static _Atomic uint64_t attempts;
    int64_t since_ms = cf_now_ms();

    plan->nonce = suite->plan.nonce + (++attempts << 16);
    cf_run_case(plan, suite->options->wrap, suite->remote, suite->survey, outcome);
    pthread_mutex_lock(&suite->lock);
    if (decides_verdict(suite, plan->case_index, outcome))
        *suite->failing_ms += cf_now_ms() - since_ms;
    pthread_mutex_unlock(&suite->lock);
}

static bool is_refusal(const struct cf_outcome *outcome)
{
    return outcome->verdict == CF_SKIPPED && outcome->omission == CF_REFUSED;
}

/* Tries the milder variants after a doubtful failure or a refusal. The first outcome stands unless one gets
 * further, or could not be tried. */
static void attempt_variants(struct suite *suite, struct cf_plan *plan, struct cf_outcome *outcome)
{
    struct cf_outcome next;

    plan->variant = 0;
    attempt(suite, plan, outcome);
    while (((cf_is_failure(outcome->verdict) && outcome->doubtful) || is_refusal(outcome)) &&
           !cf_interrupted() && plan->variant < cf_cases[plan->case_index].fallbacks) {
        plan->variant++;
        attempt(suite, plan, &next);
        next.is_retry = true;
        if (next.verdict == CF_PASSED && !next.note.text[0] && is_refusal(outcome))
            next.note = cf_format("passed in a milder form; at first %.800s", outcome->seen.text);
        if (next.verdict == CF_PASSED && !next.note.text[0])
            next.note = cf_format("passed in a milder form, after it first expected: %.400s; and saw: %.400s",
                                  outcome->expected.text, outcome->seen.text);
        if (next.verdict == CF_PASSED || next.verdict == CF_CANNOT_RUN ||
            (next.verdict == CF_SKIPPED && next.omission != CF_INAPPLICABLE) ||
            (cf_is_failure(next.verdict) && !next.doubtful))
            *outcome = next;
    }
}

/* The slots to leave out after this failure. One hang stands for its siblings, which would cost as much. */
static uint64_t slots_to_avoid(const struct cf_outcome *outcome)
{
    uint64_t slots = 0;

    for (uint32_t slot = 0; slot < ABI_SLOT_COUNT && outcome->slot < ABI_SLOT_COUNT; slot++) {
        uint32_t effects = abi_slots[slot].effects;
        if (slot == outcome->slot ||
            (outcome->verdict == CF_HUNG && effects != 0 && effects == abi_slots[outcome->slot].effects))
            slots |= CF_BIT(slot);
    }
    return slots;
}

/* A gate that fails in one slot may still let the others be tested. */
static void run_gate(struct suite *suite, uint32_t index)
{
    const struct cf_case *test = &cf_cases[index];
    struct cf_facts *facts = &suite->plan.facts;
    struct cf_outcome first, latest;
    int64_t since_ms = cf_now_ms();
    uint32_t hangs = 0;

    suite->plan.case_index = index;
    attempt_variants(suite, &suite->plan, &first);
    latest = first;
    for (uint32_t repeats = 0; cf_is_failure(latest.verdict); repeats++) {
        uint64_t avoided = slots_to_avoid(&latest) & ~facts->broken;

        hangs += latest.verdict == CF_HUNG;
        if (facts->stage > test->needs)
            facts->broken |= avoided;
        if (facts->stage > test->needs || test->rule != ABI_RULE_MOVES_DATA ||
            avoided < CF_BIT(ABI_CH_WRITE_NBI) || repeats == MAX_GATE_REPEATS || hangs > MAX_GATE_HANGS ||
            cf_interrupted())
            break;
        facts->broken |= avoided;
        attempt(suite, &suite->plan, &latest);
    }
    if (facts->stage <= test->needs) {
        suite->blocker = abi_rules[test->rule].id;
        suite->report->results[test->rule].blocks = true;
    }
    keep(suite, index, &first, cf_now_ms() - since_ms + 1);
}

static void run_rule(struct suite *suite, uint32_t index, const struct cf_outcome *doubt)
{
    struct cf_plan plan = suite->plan;
    struct cf_outcome outcome;
    int64_t since_ms = cf_now_ms();

    plan.case_index = index;
    pthread_mutex_lock(&suite->lock);
    const char *hurrier = suite->options->has_timeout || plan.wrapped ? NULL : suite->waited_out;
    pthread_mutex_unlock(&suite->lock);
    if (hurrier)
        plan.timeout_s = BRISK_TIMEOUT_S;
    attempt_variants(suite, &plan, &outcome);
    /* A device that is only slow would fail so too. */
    if (hurrier && (outcome.verdict == CF_HUNG || outcome.verdict == CF_FAILED) && !outcome.has_evidence &&
        cf_now_ms() - since_ms >= BRISK_TIMEOUT_S * 1000) {
        outcome = skipped(
            CF_CUT_SHORT,
            cf_format(
                "cut short by the timeout of %d s that followed the failure of %s; choose it with --only",
                BRISK_TIMEOUT_S, hurrier));
    }
    if (suite->overlapping && cf_is_failure(outcome.verdict) && outcome.doubtful) {
        suite->doubts[index] = outcome;
        return;
    }
    if (doubt)
        outcome.is_retry = true;
    if (doubt && outcome.verdict == CF_PASSED)
        outcome.note = cf_format("passed alone; beside other cases it expected: %.400s; and saw: %.400s",
                                 doubt->expected.text, doubt->seen.text);
    keep(suite, index, &outcome, cf_now_ms() - since_ms + 1);
}

static void *run_jobs(void *argument)
{
    struct suite *suite = argument;

    for (;;) {
        pthread_mutex_lock(&suite->lock);
        uint32_t index = suite->next_case++;
        pthread_mutex_unlock(&suite->lock);
        if (index >= cf_case_count)
            return NULL;
        if (!(cf_cases[index].flags & CF_GATE) && is_wanted(suite->options, index) && may_run(suite, index))
            run_rule(suite, index, NULL);
    }
}

/* Cases mostly wait, so several run at once. A plugin may not expect that: what then fails to set up is
 * tried again alone. */
static void run_rules(struct suite *suite)
{
    pthread_t threads[CF_MAX_JOBS];
    uint32_t wanted = 0, started = 0;

    for (uint32_t i = 0; i < cf_case_count; i++)
        wanted += !(cf_cases[i].flags & CF_GATE) && is_wanted(suite->options, i);
    suite->doubts = calloc(cf_case_count, sizeof(*suite->doubts));
    suite->overlapping = suite->doubts && suite->options->jobs > 1 && wanted > 1;
    while (suite->overlapping && started + 1 < suite->options->jobs &&
           pthread_create(&threads[started], NULL, run_jobs, suite) == 0)
        started++;
    run_jobs(suite);
    while (started > 0)
        pthread_join(threads[--started], NULL);
    suite->overlapping = false;
    for (uint32_t i = 0; i < cf_case_count && suite->doubts; i++) {
        if (suite->doubts[i].verdict == CF_RUNNING)
            continue;
        if (foregone(suite, &cf_cases[i]).verdict != CF_RUNNING)
            keep(suite, i, &suite->doubts[i], 1);
        else
            run_rule(suite, i, &suite->doubts[i]);
    }
    free(suite->doubts);
}

static void run_gates(struct suite *suite, bool of_library)
{
    for (uint32_t i = 0; i < cf_case_count; i++) {
        if ((cf_cases[i].flags & CF_GATE) && (cf_cases[i].needs < CF_STAGE_INFO) == of_library &&
            is_wanted(suite->options, i) && may_run(suite, i))
            run_gate(suite, i);
    }
}

/* The worker's hint is a wrapper that loads the runtime. One that loaded its plugins by itself could give
 * none. */
static void advise_on_runtime(const struct cf_options *options, struct cf_outcome *loading)
{
    if (cf_is_failure(loading->verdict) && strstr(loading->output.text, "ASan runtime does not come first")) {
        loading->verdict = CF_CANNOT_RUN;
        loading->seen = cf_format("a plugin was built with a sanitizer whose runtime must be loaded first");
        loading->hint = cf_format("env LD_PRELOAD=$(cc -print-file-name=libasan.so)%s", cf_other_preloads());
    }
    if (loading->verdict == CF_CANNOT_RUN && loading->hint.text[0])
        cf_append(&loading->seen, "; ", "run: %s",
                  cf_command_wrapped(options, loading->hint.text,
                                     sizeof(loading->seen) - strlen(loading->seen.text) - sizeof("; run: "))
                      .text);
}

void cf_survey_plugin(const struct cf_options *options, int32_t protocol, struct cf_survey *survey)
{
    struct cf_plan plan = options->plan;
    struct cf_outcome outcome;

    plan.surveys = true;
    plan.protocol = protocol;
    for (plan.case_index = 0; cf_cases[plan.case_index].rule != ABI_RULE_INFO;)
        plan.case_index++;
    cf_run_case(&plan, options->wrap, NULL, survey, &outcome);
}

void cf_examine_library(struct cf_options *options, struct cf_report *report)
{
    struct cf_protocol_report *first = &report->protocols[0];
    int64_t failing_ms = 0;
    struct suite suite = {.options = options,
                          .report = first,
                          .survey = &report->survey,
                          .plan = options->plan,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .failing_ms = &failing_ms};

    for (uint32_t i = 0; i < cf_case_count; i++)
        first->results[cf_cases[i].rule].pending += is_wanted(options, i);
    for (uint32_t rule = 0; rule < ABI_RULE_COUNT; rule++) {
        struct cf_outcome *outcome = &first->results[rule].outcome;
        outcome->slot = CF_NO_SLOT;
        if (first->results[rule].pending == 0) {
            outcome->verdict = CF_SKIPPED;
            outcome->seen = cf_format("%s", options->has_selection ? "not chosen by --only"
                                            : abi_rules[rule].level == ABI_LEVEL_STRICT ? "it needs --strict"
                                            : rule == ABI_RULE_REQUIRED                 ? "it needs --require"
                                                                        : "it needs --profile hixl");
        }
    }
    run_gates(&suite, true);
    advise_on_runtime(options, &first->results[ABI_RULE_LOADS].outcome);
    options->plan = suite.plan;
    snprintf(report->path, sizeof(report->path), "%s", suite.plan.path);
    first->protocol = suite.plan.protocol;
    first->facts = suite.plan.facts;
    report->protocol_count = 1;
}

void cf_examine_protocols(const struct cf_options *options, struct cf_remote *remote,
                          struct cf_report *report)
{
    const struct cf_facts *library = &options->plan.facts;
    int64_t failing_ms = 0;

    for (uint32_t i = 0, count = 0; i < library->protocol_count && options->plan.protocol < 0; i++) {
        bool repeated = false;
        for (uint32_t j = 0; j < i; j++)
            repeated = repeated || library->protocols[j] == library->protocols[i];
        if (repeated)
            continue;
        if (count > 0)
            report->protocols[count] = report->protocols[0];
        report->protocols[count].protocol = library->protocols[i];
        report->protocol_count = ++count;
    }
    for (uint32_t i = 0; i < report->protocol_count; i++) {
        struct suite suite = {.options = options,
                              .remote = remote,
                              .report = &report->protocols[i],
                              .survey = &report->survey,
                              .plan = options->plan,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .failing_ms = &failing_ms};

        suite.plan.protocol = suite.report->protocol;
        if (library->stage >= CF_STAGE_INFO)
            fprintf(stderr, "protocol %d\n", suite.plan.protocol);
        run_gates(&suite, false);
        run_rules(&suite);
        suite.report->facts = suite.plan.facts;
    }
}
