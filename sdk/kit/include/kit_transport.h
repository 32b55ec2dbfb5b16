/* SPDX-License-Identifier: Apache-2.0 */
/**
 * @file
 * A plugin on the kit: its one table, and the endpoints, regions and channels that its hooks are given.
 *
 * The kit supplies the entry points and all 32 slots. It checks every argument, keeps the regions, connects
 * the two ends over a socket and does the waiting. The plugin names one way to move bytes: kit_rdma.h for a
 * device with queues, kit_stream.h for a byte stream, or ::kit_transport for anything else.
 *
 * A hook that returns `int32_t` gives an HCCL code and logs its own errors, with KIT_ERROR(). One that
 * returns `int` gives a count or a negative errno value, and logs nothing. docs/kit.md gives each hook's
 * thread and locks.
 */
#ifndef KIT_TRANSPORT_H
#define KIT_TRANSPORT_H

#include "kit_base.h"

#include <sys/epoll.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Limits. */
enum {
    KIT_REGION_BLOB_BYTES = 96, /**< Of kit_region::blob. */
    KIT_BLOB_BYTES = 1024,      /**< Of kit_blob::data. */
    KIT_MAX_OPTIONS = 48,       /**< Of kit_plugin::option_count. */
};

/** A descriptor that the kit's background thread watches, level-triggered. */
struct kit_watch {
    int fd; /**< The plugin's to close, once the watch is removed. A forked child does not keep it. */
    /** Under the kit's lock, so it must not wait. `events` are epoll's. It may be called with nothing ready.
     */
    void (*on_ready)(struct kit_watch *watch, uint32_t events);
};

/** The first member of the plugin's own endpoint. Read-only. */
struct kit_endpoint {
    EndpointDesc desc;          /**< As the application gave it. */
    struct kit_address address; /**< Where the handshake finds it. */
};

/** The first member of the plugin's own channel. Read-only. */
struct kit_channel {
    struct kit_endpoint *endpoint; /**< It outlives the channel. */
    const char *label;             /**< The channel's name, peer and port, to start a log line with. */
    struct kit_watch socket; /**< The handshake's, whose `fd` is -1 until the channel is about to be READY. */
    bool is_server;          /**< Settled before anything is offered or described. */
};

/** What may be done with a region. */
enum kit_right {
    KIT_MAY_READ = 1,  /**< Every region has this. */
    KIT_MAY_WRITE = 2, /**< Unless part of it is read-only. */
    KIT_MAY_TOUCH = 4, /**< By its owner's processor: unless it is DEVICE memory. */
    KIT_MAY_ALIAS = 8, /**< It is in a shared mapping, so its bytes may have another address too. */
};

/** A registration, ours or a peer's. A hook sets `key` and `aux`, and for our own also the blob. */
struct kit_region {
    uint64_t start;      /**< In the owner's address space. */
    uint64_t bytes;      /**< Above 0. */
    uint64_t id;         /**< The kit's. It rises with each of the owner's registrations. */
    uint64_t token;      /**< The kit's own key, for kit_channel_admits(). */
    uint64_t key;        /**< Comes back with each transfer: an lkey, an rkey or a pointer. */
    void *aux;           /**< Anything, such as the device's handle. */
    uint16_t rights;     /**< ::kit_right bits. */
    uint16_t blob_bytes; /**< How much of `blob` is used. */
    uint8_t
        blob[KIT_REGION_BLOB_BYTES]; /**< From the owner's hook to the importer's, in a fixed byte order. */
};

/** What one end of a channel tells the other, in a fixed byte order. It starts zeroed, but for `fd`. */
struct kit_blob {
    uint8_t data[KIT_BLOB_BYTES]; /**< One from a peer may hold anything: check it. */
    uint32_t bytes;               /**< How much of `data` is used. */
    /** -1, or with ::KIT_RENDEZVOUS_LOCAL one to pass. The kit closes it at both ends: keep a duplicate. */
    int fd;
};

/** Where the two ends of a channel meet. */
enum kit_rendezvous {
    KIT_RENDEZVOUS_TCP,   /**< Over TCP, at the endpoint's address. */
    KIT_RENDEZVOUS_LOCAL, /**< On a Unix socket of this user, named by address and port. It leaves no file. */
};

/** The direction of a ::kit_op. */
enum kit_op_kind {
    KIT_OP_WRITE, /**< To the peer. */
    KIT_OP_READ,  /**< From the peer. */
};

/** A checked transfer, for kit_transport::post. One of 0 bytes is a bare notify, and has no keys. */
struct kit_op {
    uint8_t *local;          /**< The source of a write, or the destination of a read. */
    uint64_t remote;         /**< The other, in the peer's address space. */
    uint64_t bytes;          /**< In bytes for a reduction too, where it is whole elements. */
    uint64_t local_key;      /**< kit_region::key of the local range. */
    uint64_t remote_key;     /**< kit_region::key of the remote one. */
    uint64_t remote_token;   /**< kit_region::token of the remote one. */
    uint64_t remote_start;   /**< kit_region::start of the remote one. */
    void *remote_aux;        /**< kit_region::aux of the remote one. */
    uint32_t stamp;          /**< The kit's. */
    enum kit_op_kind kind;   /**< Its direction. */
    uint32_t notify_index;   /**< With `notify`. The peer has it. */
    HcommDataType data_type; /**< With `reduce`. */
    HcommReduceOp reduce_op; /**< With `reduce`. */
    bool reduce;             /**< The destination's owner applies kit_reduce_exclusively(). */
    /** Never with a read. The peer calls kit_channel_notified() once this and all earlier writes are in. */
    bool notify;
    bool more;            /**< Another of the same batch follows at once, so the doorbell can wait. */
    uint8_t local_rights; /**< ::kit_right bits of the local range. */
};

struct kit_engine;

/**
 * The third level, at which the plugin moves each transfer by itself. It needs `post`, `fence` and `poll`.
 * docs/kit.md lists what the strict contract asks of it.
 */
struct kit_transport {
    /** Describes this end. The server offers and then accepts; the client accepts and then offers. */
    int32_t (*offer)(struct kit_channel *channel, struct kit_blob *mine);
    /** Takes the peer's offer. After HCCL_E_AGAIN the handshake goes on, and this is called again each 1 ms.
     */
    int32_t (*accept)(struct kit_channel *channel, const struct kit_blob *theirs);
    /** Both ends have accepted, and the peer may already be sending. READY follows. */
    int32_t (*start)(struct kit_channel *channel);
    /**
     * kit_channel::socket is ready. If this is NULL the kit takes that for the peer's end: 0.5 s later it
     * calls `poll` until nothing moves, and fails the channel.
     */
    void (*socket_ready)(struct kit_channel *channel, uint32_t events);

    /**
     * Starts a transfer. It waits for room with kit_channel_wait(), and never returns AGAIN. `op` is gone
     * afterwards, but its memory stays until a fence, while kit_channel_owns() says so.
     */
    int32_t (*post)(struct kit_channel *channel, const struct kit_op *op);
    /** Returns once all that was posted has taken effect, at both ends. */
    int32_t (*fence)(struct kit_channel *channel);
    /**
     * One round of progress, which must not wait. True if anything moved. Waiting callers run it, also once
     * the channel has failed. For progress without them, call it from a kit_watch::on_ready.
     */
    bool (*poll)(struct kit_channel *channel);
    /**
     * Whether arrivals should wake the background thread. That is on from `start`, and off while callers
     * poll. It is called only on a change, and only while the channel is READY.
     */
    void (*arm)(struct kit_channel *channel, bool on);
    /**
     * Asks the peer for a sign of life, for kit_channel_heard(). It is not repeated, so drop it only if
     * another answer is due. If NULL, silence is never a failure.
     */
    void (*ping)(struct kit_channel *channel);
    /**
     * Gets these to the peer's kit_channel_shown(), ahead of later posts. They are of its regions that
     * overlap, so that a transfer outlives the one whose token it carries.
     */
    int32_t (*show_tokens)(struct kit_channel *channel, const uint64_t *tokens, size_t count);
    /** Likewise to kit_channel_hidden(), as that region is unimported. It must not wait: queue it. */
    void (*hide_token)(struct kit_channel *channel, uint64_t token);

    /**
     * A region of ours is ending, and no longer counts for kit_channel_admits() or kit_channel_owns().
     * Returns once no thread still acts on an earlier answer. With a kit_plugin::region_unimport, a peer's
     * region may come here too, before that.
     */
    void (*quiesce)(struct kit_channel *channel, const struct kit_region *region);
    /**
     * Stops all transfers, since callers are about to get their buffers back. Each kit_channel_fail() calls
     * it, on its own thread, so it may come twice, or before `start`.
     */
    void (*halt)(struct kit_channel *channel, int32_t code, const char *cause);
    /** Whether the peer has taken all that was posted. If so, a fence succeeds even on a failed channel. */
    bool (*is_settled)(struct kit_channel *channel);
    /**
     * At destroy, if the channel is READY: a last flush, of 250 ms at most, so not with kit_channel_wait().
     * If this is NULL the kit polls for that long, until `is_settled`.
     */
    void (*linger)(struct kit_channel *channel);
    /** Then, even if `start` never ran: removes the watches. No hook but kit_plugin::channel_fini follows. */
    void (*stop)(struct kit_channel *channel);

    const struct kit_engine *engine; /**< NULL: it is for the kit's own transports. */
};

struct kit_rdma_driver;
struct kit_carrier;
struct kit_diag_backend;

/**
 * A whole plugin. It needs a name, a protocol, and one of `rdma`, `stream` and `transport`, or else `diag`.
 * Any hook here may be NULL. A `fini` follows each call of its `init`, even one that failed.
 */
struct kit_plugin {
    const char *name;          /**< Such as "acme", which gives its settings the prefix `HCOMM_NIC_ACME_`. */
    const char *description;   /**< One line for people. */
    const char *version;       /**< The plugin's own. */
    CommProtocol protocols[4]; /**< What it serves. A vendor's own is 1000 or above, outside 1100 to 1199. */
    uint32_t protocol_count;   /**< How many of those are used. */
    /** #HCOMM_NIC_CAP_CROSS_HOST, #HCOMM_NIC_CAP_UNPINNED and #HCOMM_NIC_CAP_DEVICE_MEMORY, as they apply. */
    uint32_t flags;
    const HcommNicOptionInfo
        *options;          /**< Its own settings, by their whole names. The kit adds the common ones. */
    uint32_t option_count; /**< How many of those there are. */
    size_t endpoint_bytes; /**< Of its own endpoint, which starts zeroed. 0 if it has none. */
    size_t channel_bytes;  /**< Likewise. */
    uint8_t wire_version;  /**< Of its blobs and packets. Ends that differ refuse each other. */
    enum kit_rendezvous rendezvous; /**< TCP, unless it says otherwise. */

    /** As HcommNicCaps::getDevices, with the pointers checked and `count` 0. kit_list_interfaces() fits. */
    int32_t (*list_devices)(CommProtocol protocol, HcommNicDeviceInfo *devices, uint32_t capacity,
                            uint32_t *count);
    /** Where the handshake finds an endpoint, if not at its own IP address or EID. */
    int32_t (*rendezvous_address)(const CommAddr *comm, struct kit_address *address);

    int32_t (*endpoint_init)(struct kit_endpoint *endpoint); /**< Opens the device. */
    void (*endpoint_fini)(struct kit_endpoint *endpoint);    /**< No region or channel is left. */
    /** Registers memory with the device. The kit's own buffers come too, with no `id` or `token`. */
    int32_t (*region_register)(struct kit_endpoint *endpoint, struct kit_region *region);
    /**
     * Ends a registration that succeeded, so that no transfer touches the memory again. After -EAGAIN the kit
     * fails the channels that have transfers under way, and tries once more. Any other failure fails the
     * endpoint, as the device could still reach the memory.
     */
    int (*region_unregister)(struct kit_endpoint *endpoint, struct kit_region *region);
    /** Checks the blob of a peer's region, and sets `key` from it. Under the kit's lock. */
    int32_t (*region_import)(struct kit_endpoint *endpoint, struct kit_region *region);
    /** Undoes an import that succeeded. */
    void (*region_unimport)(struct kit_endpoint *endpoint, struct kit_region *region);
    /** Before all else that is done with a channel. `desc` is gone afterwards. */
    int32_t (*channel_init)(struct kit_channel *channel, const HcommChannelDesc *desc);
    void (*channel_fini)(struct kit_channel *channel); /**< After all else. */

    const struct kit_rdma_driver *rdma;    /**< Level 1. */
    const struct kit_carrier *stream;      /**< Level 2. */
    const struct kit_transport *transport; /**< Level 3. */
    const struct kit_diag_backend *diag;   /**< A back end for the monitor. */
};

/** Defines the four entry points, for a ::kit_plugin with static storage. Use it once, with a semicolon. */
#define KIT_EXPORT_PLUGIN(plugin)                                                                           \
    HCOMM_NIC_EXPORT const HcommNicPluginInfo *HcommNicPluginGetInfo(void)                                  \
    {                                                                                                       \
        return kit_export_info(&(plugin));                                                                  \
    }                                                                                                       \
    const void *HcommNicPluginGetExtension(const char *kit_name, uint32_t kit_version)                      \
    {                                                                                                       \
        return kit_export_extension(&(plugin), kit_name, kit_version);                                      \
    }                                                                                                       \
    HCOMM_NIC_EXPORT int32_t HcommNicPluginCreateEndpoint(const EndpointDesc *kit_desc, void **kit_ctx,     \
                                                          HcommNicEndpointOps **kit_ops)                    \
    {                                                                                                       \
        return kit_export_endpoint(&(plugin), kit_desc, kit_ctx, kit_ops);                                  \
    }                                                                                                       \
    HCOMM_NIC_EXPORT int32_t HcommNicPluginCreateChannel(void *kit_owner, const HcommChannelDesc *kit_desc, \
                                                         void **kit_ctx, HcommNicChannelOps **kit_ops)      \
    {                                                                                                       \
        return kit_create_channel(kit_owner, kit_desc, kit_ctx, kit_ops);                                   \
    }                                                                                                       \
    struct kit_plugin

/** @cond */
const HcommNicPluginInfo *kit_export_info(const struct kit_plugin *plugin);
const void *kit_export_extension(const struct kit_plugin *plugin, const char *name, uint32_t version);
int32_t kit_export_endpoint(const struct kit_plugin *plugin, const EndpointDesc *desc, void **ctx,
                            HcommNicEndpointOps **ops);
int32_t kit_create_channel(void *endpoint_ctx, const HcommChannelDesc *given, void **ctx,
                           HcommNicChannelOps **ops);
/** @endcond */

/**
 * Has the background thread call `watch->on_ready` for these epoll events, and makes the descriptor
 * non-blocking. This, kit_watch_remove() and kit_endpoint_fail() take the kit's lock, so do not call them
 * from a hook that moves data.
 */
int32_t kit_watch_add(struct kit_endpoint *endpoint, struct kit_watch *watch, uint32_t events);

/**
 * Changes the events, to none if 0. Any thread and any hook. It does nothing to a watch that is not added.
 * False, and logged, if the system refuses.
 */
bool kit_watch_change(struct kit_endpoint *endpoint, const struct kit_watch *watch, uint32_t events);

/** Once this returns, `on_ready` is not running and is not called again. Harmless if it was never added. */
void kit_watch_remove(struct kit_endpoint *endpoint, struct kit_watch *watch);

/**
 * For `on_ready`, when reading the device's events gave the errno value `error`. EAGAIN and EINTR mean that
 * there were none. Anything else means that the device is gone: the watch is removed and the endpoint fails.
 */
void kit_watch_read_failed(struct kit_endpoint *endpoint, struct kit_watch *watch, int error);

/** The device is lost for good: fails the endpoint's channels, and refuses new ones. */
void kit_endpoint_fail(struct kit_endpoint *endpoint, const char *cause);

/** The endpoint's channel after `channel`, or its first after NULL, or NULL. Only for kit_watch::on_ready. */
struct kit_channel *kit_channel_next(struct kit_endpoint *endpoint, struct kit_channel *channel);

/**
 * Ends a channel, so that its calls return `code` from now on. The first cause stands, and is logged when a
 * call first meets it. Use HCCL_E_REMOTE for an access that the peer refused, and else HCCL_E_NETWORK. At the
 * first two levels, a hook that moves data returns its error and does not call this. At the third, hold no
 * lock that kit_transport::halt takes.
 */
void kit_channel_fail(struct kit_channel *channel, int32_t code, const char *format, ...)
    __attribute__((format(printf, 3, 4), cold));

/** @name The third level
 * @{ */

/**
 * Calls kit_transport::poll until `done(argument)`: spinning, then yielding, then asleep. Hold no lock.
 * `done` is asked first, and never again once it is true, so it may take the room that it finds.
 * @return 0, or the channel's error. It fails if the peer is silent, or after #HCOMM_NIC_DEFAULT_TIMEOUT_S.
 */
int32_t kit_channel_wait(struct kit_channel *channel, bool (*done)(void *argument), void *argument);

/** Wakes kit_channel_wait(). Call it after the atomic store, or the unlock, that makes a `done` true. */
void kit_channel_wake(struct kit_channel *channel);

/** Something has come from the peer's software, so it is alive. */
void kit_channel_heard(struct kit_channel *channel);

/** Counts the peer's notify, and wakes its waiter. False, with nothing done, if there is no such index. */
bool kit_channel_notified(struct kit_channel *channel, uint32_t index);

/**
 * Whether the peer, which sent kit_op::remote_token, may have this range of ours with these ::kit_right bits.
 * Ask before each touch, and hold across both a lock that kit_transport::quiesce takes. After a refusal, tell
 * the peer and fail the channel.
 */
bool kit_channel_admits(struct kit_channel *channel, uint64_t token, uint64_t start, uint64_t bytes,
                        uint32_t rights);

/** Notes a token from the peer's kit_transport::show_tokens. Under that same lock. */
void kit_channel_shown(struct kit_channel *channel, uint64_t token);

/** Forgets one, from the peer's kit_transport::hide_token. Under that same lock. */
void kit_channel_hidden(struct kit_channel *channel, uint64_t token);

/** For kit_transport::post to keep with a transfer: it stands for the registrations that this end has now. */
uint64_t kit_channel_generation(struct kit_channel *channel);

/**
 * Whether one of those still covers this part of kit_op::local, with these ::kit_right bits. Ask as you would
 * kit_channel_admits(), before each touch, and fail the channel if none does.
 */
bool kit_channel_owns(struct kit_channel *channel, uint64_t generation, uint64_t start, uint64_t bytes,
                      uint32_t rights);

/**
 * kit_reduce() into this process's memory, apart from all other reductions there. False, with nothing
 * changed, while another process is reducing there. That one may have been stopped, so give up all locks
 * before the next try. The kit does not prompt that try: leave the descriptor ready.
 */
bool kit_reduce_exclusively(struct kit_channel *channel, void *dst, const void *src, uint64_t count,
                            HcommDataType type, HcommReduceOp op);

/** @} */

#ifdef __cplusplus
}
#endif

#endif
