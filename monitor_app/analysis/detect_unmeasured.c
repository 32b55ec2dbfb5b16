/* Hosts and devices that give no measurements. */
#include <stdlib.h>

#include "detector.h"
#include "mon_text.h"

enum {
    RAISE_TURNS = 2,
    CLEAR_TURNS = 3,
};

struct absence {
    uint32_t missing_turns;
    uint32_t present_turns;
    struct incident *incident;
};

/* Devices first, then hosts. */
static void *create(const struct turn_view *view)
{
    return mon_calloc((size_t)view->topo->device_count + view->topo->host_count, sizeof(struct absence));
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

static void add_turn(void *state, const struct turn_view *view, struct incident_log *log)
{
    for (uint32_t host = 0; host < view->topo->host_count; host++)
        follow_host(state, view, host, log);
}

const struct detector detect_unmeasured = {create, add_turn, free};
