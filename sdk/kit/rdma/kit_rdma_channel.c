/* A channel's life: its memory, its offer, its start and its destroy. */
#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "kit_base.h"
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

    CONTROL_BYTES = 4096,
    MAX_TRANSFER_BYTES = 1 << 30,
    DEFAULT_STRIPE_BYTES = 512 << 10,
};

#define CALLERS_LEAVE_NS (1000 * KIT_NS_PER_MS)

_Static_assert(sizeof(struct kit_rdma_control) <= CONTROL_BYTES, "the control area is one page");
_Static_assert(OFFER_DRIVER + KIT_RDMA_DRIVER_BLOB_BYTES <= KIT_OFFER_BLOB_BYTES, "an offer holds it all");
_Static_assert(KIT_MAX_NOTIFY_NUM - 1 <= KIT_RDMA_VALUE_MASK, "a message holds any index");
_Static_assert((int)KIT_RDMA_REGION_WIRE_BYTES <= (int)KIT_RDMA_MIN_TRANSFER_BYTES, "one request holds it");

/* Whole pages of its own, so that registering them affects nothing else across a fork. */
int32_t kit_rdma_pin(struct kit_rdma_channel *channel, struct kit_region *region, uint64_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return KIT_ERROR(HCCL_E_MEMORY, "cannot map %" PRIu64 " bytes: %s", bytes, kit_strerror(errno));

    *region = (struct kit_region){.start = (uintptr_t)memory, .bytes = bytes};
    const int32_t result = channel->kit.transport->region_register(channel->kit.endpoint, region);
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
    channel->kit.transport->region_unregister(channel->kit.endpoint, region);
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
        .blob_bytes = kit_get16(wire + REGION_BLOB_BYTES),
    };

    if (decoded.bytes < least_bytes || decoded.bytes > MAX_TRANSFER_BYTES || decoded.bytes % 1024 != 0 ||
        decoded.start > UINT64_MAX - decoded.bytes || decoded.blob_bytes > sizeof decoded.blob)
        return KIT_ERROR(HCCL_E_PARA, "%s: the peer described its own memory wrongly", channel->kit.label);
    memcpy(decoded.blob, wire + REGION_BLOB, sizeof decoded.blob);
    const int32_t result = channel->kit.transport->region_import(channel->kit.endpoint, &decoded);
    if (result == HCCL_SUCCESS)
        *region = decoded;
    return result;
}

static void unimport(struct kit_rdma_channel *channel, struct kit_region *region)
{
    if (region->bytes != 0 && channel->kit.transport->region_unimport != NULL)
        channel->kit.transport->region_unimport(channel->kit.endpoint, region);
}

/* A device that has failed says so once, and would leave a new channel to its timeout. */
static int32_t check_device(const struct kit_channel *base)
{
    if (!base->endpoint->device_failed)
        return HCCL_SUCCESS;
    return KIT_ERROR(HCCL_E_UNAVAIL, "%s: the device has failed: make a new endpoint", base->label);
}

int32_t kit_rdma_open(struct kit_rdma_channel *channel, const struct kit_rdma_driver *driver, uint32_t depth)
{
    int64_t values[KIT_RDMA_OPTION_COUNT] = {0};

    if (check_device(&channel->kit) != HCCL_SUCCESS)
        return HCCL_E_UNAVAIL;
    for (uint32_t i = KIT_COMMON_OPTION_COUNT; i < KIT_RDMA_OPTION_COUNT; i++) {
        const int32_t result = kit_option_int(&channel->kit.transport->options[i], &values[i]);
        if (result != HCCL_SUCCESS)
            return result;
    }
    if (depth == 0 || depth == UINT32_MAX)
        depth = (uint32_t)values[KIT_RDMA_OPTION_QUEUE_DEPTH];
    if (depth > KIT_RDMA_MAX_DEPTH)
        return KIT_ERROR(HCCL_E_PARA, "sqDepth is %" PRIu32 ": give at most %d, or leave it unset", depth,
                         KIT_RDMA_MAX_DEPTH);

    channel->driver = driver;
    channel->queue_count = 1;
    channel->width = 1;
    channel->depth = depth > KIT_RDMA_MIN_DEPTH ? depth : KIT_RDMA_MIN_DEPTH;
    channel->inline_bytes = (uint32_t)values[KIT_RDMA_OPTION_INLINE_BYTES];
    channel->stage_bytes = (uint32_t)values[KIT_RDMA_OPTION_STAGE_KIB] * 1024;
    channel->stripe_bytes = DEFAULT_STRIPE_BYTES;
    kit_timer_init(&channel->service, kit_rdma_on_timer);
    return kit_rdma_pin(channel, &channel->control, CONTROL_BYTES);
}

int32_t kit_rdma_fit(struct kit_rdma_channel *channel, uint64_t max_depth, uint64_t max_completions,
                     uint64_t max_transfer_bytes)
{
    max_depth = kit_rdma_min(max_depth, max_completions / 2 / channel->queue_count);
    if (max_depth < KIT_RDMA_MIN_DEPTH || max_transfer_bytes < KIT_RDMA_MIN_TRANSFER_BYTES)
        return KIT_ERROR(HCCL_E_UNAVAIL,
                         "the device allows %" PRIu32 " queues a depth of %" PRIu64
                         ", and transfers of %" PRIu64 " bytes; a channel needs %d and %d",
                         channel->queue_count, max_depth, max_transfer_bytes, KIT_RDMA_MIN_DEPTH,
                         KIT_RDMA_MIN_TRANSFER_BYTES);
    channel->depth = (uint32_t)kit_rdma_min(channel->depth, max_depth);
    channel->max_transfer_bytes = (uint32_t)kit_rdma_min(max_transfer_bytes, MAX_TRANSFER_BYTES);
    return HCCL_SUCCESS;
}

int32_t kit_rdma_prepare(struct kit_rdma_channel *channel)
{
    channel->held = calloc(channel->depth, sizeof channel->held[0]);
    if (channel->held == NULL)
        return KIT_ERROR(HCCL_E_MEMORY, "no memory for a channel");
    for (uint32_t i = 0; i < channel->queue_count; i++) {
        const int error = channel->driver->receive(channel, i, KIT_RDMA_ID_RECEIVE | i, channel->depth);
        if (error != 0)
            return KIT_ERROR(HCCL_E_DRV, "the device refused to post a receive: %s", kit_strerror(error));
    }
    return HCCL_SUCCESS;
}

void kit_rdma_close(struct kit_rdma_channel *channel)
{
    unimport(channel, &channel->push.region);
    unimport(channel, &channel->peer_control);
    unpin(channel, &channel->inbox);
    unpin(channel, &channel->fetch.region);
    unpin(channel, &channel->control);
    free(channel->held);
}

int32_t kit_rdma_offer(struct kit_channel *base, struct kit_offer *mine)
{
    struct kit_rdma_channel *channel = kit_rdma_of(base);

    kit_put32(mine->blob + OFFER_QUEUES, channel->queue_count);
    kit_put32(mine->blob + OFFER_DEPTH, channel->depth);
    kit_put32(mine->blob + OFFER_MAX_TRANSFER, channel->max_transfer_bytes);
    kit_rdma_encode_region(mine->blob + OFFER_CONTROL, &channel->control);
    mine->blob_bytes = OFFER_DRIVER + channel->driver->describe(channel, mine->blob + OFFER_DRIVER);
    return HCCL_SUCCESS;
}

int32_t kit_rdma_accept(struct kit_channel *base, const struct kit_offer *theirs)
{
    struct kit_rdma_channel *channel = kit_rdma_of(base);
    const uint32_t queue_count = kit_get32(theirs->blob + OFFER_QUEUES);
    const uint32_t depth = kit_get32(theirs->blob + OFFER_DEPTH);
    const uint32_t max_transfer_bytes = kit_get32(theirs->blob + OFFER_MAX_TRANSFER);

    if (theirs->blob_bytes < OFFER_DRIVER || queue_count == 0 || queue_count > KIT_RDMA_MAX_QUEUES ||
        depth < KIT_RDMA_MIN_DEPTH || depth > KIT_RDMA_MAX_DEPTH ||
        max_transfer_bytes < KIT_RDMA_MIN_TRANSFER_BYTES)
        return KIT_ERROR(HCCL_E_PARA, "%s: the peer's offer is malformed", base->label);
    channel->queue_count = (uint32_t)kit_rdma_min(channel->queue_count, queue_count);
    channel->max_transfer_bytes = (uint32_t)kit_rdma_min(channel->max_transfer_bytes, max_transfer_bytes);
    channel->inline_bytes = (uint32_t)kit_rdma_min(channel->inline_bytes, channel->max_transfer_bytes);
    channel->peer_depth = channel->credits = depth;

    const int32_t result =
        kit_rdma_import(channel, &channel->peer_control, theirs->blob + OFFER_CONTROL, CONTROL_BYTES);
    if (result != HCCL_SUCCESS)
        return result;
    return channel->driver->connect(channel, theirs->blob + OFFER_DRIVER, theirs->blob_bytes - OFFER_DRIVER);
}

int32_t kit_rdma_start(struct kit_channel *base)
{
    struct kit_rdma_channel *channel = kit_rdma_of(base);

    if (check_device(base) != HCCL_SUCCESS)
        return HCCL_E_UNAVAIL;
    kit_lock_take(&channel->lock);
    channel->running = true;
    channel->active_ns = kit_now_ns();
    atomic_store(&base->answered_ns, channel->active_ns); /* so that the first wait needs no ping */
    atomic_store(&channel->armed, true);
    kit_rdma_unlock(channel);
    return HCCL_SUCCESS;
}

/* The CPU touches the caller's memory only under the lock, and no request is left unsent with an old key. */
void kit_rdma_quiesce(struct kit_channel *base)
{
    struct kit_rdma_channel *channel = kit_rdma_of(base);

    kit_lock_take(&channel->lock);
    kit_rdma_ring(channel);
    kit_rdma_unlock(channel);
}

static bool is_idle(void *argument)
{
    struct kit_rdma_channel *channel = argument;
    bool idle = true;

    kit_lock_take(&channel->lock);
    for (uint32_t i = 0; i < channel->queue_count; i++)
        idle = idle && channel->queues[i].completed >= channel->queues[i].signalled;
    idle = (idle && channel->owed_steps == 0) || channel->halted;
    kit_lock_give(&channel->lock);
    return idle;
}

/* Destroying a queue drops what is on it, such as the last notify of a job. */
void kit_rdma_linger(struct kit_channel *base)
{
    struct kit_rdma_channel *channel = kit_rdma_of(base);

    kit_lock_take(&channel->lock);
    for (uint32_t i = 0; i < channel->queue_count; i++) {
        if (channel->queues[i].posted > channel->queues[i].signalled && kit_rdma_room(channel, i) > 0)
            kit_rdma_send_flush(channel, i);
    }
    kit_rdma_ring(channel);
    channel->stalled++;
    kit_rdma_unlock(channel);
    kit_channel_linger(base, is_idle, channel);
    kit_lock_take(&channel->lock);
    kit_rdma_say_goodbye(channel);
    channel->stalled--;
    kit_lock_give(&channel->lock);
}

void kit_rdma_stop(struct kit_channel *base)
{
    struct kit_rdma_channel *channel = kit_rdma_of(base);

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
    kit_timer_cancel(base->endpoint->reactor, &channel->service);
}
