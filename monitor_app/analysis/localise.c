/*
 * Each task on a candidate cause votes for or against it. The best candidate takes its tasks, and the rest
 * are judged again without them. Votes are bounded, so that no one path decides, and a healthy task counts
 * for more than a faulty one, which another cause could explain.
 */
#include "localise.h"

#include <math.h>
#include <stdlib.h>

#define MOST_FOR 4.0
#define MOST_AGAINST (-8.0)
#define MOST_FOR_SHADOWED 0.5
#define SUPPORTS 1.0
#define BURSTY 2.0
#define MARGIN 3.0 /* by which a cause must beat a simpler one, or none */

enum {
    LEAST_ONE_WAY_TASKS = 4,
    LEAST_UNPLACED_TASKS = 3,
    LEAST_STRAYS = 2,
    FEW_SUPPORTERS = 3,
    MAX_ROUNDS = 3,
};

struct task_marks {
    uint16_t taken; /* by so many verdicts */
    bool shadowed;
};

struct candidate {
    uint32_t cause;
    uint32_t verdicts_before; /* when it was judged */
    uint32_t supporters;
    double score;
    struct finding finding;
};

struct ballot {
    double sum;
    double inner_sum; /* of tasks inside a domain, which no fault in the fabric can sway */
    uint32_t voters;
    uint32_t supporters;
    uint32_t refuters;
};

static bool is_usable(const struct localiser *localiser, uint32_t task)
{
    const struct scene *scene = localiser->scene;
    return localiser->marks[task].taken == 0 &&
           scene->explained[task].count[localiser->signal->family] == 0 &&
           task_is_evidence(&scene->view->tasks[task]);
}

static bool is_shadowed(const struct localiser *localiser, uint32_t task)
{
    return localiser->marks[task].shadowed ||
           localiser->scene->explained[task].shadowed[localiser->signal->family];
}

static struct index_span usable_tasks(struct localiser *localiser, uint32_t cause)
{
    const struct scene *scene = localiser->scene;
    struct index_span all = cause_tasks(&scene->map, cause);
    bool inner_only = signal_needs_inner_tasks(localiser->signal, &scene->map, cause);
    localiser->usable.count = 0;
    for (uint32_t i = 0; i < all.count; i++) {
        if (is_usable(localiser, all.items[i]) && !(inner_only && scene->view->tasks[all.items[i]].crosses))
            index_list_add(&localiser->usable, all.items[i]);
    }
    return (struct index_span){localiser->usable.items, localiser->usable.count};
}

static bool has_more_usable(const struct localiser *localiser, uint32_t cause, uint32_t limit)
{
    struct index_span all = cause_tasks(&localiser->scene->map, cause);
    uint32_t count = 0;
    for (uint32_t i = 0; all.count > limit && i < all.count && count <= limit; i++)
        count += is_usable(localiser, all.items[i]);
    return count > limit;
}

/* A fault's size is taken from tasks that no other fault may touch, where there are any. Reorders the list.
 */
static struct index_span unshadowed_tasks(struct localiser *localiser)
{
    struct index_list *usable = &localiser->usable;
    uint32_t count = 0;
    for (uint32_t i = 0; i < usable->count; i++) {
        uint32_t task = usable->items[i];
        if (!is_shadowed(localiser, task)) {
            usable->items[i] = usable->items[count];
            usable->items[count++] = task;
        }
    }
    return (struct index_span){usable->items, count > 0 ? count : usable->count};
}

static double vote(const struct localiser *localiser, uint32_t task, const struct finding *finding,
                   bool mind_shadows)
{
    double most = mind_shadows && is_shadowed(localiser, task) ? MOST_FOR_SHADOWED : MOST_FOR;
    return fmax(MOST_AGAINST, fmin(most, localiser->signal->vote(localiser->signal, task, finding)));
}

static struct ballot hold_ballot(const struct localiser *localiser, struct index_span tasks,
                                 const struct finding *finding)
{
    struct ballot ballot = {.voters = tasks.count};
    for (uint32_t i = 0; i < tasks.count; i++) {
        double value = vote(localiser, tasks.items[i], finding, true);
        ballot.sum += value;
        ballot.inner_sum += localiser->scene->view->tasks[tasks.items[i]].crosses ? 0 : value;
        ballot.supporters += value >= SUPPORTS || value == MOST_FOR_SHADOWED;
        ballot.refuters += value <= SIGNAL_REFUTES;
    }
    return ballot;
}

/* A few healthy tasks are forgiven, since a path may have changed after it was traced. */
static bool is_refuted(const struct cause_map *map, uint32_t cause, uint32_t refuters, uint32_t voters)
{
    if (!cause_is_link(map, cause))
        return refuters > voters / 12;
    return refuters > (cause_is_in_fabric(map, cause) ? voters / 6 : (voters + 2) / 8);
}

/* The price of a wider cause. Where a host and its ToR have the same tasks, delay points to the host. */
static double cost_of(const struct localiser *localiser, uint32_t cause)
{
    switch (cause_kind(&localiser->scene->map, cause)) {
    case CAUSE_ACCESS:
        return 0;
    case CAUSE_HOP:
        return 0.1;
    case CAUSE_UNSEEN:
        return 0.2;
    case CAUSE_CABLE:
        return MARGIN;
    case CAUSE_HOST:
        return MARGIN + (localiser->signal->family == FAMILY_DELAY ? 0.1 : 0.3);
    case CAUSE_SWITCH:
        return MARGIN + 0.2;
    default:
        return MARGIN + 0.4;
    }
}

/* One faulty path proves nothing about a link that has others, unless another fault hides them. */
static bool is_corroborated(const struct localiser *localiser, uint32_t cause, const struct finding *finding,
                            uint32_t supporters)
{
    const struct scene *scene = localiser->scene;
    enum cause_kind kind = cause_kind(&scene->map, cause);
    struct index_span all = cause_tasks(&scene->map, cause);
    if (kind == CAUSE_SENDER || kind == CAUSE_RESPONDER)
        return supporters >= LEAST_ONE_WAY_TASKS;
    for (uint32_t i = 0; supporters == 1 && i < all.count; i++) {
        uint32_t task = all.items[i];
        supporters += !is_usable(localiser, task) && task_is_evidence(&scene->view->tasks[task]) &&
                      vote(localiser, task, finding, false) >= SUPPORTS;
    }
    return supporters >= 2 || (supporters == 1 && all.count == 1);
}

static bool judge(struct localiser *localiser, uint32_t cause, struct candidate *candidate)
{
    struct index_span tasks = usable_tasks(localiser, cause);
    *candidate = (struct candidate){.cause = cause, .verdicts_before = localiser->verdict_count};
    if (tasks.count == 0 ||
        !localiser->signal->shows_fault(localiser->signal, unshadowed_tasks(localiser), &candidate->finding))
        return false;
    struct ballot ballot = hold_ballot(localiser, tasks, &candidate->finding);
    candidate->score = ballot.sum - cost_of(localiser, cause);
    candidate->supporters = ballot.supporters;
    return candidate->score > MARGIN && ballot.inner_sum >= 0 &&
           !is_refuted(&localiser->scene->map, cause, ballot.refuters, ballot.voters) &&
           is_corroborated(localiser, cause, &candidate->finding, ballot.supporters);
}

static bool is_better(const struct candidate *a, const struct candidate *b)
{
    return a->score != b->score ? a->score > b->score : a->cause < b->cause;
}

static void push(struct localiser *localiser, const struct candidate *candidate)
{
    struct candidate *heap =
        LOOKUP_GROW(localiser->heap, localiser->heap_capacity, localiser->heap_count + 1);
    uint32_t at = localiser->heap_count++;
    for (; at > 0 && is_better(candidate, &heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = *candidate;
}

static struct candidate pop(struct localiser *localiser)
{
    struct candidate *heap = localiser->heap;
    struct candidate best = heap[0];
    struct candidate last = heap[--localiser->heap_count];
    uint32_t at = 0;
    for (uint32_t child = 1; child < localiser->heap_count; child = 2 * at + 1) {
        child += child + 1 < localiser->heap_count && is_better(&heap[child + 1], &heap[child]);
        if (!is_better(&heap[child], &last))
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = last;
    return best;
}

static void add_to_causes(struct localiser *localiser, uint32_t task, float amount)
{
    struct index_span causes = task_causes(&localiser->scene->map, task);
    for (uint32_t i = 0; i < causes.count; i++) {
        if (localiser->sums[causes.items[i]] == 0)
            index_list_add(&localiser->summed, causes.items[i]);
        localiser->sums[causes.items[i]] += amount;
    }
}

static void clear_sums(struct localiser *localiser)
{
    for (uint32_t i = 0; i < localiser->summed.count; i++)
        localiser->sums[localiser->summed.items[i]] = 0;
    localiser->summed.count = 0;
}

static void nominate(struct localiser *localiser)
{
    const struct index_list *suspicious = &localiser->signal->suspicious;
    for (uint32_t i = 0; i < suspicious->count; i++) {
        if (is_usable(localiser, suspicious->items[i]))
            add_to_causes(localiser, suspicious->items[i], 1);
    }
    for (uint32_t i = 0; i < localiser->summed.count; i++) {
        uint32_t cause = localiser->summed.items[i];
        uint32_t hits = (uint32_t)localiser->sums[cause];
        struct candidate candidate;
        /* A delay that is plain on an access link's short paths may hardly show on its long ones. */
        bool by_inner = cause_kind(&localiser->scene->map, cause) == CAUSE_ACCESS ||
                        signal_needs_inner_tasks(localiser->signal, &localiser->scene->map, cause);
        if (((by_inner && hits >= 2) || !has_more_usable(localiser, cause, 3 * hits)) &&
            judge(localiser, cause, &candidate))
            push(localiser, &candidate);
    }
    clear_sums(localiser);
}

static void set_taken(struct localiser *localiser, uint32_t cause, bool taken)
{
    struct index_span tasks = cause_tasks(&localiser->scene->map, cause);
    for (uint32_t i = 0; i < tasks.count; i++) {
        struct task_marks *marks = &localiser->marks[tasks.items[i]];
        marks->taken = (uint16_t)(taken ? marks->taken + 1 : marks->taken - 1);
    }
}

static void accept(struct localiser *localiser, const struct candidate *candidate)
{
    LOOKUP_GROW(localiser->verdicts, localiser->verdict_capacity, localiser->verdict_count + 1);
    struct placement *verdict = &localiser->verdicts[localiser->verdict_count++];
    verdict->cause = candidate->cause;
    verdict->finding = candidate->finding;
    verdict->supporters = candidate->supporters;
    set_taken(localiser, candidate->cause, true);
    uint32_t first = localiser->marked.count;
    cause_shadow(&localiser->scene->map, candidate->cause, &localiser->marked);
    uint32_t kept = first;
    for (uint32_t i = first; i < localiser->marked.count; i++) {
        uint32_t task = localiser->marked.items[i];
        if (!localiser->marks[task].shadowed)
            localiser->marked.items[kept++] = task;
        localiser->marks[task].shadowed = true;
    }
    localiser->marked.count = kept;
}

/* Returns whether it accepted any. */
static bool choose(struct localiser *localiser)
{
    uint32_t before = localiser->verdict_count;
    nominate(localiser);
    while (localiser->heap_count > 0) {
        struct candidate candidate = pop(localiser);
        if (candidate.verdicts_before == localiser->verdict_count)
            accept(localiser, &candidate);
        else if (judge(localiser, candidate.cause, &candidate))
            push(localiser, &candidate);
    }
    return localiser->verdict_count > before;
}

/* @rival has the verdict's support. It stands unless its other tasks, which the verdict has taken none of,
 * object. */
static void weigh_rival(struct localiser *localiser, struct placement *verdict, uint32_t rival)
{
    const struct cause_map *map = &localiser->scene->map;
    struct index_span tasks = usable_tasks(localiser, rival);
    struct ballot others = hold_ballot(localiser, tasks, &verdict->finding);
    struct finding elsewhere;
    /* Bursts strike some of a faulty switch's links long before the others. */
    if (verdict->finding.dispersion > BURSTY && !cause_is_link(map, rival) && tasks.count > 0 &&
        localiser->signal->shows_fault(localiser->signal, tasks, &elsewhere))
        verdict->premature = true;
    /* So does a delay that creeps up to the threshold. */
    struct finding halved = verdict->finding;
    halved.test_size /= 2;
    if (localiser->signal->family == FAMILY_DELAY && !cause_is_link(map, rival) &&
        hold_ballot(localiser, tasks, &halved).sum > MARGIN)
        verdict->premature = true;
    if (others.sum <= SIGNAL_REFUTES || others.inner_sum <= SIGNAL_REFUTES ||
        is_refuted(map, rival, others.refuters, others.voters + verdict->supporters))
        return;
    verdict->premature = verdict->premature || others.voters > 0;
    bool alike = cause_is_link(map, rival) == cause_is_link(map, verdict->cause);
    /* A cable adds nothing to its two directions, which are rivals in their own right if they fit. */
    bool wider = cause_kind(map, rival) == CAUSE_CABLE && cause_kind(map, verdict->cause) != CAUSE_CABLE;
    if (alike && !wider &&
        (cause_is_link(map, rival) || cause_site(map, rival) != cause_site(map, verdict->cause)))
        index_list_add(&verdict->rivals, rival);
}

/* Among many faulty tasks with untraced links, a few will share a sound link by chance. */
static bool may_be_chance(const struct localiser *localiser, const struct placement *verdict)
{
    const struct scene *scene = localiser->scene;
    const struct signal *signal = localiser->signal;
    enum cause_kind kind = cause_kind(&scene->map, verdict->cause);
    if ((kind != CAUSE_HOP && kind != CAUSE_CABLE) || signal->family == FAMILY_DOWN ||
        verdict->supporters > FEW_SUPPORTERS)
        return false;
    uint32_t leaf = fabric_graph_leaf(&scene->map.graph, cause_index(&scene->map, verdict->cause));
    const struct topo_device *devices = scene->view->topo->devices;
    uint32_t strays = 0;
    for (uint32_t i = 0; leaf != TOPO_NONE && i < signal->suspicious.count && strays < LEAST_STRAYS; i++) {
        uint32_t task = signal->suspicious.items[i];
        struct flow flow = scene->view->tasks[task].flow;
        /* The link would explain those at its own ToR, but one task is too little to rest that on. */
        bool explained = scene->explained[task].shadowed[signal->family] ||
                         (verdict->supporters > 1 &&
                          (devices[flow.from].domain == leaf || devices[flow.to].domain == leaf));
        strays += scene->map.routes[task].partly_traced && !explained && is_usable(localiser, task) &&
                  vote(localiser, task, &verdict->finding, false) >= SUPPORTS;
    }
    return strays >= LEAST_STRAYS;
}

/* Judges a verdict again beside all the others. Returns false if they leave nothing for it to explain. */
static bool review(struct localiser *localiser, struct placement *verdict)
{
    const struct cause_map *map = &localiser->scene->map;
    set_taken(localiser, verdict->cause, false);
    struct index_span own = usable_tasks(localiser, verdict->cause);
    double support = 0;
    for (uint32_t i = 0; i < own.count; i++) {
        double value = vote(localiser, own.items[i], &verdict->finding, false);
        if (value > 0.01) {
            support += value;
            add_to_causes(localiser, own.items[i], (float)value);
        }
    }
    bool needed = support > MARGIN;
    if (needed)
        set_taken(localiser, verdict->cause, true);
    verdict->rivals.count = 0;
    verdict->premature = (!verdict->finding.decisive && !cause_is_link(map, verdict->cause)) ||
                         may_be_chance(localiser, verdict);
    for (uint32_t i = 0; needed && i < localiser->summed.count; i++) {
        uint32_t rival = localiser->summed.items[i];
        if (rival != verdict->cause && localiser->sums[rival] > support - MARGIN)
            weigh_rival(localiser, verdict, rival);
    }
    clear_sums(localiser);
    return needed;
}

static void find_unplaced(struct localiser *localiser)
{
    const struct signal *signal = localiser->signal;
    struct index_list *unplaced = &localiser->unplaced;
    for (uint32_t i = 0; !signal->against_peers && i < signal->suspicious.count; i++) {
        uint32_t task = signal->suspicious.items[i];
        if (localiser->scene->map.routes[task].partly_traced && is_usable(localiser, task) &&
            !is_shadowed(localiser, task) &&
            signal->shows_fault(signal, (struct index_span){&task, 1}, &localiser->unplaced_finding))
            index_list_add(unplaced, task);
    }
    if (unplaced->count < LEAST_UNPLACED_TASKS ||
        !signal->shows_fault(signal, (struct index_span){unplaced->items, unplaced->count},
                             &localiser->unplaced_finding))
        unplaced->count = 0;
}

void localise(struct localiser *localiser, const struct scene *scene, const struct signal *signal)
{
    localiser->scene = scene;
    localiser->signal = signal;
    localiser->verdict_count = 0;
    localiser->unplaced.count = 0;
    LOOKUP_GROW(localiser->marks, localiser->mark_capacity, scene->view->task_count);
    LOOKUP_GROW(localiser->sums, localiser->sum_capacity, scene->map.count);
    /* A cause that a stronger fault had outshone may stand once that has taken its tasks. */
    for (int round = 0; round < MAX_ROUNDS && choose(localiser); round++)
        continue;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < localiser->verdict_count; i++) {
        struct placement verdict = localiser->verdicts[i];
        bool needed = review(localiser, &verdict);
        localiser->verdicts[i] = needed ? localiser->verdicts[kept] : verdict;
        if (needed)
            localiser->verdicts[kept++] = verdict;
    }
    localiser->verdict_count = kept;
    find_unplaced(localiser);
    for (uint32_t i = 0; i < kept; i++)
        set_taken(localiser, localiser->verdicts[i].cause, false);
    for (uint32_t i = 0; i < localiser->marked.count; i++)
        localiser->marks[localiser->marked.items[i]].shadowed = false;
    localiser->marked.count = 0;
}

void localiser_free(struct localiser *localiser)
{
    for (uint32_t i = 0; i < localiser->verdict_capacity; i++)
        index_list_free(&localiser->verdicts[i].rivals);
    free(localiser->verdicts);
    free(localiser->marks);
    free(localiser->sums);
    free(localiser->heap);
    index_list_free(&localiser->unplaced);
    index_list_free(&localiser->summed);
    index_list_free(&localiser->usable);
    index_list_free(&localiser->marked);
}
