/* SPDX-License-Identifier: Apache-2.0 */
/* A mock device that fails. A plugin may recover or give up, but what it reports as done must be done. */
#include "cf_cases.h"

#define FAULT(kind, keys) "{\"kind\": \"" kind "\", " keys "}"
#define COMPLETION(status, nth) FAULT("completion", "\"status\": \"" status "\", \"nth\": " #nth)

enum {
    /* Four tries, 67 ms apart: they outlast the short flap, and not the long one. */
    RETRY_COUNT = 3,
    RETRY_INTERVAL = 14,
    REAPING_US = 5000,
    POLLS_BEFORE_FENCE = 10,
    STRIKE_US = 1000,
    MAX_ROUNDS = 4,
    GAP_BYTES = 100, /* between transfers, which all get fresh ranges */
    SLOW_FAILURE_MS = 3000
};

/* What else the struck end does, in which a plugin may meet the error and forget it. */
enum meanwhile {
    NOTHING,
    WAITS, /* for a signal that nobody sends */
    POLLS  /* getStatus, between the last transfer and the fence */
};

static const struct mishap {
    const char *fault;
    uint32_t struck; /* the client makes the transfers */
    uint32_t effects, count;
    uint64_t bytes;
    enum meanwhile meanwhile;
} mishaps[] = {
    [CF_WRITE_FAILS] = {COMPLETION("remote_access", 1), CF_CLIENT, ABI_WRITES, 1, 64, WAITS},
    [CF_READ_FAILS] = {COMPLETION("retry_exceeded", 1), CF_CLIENT, ABI_READS, 1, 4096, POLLS},
    [CF_ONE_OF_MANY_WRITES_FAILS] = {COMPLETION("remote_operation", 3), CF_CLIENT, ABI_WRITES, 1200, 300,
                                     NOTHING},
    [CF_ONE_OF_MANY_READS_FAILS] = {COMPLETION("flushed", 3), CF_CLIENT, ABI_READS, 20, 300, NOTHING},
    [CF_SIGNALLING_WRITE_FAILS] = {COMPLETION("rnr_exceeded", 1), CF_CLIENT, ABI_WRITES | ABI_SIGNALS, 1,
                                   100000, NOTHING},
    [CF_REDUCTION_FAILS] = {COMPLETION("local_access", 1), CF_CLIENT, ABI_WRITES | ABI_REDUCES, 1, 4096,
                            NOTHING},
    [CF_STRIPE_FAILS] = {COMPLETION("remote_access", 2), CF_CLIENT, ABI_WRITES, 1, 200000, NOTHING},
    [CF_SHORT_FLAP] = {FAULT("port_flap", "\"nth\": 1, \"down_ms\": 100"), CF_CLIENT, ABI_WRITES, 8, 3000,
                       NOTHING},
    [CF_LONG_FLAP] = {FAULT("port_flap", "\"nth\": 1, \"down_ms\": 600"), CF_CLIENT, ABI_READS, 8, 3000,
                      WAITS},
    [CF_FLAP_AT_TARGET] = {FAULT("port_flap", "\"at_ms\": 0, \"down_ms\": 600"), CF_SERVER, ABI_WRITES, 8,
                           3000, NOTHING},
    [CF_QUEUE_DIES] = {FAULT("queue_fatal", "\"nth\": 1"), CF_CLIENT, ABI_WRITES, 8, 3000, WAITS},
    [CF_COMPLETION_QUEUE_DIES] = {FAULT("queue_fatal", "\"nth\": 1, \"part\": \"completion\""), CF_CLIENT,
                                  ABI_WRITES, 1, 3000, NOTHING},
    [CF_DEVICE_DIES] = {FAULT("device_fatal", "\"nth\": 1"), CF_CLIENT, ABI_READS, 8, 3000, WAITS},
    [CF_DEVICE_DIES_AT_TARGET] = {FAULT("device_fatal", "\"at_ms\": 0"), CF_SERVER, ABI_WRITES, 1, 3000,
                                  WAITS},
    [CF_WRITE_FAILS_BEFORE_POLL] = {COMPLETION("local_length", 1), CF_CLIENT, ABI_WRITES, 1, 4096, POLLS},
};

/* What the client was told of a round. */
struct account {
    uint32_t done; /* the first so many operations were accepted, and a fence after them returned 0 */
    uint32_t failed, slow;
};

static void wait_in_vain(struct cf_world *w, uint32_t index)
{
    (void)index;
    cf_set_patience(CF_PATIENCE_LONELY);
    if (cf_try_wait(w, w->wait_slot, 0, 0, 1) == HCCL_SUCCESS)
        cf_fail_in(w->wait_slot, "a wait fails when nobody signals", "it returned 0");
}

static bool fence(const struct cf_world *w, uint32_t accepted, struct account *account)
{
    if (cf_try_fence(w, 0) != HCCL_SUCCESS)
        return false;
    account->done = accepted;
    return true;
}

/* Stops at the first error. An error of one call says nothing of those before it: their fence does. */
static struct account transfer(struct cf_world *w)
{
    struct account account = {.failed = true};
    int64_t since_ms = cf_now_ms();
    uint32_t accepted = 0;
    bool fenced = true;

    while (accepted < w->op_count && fenced) {
        const struct cf_op *op = &w->ops[accepted];
        struct cf_args args = cf_op_args(w, op);

        /* So that the last transfer finds the failed completion waiting. */
        if (accepted + 1 == w->op_count && accepted > 0)
            cf_sleep_us(REAPING_US);
        int32_t result = cf_call_route(w, 0, op->route, &args);
        if (result == HCCL_E_AGAIN && cf_now_ms() - since_ms < w->plan->lonely_timeout_s * 1000)
            fenced = fence(w, accepted, &account);
        else if (result == HCCL_SUCCESS)
            accepted++;
        else
            break;
    }
    for (uint32_t i = 0; mishaps[w->part].meanwhile == POLLS && i < POLLS_BEFORE_FENCE; i++) {
        cf_sleep_us(REAPING_US);
        cf_call(&w->channels[0].object, ABI_CH_GET_STATUS,
                &(struct cf_args){{[ABI_PARAM_STATUS_OUT] = (uintptr_t) & (int32_t){0}}});
    }
    if (fenced)
        account.failed = !fence(w, accepted, &account) || accepted < w->op_count;
    account.slow = cf_now_ms() - since_ms > SLOW_FAILURE_MS;
    return account;
}

static void check_done(const struct cf_world *w, uint32_t done)
{
    struct cf_text when =
        cf_format("when the transfer and %s have both returned 0", abi_slots[w->fence_slot].name);

    for (const struct cf_op *op = w->ops; op < w->ops + done; op++) {
        if (cf_target_side(op) == w->side)
            cf_check_op(w, op, when.text);
    }
}

/* The signal may come although its sender saw an error, but never without its data. */
static void check_signal(const struct cf_world *w, const struct account *account)
{
    if (!account->failed)
        cf_wait(w, 0, w->ops[0].notify);
    else if (cf_try_wait(w, w->wait_slot, 0, w->ops[0].notify, 1) != HCCL_SUCCESS)
        return;
    cf_check_op(w, &w->ops[0], "when the wait for the notify returns");
}

static struct account run_round(struct cf_world *w, uint32_t route, uint32_t count, uint64_t bytes)
{
    struct account account;

    for (uint32_t i = 0; i < count; i++)
        cf_add(w, route, CF_CLIENT, bytes);
    cf_prepare(w);
    if (w->side == CF_CLIENT) {
        account = transfer(w);
        check_done(w, account.done);
        cf_send(&account, sizeof(account));
    } else {
        cf_help_until_heard(w);
        cf_receive(&account, sizeof(account));
        check_done(w, account.done < count ? account.done : count);
        if (cf_route_effects(route) & ABI_SIGNALS)
            check_signal(w, &account);
    }
    cf_meet_helping(w);
    w->op_count = 0;
    w->round++;
    return account;
}

/* Without the kind that the mishap is about, a write stands for a read and a read for a write. */
static uint32_t choose_route(struct cf_world *w, const struct mishap *mishap)
{
    uint32_t route = mishap->effects <= ABI_READS ? cf_copier(w, mishap->effects == ABI_READS)
                                                  : cf_any_route(w, mishap->effects);

    cf_need(route != CF_ROUTE_COUNT && (mishap->effects > ABI_READS || cf_route_effects(route) <= ABI_READS),
            "transfer of that kind");
    return route;
}

void cf_case_fault(struct cf_world *w)
{
    const struct mishap *mishap = &mishaps[w->part];
    uint32_t route = choose_route(w, mishap);
    bool struck_here = w->side == mishap->struck, struck = false;
    bool waits = mishap->meanwhile == WAITS && struck_here && w->wait_slot < ABI_CH_NOTIFY_WAIT_DEFAULT;
    struct account account = {0};
    struct cf_thread waiter;

    if (w->fence_slot == CF_NO_SLOT || w->facts.progress == CF_PROGRESS_WAIT)
        cf_omit(CF_UNSEEN, "the plugin has no fence that tells whether a transfer is done");
    if (w->plan->protocol == COMM_PROTOCOL_ROCE) {
        cf_default_field(w, "roceAttr.retryCnt", RETRY_COUNT);
        cf_default_field(w, "roceAttr.retryInterval", RETRY_INTERVAL);
    }
    cf_open_all(w, CF_USUAL_BYTES + MAX_ROUNDS * mishap->count * (mishap->bytes + GAP_BYTES));
    cf_exercise(w, 0);
    if (cf_has(w, ABI_CH_FENCE + w->part % 3))
        w->fence_slot = (enum abi_slot_id)(ABI_CH_FENCE + w->part % 3);
    cf_hint(cf_format("the %s's device had been given the fault %s",
                      mishap->struck == CF_CLIENT ? "client" : "server", mishap->fault)
                .text);
    cf_set_patience(CF_PATIENCE_LONELY);
    if (waits)
        cf_thread_start(&waiter, wait_in_vain, w, 0);
    size_t strikes = cf_strikes();
    if (struck_here)
        cf_inject(mishap->fault);
    for (uint32_t i = 0;
         struck_here && w->side == CF_SERVER && cf_strikes() == strikes && i < w->plan->timeout_s * 1000; i++)
        cf_sleep_us(STRIKE_US);
    /* A plugin that gathers transfers into few requests takes longer to reach the nth. */
    for (uint32_t i = 0; i < MAX_ROUNDS && !struck; i++) {
        account = run_round(w, route, mishap->count, mishap->bytes);
        struck = !cf_both(!struck_here || cf_strikes() == strikes);
    }
    if (!account.slow)
        run_round(w, route, 1, 64);
    if (waits)
        cf_thread_join(&waiter);
    if (!struck)
        cf_leave_out(CF_UNSEEN, "the transfers did not reach the mock device, so no fault struck");
}
