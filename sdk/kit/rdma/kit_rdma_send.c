/* The sending side: stripes, messages and the fence. */
#include "kit_memory.h"
#include "kit_rdma_private.h"

enum {
    STRIPE_ALIGNMENT = 128, /* no two queues share a cache line of an aligned buffer */
};

/* A channel that failed because it is being destroyed may be gone once its lock is free. */
int32_t kit_rdma_finish_call(struct kit_rdma_channel *channel, bool succeeded)
{
    const int32_t result = succeeded ? HCCL_SUCCESS : kit_channel_result(&channel->kit);
    kit_rdma_unlock(channel);
    return result;
}

bool kit_rdma_renew_keys(struct kit_rdma_channel *channel, struct kit_op *op)
{
    if (op->stamp == kit_channel_stamp(&channel->kit) ||
        kit_channel_resolve(&channel->kit, op) == HCCL_SUCCESS)
        return true;
    kit_rdma_fail(channel, HCCL_E_PARA, "memory was unregistered or unimported while a transfer used it");
    return false;
}

struct kit_rdma_request kit_rdma_control_write(const struct kit_rdma_channel *channel, size_t to, size_t from,
                                               uint32_t bytes)
{
    return (struct kit_rdma_request){
        .local = (uint8_t *)kit_rdma_control_of(channel) + from,
        .remote = channel->peer_control.start + to,
        .remote_offset = to,
        .local_key = channel->control.key,
        .remote_key = channel->peer_control.key,
        .bytes = bytes,
    };
}

static struct kit_rdma_request bare_write(const struct kit_rdma_channel *channel)
{
    return kit_rdma_control_write(channel, offsetof(struct kit_rdma_control, scratch),
                                  offsetof(struct kit_rdma_control, zero), channel->driver->bare_bytes);
}

/* The last credit is kept for returning credits, or two busy ends could each wait for the other. */
bool kit_rdma_can_order(const struct kit_rdma_channel *channel, uint32_t requests)
{
    const bool awaits_reads = (channel->driver->flags & KIT_RDMA_NO_FENCE) != 0;

    for (uint32_t i = 0; i < channel->width; i++) {
        const struct kit_rdma_queue *queue = &channel->queues[i];
        if (kit_rdma_room(channel, i) == 0 || (awaits_reads && queue->last_read > queue->completed))
            return false;
    }
    return channel->credits > 1 && kit_rdma_room(channel, 0) >= requests;
}

static void send_after_reads(struct kit_rdma_channel *channel, uint32_t index,
                             struct kit_rdma_request request, uint32_t message)
{
    struct kit_rdma_queue *queue = &channel->queues[index];
    request.message = message;
    request.flags |=
        queue->last_read > queue->completed ? KIT_RDMA_MESSAGE | KIT_RDMA_AFTER_READS : KIT_RDMA_MESSAGE;
    kit_rdma_enqueue(channel, index, request);
    queue->ordered = queue->posted;
}

/* A mark needs no credit of its own: the message's is returned only when its marks' receives are replaced. */
void kit_rdma_send_ordered(struct kit_rdma_channel *channel, struct kit_rdma_request request,
                           enum kit_rdma_kind kind, uint32_t value)
{
    const uint32_t marks = channel->width - 1;
    for (uint32_t i = 1; i <= marks; i++)
        send_after_reads(channel, i, bare_write(channel), (uint32_t)KIT_RDMA_MARK << KIT_RDMA_KIND_SHIFT);
    channel->width = 1;
    channel->ordered_sent++;
    channel->credits--;
    send_after_reads(channel, 0, request,
                     (uint32_t)kind << KIT_RDMA_KIND_SHIFT | marks << KIT_RDMA_WIDTH_SHIFT | value);
}

static bool can_send_own(const struct kit_rdma_channel *channel, uint32_t credits)
{
    return channel->credits >= credits && kit_rdma_room(channel, 0) > 0;
}

/* The queue's next request will be the engine's own. */
static void claim_next(struct kit_rdma_queue *queue)
{
    queue->last_caller = kit_rdma_last_of_caller(queue);
    queue->last_own = queue->posted + 1;
}

static void send_own(struct kit_rdma_channel *channel, enum kit_rdma_kind kind, uint32_t value)
{
    struct kit_rdma_request request = bare_write(channel);

    if (kind == KIT_RDMA_STAGE_READY)
        request =
            kit_rdma_control_write(channel, offsetof(struct kit_rdma_control, stage_in),
                                   offsetof(struct kit_rdma_control, stage_out), KIT_RDMA_REGION_WIRE_BYTES);
    request.id = KIT_RDMA_ID_OWN;
    request.flags = KIT_RDMA_MESSAGE;
    request.message = (uint32_t)kind << KIT_RDMA_KIND_SHIFT | value;
    claim_next(&channel->queues[0]);
    channel->credits--;
    kit_rdma_enqueue(channel, 0, request);
}

static void return_credits(struct kit_rdma_channel *channel)
{
    for (uint32_t i = 0; i < channel->shape.queues && !channel->halted; i++) {
        const int error = kit_rdma_post_receives(channel, i, channel->queues[i].spent_receives);
        channel->queues[i].spent_receives = 0;
        if (error != 0)
            kit_rdma_fail_call(channel, error, "post a receive");
    }
    send_own(channel, KIT_RDMA_CREDIT, channel->owed_credits);
    channel->owed_credits = 0;
}

/* Sends what fits. The completion or the credit that makes room brings progress back here. */
void kit_rdma_send_owed(struct kit_rdma_channel *channel)
{
    if (channel->leave_ns != 0)
        return;
    if (channel->owed_credits >= channel->shape.depth / 2 && can_send_own(channel, 1))
        return_credits(channel);
    if (channel->owed_steps != 0 && can_send_own(channel, 2)) {
        send_own(channel, KIT_RDMA_REDUCED, channel->owed_steps);
        channel->owed_steps = 0;
    }
    while (channel->owed_kinds != 0 && can_send_own(channel, 2)) {
        send_own(channel, (enum kit_rdma_kind)__builtin_ctz(channel->owed_kinds), 0);
        channel->owed_kinds &= channel->owed_kinds - 1;
    }
}

static bool has_room(const struct kit_rdma_channel *channel, const void *queue)
{
    return kit_rdma_room(channel, *(const uint32_t *)queue) > 0;
}

static bool can_notify(const struct kit_rdma_channel *channel, const void *unused)
{
    (void)unused;
    return kit_rdma_can_order(channel, 1);
}

static struct kit_rdma_request piece_of(const struct kit_op *op, uint64_t offset, uint64_t bytes)
{
    return (struct kit_rdma_request){
        .local = op->local + offset,
        .remote = op->remote + offset,
        .remote_offset = op->remote + offset - op->remote_start,
        .local_key = op->local_key,
        .remote_key = op->remote_key,
        .bytes = (uint32_t)bytes,
        .flags = op->kind == KIT_OP_READ ? KIT_RDMA_READ : kit_rdma_source_flags(op),
    };
}

static bool send_notify(struct kit_rdma_channel *channel, struct kit_op *op, bool with_data)
{
    if (!kit_rdma_wait(channel, can_notify, NULL) || (with_data && !kit_rdma_renew_keys(channel, op)))
        return false;
    kit_rdma_send_ordered(channel, with_data ? piece_of(op, 0, op->bytes) : bare_write(channel),
                          KIT_RDMA_NOTIFY, op->notify_index);
    return true;
}

/* Deals the transfer out in equal pieces, round the queues that it is large enough for. */
static bool transfer(struct kit_rdma_channel *channel, struct kit_op *op)
{
    uint32_t stripes = 1;
    uint64_t share = op->bytes;
    if (channel->shape.queues > 1 && op->bytes / 2 >= channel->shape.stripe_bytes) {
        stripes = (uint32_t)kit_rdma_min(channel->shape.queues, op->bytes / channel->shape.stripe_bytes);
        share = ((op->bytes - 1) / stripes / STRIPE_ALIGNMENT + 1) * STRIPE_ALIGNMENT;
    }
    share = kit_rdma_min(share, channel->shape.max_transfer_bytes);

    uint32_t queue = 0;
    for (uint64_t offset = 0; offset < op->bytes; offset += share) {
        if (!kit_rdma_wait(channel, has_room, &queue) || !kit_rdma_renew_keys(channel, op))
            return false;
        kit_rdma_enqueue(channel, queue, piece_of(op, offset, kit_rdma_min(share, op->bytes - offset)));
        if (op->kind == KIT_OP_READ)
            channel->queues[queue].last_read = channel->queues[queue].posted;
        if (++queue > channel->width)
            channel->width = queue;
        if (queue == stripes)
            queue = 0;
    }
    return true;
}

static bool post(struct kit_rdma_channel *channel, struct kit_op *op)
{
    bool sent = true;

    if (op->bytes != 0 && op->reduce && op->kind == KIT_OP_WRITE) {
        sent = kit_rdma_push(channel, op);
    } else if (op->bytes != 0) {
        if (channel->push.issued != channel->push.finished && !kit_rdma_follow_pushes(channel, op))
            return false;
        /* One request carries both, if the data needs no more than one. */
        if (op->notify && op->bytes <= channel->shape.max_transfer_bytes &&
            (channel->shape.queues == 1 || op->bytes / 2 < channel->shape.stripe_bytes))
            return send_notify(channel, op, true);
        sent = op->reduce ? kit_rdma_fetch(channel, op) : transfer(channel, op);
    }
    return sent && (!op->notify || send_notify(channel, op, false));
}

/* Reaping behind the doorbell adds no latency, and spares a stream of writes from stalling. */
int32_t kit_rdma_ring_and_finish(struct kit_rdma_channel *channel)
{
    kit_rdma_ring(channel);
    const bool posted = !channel->halted;
    if (kit_rdma_room(channel, 0) < channel->shape.depth / 2 &&
        channel->queues[0].signalled == channel->queues[0].posted)
        kit_rdma_progress(channel);
    return kit_rdma_finish_call(channel, posted);
}

int32_t kit_rdma_post(struct kit_channel *face, const struct kit_op *op)
{
    struct kit_rdma_channel *channel = kit_rdma_of(face);
    struct kit_op renewable = *op;

    if (channel->kit.peer->newest_overlap != 0)
        kit_rdma_catch_up(channel);
    kit_lock_take(&channel->lock);
    if (channel->leave_ns != 0)
        kit_rdma_fail_departed(channel);
    const bool posted = post(channel, &renewable);
    return posted && !op->more ? kit_rdma_ring_and_finish(channel)
                               : kit_rdma_finish_call(channel, posted && !channel->halted);
}

/* A goodbye stands in for acknowledgements that went with the peer's queues, but not for a read's data. */
bool kit_rdma_peer_took_all(const struct kit_rdma_channel *channel)
{
    if (!channel->peer_said_goodbye || channel->peer_taken != channel->ordered_sent ||
        channel->fetch.finished != channel->fetch.issued)
        return false;
    for (uint32_t i = 0; i < channel->shape.queues; i++) {
        const struct kit_rdma_queue *queue = &channel->queues[i];
        const uint64_t last = kit_rdma_last_of_caller(queue);
        if (queue->last_read > queue->completed ||
            (last > queue->ordered && last > kit_rdma_min(queue->completed, queue->flushed)))
            return false;
    }
    return true;
}

bool kit_rdma_is_settled(struct kit_channel *face)
{
    struct kit_rdma_channel *channel = kit_rdma_of(face);

    kit_lock_take(&channel->lock);
    const bool settled = kit_rdma_peer_took_all(channel);
    kit_lock_give(&channel->lock);
    return settled;
}

struct fence_goal {
    uint64_t requests[KIT_RDMA_MAX_QUEUES];
    uint64_t pushes;
    uint64_t fetches;
};

static bool fence_reached(const struct kit_rdma_channel *channel, const void *argument)
{
    const struct fence_goal *goal = argument;
    if (kit_rdma_peer_took_all(channel))
        return true;
    for (uint32_t i = 0; i < channel->shape.queues; i++) {
        if (channel->queues[i].completed < goal->requests[i])
            return false;
    }
    return channel->push.finished >= goal->pushes && channel->fetch.finished >= goal->fetches;
}

/* A read is answered only after earlier writes have left the peer's NIC for its memory. */
static void send_read(struct kit_rdma_channel *channel, uint32_t index, uint64_t id)
{
    struct kit_rdma_request read = kit_rdma_control_write(channel, offsetof(struct kit_rdma_control, zero),
                                                          offsetof(struct kit_rdma_control, scratch), 8);
    read.flags = KIT_RDMA_READ | KIT_RDMA_SIGNAL;
    read.id = id;
    kit_rdma_enqueue(channel, index, read);
}

void kit_rdma_send_flush(struct kit_rdma_channel *channel, uint32_t index)
{
    send_read(channel, index, 0);
}

void kit_rdma_send_probe(struct kit_rdma_channel *channel, uint32_t index)
{
    claim_next(&channel->queues[index]);
    send_read(channel, index, KIT_RDMA_ID_OWN);
}

static bool flush_queue(struct kit_rdma_channel *channel, uint32_t index, uint64_t *goal)
{
    const struct kit_rdma_queue *queue = &channel->queues[index];

    *goal = kit_rdma_last_of_caller(queue);
    if (*goal <= queue->flushed && *goal <= queue->signalled)
        return true;
    if (channel->leave_ns != 0)
        kit_rdma_fail_departed(channel);
    if (!kit_rdma_wait(channel, has_room, &index))
        return false;
    kit_rdma_send_flush(channel, index);
    *goal = queue->posted;
    return true;
}

int32_t kit_rdma_fence(struct kit_channel *face)
{
    struct kit_rdma_channel *channel = kit_rdma_of(face);
    struct fence_goal goal;
    bool good = true;

    kit_lock_take(&channel->lock);
    goal.pushes = channel->push.issued;
    goal.fetches = channel->fetch.issued;
    for (uint32_t i = 0; good && i < channel->shape.queues; i++)
        good = flush_queue(channel, i, &goal.requests[i]);
    kit_rdma_ring(channel);
    if (good)
        kit_rdma_wait(channel, fence_reached, &goal);
    /* Work that finished is a success, whatever became of the channel afterwards. */
    return kit_rdma_finish_call(channel, good && fence_reached(channel, &goal));
}
