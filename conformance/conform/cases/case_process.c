/* What a plugin leaves to the application. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cf_cases.h"

static void load_and_use(struct cf_world *w)
{
    cf_load(&w->plugin, w->plan, CF_STAGE_INFO);
    cf_open_all(w, CF_USUAL_BYTES);
    cf_exercise(w, 0);
}

void cf_case_signals(struct cf_world *w)
{
    static struct sigaction before[NSIG], now;
    sigset_t mask_before, mask;

    pthread_sigmask(SIG_SETMASK, NULL, &mask_before);
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &before[number]);
    load_and_use(w);
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    for (int number = 1; number < NSIG; number++) {
        if (sigaction(number, NULL, &now) == 0 && now.sa_handler != before[number].sa_handler)
            cf_fail("every signal's handler as it was", "signal %d (%s) %s", number, strsignal(number),
                    now.sa_handler == SIG_IGN ? "is now ignored" : "has another handler");
        if (sigismember(&mask, number) != sigismember(&mask_before, number))
            cf_fail("the caller's signal mask as it was", "it differs in signal %d (%s)", number,
                    strsignal(number));
    }
}

void cf_case_stdout(struct cf_world *w)
{
    char printed[200] = "";
    int capture = memfd_create("stdout", MFD_CLOEXEC);

    if (capture < 0 || dup2(capture, STDOUT_FILENO) < 0)
        cf_system_failed("capture standard output");
    load_and_use(w);
    cf_close_all(w);
    fflush(stdout);
    ssize_t bytes = pread(capture, printed, sizeof(printed) - 1, 0);
    if (bytes < 0)
        cf_system_failed("read what it captured");
    if (bytes > 0)
        cf_fail("nothing on standard output", "\"%s\"", printed);
}

static bool holds(char *const *variables, const char *variable)
{
    while (*variables && strcmp(*variables, variable) != 0)
        variables++;
    return *variables != NULL;
}

static void expect_held(char *const *variables, char *const *others, const char *change)
{
    for (; *variables; variables++) {
        if (!holds(others, *variables))
            cf_fail("the environment as it was", "%.*s was %s", (int)strcspn(*variables, "="), *variables,
                    change);
    }
}

void cf_case_environment(struct cf_world *w)
{
    char folder_before[PATH_MAX] = "", folder[PATH_MAX] = "";
    size_t count = 0;
    mode_t mask = umask(0);

    umask(mask);
    while (environ[count])
        count++;
    char **before = memcpy(cf_map((count + 1) * sizeof(*before)), environ, count * sizeof(*before));
    bool has_folder = getcwd(folder_before, sizeof(folder_before));
    load_and_use(w);
    expect_held(environ ? environ : &before[count], before, "set");
    expect_held(before, environ ? environ : &before[count], "removed");
    if (has_folder && (!getcwd(folder, sizeof(folder)) || strcmp(folder, folder_before) != 0))
        cf_fail("the working directory as it was", "it is now %s", folder);
    if (umask(mask) != mask)
        cf_fail("the umask as it was", "it has changed");
}

static bool survives_exec(int fd)
{
    int flags = fcntl(fd, F_GETFD);

    return flags >= 0 && !(flags & FD_CLOEXEC);
}

void cf_case_descriptors(struct cf_world *w)
{
    static bool before[FD_SETSIZE];
    char target[PATH_MAX] = "";
    uint32_t port;

    for (int fd = 0; fd < FD_SETSIZE; fd++)
        before[fd] = survives_exec(fd);
    load_and_use(w);
    cf_call(&w->endpoint, ABI_EP_GET_LISTEN_PORT,
            &(struct cf_args){{[ABI_PARAM_PORT_OUT] = (uintptr_t)&port}});
    for (int fd = 0; fd < FD_SETSIZE; fd++) {
        if (!before[fd] && survives_exec(fd) &&
            readlink(cf_format("/proc/self/fd/%d", fd).text, target, sizeof(target) - 1) > 0)
            cf_fail("close-on-exec on each of the plugin's descriptors",
                    "a helper program would inherit %d, %s", fd, target);
    }
}

/* By fork and exec, which runs a plugin's fork handlers, or as system() does. It lives until `input` ends. */
static pid_t start_helper(bool forks, int input)
{
    char *const arguments[] = {(char *)"sh", (char *)"-c", (char *)"read line", NULL}, *const no_variables[] =
                                                                                           {NULL};
    posix_spawn_file_actions_t actions;
    pid_t pid = -1;

    cf_enter(forks ? "fork" : "posix_spawn");
    if (forks && (pid = fork()) == 0) {
        if (dup2(input, STDIN_FILENO) >= 0)
            execve("/bin/sh", arguments, no_variables);
        _exit(127);
    }
    if (!forks) {
        posix_spawn_file_actions_init(&actions);
        if ((errno = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO)) != 0 ||
            (errno = posix_spawn(&pid, "/bin/sh", &actions, NULL, arguments, no_variables)) != 0)
            pid = -1;
        posix_spawn_file_actions_destroy(&actions);
    }
    cf_exit();
    if (pid < 0)
        cf_system_failed("start a helper program");
    return pid;
}

static void await_helper(pid_t pid)
{
    cf_enter("the wait for a helper program");
    while (waitpid(pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    cf_exit();
}

void cf_case_helper(struct cf_world *w)
{
    int lasting[2], brief[2];

    cf_open_all(w, CF_USUAL_BYTES);
    cf_exercise(w, 0);
    if (pipe2(lasting, O_CLOEXEC) != 0 || pipe2(brief, O_CLOEXEC) != 0)
        cf_system_failed("make a pipe");
    cf_hint("helper programs had been started while the channel was open");
    close(brief[1]);
    await_helper(start_helper(true, brief[0]));
    cf_exercise(w, 0);
    const pid_t helpers[] = {start_helper(true, lasting[0]), start_helper(false, lasting[0])};
    cf_exercise(w, 0);
    cf_close_all(w);
    cf_open_all(w, CF_USUAL_BYTES);
    cf_exercise(w, 0);
    close(lasting[1]);
    for (uint32_t i = 0; i < CF_COUNT(helpers); i++)
        await_helper(helpers[i]);
}
