/* The engine behind kit_stream.h. The built-in transport and the simulator also use its parts. */
#ifndef KIT_STREAM_ENGINE_H
#define KIT_STREAM_ENGINE_H

#include "kit_channel.h"
#include "kit_lock.h"
#include "kit_stream.h"

enum {
    KIT_FRAME_BYTES = 24,
    KIT_STREAM_REQUESTS = 256, /* reads and fences in flight, each way */
};

/* Why a transfer may touch this process's memory. A peer's has a token; one of ours has the other. */
struct kit_warrant {
    uint64_t token;
    uint64_t newest_id; /* of the endpoint, when the transfer was posted */
};

/* Copied bytes, then a payload that stays in the user's memory. */
struct kit_segment {
    size_t copied_bytes;
    const uint8_t *payload;
    uint64_t payload_bytes;
    struct kit_warrant warrant;
    uint32_t answers; /* replies among these bytes */
};

/* Where arriving payload goes. */
struct kit_sink {
    uint8_t *address;
    uint64_t bytes;
    struct kit_warrant warrant;
    HcommDataType data_type;
    HcommReduceOp reduce_op;
    bool reduce;
};

struct kit_sender {
    struct kit_lock lock;
    _Atomic bool pending; /* something is queued */
    _Atomic bool full;    /* callers must wait before they queue more */
    _Atomic uint64_t issued;
    bool blocked;
    bool broken; /* nothing more can be sent; the receiver reports why, after what had arrived */
    bool urgent; /* what is queued includes a notify or a read */
    _Atomic uint64_t writes;
    _Atomic uint64_t writes_fenced; /* those that the last request follows */
    _Atomic uint64_t last_read;     /* `issued`, after the last request that is not a mere fence */
    uint32_t answers;
    uint64_t queued_bytes;
    uint8_t *buffer;
    size_t buffer_head, buffer_tail, buffer_capacity;
    struct kit_segment *segments;
    size_t segment_head, segment_tail, segment_capacity;
};

struct kit_receiver {
    struct kit_lock lock;
    _Atomic uint64_t answered;
    _Atomic uint64_t writes_applied;
    _Atomic uint64_t farewell; /* after a GOODBYE, one more than the count in it */
    bool closed;
    struct kit_sink sink; /* what is left of the frame's payload */
    bool is_answer;
    bool notify;
    uint32_t notify_index;
    const uint8_t *unread; /* what is left of the carrier's bytes, while a reduction waits for its turn */
    size_t unread_bytes;
    size_t partial_bytes; /* of a header, a flag, or an element to reduce */
    uint8_t partial[KIT_FRAME_BYTES];
};

struct kit_stream {
    const struct kit_carrier *carrier;
    struct kit_sink *requests; /* a ring, from `answered` to `issued` */
    _Alignas(64) struct kit_sender tx;
    _Alignas(64) struct kit_receiver rx;
    struct kit_channel_state channel;
};

static inline struct kit_stream *kit_stream_of(struct kit_channel *face)
{
    return KIT_CONTAINER(face, struct kit_stream, channel.face);
}

/* For kit_plugin::channel_bytes, of a channel that starts with a whole struct kit_stream. */
#define KIT_STREAM_CHANNEL_BYTES(type) (sizeof(type) - offsetof(struct kit_stream, channel.face))

/* Under the send lock, for each WRITE frame. */
static inline void kit_stream_count_write(struct kit_sender *tx)
{
    atomic_store_explicit(&tx->writes, atomic_load_explicit(&tx->writes, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

/* Whether the peer has confirmed every transfer so far. Pings and replies may still be on their way. Any
 * thread. */
static inline bool kit_stream_is_confirmed(const struct kit_stream *stream)
{
    /* In this order: a request is counted before the writes that it follows. */
    if (stream->tx.writes_fenced != stream->tx.writes)
        return false;
    const uint64_t issued = stream->tx.issued;
    return stream->rx.answered >= issued;
}

int32_t kit_stream_init(struct kit_stream *stream, const struct kit_carrier *carrier);
void kit_stream_fini(struct kit_channel_state *channel);
int32_t kit_stream_post(struct kit_channel *face, const struct kit_op *op);
int32_t kit_stream_fence(struct kit_channel *face);
int32_t kit_stream_show_tokens(struct kit_channel *face, const uint64_t *tokens, size_t count);
void kit_stream_hide_token(struct kit_channel *face, uint64_t token);
bool kit_stream_is_settled(struct kit_channel *face);
bool kit_stream_poll(struct kit_channel *face);
void kit_stream_ping(struct kit_channel *face);
void kit_stream_halt(struct kit_channel *face, int32_t code, const char *cause);
void kit_stream_quiesce(struct kit_channel *face, const struct kit_region *region);
void kit_stream_linger(struct kit_channel *face);

/* The hooks that no carrier has reason to change, for the start of its kit_transport. */
#define KIT_STREAM_HOOKS                                                                                 \
    .quiesce = kit_stream_quiesce, .fence = kit_stream_fence, .is_settled = kit_stream_is_settled,       \
    .show_tokens = kit_stream_show_tokens, .hide_token = kit_stream_hide_token, .ping = kit_stream_ping, \
    .halt = kit_stream_halt
#define KIT_STREAM_STATE_BYTES offsetof(struct kit_stream, channel)

/* kit_stream_carrier.c: for kit_plugin::stream. */
struct kit_transport kit_carrier_transport(const struct kit_carrier *carrier);
const char *kit_carrier_problem(const struct kit_plugin *plugin);

#endif
