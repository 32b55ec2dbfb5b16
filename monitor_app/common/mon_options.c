#include "mon_options.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mon_text.h"

enum {
    MAX_OPTIONS = 32,
    CODE_VERSION = 256,
    CODE_FIRST_OPTION
};

static void print_help(const struct mon_command_line *line)
{
    printf("%s\n", line->usage);
    for (size_t i = 0; i < line->option_count; i++) {
        const struct mon_option *option = &line->options[i];
        char *name = mon_format("--%s %s", option->name, option->argument != NULL ? option->argument : "");
        if (option->letter != 0)
            printf("  -%c, %-25s %s\n", option->letter, name, option->help);
        else
            printf("      %-25s %s\n", name, option->help);
        free(name);
    }
    printf("  -h, %-25s print this help\n      %-25s print the version\n", "--help", "--version");
}

static bool store(const struct mon_option *option, const char *text)
{
    uint64_t number = 0;
    if (option->type == MON_OPTION_FLAG) {
        *(bool *)option->value = true;
    } else if (*text == '\0') {
        mon_log_error("--%s needs a value, and was given an empty one", option->name);
        return false;
    } else if (option->type == MON_OPTION_TEXT) {
        *(const char **)option->value = text;
    } else if (mon_parse_u64(text, option->max, &number)) {
        *(uint32_t *)option->value = (uint32_t)number;
    } else {
        mon_log_error("--%s: expected an integer from 0 to %u, found \"%s\"", option->name, option->max,
                      text);
        return false;
    }
    return true;
}

static void report_unknown(const struct mon_command_line *line, const char *word)
{
    const char *names[MAX_OPTIONS];
    /* Within a group of letters, `word` is still the argument before. */
    if (optopt > 0 && optopt < CODE_VERSION && optopt != 'h') {
        mon_log_error("unknown option -%c; see --help", optopt);
        return;
    }
    if (optopt != 0) {
        mon_log_error("%.*s takes no value; see --help", (int)strcspn(word, "="), word);
        return;
    }
    for (size_t i = 0; i < line->option_count; i++)
        names[i] = line->options[i].name;
    const char *likely = kit_suggest(word + strspn(word, "-"), names, line->option_count, sizeof *names);
    if (likely != NULL)
        mon_log_error("unknown option %s; did you mean --%s?", word, likely);
    else
        mon_log_error("unknown option %s; see --help", word);
}

bool mon_parse_options(int argc, char **argv, struct mon_command_line *line, int *status)
{
    struct option longs[MAX_OPTIONS + 3] = {{"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, CODE_VERSION}};
    char shorts[2 * MAX_OPTIONS + 3] = ":h";
    size_t used = strlen(shorts);
    if (line->option_count > MAX_OPTIONS)
        abort();
    for (size_t i = 0; i < line->option_count; i++) {
        const struct mon_option *option = &line->options[i];
        bool takes_value = option->type != MON_OPTION_FLAG;
        longs[i + 2] = (struct option){option->name, takes_value ? required_argument : no_argument, NULL,
                                       CODE_FIRST_OPTION + (int)i};
        if (option->letter != 0)
            shorts[used++] = option->letter;
        if (option->letter != 0 && takes_value)
            shorts[used++] = ':';
    }

    *status = MON_EXIT_MISUSE;
    optind = 0;
    for (int code = 0; (code = getopt_long(argc, argv, shorts, longs, NULL)) != -1;) {
        if (code == 'h' || code == CODE_VERSION) {
            if (code == 'h')
                print_help(line);
            else
                printf("%s %s\n", program_invocation_short_name, HCOMM_NIC_VERSION_STRING);
            *status = MON_EXIT_GOOD;
            return false;
        }
        size_t i = 0;
        while (i < line->option_count && code != CODE_FIRST_OPTION + (int)i &&
               code != line->options[i].letter)
            i++;
        if (code == ':')
            mon_log_error("%s needs a value; see --help", argv[optind - 1]);
        else if (i == line->option_count)
            report_unknown(line, argv[optind - 1]);
        if (i == line->option_count || !store(&line->options[i], optarg))
            return false;
    }
    line->operands = argv + optind;
    line->operand_count = (size_t)(argc - optind);
    if (line->operand_count > line->max_operands) {
        mon_log_error("unexpected argument \"%s\"; see --help", line->operands[line->max_operands]);
        return false;
    }
    *status = MON_EXIT_GOOD;
    return true;
}
