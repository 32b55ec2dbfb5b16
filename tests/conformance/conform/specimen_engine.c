/* The specimen's data path: a queue of frames, each of which the peer answers. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "kit_dma.h"
#include "specimen.h"

/* A bug that is a race holds its window open this long, so that a busy machine cannot hide it. */
enum {
    WINDOW_US = 300000,
    FENCED_BYTES = 3000, /* FENCE-001 fences this many bytes, this many times over */
    FENCED_COUNT = 40
};

static bool needs_caller(void)
{
    return IS(NEEDS_TARGET_STATUS) || IS(NEEDS_TARGET_FENCE) || IS(NEEDS_TARGET_WAIT);
}

static void enqueue(struct channel *ch, struct request header, uint64_t from, uint64_t payload_bytes)
{
    struct frame *frame = malloc(sizeof(*frame) + payload_bytes);

    if (!frame)
        abort();
    *frame = (struct frame){.size = sizeof(header) + payload_bytes, .header = header};
    kit_dma_begin();
    if (payload_bytes > 0)
        memcpy(frame->payload, (void *)from, payload_bytes);
    kit_dma_end();
    *(ch->first ? &ch->last->next : &ch->first) = frame;
    ch->last = frame;
    ch->queued_bytes += frame->size;
}

static void take_signal(struct channel *ch, uint64_t index)
{
    if (index >= ch->notify_num || (IS(RUNS_OUT_OF_RECEIVES) && ch->signals_taken++ >= 16) ||
        (IS(COUNTER_8_BITS) && index == 0 && ++ch->signals_taken > UINT8_MAX) ||
        (IS(LOSES_EARLY_SIGNALS) && ch->waiters == 0))
        return;
    ch->arrivals[ch->arrived++ % MAX_ARRIVALS] = (uint16_t)index;
    index = IS(INDEX_8_BITS) ? (uint8_t)index : IS(ANY_INDEX) ? 0 : index;
    ch->notifies[index] = IS(BINARY_NOTIFIES) ? 1 : ch->notifies[index] + 1;
    for (struct channel *other = ch->ep->channels; other && IS(SIGNALS_ALL_CHANNELS); other = other->next)
        other->notifies[index] += other != ch;
}

static void deliver(struct channel *ch, const struct frame *frame)
{
    struct request header = frame->header;

    if ((IS(DRAIN_DOES_NOTHING) || IS(FENCE_ONLY_SENDS)) && header.kind == FRAME_WRITE &&
        header.bytes == FENCED_BYTES)
        usleep(WINDOW_US / FENCED_COUNT);
    pthread_mutex_lock(&ch->ep->lock);
    if (header.kind == FRAME_ANSWER) {
        combine((uint8_t *)header.local, frame->payload, header.bytes, header.type, header.op);
        ch->error = header.result ? (int32_t)header.result : ch->error;
        ch->reads_answered += header.local != 0;
        ch->answered++;
    } else {
        const struct region *region = find_region(ch->ep->regions, header.remote, header.bytes);
        bool allowed = header.bytes == 0 || IS(TRUSTS_PEER) || (region && is_offered(ch, region));
        bool writes = header.kind == FRAME_WRITE;

        if (allowed && writes) {
            combine((uint8_t *)header.remote, frame->payload, header.bytes, header.type, header.op);
            take_signal(ch, header.signal);
        }
        header.kind = FRAME_ANSWER;
        header.result = allowed ? HCCL_SUCCESS : HCCL_E_REMOTE;
        header.bytes = allowed && !writes ? header.bytes : 0;
        header.local = writes ? 0 : header.local;
        enqueue(ch, header, header.remote, header.bytes);
    }
    pthread_mutex_unlock(&ch->ep->lock);
}

static bool is_dead(const struct channel *ch)
{
    return ch->status == HCOMM_CHANNEL_STATUS_FAILED;
}

static bool moved(struct channel *ch, ssize_t done)
{
    if (done == 0 || (done < 0 && errno != EAGAIN && errno != EINTR))
        ch->status = HCOMM_CHANNEL_STATUS_FAILED;
    for (struct channel *other = IS(DEATH_FAILS_SIBLINGS) && is_dead(ch) ? ch->ep->channels : NULL; other;
         other = other->next) {
        other->status = HCOMM_CHANNEL_STATUS_FAILED;
        pthread_cond_broadcast(&other->changed);
    }
    return done > 0;
}

static bool send_some(struct channel *ch)
{
    struct frame *frame = ch->first;
    ssize_t done = frame ? send(ch->fd, (char *)&frame->header + frame->done, frame->size - frame->done,
                                MSG_DONTWAIT | MSG_NOSIGNAL)
                         : 0;

    if (!frame || !moved(ch, done))
        return false;
    frame->done += (size_t)done;
    if (frame->done == frame->size) {
        ch->queued_bytes -= frame->size;
        ch->first = frame->next;
        free(frame);
    }
    return true;
}

static bool is_deaf(const struct channel *ch)
{
    return IS(DEAF_WHILE_SENDING) && ch->queued_bytes > CHUNK_BYTES;
}

static bool receive_some(struct channel *ch)
{
    struct frame *frame = ch->incoming;
    size_t size = sizeof(frame->header);

    if (is_deaf(ch))
        return false;
    if (frame->done >= size && frame->header.kind != FRAME_READ)
        size += frame->header.bytes;
    if (frame->done < size) {
        ssize_t done = recv(ch->fd, (char *)&frame->header + frame->done, size - frame->done, MSG_DONTWAIT);
        if (moved(ch, done))
            frame->done += (size_t)done;
        return done > 0;
    }
    deliver(ch, frame);
    frame->done = 0;
    return true;
}

/* The caller holds the lock, and gets it back soon. */
void pump(struct channel *ch)
{
    for (int steps = 0; steps < 4 && ch->was_ready && !is_dead(ch); steps++) {
        send_some(ch);
        receive_some(ch);
    }
    pthread_cond_broadcast(&ch->changed);
}

static void pump_and_wait(struct channel *ch, int timeout_ms)
{
    uint64_t count;

    pump(ch);
    struct pollfd fds[] = {{ch->fd, (is_deaf(ch) ? 0 : POLLIN) | (ch->first ? POLLOUT : 0), 0},
                           {ch->wake, POLLIN, 0}};
    const struct frame *in = ch->incoming;
    bool whole = in->done >= sizeof(in->header) + (in->header.kind == FRAME_READ ? 0 : in->header.bytes);
    bool dead = is_dead(ch), now = whole && !is_deaf(ch);
    pthread_mutex_unlock(&ch->lock);
    if (IS(USES_SELECT) && ch->fd >= FD_SETSIZE)
        abort(); /* as a fortified FD_SET does */
    int ready = poll(fds + dead, 2 - dead, now && !dead ? 0 : timeout_ms);
    if (ready < 0 && IS(EINTR_ENDS_CHANNEL))
        ch->status = HCOMM_CHANNEL_STATUS_FAILED;
    if (ready > 0 && fds[1].revents && read(ch->wake, &count, sizeof(count)) < 0)
        count = 0;
    if (IS(SLOW))
        usleep(2000);
    pthread_mutex_lock(&ch->lock);
}

static void *run_engine(void *argument)
{
    struct channel *ch = argument;

    pthread_mutex_lock(&ch->lock);
    while (!ch->stopping)
        pump_and_wait(ch, -1);
    pthread_mutex_unlock(&ch->lock);
    return NULL;
}

bool start_engine(struct channel *ch)
{
    ch->incoming = calloc(1, sizeof(*ch->incoming) + 2 * CHUNK_BYTES);
    ch->held = malloc(MAX_HELD * sizeof(*ch->held));
    ch->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (!ch->incoming || !ch->held || ch->wake < 0)
        return false;
    ch->has_thread = !needs_caller() && pthread_create(&ch->thread, NULL, run_engine, ch) == 0;
    return ch->has_thread || needs_caller();
}

void stop_engine(struct channel *ch)
{
    pthread_mutex_lock(&ch->lock);
    ch->stopping = true;
    pthread_mutex_unlock(&ch->lock);
    if (ch->has_thread && eventfd_write(ch->wake, 1) == 0)
        pthread_join(ch->thread, NULL);
    if (ch->wake >= 0)
        close(ch->wake);
    for (struct frame *next; ch->first; ch->first = next) {
        next = ch->first->next;
        free(ch->first);
    }
    free(ch->incoming);
    free(ch->held);
}

/* Sends what is queued, and nothing more for a while. */
static void hold_window_open(struct channel *ch)
{
    while (ch->first && !is_dead(ch))
        pump(ch);
    usleep(WINDOW_US);
}

static void split(struct channel *ch, const struct request *whole)
{
    uint64_t done = 0;

    do {
        struct request part = *whole;

        part.bytes = whole->bytes - done < CHUNK_BYTES ? whole->bytes - done : CHUNK_BYTES;
        part.local += done;
        part.remote += done;
        if (IS(SIGNALS_FIRST) ? done > 0 : done + part.bytes < whole->bytes && !IS(SIGNAL_PER_CHUNK))
            part.signal = NO_SIGNAL;
        if (IS(LONG_REDUCE_COPIES) && done >= 1024 * 1024)
            part.type = NO_REDUCE;
        enqueue(ch, part, part.local, part.kind == FRAME_WRITE ? part.bytes : 0);
        ch->reads_posted += part.kind == FRAME_READ;
        ch->posted++;
        done += part.bytes;
        if (IS(SIGNALS_FIRST) && part.signal != NO_SIGNAL && done < whole->bytes)
            hold_window_open(ch);
    } while (done < whole->bytes);
    if (ch->wake >= 0)
        eventfd_write(ch->wake, 1);
}

static void release_held(struct channel *ch)
{
    for (uint32_t i = 0; i < ch->held_count; i++)
        split(ch, &ch->held[IS(REORDERS) ? ch->held_count - 1 - i : i]);
    ch->held_count = 0;
}

static void submit(struct channel *ch, const struct request *request)
{
    const struct request *previous = &ch->previous;
    bool holds =
        IS(HOLDS_UNTIL_FENCE) || IS(REORDERS) || (IS(SIGNALS_OVERTAKE) && request->signal == NO_SIGNAL);

    if (holds && ch->held_count == MAX_HELD)
        release_held(ch);
    if (holds)
        ch->held[ch->held_count++] = *request;
    else
        split(ch, request);
    if (IS(SIGNALS_OVERTAKE) && !holds && ch->held_count >= 6 && ch->windows++ < 2)
        hold_window_open(ch);
    if (IS(REPLAYS_WRITE) && request->remote > previous->remote &&
        request->remote < previous->remote + previous->bytes)
        split(ch, previous);
    ch->previous = *request;
    if (needs_caller())
        pump(ch);
}

int32_t post(struct channel *ch, struct request request)
{
    int32_t result = HCCL_SUCCESS;

    pthread_mutex_lock(&ch->lock);
    if (is_dead(ch) && IS(RAISES_SIGPIPE)) {
        while (send(ch->fd, "", 1, MSG_DONTWAIT) > 0 || errno != EPIPE)
            usleep(1000);
    }
    if (ch->status != HCOMM_CHANNEL_STATUS_READY && !IS(QUEUES_EARLY) && !IS(DEATH_SATISFIES_FENCE))
        result = is_dead(ch) ? HCCL_E_NETWORK : HCCL_E_UNAVAIL;
    else if (IS(AGAIN_UNTIL_FENCE) && ch->unfenced >= 6)
        result = HCCL_E_AGAIN;
    else if (++ch->unfenced <= 1024 || !IS(FULL_QUEUE_DROPS))
        submit(ch, &request);
    pthread_mutex_unlock(&ch->lock);
    return result;
}

static void await_change(struct channel *ch, const struct timespec *deadline)
{
    if (needs_caller())
        pump_and_wait(ch, 1);
    else if (deadline)
        pthread_cond_timedwait(&ch->changed, &ch->lock, deadline);
    else
        pthread_cond_wait(&ch->changed, &ch->lock);
}

int32_t complete(struct channel *ch)
{
    pthread_mutex_lock(&ch->lock);
    release_held(ch);
    ch->unfenced = 0;
    if (IS(NEEDS_TARGET_FENCE))
        pump(ch);
    for (uint64_t posted = ch->posted; !is_dead(ch) && ch->answered < posted; await_change(ch, NULL)) {
        if (IS(FENCE_ONLY_SENDS) && !ch->first && ch->reads_answered == ch->reads_posted)
            break;
    }
    int32_t result =
        is_dead(ch) && ch->answered < ch->posted && !IS(DEATH_SATISFIES_FENCE) ? HCCL_E_NETWORK : ch->error;
    ch->error = HCCL_SUCCESS;
    pthread_mutex_unlock(&ch->lock);
    return result;
}

/* 0, an error, or -1 to go on waiting. */
static int32_t try_signal(struct channel *ch, uint32_t index)
{
    if (IS(ARRIVAL_ORDER) && ch->taken != ch->arrived)
        return ch->arrivals[ch->taken++ % MAX_ARRIVALS] == index ? HCCL_SUCCESS : HCCL_E_NETWORK;
    index = IS(INDEX_8_BITS) ? (uint8_t)index : IS(ANY_INDEX) ? 0 : index;
    if (!IS(ARRIVAL_ORDER) && ch->notifies[index] > 0) {
        ch->notifies[index] -=
            !IS(SIGNAL_STAYS) && !(IS(SIGNALS_STAY_AFTER_16_BITS) && ++ch->signals_taken > UINT16_MAX);
        return HCCL_SUCCESS;
    }
    if (is_dead(ch) && !IS(DEATH_UNNOTICED))
        return IS(DEATH_SATISFIES_WAIT) ? HCCL_SUCCESS : HCCL_E_NETWORK;
    return -1;
}

int32_t await_signal(struct channel *ch, uint32_t index, uint32_t timeout_s)
{
    struct timespec deadline, now;
    int32_t result;

    clock_gettime(CLOCK_MONOTONIC, &deadline);
    now = deadline;
    if (IS(TIMEOUT_IGNORED) || (IS(ZERO_WAITS_FOR_EVER) && timeout_s == 0))
        timeout_s = UINT32_MAX;
    if (IS(TIMEOUT_CAPPED) && timeout_s > 2)
        timeout_s = 2;
    deadline.tv_sec += IS(TIMEOUT_IN_MS) ? timeout_s / 1000 : timeout_s;
    pthread_mutex_lock(&ch->lock);
    if (ch->waiters++ > 0 && IS(ONE_WAITER))
        result = HCCL_E_UNAVAIL;
    else
        while ((result = try_signal(ch, index)) < 0 &&
               (now.tv_sec < deadline.tv_sec ||
                (now.tv_sec == deadline.tv_sec && now.tv_nsec < deadline.tv_nsec))) {
            await_change(ch, &deadline);
            clock_gettime(CLOCK_MONOTONIC, &now);
        }
    ch->waiters--;
    pthread_mutex_unlock(&ch->lock);
    return result >= 0 ? result : IS(TIMEOUT_SUCCEEDS) ? HCCL_SUCCESS : HCCL_E_TIMEOUT;
}
