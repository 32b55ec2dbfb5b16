/* Each test works in a folder of its own, which is its working directory. */
#ifndef TESTS_SCRATCH_H
#define TESTS_SCRATCH_H

#include "test.h"

int scratch_enter(void **state);
int scratch_leave(void **state);
#define SCRATCH_TEST(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

/* Makes the folders on the way. */
void scratch_write(const char *path, const char *text);
/* Free the result. */
char *scratch_read(const char *path);
bool scratch_has(const char *path);
size_t count_matches(const char *text, const char *wanted);

#define assert_holds(text, wanted)                                \
    do {                                                          \
        if (strstr(text, wanted) == NULL)                         \
            fail_msg("\"%s\" is not in:\n%.4000s", wanted, text); \
    } while (0)

#endif
