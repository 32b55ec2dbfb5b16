/*
 * The default detector. Signals judge the tasks, the localiser names causes, and this file turns those into
 * incidents: one for each piece of equipment, open until every symptom has been gone for a while.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "detector.h"
#include "localise.h"
#include "suspects.h"

enum {
    SIGNALS = LOSS_SIGNALS + DELAY_SIGNALS,
    PATIENCE_TURNS = 10, /* for a verdict that more evidence could change */
    RELAPSE_MEMORY = 16, /* in units of clear_turns */
    MAX_RELAPSES = 3,    /* each doubles the time to clear */
    TOGETHER_TURNS = 16,
    RETRACE_PAUSE_TURNS = 64,
    RETRACES_PER_TURN = 256,
};

#define UNPLACED_SITE UINT64_MAX

/* One symptom of an incident. Without a signal, it only reserves a rival cause. */
struct claim {
    const struct signal *signal;
    struct finding finding;
    struct cause_name cause;
    struct index_list unplaced; /* if any, these tasks stand in for the cause */
    double memory;
    uint32_t quiet_turns;
};

struct open_case {
    struct incident *incident;
    uint64_t site;
    uint32_t relapses;
    uint32_t turns;
    bool both_ways;
    struct claim *claims;
    uint32_t claim_count;
    uint32_t claim_capacity;
};

struct robust {
    struct scene scene;
    uint64_t path_revision;
    uint32_t explained_capacity;
    struct signal signals[SIGNALS];
    struct loss_history *loss;
    struct delay_history *delay;
    struct localiser localiser;
    struct open_case *cases;
    uint32_t case_count;
    uint32_t case_capacity;
    struct index_map case_by_site;
    struct index_map waited; /* by site: turns in a row with a premature verdict, up to the last */
    struct index_map waiting;
    struct index_map cleared_at; /* by site: the step, modulo 2^31 */
    struct index_map relapses;
    uint32_t *retraced; /* by task: the step */
    uint32_t retraced_capacity;
    struct index_list scratch;
};

static void *create(const struct turn_view *view)
{
    struct robust *robust = mon_calloc(1, sizeof(*robust));
    robust->scene.view = view;
    robust->loss = loss_create(&robust->scene, robust->signals);
    robust->delay = delay_create(&robust->scene, robust->signals + LOSS_SIGNALS);
    return robust;
}

static void free_case(struct open_case *open)
{
    for (uint32_t i = 0; i < open->claim_count; i++)
        index_list_free(&open->claims[i].unplaced);
    free(open->claims);
}

static void destroy(void *state)
{
    struct robust *robust = state;
    for (uint32_t i = 0; i < robust->case_count; i++)
        free_case(&robust->cases[i]);
    for (size_t i = 0; i < SIGNALS; i++)
        index_list_free(&robust->signals[i].suspicious);
    loss_destroy(robust->loss);
    delay_destroy(robust->delay);
    localiser_free(&robust->localiser);
    cause_map_free(&robust->scene.map);
    peers_free(&robust->scene.peers);
    index_map_free(&robust->case_by_site);
    index_map_free(&robust->waited);
    index_map_free(&robust->cleared_at);
    index_map_free(&robust->relapses);
    index_list_free(&robust->scratch);
    free(robust->scene.explained);
    free(robust->retraced);
    free(robust->cases);
    free(robust);
}

static struct index_span claimed_tasks(const struct robust *robust, const struct claim *claim)
{
    if (claim->unplaced.count > 0)
        return (struct index_span){claim->unplaced.items, claim->unplaced.count};
    uint32_t cause = cause_find(&robust->scene.map, claim->cause);
    return cause != TOPO_NONE ? cause_tasks(&robust->scene.map, cause) : (struct index_span){0};
}

/* Valid until the scratch list is next used. */
static struct index_span shadowed_tasks(struct robust *robust, const struct claim *claim)
{
    const struct cause_map *map = &robust->scene.map;
    if (claim->unplaced.count > 0)
        return (struct index_span){map->partly_traced.items, map->partly_traced.count};
    uint32_t cause = cause_find(map, claim->cause);
    robust->scratch.count = 0;
    if (cause != TOPO_NONE)
        cause_shadow(map, cause, &robust->scratch);
    return (struct index_span){robust->scratch.items, robust->scratch.count};
}

static uint64_t site_key(const struct robust *robust, uint32_t cause)
{
    return cause_key(&robust->scene.map, cause_site(&robust->scene.map, cause));
}

/* Marks what a claim accounts for. A dead path is a lossy one too. */
static void stake(struct robust *robust, uint32_t case_index, const struct claim *claim)
{
    uint32_t cause = claim->unplaced.count > 0 ? TOPO_NONE : cause_find(&robust->scene.map, claim->cause);
    index_map_put(&robust->case_by_site,
                  cause != TOPO_NONE ? site_key(robust, cause) : robust->cases[case_index].site, case_index);
    if (claim->signal == NULL)
        return;
    enum family first = claim->signal->family;
    for (enum family family = first; family <= (first == FAMILY_DOWN ? FAMILY_LOSS : first); family++) {
        struct index_span tasks = claimed_tasks(robust, claim);
        for (uint32_t i = 0; i < tasks.count; i++) {
            uint8_t *count = &robust->scene.explained[tasks.items[i]].count[family];
            *count = *count < UINT8_MAX ? (uint8_t)(*count + 1) : *count;
        }
        /* What could not be placed casts no shadow, which would keep it from being placed later. */
        tasks = claim->unplaced.count > 0 ? (struct index_span){0} : shadowed_tasks(robust, claim);
        for (uint32_t i = 0; i < tasks.count; i++)
            robust->scene.explained[tasks.items[i]].shadowed[family] = true;
    }
}

static void stake_all(struct robust *robust)
{
    struct scene *scene = &robust->scene;
    LOOKUP_GROW(scene->explained, robust->explained_capacity, scene->view->task_count);
    memset(scene->explained, 0, scene->view->task_count * sizeof(*scene->explained));
    index_map_free(&robust->case_by_site);
    for (uint32_t i = 0; i < robust->case_count; i++) {
        for (uint32_t k = 0; k < robust->cases[i].claim_count; k++)
            stake(robust, i, &robust->cases[i].claims[k]);
    }
}

/* The measured tasks of a claim that no other accounts for, or else all that were measured. */
static struct index_span witnesses(struct robust *robust, const struct claim *claim)
{
    struct index_span tasks = claimed_tasks(robust, claim);
    enum family family = claim->signal->family == FAMILY_DELAY ? FAMILY_DELAY : FAMILY_LOSS;
    const struct cause_map *map = &robust->scene.map;
    bool inner_only = claim->unplaced.count == 0 &&
                      signal_needs_inner_tasks(claim->signal, map, cause_find(map, claim->cause));
    robust->scratch.count = 0;
    for (int pass = 0; pass < 2 && robust->scratch.count == 0; pass++) {
        for (uint32_t i = 0; i < tasks.count; i++) {
            uint32_t task = tasks.items[i];
            if (task_is_evidence(&map->view->tasks[task]) &&
                !(inner_only && map->view->tasks[task].crosses) &&
                (pass == 1 || robust->scene.explained[task].count[family] <= 1))
                index_list_add(&robust->scratch, task);
        }
    }
    return (struct index_span){robust->scratch.items, robust->scratch.count};
}

static bool is_in_plan(const struct robust *robust, const struct claim *claim)
{
    struct index_span tasks = claimed_tasks(robust, claim);
    for (uint32_t i = 0; i < tasks.count; i++) {
        if (robust->scene.view->tasks[tasks.items[i]].planned)
            return true;
    }
    return false;
}

/*
 * Losses are pooled, so one bad link could keep its switch or host accused, and itself hidden, when the rest
 * has recovered. Delay goes by the median, which it cannot hold up.
 */
static bool has_narrowed(const struct claim *claim, struct index_span tasks)
{
    bool wide =
        claim->unplaced.count == 0 && claim->cause.kind >= CAUSE_HOST && claim->cause.kind <= CAUSE_UPLINKS;
    uint32_t healthy = 0;
    for (uint32_t i = 0; wide && i < tasks.count; i++)
        healthy += claim->signal->vote(claim->signal, tasks.items[i], &claim->finding) <= SIGNAL_REFUTES;
    return 4 * healthy > tasks.count;
}

/* Returns whether the symptom has been gone for @hold_turns. Unmeasured turns do not count. */
static bool has_ended(struct robust *robust, struct claim *claim, uint64_t hold_turns)
{
    if (claim->signal == NULL)
        return true;
    enum fault_trend trend = TREND_GONE;
    if (is_in_plan(robust, claim)) {
        struct index_span tasks = witnesses(robust, claim);
        if (tasks.count == 0)
            return false;
        trend = claim->signal->trend(claim->signal, tasks, &claim->finding, &claim->memory);
        if (claim->signal->family != FAMILY_DELAY && has_narrowed(claim, tasks))
            trend = TREND_GONE;
    }
    claim->quiet_turns = trend == TREND_PRESENT ? 0 : claim->quiet_turns + 1;
    return trend == TREND_GONE && claim->quiet_turns >= hold_turns;
}

static void forget(struct robust *robust, struct index_span tasks, enum family family)
{
    for (uint32_t i = 0; i < tasks.count; i++) {
        if (family == FAMILY_DELAY)
            delay_forget(robust->delay, tasks.items[i]);
        else
            loss_forget(robust->loss, tasks.items[i]);
    }
}

static void close_case(struct robust *robust, struct open_case *open, struct incident_log *log)
{
    for (const struct claim *claim = open->claims; claim < open->claims + open->claim_count; claim++) {
        if (claim->signal == NULL)
            continue;
        forget(robust, claimed_tasks(robust, claim), claim->signal->family);
        forget(robust, shadowed_tasks(robust, claim), claim->signal->family);
    }
    index_map_put(&robust->cleared_at, open->site, robust->scene.view->step & INT32_MAX);
    index_map_put(&robust->relapses, open->site, open->relapses);
    incident_log_clear(log, open->incident);
    free_case(open);
}

static void follow_cases(struct robust *robust, struct incident_log *log)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < robust->case_count; i++) {
        struct open_case *open = &robust->cases[i];
        uint64_t hold_turns = (uint64_t)robust->scene.view->settings.thresholds.clear_turns << open->relapses;
        bool ended = true;
        for (uint32_t k = 0; k < open->claim_count; k++)
            ended = has_ended(robust, &open->claims[k], hold_turns) && ended;
        open->turns++;
        if (ended)
            close_case(robust, open, log);
        else
            robust->cases[kept++] = *open;
    }
    bool closed_any = kept < robust->case_count;
    robust->case_count = kept;
    if (closed_any)
        stake_all(robust);
}

static uint32_t count_relapses(const struct robust *robust, uint64_t site)
{
    const struct turn_view *view = robust->scene.view;
    uint32_t relapses = index_map_get(&robust->relapses, site);
    uint64_t turns_since = (view->step - index_map_get(&robust->cleared_at, site)) & INT32_MAX;
    if (relapses == LOOKUP_NONE ||
        turns_since > (uint64_t)view->settings.thresholds.clear_turns * RELAPSE_MEMORY)
        return 0;
    return relapses < MAX_RELAPSES ? relapses + 1 : MAX_RELAPSES;
}

static uint32_t open_new_case(struct robust *robust, uint64_t site)
{
    LOOKUP_GROW(robust->cases, robust->case_capacity, robust->case_count + 1);
    robust->cases[robust->case_count] =
        (struct open_case){.site = site, .relapses = count_relapses(robust, site)};
    return robust->case_count++;
}

static void add_claim(struct robust *robust, uint32_t case_index, struct claim claim)
{
    struct open_case *open = &robust->cases[case_index];
    LOOKUP_GROW(open->claims, open->claim_capacity, open->claim_count + 1);
    open->claims[open->claim_count++] = claim;
    stake(robust, case_index, &claim);
}

static struct incident *raise_incident(const struct claim *claim, enum incident_layer layer, uint32_t paths,
                                       struct incident_log *log)
{
    static const enum incident_kind kinds[FAMILIES] = {INCIDENT_DOWN, INCIDENT_LOSS, INCIDENT_LATENCY};
    struct incident *incident = incident_log_raise(log, kinds[claim->signal->family], layer);
    if (claim->signal->family == FAMILY_DELAY)
        incident->evidence.delay_us = claim->finding.size;
    else
        incident->evidence.loss_rate = claim->finding.size;
    incident->evidence.baseline_us = claim->finding.baseline_us;
    incident->evidence.paths = paths;
    incident->evidence.tail_only = claim->signal->tail_only;
    return incident;
}

/* Counts a turn of waiting. Returns whether there have been enough. */
static bool has_waited(struct robust *robust, uint64_t site)
{
    uint32_t turns = index_map_get(&robust->waited, site) + 1;
    index_map_put(&robust->waiting, site, turns);
    return turns >= PATIENCE_TURNS;
}

static bool may_share_cable(const struct robust *robust, const struct claim *claim,
                            const struct placement *verdict)
{
    const struct cause_map *map = &robust->scene.map;
    bool may = false;
    for (uint32_t i = 0; claim->unplaced.count == 0 && i <= verdict->rivals.count; i++)
        may = may || cause_may_reverse(map, cause_find(map, claim->cause),
                                       i == 0 ? verdict->cause : verdict->rivals.items[i - 1]);
    return may;
}

/*
 * Traces do not always show which two links are one cable. Opposite links of a switch that go bad together
 * are taken to be.
 */
static uint32_t find_other_direction(const struct robust *robust, const struct signal *signal,
                                     const struct placement *verdict)
{
    uint32_t task = cause_tasks(&robust->scene.map, verdict->cause).items[0];
    uint32_t within_turns =
        robust->scene.explained[task].shadowed[signal->family] ? UINT32_MAX : TOGETHER_TURNS;
    if (cause_kind(&robust->scene.map, verdict->cause) != CAUSE_HOP)
        return LOOKUP_NONE;
    for (uint32_t i = robust->case_count; i-- > 0 && robust->cases[i].turns <= within_turns;) {
        const struct open_case *open = &robust->cases[i];
        for (uint32_t k = 0;
             !open->both_ways && open->claims[0].signal->family == signal->family && k < open->claim_count;
             k++) {
            if (may_share_cable(robust, &open->claims[k], verdict))
                return i;
        }
    }
    return LOOKUP_NONE;
}

/* The open incident that a verdict belongs to, or else a new case. */
static uint32_t find_case(struct robust *robust, const struct signal *signal, const struct placement *verdict)
{
    uint64_t site = site_key(robust, verdict->cause);
    uint32_t index = index_map_get(&robust->case_by_site, site);
    for (uint32_t i = 0; index == LOOKUP_NONE && i < verdict->rivals.count; i++)
        index = index_map_get(&robust->case_by_site, site_key(robust, verdict->rivals.items[i]));
    if (index != LOOKUP_NONE)
        return index;
    index = find_other_direction(robust, signal, verdict);
    if (index == LOOKUP_NONE)
        return open_new_case(robust, site);
    robust->cases[index].both_ways = true;
    return index;
}

/* A link that loses nearly everything often leaves a task with no reply, but seldom most of them at once. */
static bool still_answers(const struct cause_map *map, uint32_t cause)
{
    struct index_span tasks = cause_tasks(map, cause);
    uint32_t measured = 0;
    uint32_t answered = 0;
    for (uint32_t i = 0; i < tasks.count; i++) {
        measured += map->view->tasks[tasks.items[i]].now.sent > 0;
        answered += map->view->tasks[tasks.items[i]].now.received > 0;
    }
    return 4 * answered > measured;
}

static void take_verdict(struct robust *robust, const struct signal *signal, const struct placement *verdict,
                         struct incident_log *log)
{
    const struct cause_map *map = &robust->scene.map;
    if (verdict->premature && !has_waited(robust, site_key(robust, verdict->cause)))
        return;
    struct claim claim = {
        .signal = signal, .finding = verdict->finding, .cause = cause_name_of(map, verdict->cause)};
    uint32_t index = find_case(robust, signal, verdict);
    struct open_case *open = &robust->cases[index];
    /* Another symptom joins the incident in silence, unless the link has now died. */
    if (open->incident != NULL && open->incident->kind != INCIDENT_DOWN && signal->family == FAMILY_DOWN) {
        if (open->incident->kind == INCIDENT_LOSS && still_answers(map, verdict->cause))
            return;
        incident_log_clear(log, open->incident);
        open->incident = NULL;
    }
    add_claim(robust, index, claim);
    if (open->incident == NULL) {
        open->incident =
            raise_incident(&claim, suspects_layer(map, verdict->cause), verdict->supporters, log);
        suspects_describe(open->incident, map, verdict->cause, &verdict->rivals);
        suspects_add_congestion(open->incident, robust->scene.view, cause_tasks(map, verdict->cause));
    } else if (open->turns == 0 && open->incident->layer == LAYER_FABRIC) {
        suspects_describe(open->incident, map, verdict->cause, &verdict->rivals);
    }
    for (uint32_t i = 0; i < verdict->rivals.count; i++)
        add_claim(robust, index, (struct claim){.cause = cause_name_of(map, verdict->rivals.items[i])});
}

/* There is one such incident at a time, since nothing tells two of them apart. */
static void take_unplaced(struct robust *robust, const struct signal *signal, struct incident_log *log)
{
    const struct localiser *localiser = &robust->localiser;
    struct index_span tasks = {localiser->unplaced.items, localiser->unplaced.count};
    uint64_t site = UNPLACED_SITE - (signal->family == FAMILY_DELAY);
    if (tasks.count == 0 || index_map_get(&robust->case_by_site, site) != LOOKUP_NONE ||
        !has_waited(robust, site))
        return;
    struct claim claim = {.signal = signal, .finding = localiser->unplaced_finding};
    for (uint32_t i = 0; i < tasks.count; i++)
        index_list_add(&claim.unplaced, tasks.items[i]);
    uint32_t index = open_new_case(robust, site);
    struct incident *incident = robust->cases[index].incident =
        raise_incident(&claim, LAYER_FABRIC, tasks.count, log);
    suspects_describe_unplaced(incident, &robust->scene.map, tasks);
    suspects_add_congestion(incident, robust->scene.view, tasks);
    add_claim(robust, index, claim);
}

/* A task that has just turned bad may only have moved to another path. */
static void ask_for_traces(struct robust *robust, const struct signal *signal, struct incident_log *log)
{
    const struct turn_view *view = robust->scene.view;
    LOOKUP_GROW(robust->retraced, robust->retraced_capacity, view->task_count);
    for (uint32_t i = 0; i < signal->suspicious.count && log->retrace.count < RETRACES_PER_TURN; i++) {
        uint32_t task = signal->suspicious.items[i];
        uint32_t *last = &robust->retraced[task];
        struct finding finding;
        if (!view->tasks[task].crosses ||
            (*last != 0 && (uint32_t)view->step - *last < RETRACE_PAUSE_TURNS) ||
            !signal->shows_fault(signal, (struct index_span){&task, 1}, &finding))
            continue;
        *last = (uint32_t)view->step;
        flow_list_add(&log->retrace, view->tasks[task].flow);
    }
}

/* Upstream's lines for an open incident on an access link. */
static void repeat_alarm(const struct open_case *open, uint32_t device, const struct turn_view *view,
                         struct incident_log *log)
{
    const struct evidence *evidence = &open->incident->evidence;
    struct link_alarm alarm = {.kind = ALARM_LOSS,
                               .device = device,
                               .latency_us = view->links[device].latency_us,
                               .pass_rate = view->links[device].pass_rate};
    if (open->incident->kind != INCIDENT_LATENCY) {
        /* One turn's few probes often miss a small loss. */
        if (!(alarm.pass_rate < view->settings.thresholds.pass_rate))
            alarm.pass_rate = 1 - evidence->loss_rate;
        incident_log_alarm(log, alarm);
        return;
    }
    alarm.kind = ALARM_LATENCY;
    if (isnan(alarm.latency_us))
        alarm.latency_us = evidence->baseline_us / 2 + evidence->delay_us;
    alarm.temporal_threshold_us = evidence->baseline_us / 2 + open->claims[0].finding.threshold;
    alarm.spatial_threshold_us = alarm.temporal_threshold_us;
    alarm.streak = alarm.spatial_streak = open->turns + 1;
    incident_log_alarm(log, alarm);
    alarm.kind = ALARM_CANDIDATE;
    incident_log_alarm(log, alarm);
}

static void repeat_alarms(const struct robust *robust, struct incident_log *log)
{
    for (uint32_t i = 0; i < robust->case_count; i++) {
        const struct incident *incident = robust->cases[i].incident;
        for (uint32_t k = 0; incident->layer == LAYER_L1 && k < incident->suspect_count; k++) {
            if (incident->suspects[k].device != TOPO_NONE)
                repeat_alarm(&robust->cases[i], incident->suspects[k].device, robust->scene.view, log);
        }
    }
}

static void add_turn(void *state, const struct turn_view *view, struct incident_log *log)
{
    struct robust *robust = state;
    if (robust->scene.map.view == NULL || robust->path_revision != view->path_revision) {
        cause_map_build(&robust->scene.map, view);
        peers_choose(&robust->scene.peers, &robust->scene.map);
        robust->path_revision = view->path_revision;
    }
    stake_all(robust);
    loss_add_turn(robust->loss);
    delay_add_turn(robust->delay);
    follow_cases(robust, log);
    for (const struct signal *signal = robust->signals; signal < robust->signals + SIGNALS; signal++) {
        localise(&robust->localiser, &robust->scene, signal);
        for (uint32_t i = 0; i < robust->localiser.verdict_count; i++)
            take_verdict(robust, signal, &robust->localiser.verdicts[i], log);
        take_unplaced(robust, signal, log);
        if (!signal->against_peers && signal->window < 10)
            ask_for_traces(robust, signal, log);
    }
    index_map_free(&robust->waited);
    robust->waited = robust->waiting;
    robust->waiting = (struct index_map){0};
    repeat_alarms(robust, log);
}

const struct detector detect_robust = {create, add_turn, destroy};
