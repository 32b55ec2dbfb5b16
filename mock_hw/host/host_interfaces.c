/* SPDX-License-Identifier: Apache-2.0 */
/* Shows each device's addresses on an interface of its own: libfabric takes none from a loopback interface.
 */
#include "host_next.h"
#include "mock_host.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>

union ip_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* These follow the host's own, in one block. */
struct interface {
    struct ifaddrs entry;
    union ip_address address;
    union ip_address mask;
    char name[IF_NAMESIZE];
};

static char ours; /* what their ifa_data points to */

static void describe(struct interface *interface, const struct mock_address *address)
{
    union ip_address ip = {.v6.sin6_family = AF_INET6};

    memcpy(&ip.v6.sin6_addr, address->bytes, sizeof(address->bytes));
    interface->address = interface->mask = ip;
    memset(&interface->mask.v6.sin6_addr, 0xff, sizeof(address->bytes));
    if (IN6_IS_ADDR_V4MAPPED(&ip.v6.sin6_addr)) {
        interface->address.v4 = (struct sockaddr_in){AF_INET, 0, {ip.v6.sin6_addr.s6_addr32[3]}, {0}};
        interface->mask.v4 = (struct sockaddr_in){AF_INET, 0, {INADDR_BROADCAST}, {0}};
    }
    snprintf(interface->name, sizeof(interface->name), MOCK_INTERFACE_NAME "%u", address->device);
    interface->entry = (struct ifaddrs){.ifa_name = interface->name,
                                        .ifa_flags = IFF_UP | IFF_RUNNING,
                                        .ifa_addr = &interface->address.any,
                                        .ifa_netmask = &interface->mask.any,
                                        .ifa_data = &ours};
}

HOST_FUNCTION(int, getifaddrs, struct ifaddrs **list)
{
    const int result = next_getifaddrs()(list);
    struct mock_address *addresses = NULL;

    if (result != 0 || hcomm_mock_host.list_addresses == NULL)
        return result;
    const size_t count = hcomm_mock_host.list_addresses(&addresses);
    struct interface *added = count > 0 ? calloc(count, sizeof(*added)) : NULL;
    while (*list != NULL)
        list = &(*list)->ifa_next;
    for (size_t i = 0; added != NULL && i < count; i++) {
        describe(&added[i], &addresses[i]);
        *list = &added[i].entry;
        list = &added[i].entry.ifa_next;
    }
    free(addresses);
    return 0;
}

HOST_FUNCTION(void, freeifaddrs, struct ifaddrs *list)
{
    struct ifaddrs **added = &list;

    while (*added != NULL && (*added)->ifa_data != &ours)
        added = &(*added)->ifa_next;
    free(*added);
    *added = NULL;
    next_freeifaddrs()(list);
}
