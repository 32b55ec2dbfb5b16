/* Who serves each protocol. It is settled once, by the first of these calls, and never changes after. */
#ifndef FW_REGISTRY_H
#define FW_REGISTRY_H

#include "fw_plugin.h"

const struct fw_plugin *fw_registry_find(CommProtocol protocol);
bool fw_registry_find_name(const char *name, CommProtocol *protocol);
int32_t fw_registry_load_only(const char *path);

/* Logs where plugins were looked for, and what was left out. */
void fw_registry_log_search(void);

/* Logs that nobody serves the protocol, who serves what, and the search. */
void fw_registry_log_unserved(CommProtocol protocol);

#endif
