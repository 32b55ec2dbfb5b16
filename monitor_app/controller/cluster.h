/*
 * The controller's agents: one kept connection to each host of the scope, made again in the background when
 * it ends. Hosts and devices have the topology's indices. Everything runs on one thread, in cluster_step().
 */
#ifndef MONITOR_CLUSTER_H
#define MONITOR_CLUSTER_H

#include "config.h"
#include "rpc_address.h"
#include "rpc_client.h"
#include "topology.h"

/* What its agent last said of a device. */
struct cluster_device {
    bool open;
    bool responding;
    bool reported; /* its problem is in the log */
    HcommNicDiagAddress address;
    struct rpc_region region;
};

struct cluster_host {
    struct cluster *cluster;
    const struct config_host *config;
    uint32_t index;
    bool ready;       /* connected, with its devices asked to open */
    uint32_t session; /* grows whenever the connection ends */

    struct rpc_client *client;
    struct event *retry;
    struct rpc_address address; /* of size 0 until its name is resolved */
    uint32_t backoff_ms;
    bool tried;
    struct cluster_host *next_waiting;
    char *problem; /* why it is not ready */
    uint64_t quiet_until_ms;
};

struct cluster {
    const struct config *config;
    struct topology *topo;
    struct cluster_host *hosts;
    struct cluster_device *devices;
    uint32_t ready_count;
    uint64_t openings;         /* grows whenever a host or device becomes usable */
    uint64_t departures;       /* grows whenever a ready host is lost */
    HcommNicDiagLimits limits; /* the back end's, once a host has been ready */
    bool interrupted;          /* by a signal, after cluster_catch_signals() */

    struct event_base *base;
    struct rpc_tls *tls;
    bool has_key;
    struct event *alarm;
    struct event *signals[2];
    uint32_t greeting_count;
    struct cluster_host *first_waiting; /* for room to greet */
    struct cluster_host *last_waiting;
    bool wants_counters;
    bool starting;
};

/* The hosts and devices of the configuration, with no addresses yet. */
struct topology *cluster_configured_topology(const struct config *config);

/* `topo` comes from cluster_configured_topology(), and must outlive the cluster. */
struct cluster *cluster_create(const struct config *config, struct topology *topo, bool wants_counters,
                               struct mon_error *err);
/* Calls in progress are dropped without their callbacks. */
void cluster_destroy(struct cluster *cluster);
void cluster_catch_signals(struct cluster *cluster);

/* Returns when every host is ready or has had its chance, and logs those that are not. */
void cluster_connect(struct cluster *cluster);

/* Handles what happens next, or returns at `until_ms` on the monotonic clock; 0 is no such time. */
void cluster_step(struct cluster *cluster, uint64_t until_ms);
/* Until `*pending` is 0. Returns false if it was interrupted. */
bool cluster_wait(struct cluster *cluster, const uint32_t *pending);

/* A request with the configured probe settings. */
struct rpc_message cluster_request(const struct cluster *cluster, enum rpc_call call, uint64_t deadline_ms);

/* Logs the problem that a reply names, at most once a minute for each host. */
void cluster_note_problem(struct cluster_host *host, const struct rpc_message *reply);

static inline bool cluster_has(const struct cluster *cluster, HcommNicDiagFeature feature)
{
    return (cluster->limits.features & (uint32_t)feature) != 0;
}

/* A task for `device`'s agent, towards `peer`. */
struct rpc_task cluster_task(const struct cluster *cluster, uint32_t device, uint32_t peer, uint16_t sport);

#endif
