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

static void drop_events(struct incident_array *events)
{
    for (uint32_t i = 0; i < events->count; i++) {
        if (events->items[i]->cleared)
            destroy(events->items[i]);
    }
    events->count = 0;
}

static void clear_in(const struct incident_log *log, struct incident_array *events, struct incident *incident)
{
    incident->cleared = true;
    incident->cleared_turn = log->turn;
    incident->cleared_time_s = log->time_s;
    append(events, incident);
}

static struct incident *raise_in(const struct incident_log *log, struct incident_array *events,
                                 const struct incident *draft, uint64_t id)
{
    struct incident *incident = mon_malloc(sizeof(*incident));
    *incident = *draft;
    incident->id = id;
    incident->raised_turn = log->turn;
    incident->raised_time_s = log->time_s;
    append(events, incident);
    return incident;
}

void incident_log_begin_turn(struct incident_log *log, uint64_t turn, double time_s)
{
    drop_events(&log->events);
    drop_events(&log->notice_events);
    log->alarm_count = 0;
    log->retrace.count = 0;
    log->turn = turn;
    log->time_s = time_s;
}

void incident_log_end_turn(struct incident_log *log, uint32_t clear_turns)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < log->open.count; i++) {
        if (!log->open.items[i]->cleared)
            log->open.items[kept++] = log->open.items[i];
    }
    log->open.count = kept;
    kept = 0;
    for (uint32_t i = 0; i < log->notice_count; i++) {
        struct notice notice = log->notices[i];
        if (notice.unseen_turns++ < (notice.raised != NULL ? clear_turns : 1))
            log->notices[kept++] = notice;
        else if (notice.raised != NULL)
            clear_in(log, &log->notice_events, notice.raised);
    }
    log->notice_count = kept;
}

void incident_log_free(struct incident_log *log)
{
    incident_log_begin_turn(log, 0, 0);
    for (uint32_t i = 0; i < log->open.count; i++)
        destroy(log->open.items[i]);
    for (uint32_t i = 0; i < log->notice_count; i++) {
        if (log->notices[i].raised != NULL)
            destroy(log->notices[i].raised);
    }
    free(log->notices);
    free(log->notice_events.items);
    free(log->open.items);
    free(log->events.items);
    free(log->alarms);
    flow_list_free(&log->retrace);
}

struct incident *incident_log_raise(struct incident_log *log, enum incident_kind kind,
                                    enum incident_layer layer)
{
    return incident_log_adopt(
        log, &(struct incident){.kind = kind,
                                .layer = layer,
                                .evidence = {.loss_rate = NAN, .delay_us = NAN, .baseline_us = NAN}});
}

struct incident *incident_log_adopt(struct incident_log *log, struct incident *draft)
{
    struct incident *incident = raise_in(log, &log->events, draft, ++log->last_id);
    append(&log->open, incident);
    return incident;
}

void incident_log_doubt(struct incident_log *log, struct incident *draft, const char *why)
{
    char text[VERDICT_DOUBT_SIZE];
    incident_describe(draft, text, sizeof(text));
    standing_add_doubt(log->standing, "%s, %s", why, text);
    free(draft->suspects);
}

void incident_log_notice(struct incident_log *log, struct incident *draft, uint64_t site)
{
    enum {
        NOTICE_TURNS = 3
    };
    uint32_t index = 0;
    while (index < log->notice_count && log->notices[index].site != site)
        index++;
    if (index == log->notice_count) {
        LOOKUP_GROW(log->notices, log->notice_capacity, ++log->notice_count);
        log->notices[index] = (struct notice){.site = site};
    }
    struct notice *notice = &log->notices[index];
    notice->seen_turns += notice->unseen_turns > 0 || notice->seen_turns == 0;
    notice->unseen_turns = 0;
    if (notice->raised == NULL && notice->seen_turns >= NOTICE_TURNS)
        notice->raised = raise_in(log, &log->notice_events, draft, ++log->last_notice_id);
    else
        free(draft->suspects);
}

void incident_log_clear(struct incident_log *log, struct incident *incident)
{
    clear_in(log, &log->events, incident);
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
