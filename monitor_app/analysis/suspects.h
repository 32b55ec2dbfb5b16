/* SPDX-License-Identifier: Apache-2.0 */
/* From parts of the network to the places that an incident names. */
#ifndef MONITOR_SUSPECTS_H
#define MONITOR_SUSPECTS_H

#include "turn_view.h"

/* An incident that is not in any log yet. Give it to incident_log_adopt(), or free its suspects. */
struct incident suspects_draft(const struct turn_view *view, struct part part, enum incident_kind kind);
/* Adds a part that the probes cannot tell from the incident's own. */
void suspects_add_rival(struct incident *incident, const struct turn_view *view, struct part part);
/* The counters of the suspects' devices, or else of the ends of @tasks. */
void suspects_add_congestion(struct incident *incident, const struct turn_view *view,
                             const struct index_list *tasks);

/* Both directions of a cable are one site. A site keeps its number while the network is built again. */
uint64_t suspects_site(const struct network *net, struct part part);

#endif
