/* A stream's sending side: one queue, in which nothing overtakes. */
#include <errno.h>
#include <stdlib.h>

#include "kit_base.h"
#include "kit_dma.h"
#include "kit_frame.h"

enum {
    COPY_BYTES = 1024, /* a larger payload is sent from where it is */
    FULL_BUFFER_BYTES = 256 << 10,
    FULL_SEGMENTS = 256,
    SEND_PARTS = 64,
    SEND_BYTES = 4 << 20, /* in one flush, so that the lock is not held for long */
};

#define LOAD(word) atomic_load_explicit(&(word), memory_order_acquire)
#define STORE(word, value) atomic_store_explicit(&(word), value, memory_order_release)

struct ticket {
    struct kit_stream *stream;
    uint64_t request;
};

int32_t kit_stream_init(struct kit_stream *stream, const struct kit_carrier *carrier)
{
    stream->requests = malloc(KIT_STREAM_REQUESTS * sizeof stream->requests[0]);
    if (stream->requests == NULL)
        return KIT_ERROR(HCCL_E_MEMORY, "no memory for a channel");
    stream->carrier = carrier;
    return HCCL_SUCCESS;
}

void kit_stream_fini(struct kit_channel_state *channel)
{
    struct kit_stream *stream = kit_stream_of(&channel->face);
    free(stream->tx.buffer);
    free(stream->tx.segments);
    free(stream->requests);
}

/* Makes room for `more` items after `tail`, in an array whose items before `head` are spent. */
static void *make_room(void *array, size_t item_bytes, size_t *head, size_t *tail, size_t *capacity,
                       size_t more)
{
    if (*head > 0) {
        memmove(array, (uint8_t *)array + *head * item_bytes, (*tail - *head) * item_bytes);
        *tail -= *head;
        *head = 0;
    }
    const size_t wanted = 2 * (*tail + more);
    if (wanted <= *capacity)
        return array;
    void *grown = realloc(array, wanted * item_bytes);
    if (grown != NULL)
        *capacity = wanted;
    return grown;
}

static bool reserve(struct kit_sender *tx, size_t bytes)
{
    if (tx->buffer_tail + bytes > tx->buffer_capacity) {
        void *buffer =
            make_room(tx->buffer, 1, &tx->buffer_head, &tx->buffer_tail, &tx->buffer_capacity, bytes);
        if (buffer == NULL)
            return false;
        tx->buffer = buffer;
    }
    if (tx->segment_tail == tx->segment_capacity) {
        void *segments = make_room(tx->segments, sizeof tx->segments[0], &tx->segment_head, &tx->segment_tail,
                                   &tx->segment_capacity, 1);
        if (segments == NULL)
            return false;
        tx->segments = segments;
    }
    return true;
}

static void publish(struct kit_sender *tx)
{
    STORE(tx->pending, tx->queued_bytes != 0);
    STORE(tx->full, tx->buffer_tail - tx->buffer_head >= FULL_BUFFER_BYTES ||
                        tx->segment_tail - tx->segment_head >= FULL_SEGMENTS);
}

static void break_off(struct kit_sender *tx)
{
    tx->broken = true;
    tx->queued_bytes = 0;
    tx->answers = 0;
    tx->buffer_head = tx->buffer_tail = tx->segment_head = tx->segment_tail = 0;
}

static struct kit_warrant own_warrant(const struct kit_stream *stream)
{
    return (struct kit_warrant){.newest_id = LOAD(stream->channel.endpoint->newest_id)};
}

/* `payload` is NULL for a frame without one. */
static void enqueue(struct kit_stream *stream, const struct kit_frame *frame, const uint8_t *payload)
{
    struct kit_sender *tx = &stream->tx;
    const uint64_t payload_bytes = payload != NULL ? frame->bytes : 0;
    const size_t copied_bytes = KIT_FRAME_BYTES + (payload_bytes <= COPY_BYTES ? payload_bytes : 0);

    if (tx->broken)
        return;
    if (!reserve(tx, copied_bytes)) {
        break_off(tx);
        kit_channel_mark_failed(&stream->channel, HCCL_E_MEMORY, "no memory to queue a transfer");
        return;
    }
    if (tx->segment_head == tx->segment_tail || tx->segments[tx->segment_tail - 1].payload_bytes != 0)
        tx->segments[tx->segment_tail++] = (struct kit_segment){0};
    struct kit_segment *segment = &tx->segments[tx->segment_tail - 1];
    kit_frame_encode(frame, tx->buffer + tx->buffer_tail);
    if (payload_bytes > COPY_BYTES) {
        segment->warrant = frame->type == KIT_FRAME_ANSWER ? (struct kit_warrant){.token = frame->token}
                                                           : own_warrant(stream);
        segment->payload = payload;
        segment->payload_bytes = payload_bytes;
    } else if (payload != NULL) {
        kit_dma_copy(tx->buffer + tx->buffer_tail + KIT_FRAME_BYTES, payload, payload_bytes);
    }
    segment->copied_bytes += copied_bytes;
    tx->buffer_tail += copied_bytes;
    tx->queued_bytes += KIT_FRAME_BYTES + payload_bytes;
    if (frame->type == KIT_FRAME_ANSWER) {
        segment->answers++;
        tx->answers++;
    }
}

/* Returns the number of parts, or 0 if the next payload is no longer registered. */
static size_t gather(const struct kit_stream *stream, struct iovec parts[SEND_PARTS])
{
    const struct kit_sender *tx = &stream->tx;
    uint8_t *copied = tx->buffer + tx->buffer_head;
    size_t count = 0;
    size_t bytes = 0;

    for (size_t i = tx->segment_head; i < tx->segment_tail && count + 2 <= SEND_PARTS && bytes < SEND_BYTES;
         i++) {
        const struct kit_segment *segment = &tx->segments[i];
        if (segment->copied_bytes != 0)
            parts[count++] = (struct iovec){copied, segment->copied_bytes};
        copied += segment->copied_bytes;
        bytes += segment->copied_bytes;
        if (segment->payload_bytes == 0)
            continue;
        const size_t part_bytes = segment->payload_bytes < SEND_BYTES ? segment->payload_bytes : SEND_BYTES;
        if (!kit_warrant_holds(stream, segment->warrant, segment->payload, part_bytes, KIT_MAY_READ))
            break;
        parts[count++] = (struct iovec){(void *)segment->payload, part_bytes};
        bytes += part_bytes;
    }
    return count;
}

static void retire(struct kit_sender *tx, size_t bytes)
{
    tx->queued_bytes -= bytes;
    while (bytes > 0) {
        struct kit_segment *segment = &tx->segments[tx->segment_head];
        const size_t copied = bytes < segment->copied_bytes ? bytes : segment->copied_bytes;
        const size_t payload =
            bytes - copied < segment->payload_bytes ? bytes - copied : segment->payload_bytes;

        /* Counted as gone from the first byte, since the peer may reuse each one's place on arrival. */
        tx->answers -= segment->answers;
        segment->answers = 0;
        segment->copied_bytes -= copied;
        tx->buffer_head += copied;
        if (payload != 0) {
            segment->payload += payload;
            segment->payload_bytes -= payload;
        }
        bytes -= copied + payload;
        if (segment->copied_bytes == 0 && segment->payload_bytes == 0)
            tx->segment_head++;
    }
    if (tx->queued_bytes == 0)
        tx->buffer_head = tx->buffer_tail = tx->segment_head = tx->segment_tail = 0;
}

static bool send_some(struct kit_stream *stream)
{
    struct kit_sender *tx = &stream->tx;
    struct iovec parts[SEND_PARTS];

    const size_t count = gather(stream, parts);
    if (count == 0) {
        break_off(tx);
        kit_channel_mark_failed(&stream->channel, HCCL_E_PARA,
                                "memory was unregistered while a transfer used it: fence first");
        return false;
    }
    kit_dma_begin();
    const ssize_t sent = stream->carrier->send(&stream->channel.face, parts, count);
    kit_dma_end();
    if (sent == -ENOBUFS || sent == -ENOMEM)
        return false; /* these pass */
    if (sent == -EFAULT)
        kit_channel_mark_failed(&stream->channel, HCCL_E_MEMORY, "registered memory is no longer mapped");
    else if (sent < 0 && sent != -EPIPE && sent != -ECONNRESET)
        kit_channel_mark_failed(&stream->channel, HCCL_E_NETWORK, "cannot send: %s",
                                kit_strerror((int)-sent));
    if (sent < 0)
        break_off(tx);
    if (sent <= 0)
        return false;
    retire(tx, (size_t)sent);
    if (tx->blocked)
        kit_channel_note_life(&stream->channel); /* only the peer makes room */
    return true;
}

static bool flush(struct kit_stream *stream)
{
    struct kit_sender *tx = &stream->tx;
    const bool was_blocked = tx->blocked || tx->full;
    const bool moved = tx->queued_bytes != 0 && send_some(stream);

    tx->urgent = false;
    publish(tx);
    if (tx->blocked != (tx->queued_bytes != 0)) {
        tx->blocked = !tx->blocked;
        stream->carrier->want_room(&stream->channel.face, tx->blocked);
    }
    if (was_blocked && !tx->full) {
        tx->full = false; /* again, in the total order that the bell needs */
        kit_channel_ring_bell(&stream->channel);
    }
    return moved;
}

bool kit_stream_flush(struct kit_stream *stream)
{
    kit_lock_take(&stream->tx.lock);
    const bool moved = flush(stream);
    kit_lock_give(&stream->tx.lock);
    return moved;
}

bool kit_stream_reply(struct kit_stream *stream, const struct kit_frame *frame, const uint8_t *payload)
{
    struct kit_sender *tx = &stream->tx;

    kit_lock_take(&tx->lock);
    const bool allowed = frame->type != KIT_FRAME_ANSWER || tx->answers < KIT_STREAM_REQUESTS;
    /* Whatever is queued will show life as well as a PONG. */
    if (allowed && (frame->type != KIT_FRAME_PONG || tx->queued_bytes == 0))
        enqueue(stream, frame, payload);
    publish(tx);
    kit_lock_give(&tx->lock);
    return allowed;
}

static bool has_room(void *argument)
{
    const struct kit_stream *stream = argument;
    return !stream->tx.full;
}

static bool has_request_room(void *argument)
{
    const struct kit_stream *stream = argument;
    const uint64_t answered = stream->rx.answered;
    return !stream->tx.full && stream->tx.issued - answered < KIT_STREAM_REQUESTS;
}

/* Returns with the send lock held, unless it fails. */
static inline int32_t lock_with(struct kit_stream *stream, bool (*room)(void *))
{
    for (;;) {
        kit_lock_take(&stream->tx.lock);
        if (room(stream))
            return HCCL_SUCCESS;
        kit_lock_give(&stream->tx.lock);
        const int32_t result = kit_channel_await(&stream->channel, room, stream);
        if (result != HCCL_SUCCESS)
            return result;
    }
}

/* A read of no bytes is a fence. */
static void request(struct kit_stream *stream, const struct kit_op *read)
{
    const struct kit_frame frame = {
        .type = KIT_FRAME_READ, .address = read->remote, .bytes = read->bytes, .token = read->remote_token};
    const uint64_t issued = LOAD(stream->tx.issued);

    stream->requests[issued % KIT_STREAM_REQUESTS] = (struct kit_sink){
        read->local, read->bytes, own_warrant(stream), read->data_type, read->reduce_op, read->reduce};
    STORE(stream->tx.issued, issued + 1);
    if (read->bytes != 0)
        STORE(stream->tx.last_read, issued + 1);
    STORE(stream->tx.writes_fenced, LOAD(stream->tx.writes));
    enqueue(stream, &frame, NULL);
}

int32_t kit_stream_post(struct kit_channel *face, const struct kit_op *op)
{
    struct kit_stream *stream = kit_stream_of(face);
    struct kit_sender *tx = &stream->tx;
    const bool is_read = op->kind == KIT_OP_READ;

    const int32_t result = is_read ? lock_with(stream, has_request_room) : lock_with(stream, has_room);
    if (result != HCCL_SUCCESS)
        return result;
    if (is_read) {
        request(stream, op);
    } else {
        const struct kit_frame frame = kit_frame_of_write(op);
        enqueue(stream, &frame, op->bytes != 0 ? op->local : NULL);
        kit_stream_count_write(tx);
    }
    tx->urgent = tx->urgent || is_read || op->notify;
    const bool held = (!tx->urgent || op->more) && tx->queued_bytes < stream->carrier->hold_bytes;
    if (held)
        publish(tx);
    else
        flush(stream);
    kit_lock_give(&tx->lock);
    if (held)
        kit_channel_poll_soon(&stream->channel);
    return HCCL_SUCCESS;
}

int32_t kit_stream_show_tokens(struct kit_channel *face, const uint64_t *tokens, size_t count)
{
    struct kit_stream *stream = kit_stream_of(face);

    const int32_t result = lock_with(stream, has_room);
    if (result != HCCL_SUCCESS)
        return result;
    for (size_t i = 0; i < count; i++)
        enqueue(stream, &(struct kit_frame){.type = KIT_FRAME_SHOW, .token = tokens[i]}, NULL);
    flush(stream);
    kit_lock_give(&stream->tx.lock);
    return HCCL_SUCCESS;
}

void kit_stream_hide_token(struct kit_channel *face, uint64_t token)
{
    kit_stream_reply(kit_stream_of(face), &(struct kit_frame){.type = KIT_FRAME_HIDE, .token = token}, NULL);
    kit_stream_flush(kit_stream_of(face));
}

bool kit_stream_is_settled(struct kit_channel *face)
{
    const struct kit_stream *stream = kit_stream_of(face);
    return stream->rx.farewell == stream->tx.writes + 1 && stream->rx.answered >= stream->tx.last_read;
}

static bool is_answered(void *argument)
{
    const struct ticket *ticket = argument;
    return ticket->stream->rx.answered >= ticket->request ||
           kit_stream_is_settled(&ticket->stream->channel.face);
}

int32_t kit_stream_fence(struct kit_channel *face)
{
    struct kit_stream *stream = kit_stream_of(face);

    const int32_t result = lock_with(stream, has_request_room);
    if (result != HCCL_SUCCESS)
        return result;
    if (LOAD(stream->tx.writes_fenced) != LOAD(stream->tx.writes)) {
        request(stream, &(struct kit_op){.kind = KIT_OP_READ});
        flush(stream);
    }
    struct ticket ticket = {stream, LOAD(stream->tx.issued)};
    kit_lock_give(&stream->tx.lock);
    return kit_channel_await(&stream->channel, is_answered, &ticket);
}

void kit_stream_ping(struct kit_channel *face)
{
    struct kit_stream *stream = kit_stream_of(face);
    kit_lock_take(&stream->tx.lock);
    enqueue(stream, &(struct kit_frame){.type = KIT_FRAME_PING}, NULL);
    flush(stream);
    kit_lock_give(&stream->tx.lock);
}

void kit_stream_quiesce(struct kit_channel *face, const struct kit_region *region)
{
    struct kit_stream *stream = kit_stream_of(face);
    (void)region;
    kit_lock_take(&stream->rx.lock);
    kit_lock_take(&stream->tx.lock);
    kit_lock_give(&stream->tx.lock);
    kit_lock_give(&stream->rx.lock);
}

static bool is_sent(void *argument)
{
    const struct kit_stream *stream = argument;
    return !stream->tx.pending;
}

void kit_stream_linger(struct kit_channel *face)
{
    struct kit_stream *stream = kit_stream_of(face);

    kit_stream_reply(
        stream, &(struct kit_frame){.type = KIT_FRAME_GOODBYE, .address = stream->rx.writes_applied}, NULL);
    kit_stream_flush(stream);
    kit_channel_linger(&stream->channel, is_sent, stream);
}

void kit_stream_halt(struct kit_channel *face, int32_t code, const char *cause)
{
    kit_channel_mark_failed(kit_channel_state_of(face), code, "%s", cause);
    kit_stream_quiesce(face, NULL);
}
