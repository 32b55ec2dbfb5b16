/* SPDX-License-Identifier: Apache-2.0 */
/* Keeps reductions into the same bytes apart, whichever channel, endpoint or plugin they come through. */
#ifndef KIT_EXCLUSION_H
#define KIT_EXCLUSION_H

#include "kit_transport.h"

/* HcommNicHost::runExclusive among this library's own threads, for a host that has none. */
int32_t kit_run_exclusive(void *dst, uint64_t bytes, void (*work)(void *argument), void *argument);

#endif
