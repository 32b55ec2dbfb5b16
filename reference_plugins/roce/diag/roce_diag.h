/* The roce plugin's `diag` extension: UD probes, and the traces and LLDP of the port's network interface. */
#ifndef ROCE_DIAG_H
#define ROCE_DIAG_H

#include "hcomm_nic_diag.h"

extern const HcommNicDiagOps roce_diag_ops;

/* Frees what the extension keeps for an endpoint. Call it before the endpoint's device is closed. */
void roce_diag_release(void *endpoint_ctx);

#endif
