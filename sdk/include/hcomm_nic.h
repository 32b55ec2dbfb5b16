/**
 * @file
 * The whole application API: HCOMM's calls, and what this framework adds to them.
 */
#ifndef HCOMM_NIC_H
#define HCOMM_NIC_H

#include "hcomm_channel.h"
#include "hcomm_nic_caps.h"
#include "hcomm_primitives.h"
#include "hcomm_res.h"

#ifdef __cplusplus
extern "C" {
#endif

/**
 * Allocates zeroed, page-aligned memory that the built-in transport maps into the peer, so that a
 * transfer is one copy and no system call. Every other transport treats it as ordinary memory. It must
 * still be registered. Each allocation holds one file descriptor, and a forked child shares its pages.
 * Thread-safe.
 *
 * @param size Bytes, above 0.
 * @param[out] addr The memory, which the caller gives back with HcommNicMemFree().
 * @return 0; PTR; PARA for size 0; MEMORY; SYSCALL.
 */
HCOMM_NIC_API HcommResult HcommNicMemAlloc(uint64_t size, void **addr);

/**
 * Frees memory from HcommNicMemAlloc(). If a peer has mapped it, its pages go back to the system all the
 * same, once no forked child shares them. Thread-safe.
 *
 * @param addr The start of the allocation, or NULL, which does nothing.
 * @return 0; NOT_FOUND for any other address; UNAVAIL while it is registered with the built-in transport.
 */
HCOMM_NIC_API HcommResult HcommNicMemFree(void *addr);

/**
 * Loads this one plugin in place of the usual discovery; the built-in transport serves nothing either.
 * It must come before any other call that needs a plugin. Runs the file's code. Thread-safe.
 *
 * @param path The plugin.
 * @return 0; PTR; UNAVAIL if discovery has already run; OPEN_FILE_FAILURE if the file is refused.
 */
HCOMM_NIC_API HcommResult HcommNicLoadOnly(const char *path);

/**
 * Tells who serves a protocol. Runs discovery if it has not run. Thread-safe.
 *
 * @param protocol The protocol.
 * @param[out] info The plugin's static description. May be NULL.
 * @param[out] path Its file, valid until the process ends, or NULL for the built-in. May be NULL.
 * @return 0, or NOT_FOUND.
 */
HCOMM_NIC_API HcommResult HcommNicGetPlugin(CommProtocol protocol, const HcommNicPluginInfo **info,
                                            const char **path);

/**
 * Finds the lowest protocol that a plugin serves. Runs discovery if it has not run. Thread-safe.
 *
 * @param pluginName The name in its info, or NAME where its file is `libhcomm_nic_NAME.so[.N]`.
 * @param[out] protocol The protocol.
 * @return 0; PTR; NOT_FOUND.
 */
HCOMM_NIC_API HcommResult HcommNicFindProtocol(const char *pluginName, CommProtocol *protocol);

/**
 * Logs as errors the folders that were searched for plugins, and each file or variable that was left out,
 * with the reason. For a program that misses a plugin after one of the two calls above; HcommEndpointCreate()
 * does it unasked. Runs discovery if it has not run. Thread-safe.
 */
HCOMM_NIC_API void HcommNicLogSearch(void);

/** Gets a folder, which may not exist, and NULL or the reason why discovery does not trust it. */
typedef void HcommNicFolderVisitor(const char *folder, const char *distrust, void *argument);

/**
 * Visits this installation's own plugin folders in load order, for a program that packs their files. A prefix
 * of links adds one, and a folder may come twice. Loads nothing. Thread-safe.
 *
 * @param visit Called for each folder.
 * @param argument Passed to it.
 * @return 0; PTR; NOT_FOUND if the library cannot find its own file.
 */
HCOMM_NIC_API HcommResult HcommNicVisitPluginFolders(HcommNicFolderVisitor *visit, void *argument);

/**
 * Gets an extension of the plugin that serves a protocol. Runs discovery if it has not run. Read the table
 * through HcommNicCopyTable(). Thread-safe.
 *
 * @param protocol The protocol.
 * @param name The extension.
 * @param version The version that the caller was built for.
 * @param[out] extension The plugin's static table.
 * @return 0; PTR; NOT_FOUND if nobody serves the protocol; NOT_SUPPORT if the plugin lacks the extension.
 */
HCOMM_NIC_API HcommResult HcommNicGetExtension(CommProtocol protocol, const char *name, uint32_t version,
                                               const void **extension);

/**
 * Gets an extension of an endpoint's plugin, with the context that its slots take. Never blocks.
 * Thread-safe.
 *
 * @param endpoint The endpoint.
 * @param name The extension.
 * @param version The version that the caller was built for.
 * @param[out] extension The plugin's static table.
 * @param[out] ctx The plugin's own context, valid until the endpoint is destroyed.
 * @return 0; PTR; NOT_FOUND for an unknown endpoint; NOT_SUPPORT if the plugin lacks the extension.
 */
HCOMM_NIC_API HcommResult HcommNicEndpointGetExtension(EndpointHandle endpoint, const char *name,
                                                       uint32_t version, const void **extension, void **ctx);

/**
 * Tells which slots a channel's plugin has filled, without calling any. The call for an absent slot answers
 * NOT_SUPPORT. So may one that is present, as a reduction does for some types. Never blocks. Thread-safe.
 *
 * @param channel A channel in any state.
 * @param[out] slots HCOMM_NIC_CHANNEL_SLOT_BIT() of each.
 * @return 0; PTR; NOT_FOUND for an unknown channel.
 */
HCOMM_NIC_API HcommResult HcommNicChannelGetSlots(ChannelHandle channel, uint64_t *slots);

#define HCOMM_NIC_GROUP_MAX_RANKS 4096U /**< Greatest HcommNicGroupDesc::rankNum. */
#define HCOMM_NIC_GROUP_MAX_MEMS 64U    /**< Greatest HcommNicGroupDesc::memNum. */

/** One rank's part in HcommNicGroupCreate(). Zero what you do not set. */
typedef struct {
    EndpointDesc endpoint; /**< This rank's NIC. */
    uint32_t rank;         /**< From 0. */
    uint32_t rankNum;      /**< The same on every rank. */
    const CommMem *mems;   /**< Memory to register and offer to every peer. Some plugins need at least one. */
    uint32_t memNum;       /**< The same on every rank, though the sizes may differ. */
    uint32_t notifyNum;    /**< Notify indices of each channel. */
    uint32_t timeoutMs;    /**< For the whole call; above 0. */
    /**
     * Your way to exchange bytes, such as MPI_Allgather: puts the `bytes` at `mine` of each rank R at
     * `all + R * bytes`. Returns 0, or an error within `timeoutMs`. Every rank is asked for the same sizes in
     * the same order, on the thread that called HcommNicGroupCreate().
     */
    int32_t (*allGather)(void *user, const void *mine, void *all, uint32_t bytes, uint32_t timeoutMs);
    void *user; /**< Passed to #allGather. */
    /**
     * NULL, or the `qos` and attributes for every channel. If it has a `port`, rank R listens on that plus R;
     * otherwise on a free one.
     */
    const HcommChannelDesc *channel;
    uint64_t reserved[4]; /**< Zero. */
} HcommNicGroupDesc;

/** What one rank has of another. */
typedef struct {
    ChannelHandle channel; /**< READY; 0 in the rank's own entry. */
    const CommMem *mems;   /**< The peer's HcommNicGroupDesc::mems, with the addresses that transfers take. */
} HcommNicPeer;

/** Ranks with a channel between each two. The library owns it, and all that it points to. */
typedef struct {
    EndpointHandle endpoint;   /**< This rank's. */
    const HcommNicPeer *peers; /**< By rank. */
} HcommNicGroup;

/**
 * Creates an endpoint, registers memory, imports every peer's, and connects a channel to each. All ranks call
 * it, and it succeeds once all are connected. It needs only the core contract, and keeps its deadline even if
 * the plugin blocks: the stuck call is then left to a thread, which cleans up if it ever returns.
 * Thread-safe.
 *
 * @param desc Not kept. The memory must stay mapped until HcommNicGroupDestroy().
 * @param[out] group The caller's, until HcommNicGroupDestroy().
 * @return 0; PTR; PARA, also if the ranks disagree; TIMEOUT; NETWORK for a channel that failed; REMOTE if
 * another rank failed; or the code of `allGather` or the plugin. The log names the rank.
 */
HCOMM_NIC_API HcommResult HcommNicGroupCreate(const HcommNicGroupDesc *desc, HcommNicGroup **group);

/**
 * Undoes HcommNicGroupCreate() on this rank. First make sure that every rank has finished its transfers.
 *
 * @param group A group, or NULL, which does nothing.
 * @return 0, or as HcommEndpointDestroy().
 */
HCOMM_NIC_API HcommResult HcommNicGroupDestroy(HcommNicGroup *group);

/**
 * Names a result code. Never blocks. Thread-safe.
 *
 * @param result Any value.
 * @return Static text such as "TIMEOUT", or "UNKNOWN".
 */
HCOMM_NIC_API const char *HcommNicResultName(HcommResult result);

#ifdef __cplusplus
}
#endif

#endif
