/* The RoCE plugin's table. */
#include "roce.h"

#define PREFIX "HCOMM_NIC_ROCE_"

const HcommNicOptionInfo roce_options[ROCE_OPTION_COUNT] = {
    KIT_OPTION_TEXT(
        PREFIX "DEVICE", "",
        "NAME or NAME:PORT of the verbs device; by default, the one with the endpoint's address."),
    KIT_OPTION_INT(PREFIX "GID_INDEX", "-1", -1, 255,
                   "Entry of the GID table; -1 takes the RoCE v2 entry for the endpoint's address."),
};

static const struct kit_plugin plugin = {
    .name = "roce",
    .description = "RoCE v2 on libibverbs",
    .version = HCOMM_NIC_VERSION_STRING,
    .protocols = {COMM_PROTOCOL_ROCE},
    .protocol_count = 1,
    .flags = HCOMM_NIC_CAP_CROSS_HOST,
    .options = roce_options,
    .option_count = ROCE_OPTION_COUNT,
    .endpoint_bytes = sizeof(struct roce_endpoint),
    .channel_bytes = sizeof(struct roce_channel),
    .list_devices = roce_list_devices,
    .endpoint_init = roce_endpoint_init,
    .endpoint_fini = roce_endpoint_fini,
    .region_register = roce_region_register,
    .region_unregister = roce_region_unregister,
    .region_import = roce_region_import,
    .rdma = &roce_driver,
    .diag = &roce_diag,
};

KIT_EXPORT_PLUGIN(plugin);
