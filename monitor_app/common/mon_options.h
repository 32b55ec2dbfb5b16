/* Command lines, from a table that also gives --help. */
#ifndef MON_OPTIONS_H
#define MON_OPTIONS_H

#include "mon_base.h"

enum mon_option_type {
    MON_OPTION_FLAG,   /* sets a bool */
    MON_OPTION_TEXT,   /* sets a const char * */
    MON_OPTION_NUMBER, /* sets a uint32_t of at most `max` */
};

struct mon_option {
    const char *name;
    char letter; /* or 0 */
    enum mon_option_type type;
    void *value;
    const char *argument; /* its name in the help, such as "PATH" */
    const char *help;
    uint32_t max;
};

struct mon_command_line {
    const char *usage;
    const struct mon_option *options;
    size_t option_count;
    size_t max_operands;
    char **operands; /* set by the parser */
    size_t operand_count;
};

/* Returns false when the program should end with `*status`: after --help, --version or a reported misuse. */
bool mon_parse_options(int argc, char **argv, struct mon_command_line *line, int *status);

#endif
