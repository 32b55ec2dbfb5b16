/* SPDX-License-Identifier: Apache-2.0 */
/* From the bytes that an editor saved to UTF-8. */
#ifndef TOOL_TEXT_H
#define TOOL_TEXT_H

#include <stdio.h>

struct tool_text {
    const char *bytes;
    size_t size;
    char *owned; /* or NULL; free it, also after a failure */
};

/* Reads the rest of `file`, and puts a NUL after it. Returns 0 or an errno: EFBIG past `max_bytes`. */
int tool_text_read(FILE *file, size_t max_bytes, struct tool_text *text);

/* Converts UTF-16, and drops byte order marks. Returns NULL, or what is wrong. */
const char *tool_text_decode(struct tool_text *text);

#endif
