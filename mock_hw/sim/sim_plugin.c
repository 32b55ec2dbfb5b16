/* The sim plugin's table and endpoints. */
#include <stdio.h>

#include "sim_plugin.h"

const HcommNicOptionInfo sim_options[SIM_OPTION_COUNT] = {
    KIT_OPTION_TEXT(SIM_OPTION_PREFIX "HOST", "host0", "The simulated host that a bare device id refers to."),
    KIT_OPTION_INT(SIM_OPTION_PREFIX "PACE_PROBES", "1", 0, 1,
                   "1 makes a batch of probes last as long as its intervals add up to; 0 returns at once."),
};

static int32_t find_device(const struct sim_world *world, const CommAddr *comm, uint32_t *device)
{
    const uint32_t last = fabric_device_count(world->fabric) - 1;
    char text[FABRIC_ADDRESS_SIZE];

    *device = sim_world_device(world, comm);
    if (*device != FABRIC_NONE)
        return HCCL_SUCCESS;
    return KIT_ERROR(
        HCCL_E_NOT_FOUND,
        "the fabric has no device at this address; use 127.0.0.1, 10.1.0.1 to %s, or an id up to %u",
        fabric_address_text(fabric_device_address(world->fabric, last), text), last);
}

static int32_t sim_rendezvous_address(const CommAddr *comm, struct kit_address *address)
{
    struct fabric_error error;
    CommAddr ip = {.type = COMM_ADDR_TYPE_IP_V4};
    uint32_t device = 0;

    if (kit_address_from_comm(comm, address))
        return HCCL_SUCCESS;
    struct sim_world *world = sim_world_acquire(&error);
    if (world == NULL)
        return KIT_ERROR(HCCL_E_PARA, "%s", error.text);
    const int32_t result = find_device(world, comm, &device);
    ip.addr.s_addr = htonl(fabric_device_address(world->fabric, device));
    kit_address_from_comm(&ip, address);
    sim_world_release(world);
    return result;
}

/* The last device that is not on the first one's switch, or failing that the last. */
static uint32_t far_device(const struct fabric *fabric)
{
    for (uint32_t device = fabric_device_count(fabric) - 1; device > 0; device--)
        if (fabric_device_switch(fabric, device) != fabric_device_switch(fabric, 0))
            return device;
    return fabric_device_count(fabric) - 1;
}

static int32_t plug_in(struct sim_endpoint *endpoint)
{
    struct sim_world *world = endpoint->world;
    const CommAddr *address = &endpoint->kit.desc.commAddr;
    const int32_t result = find_device(world, address, &endpoint->device);
    struct fabric_error error;

    if (result != HCCL_SUCCESS)
        return result;
    endpoint->port = sim_port_acquire(world, endpoint->device, &error);
    if (endpoint->port == NULL)
        return KIT_ERROR(HCCL_E_PARA, "%s", error.text);
    endpoint->client_port = sim_port_acquire(
        world, sim_is_loopback(address) ? far_device(world->fabric) : endpoint->device, &error);
    return endpoint->client_port != NULL ? HCCL_SUCCESS : KIT_ERROR(HCCL_E_PARA, "%s", error.text);
}

static int32_t sim_endpoint_init(struct kit_endpoint *base)
{
    struct sim_endpoint *endpoint = (struct sim_endpoint *)base;
    struct fabric_error error;
    int64_t paces = 0;

    if (kit_option_int(&sim_options[SIM_OPTION_PACE_PROBES], &paces) != HCCL_SUCCESS)
        return HCCL_E_PARA;
    endpoint->paces_probes = paces != 0;
    endpoint->responder_fd = -1;
    endpoint->world = sim_world_acquire(&error);
    return endpoint->world != NULL ? plug_in(endpoint) : KIT_ERROR(HCCL_E_PARA, "%s", error.text);
}

static void sim_endpoint_fini(struct kit_endpoint *base)
{
    struct sim_endpoint *endpoint = (struct sim_endpoint *)base;

    if (endpoint->client_port != NULL)
        sim_port_release(endpoint->client_port);
    if (endpoint->port != NULL)
        sim_port_release(endpoint->port);
    if (endpoint->world != NULL)
        sim_world_release(endpoint->world);
}

static int32_t get_devices(CommProtocol protocol, HcommNicDeviceInfo *devices, uint32_t capacity,
                           uint32_t *count)
{
    struct fabric_error error;

    (void)protocol;
    struct sim_world *world = sim_world_acquire(&error);
    if (world == NULL)
        return KIT_ERROR(HCCL_E_PARA, "%s", error.text);
    const struct fabric *fabric = world->fabric;
    const uint32_t ports = fabric_devices_per_host(fabric);

    pthread_mutex_lock(&world->lock);
    const int64_t time_ns = sim_world_time_ns(world);
    *count = fabric_device_count(fabric);
    for (uint32_t i = 0; i < *count && i < capacity; i++) {
        devices[i] = (HcommNicDeviceInfo){.addr.type = COMM_ADDR_TYPE_IP_V4,
                                          .up = fabric_device_up(fabric, i, time_ns),
                                          .mtuBytes = world->settings.mtu_bytes,
                                          .rateMbps = fabric_link(fabric, 2 * i).bits_per_s / 1000000};
        devices[i].addr.addr.s_addr = htonl(fabric_device_address(fabric, i));
        snprintf(devices[i].name, sizeof devices[i].name, "host%u/%u", i / ports, i % ports);
    }
    pthread_mutex_unlock(&world->lock);
    sim_world_release(world);
    return HCCL_SUCCESS;
}

static const struct kit_plugin plugin = {
    .name = "sim",
    .description = "A simulated NIC on the fabric model",
    .version = HCOMM_NIC_VERSION_STRING,
    .protocols = {(CommProtocol)SIM_PROTOCOL},
    .protocol_count = 1,
    .flags = HCOMM_NIC_CAP_UNPINNED,
    .options = sim_options,
    .option_count = SIM_OPTION_COUNT,
    .endpoint_bytes = sizeof(struct sim_endpoint),
    .channel_bytes = KIT_STREAM_CHANNEL_BYTES(struct sim_channel),
    .rendezvous = KIT_RENDEZVOUS_LOCAL,
    .list_devices = get_devices,
    .rendezvous_address = sim_rendezvous_address,
    .endpoint_init = sim_endpoint_init,
    .endpoint_fini = sim_endpoint_fini,
    .channel_init = sim_channel_init,
    .channel_fini = sim_channel_fini,
    .transport = &sim_transport,
    .diag = &sim_diag,
};

KIT_EXPORT_PLUGIN(plugin);
