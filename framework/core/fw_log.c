#include "fw_log.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

#include "kit_base.h"
#include "shm_plugin.h"

static _Atomic uint32_t default_timeout_s = HCOMM_NIC_DEFAULT_TIMEOUT_S;

void fw_log(HcommNicLogLevel level, const char *format, ...)
{
    char message[1400];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    kit_log_write(level, "NicPlugin", message);
}

static uint32_t get_default_timeout_s(void)
{
    return default_timeout_s;
}

void fw_set_default_timeout_s(uint32_t timeout_s)
{
    default_timeout_s = timeout_s;
}

const HcommNicHost fw_host = {
    .header = {1, HCOMM_NIC_HOST_MAGIC_WORD, sizeof fw_host, 0},
    .log = kit_log_write,
    .getDefaultTimeout = get_default_timeout_s,
    .runExclusive = shm_run_exclusive,
};
