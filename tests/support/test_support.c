/* SPDX-License-Identifier: Apache-2.0 */
#include <signal.h>
#include <unistd.h>

#include "child.h"
#include "scratch.h"

TEST(a_program_gives_its_status_and_output)
{
    assert_int_equal(child_run(ARGUMENTS("sh", "-c", "echo a; echo b >&2; exit 3"), "log", "log"), 3);
    assert_int_equal(child_run(ARGUMENTS("./absent"), NULL, "log"), 127);
    assert_int_equal(child_run(ARGUMENTS("sh", "-c", "kill $$"), NULL, NULL), -SIGTERM);
    char *log = scratch_read("log");
    assert_holds(log, "a\nb\n./absent: No such file");
    free(log);
}

TEST(a_child_that_goes_wrong_never_succeeds)
{
    pid_t child = child_fork();
    if (child == 0) {
        child_redirect("log", "log");
        fail();
    }
    assert_int_equal(child_wait(child), -SIGABRT);
    if ((child = child_fork()) == 0)
        _exit(pause());
    assert_int_equal(child_wait_for(child, 0), CHILD_HUNG);
}

TEST(a_folder_goes_with_its_owner_alone)
{
    const pid_t owner = child_fork();
    if (owner == 0) {
        scratch_write("name", scratch_folder());
        assert_int_equal(chdir(scratch_folder()), 0);
        scratch_write("a/b/c", "");
        const pid_t other = child_fork();
        if (other == 0)
            exit(0);
        exit(child_wait(other) != 0 || !scratch_has("a/b/c"));
    }
    assert_int_equal(child_wait(owner), 0);
    char *name = scratch_read("name");
    assert_true(name[0] == '/' && !scratch_has(name));
    free(name);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_program_gives_its_status_and_output),
        SCRATCH_TEST(a_child_that_goes_wrong_never_succeeds),
        SCRATCH_TEST(a_folder_goes_with_its_owner_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
