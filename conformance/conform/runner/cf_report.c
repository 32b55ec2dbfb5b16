/* The report for a person. */
#include <stdlib.h>

#include "abi_names.h"
#include "cf_numbers.h"
#include "cf_runner.h"

/* The operators that no reduce slot takes on a type, or "" for none. */
static struct cf_text absent_reductions(const struct cf_facts *facts, int32_t type)
{
    struct cf_text operators = {""};
    uint32_t accepted = 0;
    bool reduces = false;

    for (uint32_t slot = 0; slot < ABI_SLOT_COUNT; slot++) {
        reduces = reduces || ((abi_slots[slot].effects & ABI_REDUCES) && (facts->present & CF_BIT(slot)));
        accepted |= facts->reduces[slot][type];
    }
    for (int32_t op = 0; op < CF_OP_COUNT && reduces && cf_knows_type(type); op++) {
        if (!(accepted >> op & 1))
            cf_append(&operators, "/", "%s", abi_reduce_op_name(op));
    }
    if (operators.text[0])
        return cf_format("%s on %s", accepted ? operators.text : "reduce", abi_data_type_name(type));
    return operators;
}

bool cf_next_absent(const struct cf_facts *facts, uint32_t *cursor, struct cf_text *name)
{
    bool has_batches = facts->present & CF_BIT(ABI_CH_BATCH_TRANSFER_ON_THREAD);

    for (name->text[0] = '\0'; !name->text[0] && *cursor < CF_ROUTE_COUNT + CF_TYPE_COUNT; ++*cursor) {
        if (*cursor >= CF_ROUTE_COUNT)
            *name = absent_reductions(facts, (int32_t)(*cursor - CF_ROUTE_COUNT));
        else if ((facts->absent & CF_BIT(*cursor)) && (*cursor < CF_BATCH_ROUTE || has_batches))
            *name = cf_route_name(*cursor);
    }
    return name->text[0];
}

void cf_print_rules(bool markdown)
{
    if (markdown)
        puts("# Conformance rules\n\nThis page is the output of `hcomm-conform --list=markdown`. "
             "[hcomm-conform](conformance.md) checks\nthe core and strict rules, and those that are asked "
             "for; the `validate` layer reports the caller's.");
    for (const struct abi_rule *rule = abi_rules; rule < abi_rules + ABI_RULE_COUNT; rule++) {
        if (markdown)
            printf("\n## %s: %s\n\n%s\n\n- Level: %s\n- Source: %s\n- Fix: %s\n", rule->id, rule->title,
                   rule->requirement, abi_level_name(rule->level), rule->source, rule->fix);
        else
            printf("%-10s  %-6s  %s\n    requires: %s\n    source:   %s\n    fix:      %s\n", rule->id,
                   abi_level_name(rule->level), rule->title, rule->requirement, rule->source, rule->fix);
    }
}

void cf_print_progress(enum abi_rule_id rule, const struct cf_result *result)
{
    uint32_t verdict = result->outcome.verdict;

    fprintf(stderr, "%-5s %-10s  %s (%.2f s)\n",
            cf_is_failure(verdict)  ? "FAIL"
            : verdict == CF_PASSED  ? "ok"
            : verdict == CF_SKIPPED ? "-"
                                    : "ERROR",
            abi_rules[rule].id, abi_rules[rule].title, (double)result->duration_ms / 1000);
}

static void print_field(FILE *file, const char *label, const char *text)
{
    if (text[0])
        fprintf(file, "  %-9s %s\n", label, text);
}

/* Every case ends by destroying its channels, so the rule's own advice would be about something else. */
const char *cf_advice(enum abi_rule_id rule, const struct cf_outcome *outcome)
{
    if (outcome->verdict == CF_HUNG && outcome->slot == ABI_CH_DESTROY && rule != ABI_RULE_LONE_DESTROY)
        return "Wake the channel's threads before joining them (shutdown, not close, ends a recv), and wait "
               "for nothing from the peer.";
    return abi_rules[rule].fix;
}

void cf_print_failure(FILE *file, const struct cf_report *report, const struct cf_protocol_report *protocol,
                      enum abi_rule_id rule)
{
    const struct cf_outcome *outcome = &protocol->results[rule].outcome;

    print_field(file, "requires:", abi_rules[rule].requirement);
    print_field(file, "expected:", outcome->expected.text);
    print_field(file, "seen:", outcome->seen.text);
    print_field(file, "context:", outcome->hint.text);
    for (const char *line = outcome->output.text; *line; line += *line == '\n') {
        int length = (int)strcspn(line, "\n");
        fprintf(file, "  %-9s | %.*s\n", line == outcome->output.text ? "printed:" : "", length, line);
        line += length;
    }
    print_field(file, "source:", abi_rules[rule].source);
    print_field(file, "fix:", cf_advice(rule, outcome));
    print_field(file, "repeat:", cf_repeat_command(report, protocol, rule).text);
}

static bool has_reason(const struct cf_protocol_report *protocol, enum abi_rule_id rule, const char *reason)
{
    const struct cf_outcome *outcome = &protocol->results[rule].outcome;

    return cf_is_reported(rule) && outcome->verdict == CF_SKIPPED && strcmp(outcome->seen.text, reason) == 0;
}

/* One line for each reason. */
static void print_not_run(const struct cf_protocol_report *protocol)
{
    enum {
        MAX_NAMED = 8
    };

    for (enum abi_rule_id rule = 0; rule < ABI_RULE_COUNT; rule++) {
        const char *reason = protocol->results[rule].outcome.seen.text;
        struct cf_text ids = {""};
        uint32_t count = 0;
        bool first = has_reason(protocol, rule, reason);

        for (enum abi_rule_id other = 0; other < ABI_RULE_COUNT && first; other++) {
            if (!has_reason(protocol, other, reason))
                continue;
            first = other >= rule;
            count++;
            cf_append(&ids, ", ", "%s", abi_rules[other].id);
        }
        if (first)
            printf("Not run: %s (%s)\n", count > MAX_NAMED ? cf_format("%u rules", count).text : ids.text,
                   reason);
    }
}

/* The first rule that failed in the very same way: one bug in a common step fails dozens. */
static enum abi_rule_id first_alike(const struct cf_report *report, const struct cf_protocol_report *protocol,
                                    enum abi_rule_id rule)
{
    const struct cf_outcome *outcome = &protocol->results[rule].outcome;

    for (enum abi_rule_id earlier = 0; earlier < rule; earlier++) {
        const struct cf_outcome *other = &protocol->results[earlier].outcome;
        if (other->verdict == outcome->verdict && !cf_is_waived(report, protocol, earlier) &&
            strcmp(other->seen.text, outcome->seen.text) == 0 &&
            strcmp(other->expected.text, outcome->expected.text) == 0)
            return earlier;
    }
    return rule;
}

static void print_protocol(const struct cf_report *report, const struct cf_protocol_report *protocol)
{
    const struct cf_facts *facts = &protocol->facts;
    struct cf_tally tally = cf_count_results(report, protocol);
    struct cf_text name;
    uint32_t absent = 0;

    if (protocol->protocol >= 0)
        printf("\nProtocol %d%s%s\n", protocol->protocol, facts->device[0] ? " at " : "",
               cf_clean(facts->device, sizeof(facts->device), false).text);
    for (enum abi_rule_id rule = 0; rule < ABI_RULE_COUNT; rule++) {
        const struct cf_outcome *outcome = &protocol->results[rule].outcome;

        if (cf_is_waived(report, protocol, rule)) {
            printf("\nWaived %s: %s\n", abi_rules[rule].id, abi_rules[rule].title);
            print_field(stdout, "reason:", report->options->waivers[rule].text);
            print_field(stdout, "seen:", outcome->seen.text);
        } else if (outcome->verdict == CF_PASSED && cf_is_stale(report, rule)) {
            printf("\nStale waiver: %s passes; remove its line from %s\n", abi_rules[rule].id,
                   cf_clean(report->options->expect, PATH_MAX, false).text);
        } else if (cf_is_failure(outcome->verdict)) {
            printf("\nFAIL %s: %s\n", abi_rules[rule].id, abi_rules[rule].title);
            if (report->options->waivers[rule].text[0])
                print_field(stdout, "waiver:",
                            "it does not count, since the later rules cannot run without this one");
            if (first_alike(report, protocol, rule) == rule)
                cf_print_failure(stdout, report, protocol, rule);
            else
                printf("  in the same way as %s\n", abi_rules[first_alike(report, protocol, rule)].id);
        } else if (outcome->verdict == CF_CANNOT_RUN) {
            printf("\nCould not run %s: %s\n", abi_rules[rule].id, outcome->seen.text);
            tool_complain("%s", outcome->seen.text);
            if (outcome->output.text[0])
                fprintf(stderr, "%s\n", outcome->output.text);
        }
    }
    if (tally.failed + tally.errors + tally.waived + tally.stale > 0)
        putchar('\n');
    for (enum abi_rule_id rule = 0; rule < ABI_RULE_COUNT; rule++) {
        if (protocol->results[rule].outcome.note.text[0])
            printf("Note on %s: %s\n", abi_rules[rule].id, protocol->results[rule].outcome.note.text);
    }
    for (uint32_t cursor = 0; cf_next_absent(facts, &cursor, &name);)
        printf("%s%s", absent++ ? ", " : "Absent: ", name.text);
    if (absent > 0)
        putchar('\n');
    print_not_run(protocol);
    for (uint32_t i = 0; i < cf_case_count; i++) {
        if (protocol->cases[i].verdict == CF_SKIPPED &&
            protocol->results[cf_cases[i].rule].outcome.verdict != CF_SKIPPED)
            printf("Not run: \"%s\" of %s (%s)\n", cf_cases[i].name, abi_rules[cf_cases[i].rule].id,
                   protocol->cases[i].seen.text);
    }
    printf("%u passed, %u failed, ", tally.passed, tally.failed);
    if (tally.waived > 0)
        printf("%u waived, ", tally.waived);
    printf("%u not run\n", tally.not_run + tally.errors);
}

static void print_host(const char *label, const struct cf_host *host)
{
    printf("%-8s %s, %s%s\n", label, cf_clean(host->name, sizeof(host->name), false).text,
           cf_clean(host->kernel, sizeof(host->kernel), false).text,
           host->on_mock ? ", on mock hardware" : ", with its real devices");
}

static void print_environment(const struct cf_report *report)
{
    const char *libraries = report->survey.libraries;
    struct cf_text option;
    char path[PATH_MAX];
    bool is_default;

    printf("Date:    %s\nCommand: %s\n", cf_date(report).text, cf_command_line(report).text);
    print_host("Host:", &report->host);
    if (report->peer_host.kernel[0])
        print_host("Peer:", &report->peer_host);
    if (cf_fabric_path())
        printf("Fabric:  %s %s\n", report->fabric_digest, cf_clean(cf_fabric_path(), PATH_MAX, false).text);
    else if (report->host.on_mock)
        puts("Fabric:  the default");
    for (uint32_t cursor = 0; cf_next_option(report, &cursor, &option, &is_default);)
        printf("Option:  %s%s\n", option.text, is_default ? " (default)" : "");
    for (uint32_t i = 0; i < CF_MAX_LIBRARIES && cf_next_line(&libraries, path); i++)
        printf("Library: %s %s\n", report->library_digests[i], cf_clean(path, sizeof(path), false).text);
}

void cf_print_report(const struct cf_report *report)
{
    const struct cf_plan *plan = &report->options->plan;
    const char *level = plan->strict ? "strict" : "core";

    if (plan->facts.name[0])
        printf("Plugin:  %s\n", cf_clean(plan->facts.name, sizeof(plan->facts.name), false).text);
    if (report->path[0] || plan->facts.built_in)
        printf("File:    %s\n", report->path[0] ? cf_clean(report->path, PATH_MAX, false).text : "built in");
    if (report->sha256[0])
        printf("SHA-256: %s\n", report->sha256);
    if (report->peer_sha256[0] && strcmp(report->sha256, report->peer_sha256) != 0)
        printf("Peer's:  %s, another file\n", report->peer_sha256);
    printf("Suite:   hcomm-conform %s, level %s, seed %lu, %.1f s\n", HCOMM_NIC_VERSION_STRING, level,
           plan->seed, (double)report->duration_ms / 1000);
    print_environment(report);
    for (uint32_t i = 0; i < report->protocol_count; i++)
        print_protocol(report, &report->protocols[i]);
    if (report->regressions)
        printf("\n%s since %s%s\n",
               json_array_size(report->regressions) > 0 ? "Regressions" : "Nothing has regressed",
               cf_clean(report->options->compare, PATH_MAX, false).text,
               json_array_size(report->regressions) > 0 ? ":" : "");
    for (size_t i = 0; i < json_array_size(report->regressions); i++)
        printf("  %s\n", json_string_value(json_array_get(report->regressions, i)));
    char *closing = cf_closing_line(report);
    printf("\n%s\n", closing);
    free(closing);
}
