/* The framework's `[NicPlugin]` lines, and the services that it offers plugins. */
#ifndef FW_LOG_H
#define FW_LOG_H

#include "hcomm_nic_caps.h"

void fw_log(HcommNicLogLevel level, const char *format, ...) __attribute__((format(printf, 2, 3), cold));

/* Logs the cause of an error and yields `code`. */
#define FW_ERROR(code, ...) (fw_log(HCOMM_NIC_LOG_ERROR, __VA_ARGS__), (int32_t)(code))

extern const HcommNicHost fw_host;
void fw_set_default_timeout_s(uint32_t timeout_s);

#endif
