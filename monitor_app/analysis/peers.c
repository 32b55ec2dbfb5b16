#include "peers.h"

#include <math.h>
#include <stdlib.h>

void peers_choose(struct peer_sample *sample, const struct cause_map *map)
{
    const struct turn_view *view = map->view;
    uint32_t sizes[TASK_CLASSES] = {0};
    for (uint32_t t = 0; t < view->task_count; t++)
        sizes[map->routes[t].class] += view->tasks[t].planned;
    for (size_t class = 0; class < TASK_CLASSES; class ++)
        sample->tasks[class].count = 0;
    for (uint32_t t = 0; t < view->task_count; t++) {
        struct index_list *chosen = &sample->tasks[map->routes[t].class];
        /* By hash, so that a change of plan keeps most of the sample. */
        uint64_t rank = (lookup_mix(t) >> 32) * sizes[map->routes[t].class] >> 32;
        if (view->tasks[t].planned && chosen->count < PEERS_MAX && rank < PEERS_MAX * 7 / 8)
            index_list_add(chosen, t);
    }
}

void peers_free(struct peer_sample *sample)
{
    for (size_t class = 0; class < TASK_CLASSES; class ++)
        index_list_free(&sample->tasks[class]);
}

static int compare_values(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

double peers_quantile(double *values, uint32_t count, double fraction)
{
    qsort(values, count, sizeof(*values), compare_values);
    return values[(uint32_t)((count - 1) * fraction)];
}

struct spread peers_lowest_group(struct peer_values *values, double slack)
{
    uint32_t count = values->count;
    const double *sorted = values->items;
    if (count == 0)
        return (struct spread){0, 0};
    peers_quantile(values->items, count, 0);
    /* A few stray low values must not pass for the group. */
    uint32_t first = count / 32;
    uint32_t least = count <= 4 ? 1 : count < 12 ? 2 : 2 + count / 10;
    uint32_t size = 0;
    double mean = 0;
    double squares = 0;
    for (; first + size < count; size++) {
        double step = sorted[first + size] - mean;
        if (size >= least && step > slack && step * step * (size - 1) >= 9 * squares)
            break;
        mean += step / (size + 1);
        squares += step * (sorted[first + size] - mean);
    }
    size += first;
    return (struct spread){(sorted[(size - 1) / 2] + sorted[size / 2]) / 2,
                           size > 1 ? sqrt(squares / (size - first - (size - first > 1))) : 0};
}
