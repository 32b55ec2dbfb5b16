/* Takes the place of the layers in a build without libffi. */
#include <stdlib.h>

#include "fw_layers.h"
#include "fw_log.h"

int32_t fw_layers_wrap_endpoint(const char *plugin_name, HcommNicEndpointOps *ops,
                                struct fw_layer_endpoint **state)
{
    const char *wanted = secure_getenv("HCOMM_NIC_LAYERS");
    (void)plugin_name, (void)ops;
    *state = NULL;
    if (wanted != NULL && *wanted != '\0')
        return FW_ERROR(HCCL_E_NOT_SUPPORT,
                        "this build has no layers: unset HCOMM_NIC_LAYERS, or build with libffi.");
    return HCCL_SUCCESS;
}

int32_t fw_layers_wrap_channel(struct fw_layer_endpoint *endpoint, const HcommChannelDesc *desc,
                               HcommNicChannelOps *ops, struct fw_layer_channel **state)
{
    (void)endpoint, (void)desc, (void)ops;
    *state = NULL;
    return HCCL_SUCCESS;
}

void fw_layers_release_endpoint(struct fw_layer_endpoint *state)
{
    (void)state;
}

void fw_layers_release_channel(struct fw_layer_channel *state)
{
    (void)state;
}

bool fw_layers_report(enum abi_rule_id rule, const char *function, const char *mistake)
{
    (void)rule, (void)function, (void)mistake;
    return false;
}
