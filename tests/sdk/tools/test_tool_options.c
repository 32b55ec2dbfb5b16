/* SPDX-License-Identifier: Apache-2.0 */
#include "test.h"
#include "tool_options.h"

static struct given {
    bool quiet, lists;
    const char *file, *form, *only;
    uint32_t jobs, kind;
    uint64_t bytes;
} given;
static const char *const kinds[] = {"heap", "shared", NULL};
static const struct tool_option options[] = {
    {"-q, --quiet", "say less", .flag = &given.quiet},
    {"-f, --file PATH", "read this", .text = &given.file},
    {"--list[=FORM]", "list", .flag = &given.lists, .text = &given.form},
    {"--only RULE[,...]", "these", .text = &given.only},
    {"--quick", "hurry", .flag = &given.quiet},
    {"--jobs N", "at once", .u32 = &given.jobs, .min = 1, .max = 16},
    {"--size BYTES", "each", .u64 = &given.bytes, .max = UINT64_C(1) << 32, .in_bytes = true},
    {"--memory KIND", "which", .u32 = &given.kind, .choices = kinds},
};
static struct tool_command_line line;
static char said[2048];

/* Gives the status, or -1 when the program would go on. */
static int parse(size_t max_operands, const char *words)
{
    static char copy[256];
    static char *argv[16];
    FILE *const out = stdout, *const err = stderr;
    int argc = 0, status = 0;

    snprintf(copy, sizeof copy, "program%s%s", *words != '\0' ? " " : "", words);
    for (char *rest = copy; (argv[argc] = strsep(&rest, " ")) != NULL;)
        argc++;
    given = (struct given){0};
    line = (struct tool_command_line){"Usage\n", "The end.", TOOL_OPTIONS(options),
                                      .max_operands = max_operands};
    stdout = stderr = fmemopen(said, sizeof said, "w");
    const bool goes_on = tool_parse_options(argc, argv, &line, &status);
    fclose(stdout);
    stdout = out;
    stderr = err;
    return goes_on ? -1 : status;
}

TEST(values_and_operands_come_in_any_order)
{
    assert_int_equal(parse(3, "a -qf x --jobs=0x10 --list b --only R --size 4GiB --memory shared -- -c"), -1);
    assert_true(given.quiet && given.lists && given.form == NULL);
    assert_true(given.jobs == 16 && given.bytes == UINT64_C(1) << 32 && given.kind == 1);
    assert_string_equal(given.file, "x");
    assert_string_equal(given.only, "R");
    assert_int_equal(line.operand_count, 3);
    assert_string_equal(line.operands[1], "b");
    assert_string_equal(line.operands[2], "-c");
    assert_int_equal(parse(0, "--jobs 010 --list=short"), -1);
    assert_int_equal(given.jobs, 10);
    assert_string_equal(given.form, "short");
    assert_null(line.operands[0]);
}

TEST(a_command_keeps_its_own_options)
{
    assert_int_equal(parse(TOOL_COMMAND, "-f x ls -q --help -- z"), -1);
    assert_false(given.quiet);
    assert_int_equal(line.operand_count, 5);
    assert_string_equal(line.operands[3], "--");
    assert_null(line.operands[5]);
}

TEST(mistakes_are_named)
{
    static const char *const cases[][2] = {
        {"--jobs 0", "--jobs is '0': give a whole number from 1 to 16"},
        {"--jobs 17", "from 1 to 16"},
        {"--jobs 1K", "from 1 to 16"},
        {"--size -1", "--size is '-1'"},
        {"--size 5G", "to 4294967296"},
        {"--size 17179869184G", "to 4294967296"},
        {"--memory stack", "--memory is 'stack'"},
        {"--file", "--file needs a value"},
        {"--file=", "an empty one"},
        {"--quiet=1", "--quiet takes no value"},
        {"--memroy=heap", "did you mean --memory?"},
        {"--qui=1", "--qui is ambiguous; write one of --quiet --quick"},
        {"-xq", "unknown option -x;"},
        {"--\x1b[2J", "'--?[2J'"},
        {"a b", "unexpected argument 'b'"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_int_equal(parse(1, cases[i][0]), 2);
        assert_holds(said, cases[i][1]);
    }
}

TEST(the_help_has_every_row)
{
    assert_int_equal(parse(0, "-h"), 0);
    for (size_t i = 0; i < line.option_count; i++)
        assert_holds(assert_holds(said, options[i].spelling), options[i].help);
    assert_holds(assert_holds(said, "--version"), "The end.");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_and_operands_come_in_any_order),
        cmocka_unit_test(a_command_keeps_its_own_options),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(the_help_has_every_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
