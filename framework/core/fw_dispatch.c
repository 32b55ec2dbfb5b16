/* The data plane: decode the handle, test it for 0, load the context and the slot, and jump. */
#include "fw_holder.h"
#include "fw_log.h"

__attribute__((cold, noinline)) static int32_t null_channel(const char *function)
{
    return FW_ERROR(HCCL_E_PTR, "%s: the channel handle is 0.", function);
}

/* The slot's first argument is written CTX. */
#define DISPATCH(call)                                            \
    const struct fw_channel *holder = fw_channel_decode(channel); \
    return __builtin_expect(holder == NULL, 0) ? null_channel(__func__) : holder->ops.call
#define CTX holder->ctx

int32_t HcommWriteNbi(ChannelHandle channel, void *dst, const void *src, uint64_t len)
{
    DISPATCH(writeNbi(CTX, dst, src, len));
}

int32_t HcommWriteNbiOnThread(ThreadHandle thread, ChannelHandle channel, void *dst, const void *src,
                              uint64_t len)
{
    DISPATCH(writeNbiOnThread(CTX, thread, dst, src, len));
}

int32_t HcommWriteOnThread(ThreadHandle thread, ChannelHandle channel, void *dst, const void *src,
                           uint64_t len)
{
    DISPATCH(writeOnThread(CTX, thread, dst, src, len));
}

int32_t HcommWriteWithNotifyNbi(ChannelHandle channel, void *dst, const void *src, uint64_t len,
                                uint32_t remoteNotifyIdx)
{
    DISPATCH(writeWithNotifyNbi(CTX, dst, src, len, remoteNotifyIdx));
}

int32_t HcommWriteWithNotifyNbiOnThread(ThreadHandle thread, ChannelHandle channel, void *dst,
                                        const void *src, uint64_t len, uint32_t remoteNotifyIdx)
{
    DISPATCH(writeWithNotifyNbiOnThread(CTX, thread, dst, src, len, remoteNotifyIdx));
}

int32_t HcommWriteWithNotifyOnThread(ThreadHandle thread, ChannelHandle channel, void *dst, const void *src,
                                     uint64_t len, uint32_t remoteNotifyIdx)
{
    DISPATCH(writeWithNotifyOnThread(CTX, thread, dst, src, len, remoteNotifyIdx));
}

int32_t HcommWriteReduceOnThread(ThreadHandle thread, ChannelHandle channel, void *dst, const void *src,
                                 uint64_t count, HcommDataType dataType, HcommReduceOp reduceOp)
{
    DISPATCH(writeReduceOnThread(CTX, thread, dst, src, count, dataType, reduceOp));
}

int32_t HcommWriteReduceWithNotifyOnThread(ThreadHandle thread, ChannelHandle channel, void *dst,
                                           const void *src, uint64_t count, HcommDataType dataType,
                                           HcommReduceOp reduceOp, uint32_t remoteNotifyIdx)
{
    DISPATCH(
        writeReduceWithNotifyOnThread(CTX, thread, dst, src, count, dataType, reduceOp, remoteNotifyIdx));
}

int32_t HcommReadNbi(ChannelHandle channel, void *dst, const void *src, uint64_t len)
{
    DISPATCH(readNbi(CTX, dst, src, len));
}

int32_t HcommReadNbiOnThread(ThreadHandle thread, ChannelHandle channel, void *dst, const void *src,
                             uint64_t len)
{
    DISPATCH(readNbiOnThread(CTX, thread, dst, src, len));
}

int32_t HcommReadOnThread(ThreadHandle thread, ChannelHandle channel, void *dst, const void *src,
                          uint64_t len)
{
    DISPATCH(readOnThread(CTX, thread, dst, src, len));
}

int32_t HcommReadReduceOnThread(ThreadHandle thread, ChannelHandle channel, void *dst, const void *src,
                                uint64_t count, HcommDataType dataType, HcommReduceOp reduceOp)
{
    DISPATCH(readReduceOnThread(CTX, thread, dst, src, count, dataType, reduceOp));
}

int32_t HcommChannelNotifyRecord(ChannelHandle channel, uint32_t remoteNotifyIdx)
{
    DISPATCH(notifyRecord(CTX, remoteNotifyIdx));
}

int32_t HcommChannelNotifyRecordOnThread(ThreadHandle thread, ChannelHandle channel, uint32_t remoteNotifyIdx)
{
    DISPATCH(notifyRecordOnThread(CTX, thread, remoteNotifyIdx));
}

int32_t HcommChannelNotifyWait(ChannelHandle channel, uint32_t localNotifyIdx, uint32_t timeOut)
{
    DISPATCH(notifyWait(CTX, localNotifyIdx, timeOut));
}

int32_t HcommChannelNotifyWaitOnThread(ThreadHandle thread, ChannelHandle channel, uint32_t localNotifyIdx,
                                       uint32_t timeOut)
{
    DISPATCH(notifyWaitOnThread(CTX, thread, localNotifyIdx, timeOut));
}

int32_t HcommChannelNotifyWaitOnThreadWithDefaultTimeout(ThreadHandle thread, ChannelHandle channel,
                                                         uint32_t localNotifyIdx)
{
    DISPATCH(notifyWaitOnThreadWithDefaultTimeout(CTX, thread, localNotifyIdx));
}

int32_t HcommBatchTransferOnThread(ThreadHandle thread, ChannelHandle channel,
                                   const HcommBatchTransferDesc *transferDescs, uint32_t transferDescNum)
{
    DISPATCH(batchTransferOnThread(CTX, thread, transferDescs, transferDescNum));
}

int32_t HcommChannelFence(ChannelHandle channel)
{
    DISPATCH(fence(CTX));
}

int32_t HcommChannelFenceOnThread(ThreadHandle thread, ChannelHandle channel)
{
    DISPATCH(fenceOnThread(CTX, thread));
}

int32_t HcommChannelDrainOnThread(ThreadHandle thread, ChannelHandle channel)
{
    DISPATCH(drainOnThread(CTX, thread));
}
