/* Owns the incidents, numbers them, and lists this turn's events and alarms. */
#ifndef MONITOR_INCIDENT_LOG_H
#define MONITOR_INCIDENT_LOG_H

#include "analysis.h"

struct incident_array {
    struct incident **items;
    uint32_t count;
    uint32_t capacity;
};

/* What is worth knowing, and no fault. */
struct notice {
    uint64_t site;
    uint32_t seen_turns;
    uint32_t unseen_turns;
    struct incident *raised;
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
    struct standing *standing; /* this turn's, which takes the doubts */
    uint64_t last_notice_id;
    struct notice *notices;
    uint32_t notice_count;
    uint32_t notice_capacity;
    struct incident_array notice_events;
};

void incident_log_begin_turn(struct incident_log *log, uint64_t turn, double time_s);
/* A notice that has not been given for @clear_turns clears. */
void incident_log_end_turn(struct incident_log *log, uint32_t clear_turns);
void incident_log_free(struct incident_log *log);

/* The caller adds suspects and evidence. It lives until the turn after it clears. */
struct incident *incident_log_raise(struct incident_log *log, enum incident_kind kind,
                                    enum incident_layer layer);

/* Each of these three takes over a draft and its suspects. */
struct incident *incident_log_adopt(struct incident_log *log, struct incident *draft);
void incident_log_doubt(struct incident_log *log, struct incident *draft, const char *why);
/* Give it in every turn in which it holds. It is raised in the third. */
void incident_log_notice(struct incident_log *log, struct incident *draft, uint64_t site);
/* Not in the turn that raised it. */
void incident_log_clear(struct incident_log *log, struct incident *incident);

void incident_log_alarm(struct incident_log *log, struct link_alarm alarm);

/* Appends an empty suspect that is no access link. */
struct suspect *incident_add_suspect(struct incident *incident);
void incident_add_access_link(struct incident *incident, const struct topology *topo, uint32_t device);

#endif
