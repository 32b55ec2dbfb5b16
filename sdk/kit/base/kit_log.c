#include "kit_base.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "kit_text.h"

enum {
    LINE_BYTES = 1536,
    LEVEL_UNREAD = -2,
    LEVEL_OFF = -1
};

static const char *const level_names[] = {"error", "warning", "info", "debug"};
static _Atomic int log_level = LEVEL_UNREAD;
static _Atomic(const char *) log_source = "plugin";
static void (*_Atomic host_log)(HcommNicLogLevel, const char *, const char *) = kit_log_write;
static uint32_t (*_Atomic host_timeout_s)(void);
static _Atomic(kit_exclusive_runner) host_runner;

static void write_line(HcommNicLogLevel level, const char *source, const char *message)
{
    char line[LINE_BYTES];
    snprintf(line, sizeof line, "hcomm-nic %s: [%s] %s", level_names[level], source, message);
    kit_make_printable(line);
    fprintf(stderr, "%s\n", line);
}

static int read_level(void)
{
    const char *text = getenv("HCOMM_NIC_LOG_LEVEL");
    if (text == NULL || *text == '\0' || strcasecmp(text, "warn") == 0)
        return HCOMM_NIC_LOG_WARNING;
    if (strcasecmp(text, "off") == 0)
        return LEVEL_OFF;
    for (size_t level = 0; level < KIT_COUNT(level_names); level++) {
        if (strcasecmp(text, level_names[level]) == 0)
            return (int)level;
    }
    write_line(HCOMM_NIC_LOG_WARNING, "log",
               "HCOMM_NIC_LOG_LEVEL must be off, error, warning, info or debug; using warning");
    return HCOMM_NIC_LOG_WARNING;
}

void kit_log_write(HcommNicLogLevel level, const char *source, const char *message)
{
    int wanted = atomic_load(&log_level);
    if (wanted == LEVEL_UNREAD) {
        wanted = read_level();
        atomic_store(&log_level, wanted);
    }
    if ((uint32_t)level < KIT_COUNT(level_names) && (int)level <= wanted && message != NULL)
        write_line(level, source != NULL ? source : "plugin", message);
}

void kit_log(HcommNicLogLevel level, const char *format, ...)
{
    const int saved_errno = errno;
    char message[LINE_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    atomic_load (&host_log)(level, atomic_load(&log_source), message);
    errno = saved_errno;
}

void kit_log_set_source(const char *name)
{
    atomic_store(&log_source, name);
}

void kit_set_host(const HcommNicHost *host)
{
    HcommNicHost copy;

    if (!HcommNicCopyTable(host, HCOMM_NIC_HOST_MAGIC_WORD, HCOMM_NIC_HOST_MIN_SIZE, &copy, sizeof copy))
        return;
    atomic_store(&host_log, copy.log != NULL ? copy.log : kit_log_write);
    atomic_store(&host_timeout_s, copy.getDefaultTimeout);
    atomic_store(&host_runner, copy.runExclusive);
}

kit_exclusive_runner kit_host_runner(void)
{
    return atomic_load(&host_runner);
}

uint32_t kit_default_timeout_s(void)
{
    uint32_t (*const get)(void) = atomic_load(&host_timeout_s);
    return get != NULL ? get() : HCOMM_NIC_DEFAULT_TIMEOUT_S;
}

const char *kit_strerror(int error)
{
    /* glibc returns static text for every known code, so the buffer is needed only to tell. */
    char unknown[32];
    const char *text = strerror_r(error, unknown, sizeof unknown);
    return text == unknown ? "Unknown error" : text;
}

const char *kit_bind_strerror(int error)
{
    return error == EACCES ? "Permission denied; a port below 1024 needs CAP_NET_BIND_SERVICE"
                           : kit_strerror(error);
}
