/*
 * What back ends on a Linux interface share: the state that each keeps beside a struct kit_endpoint, and the
 * slots that need nothing else. It is made at the first diagnostic call, so moving data pays nothing for it.
 */
#ifndef DIAG_PORT_H
#define DIAG_PORT_H

#include "diag_lldp.h"
#include "diag_udp.h"

struct diag_port {
    struct diag_port *next;
    const void *endpoint;
    struct diag_netif netif;
    struct diag_udp *udp;
    struct diag_lldp lldp;
    pthread_mutex_t extra_lock;
    void *extra; /* the back end's own */
};

/* The limits of the kit's probe engine. */
#define DIAG_PORT_LIMITS(min_src_port, trace_cost_ms)                                                      \
    {                                                                                                      \
        .features = HCOMM_NIC_DIAG_HAS_NEIGHBOR | HCOMM_NIC_DIAG_HAS_COUNTERS | HCOMM_NIC_DIAG_HAS_TRACE | \
                    HCOMM_NIC_DIAG_HAS_REPLY_TRACE | HCOMM_NIC_DIAG_HAS_PROBE |                            \
                    HCOMM_NIC_DIAG_HAS_RESPONDER_DELAY,                                                    \
        .maxTargets = DIAG_BATCH_MAX_FLOWS, .maxCount = DIAG_BATCH_MAX_COUNT,                              \
        .maxPayloadBytes = DIAG_MAX_PAYLOAD_BYTES, .minIntervalUs = DIAG_BATCH_MIN_INTERVAL_US,            \
        .maxIntervalUs = DIAG_BATCH_MAX_INTERVAL_US, .traceCostMs = (trace_cost_ms),                       \
        .minSrcPort = (min_src_port), .maxSrcPort = UINT16_MAX,                                            \
    }

/* Finds or makes an endpoint's state. A NULL `ctx` or `argument` is HCCL_E_PTR. */
int32_t diag_port_get(const void *ctx, const void *argument, struct diag_port **port);
/* Frees it, if there is any. `free_extra` may be NULL. */
void diag_port_release(const void *endpoint, void (*free_extra)(void *extra));

/* Slots. */
int32_t diag_port_address(void *ctx, HcommNicDiagAddress *address);
int32_t diag_port_neighbor(void *ctx, uint32_t wait_ms, HcommNicDiagNeighbor *neighbor);
int32_t diag_port_counters(void *ctx, HcommNicDiagCounters *counters);

#endif
