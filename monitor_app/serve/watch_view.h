/* What a person sees while probing: a status block on a terminal, plain lines anywhere else. */
#ifndef WATCH_VIEW_H
#define WATCH_VIEW_H

#include <stdio.h>

#include "analysis.h"

struct watch_view;

bool watch_view_is_terminal(FILE *out);

/* On a terminal it takes the log over, to keep its lines above the block. `turn_limit` 0 is unlimited. */
struct watch_view *watch_view_create(FILE *out, const struct topology *topo, uint64_t turn_limit);
void watch_view_turn(struct watch_view *view, const struct assessment *result);

/* Leaves the last block on the screen. Accepts NULL. */
void watch_view_destroy(struct watch_view *view);

#endif
