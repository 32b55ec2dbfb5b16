#include "roce_diag.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "diag_port.h"
#include "roce_probe.h"

enum {
    TRACE_COST_MS = 100, /* the last hop is silent on port 4791, and is given this long */
};

static const HcommNicDiagLimits roce_limits = DIAG_PORT_LIMITS(ROCE_MIN_SRC_PORT, TRACE_COST_MS);

static int32_t prober_of(void *ctx, struct diag_port **found, struct roce_prober **out)
{
    int32_t result = diag_port_get(ctx, ctx, found);
    if (result != HCCL_SUCCESS)
        return result;
    struct diag_port *port = *found;
    pthread_mutex_lock(&port->extra_lock);
    if (port->extra == NULL) {
        struct roce_prober *prober = calloc(1, sizeof *prober);
        result = prober != NULL ? roce_ud_open(&port->netif.ip, &prober->ud)
                                : DIAG_FAIL(HCCL_E_MEMORY, "out of memory");
        if (result == HCCL_SUCCESS) {
            pthread_mutex_init(&prober->lock, NULL);
            port->extra = prober;
        } else {
            free(prober);
        }
    }
    *out = port->extra;
    pthread_mutex_unlock(&port->extra_lock);
    return result;
}

static void free_prober(void *extra)
{
    struct roce_prober *prober = extra;
    roce_ud_close(prober->ud);
    pthread_mutex_destroy(&prober->lock);
    free(prober);
}

static int32_t get_limits(HcommNicDiagLimits *limits)
{
    if (limits == NULL)
        return DIAG_FAIL_NULL();
    *limits = roce_limits;
    return HCCL_SUCCESS;
}

static int32_t resolve_device(const HcommNicDiagDevice *device, EndpointDesc *desc)
{
    if (device == NULL || desc == NULL)
        return DIAG_FAIL_NULL();
    struct roce_gid gid;
    struct diag_netif netif;
    const int32_t result = device->name != NULL && diag_netif_by_name(device->name, &netif) == HCCL_SUCCESS
                               ? roce_gid_by_ip(&netif.ip, &gid)
                               : roce_gid_by_device(device->name, device->id, &gid);
    if (result == HCCL_SUCCESS) {
        diag_describe(COMM_PROTOCOL_ROCE, device->id, &gid.ip, desc);
        ibv_close_device(gid.context);
    }
    return result;
}

static int32_t get_counters(void *ctx, HcommNicDiagCounters *counters)
{
    struct diag_port *port;
    struct roce_prober *prober;
    int32_t result = diag_port_counters(ctx, counters);
    if (result == HCCL_SUCCESS)
        result = prober_of(ctx, &port, &prober);
    if (result != HCCL_SUCCESS)
        return result;
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/ports/%u", prober->ud->gid.context->device->ibdev_path,
             prober->ud->gid.port);
    diag_counters_read_rdma_port(counters, folder);
    return HCCL_SUCCESS;
}

/* Replies have their requests' ports, so both directions are traced alike. */
static int32_t trace(void *ctx, const HcommNicDiagFlow *flow, const HcommNicDiagTraceParams *params,
                     HcommNicDiagPath *path)
{
    struct diag_port *port;
    HcommNicDiagTraceParams settled;
    int32_t result = diag_port_get(ctx, path, &port);
    if (result == HCCL_SUCCESS)
        result = diag_begin_trace(&roce_limits, flow, params, &settled, path);
    if (result != HCCL_SUCCESS)
        return result;
    struct diag_route route = {.src_port = flow->srcPort,
                               .dst_port = DIAG_ROCE_PORT,
                               .witness_port = diag_responder_port(flow->responderPort),
                               .traffic_class = flow->trafficClass};
    diag_ip_from_address(&flow->peer, &route.peer);
    return diag_udp_trace(port->udp, &route, &settled, path);
}

static void set_answering(struct roce_ud *ud, bool on)
{
    pthread_mutex_lock(&ud->lock);
    ud->answering = on;
    pthread_mutex_unlock(&ud->lock);
}

static int32_t start_responder(void *ctx, uint16_t udp_port)
{
    struct diag_port *port;
    struct roce_prober *prober;
    const int32_t result = prober_of(ctx, &port, &prober);
    if (result != HCCL_SUCCESS)
        return result;
    set_answering(prober->ud, true);
    return diag_udp_respond(port->udp, diag_responder_port(udp_port), prober->ud->qp->qp_num);
}

static int32_t stop_responder(void *ctx)
{
    struct diag_port *port;
    const int32_t result = diag_port_get(ctx, ctx, &port);
    if (result != HCCL_SUCCESS)
        return result;
    diag_udp_stop(port->udp);
    pthread_mutex_lock(&port->extra_lock);
    if (port->extra != NULL)
        set_answering(((struct roce_prober *)port->extra)->ud, false);
    pthread_mutex_unlock(&port->extra_lock);
    return HCCL_SUCCESS;
}

static int32_t probe(void *ctx, const HcommNicDiagProbeParams *params, const HcommNicDiagFlow *flows,
                     uint32_t flow_count, HcommNicDiagFlowResult *results, HcommNicDiagSample *samples)
{
    struct diag_port *port;
    struct roce_prober *prober;
    int32_t result = diag_begin_probe(&roce_limits, params, flows, flow_count, results, samples);
    if (result == HCCL_SUCCESS)
        result = prober_of(ctx, &port, &prober);
    return result != HCCL_SUCCESS
               ? result
               : roce_prober_probe(prober, port->udp, params, flows, flow_count, results, samples);
}

const HcommNicDiagOps *roce_diag_extension(void)
{
    static const HcommNicDiagOps ops = {
        .header = HCOMM_NIC_DIAG_HEADER,
        .lastError = diag_last_error,
        .getLimits = get_limits,
        .resolveDevice = resolve_device,
        .getAddress = diag_port_address,
        .getNeighbor = diag_port_neighbor,
        .getCounters = get_counters,
        .trace = trace,
        .startResponder = start_responder,
        .stopResponder = stop_responder,
        .probe = probe,
    };
    return &ops;
}

void roce_diag_release(void *endpoint_ctx)
{
    diag_port_release(endpoint_ctx, free_prober);
}
