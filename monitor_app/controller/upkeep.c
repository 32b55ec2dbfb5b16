#include "upkeep.h"

#include <stdlib.h>
#include <string.h>

#include "inventory.h"
#include "lookup.h"
#include "tracer.h"

enum {
    CANDIDATES_WAIT_MS = 300000,
    FIRST_PATHS_WAIT_MS = 10000, /* the rest are traced while probing */
    REPLAN_INTERVAL_MS = 30000,
    SENTINEL_INTERVAL_MS = 40000, /* so that a link that goes is raised within two minutes */
};

struct upkeep {
    struct cluster *cluster;
    struct plan_options options;
    struct path_set *paths;
    struct inventory *inventory;
    struct tracer *tracer;
    struct analysis *analysis;
    struct plan *plan;
    struct index_map tasks; /* by flow_key() */

    bool outdated; /* the plan was made without paths that are known now */
    uint64_t replan_due_ms;
    uint64_t openings;
    uint64_t swept_ms;
    double sweep_credit;
    uint32_t sweep_position;
    uint64_t sentinels_ms;
    bool *cut_off; /* by device, in the last turn */
};

struct plan_traffic upkeep_traffic(const struct config *config)
{
    return (struct plan_traffic){.times = config->pingpong.times,
                                 .payload_len = config->pingpong.payload_len,
                                 .interval_ms = config->pingpong.interval_ms,
                                 .turn_interval_ms = config->pingpong.turn_interval_ms,
                                 .link_gbps = config->budget.link_gbps,
                                 .budget_device_mbps = config->budget.device_mbps,
                                 .budget_cluster_mbps = config->budget.cluster_mbps};
}

static void record(struct upkeep *upkeep, const struct path *path)
{
    const char *hops[PATH_MAX_HOPS];
    if (upkeep->analysis != NULL && path != NULL && path->hop_count != 0)
        analysis_set_path(upkeep->analysis, path->flow, path->direction, hops,
                          path_set_texts(upkeep->paths, path, hops));
}

static void on_path(void *arg, const struct path *path, bool rerouted)
{
    struct upkeep *upkeep = arg;
    bool is_task = index_map_get(&upkeep->tasks, flow_key(path->flow)) != LOOKUP_NONE;
    upkeep->outdated |= rerouted || !is_task;
    if (is_task)
        record(upkeep, path);
}

static void record_tasks(struct upkeep *upkeep)
{
    for (uint32_t i = 0; i < upkeep->plan->tasks.count; i++) {
        record(upkeep, path_set_find(upkeep->paths, upkeep->plan->tasks.items[i], PATH_REQUEST));
        record(upkeep, path_set_find(upkeep->paths, upkeep->plan->tasks.items[i], PATH_REPLY));
    }
}

/* Stored paths may be old, so each new task is traced, whatever is known of it. */
static void install(struct upkeep *upkeep, struct plan *plan)
{
    struct index_map tasks = {0};
    struct flow_list added = {0};
    for (uint32_t i = 0; i < plan->tasks.count; i++) {
        index_map_put(&tasks, flow_key(plan->tasks.items[i]), i);
        if (index_map_get(&upkeep->tasks, flow_key(plan->tasks.items[i])) == LOOKUP_NONE)
            flow_list_add(&added, plan->tasks.items[i]);
    }
    index_map_free(&upkeep->tasks);
    plan_destroy(upkeep->plan);
    upkeep->tasks = tasks;
    upkeep->plan = plan;
    record_tasks(upkeep);
    tracer_add(upkeep->tracer, added.items, added.count, TRACE_AGAIN | TRACE_REPLY);
    flow_list_free(&added);
}

static bool take_inventory(struct upkeep *upkeep)
{
    uint32_t revision = upkeep->cluster->topo->revision;
    bool changed = inventory_apply(upkeep->inventory, true);
    if (changed)
        path_set_forget_moved(upkeep->paths, upkeep->cluster->topo, revision);
    return changed;
}

struct upkeep *upkeep_create(struct cluster *cluster, const struct plan_options *options,
                             struct path_set *paths)
{
    struct upkeep *upkeep = mon_calloc(1, sizeof(*upkeep));
    *upkeep =
        (struct upkeep){cluster, *options, paths, inventory_create(cluster), .openings = cluster->openings};
    upkeep->options.max_tasks_per_device = cluster->limits.maxTargets;
    upkeep->cut_off = mon_calloc(cluster->topo->device_count, sizeof(bool));
    upkeep->tracer = tracer_create(cluster, paths, on_path, upkeep);

    cluster_wait(cluster, inventory_ask(upkeep->inventory, cluster->config->topology.lldp_wait_s * 1000));
    if (take_inventory(upkeep) || path_set_count(paths) == 0)
        tracer_find_candidates(upkeep->tracer, &upkeep->options, mon_monotonic_ms() + CANDIDATES_WAIT_MS);
    upkeep->outdated = false;
    install(upkeep, plan_build(cluster->topo, &upkeep->options, paths, NULL));
    tracer_wait(upkeep->tracer, mon_monotonic_ms() + FIRST_PATHS_WAIT_MS);
    upkeep->sentinels_ms = upkeep->swept_ms = upkeep->replan_due_ms = mon_monotonic_ms();
    return upkeep;
}

void upkeep_destroy(struct upkeep *upkeep)
{
    if (upkeep == NULL)
        return;
    inventory_destroy(upkeep->inventory);
    tracer_destroy(upkeep->tracer);
    index_map_free(&upkeep->tasks);
    plan_destroy(upkeep->plan);
    free(upkeep->cut_off);
    free(upkeep);
}

const struct plan *upkeep_plan(const struct upkeep *upkeep)
{
    return upkeep->plan;
}

void upkeep_report_to(struct upkeep *upkeep, struct analysis *analysis)
{
    upkeep->analysis = analysis;
    record_tasks(upkeep);
}

/* Goes round all tasks once in retrace_interval_s, with a stride that spreads the work over the devices. */
static void sweep(struct upkeep *upkeep, uint64_t now_ms)
{
    static const uint64_t stride = 2147483647; /* a prime above any count of tasks */
    const struct flow_list *tasks = &upkeep->plan->tasks;
    uint32_t interval_s = upkeep->cluster->config->topology.retrace_interval_s;
    struct flow_list due = {0};
    if (interval_s == 0 || tasks->count == 0)
        return;
    upkeep->sweep_credit += (double)(now_ms - upkeep->swept_ms) * tasks->count / (interval_s * 1e3);
    upkeep->swept_ms = now_ms;
    upkeep->sweep_credit = upkeep->sweep_credit < tasks->count ? upkeep->sweep_credit : tasks->count;
    for (uint32_t count = (uint32_t)upkeep->sweep_credit; due.count < count;) {
        upkeep->sweep_position = (uint32_t)((upkeep->sweep_position + stride) % tasks->count);
        flow_list_add(&due, tasks->items[upkeep->sweep_position]);
    }
    upkeep->sweep_credit -= due.count;
    tracer_add(upkeep->tracer, due.items, due.count, TRACE_AGAIN | TRACE_REPLY);
    flow_list_free(&due);
}

/* Less often where a trace takes seconds. */
static void trace_sentinels(struct upkeep *upkeep, uint64_t now_ms)
{
    const struct cluster *cluster = upkeep->cluster;
    struct flow_list flows = {0};
    if (now_ms < upkeep->sentinels_ms + SENTINEL_INTERVAL_MS + 100 * (uint64_t)cluster->limits.traceCostMs ||
        cluster->config->topology.retrace_interval_s == 0)
        return;
    upkeep->sentinels_ms = now_ms;
    analysis_list_sentinels(upkeep->analysis, &flows);
    tracer_add(upkeep->tracer, flows.items, flows.count, TRACE_AGAIN | TRACE_REPLY);
    flow_list_free(&flows);
}

/* A link that returns may have been plugged in elsewhere. */
static void notice_returns(struct upkeep *upkeep, const struct assessment *result)
{
    const struct topology *topo = upkeep->cluster->topo;
    for (uint32_t d = 0; d < topo->device_count; d++) {
        if (upkeep->cut_off[d] && result->links[d].answers)
            inventory_ask_soon(upkeep->inventory, topo->devices[d].host);
        upkeep->cut_off[d] = !result->links[d].answers;
    }
}

/* What could not be traced while a host or device was away. */
static void trace_gaps(struct upkeep *upkeep)
{
    struct flow_list candidates = {0};
    plan_candidates(upkeep->cluster->topo, &upkeep->options, upkeep->paths, 0, &candidates);
    tracer_add(upkeep->tracer, upkeep->plan->tasks.items, upkeep->plan->tasks.count, TRACE_REPLY);
    tracer_add(upkeep->tracer, candidates.items, candidates.count, TRACE_REPLY);
    flow_list_free(&candidates);
}

static bool is_same(const struct plan *a, const struct plan *b)
{
    bool same = a->tasks.count == b->tasks.count && a->l1_count == b->l1_count;
    for (uint32_t i = 0; same && i < a->tasks.count; i++)
        same = flow_key(a->tasks.items[i]) == flow_key(b->tasks.items[i]);
    return same;
}

static bool replan(struct upkeep *upkeep, uint64_t now_ms)
{
    const struct topology *topo = upkeep->cluster->topo;
    struct plan *plan = plan_build(topo, &upkeep->options, upkeep->paths, upkeep->plan);
    struct plan_traffic traffic = upkeep_traffic(upkeep->cluster->config);
    struct plan_bandwidth bandwidth = plan_estimate(topo, plan, &traffic);
    struct mon_error err;
    upkeep->outdated = false;
    upkeep->replan_due_ms = now_ms + REPLAN_INTERVAL_MS;
    bool affordable = plan_check_budget(&bandwidth, &traffic, &err);
    if (!affordable)
        mon_log_warning("the plan in force is kept, because %s", err.text);
    if (!affordable || is_same(plan, upkeep->plan)) {
        plan_destroy(plan);
        return false;
    }
    mon_log_info("the plan has changed, and has %u tasks", plan->tasks.count);
    install(upkeep, plan);
    return true;
}

bool upkeep_after_turn(struct upkeep *upkeep, const struct assessment *result)
{
    uint64_t now_ms = mon_monotonic_ms();
    /* A fabric that is never quiet still gets its new plan, only later. */
    uint64_t settling_ms = tracer_is_idle(upkeep->tracer) ? 0 : 10 * REPLAN_INTERVAL_MS;
    bool due = upkeep->outdated && upkeep->options.kind == PLAN_SPARSE &&
               now_ms >= upkeep->replan_due_ms + settling_ms;
    tracer_add(upkeep->tracer, result->retrace, result->retrace_count,
               TRACE_AGAIN | TRACE_REPLY | TRACE_URGENT);
    sweep(upkeep, now_ms);

    trace_sentinels(upkeep, now_ms);
    notice_returns(upkeep, result);
    bool adopted = take_inventory(upkeep);
    inventory_ask(upkeep->inventory, 0);
    bool replaced = (adopted || due) && replan(upkeep, now_ms);
    if (adopted || upkeep->openings != upkeep->cluster->openings)
        trace_gaps(upkeep);
    upkeep->openings = upkeep->cluster->openings;
    return replaced;
}
