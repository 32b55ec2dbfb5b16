/* The ABI checks, as plain functions. Each is false, with the values found and expected, for a refusal. */
#ifndef FW_VALIDATE_H
#define FW_VALIDATE_H

#include <stdbool.h>

#include "hcomm_nic_plugin.h"

struct fw_reason {
    char text[1024];
};

/* Sets the text and returns false. */
bool fw_refuse(struct fw_reason *reason, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Why `path` could not be opened. A link that leads nowhere looks like a missing file, and is told apart. */
struct fw_reason fw_path_problem(const char *path, int error);

/* Whether a failure to load tells of this host, and not of the file. The loader gives its cause only as text.
 */
bool fw_is_host_failure(const char *text);

bool fw_validate_info(const char *path, const HcommNicPluginInfo *info, struct fw_reason *reason);
bool fw_validate_endpoint_ops(const HcommNicEndpointOps *ops, struct fw_reason *reason);
bool fw_validate_channel_ops(const HcommNicChannelOps *ops, struct fw_reason *reason);

/* True for a table that is refused because its slots may be in the pre-RFC order: call none of them. */
bool fw_is_pre_rfc_channel_ops(const HcommNicChannelOps *ops);

#endif
