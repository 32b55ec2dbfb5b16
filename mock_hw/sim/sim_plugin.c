/* The sim plugin's entry points, endpoints and `caps` extension. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kit_log.h"
#include "sim_plugin.h"

#define OPTION_PREFIX "HCOMM_NIC_SIM_"

const HcommNicOptionInfo sim_options[SIM_OPTION_COUNT] = {
    KIT_COMMON_OPTIONS(OPTION_PREFIX),
    KIT_OPTION_TEXT(OPTION_PREFIX "HOST", "host0", "The simulated host that a bare device id refers to."),
    KIT_OPTION_INT(OPTION_PREFIX "PACE_PROBES", "1", 0, 1,
                   "1 makes a batch of probes last as long as its intervals add up to; 0 returns at once."),
};

static int32_t endpoint_init(struct kit_endpoint *base)
{
    struct sim_endpoint *endpoint = (struct sim_endpoint *)base;
    struct fabric_error error;
    char last[FABRIC_ADDRESS_SIZE];
    int64_t paces = 0;

    if (kit_option_int(&sim_options[SIM_OPTION_PACE_PROBES], &paces) != HCCL_SUCCESS)
        return HCCL_E_PARA;
    struct sim_world *world = sim_world_acquire(&error);
    if (world == NULL)
        return KIT_ERROR(HCCL_E_PARA, "%s", error.text);
    endpoint->device = sim_world_device(world, &base->desc.commAddr);
    if (endpoint->device == FABRIC_NONE) {
        fabric_address_text(fabric_device_address(world->fabric, fabric_device_count(world->fabric) - 1),
                            last);
        sim_world_release(world);
        return KIT_ERROR(
            HCCL_E_NOT_FOUND,
            "the fabric has no device at this address; use 127.0.0.1, or one from 10.1.0.1 to %s", last);
    }
    endpoint->world = world;
    endpoint->paces_probes = paces != 0;
    endpoint->responder_fd = -1;
    return HCCL_SUCCESS;
}

static void endpoint_fini(struct kit_endpoint *base)
{
    struct sim_endpoint *endpoint = (struct sim_endpoint *)base;

    sim_diag_ops.stopResponder(endpoint);
    sim_world_release(endpoint->world);
}

static int32_t get_devices(CommProtocol protocol, HcommNicDeviceInfo *devices, uint32_t capacity,
                           uint32_t *count)
{
    struct fabric_error error;

    if (count == NULL || (devices == NULL && capacity > 0))
        return KIT_ERROR(HCCL_E_PTR, "getDevices: a required argument is NULL");
    *count = 0;
    if ((int)protocol != SIM_PROTOCOL)
        return HCCL_SUCCESS;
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
                                          .rateMbps = fabric_link(fabric, 2 * i).bits_per_s / 1000000};
        devices[i].addr.addr.s_addr = htonl(fabric_device_address(fabric, i));
        snprintf(devices[i].name, sizeof devices[i].name, "host%u/%u", i / ports, i % ports);
    }
    pthread_mutex_unlock(&world->lock);
    sim_world_release(world);
    return HCCL_SUCCESS;
}

const HcommNicPluginInfo *HcommNicPluginGetInfo(void)
{
    static const HcommNicPluginInfo info = {
        .header = {HCOMM_NIC_PLUGIN_INFO_VERSION, HCOMM_NIC_PLUGIN_INFO_MAGIC_WORD, sizeof info, 0},
        .name = "sim",
        .protocolCount = 1,
        .protocols = {(CommProtocol)SIM_PROTOCOL},
    };
    kit_log_set_source(info.name);
    return &info;
}

const void *HcommNicPluginGetExtension(const char *name, uint32_t version)
{
    static const HcommNicCaps caps = {
        .header = {HCOMM_NIC_CAPS_VERSION, HCOMM_NIC_CAPS_MAGIC_WORD, sizeof caps, 0},
        .description = "A simulated NIC on the fabric model",
        .version = HCOMM_NIC_VERSION_STRING,
        .optionCount = SIM_OPTION_COUNT,
        .options = sim_options,
        .getDevices = get_devices,
        .setHost = kit_set_host,
    };

    if (name != NULL && strcmp(name, HCOMM_NIC_CAPS_NAME) == 0 && version == HCOMM_NIC_CAPS_VERSION)
        return &caps;
    if (name != NULL && strcmp(name, HCOMM_NIC_DIAG_NAME) == 0 && version == HCOMM_NIC_DIAG_VERSION)
        return &sim_diag_ops;
    return NULL;
}

static int32_t destroy_endpoint(void *ctx)
{
    endpoint_fini(ctx);
    free(ctx);
    return HCCL_SUCCESS;
}

int32_t HcommNicPluginCreateEndpoint(const EndpointDesc *desc, void **outCtx, HcommNicEndpointOps **outOps)
{
    static HcommNicEndpointOps ops = {
        .header = {HCOMM_NIC_ENDPOINT_OPS_VERSION, HCOMM_NIC_ENDPOINT_OPS_MAGIC_WORD, sizeof ops, 0},
        .destroy = destroy_endpoint,
    };

    if (desc == NULL || outCtx == NULL || outOps == NULL)
        return HCCL_E_PTR;
    struct sim_endpoint *endpoint = calloc(1, sizeof *endpoint);
    if (endpoint == NULL)
        return HCCL_E_MEMORY;
    endpoint->kit.desc = *desc;
    const int32_t result = endpoint_init(&endpoint->kit);
    if (result != HCCL_SUCCESS) {
        free(endpoint);
        return result;
    }
    *outCtx = endpoint;
    *outOps = &ops;
    return HCCL_SUCCESS;
}

int32_t HcommNicPluginCreateChannel(void *epCtx, const HcommChannelDesc *desc, void **outCtx,
                                    HcommNicChannelOps **outOps)
{
    (void)epCtx, (void)desc, (void)outCtx, (void)outOps;
    return HCCL_E_NOT_SUPPORT;
}
