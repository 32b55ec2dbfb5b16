/* The runner: it starts workers, judges how they end, and reports. */
#ifndef CF_RUNNER_H
#define CF_RUNNER_H

#include <jansson.h>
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
    CF_MAX_SOAK_S = 30 * 86400,
    CF_MAX_JOBS = 64,
    CF_MAX_LIBRARIES = 256,
    CF_MAX_WORKERS = 1 + CF_MAX_SPOKES,
    CF_REPORT_VERSION = 2,
    CF_DIGEST_BYTES = 65
};

/* A line for the shell, with room for long search paths. */
struct cf_command {
    char text[32768];
};

struct cf_options {
    const char *plugin, *wrap, *peer, *listen, *json, *junit, *logs, *expect, *compare, *verify;
    struct cf_plan plan; /* what all cases share */
    bool selected[ABI_RULE_COUNT];
    bool has_selection, has_timeout, serve;
    uint32_t jobs;
    struct cf_command repeat;            /* the command line, less what chooses rules, the seed and reports */
    char **arguments;                    /* as given */
    const char *fields[CF_MAX_SETTINGS]; /* --set's values */
    struct cf_text waivers[ABI_RULE_COUNT]; /* the reason, or empty */
};

/* Returns false when the program should end with `*status`. */
bool cf_parse_options(int argc, char **argv, struct cf_options *options, int *status);

/* Adds a word, quoted if it must be. */
void cf_add_word(struct cf_command *command, const char *word);
/* Adds words that are quoted already. */
void cf_add_words(struct cf_command *command, const char *words);

/* Fills `waivers` from the text of --expect's file, or complains. */
bool cf_parse_waivers(struct cf_options *options, const char *bytes, size_t size);

/* All of a file that a user named, with a NUL after it, to be freed. NULL after a complaint. */
char *cf_read_file(const char *path, size_t *size);

/* ---- Workers ---- */

/* How a worker, or a case, ended. Numbers and text alone, since it also crosses between hosts. */
struct cf_outcome {
    uint32_t verdict, side, slot, signal, doubtful;
    uint32_t omission;     /* why it was skipped */
    uint32_t has_evidence; /* `output` starts with a report of the mock's or a sanitizer's */
    uint32_t is_retry;     /* it took a milder form of the case, or a second attempt alone */
    struct cf_text call;   /* what the plugin was being asked, if anything */
    struct cf_text expected, seen, note, hint, output;
    struct cf_facts facts;
};

/* A worker's stdout and stderr. */
struct cf_output {
    int fd, log; /* or -1 */
    bool echoes;
    char tail[800], line[1400];
    size_t tail_bytes, line_bytes;
    struct cf_text evidence; /* from the first line of the first report */
    const char *witness;     /* who gave it, or NULL */
};

/* From now on, all that workers print is kept in that folder. Complains if it cannot be. */
bool cf_keep_logs(const char *folder);
bool cf_logs_are_whole(void);

/* Takes `fd` over. */
void cf_output_open(struct cf_output *output, int fd, const struct cf_plan *plan, bool echoes);
void cf_output_read(struct cf_output *output);
void cf_output_close(struct cf_output *output);

/* Adds what was printed to a worker's outcome, which evidence turns into a failure. */
void cf_output_describe(struct cf_output *output, struct cf_outcome *outcome);

struct cf_process {
    pid_t pid;
    struct cf_output output;
    struct cf_board *board;
    uint32_t side;
    bool wrapped, exited;
    siginfo_t end;
    int hung_caller; /* or -1 */
    unsigned serials[CF_MAX_CALLERS];
    int64_t waited_ms[CF_MAX_CALLERS];
};

/* Makes the runner responsible for whatever its workers start, and for SIGINT and SIGTERM. */
bool cf_processes_init(void);
void cf_processes_finish(void);
bool cf_interrupted(void);

/* `links` end with -1, and stay the caller's to close. Returns 0 or an errno. */
int cf_process_start(struct cf_process *process, const struct cf_plan *plan, const int *links,
                     const char *wrap);

/* Waits a little for any of the processes or for `also`, a descriptor or -1. Returns the time that counts
 * against deadlines, which leaves out any long stall of the runner itself. */
int64_t cf_processes_watch(struct cf_process *processes, uint32_t count, int also, bool *also_ready);
enum cf_verdict cf_process_verdict(const struct cf_process *process);

/* Whether the worker has yet to call the plugin, which is then not to blame for anything. */
bool cf_process_is_unstarted(const struct cf_process *process);
void cf_process_describe(struct cf_process *process, struct cf_outcome *outcome);

/* Gives them a moment to exit, then kills them and all that they started. */
void cf_processes_stop(struct cf_process *processes, uint32_t count);

/* Bounds what a worker or a peer may have written. */
void cf_outcome_clean(struct cf_outcome *outcome);

/* ---- Two hosts ---- */

struct cf_host {
    char name[72], kernel[104];
    uint64_t on_mock;
};

void cf_describe_host(struct cf_host *host);

struct cf_remote {
    int control;
    uint64_t token;
    bool has_outcome;
    int lost; /* 0, or the negative errno that ended the connection */
    struct cf_outcome outcome;
    char sha256[CF_DIGEST_BYTES];
    struct cf_host host;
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

/* One attempt at a case. A gate's findings go into `plan`, and are added to `survey`. `remote` may be NULL.
 */
void cf_run_case(struct cf_plan *plan, const char *wrap, struct cf_remote *remote, struct cf_survey *survey,
                 struct cf_outcome *outcome);

struct cf_result {
    struct cf_outcome outcome; /* of the case that says most; CF_RUNNING until the first ends */
    int64_t duration_ms;
    uint32_t pending; /* cases */
    bool blocks;      /* it is a gate, and later rules could not run for it */
};

struct cf_case_result {
    uint32_t verdict, omission; /* CF_RUNNING if its rule was not chosen */
    uint32_t is_retry;
    struct cf_text seen;
};

struct cf_protocol_report {
    int32_t protocol; /* or -1 if the library never said */
    struct cf_facts facts;
    struct cf_result results[ABI_RULE_COUNT];
    struct cf_case_result cases[CF_MAX_CASES];
};

struct cf_report {
    const struct cf_options *options;
    char path[PATH_MAX];
    char sha256[CF_DIGEST_BYTES], peer_sha256[CF_DIGEST_BYTES];
    time_t started;
    struct cf_host host, peer_host;
    struct cf_survey survey;
    char library_digests[CF_MAX_LIBRARIES][CF_DIGEST_BYTES], fabric_digest[CF_DIGEST_BYTES];
    json_t *regressions; /* texts; NULL without --compare */
    int64_t duration_ms;
    uint32_t protocol_count;
    struct cf_protocol_report protocols[HCOMM_NIC_PLUGIN_MAX_PROTOCOLS];
};

/* Runs the gates that load the library. */
void cf_examine_library(struct cf_options *options, struct cf_report *report);

/* Runs the rest, for each protocol. */
void cf_examine_protocols(const struct cf_options *options, struct cf_remote *remote,
                          struct cf_report *report);

/* Adds the plugin's options to the survey, and the libraries that an endpoint of `protocol` loads. */
void cf_survey_plugin(const struct cf_options *options, int32_t protocol, struct cf_survey *survey);

/* ---- How a report was obtained ---- */

/* The digest stays empty, after a complaint, if that fails. */
void cf_hash_file(const char *path, char digest[CF_DIGEST_BYTES]);
void cf_hash_environment(struct cf_report *report);

/* Copies the line at `*cursor` and moves on. False at the end. */
bool cf_next_line(const char **cursor, char line[PATH_MAX]);

/* The next NAME=VALUE in force: an option that caps lists, or a variable that steers a plugin or the loader.
 * A secret's value is left out. `*cursor` starts at 0. */
bool cf_next_option(const struct cf_report *report, uint32_t *cursor, struct cf_text *option,
                    bool *is_default);

/* The fabric file, or NULL. */
const char *cf_fabric_path(void);
struct cf_text cf_date(const struct cf_report *report);
struct cf_command cf_command_line(const struct cf_report *report);

/* This run's command with --wrap, less what chooses rules, the seed and reports. It has the variables only if
 * they fit in `room` bytes. */
struct cf_command cf_command_wrapped(const struct cf_options *options, const char *wrapper, size_t room);
struct cf_command cf_repeat_command(const struct cf_report *report, const struct cf_protocol_report *protocol,
                                    enum abi_rule_id rule);

/* Whether the plugin claims the protocol with this index, which the run left out. */
bool cf_is_untested(const struct cf_report *report, uint32_t index);

/* ---- Earlier reports ---- */

/* NULL after a complaint that names the line. */
json_t *cf_parse_report(const char *path, const char *bytes, size_t size);
void cf_compare(struct cf_report *report, const json_t *earlier);

/* Whether the report was for this file; and if so, for the libraries in the survey too. They say why not. */
bool cf_is_same_file(const struct cf_report *report, const json_t *earlier);
bool cf_has_same_libraries(const struct cf_report *report, const json_t *earlier);

/* ---- Reports ---- */

static inline bool cf_is_failure(uint32_t verdict)
{
    return verdict >= CF_HUNG;
}

struct cf_tally {
    uint32_t passed, failed, errors, not_run, waived, stale;
};

/* "passed", "failed", "error" or "not_run". */
const char *cf_status_name(uint32_t verdict);
bool cf_is_reported(enum abi_rule_id rule);
bool cf_is_waived(const struct cf_report *report, const struct cf_protocol_report *protocol,
                  enum abi_rule_id rule);

/* Whether the rule has a waiver, and passed wherever it ran. */
bool cf_is_stale(const struct cf_report *report, enum abi_rule_id rule);
struct cf_tally cf_count_results(const struct cf_report *report, const struct cf_protocol_report *protocol);
int cf_exit_status(const struct cf_report *report);

/* One of those that docs/conformance.md lists. */
const char *cf_verdict_name(const struct cf_report *report);

/* What the verdict did not see, as an array of texts; and the verdict with all of those, to be freed. */
json_t *cf_qualifications(const struct cf_report *report);
char *cf_closing_line(const struct cf_report *report);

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
