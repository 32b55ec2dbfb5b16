/*
 * The frames of a stream, and what its sender offers its receiver.
 *
 *   0 type   1 flags   2 data type   3 operator   4 notify index (u32)   8 address (u64)   16 bytes (u64)
 *
 * Integers are big-endian. WRITE and ANSWER are followed by `bytes` of payload. Each READ gets one ANSWER,
 * in order, so a READ of 0 bytes is a fence. REFUSAL repeats the range that its sender would not touch.
 * GOODBYE ends the stream, with the number of WRITEs that were applied in `bytes`.
 */
#ifndef KIT_FRAME_H
#define KIT_FRAME_H

#include "kit_base.h"
#include "kit_stream.h"

enum kit_frame_type {
    KIT_FRAME_WRITE = 1,
    KIT_FRAME_READ,
    KIT_FRAME_ANSWER,
    KIT_FRAME_PING,
    KIT_FRAME_PONG,
    KIT_FRAME_REFUSAL,
    KIT_FRAME_GOODBYE,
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
};

static inline void kit_frame_encode(const struct kit_frame *frame, uint8_t *out)
{
    out[0] = frame->type;
    out[1] = frame->flags;
    out[2] = frame->data_type;
    out[3] = frame->reduce_op;
    kit_put32(out + 4, frame->notify_index);
    kit_put64(out + 8, frame->address);
    kit_put64(out + 16, frame->bytes);
}

static inline struct kit_frame kit_frame_decode(const uint8_t *in)
{
    return (struct kit_frame){
        in[0], in[1], in[2], in[3], kit_get32(in + 4), kit_get64(in + 8), kit_get64(in + 16)};
}

static inline struct kit_frame kit_frame_of_write(const struct kit_op *op)
{
    const int flags = (op->notify ? KIT_FRAME_NOTIFY : 0) | (op->reduce ? KIT_FRAME_REDUCE : 0);
    return (struct kit_frame){
        KIT_FRAME_WRITE, (uint8_t)flags, (uint8_t)op->data_type, (uint8_t)op->reduce_op, op->notify_index,
        op->remote,      op->bytes};
}

/* Both take the send lock, which comes after the receive lock. */
bool kit_stream_flush(struct kit_stream *stream); /* true if bytes left */
/* Queues one of the receiver's frames for the next flush. False if the peer has too many reads open. */
bool kit_stream_reply(struct kit_stream *stream, const struct kit_frame *frame, const uint8_t *payload);

#endif
