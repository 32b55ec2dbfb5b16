/* IP addresses, as the handshake uses them. */
#ifndef KIT_ADDRESS_H
#define KIT_ADDRESS_H

#include <stdbool.h>
#include <sys/socket.h>

#include "hcomm_nic_caps.h"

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

/* Every address of this host's interfaces. Fits HcommNicCaps::getDevices. */
int32_t kit_list_interfaces(CommProtocol protocol, HcommNicDeviceInfo *devices, uint32_t capacity,
                            uint32_t *count);

#endif
