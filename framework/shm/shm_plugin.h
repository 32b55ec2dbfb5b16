/* The built-in shared-memory transport, as the framework sees it: a plugin's entry points. */
#ifndef SHM_PLUGIN_H
#define SHM_PLUGIN_H

#include "hcomm_nic_plugin.h"

const HcommNicPluginInfo *shm_info(void);
int32_t shm_create_endpoint(const EndpointDesc *desc, void **ctx, HcommNicEndpointOps **ops);
int32_t shm_create_channel(void *endpoint_ctx, const HcommChannelDesc *desc, void **ctx,
                           HcommNicChannelOps **ops);
const void *shm_get_extension(const char *name, uint32_t version);

/* Behind HcommNicMemAlloc and HcommNicMemFree. */
int32_t shm_allocate(uint64_t bytes, void **address);
int32_t shm_free(void *address);

/* Behind HcommNicHost::runExclusive. */
int32_t shm_run_exclusive(void *dst, uint64_t bytes, void (*work)(void *argument), void *argument);

/*
 * Notes a registration with a plugin that may pin pages, if it is of HcommNicMemAlloc memory. Call the first
 * before the plugin, and the second after it, with NULL if it failed. The third takes NULL for every handle.
 */
struct shm_pin;
int32_t shm_pin_begin(const void *endpoint, const CommMem *mem, struct shm_pin **pin);
void shm_pin_end(struct shm_pin *pin, void *const *handle);
void shm_unpin(const void *endpoint, void *const *handle);

#endif
