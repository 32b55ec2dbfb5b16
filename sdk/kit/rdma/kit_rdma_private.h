/* The queue engine behind kit_rdma.h: docs/roce.md has its protocol. Unless noted, hold the channel's lock.
 */
#ifndef KIT_RDMA_PRIVATE_H
#define KIT_RDMA_PRIVATE_H

#include "kit_channel.h"
#include "kit_lock.h"
#include "kit_rdma.h"

enum {
    KIT_RDMA_OPTION_QUEUE_DEPTH = KIT_COMMON_OPTION_COUNT,
    KIT_RDMA_OPTION_INLINE_BYTES,
    KIT_RDMA_OPTION_STAGE_KIB,
    KIT_RDMA_OPTION_COUNT
};

enum {
    KIT_RDMA_STEPS = 64, /* pieces of reductions in flight, each way */
    KIT_RDMA_WINDOW_BITS = 6,
    KIT_RDMA_WORD_BYTES = 9,        /* the longest word on the socket */
    KIT_RDMA_UNTOUCHABLE = 1 << 30, /* a request's flag, until it is queued: its data is in device memory */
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

struct kit_rdma_channel {
    struct kit_rdma_shape shape;
    struct kit_region control; /* a registered page, whose first 8 bytes anything may overwrite */

    /* All that follows is under `lock`. */
    int (*write_inline)(struct kit_channel *, uint64_t, uint64_t, const void *, uint32_t, uint64_t);
    const struct kit_rdma_driver *driver;
    struct kit_lock lock;
    uint64_t fast_until; /* a small write may take the short path on queue 0 up to this request */
    struct kit_rdma_window local[1 << KIT_RDMA_WINDOW_BITS];
    struct kit_rdma_window remote[1 << KIT_RDMA_WINDOW_BITS];
    struct kit_rdma_queue queues[KIT_RDMA_MAX_QUEUES];
    uint32_t width; /* queues from this one on have had no stripe since the last ordered message */
    uint32_t batch_count;
    uint32_t batch_queues; /* a bit for each queue but 0 that has requests in the batch */
    struct kit_rdma_request batch[KIT_RDMA_DOORBELL];
    struct kit_rdma_request *backlog; /* a ring of `places` requests that the driver could not take yet */
    uint32_t backlog_head;
    uint32_t backlog_count;
    uint32_t places; /* in all the queues that were opened */
    bool *finished;  /* for each of those, with KIT_RDMA_ANY_ORDER: its request completed out of turn */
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
    bool lacks_events; /* so a timer polls */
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

    struct kit_channel_state kit;
};

/* A message is kind << 28 | (width - 1) << 16 | value. */
enum kit_rdma_kind {
    /* Ordered: each takes effect after those before it, and after a MARK on queues 1 to width - 1. */
    KIT_RDMA_NOTIFY = 1, /* the value is the index */
    KIT_RDMA_STEP,       /* a piece of a write-reduce is in the stage, and its order in the control page */
    KIT_RDMA_MARK,
    /* The engine's own, on queue 0. */
    KIT_RDMA_CREDIT,  /* so many receives have been replaced */
    KIT_RDMA_REDUCED, /* so many steps have been applied */
    KIT_RDMA_STAGE_WANTED,
    KIT_RDMA_STAGE_READY, /* its description is in the control page */
};

enum {
    KIT_RDMA_KIND_SHIFT = 28,
    KIT_RDMA_WIDTH_SHIFT = 16,
    KIT_RDMA_WIDTH_MASK = 0xfff,
    KIT_RDMA_VALUE_MASK = 0xffff,

    /* An id is request << 8 | flags | queue. */
    KIT_RDMA_ID_SHIFT = 8,
    KIT_RDMA_ID_RECEIVE = 1 << 7,
    KIT_RDMA_ID_OWN = 1 << 6,
    KIT_RDMA_ID_QUEUE_MASK = KIT_RDMA_MAX_QUEUES - 1,

    KIT_RDMA_REGION_WIRE_BYTES = 18 + KIT_REGION_BLOB_BYTES,
    KIT_RDMA_ORDER_BYTES = 24,
    KIT_RDMA_MIN_TRANSFER_BYTES = 128,
};

/* What the ends say on the handshake's socket. From SHOW on, a word is followed by a 64-bit value. */
enum kit_rdma_word {
    KIT_RDMA_PING = 1,
    KIT_RDMA_PONG,
    KIT_RDMA_SHOW,   /* I hold the region with this token, and it overlaps another */
    KIT_RDMA_GONE,   /* my region with this token has ended */
    KIT_RDMA_SYNC,   /* answer once you have acted on what I said before */
    KIT_RDMA_SYNCED, /* that, for so many of them */
};

/* Both ends have one. The peer writes the `in` half from its `out` half. */
struct kit_rdma_control {
    uint8_t scratch[8];
    uint8_t zero[8];
    uint8_t stage_in[KIT_RDMA_REGION_WIRE_BYTES];
    uint8_t stage_out[KIT_RDMA_REGION_WIRE_BYTES];
    uint8_t orders_in[KIT_RDMA_STEPS][KIT_RDMA_ORDER_BYTES];
    uint8_t orders_out[KIT_RDMA_STEPS][KIT_RDMA_ORDER_BYTES];
};

_Static_assert(KIT_RDMA_RECEIVE_ID(0) == KIT_RDMA_ID_RECEIVE, "drivers know this bit");

typedef bool (*kit_rdma_condition)(const struct kit_rdma_channel *channel, const void *argument);

static inline struct kit_rdma_channel *kit_rdma_of(struct kit_channel *face)
{
    return KIT_CONTAINER(face, struct kit_rdma_channel, kit.face);
}

static inline struct kit_rdma_control *kit_rdma_control_of(const struct kit_rdma_channel *channel)
{
    return (struct kit_rdma_control *)(uintptr_t)channel->control.start;
}

static inline uint32_t kit_rdma_room(const struct kit_rdma_channel *channel, uint32_t queue)
{
    return channel->shape.depth -
           (uint32_t)(channel->queues[queue].posted - channel->queues[queue].completed);
}

/* The caller's last request on a queue. */
static inline uint64_t kit_rdma_last_of_caller(const struct kit_rdma_queue *queue)
{
    return queue->last_own == queue->posted ? queue->last_caller : queue->posted;
}

static inline uint32_t kit_rdma_source_flags(const struct kit_op *write)
{
    return (write->local_rights & KIT_MAY_TOUCH) != 0 ? 0 : KIT_RDMA_UNTOUCHABLE;
}

static inline uint64_t kit_rdma_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* kit_rdma_device.c: for kit_plugin::rdma. */
extern const struct kit_transport kit_rdma_transport;
const char *kit_rdma_problem(const struct kit_rdma_driver *driver);

/* Its hooks, which take the lock by themselves. */
int32_t kit_rdma_open(struct kit_channel_state *state, const HcommChannelDesc *desc);
void kit_rdma_close(struct kit_channel_state *state);
int32_t kit_rdma_offer(struct kit_channel *face, struct kit_blob *mine);
int32_t kit_rdma_accept(struct kit_channel *face, const struct kit_blob *theirs);
int32_t kit_rdma_start(struct kit_channel *face);
void kit_rdma_socket_ready(struct kit_channel *face, uint32_t events);
int32_t kit_rdma_post(struct kit_channel *face, const struct kit_op *op);
int32_t kit_rdma_fence(struct kit_channel *face);
bool kit_rdma_poll(struct kit_channel *face);
void kit_rdma_arm(struct kit_channel *face, bool on);
void kit_rdma_ping(struct kit_channel *face);
int32_t kit_rdma_show_tokens(struct kit_channel *face, const uint64_t *tokens, size_t count);
void kit_rdma_quiesce(struct kit_channel *face, const struct kit_region *region);
int32_t kit_rdma_settle_region(struct kit_endpoint_state *endpoint, const struct kit_region *region);
void kit_rdma_outlast_transfers(struct kit_endpoint_state *endpoint);
void kit_rdma_on_fault(struct kit_channel *face, int32_t code, const char *cause);
bool kit_rdma_is_settled(struct kit_channel *face);
bool kit_rdma_is_busy(struct kit_channel *face);
void kit_rdma_linger(struct kit_channel *face);
void kit_rdma_stop(struct kit_channel *face);
void kit_rdma_shorten_slots(const struct kit_plugin *plugin, HcommNicChannelOps *ops);

/* kit_rdma_queue.c */
void kit_rdma_enqueue(struct kit_rdma_channel *channel, uint32_t index, struct kit_rdma_request request);
void kit_rdma_ring(struct kit_rdma_channel *channel);
void kit_rdma_submit_backlog(struct kit_rdma_channel *channel);
void kit_rdma_complete(struct kit_rdma_channel *channel, uint64_t id);
int kit_rdma_post_receives(struct kit_rdma_channel *channel, uint32_t index, uint32_t count); /* 0 or errno */
uint64_t kit_rdma_fast_limit(const struct kit_rdma_channel *channel);

/* kit_rdma_failure.c */
void kit_rdma_fail(struct kit_rdma_channel *channel, int32_t code, const char *format, ...)
    __attribute__((format(printf, 3, 4), cold));
void kit_rdma_fail_call(struct kit_rdma_channel *channel, int error, const char *action)
    __attribute__((cold));
void kit_rdma_fail_departed(struct kit_rdma_channel *channel);
void kit_rdma_halt(struct kit_rdma_channel *channel);
bool kit_rdma_say(const struct kit_rdma_channel *channel, const void *words, size_t bytes);
void kit_rdma_say_goodbye(struct kit_rdma_channel *channel);
/* With no completion waiting: pings the peer's software, and checks the path of each queue. */
void kit_rdma_check_life(struct kit_rdma_channel *channel);

/* kit_rdma_tokens.c */
void kit_rdma_on_word(struct kit_rdma_channel *channel, enum kit_rdma_word word, uint64_t value);
void kit_rdma_advance_drain(struct kit_rdma_channel *channel);
void kit_rdma_catch_up(struct kit_rdma_channel *channel); /* with no lock held */

/* kit_rdma_channel.c */
int32_t kit_rdma_pin(struct kit_rdma_channel *channel, struct kit_region *region, uint64_t bytes);
void kit_rdma_encode_region(uint8_t *wire, const struct kit_region *region);
int32_t kit_rdma_import(struct kit_rdma_channel *channel, struct kit_region *region, const uint8_t *wire,
                        uint64_t least_bytes);

/* kit_rdma_send.c */
struct kit_rdma_request kit_rdma_control_write(const struct kit_rdma_channel *channel, size_t to, size_t from,
                                               uint32_t bytes);
/* Replaces the keys if a region has changed since they were found. False if the channel has failed. */
bool kit_rdma_renew_keys(struct kit_rdma_channel *channel, struct kit_op *op);
bool kit_rdma_can_order(const struct kit_rdma_channel *channel, uint32_t requests);
void kit_rdma_send_ordered(struct kit_rdma_channel *channel, struct kit_rdma_request request,
                           enum kit_rdma_kind kind, uint32_t value);
void kit_rdma_send_flush(struct kit_rdma_channel *channel, uint32_t index);
/* A flush that is not the caller's, and so holds up no fence. */
void kit_rdma_send_probe(struct kit_rdma_channel *channel, uint32_t index);
void kit_rdma_send_owed(struct kit_rdma_channel *channel);
bool kit_rdma_peer_took_all(const struct kit_rdma_channel *channel);
/* These two give up the lock, and return what the caller is told. */
int32_t kit_rdma_finish_call(struct kit_rdma_channel *channel, bool succeeded);
int32_t kit_rdma_ring_and_finish(struct kit_rdma_channel *channel);

/* kit_rdma_progress.c */
bool kit_rdma_progress(struct kit_rdma_channel *channel);
void kit_rdma_unlock(struct kit_rdma_channel *channel);
void kit_rdma_on_timer(struct kit_timer *timer);
/* Gives up the lock while it waits. False if the channel has failed. */
bool kit_rdma_wait(struct kit_rdma_channel *channel, kit_rdma_condition holds, const void *argument);

/* kit_rdma_reduce.c */
bool kit_rdma_push(struct kit_rdma_channel *channel, struct kit_op *op);
bool kit_rdma_fetch(struct kit_rdma_channel *channel, struct kit_op *op);
bool kit_rdma_follow_pushes(struct kit_rdma_channel *channel, const struct kit_op *op);
void kit_rdma_on_fetched(struct kit_rdma_channel *channel);
bool kit_rdma_on_step(struct kit_rdma_channel *channel); /* false: it has to wait */
void kit_rdma_on_reduced(struct kit_rdma_channel *channel, uint32_t steps);
void kit_rdma_on_stage_wanted(struct kit_rdma_channel *channel);
void kit_rdma_on_stage_ready(struct kit_rdma_channel *channel);

#endif
