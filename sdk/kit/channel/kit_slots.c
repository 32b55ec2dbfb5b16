/* The data-plane slots: each checks its arguments, then posts one kit_op. */
#include <inttypes.h>

#include "kit_base.h"
#include "kit_lifecycle.h"
#include "kit_memory.h"
#include "kit_reduce.h"

#define INLINE static inline __attribute__((always_inline))
#define UNLIKELY(condition) __builtin_expect((condition), 0)

__attribute__((cold)) static int32_t bad_range(const struct kit_channel_state *channel, bool local,
                                               uint64_t start, uint64_t bytes, uint32_t need)
{
    const struct kit_regions *table = local ? &channel->endpoint->regions : channel->remote_regions;
    const char *problem = local ? "are not inside one region that is registered with this endpoint"
                                : "are not inside one region that was imported from this peer or offered by "
                                  "it, and that it still has registered";
    struct kit_found found;

    if (kit_regions_search(table, start, bytes, need & ~(uint32_t)KIT_MAY_TOUCH, UINT64_MAX, &found))
        return KIT_ERROR(HCCL_E_NOT_SUPPORT, "%s: a reduction cannot go to device memory", channel->label);
    if (kit_regions_search(table, start, bytes, KIT_MAY_READ, UINT64_MAX, &found))
        problem = local ? "are read-only, so a read cannot go there" : "are read-only at the peer";
    return KIT_ERROR(HCCL_E_PARA, "%s: the %" PRIu64 " bytes at 0x%" PRIx64 " %s", channel->label, bytes,
                     start, problem);
}

/* `asked` is the caller's copy of `op`, which stays in registers: any atomic load makes `op` be read again.
 */
INLINE int32_t resolve(const struct kit_channel_state *channel, const struct kit_op *asked, struct kit_op *op)
{
    const uint32_t to_land = asked->reduce ? KIT_MAY_WRITE | KIT_MAY_TOUCH : KIT_MAY_WRITE;
    const uint32_t here = asked->kind == KIT_OP_READ ? to_land : KIT_MAY_READ;
    const uint32_t there = asked->kind == KIT_OP_READ ? KIT_MAY_READ : to_land;
    const uint64_t local = (uintptr_t)asked->local;
    struct kit_found found;

    if (UNLIKELY(!kit_regions_find(&channel->endpoint->regions, local, asked->bytes, here, &found)))
        return bad_range(channel, true, local, asked->bytes, here);
    const uint32_t local_sequence = found.sequence;
    op->local_key = found.key;
    op->local_rights = found.rights;
    if (UNLIKELY(!kit_regions_find(channel->remote_regions, asked->remote, asked->bytes, there, &found)))
        return bad_range(channel, false, asked->remote, asked->bytes, there);
    op->remote_start = found.start;
    op->remote_key = found.key;
    op->remote_token = found.token;
    op->remote_aux = found.aux;
    op->stamp = local_sequence + found.sequence;
    return HCCL_SUCCESS;
}

int32_t kit_channel_resolve(const struct kit_channel_state *channel, struct kit_op *op)
{
    return resolve(channel, op, op);
}

INLINE bool has_unshown_overlaps(const struct kit_channel_state *channel)
{
    const uint64_t newest = atomic_load_explicit(&channel->peer->newest_overlap, memory_order_acquire);
    return newest != 0 && newest > atomic_load_explicit(&channel->overlaps_shown, memory_order_acquire);
}

/* The peer's answer may rule out the region that was found. */
__attribute__((cold)) static int32_t show_and_resolve(struct kit_channel_state *channel, struct kit_op *op)
{
    int32_t result = HCCL_SUCCESS;

    do {
        result = kit_peer_show_overlaps(channel);
        if (result == HCCL_SUCCESS)
            result = kit_channel_resolve(channel, op);
    } while (result == HCCL_SUCCESS && has_unshown_overlaps(channel));
    return result;
}

__attribute__((cold)) static int32_t bad_index(const struct kit_channel_state *channel, uint32_t index,
                                               const char *whose, uint32_t count)
{
    return KIT_ERROR(HCCL_E_PARA, "%s: notify index %u is out of range, as %s notifyNum is %u",
                     channel->label, index, whose, count);
}

/* Turns a count of elements, in op->bytes, into bytes. */
static int32_t check_reduce(const struct kit_channel_state *channel, struct kit_op *op)
{
    if (!kit_reduce_supported(op->data_type, op->reduce_op))
        return KIT_ERROR(HCCL_E_NOT_SUPPORT, "%s: reduce does not support data type %d with operator %d",
                         channel->label, (int)op->data_type, (int)op->reduce_op);
    if (channel->peer_swaps_bytes)
        return KIT_ERROR(HCCL_E_NOT_SUPPORT, "%s: reduce needs one byte order at both ends", channel->label);
    const uint64_t count = op->bytes;
    if (__builtin_mul_overflow(count, kit_reduce_element_bytes(op->data_type), &op->bytes))
        return KIT_ERROR(HCCL_E_PARA, "%s: %" PRIu64 " elements overflow a length", channel->label, count);
    return HCCL_SUCCESS;
}

/* `has_memory` is false for a bare notify. */
INLINE int32_t check(struct kit_channel_state *channel, struct kit_op *op, bool has_memory)
{
    struct kit_op asked = *op;

    if (UNLIKELY(atomic_load_explicit(&channel->error, memory_order_acquire) != HCCL_SUCCESS)) {
        const int32_t result = kit_channel_result(channel);
        if (result != HCCL_SUCCESS)
            return result;
    }
    if (UNLIKELY(has_memory && (asked.local == NULL || asked.remote == 0)))
        return KIT_ERROR(HCCL_E_PTR, "%s: the source or the destination is NULL", channel->label);
    if (UNLIKELY(asked.notify && asked.notify_index >= channel->peer_notify_num))
        return bad_index(channel, asked.notify_index, "the peer's", channel->peer_notify_num);
    if (asked.reduce) {
        const int32_t result = check_reduce(channel, op);
        if (result != HCCL_SUCCESS)
            return result;
        asked.bytes = op->bytes;
    }
    if (asked.bytes == 0) {
        op->reduce = false;
        return HCCL_SUCCESS;
    }
    const int32_t result = resolve(channel, &asked, op);
    return UNLIKELY(result == HCCL_SUCCESS && has_unshown_overlaps(channel)) ? show_and_resolve(channel, op)
                                                                             : result;
}

INLINE bool does_nothing(const struct kit_op *op)
{
    return op->bytes == 0 && !op->notify;
}

INLINE int32_t submit(void *ctx, struct kit_op *op, bool has_memory)
{
    struct kit_channel_state *channel = kit_channel_state_of(ctx);
    const int32_t result = check(channel, op, has_memory);
    if (UNLIKELY(result != HCCL_SUCCESS || does_nothing(op)))
        return result;
    return channel->transport->post(&channel->face, op);
}

/* Initialisers and not functions: copying a fresh kit_op by value stalls for longer than a transfer takes. */
#define WRITE(dst, src, length) \
    .kind = KIT_OP_WRITE, .local = (uint8_t *)(src), .remote = (uintptr_t)(dst), .bytes = (length)
#define READ(dst, src, length) \
    .kind = KIT_OP_READ, .local = (dst), .remote = (uintptr_t)(src), .bytes = (length)
#define NOTIFY(index) .notify = true, .notify_index = (index)
#define REDUCE(type, operator) .reduce = true, .data_type = (type), .reduce_op = (operator)
#define OP(...) ((struct kit_op){__VA_ARGS__})

static int32_t write_plain(void *ctx, void *dst, const void *src, uint64_t bytes)
{
    return submit(ctx, &OP(WRITE(dst, src, bytes)), true);
}

static int32_t write_notify(void *ctx, void *dst, const void *src, uint64_t bytes, uint32_t index)
{
    return submit(ctx, &OP(WRITE(dst, src, bytes), NOTIFY(index)), true);
}

static int32_t read_plain(void *ctx, void *dst, const void *src, uint64_t bytes)
{
    return submit(ctx, &OP(READ(dst, src, bytes)), true);
}

static int32_t record(void *ctx, uint32_t index)
{
    return submit(ctx, &OP(NOTIFY(index)), false);
}

static int32_t write_reduce(void *ctx, ThreadHandle thread, void *dst, const void *src, uint64_t count,
                            HcommDataType data_type, HcommReduceOp reduce_op)
{
    (void)thread;
    return submit(ctx, &OP(WRITE(dst, src, count), REDUCE(data_type, reduce_op)), true);
}

static int32_t write_reduce_notify(void *ctx, ThreadHandle thread, void *dst, const void *src, uint64_t count,
                                   HcommDataType data_type, HcommReduceOp reduce_op, uint32_t index)
{
    (void)thread;
    return submit(ctx, &OP(WRITE(dst, src, count), REDUCE(data_type, reduce_op), NOTIFY(index)), true);
}

static int32_t read_reduce(void *ctx, ThreadHandle thread, void *dst, const void *src, uint64_t count,
                           HcommDataType data_type, HcommReduceOp reduce_op)
{
    (void)thread;
    return submit(ctx, &OP(READ(dst, src, count), REDUCE(data_type, reduce_op)), true);
}

static int32_t wait_notify(void *ctx, uint32_t index, uint32_t timeout_s)
{
    struct kit_channel_state *channel = kit_channel_state_of(ctx);

    if (UNLIKELY(index >= channel->notify_num))
        return bad_index(channel, index, "this end's", channel->notify_num);
    return kit_channel_wait_notify(channel, index, timeout_s);
}

static int32_t fence(void *ctx)
{
    struct kit_channel_state *channel = kit_channel_state_of(ctx);
    const struct kit_transport *transport = channel->transport;

    if (channel->error == HCCL_SUCCESS)
        return transport->fence(&channel->face);
    if (channel->opened && transport->is_settled != NULL && transport->is_settled(&channel->face))
        return HCCL_SUCCESS;
    return kit_channel_result(channel);
}

static int32_t check_entry(struct kit_channel_state *channel, const HcommBatchTransferDesc *entry,
                           struct kit_op *op)
{
#define INFO(member) entry->transferInfo.member
#define RANGE(kind, member, length) kind(INFO(member).dst, INFO(member).src, INFO(member).length)
#define REDUCTION(member) REDUCE(INFO(member).dataType, INFO(member).reduceOp)
    switch (entry->transType) {
    case HCOMM_TRANSFER_TYPE_WRITE:
        *op = OP(RANGE(WRITE, write, len));
        break;
    case HCOMM_TRANSFER_TYPE_WRITE_WITH_NOTIFY:
        *op = OP(RANGE(WRITE, writeWithNotify, len), NOTIFY(INFO(writeWithNotify).notifyIdx));
        break;
    case HCOMM_TRANSFER_TYPE_WRITE_REDUCE:
        *op = OP(RANGE(WRITE, reduce, count), REDUCTION(reduce));
        break;
    case HCOMM_TRANSFER_TYPE_WRITE_REDUCE_WITH_NOTIFY:
        *op = OP(RANGE(WRITE, writeReduceWithNotify, count), REDUCTION(writeReduceWithNotify),
                 NOTIFY(INFO(writeReduceWithNotify).notifyIdx));
        break;
    case HCOMM_TRANSFER_TYPE_READ:
        *op = OP(RANGE(READ, read, len));
        break;
    case HCOMM_TRANSFER_TYPE_READ_REDUCE:
        *op = OP(RANGE(READ, reduce, count), REDUCTION(reduce));
        break;
    case HCOMM_TRANSFER_TYPE_NOTIFY_RECORD:
        *op = OP(NOTIFY(INFO(notifyRecord).notifyIdx));
        break;
    default:
        return KIT_ERROR(HCCL_E_PARA, "%s: batch transfer type %d is unknown", channel->label,
                         (int)entry->transType);
    }
    return check(channel, op, entry->transType != HCOMM_TRANSFER_TYPE_NOTIFY_RECORD);
}

/* Checks the whole batch first, so that a bad entry leaves nothing half done. */
static int32_t batch(void *ctx, ThreadHandle thread, const HcommBatchTransferDesc *entries, uint32_t count)
{
    struct kit_channel_state *channel = kit_channel_state_of(ctx);
    struct kit_op op = {0};
    uint32_t end = 0;
    int32_t result = HCCL_SUCCESS;
    (void)thread;

    if (entries == NULL)
        return KIT_ERROR(HCCL_E_PTR, "%s: the batch is NULL", channel->label);
    if (count == 0)
        return KIT_ERROR(HCCL_E_PARA, "%s: the batch is empty", channel->label);
    for (uint32_t i = 0; i < count && result == HCCL_SUCCESS; i++) {
        result = check_entry(channel, &entries[i], &op);
        end = does_nothing(&op) ? end : i + 1;
    }
    for (uint32_t i = 0; i < end && result == HCCL_SUCCESS; i++) {
        result = check_entry(channel, &entries[i], &op);
        op.more = i + 1 < end;
        if (result == HCCL_SUCCESS && !does_nothing(&op))
            result = channel->transport->post(&channel->face, &op);
    }
    return result;
}

/* A host channel has no use for the thread handle. */
static int32_t write_on(void *ctx, ThreadHandle thread, void *dst, const void *src, uint64_t bytes)
{
    (void)thread;
    return write_plain(ctx, dst, src, bytes);
}

static int32_t write_notify_on(void *ctx, ThreadHandle thread, void *dst, const void *src, uint64_t bytes,
                               uint32_t index)
{
    (void)thread;
    return write_notify(ctx, dst, src, bytes, index);
}

static int32_t read_on(void *ctx, ThreadHandle thread, void *dst, const void *src, uint64_t bytes)
{
    (void)thread;
    return read_plain(ctx, dst, src, bytes);
}

static int32_t record_on(void *ctx, ThreadHandle thread, uint32_t index)
{
    (void)thread;
    return record(ctx, index);
}

static int32_t wait_on(void *ctx, ThreadHandle thread, uint32_t index, uint32_t timeout_s)
{
    (void)thread;
    return wait_notify(ctx, index, timeout_s);
}

static int32_t wait_default_on(void *ctx, ThreadHandle thread, uint32_t index)
{
    (void)thread;
    return wait_notify(ctx, index, kit_default_timeout_s());
}

static int32_t fence_on(void *ctx, ThreadHandle thread)
{
    (void)thread;
    return fence(ctx);
}

const HcommNicChannelOps kit_channel_ops = {
    .header = {HCOMM_NIC_CHANNEL_OPS_VERSION, HCOMM_NIC_CHANNEL_OPS_MAGIC_WORD, sizeof kit_channel_ops, 0},
    .init = kit_channel_init_slot,
    .destroy = kit_channel_destroy,
    .getStatus = kit_channel_status,
    .writeNbi = write_plain,
    .writeNbiOnThread = write_on,
    .writeOnThread = write_on,
    .writeWithNotifyNbi = write_notify,
    .writeWithNotifyNbiOnThread = write_notify_on,
    .writeWithNotifyOnThread = write_notify_on,
    .writeReduceOnThread = write_reduce,
    .writeReduceWithNotifyOnThread = write_reduce_notify,
    .readNbi = read_plain,
    .readNbiOnThread = read_on,
    .readOnThread = read_on,
    .readReduceOnThread = read_reduce,
    .notifyRecord = record,
    .notifyRecordOnThread = record_on,
    .notifyWait = wait_notify,
    .notifyWaitOnThread = wait_on,
    .notifyWaitOnThreadWithDefaultTimeout = wait_default_on,
    .batchTransferOnThread = batch,
    .fence = fence,
    .fenceOnThread = fence_on,
    .drainOnThread = fence_on,
};
