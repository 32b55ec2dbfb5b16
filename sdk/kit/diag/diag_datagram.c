/* SPDX-License-Identifier: Apache-2.0 */
/* Probes and answers over a back end's own datagrams. A peer's queue is asked for over UDP, at its responder.
 */
#include "diag_port.h"
#include "diag_rounds.h"

enum {
    LOOKUP_WAIT_MS = 500,
};

struct call {
    struct diag_rounds rounds;
    struct diag_port *port;
    struct diag_lookup lookups[KIT_DIAG_MAX_FLOWS];
    struct kit_diag_datagram datagrams[KIT_DIAG_MAX_FLOWS];
    bool is_routed[KIT_DIAG_MAX_FLOWS]; /* not where the port cannot reach its gateway */
};

int32_t diag_datagram_open(struct diag_port *port)
{
    int32_t result = HCCL_SUCCESS;
    uint32_t queue = 0;

    pthread_mutex_lock(&port->open_lock);
    if (port->queue == 0)
        result = port->plugin->diag->open(port->endpoint, &queue);
    if (port->queue == 0 && result == HCCL_SUCCESS && queue == 0) {
        port->plugin->diag->close(port->endpoint);
        result = KIT_DIAG_ERROR(HCCL_E_INTERNAL, "the back end's `open` gave no queue above 0");
    } else if (port->queue == 0 && result == HCCL_SUCCESS) {
        port->queue = queue;
    }
    pthread_mutex_unlock(&port->open_lock);
    return result;
}

void diag_datagram_answer(struct diag_port *port, bool on)
{
    pthread_mutex_lock(&port->send_lock);
    port->is_answering = on;
    pthread_mutex_unlock(&port->send_lock);
}

/* Returns 0 or an errno value. */
static int route(const struct diag_port *port, struct kit_diag_datagram *datagram)
{
    const struct kit_diag_backend *backend = port->plugin->diag;
    return backend->route != NULL ? -backend->route(port->endpoint, &datagram->way, &datagram->route) : 0;
}

static void unroute(const struct diag_port *port, const struct kit_diag_datagram *datagram)
{
    if (port->plugin->diag->unroute != NULL)
        port->plugin->diag->unroute(port->endpoint, datagram->route);
}

void kit_diag_arrived(struct kit_endpoint *endpoint, const struct kit_address *from, uint32_t queue,
                      const uint8_t *header, size_t bytes, uint64_t time_ns)
{
    struct diag_port *port = diag_port_find(endpoint);
    struct diag_packet packet;

    if (port == NULL || !diag_packet_read(header, bytes, &packet))
        return;
    pthread_mutex_lock(&port->send_lock);
    if (port->batch != NULL)
        diag_batch_reply(port->batch, &packet, from, (int64_t)time_ns);
    const bool answers = packet.kind == DIAG_PACKET_PROBE && port->is_answering;
    pthread_mutex_unlock(&port->send_lock);

    /* IPv4 carries no flow label, so the request names the source port, and the reply takes it too. */
    struct kit_diag_datagram reply = {
        .way = {*from, (uint16_t)packet.value, packet.traffic_class, packet.service_level},
        .queue = queue,
        .bytes = (uint32_t)bytes};
    if (!answers || route(port, &reply) != 0)
        return;
    memcpy(reply.header, header, sizeof reply.header);
    pthread_mutex_lock(&port->send_lock);
    diag_packet_answer(reply.header, bytes, (int64_t)(kit_now_ns() - time_ns), 0);
    port->plugin->diag->send(endpoint, &reply);
    pthread_mutex_unlock(&port->send_lock);
    unroute(port, &reply);
}

void kit_diag_dropped(struct kit_endpoint *endpoint)
{
    struct diag_port *port = diag_port_find(endpoint);

    if (port == NULL)
        return;
    pthread_mutex_lock(&port->send_lock);
    for (uint32_t f = 0; port->batch != NULL && f < port->batch->flow_count; f++)
        port->batch->overflowed[f] = true;
    pthread_mutex_unlock(&port->send_lock);
}

static void recall(struct diag_port *port, struct diag_lookup *lookup)
{
    struct diag_lookup *known = NULL;
    for (size_t i = 0; i < DIAG_REMEMBERED_PEERS && known == NULL; i++) {
        if (port->peers[i].port == lookup->port && kit_address_equal(&port->peers[i].peer, &lookup->peer))
            known = &port->peers[i];
    }
    if (known == NULL && lookup->status == HCCL_SUCCESS)
        known = &port->peers[port->next_peer++ % DIAG_REMEMBERED_PEERS];
    if (known != NULL && lookup->status == HCCL_E_TIMEOUT)
        *lookup = *known;
    else if (known != NULL)
        *known = *lookup;
}

/* At every call, since a peer that has restarted has another queue. */
static int32_t find_peers(struct call *call)
{
    const struct diag_batch *batch = call->rounds.batch;
    for (uint32_t f = 0; f < batch->flow_count; f++)
        call->lookups[f] = (struct diag_lookup){.peer = batch->peers[f],
                                                .port = batch->flows[f].responderPort,
                                                .traffic_class = batch->flows[f].trafficClass};
    const int32_t result = diag_udp_lookup(call->port->udp, call->lookups, batch->flow_count, LOOKUP_WAIT_MS);
    for (uint32_t f = 0; f < batch->flow_count && result == HCCL_SUCCESS; f++) {
        struct diag_lookup *lookup = &call->lookups[f];
        recall(call->port, lookup);
        if (lookup->status == HCCL_E_PARA)
            batch->results[f].status = HCCL_E_PARA;
        else if (lookup->status == HCOMM_NIC_DIAG_PEER_FIREWALL ||
                 lookup->status == HCOMM_NIC_DIAG_OWN_FIREWALL)
            batch->results[f].status = diag_udp_blame_firewall(lookup->status, &lookup->peer, lookup->port);
        else if (lookup->status != HCCL_SUCCESS || lookup->offer == 0)
            batch->results[f].status = KIT_DIAG_ERROR(
                HCCL_E_TCP_CONNECT,
                "no %s responder answers on UDP port %u of %s; check its agent, its link and its firewall",
                call->port->plugin->name, lookup->port, batch->flows[f].peer.text);
    }
    return result;
}

static void find_routes(struct call *call)
{
    const struct diag_batch *batch = call->rounds.batch;
    const struct kit_diag_backend *backend = call->port->plugin->diag;
    const uint32_t bytes = KIT_DIAG_HEADER_BYTES + batch->params.payloadBytes;
    const uint32_t room = backend->max_bytes != NULL ? backend->max_bytes(call->port->endpoint) : bytes;

    for (uint32_t f = 0; f < batch->flow_count; f++) {
        const HcommNicDiagFlow *flow = &batch->flows[f];
        if (batch->results[f].status != HCCL_SUCCESS)
            continue;
        call->datagrams[f] = (struct kit_diag_datagram){
            .way = {batch->peers[f], flow->srcPort, flow->trafficClass, flow->serviceLevel},
            .queue = call->lookups[f].offer,
            .bytes = room >= KIT_DIAG_HEADER_BYTES && room < bytes ? room : bytes};
        const int error = route(call->port, &call->datagrams[f]);
        call->is_routed[f] = error == 0;
        if (error != 0 && (error == ENOBUFS || !diag_dropped_at_port(error)))
            batch->results[f].status = KIT_DIAG_ERROR(HCCL_E_DRV, "cannot make a route to %s: %s",
                                                      flow->peer.text, kit_strerror(error));
    }
}

static void send_next(struct diag_rounds *rounds)
{
    struct call *call = KIT_CONTAINER(rounds, struct call, rounds);
    struct diag_batch *batch = rounds->batch;
    const uint32_t f = diag_batch_flow(batch, batch->attempted);
    int error = diag_batch_next(batch, call->datagrams[f].header) ? 0 : EAGAIN;
    const int64_t now_ns = (int64_t)kit_now_ns();

    if (error == 0 && call->is_routed[f])
        error = -call->port->plugin->diag->send(call->port->endpoint, &call->datagrams[f]);
    const bool sent = error == 0 || diag_dropped_at_port(error);
    diag_batch_attempted(batch, sent, now_ns, now_ns);
    if (!sent && error != EAGAIN)
        batch->results[f].status = KIT_DIAG_ERROR(HCCL_E_DRV, "cannot post a probe to %s: %s",
                                                  batch->flows[f].peer.text, kit_strerror(error));
}

int32_t diag_datagram_probe(struct diag_port *port, struct diag_batch *batch)
{
    struct call call = {.rounds = {.batch = batch, .lock = &port->send_lock, .send_next = send_next},
                        .port = port};

    pthread_mutex_lock(&port->probe_lock);
    const int32_t result = find_peers(&call);
    if (result == HCCL_SUCCESS) {
        find_routes(&call);
        pthread_mutex_lock(&port->send_lock);
        port->batch = batch;
        diag_rounds_run(&call.rounds);
        port->batch = NULL;
        pthread_mutex_unlock(&port->send_lock);
    }
    for (uint32_t f = 0; f < batch->flow_count; f++) {
        if (call.is_routed[f])
            unroute(port, &call.datagrams[f]);
    }
    pthread_mutex_unlock(&port->probe_lock);
    return result;
}
