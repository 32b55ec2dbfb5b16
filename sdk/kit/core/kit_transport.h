/*
 * What a transport supplies to get all 32 slots and the strict contract from the kit.
 *
 * The kit checks every argument, keeps the regions, connects the two ends and runs the waits. The
 * transport embeds struct kit_endpoint and struct kit_channel as the first member of its own, and moves
 * bytes. Hooks return HCCL codes and log their own errors. All but `post`, `fence` and `poll` may be NULL.
 */
#ifndef KIT_TRANSPORT_H
#define KIT_TRANSPORT_H

#include "hcomm_nic_caps.h"
#include "kit_base.h"
#include "kit_tokens.h"

struct kit_channel;
struct kit_endpoint;

enum {
    KIT_DEFAULT_PORT = 60001,
    KIT_MAX_NOTIFY_NUM = 65536,
    KIT_OFFER_BLOB_BYTES = 1024,
};

/* The first rows of every transport's option table. `prefix` is like "HCOMM_NIC_SOCKET_". */
enum {
    KIT_OPTION_CONNECT_TIMEOUT,
    KIT_OPTION_PEER_TIMEOUT,
    KIT_COMMON_OPTION_COUNT
};
#define KIT_COMMON_OPTIONS(prefix)                                                         \
    KIT_OPTION_INT(prefix "CONNECT_TIMEOUT_MS", "120000", 1, 86400000,                     \
                   "How long a channel waits for its peer before its status is TIMEOUT."), \
        KIT_OPTION_INT(prefix "PEER_TIMEOUT_MS", "30000", 1, 86400000,                     \
                       "How long a peer may stay silent, while a call waits, before the channel fails.")

enum kit_rendezvous {
    KIT_RENDEZVOUS_TCP,   /* TCP on the endpoint's address */
    KIT_RENDEZVOUS_LOCAL, /* a Unix socket of this user, named by address and port; it leaves no file */
};

enum kit_op_kind {
    KIT_OP_WRITE,
    KIT_OP_READ
};

/* A checked transfer. One of 0 bytes is a bare notify, and has no keys. */
struct kit_op {
    uint8_t *local;
    uint64_t remote;
    uint64_t bytes;
    uint64_t local_key; /* these four are of the regions that hold the two ranges */
    uint64_t remote_key;
    uint64_t remote_token;
    void *remote_aux;
    uint32_t stamp; /* they are current while kit_channel_stamp() gives this */
    enum kit_op_kind kind;
    uint32_t notify_index;
    HcommDataType data_type;
    HcommReduceOp reduce_op;
    bool reduce;
    bool notify;
    bool more; /* another transfer of the same batch follows at once, so the doorbell can wait */
};

/* What one end of a channel tells the other, in a fixed byte order. */
struct kit_offer {
    uint8_t blob[KIT_OFFER_BLOB_BYTES];
    uint32_t blob_bytes;
    int fd; /* -1, or with KIT_RENDEZVOUS_LOCAL a descriptor to pass. The kit closes it, at both ends. */
};

struct kit_transport {
    const char *name;
    const char *option_prefix;
    const HcommNicOptionInfo *options;
    uint32_t option_count;
    uint16_t wire_version; /* ends that differ refuse each other */
    enum kit_rendezvous rendezvous;
    size_t endpoint_bytes; /* of the transport's own structures, which start zeroed */
    size_t channel_bytes;

    /* Where the handshake finds an endpoint, if not at its own IP address or EID. */
    int32_t (*rendezvous_address)(const CommAddr *comm, struct kit_address *address);

    /* Without the reactor's lock. A fini runs only if its init succeeded. */
    int32_t (*endpoint_init)(struct kit_endpoint *endpoint);
    void (*endpoint_fini)(struct kit_endpoint *endpoint);
    int32_t (*region_register)(struct kit_endpoint *endpoint, struct kit_region *region); /* key, aux, blob */
    void (*region_unregister)(struct kit_endpoint *endpoint, struct kit_region *region);
    /* No new transfer can use the region. Waits out the others; on failure the caller may try again. */
    int32_t (*region_settle)(struct kit_endpoint *endpoint, const struct kit_region *region);
    int32_t (*channel_init)(struct kit_channel *channel, const HcommChannelDesc *desc);
    void (*channel_linger)(struct kit_channel *channel);    /* at destroy, if READY: a bounded last flush */
    int32_t (*channel_settle)(struct kit_channel *channel); /* after channel_stop: likewise, for a channel */
    void (*channel_fini)(struct kit_channel *channel);

    /* Under the reactor's lock, so they must not wait. Blobs come from the peer: check them. */
    int32_t (*region_import)(struct kit_endpoint *endpoint, struct kit_region *region); /* key, aux */
    void (*region_unimport)(struct kit_endpoint *endpoint, struct kit_region *region);
    /* The server offers and then accepts; the client accepts and then offers. */
    int32_t (*channel_offer)(struct kit_channel *channel, struct kit_offer *mine);
    int32_t (*channel_accept)(struct kit_channel *channel, const struct kit_offer *theirs);
    /* Both ends have accepted, and the peer may already be sending. READY follows. */
    int32_t (*channel_start)(struct kit_channel *channel);
    /* The handshake's socket, channel->socket.fd, is ready. If NULL, that means the peer has gone. */
    void (*socket_ready)(struct kit_channel *channel, uint32_t events);
    /* A region has left its table. Return once no thread of this channel can still be using it. */
    void (*channel_quiesce)(struct kit_channel *channel);
    /* At destroy, before channel_fini: remove the transport's own watches and timers. */
    void (*channel_stop)(struct kit_channel *channel);

    /* The data plane: any number of threads at once, with no lock of the kit held. */
    int32_t (*post)(struct kit_channel *channel, const struct kit_op *op); /* waits for room; never AGAIN */
    int32_t (*fence)(struct kit_channel *channel);
    /* Gets the tokens of overlapping regions to the peer's kit_channel_take_token(), before later posts. */
    int32_t (*show_tokens)(struct kit_channel *channel, const uint64_t *tokens, size_t count);
    /* On a failed channel: the peer destroyed its end having taken all that was posted, so a fence succeeds.
     */
    bool (*is_settled)(struct kit_channel *channel);
    /* One round of progress, which also sends what is held. True if anything moved. Must not wait. */
    bool (*poll)(struct kit_channel *channel);
    /* Whether arrivals should wake the reactor. On at start; off while callers poll. Calls are serialised. */
    void (*arm)(struct kit_channel *channel, bool on);
    /* Ask for a sign of life, and call kit_channel_heard() on any. If NULL, silence is never a failure. */
    void (*ping)(struct kit_channel *channel);
    /* A deadline has passed: call kit_channel_fail(), and let go of the callers' buffers. May be NULL. */
    void (*give_up)(struct kit_channel *channel, int32_t code, const char *cause);
};

/* The bodies of HcommNicPluginCreateEndpoint and HcommNicPluginCreateChannel. */
int32_t kit_create_endpoint(const struct kit_transport *transport, const EndpointDesc *desc, void **ctx,
                            HcommNicEndpointOps **ops);
int32_t kit_create_channel(void *endpoint_ctx, const HcommChannelDesc *given, void **ctx,
                           HcommNicChannelOps **ops);

#endif
