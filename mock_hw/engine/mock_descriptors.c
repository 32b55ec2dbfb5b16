/* SPDX-License-Identifier: Apache-2.0 */
#include "mock_descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static uint32_t generation;

static void count_fork(void)
{
    generation++;
}

__attribute__((constructor)) static void count_forks(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}

/* A socket connected to itself. An eventfd cannot be waited on without emptying it, except by poll(), which
 * a signal always interrupts. */
int mock_bell_init(struct mock_bell *bell)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t size = sizeof(address);

    *bell = (struct mock_bell){.fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), .generation = generation};
    if (bell->fd < 0)
        return errno;
    if (bind(bell->fd, (struct sockaddr *)&address, sizeof(address.sun_family)) == 0 &&
        getsockname(bell->fd, (struct sockaddr *)&address, &size) == 0 &&
        connect(bell->fd, (struct sockaddr *)&address, size) == 0)
        return 0;
    const int error = errno;
    close(bell->fd);
    return errno = error;
}

void mock_bell_set(struct mock_bell *bell, bool ringing)
{
    char token = 0;

    if (bell->generation != generation)
        return;
    if (ringing && send(bell->fd, &token, 1, MSG_DONTWAIT | MSG_NOSIGNAL) == 1)
        bell->tokens++;
    /* EAGAIN: the program has read the descriptor itself. */
    while (bell->tokens > (ringing ? 1U : 0U) &&
           (recv(bell->fd, &token, 1, MSG_DONTWAIT) == 1 || errno == EAGAIN))
        bell->tokens--;
}

int mock_bell_wait(int fd)
{
    char token;
    return recv(fd, &token, 1, MSG_PEEK) < 0 ? errno : 0;
}

static int make_socket(int listener)
{
    const int flags = SOCK_NONBLOCK | SOCK_CLOEXEC;
    return listener < 0 ? socket(AF_UNIX, SOCK_SEQPACKET | flags, 0) : accept4(listener, NULL, NULL, flags);
}

int mock_socket(int listener)
{
    int fd = make_socket(listener);
    struct rlimit limit;

    if ((fd < 0 && errno != EMFILE) || getrlimit(RLIMIT_NOFILE, &limit) != 0 ||
        limit.rlim_cur == limit.rlim_max || (fd >= 0 && (rlim_t)fd < limit.rlim_cur / 2) ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) != 0)
        return fd;
    const int moved = fd < 0 ? make_socket(listener) : fcntl(fd, F_DUPFD_CLOEXEC, (int)limit.rlim_cur);
    const int error = errno;
    if (fd >= 0 && moved >= 0)
        close(fd);
    setrlimit(RLIMIT_NOFILE, &limit);
    errno = error;
    return moved >= 0 ? moved : fd;
}

socklen_t mock_socket_name(struct sockaddr_un *address, const char *format, ...)
{
    /* The number changes with what travels on the sockets, so that other releases are not met. */
    static const char prefix[] = "\0hcomm-mock/2/";
    const size_t start = sizeof(prefix) - 1;
    va_list arguments;

    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path, prefix, start);
    va_start(arguments, format);
    const int length =
        vsnprintf(address->sun_path + start, sizeof(address->sun_path) - start, format, arguments);
    va_end(arguments);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + start + (size_t)length);
}
