/* The built-in transport as a plugin: each ctx is a handle, and each slot the public call that reaches it. */
#include <hcomm_nic.h>

#include "cf_worker.h"

static CommProtocol served_protocol;

#define CHANNEL ((ChannelHandle)(uintptr_t)ctx)
#define PLAIN(slot, function, parameters, ...) \
    static int32_t slot parameters             \
    {                                          \
        return function(CHANNEL, __VA_ARGS__); \
    }
#define ON_THREAD(slot, function, parameters, ...)     \
    static int32_t slot parameters                     \
    {                                                  \
        return function(thread, CHANNEL, __VA_ARGS__); \
    }
#define THREAD void *ctx, ThreadHandle thread
#define BYTES void *dst, const void *src, uint64_t len
#define ELEMENTS void *dst, const void *src, uint64_t count, HcommDataType type, HcommReduceOp op

PLAIN(write_nbi, HcommWriteNbi, (void *ctx, BYTES), dst, src, len)
ON_THREAD(write_nbi_on, HcommWriteNbiOnThread, (THREAD, BYTES), dst, src, len)
ON_THREAD(write_on, HcommWriteOnThread, (THREAD, BYTES), dst, src, len)
PLAIN(write_notify_nbi, HcommWriteWithNotifyNbi, (void *ctx, BYTES, uint32_t index), dst, src, len, index)
ON_THREAD(write_notify_nbi_on, HcommWriteWithNotifyNbiOnThread, (THREAD, BYTES, uint32_t index), dst, src,
          len, index)
ON_THREAD(write_notify_on, HcommWriteWithNotifyOnThread, (THREAD, BYTES, uint32_t index), dst, src, len,
          index)
ON_THREAD(write_reduce_on, HcommWriteReduceOnThread, (THREAD, ELEMENTS), dst, src, count, type, op)
ON_THREAD(write_reduce_notify_on, HcommWriteReduceWithNotifyOnThread, (THREAD, ELEMENTS, uint32_t index), dst,
          src, count, type, op, index)
PLAIN(read_nbi, HcommReadNbi, (void *ctx, BYTES), dst, src, len)
ON_THREAD(read_nbi_on, HcommReadNbiOnThread, (THREAD, BYTES), dst, src, len)
ON_THREAD(read_on, HcommReadOnThread, (THREAD, BYTES), dst, src, len)
ON_THREAD(read_reduce_on, HcommReadReduceOnThread, (THREAD, ELEMENTS), dst, src, count, type, op)
PLAIN(record, HcommChannelNotifyRecord, (void *ctx, uint32_t index), index)
ON_THREAD(record_on, HcommChannelNotifyRecordOnThread, (THREAD, uint32_t index), index)
PLAIN(wait_for, HcommChannelNotifyWait, (void *ctx, uint32_t index, uint32_t timeout_s), index, timeout_s)
ON_THREAD(wait_on, HcommChannelNotifyWaitOnThread, (THREAD, uint32_t index, uint32_t timeout_s), index,
          timeout_s)
ON_THREAD(wait_default, HcommChannelNotifyWaitOnThreadWithDefaultTimeout, (THREAD, uint32_t index), index)
ON_THREAD(batch_on, HcommBatchTransferOnThread, (THREAD, const HcommBatchTransferDesc *descs, uint32_t count),
          descs, count)

static int32_t fence(void *ctx)
{
    return HcommChannelFence(CHANNEL);
}

static int32_t fence_on(void *ctx, ThreadHandle thread)
{
    return HcommChannelFenceOnThread(thread, CHANNEL);
}

static int32_t drain_on(void *ctx, ThreadHandle thread)
{
    return HcommChannelDrainOnThread(thread, CHANNEL);
}

static int32_t get_status(void *ctx, int32_t *status)
{
    return HcommChannelGetStatus(&(ChannelHandle){CHANNEL}, 1, status);
}

static int32_t destroy_channel(void *ctx)
{
    return HcommChannelDestroy(&(ChannelHandle){CHANNEL}, 1);
}

static int32_t register_memory(void *ctx, const CommMem *mem, const char *tag, void **handle)
{
    return HcommMemReg(ctx, tag, mem, handle);
}

static int32_t create_endpoint(const EndpointDesc *desc, void **ctx, HcommNicEndpointOps **ops)
{
    static HcommNicEndpointOps table = {
        .header = {HCOMM_NIC_ENDPOINT_OPS_VERSION, HCOMM_NIC_ENDPOINT_OPS_MAGIC_WORD, sizeof(table), 0},
        .destroy = HcommEndpointDestroy,
        .registerMemory = register_memory,
        .unregisterMemory = HcommMemUnreg,
        .memoryExport = HcommMemExport,
        .memoryImport = HcommMemImport,
        .memoryUnimport = HcommMemUnimport,
        .getListenPort = HcommEndpointGetListenPort,
    };

    *ops = &table;
    return HcommEndpointCreate(desc, ctx);
}

static int32_t create_channel(void *endpoint, const HcommChannelDesc *desc, void **ctx,
                              HcommNicChannelOps **ops)
{
    static HcommNicChannelOps table = {
        .header = {HCOMM_NIC_CHANNEL_OPS_VERSION, HCOMM_NIC_CHANNEL_OPS_MAGIC_WORD, sizeof(table), 0},
        .destroy = destroy_channel,
        .getStatus = get_status,
        .writeNbi = write_nbi,
        .writeNbiOnThread = write_nbi_on,
        .writeOnThread = write_on,
        .writeWithNotifyNbi = write_notify_nbi,
        .writeWithNotifyNbiOnThread = write_notify_nbi_on,
        .writeWithNotifyOnThread = write_notify_on,
        .writeReduceOnThread = write_reduce_on,
        .writeReduceWithNotifyOnThread = write_reduce_notify_on,
        .readNbi = read_nbi,
        .readNbiOnThread = read_nbi_on,
        .readOnThread = read_on,
        .readReduceOnThread = read_reduce_on,
        .notifyRecord = record,
        .notifyRecordOnThread = record_on,
        .notifyWait = wait_for,
        .notifyWaitOnThread = wait_on,
        .notifyWaitOnThreadWithDefaultTimeout = wait_default,
        .batchTransferOnThread = batch_on,
        .fence = fence,
        .fenceOnThread = fence_on,
        .drainOnThread = drain_on,
    };
    HcommChannelDesc copy = *desc;
    ChannelHandle channel = 0;
    int32_t result = HcommChannelCreate(endpoint, COMM_ENGINE_CPU, &copy, 1, &channel);

    *ctx = (void *)(uintptr_t)channel;
    *ops = &table;
    return result;
}

static const void *get_extension(const char *name, uint32_t version)
{
    const void *table = NULL;

    return HcommNicGetExtension(served_protocol, name, version, &table) == HCCL_SUCCESS ? table : NULL;
}

void cf_load_built_in(struct cf_plugin *plugin, CommProtocol protocol)
{
    const char *path = NULL;

    served_protocol = protocol;
    *plugin = (struct cf_plugin){
        .create_endpoint = create_endpoint, .create_channel = create_channel, .get_extension = get_extension};
    cf_enter("plugin discovery");
    HcommResult result = HcommNicGetPlugin(protocol, &plugin->info, &path);
    cf_exit();
    if (result != HCCL_SUCCESS || path)
        cf_cannot_run("the built-in transport no longer serves protocol %d", (int)protocol);
}
