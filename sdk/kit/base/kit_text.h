/* SPDX-License-Identifier: Apache-2.0 */
/* Text that someone else wrote: what of it is safe to show, and what it may have meant. */
#ifndef KIT_TEXT_H
#define KIT_TEXT_H

#include <stddef.h>

/*
 * The length of the UTF-8 character at `text`, of which `left` bytes may be read, or up to a NUL. It is 0 for
 * one that is malformed, is a control or no character, or would break or reorder a line.
 */
size_t kit_printable_bytes(const char *text, size_t left);

/* Replaces each byte of anything else with '?'. */
void kit_make_printable(char *text);

/* The name that `word` most likely misspells, or NULL. The names are `stride` bytes apart, as in a table. */
const char *kit_suggest(const char *word, const char *const *names, size_t count, size_t stride);

#endif
