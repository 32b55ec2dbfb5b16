/* The agent's answers to controllers. The event loop waits for devices only to replace them. */
#ifndef AGENT_SERVICE_H
#define AGENT_SERVICE_H

#include "rpc_server.h"

enum {
    SERVICE_MAX_CALLS = 256, /* in progress, from all controllers */
    SERVICE_STALL_MS = 100,  /* a timer that is this late means that the agent was held up */
};

struct service;

/* Their argument is the service. */
extern const struct rpc_server_handlers service_handlers;

/* `log_directory` is NULL for no host logs. */
struct service *service_create(struct event_base *base, const char *log_directory, struct mon_error *err);

/* After the server. Waits for the devices. */
void service_destroy(struct service *service);

#endif
