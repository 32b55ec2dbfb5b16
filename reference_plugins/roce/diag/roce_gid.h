/* Which verbs port has an address. Only RoCE v2 counts: nothing else crosses a router or has UDP ports. */
#ifndef ROCE_GID_H
#define ROCE_GID_H

#include <infiniband/verbs.h>

#include "diag_common.h"

struct roce_gid {
    struct ibv_context *context; /* the caller closes it */
    uint8_t port, index;
    struct diag_ip ip;
};

int32_t roce_gid_by_ip(const struct diag_ip *ip, struct roce_gid *gid);
/* By name, or if that is NULL by position. Gives its first IPv4 address, or else its first global IPv6 one.
 */
int32_t roce_gid_by_device(const char *name, uint32_t position, struct roce_gid *gid);

union ibv_gid roce_gid_from_ip(const struct diag_ip *ip);
struct diag_ip roce_gid_to_ip(const uint8_t raw[16]);

#endif
