/* hcomm-monitor migrate-config. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "commands.h"
#include "config.h"
#include "mon_file.h"
#include "tool_options.h"

static const char usage[] =
    "Usage: hcomm-monitor migrate-config [OLD.json [NEW.json]]\n"
    "\n"
    "Rewrites a schema 1 or legacy configuration as schema 2, to standard output or to NEW.json,\n"
    "which must not exist yet.\n"
    "Passwords are replaced by the names of environment variables, which are listed on standard error.\n"
    "A schema 2 file comes out as it is, but for its passwords.\n";

int migrate_command(int argc, char **argv)
{
    struct tool_command_line line = {.usage = usage, .max_operands = 2};
    int status = MON_EXIT_GOOD;
    if (!tool_parse_options(argc, argv, &line, &status))
        return status;
    const char *from = line.operand_count > 0 ? line.operands[0] : config_default_path();
    const char *to = line.operand_count > 1 ? line.operands[1] : NULL;

    /* An empty file, as mktemp makes, has nothing to lose. */
    struct stat target;
    bool exists = to != NULL && lstat(to, &target) == 0;
    if (exists && !S_ISREG(target.st_mode)) {
        mon_log_error("%s is not a plain file; name one, or none for standard output", to);
        return MON_EXIT_MISUSE;
    }
    if (exists && target.st_size != 0) {
        mon_log_error(
            "%s exists, and may be the only copy of its passwords; name the old file first, then a new one",
            to);
        return MON_EXIT_MISUSE;
    }

    struct mon_error err;
    char *bytes = NULL;
    size_t size = 0;
    char *text = mon_read_file(from, CONFIG_MAX_BYTES, &bytes, &size, &err)
                     ? config_migrate(from, bytes, size, &err)
                     : NULL;
    bool ok = text != NULL;
    if (ok && to != NULL)
        ok = (exists ? mon_write_file : mon_create_file)(to, text, strlen(text), 0600, &err);
    else if (ok && (fputs(text, stdout) < 0 || fflush(stdout) != 0))
        ok = mon_fail(&err, "cannot write to standard output: %s", strerror(errno));
    if (!ok)
        mon_log_error("%s", err.text);
    free(text);
    free(bytes);
    return ok ? MON_EXIT_GOOD : MON_EXIT_BAD;
}
