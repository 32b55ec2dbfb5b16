/* SPDX-License-Identifier: Apache-2.0 */
#include "tool_options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "kit_text.h"

enum {
    MAX_OPTIONS = 48,
    NAME_BYTES = 32,
    EXIT_MISUSE = 2,
    CODE_OPERAND = 1,
    CODE_VERSION = 256,
    CODE_FIRST_OPTION
};

/* The table, as getopt_long() wants it. */
struct grammar {
    char names[MAX_OPTIONS][NAME_BYTES];
    struct option longs[MAX_OPTIONS + 3];
    char shorts[2 * MAX_OPTIONS + 4];
};

bool tool_complain(const char *format, ...)
{
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    kit_make_printable(line);
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, line);
    return false;
}

static const char *long_form(const struct tool_option *option)
{
    return strstr(option->spelling, "--");
}

static int long_form_bytes(const struct tool_option *option)
{
    return (int)strcspn(long_form(option), " [");
}

static void print_help(const struct tool_command_line *line)
{
    printf("%s\n", line->usage);
    for (size_t i = 0; i < line->option_count; i++) {
        const struct tool_option *option = &line->options[i];
        const int letter_bytes = (int)(long_form(option) - option->spelling);
        printf("  %4.*s%-25s %s\n", letter_bytes, option->spelling, long_form(option), option->help);
    }
    printf("  -h, %-25s print this help\n      %-25s print the version\n", "--help", "--version");
    if (line->epilogue != NULL)
        printf("\n%s\n", line->epilogue);
}

bool tool_option_number(const struct tool_option *option, const char *text, uint64_t *number)
{
    static const char units[] = "KMG";
    char *end = NULL;

    if (option->choices != NULL) {
        for (*number = 0; option->choices[*number] != NULL; ++*number) {
            if (strcmp(text, option->choices[*number]) == 0)
                return true;
        }
        return tool_complain("%.*s is '%s': see --help for the choices", long_form_bytes(option),
                             long_form(option), text);
    }
    errno = 0;
    *number = strtoull(text, &end, strncmp(text, "0x", 2) == 0 ? 16 : 10);
    const char *unit = option->in_bytes && *end != '\0' ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (unit != NULL && (end[1] == '\0' || strcasecmp(end + 1, "B") == 0 || strcasecmp(end + 1, "iB") == 0)) {
        const int shift = 10 * (int)(unit - units + 1);
        *number = *number <= option->max >> shift ? *number << shift : UINT64_MAX;
        end += strlen(end);
    }
    if (isdigit((unsigned char)*text) && errno == 0 && *end == '\0' && *number >= option->min &&
        *number <= option->max)
        return true;
    return tool_complain("%.*s is '%s': give a whole number from %" PRIu64 " to %" PRIu64,
                         long_form_bytes(option), long_form(option), text, option->min, option->max);
}

static bool store(const struct tool_option *option, const char *text, void *context)
{
    uint64_t number = 0;
    if (text != NULL && *text == '\0')
        return tool_complain("%.*s needs a value, and was given an empty one", long_form_bytes(option),
                             long_form(option));
    if (text != NULL && (option->u32 != NULL || option->u64 != NULL) &&
        !tool_option_number(option, text, &number))
        return false;
    if (option->flag != NULL)
        *option->flag = true;
    if (option->text != NULL)
        *option->text = text;
    if (option->u32 != NULL)
        *option->u32 = (uint32_t)number;
    if (option->u64 != NULL)
        *option->u64 = number;
    return option->take == NULL || option->take(context, text);
}

static bool refuse_unknown(const struct tool_command_line *line, const struct grammar *grammar,
                           const char *word)
{
    const int length = (int)strcspn(word, "=");
    const char *advice = line->max_operands == TOOL_COMMAND ? "put -- before the command, or " : "";
    char name[NAME_BYTES], meanings[(MAX_OPTIONS + 2) * (NAME_BYTES + 3)] = "";

    /* Within a group of letters, `word` is still the argument before. */
    if (optopt != 0 && optopt < CODE_VERSION && optopt != 'h')
        return tool_complain("unknown option -%c; %ssee --help", optopt, advice);
    if (optopt != 0)
        return tool_complain("%.*s takes no value; see --help", length, word);
    /* An abbreviation that fits one option alone was taken. */
    for (const struct option *known = grammar->longs; length > 2 && known->name != NULL; known++) {
        if (strncmp(known->name, word + 2, (size_t)length - 2) == 0)
            sprintf(strchr(meanings, '\0'), " --%s", known->name);
    }
    if (meanings[0] != '\0')
        return tool_complain("%.*s is ambiguous; write one of%s", length, word, meanings);
    snprintf(name, sizeof name, "%.*s", length - 2, word + 2);
    const char *likely =
        kit_suggest(name, &grammar->longs->name, line->option_count + 2, sizeof(struct option));
    if (likely != NULL)
        return tool_complain("unknown option '%s'; did you mean --%s?", word, likely);
    return tool_complain("unknown option '%s'; %ssee --help", word, advice);
}

static void make_grammar(const struct tool_command_line *line, struct grammar *grammar)
{
    *grammar = (struct grammar){
        .longs = {{"help", no_argument, NULL, 'h'}, {"version", no_argument, NULL, CODE_VERSION}},
        .shorts = "-:h"};
    if (line->option_count > MAX_OPTIONS)
        abort();
    for (size_t i = 0; i < line->option_count; i++) {
        const struct tool_option *option = &line->options[i];
        const char *value = long_form(option) + long_form_bytes(option);
        const int need = *value == '\0'                ? no_argument
                         : value[*value == ' '] == '[' ? optional_argument
                                                       : required_argument;
        snprintf(grammar->names[i], NAME_BYTES, "%.*s", long_form_bytes(option) - 2, long_form(option) + 2);
        grammar->longs[i + 2] = (struct option){grammar->names[i], need, NULL, CODE_FIRST_OPTION + (int)i};
        if (option->spelling[1] != '-')
            sprintf(strchr(grammar->shorts, '\0'), "%c%s", option->spelling[1], need ? ":" : "");
    }
}

bool tool_parse_options(int argc, char **argv, struct tool_command_line *line, int *status)
{
    struct grammar grammar;

    make_grammar(line, &grammar);
    line->operands = argv + 1; /* over words that have been read */
    line->operand_count = 0;
    *status = EXIT_MISUSE;
    optind = 0;
    for (int code; (code = getopt_long(argc, argv, grammar.shorts, grammar.longs, NULL)) != -1;) {
        if (code == 'h' || code == CODE_VERSION) {
            if (code == 'h')
                print_help(line);
            else
                printf("%s %s\n", program_invocation_short_name, HCOMM_NIC_VERSION_STRING);
            *status = EXIT_SUCCESS;
            return false;
        }
        if (code == ':')
            return tool_complain("%s needs a value; see --help", argv[optind - 1]);
        if (code == '?')
            return refuse_unknown(line, &grammar, argv[optind - 1]);
        if (code == CODE_OPERAND)
            line->operands[line->operand_count++] = optarg;
        if (code == CODE_OPERAND && line->max_operands == TOOL_COMMAND)
            break;
        for (size_t i = 0; i < line->option_count; i++) {
            const struct tool_option *option = &line->options[i];
            if ((code == CODE_FIRST_OPTION + (int)i || code == option->spelling[1]) &&
                !store(option, optarg, line->context))
                return false;
        }
    }
    while (optind < argc)
        line->operands[line->operand_count++] = argv[optind++];
    line->operands[line->operand_count] = NULL;
    if (line->operand_count > line->max_operands)
        return tool_complain("unexpected argument '%s'; see --help", line->operands[line->max_operands]);
    *status = EXIT_SUCCESS;
    return true;
}
