/* The runner: it starts workers, judges how they end, and reports. */
#ifndef CF_RUNNER_H
#define CF_RUNNER_H

#include <signal.h>
#include <stdio.h>
#include <sys/types.h>

#include "cf_plan.h"
#include "tool_options.h"

enum {
    CF_EXIT_GOOD,
    CF_EXIT_BAD,
    CF_EXIT_MISUSE
};

enum {
    CF_MAX_TIMEOUT_S = 86400,
    CF_MAX_JOBS = 64
};

struct cf_options {
    const char *plugin, *wrap, *peer, *listen, *json, *junit;
    struct cf_plan plan; /* what all cases share */
    bool selected[ABI_RULE_COUNT];
    bool has_selection, has_timeout, serve;
    uint32_t jobs;
    struct cf_text repeat; /* the command line, less what chooses rules, the seed and reports */
};

/* Returns false when the program should end with `*status`. */
bool cf_parse_options(int argc, char **argv, struct cf_options *options, int *status);

/* ---- Workers ---- */

/* How a worker, or a case, ended. Numbers and text alone, since it also crosses between hosts. */
struct cf_outcome {
    uint32_t verdict, side, slot, signal, doubtful;
    struct cf_text call; /* what the plugin was being asked, if anything */
    struct cf_text expected, seen, note, hint, output;
    struct cf_facts facts;
};

struct cf_process {
    pid_t pid;
    int output; /* its stdout and stderr, or -1 */
    struct cf_board *board;
    uint32_t side;
    bool wrapped, exited;
    siginfo_t end;
    int hung_caller; /* or -1 */
    unsigned serials[CF_MAX_CALLERS];
    int64_t waited_ms[CF_MAX_CALLERS];
    char tail[800];
    size_t tail_bytes;
};

/* Makes the runner responsible for whatever its workers start, and for SIGINT and SIGTERM. */
bool cf_processes_init(void);
void cf_processes_finish(void);
bool cf_interrupted(void);

/* `link` stays the caller's to close, and is -1 for a case of one worker. Returns 0 or an errno. */
int cf_process_start(struct cf_process *process, const struct cf_plan *plan, int link, const char *wrap);

/* Waits a little for any of the processes or for `also`, a descriptor or -1. Returns the time that counts
 * against deadlines, which leaves out any long stall of the runner itself. */
int64_t cf_processes_watch(struct cf_process *processes, uint32_t count, int also, bool *also_ready);
enum cf_verdict cf_process_verdict(const struct cf_process *process);

/* Whether the worker has yet to call the plugin, which is then not to blame for anything. */
bool cf_process_is_unstarted(const struct cf_process *process);
void cf_process_describe(struct cf_process *process, struct cf_outcome *outcome);

/* Kills it and all it started. `path` gets the plugin's file, and may be NULL. */
void cf_process_stop(struct cf_process *process, char *path);

/* Bounds what a worker or a peer may have written. */
void cf_outcome_clean(struct cf_outcome *outcome);

/* ---- Two hosts ---- */

struct cf_remote {
    int control;
    uint64_t token;
    bool has_outcome;
    int lost; /* 0, or the negative errno that ended the connection */
    struct cf_outcome outcome;
    char sha256[65];
};

/* Both may set the plan's address to the one that the connection uses. */
bool cf_remote_connect(struct cf_remote *remote, struct cf_options *options, const char *sha256);
int cf_serve(struct cf_options *options, const char *sha256);

/* Starts the server's worker, and returns the link to it or -1. */
int cf_remote_start(struct cf_remote *remote, const struct cf_plan *plan);
void cf_remote_receive(struct cf_remote *remote);
void cf_remote_stop(struct cf_remote *remote);
void cf_remote_close(struct cf_remote *remote, int status);

/* ---- Running ---- */

/* One attempt at a case. A gate's findings go into `plan`. `remote` may be NULL. */
void cf_run_case(struct cf_plan *plan, const char *wrap, struct cf_remote *remote,
                 struct cf_outcome *outcome);

struct cf_result {
    struct cf_outcome outcome; /* CF_RUNNING until the rule's first case ends */
    int64_t duration_ms;
    uint32_t pending; /* cases */
};

struct cf_protocol_report {
    int32_t protocol; /* or -1 if the library never said */
    struct cf_facts facts;
    struct cf_result results[ABI_RULE_COUNT];
};

struct cf_report {
    const struct cf_options *options;
    char path[PATH_MAX];
    char sha256[65], peer_sha256[65];
    int64_t duration_ms;
    uint32_t protocol_count;
    struct cf_protocol_report protocols[HCOMM_NIC_PLUGIN_MAX_PROTOCOLS];
};

/* Runs the gates that load the library. */
void cf_examine_library(struct cf_options *options, struct cf_report *report);

/* Runs the rest, for each protocol. */
void cf_examine_protocols(const struct cf_options *options, struct cf_remote *remote,
                          struct cf_report *report);

/* ---- Reports ---- */

static inline bool cf_is_failure(uint32_t verdict)
{
    return verdict >= CF_HUNG;
}

struct cf_tally {
    uint32_t passed, failed, errors, not_run;
};

/* "passed", "failed", "error" or "not_run". */
const char *cf_status_name(uint32_t verdict);
bool cf_is_reported(enum abi_rule_id rule);
struct cf_tally cf_count_results(const struct cf_protocol_report *protocol);
int cf_exit_status(const struct cf_report *report);

/* "conforms", "conforms_diagnostics_only", "selection_passed", "fails" or "could_not_run". */
const char *cf_verdict_name(const struct cf_report *report);
struct cf_text cf_repeat_command(const struct cf_report *report, const struct cf_protocol_report *protocol,
                                 enum abi_rule_id rule);

/* The next slot, kind of batch entry or reduction that the plugin lacks. `*cursor` starts at 0. */
bool cf_next_absent(const struct cf_facts *facts, uint32_t *cursor, struct cf_text *name);

void cf_print_rules(bool markdown);
void cf_print_progress(enum abi_rule_id rule, const struct cf_result *result);
const char *cf_advice(enum abi_rule_id rule, const struct cf_outcome *outcome);
void cf_print_failure(FILE *file, const struct cf_report *report, const struct cf_protocol_report *protocol,
                      enum abi_rule_id rule);
void cf_print_report(const struct cf_report *report);
bool cf_write_json(FILE *file, const struct cf_report *report);
bool cf_write_junit(FILE *file, const struct cf_report *report);

#endif
