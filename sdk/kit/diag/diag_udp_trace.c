#include "diag_udp_private.h"

/* Each packet is awaited for this fraction of the hop timeout before the next one goes out. */
enum {
    STEPS_PER_TIMEOUT = 10,
};

struct trace {
    struct diag_listener listener;
    struct diag_udp *udp;
    const struct diag_route *route;
    struct diag_socket *socket;
    struct diag_socket *witness; /* asks only whether a packet arrives; may be `socket`, or NULL */
    uint16_t witness_port;
    uint64_t token;
    uint32_t current; /* the hop limit of the latest packet */
    uint32_t last;    /* nothing lies beyond this hop */
    uint32_t routers; /* hops up to this one are known not to be the peer */
    uint64_t progress_ns;
    struct kit_address hops[HCOMM_NIC_DIAG_MAX_HOPS + 1]; /* by hop limit */
};

/* Which hop an event speaks for, or 0. */
static uint32_t hop_of(const struct trace *trace, const struct diag_event *event)
{
    if (event->packet != NULL) {
        const bool ours = event->packet->token == trace->token && event->packet->index <= trace->last;
        return ours ? event->packet->index : 0;
    }
    /* Some switches quote only the UDP header. The answer is then the latest packet's, unless it repeats. */
    for (uint32_t hop = 1; hop < trace->current; hop++) {
        if (kit_address_equal(&trace->hops[hop], &event->reporter))
            return 0;
    }
    return trace->current <= trace->last ? trace->current : 0;
}

static void on_event(struct diag_listener *listener, const struct diag_event *event)
{
    struct trace *trace = (struct trace *)listener;
    const struct diag_route *route = trace->route;
    const bool arrived = !event->is_error || event->refused || event->prohibited;
    const bool on_path = event->socket == trace->socket && event->remote_port == route->dst_port;
    const bool witnessed = event->socket == trace->witness && event->remote_port == trace->witness_port;
    if (!kit_address_equal(&event->remote, &route->peer) || !(on_path || witnessed))
        return;
    const uint32_t hop = hop_of(trace, event);
    if (hop == 0 || !kit_address_is_any(&trace->hops[hop]))
        return;
    const bool new_router = event->expired && hop > trace->routers;
    if (new_router)
        trace->routers = hop;
    /* The witness may have taken another path, and it has used up this router's ration of ICMP. */
    if (!on_path && !arrived) {
        if (new_router)
            trace->progress_ns = kit_now_ns();
        return;
    }
    if (arrived || event->expired) {
        trace->hops[hop] = arrived ? route->peer : event->reporter;
        trace->progress_ns = kit_now_ns();
    }
    /* "Unreachable" comes from a router that has been listed already, or from this host. */
    if (!event->expired)
        trace->last = arrived ? hop : hop - 1;
}

static void ask(struct trace *trace, uint32_t hop, uint64_t step_ns)
{
    const struct diag_route *route = trace->route;
    const struct diag_packet packet = {.kind = DIAG_PACKET_TRACE,
                                       .traffic_class = route->traffic_class,
                                       .token = trace->token,
                                       .index = hop};
    uint8_t bytes[KIT_DIAG_HEADER_BYTES];
    diag_packet_write(&packet, bytes);
    struct diag_send send = {
        .to = &route->peer, .traffic_class = route->traffic_class, .hop_limit = (uint8_t)hop};
    const uint16_t ports[] = {route->dst_port, trace->witness_port};
    const struct diag_socket *sockets[] = {trace->socket, hop > trace->routers ? trace->witness : NULL};
    trace->current = hop;
    for (size_t i = 0;
         i < 2 && sockets[i] != NULL && hop <= trace->last && kit_address_is_any(&trace->hops[hop]); i++) {
        send.port = ports[i];
        diag_socket_send(sockets[i], &send, bytes, sizeof bytes);
        const uint64_t deadline_ns = kit_now_ns() + step_ns;
        while (hop <= trace->last && kit_address_is_any(&trace->hops[hop]) && kit_now_ns() < deadline_ns)
            diag_socket_await(trace->udp, sockets[i], deadline_ns);
    }
}

/* A silent hop is asked again and again, the last time a whole timeout after the latest answer. That outlasts
 * a switch which allows one ICMP message a second. */
static void walk(struct trace *trace, uint64_t timeout_ns)
{
    trace->progress_ns = kit_now_ns();
    for (bool again = true; again;) {
        const uint64_t start_ns = kit_now_ns();
        bool complete = true;
        for (uint32_t hop = 1; hop <= trace->last; hop++) {
            ask(trace, hop, timeout_ns / STEPS_PER_TIMEOUT);
            complete = complete && (hop > trace->last || !kit_address_is_any(&trace->hops[hop]));
        }
        again = !complete && start_ns < trace->progress_ns + timeout_ns;
    }
}

int32_t diag_udp_trace(struct diag_udp *udp, const struct diag_route *route,
                       const HcommNicDiagTraceParams *params, HcommNicDiagPath *path)
{
    struct trace trace = {.listener = {.on_event = on_event},
                          .udp = udp,
                          .route = route,
                          .witness_port = route->witness_port != 0 ? route->witness_port : route->dst_port,
                          .token = diag_packet_token(),
                          .last = params->maxHops};
    int32_t result = diag_udp_check_peer(udp, &route->peer);
    if (result != HCCL_SUCCESS)
        return result;
    struct diag_netif sibling;
    const bool is_sibling = diag_netif_sibling(&udp->netif, &route->peer, &sibling);
    pthread_mutex_lock(&udp->trace_lock);
    pthread_mutex_lock(&udp->lock);
    result = diag_socket_get(udp, route->src_port, &trace.socket);
    if (result == HCCL_SUCCESS) {
        /* Another port of this host says "port unreachable" over loopback, where a tied socket is deaf. */
        const bool loose = is_sibling && diag_socket_get_loose(udp, &trace.witness) == HCCL_SUCCESS;
        if (!loose && route->witness_port != 0)
            trace.witness = trace.socket;
        diag_listener_add(udp, &trace.listener);
        walk(&trace, params->hopTimeoutMs * KIT_NS_PER_MS);
        diag_listener_remove(udp, &trace.listener);
        if (loose)
            diag_socket_put(udp, trace.witness);
        diag_socket_put(udp, trace.socket);
    }
    pthread_mutex_unlock(&udp->lock);
    pthread_mutex_unlock(&udp->trace_lock);
    for (uint32_t hop = 1; hop <= params->maxHops; hop++)
        path->hops[hop - 1] = kit_diag_address_text(&trace.hops[hop]);
    return result;
}
