#include "mon_text.h"

#include <string.h>

bool mon_copy_text(char *to, size_t size, const char *from)
{
    size_t length = strnlen(from, size - 1);
    memcpy(to, from, length);
    to[length] = '\0';
    return from[length] == '\0';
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
