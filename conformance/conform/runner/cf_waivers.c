/* SPDX-License-Identifier: Apache-2.0 */
/* The file of --expect: a rule and its reason on each line. */
#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "cf_runner.h"
#include "tool_text.h"

#define BLANKS " \t\xc2\xa0"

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

/* Returns NULL, or what is wrong. */
static const char *take_line(struct cf_options *options, char *line, struct cf_text *id)
{
    size_t length = strlen(line);
    uint32_t rule = 0;

    while (length > 0 && strchr(" \t", line[length - 1]))
        line[--length] = '\0';
    line += strspn(line, BLANKS);
    if (line[0] == '\0' || line[0] == '#')
        return NULL;
    length = strcspn(line, BLANKS ":=#,");
    *id = cf_clean(line, length < 40 ? length : 40, false);
    while (rule < ABI_RULE_COUNT &&
           (strcasecmp(abi_rules[rule].id, id->text) != 0 || !cf_is_reported((enum abi_rule_id)rule)))
        rule++;
    if (rule == ABI_RULE_COUNT)
        return "is no rule; start each line with one that --list shows, and then give the reason";
    if (line[length] == ',' &&
        strspn(line + length, ", ") == strcspn(line + length, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") &&
        line[length + strcspn(line + length, "-0123456789")] == '-')
        return "is followed by another rule; give each its own line";
    const char *reason = line + length + strspn(line + length, " \t:=#,-");
    if (reason[0] == '\0')
        return "has no reason; write it after the rule";
    if (options->waivers[rule].text[0])
        return "is waived twice; keep one line";
    options->waivers[rule] = cf_clean(reason, strlen(reason), false);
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
