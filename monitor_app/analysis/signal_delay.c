/*
 * Signals of delay. Each median round trip is divided by that of its class in the same turn, which takes out
 * load that rises everywhere. It is then held against the task's own past and against its peers, over the
 * last few turns (a step or a drift) and over many (flapping). The tail is held against the peers' tails.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "signals.h"

enum {
    KEPT_TURNS = 32,
    STEP_TURNS = 8, /* all but one of them slow */
    FLAP_SLOW_TURNS = 10,
    MOST_CAUTION = 8, /* further slow turns, where brief spikes are common */

    WARM_UP_TURNS = 5,
    LEAST_PEERS = 5,
};

enum reference {
    OWN_PAST,
    PEERS,
    PEER_TAILS,
    REFERENCES,
};

#define SIGNIFICANT_DEVIATIONS 4.5
#define GROUP_SLACK 0.12
#define PEER_THRESHOLD_FACTOR 1.4 /* healthy links differ more from each other than from their past */
#define TAIL_THRESHOLD_FACTOR 2.4
#define CURED 0.8F
#define TAIL_CLIP 1.2
#define TAIL_WEIGHT (1.0F / 16)
#define LEAST_TIME_US 0.001

struct task_delays {
    float kept[KEPT_TURNS]; /* round trips, relative to the class */
    uint32_t next;          /* its slot in `kept` */
    uint32_t learnt;        /* turns behind `base` */
    uint32_t slow[2];       /* by reference: a bit for each turn, the latest lowest */
    uint32_t spikes;        /* likewise, for turns that were slow beyond doubt */
    float base;             /* its healthy value. Once learnt it may fall, and never rises */
    float slow_mean;
    float recent; /* a quick mean */
    float tail;   /* a mean of the log of its tail over the class's */
    float now_us; /* NaN when this turn has no time */
    uint8_t class;
};

struct class_state {
    uint32_t peer_count;
    uint32_t caution; /* further slow turns that a fault must show */
    double level_us;
    double shift; /* how far the tasks moved together, apart from the level */
    double tail_us;
    struct spread spreads[REFERENCES];
};

struct delay_history {
    const struct scene *scene;
    struct task_delays *tasks;
    uint32_t capacity;
    struct class_state classes[TASK_CLASSES];
    struct signal *signals;
    double *excesses;
    uint32_t excess_capacity;
    uint32_t *inside; /* by task: `stamp` while it is in the set being judged */
    uint32_t inside_capacity;
    uint32_t stamp;
};

/* One task against one reference, in microseconds. */
struct reading {
    double excess;
    double deviation;
    double threshold;
    double healthy;
};

static enum reference reference_of(const struct signal *signal)
{
    return signal->tail_only ? PEER_TAILS : signal->against_peers ? PEERS : OWN_PAST;
}

static float kept_at(const struct task_delays *delays, uint32_t age)
{
    return delays->kept[(delays->next - 1 - age) % KEPT_TURNS];
}

/* The @rank-th highest of the last @window values; 0 if there are not that many. */
static float highest(const struct task_delays *delays, uint32_t window, uint32_t rank)
{
    float top[FLAP_SLOW_TURNS + MOST_CAUTION] = {0};
    for (uint32_t age = 0; age < window; age++) {
        float value = kept_at(delays, age);
        uint32_t at = rank - 1;
        if (value <= top[at])
            continue;
        for (; at > 0 && top[at - 1] < value; at--)
            top[at] = top[at - 1];
        top[at] = value;
    }
    return top[rank - 1];
}

static uint32_t turns_of(const struct class_state *class, uint32_t window)
{
    return window == STEP_TURNS ? STEP_TURNS + class->caution : window;
}

static uint32_t slow_turns_of(const struct class_state *class, uint32_t window)
{
    return window == 1 ? 1 : class->caution + (window == STEP_TURNS ? STEP_TURNS - 1 : FLAP_SLOW_TURNS);
}

static struct reading read_tail(const struct delay_history *history, const struct task_delays *delays)
{
    const struct class_state *class = &history->classes[delays->class];
    const struct spread *spread = &class->spreads[PEER_TAILS];
    double ratio = history->scene->view->settings.thresholds.delay_ratio;
    double scale_us = class->tail_us * exp(spread->centre);
    return (struct reading){
        scale_us * expm1(delays->tail - spread->centre), scale_us * fmax(1.5 * spread->deviation, 0.08),
        scale_us * fmax(TAIL_THRESHOLD_FACTOR * ratio, expm1(SIGNIFICANT_DEVIATIONS * spread->deviation)),
        class->level_us};
}

/* Returns false if the task has nothing to say. */
static bool read_task(const struct delay_history *history, uint32_t task, enum reference reference,
                      uint32_t window, struct reading *reading)
{
    const struct task_delays *delays = &history->tasks[task];
    const struct class_state *class = &history->classes[delays->class];
    if (isnan(delays->now_us) ||
        (reference == OWN_PAST ? delays->learnt < WARM_UP_TURNS : class->peer_count < LEAST_PEERS))
        return false;
    if (reference == PEER_TAILS) {
        *reading = read_tail(history, delays);
        return true;
    }
    double value = highest(delays, turns_of(class, window), slow_turns_of(class, window));
    double unit_us = class->level_us * class->shift;
    double normal = reference == OWN_PAST ? delays->base : class->spreads[PEERS].centre;
    double ratio = history->scene->view->settings.thresholds.delay_ratio;
    double deviation = class->spreads[reference].deviation;
    ratio *= reference == PEERS ? PEER_THRESHOLD_FACTOR : 1;
    *reading = (struct reading){unit_us * (value - normal), unit_us * fmax(deviation, ratio / 8),
                                unit_us * fmax(ratio * normal, SIGNIFICANT_DEVIATIONS * deviation),
                                unit_us * normal};
    /* Of a task that is too new for the window, the highest values are a small share. */
    return value > 0 && (window < KEPT_TURNS || kept_at(delays, 2 * FLAP_SLOW_TURNS - 1) > 0);
}

/* The median excess of @tasks, with the threshold and healthy round trip of the keenest. NaN with no task. */
static struct reading read_tasks(struct delay_history *history, struct index_span tasks,
                                 enum reference reference, uint32_t window, uint32_t *keenest)
{
    struct reading pooled = {NAN, 0, INFINITY, NAN};
    uint32_t count = 0;
    double threshold_sum = 0;
    uint32_t threshold_count = 0;
    uint32_t lowest_class = TASK_CLASSES;
    LOOKUP_GROW(history->excesses, history->excess_capacity, tasks.count);
    for (uint32_t i = 0; i < tasks.count; i++) {
        struct reading reading;
        uint32_t class = history->tasks[tasks.items[i]].class;
        if (!read_task(history, tasks.items[i], reference, window, &reading))
            continue;
        if (lowest_class == TASK_CLASSES ||
            history->classes[class].level_us < history->classes[lowest_class].level_us) {
            lowest_class = class;
            threshold_sum = threshold_count = 0;
            pooled.healthy = reading.healthy;
            count = reference == PEER_TAILS ? 0 : count;
        }
        /* Tails are clipped in proportion to their class's, so those of longer paths would overstate a burst.
         */
        if (reference != PEER_TAILS || class == lowest_class)
            history->excesses[count++] = reading.excess;
        threshold_sum += class == lowest_class ? reading.threshold : 0;
        threshold_count += class == lowest_class;
    }
    *keenest = lowest_class;
    if (count > 0) {
        pooled.excess = peers_quantile(history->excesses, count, 0.5);
        pooled.threshold = threshold_sum / threshold_count * (count == 1 ? 1.3 : 1);
    }
    return pooled;
}

static double recent_value(const struct task_delays *delays, enum reference reference)
{
    return reference == PEER_TAILS ? delays->tail
           : reference == PEERS    ? delays->recent
                                   : delays->recent - delays->base;
}

static bool is_peer(const struct delay_history *history, uint32_t task, enum reference reference)
{
    const struct task_delays *delays = &history->tasks[task];
    return !isnan(delays->now_us) && history->scene->explained[task].count[FAMILY_DELAY] == 0 &&
           (reference != OWN_PAST || delays->learnt >= WARM_UP_TURNS);
}

/* How far most of the other tasks of a class stand above what passed for its healthy group. */
static double excess_elsewhere(struct delay_history *history, struct index_span tasks, uint32_t class_index,
                               enum reference reference)
{
    const struct class_state *class = &history->classes[class_index];
    const struct index_list *peers = &history->scene->peers.tasks[class_index];
    struct peer_values values;
    values.count = 0;
    history->stamp++;
    for (uint32_t i = 0; i < tasks.count; i++)
        history->inside[tasks.items[i]] = history->stamp;
    for (uint32_t i = 0; i < peers->count && values.count < 64; i++) {
        uint32_t task = peers->items[peers->count < 128 ? i : i * 37 % peers->count];
        if (history->inside[task] != history->stamp && is_peer(history, task, reference))
            values.items[values.count++] = recent_value(&history->tasks[task], reference);
    }
    if (values.count == 0)
        return 0;
    double excess = peers_quantile(values.items, values.count, 1.0 / 3) - class->spreads[reference].centre;
    return fmax(0, reference == PEER_TAILS ? class->tail_us * expm1(excess) : class->level_us * excess);
}

static bool shows_delay(const struct signal *signal, struct index_span tasks, struct finding *finding)
{
    struct delay_history *history = signal->history;
    enum reference reference = reference_of(signal);
    uint32_t class;
    struct reading pooled = read_tasks(history, tasks, reference, signal->window, &class);
    double threshold = fmax(pooled.threshold, history->scene->view->settings.thresholds.delay_us);
    if (!(pooled.excess >= threshold) ||
        pooled.excess - excess_elsewhere(history, tasks, class, reference) < threshold)
        return false;
    /* A fault need not be equal on every path, so a task has it if it has a good part of it. */
    double test_size = fmax(fmax(threshold, pooled.excess / 3), 0.75 * fmin(pooled.excess, 2 * threshold));
    *finding = (struct finding){pooled.excess, test_size, threshold, pooled.healthy, 1, true};
    return true;
}

static double vote(const struct signal *signal, uint32_t task, const struct finding *finding)
{
    struct reading reading;
    if (!read_task(signal->history, task, reference_of(signal), signal->window, &reading))
        return 0;
    return finding->test_size * (reading.excess - finding->test_size / 2) /
           (reading.deviation * reading.deviation);
}

static enum fault_trend trend(const struct signal *signal, struct index_span tasks,
                              const struct finding *finding, double *memory)
{
    (void)memory;
    uint32_t class;
    struct reading now = read_tasks(signal->history, tasks, reference_of(signal), 1, &class);
    if (isnan(now.excess))
        return TREND_UNSURE;
    /* Under rising load the noise grows too, and a small excess then shows neither one thing nor the other.
     */
    double bar = fmin(finding->size / 2, 0.8 * now.threshold);
    return now.excess > bar ? TREND_PRESENT : now.threshold > 3 * finding->size ? TREND_UNSURE : TREND_GONE;
}

struct delay_history *delay_create(const struct scene *scene, struct signal *signals)
{
    struct delay_history *history = mon_calloc(1, sizeof(*history));
    history->scene = scene;
    history->signals = signals;
    for (size_t i = 0; i < DELAY_SIGNALS; i++)
        signals[i] = (struct signal){.family = FAMILY_DELAY,
                                     .tail_only = i == DELAY_SIGNALS - 1,
                                     .against_peers = i % 2 == 1 || i == DELAY_SIGNALS - 1,
                                     .window = i < 2 ? STEP_TURNS : KEPT_TURNS,
                                     .history = history,
                                     .shows_fault = shows_delay,
                                     .vote = vote,
                                     .trend = trend};
    return history;
}

void delay_destroy(struct delay_history *history)
{
    free(history->tasks);
    free(history->excesses);
    free(history->inside);
    free(history);
}

void delay_forget(struct delay_history *history, uint32_t task)
{
    struct task_delays *delays = &history->tasks[task];
    memset(delays->kept, 0, sizeof(delays->kept));
    delays->slow[OWN_PAST] = delays->slow[PEERS] = delays->spikes = 0;
}

static float typical_us(const struct task *task)
{
    const struct summary *now = &task->now;
    if (!task_is_evidence(task))
        return NAN;
    double time_us = !isnan(now->p50_us) ? now->p50_us : !isnan(now->mean_us) ? now->mean_us : now->p99_us;
    return (float)(time_us < LEAST_TIME_US ? LEAST_TIME_US : time_us);
}

/* Half a round trip is added, so that a tail counts only when it is large beside the round trip too. */
static double tail_us(const struct delay_history *history, uint32_t task)
{
    const struct summary *now = &history->scene->view->tasks[task].now;
    double high_us = !isnan(now->p99_us) ? now->p99_us : now->p90_us;
    return fmax(high_us - history->tasks[task].now_us, 0) +
           history->classes[history->tasks[task].class].level_us / 2;
}

enum quantity {
    LOG_TIME,
    LOG_TIME_OVER_BASE,
    TAIL,
    RECENT,
};

/* Tasks that an incident explains are left out, unless nothing else is left. */
static void collect(const struct delay_history *history, size_t class, enum quantity quantity,
                    enum reference reference, struct peer_values *values)
{
    const struct index_list *peers = &history->scene->peers.tasks[class];
    /* A base that was learnt during a fault would make its task, once cured, pass for the healthy group. */
    float highest_base = class == CLASS_UNTRACED ? INFINITY : 1.1F;
    values->count = 0;
    for (int pass = 0; pass < 2 && values->count == 0; pass++) {
        for (uint32_t i = 0; i < peers->count; i++) {
            uint32_t task = peers->items[i];
            const struct task_delays *delays = &history->tasks[task];
            if (pass == 0 ? !is_peer(history, task, reference)
                          : isnan(delays->now_us) || reference == OWN_PAST)
                continue;
            values->items[values->count++] = quantity == RECENT ? recent_value(delays, reference)
                                             : quantity == TAIL ? tail_us(history, task)
                                             : quantity == LOG_TIME
                                                 ? logf(delays->now_us)
                                                 : logf(delays->now_us / fminf(delays->base, highest_base));
        }
    }
}

static void find_level(struct delay_history *history, size_t index)
{
    struct class_state *class = &history->classes[index];
    struct peer_values values;
    collect(history, index, LOG_TIME, PEERS, &values);
    class->peer_count = values.count;
    if (values.count == 0)
        return;
    /* Untraced paths may be of several lengths, so no gap among them marks a fault. */
    double slack = index == CLASS_UNTRACED ? INFINITY : GROUP_SLACK;
    class->level_us = exp(peers_lowest_group(&values, slack).centre);
    collect(history, index, LOG_TIME_OVER_BASE, OWN_PAST, &values);
    class->shift = values.count > 0 ? exp(peers_lowest_group(&values, slack).centre) / class->level_us : 1;
    collect(history, index, TAIL, PEER_TAILS, &values);
    class->tail_us = peers_quantile(values.items, values.count, 0.5);
}

static void find_spreads(struct delay_history *history, size_t index)
{
    for (enum reference reference = 0; reference < REFERENCES; reference++) {
        struct spread *kept = &history->classes[index].spreads[reference];
        struct peer_values values;
        collect(history, index, RECENT, reference, &values);
        if (values.count == 0)
            continue;
        double slack = reference == PEER_TAILS ? 2 * GROUP_SLACK : GROUP_SLACK;
        struct spread now =
            peers_lowest_group(&values, index == CLASS_UNTRACED && reference != OWN_PAST ? INFINITY : slack);
        /* Quick to widen and slow to narrow, since a few tasks can agree by chance. */
        kept->deviation += (now.deviation - kept->deviation) / (now.deviation > kept->deviation ? 1.5 : 6);
        kept->centre = now.centre;
    }
}

/* Where most tasks have had a brief spike lately, a few in a row mean little. */
static void find_caution(struct delay_history *history, size_t index)
{
    const struct index_list *peers = &history->scene->peers.tasks[index];
    uint32_t spiky = 0;
    for (uint32_t i = 0; i < peers->count; i++) {
        const struct task_delays *delays = &history->tasks[peers->items[i]];
        bool over = (delays->slow[OWN_PAST] & 1) == 0;
        spiky += delays->spikes != 0 && over && __builtin_popcount(delays->spikes) < FLAP_SLOW_TURNS;
    }
    history->classes[index].caution = MOST_CAUTION * 3 * spiky / (2 * peers->count + 1);
    if (history->classes[index].caution > MOST_CAUTION)
        history->classes[index].caution = MOST_CAUTION;
}

static float clip(float value, float limit)
{
    return value > limit ? limit : value < -limit ? -limit : value;
}

static void learn(struct task_delays *delays, float value)
{
    /* What was learnt was itself a fault, and that has ended. */
    if (delays->learnt >= WARM_UP_TURNS && value < CURED * delays->base &&
        highest(delays, WARM_UP_TURNS, 1) < CURED * delays->base)
        delays->learnt = WARM_UP_TURNS - 1;
    if (delays->learnt < KEPT_TURNS)
        delays->learnt++;
    if (delays->learnt < WARM_UP_TURNS)
        return;
    if (delays->learnt == WARM_UP_TURNS) {
        float median = highest(delays, WARM_UP_TURNS, WARM_UP_TURNS / 2 + 1);
        delays->base = delays->slow_mean = median > 0 ? median : value;
    }
    delays->slow_mean += clip(value - delays->slow_mean, delays->slow_mean / 10) / (float)delays->learnt;
    delays->base =
        delays->learnt < KEPT_TURNS ? delays->slow_mean : fminf(delays->base, 1.05F * delays->slow_mean);
}

static void record(struct delay_history *history, uint32_t task)
{
    struct task_delays *delays = &history->tasks[task];
    const struct class_state *class = &history->classes[delays->class];
    float value = (float)(delays->now_us / (class->level_us * class->shift));
    delays->kept[delays->next++ % KEPT_TURNS] = value;
    delays->recent =
        delays->recent == 0 ? value : delays->recent + clip(value - delays->recent, delays->recent) / 4;
    /* The shift is left in what is learnt, or it and the bases could drift off together. */
    if (history->scene->explained[task].count[FAMILY_DELAY] == 0)
        learn(delays, value * (float)class->shift);
    float tail = clip(logf((float)(tail_us(history, task) / class->tail_us)), (float)TAIL_CLIP);
    delays->tail += (tail - delays->tail) * TAIL_WEIGHT;
}

static void flag(struct delay_history *history, uint32_t task)
{
    struct task_delays *delays = &history->tasks[task];
    const struct class_state *class = &history->classes[delays->class];
    double least = 0.4 * history->scene->view->settings.thresholds.delay_ratio;
    for (enum reference reference = OWN_PAST; reference <= PEERS; reference++) {
        const struct spread *spread = &class->spreads[reference];
        double excess = kept_at(delays, 0) - (reference == PEERS ? spread->centre : delays->base);
        bool slow = excess > least && excess > 1.5 * spread->deviation &&
                    (reference == PEERS || delays->learnt >= WARM_UP_TURNS);
        uint32_t bits = delays->slow[reference] = delays->slow[reference] << 1 | slow;
        if (bits != 0 && __builtin_popcount(bits & ((1U << STEP_TURNS) - 1)) >= STEP_TURNS - 1)
            index_list_add(&history->signals[reference].suspicious, task);
        if (bits != 0 && __builtin_popcount(bits) >= FLAP_SLOW_TURNS)
            index_list_add(&history->signals[2 + reference].suspicious, task);
    }
    double rise =
        kept_at(delays, 0) - (delays->learnt >= WARM_UP_TURNS ? delays->base : highest(delays, 2, 2));
    delays->spikes = delays->spikes << 1 | (delays->learnt > 1 && rise > 3 * least &&
                                            rise > 6 * class->spreads[OWN_PAST].deviation);
    const struct spread *tails = &class->spreads[PEER_TAILS];
    if (delays->tail - tails->centre > 2 * least && delays->tail - tails->centre > 2 * tails->deviation)
        index_list_add(&history->signals[DELAY_SIGNALS - 1].suspicious, task);
}

void delay_add_turn(struct delay_history *history)
{
    const struct scene *scene = history->scene;
    uint32_t count = scene->view->task_count;
    LOOKUP_GROW(history->tasks, history->capacity, count);
    LOOKUP_GROW(history->inside, history->inside_capacity, count);
    for (uint32_t task = 0; task < count; task++) {
        const struct task *entry = &scene->view->tasks[task];
        uint8_t class = scene->map.routes[task].class;
        if (entry->rerouted || (entry->planned && history->tasks[task].class != class))
            history->tasks[task] = (struct task_delays){.class = class};
        history->tasks[task].now_us = typical_us(entry);
    }
    for (size_t class = 0; class < TASK_CLASSES; class ++)
        find_level(history, class);
    for (uint32_t task = 0; task < count; task++) {
        if (history->classes[history->tasks[task].class].peer_count == 0)
            history->tasks[task].now_us = NAN;
        if (!isnan(history->tasks[task].now_us))
            record(history, task);
    }
    for (size_t class = 0; class < TASK_CLASSES; class ++) {
        find_spreads(history, class);
        find_caution(history, class);
    }
    for (size_t i = 0; i < DELAY_SIGNALS; i++)
        history->signals[i].suspicious.count = 0;
    for (uint32_t task = 0; task < count; task++) {
        if (!isnan(history->tasks[task].now_us))
            flag(history, task);
    }
}
