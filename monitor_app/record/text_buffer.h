/* Text that grows. Numbers are formatted by hand, since a turn holds up to a million of them. */
#ifndef MONITOR_TEXT_BUFFER_H
#define MONITOR_TEXT_BUFFER_H

#include "mon_base.h"

/* Start it as {0}. The bytes end with no NUL. */
struct text_buffer {
    char *bytes;
    size_t size;
    size_t capacity;
};

void text_add_bytes(struct text_buffer *text, const char *bytes, size_t size);

/* Each adds a field, then @end unless that is '\0'. */
void text_add(struct text_buffer *text, const char *field, char end);
void text_add_u64(struct text_buffer *text, uint64_t value, char end);
/* With 3 or 6 @decimals; "nan" for a value that is not finite or has over 12 digits before the point. */
void text_add_fixed(struct text_buffer *text, double value, unsigned decimals, char end);

/* Inserts spaces at @start, so that what was added from there on is at least @width long. */
void text_align_right(struct text_buffer *text, size_t start, size_t width);

void text_free(struct text_buffer *text);

#endif
