#include "diag_netif.h"

#include <errno.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <linux/rtnetlink.h>

static bool read_entry(const struct ifaddrs *entry, struct diag_netif *netif)
{
    /* An alias such as eth0:1 is an address of eth0. */
    snprintf(netif->name, sizeof netif->name, "%.*s", (int)strcspn(entry->ifa_name, ":"), entry->ifa_name);
    netif->loopback = (entry->ifa_flags & IFF_LOOPBACK) != 0;
    return kit_address_from_socket(entry->ifa_addr, &netif->ip) && !kit_address_is_link_local(&netif->ip);
}

static int32_t list_addresses(struct ifaddrs **list)
{
    if (getifaddrs(list) != 0)
        return KIT_DIAG_ERROR(HCCL_E_SYSCALL, "cannot list the interfaces: %s", kit_strerror(errno));
    return HCCL_SUCCESS;
}

static bool find_owner(const struct ifaddrs *list, const struct kit_address *ip, struct diag_netif *netif)
{
    for (const struct ifaddrs *entry = list; entry != NULL; entry = entry->ifa_next) {
        if (read_entry(entry, netif) &&
            (kit_address_equal(&netif->ip, ip) ||
             (netif->loopback && kit_address_is_v4(ip) && ip->bytes[12] == IN_LOOPBACKNET))) {
            netif->ip = *ip;
            return true;
        }
    }
    return false;
}

int32_t diag_netif_by_ip(const struct kit_address *ip, struct diag_netif *netif)
{
    struct ifaddrs *list;
    if (list_addresses(&list) != HCCL_SUCCESS)
        return HCCL_E_SYSCALL;
    const bool found = find_owner(list, ip, netif);
    freeifaddrs(list);
    if (!found)
        return KIT_DIAG_ERROR(HCCL_E_NOT_FOUND, "no interface has the address %s; see `ip address`",
                              kit_diag_address_text(ip).text);
    return HCCL_SUCCESS;
}

bool diag_netif_sibling(const struct diag_netif *netif, const struct kit_address *peer,
                        struct diag_netif *other)
{
    struct ifaddrs *list;
    if (netif->loopback || getifaddrs(&list) != 0)
        return false;
    const bool found = find_owner(list, peer, other);
    freeifaddrs(list);
    return found && strcmp(other->name, netif->name) != 0;
}

static bool accept_local_is_off(const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/sys/net/ipv4/conf/%s/accept_local", name);
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return false;
    const bool off = fgetc(file) == '0';
    fclose(file);
    return off;
}

bool diag_netif_accepts_local(const struct diag_netif *netif)
{
    return !kit_address_is_v4(&netif->ip) || !accept_local_is_off("all") || !accept_local_is_off(netif->name);
}

/* An IPv6 address that is deprecated, or not yet or never to be used, is not the one that peers reach. */
static bool is_retired(const struct kit_address *ip)
{
    FILE *table = !kit_address_is_v4(ip) ? fopen("/proc/thread-self/net/if_inet6", "re") : NULL;
    if (table == NULL)
        return false;
    char wanted[2 * sizeof ip->bytes + 1], line[128];
    for (size_t i = 0; i < sizeof ip->bytes; i++)
        snprintf(wanted + 2 * i, 3, "%02x", ip->bytes[i]);
    unsigned long flags = 0;
    while (fgets(line, sizeof line, table) != NULL) {
        if (strncmp(line, wanted, sizeof wanted - 1) != 0)
            continue;
        char *cursor = line + sizeof wanted - 1;
        for (int column = 0; column < 4; column++) /* index, prefix length, scope, flags */
            flags = strtoul(cursor, &cursor, 16);
    }
    fclose(table);
    return (flags & (IFA_F_DEPRECATED | IFA_F_TENTATIVE | IFA_F_DADFAILED)) != 0;
}

/* By any of its names, or 0. An alternative name may be too long for if_nametoindex(). */
static unsigned index_of(const char *name)
{
    enum {
        ALTERNATIVE_NAME = 53,
        MAX_NAME_BYTES = 128
    }; /* IFLA_ALT_IFNAME, from Linux 5.5 */
    const size_t size = strlen(name) + 1;
    if (size <= IF_NAMESIZE || size > MAX_NAME_BYTES)
        return if_nametoindex(name);
    struct {
        struct nlmsghdr header;
        struct ifinfomsg link;
        struct rtattr attribute;
        char name[MAX_NAME_BYTES];
    } message = {
        .header = {.nlmsg_len = sizeof message, .nlmsg_type = RTM_GETLINK, .nlmsg_flags = NLM_F_REQUEST},
        .attribute = {RTA_LENGTH(MAX_NAME_BYTES), ALTERNATIVE_NAME}};
    memcpy(message.name, name, size);
    const int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);
    if (fd < 0)
        return 0;
    const bool found = send(fd, &message, sizeof message, 0) > 0 &&
                       recv(fd, &message, sizeof message, 0) > 0 && message.header.nlmsg_type == RTM_NEWLINK;
    close(fd);
    return found ? (unsigned)message.link.ifi_index : 0;
}

/* The C library lists IPv4 addresses before IPv6 ones. */
static bool first_address(const struct ifaddrs *list, const char *name, struct diag_netif *netif)
{
    for (int any = 0; any <= 1; any++) {
        for (const struct ifaddrs *entry = list; entry != NULL; entry = entry->ifa_next) {
            if (strcmp(entry->ifa_name, name) == 0 && read_entry(entry, netif) &&
                (any || !is_retired(&netif->ip)))
                return true;
        }
    }
    return false;
}

int32_t diag_netif_by_name(const char *name, struct diag_netif *netif)
{
    struct kit_address ip;
    if (kit_diag_parse_address(name, strlen(name), &ip))
        return diag_netif_by_ip(&ip, netif);
    struct ifaddrs *list;
    if (list_addresses(&list) != HCCL_SUCCESS)
        return HCCL_E_SYSCALL;
    char own_name[IF_NAMESIZE];
    const bool exists = if_indextoname(index_of(name), own_name) != NULL;
    const bool found = first_address(list, name, netif) || (exists && first_address(list, own_name, netif));
    freeifaddrs(list);
    if (found)
        return HCCL_SUCCESS;
    if (exists)
        return KIT_DIAG_ERROR(HCCL_E_UNAVAIL, "the interface %s has no IP address; see `ip address`", name);
    return KIT_DIAG_ERROR(HCCL_E_NOT_FOUND, "there is no interface named \"%s\"; see `ip link`", name);
}

int32_t diag_netif_by_position(uint32_t position, struct diag_netif *netif)
{
    struct ifaddrs *list;
    if (list_addresses(&list) != HCCL_SUCCESS)
        return HCCL_E_SYSCALL;
    uint32_t seen = 0;
    bool found = false;
    for (const struct ifaddrs *link = list; link != NULL && !found; link = link->ifa_next) {
        const bool is_link = link->ifa_addr == NULL || link->ifa_addr->sa_family == AF_PACKET;
        if (is_link && first_address(list, link->ifa_name, netif) && !netif->loopback)
            found = seen++ == position;
    }
    freeifaddrs(list);
    if (!found)
        return KIT_DIAG_ERROR(
            HCCL_E_NOT_FOUND,
            "there is no device %u: %u interfaces besides loopback have an address; name one instead",
            position, seen);
    return HCCL_SUCCESS;
}

size_t diag_netif_datagram_bytes(const struct diag_netif *netif)
{
    const int headers = kit_address_is_v4(&netif->ip) ? 20 + 8 : 40 + 8;
    struct ifreq request = {0};
    memcpy(request.ifr_name, netif->name, sizeof request.ifr_name);
    const int fd = socket(diag_family(&netif->ip), SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return 0;
    const bool known = ioctl(fd, SIOCGIFMTU, &request) == 0 && request.ifr_mtu > headers;
    close(fd);
    return known ? (size_t)(request.ifr_mtu - headers) : 0;
}
