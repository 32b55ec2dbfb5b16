/* SPDX-License-Identifier: Apache-2.0 */
/**
 * @file
 * What any plugin needs: logging, settings, addresses, byte order and the clock. Any thread may call these.
 *
 * The kit uses POSIX. Under `-std=c11`, include its headers first or define `_GNU_SOURCE`, as its CMake
 * targets do.
 */
#ifndef KIT_BASE_H
#define KIT_BASE_H

/** @cond */
#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE
#endif
/** @endcond */

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

#include "hcomm_nic_caps.h"

#ifdef __cplusplus
extern "C" {
#endif

/** The structure of this `type` whose `member` is at `pointer`. */
#define KIT_CONTAINER(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
/** The length of an array. */
#define KIT_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/** Names this plugin in its log lines. `name` must be static. KIT_EXPORT_PLUGIN() does it. */
void kit_log_set_source(const char *name);

/** Fits HcommNicCaps::setHost. KIT_EXPORT_PLUGIN() installs it. */
void kit_set_host(const HcommNicHost *host);

/** The type of HcommNicHost::runExclusive. */
typedef int32_t (*kit_exclusive_runner)(void *dst, uint64_t bytes, void (*work)(void *), void *argument);
/** The host's HcommNicHost::runExclusive, or NULL. */
kit_exclusive_runner kit_host_runner(void);

/** The host's default notify timeout, or the documented one. */
uint32_t kit_default_timeout_s(void);

/**
 * Logs a line, to the host's logger when it gave one and else to stderr under `HCOMM_NIC_LOG_LEVEL`. It keeps
 * errno, so that `%m` is the caller's.
 */
void kit_log(HcommNicLogLevel level, const char *format, ...) __attribute__((format(printf, 2, 3), cold));

/** Logs the cause of an error and yields `code`: `return KIT_ERROR(HCCL_E_PARA, "...")`. */
#define KIT_ERROR(code, ...) (kit_log(HCOMM_NIC_LOG_ERROR, __VA_ARGS__), (int32_t)(code))

/** The stderr logger itself. Control characters are replaced, so a message is always one line. */
void kit_log_write(HcommNicLogLevel level, const char *source, const char *message);

/** Thread-safe strerror, with static text. */
const char *kit_strerror(int error);
/** The same for a failure to bind an IP socket, naming the privilege that it lacked. */
const char *kit_bind_strerror(int error);

/** A row of kit_plugin::options: the environment variable `name`, an integer from `min` to `max`. */
#define KIT_OPTION_INT(name, default_text, min, max, help)          \
    {                                                               \
        name, default_text, help, min, max, HCOMM_NIC_OPTION_INT, 0 \
    }
/** A row of kit_plugin::options: the environment variable `name`, which holds any text. */
#define KIT_OPTION_TEXT(name, default_text, help)                \
    {                                                            \
        name, default_text, help, 0, 0, HCOMM_NIC_OPTION_TEXT, 0 \
    }

/** The value in force, which in a privileged program is the default. Never NULL. */
const char *kit_option_text(const HcommNicOptionInfo *option);

/** The integer in force. Returns PARA, having logged why, for text that is not one in the row's range. */
int32_t kit_option_int(const HcommNicOptionInfo *option, int64_t *value);

/** Warns of each variable that starts with `prefix` and is not in the table, suggesting the nearest. */
void kit_options_check(const char *prefix, const HcommNicOptionInfo *options, uint32_t count);

/** An IP address or an EID. */
struct kit_address {
    uint8_t bytes[16]; /**< IPv6, with IPv4 mapped after 0xffff, as it is in a RoCE v2 GID. */
};

/** An address for people. */
struct kit_address_text {
    char text[48]; /**< NUL-terminated. */
};

/** False for a type other than IPv4, IPv6 or EID. */
bool kit_address_from_comm(const CommAddr *comm, struct kit_address *address);
/** False for NULL, or a family other than IPv4 or IPv6. */
bool kit_address_from_socket(const struct sockaddr *socket_address, struct kit_address *address);
/** Gives IPv4 or IPv6, never an EID. */
CommAddr kit_address_to_comm(const struct kit_address *address);

/** Returns the length of `out`. A link-local address takes the scope of the interface that holds `local`. */
socklen_t kit_address_to_socket(const struct kit_address *address, uint16_t port,
                                const struct kit_address *local, struct sockaddr_storage *out);

/** Whether it is IPv4. */
bool kit_address_is_v4(const struct kit_address *address);
/** Whether it is the wildcard of either family. */
bool kit_address_is_any(const struct kit_address *address);
/** Orders addresses, as memcmp() does. */
int kit_address_compare(const struct kit_address *a, const struct kit_address *b);
/** Writes it as inet_ntop() does. */
struct kit_address_text kit_address_format(const struct kit_address *address);

/** Whether they are the same address. */
static inline bool kit_address_equal(const struct kit_address *a, const struct kit_address *b)
{
    return kit_address_compare(a, b) == 0;
}

/** Whether it is in `fe80::/10`. */
static inline bool kit_address_is_link_local(const struct kit_address *address)
{
    return address->bytes[0] == 0xfe && (address->bytes[1] & 0xc0) == 0x80;
}

/** Reads `192.0.2.1`, `2001:db8::1`, `eid:HEX` or `id:N`. */
bool kit_address_parse(const char *text, CommAddr *comm);
/** Writes what kit_address_parse() reads. */
struct kit_address_text kit_address_spell(const CommAddr *comm);

/** Every address of this host's interfaces. Fits kit_plugin::list_devices. */
int32_t kit_list_interfaces(CommProtocol protocol, HcommNicDeviceInfo *devices, uint32_t capacity,
                            uint32_t *count);

/** Writes 16 bits, big-endian, at any alignment. */
static inline void kit_put16(uint8_t *at, uint16_t value)
{
    value = htobe16(value);
    memcpy(at, &value, sizeof value);
}

/** Reads what kit_put16() wrote. */
static inline uint16_t kit_get16(const uint8_t *at)
{
    uint16_t value;
    memcpy(&value, at, sizeof value);
    return be16toh(value);
}

/** Writes 32 bits, big-endian, at any alignment. */
static inline void kit_put32(uint8_t *at, uint32_t value)
{
    value = htobe32(value);
    memcpy(at, &value, sizeof value);
}

/** Reads what kit_put32() wrote. */
static inline uint32_t kit_get32(const uint8_t *at)
{
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return be32toh(value);
}

/** Writes 64 bits, big-endian, at any alignment. */
static inline void kit_put64(uint8_t *at, uint64_t value)
{
    value = htobe64(value);
    memcpy(at, &value, sizeof value);
}

/** Reads what kit_put64() wrote. */
static inline uint64_t kit_get64(const uint8_t *at)
{
    uint64_t value;
    memcpy(&value, at, sizeof value);
    return be64toh(value);
}

#define KIT_NS_PER_US UINT64_C(1000)      /**< Nanoseconds in a microsecond. */
#define KIT_NS_PER_MS UINT64_C(1000000)   /**< Nanoseconds in a millisecond. */
#define KIT_NS_PER_S UINT64_C(1000000000) /**< Nanoseconds in a second. */

/** The time on `CLOCK_MONOTONIC`. */
static inline uint64_t kit_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * KIT_NS_PER_S + (uint64_t)now.tv_nsec;
}

/** A time or a duration, for a system call. */
static inline struct timespec kit_timespec(uint64_t time_ns)
{
    const struct timespec time = {(time_t)(time_ns / KIT_NS_PER_S), (long)(time_ns % KIT_NS_PER_S)};
    return time;
}

#ifdef __cplusplus
}
#endif

#endif
