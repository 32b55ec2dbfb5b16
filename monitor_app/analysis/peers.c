#include "peers.h"

#include <math.h>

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
        uint64_t rank = (kit_scatter(t) >> 32) * sizes[map->routes[t].class] >> 32;
        if (view->tasks[t].planned && chosen->count < PEERS_MAX && rank < PEERS_MAX * 7 / 8)
            index_list_add(chosen, t);
    }
}

void peers_free(struct peer_sample *sample)
{
    for (size_t class = 0; class < TASK_CLASSES; class ++)
        index_list_free(&sample->tasks[class]);
}

/* Shell's sort, which spares these many short lists the calls and allocation of qsort(). */
static void sort(double *values, uint32_t count)
{
    for (uint32_t gap = count / 4 + 1; gap > 0; gap = gap == 2 ? 1 : gap * 3 / 8 + (gap > 2)) {
        for (uint32_t i = gap; i < count; i++) {
            double value = values[i];
            uint32_t at = i;
            for (; at >= gap && values[at - gap] > value; at -= gap)
                values[at] = values[at - gap];
            values[at] = value;
        }
    }
}

double peers_quantile(double *values, uint32_t count, double fraction)
{
    sort(values, count);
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
