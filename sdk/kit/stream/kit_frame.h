/*
 * The frames of a stream, and what its sender offers its receiver.
 *
 *   0 type, flags (4 bits each)   1 data type, operator (4 bits each)   2 bytes (u48)   8 address (u64)
 *   16 notify index (u16)   18 token (u48)
 *
 * Integers are big-endian. WRITE and ANSWER are followed by `bytes` of payload. Each READ gets one ANSWER,
 * in order, so a READ of 0 bytes is a fence. REFUSAL repeats the range that its sender would not touch.
 * SHOW has only a token (kit_tokens.h), and HIDE takes one back. GOODBYE ends the stream, with the number of
 * WRITEs that were applied in `address`.
 */
#ifndef KIT_FRAME_H
#define KIT_FRAME_H

#include "kit_base.h"
#include "kit_stream_engine.h"

enum kit_frame_type {
    KIT_FRAME_WRITE = 1,
    KIT_FRAME_READ,
    KIT_FRAME_ANSWER,
    KIT_FRAME_PING,
    KIT_FRAME_PONG,
    KIT_FRAME_REFUSAL,
    KIT_FRAME_GOODBYE,
    KIT_FRAME_SHOW,
    KIT_FRAME_HIDE,
};

enum {
    KIT_FRAME_NOTIFY = 1,
    KIT_FRAME_REDUCE = 2,
};

struct kit_frame {
    uint8_t type;
    uint8_t flags;
    uint8_t data_type;
    uint8_t reduce_op;
    uint32_t notify_index;
    uint64_t address;
    uint64_t bytes;
    uint64_t token;
};

static inline void kit_frame_encode(const struct kit_frame *frame, uint8_t *out)
{
    const uint64_t kind =
        (uint64_t)(frame->type << 12 | frame->flags << 8 | frame->data_type << 4 | frame->reduce_op);

    kit_put64(out, kind << KIT_LENGTH_BITS | frame->bytes);
    kit_put64(out + 8, frame->address);
    kit_put64(out + 16, (uint64_t)frame->notify_index << KIT_TOKEN_BITS | frame->token);
}

static inline struct kit_frame kit_frame_decode(const uint8_t *in)
{
    const uint64_t first = kit_get64(in);
    const uint64_t last = kit_get64(in + 16);

    return (struct kit_frame){.type = (uint8_t)(first >> 60),
                              .flags = first >> 56 & 15,
                              .data_type = first >> 52 & 15,
                              .reduce_op = first >> 48 & 15,
                              .notify_index = (uint32_t)(last >> KIT_TOKEN_BITS),
                              .address = kit_get64(in + 8),
                              .bytes = first & ((UINT64_C(1) << KIT_LENGTH_BITS) - 1),
                              .token = last & KIT_TOKEN_MASK};
}

static inline struct kit_frame kit_frame_of_write(const struct kit_op *op)
{
    const int flags = (op->notify ? KIT_FRAME_NOTIFY : 0) | (op->reduce ? KIT_FRAME_REDUCE : 0);
    return (struct kit_frame){
        KIT_FRAME_WRITE, (uint8_t)flags, (uint8_t)op->data_type, (uint8_t)op->reduce_op, op->notify_index,
        op->remote,      op->bytes,      op->remote_token};
}

/* Both take the send lock, which comes after the receive lock. */
bool kit_stream_flush(struct kit_stream *stream); /* true if bytes left */
/* Queues one of the receiver's frames for the next flush. False if the peer has too many reads open. */
bool kit_stream_reply(struct kit_stream *stream, const struct kit_frame *frame, const uint8_t *payload);

/* Checked at every touch, since the owner may unregister in the middle of a transfer. */
static inline bool kit_warrant_holds(const struct kit_stream *stream, struct kit_warrant warrant,
                                     const uint8_t *address, uint64_t bytes, uint32_t need)
{
    return warrant.token != 0
               ? kit_peer_may_touch(&stream->channel, warrant.token, (uintptr_t)address, bytes, need)
               : kit_channel_still_owns(&stream->channel, warrant.newest_id, (uintptr_t)address, bytes, need);
}

#endif
