/* The caps and diag extensions, where a plugin has them. */
#include <arpa/inet.h>
#include <stdlib.h>

#include "cf_cases.h"

enum {
    FILL = 0xa5,
    MAX_OPTIONS = 1024,
    MAX_DEVICES = 256,
    PROBE_COUNT = 4,
    PROBE_TIMEOUT_US = 200000
};

/* A call to a slot of an extension, on the board like any other. */
#define CALL(table, slot, ...) (cf_enter(#table " " #slot), leave_with((table)->slot(__VA_ARGS__)))

static int32_t leave_with(int32_t result)
{
    cf_exit();
    return result;
}

static bool is_filled(const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (((const uint8_t *)bytes)[i] != FILL)
            return false;
    }
    return true;
}

static void check_header(struct cf_world *w, const char *name, uint32_t magic, uint32_t least_bytes)
{
    const CommAbiHeader *header = cf_extension(&w->plugin, name, 1);

    if (!header)
        cf_skip("the plugin has no %s extension", name);
    if (header->version != 1 || header->magicWord != magic || header->size < least_bytes)
        cf_fail(cf_format("version 1, magicWord 0x%08x and a size of at least %u", magic, least_bytes).text,
                "version %u, magicWord 0x%08x and size %u", header->version, header->magicWord, header->size);
}

void cf_case_extensions(struct cf_world *w)
{
    static const char *const unknown[] = {"", "cap", "capsule", "diagram", "no-such-extension"};

    if (!w->plugin.get_extension)
        cf_skip("the plugin has no extensions");
    for (uint32_t i = 0; i < CF_COUNT(unknown); i++) {
        if (cf_extension(&w->plugin, unknown[i], 1))
            cf_fail(cf_format("NULL for the extension \"%s\"", unknown[i]).text, "a table");
    }
    if (cf_extension(&w->plugin, HCOMM_NIC_CAPS_NAME, INT32_MAX) ||
        cf_extension(&w->plugin, HCOMM_NIC_DIAG_NAME, INT32_MAX))
        cf_fail(cf_format("NULL for version %d", INT32_MAX).text, "a table");
}

void cf_case_caps(struct cf_world *w)
{
    check_header(w, HCOMM_NIC_CAPS_NAME, HCOMM_NIC_CAPS_MAGIC_WORD, HCOMM_NIC_CAPS_MIN_SIZE);
    const HcommNicCaps *caps = cf_caps(&w->plugin);

    if (caps->optionCount > MAX_OPTIONS)
        cf_fail("an array of optionCount options", "optionCount %u; the limit is %d", caps->optionCount,
                MAX_OPTIONS);
    if (caps->optionCount > 0 && !caps->options)
        cf_fail("an array of optionCount options", "optionCount %u and options %p", caps->optionCount,
                (const void *)caps->options);
    cf_enter("the reading of the caps options");
    for (uint32_t i = 0; i < caps->optionCount; i++) {
        const HcommNicOptionInfo *option = &caps->options[i];
        char *end;

        if (!option->name || !option->name[0] || !option->help || !option->defaultValue)
            cf_fail("a name, a default and a help text", "option %u lacks one", i);
        if (option->type != HCOMM_NIC_OPTION_INT)
            continue;
        int64_t value = strtoll(option->defaultValue, &end, 10);
        if (*end || end == option->defaultValue || value < option->min || value > option->max)
            cf_fail(
                cf_format("a default from %ld to %ld for %s", option->min, option->max, option->name).text,
                "\"%s\"", option->defaultValue);
    }
    cf_exit();
}

void cf_case_caps_devices(struct cf_world *w)
{
    static HcommNicDeviceInfo devices[MAX_DEVICES + 1];
    const HcommNicCaps *caps = cf_caps(&w->plugin);
    const uint32_t capacities[] = {MAX_DEVICES, 1, 0};
    uint32_t total = 0;

    cf_need(caps && caps->getDevices, "getDevices");
    for (uint32_t i = 0; i < CF_COUNT(capacities); i++) {
        uint32_t count = UINT32_MAX;

        memset(devices, FILL, sizeof(devices));
        int32_t result =
            CALL(caps, getDevices, (CommProtocol)w->plan->protocol, devices, capacities[i], &count);
        if (result != HCCL_SUCCESS && i == 0)
            cf_skip("getDevices returned %s", cf_result_text(result).text);
        total = i == 0 ? count : total;
        cf_doubt(true); /* a device may have come or gone */
        if (result != HCCL_SUCCESS || count != total || count == UINT32_MAX)
            cf_fail(cf_format("0, and the number of devices, with capacity %u", capacities[i]).text,
                    "%s and count %u, where it first gave %u", cf_result_text(result).text, count, total);
        cf_doubt(false);
        if (!is_filled(&devices[capacities[i]], sizeof(*devices)))
            cf_fail(cf_format("at most %u entries", capacities[i]).text, "getDevices wrote the next one too");
        for (uint32_t j = 0; j < count && j < capacities[i]; j++) {
            if (!memchr(devices[j].name, '\0', sizeof(devices[j].name)))
                cf_fail("a name that ends with a NUL", "device %u has none", j);
        }
    }
}

static const HcommNicDiagOps *need_diag(struct cf_world *w, HcommNicDiagLimits *limits)
{
    const HcommNicDiagOps *diag = cf_diag(&w->plugin);

    if (!diag)
        cf_skip("the plugin has no diag extension");
    if (!diag->lastError || !diag->getLimits || !diag->resolveDevice || !diag->getAddress ||
        !diag->getNeighbor || !diag->getCounters || !diag->trace || !diag->startResponder ||
        !diag->stopResponder || !diag->probe) {
        if (cf_cases[w->plan->case_index].rule == ABI_RULE_DIAG)
            cf_fail("ten functions", "a slot is NULL");
        cf_skip("the diag table has a NULL slot");
    }
    memset(limits, 0, sizeof(*limits));
    int32_t result = CALL(diag, getLimits, limits);
    if (result != HCCL_SUCCESS)
        cf_fail("getLimits returns 0", "it returned %s", cf_result_text(result).text);
    return diag;
}

void cf_case_diag(struct cf_world *w)
{
    HcommNicDiagLimits limits;

    check_header(w, HCOMM_NIC_DIAG_NAME, HCOMM_NIC_DIAG_MAGIC_WORD, HCOMM_NIC_DIAG_MIN_SIZE);
    need_diag(w, &limits);
    if ((limits.features & HCOMM_NIC_DIAG_HAS_PROBE) &&
        (limits.maxTargets == 0 || limits.maxCount == 0 || limits.minIntervalUs > limits.maxIntervalUs ||
         limits.minSrcPort > limits.maxSrcPort))
        cf_fail("limits that admit a probe",
                "%u targets, %u packets, intervals of %u to %u us, ports %u to %u", limits.maxTargets,
                limits.maxCount, limits.minIntervalUs, limits.maxIntervalUs, limits.minSrcPort,
                limits.maxSrcPort);
}

static void check_address(const HcommNicDiagAddress *address, const char *what)
{
    uint8_t bytes[16];

    if (!memchr(address->text, '\0', sizeof(address->text)) ||
        (address->text[0] && inet_pton(AF_INET, address->text, bytes) != 1 &&
         inet_pton(AF_INET6, address->text, bytes) != 1))
        cf_fail(cf_format("%s is empty or a numeric address", what).text, "\"%.48s\"", address->text);
}

/* A device may fail to answer: that is its state, not a fault of the plugin. */
static bool answered(const HcommNicDiagOps *diag, const char *slot, bool declared, int32_t result)
{
    if (declared == (result == HCCL_E_NOT_SUPPORT))
        cf_fail(cf_format("%s answers NOT_SUPPORT if, and only if, its feature is not declared", slot).text,
                "it is %s, and returned %s", declared ? "declared" : "not declared",
                cf_result_text(result).text);
    if (result == HCCL_SUCCESS || !declared)
        return result == HCCL_SUCCESS;
    cf_enter("diag lastError");
    const char *cause = diag->lastError();
    if (!cause || !cause[0])
        cf_fail(
            cf_format("a cause in lastError after %s returned %s", slot, cf_result_text(result).text).text,
            "it is NULL or empty");
    cf_note("%s failed, so its results were not checked: %s", slot, cause);
    cf_exit();
    return false;
}

/* A flow from the device to itself, so that nothing leaves for another host. */
static bool own_flow(struct cf_world *w, const HcommNicDiagOps *diag, const HcommNicDiagLimits *limits,
                     HcommNicDiagFlow *flow)
{
    uint16_t port = cf_claim_free_port(&w->port_claims[0]);

    *flow = (HcommNicDiagFlow){.responderPort = cf_claim_free_port(&w->port_claims[1])};
    flow->srcPort = port >= limits->minSrcPort && port <= limits->maxSrcPort ? port : limits->maxSrcPort;
    memset(&flow->peer, FILL, sizeof(flow->peer));
    if (!answered(diag, "getAddress", true, CALL(diag, getAddress, w->endpoint.ctx, &flow->peer)))
        return false;
    check_address(&flow->peer, "the device's address");
    return flow->peer.text[0];
}

void cf_case_diag_queries(struct cf_world *w)
{
    HcommNicDiagLimits limits;
    const HcommNicDiagOps *diag = need_diag(w, &limits);
    HcommNicDiagTraceParams params = {.maxHops = 2, .hopTimeoutMs = 50};
    HcommNicDiagNeighbor neighbor;
    HcommNicDiagCounters counters;
    HcommNicDiagFlow flow;
    HcommNicDiagPath path;

    cf_open_endpoint(w);
    cf_set_patience(CF_PATIENCE_LONELY);
    memset(&neighbor, FILL, sizeof(neighbor));
    memset(&path, FILL, sizeof(path));
    if (answered(diag, "getNeighbor", limits.features & HCOMM_NIC_DIAG_HAS_NEIGHBOR,
                 CALL(diag, getNeighbor, w->endpoint.ctx, 0, &neighbor))) {
        check_address(&neighbor.management, "the neighbour's management address");
        if (!memchr(neighbor.chassis, '\0', sizeof(neighbor.chassis)) ||
            !memchr(neighbor.port, '\0', sizeof(neighbor.port)) ||
            !memchr(neighbor.name, '\0', sizeof(neighbor.name)))
            cf_fail("the neighbour's texts end with a NUL", "one does not");
    }
    answered(diag, "getCounters", limits.features & HCOMM_NIC_DIAG_HAS_COUNTERS,
             CALL(diag, getCounters, w->endpoint.ctx, &counters));
    if (!own_flow(w, diag, &limits, &flow) ||
        !answered(diag, "trace", limits.features & HCOMM_NIC_DIAG_HAS_TRACE,
                  CALL(diag, trace, w->endpoint.ctx, &flow, &params, &path)))
        return;
    if (path.hopCount > params.maxHops)
        cf_fail(cf_format("a path of at most %u hops", params.maxHops).text, "hopCount %u", path.hopCount);
    for (uint32_t i = 0; i < path.hopCount; i++)
        check_address(&path.hops[i], "a hop");
}

static void expect_error(const char *call, int32_t result)
{
    if (result == HCCL_SUCCESS)
        cf_fail(cf_format("%s is refused", call).text, "it returned 0");
}

void cf_case_diag_arguments(struct cf_world *w)
{
    HcommNicDiagLimits limits;
    const HcommNicDiagOps *diag = need_diag(w, &limits);
    HcommNicDiagProbeParams params = {.count = 1, .intervalUs = limits.minIntervalUs, .timeoutUs = 1000};
    HcommNicDiagSample samples[1];
    HcommNicDiagFlowResult totals;
    HcommNicDiagFlow flow;
    EndpointDesc desc;

    cf_open_endpoint(w);
    void *ctx = w->endpoint.ctx;
    cf_hint("an argument was NULL or beyond the limits");
    expect_error("getLimits with NULL", CALL(diag, getLimits, NULL));
    expect_error("resolveDevice with NULL", CALL(diag, resolveDevice, NULL, &desc));
    expect_error("getAddress with NULL", CALL(diag, getAddress, ctx, NULL));
    expect_error("getNeighbor with NULL", CALL(diag, getNeighbor, ctx, 0, NULL));
    expect_error("getCounters with NULL", CALL(diag, getCounters, ctx, NULL));
    expect_error("trace with NULL", CALL(diag, trace, ctx, NULL, NULL, NULL));
    expect_error("probe with NULL", CALL(diag, probe, ctx, NULL, NULL, 1, NULL, NULL));
    if (!own_flow(w, diag, &limits, &flow))
        return;
    params.count = 0;
    expect_error("probe with count 0", CALL(diag, probe, ctx, &params, &flow, 1, &totals, samples));
    params.count = 1;
    params.payloadBytes = limits.maxPayloadBytes + 1;
    if (params.payloadBytes > 0)
        expect_error("probe with more than maxPayloadBytes",
                     CALL(diag, probe, ctx, &params, &flow, 1, &totals, samples));
}

static void check_totals(const HcommNicDiagFlowResult *totals, const HcommNicDiagSample *samples,
                         uint32_t count)
{
    uint32_t outcomes[HCOMM_NIC_DIAG_LOST + 1] = {0};

    for (uint32_t i = 0; i < count; i++) {
        if (samples[i].outcome > HCOMM_NIC_DIAG_LOST ||
            (samples[i].outcome == HCOMM_NIC_DIAG_ANSWERED &&
             samples[i].rttNs > PROBE_TIMEOUT_US * UINT64_C(1000)))
            cf_fail("a known outcome, and an answer within the timeout",
                    "sample %u has outcome %u and %lu ns", i, samples[i].outcome, samples[i].rttNs);
        outcomes[samples[i].outcome]++;
    }
    uint32_t sent = count - outcomes[HCOMM_NIC_DIAG_NOT_SENT];
    if (totals->sent != sent || totals->received != outcomes[HCOMM_NIC_DIAG_ANSWERED] ||
        totals->late != outcomes[HCOMM_NIC_DIAG_LATE] || (totals->status != HCCL_SUCCESS && sent > 0))
        cf_fail(cf_format("sent %u, received %u and late %u, as in the samples", sent,
                          outcomes[HCOMM_NIC_DIAG_ANSWERED], outcomes[HCOMM_NIC_DIAG_LATE])
                    .text,
                "sent %u, received %u, late %u and status %d", totals->sent, totals->received, totals->late,
                totals->status);
}

void cf_case_diag_probes(struct cf_world *w)
{
    HcommNicDiagLimits limits;
    const HcommNicDiagOps *diag = need_diag(w, &limits);
    HcommNicDiagProbeParams params = {.count = limits.maxCount < PROBE_COUNT ? limits.maxCount : PROBE_COUNT,
                                      .intervalUs = limits.minIntervalUs,
                                      .timeoutUs = PROBE_TIMEOUT_US};
    HcommNicDiagSample samples[PROBE_COUNT + 1];
    HcommNicDiagFlowResult totals[2];
    HcommNicDiagFlow flow;

    cf_need(limits.features & HCOMM_NIC_DIAG_HAS_PROBE, "probe");
    cf_open_endpoint(w);
    cf_set_patience(CF_PATIENCE_LONELY);
    memset(samples, FILL, sizeof(samples));
    memset(totals, FILL, sizeof(totals));
    if (!own_flow(w, diag, &limits, &flow) ||
        !answered(diag, "startResponder", true,
                  CALL(diag, startResponder, w->endpoint.ctx, flow.responderPort)) ||
        !answered(diag, "probe", true,
                  CALL(diag, probe, w->endpoint.ctx, &params, &flow, 1, totals, samples)))
        cf_skip("the device cannot probe now");
    if (!is_filled(&samples[params.count], sizeof(*samples)) || !is_filled(&totals[1], sizeof(*totals)))
        cf_fail(cf_format("one result and %u samples", params.count).text, "probe wrote past them");
    check_totals(totals, samples, params.count);
    answered(diag, "stopResponder", true, CALL(diag, stopResponder, w->endpoint.ctx));
}
