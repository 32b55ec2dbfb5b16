/* CMocka, with the headers that it needs first, and what any test may want. */
#ifndef TESTS_TEST_H
#define TESTS_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* A failed assertion leaves by longjmp, which the static analyser cannot see. */
#ifdef __clang_analyzer__
#undef assert_non_null
#undef assert_true
#undef assert_int_equal
#undef fail
#define assert_non_null(pointer) ((pointer) != NULL ? (void)0 : abort())
#define assert_true(condition) ((condition) ? (void)0 : abort())
#define assert_int_equal(a, b) ((uintmax_t)(a) == (uintmax_t)(b) ? (void)0 : abort())
#define fail() abort()
#endif

#define TEST(name) static void name(void **state __attribute__((unused)))

/* Gives the place of the first match. */
#define assert_holds(text, wanted) assert_holds_at(text, wanted, __FILE__, __LINE__)

static inline const char *assert_holds_at(const char *text, const char *wanted, const char *file, int line)
{
    const char *found = strstr(text, wanted);
    if (found == NULL) {
        print_error("\"%s\" is not in:\n", wanted);
        fputs(text, stderr);
        _fail(file, line);
        abort();
    }
    return found;
}

static inline size_t count_matches(const char *text, const char *wanted)
{
    size_t count = 0;
    for (; (text = strstr(text, wanted)) != NULL; text++)
        count++;
    return count;
}

/* SplitMix64: a seeded generator for property tests. */
static inline uint64_t test_random(uint64_t *state)
{
    uint64_t z = (*state += 0x9e3779b97f4a7c15U);
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

#endif
