/* One attempt at a case: its workers, and which of their outcomes explains it. */
#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cf_runner.h"

enum {
    /* A crash at one end reaches the other as an error, a moment before it can be seen. */
    GRACE_MS = 60
};

/* The first worker has a link to each of the others. Returns how many run on this host, or 0 with an errno
 * in `*error`. */
static uint32_t start(const struct cf_plan *plan, const char *wrap, struct cf_remote *remote,
                      struct cf_process *processes, int *error)
{
    const struct cf_case *test = &cf_cases[plan->case_index];
    uint32_t spokes = cf_spoke_count(test), count = 0;
    uint32_t others = remote || (test->flags & CF_SOLO) ? 0 : spokes > 0 ? spokes : 1;
    struct cf_plan first = *plan, other = *plan;
    int near[CF_MAX_SPOKES + 1] = {-1, -1, -1, -1}, far[CF_MAX_SPOKES] = {-1, -1, -1}, pair[2];

    first.side = (test->flags & CF_HUB_SERVES) != 0;
    other.side = !first.side;
    *error = 0;
    if (remote && (near[0] = cf_remote_start(remote, &other)) < 0)
        return 0;
    for (uint32_t i = 0; i < others && *error == 0; i++) {
        *error = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) == 0 ? 0 : errno;
        near[i] = *error ? -1 : pair[0];
        far[i] = *error ? -1 : pair[1];
    }
    while (count <= others && *error == 0) {
        other.spoke = spokes > 0 ? count : 0;
        *error = count == 0
                     ? cf_process_start(processes, &first, near, wrap)
                     : cf_process_start(&processes[count], &other, (const int[]){far[count - 1], -1}, wrap);
        count += *error == 0;
    }
    for (uint32_t i = 0; i < CF_MAX_SPOKES; i++) {
        if (near[i] >= 0)
            close(near[i]);
        if (far[i] >= 0)
            close(far[i]);
    }
    if (*error != 0)
        cf_processes_stop(processes, count);
    return *error == 0 ? count : 0;
}

/* False if the case outlasted its own deadline, although each call kept to its. */
static bool await_end(const struct cf_plan *plan, struct cf_process *processes, uint32_t count,
                      struct cf_remote *remote)
{
    int64_t left_ms = (int64_t)cf_case_timeout_s(plan) * 1000;
    int64_t grace_ms = GRACE_MS;

    while (left_ms > 0 && !cf_interrupted()) {
        bool heard, running = false;
        uint32_t worst = CF_RUNNING;
        int64_t elapsed_ms = cf_processes_watch(
            processes, count, remote && !remote->has_outcome ? remote->control : -1, &heard);

        if (remote && heard)
            cf_remote_receive(remote);
        for (uint32_t i = 0; i < count + (remote != NULL); i++) {
            uint32_t verdict = i < count ? cf_process_verdict(&processes[i]) : remote->outcome.verdict;
            running = running || verdict == CF_RUNNING;
            worst = verdict > worst ? verdict : worst;
        }
        if (worst > CF_PASSED)
            grace_ms -= elapsed_ms;
        if (!running || grace_ms <= 0)
            return true;
        left_ms -= elapsed_ms;
    }
    return cf_interrupted();
}

/* Evidence explains most. A refusal explains why the other end could not set up. */
static uint32_t rank(const struct cf_outcome *side)
{
    if (side->has_evidence)
        return 2 * CF_CRASHED + side->verdict;
    if (side->verdict == CF_SKIPPED && side->omission == CF_REFUSED)
        return 2 * CF_FAILED - 1;
    if (side->verdict == CF_FAILED && side->doubtful)
        return 2 * CF_FAILED - 2;
    return side->verdict == CF_HUNG ? 2 * CF_HUNG - 1 : 2 * side->verdict;
}

/* The side that says most, apart from `except`. */
static const struct cf_outcome *foremost(const struct cf_outcome *sides, uint32_t count,
                                         const struct cf_outcome *except)
{
    const struct cf_outcome *found = NULL;

    for (const struct cf_outcome *side = sides; side < sides + count; side++) {
        if (side != except && (!found || rank(side) > rank(found)))
            found = side;
    }
    return found;
}

static void merge(struct cf_outcome *outcome, const struct cf_outcome *sides, uint32_t count)
{
    const struct cf_outcome *chosen = foremost(sides, count, NULL), *other = foremost(sides, count, chosen);

    *outcome = *chosen;
    outcome->facts = sides[0].facts;
    if (!other)
        return;
    outcome->facts.diagnostics_only |= sides[1].facts.diagnostics_only;
    if (!outcome->note.text[0])
        outcome->note = other->note;
    if (!outcome->output.text[0])
        outcome->output = other->output;
    if (cf_is_failure(outcome->verdict) && cf_is_failure(other->verdict) &&
        strcmp(outcome->seen.text, other->seen.text) != 0 && outcome->verdict != CF_CRASHED)
        cf_append(&outcome->hint, "; ", "the other end expected: %s; and saw: %s", other->expected.text,
                  other->seen.text);
    else if (cf_is_failure(outcome->verdict) && other->call.text[0])
        cf_append(&outcome->hint, "; ", "the other end was in %s", other->call.text);
    for (uint32_t i = 0; i < count && outcome->verdict <= CF_PASSED; i++) {
        if (sides[i].verdict != CF_PASSED) {
            outcome->verdict = CF_CANNOT_RUN;
            outcome->seen = cf_format("the workers lost each other");
        }
    }
    cf_outcome_clean(outcome);
}

/* Adds the lines that `lines` lacks, of `size` bytes that a plugin may have overwritten. */
static void add_lines(char *lines, const char *more, size_t size)
{
    char known[PATH_MAX];

    for (const char *line = more, *end;
         (end = memchr(line, '\n', strnlen(line, size - (size_t)(line - more)))); line = end + 1) {
        size_t length = (size_t)(end - line), used = strlen(lines);
        bool found = false;

        for (const char *cursor = lines; !found && cf_next_line(&cursor, known);)
            found = strlen(known) == length && memcmp(known, line, length) == 0;
        if (!found && length > 0 && used + length + 2 <= size)
            snprintf(lines + used, size - used, "%.*s\n", (int)length, line);
    }
}

static void take_findings(struct cf_plan *plan, struct cf_survey *survey, const struct cf_board *board)
{
    if (cf_cases[plan->case_index].rule == ABI_RULE_LOADS)
        snprintf(plan->path, PATH_MAX, "%.*s", PATH_MAX - 1, board->plan.path);
    add_lines(survey->libraries, board->survey.libraries, sizeof(survey->libraries));
    add_lines(survey->options, board->survey.options, sizeof(survey->options));
}

void cf_run_case(struct cf_plan *plan, const char *wrap, struct cf_remote *remote, struct cf_survey *survey,
                 struct cf_outcome *outcome)
{
    const struct cf_case *test = &cf_cases[plan->case_index];
    struct cf_process processes[CF_MAX_WORKERS];
    struct cf_outcome sides[CF_MAX_WORKERS];
    bool unstarted = false;
    int error;

    if ((test->flags & CF_SOLO) || cf_spoke_count(test) > 0)
        remote = NULL;
    uint32_t count = start(plan, wrap, remote, processes, &error);
    bool in_time = count == 0 || await_end(plan, processes, count, remote);
    /* Before any is killed, which would give the other errors of its own. */
    for (uint32_t i = 0; i < count; i++) {
        cf_process_describe(&processes[i], &sides[i]);
        unstarted = unstarted || cf_process_is_unstarted(&processes[i]);
    }
    if (remote) {
        cf_remote_stop(remote);
        sides[1] = remote->outcome;
    }
    if (count > 0 && (test->flags & CF_GATE))
        take_findings(plan, survey, processes[0].board);
    cf_processes_stop(processes, count);
    if (count == 0 || (remote && remote->lost)) {
        *outcome = (struct cf_outcome){.verdict = CF_CANNOT_RUN, .slot = CF_NO_SLOT};
        outcome->seen = remote && !error
                            ? cf_format("the connection to the peer was lost: %s", strerror(-remote->lost))
                            : cf_format("cannot start a worker: %s", strerror(error));
        return;
    }
    merge(outcome, sides, count + (remote != NULL));
    if (!in_time && !cf_is_failure(outcome->verdict)) {
        outcome->verdict = unstarted ? CF_CANNOT_RUN : CF_HUNG;
        outcome->doubtful = false;
        outcome->slot = CF_NO_SLOT;
        outcome->expected = cf_format("the case ends within %u s", cf_case_timeout_s(plan));
        outcome->seen = unstarted
                            ? cf_format("a worker had not started after %u s%s", cf_case_timeout_s(plan),
                                        wrap ? "; check that the --wrap command runs its arguments" : "")
                            : cf_format("it was still running; raise --timeout if the plugin is only slow");
    }
    if (test->flags & CF_GATE)
        plan->facts = outcome->facts;
}
