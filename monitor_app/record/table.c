#include "table.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "mon_text.h"
#include "tool_text.h"

enum {
    MAX_TITLE_LINES = 20,
    LINE_SLACK_BYTES = 4, /* for a mark and a unit */
};

static enum read_status refuse_line(const struct line_reader *lines, const char *why, struct mon_error *err)
{
    mon_error_set(err, "line %llu: %s", (unsigned long long)lines->number, why);
    return READ_FAILED;
}

/* A byte, or in UTF-16 a unit. */
static inline int next_unit(const struct line_reader *lines)
{
    int first = getc_unlocked(lines->file);
    if (lines->utf16_mark == 0 || first == EOF)
        return first;
    int second = getc_unlocked(lines->file);
    return second == EOF ? EOF : lines->utf16_mark == 0xfe ? first << 8 | second : second << 8 | first;
}

/* Line by line, so that a file of any size streams, and its reader knows which part a row came from. */
static const char *decode_line(struct line_reader *lines, size_t length)
{
    struct tool_text line = {lines->text, length, NULL};
    const char *problem = tool_text_decode(&line);
    if (line.owned != NULL) {
        free(lines->text);
        lines->text = line.owned;
        lines->capacity = line.size + 1;
    }
    memmove(lines->text, line.bytes, line.size + 1);
    return problem;
}

static enum read_status read_line(struct line_reader *lines, struct mon_error *err)
{
    size_t length = 0;
    int c = next_unit(lines);
    if (lines->number++ == 0 && c >= 0xfe) { /* these bytes are never UTF-8 */
        if ((c ^ next_unit(lines)) != 1)
            return refuse_line(lines, "not text; save the file as UTF-8", err);
        lines->utf16_mark = (uint8_t)c;
        c = next_unit(lines);
    }
    if (c == '\n' && lines->after_return)
        c = next_unit(lines);
    for (;; c = next_unit(lines)) {
        if (length + LINE_SLACK_BYTES >= lines->capacity) {
            if (length > TABLE_MAX_LINE_BYTES)
                return refuse_line(lines, "longer than the limit of 16 MiB", err);
            lines->capacity = 2 * length + 256 < TABLE_MAX_LINE_BYTES
                                  ? 2 * length + 256
                                  : TABLE_MAX_LINE_BYTES + LINE_SLACK_BYTES + 1;
            lines->text = mon_realloc(lines->text, lines->capacity, 1);
        }
        if (c == EOF || c == '\n' || c == '\r')
            break;
        if (c == '\0')
            return refuse_line(lines, "holds a NUL byte; if the file is UTF-16, save it as UTF-8", err);
        if (lines->utf16_mark != 0 && length == 0)
            length = (size_t)(stpcpy(lines->text, "\xfe\xff") - lines->text);
        if (lines->utf16_mark != 0)
            lines->text[length++] = (char)(c >> 8);
        lines->text[length++] = (char)c;
    }
    lines->text[length] = '\0';
    lines->ended = c != EOF;
    lines->after_return = c == '\r';
    if (c == EOF && ferror(lines->file))
        return refuse_line(
            lines, errno == EBADMSG ? "a compressed part is damaged or cut short" : strerror(errno), err);
    const char *problem = lines->number == 1 || lines->utf16_mark != 0 ? decode_line(lines, length) : NULL;
    if (problem != NULL)
        return refuse_line(lines, problem, err);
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
