/*
 * Everything that the queue engine takes from a peer: an offer, then messages, each with bytes for the
 * control page. The engine may fail the channel, but must stay inside its memory and never overrun its own
 * queues.
 *
 * Input: OFFER_BYTES of offer, then records of queue (1), message (4), control offset (2) and 24 bytes. A
 * first byte from ON_SOCKET up sends that many more of the record's bytes to the socket.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kit_base.h"
#include "kit_memory.h"
#include "kit_rdma_private.h"

enum {
    OFFER_BYTES = 12 + KIT_RDMA_REGION_WIRE_BYTES,
    RECORD_BYTES = 7 + KIT_RDMA_ORDER_BYTES,
    QUEUES = 3,
    NOTIFY_NUM = 5,
    TARGET_BYTES = 1000,
    KNOWN_TOKEN = 0x10000,
    ON_SOCKET = 0x80,
};

static struct kit_rdma_completion arrival;
static bool has_arrival;

static int32_t open_queues(struct kit_channel *channel, const HcommChannelDesc *desc,
                           struct kit_rdma_shape *shape)
{
    (void)channel, (void)desc;
    shape->queues = QUEUES;
    return kit_rdma_fit(shape, 8, 1000, 1000);
}

static int32_t describe(struct kit_channel *channel, struct kit_blob *mine)
{
    (void)channel, (void)mine;
    return HCCL_SUCCESS;
}

static int32_t connect_queues(struct kit_channel *channel, const struct kit_blob *theirs)
{
    (void)channel, (void)theirs;
    return HCCL_SUCCESS;
}

static int submit(struct kit_channel *face, uint32_t queue, const struct kit_rdma_request *requests,
                  uint32_t count)
{
    const struct kit_rdma_channel *channel = kit_rdma_of(face);
    (void)requests;
    if (channel->queues[queue].posted - channel->queues[queue].completed > channel->shape.depth)
        abort();
    return (int)count;
}

static int poll_once(struct kit_channel *channel, struct kit_rdma_completion *done, uint32_t capacity)
{
    const int count = has_arrival;
    (void)channel, (void)capacity;
    done[0] = arrival;
    has_arrival = false;
    return count;
}

static void halt(struct kit_channel *channel)
{
    (void)channel;
}

static const struct kit_rdma_driver driver = {.open = open_queues,
                                              .describe = describe,
                                              .connect = connect_queues,
                                              .submit = submit,
                                              .poll = poll_once,
                                              .halt = halt};
static const struct kit_plugin plugin = {
    .name = "fuzz", .protocols = {2000}, .protocol_count = 1, .rdma = &driver};

/* An order's address is taken as an offset into `target`, whose own address an input cannot know. */
static void deliver(struct kit_rdma_channel *channel, const uint8_t *record, const uint8_t *target)
{
    const size_t offset = kit_get16(record + 5) % (sizeof(struct kit_rdma_control) - KIT_RDMA_ORDER_BYTES);
    uint8_t *place = (uint8_t *)kit_rdma_control_of(channel) + offset;

    memcpy(place, record + 7, KIT_RDMA_ORDER_BYTES);
    if (offset >= offsetof(struct kit_rdma_control, orders_in))
        kit_put64(place, kit_get64(place) + (uintptr_t)target);
    arrival = (struct kit_rdma_completion){.id = KIT_RDMA_ID_RECEIVE | record[0] % channel->shape.queues,
                                           .message = kit_get32(record + 1)};
    has_arrival = true;
    kit_rdma_poll(&channel->kit.face);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct kit_rdma_channel channel;
    static struct kit_endpoint_state endpoint;
    static struct kit_peer peer = {.overlapping = {&peer.overlapping, &peer.overlapping}};
    static _Atomic uint64_t counters[NOTIFY_NUM];
    static uint8_t target[TARGET_BYTES];
    struct kit_region region = {
        .start = (uintptr_t)target, .bytes = sizeof target, .id = 1, .rights = KIT_MAY_WRITE | KIT_MAY_TOUCH};
    int ends[2];
    struct kit_blob offer = {.bytes = (uint32_t)kit_rdma_min(size, OFFER_BYTES)};

    channel = (struct kit_rdma_channel){.stage_asked = true,
                                        .kit = {.transport = &kit_rdma_transport,
                                                .endpoint = &endpoint,
                                                .peer = &peer,
                                                .notify_num = NOTIFY_NUM,
                                                .notify = {.posted = counters, .bell = &channel.kit.own_bell},
                                                .face.socket.fd = -1,
                                                .state_lock = PTHREAD_MUTEX_INITIALIZER}};
    endpoint.runtime = kit_runtime_build(&plugin, &kit_rdma_transport, NULL);
    if ((endpoint.reactor == NULL && kit_reactor_acquire(&endpoint.reactor) != 0) ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) != 0 ||
        kit_tokens_issue(&endpoint.tokens, &region) != 0)
        abort();
    kit_reactor_lock(endpoint.reactor); /* so that no timer fires */
    channel.kit.face.socket.fd = ends[0];
    region.token = KNOWN_TOKEN;
    kit_tokens_enable(&endpoint.tokens, &region);
    if (!kit_regions_insert(&endpoint.regions, &region) || kit_rdma_open(&channel.kit, NULL) != 0)
        abort();
    channel.stage_bytes = 4096;

    if (size != 0)
        memcpy(offer.data, data, offer.bytes);
    channel.running = kit_rdma_accept(&channel.kit.face, &offer) == HCCL_SUCCESS;
    for (size_t at = OFFER_BYTES; channel.running && at + RECORD_BYTES <= size; at += RECORD_BYTES) {
        if (data[at] < ON_SOCKET) {
            deliver(&channel, data + at, target);
        } else {
            send(ends[1], data + at + 1, (data[at] - ON_SOCKET) % RECORD_BYTES, MSG_NOSIGNAL);
            kit_rdma_socket_ready(&channel.kit.face, 0);
        }
    }
    kit_timer_cancel(endpoint.reactor, &channel.service);
    kit_reactor_unlock(endpoint.reactor);
    close(ends[0]);
    close(ends[1]);
    kit_shown_fini(&channel.kit.shown);
    kit_tokens_fini(&endpoint.tokens);
    kit_rdma_close(&channel.kit);
    kit_regions_fini(&endpoint.regions);
    return 0;
}
