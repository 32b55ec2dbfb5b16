/* Lines, and tables read by header name, as we write them or as an editor or spreadsheet saves them. */
#ifndef MONITOR_TABLE_H
#define MONITOR_TABLE_H

#include <stdio.h>

#include "mon_base.h"

enum {
    TABLE_MAX_LINE_BYTES = 16 << 20,
    TABLE_MAX_COLUMNS = 256,
    TABLE_MAX_WANTED = 16,
};

enum read_status {
    READ_ROW,
    READ_END,
    READ_FAILED,
};

/* Set `file` and zero the rest. */
struct line_reader {
    FILE *file;
    char *text;
    size_t capacity;
    uint64_t number;
    bool ended; /* by a line break; the last line of a file that is being written may not be */
    bool after_return;
    uint8_t utf16_mark; /* its first byte, or 0 */
};

/* Skips blank lines and a byte order mark. Takes UTF-16, LF, CRLF and CR. */
enum read_status line_next(struct line_reader *lines, struct mon_error *err);

/* Closes the file too. */
void line_close(struct line_reader *lines);

struct table {
    struct line_reader lines;
    const char *path; /* for warnings */
    const char *const *names;
    size_t name_count;
    size_t required_count; /* the first names; the cells of the others may be absent, and are then "" */
    char separator;
    size_t header_width;
    size_t columns[TABLE_MAX_WANTED];
    const char *cells[TABLE_MAX_WANTED]; /* of the current row, in the order of `names` */
};

/* Set the file, its path and the names first. Finds the header when first called. An empty file has no rows.
 */
enum read_status table_next(struct table *table, struct mon_error *err);

/* Errors name the line and the column. */
bool table_u64(const struct table *table, size_t cell, uint64_t max, uint64_t *value, struct mon_error *err);
/* An empty cell, "nan" and "NA" are NaN. */
bool table_double(const struct table *table, size_t cell, double *value, struct mon_error *err);
bool table_refuse(const struct table *table, size_t cell, const char *expected, struct mon_error *err);

#endif
