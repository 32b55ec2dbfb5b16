/* Hosts and devices that give no measurements, or whose firewall stops them. */
#include <stdlib.h>

#include <string.h>

#include "mon_text.h"
#include "suspects.h"

enum {
    RAISE_TURNS = 2,
    CLEAR_TURNS = 3,
};

struct absence {
    uint32_t missing_turns;
    uint32_t present_turns;
    struct incident *incident;
};

/* Devices, then hosts, then their firewalls. */
struct absence *absences_create(const struct turn_view *view)
{
    return mon_calloc((size_t)view->topo->device_count + 2 * (size_t)view->topo->host_count,
                      sizeof(struct absence));
}

/* Returns whether an incident is due. */
static bool follow(struct absence *absence, bool missing, struct incident_log *log)
{
    absence->missing_turns = missing ? absence->missing_turns + 1 : 0;
    absence->present_turns = missing ? 0 : absence->present_turns + 1;
    if (absence->incident != NULL && absence->present_turns >= CLEAR_TURNS) {
        incident_log_clear(log, absence->incident);
        absence->incident = NULL;
    }
    return absence->incident == NULL && absence->missing_turns >= RAISE_TURNS;
}

static void follow_host(struct absence *absences, const struct turn_view *view, uint32_t index,
                        struct incident_log *log)
{
    const struct topology *topo = view->topo;
    const struct topo_host *host = &topo->hosts[index];
    struct absence *whole = &absences[topo->device_count + index];
    uint32_t end = host->first_device + host->device_count;
    bool missing = host->device_count > (topo->hosts_known ? 0 : 1);
    bool watched = false;
    for (uint32_t d = host->first_device; d < end; d++) {
        missing = missing && view->links[d].missing;
        watched = watched || !view->devices[d].maintenance;
    }
    if (watched && follow(whole, missing, log)) {
        whole->incident = incident_log_raise(log, INCIDENT_UNMEASURED, LAYER_HOST);
        mon_copy_text(whole->incident->place, sizeof(whole->incident->place), host->address);
        for (uint32_t d = host->first_device; d < end; d++)
            incident_add_access_link(whole->incident, topo, d);
    }
    for (uint32_t d = host->first_device; d < end; d++) {
        if (view->devices[d].maintenance || !follow(&absences[d], view->links[d].missing, log) || missing ||
            whole->incident != NULL)
            continue;
        absences[d].incident = incident_log_raise(log, INCIDENT_UNMEASURED, LAYER_L1);
        incident_add_access_link(absences[d].incident, topo, d);
    }
}

/* A host has a firewall if it stops half of the probes to one of its devices, or from one. */
static void follow_firewalls(struct absence *absences, const struct turn_view *view, struct incident_log *log)
{
    const struct topology *topo = view->topo;
    int32_t(*margins)[2] = mon_calloc(topo->device_count, sizeof(*margins)); /* stopped less passed */
    uint32_t *stopped = mon_calloc(topo->host_count, sizeof(*stopped));
    for (const struct task *task = view->tasks; view->task_count > 0 && task < view->tasks + view->task_count;
         task++) {
        bool own = task->firewall != NULL && strcmp(task->firewall, REASON_OWN_FIREWALL) == 0;
        margins[task->flow.from][0] += own ? 1 : -(task->now.sent > 0);
        margins[task->flow.to][1] += task->firewall != NULL && !own ? 1 : -(task->now.sent > 0);
        stopped[topo->devices[own ? task->flow.from : task->flow.to].host] += task->firewall != NULL;
    }
    for (uint32_t h = 0; h < topo->host_count; h++) {
        bool walled = false;
        bool watched = false;
        for (uint32_t d = topo->hosts[h].first_device;
             d < topo->hosts[h].first_device + topo->hosts[h].device_count; d++) {
            walled |=
                margins[d][0] > 0 || margins[d][1] > 0 || (absences[h].incident != NULL && stopped[h] > 0);
            watched |= !view->devices[d].maintenance;
        }
        bool due = watched && follow(&absences[h], walled, log);
        if (stopped[h] == 0 || absences[h].incident != NULL)
            continue;
        struct incident draft = suspects_draft(view, (struct part){PART_HOST, h, 0, 0}, INCIDENT_CONFIG);
        draft.evidence.paths = stopped[h];
        incident_set_cause(&draft, "its firewall stops probes");
        if (due)
            absences[h].incident = incident_log_adopt(log, &draft);
        else
            incident_log_doubt(log, &draft, watched ? "not yet raised" : "under a window");
    }
    free(stopped);
    free(margins);
}

void absences_add_turn(struct absence *absences, const struct turn_view *view, struct incident_log *log)
{
    for (uint32_t host = 0; host < view->topo->host_count; host++)
        follow_host(absences, view, host, log);
    follow_firewalls(absences + view->topo->device_count + view->topo->host_count, view, log);
}
