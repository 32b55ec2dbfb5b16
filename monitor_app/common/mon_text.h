/* Small text helpers. */
#ifndef MON_TEXT_H
#define MON_TEXT_H

#include "mon_base.h"

/* Copies as much as fits, always with a NUL. Returns whether all of it did. */
bool mon_copy_text(char *to, size_t size, const char *from);

/* Replaces control characters (C0, DEL, C1) and bytes that are not UTF-8 with '?', in place. */
void mon_make_printable(char *text);

/* Decimal digits only, at most `max`. */
bool mon_parse_u64(const char *text, uint64_t max, uint64_t *value);

/* The entry of `names` that `word` is most likely a misspelling of, or NULL. */
const char *mon_suggest(const char *word, const char *const *names, size_t count);

#endif
