#include "deploy_process.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    STREAMS = 3,
    POLL_MS = 50,
};

static atomic_bool interrupted;

void deploy_words_add(struct deploy_words *words, char *word)
{
    words->items = mon_realloc(words->items, words->count + 2, sizeof(*words->items));
    words->items[words->count++] = word;
    words->items[words->count] = NULL;
}

void deploy_words_free(struct deploy_words *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    free(words->items);
}

void deploy_process_interrupt(void)
{
    interrupted = true;
}

static void close_stream(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* In a session of its own the child has no terminal to prompt on, and its whole chain can be ended. */
static int spawn(const struct deploy_process *process, struct pollfd *streams, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    int theirs[STREAMS] = {-1, -1, -1};
    int cause = 0;
    for (int i = 0; cause == 0 && i < STREAMS; i++) {
        int pair[2];
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) != 0) {
            cause = errno;
            break;
        }
        streams[i].fd = pair[0];
        theirs[i] = pair[1];
        cause = posix_spawn_file_actions_adddup2(&actions, theirs[i], i);
    }
    if (cause == 0)
        cause =
            posix_spawnp(pid, process->argv[0], &actions, &attributes, process->argv, process->environment);
    for (int i = 0; i < STREAMS; i++)
        close_stream(&theirs[i]);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

/* A child may close its ends whenever it likes. Any other failure is ours, and goes to `cause`. */
static void end_stream_on_error(int *fd, int *cause)
{
    if (errno == EAGAIN || errno == EINTR)
        return;
    if (errno != EPIPE && errno != ECONNRESET)
        *cause = errno;
    close_stream(fd);
}

/* Returns whether there may be more to read at once. */
static bool collect(int *fd, struct deploy_output *output, int *cause)
{
    char chunk[DEPLOY_MAX_OUTPUT_BYTES];
    ssize_t got = *fd >= 0 ? recv(*fd, chunk, sizeof(chunk), MSG_DONTWAIT) : 0;
    if (got <= 0) {
        if (got == 0)
            close_stream(fd);
        else
            end_stream_on_error(fd, cause);
        return false;
    }
    deploy_output_add(output, chunk, (size_t)got);
    return true;
}

struct cursor {
    size_t piece;
    size_t offset;
};

/* Returns whether the child took anything. */
static bool feed(int *fd, const struct deploy_process *process, struct cursor *at, int *cause)
{
    while (at->piece < process->input_count && at->offset == process->input[at->piece].iov_len)
        *at = (struct cursor){at->piece + 1, 0};
    if (*fd < 0 || at->piece == process->input_count) {
        close_stream(fd);
        return false;
    }
    const struct iovec *piece = &process->input[at->piece];
    ssize_t sent = send(*fd, (const char *)piece->iov_base + at->offset, piece->iov_len - at->offset,
                        MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent > 0)
        at->offset += (size_t)sent;
    else
        end_stream_on_error(fd, cause);
    return sent > 0;
}

/* The child's exit ends the wait, not the end of its output: ssh's ControlPersist keeps that open. */
static bool supervise(struct deploy_process *process, struct pollfd *streams, pid_t pid,
                      struct mon_error *err)
{
    struct cursor at = {0, 0};
    uint64_t deadline_ms = mon_monotonic_ms() + process->idle_timeout_ms;
    int status = 0;
    int cause = 0;
    while (waitpid(pid, &status, WNOHANG) == 0) {
        if (interrupted || mon_monotonic_ms() > deadline_ms) {
            kill(-pid, SIGKILL);
            waitpid(pid, NULL, 0);
            if (interrupted)
                return mon_fail(err, "interrupted");
            return mon_fail(err, "no answer for %.0f s", (double)process->idle_timeout_ms / 1000);
        }
        poll(streams, STREAMS, streams[1].fd >= 0 ? POLL_MS : POLL_MS / 10);
        if (feed(&streams[0].fd, process, &at, &cause))
            deadline_ms = mon_monotonic_ms() + process->idle_timeout_ms;
        collect(&streams[1].fd, &process->out, &cause);
        collect(&streams[2].fd, &process->errors, &cause);
    }
    deadline_ms = mon_monotonic_ms() + process->idle_timeout_ms;
    while (mon_monotonic_ms() < deadline_ms && (collect(&streams[1].fd, &process->out, &cause) ||
                                                collect(&streams[2].fd, &process->errors, &cause))) {
    }
    process->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    return cause == 0 || mon_fail(err, "cannot talk to %s: %s", process->argv[0], strerror(cause));
}

bool deploy_process_run(struct deploy_process *process, struct mon_error *err)
{
    if (interrupted)
        return mon_fail(err, "interrupted");
    process->out.size = process->errors.size = 0;
    process->out.text[0] = process->errors.text[0] = '\0';
    struct pollfd streams[STREAMS] = {{-1, POLLOUT, 0}, {-1, POLLIN, 0}, {-1, POLLIN, 0}};
    pid_t pid = 0;
    int cause = spawn(process, streams, &pid);
    bool ok = cause == 0 ? supervise(process, streams, pid, err)
                         : mon_fail(err, "cannot run %s: %s", process->argv[0], strerror(cause));
    for (int i = 0; i < STREAMS; i++)
        close_stream(&streams[i].fd);
    return ok;
}
