/* SPDX-License-Identifier: Apache-2.0 */
/* What any plugin needs: logging, settings, addresses, byte order and the clock. */
#ifndef KIT_BASE_H
#define KIT_BASE_H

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

/* Logging, to the host's logger when it gave one and else to stderr under HCOMM_NIC_LOG_LEVEL. */

/* Names this plugin in its log lines. `name` must be static. */
void kit_log_set_source(const char *name);

/* Fits HcommNicCaps::setHost. */
void kit_set_host(const HcommNicHost *host);

/* The host's HcommNicHost::runExclusive, or NULL. */
typedef int32_t (*kit_exclusive_runner)(void *dst, uint64_t bytes, void (*work)(void *), void *argument);
kit_exclusive_runner kit_host_runner(void);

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
/* The same for a failure to bind an IP socket, naming the privilege that it lacked. */
const char *kit_bind_strerror(int error);

/* Settings, read from the environment by the rows that `caps` publishes. */

#define KIT_OPTION_INT(name, default_text, min, max, help)          \
    {                                                               \
        name, default_text, help, min, max, HCOMM_NIC_OPTION_INT, 0 \
    }
#define KIT_OPTION_TEXT(name, default_text, help)                \
    {                                                            \
        name, default_text, help, 0, 0, HCOMM_NIC_OPTION_TEXT, 0 \
    }

/* The value in force, which in a privileged program is the default. Never NULL. */
const char *kit_option_text(const HcommNicOptionInfo *option);

/* Returns PARA, having logged why, for text that is not an integer in the row's range. */
int32_t kit_option_int(const HcommNicOptionInfo *option, int64_t *value);

/* Warns of each variable that starts with `prefix` and is not in the table, suggesting the nearest. */
void kit_options_check(const char *prefix, const HcommNicOptionInfo *options, uint32_t count);

/* IP addresses, as the handshake uses them. */

/* IPv6, with IPv4 mapped into ::ffff:0:0/96. An EID has the same form. */
struct kit_address {
    uint8_t bytes[16];
};

struct kit_address_text {
    char text[48];
};

/* False for a type other than IPv4, IPv6 or EID. */
bool kit_address_from_comm(const CommAddr *comm, struct kit_address *address);
bool kit_address_from_socket(const struct sockaddr *socket_address, struct kit_address *address);
CommAddr kit_address_to_comm(const struct kit_address *address);

/* A link-local address takes the scope of the interface that holds `local`. */
socklen_t kit_address_to_socket(const struct kit_address *address, uint16_t port,
                                const struct kit_address *local, struct sockaddr_storage *out);

bool kit_address_is_v4(const struct kit_address *address);
bool kit_address_is_any(const struct kit_address *address);
int kit_address_compare(const struct kit_address *a, const struct kit_address *b);
struct kit_address_text kit_address_format(const struct kit_address *address);

/* Reads "192.0.2.1", "2001:db8::1", "eid:HEX" or "id:N". */
bool kit_address_parse(const char *text, CommAddr *comm);
/* Writes that form. */
struct kit_address_text kit_address_spell(const CommAddr *comm);

/* Every address of this host's interfaces. Fits HcommNicCaps::getDevices. */
int32_t kit_list_interfaces(CommProtocol protocol, HcommNicDeviceInfo *devices, uint32_t capacity,
                            uint32_t *count);

/* Big-endian integers at any alignment. */

#define KIT_WIRE_ACCESSORS(bits)                                        \
    static inline void kit_put##bits(uint8_t *at, uint##bits##_t value) \
    {                                                                   \
        value = htobe##bits(value);                                     \
        memcpy(at, &value, sizeof value);                               \
    }                                                                   \
    static inline uint##bits##_t kit_get##bits(const uint8_t *at)       \
    {                                                                   \
        uint##bits##_t value;                                           \
        memcpy(&value, at, sizeof value);                               \
        return be##bits##toh(value);                                    \
    }

/* kit_put16, kit_get16, kit_put32, kit_get32, kit_put64 and kit_get64. */
KIT_WIRE_ACCESSORS(16)
KIT_WIRE_ACCESSORS(32)
KIT_WIRE_ACCESSORS(64)

/* Monotonic time. */

#define KIT_NS_PER_US UINT64_C(1000)
#define KIT_NS_PER_MS UINT64_C(1000000)
#define KIT_NS_PER_S UINT64_C(1000000000)

static inline uint64_t kit_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * KIT_NS_PER_S + (uint64_t)now.tv_nsec;
}

static inline struct timespec kit_timespec(uint64_t time_ns)
{
    const struct timespec time = {(time_t)(time_ns / KIT_NS_PER_S), (long)(time_ns % KIT_NS_PER_S)};
    return time;
}

#ifdef __cplusplus
}
#endif

#endif
