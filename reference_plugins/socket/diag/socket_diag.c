#include "socket_diag.h"

#include "diag_port.h"

enum {
    MIN_SRC_PORT = 1024,
    TRACE_COST_MS = 10,
};

static const HcommNicDiagLimits socket_limits = DIAG_PORT_LIMITS(MIN_SRC_PORT, TRACE_COST_MS);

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

static int32_t trace(void *ctx, const HcommNicDiagFlow *flow, const HcommNicDiagTraceParams *params,
                     HcommNicDiagPath *path)
{
    struct diag_port *port;
    HcommNicDiagTraceParams settled;
    int32_t result = diag_port_get(ctx, path, &port);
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
    const int32_t result = diag_port_get(ctx, ctx, &port);
    return result != HCCL_SUCCESS ? result : diag_udp_respond(port->udp, diag_responder_port(udp_port), 0);
}

static int32_t stop_responder(void *ctx)
{
    struct diag_port *port;
    const int32_t result = diag_port_get(ctx, ctx, &port);
    if (result == HCCL_SUCCESS)
        diag_udp_stop(port->udp);
    return result;
}

static int32_t probe(void *ctx, const HcommNicDiagProbeParams *params, const HcommNicDiagFlow *flows,
                     uint32_t flow_count, HcommNicDiagFlowResult *results, HcommNicDiagSample *samples)
{
    struct diag_port *port;
    int32_t result = diag_port_get(ctx, params, &port);
    if (result == HCCL_SUCCESS)
        result = diag_begin_probe(&socket_limits, params, flows, flow_count, results, samples);
    return result != HCCL_SUCCESS ? result
                                  : diag_udp_probe(port->udp, params, flows, flow_count, results, samples);
}

const HcommNicDiagOps socket_diag_ops = {
    .header = HCOMM_NIC_DIAG_HEADER,
    .lastError = diag_last_error,
    .getLimits = get_limits,
    .resolveDevice = resolve_device,
    .getAddress = diag_port_address,
    .getNeighbor = diag_port_neighbor,
    .getCounters = diag_port_counters,
    .trace = trace,
    .startResponder = start_responder,
    .stopResponder = stop_responder,
    .probe = probe,
};

void socket_diag_release(void *endpoint_ctx)
{
    diag_port_release(endpoint_ctx, NULL);
}
