/* SPDX-License-Identifier: Apache-2.0 */
/* Loss, over three lengths of memory. The longer two count turns with a loss, so a burst weighs little. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "evidence.h"

enum {
    DEAD_LEAST_PROBES = 3, /* fewer are all lost by chance */
    FEW_LOSSY_TURNS = 3,
    CENSUS_LEAST_TASKS = 8,
    WEIGHINGS = 256,
};

__extension__ typedef unsigned __int128 turn_bits; /* the latest is the lowest */

struct task_losses {
    turn_bits lossy;
    turn_bits measured;
    float sent[SUDDEN_TURNS]; /* by age */
    float lost[SUDDEN_TURNS];
    float probes; /* in a turn, as far as `lossy` can tell */
    uint32_t dead;
};

/* Most tasks have one of a few histories, so the weights are remembered. */
struct weighing {
    float sent;
    float lost;
    float most;
    float background;
    float weights[FAULT_SIZES];
};

struct loss_record {
    const struct turn_view *view;
    struct task_losses *tasks;
    uint32_t capacity;
    float sizes[FAULT_SIZES];
    float background[SYMPTOM_TESTS][TASK_CLASSES];
    struct weighing weighings[SYMPTOM_TESTS][WEIGHINGS];
};

static const uint32_t memories[SYMPTOM_TESTS] = {SUDDEN_TURNS, STEADY_TURNS, SLIGHT_TURNS};

static uint32_t count_turns(turn_bits bits, uint32_t turns)
{
    bits <<= SLIGHT_TURNS - turns;
    return bits == 0 ? 0
                     : (uint32_t)(__builtin_popcountll((uint64_t)bits) +
                                  __builtin_popcountll((uint64_t)(bits >> 64)));
}

/* The losses that would give so many lossy turns. */
static float losses_behind(float lossy, float turns)
{
    return lossy > 0 ? -turns * logf(1 - lossy / (turns + 1)) : 0;
}

static void *create(const struct turn_view *view)
{
    struct loss_record *record = mon_calloc(1, sizeof(*record));
    record->view = view;
    for (int size = 0; size < FAULT_SIZES; size++)
        record->sizes[size] =
            (float)pow(LEAST_LOSS * view->settings.thresholds.loss, 1 - size / (FAULT_SIZES - 1.0));
    return record;
}

static void destroy(void *record)
{
    free(((struct loss_record *)record)->tasks);
    free(record);
}

static void forget(void *record, uint32_t task)
{
    struct task_losses *losses = &((struct loss_record *)record)->tasks[task];
    *losses = (struct task_losses){.probes = losses->probes};
}

static void take_sample(struct task_losses *losses, const struct task *task, float least_rate)
{
    float sent = (float)task->now.sent;
    float lost = (float)(task->now.sent - task->now.received);
    if (task->rerouted || !task->planned)
        *losses = (struct task_losses){0};
    for (int age = SUDDEN_TURNS - 1; age > 0; age--) {
        losses->sent[age] = losses->sent[age - 1];
        losses->lost[age] = losses->lost[age - 1];
    }
    losses->sent[0] = sent;
    losses->lost[0] = lost;
    losses->lossy = losses->lossy << 1 | (lost > 0 && lost >= sent * least_rate);
    losses->measured = losses->measured << 1 | (sent > 0);
    losses->dead = losses->dead << 1 | (lost == sent && sent >= DEAD_LEAST_PROBES);
    if (sent > 0)
        losses->probes = sent * least_rate < 1 ? sent : 1 / least_rate;
}

struct census {
    float tasks;
    float probes;
    float lossy_turns;
    float with_few[FEW_LOSSY_TURNS];
};

/* Poisson's law gives the rate from how many tasks had 0, 1 and 2 lossy turns, which faulty ones do not
 * change. */
static double rate_of(const struct census *census)
{
    float quiet = census->with_few[0] + census->with_few[1];
    if (census->tasks == 0)
        return 0;
    float each = 4 * quiet > census->tasks ? (census->with_few[1] + 2 * census->with_few[2]) / quiet
                                           : census->lossy_turns / census->tasks;
    float mean = census->lossy_turns / census->tasks;
    return fminf(each, mean) * census->tasks / census->probes * (1 + 2 / sqrtf(census->lossy_turns + 4));
}

/* A longer path may lose more, but only in proportion to what the paths inside domains lose. */
static void find_background(struct loss_record *record, struct census census[][TASK_CLASSES],
                            enum loss_test test)
{
    double loss = record->view->settings.thresholds.loss;
    double rates[TASK_CLASSES];
    for (int class = 0; class < TASK_CLASSES; class ++)
        rates[class] = rate_of(&census[test][class]);
    double inner = census[TEST_SLIGHT][CLASS_INNER].tasks > 0
                       ? fmin(rates[CLASS_INNER], 2 * MOST_BACKGROUND * loss)
                       : MOST_BACKGROUND * loss;
    for (int class = 0; class < TASK_CLASSES; class ++) {
        int length = class == CLASS_INNER ? 0 : class == CLASS_UNTRACED ? 5 : class - CLASS_UNTRACED;
        double most = fmax(MOST_BACKGROUND * loss, 1.5 * inner * length);
        bool few = census[test][class].tasks < CENSUS_LEAST_TASKS; /* the rest being under incidents */
        float before = few ? record->background[test][class] : 0;
        record->background[test][class] =
            (float)fmax(fmax(before, LEAST_BACKGROUND * loss), fmin(BACKGROUND_MARGIN * rates[class], most));
    }
}

static void add_turn(void *context, const struct cover *cover, struct index_list stirring[SYMPTOM_TESTS])
{
    struct loss_record *record = context;
    const struct turn_view *view = record->view;
    struct census census[SYMPTOM_TESTS][TASK_CLASSES] = {0};
    LOOKUP_GROW(record->tasks, record->capacity, view->task_count);
    for (uint32_t t = 0; t < view->task_count; t++) {
        struct task_losses *losses = &record->tasks[t];
        take_sample(losses, &view->tasks[t], record->sizes[0]);
        for (uint32_t test = 0; test < SYMPTOM_TESTS; test++) {
            uint32_t lossy = count_turns(losses->lossy, memories[test]);
            if (lossy > (test == TEST_SLIGHT))
                index_list_add(&stirring[test], t);
            if (test == TEST_SUDDEN || losses->sent[0] == 0 || cover->counts[t] > 0)
                continue;
            struct census *own = &census[test][view->parts.classes[t]];
            own->tasks++;
            own->probes += losses->probes * (float)count_turns(losses->measured, memories[test]);
            own->lossy_turns += (float)lossy;
            if (lossy < FEW_LOSSY_TURNS)
                own->with_few[lossy]++;
        }
    }
    find_background(record, census, TEST_STEADY);
    find_background(record, census, TEST_SLIGHT);
    for (int class = 0; class < TASK_CLASSES; class ++) {
        float *steady = &record->background[TEST_STEADY][class];
        record->background[TEST_SUDDEN][class] = *steady =
            fmaxf(*steady, record->background[TEST_SLIGHT][class]);
    }
}

static float background_of(const struct loss_record *record, uint32_t task, uint32_t test)
{
    return record->background[test][record->view->parts.classes[task]];
}

/* Of a negative binomial, less what is the same for every mean. */
static float log_likelihood(float lost, float mean, float shape)
{
    return (lost > 0 ? lost * logf(mean) : 0) - (lost + shape) * logf(mean + shape);
}

static bool weigh(const void *context, uint32_t task, float weights[FAULT_SIZES])
{
    const struct hearing *hearing = context;
    struct loss_record *record = hearing->record;
    const struct task_losses *losses = &record->tasks[task];
    float sent = 0;
    float lost = 0;
    float most = INFINITY;
    for (int age = 0; hearing->test == TEST_SUDDEN && age < SUDDEN_TURNS; age++) {
        sent += losses->sent[age];
        lost += losses->lost[age];
    }
    if (hearing->test != TEST_SUDDEN) {
        float turns = (float)count_turns(losses->measured, memories[hearing->test]);
        sent = turns * losses->probes;
        lost = losses_behind((float)count_turns(losses->lossy, memories[hearing->test]), turns);
        most = losses_behind(turns, turns);
    }
    if (sent == 0)
        return false;
    float background = background_of(record, task, hearing->test);
    uint64_t key = ((uint64_t)sent << 32 ^ (uint64_t)lost) * TASK_CLASSES + record->view->parts.classes[task];
    struct weighing *known = &record->weighings[hearing->test][kit_scatter(key) % WEIGHINGS];
    if (known->sent != sent || known->lost != lost || known->most != most ||
        known->background != background) {
        float shape = hearing->test == TEST_SLIGHT ? SLIGHT_LOSS_SHAPE : LOSS_SHAPE;
        float healthy = log_likelihood(lost, fminf(sent * background, most), shape);
        *known = (struct weighing){sent, lost, most, background, {0}};
        for (int size = 0; size < FAULT_SIZES; size++)
            known->weights[size] =
                log_likelihood(lost, fminf(sent * (background + record->sizes[size]), most), shape) - healthy;
    }
    memcpy(weights, known->weights, sizeof(known->weights));
    return true;
}

/* The witnesses of one turn, pooled. */
struct pooled_turn {
    double lossy;
    double expected; /* without the fault */
    double tasks;    /* that the fault should strike */
    double probes;   /* of those */
    uint32_t struck;
    uint32_t dead;
};

static void pool(const struct loss_record *record, const struct witness *witness, uint32_t test,
                 struct pooled_turn *turns)
{
    const struct task_losses *losses = &record->tasks[witness->task];
    double beneath = witness->beneath >= 0 ? 2 * record->sizes[witness->beneath] : 0;
    /* The latest turns may have more background than the rest. */
    double lately = -expm1(-(background_of(record, witness->task, TEST_STEADY) + beneath) * losses->probes);
    double earlier = -expm1(-(background_of(record, witness->task, test) + beneath) * losses->probes);
    turn_bits measured = losses->measured;
    turn_bits lossy = losses->lossy;
    uint32_t dead = losses->dead;
    for (uint32_t age = 0; age < memories[test] && measured != 0;
         age++, measured >>= 1, lossy >>= 1, dead >>= 1) {
        if ((measured & 1) == 0)
            continue;
        turns[age].lossy += (int)(lossy & 1);
        turns[age].expected += age < STEADY_TURNS ? lately : earlier;
        turns[age].tasks += witness->chance;
        turns[age].probes += witness->chance * losses->probes;
        turns[age].struck += witness->struck;
        turns[age].dead += witness->struck && (dead & 1);
    }
}

static double surprise(double count, double expected)
{
    return count > expected && expected > 0 ? count * log(count / expected) - (count - expected) : 0;
}

/* The best weight of any stretch of turns up to now, with its @held worst turns cut down to the next. */
static double weigh_lasting(const struct pooled_turn *turns, uint32_t memory, uint32_t held,
                            double least_rate, double *rate)
{
    double worst[BURST_TURNS + 1] = {0};
    struct pooled_turn sum = {0};
    double best = 0;
    double best_share = 0;
    for (uint32_t age = 0; age < memory; age++) {
        uint32_t place = held;
        for (; place > 0 && worst[place - 1] < turns[age].lossy; place--)
            worst[place] = worst[place - 1];
        worst[place] = fmax(place < held ? 0 : worst[place], turns[age].lossy);
        sum = (struct pooled_turn){sum.lossy + turns[age].lossy,
                                   sum.expected + turns[age].expected,
                                   sum.tasks + turns[age].tasks,
                                   sum.probes + turns[age].probes,
                                   0,
                                   0};
        double lasting = sum.lossy;
        for (uint32_t i = 0; i < held; i++)
            lasting -= worst[i] - worst[held];
        double weight = surprise(lasting, sum.expected);
        if (weight <= best ||
            lasting - sum.expected < -expm1(-least_rate * sum.probes / sum.tasks) * sum.tasks)
            continue;
        best = weight;
        best_share = (lasting - sum.expected) / sum.tasks;
        *rate =
            losses_behind((float)fmin(sum.lossy - sum.expected, sum.tasks), (float)sum.tasks) / sum.probes;
    }
    /* It is over if the latest turns lack what it would have cost them. */
    sum = (struct pooled_turn){0};
    for (uint32_t age = 0; age < memory && best_share * sum.tasks < GONE_LOSS; age++) {
        sum.lossy += turns[age].lossy - turns[age].expected;
        sum.tasks += turns[age].tasks;
    }
    return 6 * sum.lossy < best_share * sum.tasks ? 0 : best;
}

/* The loss rate of the last turns, and the lowest that any of them had; 0 if they differ much. */
static double recent_rate(const struct loss_record *record, const struct witness *witnesses, uint32_t count,
                          bool direct, double *least)
{
    double sent[SUDDEN_TURNS] = {0};
    double lost[SUDDEN_TURNS] = {0};
    for (const struct witness *witness = witnesses; witness < witnesses + count; witness++) {
        for (int age = 0; (direct ? witness->direct : witness->struck) && age < SUDDEN_TURNS; age++) {
            const struct task_losses *losses = &record->tasks[witness->task];
            sent[age] += losses->sent[age];
            lost[age] += losses->lost[age] -
                         (witness->beneath >= 0 ? losses->sent[age] * record->sizes[witness->beneath] : 0);
        }
    }
    double all_sent = 0;
    double all_lost = 0;
    *least = 1;
    for (int age = 0; age < SUDDEN_TURNS; age++) {
        *least = fmin(*least, lost[age] >= SUDDEN_TURNS ? lost[age] / sent[age] : 0);
        all_sent += sent[age];
        all_lost += lost[age];
    }
    *least = 4 * *least * all_sent < all_lost ? 0 : *least;
    return all_lost > 0 ? all_lost / all_sent : 0;
}

static struct finding judge(const struct hearing *hearing, const struct witness *witnesses, uint32_t count,
                            bool whole)
{
    const struct loss_record *record = hearing->record;
    struct finding finding = {.test = hearing->test, .baseline_us = NAN};
    struct pooled_turn turns[SLIGHT_TURNS] = {0};
    uint32_t memory = memories[hearing->test];
    uint32_t dead_turns = 0;
    for (uint32_t i = 0; i < count; i++)
        pool(record, &witnesses[i], hearing->test, turns);
    for (uint32_t age = memory; age-- > 0;) {
        finding.dead = turns[age].dead > 0 && 10 * turns[age].dead >= 9 * turns[age].struck;
        dead_turns += finding.dead;
    }
    finding.dead &= dead_turns >= DEAD_TURNS;
    double least = 0;
    double recent = recent_rate(record, witnesses, count, whole, &least);
    bool heavy = least >= fmax(SUDDEN_LOSS_RATE, record->sizes[0]);
    if (finding.dead || hearing->test == TEST_SUDDEN) {
        finding.size = finding.dead ? 1 : recent;
        bool shows = recent >= record->sizes[0] && turns[0].lossy + turns[1].lossy > 0;
        finding.certainty = finding.dead || (heavy && whole) ? CERTAINTY_SURE
                            : shows                          ? CERTAINTY_DOUBT
                                                             : CERTAINTY_NONE;
        return finding;
    }
    if (weigh_lasting(turns, memory, BURST_TURNS / 2, record->sizes[0], &finding.size) >= DOUBTFUL_LOSS)
        finding.certainty =
            weigh_lasting(turns, memory, BURST_TURNS, record->sizes[0], &finding.size) >= SURE_LOSS
                ? CERTAINTY_SURE
                : CERTAINTY_DOUBT;
    finding.size = heavy ? recent : finding.size;
    return finding;
}

static struct finding judge_alone(const void *context, uint32_t task)
{
    const struct loss_record *record = context;
    const struct task_losses *losses = &record->tasks[task];
    struct finding finding = {.test = TEST_STEADY, .baseline_us = NAN};
    if (count_turns(losses->lossy, LASTING_LOSS_TURNS) < SUDDEN_TURNS - (losses->dead & 1))
        return finding;
    float turns = (float)count_turns(losses->measured, 32);
    float lossy = (float)count_turns(losses->lossy, 32);
    double weight =
        surprise(lossy, turns * -expm1(-2.0 * background_of(record, task, TEST_STEADY) * losses->probes));
    finding.size = fmaxf(losses_behind(lossy, turns) / (turns * losses->probes),
                         losses->lost[0] >= SUDDEN_TURNS ? losses->lost[0] / losses->sent[0] : 0);
    if ((weight >= DOUBTFUL_LOSS || (losses->dead & 1)) && finding.size >= record->sizes[0])
        finding.certainty =
            lossy >= LASTING_LOSS_TURNS && weight >= SURE_LOSS ? CERTAINTY_SURE : CERTAINTY_DOUBT;
    return finding;
}

/* A cumulative sum of the evidence that the loss has stopped. */
static enum certainty follow(const void *context, const struct finding *finding,
                             const struct index_list *tasks, double *memory)
{
    const struct loss_record *record = context;
    double lossy = 0;
    double healthy = 0;
    double remnant = 0;
    double full = 0;
    for (uint32_t i = 0; i < tasks->count; i++) {
        const struct task_losses *losses = &record->tasks[tasks->items[i]];
        lossy += (int)(losses->lossy & 1);
        healthy -= expm1f(-background_of(record, tasks->items[i], TEST_STEADY) * losses->probes);
        remnant -= expm1(-fmax(record->sizes[0], fmin(finding->size / 4, 0.01)) * losses->probes);
        full -= expm1(-finding->size * losses->probes);
    }
    /* One bad link must not keep its whole switch accused. */
    if (finding->wide && lossy < 0.5 * full - sqrt(full))
        lossy = 0;
    *memory = fmin(fmax(*memory + remnant - lossy * log1p(remnant / healthy), 0), GONE_LOSS + 2);
    return *memory == 0 ? CERTAINTY_SURE : *memory < GONE_LOSS ? CERTAINTY_DOUBT : CERTAINTY_NONE;
}

bool loss_is_total(const void *context, const struct index_list *tasks)
{
    const struct loss_record *record = context;
    uint32_t dead = 0;
    for (uint32_t i = 0; i < tasks->count; i++)
        dead += count_turns(record->tasks[tasks->items[i]].dead, DEAD_TURNS) == DEAD_TURNS;
    return dead > 0 && 10 * dead >= 9 * tasks->count;
}

double loss_least_shown(const void *context, uint32_t task, uint32_t task_count)
{
    const struct loss_record *record = context;
    const struct task_losses *losses = &record->tasks[task];
    double probes = (double)task_count * losses->probes * count_turns(losses->measured, SLIGHT_TURNS);
    return probes > SURE_LOSS ? SURE_LOSS / probes : 1;
}

const struct symptom loss_symptom = {create, destroy, add_turn, weigh, judge, judge_alone, follow, forget};
