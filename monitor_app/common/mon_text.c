#include "mon_text.h"

#include <ctype.h>
#include <string.h>

enum {
    LONGEST_WORD = 64
};

bool mon_copy_text(char *to, size_t size, const char *from)
{
    size_t length = strnlen(from, size - 1);
    memcpy(to, from, length);
    to[length] = '\0';
    return from[length] == '\0';
}

/* The length of the printable UTF-8 character at `text`, or 0. */
static size_t printable_length(const unsigned char *text)
{
    static const uint32_t least[] = {0, 0, 0xa0, 0x800, 0x10000};
    if (text[0] < 0x80)
        return text[0] >= 0x20 && text[0] != 0x7f;
    if (text[0] < 0xc2 || text[0] > 0xf4)
        return 0;
    size_t length = text[0] < 0xe0 ? 2 : (text[0] < 0xf0 ? 3 : 4);
    uint32_t code = text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= least[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

void mon_make_printable(char *text)
{
    while (*text != '\0') {
        size_t length = printable_length((const unsigned char *)text);
        if (length == 0)
            *text++ = '?';
        text += length;
    }
}

bool mon_parse_u64(const char *text, uint64_t max, uint64_t *value)
{
    uint64_t sum = 0;
    if (*text == '\0')
        return false;
    for (; *text != '\0'; text++) {
        if (*text < '0' || *text > '9')
            return false;
        if (__builtin_mul_overflow(sum, 10U, &sum) || __builtin_add_overflow(sum, *text - '0', &sum))
            return false;
    }
    if (sum > max)
        return false;
    *value = sum;
    return true;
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

const char *mon_suggest(const char *word, const char *const *names, size_t count)
{
    size_t length = strlen(word);
    size_t best_distance = length / 3 + 2;
    const char *best = NULL;
    for (size_t i = 0; length <= LONGEST_WORD && i < count; i++) {
        size_t name_length = strlen(names[i]);
        if (name_length > LONGEST_WORD)
            continue;
        size_t edits = distance(word, length, names[i], name_length);
        bool abbreviation = length >= 4 && strncmp(word, names[i], length) == 0;
        if (abbreviation)
            edits = smaller(edits, 2);
        if (edits < best_distance && edits < length) {
            best_distance = edits;
            best = names[i];
        }
    }
    return best;
}
