#include "mock_devices.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static const char *const calls[] = {"any",
                                    "ibv_get_device_list",
                                    "ibv_open_device",
                                    "ibv_query_device",
                                    "ibv_query_port",
                                    "ibv_query_gid",
                                    "ibv_alloc_pd",
                                    "ibv_reg_mr",
                                    "ibv_create_comp_channel",
                                    "ibv_create_cq",
                                    "ibv_create_srq",
                                    "ibv_alloc_mw",
                                    "ibv_rereg_mr",
                                    "ibv_create_qp",
                                    "ibv_modify_qp",
                                    "ibv_create_ah",
                                    "ibv_post_send",
                                    "ibv_post_recv",
                                    "ibv_post_srq_recv",
                                    "ibv_modify_srq",
                                    "ibv_poll_cq",
                                    "ibv_req_notify_cq",
                                    "ibv_get_async_event",
                                    "rdma_create_event_channel",
                                    "rdma_create_id",
                                    "rdma_bind_addr",
                                    "rdma_resolve_addr",
                                    "rdma_resolve_route",
                                    "rdma_listen",
                                    "rdma_connect",
                                    "rdma_accept",
                                    "urma_init",
                                    "urma_get_device_list",
                                    "urma_get_eid_list",
                                    "urma_query_device",
                                    "urma_create_context",
                                    "urma_create_jfce",
                                    "urma_rearm_jfc",
                                    "urma_alloc_token_id",
                                    "urma_create_jfc",
                                    "urma_create_jfr",
                                    "urma_create_jetty",
                                    "urma_modify_jetty",
                                    "urma_get_tp_list",
                                    "urma_import_jetty",
                                    "urma_bind_jetty",
                                    "urma_register_seg",
                                    "urma_import_seg",
                                    "urma_post_jetty_send_wr",
                                    "urma_post_jetty_recv_wr",
                                    "urma_poll_jfc",
                                    "urma_get_async_event",
                                    NULL};

bool mock_fault_covers(const struct mock_fault *fault, const char *call)
{
    if (fault->call != NULL)
        return strcmp(fault->call, call) == 0;
    /* How often a program polls depends on timing, and would make the Nth call differ from run to run. */
    if (strstr(call, "_poll_") != NULL || strstr(call, "_async_") != NULL)
        return false;
    for (size_t i = 0; calls[i] != NULL; i++)
        if (strcmp(calls[i], call) == 0)
            return true;
    return false;
}

static struct mock_device default_device(enum mock_kind kind, const struct mock_profile *profile)
{
    const bool verbs = kind == MOCK_VERBS;
    struct mock_device device = {
        .kind = kind,
        .profile = profile,
        .addresses = {{[10] = 0xff, 0xff, 127, 0, 0, 1}, {[15] = 1}},
        .address_count = 2,
        .mtu_bytes = 4096,
        .max_transfer_bytes = verbs ? 1U << 30 : 256U << 20,
        .max_queue_depth = verbs ? 32768 : 8192,
        .max_cq_depth = verbs ? 1U << 22 : 65536,
        .max_inline_bytes = verbs ? profile->max_inline_bytes : 208,
        .max_sge = verbs ? profile->max_sge : 13,
        .jitter_us = 100,
        .atomics = verbs && (profile->features & MOCK_HAS_ATOMICS) != 0,
        .port_up = true,
        .rtp = true,
        .ctp = true,
    };
    snprintf(device.name, sizeof(device.name), "%s", verbs ? "mock_roce0" : "udma0");
    return device;
}

static void read_u32(struct tool_node object, const char *key, uint32_t min, uint32_t max, uint32_t *value)
{
    *value = (uint32_t)tool_uint(tool_member(object, key), min, max, *value);
}

static void read_text(struct tool_node node, char *text, size_t size)
{
    const char *value = tool_string(node, NULL);
    if (value == NULL)
        return;
    if (value[0] == '\0' || strlen(value) >= size)
        tool_fail(node, "expected text of 1 to %zu bytes", size - 1);
    snprintf(text, size, "%s", value);
}

/* It always lists them, since a name that is nearly right is likely to be another driver's. */
static int choose_driver(struct tool_node node)
{
    const int first = MOCK_FIRST_DRIVER;
    const char *name = tool_string(node, mock_profiles[first].name);
    char known[128] = "";

    for (int i = first; i < MOCK_PROFILE_COUNT; i++) {
        if (strcasecmp(name, mock_profiles[i].name) == 0)
            return i;
        snprintf(known + strlen(known), sizeof(known) - strlen(known), "%s%s", i > first ? ", " : "",
                 mock_profiles[i].name);
    }
    tool_fail(node, "unknown value \"%.40s\"; expected one of %s", name, known);
    return first;
}

static const struct mock_profile *read_profile(struct tool_node device, enum mock_kind kind)
{
    const struct tool_node follows = tool_member(device, "follows");
    const struct tool_node profile = tool_member(device, "profile");
    const struct tool_node given = profile.json != NULL ? profile : follows;

    if (kind != MOCK_VERBS && given.json != NULL)
        tool_fail(given, "only a verbs device has this choice");
    if (kind != MOCK_VERBS)
        return &mock_profiles[MOCK_FOLLOWS_SPECIFICATION];
    if (profile.json == NULL)
        return &mock_profiles[tool_choice(follows, TOOL_WORDS("soft_roce", "specification"), 0)];
    if (follows.json != NULL)
        tool_fail(follows, "a profile says what its device follows; give only one of the two");
    return &mock_profiles[choose_driver(profile)];
}

static void read_device(struct tool_node node, struct mock_device *device)
{
    const struct tool_node addresses = tool_member(node, "addresses");
    const struct tool_node name = tool_required(node, "name");
    const enum mock_kind kind =
        (enum mock_kind)tool_choice(tool_required(node, "kind"), TOOL_WORDS("verbs", "urma"), 0);

    *device = default_device(kind, read_profile(node, kind));
    read_text(name, device->name, sizeof(device->name));
    if (device->name[strspn(device->name,
                            "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.")] != '\0')
        tool_fail(name, "a device name has only letters, digits, '_', '-' and '.'");
    read_text(tool_member(node, "sysfs_path"), device->sysfs_path, sizeof(device->sysfs_path));
    if (addresses.json != NULL)
        device->address_count = (uint32_t)tool_length(addresses, MOCK_MAX_ADDRESSES);
    for (uint32_t i = 0; i < device->address_count; i++)
        tool_address(tool_item(addresses, i), device->addresses[i]);
    read_u32(node, "index_shift", 0, 200, &device->index_shift);
    read_u32(node, "mtu", 256, 4096, &device->mtu_bytes);
    if ((device->mtu_bytes & (device->mtu_bytes - 1)) != 0)
        tool_fail(tool_member(node, "mtu"), "expected 256, 512, 1024, 2048 or 4096, not %u",
                  device->mtu_bytes);
    read_u32(node, "max_transfer_bytes", 8, 1U << 31, &device->max_transfer_bytes);
    read_u32(node, "max_queue_depth", 1, 1U << 20, &device->max_queue_depth);
    read_u32(node, "max_cq_depth", 1, 1U << 22, &device->max_cq_depth);
    read_u32(node, "max_inline_bytes", 0, MOCK_MAX_INLINE_BYTES, &device->max_inline_bytes);
    read_u32(node, "max_sge", 1, MOCK_MAX_SGE, &device->max_sge);
    read_u32(node, "latency_us", 0, 10000000, &device->latency_us);
    read_u32(node, "jitter_us", 0, 10000000, &device->jitter_us);
    device->atomics = tool_bool(tool_member(node, "atomics"), device->atomics);
    device->port_up = tool_bool(tool_member(node, "port_up"), true);
    device->rtp = tool_bool(tool_member(node, "rtp"), true);
    device->ctp = tool_bool(tool_member(node, "ctp"), true);
}

static int32_t find_device(const struct mock_hardware *hardware, const char *name)
{
    for (uint32_t i = 0; i < hardware->device_count; i++)
        if (strcmp(hardware->devices[i].name, name) == 0)
            return (int32_t)i;
    return -1;
}

static void read_devices(struct tool_node list, struct mock_hardware *hardware)
{
    const size_t count = tool_length(list, MOCK_MAX_DEVICES);

    if (list.json == NULL) {
        hardware->devices[hardware->device_count++] =
            default_device(MOCK_VERBS, &mock_profiles[MOCK_FOLLOWS_SOFT_ROCE]);
        hardware->devices[hardware->device_count++] =
            default_device(MOCK_URMA, &mock_profiles[MOCK_FOLLOWS_SPECIFICATION]);
    }
    for (size_t i = 0; i < count; i++) {
        const struct tool_node node = tool_item(list, i);
        tool_keys(node, TOOL_WORDS("name", "kind", "addresses", "index_shift", "mtu", "max_transfer_bytes",
                                   "max_queue_depth", "max_cq_depth", "max_inline_bytes", "max_sge",
                                   "latency_us", "jitter_us", "atomics", "port_up", "rtp", "ctp",
                                   "sysfs_path", "follows", "profile"));
        read_device(node, &hardware->devices[i]);
        if (find_device(hardware, hardware->devices[i].name) >= 0)
            tool_fail(node, "another device is named \"%s\" too", hardware->devices[i].name);
        hardware->device_count++;
    }
}

/* When a fault strikes: from the Nth occasion, `count` times, each with a probability. */
static void read_occasions(struct tool_node node, struct mock_fault *fault)
{
    const struct tool_node probability = tool_member(node, "probability");
    const struct tool_node nth = tool_member(node, "nth");

    if (probability.json == NULL && nth.json == NULL)
        tool_fail(node, "say when it strikes, with \"nth\" or \"probability\"");
    fault->nth = tool_uint(nth, 1, INT64_MAX, 1);
    fault->probability = tool_number(probability, 0, 1, 1);
    fault->count =
        tool_uint(tool_member(node, "count"), 1, INT64_MAX, probability.json != NULL ? INT64_MAX : 1);
}

static void read_moment(struct tool_node node, struct mock_fault *fault)
{
    if ((tool_member(node, "nth").json == NULL) == (tool_member(node, "at_ms").json == NULL))
        tool_fail(node, "say when it strikes, with one of \"nth\" and \"at_ms\"");
    fault->nth = tool_uint(tool_member(node, "nth"), 1, INT64_MAX, 0);
    read_u32(node, "at_ms", 0, INT32_MAX, &fault->at_ms);
}

static void read_call(struct tool_node node, struct mock_fault *fault)
{
    static const int numbers[] = {ENOMEM, EINVAL, EIO, EAGAIN, EPERM, ENODEV, EFAULT, EOPNOTSUPP, ETIMEDOUT};
    const int call = tool_choice(tool_required(node, "call"), calls, 0);

    fault->call = call > 0 ? calls[call] : NULL;
    fault->error_number = numbers[tool_choice(tool_member(node, "errno"),
                                              TOOL_WORDS("ENOMEM", "EINVAL", "EIO", "EAGAIN", "EPERM",
                                                         "ENODEV", "EFAULT", "EOPNOTSUPP", "ETIMEDOUT"),
                                              0)];
}

static enum mock_status read_status(struct tool_node node)
{
    /* In the order of enum mock_status, after MOCK_OK. */
    const int index = tool_choice(node,
                                  TOOL_WORDS("local_length", "local_operation", "local_access",
                                             "bad_response", "remote_invalid", "remote_operation",
                                             "remote_access", "retry_exceeded", "rnr_exceeded", "flushed",
                                             "unsupported", "local_poison", "remote_poison", "window_bind"),
                                  0);
    return (enum mock_status)(index + 1);
}

static void read_fault(struct tool_node node, struct mock_hardware *hardware, struct mock_fault *fault)
{
    const char *names[MOCK_MAX_DEVICES + 1] = {NULL};

    *fault = (struct mock_fault){.count = 1, .probability = 1};
    fault->kind =
        (enum mock_fault_kind)tool_choice(tool_required(node, "kind"),
                                          TOOL_WORDS("call", "completion", "loss", "port_flap", "dead_peer",
                                                     "queue_fatal", "device_fatal", "memlock"),
                                          0);
    switch (fault->kind) {
    case MOCK_FAULT_CALL:
        tool_keys(node, TOOL_WORDS("kind", "call", "errno", "nth", "count", "probability"));
        read_call(node, fault);
        read_occasions(node, fault);
        break;
    case MOCK_FAULT_COMPLETION:
        tool_keys(node, TOOL_WORDS("kind", "device", "status", "nth", "count", "probability"));
        fault->status = read_status(tool_required(node, "status"));
        read_occasions(node, fault);
        break;
    case MOCK_FAULT_LOSS:
        tool_keys(node, TOOL_WORDS("kind", "device", "flow_label", "nth", "count", "probability"));
        fault->flow_label =
            (uint32_t)tool_uint(tool_member(node, "flow_label"), 0, MOCK_ANY_FLOW - 1, MOCK_ANY_FLOW);
        read_occasions(node, fault);
        break;
    case MOCK_FAULT_PORT_FLAP:
        tool_keys(node, TOOL_WORDS("kind", "device", "nth", "at_ms", "down_ms"));
        fault->down_ms = (uint32_t)tool_uint(tool_required(node, "down_ms"), 1, INT32_MAX, 1);
        read_moment(node, fault);
        break;
    case MOCK_FAULT_QUEUE_FATAL:
        tool_keys(node, TOOL_WORDS("kind", "device", "nth", "at_ms", "part"));
        fault->part = (enum mock_queue_part)tool_choice(
            tool_member(node, "part"), TOOL_WORDS("send", "receive", "completion"), MOCK_PART_SEND);
        read_moment(node, fault);
        break;
    case MOCK_FAULT_DEAD_PEER:
    case MOCK_FAULT_DEVICE_FATAL:
        tool_keys(node, TOOL_WORDS("kind", "device", "nth", "at_ms"));
        read_moment(node, fault);
        break;
    case MOCK_FAULT_MEMLOCK:
        tool_keys(node, TOOL_WORDS("kind", "bytes"));
        if (hardware->memlock_bytes != UINT64_MAX)
            tool_fail(node, "there is a memlock limit already; keep one");
        hardware->memlock_bytes = tool_uint(tool_required(node, "bytes"), 0, INT64_MAX, 0);
        break;
    }
    for (uint32_t i = 0; i < hardware->device_count; i++)
        names[i] = hardware->devices[i].name;
    fault->device = tool_choice(tool_member(node, "device"), names, -1);
}

void mock_hardware_add_faults(struct mock_config *config, struct mock_hardware *hardware)
{
    const struct tool_node faults = mock_section(config, "faults");
    const size_t count = tool_length(faults, MOCK_MAX_FAULTS - hardware->fault_count);

    for (size_t i = 0; i < count; i++)
        read_fault(tool_item(faults, i), hardware, &hardware->faults[hardware->fault_count + i]);
    if (mock_config_error(config) == NULL)
        hardware->fault_count += (uint32_t)count;
}

void mock_hardware_read(struct mock_config *config, struct mock_hardware *hardware)
{
    memset(hardware, 0, sizeof(*hardware));
    hardware->seed = config->seed;
    hardware->memlock_bytes = UINT64_MAX;
    read_devices(mock_section(config, "devices"), hardware);
    mock_hardware_add_faults(config, hardware);
}
