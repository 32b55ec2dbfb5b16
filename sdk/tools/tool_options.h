/* SPDX-License-Identifier: Apache-2.0 */
/* Every program's command line, from a table that also gives --help. */
#ifndef TOOL_OPTIONS_H
#define TOOL_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* As `max_operands`: the first operand starts another program's command line. */
#define TOOL_COMMAND SIZE_MAX
#define TOOL_OPTIONS(table) .options = (table), .option_count = sizeof(table) / sizeof((table)[0])

struct tool_option {
    /* As the help shows it: "--json", "-f, --file PATH", or "--list[=FORM]" for an optional value. */
    const char *spelling;
    const char *help;

    /* The value goes to each of these that is set. */
    bool *flag;
    const char **text;
    uint32_t *u32; /* a number from `min` to `max`, or an index into `choices` */
    uint64_t *u64;
    bool (*take)(void *context, const char *value); /* complains when it refuses */

    uint64_t min, max;
    bool in_bytes;              /* the number may end in K, M or G */
    const char *const *choices; /* ends with NULL */
};

struct tool_command_line {
    const char *usage;
    const char *epilogue; /* or NULL */
    const struct tool_option *options;
    size_t option_count;
    void *context;
    size_t max_operands;
    char **operands; /* set by the parser, and ending with NULL */
    size_t operand_count;
};

/* False when the program should end with `*status`: 0 after --help or --version, 2 after a complaint. */
bool tool_parse_options(int argc, char **argv, struct tool_command_line *line, int *status);

/* Reads `text` as the row's number or choice, or complains. For a value that holds several. */
bool tool_option_number(const struct tool_option *option, const char *text, uint64_t *number);

/* One printable line on stderr, after the program's name. Returns false. */
bool tool_complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
