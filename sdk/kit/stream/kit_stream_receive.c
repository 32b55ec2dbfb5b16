/* A stream's receiving side. It never waits for the sending side, so two busy ends cannot deadlock. */
#include <errno.h>
#include <inttypes.h>

#include "kit_base.h"
#include "kit_dma.h"
#include "kit_frame.h"
#include "kit_reduce.h"

enum {
    IN_PLACE_BYTES = 8 << 10, /* a payload with this much left skips the carrier's buffer */
    RECEIVE_BYTES = 4 << 20,
};
#define SERVE_NS (500 * KIT_NS_PER_US)
#define STALL_NS (20 * KIT_NS_PER_US)

static void violation(struct kit_stream *stream, const char *what)
{
    stream->rx.closed = true;
    kit_channel_mark_failed(&stream->channel, HCCL_E_REMOTE, "the peer broke the protocol: %s", what);
}

static bool may_touch(struct kit_stream *stream, const struct kit_sink *sink, uint32_t need)
{
    const uint64_t address = (uintptr_t)sink->address;

    if (sink->bytes == 0 || kit_warrant_holds(stream, sink->warrant, sink->address, sink->bytes, need))
        return true;
    stream->rx.closed = true;
    kit_stream_reply(stream,
                     &(struct kit_frame){.type = KIT_FRAME_REFUSAL, .address = address, .bytes = sink->bytes},
                     NULL);
    kit_stream_flush(stream);
    kit_channel_mark_failed(&stream->channel, HCCL_E_REMOTE,
                            "a transfer reached for %" PRIu64 " bytes at 0x%" PRIx64 ", %s", sink->bytes,
                            address,
                            kit_warrant_holds(stream, sink->warrant, sink->address, sink->bytes, KIT_MAY_READ)
                                ? "which are read-only here"
                                : "but the region that it was given is not registered here");
    return false;
}

/* The range that a WRITE or a READ names. */
static struct kit_sink sink_of(const struct kit_frame *frame)
{
    return (struct kit_sink){(uint8_t *)(uintptr_t)frame->address,
                             frame->bytes,
                             {.token = frame->token},
                             (HcommDataType)frame->data_type,
                             (HcommReduceOp)frame->reduce_op,
                             (frame->flags & KIT_FRAME_REDUCE) != 0};
}

static inline void complete_write(struct kit_stream *stream, bool notify, uint32_t notify_index)
{
    const uint64_t applied = atomic_load_explicit(&stream->rx.writes_applied, memory_order_relaxed);
    atomic_store_explicit(&stream->rx.writes_applied, applied + 1, memory_order_relaxed);
    if (notify)
        kit_notify_post(&stream->channel.notify, notify_index);
}

static void complete(struct kit_stream *stream)
{
    if (stream->rx.is_answer) {
        atomic_fetch_add(&stream->rx.answered, 1);
        kit_channel_ring_bell(&stream->channel);
    } else {
        complete_write(stream, stream->rx.notify, stream->rx.notify_index);
    }
}

static void expect_payload(struct kit_stream *stream, const struct kit_sink *sink)
{
    if (!may_touch(stream, sink, KIT_MAY_WRITE))
        return;
    stream->rx.sink = *sink;
    if (sink->bytes == 0)
        complete(stream);
}

static void begin_write(struct kit_stream *stream, const struct kit_frame *frame)
{
    struct kit_receiver *rx = &stream->rx;
    const struct kit_sink sink = sink_of(frame);

    rx->is_answer = false;
    rx->notify = (frame->flags & KIT_FRAME_NOTIFY) != 0;
    rx->notify_index = frame->notify_index;
    if (frame->flags > (KIT_FRAME_NOTIFY | KIT_FRAME_REDUCE))
        violation(stream, "unknown flags");
    else if (rx->notify && rx->notify_index >= stream->channel.notify_num)
        violation(stream, "a notify index out of range");
    else if (sink.reduce && (!kit_reduce_supported(sink.data_type, sink.reduce_op) ||
                             sink.bytes % kit_reduce_element_bytes(sink.data_type) != 0))
        violation(stream, "an impossible reduction");
    else
        expect_payload(stream, &sink);
}

/* A call on a failed channel gives the caller its buffers back, so no read may fill one later. */
static bool is_abandoned(struct kit_stream *stream, const struct kit_sink *sink)
{
    if (stream->rx.is_answer && sink->bytes != 0 && stream->channel.error != HCCL_SUCCESS)
        stream->rx.closed = true;
    return stream->rx.closed;
}

static void begin_answer(struct kit_stream *stream, const struct kit_frame *frame)
{
    const uint64_t answered = atomic_load_explicit(&stream->rx.answered, memory_order_relaxed);
    const struct kit_sink *sink = &stream->requests[answered % KIT_STREAM_REQUESTS];

    stream->rx.is_answer = true;
    if (answered == stream->tx.issued || frame->bytes != sink->bytes)
        violation(stream, "an answer that matches no read");
    else if (!is_abandoned(stream, sink))
        expect_payload(stream, sink);
}

static void answer_read(struct kit_stream *stream, const struct kit_frame *frame)
{
    const struct kit_sink source = sink_of(frame);
    const struct kit_frame answer = {.type = KIT_FRAME_ANSWER, .bytes = frame->bytes, .token = frame->token};

    if (may_touch(stream, &source, KIT_MAY_READ) &&
        !kit_stream_reply(stream, &answer, source.bytes != 0 ? source.address : NULL))
        violation(stream, "too many reads at once");
}

static void begin_frame(struct kit_stream *stream, const uint8_t *header)
{
    const struct kit_frame frame = kit_frame_decode(header);

    switch (frame.type) {
    case KIT_FRAME_WRITE:
        begin_write(stream, &frame);
        break;
    case KIT_FRAME_ANSWER:
        begin_answer(stream, &frame);
        break;
    case KIT_FRAME_READ:
        answer_read(stream, &frame);
        break;
    case KIT_FRAME_SHOW:
        kit_channel_take_token(&stream->channel, frame.token);
        break;
    case KIT_FRAME_HIDE:
        kit_channel_hidden(&stream->channel.face, frame.token);
        break;
    case KIT_FRAME_PING:
        kit_stream_reply(stream, &(struct kit_frame){.type = KIT_FRAME_PONG}, NULL);
        break;
    case KIT_FRAME_PONG:
        break;
    case KIT_FRAME_REFUSAL:
        stream->rx.closed = true;
        kit_channel_mark_failed(&stream->channel, HCCL_E_REMOTE,
                                "the peer refused %" PRIu64 " bytes at 0x%" PRIx64
                                ": they are read-only, or no longer registered",
                                frame.bytes, frame.address);
        break;
    case KIT_FRAME_GOODBYE:
        stream->rx.closed = true;
        stream->rx.farewell = frame.address + 1;
        kit_channel_mark_failed(&stream->channel, HCCL_E_NETWORK, "the peer destroyed its end");
        break;
    default:
        violation(stream, "an unknown frame");
    }
}

static size_t least(uint64_t a, size_t b)
{
    return a < b ? (size_t)a : b;
}

/* Collects a header, a flag or an element that is split between arrivals. True once it is whole. */
static bool collect(struct kit_receiver *rx, size_t whole_bytes, const uint8_t *data, size_t *bytes)
{
    *bytes = least(whole_bytes - rx->partial_bytes, *bytes);
    memcpy(rx->partial + rx->partial_bytes, data, *bytes);
    rx->partial_bytes = (rx->partial_bytes + *bytes) % whole_bytes;
    return rx->partial_bytes == 0;
}

static void advance(struct kit_stream *stream, size_t bytes)
{
    stream->rx.sink.address += bytes;
    stream->rx.sink.bytes -= bytes;
    if (stream->rx.sink.bytes == 0)
        complete(stream);
}

/* The take_ functions return how many of the bytes they used, which is none if a reduction has to wait. */
static size_t take_header(struct kit_stream *stream, const uint8_t *data, size_t bytes)
{
    if (stream->rx.partial_bytes == 0 && bytes >= KIT_FRAME_BYTES) {
        begin_frame(stream, data);
        return KIT_FRAME_BYTES;
    }
    if (collect(&stream->rx, KIT_FRAME_BYTES, data, &bytes))
        begin_frame(stream, stream->rx.partial);
    return bytes;
}

static size_t take_elements(struct kit_stream *stream, const uint8_t *data, size_t bytes)
{
    struct kit_receiver *rx = &stream->rx;
    const size_t element_bytes = kit_reduce_element_bytes(rx->sink.data_type);
    const size_t collected_bytes = rx->partial_bytes;
    size_t count = least(rx->sink.bytes, bytes) / element_bytes;

    if (rx->partial_bytes != 0 || count == 0) {
        if (!collect(rx, element_bytes, data, &bytes))
            return bytes;
        data = rx->partial;
        count = 1;
    } else {
        bytes = count * element_bytes;
    }
    if (!kit_reduce_exclusively(&stream->channel.face, rx->sink.address, data, count, rx->sink.data_type,
                                rx->sink.reduce_op)) {
        rx->partial_bytes = collected_bytes;
        return 0;
    }
    advance(stream, count * element_bytes);
    return bytes;
}

static size_t take_bytes(struct kit_stream *stream, const uint8_t *data, size_t bytes)
{
    struct kit_receiver *rx = &stream->rx;
    size_t stored_bytes = least(rx->sink.bytes, bytes);

    /* A flag is one store, however the carrier has cut it. */
    if (rx->sink.bytes <= sizeof(uint64_t) && (rx->partial_bytes != 0 || bytes < rx->sink.bytes)) {
        if (!collect(rx, rx->sink.bytes, data, &bytes))
            return bytes;
        data = rx->partial;
        stored_bytes = rx->sink.bytes;
    } else {
        bytes = stored_bytes;
    }
    kit_dma_copy(rx->sink.address, data, stored_bytes);
    advance(stream, stored_bytes);
    return bytes;
}

/* A small write that has arrived whole and alone, and is in order, needs none of the state above. */
static inline bool take_small_write(struct kit_stream *stream, const uint8_t *data, size_t bytes)
{
    struct kit_receiver *rx = &stream->rx;

    if (bytes < KIT_FRAME_BYTES || rx->sink.bytes != 0 || rx->partial_bytes != 0)
        return false;
    const struct kit_frame frame = kit_frame_decode(data);
    if (frame.type != KIT_FRAME_WRITE || frame.flags > KIT_FRAME_NOTIFY ||
        frame.bytes != bytes - KIT_FRAME_BYTES ||
        (frame.flags != 0 && frame.notify_index >= stream->channel.notify_num))
        return false;
    if (frame.bytes != 0 &&
        !kit_peer_may_touch(&stream->channel, frame.token, frame.address, frame.bytes, KIT_MAY_WRITE))
        return false;
    kit_dma_copy((uint8_t *)(uintptr_t)frame.address, data + KIT_FRAME_BYTES, frame.bytes);
    complete_write(stream, frame.flags != 0, frame.notify_index);
    return true;
}

static ssize_t receive_buffered(struct kit_stream *stream)
{
    struct kit_receiver *rx = &stream->rx;
    const uint8_t *data = rx->unread;

    const ssize_t shown = rx->unread_bytes != 0 ? (ssize_t)rx->unread_bytes
                                                : stream->carrier->peek(&stream->channel.face, &data);
    if (shown <= 0)
        return shown;
    rx->unread_bytes = 0;
    for (size_t left = take_small_write(stream, data, (size_t)shown) ? 0 : (size_t)shown;
         left > 0 && !rx->closed;) {
        const size_t used = rx->sink.bytes == 0 ? take_header(stream, data, left)
                            : rx->sink.reduce   ? take_elements(stream, data, left)
                                                : take_bytes(stream, data, left);
        if (used == 0) {
            rx->unread = data;
            rx->unread_bytes = left;
            kit_channel_poll_soon(&stream->channel);
            return shown - (ssize_t)left;
        }
        data += used;
        left -= used;
    }
    if (stream->carrier->consume != NULL)
        stream->carrier->consume(&stream->channel.face);
    return shown;
}

static ssize_t receive_in_place(struct kit_stream *stream)
{
    const struct kit_sink *sink = &stream->rx.sink;

    kit_dma_begin();
    const ssize_t received =
        stream->carrier->receive(&stream->channel.face, sink->address, least(sink->bytes, RECEIVE_BYTES));
    kit_dma_end();
    if (received > 0)
        advance(stream, (size_t)received);
    return received;
}

/* Under the receive lock. */
static bool receive(struct kit_stream *stream)
{
    struct kit_receiver *rx = &stream->rx;

    if (rx->closed || (rx->sink.bytes != 0 &&
                       (is_abandoned(stream, &rx->sink) || !may_touch(stream, &rx->sink, KIT_MAY_WRITE))))
        return false;
    const bool in_place =
        rx->sink.bytes >= IN_PLACE_BYTES && !rx->sink.reduce && stream->carrier->receive != NULL;
    const ssize_t received = in_place ? receive_in_place(stream) : receive_buffered(stream);
    if (received > 0) {
        kit_channel_note_life(&stream->channel);
    } else if (received < 0) {
        rx->closed = true;
        kit_channel_mark_failed(&stream->channel, HCCL_E_NETWORK, "%s",
                                received == -EPIPE || received == -ECONNRESET
                                    ? "the peer's process ended, or its end of the channel failed"
                                    : kit_strerror((int)-received));
    }
    return received > 0;
}

static bool send_pending(struct kit_stream *stream)
{
    return stream->tx.pending && kit_stream_flush(stream);
}

bool kit_stream_poll(struct kit_channel *face)
{
    struct kit_stream *stream = kit_stream_of(face);
    bool moved = false;

    /* If another thread is receiving, it wakes whoever needs what it finds. */
    if (kit_lock_try(&stream->rx.lock)) {
        moved = receive(stream);
        kit_lock_give(&stream->rx.lock);
    }
    return send_pending(stream) || moved;
}

bool kit_stream_serve(struct kit_channel *face)
{
    struct kit_stream *stream = kit_stream_of(face);
    const uint64_t start_ns = kit_now_ns();

    for (uint64_t active_ns = start_ns;;) {
        kit_lock_take(&stream->rx.lock);
        const bool received = receive(stream);
        const bool mid_payload = stream->rx.sink.bytes != 0;
        kit_lock_give(&stream->rx.lock);
        const bool moved = send_pending(stream) || received;

        /* In the middle of a transfer more is about to come, and that is cheaper than a wake-up. */
        const uint64_t now_ns = kit_now_ns();
        active_ns = moved ? now_ns : active_ns;
        /* A connection that has ended stays readable. */
        if (!moved && stream->channel.status >= HCOMM_CHANNEL_STATUS_FAILED && stream->carrier->stop != NULL)
            stream->carrier->stop(face);
        if (!moved && (!(mid_payload || stream->tx.pending) || now_ns - active_ns > STALL_NS))
            return false;
        if (now_ns - start_ns > SERVE_NS || stream->channel.caller_driven)
            return true;
    }
}
