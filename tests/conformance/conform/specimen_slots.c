/* The specimen's data slots, and the checks on their arguments. */
#include <stdlib.h>
#include <unistd.h>

#include "specimen.h"

static pthread_mutex_t big_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint senders; /* threads in the middle of a request */

static int32_t check_reduce(struct request *r)
{
    uint32_t size = element_bytes(r->type);

    if (size == 0 || (!IS(UNKNOWN_OPERATOR_ADDS) && (uint32_t)r->op > HCOMM_REDUCE_MIN) ||
        (IS(FEW_REDUCTIONS) && (size != 4 || r->op == HCOMM_REDUCE_PROD)))
        return HCCL_E_NOT_SUPPORT;
    return __builtin_mul_overflow(r->bytes, size, &r->bytes) ? HCCL_E_PARA : HCCL_SUCCESS;
}

static int32_t resolve(struct channel *ch, struct request *r)
{
    pthread_mutex_lock(&ch->ep->lock);
    struct region *offered = ch->ep->imports;
    while (offered && offered->serial > ch->import_serial)
        offered = offered->next;
    const struct region *remote = find_region(offered, r->remote, r->bytes);
    const struct region *local = find_region(ch->ep->regions, r->local, r->bytes);
    bool known = remote && local && is_offered(ch, local);
    if (known && IS(OFFSET_32_BITS))
        r->remote = remote->alias + (uint32_t)(r->remote - remote->alias);
    if (known)
        r->remote += remote->blob.addr - remote->alias + (IS(THIRD_REGION_SHIFTED) && remote->serial == 3);
    pthread_mutex_unlock(&ch->ep->lock);
    return known ? HCCL_SUCCESS : HCCL_E_PARA;
}

static void damage(struct channel *ch, struct request *r)
{
    static _Atomic uint64_t shared_local;
    bool copies = r->type == NO_REDUCE, writes = r->kind == FRAME_WRITE;

    if (IS(EMPTY_ENDS_CHANNEL) && r->bytes == 0 && r->signal == NO_SIGNAL && r->kind == FRAME_WRITE)
        ch->ends_at_fence = true;
    if (IS(VERY_SLOW))
        usleep(1000);
    if (IS(MOVES_NOTHING) || (IS(LOSES_READ_1024) && !writes && ++ch->requests == 1024))
        r->bytes = 0;
    if (IS(LENGTH_24_BITS))
        r->bytes &= 0xffffff;
    if (IS(LENGTH_WRAPS))
        r->bytes = (uint32_t)r->bytes;
    if (IS(WRITE_DROPS_TAIL) && copies && writes && r->bytes > 4096 && r->bytes % 8 == 7)
        r->bytes--;
    if (IS(WRITE_OVERRUNS) && copies && writes && r->bytes == 33)
        r->bytes++;
    if (IS(READ_MISALIGNED) && copies && !writes && r->bytes > 256)
        r->remote &= ~UINT64_C(1);
    if (IS(RARELY_WRONG) && copies && r->bytes > 1 && ++ch->requests > 12)
        r->bytes -= ch->requests % 8 == 0;
    if (IS(LEAKS_PER_READ) && !writes)
        leak(sizeof(void *));
    if (IS(RECORD_ON_THREAD_UNLOCKED) && r->bytes > 0) {
        senders++;
        usleep(200);
        senders--;
    }
    if (IS(SHARED_REQUEST) && copies && writes && r->bytes > 0 && r->bytes <= 400) {
        shared_local = r->local;
        usleep(200);
        r->local = shared_local;
    }
}

static int32_t transfer(void *ctx, struct request r)
{
    struct channel *ch = ctx;
    int32_t result = r.type == NO_REDUCE ? HCCL_SUCCESS : check_reduce(&r);

    if (result != HCCL_SUCCESS && IS(REFUSAL_WRITES) && r.kind == FRAME_READ)
        *(uint8_t *)r.local += 1;
    if (r.signal != NO_SIGNAL && r.signal >= ch->notify_num - IS(LAST_INDEX_REFUSED) && !IS(TRUSTS_INDEX))
        result = HCCL_E_PARA;
    if (r.bytes == 0 && r.local != 0 && (IS(EMPTY_RETURNS_EARLY) || IS(REFUSES_EMPTY)))
        return IS(REFUSES_EMPTY) ? HCCL_E_PARA : HCCL_SUCCESS;
    if (result == HCCL_SUCCESS && r.bytes > 0)
        result = resolve(ch, &r);
    if (result != HCCL_SUCCESS)
        return result;
    damage(ch, &r);
    if (IS(WAIT_HOLDS_LOCK)) {
        pthread_mutex_lock(&big_lock);
        pthread_mutex_unlock(&big_lock);
    }
    return post(IS(POSTS_ON_NEWEST) ? ch->ep->channels : ch, r);
}

static int32_t put(void *ctx, void *dst, const void *src, uint64_t n, int32_t type, int32_t op,
                   uint64_t signal)
{
    return transfer(ctx,
                    (struct request){FRAME_WRITE, (uintptr_t)src, (uintptr_t)dst, n, signal, type, op, 0});
}

static int32_t get(void *ctx, void *dst, const void *src, uint64_t n, int32_t type, int32_t op)
{
    return transfer(ctx,
                    (struct request){FRAME_READ, (uintptr_t)dst, (uintptr_t)src, n, NO_SIGNAL, type, op, 0});
}

static int32_t write_nbi(void *ctx, void *dst, const void *src, uint64_t len)
{
    return put(ctx, dst, src, len, NO_REDUCE, 0, NO_SIGNAL);
}

static int32_t write_notify(void *ctx, void *dst, const void *src, uint64_t len, uint32_t index)
{
    return put(ctx, dst, src, len, NO_REDUCE, 0, index);
}

static int32_t read_nbi(void *ctx, void *dst, const void *src, uint64_t len)
{
    return get(ctx, dst, src, len, NO_REDUCE, 0);
}

static int32_t record(void *ctx, uint32_t index)
{
    return put(ctx, NULL, NULL, 0, NO_REDUCE, 0, index);
}

static int32_t wait_for(void *ctx, uint32_t index, uint32_t timeout_s)
{
    struct channel *ch = ctx;

    if (index >= ch->notify_num)
        return HCCL_E_PARA;
    if (IS(WAIT_HOLDS_LOCK))
        pthread_mutex_lock(&big_lock);
    int32_t result = await_signal(ch, index, timeout_s);
    if (IS(WAIT_HOLDS_LOCK))
        pthread_mutex_unlock(&big_lock);
    return result;
}

static int32_t fence(void *ctx)
{
    if (IS(FENCE_HANGS))
        pause();
    return ((struct channel *)ctx)->ends_at_fence ? HCCL_E_NETWORK : complete(ctx);
}

static int32_t batch_entry(void *ctx, const HcommBatchTransferDesc *entry)
{
    __typeof__(entry->transferInfo.writeReduceWithNotify) all = entry->transferInfo.writeReduceWithNotify;
    uint32_t index = entry->transferInfo.writeWithNotify.notifyIdx;

    switch (entry->transType) {
    case HCOMM_TRANSFER_TYPE_WRITE:
        return write_nbi(ctx, all.dst, all.src, all.count);
    case HCOMM_TRANSFER_TYPE_WRITE_REDUCE:
        return put(ctx, all.dst, all.src, all.count, all.dataType, all.reduceOp, NO_SIGNAL);
    case HCOMM_TRANSFER_TYPE_WRITE_WITH_NOTIFY:
        return write_notify(ctx, all.dst, all.src, all.count, index);
    case HCOMM_TRANSFER_TYPE_WRITE_REDUCE_WITH_NOTIFY:
        return put(ctx, all.dst, all.src, all.count, all.dataType, all.reduceOp,
                   IS(BATCH_WRONG_MEMBER) ? index : all.notifyIdx);
    case HCOMM_TRANSFER_TYPE_READ:
        return read_nbi(ctx, all.dst, all.src, all.count);
    case HCOMM_TRANSFER_TYPE_READ_REDUCE:
        return get(ctx, all.dst, all.src, all.count, all.dataType, all.reduceOp);
    case HCOMM_TRANSFER_TYPE_NOTIFY_RECORD:
        return record(ctx, entry->transferInfo.notifyRecord.notifyIdx);
    default:
        return HCCL_E_PARA;
    }
}

static int32_t batch(void *ctx, const HcommBatchTransferDesc *entries, uint32_t count)
{
    int32_t result = entries ? HCCL_SUCCESS : HCCL_E_PTR;

    for (uint32_t i = 0; i < count && result == HCCL_SUCCESS && (i < 64 || !IS(BATCH_OF_64)); i++)
        result = batch_entry(ctx, &entries[IS(BATCH_BACKWARDS) ? count - 1 - i : i]);
    return result;
}

static int32_t read_or_abort(void *ctx, void *dst, const void *src, uint64_t len)
{
    if (IS(READ_ABORTS))
        abort();
    return read_nbi(ctx, dst, src, len);
}

#define ON_THREAD(name, call, ...)                                     \
    static int32_t name(void *ctx, ThreadHandle thread, ##__VA_ARGS__) \
    {                                                                  \
        if (IS(READS_THREAD) && thread != 0)                           \
            (void)*(volatile char *)thread;                            \
        return call;                                                   \
    }
#define BYTES void *dst, const void *src, uint64_t len
#define ELEMENTS BYTES, HcommDataType type, HcommReduceOp op

ON_THREAD(write_on, write_nbi(ctx, dst, src, len), BYTES)
ON_THREAD(write_notify_on, write_notify(ctx, dst, src, len, index), BYTES, uint32_t index)
ON_THREAD(write_reduce_on, put(ctx, dst, src, len, type, op, NO_SIGNAL), ELEMENTS)
ON_THREAD(write_reduce_notify_on, put(ctx, dst, src, len, type, op, index), ELEMENTS, uint32_t index)
ON_THREAD(read_nbi_on, read_nbi(ctx, dst, src, len), BYTES)
ON_THREAD(read_on, read_or_abort(ctx, dst, src, len), BYTES)
ON_THREAD(read_reduce_on, get(ctx, dst, src, len, type, op), ELEMENTS)
ON_THREAD(record_on, senders > 0 ? HCCL_E_INTERNAL : record(ctx, index), uint32_t index)
ON_THREAD(wait_on, wait_for(ctx, index, timeout_s), uint32_t index, uint32_t timeout_s)
ON_THREAD(wait_default, wait_for(ctx, index, IS(DEFAULT_WAIT_POLLS) ? 0 : 1836), uint32_t index)
ON_THREAD(batch_on, batch(ctx, entries, count), const HcommBatchTransferDesc *entries, uint32_t count)
ON_THREAD(fence_on, fence(ctx))
ON_THREAD(drain_on, IS(DRAIN_DOES_NOTHING) ? HCCL_SUCCESS : fence(ctx))

static int32_t declined(void *ctx, void *dst, const void *src, uint64_t len)
{
    (void)ctx, (void)dst, (void)src, (void)len;
    return HCCL_E_NOT_SUPPORT;
}

static void leave_out(HcommNicChannelOps *ops)
{
    bool no_writes = IS(NO_TRANSFERS) || IS(NO_WRITES), only = IS(ONLY_WRITE_WITH_NOTIFY);
    bool no_reads = IS(NO_TRANSFERS) || IS(NO_READS) || only;

    if (IS(UPSTREAM_SLOTS) || IS(NO_NOTIFIES) || no_writes || no_reads) {
        ops->writeOnThread = ops->readOnThread = NULL;
        ops->writeWithNotifyOnThread = NULL;
        ops->writeReduceOnThread = ops->readReduceOnThread = NULL;
        ops->writeReduceWithNotifyOnThread = NULL;
        ops->notifyWaitOnThreadWithDefaultTimeout = NULL;
        ops->batchTransferOnThread = NULL;
        ops->drainOnThread = NULL;
    }
    if (no_writes || only) {
        ops->writeNbi = declined;
        ops->writeNbiOnThread = NULL;
    }
    if (no_writes || IS(NO_NOTIFIES)) {
        ops->writeWithNotifyNbi = NULL;
        ops->writeWithNotifyNbiOnThread = NULL;
    }
    if (no_reads) {
        ops->readNbi = declined;
        ops->readNbiOnThread = NULL;
    }
    if (IS(NO_NOTIFIES) || only) {
        ops->notifyRecord = NULL;
        ops->notifyRecordOnThread = NULL;
    }
    if (IS(NO_NOTIFIES)) {
        ops->notifyWait = NULL;
        ops->notifyWaitOnThread = NULL;
    }
    if (IS(CAPS_BOASTS_SLOT))
        ops->drainOnThread = NULL;
    if (IS(NO_STATUS))
        ops->getStatus = NULL;
}

static struct {
    HcommNicChannelOps ops;
    uint64_t later[3];
} table;

static void fill_table(void)
{
    /* The short one ends inside fence, which therefore does not count. */
    uint32_t size = IS(LONG_TABLES)           ? sizeof(table)
                    : IS(SHORT_CHANNEL_TABLE) ? offsetof(HcommNicChannelOps, fence) + 4
                    : IS(ONLY_WRITE_NBI)      ? offsetof(HcommNicChannelOps, writeNbiOnThread)
                                              : sizeof(table.ops);

    table.ops = (HcommNicChannelOps){{1 + IS(CHANNEL_VERSION_2), HCOMM_NIC_CHANNEL_OPS_MAGIC_WORD, size, 0},
                                     init_channel,
                                     destroy_channel,
                                     get_status,
                                     write_nbi,
                                     write_on,
                                     write_on,
                                     write_notify,
                                     write_notify_on,
                                     write_notify_on,
                                     write_reduce_on,
                                     write_reduce_notify_on,
                                     read_nbi,
                                     read_nbi_on,
                                     read_on,
                                     read_reduce_on,
                                     record,
                                     record_on,
                                     wait_for,
                                     wait_on,
                                     wait_default,
                                     batch_on,
                                     fence,
                                     fence_on,
                                     drain_on};
    leave_out(&table.ops);
}

HcommNicChannelOps *channel_table(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, fill_table);
    return &table.ops;
}
