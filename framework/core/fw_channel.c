/* The channel's control calls. */
#include <inttypes.h>
#include <stdlib.h>

#include "fw_defaults.h"
#include "fw_desc.h"
#include "fw_holder.h"
#include "fw_log.h"
#include "hcomm_nic.h"

enum {
    MAX_BATCH = 1 << 20
};

static int32_t dispose(struct fw_channel *channel, const struct fw_plugin *plugin)
{
    const int32_t result = fw_plugin_destroyed(plugin, "channel", channel->ops.destroy(channel->ctx));
    struct fw_layer_channel *layers = channel->layers;

    fw_channel_recycle(channel);
    fw_layers_release_channel(layers);
    return result;
}

bool fw_channel_destroy(ChannelHandle handle, int32_t *first_error)
{
    struct fw_channel *channel = fw_channel_withdraw(handle);
    if (channel == NULL)
        return false;
    struct fw_endpoint *endpoint = channel->endpoint;
    const int32_t result = dispose(channel, endpoint->plugin);
    fw_endpoint_release(endpoint);
    if (*first_error == HCCL_SUCCESS)
        *first_error = result;
    return true;
}

/* As upstream, a refused table's `destroy` still runs, provided that the slot there is `destroy`. */
static int32_t refuse(const struct fw_plugin *plugin, const HcommNicChannelOps *ops, void *ctx,
                      const struct fw_reason *reason)
{
    if (ops != NULL && ops->header.size >= offsetof(HcommNicChannelOps, getStatus) &&
        !fw_is_pre_rfc_channel_ops(ops) && ops->destroy != NULL)
        ops->destroy(ctx);
    return FW_ERROR(HCCL_E_INTERNAL, "%s The table of plugin[%s] is refused.", reason->text, plugin->name);
}

static int32_t create(struct fw_endpoint *endpoint, const HcommChannelDesc *desc, ChannelHandle *handle)
{
    const struct fw_plugin *plugin = endpoint->plugin;
    HcommNicChannelOps *ops = NULL;
    struct fw_reason reason;
    struct fw_channel *channel = fw_channel_allocate();
    if (channel == NULL)
        return FW_ERROR(HCCL_E_MEMORY, "no memory for a channel.");

    int32_t result = plugin->create_channel(endpoint->ctx, desc, &channel->ctx, &ops);
    if (result == HCCL_SUCCESS && !fw_validate_channel_ops(ops, &reason))
        result = refuse(plugin, ops, channel->ctx, &reason);
    if (result != HCCL_SUCCESS) {
        fw_channel_recycle(channel);
        return result;
    }
    fw_copy_channel_ops(&channel->ops, ops);
    channel->slots = fw_filled_channel_slots(&channel->ops);
    result = fw_layers_wrap_channel(endpoint->layers, desc, &channel->ops, &channel->layers);
    if (result == HCCL_SUCCESS)
        result = channel->ops.init(channel->ctx);
    if (result == HCCL_SUCCESS && (*handle = fw_channel_publish(channel, endpoint)) == 0)
        result =
            FW_ERROR(HCCL_E_NOT_FOUND, "HcommChannelCreate: the endpoint was destroyed during the call.");
    if (result != HCCL_SUCCESS)
        dispose(channel, plugin);
    return result;
}

static int32_t create_all(struct fw_endpoint *endpoint, const HcommChannelDesc *given, uint32_t count,
                          ChannelHandle *handles)
{
    HcommChannelDesc *descs = calloc(count, sizeof *descs);
    int32_t result =
        descs != NULL ? HCCL_SUCCESS : FW_ERROR(HCCL_E_MEMORY, "no memory for %u channels.", count);
    uint32_t made = 0;

    for (uint32_t i = 0; i < count && result == HCCL_SUCCESS; i++)
        result = fw_desc_normalise(&given[i], &descs[i]);
    while (made < count && result == HCCL_SUCCESS) {
        result = create(endpoint, &descs[made], &handles[made]);
        made += result == HCCL_SUCCESS;
    }
    if (result != HCCL_SUCCESS) {
        while (made > 0)
            fw_channel_destroy(handles[--made], &result);
        memset(handles, 0, count * sizeof handles[0]);
    }
    free(descs);
    return result;
}

HcommResult HcommChannelCreate(EndpointHandle ep, CommEngine engine, HcommChannelDesc *descs,
                               uint32_t channelNum, ChannelHandle *channels)
{
    (void)engine;
    if (ep == NULL || descs == NULL || channels == NULL)
        return FW_ERROR(HCCL_E_PTR, "HcommChannelCreate: an argument is NULL.");
    if (channelNum == 0 || channelNum > MAX_BATCH)
        return FW_ERROR(HCCL_E_PARA, "HcommChannelCreate: channelNum[%u] is invalid, expected 1 to %d.",
                        channelNum, MAX_BATCH);
    struct fw_endpoint *endpoint = fw_endpoint_get(ep);
    if (endpoint == NULL) {
        fw_layers_report(ABI_RULE_USE_ENDPOINT_ORDER, "HcommChannelCreate",
                         "the endpoint is unknown or destroyed");
        return FW_ERROR(HCCL_E_NOT_FOUND, "HcommChannelCreate: endpoint[%p] is unknown or destroyed.", ep);
    }
    const int32_t result = create_all(endpoint, descs, channelNum, channels);
    fw_endpoint_release(endpoint);
    return result;
}

HcommResult HcommChannelCreateWithConfig(EndpointHandle ep, CommEngine engine, HcommChannelDesc *descs,
                                         uint32_t channelNum, HcommChannelConfig config,
                                         ChannelHandle *channels)
{
    (void)config; /* nothing in it concerns a host channel */
    return HcommChannelCreate(ep, engine, descs, channelNum, channels);
}

HcommResult HcommChannelGetStatus(const ChannelHandle *channelList, uint32_t listNum, int32_t *statusList)
{
    if (channelList == NULL || statusList == NULL)
        return FW_ERROR(HCCL_E_PTR, "HcommChannelGetStatus: an argument is NULL.");
    if (listNum == 0)
        return FW_ERROR(HCCL_E_PARA, "HcommChannelGetStatus: the list is empty.");
    for (uint32_t i = 0; i < listNum; i++) {
        const struct fw_channel *channel = fw_channel_find(channelList[i]);
        int32_t status = HCOMM_CHANNEL_STATUS_READY;
        if (channel == NULL) {
            fw_layers_report(ABI_RULE_USE_STALE_CHANNEL, __func__, "the channel is unknown or destroyed");
            return FW_ERROR(channelList[i] == 0 ? HCCL_E_PTR : HCCL_E_NOT_FOUND,
                            "HcommChannelGetStatus: channel[0x%" PRIx64 "] is unknown or destroyed.",
                            channelList[i]);
        }
        const int32_t result = channel->ops.getStatus(channel->ctx, &status);
        if (result != HCCL_SUCCESS)
            return result;
        statusList[i] = status;
    }
    return HCCL_SUCCESS;
}

HcommResult HcommNicChannelGetSlots(ChannelHandle channel, uint64_t *slots)
{
    if (channel == 0 || slots == NULL)
        return FW_ERROR(HCCL_E_PTR, "%s: an argument is NULL.", __func__);
    const struct fw_channel *found = fw_channel_find(channel);
    if (found == NULL)
        return FW_ERROR(HCCL_E_NOT_FOUND, "%s: channel[0x%" PRIx64 "] is unknown or destroyed.", __func__,
                        channel);
    *slots = found->slots;
    return HCCL_SUCCESS;
}

HcommResult HcommChannelDestroy(const ChannelHandle *channels, uint32_t channelNum)
{
    if (channels == NULL)
        return FW_ERROR(HCCL_E_PTR, "HcommChannelDestroy: the list is NULL.");
    if (channelNum == 0)
        return FW_ERROR(HCCL_E_PARA, "HcommChannelDestroy: the list is empty.");
    int32_t result = HCCL_SUCCESS;
    for (uint32_t i = 0; i < channelNum; i++) {
        if (!fw_channel_destroy(channels[i], &result) &&
            !fw_layers_report(ABI_RULE_USE_STALE_CHANNEL, __func__, "the channel is unknown or destroyed"))
            fw_log(HCOMM_NIC_LOG_WARNING,
                   "HcommChannelDestroy: channel[0x%" PRIx64 "] is unknown or destroyed.", channels[i]);
    }
    return result;
}
