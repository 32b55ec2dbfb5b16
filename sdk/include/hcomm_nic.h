/**
 * @file
 * The whole application API: HCOMM's calls, and what this framework adds to them.
 */
#ifndef HCOMM_NIC_H
#define HCOMM_NIC_H

#include "hcomm_channel.h"
#include "hcomm_nic_caps.h"
#include "hcomm_primitives.h"
#include "hcomm_res.h"

#ifdef __cplusplus
extern "C" {
#endif

/**
 * Allocates zeroed, page-aligned memory that the built-in transport maps into the peer, so that a
 * transfer is one copy and no system call. Every other transport treats it as ordinary memory. It must
 * still be registered. Each allocation holds one file descriptor, and a forked child shares its pages.
 * Thread-safe.
 *
 * @param size Bytes, above 0.
 * @param[out] addr The memory, which the caller gives back with HcommNicMemFree().
 * @return 0; PTR; PARA for size 0; MEMORY; SYSCALL.
 */
HCOMM_NIC_API HcommResult HcommNicMemAlloc(uint64_t size, void **addr);

/**
 * Frees memory from HcommNicMemAlloc(). If a peer has mapped it, its pages go back to the system all the
 * same, and a forked child loses them too. Thread-safe.
 *
 * @param addr The start of the allocation, or NULL, which does nothing.
 * @return 0; NOT_FOUND for any other address; UNAVAIL while it is registered with the built-in transport.
 */
HCOMM_NIC_API HcommResult HcommNicMemFree(void *addr);

/**
 * Loads this one plugin in place of the usual discovery; the built-in transport serves nothing either.
 * It must come before any other call that needs a plugin. Runs the file's code. Thread-safe.
 *
 * @param path The plugin.
 * @return 0; PTR; UNAVAIL if discovery has already run; OPEN_FILE_FAILURE if the file is refused.
 */
HCOMM_NIC_API HcommResult HcommNicLoadOnly(const char *path);

/**
 * Tells who serves a protocol. Runs discovery if it has not run. Thread-safe.
 *
 * @param protocol The protocol.
 * @param[out] info The plugin's static description. May be NULL.
 * @param[out] path Its file, valid until the process ends, or NULL for the built-in. May be NULL.
 * @return 0, or NOT_FOUND.
 */
HCOMM_NIC_API HcommResult HcommNicGetPlugin(CommProtocol protocol, const HcommNicPluginInfo **info,
                                            const char **path);

/**
 * Finds the lowest protocol that a plugin serves. Runs discovery if it has not run. Thread-safe.
 *
 * @param pluginName The name in its info, or NAME where its file is `libhcomm_nic_NAME.so[.N]`.
 * @param[out] protocol The protocol.
 * @return 0; PTR; NOT_FOUND.
 */
HCOMM_NIC_API HcommResult HcommNicFindProtocol(const char *pluginName, CommProtocol *protocol);

/**
 * Logs as errors the folders that were searched for plugins, and each file or variable that was left out,
 * with the reason. For a program that misses a plugin after one of the two calls above; HcommEndpointCreate()
 * does it unasked. Runs discovery if it has not run. Thread-safe.
 */
HCOMM_NIC_API void HcommNicLogSearch(void);

/**
 * Gets an extension of the plugin that serves a protocol. Runs discovery if it has not run. Read the table
 * through HcommNicCopyTable(). Thread-safe.
 *
 * @param protocol The protocol.
 * @param name The extension.
 * @param version The version that the caller was built for.
 * @param[out] extension The plugin's static table.
 * @return 0; PTR; NOT_FOUND if nobody serves the protocol; NOT_SUPPORT if the plugin lacks the extension.
 */
HCOMM_NIC_API HcommResult HcommNicGetExtension(CommProtocol protocol, const char *name, uint32_t version,
                                               const void **extension);

/**
 * Gets an extension of an endpoint's plugin, with the context that its slots take. Never blocks.
 * Thread-safe.
 *
 * @param endpoint The endpoint.
 * @param name The extension.
 * @param version The version that the caller was built for.
 * @param[out] extension The plugin's static table.
 * @param[out] ctx The plugin's own context, valid until the endpoint is destroyed.
 * @return 0; PTR; NOT_FOUND for an unknown endpoint; NOT_SUPPORT if the plugin lacks the extension.
 */
HCOMM_NIC_API HcommResult HcommNicEndpointGetExtension(EndpointHandle endpoint, const char *name,
                                                       uint32_t version, const void **extension, void **ctx);

/**
 * Names a result code. Never blocks. Thread-safe.
 *
 * @param result Any value.
 * @return Static text such as "TIMEOUT", or "UNKNOWN".
 */
HCOMM_NIC_API const char *HcommNicResultName(HcommResult result);

#ifdef __cplusplus
}
#endif

#endif
