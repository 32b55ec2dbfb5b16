/* The built-in shared-memory transport, as the framework sees it: a plugin's entry points. */
#ifndef SHM_PLUGIN_H
#define SHM_PLUGIN_H

#include "hcomm_nic_plugin.h"

extern const HcommNicPluginInfo shm_info;
int32_t shm_create_endpoint(const EndpointDesc *desc, void **ctx, HcommNicEndpointOps **ops);
int32_t shm_create_channel(void *endpoint_ctx, const HcommChannelDesc *desc, void **ctx,
                           HcommNicChannelOps **ops);
const void *shm_get_extension(const char *name, uint32_t version);

/* Behind HcommNicMemAlloc and HcommNicMemFree. */
int32_t shm_allocate(uint64_t bytes, void **address);
int32_t shm_free(void *address);

#endif
