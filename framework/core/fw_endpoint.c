/* The endpoint and memory calls. */
#include <stdlib.h>

#include "fw_defaults.h"
#include "fw_holder.h"
#include "fw_log.h"
#include "fw_registry.h"
#include "hcomm_nic.h"
#include "shm_plugin.h"

static int32_t destroy(struct fw_endpoint *endpoint)
{
    const int32_t result =
        fw_plugin_destroyed(endpoint->plugin, "endpoint", endpoint->ops.destroy(endpoint->ctx));

    shm_unpin(endpoint, NULL);
    fw_layers_release_endpoint(endpoint->layers);
    free(endpoint);
    return result;
}

int32_t fw_endpoint_release(struct fw_endpoint *endpoint)
{
    return fw_endpoint_put(endpoint) ? destroy(endpoint) : HCCL_SUCCESS;
}

static int32_t create(const struct fw_plugin *plugin, const EndpointDesc *desc, EndpointHandle *handle)
{
    HcommNicEndpointOps *ops = NULL;
    struct fw_reason reason;
    struct fw_endpoint *endpoint = calloc(1, sizeof *endpoint);
    if (endpoint == NULL)
        return FW_ERROR(HCCL_E_MEMORY, "no memory for an endpoint.");

    endpoint->plugin = plugin;
    int32_t result = plugin->create_endpoint(desc, &endpoint->ctx, &ops);
    /* As upstream, no slot of a refused table is called, so its ctx is lost. */
    if (result == HCCL_SUCCESS && !fw_validate_endpoint_ops(ops, &reason))
        result = FW_ERROR(HCCL_E_PARA, "%s The table of plugin[%s] is refused.", reason.text, plugin->name);
    if (result != HCCL_SUCCESS) {
        free(endpoint);
        return result;
    }
    fw_copy_endpoint_ops(&endpoint->ops, ops);
    result = fw_layers_wrap_endpoint(plugin->name, &endpoint->ops, &endpoint->layers);
    if (result == HCCL_SUCCESS)
        result = endpoint->ops.init(endpoint->ctx);
    if (result == HCCL_SUCCESS)
        *handle = fw_endpoint_publish(endpoint);
    else
        destroy(endpoint);
    return result;
}

HcommResult HcommEndpointCreate(const EndpointDesc *endpoint, EndpointHandle *endpointHandle)
{
    if (endpoint == NULL || endpointHandle == NULL)
        return FW_ERROR(HCCL_E_PTR, "HcommEndpointCreate: an argument is NULL.");
    if (endpoint->loc.locType == ENDPOINT_LOC_TYPE_DEVICE)
        return FW_ERROR(HCCL_E_NOT_SUPPORT, "HcommEndpointCreate: only host endpoints are supported.");
    if (endpoint->loc.locType != ENDPOINT_LOC_TYPE_HOST)
        return FW_ERROR(HCCL_E_PARA,
                        "HcommEndpointCreate: locType[%d] is invalid: set ENDPOINT_LOC_TYPE_HOST.",
                        (int)endpoint->loc.locType);
    const struct fw_plugin *plugin = fw_registry_find(endpoint->protocol);
    if (plugin != NULL)
        return create(plugin, endpoint, endpointHandle);
    fw_registry_log_unserved(endpoint->protocol);
    return HCCL_E_PARA;
}

static int32_t unknown(const char *function, EndpointHandle handle)
{
    fw_layers_report(ABI_RULE_USE_ENDPOINT_ORDER, function, "the endpoint is unknown or destroyed");
    return FW_ERROR(HCCL_E_NOT_FOUND, "%s: endpoint[%p] is unknown or destroyed.", function, handle);
}

HcommResult HcommEndpointDestroy(EndpointHandle ep)
{
    struct fw_endpoint *endpoint = fw_endpoint_withdraw(ep);
    if (endpoint == NULL)
        return unknown(__func__, ep);

    ChannelHandle channel = fw_endpoint_any_channel(endpoint);
    if (channel != 0 && !fw_layers_report(ABI_RULE_USE_ENDPOINT_ORDER, __func__, "it still has channels"))
        fw_log(HCOMM_NIC_LOG_WARNING, "endpoint[%p] still has channels, which are destroyed with it.", ep);
    int32_t result = HCCL_SUCCESS;
    for (; channel != 0; channel = fw_endpoint_any_channel(endpoint))
        fw_channel_destroy(channel, &result);
    const int32_t released = fw_endpoint_release(endpoint);
    return result != HCCL_SUCCESS ? result : released;
}

/* The body of a call that is one slot. */
#define FORWARD(handle, slot, ...)                                         \
    struct fw_endpoint *endpoint = fw_endpoint_get(handle);                \
    if (endpoint == NULL)                                                  \
        return unknown(__func__, handle);                                  \
    const int32_t result = endpoint->ops.slot(endpoint->ctx, __VA_ARGS__); \
    fw_endpoint_release(endpoint);                                         \
    return result

HcommResult HcommEndpointGetListenPort(EndpointHandle ep, uint32_t *port)
{
    FORWARD(ep, getListenPort, port);
}

/* The built-in transport must not replace pages that a device holds, so it is told of those. */
HcommResult HcommMemReg(EndpointHandle ep, const char *memTag, const CommMem *mem, HcommMemHandle *memHandle)
{
    struct fw_endpoint *endpoint = fw_endpoint_get(ep);
    struct shm_pin *pin = NULL;

    if (endpoint == NULL)
        return unknown(__func__, ep);
    int32_t result = endpoint->plugin->may_pin ? shm_pin_begin(endpoint, mem, &pin) : HCCL_SUCCESS;
    if (result == HCCL_SUCCESS)
        result = endpoint->ops.registerMemory(endpoint->ctx, mem, memTag, memHandle);
    shm_pin_end(pin, result == HCCL_SUCCESS ? memHandle : NULL);
    fw_endpoint_release(endpoint);
    return result;
}

HcommResult HcommMemUnreg(EndpointHandle ep, HcommMemHandle memHandle)
{
    struct fw_endpoint *endpoint = fw_endpoint_get(ep);

    if (endpoint == NULL)
        return unknown(__func__, ep);
    const int32_t result = endpoint->ops.unregisterMemory(endpoint->ctx, memHandle);
    if (result == HCCL_SUCCESS && endpoint->plugin->may_pin)
        shm_unpin(endpoint, &memHandle);
    fw_endpoint_release(endpoint);
    return result;
}

HcommResult HcommMemExport(EndpointHandle ep, HcommMemHandle memHandle, void **memDesc, uint32_t *memDescLen)
{
    FORWARD(ep, memoryExport, memHandle, memDesc, memDescLen);
}

HcommResult HcommMemImport(EndpointHandle ep, const void *memDesc, uint32_t descLen, CommMem *outMem)
{
    FORWARD(ep, memoryImport, memDesc, descLen, outMem);
}

HcommResult HcommMemUnimport(EndpointHandle ep, const void *memDesc, uint32_t descLen)
{
    FORWARD(ep, memoryUnimport, memDesc, descLen);
}

HcommResult HcommNicEndpointGetExtension(EndpointHandle endpoint, const char *name, uint32_t version,
                                         const void **extension, void **ctx)
{
    if (name == NULL || extension == NULL || ctx == NULL)
        return FW_ERROR(HCCL_E_PTR, "%s: an argument is NULL.", __func__);
    struct fw_endpoint *holder = fw_endpoint_get(endpoint);
    if (holder == NULL)
        return unknown(__func__, endpoint);
    const void *table = fw_plugin_extension(holder->plugin, name, version);
    if (table != NULL) {
        *extension = table;
        *ctx = holder->ctx;
    }
    fw_endpoint_release(holder);
    return table != NULL ? HCCL_SUCCESS : HCCL_E_NOT_SUPPORT;
}
