/* SPDX-License-Identifier: Apache-2.0 */
/* What the mock librdmacm needs of the mock libibverbs, beside the standard verbs. */
#ifndef VERBS_CM_H
#define VERBS_CM_H

#include <stddef.h>

#include "mock_host.h"

/* While a device is open, the hardware's thread calls `serve` whenever `fd` is readable. */
void hcomm_mock_cm_watch(int fd, void (*serve)(void));
/* These return an errno value, which is also in errno. The first gives 0 unless a fault fails the call. */
int hcomm_mock_cm_fault(const char *call);
int hcomm_mock_cm_refuse(int error, const char *call, const char *reason);
int hcomm_mock_cm_decline(int error, const char *call, const char *reason);
int hcomm_mock_cm_absent(const char *call, const char *feature);
/* Fits mock_host's list_addresses. It opens no device. */
size_t hcomm_mock_cm_addresses(struct mock_address **addresses);

#endif
