/* SPDX-License-Identifier: Apache-2.0 */
/* How a report was obtained, and how to obtain it again. */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "cf_runner.h"
#include "kit_text.h"

#define MOCK_RUN_ENV "HCOMM_MOCK_RUN_ID"

/* Returns 0 or an errno. */
static int start_sha256sum(const char *path, int output, pid_t *pid)
{
    const char *arguments[] = {"sha256sum", NULL};
    posix_spawn_file_actions_t actions;

    posix_spawn_file_actions_init(&actions);
    int error = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, path, O_RDONLY, 0);
    if (error == 0)
        error = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (error == 0 && posix_spawnp(pid, arguments[0], &actions, NULL, (char *const *)arguments, environ) != 0)
        error = posix_spawn(pid, "/usr/bin/sha256sum", &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

/* From coreutils, which spares vendors a library. */
void cf_hash_file(const char *path, char digest[CF_DIGEST_BYTES])
{
    int output[2], status = -1;
    char line[128] = "";
    pid_t pid = 0;
    int error = pipe2(output, O_CLOEXEC) == 0 ? 0 : errno;

    if (error == 0) {
        error = start_sha256sum(path, output[1], &pid);
        close(output[1]);
        if (error == 0 && (waitpid(pid, &status, 0) != pid || read(output[0], line, sizeof(line) - 1) < 0))
            error = errno;
        close(output[0]);
    }
    if (status == 0 && strspn(line, "0123456789abcdef") == 64)
        memcpy(digest, line, 64);
    else
        tool_complain("there is no digest of %s, since sha256sum (of coreutils) failed%s%s", path,
                      error ? ": " : "", error ? strerror(error) : "");
}

bool cf_next_line(const char **cursor, char line[PATH_MAX])
{
    size_t length = strcspn(*cursor, "\n");

    snprintf(line, PATH_MAX, "%.*s", (int)length, *cursor);
    *cursor += length + ((*cursor)[length] == '\n');
    return length > 0;
}

static bool is_under_mock(void)
{
    return getenv(MOCK_RUN_ENV) != NULL;
}

const char *cf_fabric_path(void)
{
    const char *path = getenv(CF_FABRIC_ENV);

    return path && path[0] ? path : NULL;
}

void cf_hash_environment(struct cf_report *report)
{
    const char *cursor = report->survey.libraries;
    char path[PATH_MAX];

    for (uint32_t i = 0; i < CF_MAX_LIBRARIES && cf_next_line(&cursor, path); i++) {
        cf_hash_file(path, report->library_digests[i]);
        /* A search path may have been set by hand. */
        report->host.on_mock |= strstr(path, "/hcomm_mock/") != NULL;
    }
    for (uint32_t i = 0; i < report->protocol_count; i++)
        report->host.on_mock |= report->protocols[i].facts.mocks != 0;
    if (cf_fabric_path())
        cf_hash_file(cf_fabric_path(), report->fabric_digest);
}

void cf_describe_host(struct cf_host *host)
{
    struct utsname system = {.sysname = ""};

    uname(&system);
    snprintf(host->name, sizeof(host->name), "%s", system.nodename);
    snprintf(host->kernel, sizeof(host->kernel), "%.12s %.64s %.20s", system.sysname, system.release,
             system.machine);
    host->on_mock = is_under_mock();
}

static bool matches_any(const char *variable, const char *const *patterns)
{
    struct cf_text name = cf_format("%.*s", (int)strcspn(variable, "="), variable);

    while (*patterns && fnmatch(*patterns, name.text, 0) != 0)
        patterns++;
    return *patterns != NULL;
}

static bool is_secret(const char *variable)
{
    return matches_any(variable, (const char *const[]){"*PASS*", "*SECRET*", "*TOKEN*", "*_KEY", NULL});
}

static bool steers_plugins(const char *variable)
{
    return strchr(variable, '=') &&
           matches_any(variable, (const char *const[]){"HCOMM_NIC_*", "ASCEND_HOME_PATH", "LD_PRELOAD",
                                                       "LD_LIBRARY_PATH", "RDMAV_*", "*SAN_OPTIONS", NULL});
}

/* The survey's lines come first, and then the environment's variables that it lacks. */
static bool next_option(const char *listed, uint32_t *cursor, struct cf_text *option)
{
    const char *at = listed;
    char line[PATH_MAX];
    uint32_t index = 0;
    bool found = false;

    while (!found && cf_next_line(&at, line))
        found = index++ == *cursor;
    for (char **variable = environ; !found && *variable; variable++) {
        bool is_listed = false;

        for (at = listed; !is_listed && cf_next_line(&at, line);)
            is_listed = strncmp(line, *variable, strcspn(*variable, "=") + 1) == 0;
        snprintf(line, sizeof(line), "%s", *variable);
        found = !is_listed && steers_plugins(line) && index++ == *cursor;
    }
    ++*cursor;
    if (found)
        *option = cf_clean(line, sizeof(line), false);
    return found;
}

static const char *value_set(const char *option)
{
    const char *value = getenv(cf_format("%.*s", (int)strcspn(option, "="), option).text);

    return value && value[0] ? value : NULL;
}

bool cf_next_option(const struct cf_report *report, uint32_t *cursor, struct cf_text *option,
                    bool *is_default)
{
    if (!next_option(report->survey.options, cursor, option))
        return false;
    *is_default = !value_set(option->text);
    if (is_secret(option->text) && !*is_default)
        *option = cf_format("%.*s=(not shown)", (int)strcspn(option->text, "="), option->text);
    return true;
}

struct cf_text cf_date(const struct cf_report *report)
{
    struct cf_text date = {""};
    struct tm parts;

    if (gmtime_r(&report->started, &parts))
        strftime(date.text, sizeof(date.text), "%Y-%m-%dT%H:%M:%SZ", &parts);
    return date;
}

static void add_text(struct cf_command *command, const char *text)
{
    size_t used = strlen(command->text);

    snprintf(command->text + used, sizeof(command->text) - used, "%s", text);
}

void cf_add_words(struct cf_command *command, const char *words)
{
    add_text(command, command->text[0] && words[0] ? " " : "");
    add_text(command, words);
}

static void add_quoted(struct cf_command *command, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@";
    const char *quote = word[0] && word[strspn(word, plain)] == '\0' ? "" : "'";
    const char *end = word + strlen(word);
    size_t used;

    add_text(command, quote);
    /* Whole characters only, so that a line that is cut is still text. */
    for (used = strlen(command->text); word < end && used + sizeof("'\\''") < sizeof(command->text);) {
        size_t length = kit_printable_bytes(word, (size_t)(end - word));
        char *at = command->text + used;

        used += (size_t)(length == 0     ? sprintf(at, "\\x%02x", (uint8_t)*word)
                         : *word == '\'' ? sprintf(at, "'\\''")
                                         : sprintf(at, "%.*s", (int)length, word));
        word += length ? length : 1;
    }
    add_text(command, quote);
}

void cf_add_word(struct cf_command *command, const char *word)
{
    add_text(command, command->text[0] ? " " : "");
    add_quoted(command, word);
}

static void add_variable(struct cf_command *command, const char *name, const char *value)
{
    if (!command->text[0])
        cf_add_word(command, "env");
    cf_add_word(command, name);
    add_text(command, "=");
    add_quoted(command, value);
}

/* hcomm-mock is installed beside this program. */
static void append_mock(struct cf_command *command, const char *program)
{
    const char *slash = strrchr(program, '/');

    if (!is_under_mock())
        return;
    cf_add_word(command, cf_format("%.*shcomm-mock", slash ? (int)(slash + 1 - program) : 0, program).text);
    cf_add_word(command, "run");
    if (cf_fabric_path()) {
        cf_add_word(command, "--fabric");
        cf_add_word(command, cf_fabric_path());
    }
    cf_add_word(command, "--");
}

struct cf_command cf_command_line(const struct cf_report *report)
{
    struct cf_command command = {""};
    char **argument = report->options->arguments;

    if (argument)
        append_mock(&command, argument[0]);
    for (; argument && *argument; argument++)
        cf_add_word(&command, *argument);
    return command;
}

/* `listed` is the survey's options, or NULL to leave the variables to the user's shell. */
static struct cf_command command_with(const struct cf_options *options, const char *listed)
{
    struct cf_command command = {""};
    struct cf_text option;

    for (uint32_t cursor = 0; listed && next_option(listed, &cursor, &option);) {
        const char *value = is_secret(option.text) ? NULL : value_set(option.text);

        option.text[strcspn(option.text, "=")] = '\0';
        /* hcomm-mock will put its own folder first again. */
        if (value && is_under_mock() && strcmp(option.text, "LD_LIBRARY_PATH") == 0)
            value = strchr(value, ':') ? strchr(value, ':') + 1 : NULL;
        if (value)
            add_variable(&command, option.text, value);
    }
    if (cf_fabric_path() && !is_under_mock())
        add_variable(&command, CF_FABRIC_ENV, cf_fabric_path());
    if (options->arguments)
        append_mock(&command, options->arguments[0]);
    cf_add_words(&command, options->repeat.text);
    return command;
}

struct cf_command cf_command_wrapped(const struct cf_options *options, const char *wrapper, size_t room)
{
    for (const char *listed = "";; listed = NULL) {
        struct cf_command command = command_with(options, listed);

        if (options->plan.protocol >= 0)
            cf_add_words(&command, cf_format("--protocol %d", options->plan.protocol).text);
        cf_add_word(&command, "--wrap");
        cf_add_word(&command, wrapper);
        if (!listed || strlen(command.text) <= room)
            return command;
    }
}

struct cf_command cf_repeat_command(const struct cf_report *report, const struct cf_protocol_report *protocol,
                                    enum abi_rule_id rule)
{
    const struct cf_plan *plan = &report->options->plan;
    struct cf_command command = command_with(report->options, report->survey.options);
    struct cf_text choice = {""};

    if (report->protocol_count > 1 || plan->protocol >= 0)
        cf_append(&choice, " ", "--protocol %d", protocol->protocol);
    if (rule == ABI_RULE_RANDOM && plan->soak_s > 0)
        cf_append(&choice, " ", "--soak %u", plan->soak_s);
    for (uint32_t i = 0, named = 0; cf_features[i] && rule == ABI_RULE_REQUIRED; i++) {
        if (!(plan->required >> i & 1))
            continue;
        cf_append(&choice, named ? "," : " ", "%s%s", named ? "" : "--require ", cf_features[i]);
        named++;
    }
    cf_append(&choice, " ", "--only %s --seed %lu", abi_rules[rule].id, plan->seed);
    cf_add_words(&command, choice.text);
    return command;
}

bool cf_is_untested(const struct cf_report *report, uint32_t index)
{
    const struct cf_facts *facts = &report->options->plan.facts;

    for (uint32_t i = 0; i < report->protocol_count; i++) {
        if (report->protocols[i].protocol == facts->protocols[index])
            return false;
    }
    return true;
}
