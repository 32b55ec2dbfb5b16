/* The link between a case's two workers. It has no deadline of its own: the runner keeps the case's. */
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "cf_worker.h"

static int link_fd = CF_LINK_FD;

void cf_use_link(uint32_t index)
{
    link_fd = CF_LINK_FD + (int)index;
}

static void move_bytes(uint8_t *at, size_t bytes, bool sending)
{
    while (bytes > 0) {
        ssize_t done = sending ? send(link_fd, at, bytes, MSG_NOSIGNAL) : recv(link_fd, at, bytes, 0);
        if (done < 0 && errno == EINTR)
            continue;
        if (done < 0 && (errno == EBADF || errno == ENOTSOCK))
            cf_fail("the plugin closes only its own file descriptors", "it closed descriptor %d, the suite's",
                    link_fd);
        if (done < 0 && errno != EPIPE && errno != ECONNRESET)
            cf_system_failed("use the link between its workers");
        if (done <= 0)
            cf_abandon();
        at += done;
        bytes -= (size_t)done;
    }
}

void cf_send(const void *data, size_t bytes)
{
    move_bytes((uint8_t *)data, bytes, true);
}

void cf_receive(void *data, size_t bytes)
{
    move_bytes(data, bytes, false);
}

bool cf_link_ready(int timeout_ms)
{
    struct pollfd link = {link_fd, POLLIN, 0};
    int64_t until_ms = cf_now_ms() + timeout_ms;
    int ready = poll(&link, 1, timeout_ms);

    for (int64_t left_ms; ready < 0 && errno == EINTR && (left_ms = until_ms - cf_now_ms()) > 0;)
        ready = poll(&link, 1, (int)left_ms);
    if (ready < 0 && errno != EINTR)
        cf_system_failed("watch the link between its workers");
    return ready > 0;
}

void cf_swap(const void *mine, void *theirs, size_t bytes)
{
    cf_send(mine, bytes);
    cf_receive(theirs, bytes);
}

void cf_tell(void)
{
    cf_send("", 1);
}

void cf_hear(void)
{
    uint8_t byte;

    cf_receive(&byte, 1);
}

void cf_meet(void)
{
    cf_both(true);
}

bool cf_both(bool mine)
{
    uint8_t theirs;

    cf_swap(&(uint8_t){mine}, &theirs, 1);
    return mine && theirs;
}
