/* Keeps the table of tasks, and takes each turn through the solver and the detectors. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "detector.h"
#include "kit_text.h"

/* An hour: anything longer is no round trip. */
#define LONGEST_ROUND_TRIP_US 3.6e9

struct analysis {
    struct turn_view view;
    struct maintenance_window *windows;
    uint64_t maintenance_signature;
    uint32_t topo_revision;
    struct index_map by_flow;
    struct path_set *traced; /* since the last turn */
    struct path_set *traced_before;
    uint32_t task_capacity;
    struct link_values link_values;
    struct l2_result *l2;
    uint32_t l2_capacity;
    uint32_t l2_indices;
    const struct detector *detectors[2];
    void *detector_states[2];
    struct incident_log log;
    struct assessment result;
};

struct analysis *analysis_create(const struct topology *topo, const struct analysis_settings *settings)
{
    struct analysis *analysis = mon_calloc(1, sizeof(*analysis));
    struct turn_view *view = &analysis->view;
    analysis->windows = mon_calloc(settings->window_count, sizeof(*analysis->windows));
    for (uint32_t i = 0; i < settings->window_count; i++) {
        analysis->windows[i] = settings->windows[i];
        kit_make_printable(analysis->windows[i].target); /* as the names that it is compared with are */
    }
    view->topo = topo;
    view->settings = *settings;
    view->settings.windows = analysis->windows;
    view->paths = path_set_create();
    analysis->traced = path_set_create();
    view->devices = mon_calloc(topo->device_count, sizeof(*view->devices));
    view->links = mon_calloc(topo->device_count, sizeof(*view->links));
    analysis->detectors[0] = &detect_unmeasured;
    analysis->detectors[1] = settings->detector == DETECTOR_RFC ? &detect_rfc : &detect_robust;
    for (size_t i = 0; i < MON_COUNT(analysis->detectors); i++)
        analysis->detector_states[i] = analysis->detectors[i]->create(view);
    return analysis;
}

void analysis_destroy(struct analysis *analysis)
{
    if (analysis == NULL)
        return;
    for (size_t i = 0; i < MON_COUNT(analysis->detectors); i++)
        analysis->detectors[i]->destroy(analysis->detector_states[i]);
    incident_log_free(&analysis->log);
    link_values_free(&analysis->link_values);
    index_map_free(&analysis->by_flow);
    path_set_destroy(analysis->view.paths);
    path_set_destroy(analysis->traced);
    path_set_destroy(analysis->traced_before);
    free(analysis->view.tasks);
    free(analysis->view.devices);
    free(analysis->view.links);
    free(analysis->windows);
    free(analysis->l2);
    free(analysis);
}

static bool is_heard(const char *hop)
{
    return hop != NULL && topo_address_is_valid(hop);
}

/* Whether @hops is the known path again, perhaps with hops missing, as when a link on it has died. */
static bool adds_nothing(const struct path_set *paths, const struct path *known, const char *const *hops,
                         size_t hop_count)
{
    for (size_t i = 0; i < hop_count && i < PATH_MAX_HOPS; i++) {
        if (is_heard(hops[i]) &&
            (i >= known->hop_count || strcmp(hops[i], path_set_hop_text(paths, known->hops[i])) != 0))
            return false;
    }
    return true;
}

static bool contradicts(const struct path_set *paths, const struct path *known, const char *const *hops,
                        size_t hop_count)
{
    for (size_t i = 0; i < hop_count && i < known->hop_count; i++) {
        if (is_heard(hops[i]) && known->hops[i] != PATH_SILENT &&
            strcmp(hops[i], path_set_hop_text(paths, known->hops[i])) != 0)
            return true;
    }
    return false;
}

bool analysis_set_path(struct analysis *analysis, struct flow flow, enum path_direction direction,
                       const char *const *hops, size_t hop_count)
{
    struct turn_view *view = &analysis->view;
    const struct path unknown = {0};
    const struct path *known = path_set_find(view->paths, flow, direction);
    known = known != NULL ? known : &unknown;
    if (flow.from >= view->topo->device_count || flow.to >= view->topo->device_count ||
        adds_nothing(view->paths, known, hops, hop_count))
        return false;
    uint32_t task = index_map_get(&analysis->by_flow, flow_key(flow));
    if (task != LOOKUP_NONE && contradicts(view->paths, known, hops, hop_count))
        view->tasks[task].rerouted = true;
    view->path_revision++;
    path_set_put(analysis->traced, flow, direction, hops, hop_count);
    return path_set_put(view->paths, flow, direction, hops, hop_count);
}

static struct task *find_task(struct analysis *analysis, struct flow flow, uint32_t likely)
{
    struct turn_view *view = &analysis->view;
    if (likely < view->task_count && flow_key(view->tasks[likely].flow) == flow_key(flow))
        return &view->tasks[likely];
    uint32_t index = index_map_get(&analysis->by_flow, flow_key(flow));
    if (index == LOOKUP_NONE) {
        index = view->task_count++;
        LOOKUP_GROW(view->tasks, analysis->task_capacity, view->task_count);
        index_map_put(&analysis->by_flow, flow_key(flow), index);
        view->tasks[index] = (struct task){.flow = flow, .l2_index = TOPO_NONE};
    }
    return &view->tasks[index];
}

static double checked_time(const struct summary *summary, double time_us)
{
    return summary->received > 0 && time_us >= 0 && time_us < LONGEST_ROUND_TRIP_US ? time_us : NAN;
}

static struct summary checked(const struct summary *given)
{
    if (!reduce_is_valid(given))
        return reduce_unmeasured();
    return (struct summary){given->sent,
                            given->received,
                            checked_time(given, given->p50_us),
                            checked_time(given, given->p90_us),
                            checked_time(given, given->p99_us),
                            checked_time(given, given->mean_us)};
}

static bool has_domain(const struct topology *topo, uint32_t device)
{
    return device < topo->device_count && topo->devices[device].domain != TOPO_NONE;
}

static void take_samples(struct analysis *analysis, const struct turn *input)
{
    struct turn_view *view = &analysis->view;
    for (uint32_t d = 0; d < view->topo->device_count; d++) {
        struct device_state *device = &view->devices[d];
        device->measured_starts = device->answered = device->failed_starts = device->measured =
            device->all_lost = 0;
        view->links[d].latency_us = view->links[d].pass_rate = NAN;
    }
    for (uint32_t i = 0; i < input->sample_count; i++) {
        struct flow flow = input->samples[i].flow;
        if (flow.from == flow.to || !has_domain(view->topo, flow.from) || !has_domain(view->topo, flow.to))
            continue;
        struct task *task = find_task(analysis, flow, i);
        /* Of two samples for one task, the first that was measured counts. */
        if (task->step != view->step || task->now.sent == 0)
            task->now = checked(&input->samples[i].summary);
        task->step = view->step;
        view->devices[flow.from].starts_tasks = true;
        view->devices[flow.from].measured_starts += task->now.sent > 0;
    }
}

static void follow_plan(struct analysis *analysis)
{
    struct turn_view *view = &analysis->view;
    const struct topo_device *devices = view->topo->devices;
    bool changed = analysis->topo_revision != view->topo->revision;
    for (uint32_t t = 0; t < view->task_count && !changed; t++)
        changed = view->tasks[t].planned != (view->tasks[t].step == view->step);
    if (!changed)
        return;
    for (uint32_t t = 0; t < view->task_count; t++) {
        struct task *task = &view->tasks[t];
        task->planned = task->step == view->step;
        task->crosses = devices[task->flow.from].domain != devices[task->flow.to].domain;
        if (!task->planned)
            task->now = reduce_unmeasured();
        else if (task->crosses && task->l2_index == TOPO_NONE)
            task->l2_index = analysis->l2_indices++;
    }
    analysis->topo_revision = view->topo->revision;
    view->plan_revision++;
    view->path_revision++;
}

static bool is_silent(const struct device_state *device)
{
    return device->starts_tasks && device->measured_starts == 0;
}

/* In a ring a device has one task, which it loses with its neighbour's host. It is still there if it answers.
 */
static bool is_missing(const struct device_state *device)
{
    return is_silent(device) && (device->answered == 0 || device->failed_starts > 0);
}

static void count_signs_of_life(struct turn_view *view)
{
    const struct topo_device *devices = view->topo->devices;
    for (uint32_t t = 0; t < view->task_count; t++) {
        const struct task *task = &view->tasks[t];
        struct flow flow = task->flow;
        view->devices[flow.to].answered += task->now.received > 0;
        if (task->now.sent == 0)
            view->devices[flow.from].failed_starts +=
                !is_silent(&view->devices[flow.to]) || devices[flow.from].host == devices[flow.to].host;
    }
}

static void count_coverage(struct turn_view *view, struct assessment *result)
{
    const struct topology *topo = view->topo;
    for (uint32_t t = 0; t < view->task_count; t++) {
        struct task *task = &view->tasks[t];
        struct device_state *from = &view->devices[task->flow.from];
        struct device_state *to = &view->devices[task->flow.to];
        /* An agent that has stopped measuring has stopped answering too, through no fault of the network. */
        if (task->now.received < task->now.sent && is_silent(to))
            task->now = reduce_unmeasured();
        bool measured = task->now.sent > 0;
        bool all_lost = measured && task->now.received == 0;
        result->task_count += task->planned;
        result->measured_task_count += measured;
        from->measured += measured;
        to->measured += measured;
        from->all_lost += all_lost;
        to->all_lost += all_lost;
    }
    for (const struct topo_host *host = topo->hosts; host < topo->hosts + topo->host_count; host++) {
        uint32_t missing = 0;
        for (uint32_t d = host->first_device; d < host->first_device + host->device_count; d++) {
            view->links[d].measured = view->devices[d].measured > 0;
            view->links[d].missing = topo->devices[d].domain == TOPO_NONE || is_missing(&view->devices[d]);
            result->measured_device_count += view->links[d].measured && !view->links[d].missing;
            missing += view->links[d].missing;
        }
        result->missing_device_count += missing;
        result->missing_host_count += missing > 0 && missing == host->device_count;
    }
}

static void take_congestion(struct turn_view *view, const struct turn *input)
{
    for (uint32_t d = 0; d < view->topo->device_count; d++) {
        for (size_t kind = 0; kind < COUNTER_KINDS; kind++) {
            uint64_t *recent = &view->devices[d].congestion[kind];
            *recent -= *recent / 8 + (*recent > 0);
        }
    }
    for (uint32_t i = 0; i < input->congestion_count; i++) {
        const struct congestion *row = &input->congestion[i];
        for (size_t kind = 0; kind < COUNTER_KINDS && row->device < view->topo->device_count; kind++)
            view->devices[row->device].congestion[kind] +=
                row->increase[kind] < UINT32_MAX ? row->increase[kind] : UINT32_MAX;
    }
}

static void subtract_access_links(struct analysis *analysis)
{
    const struct turn_view *view = &analysis->view;
    LOOKUP_GROW(analysis->l2, analysis->l2_capacity, analysis->l2_indices);
    for (const struct task *task = view->tasks; task != NULL && task < view->tasks + view->task_count;
         task++) {
        if (!task->planned || !task->crosses)
            continue;
        analysis->l2[analysis->result.l2_count++] =
            (struct l2_result){task->flow, task->l2_index,
                               task->now.p99_us - view->links[task->flow.from].latency_us -
                                   view->links[task->flow.to].latency_us,
                               task->now.sent > 0 ? (double)task->now.received / task->now.sent : NAN};
    }
    analysis->result.l2 = analysis->l2;
}

static void take_stock(struct turn_view *view, struct assessment *result)
{
    enum {
        RECENT_TURNS = 0x3ff,
        LOSSY_TURNS = 4,
        TELLING_LOSSES = 10,
        MOST_TURNS = 128
    };
    struct standing *standing = &result->standing;
    const struct topo_device *devices = view->topo->devices;
    uint32_t least_probes = UINT32_MAX;
    for (uint32_t i = 0; i < result->open_count; i++)
        standing->faults += result->open[i]->kind != INCIDENT_UNMEASURED;
    standing->devices = view->topo->device_count;
    standing->measured_devices = result->measured_device_count;
    standing->min_coverage = view->settings.min_coverage;
    if (view->settings.scope_in_doubt)
        standing->objection = "the configuration repeats a key of its scope, so devices may be missing";
    standing->not_seen.loss_hidden_by_retries = view->settings.loss_hidden_by_retries;
    standing->not_seen.fabric = result->l2_count == 0 && view->topo->domain_count > 1;
    for (uint32_t t = 0; t < view->task_count; t++) {
        struct task *task = &view->tasks[t];
        task->lossy_turns = (task->lossy_turns << 1 | (task->now.received < task->now.sent)) & RECENT_TURNS;
        standing->not_seen.window_tasks += task->planned && task->maintenance;
        uint32_t probes = task->now.sent * view->devices[task->flow.from].measured;
        least_probes = probes > 0 && probes < least_probes ? probes : least_probes;
        if (standing->faults == 0 && __builtin_popcount(task->lossy_turns) >= LOSSY_TURNS)
            standing_add_doubt(standing, "%s loss from %s to %s",
                               task->maintenance ? "under a window," : "unexplained",
                               devices[task->flow.from].ip, devices[task->flow.to].ip);
    }
    if (least_probes != UINT32_MAX)
        standing->not_seen.least_loss =
            fmax(view->settings.thresholds.loss,
                 fmin(1, TELLING_LOSSES / (least_probes * fmin((double)view->step, MOST_TURNS))));
}

const struct assessment *analysis_step(struct analysis *analysis, const struct turn *input)
{
    struct turn_view *view = &analysis->view;
    struct assessment *result = &analysis->result;
    struct incident_log *log = &analysis->log;
    *result = (struct assessment){.turn = input->turn, .time_s = input->time_s, .links = view->links};
    view->step++;
    take_samples(analysis, input);
    follow_plan(analysis);
    count_signs_of_life(view);
    count_coverage(view, result);
    take_congestion(view, input);
    maintenance_apply(view, input->time_s, &analysis->maintenance_signature);
    link_values_solve(&analysis->link_values, view);
    subtract_access_links(analysis);

    incident_log_begin_turn(log, input->turn, input->time_s);
    for (size_t i = 0; i < MON_COUNT(analysis->detectors); i++)
        analysis->detectors[i]->add_turn(analysis->detector_states[i], view, log);
    incident_log_end_turn(log);
    for (uint32_t t = 0; t < view->task_count; t++)
        view->tasks[t].rerouted = false;

    result->alarms = log->alarms;
    result->alarm_count = log->alarm_count;
    result->events = (const struct incident *const *)log->events.items;
    result->event_count = log->events.count;
    result->open = (const struct incident *const *)log->open.items;
    result->open_count = log->open.count;
    result->retrace = log->retrace.items;
    result->retrace_count = log->retrace.count;
    path_set_destroy(analysis->traced_before);
    result->traced = analysis->traced_before = analysis->traced;
    analysis->traced = path_set_create();
    result->paths = view->paths;
    take_stock(view, result);
    return result;
}
