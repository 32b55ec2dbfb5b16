#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "kit_address.h"
#include "kit_clock.h"
#include "kit_wire.h"
#include "perf.h"

enum {
    SERVE_WAIT_S = 3600,
    CONNECT_WAIT_S = 10,
    ANSWER_WAIT_S = 600, /* the other side may be filling or checking many gigabytes */
    MS_PER_S = 1000,
};

static void await(int fd, short events, int limit_s)
{
    struct pollfd watch = {.fd = fd, .events = events};
    int ready;
    while ((ready = poll(&watch, 1, limit_s * MS_PER_S)) < 0 && errno == EINTR)
        continue;
    if (ready <= 0)
        perf_fail(PERF_CANNOT_RUN, "nothing came from the other side in %d s", limit_s);
}

static int without_delay(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}

static int bound_socket(const struct kit_address *address, uint16_t port)
{
    struct sockaddr_storage name;
    const socklen_t length = kit_address_to_socket(address, port, address, &name);
    const int fd = socket(name.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (name.ss_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (bind(fd, (struct sockaddr *)&name, length) == 0)
        return fd;
    const int error = errno;
    close(fd);
    errno = error;
    return -1;
}

/* With no IP address, on every interface. */
static int bound_to(const CommAddr *comm, uint16_t port)
{
    struct kit_address address = {0};
    const bool is_ip = comm->type == COMM_ADDR_TYPE_IP_V4 || comm->type == COMM_ADDR_TYPE_IP_V6;

    if (is_ip)
        kit_address_from_comm(comm, &address);
    const int fd = bound_socket(&address, port);
    if (fd >= 0 || is_ip || errno != EAFNOSUPPORT)
        return fd;
    kit_address_from_comm(&(CommAddr){.type = COMM_ADDR_TYPE_IP_V4}, &address);
    return bound_socket(&address, port);
}

int perf_control_accept(const CommAddr *address, uint16_t port)
{
    const int listener = bound_to(address, port);
    if (listener < 0 || listen(listener, 1) != 0)
        perf_fail(PERF_CANNOT_RUN, "cannot listen on port %u: %s; check --addr and --port", port,
                  strerror(errno));
    fprintf(stderr, "hcomm-perf: waiting on port %u for hcomm-perf --peer\n", port);
    await(listener, POLLIN, SERVE_WAIT_S);
    const int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0)
        perf_fail(PERF_CANNOT_RUN, "cannot accept a connection: %s", strerror(errno));
    close(listener);
    return without_delay(fd);
}

int perf_control_connect(const char *host, uint16_t port)
{
    const uint64_t until_ns = kit_now_ns() + CONNECT_WAIT_S * KIT_NS_PER_S;
    const struct timeval limit = {.tv_sec = CONNECT_WAIT_S};
    struct addrinfo *found = NULL;
    char service[8];
    int error = 0;

    snprintf(service, sizeof service, "%u", port);
    const int lookup = getaddrinfo(host, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (lookup != 0)
        perf_fail(PERF_CANNOT_RUN, "cannot find host %s: %s", host, gai_strerror(lookup));
    do {
        for (const struct addrinfo *at = found; at != NULL; at = at->ai_next) {
            const int fd = socket(at->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
            if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) == 0 &&
                connect(fd, at->ai_addr, at->ai_addrlen) == 0) {
                freeaddrinfo(found);
                return without_delay(fd);
            }
            error = errno == EINPROGRESS ? ETIMEDOUT : errno;
            if (fd >= 0)
                close(fd);
        }
        poll(NULL, 0, 100);
    } while (kit_now_ns() < until_ns);
    freeaddrinfo(found);
    perf_fail(PERF_CANNOT_RUN, "cannot reach %s port %u: %s; start hcomm-perf --serve there", host, port,
              strerror(error));
}

static struct sockaddr_storage name_of(int fd)
{
    struct sockaddr_storage name = {0};
    socklen_t length = sizeof name;
    if (fd < 0 || getsockname(fd, (struct sockaddr *)&name, &length) != 0)
        perf_fail(PERF_CANNOT_RUN, "cannot use a local address: %s", strerror(errno));
    return name;
}

CommAddr perf_control_address(int fd)
{
    const struct sockaddr_storage name = name_of(fd);
    struct kit_address address = {0};
    kit_address_from_socket((const struct sockaddr *)&name, &address);
    return kit_address_to_comm(&address);
}

uint16_t perf_free_port(const CommAddr *address)
{
    const int fd = bound_to(address, 0);
    const struct sockaddr_storage name = name_of(fd);
    close(fd);
    return ntohs(((const struct sockaddr_in *)&name)->sin_port); /* at the same offset for IPv6 */
}

static size_t progress(ssize_t bytes)
{
    if (bytes == 0 || (bytes < 0 && errno != EINTR && errno != EAGAIN))
        perf_peer_stopped();
    return bytes > 0 ? (size_t)bytes : 0;
}

void perf_send(int fd, const void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        await(fd, POLLOUT, ANSWER_WAIT_S);
        done += progress(send(fd, (const char *)data + done, bytes - done, MSG_NOSIGNAL | MSG_DONTWAIT));
    }
}

void perf_receive(int fd, void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        await(fd, POLLIN, ANSWER_WAIT_S);
        done += progress(recv(fd, (char *)data + done, bytes - done, MSG_DONTWAIT));
    }
}

void perf_send_number(int fd, uint64_t number)
{
    uint8_t bytes[sizeof number];
    kit_put64(bytes, number);
    perf_send(fd, bytes, sizeof bytes);
}

uint64_t perf_receive_number(int fd)
{
    uint8_t bytes[sizeof(uint64_t)];
    perf_receive(fd, bytes, sizeof bytes);
    return kit_get64(bytes);
}
