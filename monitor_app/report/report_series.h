/* Values of many links or paths over the last turns of a run, in memory that the run's length does not
 * affect. */
#ifndef REPORT_SERIES_H
#define REPORT_SERIES_H

#include "mon_base.h"

struct report_series {
    struct report_row *rows; /* a ring, by turn */
    uint32_t window;
    uint32_t count; /* indices are below this */
    bool any;
    uint64_t first_turn; /* the least and the greatest that were put, if `any` */
    uint64_t last_turn;
};

/* The turns from `first` on. */
struct report_span {
    uint64_t first;
    uint32_t count;
};

void report_series_init(struct report_series *series, uint32_t window);
void report_series_free(struct report_series *series);

/* Turns may come in any order; one that is too old for the window is dropped. */
void report_series_put(struct report_series *series, uint64_t turn, uint32_t index, double value);

/* NaN when unknown. */
double report_series_get(const struct report_series *series, uint64_t turn, uint32_t index);

/* The last turns that any of the series has, at most a window of them. */
struct report_span report_series_span(const struct report_series *const *series, size_t count);

struct report_rank {
    uint32_t index;
    double mean;
};

/* The indices that have a finite value, by their mean, highest or lowest first. Free the array. */
struct report_rank *report_series_rank(const struct report_series *series, struct report_span span,
                                       bool highest_first, uint32_t *count) MON_ALLOCATES;

#endif
