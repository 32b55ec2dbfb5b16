/**
 * @file
 * The Host NIC plugin ABI. A plugin needs this header and no library.
 *
 * A plugin is a shared object that exports the three functions at the end of this file. Its operations
 * return ::HcclResult numbers, which reach the application unchanged. The host checks nothing on their
 * behalf and takes no lock: pointers may be NULL, ranges and indices may be wrong, and several threads
 * may be inside one endpoint or channel at once. No exception or longjmp may leave an operation.
 */
#ifndef HCOMM_NIC_PLUGIN_H
#define HCOMM_NIC_PLUGIN_H

#include "hcomm_channel.h"
#include "hcomm_nic_base.h"
#include "hcomm_primitives.h"
#include "hcomm_res.h"
#include "hcomm_res_defs.h"

#ifdef __cplusplus
extern "C" {
#endif

#define HCOMM_NIC_PLUGIN_INFO_MAGIC_WORD 0x0fcf0f1fU
#define HCOMM_NIC_PLUGIN_INFO_VERSION 1U
#define HCOMM_NIC_ENDPOINT_OPS_MAGIC_WORD 0x0fcf0f2fU
#define HCOMM_NIC_ENDPOINT_OPS_VERSION 1U
#define HCOMM_NIC_CHANNEL_OPS_MAGIC_WORD 0x0fcf0f3fU
#define HCOMM_NIC_CHANNEL_OPS_VERSION 1U
#define HCOMM_NIC_PLUGIN_MAX_PROTOCOLS 4U

/** Who a plugin is and what it serves. One bad field gets the whole plugin refused. */
typedef struct {
    CommAbiHeader header;   /**< HCOMM_NIC_PLUGIN_INFO_VERSION and _MAGIC_WORD, and this size. */
    const char *name;       /**< For logs; may be NULL. */
    uint32_t protocolCount; /**< 1 to HCOMM_NIC_PLUGIN_MAX_PROTOCOLS. */
    /** Each 0 to 9, or COMM_PROTOCOL_CUSTOM_BASE and up. The last plugin loaded wins a number. */
    CommProtocol protocols[HCOMM_NIC_PLUGIN_MAX_PROTOCOLS];
    uint64_t reserved[8]; /**< Zero. */
} HcommNicPluginInfo;

/**
 * The operations of an endpoint. @c ctx is what HcommNicPluginCreateEndpoint() gave.
 *
 * The host copies the table before #init. Only #destroy is required: any other slot that is NULL, or
 * beyond `header.size`, answers HCCL_E_NOT_SUPPORT (0 for #init). None should wait for a peer.
 */
typedef struct {
    CommAbiHeader header; /**< HCOMM_NIC_ENDPOINT_OPS_VERSION and _MAGIC_WORD, and this size. */
    /** Runs once, before any other slot. If it fails, #destroy follows. */
    int32_t (*init)(void *ctx);
    /** Frees @c ctx and all it holds. Runs once, last, and must not call the host. Errors are only logged. */
    int32_t (*destroy)(void *ctx);
    /** Serves HcommMemReg(). @c mem and @c tag are borrowed for the call; the handle is the plugin's. */
    int32_t (*registerMemory)(void *ctx, const CommMem *mem, const char *tag, void **handle);
    /** Serves HcommMemUnreg(). Once it returns, no peer may reach the range. */
    int32_t (*unregisterMemory)(void *ctx, void *handle);
    /** Serves HcommMemExport(). The plugin owns the bytes, until the next export or the unregistration. */
    int32_t (*memoryExport)(void *ctx, void *handle, void **desc, uint32_t *descLen);
    /** Serves HcommMemImport(). The bytes are borrowed for the call, and come from a peer: check them. */
    int32_t (*memoryImport)(void *ctx, const void *desc, uint32_t descLen, CommMem *outMem);
    /** Serves HcommMemUnimport(). Find the import by the contents of @c desc, not by its address. */
    int32_t (*memoryUnimport)(void *ctx, const void *desc, uint32_t descLen);
    /** Serves HcommEndpointGetListenPort(): listens at the first call, and gives the same port after. */
    int32_t (*getListenPort)(void *ctx, uint32_t *port);
} HcommNicEndpointOps;

/**
 * The operations of a channel. @c ctx is what HcommNicPluginCreateChannel() gave.
 *
 * The table is copied and its gaps are filled as for ::HcommNicEndpointOps; no slot is emulated through
 * another. Each data slot carries the contract and @ref transfer_errors "errors" of the call of the same
 * name in hcomm_primitives.h. A thread handle is opaque, may be 0, and can be ignored.
 */
typedef struct {
    CommAbiHeader header; /**< HCOMM_NIC_CHANNEL_OPS_VERSION and _MAGIC_WORD, and this size. */
    /** Runs once, before any other slot, and should not wait for the peer. If it fails, #destroy follows. */
    int32_t (*init)(void *ctx);
    /** Frees @c ctx in bounded time, whatever the peer does. Runs once, last, and must not call the host. */
    int32_t (*destroy)(void *ctx);
    /** Advances the handshake and stores an ::HcommChannelLinkStatus. Storing nothing reads as READY. */
    int32_t (*getStatus)(void *ctx, int32_t *status);
    /** Submits a write from local @c src to remote @c dst; @c src is borrowed until the next fence. */
    int32_t (*writeNbi)(void *ctx, void *dst, const void *src, uint64_t len);
    /** #writeNbi with a thread handle. */
    int32_t (*writeNbiOnThread)(void *ctx, ThreadHandle thread, void *dst, const void *src, uint64_t len);
    /** As #writeNbiOnThread: it does not wait for completion. */
    int32_t (*writeOnThread)(void *ctx, ThreadHandle thread, void *dst, const void *src, uint64_t len);
    /** Submits a write, and a signal that the peer must not see before the data. */
    int32_t (*writeWithNotifyNbi)(void *ctx, void *dst, const void *src, uint64_t len,
                                  uint32_t remoteNotifyIdx);
    /** #writeWithNotifyNbi with a thread handle. */
    int32_t (*writeWithNotifyNbiOnThread)(void *ctx, ThreadHandle thread, void *dst, const void *src,
                                          uint64_t len, uint32_t remoteNotifyIdx);
    /** As #writeWithNotifyNbiOnThread: it does not wait for completion. */
    int32_t (*writeWithNotifyOnThread)(void *ctx, ThreadHandle thread, void *dst, const void *src,
                                       uint64_t len, uint32_t remoteNotifyIdx);
    /** Submits `dst[i] = op(dst[i], src[i])` into remote @c dst. HCCL_E_NOT_SUPPORT for a type or operator.
     */
    int32_t (*writeReduceOnThread)(void *ctx, ThreadHandle thread, void *dst, const void *src, uint64_t count,
                                   HcommDataType dataType, HcommReduceOp reduceOp);
    /** #writeReduceOnThread, and a signal that the peer must not see before the result. */
    int32_t (*writeReduceWithNotifyOnThread)(void *ctx, ThreadHandle thread, void *dst, const void *src,
                                             uint64_t count, HcommDataType dataType, HcommReduceOp reduceOp,
                                             uint32_t remoteNotifyIdx);
    /** Submits a read from remote @c src to local @c dst, which is borrowed until the next fence. */
    int32_t (*readNbi)(void *ctx, void *dst, const void *src, uint64_t len);
    /** #readNbi with a thread handle. */
    int32_t (*readNbiOnThread)(void *ctx, ThreadHandle thread, void *dst, const void *src, uint64_t len);
    /** As #readNbiOnThread: it does not wait for completion. */
    int32_t (*readOnThread)(void *ctx, ThreadHandle thread, void *dst, const void *src, uint64_t len);
    /** Submits `dst[i] = op(dst[i], src[i])` from remote @c src into local @c dst. */
    int32_t (*readReduceOnThread)(void *ctx, ThreadHandle thread, void *dst, const void *src, uint64_t count,
                                  HcommDataType dataType, HcommReduceOp reduceOp);
    /** Submits a signal to the peer's index. HCCL_E_PARA for one out of range. */
    int32_t (*notifyRecord)(void *ctx, uint32_t remoteNotifyIdx);
    /** #notifyRecord with a thread handle. */
    int32_t (*notifyRecordOnThread)(void *ctx, ThreadHandle thread, uint32_t remoteNotifyIdx);
    /** Blocks for a signal on this index and no other, and consumes it. HCCL_E_TIMEOUT after @c timeOut
     * seconds. */
    int32_t (*notifyWait)(void *ctx, uint32_t localNotifyIdx, uint32_t timeOut);
    /** #notifyWait with a thread handle. */
    int32_t (*notifyWaitOnThread)(void *ctx, ThreadHandle thread, uint32_t localNotifyIdx, uint32_t timeOut);
    /** #notifyWaitOnThread with a timeout of the plugin's choosing; HCOMM documents 1836 s. */
    int32_t (*notifyWaitOnThreadWithDefaultTimeout)(void *ctx, ThreadHandle thread, uint32_t localNotifyIdx);
    /** Submits the entries in order. The array is borrowed for the call only. */
    int32_t (*batchTransferOnThread)(void *ctx, ThreadHandle thread,
                                     const HcommBatchTransferDesc *transferDescs, uint32_t transferDescNum);
    /** Blocks, with a deadline, until all earlier transfers are complete, and returns the error of any that
     * failed. */
    int32_t (*fence)(void *ctx);
    /** #fence with a thread handle. */
    int32_t (*fenceOnThread)(void *ctx, ThreadHandle thread);
    /** Blocks until nothing is in flight; #fenceOnThread will do. */
    int32_t (*drainOnThread)(void *ctx, ThreadHandle thread);
} HcommNicChannelOps;

/**
 * Describes the plugin. Called at load, before anything else; it should touch no hardware.
 * @return Static storage: the host keeps the pointer, and never unloads an accepted plugin.
 */
HCOMM_NIC_EXPORT const HcommNicPluginInfo *HcommNicPluginGetInfo(void);

/**
 * Creates an endpoint. May be called from several threads at once.
 * @param desc A host endpoint of a claimed protocol; borrowed for the call.
 * @param[out] outCtx Passed to every slot, and freed by @c destroy. May be NULL.
 * @param[out] outOps Copied by the host at once, and never written or freed.
 * @return 0, or an error, after which no slot is called: free what was allocated first.
 */
HCOMM_NIC_EXPORT int32_t HcommNicPluginCreateEndpoint(const EndpointDesc *desc, void **outCtx,
                                                      HcommNicEndpointOps **outOps);

/**
 * Creates a channel, leaving the connection to @c getStatus. May be called from several threads at once.
 * @param epCtx The endpoint's @c ctx.
 * @param desc In the host's version of the layout. It and all it points to die when HcommChannelCreate()
 * returns, so copy what is needed later.
 * @param[out] outCtx Passed to every slot, and freed by @c destroy. May be NULL.
 * @param[out] outOps Copied by the host at once, and never written or freed.
 * @return 0, or an error, after which no slot is called: free what was allocated first.
 */
HCOMM_NIC_EXPORT int32_t HcommNicPluginCreateChannel(void *epCtx, const HcommChannelDesc *desc, void **outCtx,
                                                     HcommNicChannelOps **outOps);

/** The type of HcommNicPluginGetInfo(), for dlsym. */
typedef const HcommNicPluginInfo *(*HcommNicPluginGetInfoFunc)(void);
/** The type of HcommNicPluginCreateEndpoint(), for dlsym. */
typedef int32_t (*HcommNicPluginCreateEndpointFunc)(const EndpointDesc *desc, void **outCtx,
                                                    HcommNicEndpointOps **outOps);
/** The type of HcommNicPluginCreateChannel(), for dlsym. */
typedef int32_t (*HcommNicPluginCreateChannelFunc)(void *epCtx, const HcommChannelDesc *desc, void **outCtx,
                                                   HcommNicChannelOps **outOps);

#ifdef __cplusplus
}
#endif

#define HCOMM_NIC_LAYOUT_PLUGIN
#include "hcomm_nic_layout.h"

#endif
