/* How the framework hands its tables to the debugging layers named in HCOMM_NIC_LAYERS. */
#ifndef FW_LAYERS_H
#define FW_LAYERS_H

#include <stdbool.h>

#include "abi_rules.h"
#include "hcomm_nic_plugin.h"

struct fw_layer_endpoint;
struct fw_layer_channel;

/*
 * Each wrap is called once the private table has its defaults, and before `init`. It replaces slots with
 * closures, which get the plugin's own ctx as their first argument. With no layer set it changes nothing
 * and gives a NULL state. An error, already logged, leaves the table as it was and fails the create.
 */
int32_t fw_layers_wrap_endpoint(const char *plugin_name, HcommNicEndpointOps *ops,
                                struct fw_layer_endpoint **state);
int32_t fw_layers_wrap_channel(struct fw_layer_endpoint *endpoint, const HcommChannelDesc *desc,
                               HcommNicChannelOps *ops, struct fw_layer_channel **state);

/* After the object's `destroy`. An endpoint's channels are released first. NULL does nothing. */
void fw_layers_release_endpoint(struct fw_layer_endpoint *state);
void fw_layers_release_channel(struct fw_layer_channel *state);

/* A caller's mistake that the framework met before any slot. True if a layer has reported it. */
bool fw_layers_report(enum abi_rule_id rule, const char *function, const char *mistake);

#endif
