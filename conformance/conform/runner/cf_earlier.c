/* SPDX-License-Identifier: Apache-2.0 */
/* Earlier reports, of any released format: for --compare and --verify. */
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

#include "cf_runner.h"
#include "tool_json.h"
#include "tool_text.h"

enum {
    MAX_DEPTH = 16,
    MAX_ITEMS = 4096
};

#define STATUSES TOOL_WORDS("passed", "failed", "error", "not_run", "waived")

/* ---- Reading ---- */

/* Past the JSON value at `at`, and the punctuation after it. */
static const char *skip_value(const char *at, const char *end)
{
    json_error_t error;
    json_t *value = json_loadb(at, (size_t)(end - at), JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &error);

    at = value ? at + error.position : end;
    json_decref(value);
    while (at < end && strchr(" \t\r\n,:", *at))
        at++;
    return at;
}

/* The value that a path such as "protocols[0].rules" names, or else the one that should hold it. */
static const char *locate(const char *at, const char *end, const char *path)
{
    while (*path && at < end) {
        size_t length = strcspn(path + 1, ".[") + 1;
        const char *key = path + (*path == '.'), *item = at + 1;
        size_t key_length = (size_t)(path + length - key);

        while (item < end && strchr(" \t\r\n", *item))
            item++;
        for (long skipped = *path == '[' ? strtol(path + 1, NULL, 10) : 0; skipped > 0; skipped--)
            item = skip_value(item, end);
        for (bool found = *path == '['; !found && item < end;) {
            found = (size_t)(end - item) > key_length + 1 && memcmp(item + 1, key, key_length) == 0 &&
                    item[key_length + 1] == '"';
            item = found ? skip_value(item, end) : skip_value(skip_value(item, end), end);
        }
        if (item >= end)
            break;
        at = item;
        path += length;
    }
    return at;
}

/* `error` starts with the path, if it is not about the whole. */
static uint32_t line_of(const char *bytes, size_t size, const char *error)
{
    struct tool_text text = {bytes, size, NULL};
    size_t length = strcspn(error, ": ");
    uint32_t line = 1;

    if (!tool_text_decode(&text)) {
        const char *top = memchr(text.bytes, '{', text.size);
        const char *found = top && error[length] == ':' ? locate(top, text.bytes + text.size,
                                                                 cf_format("%.*s", (int)length, error).text)
                                                        : top;
        for (const char *at = text.bytes; found && at < found; at++)
            line += *at == '\n';
    }
    free(text.owned);
    return line;
}

static void check_entry(struct tool_node entry, const char *name_key)
{
    tool_string(tool_required(entry, name_key), NULL);
    tool_choice(tool_required(entry, "status"), STATUSES, 0);
}

static void check_protocol(struct tool_node protocol)
{
    struct tool_node absent = tool_required(protocol, "absent"), rules = tool_required(protocol, "rules");

    tool_uint(tool_member(protocol, "protocol"), 0, INT32_MAX, 0);
    for (size_t i = 0, count = tool_length(absent, MAX_ITEMS); i < count; i++)
        tool_string(tool_item(absent, i), NULL);
    for (size_t i = 0, count = tool_length(rules, MAX_ITEMS); i < count; i++) {
        struct tool_node cases = tool_member(tool_item(rules, i), "cases");

        check_entry(tool_item(rules, i), "id");
        for (size_t j = 0, case_count = tool_length(cases, MAX_ITEMS); j < case_count; j++)
            check_entry(tool_item(cases, j), "name");
    }
}

static void check_report(struct tool_node top)
{
    struct tool_node version = tool_required(top, "format_version");
    uint64_t number = tool_uint(version, 1, UINT32_MAX, 1);

    if (number > CF_REPORT_VERSION)
        tool_fail(version, "format %lu is newer than this suite's, %d; use the suite that wrote it", number,
                  CF_REPORT_VERSION);
    tool_string(tool_required(top, "verdict"), NULL);
    tool_string(tool_member(tool_required(top, "plugin"), "sha256"), NULL);
    struct tool_node protocols = tool_required(top, "protocols");
    size_t count = tool_length(protocols, HCOMM_NIC_PLUGIN_MAX_PROTOCOLS);
    if (count == 0)
        tool_expected(protocols, "a list of at least one protocol");
    for (size_t i = 0; i < count; i++)
        check_protocol(tool_item(protocols, i));
    if (number < 2)
        return;
    struct tool_node libraries = tool_required(tool_required(top, "environment"), "libraries");
    count = tool_length(libraries, MAX_ITEMS);
    for (size_t i = 0; i < count; i++) {
        tool_string(tool_required(tool_item(libraries, i), "file"), NULL);
        tool_string(tool_member(tool_item(libraries, i), "sha256"), NULL);
    }
}

json_t *cf_parse_report(const char *path, const char *bytes, size_t size)
{
    struct tool_document document = {.max_depth = MAX_DEPTH, .smallest = "a report that --json wrote"};

    if (tool_json_parse(&document, bytes, size))
        check_report(tool_top(&document));
    if (!document.error[0])
        return document.root;
    if (strncmp(document.error, "line ", strlen("line ")) == 0)
        tool_complain("%s: %s", path, document.error);
    else
        tool_complain("%s: line %u: %s", path, line_of(bytes, size, document.error), document.error);
    json_decref(document.root);
    return NULL;
}

static const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

static const json_t *find(const json_t *array, const char *key, const char *value)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        if (strcmp(text_of(json_array_get(array, i), key), value) == 0)
            return json_array_get(array, i);
    }
    return NULL;
}

/* ---- Comparing ---- */

static void regress(struct cf_report *report, int32_t protocol, struct cf_text what)
{
    what = cf_format("protocol %d: %s", protocol, what.text);
    json_array_append_new(report->regressions,
                          json_string(cf_clean(what.text, sizeof(what.text), false).text));
}

static bool had_failed(const json_t *entry)
{
    return strcasecmp(text_of(entry, "status"), "failed") == 0 ||
           strcasecmp(text_of(entry, "status"), "waived") == 0;
}

static bool had_run(const json_t *entry)
{
    return had_failed(entry) || strcasecmp(text_of(entry, "status"), "passed") == 0;
}

static bool has_run(uint32_t verdict)
{
    return verdict == CF_PASSED || cf_is_failure(verdict);
}

static void compare_rule(struct cf_report *report, const struct cf_protocol_report *protocol,
                         enum abi_rule_id rule, const json_t *old)
{
    const struct cf_outcome *outcome = &protocol->results[rule].outcome;
    const char *id = abi_rules[rule].id;

    if (cf_is_failure(outcome->verdict) && !had_failed(old) && !cf_is_waived(report, protocol, rule))
        regress(report, protocol->protocol, cf_format("%s is a new failure", id));
    if (!has_run(outcome->verdict) && had_run(old))
        regress(report, protocol->protocol, cf_format("%s is no longer run: %s", id, outcome->seen.text));
    for (uint32_t i = 0; i < cf_case_count && has_run(outcome->verdict); i++) {
        if (cf_cases[i].rule == rule && !has_run(protocol->cases[i].verdict) &&
            had_run(find(json_object_get(old, "cases"), "name", cf_cases[i].name)))
            regress(report, protocol->protocol,
                    cf_format("%s is no longer run for \"%s\": %s", id, cf_cases[i].name,
                              protocol->cases[i].seen.text));
    }
}

/* For "SUM/MAX on INT8", whether `old` names those operators or all, on that type. */
static bool covers(const char *old, const char *name)
{
    const char *type = strstr(name, " on "), *old_type = strstr(old, " on ");

    if (!type || !old_type || strcmp(type, old_type) != 0)
        return strcmp(old, name) == 0;
    for (; name < type && strncmp(old, "reduce ", strlen("reduce ")) != 0; name += strcspn(name, "/ ") + 1) {
        if (!memmem(old, (size_t)(old_type - old), name, strcspn(name, "/ ")))
            return false;
    }
    return true;
}

static bool lists(const json_t *absent, const char *name)
{
    for (size_t i = 0; i < json_array_size(absent); i++) {
        const char *old = json_string_value(json_array_get(absent, i));
        if (old && covers(old, name))
            return true;
    }
    return false;
}

/* Batch entries and reductions are listed only where there is a slot for them. */
static bool was_absent(const json_t *absent, const char *name)
{
    if (strncmp(name, "batch entry ", strlen("batch entry ")) == 0 && lists(absent, "batchTransferOnThread"))
        return true;
    if (strstr(name, " on ") && lists(absent, "writeReduceOnThread") && lists(absent, "readReduceOnThread") &&
        lists(absent, "writeReduceWithNotifyOnThread"))
        return true;
    return lists(absent, name);
}

static void compare_protocol(struct cf_report *report, const struct cf_protocol_report *protocol,
                             const json_t *old)
{
    const json_t *rules = json_object_get(old, "rules");
    bool knew_slots = had_run(find(rules, "id", abi_rules[ABI_RULE_MOVES_DATA].id));
    struct cf_text name;

    for (enum abi_rule_id rule = 0; rule < ABI_RULE_COUNT; rule++)
        compare_rule(report, protocol, rule, find(rules, "id", abi_rules[rule].id));
    for (uint32_t cursor = 0; knew_slots && cf_next_absent(&protocol->facts, &cursor, &name);) {
        if (!was_absent(json_object_get(old, "absent"), name.text))
            regress(report, protocol->protocol, cf_format("%s is now absent", name.text));
    }
}

/* -1 if the library never said. */
static int32_t protocol_of(const json_t *old)
{
    double number;

    return tool_as_whole_number(json_object_get(old, "protocol"), &number) ? (int32_t)number : -1;
}

void cf_compare(struct cf_report *report, const json_t *earlier)
{
    const json_t *olds = json_object_get(earlier, "protocols");
    bool matched[HCOMM_NIC_PLUGIN_MAX_PROTOCOLS] = {false};

    report->regressions = json_array();
    for (uint32_t i = 0; i < report->protocol_count; i++) {
        const json_t *old = NULL;

        for (size_t j = 0; j < json_array_size(olds); j++) {
            if (protocol_of(json_array_get(olds, j)) == report->protocols[i].protocol) {
                old = json_array_get(olds, j);
                matched[j] = true;
            }
        }
        compare_protocol(report, &report->protocols[i], old);
    }
    for (size_t j = 0; j < json_array_size(olds); j++) {
        if (!matched[j] && protocol_of(json_array_get(olds, j)) >= 0)
            regress(report, protocol_of(json_array_get(olds, j)), cf_format("it is no longer tested"));
    }
}

/* ---- Verifying ---- */

static struct cf_text shown(const char *text)
{
    return cf_clean(text[0] ? text : "none", PATH_MAX, false);
}

bool cf_is_same_file(const struct cf_report *report, const json_t *earlier)
{
    const json_t *plugin = json_object_get(earlier, "plugin");
    bool same = strcmp(text_of(plugin, "sha256"), report->sha256) == 0 &&
                (report->sha256[0] || !text_of(plugin, "file")[0]);

    if (!same)
        printf("The report is not for this file: it names SHA-256 %s, and the file has %s.\n",
               shown(text_of(plugin, "sha256")).text, shown(report->sha256).text);
    return same;
}

/* Whether the loader now gives the plugin a library with that digest. Where it lies does not matter. */
static bool is_loaded(const struct cf_report *report, const char *digest)
{
    for (uint32_t i = 0; i < CF_MAX_LIBRARIES && digest[0]; i++) {
        if (strcmp(report->library_digests[i], digest) == 0)
            return true;
    }
    return false;
}

/* One that the plugin opens only with a device, or for a channel, is looked for where it was. */
static bool is_unchanged(const struct cf_report *report, const json_t *library)
{
    const char *path = text_of(library, "file"), *digest = text_of(library, "sha256");
    char now[CF_DIGEST_BYTES] = "";
    struct stat status;

    if (is_loaded(report, digest))
        return true;
    if ((strstr(path, "/hcomm_mock/") && !report->host.on_mock) || stat(path, &status) != 0 ||
        !S_ISREG(status.st_mode))
        return false;
    cf_hash_file(path, now);
    return digest[0] && strcmp(now, digest) == 0;
}

bool cf_has_same_libraries(const struct cf_report *report, const json_t *earlier)
{
    const json_t *libraries = json_object_get(json_object_get(earlier, "environment"), "libraries");
    const char *cursor = report->survey.libraries;
    char path[PATH_MAX];
    bool same = true;

    if (libraries && json_array_size(libraries) > 0 && report->options->plan.facts.stage < CF_STAGE_INFO) {
        printf("The plugin does not load here: %s\n",
               report->protocols[0].results[ABI_RULE_LOADS].outcome.seen.text);
        same = false;
    }
    for (size_t i = 0; i < json_array_size(libraries); i++) {
        if (!is_unchanged(report, json_array_get(libraries, i))) {
            printf("Changed, gone or no longer used: %s\n",
                   shown(text_of(json_array_get(libraries, i), "file")).text);
            same = false;
        }
    }
    for (uint32_t i = 0; libraries && i < CF_MAX_LIBRARIES && cf_next_line(&cursor, path); i++) {
        if (!report->library_digests[i][0] || !find(libraries, "sha256", report->library_digests[i])) {
            printf("Loaded here, and not in the report: %s\n", shown(path).text);
            same = false;
        }
    }
    if (!same)
        puts("The report is for this file, but not for these libraries.");
    else
        printf("The report is for this file%s. Its verdict is %s.\n",
               libraries ? " and these libraries"
                         : "; as one of format 1, it names no libraries, so none were checked",
               shown(text_of(earlier, "verdict")).text);
    return same;
}
