/* Free ports, and this process's listeners. */
#include <arpa/inet.h>
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

#include "cf_world.h"

/* Below the range from which Linux picks, so that no outgoing connection takes the port meanwhile. */
enum {
    FIRST_PORT = 12000,
    PORT_COUNT = 20000
};

enum {
    MAX_SEEN_FD = 4096
};

static bool inherited[MAX_SEEN_FD];

static bool is_listening(int fd)
{
    int listening = 0;

    if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){sizeof(listening)}) != 0 &&
        (errno == ENOMEM || errno == ENOBUFS))
        cf_system_failed("examine a socket");
    return listening;
}

static DIR *open_fds(void)
{
    DIR *folder = opendir("/proc/self/fd");

    if (!folder)
        cf_system_failed("list /proc/self/fd");
    return folder;
}

/* Returns each open descriptor that could be a plugin's in turn, then -1. */
static int next_fd(DIR *folder)
{
    for (struct dirent *entry; (entry = readdir(folder));) {
        long fd = strtol(entry->d_name, NULL, 10);
        if (fd > STDERR_FILENO && fd < MAX_SEEN_FD && !inherited[fd])
            return (int)fd;
    }
    return -1;
}

void cf_ignore_inherited_listeners(void)
{
    DIR *folder = open_fds();

    for (int fd; (fd = next_fd(folder)) >= 0;)
        inherited[fd] = is_listening(fd);
    closedir(folder);
}

int cf_claim_port(uint16_t port)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    int claim = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1, "hcomm-conform-port-%u", port);
    if (claim >= 0 && bind(claim, (struct sockaddr *)&name, sizeof(name)) == 0)
        return claim;
    if (claim < 0 || errno != EADDRINUSE)
        cf_system_failed("claim a port");
    close(claim);
    return -1;
}

int cf_try_bind(const CommAddr *addr, uint16_t port, int type, bool reusing)
{
    struct sockaddr_storage address;
    socklen_t size = cf_socket_address(addr, port, &address);
    int fd = socket(address.ss_family, type | SOCK_CLOEXEC, 0);

    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){reusing}, sizeof(int)) == 0 &&
        bind(fd, (struct sockaddr *)&address, size) == 0)
        return fd;
    int error = errno;
    if (error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS)
        cf_system_failed("bind a socket");
    if (fd >= 0)
        close(fd);
    errno = error;
    return -1;
}

static bool is_unused(CommAddrType family, int type, uint16_t port)
{
    int probe = cf_try_bind(&(CommAddr){.type = family}, port, type, false);

    if (probe < 0)
        return errno == EAFNOSUPPORT;
    close(probe);
    return true;
}

uint16_t cf_claim_free_port(int *claim)
{
    static uint64_t state;

    if (state == 0)
        state = (uint64_t)getpid() << 32 ^ (uint64_t)cf_now_ms();
    if (*claim >= 0)
        close(*claim);
    for (uint32_t tries = 0; tries < PORT_COUNT; tries++) {
        uint16_t port = (uint16_t)(FIRST_PORT + kit_random(&state) % PORT_COUNT);
        *claim = cf_claim_port(port);
        if (*claim < 0)
            continue;
        if (is_unused(COMM_ADDR_TYPE_IP_V4, SOCK_STREAM, port) &&
            is_unused(COMM_ADDR_TYPE_IP_V4, SOCK_DGRAM, port) &&
            is_unused(COMM_ADDR_TYPE_IP_V6, SOCK_STREAM, port))
            return port;
        close(*claim);
    }
    cf_cannot_run("no port from %d to %d is free", FIRST_PORT, FIRST_PORT + PORT_COUNT - 1);
}

socklen_t cf_socket_address(const CommAddr *addr, uint16_t port, struct sockaddr_storage *address)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = addr->addr};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = addr->addr6};

    memset(address, 0, sizeof(*address));
    if (addr->type == COMM_ADDR_TYPE_IP_V4) {
        memcpy(address, &v4, sizeof(v4));
        return sizeof(v4);
    }
    memcpy(address, &v6, sizeof(v6));
    return sizeof(v6);
}

uint16_t cf_port_of(const struct sockaddr_storage *address)
{
    struct sockaddr_in v4; /* IPv6 has its port in the same place */

    memcpy(&v4, address, sizeof(v4));
    return address->ss_family == AF_INET || address->ss_family == AF_INET6 ? ntohs(v4.sin_port) : 0;
}

uint32_t cf_list_listeners(struct sockaddr_storage *addresses, socklen_t *sizes, uint32_t capacity)
{
    DIR *folder = open_fds();
    uint32_t count = 0;

    for (int fd; count < capacity && (fd = next_fd(folder)) >= 0;) {
        sizes[count] = sizeof(addresses[count]);
        memset(&addresses[count], 0, sizeof(addresses[count]));
        if (!is_listening(fd))
            continue;
        if (getsockname(fd, (struct sockaddr *)&addresses[count], &sizes[count]) == 0)
            count++;
        else if (errno != EBADF && errno != ENOTSOCK) /* the plugin's threads may have closed it */
            cf_system_failed("examine a socket");
    }
    closedir(folder);
    return count;
}
