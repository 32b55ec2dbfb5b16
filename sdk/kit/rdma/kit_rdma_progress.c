/* The receiving side: completions, the peer's messages, and who polls for them. */
#include <errno.h>
#include <inttypes.h>

#include "kit_rdma_private.h"

enum {
    ROUNDS_PER_TURN = 64 /* then the reactor serves the other channels */
};

/* Without events, the gap between polls grows with the time since anything moved. */
#define SHORTEST_GAP_NS (50 * KIT_NS_PER_US)
#define LONGEST_GAP_NS (16 * KIT_NS_PER_MS)

static void refuse(struct kit_rdma_channel *channel, uint32_t message)
{
    kit_rdma_fail(channel, HCCL_E_REMOTE, "the peer broke the protocol with message 0x%08" PRIx32, message);
}

static uint32_t marks_of(uint32_t message)
{
    return message >> KIT_RDMA_WIDTH_SHIFT & KIT_RDMA_WIDTH_MASK;
}

static bool has_marks(const struct kit_rdma_channel *channel, uint32_t marks)
{
    for (uint32_t i = 1; i <= marks; i++) {
        if (channel->queues[i].marks == 0)
            return false;
    }
    return true;
}

static void release_held(struct kit_rdma_channel *channel)
{
    while (channel->held_count != 0 && !channel->halted) {
        const uint32_t message = channel->held[channel->held_head];
        const bool is_step = message >> KIT_RDMA_KIND_SHIFT == KIT_RDMA_STEP;
        if (!has_marks(channel, marks_of(message)) || (is_step && !kit_rdma_on_step(channel)))
            return;
        for (uint32_t i = 1; i <= marks_of(message); i++)
            channel->queues[i].marks--;
        channel->held_head = (channel->held_head + 1) % channel->shape.depth;
        channel->held_count--;
        channel->ordered_taken++;
        channel->owed_credits++;
        if (!is_step)
            kit_notify_post(&channel->kit.notify, message & KIT_RDMA_VALUE_MASK);
    }
}

static void on_own_message(struct kit_rdma_channel *channel, uint32_t message)
{
    const uint32_t value = message & KIT_RDMA_VALUE_MASK;

    channel->owed_credits++;
    switch (message >> KIT_RDMA_KIND_SHIFT) {
    case KIT_RDMA_CREDIT:
        channel->credits += value;
        if (channel->credits > channel->peer_depth)
            refuse(channel, message);
        break;
    case KIT_RDMA_REDUCED:
        kit_rdma_on_reduced(channel, value);
        break;
    case KIT_RDMA_STAGE_WANTED:
        kit_rdma_on_stage_wanted(channel);
        break;
    case KIT_RDMA_STAGE_READY:
        kit_rdma_on_stage_ready(channel);
        break;
    default:
        refuse(channel, message);
    }
}

static void on_message(struct kit_rdma_channel *channel, uint32_t queue, uint32_t message)
{
    const uint32_t kind = message >> KIT_RDMA_KIND_SHIFT;

    channel->queues[queue].spent_receives++;
    if ((queue != 0) != (kind == KIT_RDMA_MARK) || marks_of(message) >= channel->shape.queues ||
        (queue == 0 && channel->held_count + channel->owed_credits >= channel->shape.depth) ||
        (kind == KIT_RDMA_NOTIFY && (message & KIT_RDMA_VALUE_MASK) >= channel->kit.notify_num))
        refuse(channel, message);
    else if (kind == KIT_RDMA_MARK)
        channel->queues[queue].marks++;
    else if (kind == KIT_RDMA_NOTIFY || kind == KIT_RDMA_STEP)
        channel->held[(channel->held_head + channel->held_count++) % channel->shape.depth] = message;
    else
        on_own_message(channel, message);
    release_held(channel);
}

static void on_completion(struct kit_rdma_channel *channel, const struct kit_rdma_completion *done)
{
    const uint32_t queue = done->id & KIT_RDMA_ID_QUEUE_MASK;

    if (done->error != 0) {
        if (channel->leave_ns != 0 && done->error != HCCL_E_REMOTE)
            kit_rdma_fail_departed(channel);
        else
            kit_rdma_fail(channel, done->error, "%s", done->cause);
        return;
    }
    /* The peer's NIC answers a probe by itself, so that says nothing about its software. */
    if ((done->id & KIT_RDMA_ID_OWN) == 0)
        kit_channel_note_life(&channel->kit);
    if ((done->id & KIT_RDMA_ID_RECEIVE) != 0) {
        on_message(channel, queue, done->message);
        return;
    }
    kit_rdma_complete(channel, done->id);
    if (channel->fetch.issued != channel->fetch.finished)
        kit_rdma_on_fetched(channel);
}

static void retry_reductions(struct kit_rdma_channel *channel)
{
    channel->reduction_waits = false;
    kit_rdma_on_fetched(channel);
    release_held(channel);
    kit_channel_ring_bell(&channel->kit);
}

bool kit_rdma_progress(struct kit_rdma_channel *channel)
{
    struct kit_rdma_completion done[KIT_RDMA_POLL_BATCH];
    const uint32_t held = channel->batch_count;

    if (!channel->running || channel->halted)
        return false;
    if (channel->reduction_waits)
        retry_reductions(channel);
    const int polled = channel->driver->poll(&channel->kit.face, done, KIT_RDMA_POLL_BATCH);
    const uint32_t count = polled > 0 ? (uint32_t)kit_rdma_min((uint32_t)polled, KIT_RDMA_POLL_BATCH) : 0;
    if (polled < 0 && polled != -EAGAIN)
        kit_rdma_fail_call(channel, -polled, "poll for completions");
    for (uint32_t i = 0; i < count && !channel->halted; i++)
        on_completion(channel, &done[i]);
    if (channel->backlog_count != 0)
        kit_rdma_submit_backlog(channel);
    const bool pings = count == 0 && atomic_load_explicit(&channel->ping_wanted, memory_order_relaxed) &&
                       atomic_exchange(&channel->ping_wanted, false);
    if (pings)
        kit_rdma_check_life(channel);
    if (channel->draining)
        kit_rdma_advance_drain(channel);
    kit_rdma_send_owed(channel);
    /* A caller rings what it held at the end of its batch. A ping times all that is queued, so it rings. */
    if (channel->batch_count != held || pings)
        kit_rdma_ring(channel);
    if (count != 0)
        kit_channel_ring_bell(&channel->kit);
    return count != 0;
}

/* Completions of requests raise an interrupt only while something waits for them. */
static enum kit_rdma_events events_needed(const struct kit_rdma_channel *channel)
{
    if (!channel->running || channel->halted || !(atomic_load(&channel->armed) || channel->leave_ns != 0))
        return KIT_RDMA_NO_EVENTS;
    const bool owes = channel->owed_kinds != 0 || channel->owed_steps != 0 || channel->draining ||
                      channel->owed_credits >= channel->shape.depth / 2;
    return channel->stalled != 0 || owes || channel->leave_ns != 0 ? KIT_RDMA_ALL_EVENTS
                                                                   : KIT_RDMA_MESSAGE_EVENTS;
}

static void serve_at(struct kit_rdma_channel *channel, uint64_t due_ns)
{
    kit_timer_set(channel->kit.endpoint->reactor, &channel->service, due_ns);
}

void kit_rdma_unlock(struct kit_rdma_channel *channel)
{
    const bool unwatched = events_needed(channel) > channel->requested;
    channel->fast_until = kit_rdma_fast_limit(channel);
    if (unwatched)
        serve_at(channel, 0);
    kit_lock_give(&channel->lock);
}

static void request_events(struct kit_rdma_channel *channel)
{
    const enum kit_rdma_events needed = events_needed(channel);
    if (needed <= channel->requested)
        return;
    channel->requested = needed;
    const int result = channel->driver->request_event != NULL
                           ? channel->driver->request_event(&channel->kit.face, needed)
                           : -ENOSYS;
    channel->lacks_events = result == -ENOSYS;
    if (result == -EAGAIN)
        channel->requested = KIT_RDMA_NO_EVENTS; /* which kit_rdma_unlock() answers with another turn */
    else if (result < 0 && !channel->lacks_events)
        kit_rdma_fail_call(channel, -result, "request a completion event");
}

static bool awaits_completions(const struct kit_rdma_channel *channel)
{
    for (uint32_t i = 0; i < channel->shape.queues; i++) {
        const struct kit_rdma_queue *queue = &channel->queues[i];
        if (queue->completed < kit_rdma_min(kit_rdma_last_of_caller(queue), queue->signalled))
            return true;
    }
    return false;
}

static uint64_t poll_gap_ns(const struct kit_rdma_channel *channel, uint64_t now_ns)
{
    const bool waited_for = atomic_load(&channel->kit.notify.bell->sleepers) != 0;
    return kit_rdma_min(SHORTEST_GAP_NS + (now_ns - channel->active_ns) / 8,
                        waited_for ? KIT_TICK_NS : LONGEST_GAP_NS);
}

/* The reactor's turn. Asking for the event before the last, empty poll leaves no gap to miss one in. */
static void take_turn(struct kit_rdma_channel *channel)
{
    const uint64_t now_ns = kit_now_ns();
    uint32_t rounds = 0;

    kit_lock_take(&channel->lock);
    channel->requested = KIT_RDMA_NO_EVENTS;
    do
        request_events(channel);
    while (kit_rdma_progress(channel) && ++rounds < ROUNDS_PER_TURN);
    if (rounds != 0)
        channel->active_ns = now_ns;

    if (rounds == ROUNDS_PER_TURN) {
        serve_at(channel, 0);
    } else if (channel->running && channel->leave_ns != 0 && !channel->halted) {
        if (now_ns >= channel->leave_ns || !awaits_completions(channel) || kit_rdma_peer_took_all(channel))
            kit_rdma_fail_departed(channel);
        else
            serve_at(channel, now_ns + KIT_TICK_NS);
    } else if (channel->lacks_events && channel->requested != KIT_RDMA_NO_EVENTS) {
        serve_at(channel, now_ns + poll_gap_ns(channel, now_ns));
    }
    kit_rdma_unlock(channel);
}

void kit_rdma_event(struct kit_channel *channel)
{
    take_turn(kit_rdma_of(channel));
}

void kit_rdma_on_timer(struct kit_timer *timer)
{
    kit_rdma_event(&KIT_CONTAINER(timer, struct kit_rdma_channel, service)->kit.face);
}

bool kit_rdma_poll(struct kit_channel *face)
{
    struct kit_rdma_channel *channel = kit_rdma_of(face);

    kit_lock_take(&channel->lock);
    const bool moved = kit_rdma_progress(channel);
    kit_rdma_unlock(channel);
    return moved;
}

/* This and the ping leave the work to the reactor, so they are safe under any lock of the kit. */
void kit_rdma_arm(struct kit_channel *face, bool on)
{
    atomic_store(&kit_rdma_of(face)->armed, on);
    if (on)
        serve_at(kit_rdma_of(face), 0);
}

void kit_rdma_ping(struct kit_channel *face)
{
    atomic_store(&kit_rdma_of(face)->ping_wanted, true);
    serve_at(kit_rdma_of(face), 0);
}

struct waiting {
    struct kit_rdma_channel *channel;
    kit_rdma_condition holds;
    const void *argument;
};

static bool wait_is_over(void *argument)
{
    const struct waiting *waiting = argument;
    kit_lock_take(&waiting->channel->lock);
    const bool over = waiting->holds(waiting->channel, waiting->argument);
    kit_lock_give(&waiting->channel->lock);
    return over;
}

bool kit_rdma_wait(struct kit_rdma_channel *channel, kit_rdma_condition holds, const void *argument)
{
    while (!channel->halted && !holds(channel, argument)) {
        struct waiting waiting = {channel, holds, argument};
        kit_rdma_ring(channel);
        channel->stalled++;
        kit_rdma_unlock(channel);
        const int32_t result = kit_channel_await(&channel->kit, wait_is_over, &waiting);
        kit_lock_take(&channel->lock);
        channel->stalled--;
        /* The channel may be in its destroy. The caller is about to get its buffers back. */
        if (result != HCCL_SUCCESS)
            kit_rdma_halt(channel);
    }
    return !channel->halted;
}
