#include "table.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "mon_text.h"
#include "tool_text.h"

enum {
    MAX_TITLE_LINES = 20
};

static enum read_status refuse_line(const struct line_reader *lines, const char *why, struct mon_error *err)
{
    mon_error_set(err, "line %llu: %s", (unsigned long long)lines->number, why);
    return READ_FAILED;
}

static const char *reopen_decoded(struct line_reader *lines)
{
    struct tool_text text;
    int cause = tool_text_read(lines->file, TABLE_MAX_UTF16_BYTES, &text);
    const char *problem = cause == 0       ? tool_text_decode(&text)
                          : cause == EFBIG ? "UTF-16 past the limit of 256 MiB; save it as UTF-8"
                                           : strerror(cause);
    lines->decoded = text.owned;
    if (problem == NULL) {
        fclose(lines->file);
        lines->file = mon_allocated(fmemopen((char *)text.bytes, text.size, "r"));
    }
    return problem;
}

static enum read_status read_line(struct line_reader *lines, struct mon_error *err)
{
    size_t length = 0;
    int c = getc_unlocked(lines->file);
    if (lines->number++ == 0 && c >= 0xfe) { /* UTF-16's mark, whose bytes are never UTF-8 */
        ungetc(c, lines->file);
        const char *problem = reopen_decoded(lines);
        if (problem != NULL)
            return refuse_line(lines, problem, err);
        c = getc_unlocked(lines->file);
    }
    if (c == '\n' && lines->after_return)
        c = getc_unlocked(lines->file);
    for (;; c = getc_unlocked(lines->file)) {
        if (length + 1 >= lines->capacity) {
            if (length > TABLE_MAX_LINE_BYTES)
                return refuse_line(lines, "longer than the limit of 16 MiB", err);
            lines->capacity =
                2 * length + 256 < TABLE_MAX_LINE_BYTES ? 2 * length + 256 : TABLE_MAX_LINE_BYTES + 2;
            lines->text = mon_realloc(lines->text, lines->capacity, 1);
        }
        if (c == EOF || c == '\n' || c == '\r')
            break;
        if (c == '\0')
            return refuse_line(lines, "holds a NUL byte; if the file is UTF-16, save it as UTF-8", err);
        lines->text[length++] = (char)c;
    }
    lines->text[length] = '\0';
    lines->ended = c != EOF;
    lines->after_return = c == '\r';
    if (c == EOF && ferror(lines->file))
        return refuse_line(
            lines, errno == EBADMSG ? "a compressed part is damaged or cut short" : strerror(errno), err);
    struct tool_text line = {lines->text, length, NULL};
    if (lines->number == 1 && tool_text_decode(&line) == NULL)
        memmove(lines->text, line.bytes, line.size + 1);
    free(line.owned);
    return c == EOF && length == 0 ? READ_END : READ_ROW;
}

enum read_status line_next(struct line_reader *lines, struct mon_error *err)
{
    enum read_status status;
    do {
        status = read_line(lines, err);
    } while (status == READ_ROW && lines->text[strspn(lines->text, " \t,;\"\x1a")] == '\0');
    return status;
}

void line_close(struct line_reader *lines)
{
    if (lines->file != NULL)
        fclose(lines->file);
    free(lines->decoded);
    free(lines->text);
    *lines = (struct line_reader){0};
}

/* Cuts one cell off *rest, without its quotes and outer spaces. *rest is NULL after the last. */
static const char *next_cell(char **rest, char separator)
{
    char *start = *rest;
    while (*start == ' ')
        start++;
    char *from = start;
    char *to = start;
    if (*from == '"') {
        for (from++; *from != '\0' && (*from != '"' || *++from == '"'); from++)
            *to++ = *from;
    }
    while (*from != '\0' && *from != separator)
        *to++ = *from++;
    *rest = *from != '\0' ? from + 1 : NULL;
    while (to > start && to[-1] == ' ')
        to--;
    *to = '\0';
    return start;
}

static size_t split(char *line, char separator, const char **cells)
{
    size_t count = 0;
    while (line != NULL && count <= TABLE_MAX_COLUMNS)
        cells[count++] = next_cell(&line, separator);
    return count;
}

/* Returns how many of the wanted names the line holds. *twice is one that it repeats. */
static size_t match_header(struct table *table, const char **twice)
{
    const char *cells[TABLE_MAX_COLUMNS + 1];
    char *line = table->lines.text;
    table->separator = strchr(line, '\t') != NULL ? '\t' : strchr(line, ';') != NULL ? ';' : ',';
    table->header_width = split(line + (line[0] == '#'), table->separator, cells);
    size_t found = 0;
    for (size_t i = 0; i < table->name_count; i++) {
        table->columns[i] = SIZE_MAX;
        for (size_t column = 0; column < table->header_width; column++) {
            if (strcasecmp(cells[column], table->names[i]) != 0)
                continue;
            if (table->columns[i] != SIZE_MAX)
                *twice = table->names[i];
            table->columns[i] = column;
            found++;
        }
    }
    return found;
}

static enum read_status find_header(struct table *table, struct mon_error *err)
{
    enum read_status status = READ_ROW;
    const char *twice = NULL;
    size_t found = 0;
    size_t tried = 0;
    while (found < 2 && tried <= MAX_TITLE_LINES && (status = line_next(&table->lines, err)) == READ_ROW) {
        found = match_header(table, &twice);
        tried++;
    }
    if (status == READ_FAILED || tried == 0)
        return status;
    if (table->header_width > TABLE_MAX_COLUMNS)
        return refuse_line(&table->lines, "more columns than the limit of 256", err);
    for (size_t i = 0; i < table->required_count; i++) {
        if (found < 2 || table->columns[i] == SIZE_MAX) {
            mon_error_set(err, "expected a tab-separated header line with a column \"%s\"%s", table->names[i],
                          found < 2 ? ", after at most 20 title lines" : "");
            return READ_FAILED;
        }
    }
    if (twice != NULL)
        mon_error_set(err, "the header has the column \"%s\" twice; remove one", twice);
    return twice == NULL ? READ_ROW : READ_FAILED;
}

/* Returns the first required name that the row is too short for, or NULL. */
static const char *pick_cells(struct table *table, const char *const *cells, size_t count)
{
    for (size_t i = 0; i < table->name_count; i++) {
        table->cells[i] = table->columns[i] < count ? cells[table->columns[i]] : "";
        if (i < table->required_count && table->columns[i] >= count)
            return table->names[i];
    }
    return NULL;
}

enum read_status table_next(struct table *table, struct mon_error *err)
{
    enum read_status status = table->separator == '\0' ? find_header(table, err) : READ_ROW;
    while (status == READ_ROW && (status = line_next(&table->lines, err)) == READ_ROW) {
        const char *cells[TABLE_MAX_COLUMNS + 1];
        bool marked = table->lines.text[0] == '#';
        size_t count = split(table->lines.text, table->separator, cells);
        /* A whole row that starts so is no comment: a spreadsheet's errors do. */
        if (marked && count != table->header_width)
            continue;
        if (!table->lines.ended && count < table->header_width) {
            mon_log_warning("%s: line %llu, the last, is cut short and is left out", table->path,
                            (unsigned long long)table->lines.number);
            return READ_END;
        }
        for (size_t extra = table->header_width; extra < count; extra++) {
            if (cells[extra][0] != '\0')
                return refuse_line(&table->lines, "more cells than the header has columns", err);
        }
        const char *absent = pick_cells(table, cells, count);
        if (absent != NULL) {
            mon_error_set(err, "line %llu: the row ends before its \"%s\"",
                          (unsigned long long)table->lines.number, absent);
            return READ_FAILED;
        }
        /* Files that were joined repeat their header. */
        if (table->columns[0] >= count || strcasecmp(cells[table->columns[0]], table->names[0]) != 0)
            break;
    }
    return status;
}

bool table_refuse(const struct table *table, size_t cell, const char *expected, struct mon_error *err)
{
    return mon_fail(err, "line %llu: %s is \"%.80s\"; expected %s", (unsigned long long)table->lines.number,
                    table->names[cell], table->cells[cell], expected);
}

bool table_u64(const struct table *table, size_t cell, uint64_t max, uint64_t *value, struct mon_error *err)
{
    if (mon_parse_u64(table->cells[cell], max, value))
        return true;
    double number;
    if (table_double(table, cell, &number, err) && number >= 0 && number <= fmin((double)max, 0x1p53) &&
        number == floor(number)) {
        *value = (uint64_t)number;
        return true;
    }
    char expected[64];
    snprintf(expected, sizeof(expected), "a whole number from 0 to %llu", (unsigned long long)max);
    return table_refuse(table, cell, expected, err);
}

bool table_double(const struct table *table, size_t cell, double *value, struct mon_error *err)
{
    static const char *const unknown[] = {"", "NA", "N/A", "#N/A", "null", "None", "-"};
    const char *text = table->cells[cell];
    char *end;
    *value = strtod(text, &end);
    if (end != text && *end == '\0')
        return true;
    *value = NAN;
    for (size_t i = 0; i < MON_COUNT(unknown); i++) {
        if (strcasecmp(text, unknown[i]) == 0)
            return true;
    }
    return table_refuse(table, cell,
                        strchr(text, ',') != NULL
                            ? "a number with no comma: save it with a decimal point and no grouping"
                            : "a plain number with a decimal point, or nan",
                        err);
}
