/* The agent's end: accepts controllers that hold the key and speak our version, and hands on their calls. */
#ifndef RPC_SERVER_H
#define RPC_SERVER_H

#include <sys/socket.h>

#include "rpc_link.h"

enum {
    RPC_MAX_CONNECTIONS = 64,
    RPC_GREETING_TIMEOUT_MS = 10000,
};

struct rpc_server;
struct rpc_session;

struct rpc_server_handlers {
    /* Takes the request, and answers it now or later. */
    void (*on_request)(void *arg, struct rpc_session *session, struct rpc_message *request);
    /* The session is freed after this. May be NULL. */
    void (*on_end)(void *arg, struct rpc_session *session);
};

struct rpc_server *rpc_server_create(struct event_base *base, struct rpc_tls *tls,
                                     const struct sockaddr *address, socklen_t address_size,
                                     const struct rpc_server_handlers *handlers, void *arg,
                                     struct mon_error *err);
/* Ends every session. */
void rpc_server_destroy(struct rpc_server *server);
uint16_t rpc_server_port(const struct rpc_server *server);

/* Fills in the reply's id, call and kind. */
void rpc_session_reply(struct rpc_session *session, const struct rpc_message *request,
                       struct rpc_message *reply);
void rpc_session_refuse(struct rpc_session *session, const struct rpc_message *request, const char *reason);

#endif
