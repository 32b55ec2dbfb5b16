/* One attempt at a case: its workers, and which of their outcomes explains it. */
#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cf_runner.h"

enum {
    /* A crash at one end reaches the other as an error, a moment before it can be seen. */
    GRACE_MS = 60,
    CASE_TIMEOUTS = 6
};

/* Returns how many workers run on this host, or 0 with an errno in `*error`. */
static uint32_t start(const struct cf_plan *plan, const char *wrap, struct cf_remote *remote,
                      struct cf_process *processes, int *error)
{
    uint32_t wanted = remote || (cf_cases[plan->case_index].flags & CF_SOLO) ? 1 : 2, count = 0;
    struct cf_plan server = *plan;
    int link[2] = {-1, -1};

    server.side = 1;
    *error = 0;
    if (remote && (link[0] = cf_remote_start(remote, &server)) < 0)
        return 0;
    if (wanted == 2 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, link) != 0)
        *error = errno;
    while (count < wanted && *error == 0) {
        *error = cf_process_start(&processes[count], count == 0 ? plan : &server, link[count], wrap);
        count += *error == 0;
    }
    while (*error != 0 && count > 0)
        cf_process_stop(&processes[--count], NULL);
    for (uint32_t i = 0; i < 2; i++) {
        if (link[i] >= 0)
            close(link[i]);
    }
    return count;
}

static uint32_t case_timeout_s(const struct cf_plan *plan)
{
    return CASE_TIMEOUTS * plan->timeout_s + plan->lonely_timeout_s;
}

/* False if the case outlasted its own deadline, although each call kept to its. */
static bool await_end(const struct cf_plan *plan, struct cf_process *processes, uint32_t count,
                      struct cf_remote *remote)
{
    int64_t left_ms = (int64_t)case_timeout_s(plan) * 1000;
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

static void merge(struct cf_outcome *outcome, const struct cf_outcome sides[2], uint32_t count)
{
    uint32_t chosen = count == 2 && sides[1].verdict > sides[0].verdict;
    const struct cf_outcome *other = &sides[!chosen];

    *outcome = sides[chosen];
    outcome->facts = sides[0].facts;
    if (count == 1)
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
    if (outcome->verdict <= CF_PASSED && other->verdict != CF_PASSED) {
        outcome->verdict = CF_CANNOT_RUN;
        outcome->seen = cf_format("the workers lost each other");
    }
    cf_outcome_clean(outcome);
}

void cf_run_case(struct cf_plan *plan, const char *wrap, struct cf_remote *remote, struct cf_outcome *outcome)
{
    const struct cf_case *test = &cf_cases[plan->case_index];
    struct cf_process processes[2];
    struct cf_outcome sides[2];
    bool unstarted = false;
    int error;

    if (test->flags & CF_SOLO)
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
    for (uint32_t i = 0; i < count; i++)
        cf_process_stop(&processes[i], test->rule == ABI_RULE_LOADS ? plan->path : NULL);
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
        outcome->slot = CF_NO_SLOT;
        outcome->expected = cf_format("the case ends within %u s", case_timeout_s(plan));
        outcome->seen = unstarted
                            ? cf_format("a worker had not started after %u s%s", case_timeout_s(plan),
                                        wrap ? "; check that the --wrap command runs its arguments" : "")
                            : cf_format("it was still running; raise --timeout if the plugin is only slow");
    }
    if (test->flags & CF_GATE)
        plan->facts = outcome->facts;
}
