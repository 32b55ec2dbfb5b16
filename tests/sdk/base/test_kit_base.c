/* SPDX-License-Identifier: Apache-2.0 */
#include "kit_hash.h"
#include "kit_text.h"
#include "test.h"

TEST(hashes_give_the_published_values)
{
    uint64_t seed = 0;
    assert_int_equal(kit_random(&seed), 0xe220a8397b1dcdafU);
    assert_int_equal(kit_random(&seed), 0x6e789e6aa1b965f4U);
    assert_int_equal(kit_scatter(0), 0xe220a8397b1dcdafU);
    assert_int_equal(kit_fnv32(KIT_FNV32_START, (const uint8_t *)"foobar", 6), 0xbf9cf968U);
    assert_int_equal(kit_fnv64_text(KIT_FNV64_START, "foobar"), 0x85944171f73967e8U);
}

TEST(only_printable_characters_stay)
{
    static const char *const cases[][2] = {
        {"leaf \xc3\xa9 \xe4\xb8\xad \xf0\x9f\x98\x80", "leaf \xc3\xa9 \xe4\xb8\xad \xf0\x9f\x98\x80"},
        {"a\n\x1b[2J\x7f\xc2\x9b", "a??[2J???"},
        {"\xe2\x80\xaetor\xe2\x80\xac", "???tor???"}, /* U+202E, U+202C */
        {"\xe2\x81\xa6|\xe2\x81\xa9|\xe2\x80\xa8", "???|???|???"},
        {"\xc0\xaf|\xed\xa0\x80|\xf4\x90\x80\x80|\xe4\xb8", "??|???|????|??"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char *text = strdup(cases[i][0]);
        kit_make_printable(text);
        assert_string_equal(text, cases[i][1]);
        free(text);
    }
    assert_int_equal(kit_printable_bytes("\xc3\xa9", 1), 0);
}

TEST(a_near_name_is_suggested_and_a_far_one_is_not)
{
    static const struct {
        const char *name;
        double other;
    } rows[] = {{"times", 0}, {"interval_ms", 0}, {"devices", 0}};
    assert_string_equal(kit_suggest("tiems", &rows->name, 3, sizeof *rows), "times");
    assert_string_equal(kit_suggest("DEVICES", &rows->name, 3, sizeof *rows), "devices");
    assert_string_equal(kit_suggest("inte", &rows->name, 3, sizeof *rows), "interval_ms");
    assert_null(kit_suggest("colour", &rows->name, 3, sizeof *rows));
    assert_null(kit_suggest("", &rows->name, 3, sizeof *rows));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hashes_give_the_published_values),
        cmocka_unit_test(only_printable_characters_stay),
        cmocka_unit_test(a_near_name_is_suggested_and_a_far_one_is_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
