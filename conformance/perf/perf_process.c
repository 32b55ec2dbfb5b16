/* SPDX-License-Identifier: Apache-2.0 */
/* The target's process, and how either side ends when something fails. */
#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "perf.h"
#include "tool_options.h"

enum {
    TARGET_EXIT_WAIT_MS = 5000
};

static pid_t target_pid;   /* in the initiator, when it started the target itself */
static bool is_own_target; /* in that target */

/* As waitpid(), but not for ever: a driver may hold the target in the kernel. */
static pid_t await_target(int *status)
{
    pid_t ended = 0;

    for (int waited_ms = 0; waited_ms < TARGET_EXIT_WAIT_MS && ended == 0; waited_ms++) {
        ended = waitpid(target_pid, status, WNOHANG);
        if (ended == 0)
            usleep(1000);
    }
    return ended;
}

/* Whatever but PERF_GOOD it returns, the target has explained on stderr. */
enum perf_exit perf_collect_target(void)
{
    int status = 0;

    if (target_pid <= 0)
        return PERF_GOOD;
    const pid_t ended = await_target(&status);
    if (ended <= 0)
        perf_fail(PERF_CANNOT_RUN, "the target did not end: %s", strerror(ended < 0 ? errno : ETIMEDOUT));
    target_pid = 0;
    if (WIFSIGNALED(status))
        perf_fail(PERF_BAD, "the target was killed by signal %d", WTERMSIG(status));
    if (WEXITSTATUS(status) > PERF_CANNOT_RUN)
        perf_fail(PERF_BAD, "the target exited with status %d", WEXITSTATUS(status));
    return (enum perf_exit)WEXITSTATUS(status);
}

void perf_fail(enum perf_exit status, const char *format, ...)
{
    va_list arguments;
    char message[512];
    int ending = 0;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    tool_complain("%s%s", is_own_target ? "target: " : "", message);
    /* A transfer also fails when the target has given up, for reasons of its own. */
    if (target_pid > 0 && kill(target_pid, SIGKILL) == 0 && await_target(&ending) > 0 && WIFEXITED(ending) &&
        WEXITSTATUS(ending) == PERF_CANNOT_RUN)
        status = PERF_CANNOT_RUN;
    _exit((int)status);
}

/* On one host both sides share stderr, where the cause already stands. */
void perf_peer_stopped(void)
{
    if (target_pid > 0) {
        const enum perf_exit status = perf_collect_target();
        if (status != PERF_GOOD)
            _exit((int)status);
        perf_fail(PERF_BAD, "the target exited in the middle of the run");
    }
    perf_fail(PERF_CANNOT_RUN, "the other side stopped; its own message says why");
}

/* Before any plugin is loaded, so that each side is a clean process. */
int perf_start_target(bool *is_target)
{
    const pid_t parent = getpid();
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0 || (target_pid = fork()) < 0)
        perf_fail(PERF_CANNOT_RUN, "cannot start the target: %s", strerror(errno));
    *is_target = is_own_target = target_pid == 0;
    if (is_own_target && prctl(PR_SET_PDEATHSIG, SIGKILL) != 0)
        perf_fail(PERF_CANNOT_RUN, "cannot tie its life to the initiator's: %s", strerror(errno));
    if (is_own_target && getppid() != parent)
        _exit(PERF_CANNOT_RUN);
    close(ends[!is_own_target]);
    return ends[is_own_target];
}
