/* The connection over which the two ends of hcomm-conform, or of hcomm-perf, direct a run.
 * Only control_admit() prints. A failure is a negative errno: -ETIMEDOUT at the deadline, -EPIPE when the
 * other end has gone, and -EINTR after control_interrupt(). Descriptors are blocking, and close on exec. */
#ifndef CONTROL_H
#define CONTROL_H

#include <errno.h>
#include <netdb.h>

#include "kit_base.h"

enum {
    CONTROL_DIAL_S = 15, /* the two commands are often started together */
    CONTROL_GREET_S = 3,
    CONTROL_SERVE_S = 3600
};

/* Whether a failure tells of the other end, and not of this host. -EPROTO is for callers: wrong bytes. */
static inline bool control_is_peers_fault(int result)
{
    return result == -EPIPE || result == -ETIMEDOUT || result == -EPROTO;
}

/* Ends every wait, now and later. Safe in a signal handler. */
void control_interrupt(void);

/* Returns NULL and a list for freeaddrinfo(), or else the cause. */
const char *control_resolve(const char *host, uint16_t port, struct addrinfo **found);

/* False for an EID or a device id, which no control connection can use. */
bool control_ip_of(const CommAddr *comm, struct kit_address *address);

/* A NULL `address` is every one. A `*port` of 0 becomes a free one. Returns the listener. */
int control_listen(const struct kit_address *address, uint16_t *port);
int control_accept(int listener, int64_t timeout_ms);

/* Keeps trying for CONTROL_DIAL_S while nobody answers. Returns the connection. */
int control_dial(const struct addrinfo *addresses);

/* Another connection to where `fd` leads. */
int control_dial_again(int fd);

/* The address by which the other end reaches this one. */
int control_own_address(int fd, CommAddr *address);

/* Each returns 0 for success. The timeout is for all of the bytes. */
int control_await(int fd, int64_t timeout_ms);
int control_send(int fd, const void *data, size_t bytes, int64_t timeout_ms);
int control_receive(int fd, void *data, size_t bytes, int64_t timeout_ms);

/* What each end says first. They agree if the first `same_bytes` of both are equal; else it is -EPROTO. */
struct control_greeting {
    const void *mine;
    void *theirs;
    size_t bytes, same_bytes;
    bool is_secret; /* so control_admit() does not answer with `mine` */
};

/* For the end that dialled. */
int control_greet(int fd, const struct control_greeting *greeting, int64_t timeout_ms);

/* The next connection that agrees. It drops the others, and says so. */
int control_admit(int listener, const struct control_greeting *greeting, int64_t timeout_ms);

#endif
