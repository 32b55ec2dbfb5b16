/* SPDX-License-Identifier: Apache-2.0 */
#include "diag_rounds.h"

enum {
    /* Replies are stamped as they arrive, so reading them can wait: this many packets, or this long. */
    DRAIN_AFTER_PACKETS = 64,
    DRAIN_AFTER_MS = 20,
};

static void drain(struct diag_rounds *rounds)
{
    if (rounds->drain != NULL)
        rounds->drain(rounds);
}

static void rest_until(const struct diag_rounds *rounds, uint64_t deadline_ns)
{
    pthread_mutex_unlock(rounds->lock);
    kit_diag_sleep_until(deadline_ns);
    pthread_mutex_lock(rounds->lock);
}

static void send_all(struct diag_rounds *rounds)
{
    const struct diag_batch *batch = rounds->batch;
    uint64_t drained_ns = kit_now_ns();

    for (uint32_t round = 0; round < batch->params.count; round++) {
        const uint64_t start_ns = kit_now_ns();
        for (uint32_t f = 0; f < batch->flow_count; f++) {
            rounds->send_next(rounds);
            if (batch->attempted % DRAIN_AFTER_PACKETS == 0 ||
                start_ns - drained_ns > DRAIN_AFTER_MS * KIT_NS_PER_MS) {
                drain(rounds);
                drained_ns = start_ns;
            }
        }
        if (round + 1 < batch->params.count)
            rest_until(rounds, diag_batch_next_round_ns(batch, start_ns));
    }
}

void diag_rounds_run(struct diag_rounds *rounds)
{
    send_all(rounds);
    const uint64_t deadline_ns = kit_now_ns() + diag_batch_patience_ns(rounds->batch);
    /* Naps that double cost a few wake-ups whether replies come at once or never. */
    for (uint64_t nap_ns = KIT_NS_PER_MS / 4;; nap_ns *= nap_ns < DRAIN_AFTER_MS * KIT_NS_PER_MS ? 2 : 1) {
        const uint64_t now_ns = kit_now_ns();
        drain(rounds);
        if (diag_batch_settled(rounds->batch) || now_ns >= deadline_ns)
            return;
        rest_until(rounds, now_ns + nap_ns);
    }
}
