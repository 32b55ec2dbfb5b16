/* The controller's end of one connection: calls that may overlap, each under a deadline. */
#ifndef RPC_CLIENT_H
#define RPC_CLIENT_H

#include <sys/socket.h>

#include "rpc_link.h"

struct rpc_client;

/*
 * Called once for each call, from the event loop. `reply` has one result for each item of the request, and
 * lasts for this call. It is NULL when the connection has ended, as it does on a refusal or a missed
 * deadline.
 */
typedef void rpc_reply_fn(void *arg, const struct rpc_message *reply);

/* Called after the connection has ended and before its calls fail. */
typedef void rpc_end_fn(void *arg, const char *reason);

/* `timeout_ms` is what a call is allowed beyond its work.deadline_ms, and the longest silence during one. */
struct rpc_client *rpc_client_create(struct event_base *base, struct rpc_tls *tls, uint32_t timeout_ms,
                                     rpc_end_fn *on_end, void *arg);

/* Pending calls are dropped without their callbacks. */
void rpc_client_destroy(struct rpc_client *client);

/* Connects and compares versions. Unless it returns false, `on_ready` is called as for any call. */
bool rpc_client_connect(struct rpc_client *client, const struct sockaddr *address, socklen_t address_size,
                        rpc_reply_fn *on_ready, void *arg, struct mon_error *err);

/* Only while connected. Sets the request's id. */
void rpc_client_call(struct rpc_client *client, struct rpc_message *request, rpc_reply_fn *on_reply,
                     void *arg);

#endif
