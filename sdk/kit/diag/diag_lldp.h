/* LLDP, receive only. It reads copies of the frames, so it works beside lldpd. */
#ifndef DIAG_LLDP_H
#define DIAG_LLDP_H

#include <pthread.h>

#include "diag_netif.h"

/* Parses an LLDPDU, which starts after the Ethernet header. False unless it is well formed. */
bool diag_lldp_parse(const uint8_t *bytes, size_t length, HcommNicDiagNeighbor *neighbor, uint16_t *ttl_s);

enum {
    DIAG_LLDP_MAX_NEIGHBORS = 4
};

struct diag_lldp_entry {
    HcommNicDiagNeighbor neighbor;
    int64_t expiry_wall_ns;
    uint64_t first_frame, last_frame; /* in the order of arrival */
};

struct diag_lldp {
    pthread_mutex_t lock;
    int fd;
    unsigned ifindex;
    uint64_t frames;
    uint32_t next; /* the entry to give first */
    struct diag_lldp_entry heard[DIAG_LLDP_MAX_NEIGHBORS];
};

void diag_lldp_init(struct diag_lldp *lldp);
void diag_lldp_destroy(struct diag_lldp *lldp);
/* The `getNeighbor` slot. Frames wait in the socket between calls, so there is no thread. */
int32_t diag_lldp_neighbor(struct diag_lldp *lldp, const struct diag_netif *netif, uint32_t wait_ms,
                           HcommNicDiagNeighbor *neighbor);

#endif
