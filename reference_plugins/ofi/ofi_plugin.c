/* SPDX-License-Identifier: Apache-2.0 */
/* The plugin's table, and its endpoints. */
#include "ofi.h"

enum {
    OFI_PROTOCOL = 1103,
    OPTION_PROVIDER = 0,
    OPTION_DOMAIN = 1,
};

static const HcommNicOptionInfo options[] = {
    [OPTION_PROVIDER] = KIT_OPTION_TEXT("HCOMM_NIC_OFI_PROVIDER", "",
                                        "The libfabric provider, such as tcp, efa or shm; by default its "
                                        "first choice that reaches other hosts."),
    [OPTION_DOMAIN] = KIT_OPTION_TEXT("HCOMM_NIC_OFI_DOMAIN", "",
                                      "The provider's device, as fi_info names it; by default the one with "
                                      "the endpoint's address, or else the first."),
};

static int32_t ofi_endpoint_init(struct kit_endpoint *endpoint)
{
    struct ofi_endpoint *self = (struct ofi_endpoint *)endpoint;
    pthread_mutex_init(&self->lock, NULL);
    int32_t code = ofi_load_library();
    if (!code)
        code = ofi_choose_provider(self, kit_option_text(&options[OPTION_PROVIDER]),
                                   kit_option_text(&options[OPTION_DOMAIN]));
    if (code)
        return code;
    kit_log(HCOMM_NIC_LOG_INFO, "%s uses the provider %s, domain %s%s",
            kit_address_format(&endpoint->address).text, self->info->fabric_attr->prov_name,
            self->info->domain_attr->name, self->is_ordered ? "" : ", one request at a time");
    self->last_key = kit_rdma_random();
    int result = ofi_calls.fabric(self->info->fabric_attr, &self->fabric, NULL);
    if (!result && !self->binds_regions)
        result = fi_domain(self->fabric, self->info, &self->domain, NULL);
    return result ? ofi_error(result, "open its device") : HCCL_SUCCESS;
}

static void ofi_endpoint_fini(struct kit_endpoint *endpoint)
{
    struct ofi_endpoint *self = (struct ofi_endpoint *)endpoint;
    if (self->domain)
        fi_close(&self->domain->fid);
    if (self->fabric)
        fi_close(&self->fabric->fid);
    if (self->info)
        ofi_calls.freeinfo(self->info);
    pthread_mutex_destroy(&self->lock);
}

static const struct kit_plugin plugin = {
    .name = "ofi",
    .description = "Any libfabric provider with RMA",
    .version = HCOMM_NIC_VERSION_STRING,
    .protocols = {(CommProtocol)OFI_PROTOCOL},
    .protocol_count = 1,
    .flags = HCOMM_NIC_CAP_CROSS_HOST,
    .options = options,
    .option_count = KIT_COUNT(options),
    .endpoint_bytes = sizeof(struct ofi_endpoint),
    .channel_bytes = sizeof(struct ofi_channel),
    .list_devices = kit_list_interfaces,
    .endpoint_init = ofi_endpoint_init,
    .endpoint_fini = ofi_endpoint_fini,
    .region_register = ofi_register,
    .region_unregister = ofi_unregister,
    .region_import = ofi_import,
    .rdma = &ofi_driver,
};
KIT_EXPORT_PLUGIN(plugin);
