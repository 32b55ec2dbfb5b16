/* What a plugin leaves to the application. */
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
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
