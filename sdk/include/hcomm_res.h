/**
 * @file
 * Endpoints, registered memory and thread handles.
 *
 * Every call here may be made from any thread, and none waits for a peer. Outputs are set only on
 * success. Calls that take an endpoint return HCCL_E_NOT_FOUND for one that is NULL, unknown or
 * destroyed, and HCCL_E_NOT_SUPPORT if its plugin lacks the operation.
 */
#ifndef HCOMM_RES_H
#define HCOMM_RES_H

#include "hcomm_channel.h"
#include "hcomm_nic_base.h"
#include "hcomm_res_defs.h"

#ifdef __cplusplus
extern "C" {
#endif

/**
 * Opens the NIC that @p endpoint names, through whichever transport serves its protocol.
 *
 * The first host endpoint of a process loads the plugins. The descriptor is not kept.
 * @param[out] endpointHandle The caller's, until HcommEndpointDestroy().
 * @return 0; HCCL_E_PTR for a NULL argument; HCCL_E_PARA for a bad location, a protocol that nobody
 * serves or a plugin's bad table; HCCL_E_NOT_SUPPORT for a device endpoint; or the plugin's code.
 */
HCOMM_NIC_API HcommResult HcommEndpointCreate(const EndpointDesc *endpoint, EndpointHandle *endpointHandle);

/**
 * Closes an endpoint, with the registrations and imports that it still holds.
 *
 * Destroy its channels first: this library tolerates live ones, but CANN does not.
 * @return 0; HCCL_E_NOT_FOUND; HCCL_E_UNAVAIL or HCCL_E_MEMORY if it is closed, but a stopped peer may still
 * write to its HcommNicMemAlloc() memory, which is then only fit to be freed. A failure inside a plugin is
 * only logged.
 */
HCOMM_NIC_API HcommResult HcommEndpointDestroy(EndpointHandle ep);

/**
 * Gives a port that peers can dial, listening on a free one at the first call.
 *
 * The port stays the same, and stays open, for the life of the endpoint.
 * @param[out] port In host order, for HcommChannelDesc::port at both ends.
 * @return 0; HCCL_E_PTR; or the plugin's code if it cannot listen.
 */
HCOMM_NIC_API HcommResult HcommEndpointGetListenPort(EndpointHandle ep, uint32_t *port);

/**
 * Makes a range usable in transfers, as their local side or as a peer's target.
 *
 * The memory remains the caller's, and must stay mapped until HcommMemUnreg(). Pinning a large range
 * takes time. Neither @p memTag nor @p mem is kept.
 * @param memTag A label of at most 255 bytes; may be NULL.
 * @return 0; HCCL_E_PTR; HCCL_E_PARA for an empty, wrapping or unmapped range; HCCL_E_NOT_SUPPORT for device
 * memory; HCCL_E_MEMORY if it cannot be pinned.
 */
HCOMM_NIC_API HcommResult HcommMemReg(EndpointHandle ep, const char *memTag, const CommMem *mem,
                                      HcommMemHandle *memHandle);

/**
 * Ends a registration, and frees its exported descriptor.
 *
 * Transfers that use the range, the peer's too, must have finished. Later ones fail, even if the range is
 * registered again. Under the strict contract nothing lands through it once this has succeeded.
 * @return 0; HCCL_E_PTR; HCCL_E_NOT_FOUND for a handle that this endpoint does not hold; HCCL_E_UNAVAIL or
 * HCCL_E_MEMORY if a stopped peer may still write to HcommNicMemAlloc() memory, and the call is to be
 * repeated.
 */
HCOMM_NIC_API HcommResult HcommMemUnreg(EndpointHandle ep, HcommMemHandle memHandle);

/**
 * Describes a registration as bytes, which the application carries to the peer by its own means.
 *
 * @param[out] memDesc Owned by the registration, and valid until it is exported again or ended.
 * Copy it at once and never free it.
 * @return 0; HCCL_E_PTR; HCCL_E_NOT_FOUND for a handle that this endpoint does not hold.
 */
HCOMM_NIC_API HcommResult HcommMemExport(EndpointHandle ep, HcommMemHandle memHandle, void **memDesc,
                                         uint32_t *memDescLen);

/**
 * Makes a peer's exported range reachable from this endpoint's channels to that peer.
 *
 * The bytes are not kept. Some plugins reach only the ranges that existed when the channel was created.
 * @param[out] outMem Its @c addr plus an offset is the remote address in transfers. Never dereference it.
 * @return 0; HCCL_E_PTR; HCCL_E_PARA if the bytes are not a descriptor of this transport.
 */
HCOMM_NIC_API HcommResult HcommMemImport(EndpointHandle ep, const void *memDesc, uint32_t descLen,
                                         CommMem *outMem);

/**
 * Undoes the import of the same bytes. Transfers that use the range must have finished.
 * @return 0; HCCL_E_PTR; HCCL_E_PARA; HCCL_E_NOT_FOUND if they were not imported.
 */
HCOMM_NIC_API HcommResult HcommMemUnimport(EndpointHandle ep, const void *memDesc, uint32_t descLen);

/**
 * Allocates handles for the OnThread calls. They need no device, and start no thread.
 *
 * @param threadNum 1 to 1000.
 * @param notifyNumPerThread Only the first element is read; at most 64.
 * @param[out] threads @p threadNum handles, the caller's until HcommThreadFree().
 * @return 0; HCCL_E_PTR; HCCL_E_PARA for a bad count, COMM_ENGINE_AIV or an unknown engine.
 */
HCOMM_NIC_API HcommResult HcommThreadAlloc(CommEngine engine, uint32_t threadNum,
                                           const uint32_t *notifyNumPerThread, ThreadHandle *threads);

/**
 * Releases thread handles.
 * @return 0; HCCL_E_PTR; HCCL_E_PARA for a count outside 1 to 1000.
 */
HCOMM_NIC_API HcommResult HcommThreadFree(const ThreadHandle *threads, uint32_t threadNum);

#ifdef __cplusplus
}
#endif

#endif
