/* The socket plugin's `diag` extension: UDP probes and traces on any Linux interface. */
#ifndef SOCKET_DIAG_H
#define SOCKET_DIAG_H

#include "hcomm_nic_diag.h"

#define SOCKET_PROTOCOL ((CommProtocol)1100)

extern const HcommNicDiagOps socket_diag_ops;

/* Frees what the extension keeps for an endpoint. Call it when the endpoint ends. */
void socket_diag_release(void *endpoint_ctx);

#endif
