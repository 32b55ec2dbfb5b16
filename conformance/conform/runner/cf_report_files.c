/* The reports for programs: JSON and JUnit XML. */
#include <jansson.h>
#include <stdlib.h>

#include "cf_runner.h"

enum {
    FORMAT_VERSION = 1
};

static json_t *text_or_null(const char *text, size_t size)
{
    return text[0] ? json_string(cf_clean(text, size, false).text) : json_null();
}

#define FIELD(array) text_or_null(array, sizeof(array))

/* Takes both over. If either is NULL, or memory runs out, so is the result: a report is whole or absent. */
static json_t *with(json_t *parent, const char *key, json_t *value)
{
    if ((key ? json_object_set_new(parent, key, value) : json_array_append_new(parent, value)) == 0)
        return parent;
    json_decref(parent);
    return NULL;
}

static json_t *json_failure(const struct cf_report *report, const struct cf_protocol_report *protocol,
                            enum abi_rule_id id)
{
    const struct cf_outcome *outcome = &protocol->results[id].outcome;
    const char *kind = outcome->verdict == CF_HUNG     ? "hang"
                       : outcome->verdict == CF_FAILED ? "wrong"
                       : outcome->signal               ? "crash"
                                                       : "exit";

    return json_pack("{ss ss so so so so so ss ss ss ss ss}", "kind", kind, "end",
                     outcome->side ? "server" : "client", "slot", FIELD(outcome->call.text), "signal",
                     outcome->signal ? json_integer(outcome->signal) : json_null(), "expected",
                     FIELD(outcome->expected.text), "seen", FIELD(outcome->seen.text), "context",
                     FIELD(outcome->hint.text), "printed", outcome->output.text, "requires",
                     abi_rules[id].requirement, "source", abi_rules[id].source, "fix", cf_advice(id, outcome),
                     "repeat", cf_repeat_command(report, protocol, id).text);
}

static json_t *json_result(const struct cf_report *report, const struct cf_protocol_report *protocol,
                           enum abi_rule_id id)
{
    const struct abi_rule *rule = &abi_rules[id];
    const struct cf_result *result = &protocol->results[id];
    const struct cf_outcome *outcome = &result->outcome;
    json_t *made = json_pack("{ss ss ss ss sf}", "id", rule->id, "level", abi_level_name(rule->level),
                             "title", rule->title, "status", cf_status_name(outcome->verdict), "seconds",
                             (double)result->duration_ms / 1000);

    if (outcome->note.text[0])
        made = with(made, "note", FIELD(outcome->note.text));
    if (cf_is_failure(outcome->verdict))
        return with(made, "failure", json_failure(report, protocol, id));
    return outcome->verdict == CF_PASSED ? made : with(made, "reason", FIELD(outcome->seen.text));
}

static json_t *json_protocol(const struct cf_report *report, const struct cf_protocol_report *protocol)
{
    json_t *absent = json_array(), *rules = json_array();
    struct cf_tally tally = cf_count_results(protocol);
    struct cf_text name;

    for (uint32_t cursor = 0; cf_next_absent(&protocol->facts, &cursor, &name);)
        absent = with(absent, NULL, json_string(name.text));
    for (enum abi_rule_id rule = 0; rule < ABI_RULE_COUNT; rule++) {
        if (cf_is_reported(rule))
            rules = with(rules, NULL, json_result(report, protocol, rule));
    }
    return json_pack("{so so si si si si so so}", "protocol",
                     protocol->protocol >= 0 ? json_integer(protocol->protocol) : json_null(), "device",
                     FIELD(protocol->facts.device), "passed", (int)tally.passed, "failed", (int)tally.failed,
                     "errors", (int)tally.errors, "not_run", (int)tally.not_run, "absent", absent, "rules",
                     rules);
}

bool cf_write_json(FILE *file, const struct cf_report *report)
{
    const struct cf_plan *plan = &report->options->plan;
    json_t *protocols = json_array();

    for (uint32_t i = 0; i < report->protocol_count; i++)
        protocols = with(protocols, NULL, json_protocol(report, &report->protocols[i]));
    json_t *root =
        json_pack("{si ss ss ss sI sf s{so so so so} so}", "format_version", FORMAT_VERSION, "suite_version",
                  HCOMM_NIC_VERSION_STRING, "verdict", cf_verdict_name(report), "level",
                  plan->strict ? "strict" : "core", "seed", (json_int_t)plan->seed, "seconds",
                  (double)report->duration_ms / 1000, "plugin", "name", FIELD(plan->facts.name), "file",
                  FIELD(report->path), "sha256", FIELD(report->sha256), "peer_sha256",
                  FIELD(report->peer_sha256), "protocols", protocols);
    bool written = root && json_dumpf(root, file, JSON_INDENT(2) | JSON_REAL_PRECISION(9)) == 0;
    json_decref(root);
    return written && fputc('\n', file) != EOF;
}

/* The text has been cleaned, so markup is all that is left to escape. */
static void put_xml(FILE *file, const char *text)
{
    for (; *text; text++) {
        if (strchr("<>&\"'", *text))
            fprintf(file, "&#%d;", *text);
        else
            fputc(*text, file);
    }
}

static void put_property(FILE *file, const char *name, const char *value)
{
    fprintf(file, "      <property name=\"%s\" value=\"", name);
    put_xml(file, cf_clean(value, PATH_MAX, false).text);
    fputs("\"/>\n", file);
}

static bool put_failure(FILE *file, const struct cf_report *report, const struct cf_protocol_report *protocol,
                        enum abi_rule_id rule)
{
    char *details = NULL;
    size_t details_bytes;
    FILE *memory = open_memstream(&details, &details_bytes);

    if (!memory)
        return false;
    cf_print_failure(memory, report, protocol, rule);
    bool whole = !ferror(memory);
    whole = fclose(memory) == 0 && whole && details;
    if (whole)
        put_xml(file, details);
    free(details);
    return whole;
}

static bool put_test(FILE *file, const struct cf_report *report, const struct cf_protocol_report *protocol,
                     enum abi_rule_id rule)
{
    const struct cf_result *result = &protocol->results[rule];
    uint32_t verdict = result->outcome.verdict;
    const char *element = cf_is_failure(verdict) ? "failure" : verdict == CF_SKIPPED ? "skipped" : "error";

    fprintf(file, "    <testcase classname=\"protocol_%d\" name=\"%s ", protocol->protocol,
            abi_rules[rule].id);
    put_xml(file, abi_rules[rule].title);
    fprintf(file, "\" time=\"%.3f\"%s>\n", (double)result->duration_ms / 1000,
            verdict == CF_PASSED ? "/" : "");
    if (verdict == CF_PASSED)
        return true;
    fprintf(file, "      <%s message=\"", element);
    put_xml(file, result->outcome.seen.text);
    fputs("\">", file);
    if (cf_is_failure(verdict) && !put_failure(file, report, protocol, rule))
        return false;
    return fprintf(file, "</%s>\n    </testcase>\n", element) > 0;
}

bool cf_write_junit(FILE *file, const struct cf_report *report)
{
    const struct cf_plan *plan = &report->options->plan;

    fprintf(file,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"hcomm-conform\" time=\"%.3f\">\n",
            (double)report->duration_ms / 1000);
    for (const struct cf_protocol_report *protocol = report->protocols;
         protocol < report->protocols + report->protocol_count; protocol++) {
        struct cf_tally tally = cf_count_results(protocol);
        struct cf_text name;

        fprintf(
            file,
            "  <testsuite name=\"protocol %d\" tests=\"%u\" failures=\"%u\" errors=\"%u\" skipped=\"%u\">\n"
            "    <properties>\n",
            protocol->protocol, tally.passed + tally.failed + tally.errors + tally.not_run, tally.failed,
            tally.errors, tally.not_run);
        put_property(file, "plugin", plan->facts.name);
        put_property(file, "file", report->path);
        put_property(file, "sha256", report->sha256);
        put_property(file, "suite_version", HCOMM_NIC_VERSION_STRING);
        put_property(file, "level", plan->strict ? "strict" : "core");
        put_property(file, "seed", cf_format("%lu", plan->seed).text);
        put_property(file, "device", protocol->facts.device);
        put_property(file, "verdict", cf_verdict_name(report));
        for (uint32_t cursor = 0; cf_next_absent(&protocol->facts, &cursor, &name);)
            put_property(file, "absent", name.text);
        fputs("    </properties>\n", file);
        for (enum abi_rule_id rule = 0; rule < ABI_RULE_COUNT; rule++) {
            if (cf_is_reported(rule) && !put_test(file, report, protocol, rule))
                return false;
        }
        fputs("  </testsuite>\n", file);
    }
    return fputs("</testsuites>\n", file) != EOF;
}
