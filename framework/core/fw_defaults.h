/* The framework's private tables. */
#ifndef FW_DEFAULTS_H
#define FW_DEFAULTS_H

#include "hcomm_nic_plugin.h"

/* Copies a validated table of any length, and fills each gap with a default. */
void fw_copy_endpoint_ops(HcommNicEndpointOps *copy, const HcommNicEndpointOps *given);
void fw_copy_channel_ops(HcommNicChannelOps *copy, const HcommNicChannelOps *given);

/* The slots of such a copy that are the plugin's own, as HCOMM_NIC_CHANNEL_SLOT_BIT. */
uint64_t fw_filled_channel_slots(const HcommNicChannelOps *copy);

/* Makes every slot report the use of a destroyed channel. */
void fw_retire_channel_ops(HcommNicChannelOps *ops);

#endif
