/* The UB plugin's table. It has run on the mock only, never on UB hardware. */
#include "ub.h"

#define PREFIX "HCOMM_NIC_UB_"

const HcommNicOptionInfo ub_options[UB_OPTION_COUNT] = {
    KIT_OPTION_TEXT(PREFIX "DEVICE", "", "The device to use when several have the endpoint's EID."),
    KIT_OPTION_TEXT(
        PREFIX "RENDEZVOUS", "",
        "EID=IP pairs, comma-separated: where the TCP handshake finds an EID that is no IP address."),
    KIT_OPTION_INT(
        PREFIX "TRUST_LIBRARY", "0", 0, 1,
        "1 lets a build without the vendor's headers use a real liburma, whose layouts may differ."),
};

static const struct kit_plugin plugin = {
    .name = "ub",
#ifdef HCOMM_URMA_MOCK_MARKER
    .description = "UB on liburma, built for the mock",
#else
    .description = "UB on liburma",
#endif
    .version = HCOMM_NIC_VERSION_STRING,
    .protocols = {COMM_PROTOCOL_UB_CTP, COMM_PROTOCOL_UBC_TP},
    .protocol_count = 2,
    .flags = HCOMM_NIC_CAP_CROSS_HOST,
    .options = ub_options,
    .option_count = UB_OPTION_COUNT,
    .endpoint_bytes = sizeof(struct ub_endpoint),
    .channel_bytes = sizeof(struct ub_channel),
    .list_devices = ub_list_devices,
    .rendezvous_address = ub_rendezvous_address,
    .endpoint_init = ub_endpoint_init,
    .endpoint_fini = ub_endpoint_fini,
    .region_register = ub_region_register,
    .region_unregister = ub_region_unregister,
    .region_import = ub_region_import,
    .region_unimport = ub_region_unimport,
    .rdma = &ub_driver,
};

KIT_EXPORT_PLUGIN(plugin);
