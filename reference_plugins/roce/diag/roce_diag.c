#include "roce_diag.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "diag_port.h"
#include "roce.h"
#include "roce_probe.h"

enum {
    MAX_ADDRESSES = 1024,
    TRACE_COST_MS = 100, /* the last hop is silent on port 4791, and is given this long */
};

static const HcommNicDiagLimits roce_limits = DIAG_PORT_LIMITS(ROCE_MIN_SRC_PORT, TRACE_COST_MS);

static int32_t prober_of(void *ctx, struct diag_port **found, struct roce_prober **out)
{
    int32_t result = diag_port_get(ctx, ctx, found);
    if (result != HCCL_SUCCESS)
        return result;
    struct diag_port *port = *found;
    const struct roce_endpoint *endpoint = ctx;
    const struct kit_address gid = roce_gid_address(&endpoint->device.gid);
    if (kit_address_compare(&gid, &endpoint->kit.address) != 0)
        return DIAG_FAIL(
            HCCL_E_NOT_SUPPORT,
            "probes need the GID of %s itself; unset HCOMM_NIC_ROCE_DEVICE and HCOMM_NIC_ROCE_GID_INDEX",
            diag_ip_text(&port->netif.ip).text);
    pthread_mutex_lock(&port->extra_lock);
    if (port->extra == NULL) {
        struct roce_prober *prober = calloc(1, sizeof *prober);
        result = prober != NULL ? roce_ud_open(&endpoint->device, &prober->ud)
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

/* The list has each device's addresses together. Takes the first IPv4 one, or else the first routable one. */
static bool choose_address(const HcommNicDeviceInfo *list, uint32_t count, const HcommNicDiagDevice *device,
                           struct diag_ip *chosen)
{
    struct diag_netif netif;
    const bool is_netif = device->name != NULL && diag_netif_by_name(device->name, &netif) == HCCL_SUCCESS;
    const char *previous = NULL;
    uint32_t position = 0;
    *chosen = (struct diag_ip){0};
    for (uint32_t i = 0; i < count && chosen->family != AF_INET; i++) {
        struct diag_ip ip;
        if (!diag_ip_from_comm(&list[i].addr, &ip) || diag_ip_is_link_local(&ip))
            continue;
        position += previous != NULL && strcmp(previous, list[i].name) != 0;
        previous = list[i].name;
        const bool named =
            device->name != NULL ? strcmp(device->name, list[i].name) == 0 : position == device->id;
        if ((is_netif ? diag_ip_equal(&ip, &netif.ip) : named) &&
            (chosen->family == 0 || ip.family == AF_INET))
            *chosen = ip;
    }
    return chosen->family != 0;
}

static int32_t resolve_device(const HcommNicDiagDevice *device, EndpointDesc *desc)
{
    if (device == NULL || desc == NULL)
        return DIAG_FAIL_NULL();
    HcommNicDeviceInfo *list = malloc(MAX_ADDRESSES * sizeof *list);
    if (list == NULL)
        return DIAG_FAIL(HCCL_E_MEMORY, "out of memory");
    uint32_t count = 0;
    struct diag_ip ip;
    roce_list_devices(COMM_PROTOCOL_ROCE, list, MAX_ADDRESSES, &count);
    const bool found = choose_address(list, count < MAX_ADDRESSES ? count : MAX_ADDRESSES, device, &ip);
    free(list);
    if (!found && device->name != NULL)
        return DIAG_FAIL(HCCL_E_NOT_FOUND,
                         "\"%s\" is no device with a routable RoCE v2 address; see `hcomm-info`",
                         device->name);
    if (!found)
        return DIAG_FAIL(HCCL_E_NOT_FOUND,
                         "there is no device %u with a routable RoCE v2 address; see `hcomm-info`",
                         device->id);
    diag_describe(COMM_PROTOCOL_ROCE, device->id, &ip, desc);
    return HCCL_SUCCESS;
}

static int32_t get_counters(void *ctx, HcommNicDiagCounters *counters)
{
    const int32_t result = diag_port_counters(ctx, counters);
    if (result != HCCL_SUCCESS)
        return result;
    const struct roce_device *device = &((const struct roce_endpoint *)ctx)->device;
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/ports/%u", device->context->device->ibdev_path, device->port);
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

const HcommNicDiagOps roce_diag_ops = {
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

void roce_diag_release(void *endpoint_ctx)
{
    diag_port_release(endpoint_ctx, free_prober);
}
