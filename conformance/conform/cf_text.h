/* Bounded text, passed by value, and the cleaning of text that a plugin or a peer wrote. */
#ifndef CF_TEXT_H
#define CF_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kit_base.h"

#define CF_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))
#define CF_COUNT(array) ((uint32_t)(sizeof(array) / sizeof((array)[0])))

struct cf_text {
    char text[1024];
};

struct cf_text cf_format(const char *format, ...) CF_PRINTF(1);

/* Adds to `text`, after `separator` if it is not empty. */
void cf_append(struct cf_text *text, const char *separator, const char *format, ...) CF_PRINTF(3);

/* Valid, printable UTF-8 from at most `size` bytes. Anything else becomes \xNN, or stays a line break if
 * `lines` is set. Cleaning twice changes nothing. */
struct cf_text cf_clean(const char *bytes, size_t size, bool lines);

/* Such as "TIMEOUT (9)". */
struct cf_text cf_result_text(int32_t result);

/* For the end of a wrapper's LD_PRELOAD, so that it keeps what the user or the mock has there. */
const char *cf_other_preloads(void);

/* A whole decimal or 0x number of at most `max`. */
bool cf_parse_number(const char *text, uint64_t max, uint64_t *value);

#endif
