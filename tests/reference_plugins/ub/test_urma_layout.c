/* Holds our URMA declarations to UMDK 26.06. With the vendor's headers, differences are only listed. */
#include "test.h"

#include <urma_api.h>

static int compare(const char *what, uint64_t found, uint64_t expected)
{
    if (found != expected)
        print_message("%s is %ju here and %ju in UMDK 26.06\n", what, (uintmax_t)found, (uintmax_t)expected);
    return found != expected;
}

#define VALUE(name, value) differences += compare(#name, name, value);
#define SIZE(type, bytes, alignment)                                   \
    differences += compare("the size of " #type, sizeof(type), bytes); \
    differences += compare("the alignment of " #type, _Alignof(type), alignment);
#define FIELD(type, field, offset, bytes)                                                     \
    differences += compare("the offset of " #type "." #field, offsetof(type, field), offset); \
    differences += compare("the size of " #type "." #field, sizeof(__typeof__(((type *)0)->field)), bytes);
#define BITS(type, field, low, width)                                                              \
    {                                                                                              \
        type flags = {.value = 0};                                                                 \
        flags.bs.field--;                                                                          \
        differences +=                                                                             \
            compare("the mask of " #type "." #field, flags.value, ((1U << (width)) - 1) << (low)); \
    }

static void layouts_match_the_baseline(void **state)
{
    (void)state;
    int differences = 0;
#include "urma_layout.inc"
#ifdef HCOMM_URMA_MOCK_MARKER
    assert_int_equal(differences, 0);
#else
    print_message("%d differences; the plugin follows the installed headers\n", differences);
#endif
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(layouts_match_the_baseline)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
