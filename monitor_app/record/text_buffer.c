#include "text_buffer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static char *extend(struct text_buffer *text, size_t size)
{
    if (text->bytes == NULL || text->size + size > text->capacity) {
        text->capacity = (text->size + size) * 3 / 2 + 256;
        text->bytes = mon_realloc(text->bytes, text->capacity, 1);
    }
    text->size += size;
    return text->bytes + text->size - size;
}

void text_add_bytes(struct text_buffer *text, const char *bytes, size_t size)
{
    if (size > 0)
        memcpy(extend(text, size), bytes, size);
}

void text_add(struct text_buffer *text, const char *field, char end)
{
    text_add_bytes(text, field, strlen(field));
    if (end != '\0')
        *extend(text, 1) = end;
}

static void add_digits(struct text_buffer *text, uint64_t value, unsigned decimals, char end)
{
    char digits[32];
    char *at = digits + sizeof(digits);
    if (end != '\0')
        *--at = end;
    for (unsigned place = 0; value > 0 || place <= decimals; place++) {
        if (place == decimals && place > 0)
            *--at = '.';
        *--at = (char)('0' + value % 10);
        value /= 10;
    }
    text_add_bytes(text, at, (size_t)(digits + sizeof(digits) - at));
}

void text_add_u64(struct text_buffer *text, uint64_t value, char end)
{
    add_digits(text, value, 0, end);
}

void text_add_fixed(struct text_buffer *text, double value, unsigned decimals, char end)
{
    if (!(fabs(value) < 1e12)) {
        text_add(text, "nan", end);
        return;
    }
    uint64_t scaled = (uint64_t)llround(fabs(value) * (decimals == 3 ? 1e3 : 1e6));
    if (value < 0 && scaled > 0)
        *extend(text, 1) = '-';
    add_digits(text, scaled, decimals, end);
}

void text_align_right(struct text_buffer *text, size_t start, size_t width)
{
    size_t length = text->size - start;
    if (length >= width)
        return;
    extend(text, width - length);
    memmove(text->bytes + start + width - length, text->bytes + start, length);
    memset(text->bytes + start, ' ', width - length);
}

void text_free(struct text_buffer *text)
{
    free(text->bytes);
    *text = (struct text_buffer){0};
}
