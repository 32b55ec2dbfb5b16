/* Around every back end: the checks of a caller's arguments, and summing up. */
#ifndef DIAG_COMMON_H
#define DIAG_COMMON_H

#include "kit_diag.h"

enum {
    DIAG_DEFAULT_MAX_HOPS = 8,
    DIAG_DEFAULT_HOP_TIMEOUT_MS = 1000,
    DIAG_MAX_HOP_TIMEOUT_MS = 10000,
    DIAG_MAX_TIMEOUT_US = 10000000,
    DIAG_MAX_SERVICE_LEVEL = 7,
};

#define DIAG_FAIL_NULL() KIT_DIAG_ERROR(HCCL_E_PTR, "a required argument is NULL")

/* The clock of the kernel's packet timestamps. It may be set back, so it is signed. */
int64_t diag_wall_ns(void);
int64_t diag_timespec_ns(struct timespec time);

static inline int diag_family(const struct kit_address *address)
{
    return kit_address_is_v4(address) ? AF_INET : AF_INET6;
}

/* Why the kit refuses this table, or NULL. */
const char *diag_problem(const struct kit_diag_backend *given);
/* The extension of a library's one plugin. */
const HcommNicDiagOps *diag_ops_of(const struct kit_plugin *plugin);

/* Checks the arguments of `probe`. On success `settled` has the flows with their defaults, and the outputs
 * are clear. */
int32_t diag_begin_probe(const HcommNicDiagLimits *limits, const HcommNicDiagProbeParams *params,
                         const HcommNicDiagFlow *flows, uint32_t flow_count, HcommNicDiagFlow *settled,
                         HcommNicDiagFlowResult *results, HcommNicDiagSample *samples);
/* Counts a flow's samples into its result; a failed flow's samples are cleared instead. */
void diag_tally(HcommNicDiagFlowResult *result, HcommNicDiagSample *samples, uint32_t count);

/* Checks the arguments of `trace`, and fills in their defaults. */
int32_t diag_begin_trace(const HcommNicDiagLimits *limits, HcommNicDiagFlow *flow,
                         HcommNicDiagTraceParams *params);
/* Sets hopCount and reached from `hops`: the path ends at the peer, or else at the last hop that answered. */
void diag_finish_path(HcommNicDiagPath *path, const HcommNicDiagAddress *peer);

#endif
