#include "diag_udp_private.h"

#include <errno.h>
#include <linux/sock_diag.h>

enum {
    /* The kernel stamps replies as they arrive, so reading them can wait: this many packets, or this long. */
    DRAIN_AFTER_PACKETS = 64,
    DRAIN_AFTER_MS = 20,
    /* Each round asks from several new ports. So many are not all lost on a path that carries probes. */
    KNOCK_ROUNDS = 4,
    KNOCK_ROUND_MS = 100,
};

struct probe {
    struct diag_listener listener;
    struct diag_udp *udp;
    struct diag_batch *batch;
    struct diag_socket *sockets[DIAG_BATCH_MAX_FLOWS]; /* by flow; NULL if it could not be opened */
    size_t packet_bytes;
    uint8_t packet[DIAG_PACKET_MAX_BYTES];
};

static void on_event(struct diag_listener *listener, const struct diag_event *event)
{
    struct diag_batch *batch = ((struct probe *)listener)->batch;
    if (event->reporter.family == 0) {
        diag_batch_reply(batch, event->packet, &event->remote, event->wall_ns);
        return;
    }
    /* A peer that says its port is closed has no agent, which is not the link's fault. */
    for (uint32_t f = 0; (event->refused || event->prohibited) && f < batch->flow_count; f++) {
        if (diag_ip_equal(&batch->peers[f], &event->remote) &&
            diag_responder_port(batch->flows[f].responderPort) == event->remote_port)
            batch->results[f].status =
                event->prohibited
                    ? diag_udp_blame_firewall(HCOMM_NIC_DIAG_PEER_FIREWALL, &event->remote,
                                              event->remote_port)
                    : DIAG_FAIL(HCCL_E_TCP_CONNECT, "nothing listens on UDP port %u of %s; start its agent",
                                event->remote_port, batch->flows[f].peer.text);
    }
}

static void on_stamp(struct diag_listener *listener, const struct diag_socket *socket, int64_t wall_ns)
{
    diag_batch_stamp(((struct probe *)listener)->batch, socket->port, wall_ns);
}

/* The port itself is down or dropped the packet, and that is loss on its link. */
static bool dropped_at_port(int error)
{
    return error == ENETDOWN || error == ENETUNREACH || error == EHOSTUNREACH || error == ENOBUFS;
}

static void send_next(struct probe *probe)
{
    struct diag_batch *batch = probe->batch;
    const uint32_t f = diag_batch_flow(batch, batch->attempted);
    const struct diag_send send = {.to = &batch->peers[f],
                                   .port = diag_responder_port(batch->flows[f].responderPort),
                                   .traffic_class = batch->flows[f].trafficClass,
                                   .stamp = true};
    const bool wanted = diag_batch_next(batch, probe->packet);
    const int64_t before_ns = diag_wall_ns();
    const int error =
        wanted ? diag_socket_send(probe->sockets[f], &send, probe->packet, probe->packet_bytes) : EAGAIN;
    const bool sent = error == 0 || dropped_at_port(error);
    diag_batch_attempted(batch, sent, before_ns, diag_wall_ns());
    if (error == EPERM)
        batch->results[f].status = diag_udp_blame_firewall(HCOMM_NIC_DIAG_OWN_FIREWALL, send.to, send.port);
    else if (!sent && error != EAGAIN && error != ECONNREFUSED)
        batch->results[f].status = DIAG_FAIL(HCCL_E_NETWORK, "cannot send to %s: %s",
                                             batch->flows[f].peer.text, kit_strerror(error));
}

static void drain_all(const struct probe *probe)
{
    for (uint32_t f = 0; f < probe->batch->flow_count; f++) {
        bool repeated = probe->sockets[f] == NULL;
        for (uint32_t earlier = 0; earlier < f && !repeated; earlier++)
            repeated = probe->sockets[earlier] == probe->sockets[f];
        if (!repeated)
            diag_socket_drain(probe->udp, probe->sockets[f]);
    }
}

static void send_rounds(struct probe *probe)
{
    struct diag_batch *batch = probe->batch;
    int64_t drained_ns = diag_now_ns();
    for (uint32_t round = 0; round < batch->params.count; round++) {
        const int64_t start_ns = diag_now_ns();
        for (uint32_t f = 0; f < batch->flow_count; f++) {
            send_next(probe);
            if (batch->attempted % DRAIN_AFTER_PACKETS == 0 ||
                start_ns - drained_ns > DRAIN_AFTER_MS * DIAG_NS_PER_MS) {
                drain_all(probe);
                drained_ns = start_ns;
            }
        }
        if (round + 1 < batch->params.count) {
            pthread_mutex_unlock(&probe->udp->lock);
            diag_sleep_until(diag_batch_next_round_ns(batch, start_ns));
            pthread_mutex_lock(&probe->udp->lock);
        }
    }
}

static void collect(const struct probe *probe)
{
    const int64_t deadline_ns = diag_now_ns() + diag_batch_patience_ns(probe->batch);
    /* Naps that double cost a few wake-ups whether replies come at once or never. */
    for (int64_t nap_ns = DIAG_NS_PER_MS / 4;; nap_ns *= nap_ns < DRAIN_AFTER_MS * DIAG_NS_PER_MS ? 2 : 1) {
        const int64_t now_ns = diag_now_ns();
        drain_all(probe);
        if (diag_batch_settled(probe->batch) || now_ns >= deadline_ns)
            return;
        pthread_mutex_unlock(&probe->udp->lock);
        diag_sleep_until(now_ns + nap_ns);
        pthread_mutex_lock(&probe->udp->lock);
    }
}

static bool has_overflowed(const struct diag_socket *socket)
{
    uint32_t memory[SK_MEMINFO_VARS] = {0};
    socklen_t size = sizeof memory;
    return getsockopt(socket->fd, SOL_SOCKET, SO_MEMINFO, memory, &size) == 0 && memory[SK_MEMINFO_DROPS] > 0;
}

/* Linux discards a packet that comes from one of the host's own addresses, which is not the link's fault. */
static void excuse_own_ports(const struct diag_netif *netif, struct diag_batch *batch)
{
    for (uint32_t f = 0; f < batch->flow_count; f++) {
        struct diag_netif other;
        if (batch->awaited[f] < batch->params.count || !diag_netif_sibling(netif, &batch->peers[f], &other))
            continue;
        if (!diag_netif_accepts_local(netif) || !diag_netif_accepts_local(&other))
            batch->results[f].status = DIAG_FAIL(
                HCCL_E_UNAVAIL, "%s and %s are ports of one host; set net.ipv4.conf.all.accept_local=1",
                netif->name, other.name);
    }
}

static bool was_prompt(const struct diag_batch *batch, uint32_t flow)
{
    /* The first round has each flow's packet at the flow's own index. */
    const struct diag_flight *first = &batch->flights[flow];
    return first->answered && first->reply_ns - first->sent_ns < KNOCK_ROUND_MS * DIAG_NS_PER_MS / 2;
}

/*
 * A stateful firewall lets a flow in once the peer has traced its reply, and still shuts out everybody else.
 * So peers that answered every probe are also asked from ports that they have never heard of.
 */
static void knock(struct diag_udp *udp, struct diag_batch *batch)
{
    struct diag_lookup lookups[DIAG_BATCH_MAX_FLOWS];
    uint32_t flows[DIAG_BATCH_MAX_FLOWS];
    uint32_t count = 0;
    for (uint32_t f = 0; f < batch->flow_count; f++) {
        if (batch->results[f].status == HCCL_SUCCESS && batch->awaited[f] == 0 && was_prompt(batch, f))
            flows[count++] = f;
    }
    for (int round = 1; round <= KNOCK_ROUNDS && count > 0; round++) {
        for (uint32_t i = 0; i < count; i++)
            lookups[i] =
                (struct diag_lookup){.peer = batch->peers[flows[i]],
                                     .port = diag_responder_port(batch->flows[flows[i]].responderPort),
                                     .traffic_class = batch->flows[flows[i]].trafficClass};
        if (diag_udp_lookup(udp, lookups, count, KNOCK_ROUND_MS) != HCCL_SUCCESS)
            return;
        uint32_t silent = 0;
        for (uint32_t i = 0; i < count; i++) {
            const int32_t status = lookups[i].status;
            if (status == HCCL_E_TIMEOUT && round < KNOCK_ROUNDS)
                flows[silent++] = flows[i];
            else if (status == HCCL_E_TIMEOUT || status == HCOMM_NIC_DIAG_PEER_FIREWALL)
                batch->results[flows[i]].status =
                    diag_udp_blame_firewall(HCOMM_NIC_DIAG_PEER_FIREWALL, &lookups[i].peer, lookups[i].port);
        }
        count = silent;
    }
}

int32_t diag_udp_probe(struct diag_udp *udp, const HcommNicDiagProbeParams *params,
                       const HcommNicDiagFlow *flows, uint32_t flow_count, HcommNicDiagFlowResult *results,
                       HcommNicDiagSample *samples)
{
    if (flow_count == 0)
        return HCCL_SUCCESS;
    struct probe probe = {.listener = {.on_event = on_event, .on_stamp = on_stamp},
                          .udp = udp,
                          .batch = diag_batch_new(params, flows, flow_count, results),
                          .packet_bytes = DIAG_PACKET_HEADER_BYTES + params->payloadBytes};
    if (probe.batch == NULL)
        return DIAG_FAIL(HCCL_E_MEMORY, "out of memory for %u flows of %u packets", flow_count,
                         params->count);
    const size_t room = diag_netif_datagram_bytes(&udp->netif);
    if (room >= DIAG_PACKET_HEADER_BYTES && room < probe.packet_bytes)
        probe.packet_bytes = room;

    pthread_mutex_lock(&udp->lock);
    diag_udp_follow_interface(udp);
    for (uint32_t f = 0; f < flow_count; f++) {
        results[f].status = diag_udp_check_peer(udp, &probe.batch->peers[f]);
        if (results[f].status == HCCL_SUCCESS)
            results[f].status = diag_socket_get(udp, flows[f].srcPort, &probe.sockets[f]);
    }
    diag_listener_add(udp, &probe.listener);
    const int64_t clock_offset_ns = diag_wall_ns() - diag_now_ns();
    send_rounds(&probe);
    collect(&probe);
    probe.batch->clock_step_ns = diag_wall_ns() - diag_now_ns() - clock_offset_ns;
    diag_listener_remove(udp, &probe.listener);
    for (uint32_t f = 0; f < flow_count; f++) {
        if (probe.sockets[f] == NULL)
            continue;
        probe.batch->overflowed[f] = probe.batch->awaited[f] > 0 && has_overflowed(probe.sockets[f]);
        diag_socket_put(udp, probe.sockets[f]);
    }
    pthread_mutex_unlock(&udp->lock);
    excuse_own_ports(&udp->netif, probe.batch);
    if (!udp->netif.loopback)
        knock(udp, probe.batch);
    diag_batch_finish(probe.batch, samples);
    return HCCL_SUCCESS;
}
