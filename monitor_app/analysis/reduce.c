#include "reduce.h"

#include <math.h>
#include <stdlib.h>

static int compare_times(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static double percentile_us(const uint64_t *sorted_ns, uint32_t count, uint32_t percent)
{
    uint64_t rank = (uint64_t)(count - 1) * percent / 100;
    return (double)sorted_ns[rank] / 1e3;
}

struct summary reduce_round_trips(uint64_t *rtt_ns, uint32_t count, uint32_t sent, uint32_t received)
{
    struct summary summary = {sent, received, NAN, NAN, NAN, NAN};
    if (count == 0 || count > received || !reduce_is_valid(&summary))
        return summary;
    qsort(rtt_ns, count, sizeof(*rtt_ns), compare_times);
    double sum_ns = 0;
    for (uint32_t i = 0; i < count; i++)
        sum_ns += (double)rtt_ns[i];
    summary.p50_us = percentile_us(rtt_ns, count, 50);
    summary.p90_us = percentile_us(rtt_ns, count, 90);
    summary.p99_us = percentile_us(rtt_ns, count, 99);
    summary.mean_us = sum_ns / count / 1e3;
    return summary;
}

struct summary reduce_unmeasured(void)
{
    return (struct summary){0, 0, NAN, NAN, NAN, NAN};
}

bool reduce_is_valid(const struct summary *summary)
{
    return summary->sent > 0 && summary->received <= summary->sent;
}

bool reduce_all_lost(const struct summary *summary)
{
    return summary->sent > 0 && summary->received == 0;
}

double reduce_log_pass_rate(const struct summary *summary)
{
    if (!reduce_is_valid(summary))
        return NAN;
    if (summary->received == summary->sent)
        return 0;
    return summary->received == 0 ? REDUCE_LOG_ALL_LOST : log2((double)summary->received / summary->sent);
}
