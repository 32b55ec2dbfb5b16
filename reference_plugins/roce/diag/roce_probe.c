#include "roce_probe.h"

#include <errno.h>

enum {
    LOOKUP_WAIT_MS = 500,
    SETTLE_POLL_MS = 2,
};

struct call {
    struct roce_ud *ud;
    struct diag_batch *batch;
    struct diag_lookup lookups[DIAG_BATCH_MAX_FLOWS];
    struct roce_route *routes[DIAG_BATCH_MAX_FLOWS]; /* NULL where the port cannot reach its gateway */
    size_t packet_bytes;
};

static void recall(struct roce_prober *prober, struct diag_lookup *lookup)
{
    struct diag_lookup *known = NULL;
    for (size_t i = 0; i < ROCE_REMEMBERED_PEERS && known == NULL; i++) {
        if (prober->peers[i].port == lookup->port && diag_ip_equal(&prober->peers[i].peer, &lookup->peer))
            known = &prober->peers[i];
    }
    if (known == NULL && lookup->status == HCCL_SUCCESS)
        known = &prober->peers[prober->next_peer++ % ROCE_REMEMBERED_PEERS];
    if (known != NULL && lookup->status == HCCL_E_TIMEOUT)
        *lookup = *known;
    else if (known != NULL)
        *known = *lookup;
}

/* At every call, since a peer that has restarted has another number. */
static int32_t find_peers(struct roce_prober *prober, struct diag_udp *udp, struct call *call)
{
    const struct diag_batch *batch = call->batch;
    for (uint32_t f = 0; f < batch->flow_count; f++)
        call->lookups[f] = (struct diag_lookup){.peer = batch->peers[f],
                                                .port = diag_responder_port(batch->flows[f].responderPort),
                                                .traffic_class = batch->flows[f].trafficClass};
    const int32_t result = diag_udp_lookup(udp, call->lookups, batch->flow_count, LOOKUP_WAIT_MS);
    for (uint32_t f = 0; f < batch->flow_count && result == HCCL_SUCCESS; f++) {
        struct diag_lookup *lookup = &call->lookups[f];
        recall(prober, lookup);
        if (lookup->status == HCCL_E_PARA)
            batch->results[f].status = HCCL_E_PARA;
        else if (lookup->status == HCOMM_NIC_DIAG_PEER_FIREWALL ||
                 lookup->status == HCOMM_NIC_DIAG_OWN_FIREWALL)
            batch->results[f].status = diag_udp_blame_firewall(lookup->status, &lookup->peer, lookup->port);
        else if (lookup->status != HCCL_SUCCESS || lookup->offer == 0)
            batch->results[f].status = DIAG_FAIL(
                HCCL_E_TCP_CONNECT,
                "no roce responder answers on UDP port %u of %s; check its agent, its link and its firewall",
                lookup->port, batch->flows[f].peer.text);
    }
    return result;
}

static void find_routes(struct call *call)
{
    const struct diag_batch *batch = call->batch;
    for (uint32_t f = 0; f < batch->flow_count; f++) {
        const HcommNicDiagFlow *flow = &batch->flows[f];
        if (batch->results[f].status != HCCL_SUCCESS)
            continue;
        call->routes[f] = roce_ud_route(call->ud, &(struct roce_way){batch->peers[f], flow->srcPort,
                                                                     flow->trafficClass, flow->serviceLevel});
        if (call->routes[f] == NULL && errno != ETIMEDOUT && errno != EHOSTUNREACH && errno != ENETUNREACH &&
            errno != ENETDOWN)
            batch->results[f].status = DIAG_FAIL(HCCL_E_DRV, "cannot make an address handle for %s: %s",
                                                 flow->peer.text, kit_strerror(errno));
    }
}

static void send_next(struct call *call)
{
    struct diag_batch *batch = call->batch;
    const uint32_t f = diag_batch_flow(batch, batch->attempted);
    uint8_t header[DIAG_PACKET_HEADER_BYTES];
    int error = diag_batch_next(batch, header) ? 0 : EAGAIN;
    const int64_t now_ns = diag_now_ns();
    if (error == 0 && call->routes[f] != NULL)
        error = roce_ud_send(call->ud, call->routes[f], call->lookups[f].offer, header, call->packet_bytes);
    diag_batch_attempted(batch, error == 0, now_ns, now_ns);
    if (error != 0 && error != EAGAIN)
        batch->results[f].status = DIAG_FAIL(HCCL_E_DRV, "cannot post a probe to %s: %s",
                                             batch->flows[f].peer.text, kit_strerror(error));
}

static void rest_until(struct roce_ud *ud, int64_t deadline_ns)
{
    pthread_mutex_unlock(&ud->lock);
    diag_sleep_until(deadline_ns);
    pthread_mutex_lock(&ud->lock);
}

static void exchange(struct call *call)
{
    struct roce_ud *ud = call->ud;
    struct diag_batch *batch = call->batch;
    pthread_mutex_lock(&ud->lock);
    find_routes(call);
    ud->batch = batch;
    for (uint32_t round = 0; round < batch->params.count; round++) {
        const int64_t start_ns = diag_now_ns();
        for (uint32_t f = 0; f < batch->flow_count; f++)
            send_next(call);
        if (round + 1 < batch->params.count)
            rest_until(ud, diag_batch_next_round_ns(batch, start_ns));
    }
    const int64_t deadline_ns = diag_now_ns() + diag_batch_patience_ns(batch);
    while (!diag_batch_settled(batch) && diag_now_ns() < deadline_ns)
        rest_until(ud, diag_now_ns() + SETTLE_POLL_MS * DIAG_NS_PER_MS);
    ud->batch = NULL;
    for (uint32_t f = 0; f < batch->flow_count; f++) {
        if (call->routes[f] != NULL)
            call->routes[f]->users--;
    }
    pthread_mutex_unlock(&ud->lock);
}

/* A UD message is one packet. */
static size_t fit_to_port(const struct roce_device *device, size_t bytes)
{
    struct ibv_port_attr port;
    const bool known = ibv_query_port(device->context, device->port, &port) == 0 &&
                       port.active_mtu >= IBV_MTU_256 && port.active_mtu <= IBV_MTU_4096;
    const size_t mtu_bytes = roce_mtu_bytes(known ? port.active_mtu : IBV_MTU_256);
    return bytes < mtu_bytes ? bytes : mtu_bytes;
}

int32_t roce_prober_probe(struct roce_prober *prober, struct diag_udp *udp,
                          const HcommNicDiagProbeParams *params, const HcommNicDiagFlow *flows,
                          uint32_t flow_count, HcommNicDiagFlowResult *results, HcommNicDiagSample *samples)
{
    if (flow_count == 0)
        return HCCL_SUCCESS;
    struct call call = {.ud = prober->ud,
                        .batch = diag_batch_new(params, flows, flow_count, results),
                        .packet_bytes =
                            fit_to_port(prober->ud->device, DIAG_PACKET_HEADER_BYTES + params->payloadBytes)};
    if (call.batch == NULL)
        return DIAG_FAIL(HCCL_E_MEMORY, "out of memory for %u flows of %u packets", flow_count,
                         params->count);
    pthread_mutex_lock(&prober->lock);
    const int32_t result = find_peers(prober, udp, &call);
    if (result == HCCL_SUCCESS)
        exchange(&call);
    pthread_mutex_unlock(&prober->lock);
    diag_batch_finish(call.batch, samples);
    return result;
}
