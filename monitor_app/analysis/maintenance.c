/* Marks the devices and tasks that maintenance windows cover. */
#include <string.h>

#include "turn_view.h"

#define DAY_S 86400.0
/* Short of a year, so that a wrong year is noticed. */
#define DISTANT_DAYS 300

static bool is_open(const struct maintenance_window *window, double time_s)
{
    return time_s >= window->start_s && time_s < window->end_s;
}

static bool is_target(const struct name_table *targets, const char *name)
{
    return name_table_find(targets, name) != LOOKUP_NONE;
}

static bool path_meets_target(const struct turn_view *view, struct flow flow,
                              const struct name_table *targets)
{
    for (enum path_direction direction = PATH_REQUEST; direction <= PATH_REPLY; direction++) {
        const struct path *path = path_set_find(view->paths, flow, direction);
        for (uint32_t i = 0; path != NULL && i < path->hop_count; i++) {
            if (is_target(targets, path_set_hop_text(view->paths, path->hops[i])))
                return true;
        }
    }
    return false;
}

static void mark(struct turn_view *view, const struct name_table *targets)
{
    const struct topology *topo = view->topo;
    bool everything = is_target(targets, "");
    for (uint32_t d = 0; d < topo->device_count; d++) {
        const struct topo_device *device = &topo->devices[d];
        view->devices[d].maintenance =
            everything || is_target(targets, device->ip) || is_target(targets, device->tor) ||
            is_target(targets, device->switch_name) || is_target(targets, topo->hosts[device->host].address);
    }
    for (uint32_t t = 0; t < view->task_count; t++) {
        struct task *task = &view->tasks[t];
        task->maintenance = view->devices[task->flow.from].maintenance ||
                            view->devices[task->flow.to].maintenance ||
                            (targets->count > 0 && path_meets_target(view, task->flow, targets));
    }
}

static void add_known_names(const struct turn_view *view, struct name_table *names)
{
    const struct topology *topo = view->topo;
    name_table_add(names, "");
    for (uint32_t d = 0; d < topo->device_count; d++) {
        name_table_add(names, topo->devices[d].ip);
        name_table_add(names, topo->devices[d].tor);
        name_table_add(names, topo->devices[d].switch_name);
        name_table_add(names, topo->hosts[topo->devices[d].host].address);
    }
}

/* At the start, so that a misspelt target can be corrected before its window opens. */
static void warn_of_unknown_targets(const struct turn_view *view, double time_s)
{
    struct name_table names = {0};
    add_known_names(view, &names);
    for (uint32_t i = 0; i < view->settings.window_count; i++) {
        const struct maintenance_window *window = &view->settings.windows[i];
        if (time_s < window->end_s && !is_target(&names, window->target) &&
            path_set_find_hop(view->paths, window->target) == UINT32_MAX)
            mon_log_warning(
                "probe.maintenance[%u].target: \"%s\" matches no host, device, ToR or traced hop so far, "
                "so the window silences nothing; compare it with probe_topo_lldp.json and paths.tsv",
                i, window->target);
    }
    name_table_free(&names);
}

static void warn_of_distant_windows(const struct analysis_settings *settings, double time_s)
{
    for (uint32_t i = 0; i < settings->window_count; i++) {
        double past_days = (time_s - settings->windows[i].end_s) / DAY_S;
        double ahead_days = (settings->windows[i].start_s - time_s) / DAY_S;
        if (past_days > DISTANT_DAYS || ahead_days > DISTANT_DAYS)
            mon_log_warning("probe.maintenance[%u] %s %.0f days %s the first turn, so it covers nothing now; "
                            "check its times, or remove it",
                            i, past_days > 0 ? "ended" : "starts", past_days > 0 ? past_days : ahead_days,
                            past_days > 0 ? "before" : "after");
    }
}

bool maintenance_covers(const struct turn_view *view, const struct incident *incident)
{
    for (uint32_t w = 0; w < view->settings.window_count; w++) {
        const char *target = view->settings.windows[w].target;
        for (uint32_t i = 0; is_open(&view->settings.windows[w], view->time_s) && i < incident->suspect_count;
             i++) {
            const struct suspect *suspect = &incident->suspects[i];
            if (target[0] == '\0' || strcmp(target, suspect->from) == 0 || strcmp(target, suspect->to) == 0 ||
                strcmp(target, suspect->switch_name) == 0)
                return true;
        }
    }
    return false;
}

void maintenance_apply(struct turn_view *view, double time_s, uint64_t *signature)
{
    const struct analysis_settings *settings = &view->settings;
    uint64_t now = 0;
    if (view->step == 1 && settings->window_count > 0) {
        warn_of_unknown_targets(view, time_s);
        warn_of_distant_windows(settings, time_s);
    }
    for (uint32_t i = 0; i < settings->window_count; i++) {
        if (is_open(&settings->windows[i], time_s))
            now += kit_scatter(view->path_revision * ANALYSIS_MAX_WINDOWS + i);
    }
    if (now == *signature)
        return;
    *signature = now;
    struct name_table targets = {0};
    for (uint32_t i = 0; i < settings->window_count; i++) {
        if (is_open(&settings->windows[i], time_s))
            name_table_add(&targets, settings->windows[i].target);
    }
    mark(view, &targets);
    name_table_free(&targets);
}
