/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Delay, as a task's excess in microseconds: of its P50 over its own baseline, of its P50 over its peers',
 * and of its tail over theirs. Peers have paths of one length, so load that rises everywhere cancels. An
 * excess that a crowd of devices shares, as under a job or with slower NICs, does not count.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "evidence.h"

enum {
    MOST_PEERS = 96, /* a sample of each class */
    LEAST_PEERS = 5,
    MEDIAN_BITS = (1 << MEDIAN_TURNS) - 1,
};

#define LEAST_TIME_US 0.001F

struct excess {
    float recent[MEDIAN_TURNS]; /* by step */
    float now;                  /* this turn's */
    float usual;                /* their median; for a task that flaps, that of its slow turns */
    float when_slow;
    uint32_t slow;    /* a bit for each turn, the latest lowest */
    uint32_t unheard; /* unmeasured, or lost in a crowd */
};

struct task_delays {
    struct excess by_test[SYMPTOM_TESTS];
    float time_us; /* NaN when this turn has none */
    float tail_us;
    float baseline_us; /* divided by the shift of its class */
    float mean_us;
    uint8_t learnt_turns;
    uint8_t class;
};

struct class_state {
    struct index_list peers;
    float level_us;
    float shift;
    float tail_us;
    float centre[SYMPTOM_TESTS]; /* of the usual excess of healthy peers */
    float deviation[SYMPTOM_TESTS];
    float threshold[SYMPTOM_TESTS];
};

struct delay_record {
    const struct turn_view *view;
    struct task_delays *tasks;
    uint32_t capacity;
    struct class_state classes[TASK_CLASSES];
    float least_threshold[SYMPTOM_TESTS];
    struct crowd crowds[SYMPTOM_TESTS];
    bool job; /* counters rise on several hosts */
};

struct spread {
    float centre;
    float deviation;
};

static int compare_floats(const void *left, const void *right)
{
    return (*(const float *)left > *(const float *)right) - (*(const float *)left < *(const float *)right);
}

static float quantile(float *values, uint32_t count, float share)
{
    qsort(values, count, sizeof(*values), compare_floats);
    return count > 0 ? values[(uint32_t)((float)(count - 1) * share)] : 0;
}

static float median_of_five(const float *v)
{
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) < (b) ? (b) : (a))
    float low = GREATER(LESSER(v[0], v[1]), LESSER(v[2], v[3]));
    float high = LESSER(GREATER(v[0], v[1]), GREATER(v[2], v[3]));
    return GREATER(LESSER(low, high), LESSER(GREATER(low, high), v[4]));
}

/* The values below the first wide gap, which faulty tasks do not move even when they are most. */
static struct spread lowest_group(float *values, uint32_t count, double gap)
{
    quantile(values, count, 0);
    uint32_t first = count / 32; /* a few stray low values must not pass for the group */
    uint32_t least = count <= 4 ? 1 : count < 12 ? 2 : 2 + count / 10;
    uint32_t size = 0;
    double mean = 0;
    double squares = 0;
    for (; first + size < count; size++) {
        double step = values[first + size] - mean;
        if (size >= least && step > gap && step * step * (size - 1) >= 9 * squares)
            break;
        mean += step / (size + 1);
        squares += step * (values[first + size] - mean);
    }
    return (struct spread){size > 0 ? values[(first + size) / 2] : 0,
                           size > 1 ? (float)sqrt(squares / (size - 1)) : 0};
}

static void *create(const struct turn_view *view)
{
    struct delay_record *record = mon_calloc(1, sizeof(*record));
    record->view = view;
    for (int class = 0; class < TASK_CLASSES; class ++)
        record->classes[class].shift = 1;
    return record;
}

static void destroy(void *context)
{
    struct delay_record *record = context;
    for (int class = 0; class < TASK_CLASSES; class ++)
        index_list_free(&record->classes[class].peers);
    for (int test = 0; test < SYMPTOM_TESTS; test++)
        index_list_free(&record->crowds[test].devices);
    free(record->tasks);
    free(record);
}

static void forget(void *record, uint32_t task)
{
    for (int test = 0; test < SYMPTOM_TESTS; test++)
        ((struct delay_record *)record)->tasks[task].by_test[test] = (struct excess){0};
}

/* Reads the turn's times, and draws the peers from the tasks that no incident covers, if there are any. */
static void take_samples(struct delay_record *record, const struct cover *cover)
{
    const struct turn_view *view = record->view;
    uint32_t counts[TASK_CLASSES][2] = {0};
    for (uint32_t t = 0; t < view->task_count; t++) {
        const struct summary *now = &view->tasks[t].now;
        struct task_delays *delays = &record->tasks[t];
        if (view->tasks[t].rerouted || delays->class != view->parts.classes[t] ||
            view->tasks[t].first_step == view->step) {
            *delays = (struct task_delays){.class = view->parts.classes[t]};
            for (int test = 0; test < SYMPTOM_TESTS; test++)
                delays->by_test[test].unheard = UINT32_MAX;
        }
        float time_us = (float)(!isnan(now->p50_us)    ? now->p50_us
                                : !isnan(now->mean_us) ? now->mean_us
                                                       : now->p99_us);
        float tail_us = (float)(!isnan(now->p99_us) ? now->p99_us : now->p90_us) - time_us;
        delays->time_us = time_us < LEAST_TIME_US ? LEAST_TIME_US : time_us;
        delays->tail_us = tail_us > 0 ? tail_us : 0;
        counts[delays->class][cover->counts[t] > 0] += isnan(time_us) ? 0U : 1U;
    }
    for (int class = 0; class < TASK_CLASSES; class ++)
        record->classes[class].peers.count = 0;
    for (uint32_t t = 0; t < view->task_count; t++) {
        const struct task_delays *delays = &record->tasks[t];
        struct index_list *peers = &record->classes[delays->class].peers;
        bool covered = counts[delays->class][0] < LEAST_PEERS && counts[delays->class][1] > 0;
        uint64_t among = counts[delays->class][0] + (covered ? counts[delays->class][1] : 0);
        if (!isnan(delays->time_us) && (covered || cover->counts[t] == 0) && peers->count < 2 * MOST_PEERS &&
            (kit_scatter(t) >> 32) * among >> 32 < MOST_PEERS)
            index_list_add(peers, t);
    }
}

static void find_levels(struct delay_record *record, uint32_t index)
{
    struct class_state *class = &record->classes[index];
    const struct thresholds *limits = &record->view->settings.thresholds;
    const uint32_t *peers = class->peers.items;
    double gap = index == CLASS_UNTRACED ? INFINITY : PEER_GAP; /* those may be of several lengths */
    float values[2 * MOST_PEERS];
    for (uint32_t i = 0; i < class->peers.count; i++)
        values[i] = logf(record->tasks[peers[i]].time_us);
    struct spread level = lowest_group(values, class->peers.count, gap);
    class->level_us = expf(level.centre);
    /* A baseline that was learnt during a fault would make its task, once cured, pass for the healthy group.
     */
    uint32_t count = 0;
    for (uint32_t i = 0; i < class->peers.count; i++)
        values[i] = record->tasks[peers[i]].baseline_us > 0 ? record->tasks[peers[i]].baseline_us : INFINITY;
    float highest_us = quantile(values, class->peers.count, 0.15F) * (float)(1 + 2 * gap);
    for (uint32_t i = 0; i < class->peers.count; i++) {
        const struct task_delays *delays = &record->tasks[peers[i]];
        if (delays->baseline_us > 0 && delays->baseline_us <= highest_us)
            values[count++] = logf(delays->time_us / delays->baseline_us);
    }
    class->shift = count > 0 ? expf(lowest_group(values, count, PEER_GAP).centre) : class->shift;
    for (uint32_t i = 0; i < class->peers.count; i++)
        values[i] = record->tasks[peers[i]].tail_us;
    class->tail_us = quantile(values, class->peers.count, 0.5F);
    double step_us = limits->delay_ratio * class->level_us;
    const double least_us[] = {step_us, OFFSET_FACTOR * step_us,
                               4 * step_us +
                                   2.4 * limits->delay_ratio * (class->tail_us + class->centre[TEST_TAIL])};
    for (int test = 0; test < SYMPTOM_TESTS; test++) {
        class->threshold[test] = (float)fmax(fmax(least_us[test], limits->delay_us), LEAST_TIME_US);
        record->least_threshold[test] = fminf(record->least_threshold[test], class->threshold[test]);
    }
}

static void find_excesses(struct delay_record *record, struct task_delays *delays)
{
    const struct class_state *class = &record->classes[delays->class];
    bool compares = class->peers.count >= LEAST_PEERS && !isnan(delays->time_us);
    delays->by_test[TEST_STEP].now =
        delays->learnt_turns >= MEDIAN_TURNS ? delays->time_us - delays->baseline_us * class->shift : NAN;
    delays->by_test[TEST_OFFSET].now = compares ? delays->time_us - class->level_us : NAN;
    delays->by_test[TEST_TAIL].now = compares ? delays->tail_us - class->tail_us : NAN;
}

/* Appends the devices that are slow towards nearly all their neighbours, if they are more than a host or a
 * leaf. */
static void find_crowd(const struct delay_record *record, uint32_t test, struct index_list *crowd)
{
    const struct turn_view *view = record->view;
    const struct topology *topo = view->topo;
    uint32_t(*tallies)[2][2] = mon_calloc(topo->device_count, sizeof(*tallies)); /* by crossing, then slow */
    float(*sums)[2] = mon_calloc(topo->domain_count, sizeof(*sums)); /* of the slow tasks that it starts */
    uint32_t(*counts)[2] = mon_calloc(topo->domain_count, sizeof(*counts));
    for (uint32_t t = 0; t < view->task_count; t++) {
        float now = record->tasks[t].by_test[test].now;
        bool slow = now > record->classes[record->tasks[t].class].threshold[test] / 2;
        if (slow) {
            sums[topo->devices[view->tasks[t].flow.from].domain][view->tasks[t].crosses] += now;
            counts[topo->devices[view->tasks[t].flow.from].domain][view->tasks[t].crosses]++;
        }
        tallies[view->tasks[t].flow.from][view->tasks[t].crosses][slow] += isnan(now) ? 0U : 1U;
        tallies[view->tasks[t].flow.to][view->tasks[t].crosses][slow] += isnan(now) ? 0U : 1U;
    }
    uint32_t *by_host = mon_calloc(topo->host_count, sizeof(*by_host));
    uint32_t in_one = 0;
    for (const struct topo_domain *domain = topo->domains; domain < topo->domains + topo->domain_count;
         domain++) {
        uint32_t before = crowd->count;
        for (uint32_t i = 0; i < domain->device_count; i++) {
            const uint32_t *inner = tallies[domain->devices[i]][0];
            const uint32_t *outer = tallies[domain->devices[i]][1];
            if (domain->device_count > 2 ? inner[1] < 2 || inner[1] < 3 * inner[0]
                                         : outer[1] <= 8 * outer[0] || inner[0] > 0)
                continue;
            index_list_add(crowd, domain->devices[i]);
            uint32_t on_host = ++by_host[topo->devices[domain->devices[i]].host];
            in_one = on_host > in_one ? on_host : in_one;
        }
        /* A slow leaf delays all its tasks alike, and slow ports delay those inside it twice as much. */
        const float *sum = sums[domain - topo->domains];
        const uint32_t *count = counts[domain - topo->domains];
        bool by_ports = sum[0] * (float)count[1] > 1.7F * sum[1] * (float)count[0];
        uint32_t on_leaf = by_ports ? 0 : crowd->count - before;
        in_one = 4 * on_leaf >= 3 * domain->device_count && on_leaf > in_one ? on_leaf : in_one;
    }
    if (crowd->count < CROWD_LEAST || crowd->count * CROWD_SHARE < topo->discovered_count ||
        2 * crowd->count < 3 * in_one)
        crowd->count = 0;
    free(by_host);
    free(tallies);
    free(sums);
    free(counts);
}

static void find_crowds(struct delay_record *record)
{
    const struct turn_view *view = record->view;
    struct index_list *loaded = &record->crowds[TEST_STEP].devices;
    loaded->count = record->crowds[TEST_OFFSET].devices.count = 0;
    for (uint32_t d = 0; d < view->topo->device_count; d++) {
        if (view->devices[d].loaded_turns > 0)
            index_list_add(loaded, d);
    }
    record->job = loaded->count > 1 && view->topo->devices[loaded->items[0]].host !=
                                           view->topo->devices[loaded->items[loaded->count - 1]].host;
    if (!record->job) {
        loaded->count = 0;
        find_crowd(record, TEST_STEP, loaded);
    }
    find_crowd(record, TEST_OFFSET, &record->crowds[TEST_OFFSET].devices);
}

/* Takes away each excess that a crowd accounts for. A job's queues in the fabric delay other tasks too. */
static void excuse_crowd(struct delay_record *record, uint32_t test, uint32_t crowd_test)
{
    const struct turn_view *view = record->view;
    struct crowd *crowd = &record->crowds[crowd_test];
    if (crowd->devices.count == 0)
        return;
    bool *member = mon_calloc(view->topo->device_count, sizeof(*member));
    float *values = mon_calloc(view->task_count, sizeof(*values));
    float ceilings[2];
    for (uint32_t i = 0; i < crowd->devices.count; i++)
        member[crowd->devices.items[i]] = true;
    for (int crosses = 0; crosses < 2; crosses++) {
        uint32_t count = 0;
        for (uint32_t t = 0; t < view->task_count; t += 1 + view->task_count / 4096 * 7 % 61) {
            const struct task *task = &view->tasks[t];
            values[count] = record->tasks[t].by_test[test].now;
            count += task->crosses == crosses && (member[task->flow.from] || member[task->flow.to]) &&
                     !isnan(values[count]);
        }
        ceilings[crosses] = CROWD_CEILING * quantile(values, count, record->job ? 0.85F : 0.7F);
    }
    ceilings[1] = fmaxf(ceilings[0], ceilings[1]);
    if (test == crowd_test)
        crowd->delay_us = fmaxf(ceilings[0] > 0 ? ceilings[0] : ceilings[1], 0) / CROWD_CEILING;
    for (uint32_t t = 0; t < view->task_count; t++) {
        const struct task *task = &view->tasks[t];
        float *now = &record->tasks[t].by_test[test].now;
        bool touched = member[task->flow.from] || member[task->flow.to] || task->crosses;
        if (touched && *now <= ceilings[task->crosses] &&
            ceilings[task->crosses] > record->least_threshold[test] / 2)
            *now = NAN;
    }
    free(values);
    free(member);
}

static float deviation_of(const struct delay_record *record, uint32_t task, uint32_t test)
{
    float deviation = record->classes[record->tasks[task].class].deviation[test];
    return GREATER(deviation, record->least_threshold[test] / 6);
}

static void keep_excess(struct delay_record *record, uint32_t task, uint32_t test)
{
    struct excess *excess = &record->tasks[task].by_test[test];
    bool heard = !isnan(excess->now);
    float over = excess->now - record->classes[record->tasks[task].class].centre[test];
    bool slow = over > record->least_threshold[test] / 2 && over > 2.5F * deviation_of(record, task, test);
    if (slow)
        excess->when_slow += (excess->now - excess->when_slow) / (excess->slow != 0 ? 4.0F : 1.0F);
    excess->recent[record->view->step % MEDIAN_TURNS] = heard ? excess->now : 0;
    excess->slow = excess->slow << 1 | slow;
    excess->unheard = excess->unheard << 1 | !heard;
    float median = median_of_five(excess->recent);
    if (test == TEST_TAIL) /* which is far noisier */
        excess->usual += (median - excess->usual) / 4;
    else
        excess->usual = excess->slow != 0 && __builtin_popcount(excess->slow) >= FLAPPING_TURNS - 1
                            ? GREATER(median, excess->when_slow)
                            : median;
}

static bool is_heard(const struct excess *excess)
{
    return (excess->unheard & MEDIAN_BITS) == 0 ||
           2 * __builtin_popcount(excess->unheard & MEDIAN_BITS) < MEDIAN_TURNS;
}

static void learn(struct task_delays *delays, const struct class_state *class)
{
    const struct excess *step = &delays->by_test[TEST_STEP];
    float value_us = delays->time_us / class->shift;
    if (delays->learnt_turns < MEDIAN_TURNS) {
        /* A burst in the first turns must not stay in it. */
        bool lower = delays->learnt_turns == 0 || value_us < delays->mean_us / (1 + 2 * (float)PEER_GAP);
        float kept_us = fminf(value_us, delays->mean_us * (1 + (float)PEER_GAP));
        delays->mean_us =
            lower ? value_us
                  : delays->mean_us + (kept_us - delays->mean_us) / (float)(delays->learnt_turns + 1);
        delays->baseline_us = delays->mean_us;
        delays->learnt_turns++;
        return;
    }
    float fall_us = median_of_five(step->recent) / class->shift;
    if (fall_us < -2 * (float)PEER_GAP * delays->baseline_us &&
        delays->time_us < delays->baseline_us * class->shift + fall_us / 2) {
        delays->learnt_turns = 0; /* what was learnt was itself a fault, and that has ended */
        return;
    }
    if ((step->slow | step->unheard) & 1)
        return;
    if (delays->learnt_turns < LEARNING_TURNS)
        delays->learnt_turns++;
    delays->mean_us += (value_us - delays->mean_us) / (float)delays->learnt_turns;
    float most_us = 1.05F * delays->mean_us;
    delays->baseline_us =
        delays->learnt_turns < LEARNING_TURNS ? delays->mean_us : LESSER(delays->baseline_us, most_us);
}

static void find_spread(struct delay_record *record, uint32_t index, uint32_t test)
{
    struct class_state *class = &record->classes[index];
    float values[2 * MOST_PEERS];
    uint32_t count = 0;
    for (uint32_t i = 0; i < class->peers.count; i++) {
        const struct excess *excess = &record->tasks[class->peers.items[i]].by_test[test];
        values[count] = test == TEST_STEP ? fabsf(excess->usual) : excess->usual;
        count += is_heard(excess);
    }
    if (count == 0)
        return;
    bool mixed = index == CLASS_UNTRACED && test != TEST_STEP;
    struct spread now = lowest_group(values, count, mixed ? INFINITY : class->threshold[test] / 2);
    class->centre[test] = test == TEST_STEP ? 0 : now.centre;
    now.deviation = test == TEST_STEP ? hypotf(now.centre, now.deviation) : now.deviation;
    /* Quick to widen and slow to narrow, since a few tasks can agree by chance. */
    class->deviation[test] +=
        (now.deviation - class->deviation[test]) / (now.deviation > class->deviation[test] ? 1.5F : 6);
}

static float excess_of(const struct delay_record *record, uint32_t task, uint32_t test)
{
    return record->tasks[task].by_test[test].usual - record->classes[record->tasks[task].class].centre[test];
}

static void add_turn(void *context, const struct cover *cover, struct index_list stirring[SYMPTOM_TESTS])
{
    struct delay_record *record = context;
    uint32_t count = record->view->task_count;
    LOOKUP_GROW(record->tasks, record->capacity, count);
    take_samples(record, cover);
    for (int test = 0; test < SYMPTOM_TESTS; test++)
        record->least_threshold[test] = INFINITY;
    for (uint32_t class = 0; class < TASK_CLASSES; class ++) {
        if (record->classes[class].peers.count > 0)
            find_levels(record, class);
    }
    for (uint32_t t = 0; t < count; t++)
        find_excesses(record, &record->tasks[t]);
    find_crowds(record);
    for (uint32_t test = 0; test < SYMPTOM_TESTS; test++) {
        excuse_crowd(record, test, TEST_STEP);
        if (test != TEST_STEP)
            excuse_crowd(record, test, TEST_OFFSET);
    }
    for (uint32_t t = 0; t < count; t++) {
        struct task_delays *delays = &record->tasks[t];
        for (uint32_t test = 0; test < SYMPTOM_TESTS; test++)
            keep_excess(record, t, test);
        if (!isnan(delays->time_us) && (cover->counts[t] == 0 || delays->learnt_turns < MEDIAN_TURNS))
            learn(delays, &record->classes[delays->class]);
    }
    for (uint32_t i = 0; i < TASK_CLASSES * SYMPTOM_TESTS; i++)
        find_spread(record, i / SYMPTOM_TESTS, i % SYMPTOM_TESTS);
    for (uint32_t t = 0; t < count; t++) {
        for (uint32_t test = 0; test < SYMPTOM_TESTS; test++) {
            if (record->tasks[t].by_test[test].slow != 0 &&
                excess_of(record, t, test) > 3 * deviation_of(record, t, test))
                index_list_add(&stirring[test], t);
        }
    }
}

/* Of Student's law with four degrees of freedom, whose tails forgive an odd task. */
static float log_likelihood(float miss, float variance)
{
    float widened = 1 + miss * miss / (4 * variance);
    return -logf(widened * widened * sqrtf(widened * variance));
}

static bool weigh(const void *context, uint32_t task, float weights[FAULT_SIZES])
{
    const struct hearing *hearing = context;
    const struct delay_record *record = hearing->record;
    if (!is_heard(&record->tasks[task].by_test[hearing->test]) ||
        !isfinite(record->least_threshold[hearing->test]))
        return false;
    /* In units of the smallest size. */
    float unit_us = 0.8F * record->least_threshold[hearing->test];
    float noise = deviation_of(record, task, hearing->test) / unit_us;
    float excess = fminf(fmaxf(excess_of(record, task, hearing->test) / unit_us, 0),
                         powf(DELAY_SIZE_STEP, FAULT_SIZES - 1));
    float healthy = log_likelihood(excess, noise * noise);
    float delay = 1;
    for (int size = 0; size < FAULT_SIZES; size++) {
        weights[size] =
            log_likelihood(excess - delay, noise * noise + DELAY_BREADTH * DELAY_BREADTH * delay * delay) -
            healthy;
        delay *= DELAY_SIZE_STEP;
    }
    return true;
}

static float threshold_of(const struct delay_record *record, uint32_t task, uint32_t test)
{
    return fmaxf(record->classes[record->tasks[task].class].threshold[test],
                 DELAY_DEVIATIONS * deviation_of(record, task, test));
}

static bool is_loaded(const struct turn_view *view, uint32_t task)
{
    struct flow flow = view->tasks[task].flow;
    return view->devices[flow.from].loaded_turns > 0 || view->devices[flow.to].loaded_turns > 0;
}

/* Sets the size and the keenest threshold from the witnesses that should all show the fault. */
static void measure(const struct delay_record *record, const struct witness *witnesses, uint32_t count,
                    bool by_route, struct finding *finding)
{
    float *values = mon_calloc(count, sizeof(*values));
    uint32_t used = 0;
    uint32_t loaded = 0;
    for (const struct witness *witness = witnesses; witness < witnesses + count; witness++) {
        if (!(by_route ? witness->direct : witness->struck))
            continue;
        values[used++] = excess_of(record, witness->task, finding->test);
        loaded += is_loaded(record->view, witness->task);
        if (threshold_of(record, witness->task, finding->test) < finding->threshold_us) {
            finding->threshold_us = threshold_of(record, witness->task, finding->test);
            finding->baseline_us = record->classes[record->tasks[witness->task].class].level_us;
        }
    }
    finding->size = quantile(values, used, 0.5F);
    finding->loaded = 4 * loaded > 3 * used;
    free(values);
}

static struct finding judge(const struct hearing *hearing, const struct witness *witnesses, uint32_t count,
                            bool whole)
{
    const struct delay_record *record = hearing->record;
    struct finding finding = {.test = hearing->test, .threshold_us = INFINITY};
    bool by_route = false;
    for (uint32_t i = 0; i < count; i++)
        by_route |= whole && witnesses[i].direct;
    measure(record, witnesses, count, by_route, &finding);
    if (finding.size < finding.threshold_us)
        return finding;
    int32_t margins[32] = {0}; /* by age: slow witnesses less the others */
    for (const struct witness *witness = witnesses; witness < witnesses + count; witness++) {
        const struct excess *excess = &record->tasks[witness->task].by_test[hearing->test];
        if (!(by_route ? witness->direct : witness->struck) || witness->beneath >= 0 ||
            finding.size < 3.5 * deviation_of(record, witness->task, hearing->test))
            continue;
        for (int age = 0; age < 32; age++)
            margins[age] += (excess->slow >> age & 1) ? 1 : (excess->unheard >> age & 1) ? 0 : -1;
    }
    uint32_t shown = 0;
    for (int age = 0; age < 32; age++)
        shown |= (uint32_t)(margins[age] > 0) << age;
    int lately = __builtin_popcount(shown & 0xff);
    bool lasts = finding.loaded && record->job
                     ? __builtin_popcount(shown) >= CONGESTED_TURNS
                     : lately >= SLOW_TURNS || ((shown & 1) && __builtin_popcount(shown) >= FLAPPING_TURNS);
    finding.certainty = lasts                                  ? CERTAINTY_SURE
                        : (shown & MEDIAN_BITS) == MEDIAN_BITS ? CERTAINTY_DOUBT
                                                               : CERTAINTY_NONE;
    return finding;
}

static struct finding judge_alone(const void *context, uint32_t task)
{
    const struct delay_record *record = context;
    struct finding finding = {.test = TEST_STEP};
    if ((record->tasks[task].by_test[TEST_STEP].slow & 0xff) != 0xff || is_loaded(record->view, task))
        return finding;
    finding.size = excess_of(record, task, TEST_STEP);
    finding.threshold_us = threshold_of(record, task, TEST_STEP);
    finding.baseline_us = record->classes[record->tasks[task].class].level_us;
    finding.certainty =
        finding.size >= OFFSET_FACTOR * finding.threshold_us ? CERTAINTY_SURE : CERTAINTY_NONE;
    return finding;
}

static enum certainty follow(const void *context, const struct finding *finding,
                             const struct index_list *tasks, double *memory)
{
    const struct delay_record *record = context;
    uint32_t heard = 0;
    uint32_t slow = 0;
    (void)memory;
    for (uint32_t i = 0; i < tasks->count; i++) {
        const struct task_delays *delays = &record->tasks[tasks->items[i]];
        float now = delays->by_test[finding->test].now - record->classes[delays->class].centre[finding->test];
        heard += isnan(now) ? 0U : 1U;
        slow += now > fmin(finding->size / 2, 0.8 * threshold_of(record, tasks->items[i], finding->test));
    }
    return heard == 0 ? CERTAINTY_DOUBT : 2 * slow > heard ? CERTAINTY_SURE : CERTAINTY_NONE;
}

const struct crowd *delay_crowd(const void *record, enum delay_test test)
{
    return &((const struct delay_record *)record)->crowds[test];
}

const struct symptom delay_symptom = {create, destroy, add_turn, weigh, judge, judge_alone, follow, forget};
