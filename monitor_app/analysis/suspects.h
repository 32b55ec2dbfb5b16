/* Puts causes into an incident's terms: a layer, a place and links. */
#ifndef MONITOR_SUSPECTS_H
#define MONITOR_SUSPECTS_H

#include "causes.h"
#include "incident_log.h"

enum incident_layer suspects_layer(const struct cause_map *map, uint32_t cause);

void suspects_describe(struct incident *incident, const struct cause_map *map, uint32_t cause,
                       const struct index_list *rivals);

/* For tasks whose fault lies on links that were not traced: names the domains that most of them share. */
void suspects_describe_unplaced(struct incident *incident, const struct cause_map *map,
                                struct index_span tasks);

/* The counters of the suspects' devices, or else of those at the ends of @tasks. */
void suspects_add_congestion(struct incident *incident, const struct turn_view *view,
                             struct index_span tasks);

#endif
