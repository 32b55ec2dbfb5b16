/* The specimen's caps, and a diag extension that makes its answers up. */
#include <stdio.h>

#include <hcomm_nic_caps.h>
#include <hcomm_nic_diag.h>

#include "specimen.h"

static int32_t get_devices(CommProtocol protocol, HcommNicDeviceInfo *devices, uint32_t capacity,
                           uint32_t *count)
{
    (void)protocol;
    *count = 2;
    for (uint32_t i = 0; i < *count && i < capacity + IS(DEVICES_OVERFLOW); i++)
        devices[i] = (HcommNicDeviceInfo){.name = "specimen", .addr = {.raws = {127, 0, 0, 1 + i}}, .up = 1};
    return HCCL_SUCCESS;
}

static const char *last_error(void)
{
    return "the specimen declines";
}

static int32_t get_limits(HcommNicDiagLimits *limits)
{
    if (!limits)
        return HCCL_E_PTR;
    *limits = (HcommNicDiagLimits){.features = HCOMM_NIC_DIAG_HAS_PROBE |
                                               (IS(DIAG_BOASTS) ? HCOMM_NIC_DIAG_HAS_COUNTERS : 0),
                                   .maxTargets = 1,
                                   .maxCount = 16,
                                   .maxPayloadBytes = 64,
                                   .maxIntervalUs = 1000,
                                   .maxSrcPort = 65535};
    return HCCL_SUCCESS;
}

static int32_t resolve_device(const HcommNicDiagDevice *device, EndpointDesc *desc)
{
    return device && desc ? HCCL_E_NOT_FOUND : HCCL_E_PTR;
}

static int32_t get_address(void *ctx, HcommNicDiagAddress *address)
{
    (void)ctx;
    if (!address)
        return HCCL_E_PTR;
    *address = (HcommNicDiagAddress){"127.0.0.1"};
    return HCCL_SUCCESS;
}

static int32_t get_neighbor(void *ctx, uint32_t wait_ms, HcommNicDiagNeighbor *neighbor)
{
    (void)ctx, (void)wait_ms, (void)neighbor;
    return HCCL_E_NOT_SUPPORT;
}

static int32_t get_counters(void *ctx, HcommNicDiagCounters *counters)
{
    (void)ctx, (void)counters;
    return HCCL_E_NOT_SUPPORT;
}

static int32_t trace(void *ctx, const HcommNicDiagFlow *flow, const HcommNicDiagTraceParams *params,
                     HcommNicDiagPath *path)
{
    (void)ctx, (void)flow, (void)params, (void)path;
    return HCCL_E_NOT_SUPPORT;
}

static int32_t start_responder(void *ctx, uint16_t port)
{
    (void)ctx, (void)port;
    return HCCL_SUCCESS;
}

static int32_t stop_responder(void *ctx)
{
    (void)ctx;
    return HCCL_SUCCESS;
}

/* Every other packet is lost. */
static int32_t probe(void *ctx, const HcommNicDiagProbeParams *params, const HcommNicDiagFlow *flows,
                     uint32_t flow_count, HcommNicDiagFlowResult *results, HcommNicDiagSample *samples)
{
    (void)ctx;
    if (!params || !flows || !results || !samples || flow_count != 1 || params->payloadBytes > 64 ||
        (params->count == 0 && !IS(DIAG_TRUSTS_COUNT)))
        return HCCL_E_PARA;
    for (uint32_t i = 0; i < params->count; i++)
        samples[i] = (HcommNicDiagSample){1000, 0, i % 2 ? HCOMM_NIC_DIAG_ANSWERED : HCOMM_NIC_DIAG_LOST};
    *results = (HcommNicDiagFlowResult){0, params->count, params->count / (IS(DIAG_MISCOUNTS) ? 1 : 2), 0};
    return HCCL_SUCCESS;
}

/* A specimen with any other trait declares little, so that leaving things out stays legal. */
static bool is_plain(void)
{
    for (int trait = 0; trait < TRAIT_COUNT; trait++) {
        if (IS(trait) && trait != CAPS_BOASTS_SLOT && trait != CAPS_BOASTS_TYPE)
            return false;
    }
    return true;
}

const void *HcommNicPluginGetExtension(const char *name, uint32_t version)
{
    static HcommNicOptionInfo options[] = {
        {"SPECIMEN_DEPTH", "8", "Nothing.", 1, 64, HCOMM_NIC_OPTION_INT, 0},
        {"SPECIMEN_PEER_TIMEOUT_MS", "30000", "Nothing.", 1, 60000, HCOMM_NIC_OPTION_INT, 0}};
    static HcommNicCaps caps = {.header = {1, HCOMM_NIC_CAPS_MAGIC_WORD, sizeof(caps), 0},
                                .reduceOps = 0xf,
                                .options = options,
                                .getDevices = get_devices};
    static HcommNicDiagOps diag = {HCOMM_NIC_DIAG_HEADER, last_error,     get_limits,   resolve_device,
                                   get_address,           get_neighbor,   get_counters, trace,
                                   start_responder,       stop_responder, probe};

    caps.flags = IS(DIAGNOSTICS_ONLY) ? 0 : HCOMM_NIC_CAP_DATA_PLANE;
    caps.channelSlots = is_plain() ? HCOMM_NIC_ALL_CHANNEL_SLOTS : 0;
    caps.reduceTypes = IS(CAPS_BOASTS_TYPE) ? 0x1fff : 0xfff;
    caps.maxNotifyNum = IS(FEW_NOTIFIES) ? 16 : MAX_NOTIFY_NUM;
    caps.optionCount = IS(CAPS_COUNT_WILD) ? 1025 : 1 + IS(SILENCE_UNNOTICED);
    options[0].defaultValue = IS(CAPS_BAD_DEFAULT) ? "99" : "8";
    diag.trace = IS(DIAG_NULL_SLOT) ? NULL : trace;
    if (version != 1 || IS(NO_EXTENSIONS))
        return NULL;
    if (strncmp(name, "caps", IS(EXTENSION_BY_PREFIX) ? 4 : 5) == 0)
        return &caps;
    return strcmp(name, "diag") == 0 ? &diag : NULL;
}
