/*
 * Who makes a channel's progress. A waiting caller polls, with the reactor disarmed so that no arrival
 * costs a wake-up. A tick hands the channel back once no caller has been seen for a while.
 */
#include <inttypes.h>
#include <sched.h>

#include "kit_base.h"
#include "kit_lifecycle.h"

#define SPIN_NS (20 * KIT_NS_PER_US)   /* idle time after which each poll also yields the processor */
#define YIELD_NS (500 * KIT_NS_PER_US) /* idle time after which the caller sleeps */
#define CROWDED_NS (2 * KIT_NS_PER_US) /* a yield that takes longer has let another thread run */
#define LINGER_NS (250 * KIT_NS_PER_MS)
#define SLICE_NS (100 * KIT_NS_PER_MS)

enum {
    QUICK_POLLS = 128,
    POLLS_PER_CLOCK = 16,
    PINGS_PER_TIMEOUT = 8,
};

/* Whether this thread shares its processor. If so, spinning only keeps out the thread that it waits for. */
static _Thread_local bool crowded;

struct waiter {
    struct kit_channel_state *channel;
    bool (*done)(void *);
    void *argument;
    bool finished;
};

void kit_channel_poll_soon(struct kit_channel_state *channel)
{
    if (!channel->tick_set && !atomic_exchange(&channel->tick_set, true))
        kit_timer_set(channel->endpoint->reactor, &channel->tick, kit_now_ns() + KIT_TICK_NS);
}

static void set_driver(struct kit_channel_state *channel, bool caller)
{
    pthread_mutex_lock(&channel->state_lock);
    const bool changes = channel->caller_driven != caller && channel->error == HCCL_SUCCESS;
    if (changes) {
        channel->caller_driven = caller;
        if (channel->transport->arm != NULL)
            channel->transport->arm(&channel->face, !caller);
    }
    pthread_mutex_unlock(&channel->state_lock);
    if (changes && caller)
        kit_channel_poll_soon(channel);
}

static inline void drive(struct kit_channel_state *channel)
{
    if (!atomic_load_explicit(&channel->caller_seen, memory_order_relaxed))
        atomic_store_explicit(&channel->caller_seen, true, memory_order_relaxed);
    if (!atomic_load_explicit(&channel->caller_driven, memory_order_relaxed))
        set_driver(channel, true);
}

void kit_channel_on_tick(struct kit_timer *timer)
{
    struct kit_channel_state *channel = KIT_CONTAINER(timer, struct kit_channel_state, tick);

    channel->tick_set = false;
    if (channel->error != HCCL_SUCCESS)
        return;
    if (atomic_exchange(&channel->caller_seen, false) && channel->caller_driven)
        kit_channel_poll_soon(channel);
    else
        set_driver(channel, false);
    channel->transport->poll(&channel->face);
}

static void watch_peer(struct kit_channel_state *channel, uint64_t now_ns)
{
    const uint64_t timeout_ns = channel->endpoint->peer_timeout_ns;
    uint64_t asked_ns = channel->asked_ns;

    if (channel->transport->ping == NULL)
        return;
    if (asked_ns == 0) {
        if (now_ns > channel->answered_ns + timeout_ns / PINGS_PER_TIMEOUT &&
            atomic_compare_exchange_strong(&channel->asked_ns, &asked_ns, now_ns))
            channel->transport->ping(&channel->face);
    } else if (now_ns > asked_ns + timeout_ns) {
        kit_channel_fail(&channel->face, HCCL_E_NETWORK,
                         "the peer was silent for %" PRIu64 " ms; if it is only slow, raise %s",
                         timeout_ns / KIT_NS_PER_MS,
                         channel->endpoint->runtime->options[KIT_OPTION_PEER_TIMEOUT].name);
    }
}

static bool should_wake(void *argument)
{
    struct waiter *waiter = argument;
    waiter->finished = waiter->done(waiter->argument);
    return waiter->finished || waiter->channel->error != HCCL_SUCCESS;
}

static void sleep_once(struct waiter *waiter, uint64_t now_ns, uint64_t left_ns)
{
    struct kit_channel_state *channel = waiter->channel;
    const uint64_t ping_ns = channel->endpoint->peer_timeout_ns / PINGS_PER_TIMEOUT;
    const uint64_t slice_ns = ping_ns < SLICE_NS ? ping_ns : SLICE_NS;

    set_driver(channel, false);
    watch_peer(channel, now_ns);
    /* What came before the arming woke nobody. */
    if (!channel->transport->poll(&channel->face))
        kit_bell_sleep(channel->notify.bell, should_wake, waiter, left_ns < slice_ns ? left_ns : slice_ns);
}

static void yield(uint64_t now_ns)
{
    sched_yield();
    crowded = kit_now_ns() - now_ns > CROWDED_NS;
}

static int32_t poll_until(struct waiter *waiter, uint64_t limit_ns)
{
    struct kit_channel_state *channel = waiter->channel;
    bool (*const poll)(struct kit_channel *) = channel->transport->poll;
    uint32_t polls = limit_ns == 0 || crowded ? 1 : POLLS_PER_CLOCK;
    uint64_t start_ns = 0;
    uint64_t active_ns = 0;

    if (limit_ns != 0)
        drive(channel);
    for (;;) {
        /* Read first: what arrived before the failure still counts. */
        const bool failed = channel->error != HCCL_SUCCESS;
        bool moved = false;
        for (uint32_t i = 0; i < polls; i++) {
            moved |= poll(&channel->face);
            if (waiter->done(waiter->argument))
                return HCCL_SUCCESS;
        }
        if (failed)
            return kit_channel_result(channel);

        const uint64_t now_ns = kit_now_ns();
        start_ns = start_ns != 0 ? start_ns : now_ns;
        active_ns = moved || active_ns == 0 ? now_ns : active_ns;
        if (now_ns - start_ns >= limit_ns) {
            watch_peer(channel, now_ns);
            return channel->error != HCCL_SUCCESS ? kit_channel_result(channel) : HCCL_E_TIMEOUT;
        }
        const bool spins = now_ns - active_ns < SPIN_NS && (moved || !crowded);
        polls = spins ? POLLS_PER_CLOCK : 1;
        if (now_ns - active_ns < YIELD_NS) {
            drive(channel);
            if (!spins)
                yield(now_ns);
        } else {
            sleep_once(waiter, now_ns, limit_ns - (now_ns - start_ns));
            if (waiter->finished)
                return HCCL_SUCCESS;
        }
    }
}

int32_t kit_channel_wait_for(struct kit_channel_state *channel, bool (*done)(void *), void *argument,
                             uint64_t limit_ns)
{
    struct waiter waiter = {channel, done, argument, false};

    if (!channel->opened)
        return kit_channel_result(channel);
    atomic_fetch_add(&channel->waiters, 1);
    const int32_t result = poll_until(&waiter, limit_ns);
    atomic_fetch_sub(&channel->waiters, 1);
    return result;
}

int32_t kit_channel_await(struct kit_channel_state *channel, bool (*done)(void *), void *argument)
{
    if (done(argument))
        return HCCL_SUCCESS;
    const int32_t result =
        kit_channel_wait_for(channel, done, argument, HCOMM_NIC_DEFAULT_TIMEOUT_S * KIT_NS_PER_S);
    if (result != HCCL_E_TIMEOUT || channel->error != HCCL_SUCCESS)
        return result;
    kit_channel_fail(&channel->face, HCCL_E_TIMEOUT, "a transfer did not finish in %u s",
                     HCOMM_NIC_DEFAULT_TIMEOUT_S);
    return kit_channel_result(channel);
}

/* A thousand channels to a stopped peer cost one wait, not a thousand. */
void kit_channel_linger(struct kit_channel_state *channel, bool (*done)(void *), void *argument)
{
    struct kit_endpoint_state *endpoint = channel->endpoint;

    channel->cause_logged = true; /* a peer that has gone first is no news now */
    if (!done(argument) &&
        kit_channel_wait_for(channel, done, argument,
                             kit_now_ns() < endpoint->impatient_until_ns ? 0 : LINGER_NS) == HCCL_E_TIMEOUT)
        endpoint->impatient_until_ns = kit_now_ns() + LINGER_NS;
}

struct wanted_notify {
    const struct kit_notify *notify;
    uint32_t index;
};

static bool take_notify(void *argument)
{
    const struct wanted_notify *wanted = argument;
    return kit_notify_take(wanted->notify, wanted->index);
}

int32_t kit_channel_wait_notify(struct kit_channel_state *channel, uint32_t index, uint32_t timeout_s)
{
    /* An answer that comes at once is taken with no clock and no bookkeeping in its way. */
    if (timeout_s != 0 && !crowded && channel->error == HCCL_SUCCESS) {
        const struct kit_notify notify = channel->notify;
        bool (*const poll)(struct kit_channel *) = channel->transport->poll;
        drive(channel);
        for (uint32_t i = 0; i < QUICK_POLLS; i++) {
            if (kit_notify_take(&notify, index))
                return HCCL_SUCCESS;
            poll(&channel->face);
        }
    }
    const int32_t result = kit_channel_wait_for(
        channel, take_notify, &(struct wanted_notify){&channel->notify, index}, timeout_s * KIT_NS_PER_S);
    if (result == HCCL_E_TIMEOUT && timeout_s != 0)
        kit_log(HCOMM_NIC_LOG_WARNING, "%s: no notify came on index %u in %u s", channel->label, index,
                timeout_s);
    return result;
}
