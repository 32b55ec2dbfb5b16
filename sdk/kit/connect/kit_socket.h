/* The non-blocking sockets of the rendezvous. Each call returns 0 or an errno, and logs nothing. */
#ifndef KIT_SOCKET_H
#define KIT_SOCKET_H

#include <sys/types.h>

#include "kit_transport.h"

/* Where a listener is. Local names include the plugin's, so that two plugins never meet. */
struct kit_place {
    const struct kit_plugin *plugin;
    struct kit_address address;
    uint16_t port;
};

/* A port of 0 is replaced with a free one. */
int kit_socket_listen(struct kit_place *place, int *fd);

/* Starts to connect from `local`. The socket turns writable when kit_socket_dialled() can tell. */
int kit_socket_dial(const struct kit_place *place, const struct kit_address *local, int *out);
int kit_socket_dialled(enum kit_rendezvous rendezvous, int fd);

/* EACCES for another user's process. `peer` is set for TCP only. */
int kit_socket_accept(enum kit_rendezvous rendezvous, int listen_fd, int *out, struct kit_address *peer);

/* These two return bytes, 0 for "not now", or -errno, with -EPIPE for the end. `passed_fd` may be -1. */
ssize_t kit_socket_send(int fd, const void *data, size_t bytes, int passed_fd);
/* A descriptor that arrives is stored if *passed_fd is -1, and else closed. */
ssize_t kit_socket_receive(int fd, void *data, size_t bytes, int *passed_fd);

/* What to try about `error`, starting with "; ", or "". */
const char *kit_socket_advice(int error);

#endif
