/* Reports as text and as JSON. All that a plugin wrote is untrusted text. */
#include <inttypes.h>
#include <stdio.h>

#include "abi_names.h"
#include "abi_slots.h"
#include "info.h"
#include "kit_address.h"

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

/* The length of the well-formed, printable UTF-8 character at `at`, or 0. */
static size_t character_bytes(const unsigned char *at)
{
    const size_t length = at[0] < 0x80 ? 1 : at[0] < 0xc2 ? 0 : at[0] < 0xe0 ? 2 : at[0] < 0xf0 ? 3 : 4;
    uint32_t code = length > 1 ? at[0] & (0xffU >> (length + 1)) : at[0];

    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3fU);
    }
    const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
    const bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
    return overlong || control || at[0] > 0xf4 || code > 0x10ffff || (code >= 0xd800 && code < 0xe000)
               ? 0
               : length;
}

static void put_text(const char *text, bool json)
{
    for (const unsigned char *at = (const unsigned char *)text; *at != '\0';) {
        const size_t length = character_bytes(at);
        if (json && (*at == '"' || *at == '\\'))
            putchar('\\');
        if (length > 0)
            fwrite(at, 1, length, stdout);
        else if (json)
            printf("\\u%04x", *at < 0x80 ? *at : 0xfffdU);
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

/* In the form that --addr takes. */
static struct kit_address_text address_of(const CommAddr *comm)
{
    struct kit_address_text out = {"eid:"};
    struct kit_address address;

    if (comm->type == COMM_ADDR_TYPE_EID) {
        for (size_t i = 0; i < sizeof comm->eid; i++)
            snprintf(out.text + 4 + 2 * i, 3, "%02x", comm->eid[i]);
    } else if (kit_address_from_comm(comm, &address)) {
        out = kit_address_format(&address);
    } else {
        snprintf(out.text, sizeof out.text, "id:%u", comm->id);
    }
    return out;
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
    put_text(text, false);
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
                 address_of(&device->addr).text, found->devices[i].protocol, device->up ? "up" : "down", mtu,
                 rate);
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

    put_text(report->path != NULL ? report->path : "(built in)", false);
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

void info_print_text(const struct info_report *reports, size_t count, bool with_protocols)
{
    for (size_t i = 0; i < count; i++) {
        text_report(&reports[i]);
        if (with_protocols)
            putchar('\n');
    }
    if (!with_protocols)
        return;
    puts("Protocol  Served by");
    for (struct claim claim = {.protocol = -1}; next_claim(reports, count, &claim);) {
        printf("%8d  ", claim.protocol);
        put_text(claim.report->found.name, false);
        fputs(" (", stdout);
        put_text(claim.report->path != NULL ? claim.report->path : "built in", false);
        puts(")");
    }
}

/* `before` is the JSON up to the value. NULL is null. */
static void json_text(const char *before, const char *text)
{
    printf("%s%s", before, text != NULL ? "\"" : "null");
    if (text != NULL) {
        put_text(text, true);
        putchar('"');
    }
}

static void json_names(const char *before, struct names names)
{
    printf("%s[", before);
    for (size_t i = 0; i < names.count; i++)
        json_text(i > 0 ? "," : "", names.items[i]);
    putchar(']');
}

static void json_caps(const struct info_findings *found)
{
    json_text("{\"description\":", found->description);
    json_text(",\"version\":", found->version);
    json_names(",\"flags\":", names_of(found->flags, flag_name));
    json_names(",\"slots\":", names_of(found->channel_slots, slot_name));
    json_names(",\"reduce_ops\":", names_of(found->reduce_ops, abi_reduce_op_name));
    json_names(",\"reduce_types\":", names_of(found->reduce_types, abi_data_type_name));
    printf(",\"max_notify_num\":%u,\"devices\":[", found->max_notify_num);
    for (uint32_t i = 0; i < found->device_count; i++) {
        const HcommNicDeviceInfo *device = &found->devices[i].device;
        json_text(i > 0 ? ",{\"name\":" : "{\"name\":", device->name);
        json_text(",\"address\":", address_of(&device->addr).text);
        printf(",\"protocol\":%d,\"up\":%s,\"mtu_bytes\":%u,\"rate_mbps\":%" PRIu64 "}",
               found->devices[i].protocol, device->up ? "true" : "false", device->mtuBytes, device->rateMbps);
    }
    fputs("],\"options\":[", stdout);
    for (uint32_t i = 0; i < found->option_count; i++) {
        const struct info_option *option = &found->options[i];
        json_text(i > 0 ? ",{\"name\":" : "{\"name\":", option->name);
        json_text(",\"default\":", option->default_value);
        json_text(",\"value\":", option->value[0] != '\0' ? option->value : NULL);
        json_text(",\"help\":", option->help);
        if (option->is_integer)
            printf(",\"min\":%" PRId64 ",\"max\":%" PRId64, option->min, option->max);
        putchar('}');
    }
    fputs("]}", stdout);
}

static void json_report(const struct info_report *report)
{
    const struct info_findings *found = &report->found;

    json_text("{\"path\":", report->path);
    json_text(",\"origin\":", report->origin);
    printf(",\"accepted\":%s", found->accepted ? "true" : "false");
    json_text(",\"reason\":", found->accepted ? NULL : found->reason.text);
    json_text(",\"name\":", found->protocol_count > 0 ? found->name : NULL);
    fputs(",\"protocols\":[", stdout);
    for (uint32_t i = 0; i < found->protocol_count; i++)
        printf("%s%d", i > 0 ? "," : "", found->protocols[i]);
    json_names("],\"extensions\":", extensions_of(found));
    fputs(",\"warnings\":[", stdout);
    for (uint32_t i = 0; i < found->warning_count; i++)
        json_text(i > 0 ? "," : "", found->warnings[i].text);
    fputs("],\"caps\":", stdout);
    if (found->has_caps)
        json_caps(found);
    fputs(found->has_caps ? "}" : "null}", stdout);
}

void info_print_json(const struct info_report *reports, size_t count)
{
    const char *separator = "";

    fputs("{\"plugins\":[", stdout);
    for (size_t i = 0; i < count; i++) {
        fputs(i > 0 ? "," : "", stdout);
        json_report(&reports[i]);
    }
    fputs("],\"protocols\":[", stdout);
    for (struct claim claim = {.protocol = -1}; next_claim(reports, count, &claim); separator = ",") {
        printf("%s{\"protocol\":%d", separator, claim.protocol);
        json_text(",\"name\":", claim.report->found.name);
        json_text(",\"path\":", claim.report->path);
        putchar('}');
    }
    puts("]}");
}
