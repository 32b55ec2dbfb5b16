/* Finds out what a plugin offers, and what its transfers need of their target. The client tries each
 * route. Whether the results are right is for the other cases. */
#include "abi_names.h"
#include "cf_cases.h"
#include "cf_numbers.h"

enum {
    PROBE_BYTES = 64,
    STALL_MS = 300,
    STALL_VOTES = 3,
    BLOCKED_MS = 15,
    CONSUME_MS = 2000
};

/* The client sends no signal until the server says that it has consumed the last, as a portable caller must.
 */
static bool paced;

/* Each try has a range of its own. Reduce sources are mostly zero, so that nothing overflows. */
static struct cf_op next_op(struct cf_world *w, uint32_t route, int32_t type, int32_t reduce_op)
{
    struct cf_op op = {.route = route, .bytes = PROBE_BYTES, .type = type, .reduce_op = reduce_op};
    uint32_t to = cf_target_side(&op);

    op.offsets[to] = (uint64_t)(2 + w->round++) * PROBE_BYTES;
    op.offsets[!to] = PROBE_BYTES;
    return op;
}

static void fill_source(struct cf_world *w)
{
    struct cf_region *region = &w->regions[0];
    uint8_t *source = region->models[w->side] + region->lead + PROBE_BYTES;

    for (uint32_t i = 0; i < PROBE_BYTES; i++)
        source[i] = i % 16 == 0;
    cf_store(w, region, region->lead + PROBE_BYTES, PROBE_BYTES);
}

static bool is_broken(const struct cf_world *w, uint32_t route)
{
    return w->facts.broken & CF_BIT(cf_route_slot(route));
}

static bool record(struct cf_world *w, uint32_t route, bool present)
{
    if (!is_broken(w, route))
        *(present ? &w->facts.present : &w->facts.absent) |= CF_BIT(route);
    return present;
}

static bool is_known(const struct cf_world *w, uint32_t route)
{
    return (w->facts.present | w->facts.absent) & CF_BIT(route);
}

/* HCOMM's reference lists these, so only NOT_SUPPORT declines them. PARA may decline the others too. */
static bool is_documented(int32_t type, int32_t reduce_op)
{
    return reduce_op != HCOMM_REDUCE_PROD && abi_data_type_size(type) <= 4 && type <= HCOMM_DATA_TYPE_BFP16;
}

static bool accepts(struct cf_world *w, const struct cf_op *op, bool fenced)
{
    bool reduces = cf_route_effects(op->route) & ABI_REDUCES;
    int32_t result = cf_try(w, op);
    bool at_fence = result == HCCL_SUCCESS && fenced;

    if (at_fence)
        result = cf_try_fence(w, 0);
    if (paced && result == HCCL_SUCCESS && (cf_route_effects(op->route) & ABI_SIGNALS)) {
        paced = cf_link_ready(CONSUME_MS); /* lost signals are for other rules to report */
        if (paced)
            cf_hear();
    }
    if (result == HCCL_SUCCESS || result == HCCL_E_NOT_SUPPORT ||
        (result == HCCL_E_PARA && reduces && !is_documented(op->type, op->reduce_op)))
        return result == HCCL_SUCCESS;
    cf_fail_in(cf_route_slot(op->route),
               cf_format("0 or NOT_SUPPORT from %s", cf_describe_op(w, op).text).text, "%s returned %s",
               at_fence ? "the fence after it" : "it", cf_result_text(result).text);
}

static bool try_plain(struct cf_world *w, uint32_t route, bool fenced)
{
    struct cf_op op = next_op(w, route, 0, 0);

    return record(w, route, accepts(w, &op, fenced));
}

static void try_reductions(struct cf_world *w, uint32_t route)
{
    bool any = false;

    for (int32_t type = 0; type < CF_TYPE_COUNT; type++) {
        if (!cf_knows_type(type) || (route >= CF_BATCH_ROUTE && type > HCOMM_DATA_TYPE_FP32))
            continue;
        for (int32_t reduce_op = 0; reduce_op < CF_OP_COUNT; reduce_op++) {
            struct cf_op op = next_op(w, route, type, reduce_op);
            if (accepts(w, &op, true)) {
                w->facts.reduces[route][type] |= (uint8_t)(1U << reduce_op);
                any = true;
            }
        }
    }
    record(w, route, any);
}

static void try_fences(struct cf_world *w)
{
    for (uint32_t slot = ABI_CH_FENCE; slot <= ABI_CH_DRAIN_ON_THREAD; slot++) {
        int32_t result = cf_call_route(w, 0, slot, &(struct cf_args){{0}});

        cf_hint("nothing was outstanding");
        if (record(w, slot, result != HCCL_E_NOT_SUPPORT))
            cf_expect_success((enum abi_slot_id)slot, result);
        cf_hint("");
        if (result == HCCL_SUCCESS && w->fence_slot == CF_NO_SLOT)
            w->fence_slot = (enum abi_slot_id)slot;
    }
}

/* Tries routes with these effects until one is accepted. */
static bool try_first(struct cf_world *w, uint32_t effects, bool fenced)
{
    for (uint32_t route = 0; route < CF_ROUTE_COUNT; route++) {
        if (cf_route_effects(route) == effects && try_plain(w, route, fenced))
            return true;
    }
    return false;
}

/* Offers more and more help while the client's transfer stalls, and returns how much it took. */
static uint32_t help_until_done(struct cf_world *w)
{
    int64_t since_ms = cf_now_ms();
    uint32_t needed = CF_PROGRESS_STATUS;

    while (!cf_link_ready(1)) {
        int64_t stalls = (cf_now_ms() - since_ms) / STALL_MS;
        uint32_t slot = stalls == 1 ? ABI_CH_FENCE : ABI_CH_NOTIFY_WAIT;
        const struct cf_args args = {{[ABI_PARAM_TIMEOUT] = 1}};

        cf_help_peer(w);
        if (stalls > 0 && (cf_call_route(w, 0, slot, &args) != HCCL_E_NOT_SUPPORT ||
                           cf_call_route(w, 0, slot + 1, &args) != HCCL_E_NOT_SUPPORT))
            needed = stalls == 1 ? CF_PROGRESS_FENCE : CF_PROGRESS_WAIT;
    }
    cf_hear();
    return needed;
}

/* A busy machine stalls now and then, so only help that is needed every time counts. */
static void find_progress(struct cf_world *w)
{
    uint8_t least = CF_PROGRESS_WAIT;

    for (uint32_t vote = 0; vote < STALL_VOTES && least > CF_PROGRESS_STATUS; vote++) {
        if (w->side == CF_SERVER) {
            uint32_t needed = help_until_done(w);
            least = needed < least ? (uint8_t)needed : least;
            cf_send(&least, sizeof(least));
            continue;
        }
        if (vote == 0)
            try_fences(w);
        if (!try_first(w, ABI_READS, true))
            try_first(w, ABI_WRITES, true);
        cf_tell();
        cf_receive(&least, sizeof(least));
    }
    w->facts.progress = least;
    if (least != CF_PROGRESS_STATUS)
        cf_note("transfers finish only while their target is in a %s",
                least == CF_PROGRESS_FENCE ? "fence" : "notify wait");
}

static bool send_any_signal(struct cf_world *w)
{
    bool fenced = w->facts.progress != CF_PROGRESS_WAIT;

    return try_first(w, ABI_SIGNALS, fenced) || try_first(w, ABI_WRITES | ABI_SIGNALS, fenced);
}

static void share_facts(struct cf_world *w)
{
    if (w->side == CF_CLIENT) {
        cf_tell();
        cf_send(&w->facts, sizeof(w->facts));
    } else {
        cf_hear_helping(w);
        cf_receive(&w->facts, sizeof(w->facts));
    }
    cf_choose_slots(w);
}

/* The server calls each wait. One that does not return at once is there, and the client releases it. */
static void find_waits(struct cf_world *w)
{
    bool may_signal = true;

    for (uint32_t slot = ABI_CH_NOTIFY_WAIT; slot <= ABI_CH_NOTIFY_WAIT_DEFAULT; slot++) {
        int32_t result = HCCL_E_NOT_SUPPORT;

        if (!abi_slot_get(&w->channels[0].object.ops, (enum abi_slot_id)slot)) {
            record(w, slot, false);
            continue;
        }
        cf_meet_helping(w);
        if (!cf_both(may_signal))
            break;
        if (w->side == CF_SERVER) {
            result = cf_try_wait(w, (enum abi_slot_id)slot, 0, 0, 1);
            cf_send(&result, sizeof(result));
        } else {
            if (!cf_link_ready(BLOCKED_MS))
                may_signal = send_any_signal(w);
            cf_receive(&result, sizeof(result));
        }
        record(w, slot, result != HCCL_E_NOT_SUPPORT);
    }
}

static void try_all_routes(struct cf_world *w)
{
    for (uint32_t route = 0; route < CF_ROUTE_COUNT; route++) {
        uint32_t effects = cf_route_effects(route);

        if (effects & ABI_REDUCES)
            try_reductions(w, route);
        else if ((effects & (ABI_WRITES | ABI_READS | ABI_SIGNALS)) && !is_known(w, route))
            try_plain(w, route, true);
    }
    record(w, ABI_CH_BATCH_TRANSFER_ON_THREAD, w->facts.present >> CF_BATCH_ROUTE);
}

/* The server consumes the signals, which is also the best help that it can give. */
static void find_routes(struct cf_world *w)
{
    bool consumes = w->wait_slot < ABI_CH_NOTIFY_WAIT_DEFAULT;

    if (w->side == CF_SERVER) {
        while (consumes && !cf_link_ready(0)) {
            if (cf_try_wait(w, w->wait_slot, 0, 0, 1) == HCCL_SUCCESS)
                cf_tell();
            cf_sleep_us(50);
        }
        cf_hear_helping(w);
        cf_send(&(uint8_t){1}, 1);
        return;
    }
    paced = consumes;
    try_all_routes(w);
    paced = false;
    cf_tell();
    /* This ends the server's last wait early. */
    if (consumes && w->facts.progress != CF_PROGRESS_WAIT)
        send_any_signal(w);
    for (uint8_t last = 0; !last;)
        cf_receive(&last, 1);
}

static bool memory_has_changed(const struct cf_world *w)
{
    struct cf_op whole = {.bytes = w->regions[0].size};

    return !cf_op_landed(w, &whole);
}

void cf_case_discover(struct cf_world *w)
{
    cf_open_all(w, CF_USUAL_BYTES);
    fill_source(w);
    cf_meet();
    find_progress(w);
    share_facts(w);
    find_waits(w);
    share_facts(w);

    find_routes(w);
    share_facts(w);

    bool accepted = false;
    for (uint32_t route = 0; route < CF_ROUTE_COUNT; route++)
        accepted = accepted || ((w->facts.present & CF_BIT(route)) &&
                                (cf_route_effects(route) & (ABI_WRITES | ABI_READS)));
    if (!accepted)
        cf_fail("a slot that writes, reads or reduces", "each is NULL or answers NOT_SUPPORT");
    for (int64_t since_ms = cf_now_ms(); cf_both(!memory_has_changed(w));) {
        if (cf_now_ms() - since_ms > (w->fence_slot == CF_NO_SLOT ? w->plan->timeout_s * 1000 : 2000))
            cf_fail("some byte changes at either end", "the transfers returned 0 and moved nothing");
        cf_help_peer(w);
        cf_sleep_us(1000);
    }
    record(w, ABI_EP_GET_LISTEN_PORT, abi_slot_get(&w->endpoint.ops, ABI_EP_GET_LISTEN_PORT) != NULL);
    w->facts.mocks = cf_mocks_in_use();
    cf_publish(&w->facts, CF_STAGE_DATA);
    cf_meet();
}

static struct cf_text list_absent(const struct cf_world *w, uint64_t routes)
{
    struct cf_text names = {""};

    for (uint32_t route = 0; route < CF_ROUTE_COUNT; route++) {
        if (w->facts.absent & routes & CF_BIT(route))
            cf_append(&names, ", ", "%s", cf_route_name(route).text);
    }
    return names;
}

/* The first of the given types and operators that a reduce slot among `slots` refuses. */
static struct cf_text find_refused(const struct cf_world *w, uint64_t slots, uint32_t types,
                                   uint32_t operators)
{
    for (uint32_t slot = 0; slot < ABI_SLOT_COUNT; slot++) {
        if (!(abi_slots[slot].effects & ABI_REDUCES) || !(slots & ~w->facts.broken & CF_BIT(slot)))
            continue;
        for (int32_t i = 0; i < CF_TYPE_COUNT * CF_OP_COUNT; i++) {
            int32_t type = i / CF_OP_COUNT, reduce_op = i % CF_OP_COUNT;
            if (cf_knows_type(type) && (types >> type & 1) && (operators >> reduce_op & 1) &&
                !(w->facts.reduces[slot][type] >> reduce_op & 1))
                return cf_format("%s refuses %s on %s", abi_slots[slot].name, abi_reduce_op_name(reduce_op),
                                 abi_data_type_name(type));
        }
    }
    return (struct cf_text){""};
}

void cf_case_all_slots(struct cf_world *w)
{
    struct cf_text absent = list_absent(w, UINT64_MAX);
    uint32_t port = 0;

    if (absent.text[0])
        cf_fail("every slot", "absent: %s", absent.text);
    cf_open_endpoint(w);
    cf_expect_success(ABI_EP_GET_LISTEN_PORT,
                      cf_call(&w->endpoint, ABI_EP_GET_LISTEN_PORT,
                              &(struct cf_args){{[ABI_PARAM_PORT_OUT] = (uintptr_t)&port}}));
}

static bool has_any(const struct cf_world *w, uint32_t mask, uint32_t effects)
{
    for (uint32_t route = 0; route < CF_ROUTE_COUNT; route++) {
        if ((cf_route_effects(route) & mask) == effects && cf_has(w, route))
            return true;
    }
    return false;
}

void cf_case_completion(struct cf_world *w)
{
    if (w->fence_slot == CF_NO_SLOT &&
        !(has_any(w, ABI_SIGNALS, ABI_SIGNALS) && has_any(w, ABI_WRITES, ABI_WRITES)))
        cf_fail("a fence, a drain, or a write and a notify that can be awaited",
                "there is none, so no caller can reuse a buffer");
}

void cf_case_required(struct cf_world *w)
{
    /* In the order of cf_features. */
    const bool has[] = {has_any(w, UINT32_MAX, ABI_WRITES), has_any(w, UINT32_MAX, ABI_READS),
                        has_any(w, ABI_SIGNALS, ABI_SIGNALS), w->fence_slot != CF_NO_SLOT,
                        has_any(w, ABI_REDUCES, ABI_REDUCES)};
    struct cf_text absent = {""};

    if (w->plan->required == 0)
        cf_skip("it needs --require");
    for (uint32_t i = 0; i < CF_COUNT(has); i++) {
        if ((w->plan->required >> i & 1) && !has[i])
            cf_append(&absent, ", ", "%s", cf_features[i]);
    }
    if (absent.text[0])
        cf_fail("all that --require names", "the plugin has no working %s", absent.text);
}

void cf_case_reduce_all(struct cf_world *w)
{
    struct cf_text refused = find_refused(w, UINT64_MAX, (2U << HCOMM_DATA_TYPE_BFP16) - 1, UINT32_MAX);

    if (refused.text[0])
        cf_fail("four operators on twelve types", "%s", refused.text);
}

void cf_case_caps_true(struct cf_world *w)
{
    enum {
        MAX_TRIED_NOTIFY_NUM = 65536
    };
    const HcommNicCaps *caps = cf_caps(&w->plugin);

    cf_need(caps != NULL, "caps extension");
    uint64_t declared = (caps->channelSlots & HCOMM_NIC_ALL_CHANNEL_SLOTS) << ABI_CH_INIT;
    struct cf_text absent = list_absent(w, declared);
    struct cf_text refused = find_refused(w, declared, caps->reduceTypes, caps->reduceOps);
    if (absent.text[0])
        cf_fail("every slot in channelSlots works", "absent: %s", absent.text);
    if (refused.text[0])
        cf_fail("every type in reduceTypes works with every operator in reduceOps", "%s", refused.text);
    if (caps->maxNotifyNum < CF_MIN_NOTIFY_NUM)
        return;
    w->notify_num = caps->maxNotifyNum < MAX_TRIED_NOTIFY_NUM ? caps->maxNotifyNum : MAX_TRIED_NOTIFY_NUM;
    cf_hint(cf_format("caps declares maxNotifyNum %u", caps->maxNotifyNum).text);
    cf_open_all(w, CF_USUAL_BYTES);
    cf_exercise(w, 0);
}
