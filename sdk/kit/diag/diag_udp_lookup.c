#include "diag_udp_private.h"

#include <errno.h>

enum {
    ATTEMPTS = 5,
};

struct inquiry {
    struct diag_listener listener;
    struct diag_lookup *lookups;
    uint32_t count, open;
    uint64_t token;
};

static void on_event(struct diag_listener *listener, const struct diag_event *event)
{
    struct inquiry *inquiry = (struct inquiry *)listener;
    const bool answered = !event->is_error && event->packet->kind == DIAG_PACKET_LOOKUP_REPLY &&
                          event->packet->token == inquiry->token;
    for (uint32_t i = 0; (answered || event->refused || event->prohibited) && i < inquiry->count; i++) {
        struct diag_lookup *lookup = &inquiry->lookups[i];
        if (lookup->status != HCCL_E_TIMEOUT || lookup->port != event->remote_port ||
            !kit_address_equal(&lookup->peer, &event->remote))
            continue;
        lookup->status = answered         ? HCCL_SUCCESS
                         : event->refused ? HCCL_E_TCP_CONNECT
                                          : HCOMM_NIC_DIAG_PEER_FIREWALL;
        lookup->offer = answered ? event->packet->value : 0;
        inquiry->open--;
    }
}

int32_t diag_udp_blame_firewall(int32_t status, const struct kit_address *peer, uint16_t port)
{
    return KIT_DIAG_ERROR(status, "the firewall of %s stops probes to %s; let UDP port %u through",
                          status == HCOMM_NIC_DIAG_OWN_FIREWALL ? "this host" : "the peer",
                          kit_diag_address_text(peer).text, port);
}

static void ask_all(struct inquiry *inquiry, const struct diag_socket *socket)
{
    for (uint32_t i = 0; i < inquiry->count; i++) {
        struct diag_lookup *lookup = &inquiry->lookups[i];
        const struct diag_packet packet = {
            .kind = DIAG_PACKET_LOOKUP, .traffic_class = lookup->traffic_class, .token = inquiry->token};
        const struct diag_send send = {
            .to = &lookup->peer, .port = lookup->port, .traffic_class = lookup->traffic_class};
        uint8_t bytes[KIT_DIAG_HEADER_BYTES];
        diag_packet_write(&packet, bytes);
        if (lookup->status == HCCL_E_TIMEOUT &&
            diag_socket_send(socket, &send, bytes, sizeof bytes) == EPERM) {
            lookup->status = HCOMM_NIC_DIAG_OWN_FIREWALL;
            inquiry->open--;
        }
    }
}

int32_t diag_udp_lookup(struct diag_udp *udp, struct diag_lookup *lookups, uint32_t count, uint32_t wait_ms)
{
    struct inquiry inquiry = {
        .listener = {.on_event = on_event}, .lookups = lookups, .count = count, .token = diag_packet_token()};
    for (uint32_t i = 0; i < count; i++) {
        lookups[i].status =
            diag_udp_check_peer(udp, &lookups[i].peer) == HCCL_SUCCESS ? HCCL_E_TIMEOUT : HCCL_E_PARA;
        inquiry.open += lookups[i].status == HCCL_E_TIMEOUT;
    }
    int32_t result = HCCL_SUCCESS;
    pthread_mutex_lock(&udp->lock);
    diag_listener_add(udp, &inquiry.listener);
    /* Each attempt has a new source port, and so a chance of a path around a dead link. */
    struct diag_socket *sockets[ATTEMPTS];
    int opened = 0;
    while (opened < ATTEMPTS && inquiry.open > 0) {
        result = diag_socket_get(udp, 0, &sockets[opened]);
        if (result != HCCL_SUCCESS)
            break;
        const struct diag_socket *socket = sockets[opened++];
        ask_all(&inquiry, socket);
        const uint64_t deadline_ns = kit_now_ns() + wait_ms * KIT_NS_PER_MS / ATTEMPTS;
        while (inquiry.open > 0 && kit_now_ns() < deadline_ns)
            diag_socket_await(udp, socket, deadline_ns);
    }
    for (int i = 0; i < opened; i++) {
        diag_socket_drain(udp, sockets[i]);
        diag_socket_put(udp, sockets[i]);
    }
    diag_listener_remove(udp, &inquiry.listener);
    pthread_mutex_unlock(&udp->lock);
    return result;
}
