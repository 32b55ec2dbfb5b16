/* The back end for the monitor: UD probes, and the traces and LLDP of the port's network interface. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "roce_ud.h"

enum {
    MAX_ADDRESSES = 1024,
    TRACE_COST_MS = 100, /* the last hop is silent on port 4791, and is given this long */
};

/* The list has each device's addresses together. Takes the first IPv4 one, or else the first routable one. */
static bool choose_address(const HcommNicDeviceInfo *list, uint32_t count, const HcommNicDiagDevice *device,
                           struct kit_address *chosen)
{
    CommAddr comm;
    struct kit_address of_interface;
    const bool is_interface = device->name != NULL &&
                              kit_diag_find_interface(device, &comm) == HCCL_SUCCESS &&
                              kit_address_from_comm(&comm, &of_interface);
    const char *previous = NULL;
    uint32_t position = 0;
    *chosen = (struct kit_address){{0}};
    for (uint32_t i = 0; i < count && !kit_address_is_v4(chosen); i++) {
        struct kit_address ip;
        if (!kit_address_from_comm(&list[i].addr, &ip) || kit_address_is_link_local(&ip))
            continue;
        position += previous != NULL && strcmp(previous, list[i].name) != 0;
        previous = list[i].name;
        const bool named =
            device->name != NULL ? strcmp(device->name, list[i].name) == 0 : position == device->id;
        if ((is_interface ? kit_address_equal(&ip, &of_interface) : named) &&
            (kit_address_is_any(chosen) || kit_address_is_v4(&ip)))
            *chosen = ip;
    }
    return !kit_address_is_any(chosen);
}

static int32_t resolve_device(const HcommNicDiagDevice *device, CommAddr *address)
{
    HcommNicDeviceInfo *list = malloc(MAX_ADDRESSES * sizeof *list);
    if (list == NULL)
        return KIT_DIAG_ERROR(HCCL_E_MEMORY, "out of memory");
    uint32_t count = 0;
    struct kit_address ip;
    roce_list_devices(COMM_PROTOCOL_ROCE, list, MAX_ADDRESSES, &count);
    const bool found = choose_address(list, count < MAX_ADDRESSES ? count : MAX_ADDRESSES, device, &ip);
    free(list);
    if (!found && device->name != NULL)
        return KIT_DIAG_ERROR(HCCL_E_NOT_FOUND,
                              "\"%s\" is no device with a routable RoCE v2 address; see `hcomm-info`",
                              device->name);
    if (!found)
        return KIT_DIAG_ERROR(HCCL_E_NOT_FOUND,
                              "there is no device %u with a routable RoCE v2 address; see `hcomm-info`",
                              device->id);
    *address = kit_address_to_comm(&ip);
    return HCCL_SUCCESS;
}

static int32_t get_counters(struct kit_endpoint *base, HcommNicDiagCounters *counters)
{
    const struct roce_device *device = &roce_endpoint_of(base)->device;
    const int32_t result = kit_diag_read_interface(base, counters);
    char folder[PATH_MAX];

    snprintf(folder, sizeof folder, "%s/ports/%u", device->context->device->ibdev_path, device->port);
    kit_diag_read_rdma_port(counters, folder);
    return result;
}

/* A UD message is one packet. */
static uint32_t max_bytes(struct kit_endpoint *base)
{
    const struct roce_device *device = &roce_endpoint_of(base)->device;
    struct ibv_port_attr port;
    const bool known = ibv_query_port(device->context, device->port, &port) == 0 &&
                       port.active_mtu >= IBV_MTU_256 && port.active_mtu <= IBV_MTU_4096;
    return (uint32_t)roce_mtu_bytes(known ? port.active_mtu : IBV_MTU_256);
}

const struct kit_diag_backend roce_diag = {
    .limits = {.traceCostMs = TRACE_COST_MS, .minSrcPort = ROCE_MIN_SRC_PORT},
    .resolve_device = resolve_device,
    .get_counters = get_counters,
    .udp_port = KIT_DIAG_ROCE_PORT,
    .open = roce_ud_open,
    .close = roce_ud_close,
    .max_bytes = max_bytes,
    .route = roce_ud_route,
    .unroute = roce_ud_unroute,
    .send = roce_ud_send,
};
