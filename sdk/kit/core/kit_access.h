/* What this process may do with a range of its memory. Private to the kit. */
#ifndef KIT_ACCESS_H
#define KIT_ACCESS_H

#include "hcomm_res_defs.h"

/* Logs and returns an error unless all of it is readable. Without /proc the caller is believed. */
int32_t kit_access_check(const CommMem *mem, bool *read_only);

#endif
