/* What the engine's files share. Unless noted, the caller holds the channel's lock. */
#ifndef KIT_RDMA_PRIVATE_H
#define KIT_RDMA_PRIVATE_H

#include "kit_rdma.h"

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

typedef bool (*kit_rdma_condition)(const struct kit_rdma_channel *channel, const void *argument);

static inline struct kit_rdma_channel *kit_rdma_of(struct kit_channel *base)
{
    return KIT_CONTAINER(base, struct kit_rdma_channel, kit);
}

static inline struct kit_rdma_control *kit_rdma_control_of(const struct kit_rdma_channel *channel)
{
    return (struct kit_rdma_control *)(uintptr_t)channel->control.start;
}

static inline uint32_t kit_rdma_room(const struct kit_rdma_channel *channel, uint32_t queue)
{
    return channel->depth - (uint32_t)(channel->queues[queue].posted - channel->queues[queue].completed);
}

/* The caller's last request on a queue. */
static inline uint64_t kit_rdma_last_of_caller(const struct kit_rdma_queue *queue)
{
    return queue->last_own == queue->posted ? queue->last_caller : queue->posted;
}

static inline uint64_t kit_rdma_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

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
void kit_rdma_enqueue(struct kit_rdma_channel *channel, uint32_t index, struct kit_rdma_request request);
void kit_rdma_ring(struct kit_rdma_channel *channel);
bool kit_rdma_can_order(const struct kit_rdma_channel *channel, uint32_t requests);
void kit_rdma_send_ordered(struct kit_rdma_channel *channel, struct kit_rdma_request request,
                           enum kit_rdma_kind kind, uint32_t value);
void kit_rdma_send_flush(struct kit_rdma_channel *channel, uint32_t index);
/* A flush that is not the caller's, and so holds up no fence. */
void kit_rdma_send_probe(struct kit_rdma_channel *channel, uint32_t index);
void kit_rdma_send_owed(struct kit_rdma_channel *channel);
bool kit_rdma_peer_took_all(const struct kit_rdma_channel *channel);
uint64_t kit_rdma_fast_limit(const struct kit_rdma_channel *channel);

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
