#include "control.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "kit_base.h"

enum {
    SLICE_MS = 200, /* a signal may go to another thread, or come just before the poll */
    REDIAL_MS = 50,
    BACKLOG = 16
};

static atomic_bool interrupted;

void control_interrupt(void)
{
    interrupted = true;
}

static int64_t now_ms(void)
{
    return (int64_t)(kit_now_ns() / KIT_NS_PER_MS);
}

static int await_until(int fd, short events, int64_t until_ms)
{
    while (!interrupted) {
        const int64_t left_ms = until_ms - now_ms();
        const int slice_ms = left_ms < 0 ? 0 : left_ms < SLICE_MS ? (int)left_ms : SLICE_MS;
        const int ready = poll(&(struct pollfd){fd, events, 0}, 1, slice_ms);

        if (ready > 0)
            return 0;
        if (ready < 0 && errno != EINTR)
            return -errno;
        if (left_ms <= 0)
            return -ETIMEDOUT;
    }
    return -EINTR;
}

int control_await(int fd, int64_t timeout_ms)
{
    return await_until(fd, POLLIN, now_ms() + timeout_ms);
}

static int move_bytes(int fd, char *at, size_t bytes, bool sending, int64_t timeout_ms)
{
    const int64_t until_ms = now_ms() + timeout_ms;

    while (bytes > 0) {
        const int waited = await_until(fd, sending ? POLLOUT : POLLIN, until_ms);
        if (waited != 0)
            return waited;
        const ssize_t done =
            sending ? send(fd, at, bytes, MSG_NOSIGNAL | MSG_DONTWAIT) : recv(fd, at, bytes, MSG_DONTWAIT);
        if (done < 0 && (errno == EINTR || errno == EAGAIN))
            continue;
        if (done <= 0)
            return done == 0 || errno == ECONNRESET ? -EPIPE : -errno;
        at += done;
        bytes -= (size_t)done;
    }
    return 0;
}

int control_send(int fd, const void *data, size_t bytes, int64_t timeout_ms)
{
    return move_bytes(fd, (char *)data, bytes, true, timeout_ms);
}

int control_receive(int fd, void *data, size_t bytes, int64_t timeout_ms)
{
    return move_bytes(fd, data, bytes, false, timeout_ms);
}

const char *control_resolve(const char *host, uint16_t port, struct addrinfo **found)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    char service[8];

    snprintf(service, sizeof service, "%u", port);
    const int result = getaddrinfo(host, service, &hints, found);
    return result == 0 ? NULL : result == EAI_SYSTEM ? strerror(errno) : gai_strerror(result);
}

/* Closes the socket, and returns the failure in errno. */
static int give_up(int fd)
{
    const int error = errno;

    close(fd);
    return -error;
}

static int without_delay(int fd)
{
    return setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0 ? fd : give_up(fd);
}

static int listen_at(const struct kit_address *address, uint16_t *port)
{
    struct sockaddr_storage name;
    socklen_t size = kit_address_to_socket(address, *port, address, &name);
    const int fd = socket(name.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0)
        return -errno;
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        (name.ss_family == AF_INET6 &&
         setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int)) != 0) ||
        bind(fd, (struct sockaddr *)&name, size) != 0 || listen(fd, BACKLOG) != 0 ||
        getsockname(fd, (struct sockaddr *)&name, &size) != 0)
        return give_up(fd);
    *port = ntohs(((const struct sockaddr_in *)&name)->sin_port); /* at the same offset for IPv6 */
    return fd;
}

bool control_ip_of(const CommAddr *comm, struct kit_address *address)
{
    return (comm->type == COMM_ADDR_TYPE_IP_V4 || comm->type == COMM_ADDR_TYPE_IP_V6) &&
           kit_address_from_comm(comm, address);
}

int control_listen(const struct kit_address *address, uint16_t *port)
{
    struct kit_address any = {0}; /* of IPv6, which takes IPv4 too */
    const int fd = listen_at(address != NULL ? address : &any, port);

    if (address != NULL || fd != -EAFNOSUPPORT)
        return fd;
    kit_address_from_comm(&(CommAddr){.type = COMM_ADDR_TYPE_IP_V4}, &any);
    return listen_at(&any, port);
}

int control_accept(int listener, int64_t timeout_ms)
{
    const int64_t until_ms = now_ms() + timeout_ms;

    for (;;) {
        const int waited = await_until(listener, POLLIN, until_ms);
        if (waited != 0)
            return waited;
        const int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (fd >= 0)
            return without_delay(fd);
        if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED && errno != EPROTO)
            return -errno;
    }
}

static int dial_once(const struct sockaddr *address, socklen_t size)
{
    const struct timeval limit = {.tv_sec = CONTROL_DIAL_S}, no_limit = {0};
    const int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -errno;
    if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) == 0 &&
        connect(fd, address, size) == 0 &&
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &no_limit, sizeof no_limit) == 0)
        return without_delay(fd);
    const int result = give_up(fd);
    return result == -EINPROGRESS ? -ETIMEDOUT : result;
}

int control_dial(const struct addrinfo *addresses)
{
    const int64_t until_ms = now_ms() + CONTROL_DIAL_S * 1000;
    int fd = -EDESTADDRREQ;

    for (;;) {
        for (const struct addrinfo *at = addresses; at != NULL && fd < 0 && !interrupted; at = at->ai_next)
            fd = dial_once(at->ai_addr, at->ai_addrlen);
        if (fd >= 0 || now_ms() >= until_ms)
            return fd;
        if (interrupted)
            return -EINTR;
        poll(NULL, 0, REDIAL_MS);
    }
}

int control_dial_again(int fd)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;

    if (getpeername(fd, (struct sockaddr *)&address, &size) != 0)
        return -errno;
    return dial_once((const struct sockaddr *)&address, size);
}

int control_own_address(int fd, CommAddr *address)
{
    struct sockaddr_storage name = {0};
    socklen_t size = sizeof name;
    struct kit_address own;

    if (getsockname(fd, (struct sockaddr *)&name, &size) != 0)
        return -errno;
    if (!kit_address_from_socket((const struct sockaddr *)&name, &own))
        return -EAFNOSUPPORT;
    *address = kit_address_to_comm(&own);
    return 0;
}
