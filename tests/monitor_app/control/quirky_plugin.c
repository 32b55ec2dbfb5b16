/*
 * Passes every call on to the plugin in $QUIRKY_BASE, except as files in the working directory say. A file
 * "NAME@ADDRESS" gives a quirk to one device, and "NAME" to all.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <hcomm_nic.h>
#include <hcomm_nic_diag.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static void *base;
static const HcommNicDiagOps *base_diag;
static const HcommNicCaps *base_caps;

/* The quirk "later" is a later release on both sides: longer tables, and something in all that is reserved.
 */
#define WITH_MORE(type)   \
    struct {              \
        type table;       \
        uint8_t more[40]; \
    }
#define SCRIBBLE(field) memset(&(field), 0xa5, sizeof(field))
#define IS_ZERO(field) (memcmp(&(field), (const uint8_t[sizeof(field)]){0}, sizeof(field)) == 0)

static WITH_MORE(HcommNicDiagOps) diag;
static WITH_MORE(HcommNicCaps) caps;

__attribute__((constructor)) static void load_base(void)
{
    base = dlopen(getenv("QUIRKY_BASE"), RTLD_NOW | RTLD_LOCAL);
    if (base == NULL)
        abort();
}

static bool has(void *ctx, const char *quirk)
{
    HcommNicDiagAddress address = {""};
    char name[128];
    if (ctx != NULL)
        base_diag->getAddress(ctx, &address);
    snprintf(name, sizeof(name), "%s@%s", quirk, address.text);
    return access(quirk, F_OK) == 0 || access(name, F_OK) == 0;
}

static void pause_ms(long duration_ms)
{
    nanosleep(&(struct timespec){0, duration_ms * 1000000}, NULL);
}

static const char *last_error(void)
{
    return "the quirk says so";
}

static int32_t get_limits(HcommNicDiagLimits *limits)
{
    int32_t result = base_diag->getLimits(limits);
    if (result == HCCL_SUCCESS && has(NULL, "later")) {
        limits->features |= 1U << 30;
        SCRIBBLE(limits->reserved);
    }
    if (has(NULL, "narrow")) {
        limits->maxTargets = 2;
        limits->maxCount = 7;
        limits->maxPayloadBytes = 100;
    }
    return result;
}

static int32_t get_address(void *ctx, HcommNicDiagAddress *address)
{
    return has(ctx, "absent") ? HCCL_E_UNAVAIL : base_diag->getAddress(ctx, address);
}

static int32_t get_counters(void *ctx, HcommNicDiagCounters *counters)
{
    int32_t result = base_diag->getCounters(ctx, counters);
    if (result == HCCL_SUCCESS && has(NULL, "later")) {
        counters->present |= 1U << (HCOMM_NIC_DIAG_COUNTER_SLOTS - 1);
        SCRIBBLE(counters->values[HCOMM_NIC_DIAG_COUNTER_SLOTS - 1]);
        SCRIBBLE(counters->reserved);
    }
    if (has(ctx, "counter_missing")) {
        counters->present &= ~(1U << HCOMM_NIC_DIAG_RX_CNP);
        counters->values[HCOMM_NIC_DIAG_RX_CNP] = counters->values[HCOMM_NIC_DIAG_TX_PFC] = 77;
    }
    return has(ctx, "counters_fail") ? HCCL_E_TIMEOUT : result;
}

static int32_t trace(void *ctx, const HcommNicDiagFlow *flow, const HcommNicDiagTraceParams *params,
                     HcommNicDiagPath *path)
{
    static _Thread_local HcommNicDiagFlow failed[4096];
    static _Thread_local size_t failed_count;
    HcommNicDiagFlow traced = *flow;
    HcommNicDiagTraceParams asked = *params;
    if (!IS_ZERO(traced.reserved) || !IS_ZERO(asked.reserved))
        return HCCL_E_PARA;
    if (has(NULL, "later")) {
        SCRIBBLE(traced.reserved);
        SCRIBBLE(asked.reserved);
    }
    if (has(ctx, "dies_tracing"))
        raise(SIGKILL);
    if (has(ctx, "traces_fail"))
        return HCCL_E_TIMEOUT;
    if (has(ctx, "first_trace_fails")) {
        size_t i = 0;
        while (i < failed_count &&
               (failed[i].srcPort != flow->srcPort || strcmp(failed[i].peer.text, flow->peer.text) != 0))
            i++;
        if (i == failed_count && failed_count < 4096) {
            failed[failed_count++] = *flow;
            return HCCL_E_TIMEOUT;
        }
    }
    traced.srcPort += has(ctx, "rehashed") ? 1000 : 0;
    return base_diag->trace(ctx, &traced, &asked, path);
}

/* Stops the process named in the file "hold" for a moment, once, and returns whether it did. */
static bool hold_peer(void)
{
    char text[32] = "";
    FILE *file = fopen("hold", "r");
    bool ok = file != NULL && fgets(text, sizeof(text), file) != NULL && unlink("hold") == 0;
    if (file != NULL)
        fclose(file);
    pid_t pid = (pid_t)strtol(text, NULL, 10);
    if (!ok || pid <= 1)
        return false;
    pause_ms(100); /* so that it has given its own results */
    kill(pid, SIGSTOP);
    pause_ms(300);
    kill(pid, strchr(text, '!') != NULL ? SIGKILL : SIGCONT);
    return true;
}

static int32_t probe(void *ctx, const HcommNicDiagProbeParams *params, const HcommNicDiagFlow *flows,
                     uint32_t flow_count, HcommNicDiagFlowResult *results, HcommNicDiagSample *samples)
{
    HcommNicDiagProbeParams asked = *params;
    if (!IS_ZERO(asked.reserved) || !IS_ZERO(flows->reserved))
        return HCCL_E_PARA;
    if (has(NULL, "later"))
        SCRIBBLE(asked.reserved);
    if (has(NULL, "narrow") && (flow_count > 2 || params->count > 7))
        return HCCL_E_PARA;
    if (has(ctx, "stuck"))
        close(creat("is_stuck", 0600));
    while (has(ctx, "stuck"))
        pause_ms(10);
    int32_t result = base_diag->probe(ctx, &asked, flows, flow_count, results, samples);
    bool held = has(ctx, "holds") && hold_peer();
    /* As on a real network, probes of a stopped responder are simply never answered. */
    for (uint32_t f = 0; held && f < flow_count; f++) {
        for (uint32_t i = 0; strncmp(flows[f].peer.text, "10.1.1.", 7) == 0 && i < params->count; i++)
            samples[f * params->count + i].outcome = HCOMM_NIC_DIAG_LOST;
    }
    if (has(ctx, "starved_peer")) {
        samples[0].outcome = HCOMM_NIC_DIAG_LOST;
        samples[1].responderDelayNs = 200000000;
    }
    return result;
}

static void set_size(CommAbiHeader *header, uint32_t least_bytes, uint32_t with_more_bytes)
{
    if (has(NULL, "later"))
        header->size = with_more_bytes;
    if (has(NULL, "cut_tables"))
        header->size = least_bytes - sizeof(void *);
}

static void set_host(const HcommNicHost *given)
{
    static WITH_MORE(HcommNicHost) host;
    host.table = *given;
    SCRIBBLE(host.more);
    set_size(&host.table.header, HCOMM_NIC_HOST_MIN_SIZE, sizeof(host));
    base_caps->setHost(&host.table);
}

/* The first calls come before the agent has threads for its devices. */
const void *HcommNicPluginGetExtension(const char *name, uint32_t version)
{
    HcommNicPluginGetExtensionFunc get = dlsym(base, "HcommNicPluginGetExtension");
    const void *table = get != NULL ? get(name, version) : NULL;
    if (table == NULL)
        return NULL;
    if (strcmp(name, HCOMM_NIC_CAPS_NAME) == 0) {
        if (base_caps == NULL) {
            base_caps = table;
            caps.table = *base_caps;
            caps.table.setHost = base_caps->setHost != NULL ? set_host : NULL;
            caps.table.flags |= has(NULL, "later") ? UINT64_C(1) << 20 : 0;
            SCRIBBLE(caps.more);
            set_size(&caps.table.header, HCOMM_NIC_CAPS_MIN_SIZE, sizeof(caps));
        }
        return &caps;
    }
    if (has(NULL, "no_diag"))
        return NULL;
    if (base_diag == NULL) {
        base_diag = table;
        diag.table = *base_diag;
        diag.table.lastError = last_error;
        diag.table.getLimits = get_limits;
        diag.table.getAddress = get_address;
        diag.table.getCounters = get_counters;
        diag.table.trace = trace;
        diag.table.probe = probe;
        SCRIBBLE(diag.more);
        set_size(&diag.table.header, HCOMM_NIC_DIAG_MIN_SIZE, sizeof(diag));
    }
    return &diag;
}

const HcommNicPluginInfo *HcommNicPluginGetInfo(void)
{
    return ((HcommNicPluginGetInfoFunc)dlsym(base, "HcommNicPluginGetInfo"))();
}

static int32_t export_large(void *ctx, void *handle, void **descriptor, uint32_t *size)
{
    static uint8_t bytes[2049];
    (void)ctx, (void)handle;
    *descriptor = bytes;
    *size = has(NULL, "descriptor_2049") ? 2049 : 2048;
    return HCCL_SUCCESS;
}

int32_t HcommNicPluginCreateEndpoint(const EndpointDesc *desc, void **outCtx, HcommNicEndpointOps **outOps)
{
    static HcommNicEndpointOps ops; /* for tests with one device */
    int32_t result =
        ((HcommNicPluginCreateEndpointFunc)dlsym(base, "HcommNicPluginCreateEndpoint"))(desc, outCtx, outOps);
    if (result == HCCL_SUCCESS && has(NULL, "large_descriptor")) {
        ops = **outOps;
        ops.memoryExport = export_large;
        *outOps = &ops;
    }
    return result;
}

int32_t HcommNicPluginCreateChannel(void *epCtx, const HcommChannelDesc *desc, void **outCtx,
                                    HcommNicChannelOps **outOps)
{
    return ((HcommNicPluginCreateChannelFunc)dlsym(base, "HcommNicPluginCreateChannel"))(epCtx, desc, outCtx,
                                                                                         outOps);
}
