/* Probing over UD. A peer's queue pair number is asked for over UDP, on the responder's port. */
#ifndef ROCE_PROBE_H
#define ROCE_PROBE_H

#include "diag_udp.h"
#include "roce_ud.h"

enum {
    ROCE_REMEMBERED_PEERS = 1024,
};

struct roce_prober {
    struct roce_ud *ud;
    pthread_mutex_t lock; /* one `probe` call at a time, and everything below */
    /* The latest answers, so that a dead link is still probed and shows as loss. */
    struct diag_lookup peers[ROCE_REMEMBERED_PEERS];
    uint32_t next_peer;
};

/* The `probe` slot, after diag_begin_probe(). */
int32_t roce_prober_probe(struct roce_prober *prober, struct diag_udp *udp,
                          const HcommNicDiagProbeParams *params, const HcommNicDiagFlow *flows,
                          uint32_t flow_count, HcommNicDiagFlowResult *results, HcommNicDiagSample *samples);

#endif
