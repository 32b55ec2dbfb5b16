/* Reads the "faults" of a fabric file. */
#include "fabric_internal.h"

#include <inttypes.h>

#define COMMON_KEYS "kind", "device", "link", "switch", "host", "all", "one_way", "start_s", "end_s"
#define LATEST_S 4e9

uint32_t fabric_read_device(const struct fabric *fabric, struct tool_node node)
{
    if (json_is_number(node.json))
        return (uint32_t)tool_uint(node, 0, fabric->devices - 1, 0);
    const char *name = tool_string(node, "");
    const uint32_t device = fabric_find_device(fabric, name);
    if (device == FABRIC_NONE)
        tool_fail(node, "there is no device \"%.60s\"; they run from host0/0 to host%" PRIu32 "/%" PRIu32,
                  name, fabric->hosts - 1, fabric->devices_per_host - 1);
    return device;
}

static uint32_t read_host(const struct fabric *fabric, struct tool_node node)
{
    if (json_is_number(node.json))
        return (uint32_t)tool_uint(node, 0, fabric->hosts - 1, 0);
    const char *name = tool_string(node, "");
    const uint32_t host = fabric_find_host(fabric, name);
    if (host == FABRIC_NONE)
        tool_fail(node, "there is no host \"%.60s\"; they run from host0 to host%" PRIu32, name,
                  fabric->hosts - 1);
    return host;
}

/* [FROM, TO]: two switches, or a device and its switch in either order. */
static uint32_t read_link(const struct fabric *fabric, struct tool_node node)
{
    const char *names[2];
    uint32_t devices[2];
    uint32_t switches[2];

    if (tool_length(node, SIZE_MAX) != 2)
        tool_fail(node, "expected its two ends, such as [\"leaf0\", \"spine1\"]");
    for (uint32_t end = 0; end < 2; end++) {
        names[end] = tool_string(tool_item(node, end), "");
        devices[end] = fabric_find_device(fabric, names[end]);
        switches[end] =
            devices[end] == FABRIC_NONE ? fabric_read_switch(fabric, tool_item(node, end)) : FABRIC_NONE;
    }
    uint32_t link = fabric_link_between(fabric, switches[0], switches[1]);
    for (uint32_t end = 0; end < 2; end++)
        if (devices[end] != FABRIC_NONE && fabric_device_switch(fabric, devices[end]) == switches[1 - end])
            link = 2 * devices[end] + end;
    if (link == FABRIC_NONE)
        tool_fail(node, "no cable joins %.40s and %.40s", names[0], names[1]);
    return link;
}

static void read_target(const struct fabric *fabric, struct tool_node node, struct fabric_fault *fault)
{
    const struct tool_node device = tool_member(node, "device");
    const struct tool_node link = tool_member(node, "link");
    const struct tool_node switch_name = tool_member(node, "switch");
    const struct tool_node host = tool_member(node, "host");
    const bool all = tool_bool(tool_member(node, "all"), false);

    if ((device.json != NULL) + (link.json != NULL) + (switch_name.json != NULL) + (host.json != NULL) +
            all !=
        1)
        tool_fail(node, "expected exactly one of \"device\", \"link\", \"switch\", \"host\" and \"all\"");
    fault->target = FABRIC_TARGET_LINK;
    if (device.json != NULL) {
        fault->index = 2 * fabric_read_device(fabric, device);
    } else if (link.json != NULL) {
        fault->index = read_link(fabric, link);
    } else if (switch_name.json != NULL) {
        fault->target = FABRIC_TARGET_SWITCH;
        fault->index = fabric_read_switch(fabric, switch_name);
    } else if (host.json != NULL) {
        fault->target = FABRIC_TARGET_HOST;
        fault->index = read_host(fabric, host);
    } else {
        fault->target = FABRIC_TARGET_ALL;
    }
    fault->one_way = tool_bool(tool_member(node, "one_way"), false);
    if (fault->one_way && fault->target != FABRIC_TARGET_LINK)
        tool_fail(tool_member(node, "one_way"), "only a \"device\" or a \"link\" has a direction");
}

static int64_t read_delay_ns(struct tool_node node)
{
    return (int64_t)(tool_number(tool_required(node, "delay_us"), 0, 1e7, 0) * 1e3);
}

static int64_t read_period_ns(struct tool_node node)
{
    return (int64_t)(tool_number(tool_required(node, "period_s"), 1e-6, LATEST_S, 1) * 1e9);
}

static double read_probability(struct tool_node node)
{
    return tool_number(tool_required(node, "probability"), 0, 1, 0);
}

static void read_effect(struct tool_node node, struct fabric_fault *fault)
{
    fault->kind = (enum fabric_fault_kind)tool_choice(
        tool_required(node, "kind"),
        TOOL_WORDS("loss", "delay", "drift", "tail", "flap", "dead", "congestion", "withdrawn"), 0);
    switch (fault->kind) {
    case FABRIC_FAULT_LOSS:
        tool_keys(node, TOOL_WORDS(COMMON_KEYS, "probability", "flows"));
        fault->spared_flows = 1 - tool_number(tool_member(node, "flows"), 0, 1, 1);
        fault->probability = read_probability(node);
        break;
    case FABRIC_FAULT_DELAY:
        tool_keys(node, TOOL_WORDS(COMMON_KEYS, "delay_us"));
        fault->delay_ns = read_delay_ns(node);
        break;
    case FABRIC_FAULT_DRIFT:
        tool_keys(node, TOOL_WORDS(COMMON_KEYS, "delay_us", "period_s"));
        fault->delay_ns = read_delay_ns(node);
        fault->period_ns = read_period_ns(node);
        break;
    case FABRIC_FAULT_TAIL:
        tool_keys(node, TOOL_WORDS(COMMON_KEYS, "delay_us", "probability"));
        fault->delay_ns = read_delay_ns(node);
        fault->probability = read_probability(node);
        break;
    case FABRIC_FAULT_FLAP:
        tool_keys(node, TOOL_WORDS(COMMON_KEYS, "period_s", "down_fraction"));
        fault->period_ns = read_period_ns(node);
        fault->probability = tool_number(tool_member(node, "down_fraction"), 0, 1, 0.5);
        break;
    case FABRIC_FAULT_DEAD:
    case FABRIC_FAULT_WITHDRAWN:
        tool_keys(node, TOOL_WORDS(COMMON_KEYS));
        break;
    case FABRIC_FAULT_CONGESTION:
        tool_keys(node, TOOL_WORDS(COMMON_KEYS, "delay_us", "pauses_per_s"));
        fault->delay_ns = read_delay_ns(node);
        fault->pauses_per_s = tool_number(tool_member(node, "pauses_per_s"), 0, 1e8, 1000);
        break;
    }
}

static void read_times(struct tool_node node, struct fabric_fault *fault)
{
    const struct tool_node end = tool_member(node, "end_s");

    fault->start_ns = (int64_t)(tool_number(tool_member(node, "start_s"), 0, LATEST_S, 0) * 1e9);
    fault->end_ns = end.json != NULL ? (int64_t)(tool_number(end, 0, LATEST_S, 0) * 1e9) : FABRIC_FOREVER;
    if (fault->end_ns <= fault->start_ns)
        tool_fail(end, "must be later than \"start_s\"");
}

void fabric_read_faults(struct fabric *fabric, struct tool_node faults)
{
    const size_t count = tool_length(faults, FABRIC_MAX_FAULTS);

    for (size_t i = 0; i < count; i++) {
        const struct tool_node node = tool_item(faults, i);
        struct fabric_fault fault = {0};

        read_effect(node, &fault);
        read_target(fabric, node, &fault);
        read_times(node, &fault);
        if (faults.document->error[0] != '\0')
            return;
        if (!fabric_add_fault(fabric, &fault))
            tool_fail(node, "out of memory");
    }
}
