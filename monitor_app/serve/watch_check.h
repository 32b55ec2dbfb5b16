/* The verdict of `probe --check`. */
#ifndef WATCH_CHECK_H
#define WATCH_CHECK_H

#include <stdio.h>

#include "analysis.h"

struct watch_check_settings {
    uint32_t turns;
    double min_coverage; /* the share of devices that must have been measured */
};

struct watch_check;

struct watch_check *watch_check_create(const struct watch_check_settings *settings,
                                       const struct topology *topo);
void watch_check_turn(struct watch_check *check, const struct assessment *result);

/* Prints the verdict, frees `check` and returns the exit status. NULL is a check that never began. */
int watch_check_finish(struct watch_check *check, FILE *out);

#endif
