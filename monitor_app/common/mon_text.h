/* Small text helpers. */
#ifndef MON_TEXT_H
#define MON_TEXT_H

#include "kit_text.h"
#include "mon_base.h"

/* Copies as much as fits, always with a NUL. Returns whether all of it did. */
bool mon_copy_text(char *to, size_t size, const char *from);

/* Decimal digits only, at most `max`. */
bool mon_parse_u64(const char *text, uint64_t max, uint64_t *value);

#endif
