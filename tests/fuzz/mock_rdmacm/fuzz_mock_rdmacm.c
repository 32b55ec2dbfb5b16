/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The messages of the mock librdmacm, from a peer that calls or is called. The first byte picks the side and
 * the service. Each message is then valid but for its type, one byte, and perhaps its size. Whatever arrives,
 * a connection is made at most once, by the whole handshake, and the program hears of its end exactly once.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "cm_mock.h"

enum {
    IS_CALLED = 1 << 0,
    IS_DATAGRAM = 1 << 1,
    STEP_BYTES = 3, /* the type, a place, and the bits to change there */
    TYPE_MASK = 0x7,
    IS_CUT = 0x80, /* in the type's byte: the message ends at the place */
    MAX_STEPS = 8,
};

static struct scene {
    struct rdma_cm_id *id; /* NULL until a listener has had a request */
    bool is_datagram;
    uint32_t types_sent;
    uint32_t types_needed;
    bool is_established;
    bool has_ended;
} scene;

static void require(bool holds)
{
    if (!holds)
        abort();
}

static int socket_of(struct rdma_cm_id *id)
{
    return ((struct cm_id *)id)->sockets[0].fd;
}

static void adopt(struct rdma_cm_id *id)
{
    struct ibv_qp_init_attr attr = {.cap = {1, 1, 1, 1, 0}, .qp_type = id->qp_type};

    require(scene.id == NULL && rdma_create_qp(id, NULL, &attr) == 0);
    scene.id = id;
}

static void on_event(const struct rdma_cm_event *event)
{
    require(!scene.has_ended && event->param.conn.private_data_len <= CM_REPLY_BYTES);
    if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
        require((scene.types_sent & 1U << CM_REQUEST) != 0);
        adopt(event->id);
        const bool accepted = rdma_accept(event->id, NULL) == 0;
        require(accepted || rdma_reject(event->id, NULL, 0) == 0);
        scene.has_ended = !accepted || scene.is_datagram;
    } else if (event->event == RDMA_CM_EVENT_ESTABLISHED) {
        require(!scene.is_established && (scene.types_needed & ~scene.types_sent) == 0 &&
                event->id->qp->state == IBV_QPS_RTS);
        scene.is_established = true;
        scene.has_ended = scene.is_datagram;
    } else if (event->event != RDMA_CM_EVENT_ADDR_RESOLVED && event->event != RDMA_CM_EVENT_ROUTE_RESOLVED) {
        require(scene.is_established == (event->event == RDMA_CM_EVENT_DISCONNECTED));
        scene.has_ended = true;
    }
}

/* The hardware's thread may have been first; either way, all that was sent has been taken afterwards. */
static void serve(void)
{
    CM_LOCKED();
    cm_wire_serve();
}

static void take_events(struct rdma_event_channel *channel)
{
    serve();
    for (struct rdma_cm_event *event; rdma_get_cm_event(channel, &event) == 0; rdma_ack_cm_event(event))
        if (event->event != RDMA_CM_EVENT_TIMEWAIT_EXIT)
            on_event(event);
}

/* Both return the peer's socket. */
static int call_in(struct rdma_cm_id *port)
{
    struct sockaddr_un name;
    socklen_t size = sizeof(name);
    const int peer = mock_socket(-1);

    require(rdma_listen(port, 1) == 0 && getsockname(socket_of(port), (struct sockaddr *)&name, &size) == 0 &&
            connect(peer, (struct sockaddr *)&name, size) == 0);
    scene.types_needed = 1U << CM_REQUEST | 1U << CM_READY;
    return peer;
}

static int call_out(struct rdma_cm_id *port)
{
    struct rdma_cm_id *id = NULL;

    require(listen(socket_of(port), 1) == 0 && rdma_create_id(port->channel, &id, NULL, port->ps) == 0 &&
            rdma_resolve_addr(id, NULL, rdma_get_local_addr(port), 1) == 0 && rdma_resolve_route(id, 1) == 0);
    adopt(id);
    require(rdma_connect(id, NULL) == 0);
    scene.types_needed = 1U << CM_REPLY;
    return mock_socket(socket_of(port));
}

static void send_step(int peer, const struct rdma_cm_id *port, const uint8_t step[STEP_BYTES])
{
    struct cm_message message = {.type = step[0] & TYPE_MASK,
                                 .qp_num = 1,
                                 .source = ((const struct cm_id *)port)->local->address,
                                 .mtu = IBV_MTU_1024,
                                 .reason = CM_REJECT_BY_CONSUMER};
    const size_t place = step[1] % sizeof(message);
    const bool is_cut = (step[0] & IS_CUT) != 0;

    ((uint8_t *)&message)[place] ^= step[2];
    if (!is_cut && message.type <= CM_REJECT)
        scene.types_sent |= 1U << message.type;
    send(peer, &message, is_cut ? place : sizeof(message), MSG_NOSIGNAL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr.s_addr = htobe32(INADDR_LOOPBACK)};
    struct rdma_cm_id *port = NULL;

    if (size == 0)
        return 0;
    scene = (struct scene){.is_datagram = (data[0] & IS_DATAGRAM) != 0};
    struct rdma_event_channel *channel = rdma_create_event_channel();
    require(channel != NULL && fcntl(channel->fd, F_SETFL, O_NONBLOCK) == 0 &&
            rdma_create_id(channel, &port, NULL, scene.is_datagram ? RDMA_PS_UDP : RDMA_PS_TCP) == 0 &&
            rdma_bind_addr(port, (struct sockaddr *)&loopback) == 0);
    const int peer = (data[0] & IS_CALLED) != 0 ? call_in(port) : call_out(port);
    require(peer >= 0);
    for (size_t at = 1; at + STEP_BYTES <= size && at < (size_t)MAX_STEPS * STEP_BYTES; at += STEP_BYTES) {
        send_step(peer, port, data + at);
        take_events(channel);
    }
    close(peer);
    take_events(channel);
    require(scene.id == NULL || scene.has_ended);

    if (scene.id != NULL)
        rdma_destroy_ep(scene.id);
    rdma_destroy_id(port);
    rdma_destroy_event_channel(channel);
    return 0;
}
