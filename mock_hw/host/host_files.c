/* SPDX-License-Identifier: Apache-2.0 */
/* A device's node in /dev, and its files in sysfs, which are made as they are opened. */
#include "host_next.h"
#include "mock_host.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    TEXT_BYTES = 128,
    NOT_OURS = -2,
};

struct mock_host hcomm_mock_host;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the names of libc and of ASan
/* AddressSanitizer wants to be loaded first, for the sake of malloc(), which is not touched here. */
__attribute__((visibility("default"))) const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}

static bool starts_with(const char *path, const char *prefix)
{
    return hcomm_mock_host.read_file != NULL && path != NULL && strncmp(path, prefix, strlen(prefix)) == 0;
}

/* A descriptor, -1 with errno, or NOT_OURS. */
static int open_ours(const char *path, bool writes)
{
    char text[TEXT_BYTES];
    const enum mock_file file = starts_with(path, MOCK_SYSFS)
                                    ? hcomm_mock_host.read_file(path + strlen(MOCK_SYSFS), text, sizeof(text))
                                    : MOCK_FILE_OF_THE_HOST;

    if (file == MOCK_FILE_OF_THE_HOST)
        return NOT_OURS;
    if (file == MOCK_FILE_MISSING || writes) {
        errno = file == MOCK_FILE_MISSING ? ENOENT : EACCES;
        return -1;
    }
    const int fd = memfd_create("sysfs", MFD_CLOEXEC);
    if (fd < 0 || pwrite(fd, text, strlen(text), 0) >= 0)
        return fd;
    close(fd);
    return -1;
}

#define OPEN(name)                                                                       \
    HOST_FUNCTION(int, name, const char *path, int flags, ...)                           \
    {                                                                                    \
        const int fd = open_ours(path, (flags & O_ACCMODE) != O_RDONLY);                 \
        const bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE; \
        va_list rest;                                                                    \
        va_start(rest, flags);                                                           \
        const mode_t mode = creates ? va_arg(rest, mode_t) : 0;                          \
        va_end(rest);                                                                    \
        return fd != NOT_OURS ? fd : next_##name()(path, flags, mode);                   \
    }
OPEN(open)
OPEN(open64)

#define FORTIFIED_OPEN(name)                                             \
    HOST_FUNCTION(int, name, const char *path, int flags)                \
    {                                                                    \
        const int fd = open_ours(path, (flags & O_ACCMODE) != O_RDONLY); \
        return fd != NOT_OURS ? fd : next_##name()(path, flags);         \
    }
FORTIFIED_OPEN(__open_2)
FORTIFIED_OPEN(__open64_2)

static FILE *stream_of(int fd)
{
    FILE *stream = fd >= 0 ? fdopen(fd, "r") : NULL;

    if (stream == NULL && fd >= 0)
        close(fd);
    return stream;
}

#define FOPEN(name)                                                        \
    HOST_FUNCTION(FILE *, name, const char *path, const char *mode)        \
    {                                                                      \
        const int fd = open_ours(path, strpbrk(mode, "wa+") != NULL);      \
        return fd != NOT_OURS ? stream_of(fd) : next_##name()(path, mode); \
    }
FOPEN(fopen)
FOPEN(fopen64)

/* UCX passes over a device whose node is not a character device that it may write. */
static const char *node_or(const char *path)
{
    return starts_with(path, "/dev/infiniband/" MOCK_NODE_NAME) ? "/dev/null" : path;
}

HOST_FUNCTION(int, access, const char *path, int mode)
{
    return next_access()(node_or(path), mode);
}

#if __GLIBC_PREREQ(2, 33)
HOST_FUNCTION(int, stat, const char *path, void *status)
{
    return next_stat()(node_or(path), status);
}
#else
HOST_FUNCTION(int, __xstat, int version, const char *path, void *status)
{
    return next___xstat()(version, node_or(path), status);
}
#endif
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
