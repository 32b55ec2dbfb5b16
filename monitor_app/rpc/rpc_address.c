#include "rpc_address.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>

bool rpc_resolve(const char *name, uint32_t port, struct rpc_address *address, struct mon_error *err)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found = NULL;
    char service[16];
    snprintf(service, sizeof(service), "%u", port);
    int result = getaddrinfo(name, service, &hints, &found);
    if (result != 0 || found == NULL)
        return mon_fail(err, "cannot resolve %s: %s", name,
                        result == EAI_SYSTEM ? strerror(errno) : gai_strerror(result));
    const struct addrinfo *chosen = found;
    for (const struct addrinfo *at = found; at != NULL && chosen->ai_family != AF_INET; at = at->ai_next)
        chosen = at->ai_family == AF_INET ? at : chosen;
    memcpy(&address->room, chosen->ai_addr, chosen->ai_addrlen);
    address->size = chosen->ai_addrlen;
    freeaddrinfo(found);
    return true;
}
