/* The functions that the injector stands in for, and how each fails. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdint.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <sys/epoll.h>
#include <sys/stat.h>

#include "fault_sites.h"

/* Every argument of these functions travels in an integer register, so one signature serves them all. */
typedef intptr_t word;
#define WORDS word a, word b, word c, word d, word e, word f

/* Found at load where it can be, since dlsym() clears the program's dlerror(). */
#define STAND_IN(name)                                                                 \
    static word (*_Atomic next_##name)(WORDS);                                         \
    __attribute__((constructor)) static void find_##name(void)                         \
    {                                                                                  \
        next_##name = (word(*)(WORDS))dlsym(RTLD_NEXT, #name);                         \
    }                                                                                  \
    static word real_##name(WORDS)                                                     \
    {                                                                                  \
        if (next_##name == NULL)                                                       \
            find_##name();                                                             \
        return next_##name(a, b, c, d, e, f);                                          \
    }                                                                                  \
    __attribute__((visibility("default"))) word stand_in_##name(WORDS) __asm__(#name); \
    word stand_in_##name(WORDS)
#define REAL(name) real_##name(a, b, c, d, e, f)
#define FAILS_IF(condition, name, error, result)                                   \
    STAND_IN(name)                                                                 \
    {                                                                              \
        return (condition) && fault_strikes(#name, error) ? (result) : REAL(name); \
    }
#define FAILS(name, error, result) FAILS_IF(true, name, error, result)

/* Pipes, event descriptors and terminals do not fail, and a message must be able to reach stderr. */
static bool can_fail(word fd)
{
    const int saved = errno;
    struct stat status;
    const bool can =
        (int)fd != 2 && fstat((int)fd, &status) == 0 && (S_ISREG(status.st_mode) || S_ISSOCK(status.st_mode));
    errno = saved;
    return can;
}

static bool takes_a_resource(int command)
{
    return command == F_DUPFD || command == F_DUPFD_CLOEXEC || command == F_ADD_SEALS;
}

/* clang-format off */
FAILS(open, EMFILE, -1) FAILS(open64, EMFILE, -1) FAILS(openat, EMFILE, -1) FAILS(shm_open, EMFILE, -1)
FAILS(fopen, EMFILE, 0) FAILS(fopen64, EMFILE, 0) FAILS(opendir, EMFILE, 0) FAILS(tmpfile, EMFILE, 0)
FAILS(mkstemp, EMFILE, -1) FAILS(mkostemp, EMFILE, -1) FAILS(memfd_create, EMFILE, -1) FAILS(dup, EMFILE, -1)
FAILS(pipe, EMFILE, -1) FAILS(pipe2, EMFILE, -1) FAILS(eventfd, EMFILE, -1) FAILS(signalfd, EMFILE, -1)
FAILS(timerfd_create, EMFILE, -1) FAILS(epoll_create1, EMFILE, -1) FAILS(inotify_init1, EMFILE, -1)
FAILS(socket, EMFILE, -1) FAILS(socketpair, EMFILE, -1) FAILS(accept, EMFILE, -1) FAILS(accept4, EMFILE, -1)
FAILS_IF(takes_a_resource((int)b), fcntl, ENOMEM, -1)
FAILS_IF((int)b == EPOLL_CTL_ADD, epoll_ctl, ENOMEM, -1)

FAILS(mkdir, ENOSPC, -1) FAILS(mkdirat, ENOSPC, -1) FAILS(mkdtemp, ENOSPC, 0) FAILS(rename, ENOSPC, -1)
FAILS(renameat, ENOSPC, -1) FAILS(link, ENOSPC, -1) FAILS(symlink, ENOSPC, -1) FAILS(ftruncate, ENOSPC, -1)
FAILS(fallocate, ENOSPC, -1) FAILS(posix_fallocate, ENOSPC, ENOSPC) FAILS(flock, ENOLCK, -1)
FAILS(fsync, EIO, -1) FAILS(fdatasync, EIO, -1)
FAILS_IF(can_fail(a), read, EIO, -1) FAILS_IF(can_fail(a), pread, EIO, -1) FAILS_IF(can_fail(a), readv, EIO, -1)
FAILS_IF(can_fail(a), write, ENOSPC, -1) FAILS_IF(can_fail(a), pwrite, ENOSPC, -1)
FAILS_IF(can_fail(a), writev, ENOSPC, -1)

FAILS(bind, ENOBUFS, -1) FAILS(listen, ENOBUFS, -1) FAILS(connect, ENOBUFS, -1) FAILS(setsockopt, ENOBUFS, -1)
FAILS(getsockopt, ENOBUFS, -1) FAILS(getsockname, ENOBUFS, -1) FAILS(getpeername, ENOBUFS, -1)
FAILS(send, ENOBUFS, -1) FAILS(sendto, ENOBUFS, -1) FAILS(sendmsg, ENOBUFS, -1) FAILS(sendmmsg, ENOBUFS, -1)
FAILS(recv, ENOMEM, -1) FAILS(recvfrom, ENOMEM, -1) FAILS(recvmsg, ENOMEM, -1) FAILS(recvmmsg, ENOMEM, -1)
FAILS(getifaddrs, ENOMEM, -1) FAILS(getaddrinfo, ENOMEM, EAI_MEMORY)

FAILS(fork, EAGAIN, -1) FAILS(posix_spawn, EAGAIN, EAGAIN) FAILS(posix_spawnp, EAGAIN, EAGAIN)
FAILS(pthread_create, EAGAIN, EAGAIN) FAILS(getrandom, ENOSYS, -1)
    /* clang-format on */

    /* A stream's own writes cannot be reached, so what it has buffered is lost here, as on a full disk. */
    static bool loses_output(const char *call, FILE *stream)
{
    if (stream == NULL || __fpending(stream) == 0 || !can_fail(fileno(stream)) ||
        !fault_strikes(call, ENOSPC))
        return false;
    __fpurge(stream);
    stream->_flags |= _IO_ERR_SEEN;
    return true;
}

STAND_IN(fflush)
{
    return loses_output("fflush", (FILE *)a) ? EOF : REAL(fflush);
}

STAND_IN(fclose)
{
    if (!loses_output("fclose", (FILE *)a))
        return REAL(fclose);
    REAL(fclose);
    errno = ENOSPC;
    return EOF;
}

STAND_IN(mmap)
{
    const word base = fault_strikes("mmap", ENOMEM) ? -1 : REAL(mmap);
    if (base != -1 && base != a)
        fault_block_taken((void *)base);
    return base;
}

STAND_IN(munmap)
{
    fault_block_returned((void *)a);
    return REAL(munmap);
}

/* dlsym allocates, so the allocator is reached by its other names. */
void *__libc_malloc(size_t bytes);
void *__libc_calloc(size_t count, size_t bytes);
void *__libc_realloc(void *block, size_t bytes);
void *__libc_memalign(size_t alignment, size_t bytes);
void __libc_free(void *block);

#pragma GCC visibility push(default)

void *malloc(size_t bytes)
{
    return fault_strikes("malloc", ENOMEM) ? NULL : fault_block_taken(__libc_malloc(bytes));
}

void *calloc(size_t count, size_t bytes)
{
    return fault_strikes("calloc", ENOMEM) ? NULL : fault_block_taken(__libc_calloc(count, bytes));
}

void *realloc(void *block, size_t bytes)
{
    if (bytes > 0 && fault_strikes("realloc", ENOMEM))
        return NULL;
    fault_block_returned(block);
    return fault_block_taken(__libc_realloc(block, bytes));
}

void *aligned_alloc(size_t alignment, size_t bytes)
{
    return fault_strikes("aligned_alloc", ENOMEM) ? NULL
                                                  : fault_block_taken(__libc_memalign(alignment, bytes));
}

int posix_memalign(void **block, size_t alignment, size_t bytes)
{
    *block = aligned_alloc(alignment, bytes);
    return *block != NULL ? 0 : ENOMEM;
}

void free(void *block)
{
    fault_block_returned(block);
    __libc_free(block);
}

#pragma GCC visibility pop
