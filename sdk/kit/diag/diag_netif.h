/* Linux network interfaces: finding one, and reading its counters. */
#ifndef DIAG_NETIF_H
#define DIAG_NETIF_H

#include <net/if.h>

#include "diag_common.h"

struct diag_netif {
    char name[IF_NAMESIZE];
    bool loopback;
    struct kit_address ip;
};

/* The interface that owns an address. Loopback owns its whole prefix. */
int32_t diag_netif_by_ip(const struct kit_address *ip, struct diag_netif *netif);
/* By name or address. A named interface gives its first IPv4 address, or else its first global IPv6 one. */
int32_t diag_netif_by_name(const char *name, struct diag_netif *netif);
/* Counts the interfaces that have such an address, in the kernel's order and without loopback. */
int32_t diag_netif_by_position(uint32_t position, struct diag_netif *netif);

/* Whether `peer` is on another interface of this host. It leaves the error text alone. */
bool diag_netif_sibling(const struct diag_netif *netif, const struct kit_address *peer,
                        struct diag_netif *other);
/* Whether the interface takes packets that this host sent. */
bool diag_netif_accepts_local(const struct diag_netif *netif);

/* The largest UDP payload that leaves in one frame; 0 if that is unknown. */
size_t diag_netif_datagram_bytes(const struct diag_netif *netif);

/* Packets, errors and drops; PFC from the driver's statistics; CNP from the interface's RDMA device. */
int32_t diag_netif_counters(const struct diag_netif *netif, HcommNicDiagCounters *counters);
/* Adds one driver statistic to the PFC counters, if its name is one that a known driver uses for them. */
void diag_counters_add_statistic(HcommNicDiagCounters *counters, const char *name, uint64_t value);

#endif
