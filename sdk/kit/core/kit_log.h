/* Logging, to the host's logger when it gave one and else to stderr under HCOMM_NIC_LOG_LEVEL. */
#ifndef KIT_LOG_H
#define KIT_LOG_H

#include "hcomm_nic_caps.h"

/* Names this plugin in its log lines. `name` must be static. */
void kit_log_set_source(const char *name);

/* Fits HcommNicCaps::setHost. */
void kit_set_host(const HcommNicHost *host);

/* The host's default notify timeout, or the documented one. */
uint32_t kit_default_timeout_s(void);

/* Keeps errno, so that "%m" is the caller's. */
void kit_log(HcommNicLogLevel level, const char *format, ...) __attribute__((format(printf, 2, 3), cold));

/* Logs the cause of an error and yields `code`: `return KIT_ERROR(HCCL_E_PARA, "...")`. */
#define KIT_ERROR(code, ...) (kit_log(HCOMM_NIC_LOG_ERROR, __VA_ARGS__), (int32_t)(code))

/* The stderr logger itself. Control characters are replaced, so a message is always one line. */
void kit_log_write(HcommNicLogLevel level, const char *source, const char *message);

/* Thread-safe strerror, with static text. */
const char *kit_strerror(int error);

#endif
