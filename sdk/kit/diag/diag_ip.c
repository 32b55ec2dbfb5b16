/* IP addresses, as text, in descriptors and in socket calls. */
#include <arpa/inet.h>

#include "diag_common.h"

bool diag_ip_parse(const char *text, size_t length, struct diag_ip *ip)
{
    char copy[HCOMM_NIC_DIAG_ADDRESS_SIZE];
    *ip = (struct diag_ip){0};
    if (length >= sizeof copy || memchr(text, '\0', length) != NULL)
        return false;
    memcpy(copy, text, length);
    copy[length] = '\0';
    const int family = strchr(copy, ':') != NULL ? AF_INET6 : AF_INET;
    if (inet_pton(family, copy, ip->bytes) != 1)
        return false;
    ip->family = family;
    return true;
}

bool diag_ip_from_address(const HcommNicDiagAddress *address, struct diag_ip *ip)
{
    return diag_ip_parse(address->text, strnlen(address->text, sizeof address->text), ip);
}

bool diag_ip_from_comm(const CommAddr *address, struct diag_ip *ip)
{
    *ip = (struct diag_ip){0};
    if (address->type == COMM_ADDR_TYPE_IP_V4) {
        ip->family = AF_INET;
        memcpy(ip->bytes, &address->addr, 4);
    } else if (address->type == COMM_ADDR_TYPE_IP_V6) {
        ip->family = AF_INET6;
        memcpy(ip->bytes, &address->addr6, 16);
    }
    return ip->family != 0;
}

bool diag_ip_from_sockaddr(const struct sockaddr *address, struct diag_ip *ip, uint16_t *port)
{
    union diag_sockaddr copy;
    uint16_t found = 0;
    *ip = (struct diag_ip){0};
    if (address != NULL && address->sa_family == AF_INET) {
        memcpy(&copy.v4, address, sizeof copy.v4);
        ip->family = AF_INET;
        memcpy(ip->bytes, &copy.v4.sin_addr, 4);
        found = ntohs(copy.v4.sin_port);
    } else if (address != NULL && address->sa_family == AF_INET6) {
        memcpy(&copy.v6, address, sizeof copy.v6);
        ip->family = AF_INET6;
        memcpy(ip->bytes, &copy.v6.sin6_addr, 16);
        found = ntohs(copy.v6.sin6_port);
    }
    if (port != NULL)
        *port = found;
    return ip->family != 0;
}

socklen_t diag_ip_to_sockaddr(const struct diag_ip *ip, uint16_t port, union diag_sockaddr *address)
{
    memset(address, 0, sizeof *address);
    if (ip->family == AF_INET) {
        address->v4.sin_family = AF_INET;
        address->v4.sin_port = htons(port);
        memcpy(&address->v4.sin_addr, ip->bytes, 4);
        return sizeof address->v4;
    }
    address->v6.sin6_family = AF_INET6;
    address->v6.sin6_port = htons(port);
    memcpy(&address->v6.sin6_addr, ip->bytes, 16);
    return sizeof address->v6;
}

HcommNicDiagAddress diag_ip_text(const struct diag_ip *ip)
{
    HcommNicDiagAddress address = {""};
    if (ip->family != 0)
        inet_ntop(ip->family, ip->bytes, address.text, sizeof address.text);
    return address;
}

bool diag_ip_is_link_local(const struct diag_ip *ip)
{
    return ip->family == AF_INET6 && ip->bytes[0] == 0xfe && (ip->bytes[1] & 0xc0) == 0x80;
}

bool diag_ip_equal(const struct diag_ip *a, const struct diag_ip *b)
{
    return a->family == b->family && memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}
