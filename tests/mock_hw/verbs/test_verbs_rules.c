/* The mock libibverbs refuses what the specification does. test_verbs_agreement.c has Soft-RoCE's ways. */
#include "verbs_rig.h"

#define BY_THE_BOOK "'devices': [{'name': 'x', 'kind': 'verbs', 'follows': 'specification'}]"

TEST(states_are_taken_in_order_with_their_attributes)
{
    open_pair(BY_THE_BOOK, IBV_QPT_RC);
    assert_int_equal(post_receive(&a, 1), EINVAL);
    assert_int_equal(step_to(&a, a.qp, IBV_QPS_RTR), EINVAL);
    a.attr.qp_state = IBV_QPS_INIT;
    assert_int_equal(ibv_modify_qp(a.qp, &a.attr, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX), EINVAL);
    assert_int_equal(
        ibv_modify_qp(a.qp, &a.attr,
                      IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS | IBV_QP_QKEY),
        EINVAL);
    assert_int_equal(step_to(&a, a.qp, IBV_QPS_INIT), 0);
    assert_int_equal(post_receive(&a, 1), 0);
    a.attr.ah_attr.is_global = 0;
    assert_int_equal(step_to(&a, a.qp, IBV_QPS_RTR), EINVAL);
    a.attr.ah_attr.is_global = 1;
    a.attr.ah_attr.grh.sgid_index = GID_IPV6;
    assert_int_equal(step_to(&a, a.qp, IBV_QPS_RTR), EINVAL);
    a.attr.ah_attr.grh.sgid_index = GID_IPV4;
    assert_int_equal(step_to(&a, a.qp, IBV_QPS_RTR), 0);
    assert_int_equal(post(a.qp, request(IBV_WR_RDMA_WRITE, 1)), EINVAL);
    a.attr.retry_cnt = 8;
    assert_int_equal(step_to(&a, a.qp, IBV_QPS_RTS), EINVAL);
    assert_int_equal(state_of(a.qp), IBV_QPS_RTR);
}

static void expect_error(struct ibv_send_wr wr, enum ibv_wc_status status)
{
    static const uint8_t zeros[BYTES];

    wr.send_flags = 0;
    assert_int_equal(run(wr), status);
    assert_int_equal(state_of(a.qp), IBV_QPS_ERR);
    assert_true(memcmp(b.memory, zeros, BYTES) == 0);
    connect_pair();
}

TEST(keys_bounds_and_rights_are_checked)
{
    struct ibv_send_wr wr;
    struct ibv_mr *mr;
    struct ibv_pd *pd;

    start(BY_THE_BOOK);
    wr = request(IBV_WR_RDMA_WRITE, 8);
    wr.wr.rdma.rkey = b.mr->lkey;
    expect_error(wr, IBV_WC_REM_ACCESS_ERR);
    assert_int_equal(next_event(&b), IBV_EVENT_QP_ACCESS_ERR);
    wr = request(IBV_WR_RDMA_WRITE, BYTES);
    wr.wr.rdma.remote_addr++;
    expect_error(wr, IBV_WC_REM_ACCESS_ERR);
    wr.wr.rdma.remote_addr -= 2;
    expect_error(wr, IBV_WC_REM_ACCESS_ERR);
    wr = request(IBV_WR_RDMA_WRITE, 8);
    a.sge.lkey = a.mr->rkey;
    expect_error(wr, IBV_WC_LOC_PROT_ERR);
    expect_error(request(IBV_WR_RDMA_WRITE, BYTES + 1), IBV_WC_LOC_PROT_ERR);

    mr = ibv_reg_mr(b.pd, b.memory, BYTES, IBV_ACCESS_REMOTE_READ);
    wr = request(IBV_WR_RDMA_WRITE, 8);
    wr.wr.rdma.rkey = mr->rkey;
    expect_error(wr, IBV_WC_REM_ACCESS_ERR);
    wr.opcode = IBV_WR_RDMA_READ;
    assert_int_equal(run(wr), IBV_WC_SUCCESS);
    assert_int_equal(ibv_dereg_mr(mr), 0);
    expect_error(wr, IBV_WC_REM_ACCESS_ERR);

    mr = ibv_reg_mr(a.pd, a.memory, BYTES, 0);
    wr = request(IBV_WR_RDMA_READ, 8);
    a.sge.lkey = mr->lkey;
    expect_error(wr, IBV_WC_LOC_PROT_ERR);
    assert_int_equal(ibv_dereg_mr(mr), 0);

    pd = ibv_alloc_pd(b.context);
    mr = ibv_reg_mr(pd, b.memory, BYTES, ALL_ACCESS);
    wr = request(IBV_WR_RDMA_WRITE, 100);
    wr.wr.rdma.rkey = mr->rkey;
    b.attr.qp_access_flags = IBV_ACCESS_REMOTE_READ;
    expect_error(wr, IBV_WC_REM_ACCESS_ERR);
    expect_error(request(IBV_WR_RDMA_WRITE, 100), IBV_WC_REM_INV_REQ_ERR);
    assert_int_equal(ibv_dereg_mr(mr), 0);
    assert_int_equal(ibv_dealloc_pd(pd), 0);
}

TEST(registration_checks_the_memory)
{
    start(BY_THE_BOOK);
    assert_null(ibv_reg_mr(a.pd, a.memory, 8, IBV_ACCESS_REMOTE_WRITE));
    assert_int_equal(errno, EINVAL);
    assert_null(ibv_reg_mr(a.pd, (void *)4096, 8, 0));
    assert_int_equal(errno, EFAULT);
    /* Only the last byte is on a read-only page. */
    assert_int_equal(mprotect(a.memory + BYTES / 2, BYTES / 2, PROT_READ), 0);
    assert_null(ibv_reg_mr(a.pd, a.memory + 3, BYTES / 2 - 2, IBV_ACCESS_LOCAL_WRITE));
    assert_int_equal(errno, EFAULT);
    assert_int_equal(ibv_dereg_mr(ibv_reg_mr(a.pd, a.memory + 3, BYTES / 2 - 3, IBV_ACCESS_LOCAL_WRITE)), 0);
}

TEST(memory_that_was_protected_still_moves)
{
    struct ibv_send_wr add;

    start("");
    assert_int_equal(mprotect(b.memory, BYTES, PROT_NONE), 0);
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, BYTES)), IBV_WC_SUCCESS);
    memset(a.memory, 0, BYTES);
    assert_int_equal(run(request(IBV_WR_RDMA_READ, BYTES)), IBV_WC_SUCCESS);
    add = request(IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
    add.wr.atomic.compare_add = 5;
    assert_int_equal(run(add), IBV_WC_SUCCESS);
    assert_int_equal(mprotect(b.memory, BYTES, PROT_READ | PROT_WRITE), 0);
    *(uint64_t *)b.memory -= 5;
    assert_memory_equal(a.memory, b.memory, BYTES);
    fill(b.memory, BYTES, 1);
    assert_memory_equal(a.memory, b.memory, BYTES);
}

TEST(memory_that_has_gone_fails_the_transfer)
{
    static const enum ibv_wr_opcode opcodes[] = {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_SEND,
                                                 IBV_WR_ATOMIC_FETCH_AND_ADD};
    const int empty_file = memfd_create("empty", 0);

    for (int local = 0; local < 2; local++) {
        start("");
        /* Pages past a file's end are as gone as unmapped ones, and nothing else can take their address. */
        assert_true(mmap(local ? a.memory : b.memory, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                         empty_file, 0) != MAP_FAILED);
        /* Several times, since some reads are carried out late. */
        for (size_t i = 0; i < 24; i++) {
            const enum ibv_wr_opcode opcode = opcodes[i % 4];
            connect_pair();
            assert_int_equal(post_receive(&b, 8), 0);
            assert_int_equal(run(request(opcode, 8)), local                   ? IBV_WC_LOC_PROT_ERR
                                                      : opcode == IBV_WR_SEND ? IBV_WC_REM_OP_ERR
                                                                              : IBV_WC_REM_ACCESS_ERR);
        }
    }
    close(empty_file);
}

TEST(an_error_flushes_both_queues)
{
    struct ibv_send_wr good, bad, after;
    struct ibv_wc first, second;

    start(BY_THE_BOOK);
    good = bad = after = request(IBV_WR_RDMA_WRITE, 8);
    bad.wr.rdma.rkey++;
    after.wr.rdma.remote_addr += 8;
    good.next = &bad;
    bad.next = &after;
    assert_int_equal(post_receive(&a, 5), 0);
    assert_int_equal(run(good), IBV_WC_SUCCESS);
    assert_int_equal(next(&a).status, IBV_WC_REM_ACCESS_ERR);
    first = next(&a);
    second = next(&a);
    assert_true(first.status == IBV_WC_WR_FLUSH_ERR && second.status == IBV_WC_WR_FLUSH_ERR);
    assert_int_equal(first.wr_id + second.wr_id, 5);
    assert_int_equal(run(after), IBV_WC_WR_FLUSH_ERR);
    assert_int_equal(((uint64_t *)b.memory)[1], 0);
    assert_int_equal(state_of(b.qp), IBV_QPS_ERR);
}

TEST(slots_are_freed_only_by_polling)
{
    struct ibv_send_wr wr;

    start(BY_THE_BOOK);
    wr = request(IBV_WR_RDMA_WRITE, 1);
    for (int i = 0; i < DEPTH; i++) {
        wr.send_flags = i == DEPTH - 1 ? IBV_SEND_SIGNALED : 0;
        assert_int_equal(ibv_req_notify_cq(a.cq, 0), 0);
        assert_int_equal(post(a.qp, wr), 0);
        assert_int_equal(post_receive(&b, 1), 0);
    }
    await_readable(a.channel->fd);
    assert_int_equal(post(a.qp, wr), ENOMEM);
    assert_int_equal(post_receive(&b, 1), ENOMEM);
    next(&a);
    wr = request(IBV_WR_RDMA_WRITE, INLINE_BYTES + 1);
    wr.send_flags |= IBV_SEND_INLINE;
    assert_int_equal(post(a.qp, wr), EINVAL);
    a.sge.length--;
    assert_int_equal(run(wr), IBV_WC_SUCCESS);
    wr.num_sge = 3;
    assert_int_equal(post(a.qp, wr), EINVAL);
}

TEST(a_completion_queue_overflows)
{
    struct ibv_wc wc;

    start(BY_THE_BOOK);
    assert_int_equal(ibv_resize_cq(a.cq, 1), 0);
    assert_int_equal(post(a.qp, request(IBV_WR_RDMA_WRITE, 1)) | post(a.qp, request(IBV_WR_RDMA_WRITE, 1)),
                     0);
    assert_int_equal(next_event(&a), IBV_EVENT_CQ_ERR);
    next(&a);
    assert_true(ibv_poll_cq(a.cq, 1, &wc) < 0);
}

TEST(a_send_needs_a_receive_that_fits)
{
    open_pair(BY_THE_BOOK, IBV_QPT_RC);
    a.attr.rnr_retry = 2;
    connect_pair();
    a.attr.rnr_retry = 7;
    expect_error(request(IBV_WR_SEND, 8), IBV_WC_RNR_RETRY_EXC_ERR);
    assert_int_equal(post(a.qp, request(IBV_WR_SEND, 8)), 0);
    usleep(20000);
    assert_int_equal(post_receive(&b, 8), 0);
    assert_int_equal(next(&a).status, IBV_WC_SUCCESS);
    assert_int_equal(next(&b).status, IBV_WC_SUCCESS);
    assert_int_equal(post_receive(&b, 7), 0);
    assert_int_equal(run(request(IBV_WR_SEND, 8)), IBV_WC_REM_INV_REQ_ERR);
    assert_int_equal(next(&b).status, IBV_WC_LOC_LEN_ERR);
}

TEST(ends_that_disagree_do_not_hear_each_other)
{
    open_pair(BY_THE_BOOK, IBV_QPT_RC);
    b.attr.rq_psn++;
    connect_pair();
    b.attr.rq_psn--;
    b.attr.ah_attr.grh.sgid_index = GID_IPV4 - 1;
    expect_error(request(IBV_WR_RDMA_WRITE, 8), IBV_WC_RETRY_EXC_ERR);
    expect_error(request(IBV_WR_RDMA_WRITE, 8), IBV_WC_RETRY_EXC_ERR);
}

TEST(objects_in_use_stay)
{
    const size_t refusals = hcomm_mock_refusals();
    struct ibv_pd *pd;

    start(BY_THE_BOOK);
    assert_int_equal(hcomm_mock_refusals(), refusals);
    assert_int_equal(ibv_destroy_cq(a.cq), EBUSY);
    assert_int_equal(ibv_destroy_comp_channel(a.channel), EBUSY);
    assert_int_equal(ibv_dealloc_pd(a.pd), EBUSY);
    assert_int_equal(ibv_close_device(a.context), -1);
    pd = ibv_alloc_pd(a.context);
    assert_int_equal(ibv_dealloc_pd(pd), 0);
    assert_int_equal(ibv_dealloc_pd(pd), EINVAL);
    assert_int_equal(hcomm_mock_refusals(), refusals + 5);
}

TEST(what_soft_roce_lets_pass_is_reported)
{
    const size_t refusals = hcomm_mock_refusals();

    open_pair("", IBV_QPT_RC);
    a.attr.retry_cnt = 8;
    a.attr.ah_attr.sl = 16;
    connect_pair();
    assert_int_equal(hcomm_mock_refusals(), refusals + 2);
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 8)), IBV_WC_SUCCESS);
}

TEST(a_process_has_a_limit_of_queues)
{
    static struct ibv_qp *qps[16384];
    struct ibv_qp_init_attr attr;
    int made = 0;

    start(BY_THE_BOOK);
    attr = (struct ibv_qp_init_attr){.send_cq = a.cq, .recv_cq = a.cq, .qp_type = IBV_QPT_UD};
    while (made < 16384 && (qps[made] = ibv_create_qp(a.pd, &attr)) != NULL)
        made++;
    assert_true(made == 16384 - 2 && errno == ENOMEM);
    while (made > 0)
        assert_int_equal(ibv_destroy_qp(qps[--made]), 0);
}

TEST(a_process_has_a_limit_of_regions)
{
    static struct ibv_mr *mrs[262144];
    int made = 0;

    start(BY_THE_BOOK);
    while (made < 262144 && (mrs[made] = ibv_reg_mr(a.pd, a.memory, 1, 0)) != NULL)
        made++;
    assert_true(made == 262144 - 2 && errno == ENOMEM);
    while (made > 0)
        assert_int_equal(ibv_dereg_mr(mrs[--made]), 0);
}

int run_rule_tests(void)
{
    const struct CMUnitTest rules[] = {
        cmocka_unit_test_teardown(states_are_taken_in_order_with_their_attributes, close_pair),
        cmocka_unit_test_teardown(keys_bounds_and_rights_are_checked, close_pair),
        cmocka_unit_test_teardown(registration_checks_the_memory, close_pair),
        cmocka_unit_test_teardown(memory_that_was_protected_still_moves, close_pair),
        cmocka_unit_test_teardown(memory_that_has_gone_fails_the_transfer, close_pair),
        cmocka_unit_test_teardown(an_error_flushes_both_queues, close_pair),
        cmocka_unit_test_teardown(slots_are_freed_only_by_polling, close_pair),
        cmocka_unit_test_teardown(a_completion_queue_overflows, close_pair),
        cmocka_unit_test_teardown(a_send_needs_a_receive_that_fits, close_pair),
        cmocka_unit_test_teardown(ends_that_disagree_do_not_hear_each_other, close_pair),
        cmocka_unit_test_teardown(objects_in_use_stay, close_pair),
        cmocka_unit_test_teardown(what_soft_roce_lets_pass_is_reported, close_pair),
        cmocka_unit_test_teardown(a_process_has_a_limit_of_queues, close_pair),
        cmocka_unit_test_teardown(a_process_has_a_limit_of_regions, close_pair),
    };
    return cmocka_run_group_tests(rules, NULL, NULL);
}
