/* Writes, reads, reductions, batches and fences. */
#include "abi_names.h"
#include "cf_cases.h"
#include "cf_numbers.h"

enum {
    MOVES = ABI_WRITES | ABI_READS
};

/* Lists the working routes whose effects, under `mask`, are `effects`. Skips the case if there are none. */
static uint32_t list_routes(const struct cf_world *w, uint32_t first, uint32_t end, uint32_t mask,
                            uint32_t effects, uint32_t *routes, const char *what)
{
    uint32_t count = 0;

    for (uint32_t route = first; route < end; route++) {
        if (cf_has(w, route) && (cf_route_effects(route) & (MOVES | ABI_SIGNALS)) &&
            (cf_route_effects(route) & mask) == effects)
            routes[count++] = route;
    }
    cf_need(count > 0, what);
    return count;
}

static uint32_t route_or_mover(struct cf_world *w, uint32_t effects)
{
    uint32_t route = cf_any_route(w, effects);

    return route < CF_ROUTE_COUNT ? route : cf_mover(w);
}

/* Every size to 70, then each power of two with its neighbours, and a few others that buffers have. */
static uint64_t nth_size(uint32_t n)
{
    enum {
        SMALL = 70,
        POWERS = 11
    };
    static const uint64_t others[] = {1000, 1460, 1472, 1500, 9000, 12288, 65507, 100003, 196608, 300001};

    if (n < SMALL)
        return n + 1;
    n -= SMALL;
    if (n < 3 * POWERS)
        return (UINT64_C(128) << n / 3) + n % 3 - 1;
    n -= 3 * POWERS;
    return n < CF_COUNT(others) ? others[n] : 0;
}

void cf_case_exact(struct cf_world *w)
{
    static const uint64_t firsts[] = {1, 61, 4099, CF_MIB + 3};
    uint32_t routes[CF_ROUTE_COUNT], sizes = 0;
    uint32_t count = list_routes(w, 0, CF_BATCH_ROUTE, UINT32_MAX, w->part, routes,
                                 w->part == ABI_READS    ? "read"
                                 : w->part == ABI_WRITES ? "write"
                                                         : "write with notify");

    cf_open_all(w, CF_MIB + CF_USUAL_BYTES);
    for (uint32_t i = 0; i < count * CF_COUNT(firsts); i++) {
        cf_add(w, routes[i % count], (i + i / count) % 2, firsts[i / count]);
        cf_run(w);
    }
    while (nth_size(sizes) > 0)
        sizes++;
    /* Every size through one slot or another, before any is repeated; a round has one direction. */
    for (uint32_t pass = 0; pass < count && (pass == 0 || w->has_time); pass++) {
        for (uint32_t i = 0; i < sizes && (pass == 0 || w->has_time); i++)
            cf_add(w, routes[(pass + i) % count], pass % 2, nth_size(i * 37 % sizes));
        cf_run(w);
    }
}

/* A refusal must change nothing, which the next round's check sees. */
static void try_refused(struct cf_world *w, uint32_t route, int32_t type, int32_t reduce_op)
{
    struct cf_op op = {.route = route,
                       .side = w->side,
                       .offsets = {64, 64},
                       .bytes = 64,
                       .type = type,
                       .reduce_op = reduce_op};

    if (w->side == CF_CLIENT && cf_try(w, &op) == HCCL_SUCCESS)
        cf_try_fence(w, 0);
}

void cf_case_reduce(struct cf_world *w)
{
    uint32_t routes[CF_ROUTE_COUNT];
    uint32_t count = list_routes(w, 0, CF_BATCH_ROUTE, ABI_REDUCES, ABI_REDUCES, routes, "reduce");

    cf_open_all(w, 4 * CF_USUAL_BYTES);
    for (uint32_t pass = 0; pass < 3 * count && (pass < count || w->has_time); pass++) {
        uint32_t route = routes[pass % count];

        for (int32_t i = 0; i < CF_TYPE_COUNT * CF_OP_COUNT; i++) {
            int32_t type = i / CF_OP_COUNT, reduce_op = i % CF_OP_COUNT;
            uint64_t elements = pass < count       ? 67
                                : pass < 2 * count ? 1 + cf_below(w, 7)
                                                   : 1 + cf_below(w, 600);
            if (w->facts.reduces[route][type] >> reduce_op & 1)
                cf_add_reduce(w, route, pass / count % 2, elements, type, reduce_op);
        }
        cf_run(w);
    }
    cf_meet_helping(w);
    for (int32_t i = 0; i < (int32_t)count * CF_TYPE_COUNT * CF_OP_COUNT; i++) {
        uint32_t route = routes[i / (CF_TYPE_COUNT * CF_OP_COUNT)];
        int32_t type = i / CF_OP_COUNT % CF_TYPE_COUNT, reduce_op = i % CF_OP_COUNT;
        if (cf_knows_type(type) && !(w->facts.reduces[route][type] >> reduce_op & 1))
            try_refused(w, route, type, reduce_op);
    }
    cf_fence(w, 0);
    cf_finish(w, 0);
    cf_check_memory(w, "after reductions that were refused");
}

void cf_case_reduce_large(struct cf_world *w)
{
    uint32_t routes[CF_ROUTE_COUNT];
    uint32_t count = list_routes(w, 0, CF_BATCH_ROUTE, ABI_REDUCES, ABI_REDUCES, routes, "reduce");

    cf_open_all(w, 2 * CF_MIB);
    for (uint32_t i = 0; i < count; i++) {
        /* The widest SUM shows a chunk that is split inside an element, skipped or applied twice. */
        int32_t widest = -1;
        for (int32_t type = 0; type <= HCOMM_DATA_TYPE_BFP16; type++) {
            if ((w->facts.reduces[routes[i]][type] & 1 << HCOMM_REDUCE_SUM) &&
                abi_data_type_size(type) > abi_data_type_size(widest))
                widest = type;
        }
        if (widest < 0)
            cf_add(w, routes[i], i % 2, CF_MIB + 4001);
        else
            cf_add_reduce(w, routes[i], i % 2, CF_MIB / abi_data_type_size(widest) + 1001, widest,
                          HCOMM_REDUCE_SUM);
        cf_run(w);
    }
}

void cf_case_batch(struct cf_world *w)
{
    static const uint32_t lengths[] = {2, 3, 17, 33, 65, 300};
    uint32_t routes[CF_ROUTE_COUNT];
    uint32_t count = list_routes(w, CF_BATCH_ROUTE, CF_ROUTE_COUNT, 0, 0, routes, "batch");

    cf_open_all(w, 4 * CF_USUAL_BYTES);
    for (uint32_t i = 0; i < 2 * count; i++) {
        cf_add(w, routes[i / 2], i % 2, 200 + i);
        cf_run(w);
    }
    for (uint32_t i = 0; i < CF_COUNT(lengths) && cf_has(w, CF_BATCH_ROUTE + HCOMM_TRANSFER_TYPE_WRITE);
         i++) {
        for (uint32_t entry = 0; entry < lengths[i]; entry++) {
            uint32_t route =
                CF_BATCH_ROUTE + (cf_below(w, 3) ? HCOMM_TRANSFER_TYPE_WRITE : HCOMM_TRANSFER_TYPE_READ);
            cf_add(w, cf_has(w, route) ? route : routes[0], i % 2, 1 + cf_below(w, 200));
        }
        cf_run(w);
    }
    for (uint32_t round = 0; round < 60 && (round < 4 || w->has_time); round++) {
        for (uint32_t entry = 0; entry < 4; entry++)
            cf_add(w, routes[cf_below(w, count)], round % 2, 1 + cf_below(w, 3000));
        cf_run(w);
    }
}

/* Whether three writes to one place left the last one's bytes. */
static bool last_write_wins(struct cf_world *w, uint32_t route)
{
    for (uint32_t i = 0; i < 3; i++)
        cf_add(w, route, CF_CLIENT, 256)->offsets[CF_SERVER] = 64;
    struct cf_op last = w->ops[w->op_count - 1];
    cf_prepare(w);
    cf_submit(w, w->ops, w->op_count);
    if (w->side == CF_CLIENT)
        cf_fence(w, 0);
    cf_finish(w, 0);
    w->op_count = 0;
    return cf_both(cf_op_landed(w, &last));
}

void cf_case_batch_order(struct cf_world *w)
{
    enum {
        TRIALS = 12
    };
    uint32_t batch = CF_BATCH_ROUTE + HCOMM_TRANSFER_TYPE_WRITE, single = cf_route(w, ABI_WRITES), kept = 0;

    cf_need(cf_has(w, batch) && single != batch && w->fence_slot != CF_NO_SLOT, "batch, write and fence");
    cf_open_all(w, CF_USUAL_BYTES);
    for (uint32_t i = 0; i < TRIALS; i++) {
        if (!last_write_wins(w, single))
            cf_skip("separate writes take effect in any order, so the order of submission cannot be seen");
        kept += last_write_wins(w, batch);
    }
    if (kept < TRIALS / 2)
        cf_fail_in(ABI_CH_BATCH_TRANSFER_ON_THREAD,
                   "the last of three writes to one place wins, as it does singly",
                   "in %u of %d batches it did not", TRIALS - kept, TRIALS);
}

void cf_case_fence(struct cf_world *w)
{
    static const uint32_t counts[] = {1, 40, 1, 3};
    static const uint64_t sizes[] = {64, 3000, 2 * CF_MIB, 300 * CF_KIB};

    cf_need(w->fence_slot != CF_NO_SLOT, "fence or drain");
    cf_open_all(w, 2 * CF_MIB + CF_USUAL_BYTES);
    w->overwrites_sources = true;
    for (uint32_t turn = 0; turn < 4 * CF_COUNT(sizes) && (turn < CF_COUNT(sizes) || w->has_time); turn++) {
        for (uint32_t slot = ABI_CH_FENCE; slot <= ABI_CH_DRAIN_ON_THREAD; slot++) {
            uint32_t shape = turn % CF_COUNT(sizes);
            if (!cf_has(w, slot))
                continue;
            w->fence_slot = (enum abi_slot_id)slot;
            for (uint32_t reads = 0; reads < 2; reads++) {
                for (uint32_t i = 0; i < counts[shape]; i++) {
                    uint32_t effects =
                        (uint32_t)((reads ? ABI_READS : ABI_WRITES) | (turn == 5 ? ABI_REDUCES : 0));
                    uint64_t bytes = turn < 2 * CF_COUNT(sizes) ? sizes[shape] : 1 + sizes[shape] / 64;
                    cf_add(w, route_or_mover(w, effects), turn / CF_COUNT(sizes) % 2, bytes);
                }
                cf_run(w);
            }
        }
    }
}

void cf_case_fence_order(struct cf_world *w)
{
    uint32_t signaller = cf_route(w, ABI_SIGNALS);

    cf_need(w->fence_slot != CF_NO_SLOT && cf_route(w, ABI_WRITES) != CF_ROUTE_COUNT, "write and fence");
    cf_open_all(w, CF_MIB);
    for (uint32_t round = 0; round < 24 && (round < 4 || w->has_time); round++) {
        uint32_t side = round / 4 % 2, follower = cf_any_route(w, round % 2 ? ABI_READS : ABI_WRITES);
        uint64_t bytes = round % 4 < 2 ? 200 * CF_KIB : 1 + cf_below(w, 2 * CF_KIB), tail = 1 + bytes / 100;

        if (follower == CF_ROUTE_COUNT)
            continue;
        w->regions[0].cursors[CF_CLIENT] = w->regions[0].cursors[CF_SERVER] = 0;
        struct cf_op first = *cf_add(w, cf_any_route(w, ABI_WRITES), side, bytes);
        /* A short transfer on the end of a long one, which it would otherwise overtake. */
        struct cf_op *second = cf_add(w, follower, side, tail);
        second->offsets[!side] = first.offsets[!side] + bytes - tail;
        second->fence_before = second->as_found = true;
        if (signaller != CF_ROUTE_COUNT && round % 3 == 0)
            cf_add(w, signaller, side, 0)->fence_before = true;
        cf_run(w);
    }
}

void cf_case_large(struct cf_world *w)
{
    static const uint32_t effects[] = {ABI_WRITES, ABI_READS, ABI_WRITES | ABI_SIGNALS};
    uint32_t routes[CF_ROUTE_COUNT];

    list_routes(w, 0, CF_ROUTE_COUNT, ABI_REDUCES, 0, routes, "write or read");
    cf_open_all(w, 17 * CF_MIB + CF_KIB);
    for (uint32_t i = 0; i < CF_COUNT(effects); i++) {
        if (cf_route(w, effects[i]) != CF_ROUTE_COUNT)
            cf_add(w, cf_route(w, effects[i]), i % 2, 17 * CF_MIB + 5);
        cf_run(w);
    }
}

void cf_case_both_ways(struct cf_world *w)
{
    enum {
        BYTES = 8 * CF_MIB /* more than a connection's buffers hold */
    };

    cf_need(cf_route(w, ABI_WRITES) != CF_ROUTE_COUNT || cf_route(w, ABI_READS) != CF_ROUTE_COUNT,
            "write or read");
    cf_open_all(w, 2 * BYTES + CF_KIB);
    for (uint32_t round = 0; round < 2; round++) {
        uint32_t route = cf_route(w, round ? ABI_READS : ABI_WRITES);
        for (uint32_t side = 0; side < 2 && route != CF_ROUTE_COUNT; side++)
            cf_add(w, route, side, BYTES);
        cf_run(w);
    }
}

/* Returns how long the slowest kind of transfer took. */
static int64_t queue_unfenced(struct cf_world *w, uint32_t count)
{
    static const uint32_t effects[] = {ABI_WRITES, ABI_READS, ABI_WRITES | ABI_REDUCES};
    int64_t slowest_ms = 0;

    for (uint32_t kind = 0; kind < CF_COUNT(effects); kind++) {
        uint32_t route = cf_route(w, effects[kind]);
        int64_t since_ms = cf_now_ms();

        w->regions[0].cursors[CF_CLIENT] = w->regions[0].cursors[CF_SERVER] = 0;
        for (uint32_t n = 0; n < count && route != CF_ROUTE_COUNT; n++)
            cf_add(w, route, kind % 2, 1 + cf_below(w, 100));
        cf_run(w);
        int64_t spent_ms = cf_now_ms() - since_ms;
        slowest_ms = spent_ms > slowest_ms ? spent_ms : slowest_ms;
    }
    return slowest_ms;
}

void cf_case_full_queue(struct cf_world *w)
{
    enum {
        TIMINGS = 3, /* one stall of a busy machine says nothing of the plugin's pace */
        MARGIN = 2
    };
    static const uint32_t counts[] = {20, 300, CF_MAX_OPS};

    cf_open_all(w, CF_MIB);
    /* One fence may have to wait for them all, and must not be late only because the plugin is slow. */
    for (uint32_t i = 0; i + 1 < CF_COUNT(counts); i++) {
        for (uint32_t timings = 1;
             !cf_both(queue_unfenced(w, counts[i]) * MARGIN * counts[i + 1] / counts[i] <
                      w->plan->timeout_s * 1000);
             timings++) {
            if (timings == TIMINGS)
                cf_omit(CF_CUT_SHORT, "cut short after %u of %u transfers without a fence; raise --timeout",
                        counts[i], CF_MAX_OPS);
        }
    }
    queue_unfenced(w, CF_MAX_OPS);
    if (w->round == 0)
        cf_skip("the plugin has no transfer without a notify");
}

void cf_case_empty(struct cf_world *w)
{
    static const uint32_t routes[] = {ABI_CH_WRITE_ON_THREAD, ABI_CH_READ_ON_THREAD,
                                      ABI_CH_WRITE_REDUCE_ON_THREAD, ABI_CH_READ_REDUCE_ON_THREAD};
    bool accepted = true, tried = false;

    cf_open_all(w, CF_USUAL_BYTES);
    cf_hint("transfers of length 0 had been called");
    for (uint32_t i = 0; i < CF_COUNT(routes); i++) {
        if (!cf_has(w, routes[i]))
            continue;
        /* Added for its addresses and a type that the slot takes, but never run as a round. */
        struct cf_op op = *cf_add(w, routes[i], CF_CLIENT, 64);
        w->op_count = 0;
        op.bytes = 0;
        tried = true;
        if (w->side == CF_CLIENT && cf_try(w, &op) != HCCL_SUCCESS)
            accepted = false;
    }
    cf_need(tried, "transfer without Nbi or a notify");
    cf_meet_helping(w);
    /* A refusal may end the channel. */
    if (cf_both(accepted))
        cf_exercise(w, 0);
    cf_check_memory(w, "after transfers of length 0");
}

/* Whether it was taken. A refusal may come from the fence, and may end the channel. */
static bool signal_with_nothing(struct cf_world *w, uint32_t route)
{
    struct cf_op op = *cf_add(w, route, CF_CLIENT, 64);
    bool accepted = true;

    w->op_count = 0;
    op.bytes = 0;
    cf_hint(cf_format("%s had returned 0", cf_describe_op(w, &op).text).text);
    if (w->side == CF_CLIENT)
        accepted = cf_try(w, &op) == HCCL_SUCCESS &&
                   (w->facts.progress == CF_PROGRESS_WAIT || cf_try_fence(w, 0) == HCCL_SUCCESS);
    cf_meet_helping(w);
    if (!cf_both(accepted))
        return false;
    if (w->side == CF_SERVER)
        cf_wait(w, 0, op.notify);
    cf_finish(w, 0);
    cf_check_memory(w, "after an empty write with a notify");
    return true;
}

void cf_case_empty_signal(struct cf_world *w)
{
    const uint32_t both = ABI_WRITES | ABI_SIGNALS;
    uint32_t routes[CF_ROUTE_COUNT];
    uint32_t count = list_routes(w, 0, CF_ROUTE_COUNT, both, both, routes, "write with notify");

    for (uint32_t i = 0; i < count; i++) {
        if (!w->paired)
            cf_open_all(w, CF_USUAL_BYTES);
        if (!signal_with_nothing(w, routes[i]))
            cf_close_all(w);
    }
    if (w->paired)
        cf_exercise(w, 0);
}

void cf_case_thread_handle(struct cf_world *w)
{
    cf_open_all(w, CF_USUAL_BYTES);
    w->thread_handle = UINT64_C(0xfeedface0bad0001);
    cf_hint("the thread handle was 0xfeedface0bad0001");
    for (uint32_t route = 0; route < CF_ROUTE_COUNT; route++) {
        uint32_t effects = cf_route_effects(route);

        if (!cf_has(w, route) ||
            (route < CF_BATCH_ROUTE && abi_slot_param_index((enum abi_slot_id)route, ABI_PARAM_THREAD) < 0) ||
            effects == ABI_BATCHES)
            continue;
        if (effects == ABI_COMPLETES)
            w->fence_slot = (enum abi_slot_id)route;
        if (effects == ABI_WAITS)
            w->wait_slot = (enum abi_slot_id)route;
        uint32_t used = effects == ABI_COMPLETES ? cf_mover(w)
                        : effects == ABI_WAITS   ? route_or_mover(w, ABI_SIGNALS)
                                                 : route;
        cf_add(w, used, route % 2, 256);
        cf_run(w);
    }
}

static bool overlaps(const struct cf_op *a, const struct cf_op *b, uint32_t side)
{
    return a->regions[side] == b->regions[side] && a->offsets[side] < b->offsets[side] + b->bytes &&
           b->offsets[side] < a->offsets[side] + a->bytes;
}

/* Moves the newest operation anywhere in either region, if that is clear of the round's others. */
static void scatter(struct cf_world *w, struct cf_op *op)
{
    struct cf_op moved = *op;

    for (uint32_t side = 0; side < 2; side++) {
        /* The upper half of region 0 is out of the cursors' way. */
        moved.regions[side] = (uint32_t)cf_below(w, 2);
        uint64_t size = w->regions[moved.regions[side]].size, from = moved.regions[side] ? 0 : size / 2;
        moved.offsets[side] = from + cf_below(w, size - from - op->bytes + 1);
    }
    for (const struct cf_op *other = w->ops; other < op; other++) {
        if (overlaps(other, &moved, CF_CLIENT) || overlaps(other, &moved, CF_SERVER))
            return;
    }
    moved.as_found = cf_below(w, 2);
    *op = moved;
}

void cf_case_random(struct cf_world *w)
{
    enum {
        LEAST_ROUNDS = 30,
        ROUNDS = 250,
        MAX_ROUND_OPS = 12,
        MAX_BYTES_LOG2 = 15
    };
    uint32_t routes[CF_ROUTE_COUNT];
    uint32_t count = list_routes(w, 0, CF_ROUTE_COUNT, 0, 0, routes, "transfer");

    cf_open_endpoints(w);
    cf_add_region(w, 0, CF_MIB, 0);
    cf_add_region(w, 1, 2 * CF_USUAL_BYTES + 11, 7);
    cf_connect(w, 0);
    bool soaks = w->plan->soak_s > 0 && (cf_cases[w->plan->case_index].flags & CF_SOAKS);
    if (soaks)
        w->budget_ms = cf_now_ms() - w->started_ms + (int64_t)w->plan->soak_s * 1000;
    while (w->round < LEAST_ROUNDS || ((soaks || w->round < ROUNDS) && w->has_time)) {
        uint32_t fence = cf_any_route(w, ABI_COMPLETES), wait = cf_any_route(w, ABI_WAITS);

        w->fence_slot = (enum abi_slot_id)(fence < CF_BATCH_ROUTE ? fence : CF_NO_SLOT);
        if (wait < ABI_CH_NOTIFY_WAIT_DEFAULT)
            w->wait_slot = (enum abi_slot_id)wait;
        for (uint32_t side = 0; side < 2; side++)
            w->regions[0].cursors[side] = cf_below(w, CF_USUAL_BYTES);
        for (uint64_t n = 1 + cf_below(w, MAX_ROUND_OPS); n > 0; n--) {
            uint32_t route = routes[cf_below(w, count)], side = (uint32_t)cf_below(w, 2);
            uint64_t bytes = 1 + cf_below(w, UINT64_C(2) << cf_below(w, MAX_BYTES_LOG2));
            struct cf_op *op = cf_add(w, route, side, bytes);

            op->fence_before = cf_below(w, 8) == 0;
            if (!(cf_route_effects(route) & ABI_REDUCES))
                scatter(w, op);
        }
        cf_run(w);
    }
    if (soaks)
        cf_note("it ran for %u s, in %u rounds", w->plan->soak_s, w->round);
}

/* A little of everything, for a condition to act on. The part is the longest transfer. */
void cf_case_workout(struct cf_world *w)
{
    static const uint32_t effects[] = {ABI_WRITES, ABI_READS, ABI_WRITES | ABI_SIGNALS,
                                       ABI_WRITES | ABI_REDUCES};
    const uint64_t sizes[] = {8, 1025, 4097, w->part};

    cf_open_all(w, w->part + CF_USUAL_BYTES);
    cf_exercise(w, 0);
    for (uint32_t i = 0; i < CF_COUNT(sizes) * CF_COUNT(effects); i++) {
        uint32_t route = cf_any_route(w, effects[i % CF_COUNT(effects)]);
        uint64_t bytes = sizes[i / CF_COUNT(effects)];

        if (route == CF_ROUTE_COUNT || (bytes > CF_MIB && cf_route_effects(route) > ABI_READS))
            continue;
        for (uint32_t side = 0; side < 2; side++) {
            cf_add(w, route, side, bytes);
            cf_run(w);
        }
    }
}

/* Queues overtake each other, so a notify or a fence that heeds only one is early now and then. */
void cf_case_stripes(struct cf_world *w)
{
    uint32_t signalling = cf_route(w, ABI_WRITES | ABI_SIGNALS);

    cf_open_all(w, CF_MIB + CF_USUAL_BYTES);
    w->overwrites_sources = w->fence_slot != CF_NO_SLOT;
    for (uint32_t round = 0; round < 36; round++) {
        uint32_t route =
            round % 3 < 2 && signalling != CF_ROUTE_COUNT ? signalling : cf_copier(w, round % 6 == 5);

        w->regions[0].cursors[CF_CLIENT] = w->regions[0].cursors[CF_SERVER] = 0;
        cf_add(w, route, round % 2, round % 15 == 0 ? CF_MIB + 3 : 16 * CF_KIB + cf_below(w, 200 * CF_KIB));
        cf_run(w);
    }
}

void cf_case_one_sided(struct cf_world *w)
{
    static const uint32_t effects[] = {ABI_WRITES, ABI_READS, ABI_WRITES | ABI_REDUCES,
                                       ABI_READS | ABI_REDUCES};

    cf_open_all(w, CF_MIB);
    cf_exercise(w, 0);
    w->target_idles = true;
    cf_hint("the target was making no call");
    for (uint32_t i = 0; i < 2 * CF_COUNT(effects); i++) {
        if (cf_route(w, effects[i / 2]) != CF_ROUTE_COUNT)
            cf_add(w, cf_route(w, effects[i / 2]), i % 2, i < 4 ? CF_MIB / 2 : 4 * CF_KIB);
        cf_run(w);
    }
}

void cf_case_not_held(struct cf_world *w)
{
    static const uint32_t effects[] = {ABI_WRITES, ABI_SIGNALS, ABI_WRITES | ABI_SIGNALS};

    cf_open_all(w, CF_USUAL_BYTES);
    w->target_idles = true;
    w->fence_slot = CF_NO_SLOT;
    cf_hint("the sender made no call after it");
    for (uint32_t i = 0; i < 2 * CF_COUNT(effects); i++) {
        if (cf_route(w, effects[i / 2]) != CF_ROUTE_COUNT)
            cf_add(w, cf_route(w, effects[i / 2]), i % 2, 24);
        cf_run(w);
    }
}
