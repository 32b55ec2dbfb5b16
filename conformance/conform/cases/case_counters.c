/* SPDX-License-Identifier: Apache-2.0 */
/* Long jobs: enough operations on one channel to wrap a narrow counter. A case's part is their number. */
#include "cf_cases.h"

enum {
    ROUND_OPS = 250,    /* so that no power of two falls at the end of a round */
    WRAP_MARGIN = 1500, /* a plugin's own messages bring the wrap forward */
    BURST_SIGNALS = 15, /* HCOMM's own plugin posts 16 receives */
    PROVING_BURSTS = 4,
    PACE_SIGNALS = 512,
    EARLY_MS = 40
};

static void count_transfers(struct cf_world *w, uint32_t effects, const char *what)
{
    uint32_t route = cf_route(w, effects);

    cf_need(route != CF_ROUTE_COUNT, effects == ABI_READS ? "read" : "write");
    cf_open_all(w, CF_USUAL_BYTES);
    for (uint32_t done = 0; done < w->part; done += ROUND_OPS) {
        cf_keep_pace(w, done, w->part, what);
        cf_hint(cf_format("%u %s had gone before the round", done, what).text);
        w->overwrites_sources = w->fence_slot != CF_NO_SLOT && done + WRAP_MARGIN > w->part;
        w->regions[0].cursors[CF_CLIENT] = w->regions[0].cursors[CF_SERVER] = 0;
        for (uint32_t i = 0; i < ROUND_OPS; i++)
            cf_add(w, route, CF_CLIENT, 8);
        cf_run(w);
    }
    cf_exercise(w, 0);
}

void cf_case_many_writes(struct cf_world *w)
{
    count_transfers(w, ABI_WRITES, "writes");
}

void cf_case_many_reads(struct cf_world *w)
{
    count_transfers(w, ABI_READS, "reads");
}

/* While `proving`, all arrive before the first wait, which only a plugin that counts them gets through. */
static void pass_burst(struct cf_world *w, uint32_t route, uint32_t count, bool proving)
{
    struct cf_op op = cf_signal_op(w, route, 0, 0);

    for (uint32_t i = 1; i < count && w->side == CF_CLIENT; i++)
        cf_submit(w, &op, 1);
    if (w->side == CF_CLIENT)
        cf_signal(w, route, 0, 0);
    if (proving)
        cf_meet_helping(w);
    for (uint32_t i = 0; i < count && w->side == CF_SERVER; i++) {
        if (proving)
            cf_expect_success(w->wait_slot, cf_try_wait(w, w->wait_slot, 0, 0, 1));
        else
            cf_wait(w, 0, 0);
    }
    if (w->side == CF_SERVER)
        cf_tell();
    else
        cf_hear_helping(w);
}

/* A count that has wrapped may also satisfy every later wait. */
static void expect_no_spare_signal(struct cf_world *w, uint32_t route)
{
    cf_meet_helping(w);
    if (w->side == CF_SERVER) {
        cf_wait(w, 0, 0);
        cf_tell();
        return;
    }
    if (cf_link_ready(EARLY_MS))
        cf_fail_in(w->wait_slot, "a wait blocks until the peer signals",
                   "it returned 0 before the signal was sent");
    cf_signal(w, route, 0, 0);
    cf_hear_helping(w);
}

/* Bursts are quicker, but only one signal at a time is owed: that is the second variant. */
void cf_case_many_signals(struct cf_world *w)
{
    uint32_t route = cf_signaller(w);
    uint32_t burst = w->plan->variant == 0 && w->facts.progress != CF_PROGRESS_WAIT &&
                             w->wait_slot != ABI_CH_NOTIFY_WAIT_DEFAULT
                         ? BURST_SIGNALS
                         : 1;

    cf_open_all(w, CF_USUAL_BYTES);
    if (w->plan->variant > 0)
        cf_note("signals were sent one at a time, since several on one index did not all arrive");
    for (uint32_t done = 0; done < w->part; done += burst) {
        bool proving = burst > 1 && done < PROVING_BURSTS * burst;

        cf_doubt(proving);
        if (done % PACE_SIGNALS < burst) {
            cf_hint(cf_format("%u signals or a few more had gone before", done).text);
            cf_meet_helping(w);
            cf_keep_pace(w, done, w->part, "signals");
        }
        pass_burst(w, route, burst, proving);
    }
    expect_no_spare_signal(w, route);
}
