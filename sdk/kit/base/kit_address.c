#include "kit_base.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    V4_OFFSET = 12
};

static const uint8_t v4_prefix[V4_OFFSET] = {[10] = 0xff, [11] = 0xff};

static void map_v4(const struct in_addr *v4, struct kit_address *address)
{
    memcpy(address->bytes, v4_prefix, V4_OFFSET);
    memcpy(address->bytes + V4_OFFSET, v4, sizeof *v4);
}

bool kit_address_is_v4(const struct kit_address *address)
{
    return memcmp(address->bytes, v4_prefix, V4_OFFSET) == 0;
}

bool kit_address_is_any(const struct kit_address *address)
{
    static const struct kit_address zero;
    const size_t skip = kit_address_is_v4(address) ? V4_OFFSET : 0;
    return memcmp(address->bytes + skip, zero.bytes, sizeof zero.bytes - skip) == 0;
}

int kit_address_compare(const struct kit_address *a, const struct kit_address *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes);
}

bool kit_address_from_comm(const CommAddr *comm, struct kit_address *address)
{
    if (comm->type == COMM_ADDR_TYPE_IP_V4)
        map_v4(&comm->addr, address);
    else if (comm->type == COMM_ADDR_TYPE_IP_V6 || comm->type == COMM_ADDR_TYPE_EID)
        memcpy(address->bytes, comm->raws, sizeof address->bytes);
    else
        return false;
    return true;
}

bool kit_address_from_socket(const struct sockaddr *socket_address, struct kit_address *address)
{
    const void *any = socket_address;
    if (socket_address != NULL && socket_address->sa_family == AF_INET)
        map_v4(&((const struct sockaddr_in *)any)->sin_addr, address);
    else if (socket_address != NULL && socket_address->sa_family == AF_INET6)
        memcpy(address->bytes, &((const struct sockaddr_in6 *)any)->sin6_addr, sizeof address->bytes);
    else
        return false;
    return true;
}

CommAddr kit_address_to_comm(const struct kit_address *address)
{
    CommAddr comm;
    const size_t skip = kit_address_is_v4(address) ? V4_OFFSET : 0;
    memset(&comm, 0, sizeof comm);
    comm.type = skip != 0 ? COMM_ADDR_TYPE_IP_V4 : COMM_ADDR_TYPE_IP_V6;
    memcpy(comm.raws, address->bytes + skip, sizeof address->bytes - skip);
    return comm;
}

static uint32_t scope_of(const struct kit_address *local)
{
    struct ifaddrs *all = NULL;
    uint32_t scope = 0;
    if (getifaddrs(&all) != 0)
        return 0;
    for (const struct ifaddrs *one = all; one != NULL && scope == 0; one = one->ifa_next) {
        struct kit_address address;
        if (kit_address_from_socket(one->ifa_addr, &address) && kit_address_compare(&address, local) == 0)
            scope = if_nametoindex(one->ifa_name);
    }
    freeifaddrs(all);
    return scope;
}

socklen_t kit_address_to_socket(const struct kit_address *address, uint16_t port,
                                const struct kit_address *local, struct sockaddr_storage *out)
{
    memset(out, 0, sizeof *out);
    if (kit_address_is_v4(address)) {
        struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&v4.sin_addr, address->bytes + V4_OFFSET, sizeof v4.sin_addr);
        memcpy(out, &v4, sizeof v4);
        return sizeof v4;
    }
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&v6.sin6_addr, address->bytes, sizeof v6.sin6_addr);
    if (IN6_IS_ADDR_LINKLOCAL(&v6.sin6_addr))
        v6.sin6_scope_id = scope_of(local);
    memcpy(out, &v6, sizeof v6);
    return sizeof v6;
}

struct kit_address_text kit_address_format(const struct kit_address *address)
{
    struct kit_address_text out = {""};
    const bool v4 = kit_address_is_v4(address);
    inet_ntop(v4 ? AF_INET : AF_INET6, address->bytes + (v4 ? V4_OFFSET : 0), out.text, sizeof out.text);
    return out;
}

static bool parse_eid(const char *text, uint8_t eid[COMM_ADDR_EID_LEN])
{
    size_t digits = 0;
    for (; *text != '\0'; text++) {
        if (*text == ':')
            continue;
        if (!isxdigit((unsigned char)*text) || digits == 2 * (size_t)COMM_ADDR_EID_LEN)
            return false;
        const int value =
            isdigit((unsigned char)*text) ? *text - '0' : tolower((unsigned char)*text) - 'a' + 10;
        eid[digits / 2] = (uint8_t)(eid[digits / 2] << 4 | value);
        digits++;
    }
    return digits == 2 * (size_t)COMM_ADDR_EID_LEN;
}

bool kit_address_parse(const char *text, CommAddr *comm)
{
    memset(comm, 0, sizeof *comm);
    if (strncmp(text, "eid:", 4) == 0) {
        comm->type = COMM_ADDR_TYPE_EID;
        return parse_eid(text + 4, comm->eid);
    }
    if (strncmp(text, "id:", 3) == 0) {
        char *end = NULL;
        const uint64_t id = strtoull(text + 3, &end, 10);
        comm->type = COMM_ADDR_TYPE_ID;
        comm->id = (uint32_t)id;
        return isdigit((unsigned char)text[3]) && *end == '\0' && id <= UINT32_MAX;
    }
    const bool v6 = strchr(text, ':') != NULL;
    comm->type = v6 ? COMM_ADDR_TYPE_IP_V6 : COMM_ADDR_TYPE_IP_V4;
    return inet_pton(v6 ? AF_INET6 : AF_INET, text, comm->raws) == 1;
}

struct kit_address_text kit_address_spell(const CommAddr *comm)
{
    struct kit_address_text out = {"eid:"};
    struct kit_address address;

    if (comm->type == COMM_ADDR_TYPE_EID) {
        for (size_t i = 0; i < sizeof comm->eid; i++)
            snprintf(out.text + 4 + 2 * i, 3, "%02x", comm->eid[i]);
    } else if (kit_address_from_comm(comm, &address)) {
        out = kit_address_format(&address);
    } else {
        snprintf(out.text, sizeof out.text, "id:%u", comm->id);
    }
    return out;
}

static uint32_t mtu_of(const char *name)
{
    struct ifreq request = {0};
    const int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return 0;
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    const uint32_t mtu_bytes = ioctl(fd, SIOCGIFMTU, &request) == 0 ? (uint32_t)request.ifr_mtu : 0;
    close(fd);
    return mtu_bytes;
}

int32_t kit_list_interfaces(CommProtocol protocol, HcommNicDeviceInfo *devices, uint32_t capacity,
                            uint32_t *count)
{
    struct ifaddrs *all = NULL;
    (void)protocol;
    if (count == NULL || (devices == NULL && capacity != 0))
        return KIT_ERROR(HCCL_E_PTR, "getDevices: an output is NULL");
    if (getifaddrs(&all) != 0)
        return KIT_ERROR(HCCL_E_SYSCALL, "cannot list the interfaces: %s", kit_strerror(errno));
    *count = 0;
    for (const struct ifaddrs *one = all; one != NULL; one = one->ifa_next) {
        struct kit_address address;
        if (!kit_address_from_socket(one->ifa_addr, &address) || (*count)++ >= capacity)
            continue;
        HcommNicDeviceInfo *device = &devices[*count - 1];
        *device = (HcommNicDeviceInfo){.addr = kit_address_to_comm(&address),
                                       .up = (one->ifa_flags & IFF_RUNNING) != 0,
                                       .mtuBytes = mtu_of(one->ifa_name)};
        snprintf(device->name, sizeof device->name, "%s", one->ifa_name);
    }
    freeifaddrs(all);
    return HCCL_SUCCESS;
}
