/* SPDX-License-Identifier: Apache-2.0 */
/* The `diag` extension: each slot checks its arguments, and calls the back end's hook or the kit's own code.
 */
#include "diag_port.h"

enum {
    MIN_SRC_PORT = 1024, /* below it, binding needs a privilege */
    ALL_FEATURES = HCOMM_NIC_DIAG_HAS_NEIGHBOR | HCOMM_NIC_DIAG_HAS_COUNTERS | HCOMM_NIC_DIAG_HAS_TRACE |
                   HCOMM_NIC_DIAG_HAS_REPLY_TRACE | HCOMM_NIC_DIAG_HAS_PROBE |
                   HCOMM_NIC_DIAG_HAS_RESPONDER_DELAY,
};

/* Set once, before anybody has the table. */
static const struct kit_diag_backend *backend;
static CommProtocol protocol;
static HcommNicDiagLimits limits;

static int32_t check_call(const void *ctx, const void *argument, uint32_t feature, const char *what)
{
    if (ctx == NULL || argument == NULL)
        return DIAG_FAIL_NULL();
    if (!(limits.features & feature))
        return KIT_DIAG_ERROR(HCCL_E_NOT_SUPPORT, "this back end has no %s", what);
    return HCCL_SUCCESS;
}

static int32_t get_limits(HcommNicDiagLimits *out)
{
    if (out == NULL)
        return DIAG_FAIL_NULL();
    *out = limits;
    return backend->adjust_limits != NULL ? backend->adjust_limits(out) : HCCL_SUCCESS;
}

static int32_t resolve_device(const HcommNicDiagDevice *device, EndpointDesc *desc)
{
    if (device == NULL || desc == NULL)
        return DIAG_FAIL_NULL();
    EndpointDescInit(desc, 1);
    desc->protocol = protocol;
    desc->loc.locType = ENDPOINT_LOC_TYPE_HOST;
    desc->loc.host.id = device->id;
    memset(&desc->commAddr, 0, sizeof desc->commAddr);
    return backend->resolve_device != NULL ? backend->resolve_device(device, &desc->commAddr)
                                           : kit_diag_find_interface(device, &desc->commAddr);
}

static int32_t get_address(void *ctx, HcommNicDiagAddress *out)
{
    struct kit_endpoint *endpoint = ctx;
    struct diag_port *port;

    if (ctx == NULL || out == NULL)
        return DIAG_FAIL_NULL();
    struct kit_address address = endpoint->address;
    const int32_t result = backend->get_address != NULL ? backend->get_address(endpoint, &address)
                                                        : diag_port_get(endpoint, &port);
    *out = kit_diag_address_text(&address);
    return result;
}

static int32_t get_neighbor(void *ctx, uint32_t wait_ms, HcommNicDiagNeighbor *neighbor)
{
    struct diag_port *port;
    int32_t result = check_call(ctx, neighbor, HCOMM_NIC_DIAG_HAS_NEIGHBOR, "LLDP");

    if (result != HCCL_SUCCESS)
        return result;
    memset(neighbor, 0, sizeof *neighbor);
    if (backend->get_neighbor != NULL)
        return backend->get_neighbor(ctx, wait_ms, neighbor);
    result = diag_port_get(ctx, &port);
    return result != HCCL_SUCCESS ? result : diag_lldp_neighbor(&port->lldp, &port->netif, wait_ms, neighbor);
}

static int32_t get_counters(void *ctx, HcommNicDiagCounters *counters)
{
    const int32_t result = check_call(ctx, counters, HCOMM_NIC_DIAG_HAS_COUNTERS, "counters");

    if (result != HCCL_SUCCESS)
        return result;
    memset(counters, 0, sizeof *counters);
    return backend->get_counters != NULL ? backend->get_counters(ctx, counters)
                                         : kit_diag_read_interface(ctx, counters);
}

static int32_t trace_over_udp(struct kit_endpoint *endpoint, const HcommNicDiagFlow *flow,
                              const HcommNicDiagTraceParams *params, HcommNicDiagPath *path)
{
    struct diag_route route = {
        .src_port = flow->srcPort, .dst_port = flow->responderPort, .traffic_class = flow->trafficClass};
    struct diag_port *port;
    const int32_t result = diag_port_get(endpoint, &port);

    if (result != HCCL_SUCCESS)
        return result;
    if (backend->udp_port != 0) {
        /* Replies have their requests' ports, so both directions are traced alike. */
        route.dst_port = backend->udp_port;
        route.witness_port = flow->responderPort;
    } else if (params->direction == HCOMM_NIC_DIAG_REPLY) {
        /* Between probes nothing holds a source port, and a host rations its ICMP. */
        route.src_port = route.witness_port = flow->responderPort;
        route.dst_port = flow->srcPort;
    }
    kit_diag_read_address(&flow->peer, &route.peer);
    return diag_udp_trace(port->udp, &route, params, path);
}

static int32_t trace(void *ctx, const HcommNicDiagFlow *given_flow,
                     const HcommNicDiagTraceParams *given_params, HcommNicDiagPath *path)
{
    if (given_flow == NULL || given_params == NULL)
        return DIAG_FAIL_NULL();
    HcommNicDiagFlow flow = *given_flow;
    HcommNicDiagTraceParams params = *given_params;
    int32_t result = check_call(ctx, path, HCOMM_NIC_DIAG_HAS_TRACE, "traces");

    if (result == HCCL_SUCCESS)
        result = diag_begin_trace(&limits, &flow, &params);
    if (result != HCCL_SUCCESS)
        return result;
    memset(path, 0, sizeof *path);
    result = backend->trace != NULL ? backend->trace(ctx, &flow, &params, path)
                                    : trace_over_udp(ctx, &flow, &params, path);
    diag_finish_path(path, &flow.peer);
    return result;
}

static int32_t open_port(struct kit_endpoint *endpoint, struct diag_port **port)
{
    const int32_t result = diag_port_get(endpoint, port);
    return result == HCCL_SUCCESS && backend->send != NULL ? diag_datagram_open(*port) : result;
}

static int32_t start_responder(void *ctx, uint16_t given_port)
{
    const uint16_t udp_port = given_port != 0 ? given_port : KIT_DIAG_RESPONDER_PORT;
    struct diag_port *port;
    int32_t result = check_call(ctx, ctx, HCOMM_NIC_DIAG_HAS_PROBE, "responder");

    if (result != HCCL_SUCCESS)
        return result;
    if (backend->start_responder != NULL) {
        diag_release_with(ctx);
        return backend->start_responder(ctx, udp_port);
    }
    result = open_port(ctx, &port);
    if (result != HCCL_SUCCESS)
        return result;
    diag_datagram_answer(port, true);
    return diag_udp_respond(port->udp, udp_port, port->queue);
}

static int32_t stop_responder(void *ctx)
{
    const int32_t result = check_call(ctx, ctx, HCOMM_NIC_DIAG_HAS_PROBE, "responder");

    if (result != HCCL_SUCCESS)
        return result;
    struct diag_port *port = diag_port_find(ctx);
    if (backend->stop_responder != NULL) {
        backend->stop_responder(ctx);
    } else if (port != NULL) {
        diag_udp_stop(port->udp);
        diag_datagram_answer(port, false);
    }
    return HCCL_SUCCESS;
}

static int32_t probe_in_rounds(struct kit_endpoint *endpoint, const HcommNicDiagProbeParams *params,
                               const HcommNicDiagFlow *flows, uint32_t flow_count,
                               HcommNicDiagFlowResult *results, HcommNicDiagSample *samples)
{
    struct diag_port *port;
    int32_t result = open_port(endpoint, &port);

    if (result != HCCL_SUCCESS || flow_count == 0)
        return result;
    struct diag_batch *batch = diag_batch_new(params, flows, flow_count, results);
    if (batch == NULL)
        return KIT_DIAG_ERROR(HCCL_E_MEMORY, "out of memory for %u flows of %u packets", flow_count,
                              params->count);
    if (backend->send != NULL)
        result = diag_datagram_probe(port, batch);
    else
        diag_udp_probe(port->udp, batch);
    diag_batch_finish(batch, samples);
    return result;
}

static int32_t probe(void *ctx, const HcommNicDiagProbeParams *params, const HcommNicDiagFlow *given_flows,
                     uint32_t flow_count, HcommNicDiagFlowResult *results, HcommNicDiagSample *samples)
{
    HcommNicDiagFlow flows[KIT_DIAG_MAX_FLOWS];
    int32_t result = check_call(ctx, params, HCOMM_NIC_DIAG_HAS_PROBE, "probes");

    if (result == HCCL_SUCCESS)
        result = diag_begin_probe(&limits, params, given_flows, flow_count, flows, results, samples);
    if (result != HCCL_SUCCESS)
        return result;
    HcommNicDiagProbeParams settled = *params;
    if (settled.intervalUs < limits.minIntervalUs)
        settled.intervalUs = limits.minIntervalUs;
    if (backend->probe == NULL)
        return probe_in_rounds(ctx, &settled, flows, flow_count, results, samples);
    result = backend->probe(ctx, &settled, flows, flow_count, results, samples);
    for (uint32_t f = 0; f < flow_count; f++)
        diag_tally(&results[f], samples + (size_t)f * params->count, params->count);
    return result;
}

const char *diag_problem(const struct kit_diag_backend *given)
{
    if (given == NULL)
        return NULL;
    if (given->send != NULL && (given->probe != NULL || given->start_responder != NULL))
        return "its `diag` has `send`, so it cannot have `probe` or `start_responder`";
    if (given->send != NULL && (given->open == NULL || given->close == NULL))
        return given->open == NULL ? "its `diag` has no `open`" : "its `diag` has no `close`";
    if (given->send == NULL && given->open != NULL)
        return "its `diag` has no `send`";
    if ((given->start_responder == NULL) != (given->stop_responder == NULL))
        return given->start_responder == NULL ? "its `diag` has no `start_responder`"
                                              : "its `diag` has no `stop_responder`";
    if (given->limits.maxTargets > KIT_DIAG_MAX_FLOWS)
        return "its `diag` has a `maxTargets` above KIT_DIAG_MAX_FLOWS";
    if (given->probe == NULL && (given->limits.maxPayloadBytes > KIT_DIAG_MAX_PAYLOAD_BYTES ||
                                 given->limits.maxCount > DIAG_BATCH_MAX_COUNT))
        return "its `diag` has a `maxPayloadBytes` or `maxCount` above the kit's, and no `probe`";
    return NULL;
}

static uint32_t given_or(uint32_t given, uint32_t otherwise)
{
    return given != 0 ? given : otherwise;
}

const HcommNicDiagOps *diag_ops_of(const struct kit_plugin *plugin)
{
    static const HcommNicDiagOps ops = {
        .header = HCOMM_NIC_DIAG_HEADER,
        .lastError = kit_diag_last_error,
        .getLimits = get_limits,
        .resolveDevice = resolve_device,
        .getAddress = get_address,
        .getNeighbor = get_neighbor,
        .getCounters = get_counters,
        .trace = trace,
        .startResponder = start_responder,
        .stopResponder = stop_responder,
        .probe = probe,
    };

    backend = plugin->diag;
    protocol = plugin->protocols[0];
    limits = backend->limits;
    limits.features = given_or(limits.features, ALL_FEATURES);
    limits.maxTargets = given_or(limits.maxTargets, KIT_DIAG_MAX_FLOWS);
    limits.maxCount = given_or(limits.maxCount, DIAG_BATCH_MAX_COUNT);
    limits.maxPayloadBytes = given_or(limits.maxPayloadBytes, KIT_DIAG_MAX_PAYLOAD_BYTES);
    limits.maxIntervalUs = given_or(limits.maxIntervalUs, DIAG_BATCH_MAX_INTERVAL_US);
    limits.minSrcPort = (uint16_t)given_or(limits.minSrcPort, MIN_SRC_PORT);
    limits.maxSrcPort = (uint16_t)given_or(limits.maxSrcPort, UINT16_MAX);
    if (backend->probe == NULL && limits.minIntervalUs < DIAG_BATCH_MIN_INTERVAL_US)
        limits.minIntervalUs = DIAG_BATCH_MIN_INTERVAL_US;
    return &ops;
}
