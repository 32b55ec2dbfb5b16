/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A task shows the largest fault that strikes it. The score of a set of faults is the log likelihood of all
 * tasks, less the cost of each fault.
 */
#include "infer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    REACHES = 3,
    PRODUCT_TASKS = 24, /* their factors, each within e^±TASK_WEIGHT, fit a double */
    PREFETCH_TASKS = 12,
};

/* Kept apart from the belief, since fitting reads no more than this, of most tasks and in no order. */
struct outlook {
    float lift[FAULT_SIZES]; /* by this share the likelihood would rise, if one more fault struck */
    uint32_t round;          /* in which this and the belief were set */
    bool silent;
};

struct belief {
    float healthy; /* likelihoods, of which the largest is 1 */
    float faulty[FAULT_SIZES];
    float spared[FAULT_SIZES]; /* the chance that no picked fault of that size strikes it */
    float likelihood;          /* given those */
};

static void settle(struct belief *belief, float lift[FAULT_SIZES])
{
    float largest_is[FAULT_SIZES];
    float none_above = 1;
    for (int size = FAULT_SIZES - 1; size >= 0; size--) {
        largest_is[size] = none_above * (1 - belief->spared[size]);
        none_above *= belief->spared[size];
    }
    float below = none_above;
    float sum = none_above * belief->healthy;
    for (int size = 0; size < FAULT_SIZES; size++) {
        lift[size] = below * belief->faulty[size] - sum;
        below += largest_is[size];
        sum += largest_is[size] * belief->faulty[size];
    }
    belief->likelihood = sum;
    for (int size = 0; size < FAULT_SIZES; size++)
        lift[size] /= sum;
}

static float bounded(float weight)
{
    return expf(weight > -TASK_WEIGHT ? weight : -TASK_WEIGHT);
}

static void weigh_task(struct inference *inference, uint32_t task)
{
    struct belief *belief = &inference->beliefs[task];
    struct outlook *outlook = &inference->outlooks[task];
    float weights[FAULT_SIZES] = {0};
    float best = 0;
    outlook->round = inference->round;
    outlook->silent = !inference->question.weigh(inference->question.context, task, weights);
    for (int size = 0; size < FAULT_SIZES; size++)
        best = weights[size] > best ? weights[size] : best;
    belief->likelihood = belief->healthy = bounded(-best);
    for (int size = 0; size < FAULT_SIZES; size++) {
        belief->faulty[size] = bounded(weights[size] - best);
        belief->spared[size] = 1;
        outlook->lift[size] = (belief->faulty[size] - belief->healthy) / belief->healthy;
    }
}

static inline struct outlook *outlook_of(struct inference *inference, uint32_t task)
{
    if (inference->outlooks[task].round != inference->round)
        weigh_task(inference, task);
    return &inference->outlooks[task];
}

static struct belief *belief_of(struct inference *inference, uint32_t task)
{
    outlook_of(inference, task);
    return &inference->beliefs[task];
}

static float cost_of(const struct parts *parts, uint32_t part, bool whole)
{
    enum part_kind kind = parts->items[part].kind;
    return logf((float)parts->kind_counts[kind]) + FAULT_COST + (whole ? 0 : PARTIAL_COST) +
           (kind >= PART_FABRIC       ? EVERYWHERE_COST
            : kind >= PART_FIRST_WIDE ? WIDE_COST
                                      : 0);
}

/* Spelt out, so that the products stay in registers. */
static void add_gains(const struct share *shares, const float *const *lifts, uint32_t count, float reach,
                      double gains[FAULT_SIZES])
{
    _Static_assert(FAULT_SIZES == 6, "one line for each");
    double products[FAULT_SIZES] = {1, 1, 1, 1, 1, 1};
    for (uint32_t i = 0; i < count; i++) {
        float chance = shares[i].chance * reach;
        products[0] *= 1 + chance * lifts[i][0];
        products[1] *= 1 + chance * lifts[i][1];
        products[2] *= 1 + chance * lifts[i][2];
        products[3] *= 1 + chance * lifts[i][3];
        products[4] *= 1 + chance * lifts[i][4];
        products[5] *= 1 + chance * lifts[i][5];
    }
    for (int size = 0; size < FAULT_SIZES; size++)
        gains[size] += log(products[size]);
}

/* The best fault of a part, given the picks in force. No hash chooses among the flows of a whole host.
 */
static struct pick fit(struct inference *inference, uint32_t part)
{
    const struct parts *parts = inference->question.parts;
    enum part_kind kind = parts->items[part].kind;
    bool traced = kind == PART_LINK || kind == PART_CABLE || kind == PART_UNSEEN || kind == PART_SWITCH;
    const float reaches[REACHES] = {traced ? TRACED_REACH : SURE_REACH, HALF_REACH, SMALL_REACH};
    bool whole_only = kind < inference->question.first_partial ||
                      (kind >= PART_SENDER && kind <= PART_HOST && kind != inference->question.first_partial);
    struct pick best = {.part = part, .merit = -INFINITY};
    const struct share_list *tasks = &inference->tasks;
    parts_list_tasks(parts, part, &inference->tasks);
    int reach_count = whole_only ? 1 : REACHES;
    double gains[REACHES][FAULT_SIZES] = {0};
    for (uint32_t first = 0; first < tasks->count; first += PRODUCT_TASKS) {
        uint32_t count = tasks->count - first < PRODUCT_TASKS ? tasks->count - first : PRODUCT_TASKS;
        const struct share *shares = &tasks->items[first];
        const float *lifts[PRODUCT_TASKS];
        for (uint32_t i = 0; i < count; i++) {
            if (first + i + PREFETCH_TASKS < tasks->count)
                __builtin_prefetch(&inference->outlooks[shares[i + PREFETCH_TASKS].index]);
            lifts[i] = outlook_of(inference, shares[i].index)->lift;
        }
        for (int r = 0; r < reach_count; r++)
            add_gains(shares, lifts, count, reaches[r], gains[r]);
    }
    for (int r = 0; r < reach_count; r++) {
        float cost = cost_of(parts, part, r == 0);
        for (uint32_t size = 0; size < FAULT_SIZES; size++) {
            if (gains[r][size] - cost > best.merit)
                best = (struct pick){part, size, reaches[r], (float)gains[r][size] - cost};
        }
    }
    return best;
}

/* Puts a pick in force or takes it out, and returns the change of the score. */
static double apply(struct inference *inference, const struct pick *pick, bool in_force)
{
    double change = (in_force ? -1 : 1) * cost_of(inference->question.parts, pick->part, pick_is_whole(pick));
    parts_list_tasks(inference->question.parts, pick->part, &inference->tasks);
    for (uint32_t i = 0; i < inference->tasks.count; i++) {
        struct belief *belief = belief_of(inference, inference->tasks.items[i].index);
        float spared = 1 - inference->tasks.items[i].chance * pick->reach;
        float *kept = &belief->spared[pick->size];
        float before = belief->likelihood;
        *kept = in_force ? *kept * spared : *kept / spared;
        *kept = *kept > 1 - 1e-4F ? 1 : *kept; /* rounding must not leave a trace of a fault */
        settle(belief, inference->outlooks[inference->tasks.items[i].index].lift);
        change += logf(belief->likelihood / before);
    }
    return change;
}

static int compare_by_merit(const void *left, const void *right)
{
    const struct pick *a = left;
    const struct pick *b = right;
    return a->merit != b->merit ? (a->merit < b->merit) - (a->merit > b->merit)
                                : (a->part > b->part) - (a->part < b->part);
}

/* Skips the parts whose stirring tasks could not pay for them. Rivals need not reach the bar. */
static void find_candidates(struct inference *inference)
{
    const struct parts *parts = inference->question.parts;
    const struct index_list *stirring = inference->question.stirring;
    float *by_task = mon_calloc(parts->task_count, sizeof(*by_task));
    float *by_stretch = mon_calloc(parts->stretch_count, sizeof(*by_stretch));
    float total = 0;
    for (uint32_t i = 0; i < stirring->count; i++) {
        float weight =
            -logf(belief_of(inference, stirring->items[i])->healthy) - inference->question.stray_weight;
        total += by_task[stirring->items[i]] = weight > 0 ? weight : 0;
    }
    for (uint32_t s = 0; total > FAULT_COST && s < parts->stretch_count; s++) {
        for (uint32_t i = parts->first_task[s]; i < parts->first_task[s + 1]; i++)
            by_stretch[s] += by_task[parts->tasks[i]] - HEALTHY_WEIGHT;
    }
    for (uint32_t part = 0; total > FAULT_COST && part < parts->count; part++) {
        float most = 0;
        for (uint32_t h = parts->items[part].first_holding; h < parts->items[part + 1].first_holding; h++)
            most += by_stretch[parts->holdings.items[h].index];
        if (most < FAULT_COST || most < cost_of(parts, part, true) - FAULT_BAR)
            continue;
        struct pick pick = fit(inference, part);
        LOOKUP_GROW(inference->candidates, inference->candidate_capacity, inference->candidate_count + 1);
        inference->candidates[inference->candidate_count] = pick;
        inference->candidate_count += pick.merit > FAULT_BAR - RIVAL_MARGIN;
    }
    free(by_stretch);
    free(by_task);
}

/* Adds the best fault until none passes the bar. A merit seldom rises, so only the leaders are fitted again.
 */
static double grow(struct inference *inference, enum part_kind kind_limit)
{
    struct pick *queue = mon_calloc(inference->candidate_count, sizeof(*queue));
    uint32_t count = 0;
    double score = 0;
    for (uint32_t i = 0; i < inference->candidate_count; i++) {
        if (inference->question.parts->items[inference->candidates[i].part].kind < kind_limit)
            queue[count++] = inference->candidates[i];
    }
    while (count > 0 && inference->pick_count < MOST_FAULTS) {
        qsort(queue, count, sizeof(*queue), compare_by_merit);
        float passed_over = FAULT_BAR;
        uint32_t kept = 0;
        for (uint32_t i = 0; i < count; i++) {
            struct pick pick = queue[i];
            if (pick.merit >= passed_over && inference->pick_count < MOST_FAULTS) {
                pick = fit(inference, pick.part);
                if (pick.merit >= passed_over && (i + 1 == count || pick.merit >= queue[i + 1].merit)) {
                    inference->picks[inference->pick_count++] = pick;
                    score += apply(inference, &pick, true);
                    continue;
                }
                passed_over = fmaxf(passed_over, pick.merit);
            }
            if (pick.merit >= FAULT_BAR)
                queue[kept++] = pick;
        }
        count = kept;
    }
    free(queue);
    return score;
}

/* Fits each pick again beside the others, and drops those that they have made needless. */
static double prune(struct inference *inference)
{
    double score = 0;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < inference->pick_count; i++) {
        score += apply(inference, &inference->picks[i], false);
        struct pick pick = fit(inference, inference->picks[i].part);
        if (pick.merit < FAULT_BAR)
            continue;
        inference->picks[kept++] = pick;
        score += apply(inference, &pick, true);
    }
    inference->pick_count = kept;
    return score;
}

static void replace_picks(struct inference *inference, const struct pick *picks, uint32_t count)
{
    while (inference->pick_count > 0)
        apply(inference, &inference->picks[--inference->pick_count], false);
    for (; inference->pick_count < count; inference->pick_count++) {
        inference->picks[inference->pick_count] = picks[inference->pick_count];
        apply(inference, &picks[inference->pick_count], true);
    }
}

static double search(struct inference *inference, bool links_first)
{
    double score = links_first ? grow(inference, PART_UNSEEN) : 0;
    score += grow(inference, PART_KINDS);
    return score + prune(inference);
}

static int compare_by_width(const void *left, const void *right, void *items)
{
    const struct part *parts = items;
    int order = (int)parts[((const struct pick *)right)->part].kind -
                (int)parts[((const struct pick *)left)->part].kind;
    return order != 0 ? order : compare_by_merit(left, right);
}

void infer(struct inference *inference, const struct question *question)
{
    struct part *parts = question->parts->items;
    inference->question = *question;
    inference->round++;
    inference->pick_count = inference->candidate_count = 0;
    if (question->stirring->count < 2)
        return;
    LOOKUP_GROW(inference->beliefs, inference->belief_capacity, question->parts->task_count);
    LOOKUP_GROW(inference->outlooks, inference->outlook_capacity, question->parts->task_count);
    find_candidates(inference);
    double score = search(inference, false);
    qsort_r(inference->picks, inference->pick_count, sizeof(struct pick), compare_by_width, parts);
    if (inference->pick_count == 0 || parts[inference->picks[0].part].kind < PART_UNSEEN)
        return;
    /* Or two bad links at one leaf would pass for the leaf. */
    struct pick first[MOST_FAULTS];
    uint32_t first_count = inference->pick_count;
    memcpy(first, inference->picks, first_count * sizeof(*first));
    replace_picks(inference, NULL, 0);
    if (search(inference, true) <= score)
        replace_picks(inference, first, first_count);
    qsort_r(inference->picks, inference->pick_count, sizeof(struct pick), compare_by_width, parts);
}

/* The largest size of picked fault that a task has more likely than not, or -1. */
static int size_shown(const struct belief *belief)
{
    float none_above = 1;
    float chance = 0;
    for (int size = FAULT_SIZES - 1; size >= 0; size--) {
        chance += none_above * (1 - belief->spared[size]) * belief->faulty[size];
        none_above *= belief->spared[size];
        if (2 * chance > belief->likelihood)
            return size;
    }
    return -1;
}

void infer_witnesses(struct inference *inference, const struct pick *pick)
{
    apply(inference, pick, false);
    LOOKUP_GROW(inference->witnesses, inference->witness_capacity, inference->tasks.count);
    inference->witness_count = inference->shared.count = 0;
    for (uint32_t i = 0; i < inference->tasks.count; i++) {
        struct share share = inference->tasks.items[i];
        const struct belief *belief = &inference->beliefs[share.index];
        float chance = share.chance * pick->reach;
        float odds = 1 + inference->outlooks[share.index].lift[pick->size];
        int beneath = size_shown(belief);
        if (beneath >= (int)pick->size)
            index_list_add(&inference->shared, share.index);
        else if (!inference->outlooks[share.index].silent)
            inference->witnesses[inference->witness_count++] =
                (struct witness){share.index, chance, (int8_t)beneath, share.chance == 1,
                                 odds > 2 && chance * odds > 1 - chance};
    }
    apply(inference, pick, true);
}

static bool has_any(const struct parts *parts, uint32_t part, const bool *by_task)
{
    for (uint32_t h = parts->items[part].first_holding; h < parts->items[part + 1].first_holding; h++) {
        uint32_t stretch = parts->holdings.items[h].index;
        for (uint32_t i = parts->first_task[stretch]; i < parts->first_task[stretch + 1]; i++) {
            if (by_task[parts->tasks[i]])
                return true;
        }
    }
    return false;
}

bool infer_rivals(struct inference *inference, const struct pick *pick, struct index_list *rivals)
{
    const struct parts *parts = inference->question.parts;
    bool separable = false;
    apply(inference, pick, false);
    struct pick own = fit(inference, pick->part);
    float own_gain = own.merit + cost_of(parts, own.part, pick_is_whole(&own));
    /* Only a part that shares a task with it can replace it. */
    bool *is_own = mon_calloc(parts->task_count, sizeof(*is_own));
    for (uint32_t i = 0; i < inference->tasks.count; i++)
        is_own[inference->tasks.items[i].index] = true;
    for (uint32_t i = 0; i < inference->candidate_count; i++) {
        const struct pick *candidate = &inference->candidates[i];
        if (candidate->part == pick->part || candidate->merit < own.merit - 2 * RIVAL_MARGIN ||
            !has_any(parts, candidate->part, is_own))
            continue;
        struct pick other = fit(inference, candidate->part);
        if (other.merit < own.merit - RIVAL_MARGIN)
            continue;
        /* One that does as well with the pick in force explains something else. */
        apply(inference, pick, true);
        bool replaces = fit(inference, other.part).merit < other.merit - own_gain / 2;
        apply(inference, pick, false);
        /* Nor is a link the rival of its switch while it leaves a bad task unexplained. */
        if (replaces && parts->items[pick->part].kind == PART_SWITCH &&
            parts->items[other.part].kind < PART_FIRST_WIDE) {
            apply(inference, &other, true);
            struct pick rest = fit(inference, pick->part);
            replaces = rest.merit + cost_of(parts, rest.part, pick_is_whole(&rest)) < FAULT_COST;
            apply(inference, &other, false);
        }
        if (replaces)
            index_list_add(rivals, other.part);
        separable |= replaces && fabsf(other.merit + cost_of(parts, other.part, pick_is_whole(&other)) -
                                       own_gain) > 1e-2F;
    }
    apply(inference, pick, true);
    free(is_own);
    return separable;
}

void inference_free(struct inference *inference)
{
    free(inference->witnesses);
    index_list_free(&inference->shared);
    free(inference->beliefs);
    free(inference->outlooks);
    free(inference->candidates);
    free(inference->tasks.items);
}
