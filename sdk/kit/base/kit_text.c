/* SPDX-License-Identifier: Apache-2.0 */
#include "kit_text.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum {
    LONGEST_WORD = 64
};

size_t kit_printable_bytes(const char *text, size_t left)
{
    static const uint32_t least[] = {0, 0, 0xa0, 0x800, 0x10000};
    const uint8_t *at = (const uint8_t *)text;
    size_t length = at[0] >= 0xf0 ? 4 : at[0] >= 0xe0 ? 3 : 2;

    if (at[0] < 0x80)
        return at[0] >= ' ' && at[0] != 0x7f;
    if (at[0] < 0xc0 || at[0] > 0xf4 || length > left)
        return 0;
    uint32_t code = at[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3fU);
    }
    bool moves_text = code == 0x61c || code == 0x200e || code == 0x200f ||
                      (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x206f);
    bool no_character = (code >= 0xd800 && code <= 0xdfff) || (code & 0xfffe) == 0xfffe || code > 0x10ffff;
    return code < least[length] || moves_text || no_character ? 0 : length;
}

void kit_make_printable(char *text)
{
    while (*text != '\0') {
        size_t length = kit_printable_bytes(text, SIZE_MAX);
        if (length == 0)
            *text++ = '?';
        text += length;
    }
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Edit distance without regard to case; swapping two neighbours is one edit. */
static size_t distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            bool differ = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            cost[i][j] = smaller(smaller(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + differ);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = smaller(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[a_length][b_length];
}

const char *kit_suggest(const char *word, const char *const *names, size_t count, size_t stride)
{
    size_t length = strlen(word);
    size_t best_distance = length / 3 + 2;
    const char *best = NULL;
    for (size_t i = 0; length <= LONGEST_WORD && i < count; i++) {
        const char *name = *(const char *const *)(const void *)((const char *)names + i * stride);
        size_t name_length = strlen(name);
        if (name_length > LONGEST_WORD)
            continue;
        size_t edits = distance(word, length, name, name_length);
        bool abbreviation = length >= 4 && strncmp(word, name, length) == 0;
        if (abbreviation)
            edits = smaller(edits, 2);
        if (edits < best_distance && edits < length) {
            best_distance = edits;
            best = name;
        }
    }
    return best;
}
