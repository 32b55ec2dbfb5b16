/* SPDX-License-Identifier: Apache-2.0 */
/* Several peers of one endpoint. The hub has a world for each spoke, and turns to them one at a time; a spoke
 * has only its own, so the steps with the others pass it by. */
#include <sys/mman.h>

#include "cf_cases.h"

/* Free in a process of any sanitizer or kernel. */
#define SYMMETRIC_HEAP ((void *)0x30000000)

enum {
    FIRST,
    SECOND,
    RESTARTED,
    DEATH_DELAY_US = 30000,
    AFTER_DEATH_US = 150000,
    NOTICE_STEPS = 10,
    NOTICE_STEP_US = 10000
};

static struct cf_world *pairs[CF_MAX_SPOKES];

static bool is_hub(const struct cf_world *w)
{
    return w->plan->spoke == 0;
}

static bool has_own_addresses(const struct cf_world *w)
{
    return cf_cases[w->plan->case_index].flags & CF_OWN_ADDRESSES;
}

static void make_pairs(struct cf_world *w)
{
    if (is_hub(w)) {
        cf_open_endpoint(w);
        if (!w->endpoint.ctx)
            cf_omit(CF_REFUSED, "the plugin refuses a second peer: its endpoint has no ctx");
    }
    for (uint32_t i = 0; i < cf_spoke_count(&cf_cases[w->plan->case_index]); i++) {
        if (is_hub(w))
            pairs[i] = memcpy(cf_map(sizeof(*w)), w, sizeof(*w));
        else if (w->plan->spoke == i + 1)
            pairs[i] = w;
        else
            continue;
        pairs[i]->link = is_hub(w) ? i : 0;
        pairs[i]->random += i;
        pairs[i]->channels_made = i == SECOND; /* a restarted peer's channel has the old name */
    }
}

/* NULL for another spoke. */
static struct cf_world *turn_to(uint32_t spoke, const char *when)
{
    struct cf_world *pair = pairs[spoke];

    if (pair) {
        cf_use_link(pair->link);
        cf_hint(cf_format("this was between the hub and its %s peer, %s",
                          spoke == FIRST    ? "first"
                          : spoke == SECOND ? "second"
                                            : "restarted",
                          when)
                    .text);
        cf_meet_helping(pair);
    }
    return pair;
}

/* Returns how the plugin refused a region at `pages`, which it then gets elsewhere, or "". */
static struct cf_text add_region_at(struct cf_world *pair, void *pages)
{
    static struct cf_region trial;
    struct cf_text refusal = {""};

    /* Only the spokes can all have it: the hub has it for the first. */
    pair->next_pages = is_hub(pair) && pair->link != FIRST ? NULL : pages;
    if (pages && pair->tolerated != CF_REFUSAL_NONE) {
        uint8_t *start = pair->next_pages ? cf_map_at(pages, CF_USUAL_BYTES + 2 * CF_GUARD_BYTES)
                                          : cf_map(CF_USUAL_BYTES + 2 * CF_GUARD_BYTES);
        refusal = cf_share(pair, &trial, start + CF_GUARD_BYTES, CF_USUAL_BYTES);
        cf_unshare(pair, &trial);
        munmap(start, CF_USUAL_BYTES + 2 * CF_GUARD_BYTES);
        if (refusal.text[0])
            pair->next_pages = NULL;
    }
    cf_add_region(pair, 0, CF_USUAL_BYTES, 0);
    return refusal;
}

static void tolerate_refusals(struct cf_world *pair, uint32_t spoke)
{
    bool dials_hub = (cf_cases[pair->plan->case_index].flags & CF_HUB_SERVES) && has_own_addresses(pair);

    /* On loopback, a spoke that does not bind its end comes from the hub's address, and may not be admitted.
     */
    if (dials_hub)
        cf_tolerate(pair, CF_REFUSAL_BY_SILENCE,
                    spoke == FIRST ? "a second address" : "a second peer at another address");
    else if (spoke == SECOND)
        cf_tolerate(pair, CF_REFUSAL_BY_STATUS,
                    has_own_addresses(pair) ? "a second peer at another address" : "a second peer");
    else if (has_own_addresses(pair))
        cf_tolerate(pair, CF_REFUSAL_BY_RESULT, "a second address");
}

/* In the second variant, a hub that serves has one port for all. */
static void join(uint32_t spoke, void *pages, const char *when)
{
    static uint16_t first_port;
    struct cf_world *pair = turn_to(spoke, when);

    if (!pair)
        return;
    tolerate_refusals(pair, spoke);
    cf_open_endpoints(pair);
    struct cf_text refusal = add_region_at(pair, pages);
    pair->reuses_port = pair->plan->variant > 0;
    pair->last_port = first_port;
    cf_connect(pair, 0);
    first_port = pair->last_port;
    if (spoke == FIRST && !pair->channels[0].object.ctx)
        cf_omit(CF_REFUSED, "the plugin refuses a second peer: its channel has no ctx");
    if (refusal.text[0])
        cf_fail("a peer's region is accepted at the address that another peer's has, as it is elsewhere",
                "%s", refusal.text);
    cf_tolerate(pair, CF_REFUSAL_NONE, NULL);
    cf_exercise(pair, 0);
}

static void exercise(uint32_t spoke, const char *when)
{
    struct cf_world *pair = turn_to(spoke, when);

    if (pair)
        cf_exercise(pair, 0);
}

/* Transfers with both are under way together, in one direction at a time since a target may have to help. */
static void exercise_together(uint32_t one, uint32_t other, const char *when)
{
    const uint32_t spokes[] = {one, other};
    struct cf_world *pair;

    for (uint32_t round = 0; round < 4; round++) {
        for (uint32_t i = 0; i < 2; i++) {
            if (!(pair = turn_to(spokes[i], when)))
                continue;
            pair->regions[0].cursors[CF_CLIENT] = pair->regions[0].cursors[CF_SERVER] = 0;
            uint32_t route = cf_copier(pair, round & 2), signaller = cf_route(pair, ABI_SIGNALS);
            for (uint32_t n = 0; n < (cf_route_effects(route) & ABI_SIGNALS ? 1U : 4U); n++)
                cf_add(pair, route, round % 2, 1 + cf_below(pair, 8 * CF_KIB));
            if (signaller != CF_ROUTE_COUNT && !(cf_route_effects(route) & ABI_SIGNALS))
                cf_add(pair, signaller, round % 2, 0);
            cf_prepare(pair);
            /* Nobody would help it while the hub is with the other. */
            if (pair->facts.progress == CF_PROGRESS_STATUS)
                cf_submit(pair, pair->ops, pair->op_count);
        }
        for (uint32_t i = 2; i-- > 0;) {
            if (!(pair = pairs[spokes[i]]))
                continue;
            cf_use_link(pair->link);
            if (pair->facts.progress != CF_PROGRESS_STATUS)
                cf_submit(pair, pair->ops, pair->op_count);
            cf_conclude(pair);
        }
    }
}

static void part_with(uint32_t spoke)
{
    struct cf_world *pair = turn_to(spoke, "as they parted");

    if (pair) {
        cf_check_memory(pair, "after transfers with another peer");
        cf_close_pair(pair);
    }
}

static void join_both(struct cf_world *w, void *pages)
{
    make_pairs(w);
    join(FIRST, pages, "before there was another");
    join(SECOND, pages, "while the first was connected");
    exercise(FIRST, "after the second had connected");
}

/* The part says whether the peers' buffers have one address. */
void cf_case_two_peers(struct cf_world *w)
{
    join_both(w, w->part ? SYMMETRIC_HEAP : NULL);
    exercise_together(FIRST, SECOND, "while both were transferring");
    /* Whichever of two equal imports a plugin finds first, it is the wrong one in one of the cases. */
    uint32_t leaver = cf_cases[w->plan->case_index].flags & CF_HUB_SERVES ? FIRST : SECOND;
    part_with(leaver);
    exercise(!leaver, "after the other had left");
    part_with(!leaver);
}

static void die_soon(struct cf_world *w, uint32_t index)
{
    (void)w, (void)index;
    cf_sleep_us(DEATH_DELAY_US);
    cf_leave(SIGKILL);
}

static int32_t try_copy(struct cf_world *pair)
{
    struct cf_op op = {.route = cf_copier(pair, false), .side = pair->side, .bytes = 16 * CF_KIB};
    struct cf_args args = cf_op_args(pair, &op);

    return cf_call_route(pair, 0, op.route, &args);
}

/* The first peer is killed a moment later, with `busy` in the middle of its transfers. */
static void doom_first(bool busy)
{
    struct cf_world *pair = turn_to(FIRST, "which was being killed");
    struct cf_thread killer;

    if (!pair || is_hub(pair))
        return;
    cf_thread_start(&killer, die_soon, pair, 0);
    for (;;) {
        if (!busy || try_copy(pair) != HCCL_SUCCESS || cf_try_fence(pair, 0) != HCCL_SUCCESS)
            cf_sleep_us(1000);
    }
}

/* The hub's world for the first peer, once that is dead; NULL at a spoke. */
static struct cf_world *turn_to_dead(void)
{
    struct cf_world *pair = pairs[FIRST];

    if (pair) {
        cf_use_link(pair->link);
        cf_hint("this was between the hub and its first peer, which had been killed");
        cf_help_until_heard(pair);
        cf_set_patience(CF_PATIENCE_LONELY);
        pair->paired = false;
    }
    return pair;
}

/* What a plugin keeps of a dead peer, it keeps only once it has noticed the death. */
static void bury_first(void)
{
    struct cf_world *dead = turn_to_dead();

    for (uint32_t i = 0; dead && i < NOTICE_STEPS; i++) {
        cf_sleep_us(NOTICE_STEP_US);
        cf_help_peer(dead);
    }
    if (dead)
        cf_close_pair(dead);
    cf_set_patience(CF_PATIENCE_USUAL);
}

/* The part says whether the hub goes on calling the dead peer. Otherwise that dies while it transfers. */
void cf_case_one_dies(struct cf_world *w)
{
    const char *when = "after the first had been killed";
    struct cf_world *pair;

    join_both(w, NULL);
    bool signals =
        cf_route(w, ABI_SIGNALS) != CF_ROUTE_COUNT || cf_route(w, ABI_WRITES | ABI_SIGNALS) != CF_ROUTE_COUNT;
    doom_first(!w->part && cf_route_effects(cf_mover(w)) <= ABI_READS);
    if ((pair = turn_to(SECOND, "while the first was killed")) && signals) {
        if (is_hub(w)) {
            cf_wait(pair, 0, 0);
        } else {
            cf_sleep_us(AFTER_DEATH_US);
            cf_signal(pair, cf_signaller(pair), 0, 0);
        }
        cf_finish(pair, 0);
    }
    for (uint32_t step = 0; step < 2; step++) {
        if ((pair = turn_to_dead()) && w->part)
            step == 0 ? try_copy(pair) : cf_try_fence(pair, 0);
        cf_set_patience(CF_PATIENCE_USUAL);
        exercise(SECOND, when);
    }
    bury_first();
    exercise(SECOND, "after the dead one's channel had been destroyed");
    part_with(SECOND);
}

/* The second peer shows that the endpoint takes more than one. The part says whether it stays. */
void cf_case_restart(struct cf_world *w)
{
    make_pairs(w);
    join(FIRST, SYMMETRIC_HEAP, "before there was another");
    join(SECOND, NULL, "while the first was connected");
    if (!w->part)
        part_with(SECOND);
    doom_first(false);
    bury_first();
    join(RESTARTED, SYMMETRIC_HEAP, "which has the killed one's address, buffer address and channel name");
    if (w->part) {
        exercise_together(SECOND, RESTARTED, "after the restart");
        part_with(SECOND);
    }
    part_with(RESTARTED);
}
