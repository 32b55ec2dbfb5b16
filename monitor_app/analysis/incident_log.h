/* Owns the incidents, numbers them, and lists this turn's events and alarms. */
#ifndef MONITOR_INCIDENT_LOG_H
#define MONITOR_INCIDENT_LOG_H

#include "analysis.h"

struct incident_array {
    struct incident **items;
    uint32_t count;
    uint32_t capacity;
};

/* Start it as {0}. */
struct incident_log {
    uint64_t last_id;
    uint64_t turn;
    double time_s;
    struct incident_array open;
    struct incident_array events;
    struct link_alarm *alarms;
    uint32_t alarm_count;
    uint32_t alarm_capacity;
    struct flow_list retrace;
};

void incident_log_begin_turn(struct incident_log *log, uint64_t turn, double time_s);
void incident_log_end_turn(struct incident_log *log);
void incident_log_free(struct incident_log *log);

/* The caller adds suspects and evidence. It lives until the turn after it clears. */
struct incident *incident_log_raise(struct incident_log *log, enum incident_kind kind,
                                    enum incident_layer layer);

/* Not in the turn that raised it. */
void incident_log_clear(struct incident_log *log, struct incident *incident);

void incident_log_alarm(struct incident_log *log, struct link_alarm alarm);

/* Appends an empty suspect that is no access link. */
struct suspect *incident_add_suspect(struct incident *incident);
void incident_add_access_link(struct incident *incident, const struct topology *topo, uint32_t device);

#endif
