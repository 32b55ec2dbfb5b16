/*
 * Probing through any version 1 plugin: write-with-notify round trips over ordinary channels, one for each
 * task and kept from turn to turn. The transport retries, so loss shows only as delay.
 */
#ifndef AGENT_CHANNEL_PROBE_H
#define AGENT_CHANNEL_PROBE_H

#include "device.h"

struct channel_prober;

struct channel_prober *channel_prober_create(EndpointHandle endpoint, const EndpointDesc *desc,
                                             struct mon_error *err);
void channel_prober_destroy(struct channel_prober *prober);

/* What peers import. */
struct rpc_region channel_prober_region(const struct channel_prober *prober);

/* Makes `tasks` the channels that it answers: new ones are started, and those not listed are ended. */
bool channel_prober_listen(struct channel_prober *prober, const struct rpc_work *work,
                           const struct rpc_task *tasks, uint32_t count, struct rpc_listener *listeners,
                           struct mon_error *err);

/* Fills in the samples, and the outcomes of tasks that fail. It may overlap channel_prober_listen(). */
void channel_prober_probe(struct channel_prober *prober, struct probe_batch *batch);

#endif
