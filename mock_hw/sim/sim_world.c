#include "sim_world.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kit_base.h"
#include "kit_hash.h"
#include "mock_config.h"

#define REFRESH_NS KIT_NS_PER_MS

static pthread_mutex_t instance_lock = PTHREAD_MUTEX_INITIALIZER;
static struct sim_world *instance;
static bool fork_handled;

/* A child starts afresh, as the kit's reactor does. */
static void forget_in_child(void)
{
    pthread_mutex_init(&instance_lock, NULL);
    instance = NULL;
}

/* Processes share a simulation when they have one run id or, without any, one fabric file. */
static uint64_t name_run(void)
{
    const char *id = getenv(MOCK_RUN_ID_ENV);
    const char *file = getenv(MOCK_FABRIC_ENV);
    char *path = file != NULL ? realpath(file, NULL) : NULL;
    const char *name = id != NULL && *id != '\0' ? id : path != NULL ? path : "";
    const uint64_t hash = kit_fnv64_text(KIT_FNV64_START ^ geteuid(), name);

    free(path);
    return hash;
}

static void destroy(struct sim_world *world)
{
    sim_settings_free(&world->settings);
    fabric_free(world->fabric);
    pthread_mutex_destroy(&world->lock);
    free(world);
}

static struct sim_world *create(struct fabric_error *error)
{
    if (!fork_handled)
        fork_handled = pthread_atfork(NULL, NULL, forget_in_child) == 0;
    struct sim_world *world = fork_handled ? calloc(1, sizeof *world) : NULL;
    if (world == NULL) {
        snprintf(error->text, sizeof error->text, "out of memory for the fabric");
        return NULL;
    }
    world->fabric = fabric_open(NULL, error);
    pthread_mutex_init(&world->lock, NULL);
    if (world->fabric == NULL || !sim_settings_read(&world->settings, world->fabric, error)) {
        destroy(world);
        return NULL;
    }
    kit_list_init(&world->ports);
    world->run = name_run();
    return world;
}

struct sim_world *sim_world_acquire(struct fabric_error *error)
{
    pthread_mutex_lock(&instance_lock);
    if (instance == NULL)
        instance = create(error);
    struct sim_world *world = instance;
    if (world != NULL)
        world->references++;
    pthread_mutex_unlock(&instance_lock);
    return world;
}

void sim_world_release(struct sim_world *world)
{
    pthread_mutex_lock(&instance_lock);
    const bool last = world == instance && --world->references == 0;
    if (last)
        instance = NULL;
    pthread_mutex_unlock(&instance_lock);
    if (last)
        destroy(world);
}

int64_t sim_world_time_ns(struct sim_world *world)
{
    const uint64_t now_ns = kit_now_ns();
    struct fabric_error error;

    if (now_ns - world->refreshed_ns >= REFRESH_NS) {
        world->refreshed_ns = now_ns;
        if (!fabric_refresh(world->fabric, &error))
            kit_log(HCOMM_NIC_LOG_WARNING, "%s; the earlier faults stay in force", error.text);
    }
    return fabric_now_ns(world->fabric);
}

bool sim_is_loopback(const CommAddr *address)
{
    struct kit_address ip;

    if (!kit_address_from_comm(address, &ip))
        return false;
    const CommAddr plain = kit_address_to_comm(&ip);
    return plain.type == COMM_ADDR_TYPE_IP_V4 ? ntohl(plain.addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
                                              : IN6_IS_ADDR_LOOPBACK(&plain.addr6);
}

uint32_t sim_world_device(const struct sim_world *world, const CommAddr *address)
{
    if (sim_is_loopback(address))
        return 0;
    if (address->type == COMM_ADDR_TYPE_ID)
        return address->id < fabric_device_count(world->fabric) ? address->id : FABRIC_NONE;
    if (address->type == COMM_ADDR_TYPE_IP_V4)
        return fabric_device_at(world->fabric, ntohl(address->addr.s_addr));
    return FABRIC_NONE;
}

socklen_t sim_world_socket(const struct sim_world *world, const char *what, uint64_t index,
                           struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "hcomm-sim/%016" PRIx64 "/%s/%" PRIx64,
             world->run, what, index);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address->sun_path + 1));
}
