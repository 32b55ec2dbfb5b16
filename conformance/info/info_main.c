#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "fw_discover.h"
#include "info.h"

static const char usage[] =
    "Usage: hcomm-info [PLUGIN.so] [--json]\n"
    "Lists every plugin file that a program would try, whether it is accepted and if not why, who serves\n"
    "each protocol, and the devices, capabilities and options. With PLUGIN.so, examines that file alone.\n"
    "Each file's code is run, in a child process. For a file outside our own folder an endpoint and a\n"
    "server channel on a free port are created, to check their tables.\n\n"
    "  --json   print one object\n"
    "  --help, --version\n\n"
    "Exit status: 0 good; 1 PLUGIN.so, or a file in HCOMM_NIC_PLUGIN_SO, is refused; 2 could not run.\n";

static struct {
    struct info_report *reports;
    size_t count;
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

static void visit(const char *path, enum fw_origin origin, void *argument)
{
    static const char *const origins[] = {"the plugin folder", "ASCEND_HOME_PATH", "HCOMM_NIC_PLUGIN_SO"};
    (void)argument;
    add(path, origins[origin], origin == FW_ORIGIN_NAMED, origin != FW_ORIGIN_OWN_FOLDER);
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"json", 0, NULL, 'j'}, {"help", 0, NULL, 'h'}, {"version", 0, NULL, 'V'}, {NULL, 0, NULL, 0}};
    bool json = false;

    for (int key; (key = getopt_long(argc, argv, "h", options, NULL)) != -1; json = true) {
        if (key == 'j')
            continue;
        fputs(key == 'V' ? "hcomm-info " HCOMM_NIC_VERSION_STRING "\n" : usage, key == '?' ? stderr : stdout);
        return key == '?' ? INFO_CANNOT_RUN : INFO_GOOD;
    }
    const char *file = optind < argc ? argv[optind] : NULL;
    if (argc - optind > 1) {
        fputs("hcomm-info: name one file, or none; see --help\n", stderr);
        return INFO_CANNOT_RUN;
    }
    if (file != NULL && access(file, R_OK) != 0) {
        fprintf(stderr, "hcomm-info: cannot read %s: %s\n", file, strerror(errno));
        return INFO_CANNOT_RUN;
    }

    signal(SIGCHLD, SIG_DFL); /* if it were ignored, no child's status could be read */
    if (file != NULL) {
        add(file, "the command line", true, true);
    } else {
        add(NULL, "built in", false, false);
        fw_discover(visit, NULL);
    }
    if (json)
        info_print_json(survey.reports, survey.count);
    else
        info_print_text(survey.reports, survey.count, file == NULL);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return (int)survey.status;
    perror("hcomm-info: cannot write the results");
    return INFO_CANNOT_RUN;
}
