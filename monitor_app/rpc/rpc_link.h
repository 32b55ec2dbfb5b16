/* A TLS connection that carries messages, each after its length in four bytes. */
#ifndef RPC_LINK_H
#define RPC_LINK_H

#include "rpc_loop.h"
#include "rpc_message.h"
#include "rpc_tls.h"

struct rpc_link;

struct rpc_link_handlers {
    /* Takes the message, and must not destroy the link. To end it, returns false with the reason. */
    bool (*on_message)(void *arg, struct rpc_message *message, struct mon_error *err);
    /* The last call, always straight from the event loop. It destroys the link. */
    void (*on_end)(void *arg, const char *reason);
};

/* Takes `fd`, which may still be connecting. The first message may not exceed RPC_MAX_HELLO_BYTES. */
struct rpc_link *rpc_link_create(struct event_base *base, struct rpc_tls *tls, int fd, bool accepted,
                                 const struct rpc_link_handlers *handlers, void *arg);
void rpc_link_destroy(struct rpc_link *link);

/* A message that cannot be sent ends the link, later. */
void rpc_link_send(struct rpc_link *link, const struct rpc_message *message);

#endif
