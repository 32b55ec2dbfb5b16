/* Several threads in one plugin. */
#include <sched.h>
#include <unistd.h>

#include "cf_cases.h"

enum {
    THREADS = 4
};

static pthread_barrier_t start;
static atomic_uint busy_threads;

/* The working route after this one with the same effects, round and round: each may lack a lock of its own.
 */
static uint32_t next_alike(const struct cf_world *w, uint32_t route)
{
    uint32_t effects = cf_route_effects(route);

    do
        route = (route + 1) % CF_ROUTE_COUNT;
    while (cf_route_effects(route) != effects || !cf_has(w, route));
    return route;
}

/* The threads' end signals and waits for as long as they work, and the other end answers. */
static void signal_meanwhile(struct cf_world *w, bool has_threads)
{
    for (uint32_t route = cf_signaller(w);; route = next_alike(w, route)) {
        uint8_t more = busy_threads > 0;

        if (has_threads) {
            cf_send(&more, sizeof(more));
        } else {
            cf_help_until_heard(w);
            cf_receive(&more, sizeof(more));
        }
        if (!more)
            return;
        if (has_threads)
            cf_signal(w, route, 0, 1);
        cf_wait(w, 0, !has_threads);
        if (!has_threads)
            cf_signal(w, route, 0, 0);
    }
}

/* Spreads the threads over the processors, where the scheduler would often run them one after another. */
static void start_together(uint32_t index)
{
    cpu_set_t allowed, chosen;

    CPU_ZERO(&chosen);
    if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) {
        uint32_t skipped = (index + (uint32_t)getpid()) % (uint32_t)CPU_COUNT(&allowed);
        for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
            if (CPU_ISSET(cpu, &allowed) && skipped-- == 0)
                CPU_SET(cpu, &chosen);
        }
        sched_setaffinity(0, sizeof(chosen), &chosen);
    }
    pthread_barrier_wait(&start);
}

static void run_threads(struct cf_world *w, void (*run)(struct cf_world *, uint32_t))
{
    struct cf_thread threads[THREADS];

    pthread_barrier_init(&start, NULL, THREADS);
    busy_threads = THREADS;
    for (uint32_t i = 0; i < THREADS; i++)
        cf_thread_start(&threads[i], run, w, i);
    if (w->part == ABI_SIGNALS)
        signal_meanwhile(w, true);
    for (uint32_t i = 0; i < THREADS; i++)
        cf_thread_join(&threads[i]);
    pthread_barrier_destroy(&start);
}

/* A thread's fence vouches for its own transfers, whatever the others are doing. */
static void submit_share(struct cf_world *w, uint32_t index)
{
    uint32_t share = w->op_count / THREADS, burst = 1 + index * index * 4;
    const struct cf_op *ops = &w->ops[index * share];

    start_together(index);
    for (uint32_t done = 0; done < share; done += burst) {
        uint32_t count = share - done < burst ? share - done : burst;

        for (uint32_t i = done; i < done + count; i++)
            cf_submit(w, &ops[i], 1);
        cf_fence(w, 0);
        for (uint32_t i = done; i < done + count && w->fence_slot != CF_NO_SLOT; i++) {
            if (cf_target_side(&ops[i]) == w->side)
                cf_check_op(w, &ops[i], "when the same thread's fence returns");
        }
    }
    busy_threads--;
}

void cf_case_concurrent(struct cf_world *w)
{
    static const uint32_t effects[] = {ABI_WRITES, ABI_WRITES, ABI_READS, ABI_WRITES | ABI_REDUCES};
    uint32_t mover = cf_mover(w), share = 8;

    cf_need(!(cf_route_effects(mover) & ABI_SIGNALS), "transfer without a notify");
    if (w->part == ABI_SIGNALS)
        cf_signaller(w);
    if (w->part == ABI_SIGNALS && w->facts.progress == CF_PROGRESS_WAIT)
        cf_skip("transfers stop between the target's waits");
    cf_open_all(w, 4 * CF_MIB);
    cf_hint(w->part ? "four threads were transferring on the channel while a fifth signalled and waited"
                    : "four threads were calling on the channel");
    for (uint32_t round = 0; round < (w->part ? 6 : 12) && (round < 2 || w->has_time); round++) {
        /* Long transfers are split, and so can interleave; many short ones find a narrow race. */
        bool long_ones = round % 4 == 1;
        int64_t since_ms = cf_now_ms();

        w->regions[0].cursors[CF_CLIENT] = w->regions[0].cursors[CF_SERVER] = 0;
        for (uint32_t i = 0; i < THREADS * (long_ones ? 4 : share); i++) {
            uint32_t route = cf_any_route(w, effects[cf_below(w, long_ones ? 3 : 4)]);
            cf_add(w, route != CF_ROUTE_COUNT ? route : mover, round / 2 % 2,
                   long_ones ? 200 * CF_KIB + i : 1 + cf_below(w, 400));
        }
        cf_prepare(w);
        if (w->side == w->ops[0].side)
            run_threads(w, submit_share);
        else if (w->part == ABI_SIGNALS)
            signal_meanwhile(w, false);
        cf_conclude(w);
        if (cf_both(cf_now_ms() - since_ms < w->plan->budget_ms / 16) && share < 512)
            share *= 4;
    }
}

static void wait_for_answer(struct cf_world *w, uint32_t index)
{
    (void)index;
    cf_wait(w, 0, 0);
}

void cf_case_wait_alongside(struct cf_world *w)
{
    uint32_t route = cf_signaller(w);
    struct cf_thread waiter;

    cf_open_all(w, CF_USUAL_BYTES);
    cf_hint("one of the client's threads was waiting for the answer to a signal that another had to send");
    for (uint32_t i = 0; i < 3; i++) {
        if (w->side == CF_SERVER) {
            cf_wait(w, 0, 1);
            cf_signal(w, route, 0, 0);
            continue;
        }
        cf_thread_start(&waiter, wait_for_answer, w, 0);
        cf_sleep_us(30000U << i);
        cf_signal(w, route, 0, 1);
        cf_thread_join(&waiter);
    }
}

static void churn_regions(struct cf_world *w, uint32_t index)
{
    static struct cf_blob blobs[THREADS];
    uint8_t *pages = cf_map(CF_GUARD_BYTES);

    start_together(index);
    for (uint32_t i = 0; i < 40000 && (i < 50 || cf_now_ms() - w->started_ms < w->plan->budget_ms / 4); i++) {
        void *handle = NULL;
        int32_t result = cf_register(w, pages, CF_GUARD_BYTES, &handle);

        cf_expect_success(ABI_EP_REGISTER_MEMORY, result);
        if (cf_has(w, ABI_EP_MEMORY_EXPORT))
            cf_expect_success(ABI_EP_MEMORY_EXPORT, cf_export(w, handle, &blobs[index]));
        cf_expect_success(ABI_EP_UNREGISTER_MEMORY, cf_unregister(w, handle));
    }
}

void cf_case_concurrent_memory(struct cf_world *w)
{
    uint8_t *pages = cf_map(THREADS * CF_GUARD_BYTES);
    void *handles[THREADS];

    cf_need(cf_has(w, ABI_EP_REGISTER_MEMORY) && cf_has(w, ABI_EP_UNREGISTER_MEMORY), "unregisterMemory");
    cf_open_endpoint(w);
    for (uint32_t i = 0; i < THREADS; i++) {
        if (cf_register(w, pages + i * CF_GUARD_BYTES, CF_GUARD_BYTES, &handles[i]) != HCCL_SUCCESS)
            cf_skip("the plugin has no room for %d regions", THREADS);
    }
    for (uint32_t i = 0; i < THREADS; i++)
        cf_unregister(w, handles[i]);
    cf_hint("four threads were each registering, exporting and unregistering a page, time after time");
    w->started_ms = cf_now_ms();
    run_threads(w, churn_regions);
}

static void exchange_signals(struct cf_world *w, uint32_t index)
{
    uint32_t route = cf_signaller(w);

    start_together(index);
    for (uint32_t i = 0; i < 50; i++) {
        if (w->side == CF_CLIENT)
            cf_signal(w, route, 0, index);
        int64_t since_ms = cf_now_ms();
        cf_wait(w, 0, index);
        if (cf_now_ms() - since_ms >= w->plan->timeout_s * 1000)
            cf_fail_in(w->wait_slot, "a waiter wakes when its signal arrives", "it slept until its timeout");
        if (w->side == CF_SERVER)
            cf_signal(w, route, 0, index);
    }
}

void cf_case_concurrent_notify(struct cf_world *w)
{
    cf_signaller(w);
    cf_open_all(w, CF_USUAL_BYTES);
    cf_hint("four threads were waiting, each on its own index");
    run_threads(w, exchange_signals);
}
