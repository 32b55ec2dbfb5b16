/* The endpoint and memory calls. */
#include <stdlib.h>

#include "fw_defaults.h"
#include "fw_holder.h"
#include "fw_log.h"
#include "fw_registry.h"
#include "hcomm_nic.h"

static void destroy(struct fw_endpoint *endpoint)
{
    const int32_t result = endpoint->ops.destroy(endpoint->ctx);
    if (result != HCCL_SUCCESS)
        fw_log(HCOMM_NIC_LOG_WARNING, "plugin[%s] endpoint destroy returned %d.", endpoint->plugin->name,
               result);
    fw_layers_release_endpoint(endpoint->layers);
    free(endpoint);
}

void fw_endpoint_release(struct fw_endpoint *endpoint)
{
    if (fw_endpoint_put(endpoint))
        destroy(endpoint);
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
    for (; channel != 0; channel = fw_endpoint_any_channel(endpoint))
        fw_channel_destroy(channel);
    fw_endpoint_release(endpoint);
    return HCCL_SUCCESS;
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

HcommResult HcommMemReg(EndpointHandle ep, const char *memTag, const CommMem *mem, HcommMemHandle *memHandle)
{
    FORWARD(ep, registerMemory, mem, memTag, memHandle);
}

HcommResult HcommMemUnreg(EndpointHandle ep, HcommMemHandle memHandle)
{
    FORWARD(ep, unregisterMemory, memHandle);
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
