/* The part of a channel that every transport shares: its state, its waits and the watch on its peer. */
#ifndef KIT_CHANNEL_H
#define KIT_CHANNEL_H

#include "kit_base.h"
#include "kit_endpoint.h"
#include "kit_notify.h"

/* A held write, or an arrival that nobody polls for, waits no longer than this. */
#define KIT_TICK_NS (900 * KIT_NS_PER_US)

struct kit_handshake;
struct kit_peer;

struct kit_channel_state {
    const struct kit_transport *transport;
    struct kit_endpoint_state *endpoint;
    const struct kit_regions *remote_regions; /* the peer's, offered or imported; set before accept */
    _Atomic int32_t error;                    /* 0 while READY; else what calls return */
    _Atomic int32_t status;
    uint32_t notify_num;
    uint32_t peer_notify_num; /* known before offer and accept */
    bool peer_swaps_bytes;    /* its byte order differs, so reduce is refused */
    /* On the heap. channel_init may point `posted` and `bell` at memory of its own. */
    struct kit_notify notify;
    struct kit_address peer_address;
    char label[272]; /* for log lines */

    _Atomic uint64_t overlaps_shown; /* the last of kit_peer::newest_overlap that the peer has been shown */
    struct kit_shown shown;          /* by the peer */
    _Atomic bool caller_driven;
    _Atomic bool caller_seen;
    _Atomic uint32_t waiters;
    _Atomic uint64_t asked_ns; /* when the unanswered ping left, or 0 */
    _Atomic uint64_t answered_ns;
    _Atomic bool cause_logged;
    _Atomic bool tick_set;
    _Atomic bool ready_unseen; /* getStatus has yet to report READY */
    pthread_mutex_t state_lock;
    char cause[256];
    struct kit_timer tick;
    struct kit_timer farewell; /* the last look at a channel whose peer has closed the socket */
    struct kit_list node;
    struct kit_handshake *handshake;
    struct kit_listener *listener;
    struct kit_peer *peer;
    struct kit_region **offered; /* the peer's regions that this channel holds */
    size_t offered_count;
    _Atomic uint64_t *counters;
    struct kit_bell own_bell;
    bool initialised;    /* channel_init has been called */
    bool engaged;        /* and so has the engine's open */
    bool started;        /* both succeeded */
    _Atomic bool opened; /* it has been READY */

    _Alignas(64) struct kit_channel face; /* last, as the plugin's own channel goes on from it */
};

static inline struct kit_channel_state *kit_channel_state_of(struct kit_channel *face)
{
    return KIT_CONTAINER(face, struct kit_channel_state, face);
}

/*
 * The half of kit_channel_fail() that takes no lock of a transport. It fails the channel and wakes its
 * waiters. The first cause stands. It is logged when a call first returns `code`, since a peer that leaves
 * after its work is done is no error. Any thread.
 */
void kit_channel_mark_failed(struct kit_channel_state *channel, int32_t code, const char *format, ...)
    __attribute__((format(printf, 3, 4), cold));

/* What a call should return now: 0 while READY. Logs the cause once. */
int32_t kit_channel_result(struct kit_channel_state *channel);

/*
 * Drives `poll` until `done` holds: spinning, then yielding, then asleep with the reactor armed. Whoever
 * makes `done` true calls kit_channel_ring_bell(). Returns 0, the channel's error, or TIMEOUT (not logged).
 * A limit of 0 polls once. Hold no lock. `done` may have an effect when it returns true.
 */
int32_t kit_channel_wait_for(struct kit_channel_state *channel, bool (*done)(void *), void *argument,
                             uint64_t limit_ns);

/* The same, for a transport's own waits: the limit is the default one, and passing it fails the channel. */
int32_t kit_channel_await(struct kit_channel_state *channel, bool (*done)(void *), void *argument);

/* The same, for `linger`. It is brief, and briefer still after another channel's has run out. */
void kit_channel_linger(struct kit_channel_state *channel, bool (*done)(void *), void *argument);

/* Has the reactor call `poll` within KIT_TICK_NS, for a write that is being held. Any thread. */
void kit_channel_poll_soon(struct kit_channel_state *channel);

/* Changes whenever a region of either end does. */
static inline uint32_t kit_channel_stamp(const struct kit_channel_state *channel)
{
    return atomic_load_explicit(&channel->endpoint->regions.sequence, memory_order_acquire) +
           atomic_load_explicit(&channel->remote_regions->sequence, memory_order_acquire);
}

/* Finds the regions of a transfer again, as one of them may have ended. Logs its errors. Any thread. */
int32_t kit_channel_resolve(const struct kit_channel_state *channel, struct kit_op *op);

/*
 * The target's part; hold a lock that `quiesce` takes. The first notes a token that the peer has shown,
 * and is false if it opens nothing. The second is the rare half of kit_peer_may_touch().
 */
bool kit_channel_take_token(struct kit_channel_state *channel, uint64_t token);
bool kit_channel_was_shown(const struct kit_channel_state *channel, uint64_t start, uint64_t bytes,
                           uint32_t need, struct kit_found *found);

/* Whether the peer, which gave `token`, may touch this range of ours. */
static inline bool kit_peer_may_touch(const struct kit_channel_state *channel, uint64_t token, uint64_t start,
                                      uint64_t bytes, uint32_t need)
{
    const struct kit_region *region = kit_tokens_find(&channel->endpoint->tokens, token);

    if (region != NULL && (region->rights & need) == need && start - region->start <= region->bytes &&
        bytes <= region->bytes - (start - region->start))
        return true;
    struct kit_found shown;
    return kit_channel_was_shown(channel, start, bytes, need, &shown);
}

/* Whether a registration that our own transfer began with, when `newest_id` was the endpoint's, is left. */
static inline bool kit_channel_still_owns(const struct kit_channel_state *channel, uint64_t newest_id,
                                          uint64_t start, uint64_t bytes, uint32_t need)
{
    struct kit_found found;
    return kit_regions_search(&channel->endpoint->regions, start, bytes, need, newest_id, &found);
}

/* Under the reactor's lock. One of the peer's regions has ended: transfers must use those that overlap it. */
void kit_channel_forget(struct kit_channel_state *channel, uint64_t token);

static inline void kit_channel_ring_bell(struct kit_channel_state *channel)
{
    kit_bell_ring(channel->notify.bell);
}

static inline void kit_channel_note_life(struct kit_channel_state *channel)
{
    if (atomic_load_explicit(&channel->asked_ns, memory_order_relaxed) != 0) {
        atomic_store_explicit(&channel->answered_ns, kit_now_ns(), memory_order_relaxed);
        atomic_store_explicit(&channel->asked_ns, 0, memory_order_relaxed);
    }
}

/* The kit's slots, whose context is the channel's face. */
extern const HcommNicChannelOps kit_channel_ops;

#endif
