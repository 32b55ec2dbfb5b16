/* SPDX-License-Identifier: Apache-2.0 */
/* The descriptors of the mock libraries. */
#ifndef MOCK_DESCRIPTORS_H
#define MOCK_DESCRIPTORS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

/* Stands for a device's file of events: it is readable while any is waiting. */
struct mock_bell {
    int fd;
    uint32_t generation; /* a child of fork() shares the descriptor, and must leave it alone */
    uint32_t tokens;     /* in the socket: one at most, but for any that could not be taken out */
};

/* Returns 0 or an errno value. */
int mock_bell_init(struct mock_bell *bell);
/* Each call with `ringing` wakes a waiter, and an edge-triggered epoll, anew. */
void mock_bell_set(struct mock_bell *bell, bool ringing);
/* Blocks as read() does: subject to O_NONBLOCK, SA_RESTART and cancellation. Returns 0 or an errno value. */
int mock_bell_wait(int fd);

/*
 * A non-blocking Unix socket for packets: a new one if `listener` is -1, or else the next that it accepts.
 * A real device needs none, so once the program's descriptors run short, these lie above its soft limit.
 */
int mock_socket(int listener);
/* An abstract name under "hcomm-mock/". */
socklen_t mock_socket_name(struct sockaddr_un *address, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
