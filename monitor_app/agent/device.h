/* A local device, reached only through a framework endpoint. Calls block, and may overlap. */
#ifndef AGENT_DEVICE_H
#define AGENT_DEVICE_H

#include <hcomm_nic.h>
#include <pthread.h>
#include <stdatomic.h>

#include "rpc_message.h"

struct backend {
    char name[RPC_NAME_SIZE];
    CommProtocol protocol;
    bool has_diag;
    HcommNicDiagOps diag;
    HcommNicCaps caps; /* all zero if the plugin has none */
    HcommNicDiagLimits limits;
};

/* `name` is a plugin's name or a protocol number. */
bool backend_find(const char *name, struct backend *backend, struct mon_error *err);

struct device {
    const struct backend *backend;
    const struct rpc_setup *setup;
    struct rpc_device config;
    pthread_rwlock_t lock;   /* written only to replace the fields below */
    EndpointHandle endpoint; /* NULL until it is open */
    void *context;
    EndpointDesc desc;
    HcommNicDiagAddress address;
    struct channel_prober *channels; /* where `diag` cannot probe */
};

void device_init(struct device *device, const struct backend *backend, const struct rpc_setup *setup,
                 const struct rpc_device *config);
void device_finish(struct device *device);

/* Makes the endpoint, or makes it anew if the name now stands for another address. One call at a time. */
bool device_open(struct device *device, struct mon_error *err);
bool device_get_address(struct device *device, HcommNicDiagAddress *address, struct mon_error *err);

/* Starts answering peers. `region` lasts until the next device_open(). */
bool device_respond(struct device *device, struct rpc_region *region, struct mon_error *err);

bool device_get_neighbour(struct device *device, uint32_t wait_ms, HcommNicDiagNeighbor *neighbour,
                          struct mon_error *err);
bool device_get_counters(struct device *device, HcommNicDiagCounters *counters, struct mon_error *err);
bool device_trace(struct device *device, const struct rpc_task *task, const struct rpc_work *work,
                  HcommNicDiagPath *path, struct mon_error *err);

/* See channel_prober_listen(). */
bool device_listen(struct device *device, const struct rpc_work *work, const struct rpc_task *tasks,
                   uint32_t count, struct rpc_listener *listeners, struct mon_error *err);

/* For device_probe.c. After a successful enter the endpoint stays as it is until the leave. */
bool device_enter(struct device *device, uint32_t feature, struct mon_error *err);
void device_leave(struct device *device);
bool device_check(const struct device *device, int32_t result, struct mon_error *err);
HcommNicDiagFlow device_flow(const struct device *device, const struct rpc_task *task,
                             const struct rpc_work *work);

enum {
    DEVICE_MAX_TURN_PACKETS = 1 << 22
};

/* One device's share of a turn. */
struct probe_batch {
    const struct rpc_work *work;
    const struct rpc_task *tasks;
    uint32_t count;
    const atomic_bool *cancelled;
    struct rpc_measurement *results;
    HcommNicDiagSample *samples; /* work->times for each task; set by device_probe(), freed by the caller */
    struct mon_error problem;    /* one of those met, or empty */
};

void device_probe(struct device *device, struct probe_batch *batch);

#endif
