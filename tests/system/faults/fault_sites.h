/* The injector's decisions: which call fails, and what a process still holds when it exits. */
#ifndef TESTS_FAULT_SITES_H
#define TESTS_FAULT_SITES_H

#include <stdbool.h>

/* Whether this call is the one to fail; if so, errno is set. */
bool fault_strikes(const char *call, int error);

/* Both take heap blocks and mappings, and NULL. */
void *fault_block_taken(void *block);
void fault_block_returned(const void *block);

#endif
