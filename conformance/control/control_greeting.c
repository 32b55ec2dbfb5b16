/* SPDX-License-Identifier: Apache-2.0 */
#include <unistd.h>

#include "control.h"
#include "tool_options.h"

static int hear(int fd, const struct control_greeting *greeting, int64_t timeout_ms)
{
    const int result = control_receive(fd, greeting->theirs, greeting->bytes, timeout_ms);
    return result == 0 && memcmp(greeting->mine, greeting->theirs, greeting->same_bytes) != 0 ? -EPROTO
                                                                                              : result;
}

int control_greet(int fd, const struct control_greeting *greeting, int64_t timeout_ms)
{
    const int result = control_send(fd, greeting->mine, greeting->bytes, timeout_ms);
    return result == 0 ? hear(fd, greeting, timeout_ms) : result;
}

int control_admit(int listener, const struct control_greeting *greeting, int64_t timeout_ms)
{
    const uint64_t until_ns = kit_now_ns() + (uint64_t)timeout_ms * KIT_NS_PER_MS;

    for (uint64_t now_ns; (now_ns = kit_now_ns()) < until_ns;) {
        const int fd = control_accept(listener, (int64_t)((until_ns - now_ns) / KIT_NS_PER_MS));
        if (fd < 0)
            return fd;
        const int result = (greeting->is_secret ? hear : control_greet)(fd, greeting, CONTROL_GREET_S * 1000);
        if (result == 0)
            return fd;
        close(fd);
        if (!control_is_peers_fault(result))
            return result;
        if (result == -ETIMEDOUT)
            tool_complain("dropped a connection that did not greet in %d s", CONTROL_GREET_S);
        else
            tool_complain(
                "dropped a connection that is not from this release of the program, or not of this run");
    }
    return -ETIMEDOUT;
}
