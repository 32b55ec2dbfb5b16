/* The hccn plugin: diagnostics of Ascend NPU ports. It has no data plane. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hccn_probe.h"
#include "hccn_tool.h"

#define OPTION_PREFIX "HCOMM_NIC_HCCN_"

enum {
    HCCN_PROTOCOL = 1102,
    PHYSICAL_IDS = 16,
    TRACE_MS = 1000, /* the tool looks for the device's answer once a second */
};

enum {
    OPTION_TOOL_TIMEOUT,
    OPTION_BUSY,
    OPTION_TRACE_GAP,
    OPTION_CONNECT_TIMEOUT,
    OPTION_REPLY_TC,
    OPTION_REPLY_SL,
    OPTION_DEVICES, /* the integers come before it */
    OPTION_COUNT,
};

static const HcommNicOptionInfo options[OPTION_COUNT] = {
    KIT_OPTION_INT(OPTION_PREFIX "TOOL_TIMEOUT_MS", "8000", 1, 600000,
                   "How long hccn_tool may run, beyond a trace's waits for its hops."),
    KIT_OPTION_INT(OPTION_PREFIX "BUSY_MS", "3000", 0, 600000, "How long a busy hccn_tool is tried again."),
    KIT_OPTION_INT(OPTION_PREFIX "TRACE_GAP_MS", "3000", 0, 600000,
                   "The rest between two traces of a device."),
    KIT_OPTION_INT(OPTION_PREFIX "CONNECT_TIMEOUT_MS", "1000", 10, 3600000,
                   "How long RPing may take to connect to a peer."),
    KIT_OPTION_INT(OPTION_PREFIX "REPLY_TC", "132", 0, 255, "The traffic class of the responder."),
    KIT_OPTION_INT(OPTION_PREFIX "REPLY_SL", "4", 0, 7, "The service level of the responder."),
    KIT_OPTION_TEXT(OPTION_PREFIX "DEVICES", "",
                    "Physical ids in CANN's logical order, such as 4,5,6,7; by default CANN is asked."),
};

struct hccn_endpoint {
    struct kit_endpoint kit;
    struct hccn_tool tool;
    struct hccn_prober prober;
};

static struct hccn_endpoint *endpoint_of(struct kit_endpoint *base)
{
    return KIT_CONTAINER(base, struct hccn_endpoint, kit);
}

static int32_t adjust_limits(HcommNicDiagLimits *limits)
{
    int64_t gap_ms;
    if (kit_option_int(&options[OPTION_TRACE_GAP], &gap_ms) != HCCL_SUCCESS)
        return KIT_DIAG_ERROR(HCCL_E_PARA, "%s is not valid", options[OPTION_TRACE_GAP].name);
    limits->traceCostMs = TRACE_MS + (uint32_t)gap_ms;
    return HCCL_SUCCESS;
}

/* The device's place in the list that the user gave, or -1 without one. */
static int32_t read_logical_id(uint32_t device, int32_t *logical_id)
{
    const char *list = kit_option_text(&options[OPTION_DEVICES]);
    *logical_id = -1;
    int32_t place = 0;
    for (const char *at = list; *at != '\0'; place++) {
        const size_t length = strcspn(at, ", ");
        uint64_t id;
        if (!kit_diag_parse_u64(at, length, &id))
            return KIT_ERROR(HCCL_E_PARA, "%s is \"%s\"; expected ids and commas, such as 4,5,6,7",
                             options[OPTION_DEVICES].name, list);
        if (id == device)
            *logical_id = place;
        at += length + strspn(at + length, ", ");
    }
    if (place > 0 && *logical_id < 0)
        return KIT_ERROR(HCCL_E_NOT_FOUND, "device %u is not in %s=%s", device, options[OPTION_DEVICES].name,
                         list);
    return HCCL_SUCCESS;
}

static int32_t make_tool(uint32_t device, struct hccn_tool *tool, int64_t values[OPTION_DEVICES])
{
    for (int i = 0; i < OPTION_DEVICES; i++) {
        if (kit_option_int(&options[i], &values[i]) != HCCL_SUCCESS)
            return KIT_DIAG_ERROR(HCCL_E_PARA, "%s is not valid", options[i].name);
    }
    *tool = (struct hccn_tool){.device = device,
                               .timeout_ms = (uint64_t)values[OPTION_TOOL_TIMEOUT],
                               .busy_ms = (uint64_t)values[OPTION_BUSY],
                               .trace_gap_ms = (uint64_t)values[OPTION_TRACE_GAP],
                               .query_lock = PTHREAD_MUTEX_INITIALIZER,
                               .trace_lock = PTHREAD_MUTEX_INITIALIZER};
    return HCCL_SUCCESS;
}

static int32_t address_of(uint32_t device, struct kit_address *ip)
{
    struct hccn_tool tool;
    int64_t values[OPTION_DEVICES];
    const int32_t result = make_tool(device, &tool, values);
    return result != HCCL_SUCCESS ? result : hccn_tool_address(&tool, ip);
}

/* Whether asking about further devices is pointless. */
static bool tool_is_unusable(int32_t result)
{
    return result == HCCL_E_OPEN_FILE_FAILURE || result == HCCL_E_TIMEOUT || result == HCCL_E_PARA ||
           result == HCCL_E_SYSCALL;
}

static int32_t find_device(const struct kit_address *wanted, uint32_t *device)
{
    for (*device = 0; *device < PHYSICAL_IDS; ++*device) {
        struct kit_address ip;
        const int32_t result = address_of(*device, &ip);
        if (tool_is_unusable(result) || (result == HCCL_SUCCESS && kit_address_equal(&ip, wanted)))
            return result;
    }
    return KIT_DIAG_ERROR(HCCL_E_NOT_FOUND, "no NPU port has the address %s; see `hccn_tool -i N -ip -g`",
                          kit_diag_address_text(wanted).text);
}

static int32_t resolve_device(const HcommNicDiagDevice *device, CommAddr *address)
{
    uint32_t id = device->id;
    if (device->name != NULL) {
        struct kit_address ip;
        if (!kit_diag_parse_address(device->name, strlen(device->name), &ip))
            return KIT_DIAG_ERROR(HCCL_E_NOT_FOUND,
                                  "an NPU port has no name such as \"%s\"; give its id or its address",
                                  device->name);
        const int32_t result = find_device(&ip, &id);
        if (result != HCCL_SUCCESS)
            return result;
    }
    address->type = COMM_ADDR_TYPE_ID;
    address->id = id;
    return HCCL_SUCCESS;
}

static int32_t get_address(struct kit_endpoint *base, struct kit_address *address)
{
    return hccn_tool_address(&endpoint_of(base)->tool, address);
}

static int32_t get_neighbor(struct kit_endpoint *base, uint32_t wait_ms, HcommNicDiagNeighbor *neighbor)
{
    (void)wait_ms;
    return hccn_tool_neighbor(&endpoint_of(base)->tool, neighbor);
}

static int32_t get_counters(struct kit_endpoint *base, HcommNicDiagCounters *counters)
{
    return hccn_tool_counters(&endpoint_of(base)->tool, counters);
}

static int32_t trace(struct kit_endpoint *base, const HcommNicDiagFlow *flow,
                     const HcommNicDiagTraceParams *params, HcommNicDiagPath *path)
{
    return hccn_tool_trace(&endpoint_of(base)->tool, flow, params, path);
}

static int32_t start_responder(struct kit_endpoint *base, uint16_t port)
{
    struct kit_address own = {{0}};
    const int32_t result = get_address(base, &own);
    return result != HCCL_SUCCESS ? result : hccn_prober_start(&endpoint_of(base)->prober, &own, port);
}

static void stop_responder(struct kit_endpoint *base)
{
    hccn_prober_stop(&endpoint_of(base)->prober);
}

static int32_t probe(struct kit_endpoint *base, const HcommNicDiagProbeParams *params,
                     const HcommNicDiagFlow *flows, uint32_t flow_count, HcommNicDiagFlowResult *results,
                     HcommNicDiagSample *samples)
{
    return hccn_prober_probe(&endpoint_of(base)->prober, params, flows, flow_count, results, samples);
}

static int32_t get_devices(CommProtocol protocol, HcommNicDeviceInfo *devices, uint32_t capacity,
                           uint32_t *count)
{
    (void)protocol;
    for (uint32_t id = 0; id < PHYSICAL_IDS; id++) {
        struct kit_address ip;
        const int32_t result = address_of(id, &ip);
        if (result == HCCL_E_OPEN_FILE_FAILURE)
            break; /* a host without the tool has no NPU */
        if (tool_is_unusable(result))
            return KIT_ERROR(result, "%s", kit_diag_last_error());
        if (result == HCCL_E_NOT_FOUND || ++*count > capacity)
            continue;
        HcommNicDeviceInfo *device = &devices[*count - 1];
        *device =
            (HcommNicDeviceInfo){.addr = {.type = COMM_ADDR_TYPE_ID, .id = id}, .up = result == HCCL_SUCCESS};
        snprintf(device->name, sizeof device->name, "npu%u", id);
    }
    return HCCL_SUCCESS;
}

static int32_t device_of(const EndpointDesc *desc, uint32_t *device)
{
    struct kit_address ip;
    if (desc->loc.locType != ENDPOINT_LOC_TYPE_HOST)
        return KIT_ERROR(HCCL_E_NOT_SUPPORT, "only HOST endpoints are served");
    if (desc->commAddr.type == COMM_ADDR_TYPE_ID) {
        *device = desc->commAddr.id;
        return HCCL_SUCCESS;
    }
    if (desc->commAddr.type == COMM_ADDR_TYPE_EID || !kit_address_from_comm(&desc->commAddr, &ip))
        return KIT_ERROR(HCCL_E_NOT_SUPPORT, "an endpoint's address is a device id or a port's IP address");
    const int32_t result = find_device(&ip, device);
    return result == HCCL_SUCCESS ? result : KIT_ERROR(result, "%s", kit_diag_last_error());
}

static int32_t endpoint_init(struct kit_endpoint *base)
{
    struct hccn_endpoint *endpoint = endpoint_of(base);
    struct hccn_prober *prober = &endpoint->prober;
    int64_t values[OPTION_DEVICES];
    int32_t result = device_of(&base->desc, &prober->device);
    if (result == HCCL_SUCCESS)
        result = read_logical_id(prober->device, &prober->fixed_logical_id);
    if (result == HCCL_SUCCESS)
        result = make_tool(prober->device, &endpoint->tool, values);
    if (result != HCCL_SUCCESS)
        return result;
    prober->connect_timeout_ms = (uint32_t)values[OPTION_CONNECT_TIMEOUT];
    prober->reply_tc = (uint32_t)values[OPTION_REPLY_TC];
    prober->reply_sl = (uint32_t)values[OPTION_REPLY_SL];
    pthread_mutex_init(&prober->lock, NULL);
    return HCCL_SUCCESS;
}

static const struct kit_diag_backend diag = {
    .limits = {.features = HCOMM_NIC_DIAG_HAS_NEIGHBOR | HCOMM_NIC_DIAG_HAS_COUNTERS |
                           HCOMM_NIC_DIAG_HAS_TRACE | HCOMM_NIC_DIAG_HAS_PROBE |
                           HCOMM_NIC_DIAG_HAS_RESPONDER_DELAY | HCOMM_NIC_DIAG_INTERVAL_PER_TARGET,
               .maxTargets = RPING_MAX_TARGETS,
               .maxFlowsPerPeer = 1,
               .maxPayloadBytes = RPING_MAX_PAYLOAD_BYTES,
               .minIntervalUs = 1000,
               .maxIntervalUs = RPING_MAX_INTERVAL_MS * 1000},
    .adjust_limits = adjust_limits,
    .resolve_device = resolve_device,
    .get_address = get_address,
    .get_neighbor = get_neighbor,
    .get_counters = get_counters,
    .trace = trace,
    .start_responder = start_responder,
    .stop_responder = stop_responder,
    .probe = probe,
};

static const struct kit_plugin plugin = {
    .name = "hccn",
    .description = "Diagnostics of Ascend NPU ports, through hccn_tool and RPing",
    .version = HCOMM_NIC_VERSION_STRING,
    .protocols = {(CommProtocol)HCCN_PROTOCOL},
    .protocol_count = 1,
    .options = options,
    .option_count = OPTION_COUNT,
    .endpoint_bytes = sizeof(struct hccn_endpoint),
    .list_devices = get_devices,
    .endpoint_init = endpoint_init,
    .diag = &diag,
};

KIT_EXPORT_PLUGIN(plugin);
