/* The queries that hccn_tool answers, for one device. */
#ifndef HCCN_TOOL_H
#define HCCN_TOOL_H

#include "kit_diag.h"

struct hccn_tool {
    uint32_t device; /* the physical id */
    uint64_t timeout_ms, busy_ms, trace_gap_ms;
    pthread_mutex_t query_lock; /* the tool calls a second user busy */
    pthread_mutex_t trace_lock;
    uint64_t next_trace_ns;
};

int32_t hccn_tool_address(struct hccn_tool *tool, struct kit_address *ip);
int32_t hccn_tool_neighbor(struct hccn_tool *tool, HcommNicDiagNeighbor *neighbor);
int32_t hccn_tool_counters(struct hccn_tool *tool, HcommNicDiagCounters *counters);
int32_t hccn_tool_trace(struct hccn_tool *tool, const HcommNicDiagFlow *flow,
                        const HcommNicDiagTraceParams *params, HcommNicDiagPath *path);

#endif
