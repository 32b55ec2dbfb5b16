#include "kit_socket.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "kit_base.h"

enum {
    BACKLOG = 4096,
    FIRST_FREE_PORT = 32768,
    FREE_PORTS = 27000, /* stops short of the default port */
    PORT_TRIES = 1000,
    SOCKET_TYPE = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC,
};

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

static void turn_on(int fd, int level, int option)
{
    const int on = 1;
    setsockopt(fd, level, option, &on, sizeof on);
}

static int close_with_errno(int fd)
{
    const int error = errno;
    close(fd);
    return error;
}

static socklen_t name_of(const struct kit_place *place, const struct kit_address *local,
                         struct sockaddr_storage *out)
{
    if (place->plugin->rendezvous == KIT_RENDEZVOUS_TCP)
        return kit_address_to_socket(&place->address, place->port, local, out);

    /* The leading NUL makes the name abstract: it goes when its socket does. */
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    const int length =
        snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "hcomm-nic/%.20s/%u/%s/%u", place->plugin->name,
                 (unsigned)geteuid(), kit_address_format(&place->address).text, place->port);
    memcpy(out, &name, sizeof name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static int listen_at(struct kit_place *place, int *out)
{
    struct sockaddr_storage name;
    socklen_t length = name_of(place, &place->address, &name);
    const int fd = socket(name.ss_family, SOCKET_TYPE, 0);
    if (fd < 0)
        return errno;
    if (name.ss_family != AF_UNIX)
        turn_on(fd, SOL_SOCKET, SO_REUSEADDR);
    if (bind(fd, (struct sockaddr *)&name, length) != 0 || listen(fd, BACKLOG) != 0)
        return close_with_errno(fd);
    if (place->port == 0) {
        if (getsockname(fd, (struct sockaddr *)&name, &length) != 0)
            return close_with_errno(fd);
        place->port = ntohs(((struct sockaddr_in *)&name)->sin_port); /* at the same offset for IPv6 */
    }
    *out = fd;
    return 0;
}

int kit_socket_listen(struct kit_place *place, int *fd)
{
    if (place->port != 0 || place->plugin->rendezvous == KIT_RENDEZVOUS_TCP)
        return listen_at(place, fd);

    const uint64_t first = kit_now_ns();
    int error = EADDRINUSE;
    for (uint64_t i = 0; i < PORT_TRIES && error == EADDRINUSE; i++) {
        place->port = (uint16_t)(FIRST_FREE_PORT + (first + 7919 * i) % FREE_PORTS);
        error = listen_at(place, fd);
    }
    return error;
}

int kit_socket_dial(const struct kit_place *place, const struct kit_address *local, int *out)
{
    struct sockaddr_storage name;
    const socklen_t length = name_of(place, local, &name);
    const int fd = socket(name.ss_family, SOCKET_TYPE, 0);
    if (fd < 0)
        return errno;
    if (name.ss_family != AF_UNIX) {
        struct sockaddr_storage source;
        const socklen_t source_length = kit_address_to_socket(local, 0, local, &source);
        turn_on(fd, IPPROTO_TCP, TCP_NODELAY);
        turn_on(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT);
        turn_on(fd, SOL_SOCKET, SO_REUSEADDR); /* so that our source port keeps no later listener out */
        if (bind(fd, (struct sockaddr *)&source, source_length) != 0)
            return close_with_errno(fd);
    }
    if (connect(fd, (struct sockaddr *)&name, length) != 0 && errno != EINPROGRESS)
        return close_with_errno(fd);
    *out = fd;
    return 0;
}

/* An abstract name has no permissions, so both ends ask who the other is. */
static int check_user(int fd)
{
    struct ucred peer;
    socklen_t length = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0)
        return errno;
    return peer.uid == geteuid() ? 0 : EACCES;
}

int kit_socket_dialled(enum kit_rendezvous rendezvous, int fd)
{
    struct sockaddr_storage ends[2] = {0};
    socklen_t lengths[2] = {sizeof ends[0], sizeof ends[1]};
    int error = 0;
    socklen_t length = sizeof error;

    if (rendezvous == KIT_RENDEZVOUS_LOCAL)
        return check_user(fd);
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &length) != 0)
        return errno;
    if (error != 0)
        return error;
    if (getsockname(fd, (struct sockaddr *)&ends[0], &lengths[0]) != 0 ||
        getpeername(fd, (struct sockaddr *)&ends[1], &lengths[1]) != 0)
        return errno == ENOTCONN ? EINPROGRESS : errno;
    /* With nobody listening, TCP may pick the same port as the source and connect us to ourselves. */
    return memcmp(&ends[0], &ends[1], lengths[0]) == 0 ? ECONNREFUSED : 0;
}

int kit_socket_accept(enum kit_rendezvous rendezvous, int listen_fd, int *out, struct kit_address *peer)
{
    struct sockaddr_storage name;
    socklen_t length = sizeof name;
    const int fd = accept4(listen_fd, (struct sockaddr *)&name, &length, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return errno;
    if (rendezvous == KIT_RENDEZVOUS_TCP) {
        turn_on(fd, IPPROTO_TCP, TCP_NODELAY);
        kit_address_from_socket((struct sockaddr *)&name, peer);
    } else if (check_user(fd) != 0) {
        close(fd);
        return EACCES;
    }
    *out = fd;
    return 0;
}

static ssize_t failure(void)
{
    return errno == EAGAIN || errno == EINTR ? 0 : -errno;
}

ssize_t kit_socket_send(int fd, const void *data, size_t bytes, int passed_fd)
{
    union control control = {0};
    struct iovec part = {(void *)data, bytes};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};

    if (passed_fd >= 0) {
        message.msg_control = &control;
        message.msg_controllen = sizeof control.bytes;
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(sizeof passed_fd);
        memcpy(control.bytes + CMSG_LEN(0), &passed_fd, sizeof passed_fd);
    }
    const ssize_t sent = sendmsg(fd, &message, MSG_NOSIGNAL);
    return sent >= 0 ? sent : failure();
}

ssize_t kit_socket_receive(int fd, void *data, size_t bytes, int *passed_fd)
{
    union control control = {0};
    struct iovec part = {data, bytes};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = CMSG_LEN(sizeof(int))};

    const ssize_t received = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);
    if (received <= 0)
        return received == 0 ? -EPIPE : failure();
    if (control.header.cmsg_level == SOL_SOCKET && control.header.cmsg_type == SCM_RIGHTS &&
        control.header.cmsg_len == CMSG_LEN(sizeof(int))) {
        int arrived;
        memcpy(&arrived, control.bytes + CMSG_LEN(0), sizeof arrived);
        if (*passed_fd < 0)
            *passed_fd = arrived;
        else
            close(arrived);
    }
    return received;
}

const char *kit_socket_advice(int error)
{
    switch (error) {
    case EMFILE:
    case ENFILE:
        return "; raise ulimit -n";
    case EADDRINUSE:
        return "; choose another port, or take one from HcommEndpointGetListenPort";
    case EADDRNOTAVAIL:
        return "; the endpoint's address must be one of this host's";
    case ECONNREFUSED:
        return "; check that the peer creates its channel as a server on that address and port";
    default:
        return "";
    }
}
