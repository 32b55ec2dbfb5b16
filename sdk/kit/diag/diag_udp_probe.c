#include "diag_udp_private.h"

#include <errno.h>
#include <linux/sock_diag.h>

#include "diag_rounds.h"

enum {
    /* Each round asks from several new ports. So many are not all lost on a path that carries probes. */
    KNOCK_ROUNDS = 4,
    KNOCK_ROUND_MS = 100,
};

struct probe {
    struct diag_listener listener;
    struct diag_udp *udp;
    struct diag_rounds rounds;
    struct diag_socket *sockets[KIT_DIAG_MAX_FLOWS]; /* by flow; NULL if it could not be opened */
    size_t packet_bytes;
    uint8_t packet[DIAG_PACKET_MAX_BYTES];
};

static void on_event(struct diag_listener *listener, const struct diag_event *event)
{
    struct diag_batch *batch = ((struct probe *)listener)->rounds.batch;
    if (!event->is_error) {
        diag_batch_reply(batch, event->packet, &event->remote, event->wall_ns);
        return;
    }
    /* A peer that says its port is closed has no agent, which is not the link's fault. */
    for (uint32_t f = 0; (event->refused || event->prohibited) && f < batch->flow_count; f++) {
        if (kit_address_equal(&batch->peers[f], &event->remote) &&
            batch->flows[f].responderPort == event->remote_port)
            batch->results[f].status =
                event->prohibited ? diag_udp_blame_firewall(HCOMM_NIC_DIAG_PEER_FIREWALL, &event->remote,
                                                            event->remote_port)
                                  : KIT_DIAG_ERROR(HCCL_E_TCP_CONNECT,
                                                   "nothing listens on UDP port %u of %s; start its agent",
                                                   event->remote_port, batch->flows[f].peer.text);
    }
}

static void on_stamp(struct diag_listener *listener, const struct diag_socket *socket, int64_t wall_ns)
{
    diag_batch_stamp(((struct probe *)listener)->rounds.batch, socket->port, wall_ns);
}

static void send_next(struct diag_rounds *rounds)
{
    struct probe *probe = KIT_CONTAINER(rounds, struct probe, rounds);
    struct diag_batch *batch = rounds->batch;
    const uint32_t f = diag_batch_flow(batch, batch->attempted);
    const struct diag_send send = {.to = &batch->peers[f],
                                   .port = batch->flows[f].responderPort,
                                   .traffic_class = batch->flows[f].trafficClass,
                                   .stamp = true};
    const bool wanted = diag_batch_next(batch, probe->packet);
    const int64_t before_ns = diag_wall_ns();
    const int error =
        wanted ? diag_socket_send(probe->sockets[f], &send, probe->packet, probe->packet_bytes) : EAGAIN;
    const bool sent = error == 0 || diag_dropped_at_port(error);
    diag_batch_attempted(batch, sent, before_ns, diag_wall_ns());
    if (error == EPERM)
        batch->results[f].status = diag_udp_blame_firewall(HCOMM_NIC_DIAG_OWN_FIREWALL, send.to, send.port);
    else if (!sent && error != EAGAIN && error != ECONNREFUSED)
        batch->results[f].status = KIT_DIAG_ERROR(HCCL_E_NETWORK, "cannot send to %s: %s",
                                                  batch->flows[f].peer.text, kit_strerror(error));
}

static void drain_all(struct diag_rounds *rounds)
{
    const struct probe *probe = KIT_CONTAINER(rounds, struct probe, rounds);
    for (uint32_t f = 0; f < rounds->batch->flow_count; f++) {
        bool repeated = probe->sockets[f] == NULL;
        for (uint32_t earlier = 0; earlier < f && !repeated; earlier++)
            repeated = probe->sockets[earlier] == probe->sockets[f];
        if (!repeated)
            diag_socket_drain(probe->udp, probe->sockets[f]);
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
            batch->results[f].status = KIT_DIAG_ERROR(
                HCCL_E_UNAVAIL, "%s and %s are ports of one host; set net.ipv4.conf.all.accept_local=1",
                netif->name, other.name);
    }
}

static bool was_prompt(const struct diag_batch *batch, uint32_t flow)
{
    /* The first round has each flow's packet at the flow's own index. */
    const struct diag_flight *first = &batch->flights[flow];
    return first->answered && first->reply_ns - first->sent_ns < KNOCK_ROUND_MS * (int64_t)KIT_NS_PER_MS / 2;
}

/*
 * A stateful firewall lets a flow in once the peer has traced its reply, and still shuts out everybody else.
 * So peers that answered every probe are also asked from ports that they have never heard of.
 */
static void knock(struct diag_udp *udp, struct diag_batch *batch)
{
    struct diag_lookup lookups[KIT_DIAG_MAX_FLOWS];
    uint32_t flows[KIT_DIAG_MAX_FLOWS];
    uint32_t count = 0;
    for (uint32_t f = 0; f < batch->flow_count; f++) {
        if (batch->results[f].status == HCCL_SUCCESS && batch->awaited[f] == 0 && was_prompt(batch, f))
            flows[count++] = f;
    }
    for (int round = 1; round <= KNOCK_ROUNDS && count > 0; round++) {
        for (uint32_t i = 0; i < count; i++)
            lookups[i] = (struct diag_lookup){.peer = batch->peers[flows[i]],
                                              .port = batch->flows[flows[i]].responderPort,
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

void diag_udp_probe(struct diag_udp *udp, struct diag_batch *batch)
{
    HcommNicDiagFlowResult *results = batch->results;
    struct probe probe = {.listener = {.on_event = on_event, .on_stamp = on_stamp},
                          .udp = udp,
                          .rounds = {batch, &udp->lock, send_next, drain_all},
                          .packet_bytes = KIT_DIAG_HEADER_BYTES + batch->params.payloadBytes};
    const size_t room = diag_netif_datagram_bytes(&udp->netif);
    if (room >= KIT_DIAG_HEADER_BYTES && room < probe.packet_bytes)
        probe.packet_bytes = room;

    pthread_mutex_lock(&udp->lock);
    diag_udp_follow_interface(udp);
    for (uint32_t f = 0; f < batch->flow_count; f++) {
        results[f].status = diag_udp_check_peer(udp, &batch->peers[f]);
        if (results[f].status == HCCL_SUCCESS)
            results[f].status = diag_socket_get(udp, batch->flows[f].srcPort, &probe.sockets[f]);
    }
    diag_listener_add(udp, &probe.listener);
    const int64_t clock_offset_ns = diag_wall_ns() - (int64_t)kit_now_ns();
    diag_rounds_run(&probe.rounds);
    batch->clock_step_ns = diag_wall_ns() - (int64_t)kit_now_ns() - clock_offset_ns;
    diag_listener_remove(udp, &probe.listener);
    for (uint32_t f = 0; f < batch->flow_count; f++) {
        if (probe.sockets[f] == NULL)
            continue;
        batch->overflowed[f] = batch->awaited[f] > 0 && has_overflowed(probe.sockets[f]);
        diag_socket_put(udp, probe.sockets[f]);
    }
    pthread_mutex_unlock(&udp->lock);
    excuse_own_ports(&udp->netif, batch);
    if (!udp->netif.loopback)
        knock(udp, batch);
}
