/* Rounds of operations, and the model that predicts them. Without a fence between them, the operations of a
 * round share no byte that one of them writes, and each end gets at most one signal: so every order in which
 * a plugin may legally run them gives the same memory. */
#include <errno.h>
#include <sys/uio.h>

#include "abi_names.h"
#include "cf_numbers.h"
#include "cf_world.h"
#include "kit_dma.h"

enum {
    SIGNAL_AREA_BYTES = 32, /* where cf_signal_op() puts its data */
    MAX_GAP_BYTES = 96,
    TAIL_BYTES = 64,
    LATE_CHECK_US = 100000
};

__attribute__((no_sanitize_address, no_sanitize_thread)) void cf_fill_random(uint8_t *bytes, uint64_t size,
                                                                             uint64_t seed)
{
    typedef uint64_t __attribute__((aligned(1), may_alias)) loose_word;
    uint64_t at = 0;

    for (; at + sizeof(seed) <= size; at += sizeof(seed)) {
        seed = seed * 6364136223846793005U + 1442695040888963407U;
        *(loose_word *)(bytes + at) = seed ^ seed >> 32;
    }
    for (; at < size; at++)
        bytes[at] = (uint8_t)kit_random(&seed);
}

__attribute__((no_sanitize_address, no_sanitize_thread)) static void
fill_opposite(uint8_t *dst, const uint8_t *src, uint64_t size)
{
    typedef uint64_t __attribute__((aligned(1), may_alias)) loose_word;
    uint64_t at = 0;

    for (; at + sizeof(loose_word) <= size; at += sizeof(loose_word))
        *(loose_word *)(dst + at) = ~*(const loose_word *)(src + at);
    for (; at < size; at++)
        dst[at] = (uint8_t)~src[at];
}

void cf_store(const struct cf_world *w, const struct cf_region *region, uint64_t from, uint64_t bytes)
{
    kit_dma_begin();
    memcpy(region->pages + from, region->models[w->side] + from, bytes);
    kit_dma_end();
}

uint32_t cf_target_side(const struct cf_op *op)
{
    return cf_route_effects(op->route) & ABI_READS ? op->side : !op->side;
}

/* Where the operation's range at one end starts, counted from the start of that region's pages. */
static uint64_t start_of(const struct cf_world *w, const struct cf_op *op, uint32_t side)
{
    return w->regions[op->regions[side]].lead + op->offsets[side];
}

static uint8_t *model_of(const struct cf_world *w, const struct cf_op *op, uint32_t side)
{
    return w->regions[op->regions[side]].models[side] + start_of(w, op, side);
}

/* ---- Building a round ---- */

static bool is_signalled(const struct cf_world *w, uint32_t side)
{
    for (uint32_t i = 0; i < w->op_count; i++) {
        if (w->ops[i].side == side && (cf_route_effects(w->ops[i].route) & ABI_SIGNALS))
            return true;
    }
    return false;
}

static struct cf_op *place(struct cf_world *w, struct cf_op op, uint32_t alignment)
{
    struct cf_region *region = &w->regions[0];
    uint64_t *cursors = region->cursors;
    bool full = false;

    for (uint32_t side = 0; side < 2; side++)
        full = full || cursors[side] + 2 * MAX_GAP_BYTES + op.bytes > region->size;
    if (full || w->op_count == CF_MAX_OPS ||
        ((cf_route_effects(op.route) & ABI_SIGNALS) && is_signalled(w, op.side)))
        cf_run(w);
    if (alignment == 1 && cf_below(w, 4) == 0)
        alignment = 64; /* for the paths that only aligned ranges take */
    for (uint32_t side = 0; side < 2; side++) {
        uint64_t from = full || cursors[side] < SIGNAL_AREA_BYTES ? SIGNAL_AREA_BYTES : cursors[side];
        op.offsets[side] = (from + cf_below(w, MAX_GAP_BYTES - 64) + alignment) / alignment * alignment;
        cursors[side] = op.offsets[side] + op.bytes;
    }
    op.notify = (uint32_t)cf_below(w, w->notify_num - 1);
    w->ops[w->op_count] = op;
    return &w->ops[w->op_count++];
}

struct cf_op *cf_add_reduce(struct cf_world *w, uint32_t route, uint32_t side, uint64_t count, int32_t type,
                            int32_t reduce_op)
{
    uint32_t size = abi_data_type_size(type);

    return place(
        w,
        (struct cf_op){
            .route = route, .side = side, .bytes = count * size, .type = type, .reduce_op = reduce_op},
        size);
}

struct cf_op *cf_add(struct cf_world *w, uint32_t route, uint32_t side, uint64_t bytes)
{
    uint32_t effects = cf_route_effects(route), seen = 0;
    int32_t type = HCOMM_DATA_TYPE_INT32, reduce_op = HCOMM_REDUCE_SUM;

    if (!(effects & ABI_REDUCES))
        return place(
            w, (struct cf_op){.route = route, .side = side, .bytes = effects == ABI_SIGNALS ? 0 : bytes}, 1);
    for (int32_t i = 0; i < CF_TYPE_COUNT * CF_OP_COUNT; i++) {
        if (cf_knows_type(i / CF_OP_COUNT) &&
            (w->facts.reduces[route][i / CF_OP_COUNT] >> i % CF_OP_COUNT & 1) && cf_below(w, ++seen) == 0) {
            type = i / CF_OP_COUNT;
            reduce_op = i % CF_OP_COUNT;
        }
    }
    uint64_t count = bytes / abi_data_type_size(type);
    return cf_add_reduce(w, route, side, count ? count : 1, type, reduce_op);
}

/* ---- Checking ---- */

struct mismatch {
    uint64_t at, count;
    uint8_t element[16]; /* as first seen, from the 16-byte boundary before `at` */
};

static bool find_mismatch(const struct cf_world *w, const struct cf_region *region, uint64_t from,
                          uint64_t bytes, struct mismatch *found)
{
    const uint8_t *model = region->models[w->side];

    found->count = 0;
    kit_dma_begin();
    bool differs = memcmp(region->pages + from, model + from, bytes) != 0;
    for (uint64_t at = from; differs && at < from + bytes; at++) {
        uint8_t seen = ((const volatile uint8_t *)region->pages)[at];
        if (seen != model[at] && found->count++ == 0) {
            found->at = at;
            memcpy(found->element, region->pages + at / 16 * 16, sizeof(found->element));
            found->element[at % 16] = seen;
        }
    }
    kit_dma_end();
    /* Bytes that came right between the two looks were still wrong at the first. */
    if (differs && found->count == 0)
        found->at = from;
    return differs;
}

/* The round's operation whose range at this end is nearest to a byte. */
static const struct cf_op *nearest_op(const struct cf_world *w, uint32_t region, uint64_t at, uint64_t *gap)
{
    const struct cf_op *nearest = NULL;

    *gap = UINT64_MAX;
    for (uint32_t i = 0; i < w->op_count; i++) {
        const struct cf_op *op = &w->ops[i];
        uint64_t from = start_of(w, op, w->side), end = from + op->bytes;
        uint64_t distance = at < from ? from - at : at >= end ? at - end + 1 : 0;

        if (op->bytes > 0 && op->regions[w->side] == region && distance <= *gap) {
            *gap = distance;
            nearest = op;
        }
    }
    return nearest;
}

static noreturn void report(const struct cf_world *w, uint32_t index, const struct mismatch *found,
                            const char *when)
{
    const struct cf_region *region = &w->regions[index];
    const uint8_t *model = region->models[w->side];
    uint64_t gap, at = found->at;
    const struct cf_op *op = nearest_op(w, index, at, &gap);
    struct cf_text expected =
        cf_format("%s, region %u + %ld holds 0x%02x", when, index, (int64_t)(at - region->lead), model[at]);
    struct cf_text seen = found->count ? cf_format("it holds 0x%02x, the first of %lu wrong bytes",
                                                   found->element[at % 16], found->count)
                                       : cf_format("the bytes from there on were still changing");
    struct mismatch later;

    if (op && gap == 0) {
        uint64_t inside = at - start_of(w, op, w->side);
        uint32_t size = abi_data_type_size(op->type);
        cf_append(&expected, ": ", "byte %lu of the %s of %s", inside,
                  cf_target_side(op) == w->side ? "destination" : "source", cf_describe_op(w, op).text);
        if ((cf_route_effects(op->route) & ABI_REDUCES) && found->count)
            cf_append(&seen, "; ", "element %lu is %.17g instead of %.17g", inside / size,
                      cf_element_value(found->element + at % 16 / size * size, op->type),
                      cf_element_value(model + at / size * size, op->type));
    } else if (op) {
        cf_append(&expected, ": ", "a guard byte, %lu %s the range of %s", gap,
                  at < start_of(w, op, w->side) ? "before" : "after", cf_describe_op(w, op).text);
    }
    cf_sleep_us(LATE_CHECK_US);
    if (!find_mismatch(w, region, at, 1, &later))
        cf_append(&seen, "; ", "the right value came later, so completion was reported too early");
    cf_fail(expected.text, "%s", seen.text);
}

bool cf_op_landed(const struct cf_world *w, const struct cf_op *op)
{
    struct mismatch found;

    return !find_mismatch(w, &w->regions[op->regions[w->side]], start_of(w, op, w->side), op->bytes, &found);
}

void cf_check_op(const struct cf_world *w, const struct cf_op *op, const char *when)
{
    const struct cf_region *region = &w->regions[op->regions[w->side]];
    uint64_t from = start_of(w, op, w->side), tail = op->bytes < TAIL_BYTES ? op->bytes : TAIL_BYTES;
    struct mismatch found, whole;

    /* The end first, since it arrives last. */
    if (find_mismatch(w, region, from + op->bytes - tail, tail, &found))
        report(w, op->regions[w->side], find_mismatch(w, region, from, op->bytes, &whole) ? &whole : &found,
               when);
    if (find_mismatch(w, region, from, op->bytes, &found))
        report(w, op->regions[w->side], &found, when);
}

static bool find_in_memory(const struct cf_world *w, uint32_t *index, struct mismatch *found)
{
    for (*index = 0; *index < CF_MAX_REGIONS; ++*index) {
        const struct cf_region *region = &w->regions[*index];
        if (!region->pages)
            continue;
        /* Signals that carry data leave it outside the model. */
        bool signal_area =
            *index == 0 && w->wait_slot != CF_NO_SLOT && cf_route(w, ABI_SIGNALS) == CF_ROUTE_COUNT;
        uint64_t resume = region->lead + (signal_area ? SIGNAL_AREA_BYTES : 0);
        if (find_mismatch(w, region, 0, region->lead, found) ||
            find_mismatch(w, region, resume, region->span - resume, found))
            return true;
    }
    return false;
}

void cf_check_memory(const struct cf_world *w, const char *when)
{
    struct mismatch found;
    uint32_t index;

    if (find_in_memory(w, &index, &found))
        report(w, index, &found, when);
}

/* On one host the writer can look for itself, before the peer's threads have had time to catch up. */
static void peek_at_peer(const struct cf_world *w, const struct cf_op *op, const char *when)
{
    uint32_t peer = !w->side;
    uint64_t last = w->regions[op->regions[peer]].peer_start + op->offsets[peer] + op->bytes - 1;
    uint8_t seen = 0, expected = model_of(w, op, peer)[op->bytes - 1];

    if (w->plan->two_hosts || w->plan->wrapped)
        return;
    const ssize_t read_bytes =
        process_vm_readv(w->peer_pid, &(struct iovec){&seen, 1}, 1, &(struct iovec){(void *)last, 1}, 1, 0);
    if (read_bytes < 0 && (errno == EPERM || errno == ENOSYS))
        cf_note("the peer's memory could not be read directly, so a fence that is only just early may pass; "
                "that needs CAP_SYS_PTRACE, or kernel.yama.ptrace_scope=0");
    if (read_bytes == 1 && seen != expected)
        cf_fail_in(w->fence_slot,
                   cf_format("%s, the peer holds 0x%02x as the last byte of %s", when, expected,
                             cf_describe_op(w, op).text)
                       .text,
                   "it holds 0x%02x", seen);
}

/* ---- Running ---- */

void cf_prepare(struct cf_world *w)
{
    for (struct cf_op *op = w->ops; op < w->ops + w->op_count; op++) {
        uint32_t to = cf_target_side(op);
        uint8_t *dst = model_of(w, op, to), *src = model_of(w, op, !to);

        if (op->as_found)
            continue;
        if (cf_route_effects(op->route) & ABI_REDUCES) {
            cf_make_operands(dst, src, op->bytes / abi_data_type_size(op->type), op->type, op->reduce_op,
                             kit_random(&w->random));
        } else {
            cf_fill_random(src, op->bytes, kit_random(&w->random));
            fill_opposite(dst, src, op->bytes);
        }
        cf_store(w, &w->regions[op->regions[w->side]], start_of(w, op, w->side), op->bytes);
    }
    for (struct cf_op *op = w->ops; op < w->ops + w->op_count; op++) {
        uint32_t to = cf_target_side(op);

        if (cf_route_effects(op->route) & ABI_REDUCES)
            cf_reduce(model_of(w, op, to), model_of(w, op, !to), op->bytes / abi_data_type_size(op->type),
                      op->type, op->reduce_op);
        else
            memcpy(model_of(w, op, to), model_of(w, op, !to), op->bytes);
    }
    w->has_time = cf_both(cf_now_ms() - w->started_ms < w->budget_ms);
}

static void fence_and_check(struct cf_world *w, const char *when)
{
    uint32_t fenced = 0;

    for (const struct cf_op *op = w->ops; op < w->ops + w->op_count; op++) {
        if (op->side == w->side && !(fenced >> op->channel & 1)) {
            fenced |= 1U << op->channel;
            cf_fence(w, op->channel);
        }
    }
    for (uint32_t i = w->op_count; i-- > 0 && w->fence_slot != CF_NO_SLOT;) {
        const struct cf_op *op = &w->ops[i];
        if (op->side == w->side && cf_target_side(op) == w->side)
            cf_check_op(w, op, when);
        else if (op->side == w->side && w->overwrites_sources)
            peek_at_peer(w, op, when);
    }
}

static void overwrite_sources(struct cf_world *w)
{
    for (uint32_t i = w->op_count; i-- > 0;) {
        const struct cf_op *op = &w->ops[i];
        if (cf_target_side(op) == op->side)
            continue;
        memset(model_of(w, op, op->side), 0xee, op->bytes);
        if (op->side == w->side)
            cf_store(w, &w->regions[op->regions[w->side]], start_of(w, op, w->side), op->bytes);
    }
}

static void await_signal(const struct cf_world *w, const struct cf_op *signal)
{
    bool vouched = w->notifies_in_order;

    cf_wait(w, signal->channel, signal->notify);
    for (const struct cf_op *op = signal + 1; op-- > w->ops;) {
        if (op->side != signal->side || op->channel != signal->channel)
            continue;
        if ((op == signal || vouched) && cf_target_side(op) == w->side)
            cf_check_op(w, op, "when the wait for the notify returns");
        vouched = vouched || (op->fence_before && w->fence_slot != CF_NO_SLOT);
    }
}

/* With no fence, all that can be asked is that the bytes arrive. */
static void await_arrival(const struct cf_world *w)
{
    int64_t since_ms = cf_now_ms();
    struct mismatch found;
    uint32_t index;

    while (find_in_memory(w, &index, &found) && cf_now_ms() - since_ms < w->plan->timeout_s * 1000) {
        cf_help_peer(w);
        cf_sleep_us(500);
    }
    cf_check_memory(w, "in the end");
    cf_meet_helping(w);
}

void cf_conclude(struct cf_world *w)
{
    struct cf_text when =
        cf_format("when %s returns", w->fence_slot == CF_NO_SLOT ? "" : abi_slots[w->fence_slot].name);

    fence_and_check(w, when.text);
    if (w->overwrites_sources)
        overwrite_sources(w);
    for (const struct cf_op *op = w->ops; op < w->ops + w->op_count; op++) {
        if (op->side != w->side && (cf_route_effects(op->route) & ABI_SIGNALS))
            await_signal(w, op);
    }
    cf_finish(w, w->ops[0].channel);
    if (w->fence_slot == CF_NO_SLOT)
        await_arrival(w);
    else
        cf_check_memory(w, when.text);
    w->op_count = 0;
    w->round++;
}

void cf_run(struct cf_world *w)
{
    if (w->op_count == 0)
        return;
    cf_prepare(w);
    cf_submit(w, w->ops, w->op_count);
    cf_conclude(w);
}

void cf_exercise(struct cf_world *w, uint32_t channel)
{
    static const uint32_t effects[] = {ABI_READS, ABI_SIGNALS};
    uint32_t mover = cf_mover(w);

    for (uint32_t side = 0; side < 2; side++) {
        cf_add(w, mover, side, 1024)->channel = channel;
        for (uint32_t i = 0; i < CF_COUNT(effects); i++) {
            if (cf_route(w, effects[i]) != CF_ROUTE_COUNT)
                cf_add(w, cf_route(w, effects[i]), side, 512)->channel = channel;
        }
        cf_run(w);
    }
}
