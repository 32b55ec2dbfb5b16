#include "socket_diag.h"

#include "diag_port.h"
#include "kit_endpoint.h"

enum {
    SOCKET_PROTOCOL = 1100,
};

static const HcommNicDiagLimits socket_limits = {
    .features = HCOMM_NIC_DIAG_HAS_NEIGHBOR | HCOMM_NIC_DIAG_HAS_COUNTERS | HCOMM_NIC_DIAG_HAS_TRACE |
                HCOMM_NIC_DIAG_HAS_REPLY_TRACE | HCOMM_NIC_DIAG_HAS_PROBE |
                HCOMM_NIC_DIAG_HAS_RESPONDER_DELAY,
    .maxTargets = DIAG_BATCH_MAX_FLOWS,
    .maxCount = DIAG_BATCH_MAX_COUNT,
    .maxPayloadBytes = DIAG_MAX_PAYLOAD_BYTES,
    .minIntervalUs = DIAG_BATCH_MIN_INTERVAL_US,
    .maxIntervalUs = DIAG_BATCH_MAX_INTERVAL_US,
    .traceCostMs = DIAG_UDP_TRACE_COST_MS,
    .minSrcPort = 1024,
    .maxSrcPort = UINT16_MAX,
};

static int32_t port_of(void *ctx, const void *output, struct diag_port **port)
{
    const struct kit_endpoint *endpoint = ctx;
    if (endpoint == NULL || output == NULL)
        return DIAG_FAIL_NULL();
    return diag_port_get(endpoint, &endpoint->desc.commAddr, port);
}

static int32_t get_limits(HcommNicDiagLimits *limits)
{
    if (limits == NULL)
        return DIAG_FAIL_NULL();
    *limits = socket_limits;
    return HCCL_SUCCESS;
}

static int32_t resolve_device(const HcommNicDiagDevice *device, EndpointDesc *desc)
{
    if (device == NULL || desc == NULL)
        return DIAG_FAIL_NULL();
    struct diag_netif netif;
    const int32_t result = device->name != NULL ? diag_netif_by_name(device->name, &netif)
                                                : diag_netif_by_position(device->id, &netif);
    if (result == HCCL_SUCCESS)
        diag_describe(SOCKET_PROTOCOL, device->id, &netif.ip, desc);
    return result;
}

static int32_t get_address(void *ctx, HcommNicDiagAddress *address)
{
    struct diag_port *port;
    const int32_t result = port_of(ctx, address, &port);
    if (result == HCCL_SUCCESS)
        *address = diag_ip_text(&port->netif.ip);
    return result;
}

static int32_t get_neighbor(void *ctx, uint32_t wait_ms, HcommNicDiagNeighbor *neighbor)
{
    struct diag_port *port;
    const int32_t result = port_of(ctx, neighbor, &port);
    return result != HCCL_SUCCESS ? result : diag_lldp_neighbor(&port->lldp, &port->netif, wait_ms, neighbor);
}

static int32_t get_counters(void *ctx, HcommNicDiagCounters *counters)
{
    struct diag_port *port;
    const int32_t result = port_of(ctx, counters, &port);
    return result != HCCL_SUCCESS ? result : diag_netif_counters(&port->netif, counters);
}

static int32_t trace(void *ctx, const HcommNicDiagFlow *flow, const HcommNicDiagTraceParams *params,
                     HcommNicDiagPath *path)
{
    struct diag_port *port;
    HcommNicDiagTraceParams settled;
    int32_t result = port_of(ctx, path, &port);
    if (result == HCCL_SUCCESS)
        result = diag_begin_trace(&socket_limits, flow, params, &settled, path);
    if (result != HCCL_SUCCESS)
        return result;
    const uint16_t responder_port = diag_responder_port(flow->responderPort);
    const bool reply = settled.direction == HCOMM_NIC_DIAG_REPLY;
    struct diag_route route = {.src_port = reply ? responder_port : flow->srcPort,
                               .dst_port = reply ? flow->srcPort : responder_port,
                               /* Between probes nothing holds a source port, and a host rations its ICMP. */
                               .witness_port = reply ? responder_port : 0,
                               .traffic_class = flow->trafficClass};
    diag_ip_from_address(&flow->peer, &route.peer);
    return diag_udp_trace(port->udp, &route, &settled, path);
}

static int32_t start_responder(void *ctx, uint16_t udp_port)
{
    struct diag_port *port;
    const int32_t result = port_of(ctx, ctx, &port);
    return result != HCCL_SUCCESS ? result : diag_udp_respond(port->udp, diag_responder_port(udp_port), 0);
}

static int32_t stop_responder(void *ctx)
{
    struct diag_port *port;
    const int32_t result = port_of(ctx, ctx, &port);
    if (result == HCCL_SUCCESS)
        diag_udp_stop(port->udp);
    return result;
}

static int32_t probe(void *ctx, const HcommNicDiagProbeParams *params, const HcommNicDiagFlow *flows,
                     uint32_t flow_count, HcommNicDiagFlowResult *results, HcommNicDiagSample *samples)
{
    struct diag_port *port;
    int32_t result = port_of(ctx, params, &port);
    if (result == HCCL_SUCCESS)
        result = diag_begin_probe(&socket_limits, params, flows, flow_count, results, samples);
    return result != HCCL_SUCCESS ? result
                                  : diag_udp_probe(port->udp, params, flows, flow_count, results, samples);
}

const HcommNicDiagOps *socket_diag_extension(void)
{
    static const HcommNicDiagOps ops = {
        .header = HCOMM_NIC_DIAG_HEADER,
        .lastError = diag_last_error,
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
    return &ops;
}

void socket_diag_release(void *endpoint_ctx)
{
    diag_port_release(endpoint_ctx, NULL);
}
