/* SPDX-License-Identifier: Apache-2.0 */
#include <errno.h>

#include "test.h"
#include "tool_text.h"

#define BYTES(literal) literal, sizeof(literal) - 1

/* NULL for a refusal. */
static void expect_text(const char *bytes, size_t size, const char *wanted)
{
    struct tool_text text = {bytes, size, NULL};
    const char *problem = tool_text_decode(&text);

    if (wanted == NULL) {
        assert_non_null(problem);
    } else {
        assert_null(problem);
        assert_int_equal(text.size, strlen(wanted));
        assert_memory_equal(text.bytes, wanted, text.size);
    }
    free(text.owned);
}

TEST(every_saved_form_gives_the_same_text)
{
    static const char wanted[] = "a\xe4\xb8\xad\xf0\x9f\x98\x80";
    expect_text(BYTES(wanted), wanted);
    expect_text(BYTES("\xef\xbb\xbf\xef\xbb\xbf"
                      "a\xe4\xb8\xad\xf0\x9f\x98\x80"),
                wanted);
    expect_text(BYTES("\xff\xfe\x61\x00\x2d\x4e\x3d\xd8\x00\xde"), wanted);
    expect_text(BYTES("\xfe\xff\x00\x61\x4e\x2d\xd8\x3d\xde\x00"), wanted);
    expect_text(BYTES("\x00\x61\x4e\x2d\xd8\x3d\xde\x00"), wanted);
    expect_text(BYTES("\xff\xfe\x2d\x4e\x2d\x4e"),
                "\xe4\xb8\xad\xe4\xb8\xad"); /* the most that it can grow */
    expect_text(BYTES("\xff\xfe"), "");
}

TEST(damaged_utf16_is_refused)
{
    expect_text(BYTES("\xff\xfe\x61"), NULL);
    expect_text(BYTES("\xff\xfe\x3d\xd8\x61\x00"), NULL);
}

TEST(a_stream_is_read_up_to_its_limit_exactly)
{
    static char bytes[8 * BUFSIZ];
    static const size_t sizes[] = {1, BUFSIZ - 1, BUFSIZ, BUFSIZ + 1, (size_t)3 * BUFSIZ, sizeof bytes};
    uint64_t seed = 1;

    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)test_random(&seed);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        for (size_t limit = sizes[i] - 1; limit <= sizes[i] + 1; limit++) {
            FILE *file = fmemopen(bytes, sizes[i], "r");
            struct tool_text text;
            assert_int_equal(tool_text_read(file, limit, &text), limit < sizes[i] ? EFBIG : 0);
            assert_int_equal(text.size, sizes[i]);
            assert_memory_equal(text.bytes, bytes, text.size);
            assert_int_equal(text.bytes[text.size], 0);
            free(text.owned);
            fclose(file);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_saved_form_gives_the_same_text),
        cmocka_unit_test(damaged_utf16_is_refused),
        cmocka_unit_test(a_stream_is_read_up_to_its_limit_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
