/*
 * Reductions, which no NIC does for us. A write-reduce is pushed into a stage at the peer, whose CPU applies
 * it; a read-reduce is fetched into a stage here. Either way the owner of the memory does the arithmetic,
 * through kit_reduce_exclusively(), so no update is lost.
 */
#include <inttypes.h>

#include "kit_base.h"
#include "kit_rdma_private.h"
#include "kit_reduce.h"

enum {
    STEP_ALIGNMENT = 64,
    STEPS_PER_STAGE = 4, /* of the largest size, so that transfer and arithmetic overlap */
    LEAST_STAGE_BYTES = 4096,

    /* An order tells the peer what to do with a step. */
    ORDER_ADDRESS = 0,
    ORDER_TYPE = 8,
    ORDER_OP = 9,
    ORDER_TOKEN = 8, /* the rest of those 8 bytes */
    ORDER_OFFSET = 16,
    ORDER_BYTES = 20,
};

static uint64_t aligned(uint64_t bytes)
{
    return (bytes + STEP_ALIGNMENT - 1) / STEP_ALIGNMENT * STEP_ALIGNMENT;
}

static uint64_t step_bytes(const struct kit_rdma_channel *channel, const struct kit_rdma_stage *stage,
                           uint64_t left_bytes)
{
    const uint64_t most =
        kit_rdma_min(stage->region.bytes / STEPS_PER_STAGE, channel->shape.max_transfer_bytes);
    return kit_rdma_min(left_bytes, most / STEP_ALIGNMENT * STEP_ALIGNMENT);
}

/* Where the next step would end. A step never wraps. */
static uint64_t step_end(const struct kit_rdma_stage *stage, uint64_t bytes)
{
    const uint64_t to_edge = stage->region.bytes - stage->tail % stage->region.bytes;
    return stage->tail + aligned(bytes) + (aligned(bytes) > to_edge ? to_edge : 0);
}

static bool stage_has_room(const struct kit_rdma_stage *stage, uint64_t bytes)
{
    return stage->issued - stage->finished < KIT_RDMA_STEPS &&
           step_end(stage, bytes) - stage->head <= stage->region.bytes;
}

static uint64_t offset_of_step(const struct kit_rdma_stage *stage, const struct kit_rdma_step *step)
{
    return (step->end - aligned(step->bytes)) % stage->region.bytes;
}

static struct kit_rdma_step *add_step(struct kit_rdma_stage *stage, uint64_t bytes)
{
    struct kit_rdma_step *step = &stage->steps[stage->issued++ % KIT_RDMA_STEPS];
    stage->tail = step_end(stage, bytes);
    *step = (struct kit_rdma_step){.end = stage->tail, .bytes = (uint32_t)bytes};
    return step;
}

/* Whether the memory is still `registered` holds until we give up the lock, for which kit_rdma_quiesce()
 * waits. */
static bool apply(struct kit_rdma_channel *channel, bool registered, uint64_t address, uint64_t source,
                  uint32_t bytes, HcommDataType type, HcommReduceOp op)
{
    if (!registered) {
        kit_rdma_fail(channel, HCCL_E_NOT_FOUND,
                      "a reduction names %" PRIu32 " bytes at 0x%" PRIx64 ", which are not registered", bytes,
                      address);
        return false;
    }
    if (!channel->reduction_waits && kit_reduce_exclusively(&channel->kit.face, (void *)(uintptr_t)address,
                                                            (const void *)(uintptr_t)source,
                                                            bytes / kit_reduce_element_bytes(type), type, op))
        return true;
    channel->reduction_waits = true;
    kit_channel_poll_soon(&channel->kit);
    return false;
}

static bool pin_stage(struct kit_rdma_channel *channel, struct kit_region *region)
{
    const int32_t result = kit_rdma_pin(channel, region, channel->stage_bytes);
    if (result != HCCL_SUCCESS)
        kit_rdma_fail(channel, result, "cannot pin %" PRIu32 " KiB to stage reductions; lower %s%s",
                      channel->stage_bytes / 1024,
                      channel->kit.endpoint->runtime->options[KIT_RDMA_OPTION_STAGE_KIB].name,
                      result == HCCL_E_MEMORY ? " or raise the memlock limit" : "");
    return result == HCCL_SUCCESS;
}

static bool can_fetch(const struct kit_rdma_channel *channel, const void *bytes)
{
    return kit_rdma_room(channel, 0) > 0 && stage_has_room(&channel->fetch, *(const uint64_t *)bytes);
}

bool kit_rdma_fetch(struct kit_rdma_channel *channel, struct kit_op *op)
{
    struct kit_rdma_stage *stage = &channel->fetch;
    const uint64_t newest_id = channel->kit.endpoint->newest_id;

    if (stage->region.bytes == 0 && !pin_stage(channel, &stage->region))
        return false;
    for (uint64_t offset = 0; offset < op->bytes;) {
        const uint64_t bytes = step_bytes(channel, stage, op->bytes - offset);
        if (!kit_rdma_wait(channel, can_fetch, &bytes) || !kit_rdma_renew_keys(channel, op))
            return false;
        struct kit_rdma_step *step = add_step(stage, bytes);
        const struct kit_rdma_request read = {
            .local = (uint8_t *)(uintptr_t)(stage->region.start + offset_of_step(stage, step)),
            .remote = op->remote + offset,
            .remote_offset = op->remote + offset - op->remote_start,
            .local_key = stage->region.key,
            .remote_key = op->remote_key,
            .bytes = step->bytes,
            .flags = KIT_RDMA_READ | KIT_RDMA_SIGNAL,
        };
        kit_rdma_enqueue(channel, 0, read);
        step->request = channel->queues[0].last_read = channel->queues[0].posted;
        step->local = op->local + offset;
        step->newest_id = newest_id;
        step->data_type = (uint8_t)op->data_type;
        step->reduce_op = (uint8_t)op->reduce_op;
        offset += bytes;
    }
    return true;
}

void kit_rdma_on_fetched(struct kit_rdma_channel *channel)
{
    struct kit_rdma_stage *stage = &channel->fetch;

    for (; stage->finished != stage->issued; stage->finished++) {
        const struct kit_rdma_step *step = &stage->steps[stage->finished % KIT_RDMA_STEPS];
        if (step->request > channel->queues[0].completed)
            return;
        const uint64_t address = (uintptr_t)step->local;
        if (!apply(channel,
                   kit_channel_still_owns(&channel->kit, step->newest_id, address, step->bytes,
                                          KIT_MAY_WRITE | KIT_MAY_TOUCH),
                   address, stage->region.start + offset_of_step(stage, step), step->bytes,
                   (HcommDataType)step->data_type, (HcommReduceOp)step->reduce_op))
            return;
        stage->head = step->end;
    }
}

static bool has_peer_stage(const struct kit_rdma_channel *channel, const void *unused)
{
    (void)unused;
    return channel->push.region.bytes != 0;
}

static bool can_push(const struct kit_rdma_channel *channel, const void *bytes)
{
    return kit_rdma_can_order(channel, 2) && stage_has_room(&channel->push, *(const uint64_t *)bytes);
}

static void push_step(struct kit_rdma_channel *channel, const struct kit_op *op, uint64_t offset,
                      uint64_t bytes)
{
    struct kit_rdma_stage *stage = &channel->push;
    const size_t slot = stage->issued % KIT_RDMA_STEPS;
    const bool first = stage->issued == stage->finished;
    const uint64_t place = offset_of_step(stage, add_step(stage, bytes));
    const uint64_t address = op->remote + offset;

    if (first || address < channel->push_low)
        channel->push_low = address;
    if (first || address + bytes > channel->push_high)
        channel->push_high = address + bytes;

    uint8_t *order = kit_rdma_control_of(channel)->orders_out[slot];
    kit_put64(order + ORDER_ADDRESS, address);
    kit_put64(order + ORDER_TOKEN, op->remote_token);
    kit_put32(order + ORDER_OFFSET, (uint32_t)place);
    kit_put32(order + ORDER_BYTES, (uint32_t)bytes);
    order[ORDER_TYPE] = (uint8_t)op->data_type;
    order[ORDER_OP] = (uint8_t)op->reduce_op;

    const struct kit_rdma_request data = {
        .local = op->local + offset,
        .remote = stage->region.start + place,
        .remote_offset = place,
        .local_key = op->local_key,
        .remote_key = stage->region.key,
        .bytes = (uint32_t)bytes,
        .flags = kit_rdma_source_flags(op),
    };
    const size_t at = slot * KIT_RDMA_ORDER_BYTES;
    kit_rdma_enqueue(channel, 0, data);
    kit_rdma_send_ordered(channel,
                          kit_rdma_control_write(channel, offsetof(struct kit_rdma_control, orders_in) + at,
                                                 offsetof(struct kit_rdma_control, orders_out) + at,
                                                 KIT_RDMA_ORDER_BYTES),
                          KIT_RDMA_STEP, 0);
}

bool kit_rdma_push(struct kit_rdma_channel *channel, struct kit_op *op)
{
    if (!channel->stage_asked) {
        channel->stage_asked = true;
        channel->owed_kinds |= 1U << KIT_RDMA_STAGE_WANTED;
        kit_rdma_send_owed(channel);
    }
    if (!kit_rdma_wait(channel, has_peer_stage, NULL))
        return false;
    for (uint64_t offset = 0; offset < op->bytes;) {
        const uint64_t bytes = step_bytes(channel, &channel->push, op->bytes - offset);
        if (!kit_rdma_wait(channel, can_push, &bytes) || !kit_rdma_renew_keys(channel, op))
            return false;
        push_step(channel, op, offset, bytes);
        offset += bytes;
    }
    return true;
}

static bool pushed(const struct kit_rdma_channel *channel, const void *steps)
{
    return channel->push.finished >= *(const uint64_t *)steps;
}

/* The NIC would carry a later transfer past a step that still waits for the peer's CPU. */
bool kit_rdma_follow_pushes(struct kit_rdma_channel *channel, const struct kit_op *op)
{
    const uint64_t steps = channel->push.issued;
    return op->remote >= channel->push_high || op->remote + op->bytes <= channel->push_low ||
           kit_rdma_wait(channel, pushed, &steps);
}

bool kit_rdma_on_step(struct kit_rdma_channel *channel)
{
    const uint8_t *order = kit_rdma_control_of(channel)->orders_in[channel->inbox_steps % KIT_RDMA_STEPS];
    const uint64_t address = kit_get64(order + ORDER_ADDRESS);
    const uint64_t token = kit_get64(order + ORDER_TOKEN) & KIT_TOKEN_MASK;
    const uint64_t offset = kit_get32(order + ORDER_OFFSET);
    const uint32_t bytes = kit_get32(order + ORDER_BYTES);
    const HcommDataType type = (HcommDataType)order[ORDER_TYPE];
    const HcommReduceOp op = (HcommReduceOp)order[ORDER_OP];

    if (!kit_reduce_supported(type, op) || bytes == 0 || bytes % kit_reduce_element_bytes(type) != 0 ||
        offset > channel->inbox.bytes || bytes > channel->inbox.bytes - offset ||
        channel->owed_steps == KIT_RDMA_STEPS) {
        kit_rdma_fail(channel, HCCL_E_REMOTE, "the peer broke the protocol with a malformed reduction");
        return false;
    }
    if (!apply(channel,
               kit_peer_may_touch(&channel->kit, token, address, bytes, KIT_MAY_WRITE | KIT_MAY_TOUCH),
               address, channel->inbox.start + offset, bytes, type, op))
        return false;
    channel->inbox_steps++;
    channel->owed_steps++;
    return true;
}

void kit_rdma_on_reduced(struct kit_rdma_channel *channel, uint32_t steps)
{
    struct kit_rdma_stage *stage = &channel->push;

    if (steps == 0 || steps > stage->issued - stage->finished) {
        kit_rdma_fail(channel, HCCL_E_REMOTE, "the peer broke the protocol by confirming unsent reductions");
        return;
    }
    stage->finished += steps;
    stage->head = stage->steps[(stage->finished - 1) % KIT_RDMA_STEPS].end;
}

void kit_rdma_on_stage_wanted(struct kit_rdma_channel *channel)
{
    if (channel->inbox.bytes != 0) {
        kit_rdma_fail(channel, HCCL_E_REMOTE, "the peer broke the protocol by asking for a second stage");
    } else if (pin_stage(channel, &channel->inbox)) {
        kit_rdma_encode_region(kit_rdma_control_of(channel)->stage_out, &channel->inbox);
        channel->owed_kinds |= 1U << KIT_RDMA_STAGE_READY;
    }
}

void kit_rdma_on_stage_ready(struct kit_rdma_channel *channel)
{
    if (!channel->stage_asked || channel->push.region.bytes != 0) {
        kit_rdma_fail(channel, HCCL_E_REMOTE, "the peer broke the protocol by offering an unwanted stage");
        return;
    }
    const int32_t result = kit_rdma_import(channel, &channel->push.region,
                                           kit_rdma_control_of(channel)->stage_in, LEAST_STAGE_BYTES);
    if (result != HCCL_SUCCESS)
        kit_rdma_fail(channel, result, "cannot import the peer's stage for reductions");
}
