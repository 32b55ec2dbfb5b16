/* SPDX-License-Identifier: Apache-2.0 */
#ifndef KIT_PORT_H
#define KIT_PORT_H

#include <netinet/in.h>
#include <stdbool.h>
#include <unistd.h>

/* A TCP port that is free now on every IPv4 address. Else 0, with errno set. */
static inline uint16_t kit_free_port(void)
{
    struct sockaddr_in any = {.sin_family = AF_INET};
    socklen_t bytes = sizeof any;
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const bool found = fd >= 0 && bind(fd, (struct sockaddr *)&any, bytes) == 0 &&
                       getsockname(fd, (struct sockaddr *)&any, &bytes) == 0;

    if (fd >= 0)
        close(fd);
    return found ? ntohs(any.sin_port) : 0;
}

#endif
