/* Takes every process number, so it needs a network namespace of its own. */
#include <sched.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "verbs_rig.h"

enum {
    PROCESSES = 1023
};

TEST(a_user_has_a_limit_of_processes)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    struct ibv_context *context;
    int holder = -1;

    assert_int_equal(unshare(CLONE_NEWNET), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){4096, 4096}), 0);
    for (int number = 1; number <= PROCESSES; number++) {
        struct sockaddr_un name = {.sun_family = AF_UNIX};
        const int length = sprintf(name.sun_path + 1, "hcomm-mock/2/%u/verbs/%d", geteuid(), number);
        holder = socket(AF_UNIX, SOCK_SEQPACKET, 0);
        assert_int_equal(bind(holder, (void *)&name, offsetof(struct sockaddr_un, sun_path) + 1 + length), 0);
    }
    assert_null(ibv_open_device(list[0]));
    assert_true(errno == EUSERS && hcomm_mock_refusals() == 1);
    close(holder);
    context = ibv_open_device(list[0]);
    assert_non_null(context);
    assert_int_equal(ibv_close_device(context), 0);
    ibv_free_device_list(list);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_user_has_a_limit_of_processes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
