/*
 * The queue engine: the kit's data plane for any device with reliable, ordered queues that can write, read
 * and write with 32 bits of immediate data. A plugin supplies a driver, which only translates.
 *
 * The engine splits and stripes transfers, signals selectively, counts queue slots and the peer's receives
 * so that neither overflows, and stages reductions. docs/roce.md describes the protocol.
 */
#ifndef KIT_RDMA_H
#define KIT_RDMA_H

#include "kit_base.h"
#include "kit_channel.h"
#include "kit_lock.h"

enum {
    KIT_RDMA_MAX_QUEUES = 32,
    KIT_RDMA_MIN_DEPTH = 4,
    KIT_RDMA_MAX_DEPTH = 32768,
    KIT_RDMA_DOORBELL = 64,   /* most requests in one submit */
    KIT_RDMA_POLL_BATCH = 16, /* most completions in one poll */
    KIT_RDMA_STEPS = 64,      /* pieces of reductions in flight, each way */
    KIT_RDMA_WINDOW_BITS = 6,
    KIT_RDMA_WORD_BYTES = 9, /* the longest word on the socket */
    KIT_RDMA_DRIVER_BLOB_BYTES = 512,
};

/* The first rows of the plugin's option table. */
enum {
    KIT_RDMA_OPTION_QUEUE_DEPTH = KIT_COMMON_OPTION_COUNT,
    KIT_RDMA_OPTION_INLINE_BYTES,
    KIT_RDMA_OPTION_STAGE_KIB,
    KIT_RDMA_OPTION_COUNT
};
#define KIT_RDMA_OPTIONS(prefix)                                                                       \
    KIT_COMMON_OPTIONS(prefix),                                                                        \
        KIT_OPTION_INT(prefix "QUEUE_DEPTH", "256", KIT_RDMA_MIN_DEPTH, KIT_RDMA_MAX_DEPTH,            \
                       "Requests and receives per queue, if the descriptor sets none; capped by the "  \
                       "device."),                                                                     \
        KIT_OPTION_INT(prefix "INLINE_BYTES", "128", 0, 1024,                                          \
                       "Writes up to this size travel inside their request; capped by the device."),   \
        KIT_OPTION_INT(prefix "STAGE_KIB", "1024", 4, 1048576,                                         \
                       "Memory that a channel pins at its first read-reduce, and at the peer's first " \
                       "write-reduce.")

enum kit_rdma_flag {
    KIT_RDMA_READ = 1 << 0,    /* else a write */
    KIT_RDMA_MESSAGE = 1 << 1, /* a write that carries `message` and takes one of the peer's receives */
    KIT_RDMA_SIGNAL = 1 << 2,  /* yields a completion on success too */
    KIT_RDMA_INLINE = 1 << 3,
    KIT_RDMA_AFTER_READS = 1 << 4, /* starts only once the queue's earlier reads have finished */
};

struct kit_rdma_request {
    uint64_t id;
    uint8_t *local;
    uint64_t remote;
    uint64_t local_key; /* kit_region::key, as the driver set it */
    uint64_t remote_key;
    uint32_t bytes;
    uint32_t message;
    uint32_t flags;
};

struct kit_rdma_completion {
    uint64_t id;       /* the request's or the receive's */
    uint32_t message;  /* of a receive */
    int32_t error;     /* an HCCL code; if set, only `cause` means anything */
    const char *cause; /* static text */
};

enum kit_rdma_events {
    KIT_RDMA_NO_EVENTS,
    KIT_RDMA_MESSAGE_EVENTS, /* messages and errors */
    KIT_RDMA_ALL_EVENTS,
};

struct kit_rdma_channel;

struct kit_rdma_driver {
    /* The size of a write that only carries a message: 0, or 8 where empty transfers are not allowed. */
    uint32_t bare_bytes;

    /* These two return HCCL codes or a length, and log their own errors. The blob is the peer's: check it. */
    uint32_t (*describe)(struct kit_rdma_channel *channel, uint8_t blob[KIT_RDMA_DRIVER_BLOB_BYTES]);
    int32_t (*connect)(struct kit_rdma_channel *channel, const uint8_t *blob, uint32_t bytes);

    /* The rest are serialised by the engine, must not wait, and return 0 or an errno value. */
    int (*submit)(struct kit_rdma_channel *channel, uint32_t queue, const struct kit_rdma_request *requests,
                  uint32_t count);
    int (*receive)(struct kit_rdma_channel *channel, uint32_t queue, uint64_t id, uint32_t count);
    int (*poll)(struct kit_rdma_channel *channel, struct kit_rdma_completion done[KIT_RDMA_POLL_BATCH],
                uint32_t *count);
    /* Asks for one call of kit_rdma_on_event(). If NULL, the engine polls from a timer. */
    int (*request_event)(struct kit_rdma_channel *channel, enum kit_rdma_events events);
    /* Stops all transfers, in both directions, for good. */
    void (*halt)(struct kit_rdma_channel *channel);
};

/* Requests are numbered from 1 on each queue. */
struct kit_rdma_queue {
    uint64_t posted;
    uint64_t completed;
    uint64_t signalled;   /* the last request that yields a completion */
    uint64_t flushed;     /* the last read or message, whose completion vouches for the writes before it */
    uint64_t ordered;     /* the last ordered message, or its mark */
    uint64_t last_read;   /* of the caller's */
    uint64_t last_own;    /* the engine's last request of its own, */
    uint64_t last_caller; /* and the caller's last request before that */
    uint64_t drain_goal;  /* the last request that may carry the key of a region that is ending */
    uint64_t unsignalled_bytes;
    uint64_t awaited;        /* the request after `completed` at a check of the path, */
    uint64_t since_ns;       /* and when a check first found it so */
    uint32_t marks;          /* arrived, and not yet matched with a message on queue 0 */
    uint32_t spent_receives; /* not yet replaced */
};

/* The region of a recent small write, which stands until its table changes. */
struct kit_rdma_window {
    uint64_t start;
    uint64_t bytes;
    uint64_t key;
    uint32_t sequence;
};

/* A piece of a reduction. */
struct kit_rdma_step {
    uint64_t end; /* of its place in the stage */
    uint64_t request;
    uint8_t *local;
    uint64_t newest_id; /* of the endpoint, when it was posted */
    uint32_t bytes;
    uint8_t data_type;
    uint8_t reduce_op;
};

/* A ring of bytes. Positions only rise. */
struct kit_rdma_stage {
    struct kit_region region; /* of 0 bytes until it is needed */
    uint64_t head;
    uint64_t tail;
    uint64_t issued;
    uint64_t finished;
    struct kit_rdma_step steps[KIT_RDMA_STEPS];
};

/* The first member of the plugin's channel. */
struct kit_rdma_channel {
    struct kit_channel kit;

    /* Set by kit_rdma_open(). The plugin then fits them to its device, before kit_rdma_prepare(). */
    uint32_t queue_count;
    uint32_t depth; /* of each send and receive queue; completions need 2 * queue_count * depth entries */
    uint32_t inline_bytes;
    uint32_t max_transfer_bytes;
    uint32_t stripe_bytes;     /* the least share of a queue */
    struct kit_region control; /* a registered page, whose first 8 bytes anything may overwrite */

    /* The engine's own, under `lock`. */
    const struct kit_rdma_driver *driver;
    struct kit_lock lock;
    uint64_t fast_until; /* kit_rdma_write() may post on queue 0 up to this request */
    struct kit_rdma_window local[1 << KIT_RDMA_WINDOW_BITS];
    struct kit_rdma_window remote[1 << KIT_RDMA_WINDOW_BITS];
    struct kit_rdma_queue queues[KIT_RDMA_MAX_QUEUES];
    uint32_t width; /* queues from this one on have had no stripe since the last ordered message */
    uint32_t batch_count;
    uint32_t batch_queues; /* a bit for each queue but 0 that has requests in the batch */
    struct kit_rdma_request batch[KIT_RDMA_DOORBELL];
    struct kit_region peer_control;

    uint32_t peer_depth;
    uint32_t credits; /* the peer's free receives */
    uint32_t owed_credits;
    uint32_t owed_steps;
    uint32_t owed_kinds; /* a bit for each kind of message without a value */
    uint32_t *held;      /* a ring of `depth` messages that wait for their marks */
    uint32_t held_head;
    uint32_t held_count;
    uint64_t ordered_sent;
    uint64_t ordered_taken; /* of the peer's, which have had their effect */

    uint32_t stage_bytes;
    bool stage_asked;
    struct kit_rdma_stage push;  /* the peer's, for our write-reduces */
    struct kit_rdma_stage fetch; /* ours, for our read-reduces */
    struct kit_region inbox;     /* ours, for the peer's write-reduces */
    uint64_t inbox_steps;
    uint64_t push_low; /* bounds on the peer's memory that unfinished write-reduces change */
    uint64_t push_high;

    bool reduction_waits; /* for another process to finish with its destination */

    /* Regions that overlap: see kit_rdma_tokens.c. */
    uint64_t syncs_sent;
    uint64_t syncs_answered;
    uint64_t syncs_owed;
    bool draining;
    uint64_t patient_until_ns;
    _Atomic uint64_t listened_ns; /* when a caller last read the socket */
    uint32_t word_bytes;
    uint8_t word[KIT_RDMA_WORD_BYTES];

    uint32_t stalled; /* callers that wait for a completion */
    enum kit_rdma_events requested;
    uint64_t active_ns;
    uint64_t leave_ns; /* when to stop waiting for the last completions from a peer that has left, or 0 */
    char peer_cause[200];
    uint64_t peer_taken; /* its `ordered_taken`, if it said goodbye */
    bool peer_said_goodbye;
    bool running;
    bool halted;

    struct kit_timer service;
    _Atomic bool armed;
    _Atomic bool ping_wanted;
};

/*
 * For channel_init: open, create the queues so that they accept receives, then prepare. `depth` is the
 * descriptor's, where 0 and all-ones are unset. Only after a successful open, and once the queues are gone,
 * call close.
 */
int32_t kit_rdma_open(struct kit_rdma_channel *channel, const struct kit_rdma_driver *driver, uint32_t depth);
int32_t kit_rdma_fit(struct kit_rdma_channel *channel, uint64_t max_depth, uint64_t max_completions,
                     uint64_t max_transfer_bytes);
int32_t kit_rdma_prepare(struct kit_rdma_channel *channel);
void kit_rdma_close(struct kit_rdma_channel *channel);

/* Under the reactor's lock. Harmless for a channel that is not running. */
void kit_rdma_on_event(struct kit_rdma_channel *channel);
void kit_rdma_on_fault(struct kit_rdma_channel *channel, const char *cause);
/* The same, for every channel of the endpoint. */
void kit_rdma_on_device_fault(struct kit_endpoint *endpoint, const char *cause);
/* Reading the events behind `watch` gave `error`. Unless there merely were none, the device is gone. */
void kit_rdma_on_failed_read(struct kit_endpoint *endpoint, struct kit_watch *watch, int error);

/* Fails the endpoint's channels that have requests under way. Without the reactor's lock. */
void kit_rdma_fail_busy(struct kit_endpoint *endpoint, const char *cause);

/* The device would not end a registration, so it has to stop. Without the reactor's lock. */
void kit_rdma_on_stuck_region(struct kit_endpoint *endpoint, const struct kit_region *region, int error);

/* Logs a device call that failed with `error`, and the memlock limit if it may be why. Returns a code. */
int32_t kit_rdma_error(int error, const char *format, ...) __attribute__((format(printf, 2, 3), cold));

#define KIT_RDMA_DEVICE_FATAL "the device had a fatal error: see the kernel's log, and make a new endpoint"

uint32_t kit_rdma_random(void);

/* Has the reactor watch a device's event descriptor, made non-blocking. Without the reactor's lock. */
int32_t kit_rdma_watch(struct kit_endpoint *endpoint, struct kit_watch *watch);
void kit_rdma_unwatch(struct kit_endpoint *endpoint, struct kit_watch *watch);

typedef int32_t (*kit_rdma_write_slot)(void *ctx, void *dst, const void *src, uint64_t len);
typedef int32_t (*kit_rdma_write_on_thread_slot)(void *ctx, ThreadHandle thread, void *dst, const void *src,
                                                 uint64_t len);

/* kit_create_channel(), with the plugin's instances of kit_rdma_write() in the plain write slots. */
int32_t kit_rdma_create_channel(void *endpoint_ctx, const HcommChannelDesc *desc, void **ctx,
                                HcommNicChannelOps **ops, kit_rdma_write_slot write,
                                kit_rdma_write_on_thread_slot write_on_thread);

int32_t kit_rdma_offer(struct kit_channel *base, struct kit_offer *mine);
int32_t kit_rdma_accept(struct kit_channel *base, const struct kit_offer *theirs);
int32_t kit_rdma_start(struct kit_channel *base);
void kit_rdma_socket_ready(struct kit_channel *base, uint32_t events);
void kit_rdma_quiesce(struct kit_channel *base);
int32_t kit_rdma_settle_region(struct kit_endpoint *endpoint, const struct kit_region *region);
int32_t kit_rdma_show_tokens(struct kit_channel *base, const uint64_t *tokens, size_t count);
void kit_rdma_linger(struct kit_channel *base);
void kit_rdma_stop(struct kit_channel *base);
int32_t kit_rdma_post(struct kit_channel *base, const struct kit_op *op);
int32_t kit_rdma_fence(struct kit_channel *base);
bool kit_rdma_is_settled(struct kit_channel *base);
bool kit_rdma_poll(struct kit_channel *base);
void kit_rdma_arm(struct kit_channel *base, bool on);
void kit_rdma_ping(struct kit_channel *base);
void kit_rdma_give_up(struct kit_channel *base, int32_t code, const char *cause);

/* The members of struct kit_transport that the engine fills. */
#define KIT_RDMA_HOOKS                                                                                      \
    .wire_version = 2, .rendezvous = KIT_RENDEZVOUS_TCP, .channel_offer = kit_rdma_offer,                   \
    .channel_accept = kit_rdma_accept, .channel_start = kit_rdma_start,                                     \
    .socket_ready = kit_rdma_socket_ready, .channel_quiesce = kit_rdma_quiesce,                             \
    .channel_linger = kit_rdma_linger, .channel_stop = kit_rdma_stop, .post = kit_rdma_post,                \
    .fence = kit_rdma_fence, .is_settled = kit_rdma_is_settled, .poll = kit_rdma_poll, .arm = kit_rdma_arm, \
    .region_settle = kit_rdma_settle_region, .show_tokens = kit_rdma_show_tokens, .ping = kit_rdma_ping,    \
    .give_up = kit_rdma_give_up

#endif
