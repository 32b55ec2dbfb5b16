/* A channel's life: its memory, its offer, its start and its destroy. */
#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "kit_base.h"
#include "kit_memory.h"
#include "kit_rdma_private.h"

enum {
    OFFER_QUEUES = 0,
    OFFER_DEPTH = 4,
    OFFER_MAX_TRANSFER = 8,
    OFFER_CONTROL = 12,
    OFFER_DRIVER = OFFER_CONTROL + KIT_RDMA_REGION_WIRE_BYTES,

    REGION_START = 0,
    REGION_BYTES = 8,
    REGION_BLOB_BYTES = 16,
    REGION_BLOB = 18,

    ALL_RIGHTS = KIT_MAY_READ | KIT_MAY_WRITE | KIT_MAY_TOUCH,
    CONTROL_BYTES = 4096,
    MAX_TRANSFER_BYTES = 1 << 30,
    DEFAULT_STRIPE_BYTES = 512 << 10,
};

#define CALLERS_LEAVE_NS (1000 * KIT_NS_PER_MS)

_Static_assert(sizeof(struct kit_rdma_control) <= CONTROL_BYTES, "the control area is one page");
_Static_assert(OFFER_DRIVER + KIT_RDMA_BLOB_BYTES <= KIT_BLOB_BYTES, "an offer holds it all");
_Static_assert(KIT_MAX_NOTIFY_NUM - 1 <= KIT_RDMA_VALUE_MASK, "a message holds any index");
_Static_assert((int)KIT_RDMA_REGION_WIRE_BYTES <= (int)KIT_RDMA_MIN_TRANSFER_BYTES, "one request holds it");

/* Whole pages of its own, so that registering them affects nothing else across a fork. */
int32_t kit_rdma_pin(struct kit_rdma_channel *channel, struct kit_region *region, uint64_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return KIT_ERROR(HCCL_E_MEMORY, "cannot map %" PRIu64 " bytes: %s", bytes, kit_strerror(errno));

    *region = (struct kit_region){.start = (uintptr_t)memory, .bytes = bytes, .rights = ALL_RIGHTS};
    const int32_t result = kit_region_register(channel->kit.endpoint, region);
    if (result != HCCL_SUCCESS) {
        munmap(memory, bytes);
        region->bytes = 0;
    }
    return result;
}

static void unpin(struct kit_rdma_channel *channel, struct kit_region *region)
{
    if (region->bytes == 0)
        return;
    kit_region_unregister(channel->kit.endpoint, region);
    munmap((void *)(uintptr_t)region->start, region->bytes);
}

void kit_rdma_encode_region(uint8_t *wire, const struct kit_region *region)
{
    kit_put64(wire + REGION_START, region->start);
    kit_put64(wire + REGION_BYTES, region->bytes);
    kit_put16(wire + REGION_BLOB_BYTES, region->blob_bytes);
    memcpy(wire + REGION_BLOB, region->blob, sizeof region->blob);
}

int32_t kit_rdma_import(struct kit_rdma_channel *channel, struct kit_region *region, const uint8_t *wire,
                        uint64_t least_bytes)
{
    struct kit_region decoded = {
        .start = kit_get64(wire + REGION_START),
        .bytes = kit_get64(wire + REGION_BYTES),
        .rights = ALL_RIGHTS,
        .blob_bytes = kit_get16(wire + REGION_BLOB_BYTES),
    };

    if (decoded.bytes < least_bytes || decoded.bytes > MAX_TRANSFER_BYTES || decoded.bytes % 1024 != 0 ||
        decoded.start > UINT64_MAX - decoded.bytes || decoded.blob_bytes > sizeof decoded.blob)
        return KIT_ERROR(HCCL_E_PARA, "%s: the peer described its own memory wrongly", channel->kit.label);
    memcpy(decoded.blob, wire + REGION_BLOB, sizeof decoded.blob);
    const int32_t result = kit_region_import(channel->kit.endpoint, &decoded);
    if (result == HCCL_SUCCESS)
        *region = decoded;
    return result;
}

static void unimport(struct kit_rdma_channel *channel, struct kit_region *region)
{
    if (region->bytes != 0)
        kit_region_unimport(channel->kit.endpoint, region);
}

static int32_t read_options(struct kit_rdma_channel *channel)
{
    int64_t values[KIT_RDMA_OPTION_COUNT] = {0};

    for (uint32_t i = KIT_COMMON_OPTION_COUNT; i < KIT_RDMA_OPTION_COUNT; i++) {
        const int32_t result = kit_option_int(&channel->kit.endpoint->runtime->options[i], &values[i]);
        if (result != HCCL_SUCCESS)
            return result;
    }
    channel->shape = (struct kit_rdma_shape){.queues = 1,
                                             .depth = (uint32_t)values[KIT_RDMA_OPTION_QUEUE_DEPTH],
                                             .inline_bytes = (uint32_t)values[KIT_RDMA_OPTION_INLINE_BYTES],
                                             .max_transfer_bytes = MAX_TRANSFER_BYTES,
                                             .stripe_bytes = DEFAULT_STRIPE_BYTES};
    channel->stage_bytes = (uint32_t)values[KIT_RDMA_OPTION_STAGE_KIB] * 1024;
    return HCCL_SUCCESS;
}

static bool is_usable(const struct kit_rdma_shape *shape)
{
    return shape->queues != 0 && shape->queues <= KIT_RDMA_MAX_QUEUES && shape->depth >= KIT_RDMA_MIN_DEPTH &&
           shape->depth <= KIT_RDMA_MAX_DEPTH && shape->max_transfer_bytes >= KIT_RDMA_MIN_TRANSFER_BYTES &&
           shape->stripe_bytes != 0;
}

static int32_t prepare_queues(struct kit_rdma_channel *channel)
{
    const struct kit_rdma_shape *shape = &channel->shape;
    const bool any_order = (channel->driver->flags & KIT_RDMA_ANY_ORDER) != 0;

    if (!is_usable(shape))
        return KIT_ERROR(HCCL_E_INTERNAL,
                         "the driver's open left %" PRIu32 " queues of depth %" PRIu32
                         " and transfers of %" PRIu32 " bytes, which kit_rdma_shape does not allow",
                         shape->queues, shape->depth, shape->max_transfer_bytes);
    channel->places = shape->queues * shape->depth;
    channel->held = calloc(shape->depth, sizeof channel->held[0]);
    channel->finished = any_order ? calloc(channel->places, sizeof channel->finished[0]) : NULL;
    if (channel->held == NULL || (any_order && channel->finished == NULL))
        return KIT_ERROR(HCCL_E_MEMORY, "no memory for a channel");
    for (uint32_t i = 0; i < shape->queues; i++) {
        const int error = kit_rdma_post_receives(channel, i, shape->depth);
        if (error != 0)
            return KIT_ERROR(HCCL_E_DRV, "the device refused to post a receive: %s", kit_strerror(error));
    }
    return HCCL_SUCCESS;
}

int32_t kit_rdma_open(struct kit_channel_state *state, const HcommChannelDesc *desc)
{
    struct kit_rdma_channel *channel = kit_rdma_of(&state->face);
    const struct kit_rdma_driver *driver = state->endpoint->runtime->plugin->rdma;

    channel->width = 1;
    kit_timer_init(&channel->service, kit_rdma_on_timer);
    int32_t result = read_options(channel);
    if (result == HCCL_SUCCESS)
        result = kit_rdma_pin(channel, &channel->control, CONTROL_BYTES);
    if (result != HCCL_SUCCESS)
        return result;
    channel->driver = driver;
    channel->write_inline = driver->write_inline;
    result = driver->open(&state->face, desc, &channel->shape);
    return result == HCCL_SUCCESS ? prepare_queues(channel) : result;
}

void kit_rdma_close(struct kit_channel_state *state)
{
    struct kit_rdma_channel *channel = kit_rdma_of(&state->face);

    if (channel->driver != NULL && channel->driver->close != NULL)
        channel->driver->close(&state->face);
    unimport(channel, &channel->push.region);
    unimport(channel, &channel->peer_control);
    unpin(channel, &channel->inbox);
    unpin(channel, &channel->fetch.region);
    unpin(channel, &channel->control);
    free(channel->backlog);
    free(channel->finished);
    free(channel->held);
}

int32_t kit_rdma_offer(struct kit_channel *face, struct kit_blob *mine)
{
    struct kit_rdma_channel *channel = kit_rdma_of(face);
    struct kit_blob drivers = {.fd = -1};

    const int32_t result = channel->driver->describe(face, &drivers);
    mine->fd = drivers.fd;
    if (result != HCCL_SUCCESS)
        return result;
    if (drivers.bytes > KIT_RDMA_BLOB_BYTES)
        return KIT_ERROR(HCCL_E_INTERNAL, "the driver's describe gave %" PRIu32 " bytes: the most is %d",
                         drivers.bytes, KIT_RDMA_BLOB_BYTES);
    kit_put32(mine->data + OFFER_QUEUES, channel->shape.queues);
    kit_put32(mine->data + OFFER_DEPTH, channel->shape.depth);
    kit_put32(mine->data + OFFER_MAX_TRANSFER, channel->shape.max_transfer_bytes);
    kit_rdma_encode_region(mine->data + OFFER_CONTROL, &channel->control);
    memcpy(mine->data + OFFER_DRIVER, drivers.data, drivers.bytes);
    mine->bytes = OFFER_DRIVER + drivers.bytes;
    return HCCL_SUCCESS;
}

static int32_t agree_with_peer(struct kit_rdma_channel *channel, const struct kit_blob *theirs)
{
    struct kit_rdma_shape *shape = &channel->shape;
    const struct kit_rdma_shape peers = {.queues = kit_get32(theirs->data + OFFER_QUEUES),
                                         .depth = kit_get32(theirs->data + OFFER_DEPTH),
                                         .max_transfer_bytes = kit_get32(theirs->data + OFFER_MAX_TRANSFER),
                                         .stripe_bytes = shape->stripe_bytes};

    if (theirs->bytes < OFFER_DRIVER || !is_usable(&peers))
        return KIT_ERROR(HCCL_E_PARA, "%s: the peer's offer is malformed", channel->kit.label);
    shape->queues = (uint32_t)kit_rdma_min(shape->queues, peers.queues);
    shape->max_transfer_bytes = (uint32_t)kit_rdma_min(shape->max_transfer_bytes, peers.max_transfer_bytes);
    shape->inline_bytes = (uint32_t)kit_rdma_min(shape->inline_bytes, shape->max_transfer_bytes);
    channel->peer_depth = channel->credits = peers.depth;
    return kit_rdma_import(channel, &channel->peer_control, theirs->data + OFFER_CONTROL, CONTROL_BYTES);
}

int32_t kit_rdma_accept(struct kit_channel *face, const struct kit_blob *theirs)
{
    struct kit_rdma_channel *channel = kit_rdma_of(face);

    const int32_t result = channel->peer_control.bytes == 0 ? agree_with_peer(channel, theirs) : HCCL_SUCCESS;
    if (result != HCCL_SUCCESS)
        return result;
    struct kit_blob drivers = {.bytes = theirs->bytes - OFFER_DRIVER, .fd = theirs->fd};
    memcpy(drivers.data, theirs->data + OFFER_DRIVER, drivers.bytes);
    return channel->driver->connect(face, &drivers);
}

int32_t kit_rdma_start(struct kit_channel *face)
{
    struct kit_rdma_channel *channel = kit_rdma_of(face);

    kit_lock_take(&channel->lock);
    channel->running = true;
    channel->active_ns = kit_now_ns();
    atomic_store(&channel->kit.answered_ns, channel->active_ns); /* so that the first wait needs no ping */
    atomic_store(&channel->armed, true);
    kit_rdma_unlock(channel);
    return HCCL_SUCCESS;
}

static bool is_idle(void *argument)
{
    struct kit_rdma_channel *channel = argument;
    bool idle = true;

    kit_lock_take(&channel->lock);
    for (uint32_t i = 0; i < channel->shape.queues; i++)
        idle = idle && channel->queues[i].completed >= channel->queues[i].signalled;
    idle = (idle && channel->owed_steps == 0) || channel->halted;
    kit_lock_give(&channel->lock);
    return idle;
}

/* Destroying a queue drops what is on it, such as the last notify of a job. */
void kit_rdma_linger(struct kit_channel *face)
{
    struct kit_rdma_channel *channel = kit_rdma_of(face);

    kit_lock_take(&channel->lock);
    for (uint32_t i = 0; i < channel->shape.queues; i++) {
        if (channel->queues[i].posted > channel->queues[i].signalled && kit_rdma_room(channel, i) > 0)
            kit_rdma_send_flush(channel, i);
    }
    kit_rdma_ring(channel);
    channel->stalled++;
    kit_rdma_unlock(channel);
    kit_channel_linger(&channel->kit, is_idle, channel);
    kit_lock_take(&channel->lock);
    kit_rdma_say_goodbye(channel);
    channel->stalled--;
    kit_lock_give(&channel->lock);
}

void kit_rdma_stop(struct kit_channel *face)
{
    struct kit_rdma_channel *channel = kit_rdma_of(face);

    kit_lock_take(&channel->lock);
    channel->running = false;
    kit_rdma_halt(channel);
    /* The kit has woken any caller that was waiting; it still has to leave the engine. */
    for (const uint64_t until_ns = kit_now_ns() + CALLERS_LEAVE_NS;
         channel->stalled != 0 && kit_now_ns() < until_ns;) {
        kit_lock_give(&channel->lock);
        sched_yield();
        kit_lock_take(&channel->lock);
    }
    kit_lock_give(&channel->lock);
    kit_timer_cancel(channel->kit.endpoint->reactor, &channel->service);
}
