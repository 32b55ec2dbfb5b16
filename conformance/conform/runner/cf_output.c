/* SPDX-License-Identifier: Apache-2.0 */
/* What workers print: its end for the report, all of it for --logs, and any evidence in it. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cf_runner.h"

static const struct {
    const char *start, *mark, *witness;
} reports[] = {
    {"hcomm-mock: ", " [misuse]", "the mock hardware"}, {"ERROR: ", "Sanitizer", "a sanitizer"},
    {"WARNING: ", "ThreadSanitizer: ", "a sanitizer"},  {"WARNING: ", "MemorySanitizer: ", "a sanitizer"},
    {":", ": runtime error: ", "a sanitizer"},
};

static const char *logs_path;
static int logs = -1;
static atomic_bool logs_lack;

bool cf_keep_logs(const char *folder)
{
    char parent[PATH_MAX];

    logs_path = folder;
    /* One that cannot be made shows in the failure of the last. */
    for (const char *slash = folder; *slash && (slash = strchr(slash + 1, '/'));) {
        snprintf(parent, sizeof(parent), "%.*s", (int)(slash - folder), folder);
        mkdir(parent, ACCESSPERMS);
    }
    if ((mkdir(folder, ACCESSPERMS) != 0 && errno != EEXIST) ||
        (logs = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 || access(folder, W_OK) != 0)
        return tool_complain("cannot keep logs in %s: %s", folder, strerror(errno));
    return true;
}

bool cf_logs_are_whole(void)
{
    return !logs_lack;
}

static void lose_log(void)
{
    if (!atomic_exchange(&logs_lack, true))
        tool_complain("cannot write a log in %s: %s", logs_path, strerror(errno));
}

/* A later attempt, or run, takes the next number: nothing is written over. */
static int create_log(const struct cf_plan *plan)
{
    const struct cf_case *test = &cf_cases[plan->case_index];
    struct cf_text name = cf_format("%s", plan->surveys ? "survey" : abi_rules[test->rule].id);
    int fd = -1;

    if (plan->protocol >= 0)
        cf_append(&name, ".", "protocol%d", plan->protocol);
    if (test->name[0])
        cf_append(&name, ".", "%s", test->name);
    cf_append(&name, ".", "%s", plan->side ? "server" : "client");
    if (plan->spoke > 0)
        cf_append(&name, "", "%u", plan->spoke);
    for (char *at = name.text; (at = strpbrk(at, " ',"));)
        *at = '_';
    errno = EEXIST;
    for (uint32_t number = 1; fd < 0 && errno == EEXIST; number++)
        fd = openat(logs, cf_format("%s.%u.log", name.text, number).text,
                    O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
    if (fd < 0)
        lose_log();
    return fd;
}

void cf_output_open(struct cf_output *output, int fd, const struct cf_plan *plan, bool echoes)
{
    *output = (struct cf_output){.fd = fd, .log = logs >= 0 ? create_log(plan) : -1, .echoes = echoes};
}

static void end_line(struct cf_output *output)
{
    output->line[output->line_bytes] = '\0';
    for (uint32_t i = 0; i < CF_COUNT(reports) && !output->witness; i++) {
        const char *start = strstr(output->line, reports[i].start);
        if (start && strstr(start, reports[i].mark))
            output->witness = reports[i].witness;
    }
    if (output->witness && output->line_bytes > 0)
        cf_append(&output->evidence, "\n", "%s", output->line);
    output->line_bytes = 0;
}

static void take(struct cf_output *output, const char *chunk, size_t bytes)
{
    size_t room = sizeof(output->tail) - output->tail_bytes;

    if (output->echoes)
        fwrite(chunk, 1, bytes, stderr);
    errno = ENOSPC;
    if (output->log >= 0 && write(output->log, chunk, bytes) != (ssize_t)bytes)
        lose_log();
    if (bytes > room) {
        output->tail_bytes -= bytes - room;
        memmove(output->tail, output->tail + (bytes - room), output->tail_bytes);
    }
    memcpy(output->tail + output->tail_bytes, chunk, bytes);
    output->tail_bytes += bytes;
    for (const char *at = chunk; at < chunk + bytes; at++) {
        if (*at != '\n' && *at != '\0')
            output->line[output->line_bytes++] = *at;
        if (*at == '\n' || output->line_bytes == sizeof(output->line) - 1)
            end_line(output);
    }
}

void cf_output_read(struct cf_output *output)
{
    char chunk[sizeof(output->tail) / 2];

    for (uint32_t reads = 0; output->fd >= 0 && reads < 1024; reads++) {
        ssize_t got = read(output->fd, chunk, sizeof(chunk));
        if (got == 0) {
            close(output->fd);
            output->fd = -1;
        }
        if (got <= 0)
            return;
        take(output, chunk, (size_t)got);
    }
}

void cf_output_close(struct cf_output *output)
{
    cf_output_read(output);
    if (output->fd >= 0)
        close(output->fd);
    if (output->log >= 0 && close(output->log) != 0)
        lose_log();
}

void cf_output_describe(struct cf_output *output, struct cf_outcome *outcome)
{
    end_line(output);
    if (!output->witness) {
        if (!output->echoes)
            memcpy(outcome->output.text, output->tail, output->tail_bytes);
        return;
    }
    /* The report is the cause, and anything else that went wrong most likely follows from it. */
    if (cf_is_failure(outcome->verdict))
        cf_append(&outcome->hint, "; ", "it also expected: %s; and saw: %s", outcome->expected.text,
                  outcome->seen.text);
    if (outcome->verdict != CF_CRASHED)
        outcome->verdict = CF_FAILED;
    outcome->has_evidence = true;
    outcome->doubtful = false;
    outcome->output = output->evidence;
    outcome->expected = cf_format("no report from %s", output->witness);
    outcome->seen = cf_format("%.*s", (int)strcspn(output->evidence.text, "\n"), output->evidence.text);
}
