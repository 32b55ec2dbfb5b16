/* Where an agent listens, and so where its controller dials. */
#ifndef RPC_ADDRESS_H
#define RPC_ADDRESS_H

#include <sys/socket.h>

#include "mon_base.h"

struct rpc_address {
    union {
        struct sockaddr any;
        struct sockaddr_storage room;
    };
    socklen_t size;
};

/* Of a name's addresses, the first IPv4 one, else the first: both ends must make the same choice. */
bool rpc_resolve(const char *name, uint32_t port, struct rpc_address *address, struct mon_error *err);

#endif
