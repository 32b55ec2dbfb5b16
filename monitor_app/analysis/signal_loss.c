/* Signals of lost probes: paths that are dead or flap, and loss over 3, 10 and 32 turns. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "signals.h"

enum {
    KEPT_TURNS = 32,
    DEAD_TURNS = 2,
    FLAP_TURNS = 3,    /* dead, of those kept */
    DEAD_MIN_SENT = 3, /* fewer are all lost by chance */
    HEAVY_TURNS = 5,   /* of heavy loss, of those kept */
    FIRST_RATE_SIGNAL = 2,
};

/* A healthy link passes this log likelihood ratio once in about 1e9 tries. */
#define SIGNIFICANT 20.0
/* Three turns are too few to tell a small loss from two bursts, so that signal's threshold is higher. */
#define QUICK_THRESHOLD_FACTOR 12
#define HEAVY_LOSS 0.15
#define SURELY_GONE 8.0

struct task_losses {
    uint16_t sent[KEPT_TURNS]; /* by step */
    uint16_t lost[KEPT_TURNS];
    uint32_t lossy; /* a bit for each turn; the lowest is the latest */
    uint32_t dead;
};

struct loss_history {
    const struct scene *scene;
    struct signal *signals;
    struct task_losses *tasks;
    uint32_t capacity;
    double background[LOSS_SIGNALS][2]; /* inside and across domains */
};

struct tally {
    double sent;
    double lost;
};

static uint32_t window_bits(uint32_t turns)
{
    return turns >= KEPT_TURNS ? UINT32_MAX : (1U << turns) - 1;
}

static uint32_t slot_of(const struct loss_history *history, uint32_t age)
{
    return (uint32_t)(history->scene->view->step - age) % KEPT_TURNS;
}

static struct tally tally_of(const struct loss_history *history, uint32_t task, uint32_t turns)
{
    uint32_t sent = 0;
    uint32_t lost = 0;
    for (uint32_t age = 0; age < turns; age++) {
        sent += history->tasks[task].sent[slot_of(history, age)];
        lost += history->tasks[task].lost[slot_of(history, age)];
    }
    return (struct tally){sent, lost};
}

static double background_of(const struct signal *signal, uint32_t task)
{
    const struct loss_history *history = signal->history;
    return history->background[signal - history->signals][history->scene->view->tasks[task].crosses];
}

/* The most that a healthy task is taken to lose. */
static double healthy_rate(const struct signal *signal, uint32_t task)
{
    const struct loss_history *history = signal->history;
    return fmax(2 * background_of(signal, task), history->scene->view->settings.thresholds.loss / 6);
}

static double threshold_of(const struct signal *signal)
{
    const struct loss_history *history = signal->history;
    double threshold = history->scene->view->settings.thresholds.loss;
    return signal == &history->signals[FIRST_RATE_SIGNAL]
               ? fmax(threshold, fmin(QUICK_THRESHOLD_FACTOR * threshold, 0.05))
               : threshold;
}

static double poisson_ratio(struct tally tally, double healthy, double faulty)
{
    return tally.lost * log(faulty / healthy) - tally.sent * (faulty - healthy);
}

static double vote_dead(const struct signal *signal, uint32_t task, const struct finding *finding)
{
    (void)finding;
    const struct loss_history *history = signal->history;
    uint32_t dead = history->tasks[task].dead & window_bits(signal->window);
    if (__builtin_popcount(dead) >= (signal->window == DEAD_TURNS ? DEAD_TURNS : FLAP_TURNS))
        return INFINITY;
    return dead == 0 ? -INFINITY : 0;
}

static bool shows_dead(const struct signal *signal, struct index_span tasks, struct finding *finding)
{
    *finding =
        (struct finding){.size = 1, .test_size = 1, .baseline_us = NAN, .dispersion = 1, .decisive = true};
    uint32_t dead = 0;
    for (uint32_t i = 0; i < tasks.count; i++)
        dead += vote_dead(signal, tasks.items[i], finding) > 0;
    return 2 * dead > tasks.count;
}

static double vote_rate(const struct signal *signal, uint32_t task, const struct finding *finding)
{
    double healthy = healthy_rate(signal, task);
    return poisson_ratio(tally_of(signal->history, task, signal->window), healthy,
                         healthy + finding->test_size) /
           finding->dispersion;
}

struct pooled {
    struct tally turns[KEPT_TURNS]; /* by age */
    struct tally all;
    double background; /* lost, as expected */
    double healthy;    /* lost, at most */
    double measured;   /* tasks times turns */
    double lossy;      /* those with any loss */
    double squares;    /* of each task's losses, over its probes */
    double worst[2];   /* lost by the two worst tasks */
};

static void pool(const struct signal *signal, struct index_span tasks, struct pooled *pooled)
{
    const struct loss_history *history = signal->history;
    for (uint32_t i = 0; i < tasks.count; i++) {
        const struct task_losses *losses = &history->tasks[tasks.items[i]];
        struct tally own = {0};
        for (uint32_t age = 0; age < signal->window; age++) {
            uint32_t slot = slot_of(history, age);
            pooled->turns[age].sent += losses->sent[slot];
            pooled->turns[age].lost += losses->lost[slot];
            pooled->measured += losses->sent[slot] > 0;
            own.sent += losses->sent[slot];
            own.lost += losses->lost[slot];
        }
        pooled->all.sent += own.sent;
        pooled->all.lost += own.lost;
        pooled->squares += own.lost > 0 ? own.lost * own.lost / own.sent : 0;
        pooled->background += own.sent * background_of(signal, tasks.items[i]);
        pooled->healthy += own.sent * healthy_rate(signal, tasks.items[i]);
        pooled->lossy += __builtin_popcount(losses->lossy & window_bits(signal->window));
        pooled->worst[1] = fmax(pooled->worst[1], fmin(pooled->worst[0], own.lost));
        pooled->worst[0] = fmax(pooled->worst[0], own.lost);
    }
}

/* The losses that recur. A burst in a turn or two, or on one path of several, counts for little. */
static double recurring_losses(const struct pooled *pooled, uint32_t window, uint32_t task_count)
{
    double sorted[KEPT_TURNS];
    for (uint32_t age = 0; age < window; age++)
        sorted[age] = pooled->turns[age].lost;
    peers_quantile(sorted, window, 0);
    uint32_t needed_turns = window < 5 ? window : window < KEPT_TURNS ? 7 : 10;
    if (window == KEPT_TURNS && sorted[window - HEAVY_TURNS] >= HEAVY_LOSS * pooled->all.sent / window)
        needed_turns = HEAVY_TURNS;
    double typical = sorted[window - needed_turns];
    if (typical == 0 || (window == needed_turns && 10 * typical < sorted[window - 1]))
        return 0;
    double worst_three = sorted[window - 1] + sorted[window - 2] + sorted[window - 3];
    if (needed_turns > HEAVY_TURNS && worst_three > (window == KEPT_TURNS ? 0.5 : 0.6) * pooled->all.lost)
        return 0;
    double lost = 0;
    for (uint32_t age = 0; age < window; age++)
        lost += fmin(sorted[age], 2 * typical + 2);
    double lone = task_count >= 3 ? fmax(0, pooled->worst[0] - 3 * pooled->worst[1] - 3) : 0;
    return fmin(lost, pooled->all.lost - lone);
}

/* The rate from the first lossy turn on, which the healthy turns before a fault do not dilute. */
static double rate_since_onset(const struct pooled *pooled, uint32_t window)
{
    struct tally since = {0};
    double rate = 0;
    for (uint32_t age = 0; age < window; age++) {
        since.sent += pooled->turns[age].sent;
        since.lost += pooled->turns[age].lost;
        if (pooled->turns[age].lost > 0 && since.lost <= 0.95 * pooled->all.lost + pooled->turns[age].lost)
            rate = since.lost / since.sent;
    }
    return rate;
}

static bool shows_rate(const struct signal *signal, struct index_span tasks, struct finding *finding)
{
    double threshold = threshold_of(signal);
    struct pooled pooled = {0};
    pool(signal, tasks, &pooled);
    double sent = pooled.all.sent;
    if (pooled.all.lost - pooled.background < threshold * sent || pooled.all.lost == 0)
        return false;
    double lost = recurring_losses(&pooled, signal->window, tasks.count);
    double excess = (lost - pooled.background) / sent;
    if (excess < threshold || lost <= pooled.healthy)
        return false;
    /* Losses that come in bursts touch fewer of the tasks' turns than independent ones would. */
    double dispersion = fmax(1, pooled.measured * -expm1(-pooled.all.lost / pooled.measured) / pooled.lossy);
    /* With many probes, the quick signal can leave still more to the slower ones and not miss a heavy loss.
     */
    double sure_rate = fmin(1.8 * threshold, 2.8 * threshold - 3.5 * sqrt(2.8 * threshold / sent));
    if (signal->window < 5 && excess < (dispersion > 2 ? 1.8 * threshold : sure_rate))
        return false;
    /* If only some tasks lose, the others must be held to the rate of those, and not to the diluted mean. */
    double rate_where_lost = pooled.squares / pooled.all.lost - (2 * dispersion - 1) * tasks.count / sent;
    *finding = (struct finding){
        .size = rate_since_onset(&pooled, signal->window),
        .test_size = fmin(fmax(excess, rate_where_lost - pooled.background / sent), 4 * excess),
        .threshold = threshold,
        .baseline_us = NAN,
        .dispersion = dispersion,
        .decisive = excess * sent / tasks.count / dispersion >= 4,
    };
    return poisson_ratio((struct tally){sent, lost}, pooled.healthy / sent, lost / sent) / dispersion >=
           SIGNIFICANT;
}

/* A cumulative sum of the evidence that the loss has stopped. */
static enum fault_trend trend(const struct signal *signal, struct index_span tasks,
                              const struct finding *finding, double *memory)
{
    const struct loss_history *history = signal->history;
    const struct signal *steady = &history->signals[LOSS_SIGNALS - 1];
    double remnant = fmax(2 * history->scene->view->settings.thresholds.loss, finding->size / 10) /
                     fmin(finding->dispersion, 3);
    for (uint32_t i = 0; i < tasks.count; i++) {
        struct tally now = tally_of(history, tasks.items[i], 1);
        double healthy = healthy_rate(steady, tasks.items[i]);
        /* One bad path must not hold a link's incident open. */
        now.lost = fmin(now.lost, ceil(1.5 * now.sent * (healthy + remnant)));
        *memory -= poisson_ratio(now, healthy, healthy + remnant);
    }
    *memory = fmin(fmax(*memory, 0), SURELY_GONE + 2);
    return *memory == 0 ? TREND_PRESENT : *memory < SURELY_GONE ? TREND_UNSURE : TREND_GONE;
}

struct loss_history *loss_create(const struct scene *scene, struct signal *signals)
{
    static const uint32_t windows[LOSS_SIGNALS] = {DEAD_TURNS, KEPT_TURNS, 3, 10, KEPT_TURNS};
    struct loss_history *history = mon_calloc(1, sizeof(*history));
    history->scene = scene;
    history->signals = signals;
    for (size_t i = 0; i < LOSS_SIGNALS; i++) {
        bool rate = i >= FIRST_RATE_SIGNAL;
        signals[i] = (struct signal){.family = rate ? FAMILY_LOSS : FAMILY_DOWN,
                                     .window = windows[i],
                                     .history = history,
                                     .shows_fault = rate ? shows_rate : shows_dead,
                                     .vote = rate ? vote_rate : vote_dead,
                                     .trend = trend};
    }
    return history;
}

void loss_destroy(struct loss_history *history)
{
    free(history->tasks);
    free(history);
}

void loss_forget(struct loss_history *history, uint32_t task)
{
    memset(&history->tasks[task], 0, sizeof(*history->tasks));
}

static void record(struct loss_history *history, uint32_t index)
{
    const struct task *task = &history->scene->view->tasks[index];
    struct task_losses *losses = &history->tasks[index];
    uint64_t sent = task_is_evidence(task) ? task->now.sent : 0;
    uint64_t lost = sent > 0 ? sent - task->now.received : 0;
    if (sent > UINT16_MAX) {
        lost = lost * UINT16_MAX / sent;
        sent = UINT16_MAX;
    }
    if (task->rerouted)
        loss_forget(history, index);
    losses->sent[slot_of(history, 0)] = (uint16_t)sent;
    losses->lost[slot_of(history, 0)] = (uint16_t)lost;
    losses->lossy = losses->lossy << 1 | (lost > 0);
    losses->dead = losses->dead << 1 | (lost == sent && sent >= DEAD_MIN_SENT);
}

/*
 * Poisson's law gives the rate from how many tasks lost 0, 1 and 2 probes, which faulty tasks do not change.
 * At higher rates a low quantile serves. Returns NaN with too few tasks.
 */
static double estimate_background(const struct loss_history *history, uint32_t window, bool crossing)
{
    const struct scene *scene = history->scene;
    struct peer_values rates;
    double with_losses[3] = {0}; /* tasks that lost 0, 1 and 2 */
    double sent = 0;
    rates.count = 0;
    for (size_t class = crossing ? CLASS_UNTRACED : CLASS_INNER;
         class < (crossing ? TASK_CLASSES : CLASS_UNTRACED); class ++) {
        const struct index_list *peers = &scene->peers.tasks[class];
        for (uint32_t i = 0; i < peers->count && rates.count < PEERS_MAX; i++) {
            uint32_t task = peers->items[i];
            const struct explained *explained = &scene->explained[task];
            if (!task_is_evidence(&scene->view->tasks[task]) || explained->count[FAMILY_LOSS] > 0)
                continue;
            struct tally tally = tally_of(history, task, window);
            rates.items[rates.count++] = tally.lost / tally.sent;
            if (tally.lost < 3)
                with_losses[(int)tally.lost]++;
            sent += tally.sent;
        }
    }
    if (rates.count < 3)
        return NAN;
    if (with_losses[0] + with_losses[1] > 0.2 * rates.count)
        return (with_losses[1] + 2 * with_losses[2]) / (with_losses[0] + with_losses[1]) * rates.count / sent;
    return 1.25 * peers_quantile(rates.items, rates.count, 0.2);
}

static void update_background(struct loss_history *history, size_t signal)
{
    double inner = estimate_background(history, history->signals[signal].window, false);
    double cross = estimate_background(history, history->signals[signal].window, true);
    /* In a cluster of one domain, or in a fabric whose domains are clean, widespread loss has a cause. */
    double most = history->scene->view->settings.thresholds.loss / 2;
    if (isnan(inner))
        inner = 0;
    else if (history->scene->view->topo->domain_count == 1)
        inner = fmin(inner, most);
    history->background[signal][0] = inner;
    history->background[signal][1] = isnan(cross) ? inner : fmin(cross, fmax(4 * inner, most));
}

static bool is_suspicious(const struct signal *signal, uint32_t task)
{
    const struct loss_history *history = signal->history;
    if (signal->family == FAMILY_DOWN)
        return vote_dead(signal, task, NULL) > 0;
    if ((history->tasks[task].lossy & window_bits(signal->window)) == 0)
        return false;
    struct tally tally = tally_of(history, task, signal->window);
    return tally.lost >= tally.sent * (threshold_of(signal) + background_of(signal, task));
}

void loss_add_turn(struct loss_history *history)
{
    const struct turn_view *view = history->scene->view;
    LOOKUP_GROW(history->tasks, history->capacity, view->task_count);
    for (uint32_t task = 0; task < view->task_count; task++)
        record(history, task);
    for (size_t i = 0; i < LOSS_SIGNALS; i++) {
        history->signals[i].suspicious.count = 0;
        if (i >= FIRST_RATE_SIGNAL)
            update_background(history, i);
    }
    for (uint32_t task = 0; task < view->task_count; task++) {
        for (size_t i = 0; history->tasks[task].lossy != 0 && i < LOSS_SIGNALS; i++) {
            if (is_suspicious(&history->signals[i], task))
                index_list_add(&history->signals[i].suspicious, task);
        }
    }
}
