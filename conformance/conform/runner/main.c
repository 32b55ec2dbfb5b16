/* hcomm-conform: tells whether a plugin keeps its contract, and if not, why. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "cf_runner.h"
#include "fw_discover.h"
#include "tool_draft.h"
#include "tool_json.h"

#define EARLIER_SUFFIX ".earlier"

static bool find_plugin(struct cf_options *options)
{
    struct stat status;

    if (!options->plugin)
        return true;
    if (!realpath(options->plugin, options->plan.path) || access(options->plan.path, R_OK) != 0 ||
        stat(options->plan.path, &status) != 0)
        return tool_complain("cannot read %s: %s", options->plugin, strerror(errno));
    return S_ISREG(status.st_mode) ||
           tool_complain("%s is not a file; name the plugin's .so", options->plugin);
}

struct report_file {
    const char *path; /* or NULL */
    bool (*write_format)(FILE *, const struct cf_report *);
    FILE *stream;          /* for what cannot be replaced: a pipe, a device, or one of our own streams */
    char target[PATH_MAX]; /* otherwise the file to replace, past any link */
    bool holds_earlier;
};

/* A file that does not exist yet has its folder resolved, so that two names for it compare equal. */
static bool find_target(struct report_file *out)
{
    char folder[PATH_MAX], given[PATH_MAX];
    const char *slash = strrchr(out->path, '/');
    const char *name = slash ? slash + 1 : out->path;

    if (realpath(out->path, out->target))
        return access(out->target, W_OK) == 0;
    snprintf(given, sizeof(given), "%.*s.", (int)(name - out->path), out->path);
    if (errno != ENOENT || *name == '\0' || !realpath(given, folder))
        return false;
    errno = ENAMETOOLONG;
    return snprintf(out->target, sizeof(out->target), "%s/%s", folder, name) < (int)sizeof(out->target);
}

/* Before the run, so that a bad path costs nothing. */
static bool check_report(const struct cf_options *options, struct report_file *out)
{
    struct stat existing;
    struct tool_draft trial;

    if (!out->path)
        return true;
    if (strcmp(out->path, "-") == 0) {
        out->stream = stdout;
        return true;
    }
    bool exists = stat(out->path, &existing) == 0;
    if (!exists && errno != ENOENT)
        return tool_complain("cannot write %s: %s", out->path, strerror(errno));
    if (exists &&
        (!S_ISREG(existing.st_mode) || existing.st_nlink == 0 ||
         tool_is_same_file(out->path, "/dev/stdout") || tool_is_same_file(out->path, "/dev/stderr"))) {
        out->stream = fopen(out->path, "ae");
        return out->stream || tool_complain("cannot write %s: %s", out->path, strerror(errno));
    }
    if (options->plugin && tool_is_same_file(out->path, options->plugin))
        return tool_complain("%s is the plugin; name another file for the report", out->path);
    if (options->expect && tool_is_same_file(out->path, options->expect))
        return tool_complain("%s holds the waivers; name another file for the report", out->path);
    if (exists && fw_is_elf_file(out->path))
        return tool_complain("%s is a library or a program; name another file for the report", out->path);
    if (!find_target(out) || !tool_draft_open(&trial, out->target, DEFFILEMODE))
        return tool_complain("cannot write %s: %s", out->path, strerror(errno));
    tool_draft_discard(&trial);
    out->holds_earlier = exists && existing.st_size != 0;
    return true;
}

static bool write_aside(const struct cf_report *report, struct report_file *out)
{
    struct tool_draft draft;

    if (!tool_draft_open(&draft, out->target, DEFFILEMODE))
        return false;
    if (out->write_format(draft.file, report))
        return tool_draft_commit(&draft, TOOL_REPLACE);
    tool_draft_discard(&draft);
    return false;
}

static bool write_report(const struct cf_report *report, struct report_file *out)
{
    if (!out->path)
        return true;
    bool written = out->stream ? out->write_format(out->stream, report) && !ferror(out->stream) &&
                                     fflush(out->stream) == 0
                               : write_aside(report, out);
    out->holds_earlier = out->holds_earlier && !written;
    return written || tool_complain("cannot write %s: %s", out->path, strerror(errno ? errno : EIO));
}

/* Under the name that was asked for, CI would publish an earlier verdict as this run's. */
static void close_report(const struct report_file *out)
{
    char aside[PATH_MAX + sizeof(EARLIER_SUFFIX)];

    if (out->stream && out->stream != stdout)
        fclose(out->stream);
    if (!out->holds_earlier)
        return;
    snprintf(aside, sizeof(aside), "%s" EARLIER_SUFFIX, out->path);
    if (rename(out->path, aside) == 0)
        tool_complain("this run has no report; what was in %s is now in %s", out->path, aside);
    else if (errno != ENOENT)
        tool_complain("%s says nothing of this run, and cannot be moved: %s", out->path, strerror(errno));
}

static bool claims_protocol(const struct cf_plan *plan)
{
    struct cf_text claimed = {""};

    for (uint32_t i = 0; i < plan->facts.protocol_count; i++) {
        if (plan->protocol < 0 || plan->facts.protocols[i] == plan->protocol)
            return true;
        cf_append(&claimed, ", ", "%d", plan->facts.protocols[i]);
    }
    return tool_complain("the plugin does not claim protocol %d, only %s", plan->protocol, claimed.text);
}

/* Before the run, so that a bad file costs nothing. */
static bool read_inputs(struct cf_options *options, json_t **earlier)
{
    const char *report = options->verify ? options->verify : options->compare;
    char *bytes = NULL;
    size_t size;

    bool good = !options->expect ||
                ((bytes = cf_read_file(options->expect, &size)) && cf_parse_waivers(options, bytes, size));
    free(bytes);
    if (!good || !report)
        return good;
    bytes = cf_read_file(report, &size);
    *earlier = bytes ? cf_parse_report(report, bytes, size) : NULL;
    free(bytes);
    return *earlier != NULL;
}

static void survey(const struct cf_options *options, struct cf_report *report)
{
    const struct cf_plan *plan = &options->plan;

    if (plan->facts.stage >= CF_STAGE_INFO)
        cf_survey_plugin(options, plan->protocol >= 0 ? plan->protocol : plan->facts.protocols[0],
                         &report->survey);
}

/* Another file is not even loaded. The same one is, since only the loader knows which libraries it gets. */
static int verify(struct cf_options *options, struct cf_report *report, const json_t *earlier)
{
    snprintf(report->path, sizeof(report->path), "%s", options->plan.path);
    if (!options->plugin)
        cf_examine_library(options, report);
    if (report->path[0])
        cf_hash_file(report->path, report->sha256);
    else if (!options->plan.facts.built_in)
        tool_complain("%s", report->protocols[0].results[ABI_RULE_LOADS].outcome.seen.text);
    if (!report->sha256[0] && !options->plan.facts.built_in)
        return CF_EXIT_MISUSE;
    if (!cf_is_same_file(report, earlier))
        return CF_EXIT_BAD;
    if (options->plugin)
        cf_examine_library(options, report);
    survey(options, report);
    cf_hash_environment(report);
    return cf_has_same_libraries(report, earlier) ? CF_EXIT_GOOD : CF_EXIT_BAD;
}

static int run(struct cf_options *options, struct report_file *json, struct report_file *junit)
{
    static struct cf_report report;
    static struct cf_remote remote;
    static json_t *earlier;
    int64_t since_ms = cf_now_ms();

    bool writable = check_report(options, json);
    if (!check_report(options, junit) || !writable || !find_plugin(options) ||
        !read_inputs(options, &earlier) || (options->logs && !cf_keep_logs(options->logs)))
        return CF_EXIT_MISUSE;
    if (json->target[0] && strcmp(json->target, junit->target) == 0) {
        tool_complain("--json and --junit need a file each");
        return CF_EXIT_MISUSE;
    }
    report.options = options;
    report.started = time(NULL);
    cf_describe_host(&report.host);
    if (options->verify)
        return verify(options, &report, earlier);
    cf_examine_library(options, &report);
    if (report.path[0])
        cf_hash_file(report.path, report.sha256);
    bool loaded = options->plan.facts.stage >= CF_STAGE_INFO, two_hosts = loaded && options->peer;
    if (loaded && !claims_protocol(&options->plan))
        return CF_EXIT_MISUSE;
    if (loaded && options->serve)
        return cf_serve(options, report.sha256);
    if (two_hosts && !cf_remote_connect(&remote, options, report.sha256))
        return CF_EXIT_MISUSE;
    memcpy(report.peer_sha256, remote.sha256, sizeof(report.peer_sha256));
    report.peer_host = remote.host;
    survey(options, &report);
    cf_examine_protocols(options, two_hosts ? &remote : NULL, &report);
    if (cf_interrupted())
        return CF_EXIT_MISUSE;
    cf_hash_environment(&report);
    if (earlier)
        cf_compare(&report, earlier);
    report.duration_ms = cf_now_ms() - since_ms;
    if (two_hosts)
        cf_remote_close(&remote, cf_exit_status(&report));
    if (json->stream != stdout && junit->stream != stdout)
        cf_print_report(&report);
    bool written = write_report(&report, json);
    written = write_report(&report, junit) && written;
    return written && cf_logs_are_whole() ? cf_exit_status(&report) : CF_EXIT_MISUSE;
}

static int flush_stdout(int status)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    tool_complain("cannot write to standard output: %s", strerror(errno));
    return CF_EXIT_MISUSE;
}

int main(int argc, char **argv)
{
    static struct cf_options options;
    static struct report_file json = {.write_format = cf_write_json},
                              junit = {.write_format = cf_write_junit};
    int status;

    if (argc == 2 && strcmp(argv[1], CF_WORKER_ARGUMENT) == 0)
        return cf_worker_main();
    tool_exit_without_memory("hcomm-conform", CF_EXIT_MISUSE);
    if (!cf_parse_options(argc, argv, &options, &status))
        return flush_stdout(status);
    if (!cf_processes_init())
        return CF_EXIT_MISUSE;
    json.path = options.json;
    junit.path = options.junit;
    status = flush_stdout(run(&options, &json, &junit));
    close_report(&json);
    close_report(&junit);
    cf_processes_finish();
    return status;
}
