/* The reports for programs: JSON and JUnit XML. */
#include <jansson.h>
#include <stdlib.h>

#include "cf_runner.h"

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

static json_t *json_cases(const struct cf_protocol_report *protocol, enum abi_rule_id id)
{
    json_t *cases = json_array();

    for (uint32_t i = 0; i < cf_case_count; i++) {
        const struct cf_case_result *result = &protocol->cases[i];

        if (cf_cases[i].rule == id && cf_cases[i].name[0] && result->verdict != CF_RUNNING)
            cases = with(cases, NULL,
                         json_pack("{ss ss so}", "name", cf_cases[i].name, "status",
                                   cf_status_name(result->verdict), "seen", FIELD(result->seen.text)));
    }
    return cases;
}

static json_t *json_result(const struct cf_report *report, const struct cf_protocol_report *protocol,
                           enum abi_rule_id id)
{
    const struct abi_rule *rule = &abi_rules[id];
    const struct cf_result *result = &protocol->results[id];
    const struct cf_outcome *outcome = &result->outcome;
    json_t *made = json_pack("{ss ss ss ss sf}", "id", rule->id, "level", abi_level_name(rule->level),
                             "title", rule->title, "status",
                             cf_is_waived(report, protocol, id) ? "waived" : cf_status_name(outcome->verdict),
                             "seconds", (double)result->duration_ms / 1000);

    json_t *cases = json_cases(protocol, id);
    if (!cases || json_array_size(cases) > 0)
        made = with(made, "cases", cases);
    else
        json_decref(cases);
    if (report->options->waivers[id].text[0])
        made = with(made, "waiver",
                    json_pack("{so sb}", "reason", FIELD(report->options->waivers[id].text), "stale",
                              cf_is_stale(report, id)));
    if (outcome->note.text[0])
        made = with(made, "note", FIELD(outcome->note.text));
    if (cf_is_failure(outcome->verdict))
        return with(made, "failure", json_failure(report, protocol, id));
    return outcome->verdict == CF_PASSED ? made : with(made, "reason", FIELD(outcome->seen.text));
}

static json_t *json_protocol(const struct cf_report *report, const struct cf_protocol_report *protocol)
{
    json_t *absent = json_array(), *rules = json_array();
    struct cf_tally tally = cf_count_results(report, protocol);
    struct cf_text name;

    for (uint32_t cursor = 0; cf_next_absent(&protocol->facts, &cursor, &name);)
        absent = with(absent, NULL, json_string(name.text));
    for (enum abi_rule_id rule = 0; rule < ABI_RULE_COUNT; rule++) {
        if (cf_is_reported(rule))
            rules = with(rules, NULL, json_result(report, protocol, rule));
    }
    return json_pack("{so so si si si si si so so}", "protocol",
                     protocol->protocol >= 0 ? json_integer(protocol->protocol) : json_null(), "device",
                     FIELD(protocol->facts.device), "passed", (int)tally.passed, "failed", (int)tally.failed,
                     "waived", (int)tally.waived, "errors", (int)tally.errors, "not_run", (int)tally.not_run,
                     "absent", absent, "rules", rules);
}

static json_t *json_host(const struct cf_host *host)
{
    if (!host->kernel[0])
        return json_null();
    return json_pack("{so so sb}", "name", FIELD(host->name), "kernel", FIELD(host->kernel), "mock",
                     host->on_mock != 0);
}

static json_t *json_options(const struct cf_report *report)
{
    json_t *options = json_array();
    struct cf_text option;
    bool is_default;

    for (uint32_t cursor = 0; cf_next_option(report, &cursor, &option, &is_default);) {
        size_t length = strcspn(option.text, "=");
        options = with(
            options, NULL,
            json_pack("{so ss sb}", "name", text_or_null(option.text, length), "value",
                      cf_clean(option.text + length + (option.text[length] != '\0'), PATH_MAX, false).text,
                      "default", is_default));
    }
    return options;
}

static json_t *json_environment(const struct cf_report *report)
{
    const struct cf_options *options = report->options;
    json_t *fields = json_array(), *libraries = json_array(), *untested = json_array();
    const char *cursor = report->survey.libraries, *fabric = cf_fabric_path();
    char path[PATH_MAX];

    for (uint32_t i = 0; i < options->plan.settings.count && options->fields[i]; i++)
        fields = with(fields, NULL, text_or_null(options->fields[i], PATH_MAX));
    for (uint32_t i = 0; i < CF_MAX_LIBRARIES && cf_next_line(&cursor, path); i++)
        libraries =
            with(libraries, NULL,
                 json_pack("{so so}", "file", FIELD(path), "sha256", FIELD(report->library_digests[i])));
    for (uint32_t i = 0; i < options->plan.facts.protocol_count; i++) {
        if (cf_is_untested(report, i))
            untested = with(untested, NULL, json_integer(options->plan.facts.protocols[i]));
    }
    return json_pack("{ss ss so so so so sb so so so}", "date", cf_date(report).text, "command",
                     cf_command_line(report).text, "set", fields, "options", json_options(report), "host",
                     json_host(&report->host), "peer", json_host(&report->peer_host), "mock",
                     report->host.on_mock || report->peer_host.on_mock, "fabric",
                     fabric ? json_pack("{so so}", "file", text_or_null(fabric, PATH_MAX), "sha256",
                                        FIELD(report->fabric_digest))
                            : json_null(),
                     "untested_protocols", untested, "libraries", libraries);
}

bool cf_write_json(FILE *file, const struct cf_report *report)
{
    const struct cf_plan *plan = &report->options->plan;
    json_t *protocols = json_array();

    for (uint32_t i = 0; i < report->protocol_count; i++)
        protocols = with(protocols, NULL, json_protocol(report, &report->protocols[i]));
    char *closing = cf_closing_line(report);
    json_t *root = json_pack(
        "{si ss ss ss so sO? ss sI sf s{so so so so} so so}", "format_version", CF_REPORT_VERSION,
        "suite_version", HCOMM_NIC_VERSION_STRING, "verdict", cf_verdict_name(report), "summary", closing,
        "qualifications", cf_qualifications(report), "regressions", report->regressions, "level",
        plan->strict ? "strict" : "core", "seed", (json_int_t)plan->seed, "seconds",
        (double)report->duration_ms / 1000, "plugin", "name", FIELD(plan->facts.name), "file",
        FIELD(report->path), "sha256", FIELD(report->sha256), "peer_sha256", FIELD(report->peer_sha256),
        "environment", json_environment(report), "protocols", protocols);
    free(closing);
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

/* CI merges cases of one class and name, so a run on the mock has a class of its own. */
static void open_test(FILE *file, const struct cf_report *report, const char *class, const char *name,
                      int64_t duration_ms)
{
    fprintf(file, "    <testcase classname=\"%s%s\" name=\"", class, report->host.on_mock ? ".mock" : "");
    put_xml(file, name);
    fprintf(file, "\" time=\"%.3f\"", (double)duration_ms / 1000);
}

static void open_result(FILE *file, const char *element, const char *message)
{
    fprintf(file, ">\n      <%s message=\"", element);
    put_xml(file, cf_clean(message, sizeof(struct cf_text), false).text);
    fputs("\">", file);
}

static bool put_test(FILE *file, const struct cf_report *report, const struct cf_protocol_report *protocol,
                     enum abi_rule_id rule)
{
    const struct cf_result *result = &protocol->results[rule];
    uint32_t verdict = result->outcome.verdict;
    bool waived = cf_is_waived(report, protocol, rule),
         stale = verdict == CF_PASSED && cf_is_stale(report, rule);
    const char *element = waived || verdict == CF_SKIPPED   ? "skipped"
                          : stale || cf_is_failure(verdict) ? "failure"
                                                            : "error";

    open_test(file, report, cf_format("protocol_%d", protocol->protocol).text,
              cf_format("%s %s", abi_rules[rule].id, abi_rules[rule].title).text, result->duration_ms);
    if (verdict == CF_PASSED && !stale)
        return fputs("/>\n", file) != EOF;
    open_result(file, element,
                stale    ? "the rule passes, so its waiver is stale"
                : waived ? cf_format("waived: %s", report->options->waivers[rule].text).text
                         : result->outcome.seen.text);
    if (cf_is_failure(verdict) && !put_failure(file, report, protocol, rule))
        return false;
    return fprintf(file, "</%s>\n    </testcase>\n", element) > 0;
}

static void put_regressions(FILE *file, const struct cf_report *report)
{
    size_t count = json_array_size(report->regressions);

    if (count == 0)
        return;
    fprintf(file,
            "  <testsuite name=\"regressions\" tests=\"%zu\" failures=\"%zu\" errors=\"0\" skipped=\"0\">\n",
            count, count);
    for (size_t i = 0; i < count; i++) {
        const char *text = json_string_value(json_array_get(report->regressions, i));

        open_test(file, report, "regressions", text, 0);
        open_result(file, "failure", text);
        fputs("</failure>\n    </testcase>\n", file);
    }
    fputs("  </testsuite>\n", file);
}

static void put_environment(FILE *file, const struct cf_report *report)
{
    json_t *qualifications = cf_qualifications(report);

    put_property(file, "date", cf_date(report).text);
    put_property(file, "command", cf_command_line(report).text);
    put_property(file, "host", report->host.name);
    put_property(file, "kernel", report->host.kernel);
    put_property(file, "mock", report->host.on_mock ? "true" : "false");
    for (size_t i = 0; i < json_array_size(qualifications); i++)
        put_property(file, "qualification", json_string_value(json_array_get(qualifications, i)));
    json_decref(qualifications);
}

bool cf_write_junit(FILE *file, const struct cf_report *report)
{
    const struct cf_plan *plan = &report->options->plan;

    fprintf(file,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"hcomm-conform\" time=\"%.3f\">\n",
            (double)report->duration_ms / 1000);
    for (const struct cf_protocol_report *protocol = report->protocols;
         protocol < report->protocols + report->protocol_count; protocol++) {
        struct cf_tally tally = cf_count_results(report, protocol);
        struct cf_text name;

        fprintf(
            file,
            "  <testsuite name=\"protocol %d\" tests=\"%u\" failures=\"%u\" errors=\"%u\" skipped=\"%u\">\n"
            "    <properties>\n",
            protocol->protocol, tally.passed + tally.failed + tally.errors + tally.not_run + tally.waived,
            tally.failed + tally.stale, tally.errors, tally.not_run + tally.waived);
        put_property(file, "plugin", plan->facts.name);
        put_property(file, "file", report->path);
        put_property(file, "sha256", report->sha256);
        put_property(file, "suite_version", HCOMM_NIC_VERSION_STRING);
        put_property(file, "level", plan->strict ? "strict" : "core");
        put_property(file, "seed", cf_format("%lu", plan->seed).text);
        put_property(file, "device", protocol->facts.device);
        put_property(file, "verdict", cf_verdict_name(report));
        put_environment(file, report);
        for (uint32_t cursor = 0; cf_next_absent(&protocol->facts, &cursor, &name);)
            put_property(file, "absent", name.text);
        fputs("    </properties>\n", file);
        for (enum abi_rule_id rule = 0; rule < ABI_RULE_COUNT; rule++) {
            if (cf_is_reported(rule) && !put_test(file, report, protocol, rule))
                return false;
        }
        fputs("  </testsuite>\n", file);
    }
    put_regressions(file, report);
    return fputs("</testsuites>\n", file) != EOF;
}
