/* SPDX-License-Identifier: Apache-2.0 */
/* Paths that have moved, and the capacity that has gone when all of them leave a link. */
#ifndef MONITOR_MOVES_H
#define MONITOR_MOVES_H

#include "incident_log.h"
#include "lookup.h"

struct turn_view;

/* Start it as {0}. */
struct moves {
    struct path *former; /* of each path that has moved, the way that it took before */
    uint32_t count;
    bool restless; /* paths move whenever they are traced, as when switches spray */

    struct move *details;
    uint32_t capacities[2];
    struct index_map by_path;
    struct vacancy *vacancies;
    uint32_t vacancy_count;
    uint32_t vacancy_capacity;
};

/* Before @path is replaced by another way. */
void moves_note(struct moves *moves, const struct path *path, uint64_t step);
/* As path_set_forget_moved(). */
void moves_forget_moved(struct moves *moves, const struct topology *topo, uint32_t revision);
void moves_add_turn(struct moves *moves, struct turn_view *view, struct incident_log *log);
void moves_free(struct moves *moves);

#endif
