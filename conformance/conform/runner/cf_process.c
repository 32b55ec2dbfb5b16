/* Starts a worker, watches its board, and leaves nothing of it behind. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cf_runner.h"
#include "control.h"
#include "fw_home.h"

#define EXACT_HEAP "GLIBC_TUNABLES=glibc.malloc.tcache_count=0:glibc.malloc.arena_max=1"

enum {
    TICK_MS = 10,
    MAX_TICK_MS = 100,
    EXIT_MS = 1000,
    GIVEN_FDS = 2 + CF_MAX_SPOKES /* the output, the board and the links */
};

static char own_path[PATH_MAX];
static atomic_int interruption;
static bool adopts_orphans;

static void note_interruption(int signal_number)
{
    interruption = signal_number;
    control_interrupt();
}

bool cf_interrupted(void)
{
    return interruption != 0;
}

bool cf_processes_init(void)
{
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action = {.sa_handler = note_interruption}, before;
    siginfo_t child;

    /* By the name that we were run under, so that a worker finds the plugins of a prefix of links. */
    snprintf(own_path, sizeof(own_path), "%s", fw_reached_name());
    if (!own_path[0] && readlink("/proc/self/exe", own_path, sizeof(own_path) - 1) <= 0)
        return tool_complain("cannot find this program through /proc: %s", strerror(errno));
    for (uint32_t i = 0; i < CF_COUNT(endings); i++) {
        if (sigaction(endings[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(endings[i], &action, NULL);
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    /* Children from before an exec are not ours to end, and could not be told from a plugin's. */
    adopts_orphans =
        waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) != 0 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0;
    return true;
}

static pid_t parent_of(const char *pid)
{
    char text[512] = "";
    int fd = open(cf_format("/proc/%s/stat", pid).text, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return 0;
    const char *name_end = read(fd, text, sizeof(text) - 1) > 0 ? strrchr(text, ')') : NULL;
    close(fd);
    return name_end ? (pid_t)strtol(name_end + strlen(") S"), NULL, 10) : 0;
}

/* A process that a plugin started outside its worker's group has become the runner's child. */
static void end_orphans(void)
{
    int64_t since_ms = cf_now_ms();

    for (pid_t reaped; (reaped = waitpid(-1, NULL, WNOHANG)) >= 0 && cf_now_ms() - since_ms < 2000;) {
        DIR *folder = reaped == 0 ? opendir("/proc") : NULL;
        if (!folder)
            continue;
        for (struct dirent *entry; (entry = readdir(folder));) {
            pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
            if (pid > 0 && parent_of(entry->d_name) == getpid())
                kill(pid, SIGKILL);
        }
        closedir(folder);
        cf_sleep_us(2000);
    }
}

void cf_processes_finish(void)
{
    if (adopts_orphans)
        end_orphans();
    if (interruption != 0) {
        signal(interruption, SIG_DFL);
        raise(interruption);
    }
}

/* The copy's strings are the environment's own. */
static char **environment_with(const char *variable)
{
    size_t count = 0, kept = 0, name_bytes = strcspn(variable, "=") + 1;

    while (environ[count])
        count++;
    char **made = calloc(count + 2, sizeof(*made));
    for (size_t i = 0; made && i < count; i++) {
        if (strncmp(environ[i], variable, name_bytes) != 0)
            made[kept++] = environ[i];
    }
    if (made)
        made[kept] = (char *)variable;
    return made;
}

/* `fds` are above the numbers that they are about to take. */
static int place_descriptors(posix_spawn_file_actions_t *actions, const int fds[GIVEN_FDS])
{
    const int moves[][2] = {{fds[0], STDOUT_FILENO},
                            {fds[0], STDERR_FILENO},
                            {fds[1], CF_BOARD_FD},
                            {fds[2] >= 0 ? fds[2] : STDIN_FILENO, CF_LINK_FD}};
    int error = posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);

    for (uint32_t i = 0; i < CF_COUNT(moves) && error == 0; i++)
        error = posix_spawn_file_actions_adddup2(actions, moves[i][0], moves[i][1]);
    for (int i = 1; i < CF_MAX_SPOKES && fds[2 + i] >= 0 && error == 0; i++)
        error = posix_spawn_file_actions_adddup2(actions, fds[2 + i], CF_LINK_FD + i);
    return error;
}

static int spawn(struct cf_process *process, const int fds[GIVEN_FDS], const char *wrap, bool exact_heap)
{
    char *script = NULL, **environment = exact_heap ? environment_with(EXACT_HEAP) : NULL;
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all, none;

    if ((exact_heap && !environment) || (wrap && asprintf(&script, "%s \"$@\"", wrap) < 0)) {
        free(environment);
        return ENOMEM;
    }
    const char *wrapped[] = {"/bin/sh", "-c", script, "sh", own_path, CF_WORKER_ARGUMENT, NULL};
    const char **arguments = wrap ? wrapped : wrapped + 4;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawn_file_actions_init(&actions);
    int error = place_descriptors(&actions, fds);
    if (error == 0)
        error = posix_spawn(&process->pid, arguments[0], &actions, &attributes, (char *const *)arguments,
                            environment ? environment : environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    free(environment);
    free(script);
    return error;
}

static void close_all(const int *fds, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        if (fds[i] >= 0)
            close(fds[i]);
    }
}

int cf_process_start(struct cf_process *process, const struct cf_plan *plan, const int *links,
                     const char *wrap)
{
    int board = memfd_create("hcomm-conform", MFD_CLOEXEC), output[2] = {-1, -1}, lifted[GIVEN_FDS];
    void *mapped = MAP_FAILED;

    if (board >= 0 && ftruncate(board, sizeof(*process->board)) == 0 && pipe2(output, O_CLOEXEC) == 0 &&
        fcntl(output[0], F_SETFL, O_NONBLOCK) == 0)
        mapped = mmap(NULL, sizeof(*process->board), PROT_READ | PROT_WRITE, MAP_SHARED, board, 0);
    int error = mapped == MAP_FAILED ? errno : 0;
    int given[GIVEN_FDS] = {output[1], board};
    for (uint32_t i = 2; i < GIVEN_FDS; i++)
        given[i] = *links < 0 ? -1 : *links++;
    for (uint32_t i = 0; i < GIVEN_FDS; i++) {
        lifted[i] =
            given[i] >= 0 && error == 0 ? fcntl(given[i], F_DUPFD_CLOEXEC, CF_LINK_FD + CF_MAX_SPOKES) : -1;
        if (given[i] >= 0 && error == 0 && lifted[i] < 0)
            error = errno;
    }
    *process =
        (struct cf_process){.board = mapped, .side = plan->side, .wrapped = wrap != NULL, .hung_caller = -1};
    if (mapped != MAP_FAILED && error == 0) {
        process->board->plan = *plan;
        error = spawn(process, lifted, wrap, cf_cases[plan->case_index].flags & CF_EXACT_HEAP);
    }
    close_all(lifted, CF_COUNT(lifted));
    close_all(given, 2);
    if (error != 0 && mapped != MAP_FAILED)
        munmap(mapped, sizeof(*process->board));
    if (error != 0)
        close_all(output, 1);
    else
        cf_output_open(&process->output, output[0], plan,
                       wrap != NULL); /* a wrapper's user wants to see it */
    return error;
}

static void tick(struct cf_process *process, int64_t elapsed_ms)
{
    cf_output_read(&process->output);
    if (!process->exited) {
        /* It stays a zombie for now, so that nothing else can take its group's number. */
        process->end.si_pid = 0;
        process->exited =
            waitid(P_PID, (id_t)process->pid, &process->end, WEXITED | WNOHANG | WNOWAIT) == 0 &&
            process->end.si_pid != 0;
    }
    for (int i = 0; i < CF_MAX_CALLERS && !process->exited; i++) {
        const struct cf_call_state *call = &process->board->calls[i];
        unsigned serial = atomic_load(&call->serial);

        process->waited_ms[i] =
            serial % 2 && serial == process->serials[i] ? process->waited_ms[i] + elapsed_ms : 0;
        process->serials[i] = serial;
        if (process->hung_caller < 0 && process->waited_ms[i] > call->limit_ms &&
            atomic_load(&call->serial) == serial)
            process->hung_caller = i;
    }
}

int64_t cf_processes_watch(struct cf_process *processes, uint32_t count, int also, bool *also_ready)
{
    struct pollfd fds[1 + CF_MAX_WORKERS] = {{also, POLLIN, 0}};
    int64_t since_ms = cf_now_ms();
    int wait_ms = TICK_MS;

    for (uint32_t i = 0; i < count; i++) {
        fds[1 + i] = (struct pollfd){processes[i].output.fd, POLLIN, 0};
        if (processes[i].output.fd < 0 && !processes[i].exited)
            wait_ms = 1;
    }
    poll(fds, 1 + count, wait_ms);
    *also_ready = fds[0].revents != 0;
    int64_t elapsed_ms = cf_now_ms() - since_ms;
    elapsed_ms = elapsed_ms < MAX_TICK_MS ? elapsed_ms : MAX_TICK_MS;
    for (uint32_t i = 0; i < count; i++)
        tick(&processes[i], elapsed_ms);
    return elapsed_ms;
}

bool cf_process_is_unstarted(const struct cf_process *process)
{
    return atomic_load(&process->board->calls[0].serial) == 0 &&
           atomic_load(&process->board->verdict) == CF_RUNNING;
}

enum cf_verdict cf_process_verdict(const struct cf_process *process)
{
    unsigned verdict = atomic_load(&process->board->verdict);

    if (verdict > CF_CRASHED)
        return CF_CRASHED;
    if (verdict != CF_RUNNING && (verdict != CF_PASSED || process->board->leaving))
        return (enum cf_verdict)verdict;
    if (process->exited && verdict == CF_PASSED && process->end.si_code == CLD_EXITED &&
        (process->end.si_status == 0 || process->board->debugged))
        return CF_PASSED;
    if (process->exited)
        return cf_process_is_unstarted(process) ? CF_CANNOT_RUN : CF_CRASHED;
    if (process->hung_caller < 0)
        return CF_RUNNING;
    const struct cf_call_state *call = &process->board->calls[process->hung_caller];
    return call->may_block || call->is_lengthy ? CF_SKIPPED : CF_HUNG;
}

static struct cf_text call_name(const struct cf_call_state *call)
{
    return call->slot < CF_NO_SLOT ? cf_route_name(call->slot)
                                   : cf_clean(call->name, sizeof(call->name), false);
}

static void describe_calls(const struct cf_process *process, struct cf_outcome *outcome)
{
    for (int i = 0; i < CF_MAX_CALLERS; i++) {
        const struct cf_call_state *call = &process->board->calls[i];
        struct cf_text name = call_name(call);

        if (atomic_load(&call->serial) % 2 == 0 || (process->hung_caller >= 0 && i != process->hung_caller))
            continue;
        if (!outcome->call.text[0])
            outcome->slot = call->slot;
        if (!strstr(outcome->call.text, name.text))
            cf_append(&outcome->call, " and ", "%s", name.text);
    }
}

static struct cf_text signal_name(int number)
{
    static const char *const names[] = {
        [SIGHUP] = "SIGHUP",   [SIGINT] = "SIGINT",   [SIGILL] = "SIGILL",   [SIGTRAP] = "SIGTRAP",
        [SIGABRT] = "SIGABRT", [SIGBUS] = "SIGBUS",   [SIGFPE] = "SIGFPE",   [SIGKILL] = "SIGKILL",
        [SIGSEGV] = "SIGSEGV", [SIGPIPE] = "SIGPIPE", [SIGALRM] = "SIGALRM", [SIGTERM] = "SIGTERM"};

    if ((uint32_t)number < CF_COUNT(names) && names[number])
        return cf_format("%s (signal %d)", names[number], number);
    return cf_format("signal %d", number);
}

static void describe_end(const struct cf_process *process, struct cf_outcome *outcome)
{
    const siginfo_t *end = &process->end;
    bool finished = atomic_load(&process->board->verdict) == CF_PASSED;

    outcome->expected = cf_format("the process lives on");
    outcome->signal = end->si_code == CLD_EXITED ? 0 : (uint32_t)end->si_status;
    outcome->seen = outcome->signal
                        ? cf_format("it was killed by %s", signal_name(end->si_status).text)
                        : cf_format("%s exited with status %d", process->wrapped ? "it or its wrapper" : "it",
                                    end->si_status);
    if (!process->exited)
        outcome->seen = cf_format("the suite's own memory was overwritten");
    else if (finished && !outcome->signal)
        cf_append(&outcome->seen, " ",
                  "after the case had passed, as a wrapper or sanitizer does for an error");
    else if (outcome->call.text[0])
        cf_append(&outcome->seen, " ", "during %s", outcome->call.text);
    else
        cf_append(&outcome->seen, " ", "between calls, probably in one of the plugin's threads");
    if (outcome->verdict != CF_CANNOT_RUN)
        return;
    struct cf_text how =
        outcome->signal ? signal_name(end->si_status) : cf_format("status %d", end->si_status);
    outcome->seen = process->wrapped
                        ? cf_format("the --wrap command ended, with %s, without running the worker", how.text)
                        : cf_format("a worker ended, with %s, before it had loaded the plugin", how.text);
}

void cf_process_describe(struct cf_process *process, struct cf_outcome *outcome)
{
    tick(process, 0);
    cf_output_read(&process->output); /* what it printed just before its verdict */
    const struct cf_board *board = process->board;
    unsigned given = atomic_load(&board->verdict);

    *outcome = (struct cf_outcome){.verdict = cf_process_verdict(process),
                                   .side = process->side,
                                   .slot = CF_NO_SLOT,
                                   .note = board->note,
                                   .hint = board->hint,
                                   .facts = board->plan.facts};
    if (outcome->verdict == given && given != CF_RUNNING) {
        outcome->expected = board->expected;
        outcome->seen = board->seen;
        outcome->slot = given == CF_FAILED ? board->slot : CF_NO_SLOT;
        outcome->doubtful = board->doubtful;
        outcome->omission = board->omission;
        if (outcome->slot < CF_NO_SLOT)
            outcome->call = cf_route_name(outcome->slot);
    } else {
        describe_calls(process, outcome);
        if (outcome->verdict == CF_SKIPPED && process->hung_caller >= 0 &&
            board->calls[process->hung_caller].is_lengthy) {
            outcome->omission = CF_CUT_SHORT;
            outcome->seen = cf_format("cut short, since %s had not returned after %u s; raise --timeout",
                                      outcome->call.text, board->calls[process->hung_caller].limit_ms / 1000);
        } else if (outcome->verdict == CF_SKIPPED) {
            outcome->seen = cf_format("%s blocks while there is no peer", outcome->call.text);
        } else if (outcome->verdict == CF_HUNG) {
            outcome->expected = cf_format("%s returns", outcome->call.text);
            outcome->seen = cf_format("it hangs: it had not returned after %u s",
                                      board->calls[process->hung_caller].limit_ms / 1000);
            outcome->doubtful = board->doubtful;
        } else if (outcome->verdict != CF_RUNNING) {
            describe_end(process, outcome);
        }
    }
    if (outcome->verdict == CF_PASSED && outcome->omission != CF_INAPPLICABLE)
        outcome->verdict = CF_SKIPPED;
    cf_outcome_clean(outcome);
    cf_output_describe(&process->output, outcome);
    cf_outcome_clean(outcome);
}

/* One that has passed is exiting already, unless it stopped itself. One that could not run is only killed. */
static bool dismiss(struct cf_process *process)
{
    if (process->exited || cf_process_is_unstarted(process) ||
        atomic_load(&process->board->verdict) == CF_CANNOT_RUN ||
        (atomic_load(&process->board->verdict) == CF_PASSED && !process->board->leaving))
        return false;
    atomic_store(&process->board->dismissed, 1);
    kill(-process->pid, CF_DISMISSAL);
    kill(-process->pid, SIGCONT);
    return true;
}

static void reap(struct cf_process *process)
{
    kill(-process->pid, SIGKILL);
    kill(process->pid, SIGKILL); /* in case it has left its group */
    /* One that a driver holds in the kernel may never end. */
    for (int64_t since_ms = cf_now_ms();
         waitpid(process->pid, NULL, WNOHANG) == 0 && cf_now_ms() - since_ms < 5000;)
        cf_sleep_us(500);
    cf_output_close(&process->output);
    munmap(process->board, sizeof(*process->board));
}

void cf_processes_stop(struct cf_process *processes, uint32_t count)
{
    bool exiting = false, unused;

    for (uint32_t i = 0; i < count; i++)
        exiting |= dismiss(&processes[i]);
    for (int64_t left_ms = EXIT_MS; exiting && left_ms > 0;) {
        left_ms -= cf_processes_watch(processes, count, -1, &unused);
        exiting = false;
        for (uint32_t i = 0; i < count; i++)
            exiting |= !processes[i].exited;
    }
    for (uint32_t i = 0; i < count; i++)
        reap(&processes[i]);
}

void cf_outcome_clean(struct cf_outcome *outcome)
{
    struct cf_text *texts[] = {&outcome->call, &outcome->expected, &outcome->seen,
                               &outcome->note, &outcome->hint,     &outcome->output};
    struct cf_facts *facts = &outcome->facts;

    for (uint32_t i = 0; i < CF_COUNT(texts); i++)
        *texts[i] = cf_clean(texts[i]->text, sizeof(texts[i]->text), texts[i] == &outcome->output);
    facts->name[sizeof(facts->name) - 1] = facts->device[sizeof(facts->device) - 1] = '\0';
    if (outcome->verdict > CF_CRASHED)
        outcome->verdict = CF_CRASHED;
    if (outcome->omission > CF_CUT_SHORT)
        outcome->omission = CF_CUT_SHORT;
    if (outcome->slot > CF_NO_SLOT)
        outcome->slot = CF_NO_SLOT;
    if (facts->protocol_count > HCOMM_NIC_PLUGIN_MAX_PROTOCOLS || facts->stage > CF_STAGE_DATA)
        *facts = (struct cf_facts){0};
}
