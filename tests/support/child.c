/* SPDX-License-Identifier: Apache-2.0 */
#include "child.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    CANNOT_RUN = 127, /* as a shell has it */
    POLL_US = 1000,
};

pid_t child_fork(void)
{
    static const int caught_by_cmocka[] = {SIGFPE, SIGILL, SIGSEGV, SIGBUS, SIGSYS};

    fflush(NULL);
    const pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        for (size_t i = 0; i < sizeof caught_by_cmocka / sizeof *caught_by_cmocka; i++)
            signal(caught_by_cmocka[i], SIG_DFL);
    }
    return child;
}

static void redirect(const char *path, int stream)
{
    if (path == NULL)
        return;
    const int fd = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
    if (fd < 0 || dup2(fd, stream) != stream) {
        perror(path);
        _exit(CANNOT_RUN);
    }
    if (fd != stream)
        close(fd);
}

void child_redirect(const char *out_path, const char *err_path)
{
    redirect(out_path, STDOUT_FILENO);
    redirect(err_path, STDERR_FILENO);
}

void child_exec(const char *const *arguments)
{
    execvp(arguments[0], (char *const *)arguments);
    perror(arguments[0]);
    _exit(CANNOT_RUN);
}

static time_t now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec;
}

int child_wait_for(pid_t child, uint32_t deadline_s)
{
    const time_t until_s = now_s() + deadline_s;
    int status = 0;
    pid_t ended;

    assert_true(child > 0);
    while ((ended = waitpid(child, &status, WNOHANG)) == 0) {
        if (now_s() > until_s) {
            print_error("process %d had not ended after %u s\n", (int)child, deadline_s);
            kill(child, SIGKILL);
            waitpid(child, NULL, 0);
            return CHILD_HUNG;
        }
        usleep(POLL_US);
    }
    assert_int_equal(ended, child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

int child_wait(pid_t child)
{
    return child_wait_for(child, CHILD_DEADLINE_S);
}

int child_stop(pid_t child, int signal_number)
{
    assert_true(child > 0);
    kill(child, signal_number);
    return child_wait(child);
}

int child_run(const char *const *arguments, const char *out_path, const char *err_path)
{
    const pid_t child = child_fork();
    if (child == 0) {
        child_redirect(out_path, err_path);
        child_exec(arguments);
    }
    return child_wait(child);
}
