/* A plugin whose tables and results a test may change, through its exported `mock`. */
#ifndef MOCK_PLUGIN_H
#define MOCK_PLUGIN_H

#include "hcomm_nic_plugin.h"

struct mock {
    HcommNicPluginInfo info;
    bool null_info;
    HcommNicEndpointOps *endpoint_ops;
    HcommNicChannelOps *channel_ops;
    int32_t create_result, init_result;
    int channels_until_failure; /* 0 is never */
    int info_calls, endpoints, channels, destroys;
    void (*on_destroy)(void);
    HcommChannelDesc desc; /* the last one seen */
    char contexts[2];
};

#endif
