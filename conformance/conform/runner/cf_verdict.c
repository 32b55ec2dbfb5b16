/* SPDX-License-Identifier: Apache-2.0 */
/* The verdict, and all that it did not see. */
#include <stdlib.h>

#include "cf_runner.h"
#include "tool_json.h"

const char *cf_status_name(uint32_t verdict)
{
    if (cf_is_failure(verdict))
        return "failed";
    return verdict == CF_PASSED ? "passed" : verdict == CF_SKIPPED ? "not_run" : "error";
}

bool cf_is_reported(enum abi_rule_id rule)
{
    return abi_rules[rule].level != ABI_LEVEL_CALLER;
}

/* A gate that kept the other rules from running cannot be waived. */
bool cf_is_waived(const struct cf_report *report, const struct cf_protocol_report *protocol,
                  enum abi_rule_id rule)
{
    const struct cf_result *result = &protocol->results[rule];

    return report->options->waivers[rule].text[0] && cf_is_failure(result->outcome.verdict) &&
           !result->blocks;
}

bool cf_is_stale(const struct cf_report *report, enum abi_rule_id rule)
{
    bool passed = false;

    for (uint32_t i = 0; i < report->protocol_count && report->options->waivers[rule].text[0]; i++) {
        uint32_t verdict = report->protocols[i].results[rule].outcome.verdict;
        if (cf_is_failure(verdict))
            return false;
        passed = passed || verdict == CF_PASSED;
    }
    return passed;
}

struct cf_tally cf_count_results(const struct cf_report *report, const struct cf_protocol_report *protocol)
{
    struct cf_tally tally = {0};

    for (enum abi_rule_id rule = 0; rule < ABI_RULE_COUNT; rule++) {
        uint32_t verdict = protocol->results[rule].outcome.verdict;
        if (cf_is_reported(rule))
            ++*(cf_is_waived(report, protocol, rule) ? &tally.waived
                : cf_is_failure(verdict)             ? &tally.failed
                : verdict == CF_PASSED               ? &tally.passed
                : verdict == CF_SKIPPED              ? &tally.not_run
                                                     : &tally.errors);
        tally.stale += verdict == CF_PASSED && cf_is_stale(report, rule);
    }
    return tally;
}

enum verdict {
    CONFORMS,
    DIAGNOSTICS_ONLY,
    WITH_WAIVERS,
    SELECTION_PASSED,
    REGRESSED,
    COULD_NOT_RUN,
    STALE_WAIVER,
    FAILS
};

static enum verdict judge_protocol(const struct cf_report *report, const struct cf_protocol_report *protocol)
{
    struct cf_tally tally = cf_count_results(report, protocol);
    enum abi_rule_id essential = protocol->facts.diagnostics_only ? ABI_RULE_DIAG : ABI_RULE_MOVES_DATA;
    bool selects = report->options->has_selection;

    if (tally.failed > 0)
        return FAILS;
    if (tally.stale > 0)
        return STALE_WAIVER;
    if (tally.errors > 0 || (!selects && protocol->results[essential].outcome.verdict != CF_PASSED &&
                             !cf_is_waived(report, protocol, essential)))
        return COULD_NOT_RUN;
    return selects                            ? SELECTION_PASSED
           : tally.waived > 0                 ? WITH_WAIVERS
           : protocol->facts.diagnostics_only ? DIAGNOSTICS_ONLY
                                              : CONFORMS;
}

static enum verdict judge(const struct cf_report *report)
{
    enum verdict worst = json_array_size(report->regressions) > 0 ? REGRESSED : CONFORMS;

    for (uint32_t i = 0; i < report->protocol_count; i++) {
        enum verdict verdict = judge_protocol(report, &report->protocols[i]);
        worst = verdict > worst ? verdict : worst;
    }
    return worst;
}

int cf_exit_status(const struct cf_report *report)
{
    enum verdict verdict = judge(report);

    return verdict == COULD_NOT_RUN ? CF_EXIT_MISUSE : verdict >= REGRESSED ? CF_EXIT_BAD : CF_EXIT_GOOD;
}

const char *cf_verdict_name(const struct cf_report *report)
{
    static const char *const names[] = {"conforms",
                                        "conforms_diagnostics_only",
                                        "conforms_with_waivers",
                                        "selection_passed",
                                        "regressed",
                                        "could_not_run",
                                        "fails",
                                        "fails"};

    return names[judge(report)];
}

static void qualify(json_t *list, const char *lead, const char *text)
{
    struct cf_text whole = cf_format("%s%s", lead, text);

    whole = cf_clean(whole.text, sizeof(whole.text), false);
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (strcmp(json_string_value(json_array_get(list, i)), whole.text) == 0)
            return;
    }
    if (text[0])
        json_array_append_new(list, json_string(whole.text));
}

static bool has_run(const struct cf_protocol_report *protocol, enum abi_rule_id rule)
{
    uint32_t verdict = protocol->results[rule].outcome.verdict;

    return verdict == CF_PASSED || cf_is_failure(verdict);
}

static void qualify_setting(const struct cf_report *report, json_t *list)
{
    const struct cf_options *options = report->options;
    struct cf_text fields = {""}, untested = {""};

    if (report->host.on_mock || report->peer_host.on_mock)
        qualify(list, "", "it ran on mock hardware, not on a device");
    if (!options->peer)
        qualify(list, "", "both ends were on one host");
    if (report->peer_sha256[0] && strcmp(report->sha256, report->peer_sha256) != 0)
        qualify(list, "", "the peer ran another file");
    for (uint32_t i = 0; i < options->plan.settings.count && options->fields[i]; i++)
        cf_append(&fields, ", ", "%s", options->fields[i]);
    qualify(list, "fields were set: ", fields.text);
    for (uint32_t i = 0; i < options->plan.facts.protocol_count; i++) {
        if (cf_is_untested(report, i))
            cf_append(&untested, ", ", "%d", options->plan.facts.protocols[i]);
    }
    qualify(list, "protocols claimed and not tested: ", untested.text);
}

/* By "the plugin refuses a second peer", without the call that said so. */
static void qualify_refusals(const struct cf_protocol_report *protocol, json_t *list)
{
    for (const struct cf_case_result *result = protocol->cases; result < protocol->cases + cf_case_count;
         result++) {
        if (result->verdict == CF_SKIPPED && result->omission == CF_REFUSED)
            qualify(list, "",
                    cf_format("%.*s", (int)strcspn(result->seen.text, ":"), result->seen.text).text);
    }
}

static void qualify_rules(const struct cf_report *report, const struct cf_protocol_report *protocol,
                          json_t *list)
{
    struct cf_text waived = {""}, stale = {""}, cut = {""}, unrun = {""}, partial = {""}, retried = {""};

    for (enum abi_rule_id rule = 0; rule < ABI_RULE_COUNT; rule++) {
        const struct cf_outcome *outcome = &protocol->results[rule].outcome;
        struct cf_text *kind = cf_is_waived(report, protocol, rule) ? &waived
                               : cf_is_stale(report, rule)          ? &stale
                                                                    : NULL;

        if (outcome->verdict == CF_SKIPPED && report->options->selected[rule] &&
            protocol->facts.stage == CF_STAGE_DATA)
            kind = outcome->omission == CF_CUT_SHORT ? &cut : &unrun;
        for (uint32_t i = 0; i < cf_case_count && !kind && outcome->verdict == CF_PASSED; i++) {
            if (cf_cases[i].rule == rule && protocol->cases[i].verdict == CF_SKIPPED)
                kind = &partial;
            else if (cf_cases[i].rule == rule && protocol->cases[i].is_retry)
                kind = &retried;
        }
        if (kind)
            cf_append(kind, ", ", "%s", abi_rules[rule].id);
    }
    qualify(list, "failed and waived: ", waived.text);
    qualify(list, "stale waivers: ", stale.text);
    qualify(list, "cut short for time: ", cut.text);
    qualify(list, "not run: ", unrun.text);
    qualify(list, "run in part: ", partial.text);
    qualify(list, "passed only alone or in a milder form: ", retried.text);
}

json_t *cf_qualifications(const struct cf_report *report)
{
    json_t *list = json_array();

    qualify_setting(report, list);
    for (const struct cf_protocol_report *protocol = report->protocols;
         protocol < report->protocols + report->protocol_count; protocol++) {
        struct cf_text name;
        uint32_t absent = 0;

        if (!has_run(protocol, ABI_RULE_FAILED_COMPLETIONS) && !has_run(protocol, ABI_RULE_PORT_FLAPS) &&
            !has_run(protocol, ABI_RULE_FATAL_EVENTS))
            qualify(list, "",
                    has_run(protocol, ABI_RULE_UNEQUAL_MTUS)
                        ? "error handling was not tested"
                        : "error handling was not tested, nor were unequal devices");
        qualify_refusals(protocol, list);
        qualify_rules(report, protocol, list);
        for (uint32_t cursor = 0; cf_next_absent(&protocol->facts, &cursor, &name);)
            absent++;
        if (absent > 0)
            qualify(list, "slots or operations absent: ", cf_format("%u", absent).text);
    }
    if (json_array_size(report->regressions) > 0)
        qualify(list, "regressions: ", cf_format("%zu", json_array_size(report->regressions)).text);
    return list;
}

/* An option, or --only, may have chosen a rule beyond the level. */
static bool fails_level(const struct cf_report *report)
{
    enum abi_level level = report->options->plan.strict ? ABI_LEVEL_STRICT : ABI_LEVEL_CORE;

    for (const struct cf_protocol_report *protocol = report->protocols;
         protocol < report->protocols + report->protocol_count; protocol++) {
        for (enum abi_rule_id rule = 0; rule < ABI_RULE_COUNT; rule++) {
            if (abi_rules[rule].level <= level && cf_is_failure(protocol->results[rule].outcome.verdict))
                return true;
        }
    }
    return false;
}

static struct cf_text sentence(const struct cf_report *report)
{
    const char *level = report->options->plan.strict ? "strict" : "core";

    switch (judge(report)) {
    case CONFORMS:
        return cf_format("The plugin conforms at the %s level", level);
    case DIAGNOSTICS_ONLY:
        return cf_format("The plugin conforms at the %s level as a diagnostics-only plugin: it moves no data",
                         level);
    case WITH_WAIVERS:
        return cf_format("The plugin conforms only with waivers at the %s level", level);
    case SELECTION_PASSED:
        return cf_format("No chosen rule failed%s. Only a run without --only gives a verdict",
                         report->options->expect ? " without a waiver" : "");
    case REGRESSED:
        return cf_format("The plugin has regressed since the earlier report");
    case COULD_NOT_RUN:
        return cf_format("No verdict: the suite could not run");
    case STALE_WAIVER:
        return cf_format("The run fails, since a waived rule passes: remove its waiver");
    default:
        return cf_format(fails_level(report)
                             ? "The plugin does not conform at the %s level"
                             : "The plugin does not conform to what was asked beyond the %s level",
                         level);
    }
}

char *cf_closing_line(const struct cf_report *report)
{
    json_t *list = cf_qualifications(report);
    size_t size = (json_array_size(list) + 1) * (sizeof(struct cf_text) + 2);
    char *line = tool_allocate_or_exit(size), *end = stpcpy(line, sentence(report).text);

    for (size_t i = 0; i < json_array_size(list); i++)
        end = stpcpy(stpcpy(end, "; "), json_string_value(json_array_get(list, i)));
    stpcpy(end, ".");
    json_decref(list);
    return line;
}
