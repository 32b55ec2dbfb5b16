/* The framework's private tables. */
#ifndef FW_DEFAULTS_H
#define FW_DEFAULTS_H

#include "hcomm_nic_plugin.h"

/* Copies a validated table of any length, and fills each gap with a default. */
void fw_copy_endpoint_ops(HcommNicEndpointOps *copy, const HcommNicEndpointOps *given);
void fw_copy_channel_ops(HcommNicChannelOps *copy, const HcommNicChannelOps *given);

/* Makes every slot report the use of a destroyed channel. */
void fw_retire_channel_ops(HcommNicChannelOps *ops);

#endif
