/* Probes, traces and their responder over UDP, on one interface. Every call is safe from any thread. */
#ifndef DIAG_UDP_H
#define DIAG_UDP_H

#include "diag_batch.h"
#include "diag_netif.h"

struct diag_udp;

/* Opens no socket yet. NULL when out of memory. */
struct diag_udp *diag_udp_new(const struct diag_netif *netif);
void diag_udp_free(struct diag_udp *udp);

/* Starts the responder. `offer` is what it tells diag_udp_lookup(). */
int32_t diag_udp_respond(struct diag_udp *udp, uint16_t port, uint32_t offer);
void diag_udp_stop(struct diag_udp *udp);

/* Runs a new batch to its end. */
void diag_udp_probe(struct diag_udp *udp, struct diag_batch *batch);

struct diag_route {
    struct kit_address peer;
    uint16_t src_port, dst_port;
    /* Where the peer is silent on dst_port, as a RoCE NIC is on 4791, it is asked here whether a packet gets
     * that far. Only the peer's own answer counts. 0 for none. */
    uint16_t witness_port;
    uint8_t traffic_class;
};

/* Sets the path's `hops`. The ports stay the same on every hop. */
int32_t diag_udp_trace(struct diag_udp *udp, const struct diag_route *route,
                       const HcommNicDiagTraceParams *params, HcommNicDiagPath *path);

struct diag_lookup {
    struct kit_address peer;
    uint16_t port;
    uint8_t traffic_class;
    int32_t status; /* success, HCCL_E_TIMEOUT, or as HcommNicDiagFlowResult::status */
    uint32_t offer;
};

/* Asks several responders at once what they offer, repeating the question until `wait_ms` has passed. */
int32_t diag_udp_lookup(struct diag_udp *udp, struct diag_lookup *lookups, uint32_t count, uint32_t wait_ms);

/* Sets the error text for HCOMM_NIC_DIAG_PEER_FIREWALL or HCOMM_NIC_DIAG_OWN_FIREWALL, and returns `status`.
 */
int32_t diag_udp_blame_firewall(int32_t status, const struct kit_address *peer, uint16_t port);

#endif
