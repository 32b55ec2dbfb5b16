/* SPDX-License-Identifier: Apache-2.0 */
/* Other processes for the tests of a mock library. Start them before opening a device. One file includes
 * this. */
#ifndef MOCK_PEERS_H
#define MOCK_PEERS_H

#include "child.h"
#include "mock_test.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
    QUEUE_BITS = 14 /* of a queue number; the rest is its process's */
};

struct peer {
    pid_t pid;
    int fd;
};

static pid_t pretended_pid;

/* The mock derives a process's number from this, so a test need not wait for process ids to come round. */
__attribute__((visibility("default"))) pid_t getpid(void)
{
    return pretended_pid != 0 ? pretended_pid : (pid_t)syscall(SYS_getpid);
}

/* ThreadSanitizer would otherwise hold each peer for a second as it ends. */
__attribute__((visibility("default"))) const char *__tsan_default_options(void)
{
    return "atexit_sleep_ms=0";
}

static inline void aim_for_process_of(uint32_t queue_number)
{
    pretended_pid = (pid_t)(queue_number >> QUEUE_BITS) - 1 + 1023;
}

static inline void tell(int fd, uint32_t value)
{
    assert_int_equal(send(fd, &value, sizeof(value), MSG_NOSIGNAL), sizeof(value));
}

static inline uint32_t hear(int fd)
{
    uint32_t value = 0;

    await_readable(fd);
    assert_int_equal(read(fd, &value, sizeof(value)), sizeof(value));
    return value;
}

static inline struct peer start_peer(void (*body)(int fd))
{
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    const pid_t pid = child_fork();
    close(ends[pid == 0]);
    if (pid > 0)
        return (struct peer){pid, ends[1]};
    body(ends[0]);
    _exit(0);
}

/* Gives its status, as child_wait() does. */
static inline int await_peer(struct peer peer)
{
    const int status = child_wait_for(peer.pid, DEADLINE_MS / 1000);

    assert_int_not_equal(status, CHILD_HUNG);
    close(peer.fd);
    return status;
}

#endif
