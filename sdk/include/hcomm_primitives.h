/**
 * @file
 * The data plane: one-sided writes, reads and reductions, notifies and fences.
 *
 * Transfers and notify records only submit work, whether or not their name says Nbi; they may wait for
 * room in a full queue. Waits, fences and drains block. Any number of threads may call on one channel at
 * once. The local range must be registered, and the remote one imported or offered by the peer's
 * descriptor. Separate transfers are not ordered against each other without a fence between them.
 *
 * @anchor transfer_errors
 * Each call goes straight to the channel's plugin, and returns:
 * - HCCL_E_PTR for a channel of 0 or a NULL address;
 * - HCCL_E_PARA or HCCL_E_NOT_FOUND for a bad index, or a range outside registered or imported memory;
 * - HCCL_E_NOT_SUPPORT if the plugin lacks the operation;
 * - HCCL_E_AGAIN, from some plugins, if the queue is full: fence, then repeat the call;
 * - any other code if the channel is not ready or has failed. A failed channel can only be destroyed.
 */
#ifndef HCOMM_PRIMITIVES_H
#define HCOMM_PRIMITIVES_H

#include "hcomm_nic_base.h"
#include "hcomm_res_defs.h"

#ifdef __cplusplus
extern "C" {
#endif

/** The operator of a reduction. */
typedef enum {
    HCOMM_REDUCE_SUM = 0,
    HCOMM_REDUCE_PROD = 1,
    HCOMM_REDUCE_MAX = 2,
    HCOMM_REDUCE_MIN = 3,
    HCOMM_REDUCE_RESERVED = 255
} HcommReduceOp;

/** The element type of a reduction. */
typedef enum {
    HCOMM_DATA_TYPE_INT8 = 0,
    HCOMM_DATA_TYPE_INT16 = 1,
    HCOMM_DATA_TYPE_INT32 = 2,
    HCOMM_DATA_TYPE_FP16 = 3,
    HCOMM_DATA_TYPE_FP32 = 4,
    HCOMM_DATA_TYPE_INT64 = 5,
    HCOMM_DATA_TYPE_UINT64 = 6,
    HCOMM_DATA_TYPE_UINT8 = 7,
    HCOMM_DATA_TYPE_UINT16 = 8,
    HCOMM_DATA_TYPE_UINT32 = 9,
    HCOMM_DATA_TYPE_FP64 = 10,
    HCOMM_DATA_TYPE_BFP16 = 11,
    HCOMM_DATA_TYPE_INT128 = 12,
    HCOMM_DATA_TYPE_HIF8 = 14,
    HCOMM_DATA_TYPE_FP8E4M3 = 15,
    HCOMM_DATA_TYPE_FP8E5M2 = 16,
    HCOMM_DATA_TYPE_FP8E8M0 = 17,
    HCOMM_DATA_TYPE_RESERVED = 255
} HcommDataType;

/** What one entry of a batch does. */
typedef enum {
    HCOMM_TRANSFER_TYPE_INVALID = -1,
    HCOMM_TRANSFER_TYPE_WRITE = 0,
    HCOMM_TRANSFER_TYPE_WRITE_REDUCE = 1,
    HCOMM_TRANSFER_TYPE_WRITE_WITH_NOTIFY = 2,
    HCOMM_TRANSFER_TYPE_WRITE_REDUCE_WITH_NOTIFY = 3,
    HCOMM_TRANSFER_TYPE_READ = 4,
    HCOMM_TRANSFER_TYPE_READ_REDUCE = 5,
    HCOMM_TRANSFER_TYPE_NOTIFY_RECORD = 6
} HcommTransferType;

/** One entry of a batch. Its fields mean what the parameters of the single call do. */
typedef struct {
    HcommTransferType transType; /**< Selects the member of @c transferInfo. */
    uint8_t reserved[4];
    union {
        uint8_t raws[56];
        struct {
            uint64_t len;
            void *dst;
            void *src;
        } write;
        struct {
            uint64_t len;
            void *dst;
            void *src;
        } read;
        /** For both WRITE_REDUCE and READ_REDUCE. */
        struct {
            uint64_t count;
            void *dst;
            void *src;
            HcommReduceOp reduceOp;
            HcommDataType dataType;
        } reduce;
        struct {
            uint32_t notifyIdx;
        } notifyRecord;
        struct {
            uint64_t len;
            void *dst;
            void *src;
            uint32_t notifyIdx;
        } writeWithNotify;
        struct {
            uint64_t count;
            void *dst;
            void *src;
            HcommReduceOp reduceOp;
            HcommDataType dataType;
            uint32_t notifyIdx;
        } writeReduceWithNotify;
    } transferInfo;
} HcommBatchTransferDesc;

/**
 * Starts copying @p len bytes from local @p src to the peer's @p dst.
 *
 * Leave @p src unchanged until a fence returns. The peer learns of the data from a later notify.
 * @return 0 once submitted, or a @ref transfer_errors "transfer error".
 */
HCOMM_NIC_API int32_t HcommWriteNbi(ChannelHandle channel, void *dst, const void *src, uint64_t len);

/** HcommWriteNbi(), given a thread handle. */
HCOMM_NIC_API int32_t HcommWriteNbiOnThread(ThreadHandle thread, ChannelHandle channel, void *dst,
                                            const void *src, uint64_t len);

/** HcommWriteNbiOnThread() by another name: it does not wait for completion either. */
HCOMM_NIC_API int32_t HcommWriteOnThread(ThreadHandle thread, ChannelHandle channel, void *dst,
                                         const void *src, uint64_t len);

/**
 * HcommWriteNbi(), then a signal to the peer's @p remoteNotifyIdx once the data is there.
 * @return 0 once submitted, or a @ref transfer_errors "transfer error", in which case nothing is signalled.
 */
HCOMM_NIC_API int32_t HcommWriteWithNotifyNbi(ChannelHandle channel, void *dst, const void *src, uint64_t len,
                                              uint32_t remoteNotifyIdx);

/** HcommWriteWithNotifyNbi(), given a thread handle. */
HCOMM_NIC_API int32_t HcommWriteWithNotifyNbiOnThread(ThreadHandle thread, ChannelHandle channel, void *dst,
                                                      const void *src, uint64_t len,
                                                      uint32_t remoteNotifyIdx);

/** HcommWriteWithNotifyNbiOnThread() by another name: it does not wait for completion either. */
HCOMM_NIC_API int32_t HcommWriteWithNotifyOnThread(ThreadHandle thread, ChannelHandle channel, void *dst,
                                                   const void *src, uint64_t len, uint32_t remoteNotifyIdx);

/**
 * Starts `dst[i] = reduceOp(dst[i], src[i])` on @p count elements, with @p dst at the peer.
 *
 * Leave @p src unchanged until a fence returns. Under the strict contract, reductions into one buffer lose no
 * update, whichever channels and endpoints they come through, and round to nearest and keep denormals in any
 * floating-point mode. Core promises neither. No reduction is atomic against writes or the peer's own stores.
 * A transport that stages the data may block while it does so.
 * @return 0 once submitted; HCCL_E_NOT_SUPPORT for the type or operator; or a
 * @ref transfer_errors "transfer error".
 */
HCOMM_NIC_API int32_t HcommWriteReduceOnThread(ThreadHandle thread, ChannelHandle channel, void *dst,
                                               const void *src, uint64_t count, HcommDataType dataType,
                                               HcommReduceOp reduceOp);

/** HcommWriteReduceOnThread(), then a signal to the peer's @p remoteNotifyIdx once the result is there. */
HCOMM_NIC_API int32_t HcommWriteReduceWithNotifyOnThread(ThreadHandle thread, ChannelHandle channel,
                                                         void *dst, const void *src, uint64_t count,
                                                         HcommDataType dataType, HcommReduceOp reduceOp,
                                                         uint32_t remoteNotifyIdx);

/**
 * Starts copying @p len bytes from the peer's @p src to local @p dst.
 *
 * Do not touch @p dst until a fence returns.
 * @return 0 once submitted, or a @ref transfer_errors "transfer error".
 */
HCOMM_NIC_API int32_t HcommReadNbi(ChannelHandle channel, void *dst, const void *src, uint64_t len);

/** HcommReadNbi(), given a thread handle. */
HCOMM_NIC_API int32_t HcommReadNbiOnThread(ThreadHandle thread, ChannelHandle channel, void *dst,
                                           const void *src, uint64_t len);

/** HcommReadNbiOnThread() by another name: it does not wait for completion either. */
HCOMM_NIC_API int32_t HcommReadOnThread(ThreadHandle thread, ChannelHandle channel, void *dst,
                                        const void *src, uint64_t len);

/** As HcommWriteReduceOnThread(), but @p src is the peer's, and local @p dst is ready after a fence. */
HCOMM_NIC_API int32_t HcommReadReduceOnThread(ThreadHandle thread, ChannelHandle channel, void *dst,
                                              const void *src, uint64_t count, HcommDataType dataType,
                                              HcommReduceOp reduceOp);

/**
 * Signals the peer's @p remoteNotifyIdx. Each signal satisfies one wait.
 *
 * On the transports of this project it never overtakes the channel's earlier writes. On others, fence first.
 * @return 0 once submitted, or a @ref transfer_errors "transfer error".
 */
HCOMM_NIC_API int32_t HcommChannelNotifyRecord(ChannelHandle channel, uint32_t remoteNotifyIdx);

/** HcommChannelNotifyRecord(), given a thread handle. */
HCOMM_NIC_API int32_t HcommChannelNotifyRecordOnThread(ThreadHandle thread, ChannelHandle channel,
                                                       uint32_t remoteNotifyIdx);

/**
 * Blocks until the peer has signalled @p localNotifyIdx, and consumes one signal.
 *
 * The transports of this project count signals per index, and poll once for a @p timeOut of 0. To suit
 * every plugin, wait in the order of arrival, with one signal outstanding per index and a timeout above 0.
 * @param timeOut In seconds.
 * @return 0; HCCL_E_TIMEOUT, which leaves the channel usable; HCCL_E_PARA for a bad index; or the error
 * that failed the channel.
 */
HCOMM_NIC_API int32_t HcommChannelNotifyWait(ChannelHandle channel, uint32_t localNotifyIdx,
                                             uint32_t timeOut);

/** HcommChannelNotifyWait(), given a thread handle. */
HCOMM_NIC_API int32_t HcommChannelNotifyWaitOnThread(ThreadHandle thread, ChannelHandle channel,
                                                     uint32_t localNotifyIdx, uint32_t timeOut);

/** HcommChannelNotifyWaitOnThread() with the timeout of HcommSetNotifyWaitTimeOut(), or the plugin's own. */
HCOMM_NIC_API int32_t HcommChannelNotifyWaitOnThreadWithDefaultTimeout(ThreadHandle thread,
                                                                       ChannelHandle channel,
                                                                       uint32_t localNotifyIdx);

/**
 * Submits @p transferDescNum operations in array order. The array is not kept.
 * @return 0; HCCL_E_PARA for a count of 0 or an unknown type; or the error of the first bad entry, in which
 * case those before it may have been submitted.
 */
HCOMM_NIC_API int32_t HcommBatchTransferOnThread(ThreadHandle thread, ChannelHandle channel,
                                                 const HcommBatchTransferDesc *transferDescs,
                                                 uint32_t transferDescNum);

/**
 * Blocks until every transfer submitted on the channel so far is complete.
 *
 * Written data is then in the peer's memory, read data is here, and the local buffers are free again.
 * @return 0, or the error that failed the channel, such as HCCL_E_NETWORK or HCCL_E_TIMEOUT.
 */
HCOMM_NIC_API int32_t HcommChannelFence(ChannelHandle channel);

/** HcommChannelFence(), given a thread handle. */
HCOMM_NIC_API int32_t HcommChannelFenceOnThread(ThreadHandle thread, ChannelHandle channel);

/** Blocks until nothing is in flight. On a host channel this is HcommChannelFenceOnThread(). */
HCOMM_NIC_API int32_t HcommChannelDrainOnThread(ThreadHandle thread, ChannelHandle channel);

/**
 * Sets the process's default timeout for notify waits that start later. Never blocks.
 * @param timeOut In seconds; the fraction is dropped. The initial value is 1836.
 * @return 0, or HCCL_E_PARA for NaN, a negative value or one above UINT32_MAX.
 */
HCOMM_NIC_API int32_t HcommSetNotifyWaitTimeOut(float timeOut);

/* The RFC's HcommFenceOnThread has no alias: in CANN that name is a different function. */

/** RFC 0002's spelling of HcommChannelNotifyRecord(). */
static inline int32_t HcommNotifyRecord(ChannelHandle channel, uint32_t remoteNotifyIdx)
{
    return HcommChannelNotifyRecord(channel, remoteNotifyIdx);
}

/** RFC 0002's spelling of HcommChannelNotifyRecordOnThread(). */
static inline int32_t HcommNotifyRecordOnThread(ThreadHandle thread, ChannelHandle channel,
                                                uint32_t remoteNotifyIdx)
{
    return HcommChannelNotifyRecordOnThread(thread, channel, remoteNotifyIdx);
}

/** RFC 0002's spelling of HcommChannelNotifyWait(). */
static inline int32_t HcommNotifyWait(ChannelHandle channel, uint32_t localNotifyIdx, uint32_t timeOut)
{
    return HcommChannelNotifyWait(channel, localNotifyIdx, timeOut);
}

/** RFC 0002's spelling of HcommChannelNotifyWaitOnThread(). */
static inline int32_t HcommNotifyWaitOnThread(ThreadHandle thread, ChannelHandle channel,
                                              uint32_t localNotifyIdx, uint32_t timeOut)
{
    return HcommChannelNotifyWaitOnThread(thread, channel, localNotifyIdx, timeOut);
}

/** RFC 0002's spelling of HcommChannelNotifyWaitOnThreadWithDefaultTimeout(). */
static inline int32_t HcommNotifyWaitOnThreadWithDefaultTimeout(ThreadHandle thread, ChannelHandle channel,
                                                                uint32_t localNotifyIdx)
{
    return HcommChannelNotifyWaitOnThreadWithDefaultTimeout(thread, channel, localNotifyIdx);
}

/** RFC 0002's spelling of HcommChannelFence(). */
static inline int32_t HcommFence(ChannelHandle channel)
{
    return HcommChannelFence(channel);
}

#ifdef __cplusplus
}
#endif

#define HCOMM_NIC_LAYOUT_PRIMITIVES
#include "hcomm_nic_layout.h"

#endif
