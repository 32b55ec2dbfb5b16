/* Keeps the table of tasks, and takes each turn through the solver and the detectors. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kit_text.h"
#include "rails.h"
#include "tuning.h"
#include "turn_view.h"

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
    uint64_t built_revision; /* of the network */
    struct rails rails;
    bool rails_outdated;
    struct absence *absences;
    struct link_history *rfc_histories;
    struct diagnosis *diagnosis;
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
    analysis->absences = absences_create(view);
    analysis->rfc_histories = settings->detector == DETECTOR_RFC ? rfc_detector_create(view) : NULL;
    analysis->diagnosis = diagnosis_create(view, &analysis->log);
    return analysis;
}

void analysis_destroy(struct analysis *analysis)
{
    if (analysis == NULL)
        return;
    diagnosis_destroy(analysis->diagnosis);
    free(analysis->rfc_histories);
    free(analysis->absences);
    rails_free(&analysis->rails);
    moves_free(&analysis->view.moves);
    parts_free(&analysis->view.parts);
    network_free(&analysis->view.net);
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

bool analysis_set_path(struct analysis *analysis, struct flow flow, enum path_direction direction,
                       const char *const *hops, size_t hop_count)
{
    struct turn_view *view = &analysis->view;
    if (flow.from >= view->topo->device_count || flow.to >= view->topo->device_count)
        return false;
    const char *old[PATH_MAX_HOPS];
    const char *merged[PATH_MAX_HOPS];
    const struct path *known = path_set_find(view->paths, flow, direction);
    size_t old_count = known != NULL ? path_set_texts(view->paths, known, old) : 0;
    size_t count = hop_count < PATH_MAX_HOPS ? hop_count : PATH_MAX_HOPS;
    bool heard = false;
    for (size_t i = 0; i < count; i++) {
        merged[i] = hops[i] != NULL && topo_address_is_valid(hops[i]) ? hops[i] : "";
        heard |= merged[i][0] != '\0';
    }
    const char *end = view->topo->devices[direction == PATH_REQUEST ? flow.to : flow.from].ip;
    if (heard && old_count > 0 && path_merge(old, old_count, end, merged, &count)) {
        uint32_t task = index_map_get(&analysis->by_flow, flow_key(flow));
        moves_note(&view->moves, known, view->step);
        if (task != LOOKUP_NONE)
            view->tasks[task].rerouted |= !view->moves.restless;
    }
    if (!heard || !path_set_put(view->paths, flow, direction, merged, count))
        return false;
    view->path_revision++;
    path_set_put(analysis->traced, flow, direction, merged, count);
    return true;
}

void view_ask_for_trace(struct turn_view *view, uint32_t index, struct incident_log *log)
{
    struct task *task = &view->tasks[index];
    if (!task->crosses || log->retrace.count >= RETRACES_PER_TURN ||
        (task->traced_step != 0 && view->step < task->traced_step + RETRACE_PAUSE_TURNS))
        return;
    task->traced_step = view->step;
    flow_list_add(&log->retrace, task->flow);
}

void analysis_list_sentinels(const struct analysis *analysis, struct flow_list *flows)
{
    const struct turn_view *view = &analysis->view;
    const struct parts *parts = &view->parts;
    bool *chosen = mon_calloc(view->task_count, sizeof(*chosen));
    for (uint32_t link = 1; link < view->net.link_limit; link++) {
        bool watched = parts_crossings(parts, link) == 0;
        for (uint32_t i = parts->first_task[link]; !watched && i < parts->first_task[link + 1]; i++)
            watched = chosen[parts->tasks[i]];
        if (watched)
            continue;
        uint32_t task = parts->tasks[parts->first_task[link] + link % parts_crossings(parts, link)];
        chosen[task] = true;
        flow_list_add(flows, view->tasks[task].flow);
    }
    free(chosen);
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
        view->tasks[index] = (struct task){.flow = flow, .l2_index = TOPO_NONE, .first_step = view->step};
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

static void follow_firewall(struct task *task, const char *reason)
{
    static const char *const reasons[] = {REASON_PEER_FIREWALL, REASON_OWN_FIREWALL};
    task->firewall_turns =
        (uint8_t)(task->now.received > 0 || task->firewall_turns == 0 ? 0 : task->firewall_turns - 1);
    for (size_t i = 0; reason != NULL && i < MON_COUNT(reasons); i++) {
        if (strcmp(reason, reasons[i]) == 0) {
            task->firewall = reasons[i];
            task->firewall_turns = FIREWALL_TURNS;
        }
    }
    if (task->firewall_turns == 0)
        task->firewall = NULL;
    else
        task->now = reduce_unmeasured();
}

static bool is_stall(const char *reason)
{
    return reason != NULL &&
           (strcmp(reason, REASON_AGENT_STALLED) == 0 || strcmp(reason, REASON_PEER_STALLED) == 0);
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
        analysis->rails_outdated |= task->now.received > 0 && !task->answered;
        task->answered |= task->now.received > 0;
        follow_firewall(task, input->samples[i].reason);
        task->stalled_turns = (uint8_t)(task->stalled_turns << 1 | is_stall(input->samples[i].reason));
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
        task->firewall = task->planned ? task->firewall : NULL;
        if (!task->planned)
            task->now = reduce_unmeasured();
        else if (task->crosses && task->l2_index == TOPO_NONE)
            task->l2_index = analysis->l2_indices++;
    }
    if (view->step > 1) {
        path_set_forget_moved(view->paths, view->topo, analysis->topo_revision);
        moves_forget_moved(&view->moves, view->topo, analysis->topo_revision);
    }
    analysis->topo_revision = view->topo->revision;
    view->plan_revision++;
    view->path_revision++;
}

static void build_network(struct analysis *analysis)
{
    struct turn_view *view = &analysis->view;
    struct flow *flows = mon_calloc(view->task_count, sizeof(*flows));
    for (uint32_t t = 0; t < view->task_count; t++)
        flows[t] = view->tasks[t].planned ? view->tasks[t].flow : (struct flow){0};
    parts_free(&view->parts);
    network_free(&view->net);
    network_build(&view->net, view->topo, view->paths, view->moves.former, view->moves.count);
    parts_build(&view->parts, &view->net, flows, view->task_count);
    analysis->built_revision = view->path_revision;
    analysis->rails_outdated = true;
    free(flows);
}

/* A task between rails that were never joined has no route to lose. */
static void leave_out_unjoined(struct analysis *analysis)
{
    struct turn_view *view = &analysis->view;
    const struct topo_device *devices = view->topo->devices;
    struct rails *rails = &analysis->rails;
    if (analysis->rails_outdated && !view->settings.l1_only) {
        rails_free(rails);
        rails_begin(rails, &view->net);
        for (uint32_t t = 0; t < view->task_count; t++) {
            if (view->tasks[t].answered)
                lookup_join(rails->groups, devices[view->tasks[t].flow.from].domain,
                            devices[view->tasks[t].flow.to].domain);
        }
        rails_settle(rails, view->topo);
    }
    analysis->rails_outdated = false;
    if (rails->count == 0)
        return;
    for (uint32_t t = 0; t < view->task_count; t++) {
        if (rails_are_apart(rails, devices[view->tasks[t].flow.from].domain,
                            devices[view->tasks[t].flow.to].domain))
            view->tasks[t].now = reduce_unmeasured();
    }
    struct incident draft = {.kind = INCIDENT_CONFIG,
                             .layer = LAYER_CLUSTER,
                             .evidence = {.loss_rate = NAN, .delay_us = NAN, .baseline_us = NAN}};
    incident_set_cause(&draft, "the %u rails are not joined: no probe or trace has passed between them",
                       rails->count);
    incident_log_notice(&analysis->log, &draft, 0);
    analysis->result.standing.not_seen.separate_rails = rails->count;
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
            view->links[d].answers = view->devices[d].measured > view->devices[d].all_lost;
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
        if (view->devices[d].loaded_turns > 0)
            view->devices[d].loaded_turns--;
    }
    for (uint32_t i = 0; i < input->congestion_count; i++) {
        const struct congestion *row = &input->congestion[i];
        for (size_t kind = 0; kind < COUNTER_KINDS && row->device < view->topo->device_count; kind++) {
            view->devices[row->device].congestion[kind] +=
                row->increase[kind] < UINT32_MAX ? row->increase[kind] : UINT32_MAX;
            if (row->increase[kind] > 0)
                view->devices[row->device].loaded_turns = LOADED_TURNS;
        }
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
    struct standing *standing = &result->standing;
    for (uint32_t i = 0; i < result->open_count; i++)
        standing->faults += result->open[i]->kind != INCIDENT_UNMEASURED;
    standing->devices = view->topo->device_count;
    standing->measured_devices = result->measured_device_count;
    standing->min_coverage = view->settings.min_coverage;
    if (view->settings.scope_in_doubt)
        standing->objection = "the configuration repeats a key of its scope, so devices may be missing";
    standing->not_seen.loss_hidden_by_retries = view->settings.loss_hidden_by_retries;
    standing->not_seen.fabric = result->l2_count == 0 && view->topo->domain_count > 1;
    standing->not_seen.unmeasured_tasks = result->task_count - result->measured_task_count;
    uint32_t stalled = 0;
    for (uint32_t t = 0; t < view->task_count; t++) {
        const struct task *task = &view->tasks[t];
        standing->not_seen.window_tasks += task->planned && task->maintenance;
        stalled += task->planned && __builtin_popcount(task->stalled_turns) >= STALLED_TURNS;
    }
    if (stalled > 0)
        standing_add_doubt(standing, "%u paths keep losing probes while an agent is held up", stalled);
}

const struct assessment *analysis_step(struct analysis *analysis, const struct turn *input)
{
    struct turn_view *view = &analysis->view;
    struct assessment *result = &analysis->result;
    struct incident_log *log = &analysis->log;
    *result = (struct assessment){.turn = input->turn, .time_s = input->time_s, .links = view->links};
    view->step++;
    view->time_s = input->time_s;
    log->standing = &result->standing;
    incident_log_begin_turn(log, input->turn, input->time_s);
    take_samples(analysis, input);
    follow_plan(analysis);
    if (view->net.topo == NULL || analysis->built_revision != view->path_revision)
        build_network(analysis);
    leave_out_unjoined(analysis);
    count_signs_of_life(view);
    count_coverage(view, result);
    take_congestion(view, input);
    maintenance_apply(view, input->time_s, &analysis->maintenance_signature);
    link_values_solve(&analysis->link_values, view);
    subtract_access_links(analysis);

    absences_add_turn(analysis->absences, view, log);
    if (analysis->rfc_histories != NULL)
        rfc_detector_add_turn(analysis->rfc_histories, view, log);
    moves_add_turn(&view->moves, view, log);
    diagnosis_add_turn(analysis->diagnosis);
    incident_log_end_turn(log, view->settings.thresholds.clear_turns);
    for (uint32_t t = 0; t < view->task_count; t++)
        view->tasks[t].rerouted = false;

    result->alarms = log->alarms;
    result->alarm_count = log->alarm_count;
    result->events = (const struct incident *const *)log->events.items;
    result->event_count = log->events.count;
    result->open = (const struct incident *const *)log->open.items;
    result->open_count = log->open.count;
    result->notices = (const struct incident *const *)log->notice_events.items;
    result->notice_count = log->notice_events.count;
    result->retrace = log->retrace.items;
    result->retrace_count = log->retrace.count;
    path_set_destroy(analysis->traced_before);
    result->traced = analysis->traced_before = analysis->traced;
    analysis->traced = path_set_create();
    result->paths = view->paths;
    take_stock(view, result);
    return result;
}
