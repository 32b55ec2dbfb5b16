/* Reports as text and as JSON. All that a plugin wrote is untrusted text. */
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "abi_names.h"
#include "abi_slots.h"
#include "info.h"
#include "kit_base.h"
#include "kit_text.h"
#include "tool_json.h"

enum {
    MAX_NAMES = 32
};

struct names {
    const char *items[MAX_NAMES];
    size_t count;
};

struct claim {
    int32_t protocol;
    const struct info_report *report;
};

static void put_text(const char *text)
{
    for (const char *at = text; *at != '\0';) {
        const size_t length = kit_printable_bytes(at, SIZE_MAX);
        if (length > 0)
            fwrite(at, 1, length, stdout);
        else
            putchar('?');
        at += length > 0 ? length : 1;
    }
}

static const char *flag_name(int32_t bit)
{
    static const char *const names[] = {"data_plane", "strict", "cross_host"};
    return bit < 3 ? names[bit] : "unknown";
}

static const char *slot_name(int32_t bit)
{
    return bit < ABI_CHANNEL_SLOT_COUNT ? abi_slots[ABI_CH_INIT + bit].name : "unknown";
}

static struct names names_of(uint64_t bits, const char *(*name)(int32_t))
{
    struct names names = {0};
    for (int32_t bit = 0; bit < MAX_NAMES; bit++) {
        if ((bits >> bit & 1) != 0 && strcmp(name(bit), "unknown") != 0)
            names.items[names.count++] = name(bit);
    }
    return names;
}

static struct names extensions_of(const struct info_findings *found)
{
    struct names names = {0};
    if (found->has_caps)
        names.items[names.count++] = "caps";
    if (found->has_diag)
        names.items[names.count++] = "diag";
    return names;
}

/* Steps through the served protocols in rising order, from a claim of -1. */
static bool next_claim(const struct info_report *reports, size_t count, struct claim *claim)
{
    struct claim next = {0};

    for (size_t r = 0; r < count; r++) {
        for (uint32_t i = 0; reports[r].found.accepted && i < reports[r].found.protocol_count; i++) {
            const int32_t protocol = reports[r].found.protocols[i];
            if (protocol > claim->protocol && (next.report == NULL || protocol <= next.protocol))
                next = (struct claim){protocol, &reports[r]};
        }
    }
    *claim = next;
    return next.report != NULL;
}

static void text_line(const char *label, const char *text)
{
    if (*text == '\0')
        return;
    printf("  %-12s", label);
    put_text(text);
    putchar('\n');
}

static void text_names(const char *label, struct names names)
{
    if (names.count == 0)
        return;
    printf("  %-11s", label);
    for (size_t i = 0; i < names.count; i++)
        printf(" %s", names.items[i]);
    putchar('\n');
}

static void text_caps(const struct info_findings *found)
{
    char line[1024];

    text_names("declares", names_of(found->flags, flag_name));
    if (found->channel_slots == HCOMM_NIC_ALL_CHANNEL_SLOTS)
        text_line("slots", "all");
    else
        text_names("slots", names_of(found->channel_slots, slot_name));
    text_names("reduce", names_of(found->reduce_ops, abi_reduce_op_name));
    text_names("types", names_of(found->reduce_types, abi_data_type_name));
    if (found->device_count == 0)
        text_line("device", "none found");
    for (uint32_t i = 0; i < found->device_count; i++) {
        const HcommNicDeviceInfo *device = &found->devices[i].device;
        char mtu[24] = "";
        char rate[40] = "";
        if (device->mtuBytes != 0)
            snprintf(mtu, sizeof mtu, ", MTU %u", device->mtuBytes);
        if (device->rateMbps != 0)
            snprintf(rate, sizeof rate, ", %" PRIu64 " Mb/s", device->rateMbps);
        snprintf(line, sizeof line, "%s %s (protocol %d, %s%s%s)", device->name,
                 kit_address_spell(&device->addr).text, found->devices[i].protocol,
                 device->up ? "up" : "down", mtu, rate);
        text_line("device", line);
    }
    for (uint32_t i = 0; i < found->option_count; i++) {
        const struct info_option *option = &found->options[i];
        const bool set = option->value[0] != '\0';
        snprintf(line, sizeof line, "%s=%s%s: %s", option->name, set ? option->value : option->default_value,
                 set ? " (set)" : "", option->help);
        text_line("option", line);
    }
}

static void text_report(const struct info_report *report)
{
    const struct info_findings *found = &report->found;

    put_text(report->path != NULL ? report->path : "(built in)");
    printf(": %s\n", found->accepted ? "accepted" : "REFUSED");
    if (report->path != NULL)
        text_line("found in", report->origin);
    if (!found->accepted)
        text_line("reason", found->reason.text);
    text_line("name", found->name);
    text_line("version", found->version);
    text_line("about", found->description);
    for (uint32_t i = 0; i < found->protocol_count; i++)
        printf("%s %d%s", i == 0 ? "  protocols  " : "", found->protocols[i],
               i + 1 == found->protocol_count ? "\n" : "");
    text_names("extensions", extensions_of(found));
    if (found->has_caps)
        text_caps(found);
    if (found->has_endpoint_table)
        text_line("tables", found->has_channel_table ? "the endpoint's and the channel's are valid"
                                                     : "the endpoint's is valid");
    for (uint32_t i = 0; i < found->warning_count; i++)
        text_line("warning", found->warnings[i].text);
}

static void text_findings(const struct fw_finding *findings, enum fw_finding_kind kind, const char *label)
{
    for (const struct fw_finding *finding = findings; finding != NULL; finding = finding->next) {
        if (finding->kind != kind)
            continue;
        printf("%-14s", label);
        put_text(finding->name);
        fputs(finding->reason.text[0] != '\0' ? ": " : "", stdout);
        put_text(finding->reason.text);
        putchar('\n');
    }
}

void info_print_text(const struct info_report *reports, size_t count, const struct fw_finding *findings)
{
    for (size_t i = 0; i < count; i++) {
        text_report(&reports[i]);
        if (findings != NULL)
            putchar('\n');
    }
    if (findings == NULL)
        return;
    text_findings(findings, FW_FOLDER, "Searched");
    text_findings(findings, FW_NEAR_MISS, "Passed over");
    text_findings(findings, FW_IGNORED_VARIABLE, "Ignored");
    puts("\nProtocol  Served by");
    for (struct claim claim = {.protocol = -1}; next_claim(reports, count, &claim);) {
        printf("%8d  ", claim.protocol);
        put_text(claim.report->found.name);
        fputs(" (", stdout);
        put_text(claim.report->path != NULL ? claim.report->path : "built in");
        puts(")");
    }
}

/* NULL is null. A byte beyond ASCII that is part of no printable character becomes U+FFFD. */
static json_t *json_text(const char *text)
{
    static const char replacement[] = "\xef\xbf\xbd";

    if (text == NULL)
        return json_null();
    char *clean = tool_allocate_or_exit(strlen(text) * strlen(replacement) + 1);
    char *end = clean;
    for (const char *at = text; *at != '\0';) {
        const size_t length = (unsigned char)*at < 0x80 ? 1 : kit_printable_bytes(at, SIZE_MAX);
        end = length > 0 ? mempcpy(end, at, length) : stpcpy(end, replacement);
        at += length > 0 ? length : 1;
    }
    json_t *string = json_stringn(clean, (size_t)(end - clean));
    free(clean);
    return string;
}

static json_t *json_names(struct names names)
{
    json_t *list = json_array();
    for (size_t i = 0; i < names.count; i++)
        json_array_append_new(list, json_string(names.items[i]));
    return list;
}

static json_t *json_device(const struct info_device *found)
{
    const HcommNicDeviceInfo *device = &found->device;
    return json_pack("{so ss si sb sI sI}", "name", json_text(device->name), "address",
                     kit_address_spell(&device->addr).text, "protocol", found->protocol, "up",
                     device->up != 0, "mtu_bytes", (json_int_t)device->mtuBytes, "rate_mbps",
                     (json_int_t)device->rateMbps);
}

static json_t *json_option(const struct info_option *option)
{
    json_t *object = json_pack(
        "{so so so so}", "name", json_text(option->name), "default", json_text(option->default_value),
        "value", json_text(option->value[0] != '\0' ? option->value : NULL), "help", json_text(option->help));
    if (option->is_integer) {
        json_object_set_new(object, "min", json_integer(option->min));
        json_object_set_new(object, "max", json_integer(option->max));
    }
    return object;
}

static json_t *json_caps(const struct info_findings *found)
{
    json_t *devices = json_array();
    json_t *options = json_array();

    for (uint32_t i = 0; i < found->device_count; i++)
        json_array_append_new(devices, json_device(&found->devices[i]));
    for (uint32_t i = 0; i < found->option_count; i++)
        json_array_append_new(options, json_option(&found->options[i]));
    return json_pack("{so so so so so so sI so so}", "description", json_text(found->description), "version",
                     json_text(found->version), "flags", json_names(names_of(found->flags, flag_name)),
                     "slots", json_names(names_of(found->channel_slots, slot_name)), "reduce_ops",
                     json_names(names_of(found->reduce_ops, abi_reduce_op_name)), "reduce_types",
                     json_names(names_of(found->reduce_types, abi_data_type_name)), "max_notify_num",
                     (json_int_t)found->max_notify_num, "devices", devices, "options", options);
}

static json_t *json_report(const struct info_report *report)
{
    const struct info_findings *found = &report->found;
    json_t *protocols = json_array();
    json_t *warnings = json_array();

    for (uint32_t i = 0; i < found->protocol_count; i++)
        json_array_append_new(protocols, json_integer(found->protocols[i]));
    for (uint32_t i = 0; i < found->warning_count; i++)
        json_array_append_new(warnings, json_text(found->warnings[i].text));
    return json_pack("{so ss sb so so so so so so}", "path", json_text(report->path), "origin",
                     report->origin, "accepted", found->accepted, "reason",
                     json_text(found->accepted ? NULL : found->reason.text), "name",
                     json_text(found->protocol_count > 0 ? found->name : NULL), "protocols", protocols,
                     "extensions", json_names(extensions_of(found)), "warnings", warnings, "caps",
                     found->has_caps ? json_caps(found) : json_null());
}

static json_t *json_findings(const struct fw_finding *findings, enum fw_finding_kind kind, const char *key)
{
    json_t *list = json_array();

    for (const struct fw_finding *finding = findings; finding != NULL; finding = finding->next) {
        const char *reason = finding->reason.text[0] != '\0' ? finding->reason.text : NULL;
        if (finding->kind == kind)
            json_array_append_new(
                list, json_pack("{so so}", key, json_text(finding->name), "reason", json_text(reason)));
    }
    return list;
}

void info_print_json(const struct info_report *reports, size_t count, const struct fw_finding *findings)
{
    tool_exit_without_memory("hcomm-info", INFO_CANNOT_RUN);
    json_t *plugins = json_array();
    json_t *protocols = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(plugins, json_report(&reports[i]));
    for (struct claim claim = {.protocol = -1}; next_claim(reports, count, &claim);)
        json_array_append_new(protocols, json_pack("{si so so}", "protocol", claim.protocol, "name",
                                                   json_text(claim.report->found.name), "path",
                                                   json_text(claim.report->path)));
    json_t *all = json_pack("{so so so so so}", "plugins", plugins, "protocols", protocols, "folders",
                            json_findings(findings, FW_FOLDER, "path"), "near_misses",
                            json_findings(findings, FW_NEAR_MISS, "path"), "ignored_variables",
                            json_findings(findings, FW_IGNORED_VARIABLE, "name"));
    json_dumpf(all, stdout, JSON_COMPACT);
    putchar('\n');
    json_decref(all);
}
