#include "report_series.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

struct report_row {
    uint64_t turn;
    float *values;
    uint32_t count;
    uint32_t capacity;
};

void report_series_init(struct report_series *series, uint32_t window)
{
    *series = (struct report_series){.rows = mon_calloc(window, sizeof(*series->rows)), .window = window};
}

void report_series_free(struct report_series *series)
{
    for (uint32_t i = 0; i < series->window; i++)
        free(series->rows[i].values);
    free(series->rows);
}

void report_series_put(struct report_series *series, uint64_t turn, uint32_t index, double value)
{
    struct report_row *row = &series->rows[turn % series->window];
    if (turn < row->turn)
        return;
    if (turn > row->turn) {
        row->turn = turn;
        row->count = 0;
    }
    series->first_turn = series->any && series->first_turn < turn ? series->first_turn : turn;
    series->last_turn = series->last_turn > turn ? series->last_turn : turn;
    series->count = series->count > index ? series->count : index + 1;
    series->any = true;
    if (index >= row->capacity) {
        row->capacity = series->count > index + 1 ? series->count : series->count * 2;
        row->values = mon_realloc(row->values, row->capacity, sizeof(*row->values));
    }
    while (row->count <= index)
        row->values[row->count++] = NAN;
    row->values[index] = fabs(value) <= FLT_MAX ? (float)value : NAN;
}

double report_series_get(const struct report_series *series, uint64_t turn, uint32_t index)
{
    const struct report_row *row = &series->rows[turn % series->window];
    return row->turn == turn && index < row->count ? row->values[index] : NAN;
}

struct report_span report_series_span(const struct report_series *const *series, size_t count)
{
    uint64_t first = UINT64_MAX;
    uint64_t last = 0;
    for (size_t i = 0; i < count; i++) {
        if (series[i]->any) {
            first = series[i]->first_turn < first ? series[i]->first_turn : first;
            last = series[i]->last_turn > last ? series[i]->last_turn : last;
        }
    }
    if (first > last)
        return (struct report_span){0, 0};
    if (last - first >= series[0]->window)
        first = last - series[0]->window + 1;
    return (struct report_span){first, (uint32_t)(last - first + 1)};
}

static int compare_ranks(const void *left, const void *right, void *highest_first)
{
    const struct report_rank *a = left;
    const struct report_rank *b = right;
    if (a->mean != b->mean)
        return (a->mean > b->mean) == *(const bool *)highest_first ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

struct report_rank *report_series_rank(const struct report_series *series, struct report_span span,
                                       bool highest_first, uint32_t *count)
{
    struct report_rank *ranks = mon_calloc(series->count, sizeof(*ranks));
    *count = 0;
    for (uint32_t index = 0; index < series->count; index++) {
        double sum = 0;
        uint32_t known = 0;
        for (uint32_t i = 0; i < span.count; i++) {
            double value = report_series_get(series, span.first + i, index);
            sum += isnan(value) ? 0 : value;
            known += isnan(value) ? 0U : 1U;
        }
        if (known != 0)
            ranks[(*count)++] = (struct report_rank){index, sum / known};
    }
    qsort_r(ranks, *count, sizeof(*ranks), compare_ranks, &highest_first);
    return ranks;
}
