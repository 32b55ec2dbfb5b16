/* The names and addresses of a fabric's parts, in both directions. */
#include "fabric_internal.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define HOST_BASE 0x7f010000U   /* 127.1.0.0 */
#define DEVICE_BASE 0x0a010000U /* 10.1.0.0 */
#define HOP_BASE 0x0a800000U    /* 10.128.0.0 */
#define SWITCH_BASE 0x0afa0000U /* 10.250.0.0 */
#define PER_SUBNET 250U         /* addresses end in 1 to 250, so none looks like a broadcast */

struct tier {
    const char *prefix;
    uint32_t count;
};

enum {
    TIERS = 3
};

static uint32_t address_of(uint32_t base, uint32_t index)
{
    return base + index / PER_SUBNET * 256 + index % PER_SUBNET + 1;
}

static uint32_t index_at(uint32_t base, uint32_t count, uint32_t address)
{
    const uint32_t index = (address - base) / 256 * PER_SUBNET + address % 256 - 1;
    return index < count && address_of(base, index) == address ? index : FABRIC_NONE;
}

/* 0, which names nothing, unless it is a dotted quad. */
static uint32_t parse_address(const char *text)
{
    struct in_addr address;
    return inet_pton(AF_INET, text, &address) == 1 ? ntohl(address.s_addr) : 0;
}

/* Reads @prefix and a number below @count, which @end must follow. */
static uint32_t parse_numbered(const char *text, const char *prefix, char end, uint32_t count)
{
    uint32_t number = 0;

    if (strncmp(text, prefix, strlen(prefix)) != 0)
        return FABRIC_NONE;
    text += strlen(prefix);
    const size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > 9 || text[digits] != end)
        return FABRIC_NONE;
    for (size_t i = 0; i < digits; i++)
        number = number * 10 + (uint32_t)(text[i] - '0');
    return number < count ? number : FABRIC_NONE;
}

static void list_tiers(const struct fabric *fabric, struct tier tiers[TIERS])
{
    tiers[0] = (struct tier){"switch", fabric->switches};
    tiers[1] = tiers[2] = (struct tier){"", 0};
    if (fabric->kind == FABRIC_LEAF_SPINE) {
        tiers[0] = (struct tier){"leaf", fabric->clos.leaves};
        tiers[1] = (struct tier){"spine", fabric->clos.pods * fabric->clos.spines};
        tiers[2] = (struct tier){"core", fabric->clos.spines * fabric->clos.cores};
    } else if (fabric->kind == FABRIC_HAMMINGMESH) {
        tiers[0].count = fabric->size[0] * fabric->size[1];
        tiers[1] = (struct tier){"row", fabric->size[1]};
        tiers[2] = (struct tier){"column", fabric->size[0]};
    }
}

uint32_t fabric_host_count(const struct fabric *fabric)
{
    return fabric->hosts;
}

uint32_t fabric_devices_per_host(const struct fabric *fabric)
{
    return fabric->devices_per_host;
}

uint32_t fabric_device_count(const struct fabric *fabric)
{
    return fabric->devices;
}

uint32_t fabric_switch_count(const struct fabric *fabric)
{
    return fabric->switches;
}

uint32_t fabric_link_count(const struct fabric *fabric)
{
    return 2 * fabric->cables;
}

uint32_t fabric_host_address(uint32_t host)
{
    return address_of(HOST_BASE, host);
}

uint32_t fabric_device_address(const struct fabric *fabric, uint32_t device)
{
    return DEVICE_BASE + device / fabric->devices_per_host * 256 + device % fabric->devices_per_host + 1;
}

uint32_t fabric_switch_address(uint32_t switch_index)
{
    return address_of(SWITCH_BASE, switch_index);
}

uint32_t fabric_hop_address(const struct fabric *fabric, uint32_t link)
{
    return fabric_link_to(fabric, link) == FABRIC_NONE ? fabric_device_address(fabric, link / 2)
                                                       : address_of(HOP_BASE, link);
}

uint32_t fabric_device_switch(const struct fabric *fabric, uint32_t device)
{
    return fabric->cable[device].ends[1];
}

bool fabric_switch_has_device(const struct fabric *fabric, uint32_t switch_index)
{
    return (fabric->switch_flags[switch_index] & FABRIC_HAS_DEVICE) != 0;
}

void fabric_switch_name(const struct fabric *fabric, uint32_t switch_index, char name[FABRIC_NAME_SIZE])
{
    struct tier tiers[TIERS];
    uint32_t tier = 0;

    list_tiers(fabric, tiers);
    while (tier + 1 < TIERS && switch_index >= tiers[tier].count)
        switch_index -= tiers[tier++].count;
    snprintf(name, FABRIC_NAME_SIZE, "%s%" PRIu32, tiers[tier].prefix, switch_index);
}

const char *fabric_address_text(uint32_t address, char text[FABRIC_ADDRESS_SIZE])
{
    const struct in_addr network_order = {htonl(address)};
    inet_ntop(AF_INET, &network_order, text, FABRIC_ADDRESS_SIZE);
    return text;
}

uint32_t fabric_find_host(const struct fabric *fabric, const char *name)
{
    const uint32_t host = parse_numbered(name, name[0] == 'h' ? "host" : "", '\0', fabric->hosts);
    return host != FABRIC_NONE ? host : index_at(HOST_BASE, fabric->hosts, parse_address(name));
}

uint32_t fabric_find_device(const struct fabric *fabric, const char *name)
{
    const uint32_t host = parse_numbered(name, "host", '/', fabric->hosts);
    if (host == FABRIC_NONE)
        return fabric_device_at(fabric, parse_address(name));
    const uint32_t port = parse_numbered(name + strcspn(name, "/"), "/", '\0', fabric->devices_per_host);
    return port != FABRIC_NONE ? host * fabric->devices_per_host + port : FABRIC_NONE;
}

uint32_t fabric_find_switch(const struct fabric *fabric, const char *name)
{
    struct tier tiers[TIERS];

    list_tiers(fabric, tiers);
    for (uint32_t tier = 0, first = 0; tier < TIERS; first += tiers[tier++].count) {
        const uint32_t number = parse_numbered(name, tiers[tier].prefix, '\0', tiers[tier].count);
        if (number != FABRIC_NONE)
            return first + number;
    }
    return index_at(SWITCH_BASE, fabric->switches, parse_address(name));
}

uint32_t fabric_read_switch(const struct fabric *fabric, struct tool_node name)
{
    const char *text = tool_string(name, "");
    const uint32_t index = fabric_find_switch(fabric, text);
    char first[FABRIC_NAME_SIZE];
    char last[FABRIC_NAME_SIZE];

    if (index == FABRIC_NONE) {
        fabric_switch_name(fabric, 0, first);
        fabric_switch_name(fabric, fabric->switches - 1, last);
        tool_fail(name, "there is no switch \"%.60s\"; they run from %s to %s", text, first, last);
    }
    return index;
}

uint32_t fabric_device_at(const struct fabric *fabric, uint32_t address)
{
    const uint32_t host = (address - DEVICE_BASE) / 256;
    const uint32_t port = address % 256 - 1;
    return host < fabric->hosts && port < fabric->devices_per_host ? host * fabric->devices_per_host + port
                                                                   : FABRIC_NONE;
}

uint32_t fabric_link_at(const struct fabric *fabric, uint32_t hop_address)
{
    const uint32_t device = fabric_device_at(fabric, hop_address);
    if (device != FABRIC_NONE)
        return 2 * device + 1;
    const uint32_t link = index_at(HOP_BASE, 2 * fabric->cables, hop_address);
    return link != FABRIC_NONE && fabric_link_to(fabric, link) != FABRIC_NONE ? link : FABRIC_NONE;
}

bool fabric_neighbour(const struct fabric *fabric, uint32_t device, int64_t time_ns,
                      struct fabric_neighbour *neighbour)
{
    const uint32_t at = fabric_device_switch(fabric, device);

    if ((fabric->switch_flags[at] & FABRIC_NO_LLDP) != 0 || fabric_link_down(fabric, 2 * device + 1, time_ns))
        return false;
    neighbour->management_address = fabric_switch_address(at);
    snprintf(neighbour->chassis, sizeof(neighbour->chassis), "02:00:00:00:%02" PRIx32 ":%02" PRIx32, at / 256,
             at % 256);
    snprintf(neighbour->port, sizeof(neighbour->port), "Ethernet%" PRIu32, fabric->device_port[device] + 1);
    fabric_switch_name(fabric, at, neighbour->name);
    return true;
}
