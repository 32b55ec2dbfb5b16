/* From a task's round trips to its summary for the turn. Needs only libc: the agent links it. */
#ifndef MONITOR_REDUCE_H
#define MONITOR_REDUCE_H

#include <stdbool.h>
#include <stdint.h>

/* Latencies are round trips, NaN when unknown. With sent == 0 the task was not measured: that is not loss. */
struct summary {
    uint32_t sent;
    uint32_t received;
    double p50_us;
    double p90_us;
    double p99_us;
    double mean_us;
};

/* Sorts @rtt_ns in place. Pq is sorted[floor((count - 1) * q)]. A reply may lack a time: count <= received.
 */
struct summary reduce_round_trips(uint64_t *rtt_ns, uint32_t count, uint32_t sent, uint32_t received);

struct summary reduce_unmeasured(void);

/* Measured, and with no more replies than probes. */
bool reduce_is_valid(const struct summary *summary);
bool reduce_all_lost(const struct summary *summary);

/* Stands for log2(0), and is never compared or solved as a value. */
#define REDUCE_LOG_ALL_LOST (-1e10)

/* log2(received / sent); NaN when the summary is not valid. */
double reduce_log_pass_rate(const struct summary *summary);

#endif
