/* Brings what agents say of addresses and LLDP neighbours into the topology, at first and as devices return.
 */
#ifndef MONITOR_INVENTORY_H
#define MONITOR_INVENTORY_H

#include "cluster.h"

struct inventory;

struct inventory *inventory_create(struct cluster *cluster);
/* After the cluster. */
void inventory_destroy(struct inventory *inventory);

/*
 * Asks for the neighbours of devices that have a new address, listening up to `wait_ms`, and for all
 * at intervals that grow to a minute. Returns the number of calls in progress, for cluster_wait().
 */
const uint32_t *inventory_ask(struct inventory *inventory, uint32_t wait_ms);

/* Starts those intervals again, as when a link of the host has returned. */
void inventory_ask_soon(struct inventory *inventory, uint32_t host);
/* Lets the next inventory_apply() take addresses without their neighbours. */
void inventory_skip_neighbours(struct inventory *inventory);

/* Takes in the answers so far and regroups the topology. Returns whether it changed. */
bool inventory_apply(struct inventory *inventory, bool announce);

#endif
