/* hcomm-conform: tells whether a plugin keeps its contract, and if not, why. */
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cf_runner.h"

static bool find_plugin(struct cf_options *options)
{
    struct stat status;

    if (!options->plugin)
        return true;
    if (!realpath(options->plugin, options->plan.path) || access(options->plan.path, R_OK) != 0 ||
        stat(options->plan.path, &status) != 0)
        return cf_complain("cannot read %s: %s", options->plugin, strerror(errno));
    return S_ISREG(status.st_mode) || cf_complain("%s is not a file; name the plugin's .so", options->plugin);
}

/* From coreutils, which spares vendors a library. The digest stays empty if that fails. */
static void hash_file(const char *path, char digest[65])
{
    const char *arguments[] = {"sha256sum", NULL};
    posix_spawn_file_actions_t actions;
    int output[2], status = -1;
    char line[128] = "";
    pid_t pid;

    if (pipe2(output, O_CLOEXEC) != 0)
        return;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, path, O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO);
    bool started =
        posix_spawnp(&pid, arguments[0], &actions, NULL, (char *const *)arguments, environ) == 0 ||
        posix_spawn(&pid, "/usr/bin/sha256sum", &actions, NULL, (char *const *)arguments, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    close(output[1]);
    if (started && waitpid(pid, &status, 0) == pid && status == 0 &&
        read(output[0], line, sizeof(line) - 1) > 0 && strspn(line, "0123456789abcdef") == 64)
        memcpy(digest, line, 64);
    else
        cf_complain("sha256sum failed, so the report has no digest; it is part of coreutils");
    close(output[0]);
}

/* Before the run, so that a bad path costs nothing and an old report cannot pass for a new one. */
static bool open_report(const struct cf_options *options, const char *path, FILE **file)
{
    char resolved[PATH_MAX];

    if (!path)
        return true;
    if (realpath(path, resolved) && strcmp(resolved, options->plan.path) == 0)
        return cf_complain("%s is the plugin; name another file for the report", path);
    *file = strcmp(path, "-") == 0 ? stdout : fopen(path, "we");
    return *file || cf_complain("cannot write %s: %s", path, strerror(errno));
}

static bool write_report(const struct cf_report *report, const char *path, FILE *file,
                         bool (*write_format)(FILE *, const struct cf_report *))
{
    if (!file)
        return true;
    bool written = write_format(file, report) && !ferror(file);
    return ((file == stdout ? fflush(file) : fclose(file)) == 0 && written) ||
           cf_complain("cannot write %s: %s", path, strerror(errno));
}

static bool claims_protocol(const struct cf_plan *plan)
{
    struct cf_text claimed = {""};

    for (uint32_t i = 0; i < plan->facts.protocol_count; i++) {
        if (plan->protocol < 0 || plan->facts.protocols[i] == plan->protocol)
            return true;
        cf_append(&claimed, ", ", "%d", plan->facts.protocols[i]);
    }
    return cf_complain("the plugin does not claim protocol %d, only %s", plan->protocol, claimed.text);
}

static int run(struct cf_options *options)
{
    static struct cf_report report;
    static struct cf_remote remote;
    static FILE *json, *junit;
    int64_t since_ms = cf_now_ms();

    if (!open_report(options, options->json, &json) || !open_report(options, options->junit, &junit))
        return CF_EXIT_MISUSE;
    report.options = options;
    cf_examine_library(options, &report);
    if (report.path[0])
        hash_file(report.path, report.sha256);
    bool loaded = options->plan.facts.stage >= CF_STAGE_INFO, two_hosts = loaded && options->peer;
    if (loaded && !claims_protocol(&options->plan))
        return CF_EXIT_MISUSE;
    if (loaded && options->serve)
        return cf_serve(options, report.sha256);
    if (two_hosts && !cf_remote_connect(&remote, options, report.sha256))
        return CF_EXIT_MISUSE;
    memcpy(report.peer_sha256, remote.sha256, sizeof(report.peer_sha256));
    cf_examine_protocols(options, two_hosts ? &remote : NULL, &report);
    if (cf_interrupted())
        return CF_EXIT_MISUSE;
    report.duration_ms = cf_now_ms() - since_ms;
    if (two_hosts)
        cf_remote_close(&remote, cf_exit_status(&report));
    if (json != stdout && junit != stdout)
        cf_print_report(&report);
    bool written = write_report(&report, options->json, json, cf_write_json);
    written = write_report(&report, options->junit, junit, cf_write_junit) && written;
    return written ? cf_exit_status(&report) : CF_EXIT_MISUSE;
}

int main(int argc, char **argv)
{
    static struct cf_options options;
    int status;

    if (argc == 2 && strcmp(argv[1], CF_WORKER_ARGUMENT) == 0)
        return cf_worker_main();
    if (!cf_parse_options(argc, argv, &options, &status))
        return status;
    if (!find_plugin(&options) || !cf_processes_init())
        return CF_EXIT_MISUSE;
    status = run(&options);
    fflush(stdout);
    cf_processes_finish();
    return status;
}
