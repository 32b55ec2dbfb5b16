#include "hccn_command.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#define VENDOR_FOLDER "/usr/local/Ascend/driver/tools"

enum {
    KILL_WAIT_MS = 1000,
    READ_SLICE_MS = 100,
    SIGNAL_STATUS_BASE = 128,
};

/* In a process group of its own, so that a kill reaches what a wrapper script started. */
static int spawn(char *const *arguments, int output_fd, pid_t *child)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawn_file_actions_init(&actions);
    int error = posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);
    if (error == 0)
        error = posix_spawn_file_actions_adddup2(&actions, output_fd, STDERR_FILENO);
    if (error == 0)
        error = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    if (error == 0 && getauxval(AT_SECURE) != 0)
        error = ENOENT; /* PATH is the caller's */
    if (error == 0)
        error = posix_spawnp(child, arguments[0], &actions, &attributes, arguments, environ);
    if (error == ENOENT)
        error = posix_spawn(child, VENDOR_FOLDER "/hccn_tool", &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

static bool has_ended(pid_t child, int *exit_status)
{
    int status = 0;
    /* In an application that ignores SIGCHLD the status is lost, and the text alone is judged. */
    if (waitpid(child, &status, WNOHANG) == 0)
        return false;
    *exit_status = WIFSIGNALED(status) ? SIGNAL_STATUS_BASE + WTERMSIG(status) : WEXITSTATUS(status);
    return true;
}

/* False at the end of the pipe. */
static bool read_some(int fd, struct hccn_output *output)
{
    while (output->length < sizeof output->bytes) {
        const ssize_t got = read(fd, output->bytes + output->length, sizeof output->bytes - output->length);
        if (got <= 0)
            return got < 0;
        output->length += (size_t)got;
    }
    return true;
}

/* The child's end decides, not the pipe's: a process that it leaves behind may hold that open. */
static bool collect(pid_t child, int fd, uint64_t deadline_ns, struct hccn_output *output)
{
    struct pollfd pipe = {.fd = fd, .events = POLLIN};
    for (;;) {
        const bool ended = has_ended(child, &output->exit_status);
        if (pipe.fd >= 0 && !read_some(pipe.fd, output))
            pipe.fd = -1;
        if (ended || output->length > HCCN_MAX_OUTPUT_BYTES || kit_now_ns() >= deadline_ns)
            return ended;
        poll(&pipe, 1, kit_diag_ms_until(deadline_ns, pipe.fd >= 0 ? READ_SLICE_MS : 1));
    }
}

/* A process that is stuck in the driver cannot die, so even this wait is bounded. */
static void put_down(pid_t child)
{
    const uint64_t deadline_ns = kit_now_ns() + KILL_WAIT_MS * KIT_NS_PER_MS;
    int exit_status;
    kill(-child, SIGKILL);
    while (!has_ended(child, &exit_status) && kit_now_ns() < deadline_ns)
        poll(NULL, 0, 1);
}

static int32_t cannot_run(int error)
{
    return KIT_DIAG_ERROR(HCCL_E_SYSCALL, "cannot run hccn_tool: %s; see ulimit -n and ulimit -u",
                          kit_strerror(error));
}

int32_t hccn_command_run(uint32_t device, const char *const *words, uint64_t timeout_ms,
                         struct hccn_output *output)
{
    char id[16];
    snprintf(id, sizeof id, "%u", device);
    const char *arguments[3 + HCCN_MAX_WORDS + 1] = {"hccn_tool", "-i", id};
    for (size_t i = 0; i < HCCN_MAX_WORDS && words[i] != NULL; i++)
        arguments[3 + i] = words[i];
    output->length = 0;
    output->exit_status = 0;

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return cannot_run(errno);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    pid_t child;
    const int error = spawn((char *const *)arguments, ends[1], &child);
    close(ends[1]);
    const bool ended =
        error == 0 && collect(child, ends[0], kit_now_ns() + timeout_ms * KIT_NS_PER_MS, output);
    close(ends[0]);
    if (error == EAGAIN || error == ENOMEM || error == EMFILE || error == ENFILE)
        return cannot_run(error);
    if (error != 0)
        return KIT_DIAG_ERROR(
            HCCL_E_OPEN_FILE_FAILURE,
            "cannot run hccn_tool: %s; it comes with the Ascend driver, and must be %s " VENDOR_FOLDER,
            kit_strerror(error),
            getauxval(AT_SECURE) != 0 ? "(as this program is privileged) in" : "on PATH or in");
    if (!ended)
        put_down(child);
    if (output->length > HCCN_MAX_OUTPUT_BYTES)
        return KIT_DIAG_ERROR(HCCL_E_DRV, "`hccn_tool -i %s %s` printed more than %d bytes; run it by hand",
                              id, words[0], HCCN_MAX_OUTPUT_BYTES);
    if (!ended)
        return KIT_DIAG_ERROR(HCCL_E_TIMEOUT,
                              "`hccn_tool -i %s %s` did not end within %" PRIu64 " ms; see `npu-smi info`",
                              id, words[0], timeout_ms);
    return HCCL_SUCCESS;
}
