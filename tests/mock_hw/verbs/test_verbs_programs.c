/* SPDX-License-Identifier: Apache-2.0 */
/* What correct programs do, and the mock must not get in the way of. */
#include "child.h"
#include "verbs_rig.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>

enum {
    MANY = 10000,
    NOBODY = 65534,
};

static void in_child(void (*body)(void))
{
    const pid_t child = child_fork();

    if (child == 0) {
        body();
        _exit(0);
    }
    assert_int_equal(child_wait_for(child, DEADLINE_MS / 1000), 0);
}

static void *write_and_wait_for_ever(void *unused)
{
    for (;;) {
        static struct ibv_wc wc;
        static struct ibv_cq *cq;
        static void *context;
        ibv_req_notify_cq(a.cq, 0);
        post(a.qp, request(IBV_WR_RDMA_WRITE, 8));
        if (ibv_get_cq_event(a.channel, &cq, &context) == 0)
            ibv_ack_cq_events(cq, 1);
        while (ibv_poll_cq(a.cq, 1, &wc) > 0)
            continue;
    }
    return unused;
}

static void cancel_threads(void)
{
    for (int round = 0; round < 30; round++) {
        pthread_t thread;
        start("");
        assert_int_equal(pthread_create(&thread, NULL, write_and_wait_for_ever, NULL), 0);
        usleep(100 * round);
        pthread_cancel(thread);
        pthread_join(thread, NULL);
        close_pair(NULL);
    }
}

TEST(a_completion_thread_can_be_cancelled)
{
    in_child(cancel_threads);
}

static atomic_bool has_returned;

static void ignore(int signal_number)
{
    (void)signal_number;
}

static void *wait_for_an_event(void *error)
{
    struct ibv_cq *cq;
    void *context;

    *(int *)error = ibv_get_cq_event(a.channel, &cq, &context) == 0 ? 0 : errno;
    if (*(int *)error == 0)
        ibv_ack_cq_events(cq, 1);
    has_returned = true;
    return NULL;
}

static int wait_through_signals(int flags, int signals)
{
    pthread_t thread;
    int error;

    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore, .sa_flags = flags}, NULL);
    start("");
    has_returned = false;
    assert_int_equal(ibv_req_notify_cq(a.cq, 0), 0);
    assert_int_equal(pthread_create(&thread, NULL, wait_for_an_event, &error), 0);
    for (int i = 0; i < signals && !has_returned; i++, usleep(1000))
        pthread_kill(thread, SIGUSR1);
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 8)), IBV_WC_SUCCESS);
    pthread_join(thread, NULL);
    return error;
}

TEST(a_signal_ends_a_wait_only_without_sa_restart)
{
    assert_int_equal(wait_through_signals(SA_RESTART, 30), 0);
    assert_int_equal(wait_through_signals(0, DEADLINE_MS), EINTR);
}

static void use_up_descriptors(rlim_t hard_limit)
{
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){128, hard_limit}), 0);
    while (open("/dev/null", O_RDONLY) >= 0)
        continue;
}

static void write_at_the_hard_limit(void)
{
    start("");
    use_up_descriptors(128);
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 8)), IBV_WC_SUCCESS);
}

/* No spare is below this limit. */
static void write_beyond_the_spares(rlim_t hard_limit, enum ibv_wc_status status)
{
    int fd;

    while ((fd = open("/dev/null", O_RDONLY)) >= 0 && fd < 128)
        continue;
    start("");
    use_up_descriptors(hard_limit);
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 8)), status);
}

static void write_at_the_soft_limit(void)
{
    struct rlimit limit;

    write_beyond_the_spares(256, IBV_WC_SUCCESS);
    assert_true(getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur == 128);
}

static void write_with_no_way_out(void)
{
    const size_t refusals = hcomm_mock_refusals();

    write_beyond_the_spares(128, IBV_WC_LOC_QP_OP_ERR);
    assert_int_equal(hcomm_mock_refusals(), refusals + 1);
}

TEST(a_shortage_of_descriptors_hangs_nothing)
{
    in_child(write_at_the_hard_limit);
    in_child(write_at_the_soft_limit);
    in_child(write_with_no_way_out);
}

static void write_as_nobody(void)
{
    start("");
    assert_int_equal(setuid(NOBODY), 0);
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 8)), IBV_WC_SUCCESS);
}

TEST(a_program_may_give_up_root)
{
    if (geteuid() != 0)
        skip();
    in_child(write_as_nobody);
}

static void open_again(void)
{
    open_end(&a, 0, IBV_QPT_RC);
    open_end(&b, 0, IBV_QPT_RC);
    connect_pair();
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 8)), IBV_WC_SUCCESS);
}

TEST(a_child_opens_the_device_again)
{
    start("");
    for (int round = 0; round < 3; round++) {
        in_child(open_again);
        assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 8)), IBV_WC_SUCCESS);
    }
}

TEST(seven_retries_end_where_the_specification_is_followed)
{
    open_pair("'devices': [{'name': 'a', 'kind': 'verbs', 'follows': 'specification'}], "
              "'faults': [{'kind': 'dead_peer', 'nth': 1}]",
              IBV_QPT_RC);
    a.attr.retry_cnt = 7;
    connect_pair();
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 8)), IBV_WC_RETRY_EXC_ERR);
}

/* With a walk over the others in any of these calls, this takes minutes. */
TEST(many_queue_pairs_are_flushed_and_destroyed)
{
    static struct ibv_qp *qps[MANY];

    start("'devices': [{'name': 'a', 'kind': 'verbs', 'latency_us': 10000000}]");
    struct ibv_qp *own = a.qp;
    const size_t refusals = hcomm_mock_refusals();
    assert_int_equal(ibv_resize_cq(a.cq, MANY * DEPTH / 2), 0);
    for (int i = 0; i < MANY; i++) {
        a.qp = qps[i] = new_qp(&a, IBV_QPT_RC);
        assert_int_equal(connect_qp(&a, a.qp, b.qp->qp_num), 0);
        assert_int_equal(post(a.qp, request(IBV_WR_RDMA_WRITE, 8)), 0);
        for (int j = 0; j < DEPTH; j++)
            assert_int_equal(post_receive(&a, 8), 0);
    }
    a.qp = own;
    for (int i = 0; i < MANY; i++)
        assert_int_equal(step_to(&a, qps[i], IBV_QPS_ERR), 0);
    assert_int_equal(hcomm_mock_refusals(), refusals + 1);
    assert_int_equal(next_event(&a), IBV_EVENT_CQ_ERR);
    assert_int_equal(poll(&(struct pollfd){.fd = a.context->async_fd, .events = POLLIN}, 1, 0), 0);
    for (int i = 0; i < MANY; i++)
        assert_int_equal(ibv_destroy_qp(qps[i]), 0);
}

int run_program_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_completion_thread_can_be_cancelled),
        cmocka_unit_test(a_shortage_of_descriptors_hangs_nothing),
        cmocka_unit_test(a_program_may_give_up_root),
        cmocka_unit_test_teardown(a_signal_ends_a_wait_only_without_sa_restart, close_pair),
        cmocka_unit_test_teardown(a_child_opens_the_device_again, close_pair),
        cmocka_unit_test_teardown(seven_retries_end_where_the_specification_is_followed, close_pair),
        cmocka_unit_test_teardown(many_queue_pairs_are_flushed_and_destroyed, close_pair),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
