/* SPDX-License-Identifier: Apache-2.0 */
#include "tool_text.h"

#include <errno.h>
#include <iconv.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

int tool_text_read(FILE *file, size_t max_bytes, struct tool_text *text)
{
    struct stat status;

    *text = (struct tool_text){0};
    /* A file that says it is too large is not read at all. A pipe is read up to the limit. */
    if (fileno(file) >= 0 && fstat(fileno(file), &status) == 0 && (uint64_t)status.st_size > max_bytes)
        return EFBIG;
    for (size_t room = 0; text->size == room && room <= max_bytes;) {
        room = 2 * room + BUFSIZ <= max_bytes ? 2 * room + BUFSIZ : max_bytes + 1;
        char *grown = realloc(text->owned, room + 1);
        if (grown == NULL)
            return ENOMEM;
        text->bytes = text->owned = grown;
        text->size += fread(grown + text->size, 1, room - text->size, file);
        grown[text->size] = '\0';
    }
    return ferror(file) ? errno : text->size > max_bytes ? EFBIG : 0;
}

static const char *from_utf16(struct tool_text *text, const char *encoding)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return "this host cannot convert UTF-16; save the file as UTF-8";
    size_t left = text->size, room = left / 2 * 3;
    char *from = (char *)text->bytes, *utf8 = calloc(room + 1, 1), *to = utf8;
    const bool whole = utf8 != NULL && iconv(converter, &from, &left, &to, &room) != (size_t)-1;
    iconv_close(converter);
    if (utf8 == NULL)
        return "out of memory";
    free(text->owned);
    *text = (struct tool_text){utf8, (size_t)(to - utf8), utf8};
    return whole ? NULL : "the file is UTF-16 that is damaged or cut short; save it as UTF-8";
}

const char *tool_text_decode(struct tool_text *text)
{
    const uint8_t *start = (const uint8_t *)text->bytes;
    const char *problem = NULL;

    /* PowerShell's redirection and Notepad's "Unicode" write UTF-16. It starts with its mark, or ASCII. */
    if (text->size >= 2 && ((start[0] >= 0xfe && (start[0] ^ start[1]) == 1) || !start[0] != !start[1]))
        problem = from_utf16(text, start[0] == 0xfe || start[0] == 0 ? "UTF-16BE" : "UTF-16LE");
    for (; text->size >= 3 && memcmp(text->bytes, "\xef\xbb\xbf", 3) == 0; text->size -= 3)
        text->bytes += 3;
    return problem;
}
