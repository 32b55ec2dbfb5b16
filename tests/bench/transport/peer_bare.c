/* The floors: a bare TCP connection, and one cache line in each direction. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "peers.h"

static int fd;

static void socket_open(const struct peer_side *side)
{
    struct sockaddr_in mine = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in theirs;
    socklen_t length = sizeof mine;

    fd = socket(AF_INET, SOCK_STREAM, 0);
    peer_require(side->leads || (bind(fd, (struct sockaddr *)&mine, length) == 0 && listen(fd, 1) == 0 &&
                                 getsockname(fd, (struct sockaddr *)&mine, &length) == 0),
                 "listen");
    peer_swap(side, &mine, &theirs, sizeof mine);
    peer_require(side->leads ? connect(fd, (struct sockaddr *)&theirs, length) == 0
                             : (fd = accept(fd, NULL, NULL)) >= 0,
                 "connect");
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

static size_t moved(ssize_t bytes)
{
    peer_require(bytes > 0 || (bytes < 0 && errno == EAGAIN), "the connection");
    return bytes > 0 ? (size_t)bytes : 0;
}

static void socket_send(const struct peer_side *side)
{
    for (size_t done = 0; done < side->bytes;)
        done += moved(send(fd, side->out + done, side->bytes - done, MSG_DONTWAIT));
}

static void socket_receive(const struct peer_side *side)
{
    for (size_t done = 0; done < side->bytes;)
        done += moved(recv(fd, side->in + done, side->bytes - done, MSG_DONTWAIT));
}

const struct peer peer_socket = {socket_open, socket_send, socket_receive, NULL};

static struct line {
    _Alignas(256) _Atomic uint64_t number;
    uint8_t data[8];
} * lines;
static uint64_t sent, received;

void peer_share_line(void)
{
    lines = mmap(NULL, 2 * sizeof *lines, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

static void line_open(const struct peer_side *side)
{
    peer_require(lines != MAP_FAILED && side->bytes == sizeof lines->data, "a line carries 8 bytes");
}

static void line_send(const struct peer_side *side)
{
    memcpy(lines[side->leads].data, side->out, sizeof lines->data);
    atomic_store_explicit(&lines[side->leads].number, ++sent, memory_order_release);
}

static void line_receive(const struct peer_side *side)
{
    received++;
    while (atomic_load_explicit(&lines[!side->leads].number, memory_order_acquire) < received)
        continue;
    memcpy(side->in, lines[!side->leads].data, sizeof lines->data);
}

const struct peer peer_cache_line = {line_open, line_send, line_receive, NULL};
