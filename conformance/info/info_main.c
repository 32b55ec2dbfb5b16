#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "info.h"
#include "tool_options.h"

static const char usage[] =
    "Usage: hcomm-info [PLUGIN.so] [--json]\n"
    "Lists every plugin file that a program would try, whether it is accepted and if not why, who serves\n"
    "each protocol, and the devices, capabilities and options; also the folders searched, and each file or\n"
    "variable that was left out, with the reason. With PLUGIN.so, examines that file alone.\n"
    "Each file's code is run, in a child process. For a file outside our own folder an endpoint and a\n"
    "server channel on a free port are created, to check their tables.\n";

static struct {
    struct info_report *reports;
    size_t count;
    const struct fw_finding *findings;
    enum info_status status;
} survey;

static void add(const char *path, const char *origin, bool named, bool thorough)
{
    struct info_report *reports = realloc(survey.reports, (survey.count + 1) * sizeof *reports);
    struct info_report *report = reports != NULL ? &reports[survey.count++] : NULL;

    if (report != NULL) {
        survey.reports = reports;
        report->path = path != NULL ? strdup(path) : NULL;
        report->origin = origin;
    }
    if (report == NULL || (path != NULL && report->path == NULL) || !info_examine(report, thorough)) {
        perror("hcomm-info: cannot examine a file");
        exit(INFO_CANNOT_RUN);
    }
    if (!report->found.accepted && fw_is_host_failure(report->found.reason.text)) {
        fprintf(stderr,
                "hcomm-info: this host cannot examine a file: %s Check ulimit, and that the file system is "
                "sound and not noexec.\n",
                report->found.reason.text);
        exit(INFO_CANNOT_RUN);
    }
    if (named && !report->found.accepted)
        survey.status = INFO_REFUSED;
}

static void add_all(void)
{
    static const char *const origins[] = {"the plugin folder", "ASCEND_HOME_PATH", "HCOMM_NIC_PLUGIN_SO"};
    const struct fw_search search = fw_discover(NULL);

    if (search.out_of_memory) {
        fputs("hcomm-info: cannot search for plugins: out of memory\n", stderr);
        exit(INFO_CANNOT_RUN);
    }
    survey.findings = search.first;
    add(NULL, "built in", false, false);
    for (const struct fw_finding *file = search.first; file != NULL; file = file->next) {
        if (file->kind == FW_CANDIDATE)
            add(file->name, origins[file->origin], file->origin == FW_ORIGIN_NAMED,
                file->origin != FW_ORIGIN_OWN_FOLDER);
    }
}

int main(int argc, char **argv)
{
    bool json = false;
    const struct tool_option options[] = {{"--json", "print one object", .flag = &json}};
    struct tool_command_line line = {
        usage,
        "Exit status: 0 good; 1 PLUGIN.so, or a file in HCOMM_NIC_PLUGIN_SO, is refused; 2 could not run.",
        TOOL_OPTIONS(options), .max_operands = 1};
    int status = INFO_GOOD;

    if (!tool_parse_options(argc, argv, &line, &status))
        return status;
    const char *file = line.operands[0];
    if (file != NULL && access(file, R_OK) != 0) {
        fprintf(stderr, "hcomm-info: cannot read %s: %s\n", file, fw_path_problem(file, errno).text);
        return INFO_CANNOT_RUN;
    }

    signal(SIGCHLD, SIG_DFL); /* if it were ignored, no child's status could be read */
    if (file != NULL)
        add(file, "the command line", true, true);
    else
        add_all();
    (json ? info_print_json : info_print_text)(survey.reports, survey.count, survey.findings);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return (int)survey.status;
    perror("hcomm-info: cannot write the results");
    return INFO_CANNOT_RUN;
}
