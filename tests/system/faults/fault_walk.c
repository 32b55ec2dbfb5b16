/* Runs a command again and again, each time failing one more of its allocations and system calls. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <regex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "child.h"
#include "fault_state.h"
#include "scratch.h"

static const char usage[] =
    "Usage: fault-walk [OPTION...] -- COMMAND...\n"
    "Runs COMMAND once untouched, then once for each site, failing one call there. A site is an allocation\n"
    "or a system call with its nearest callers in this project, in any thread or process of COMMAND.\n"
    "A run must end in time, by no signal, leave no process, and hold no more descriptors or threads at\n"
    "exit than the untouched one. If its status differs from that one's, its output must name the cause.\n"
    "  --status N,...      the statuses that a failure may give (1,2)\n"
    "  --says REGEX        other words that name a cause, beside the error's own text\n"
    "  --same-output       a run that succeeds prints what the untouched one did\n"
    "  --before SCRIPT     bash, before each run\n"
    "  --check SCRIPT      bash that must pass after each run; it has $FAULT_STATUS, $FAULT_CALL (empty in\n"
    "                      the untouched run) and the files $FAULT_OUT and $FAULT_ERR\n"
    "  --memory            count heap blocks and mappings at exit too\n"
    "  --program NAME,...  fail calls only in these programs (all that are not the system's)\n"
    "  --skip-file NAME,.. not the calls made by these programs or libraries, ours or the system's\n"
    "  --skip-call NAME,.. not these functions\n"
    "  --depth N           callers that tell sites apart, up to 8 (3)\n"
    "  --hits N            fail the first N calls at each site in turn (1)\n"
    "  --timeout SECONDS   for each run (30)\n"
    "  --at-least N        fewer runs that end in an error fail the walk (1)\n"
    "  --site ID           only this site, as a finding names it\n"
    "  --verbose           show every run\n";

enum {
    OUTPUT_BYTES = 1 << 20,
    SHOWN_BYTES = 1500,
    HUNG = -1
};

static struct {
    const char *statuses, *says, *before, *check;
    bool same_output, verbose;
    long timeout_s, at_least;
    char **command;
} options = {.statuses = "1,2", .timeout_s = 30, .at_least = 1};

struct outcome {
    int status; /* as a shell gives it, or HUNG */
    bool left_processes, check_failed;
    uint32_t held[FAULT_RESOURCES];
    char out[OUTPUT_BYTES], err[OUTPUT_BYTES];
};

static struct fault_state *state;
static char state_path[PATH_MAX], out_path[PATH_MAX], err_path[PATH_MAX];

static void give_up(const char *what)
{
    fprintf(stderr, "fault-walk: %s: %s\n", what, strerror(errno));
    exit(2);
}

static double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static bool script_passes(const char *script)
{
    return script == NULL || child_run(ARGUMENTS("bash", "-euo", "pipefail", "-c", script), NULL, NULL) == 0;
}

static void become_command(void)
{
    const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC;
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(open(out_path, flags, 0600), STDOUT_FILENO);
    dup2(open(err_path, flags, 0600), STDERR_FILENO);
    setenv(FAULT_STATE_VARIABLE, state_path, 1);
    setenv("LD_PRELOAD", HCOMM_BUILD_DIR "/tests/libfault_injector.so", 1);
    execvp(options.command[0], options.command);
    perror(options.command[0]);
    _exit(127);
}

/* As the subreaper, this process inherits whatever the command leaves. */
static void kill_children(void)
{
    char path[64], pids[4096];
    snprintf(path, sizeof path, "/proc/self/task/%d/children", getpid());
    do {
        FILE *list = fopen(path, "re");
        if (list == NULL)
            give_up(path);
        pids[fread(pids, 1, sizeof pids - 1, list)] = '\0';
        fclose(list);
        long pid;
        for (char *at = pids; (pid = strtol(at, &at, 10)) > 0;)
            kill((pid_t)pid, SIGKILL);
    } while (wait(NULL) > 0);
}

static void wait_for_all(pid_t command, struct outcome *outcome)
{
    double until_s = now_s() + (double)options.timeout_s;
    int status;
    pid_t ended;

    outcome->status = HUNG;
    while ((ended = waitpid(-1, &status, WNOHANG)) >= 0 && now_s() < until_s) {
        if (ended == command) {
            outcome->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
            until_s = now_s() + (double)options.timeout_s / 6;
        } else if (ended == 0) {
            usleep(1000);
        }
    }
    outcome->left_processes = ended >= 0;
    if (outcome->left_processes)
        kill_children();
}

static void read_text(const char *path, char *text)
{
    FILE *file = fopen(path, "re");
    if (file == NULL)
        give_up(path);
    text[fread(text, 1, OUTPUT_BYTES - 1, file)] = '\0';
    fclose(file);
}

static void run(bool armed, struct outcome *outcome)
{
    char status[16];

    if (!script_passes(options.before))
        give_up("--before failed");
    memset(&state->run, 0, sizeof state->run);
    state->run.armed = armed;
    for (size_t i = 0; i < FAULT_SITES; i++)
        atomic_store_explicit(&state->sites[i].seen_in_run, 0, memory_order_relaxed);
    fflush(stdout);
    const pid_t pid = fork();
    if (pid < 0)
        give_up("fork");
    if (pid == 0)
        become_command();
    wait_for_all(pid, outcome);
    for (int i = 0; i < FAULT_RESOURCES; i++)
        outcome->held[i] = state->run.held_at_exit[i];
    read_text(out_path, outcome->out);
    read_text(err_path, outcome->err);
    snprintf(status, sizeof status, "%d", outcome->status);
    setenv("FAULT_STATUS", status, 1);
    setenv("FAULT_CALL", state->run.call, 1);
    outcome->check_failed = !script_passes(options.check);
}

static bool matches(const char *pattern, const struct outcome *outcome)
{
    regex_t compiled;
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_ICASE | REG_NOSUB | REG_NEWLINE) != 0)
        give_up("--says is not a regular expression");
    const bool found = regexec(&compiled, outcome->err, 0, NULL, 0) == 0 ||
                       regexec(&compiled, outcome->out, 0, NULL, 0) == 0;
    regfree(&compiled);
    return found;
}

static bool names_the_cause(const struct outcome *outcome)
{
    return matches(strerror(state->run.error), outcome) ||
           (state->run.error == ENOMEM &&
            matches("(out of|no|not enough) memory|allocat|HCCL_E_MEMORY", outcome)) ||
           (options.says != NULL && matches(options.says, outcome));
}

static bool status_allowed(int status)
{
    for (char *at = (char *)options.statuses; *at != '\0'; at += *at != '\0') {
        if (strtol(at, &at, 10) == status)
            return true;
    }
    return false;
}

/* What is wrong with a run, or NULL. */
static const char *finding(const struct outcome *outcome, const struct outcome *untouched)
{
    static const char *const leaks[] = {"leaks memory", "leaks a descriptor", "leaves a thread"};
    const bool failed = outcome->status != untouched->status;

    if (outcome->status == HUNG)
        return "hangs";
    if (outcome->status > 128 && outcome->status < 128 + NSIG)
        return "dies by a signal";
    if (outcome->left_processes)
        return "leaves a process";
    if (failed && !status_allowed(outcome->status))
        return "exits with the wrong status";
    if (failed && state->run.failed_pid == 0)
        return "fails though no call did";
    if (failed && !names_the_cause(outcome))
        return "does not name the cause";
    if (!failed && options.same_output && strcmp(outcome->out, untouched->out) != 0)
        return "succeeds with other output";
    for (int i = 0; i < FAULT_RESOURCES; i++) {
        if (outcome->held[i] > untouched->held[i])
            return leaks[i];
    }
    return outcome->check_failed ? "fails the check" : NULL;
}

static void show_frames(const char *title, struct fault_frame *frames, int count)
{
    for (int i = 0; i < count && frames[i].file[0] != '\0'; i++) {
        char offset[24];
        snprintf(offset, sizeof offset, "%#" PRIx64, frames[i].offset);
        printf("    %s ", title);
        if (child_run(ARGUMENTS("addr2line", "-fps", "-e", frames[i].file, offset), NULL, NULL) != 0)
            printf("%s+%s\n", frames[i].file, offset);
    }
}

static void show_end(const char *title, const char *text)
{
    const size_t length = strlen(text);
    if (length > 0)
        printf("    %s: %s\n", title, text + (length > SHOWN_BYTES ? length - SHOWN_BYTES : 0));
}

static void show(const char *verdict, const struct outcome *outcome)
{
    printf("%s: status %d", verdict, outcome->status);
    if (state->run.failed_pid != 0)
        printf(" after %s failed with '%s' (--site %" PRIx64 ")", state->run.call, strerror(state->run.error),
               state->run.site);
    printf("\n");
    show_frames("in", state->run.frames, 5);
    if (strcmp(verdict, "leaks memory") == 0)
        show_frames("still held from", state->run.held_blocks, FAULT_FRAMES);
    show_end("stdout", outcome->out);
    show_end("stderr", outcome->err);
}

static void parse_options(int argc, char **argv)
{
    static const struct option known[] = {
        {"status", 1, NULL, 's'},   {"says", 1, NULL, 'y'},      {"same-output", 0, NULL, 'o'},
        {"before", 1, NULL, 'b'},   {"check", 1, NULL, 'c'},     {"memory", 0, NULL, 'm'},
        {"program", 1, NULL, 'p'},  {"skip-file", 1, NULL, 'f'}, {"skip-call", 1, NULL, 'k'},
        {"depth", 1, NULL, 'd'},    {"hits", 1, NULL, 'h'},      {"timeout", 1, NULL, 't'},
        {"at-least", 1, NULL, 'a'}, {"site", 1, NULL, 'i'},      {"verbose", 0, NULL, 'v'},
        {NULL, 0, NULL, 0}};
    int option;

    state->depth = 3;
    state->hits = 1;
    while ((option = getopt_long(argc, argv, "+", known, NULL)) != -1 && option != '?') {
        /* clang-format off */
        switch (option) {
        case 's': options.statuses = optarg; break;
        case 'y': options.says = optarg; break;
        case 'o': options.same_output = true; break;
        case 'b': options.before = optarg; break;
        case 'c': options.check = optarg; break;
        case 'm': state->count_blocks = true; break;
        case 'p': snprintf(state->programs, FAULT_TEXT_BYTES, "%s", optarg); break;
        case 'f': snprintf(state->skipped_files, FAULT_TEXT_BYTES, "%s", optarg); break;
        case 'k': snprintf(state->skipped_calls, FAULT_TEXT_BYTES, "%s", optarg); break;
        case 'd': state->depth = (uint32_t)strtoul(optarg, NULL, 10); break;
        case 'h': state->hits = (uint32_t)strtoul(optarg, NULL, 10); break;
        case 't': options.timeout_s = strtol(optarg, NULL, 10); break;
        case 'a': options.at_least = strtol(optarg, NULL, 10); break;
        case 'i': state->only_site = strtoull(optarg, NULL, 16); break;
        default: options.verbose = true; break;
        }
        /* clang-format on */
    }
    if (option == '?' || optind == argc) {
        fputs(usage, stderr);
        exit(2);
    }
    options.command = argv + optind;
}

static void make_files(void)
{
    const char *folder = scratch_folder();
    snprintf(state_path, sizeof state_path, "%s/state", folder);
    snprintf(out_path, sizeof out_path, "%s/out", folder);
    snprintf(err_path, sizeof err_path, "%s/err", folder);
    setenv("FAULT_OUT", out_path, 1);
    setenv("FAULT_ERR", err_path, 1);
    const int fd = open(state_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || ftruncate(fd, sizeof *state) != 0 ||
        (state = mmap(NULL, sizeof *state, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) == MAP_FAILED)
        give_up(state_path);
    close(fd);
}

int main(int argc, char **argv)
{
    static struct outcome untouched, outcome;
    long failed_calls = 0, errors = 0, findings = 0;

    make_files();
    parse_options(argc, argv);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    run(false, &untouched);
    const char *wrong = finding(&untouched, &untouched);
    if (wrong != NULL) {
        printf("Untouched, the command ");
        show(wrong, &untouched);
        return 1;
    }
    do {
        run(true, &outcome);
        const bool struck = state->run.failed_pid != 0;
        failed_calls += struck;
        errors += outcome.status != untouched.status;
        wrong = finding(&outcome, &untouched);
        findings += wrong != NULL;
        if (wrong != NULL || (struck && (options.verbose || state->only_site != 0)))
            show(wrong != NULL ? wrong : "fine", &outcome);
    } while (state->run.failed_pid != 0);
    printf("%ld calls failed in turn: %ld gave an error, %ld were overcome; %ld findings\n", failed_calls,
           errors, failed_calls - errors, findings);
    if (errors < options.at_least && state->only_site == 0) {
        printf("At least %ld should have given an error.\n", options.at_least);
        show("Untouched", &untouched);
        return 1;
    }
    return findings > 0;
}
