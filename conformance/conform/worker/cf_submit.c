/* Turns operations into calls. */
#include "abi_names.h"
#include "cf_world.h"

enum {
    MAX_BATCH = 320,
    /* What a refused batch leaves behind is unspecified. So one that cannot be repeated safely is short, and
     * meets an empty queue. */
    MAX_UNREPEATABLE_BATCH = 4,
    ALWAYS_ACCEPTED_BATCH = 8,
    SIGNAL_BYTES = 16
};

struct cf_text cf_describe_op(const struct cf_world *w, const struct cf_op *op)
{
    uint32_t effects = cf_route_effects(op->route), to = cf_target_side(op);
    struct cf_text text = cf_route_name(op->route);

    if (effects & ABI_REDUCES)
        cf_append(&text, " ", "(%s on %lu x %s)", abi_reduce_op_name(op->reduce_op),
                  op->bytes / abi_data_type_size(op->type), abi_data_type_name(op->type));
    if (effects & (ABI_WRITES | ABI_READS))
        cf_append(&text, " ", "of %lu bytes from region %u + %lu to region %u + %lu", op->bytes,
                  op->regions[!to], op->offsets[!to], op->regions[to], op->offsets[to]);
    if (effects & ABI_SIGNALS)
        cf_append(&text, " ", "with notify index %u", op->notify);
    cf_append(&text, ", ", "called by the %s", op->side == CF_CLIENT ? "client" : "server");
    if (op->channel > 0)
        cf_append(&text, " ", "on channel %u", op->channel);
    if (op >= w->ops && op < w->ops + w->op_count)
        cf_append(&text, " ", "(number %td of %u in round %u)", op - w->ops + 1, w->op_count, w->round + 1);
    return text;
}

struct cf_args cf_op_args(const struct cf_world *w, const struct cf_op *op)
{
    const struct cf_region *mine = &w->regions[op->regions[w->side]];
    uint64_t local = (uintptr_t)mine->pages + mine->lead + op->offsets[w->side];
    uint64_t remote = w->regions[op->regions[!w->side]].remote + op->offsets[!w->side];
    bool reduces = cf_route_effects(op->route) & ABI_REDUCES;

    return (struct cf_args){{
        [ABI_PARAM_THREAD] = w->thread_handle,
        [ABI_PARAM_LOCAL_SRC] = local,
        [ABI_PARAM_LOCAL_DST] = local,
        [ABI_PARAM_REMOTE_SRC] = remote,
        [ABI_PARAM_REMOTE_DST] = remote,
        [ABI_PARAM_LEN] = op->bytes,
        [ABI_PARAM_COUNT] = reduces ? op->bytes / abi_data_type_size(op->type) : 0,
        [ABI_PARAM_DATA_TYPE] = (uint64_t)op->type,
        [ABI_PARAM_REDUCE_OP] = (uint64_t)op->reduce_op,
        [ABI_PARAM_REMOTE_NOTIFY] = op->notify,
    }};
}

/* Bytes that the entry's kind does not use are 0xFF, so reading the wrong member shows. */
static void fill_entry(HcommBatchTransferDesc *entry, uint32_t route, const struct cf_args *args)
{
    uint32_t effects = cf_route_effects(route), index = (uint32_t)args->of[ABI_PARAM_REMOTE_NOTIFY];
    bool reads = effects & ABI_READS;

    memset(entry, 0xff, sizeof(*entry));
    memset(entry->reserved, 0, sizeof(entry->reserved));
    entry->transType = (HcommTransferType)(route - CF_BATCH_ROUTE);
    if (effects == ABI_SIGNALS) {
        entry->transferInfo.notifyRecord.notifyIdx = index;
        return;
    }
    entry->transferInfo.write.len = args->of[effects & ABI_REDUCES ? ABI_PARAM_COUNT : ABI_PARAM_LEN];
    entry->transferInfo.write.dst = (void *)args->of[reads ? ABI_PARAM_LOCAL_DST : ABI_PARAM_REMOTE_DST];
    entry->transferInfo.write.src = (void *)args->of[reads ? ABI_PARAM_REMOTE_SRC : ABI_PARAM_LOCAL_SRC];
    if (effects & ABI_REDUCES) {
        entry->transferInfo.reduce.reduceOp = (HcommReduceOp)args->of[ABI_PARAM_REDUCE_OP];
        entry->transferInfo.reduce.dataType = (HcommDataType)args->of[ABI_PARAM_DATA_TYPE];
    }
    if ((effects & ABI_SIGNALS) && (effects & ABI_REDUCES))
        entry->transferInfo.writeReduceWithNotify.notifyIdx = index;
    else if (effects & ABI_SIGNALS)
        entry->transferInfo.writeWithNotify.notifyIdx = index;
}

static int32_t call_batch(const struct cf_world *w, uint32_t channel, const HcommBatchTransferDesc *entries,
                          uint32_t count)
{
    return cf_call(&w->channels[channel].object, ABI_CH_BATCH_TRANSFER_ON_THREAD,
                   &(struct cf_args){{[ABI_PARAM_THREAD] = w->thread_handle,
                                      [ABI_PARAM_BATCH] = (uintptr_t)entries,
                                      [ABI_PARAM_BATCH_NUM] = count}});
}

int32_t cf_call_route(const struct cf_world *w, uint32_t channel, uint32_t route, const struct cf_args *args)
{
    HcommBatchTransferDesc entry;

    if (route < CF_BATCH_ROUTE)
        return cf_call(&w->channels[channel].object, (enum abi_slot_id)route, args);
    fill_entry(&entry, route, args);
    return call_batch(w, channel, &entry, 1);
}

int32_t cf_try_fence(const struct cf_world *w, uint32_t channel)
{
    if (w->fence_slot == CF_NO_SLOT)
        return HCCL_SUCCESS;
    return cf_call(&w->channels[channel].object, w->fence_slot,
                   &(struct cf_args){{[ABI_PARAM_THREAD] = w->thread_handle}});
}

void cf_fence(const struct cf_world *w, uint32_t channel)
{
    cf_expect_success(w->fence_slot, cf_try_fence(w, channel));
}

int32_t cf_try(const struct cf_world *w, const struct cf_op *op)
{
    struct cf_args args = cf_op_args(w, op);
    int32_t result = cf_call_route(w, op->channel, op->route, &args);
    int64_t since_ms = result == HCCL_E_AGAIN ? cf_now_ms() : 0;

    for (uint32_t tries = 0; result == HCCL_E_AGAIN && cf_now_ms() - since_ms < w->plan->timeout_s * 1000;
         tries++) {
        if (tries > 0)
            cf_sleep_us(200);
        result = cf_try_fence(w, op->channel);
        if (result == HCCL_SUCCESS)
            result = cf_call_route(w, op->channel, op->route, &args);
    }
    return result;
}

static void expect_accepted(const struct cf_world *w, const struct cf_op *op, uint32_t count, int32_t result)
{
    if (result != HCCL_SUCCESS)
        cf_fail_in(cf_route_slot(op->route),
                   cf_format("0 from %s%s",
                             count > 1 ? cf_format("a batch of %u that starts with ", count).text : "",
                             cf_describe_op(w, op).text)
                       .text,
                   "it returned %s%s", cf_result_text(result).text,
                   result == HCCL_E_AGAIN ? ", even after a fence" : "");
}

/* How many operations from the first can share a batch. */
static uint32_t batch_length(const struct cf_op *ops, uint32_t count, bool *repeatable)
{
    uint32_t length = 0;

    *repeatable = true;
    for (; length < count && length < (*repeatable ? MAX_BATCH : MAX_UNREPEATABLE_BATCH); length++) {
        const struct cf_op *op = &ops[length];
        bool plain = !(cf_route_effects(op->route) & (ABI_REDUCES | ABI_SIGNALS));

        if (op->route < CF_BATCH_ROUTE || op->side != ops->side || op->channel != ops->channel ||
            (length > 0 && op->fence_before) || (!plain && length >= MAX_UNREPEATABLE_BATCH))
            break;
        *repeatable = *repeatable && plain;
    }
    return length;
}

/* Returns how many entries were taken: a plugin may limit a batch, or have no room for all of it. */
static uint32_t submit_batch(const struct cf_world *w, const struct cf_op *ops, uint32_t count,
                             bool repeatable)
{
    HcommBatchTransferDesc entries[MAX_BATCH];

    for (uint32_t i = 0; i < count; i++) {
        struct cf_args args = cf_op_args(w, &ops[i]);
        fill_entry(&entries[i], ops[i].route, &args);
    }
    if (!repeatable)
        cf_fence(w, ops->channel);
    for (; count > 1; count /= 2) {
        int32_t result = call_batch(w, ops->channel, entries, count);
        bool too_long =
            count > ALWAYS_ACCEPTED_BATCH && (result == HCCL_E_PARA || result == HCCL_E_NOT_SUPPORT);
        if (result != HCCL_E_AGAIN && !too_long) {
            expect_accepted(w, ops, count, result);
            return count;
        }
        cf_fence(w, ops->channel);
    }
    expect_accepted(w, ops, 1, cf_try(w, ops));
    return 1;
}

void cf_submit(const struct cf_world *w, const struct cf_op *ops, uint32_t count)
{
    for (uint32_t i = 0, taken; i < count; i += taken) {
        bool repeatable;

        taken = 1;
        if (ops[i].side != w->side)
            continue;
        if (ops[i].fence_before)
            cf_fence(w, ops[i].channel);
        uint32_t length = batch_length(&ops[i], count - i, &repeatable);
        if (length > 1)
            taken = submit_batch(w, &ops[i], length, repeatable);
        else
            expect_accepted(w, &ops[i], 1, cf_try(w, &ops[i]));
    }
}

struct cf_op cf_signal_op(const struct cf_world *w, uint32_t route, uint32_t channel, uint32_t index)
{
    struct cf_op op = {.route = route, .side = w->side, .channel = channel, .notify = index};

    if (cf_route_effects(route) & ABI_WRITES) {
        op.bytes = SIGNAL_BYTES;
        op.offsets[w->side] = SIGNAL_BYTES;
    }
    return op;
}

void cf_signal(const struct cf_world *w, uint32_t route, uint32_t channel, uint32_t index)
{
    struct cf_op op = cf_signal_op(w, route, channel, index);

    cf_submit(w, &op, 1);
    /* Such a fence would need the peer to be still waiting. */
    if (w->facts.progress != CF_PROGRESS_WAIT && !w->target_idles)
        cf_fence(w, channel);
}

int32_t cf_try_wait(const struct cf_world *w, enum abi_slot_id slot, uint32_t channel, uint32_t index,
                    uint32_t timeout_s)
{
    return cf_call(&w->channels[channel].object, slot,
                   &(struct cf_args){{[ABI_PARAM_THREAD] = w->thread_handle,
                                      [ABI_PARAM_LOCAL_NOTIFY] = index,
                                      [ABI_PARAM_TIMEOUT] = timeout_s}});
}

void cf_wait(const struct cf_world *w, uint32_t channel, uint32_t index)
{
    int64_t since_ms = cf_now_ms();
    int32_t result = cf_try_wait(w, w->wait_slot, channel, index, w->plan->timeout_s);

    if (result != HCCL_SUCCESS)
        cf_fail_in(w->wait_slot,
                   cf_format("%s on index %u, with timeOut %u, gets the peer's signal",
                             abi_slots[w->wait_slot].name, index, w->plan->timeout_s)
                       .text,
                   "it returned %s after %ld ms", cf_result_text(result).text, cf_now_ms() - since_ms);
}

void cf_help_peer(const struct cf_world *w)
{
    for (uint32_t i = 0; i < CF_MAX_CHANNELS && !w->target_idles; i++) {
        int32_t status = 0;

        if (!w->channels[i].ready)
            continue;
        cf_call(&w->channels[i].object, ABI_CH_GET_STATUS,
                &(struct cf_args){{[ABI_PARAM_STATUS_OUT] = (uintptr_t)&status}});
        if (w->facts.progress == CF_PROGRESS_FENCE)
            cf_try_fence(w, i);
    }
}

void cf_help_until_heard(const struct cf_world *w)
{
    while (!cf_link_ready(1))
        cf_help_peer(w);
}

void cf_hear_helping(const struct cf_world *w)
{
    cf_help_until_heard(w);
    cf_hear();
}

void cf_meet_helping(const struct cf_world *w)
{
    /* Such help also waits for this end's own transfers, and the other end stops helping once it is told. */
    if (w->facts.progress == CF_PROGRESS_FENCE)
        cf_help_peer(w);
    cf_tell();
    cf_hear_helping(w);
}

void cf_finish(const struct cf_world *w, uint32_t channel)
{
    /* The last index is kept for this. */
    if (w->facts.progress == CF_PROGRESS_WAIT && !w->target_idles) {
        cf_signal(w, cf_signaller(w), channel, w->notify_num - 1);
        cf_wait(w, channel, w->notify_num - 1);
    }
    cf_meet_helping(w);
}
