#include "incident_log.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "lookup.h"
#include "mon_text.h"

static void append(struct incident_array *array, struct incident *incident)
{
    array->items = lookup_grow(array->items, &array->capacity, array->count + 1, sizeof(void *));
    array->items[array->count++] = incident;
}

static void destroy(struct incident *incident)
{
    free(incident->suspects);
    free(incident);
}

void incident_log_begin_turn(struct incident_log *log, uint64_t turn, double time_s)
{
    for (uint32_t i = 0; i < log->events.count; i++) {
        if (log->events.items[i]->cleared)
            destroy(log->events.items[i]);
    }
    log->events.count = 0;
    log->alarm_count = 0;
    log->retrace.count = 0;
    log->turn = turn;
    log->time_s = time_s;
}

void incident_log_end_turn(struct incident_log *log)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < log->open.count; i++) {
        if (!log->open.items[i]->cleared)
            log->open.items[kept++] = log->open.items[i];
    }
    log->open.count = kept;
}

void incident_log_free(struct incident_log *log)
{
    incident_log_begin_turn(log, 0, 0);
    for (uint32_t i = 0; i < log->open.count; i++)
        destroy(log->open.items[i]);
    free(log->open.items);
    free(log->events.items);
    free(log->alarms);
    flow_list_free(&log->retrace);
}

struct incident *incident_log_raise(struct incident_log *log, enum incident_kind kind,
                                    enum incident_layer layer)
{
    struct incident *incident = mon_calloc(1, sizeof(*incident));
    incident->id = ++log->last_id;
    incident->kind = kind;
    incident->layer = layer;
    incident->raised_turn = log->turn;
    incident->raised_time_s = log->time_s;
    incident->evidence = (struct evidence){.loss_rate = NAN, .delay_us = NAN, .baseline_us = NAN};
    append(&log->open, incident);
    append(&log->events, incident);
    return incident;
}

void incident_log_clear(struct incident_log *log, struct incident *incident)
{
    incident->cleared = true;
    incident->cleared_turn = log->turn;
    incident->cleared_time_s = log->time_s;
    append(&log->events, incident);
}

void incident_log_alarm(struct incident_log *log, struct link_alarm alarm)
{
    LOOKUP_GROW(log->alarms, log->alarm_capacity, log->alarm_count + 1);
    log->alarms[log->alarm_count++] = alarm;
}

struct suspect *incident_add_suspect(struct incident *incident)
{
    uint32_t count = incident->suspect_count++;
    if ((count & (count - 1)) == 0)
        incident->suspects =
            mon_realloc(incident->suspects, count > 0 ? 2 * count : 1, sizeof(struct suspect));
    incident->suspects[count] = (struct suspect){.device = TOPO_NONE};
    return &incident->suspects[count];
}

void incident_add_access_link(struct incident *incident, const struct topology *topo, uint32_t device)
{
    if (incident->suspect_count == INCIDENT_MAX_SUSPECTS)
        return;
    const struct topo_device *entry = &topo->devices[device];
    struct suspect *suspect = incident_add_suspect(incident);
    suspect->device = device;
    if (entry->ip[0] != '\0')
        mon_copy_text(suspect->from, sizeof(suspect->from), entry->ip);
    else
        snprintf(suspect->from, sizeof(suspect->from), "%.48s_dev%.10s", topo->hosts[entry->host].address,
                 entry->id);
    kit_make_printable(suspect->from); /* the cut may have split a character */
    mon_copy_text(suspect->to, sizeof(suspect->to), entry->tor);
    mon_copy_text(suspect->switch_name, sizeof(suspect->switch_name), entry->switch_name);
    mon_copy_text(suspect->switch_port, sizeof(suspect->switch_port), entry->switch_port);
}
