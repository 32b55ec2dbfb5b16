/* What this process may do with a range of its memory. Private to the kit. */
#ifndef KIT_ACCESS_H
#define KIT_ACCESS_H

#include "kit_transport.h"

/* Of the files behind HcommNicMemAlloc, which no process maps twice as its own. */
#define KIT_ALLOCATION_NAME "hcomm-nic-memory"

/* Logs and returns an error unless all of it can be read, and written where it is writable, with no signal.
 */
int32_t kit_access_check(const CommMem *mem, uint16_t *rights);

/* Faults pages in, changing no byte. Returns the first address whose access would raise a signal, or `to`. */
uint64_t kit_access_touch(uint64_t from, uint64_t to, bool writes);

#endif
