/* Notifies. A wait that must fail may spoil a plugin that keeps signals in one queue, so it comes last. */
#include <malloc.h>

#include "cf_cases.h"

enum {
    LATE_MS = 500,
    LONG_WAIT_MS = 3300, /* under the 4 s that a wait is given with --timeout 1 */
    EARLY_MS = 40        /* how long a wait is given to return without a signal */
};

/* Opens with as many indices as the plugin takes. */
static void open_wide(struct cf_world *w)
{
    static const uint32_t wide[] = {300, 64};

    if (w->plan->variant < CF_COUNT(wide))
        w->notify_num = cf_settings_get(&w->plan->settings, "notifyNum", wide[w->plan->variant]);
    cf_open_all(w, CF_USUAL_BYTES);
}

void cf_case_record(struct cf_world *w)
{
    cf_need(cf_route(w, ABI_SIGNALS) < CF_BATCH_ROUTE, "notify record");
    cf_open_all(w, CF_USUAL_BYTES);
    /* More than the receives that a plugin is likely to start with, and than 8 bits can count. */
    for (uint32_t i = 0; i < 300; i++) {
        uint32_t slot = ABI_CH_NOTIFY_RECORD + i % 2;

        cf_keep_pace(w, i, 300, "signals");
        for (uint32_t side = 0; side < 2; side++) {
            struct cf_op *op = cf_add(w, cf_has(w, slot) ? slot : cf_route(w, ABI_SIGNALS), side, 0);
            if (i >= 20)
                op->notify = 0; /* so that a narrow counter wraps */
            if (i < 4)
                cf_run(w);
        }
        cf_run(w);
    }
}

/* The waiter says when its wait has returned, which must not be before the other end signals. */
static void wait_then_signal(struct cf_world *w, uint32_t waiter, enum abi_slot_id wait, uint32_t route,
                             uint32_t index, uint32_t timeout_s, uint32_t delay_ms, const char *history)
{
    int32_t result = HCCL_SUCCESS;
    struct cf_text expected =
        cf_format("%s on index %u blocks until the peer signals%s", abi_slots[wait].name, index, history);

    if (wait != ABI_CH_NOTIFY_WAIT_DEFAULT)
        cf_append(&expected, " ", "(timeOut %u)", timeout_s);
    cf_meet_helping(w);
    if (w->side == waiter) {
        cf_tell();
        result = cf_try_wait(w, wait, 0, index, timeout_s);
        cf_send(&result, sizeof(result));
        return;
    }
    cf_hear();
    bool early = cf_link_ready((int)delay_ms);
    if (!early)
        cf_signal(w, route, 0, index);
    cf_help_until_heard(w);
    cf_receive(&result, sizeof(result));
    if (early || result != HCCL_SUCCESS)
        cf_fail_in(wait, expected.text, "it returned %s %s", cf_result_text(result).text,
                   early ? "before the signal was sent" : "although the signal was sent");
}

void cf_case_wait_blocks(struct cf_world *w)
{
    /* The second overflows 32 bits as microseconds; the third does in any smaller unit. */
    const uint32_t timeouts_s[] = {1836, 4295, UINT32_MAX};
    uint32_t route = cf_signaller(w);

    cf_open_all(w, CF_USUAL_BYTES);
    for (uint32_t slot = ABI_CH_NOTIFY_WAIT; slot <= ABI_CH_NOTIFY_WAIT_DEFAULT; slot++) {
        uint32_t index = slot % (w->notify_num - 1), waiter = slot % 2;
        if (!cf_has(w, slot))
            continue;
        w->wait_slot = (enum abi_slot_id)slot;
        if (w->side != waiter)
            cf_signal(w, route, 0, index);
        if (w->facts.progress != CF_PROGRESS_WAIT) {
            cf_meet_helping(w);
            cf_sleep_us(5000);
            cf_hint("the signal had been sent before the wait began");
        }
        if (w->side == waiter)
            cf_wait(w, 0, index);
        cf_hint("");
        for (uint32_t i = 0; i < (slot == ABI_CH_NOTIFY_WAIT_DEFAULT ? 1U : w->plan->strict ? 3U : 2U); i++) {
            /* A default of 1836 taken as milliseconds, or of a second or so, ends within this. */
            uint32_t delay_ms = slot == ABI_CH_NOTIFY_WAIT_DEFAULT ? 10 * EARLY_MS : EARLY_MS;
            wait_then_signal(w, waiter, (enum abi_slot_id)slot, route, index, timeouts_s[i], delay_ms, "");
        }
    }
}

void cf_case_long_wait(struct cf_world *w)
{
    enum abi_slot_id wait = cf_timed_wait(w);
    uint32_t route = cf_signaller(w);

    cf_open_all(w, CF_USUAL_BYTES);
    wait_then_signal(w, CF_CLIENT, wait, route, 0, HCOMM_NIC_DEFAULT_TIMEOUT_S, LONG_WAIT_MS,
                     ", after more than 3 s");
}

static int64_t time_failing_wait(struct cf_world *w, enum abi_slot_id slot, uint32_t timeout_s)
{
    int64_t since_ms = cf_now_ms();
    int32_t result = cf_try_wait(w, slot, 0, 0, timeout_s);
    int64_t elapsed_ms = cf_now_ms() - since_ms;

    /* A plugin that counts whole seconds may be up to one early. */
    if (result == HCCL_SUCCESS || elapsed_ms < (timeout_s - 1) * 1000 - 50 ||
        (w->plan->strict && result != HCCL_E_TIMEOUT))
        cf_fail_in(
            slot,
            cf_format("with no signal, %s returns TIMEOUT after %u s", abi_slots[slot].name, timeout_s).text,
            "it returned %s after %ld ms", cf_result_text(result).text, elapsed_ms);
    if (result != HCCL_E_TIMEOUT)
        cf_note("an expired wait returns %s, where HCOMM's plugins return TIMEOUT",
                cf_result_text(result).text);
    return elapsed_ms;
}

static int64_t slept_ms;

/* How long two seconds take, just now, for a plugin that counts short sleeps. */
static void count_sleeps(struct cf_world *w, uint32_t index)
{
    int64_t since_ms = cf_now_ms();

    (void)w, (void)index;
    for (uint32_t i = 0; i < 2000; i++)
        cf_sleep_us(1000);
    slept_ms = cf_now_ms() - since_ms;
}

static void check_duration(struct cf_world *w, enum abi_slot_id slot)
{
    struct cf_thread counter;
    int64_t elapsed_ms = time_failing_wait(w, slot, 2);

    if (elapsed_ms < 1900)
        time_failing_wait(w, slot, 4);
    if (elapsed_ms < 2 * 2000 + LATE_MS)
        return;
    cf_thread_start(&counter, count_sleeps, w, 0);
    elapsed_ms = time_failing_wait(w, slot, 2);
    cf_thread_join(&counter);
    if (elapsed_ms > 2 * slept_ms + LATE_MS)
        cf_fail_in(slot, cf_format("with no signal, %s returns after 2 s", abi_slots[slot].name).text,
                   "it took more than twice that, two times running: %ld ms", elapsed_ms);
}

void cf_case_timeout(struct cf_world *w)
{
    enum abi_slot_id slot = cf_timed_wait(w);

    cf_open_all(w, CF_USUAL_BYTES);
    if (w->side == CF_SERVER && cf_has(w, ABI_CH_NOTIFY_WAIT_ON_THREAD))
        slot = ABI_CH_NOTIFY_WAIT_ON_THREAD;
    cf_hint("the wait had timeOut 2 and no signal");
    check_duration(w, slot);
    cf_hint("an earlier wait on the index had timed out");
    uint32_t route = cf_route(w, ABI_SIGNALS);
    if (!cf_both(route != CF_ROUTE_COUNT && cf_status(w, 0) == HCOMM_CHANNEL_STATUS_READY))
        return;
    cf_signal(w, route, 0, 0);
    cf_wait(w, 0, 0);
}

/* The client waits on the lowest index and the server on a high one. Each gets the signals that a
 * truncated, masked or merely ordered index would take for its own, and itself sends the one it awaits. */
void cf_case_other_index(struct cf_world *w)
{
    uint32_t route = cf_signaller(w), top = 2;

    cf_timed_wait(w);
    open_wide(w);
    while (2 * top + 1 < w->notify_num && top < 256)
        top *= 2;
    uint32_t awaited = w->side == CF_CLIENT ? 0 : top + 1;
    for (uint32_t index = 1; index <= top; index *= 2) {
        if (w->side == CF_SERVER || index == 1 || index == top)
            cf_signal(w, route, 0, index);
    }
    cf_signal(w, route, 0, awaited);
    if (w->facts.progress != CF_PROGRESS_WAIT)
        cf_meet_helping(w);
    for (uint32_t slot = ABI_CH_NOTIFY_WAIT; slot < ABI_CH_NOTIFY_WAIT_DEFAULT; slot++) {
        if (cf_has(w, slot) && cf_try_wait(w, (enum abi_slot_id)slot, 0, awaited, 1) == HCCL_SUCCESS)
            cf_fail_in(slot, cf_format("%s on index %u fails", abi_slots[slot].name, awaited).text,
                       "it returned 0, although the peer had signalled only %s, and this end only the peer",
                       cf_format(awaited ? "0, 1 and %u" : "powers of two up to %u, and the next", top).text);
    }
}

void cf_case_consumed(struct cf_world *w)
{
    uint32_t signaller = cf_signaller(w), turn = 0;
    enum abi_slot_id wait = cf_timed_wait(w);

    cf_open_all(w, CF_MIB + CF_KIB);
    for (uint32_t route = 0; route < CF_ROUTE_COUNT; route++) {
        uint32_t effects = cf_route_effects(route), side = turn % 2;
        if (!cf_has(w, route) || !(effects & ABI_SIGNALS))
            continue;
        /* Long enough to be split, where each piece might carry the signal. */
        cf_add(w, route, side, effects & ABI_REDUCES ? 2 * CF_USUAL_BYTES : CF_MIB)->notify = 1;
        cf_run(w);
        wait_then_signal(
            w, !side, wait, signaller, 1, w->plan->timeout_s, EARLY_MS / 2,
            cf_format(" again, after one signal from %s and one wait", cf_route_name(route).text).text);
        turn++;
    }
    /* A busy machine may have kept those waits from returning early. */
    if (cf_try_wait(w, wait, 0, 1, 1) == HCCL_SUCCESS)
        cf_fail_in(wait, "a wait fails once every signal has had its wait", "it returned 0");
}

void cf_case_fresh(struct cf_world *w)
{
    uint32_t route = cf_signaller(w);
    enum abi_slot_id wait = cf_timed_wait(w);

    /* Fills what malloc returns with 0x5a, and what is freed with 0xa5. A sanitizer has fills of its own. */
    mallopt(M_PERTURB, 0xa5);
    cf_hint("memory from malloc was not zero");
    w->reuses_port = w->plan->variant > 0;
    cf_open_all(w, CF_USUAL_BYTES);
    for (uint32_t waiter = 0; waiter < 2; waiter++)
        wait_then_signal(w, waiter, wait, route, waiter, w->plan->timeout_s, EARLY_MS, " on a new channel");
    if (w->facts.progress == CF_PROGRESS_WAIT)
        return;
    cf_signal(w, route, 0, 0);
    cf_meet_helping(w);
    cf_destroy_channel(w, 0);
    cf_meet();
    cf_hint(
        "memory from malloc was not zero, and an earlier channel had been destroyed with a signal unused");
    cf_connect(w, 0);
    if (w->side == CF_SERVER && cf_try_wait(w, wait, 0, 0, 1) == HCCL_SUCCESS)
        cf_fail_in(wait, "a wait on a new channel fails", "it returned 0 before the signal was sent");
}

void cf_case_every_index(struct cf_world *w)
{
    enum {
        GROUP = 6
    };
    uint32_t route = cf_signaller(w), with_data = cf_route(w, ABI_WRITES | ABI_SIGNALS);

    open_wide(w);
    uint32_t last = w->notify_num - 1;
    for (uint32_t side = 0; side < 2; side++) {
        cf_add(w, route, side, 64)->notify = last;
        cf_run(w);
        cf_add(w, with_data != CF_ROUTE_COUNT ? with_data : route, side, 64)->notify = last;
        cf_run(w);
    }
    /* Several indices are outstanding, but arrive in the order of the waits. */
    uint32_t group = w->fence_slot == CF_NO_SLOT || w->facts.progress == CF_PROGRESS_WAIT ? 1 : GROUP;
    for (uint32_t done = 0; done <= last && done < 1024; done += group) {
        bool sends = w->side == done / group % 2;

        for (uint32_t i = done; i < done + group && i <= last && sends; i++)
            cf_signal(w, route, 0, last - i);
        if (group > 1)
            cf_meet_helping(w);
        for (uint32_t i = done; i < done + group && i <= last && !sends; i++)
            cf_wait(w, 0, last - i);
        cf_meet_helping(w);
        cf_keep_pace(w, done + group, last + 1, "indices");
    }
}

void cf_case_counted(struct cf_world *w)
{
    enum {
        REPEATS = 300
    };
    uint32_t route = cf_signaller(w);

    cf_open_all(w, CF_USUAL_BYTES);
    for (uint32_t i = 0; i < REPEATS + 2 && w->side == CF_CLIENT; i++) {
        struct cf_op op = cf_signal_op(w, route, 0, i < REPEATS ? 0 : i - REPEATS + 1);
        cf_submit(w, &op, 1);
    }
    cf_fence(w, 0);
    cf_meet_helping(w);
    cf_hint(cf_format("index 0 had been signalled %d times, and then 1 and 2 once", REPEATS).text);
    for (uint32_t i = 0; i < REPEATS + 2 && w->side == CF_SERVER; i++)
        cf_wait(w, 0, i < 2 ? 2 - i : 0);
}

void cf_case_no_overtaking(struct cf_world *w)
{
    uint32_t signaller = cf_signaller(w), with_data = cf_route(w, ABI_WRITES | ABI_SIGNALS);

    cf_need(cf_route(w, ABI_WRITES) != CF_ROUTE_COUNT, "write");
    cf_open_all(w, 2 * CF_MIB);
    w->notifies_in_order = true;
    for (uint32_t round = 0; round < 24 && (round < 4 || w->has_time); round++) {
        uint32_t reducer = cf_route(w, ABI_WRITES | ABI_REDUCES), side = round % 2;

        w->regions[0].cursors[CF_CLIENT] = w->regions[0].cursors[CF_SERVER] = 0;
        for (uint32_t i = 0; i < 6; i++)
            cf_add(w, cf_any_route(w, ABI_WRITES), side, 1 + cf_below(w, round % 3 ? 200 : 256 * CF_KIB));
        if (reducer != CF_ROUTE_COUNT)
            cf_add(w, reducer, side, 4 * CF_KIB);
        cf_add(w, round % 4 < 2 || with_data == CF_ROUTE_COUNT ? signaller : with_data, side, 8);
        cf_run(w);
    }
}

void cf_case_poll(struct cf_world *w)
{
    enum {
        POLLS = 3, /* a busy machine may delay some */
        AT_ONCE_MS = 500
    };
    uint32_t route = cf_signaller(w);
    enum abi_slot_id wait = cf_timed_wait(w);
    int32_t result;

    cf_open_all(w, CF_USUAL_BYTES);
    cf_hint("the wait had timeOut 0");
    for (uint32_t tries = 1;; tries++) {
        int64_t since_ms = cf_now_ms();
        result = cf_try_wait(w, wait, 0, 0, 0);
        int64_t elapsed_ms = cf_now_ms() - since_ms;
        if (result == HCCL_E_TIMEOUT && elapsed_ms <= AT_ONCE_MS)
            break;
        if (result != HCCL_E_TIMEOUT || tries == POLLS)
            cf_fail_in(wait, "TIMEOUT at once", "it returned %s after %ld ms", cf_result_text(result).text,
                       elapsed_ms);
    }
    cf_meet();
    cf_signal(w, route, 0, 0);
    int64_t since_ms = cf_now_ms();
    while ((result = cf_try_wait(w, wait, 0, 0, 0)) == HCCL_E_TIMEOUT &&
           cf_now_ms() - since_ms < w->plan->timeout_s * 1000)
        cf_sleep_us(500);
    if (result != HCCL_SUCCESS)
        cf_fail_in(wait, "polling finds the peer's signal", "it still returned %s after %ld ms",
                   cf_result_text(result).text, cf_now_ms() - since_ms);
}
