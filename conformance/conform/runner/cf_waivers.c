/* SPDX-License-Identifier: Apache-2.0 */
/* The file of --expect: a rule and its reason on each line. */
#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "cf_runner.h"
#include "tool_text.h"

#define BLANKS " \t"
#define SEPARATORS BLANKS ":=#,;"
#define NO_BREAK_SPACE "\xc2\xa0"

enum {
    MAX_FILE_BYTES = 16 << 20
};

char *cf_read_file(const char *path, size_t *size)
{
    struct tool_text text = {0};
    FILE *file = fopen(path, "re");
    int error = file ? tool_text_read(file, MAX_FILE_BYTES, &text) : errno;

    if (file)
        fclose(file);
    *size = text.size;
    if (error == 0)
        return text.owned;
    free(text.owned);
    tool_complain("cannot read %s: %s", path,
                  error == EFBIG ? "it is larger than the limit of 16 MiB" : strerror(error));
    return NULL;
}

/* Past any of `marks`, and any no-break space, as text pasted from a page has. */
static const char *skip(const char *at, const char *marks)
{
    for (at += strspn(at, marks); strncmp(at, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)) == 0;
         at += strspn(at, marks))
        at += strlen(NO_BREAK_SPACE);
    return at;
}

static size_t word_length(const char *at)
{
    return strcspn(at, SEPARATORS NO_BREAK_SPACE);
}

/* The rule that the word at `at` names, or ABI_RULE_COUNT. */
static uint32_t rule_at(const char *at)
{
    size_t length = word_length(at);
    uint32_t rule = 0;

    while (rule < ABI_RULE_COUNT &&
           (strlen(abi_rules[rule].id) != length || strncasecmp(abi_rules[rule].id, at, length) != 0 ||
            !cf_is_reported((enum abi_rule_id)rule)))
        rule++;
    return rule;
}

/* Returns NULL, or what is wrong. */
static const char *take_line(struct cf_options *options, const char *line, struct cf_text *id)
{
    line = skip(line, BLANKS);
    if (line[0] == '\0' || line[0] == '#')
        return NULL;
    size_t length = word_length(line);
    uint32_t rule = rule_at(line);
    *id = cf_clean(line, length < 40 ? length : 40, false);
    if (rule == ABI_RULE_COUNT)
        return "is no rule; start each line with one that --list shows, and then give the reason";
    const char *reason = skip(line + length, SEPARATORS "-");
    if (skip(reason, SEPARATORS "\"'")[0] == '\0')
        return "has no reason; write it after the rule";
    if (rule_at(skip(line + length, BLANKS ",;")) != ABI_RULE_COUNT)
        return "is followed by another rule; give each its own line, and start the reason with another word";
    if (options->waivers[rule].text[0])
        return "is waived twice; keep one line";
    for (length = strlen(reason); strchr(BLANKS, reason[length - 1]);)
        length--;
    options->waivers[rule] = cf_clean(reason, length, false);
    return NULL;
}

bool cf_parse_waivers(struct cf_options *options, const char *bytes, size_t size)
{
    struct tool_text text = {bytes, size, NULL};
    const char *problem = tool_text_decode(&text);
    struct cf_text id = {""};
    uint32_t number = 0;

    if (problem)
        tool_complain("%s: %s", options->expect, problem);
    for (size_t at = 0, end; !problem && at < text.size; at = end + 1) {
        for (end = at; end < text.size && text.bytes[end] != '\n' && text.bytes[end] != '\r';)
            end++;
        struct cf_text line = cf_format("%.*s", (int)(end - at), text.bytes + at);
        end += end + 1 < text.size && text.bytes[end] == '\r' && text.bytes[end + 1] == '\n';
        number++;
        problem = memchr(text.bytes + at, '\0', end - at)
                      ? "is in a line that is not text; save the file as UTF-8"
                      : take_line(options, line.text, &id);
        if (problem)
            tool_complain("%s: line %u: '%s' %s", options->expect, number, id.text, problem);
        id.text[0] = '\0';
    }
    free(text.owned);
    return !problem;
}
