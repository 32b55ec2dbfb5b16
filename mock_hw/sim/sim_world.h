/* The one fabric that all of a process's endpoints are plugged into. */
#ifndef SIM_WORLD_H
#define SIM_WORLD_H

#include <pthread.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "hcomm_nic_caps.h"
#include "sim_settings.h"
#include "sim_sharing.h"

enum {
    SIM_PROTOCOL = 1101
};

struct sim_world {
    /* Over the fabric's faults and clock, and all packets. Take it after the reactor's and a stream's. */
    pthread_mutex_t lock;
    struct fabric *fabric;
    struct sim_settings settings;
    struct sim_sharing sharing;
    struct kit_list ports;
    uint64_t run; /* the same in every process of one simulation */
    uint64_t refreshed_ns;
    size_t references;
};

/* Counted: the first call reads the fabric file. NULL, with @error, if that fails. */
struct sim_world *sim_world_acquire(struct fabric_error *error);
void sim_world_release(struct sim_world *world);

/* Under the lock: the fabric's time, having taken any new faults from its file. */
int64_t sim_world_time_ns(struct sim_world *world);

/* The device with this address or id, or FABRIC_NONE. Any loopback address is the first. */
uint32_t sim_world_device(const struct sim_world *world, const CommAddr *address);
bool sim_is_loopback(const CommAddr *address);

/* The abstract socket by which this simulation's processes find the thing @what number @index. */
socklen_t sim_world_socket(const struct sim_world *world, const char *what, uint64_t index,
                           struct sockaddr_un *address);

#endif
