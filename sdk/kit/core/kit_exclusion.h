/* SPDX-License-Identifier: Apache-2.0 */
/* Keeps reductions into the same bytes apart, whichever channel, endpoint or plugin they come through. */
#ifndef KIT_EXCLUSION_H
#define KIT_EXCLUSION_H

#include "hcomm_nic_caps.h"
#include "hcomm_primitives.h"

/*
 * kit_reduce() into this process's memory. False, with nothing changed, while another process is reducing
 * there. That one may have been stopped, so give up all locks before the next try.
 */
bool kit_reduce_exclusively(void *dst, const void *src, uint64_t count, HcommDataType type, HcommReduceOp op);

/* HcommNicHost::runExclusive among this library's own threads, for a host that has none. */
int32_t kit_run_exclusive(void *dst, uint64_t bytes, void (*work)(void *argument), void *argument);

#endif
