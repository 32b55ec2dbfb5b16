/* SPDX-License-Identifier: Apache-2.0 */
/* Profiles, and what the kernel cannot judge of shared queues, UC, windows and timestamps. */
#include "verbs_rig.h"

#define PROFILE(name) "'devices': [{'name': 'a', 'kind': 'verbs', 'profile': '" name "'}]"

/* The size granted, or minus errno, which was EDOM before. */
static int ask_for_inline(uint32_t bytes, enum ibv_qp_type type)
{
    struct ibv_qp_init_attr attr = {
        .send_cq = a.cq, .recv_cq = a.cq, .cap = {1, 1, 1, 1, bytes}, .qp_type = type};

    errno = EDOM;
    struct ibv_qp *qp = ibv_create_qp(a.pd, &attr);
    if (qp == NULL)
        return -errno;
    assert_int_equal(ibv_destroy_qp(qp), 0);
    return (int)attr.cap.max_inline_data;
}

/* The error of making a shared receive queue, or else of resizing it. The device must have announced either.
 */
static int grow_shared_queue(void)
{
    struct ibv_device_attr device;

    assert_int_equal(ibv_query_device(a.pd->context, &device), 0);
    struct ibv_srq *srq = ibv_create_srq(a.pd, &(struct ibv_srq_init_attr){.attr = {1, 1, 0}});
    const int error =
        srq == NULL ? errno : ibv_modify_srq(srq, &(struct ibv_srq_attr){.max_wr = 2}, IBV_SRQ_MAX_WR);
    assert_int_equal(srq != NULL, device.max_srq > 0);
    assert_int_equal(error == 0, (device.device_cap_flags & IBV_DEVICE_SRQ_RESIZE) != 0);
    assert_true(srq == NULL || ibv_destroy_srq(srq) == 0);
    return error;
}

TEST(each_profile_has_its_limits)
{
    static const struct {
        const char *fabric;
        int most_inline, one_more, ud, uc, srq;
    } rows[] = {
        {PROFILE("mlx5"), 828, -EINVAL, 0, 0, EINVAL},
        {PROFILE("bnxt_re"), 96, -EDOM, 0, -EOPNOTSUPP, EINVAL},
        {PROFILE("hns"), 32, 32, -EOPNOTSUPP, -EOPNOTSUPP, EINVAL},
        {PROFILE("irdma"), 101, -EINVAL, 0, -EOPNOTSUPP, EOPNOTSUPP},
        {PROFILE("rxe"), 512, -EINVAL, 0, 0, 0},
    };

    for (size_t i = 0; i < sizeof(rows) / sizeof(rows[0]); i++) {
        use_fabric(rows[i].fabric);
        struct ibv_device **list = ibv_get_device_list(NULL);
        struct ibv_context *context = ibv_open_device(list[0]);
        a.pd = ibv_alloc_pd(context);
        a.cq = ibv_create_cq(context, 1, NULL, NULL, 0);
        assert_int_equal(ask_for_inline(rows[i].most_inline, IBV_QPT_RC), rows[i].most_inline);
        assert_int_equal(ask_for_inline(rows[i].most_inline + 1, IBV_QPT_RC), rows[i].one_more);
        assert_int_equal(ask_for_inline(0, IBV_QPT_UD), rows[i].ud);
        assert_int_equal(ask_for_inline(0, IBV_QPT_UC), rows[i].uc);
        assert_int_equal(grow_shared_queue(), rows[i].srq);
        assert_int_equal(ibv_destroy_cq(a.cq) | ibv_dealloc_pd(a.pd) | ibv_close_device(context), 0);
        ibv_free_device_list(list);
    }
}

/* Says whether the first of two datagrams, which alone has the label of the lossy path, arrived. */
static bool labelled_datagram_arrives(const char *fabric)
{
    open_pair(fabric, IBV_QPT_UD);
    connect_pair();
    for (uint32_t label = 9; label <= 10; label++) {
        struct ibv_send_wr wr = request(IBV_WR_SEND, label);
        a.attr.ah_attr.grh.flow_label = label;
        wr.wr = (__typeof__(wr.wr)){.ud = {ibv_create_ah(a.pd, &a.attr.ah_attr), b.qp->qp_num, QKEY}};
        assert_int_equal(post_receive(&b, 100), 0);
        assert_int_equal(run(wr), IBV_WC_SUCCESS);
        assert_int_equal(ibv_destroy_ah(wr.wr.ud.ah), 0);
    }
    return next(&b).byte_len == 40 + 9;
}

TEST(a_fixed_source_port_keeps_datagrams_on_one_path)
{
#define LOSSY_PATH ", 'faults': [{'kind': 'loss', 'flow_label': 9, 'probability': 1}]"
    assert_false(labelled_datagram_arrives(PROFILE("mlx5") LOSSY_PATH));
    assert_true(labelled_datagram_arrives(PROFILE("rxe") LOSSY_PATH));
}

TEST(what_is_absent_is_explained_once)
{
    start("");
    const size_t refusals = hcomm_mock_refusals();
    const size_t misuses = hcomm_mock_misuses();
    for (int i = 0; i < 2; i++) {
        assert_null(ibv_alloc_dm(a.context, &(struct ibv_alloc_dm_attr){.length = 8}));
        assert_int_equal(errno, EOPNOTSUPP);
    }
    assert_true(hcomm_mock_refusals() == refusals + 1 && hcomm_mock_misuses() == misuses);
}

TEST(long_sends_to_a_shared_queue_keep_apart)
{
    const uint32_t half = BYTES / 2;
    struct ibv_recv_wr *bad;

    open_pair("", IBV_QPT_RC);
    share_receives(&b);
    connect_pair();
    struct ibv_qp *senders[] = {a.qp, new_qp(&a, IBV_QPT_RC)};
    struct ibv_qp *second = new_qp(&b, IBV_QPT_RC);
    assert_int_equal(connect_qp(&a, senders[1], second->qp_num) | connect_qp(&b, second, senders[1]->qp_num),
                     0);
    for (int round = 0; round < 10; round++) {
        fill(a.memory, BYTES, round);
        for (uint32_t i = 0; i < 2; i++) {
            struct ibv_sge sge = {(uintptr_t)b.memory + i * half, half, b.mr->lkey};
            assert_int_equal(ibv_post_srq_recv(b.srq, &(struct ibv_recv_wr){i, NULL, &sge, 1}, &bad), 0);
        }
        for (uint32_t i = 0; i < 2; i++) {
            const struct ibv_send_wr wr = request(IBV_WR_SEND, half);
            a.sge.addr += i * half;
            assert_int_equal(post(senders[i], wr), 0);
        }
        for (int i = 0; i < 2; i++) {
            const struct ibv_wc wc = next(&b);
            assert_true(wc.status == IBV_WC_SUCCESS && next(&a).status == IBV_WC_SUCCESS);
            assert_memory_equal(b.memory + wc.wr_id * half, a.memory + (wc.qp_num == second->qp_num) * half,
                                half);
        }
    }
    assert_int_equal(ibv_destroy_qp(senders[1]) | ibv_destroy_qp(second), 0);
}

TEST(faults_strike_a_shared_queue)
{
    open_pair(PROFILE("mlx5") ", 'faults': [{'kind': 'queue_fatal', 'part': 'receive', 'nth': 1}, "
                              "{'kind': 'call', 'call': 'ibv_post_srq_recv', 'nth': 1}]",
              IBV_QPT_RC);
    share_receives(&a);
    connect_pair();
    assert_int_equal(post_receive(&a, 8), ENOMEM);
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 8)), IBV_WC_WR_FLUSH_ERR);
    assert_int_equal(next_event(&a), IBV_EVENT_SRQ_ERR);
    assert_int_equal(next_event(&a), IBV_EVENT_QP_LAST_WQE_REACHED);
}

TEST(uc_drops_a_message_that_loses_a_frame)
{
    open_pair("'faults': [{'kind': 'loss', 'nth': 2}]", IBV_QPT_UC);
    connect_pair();
    assert_int_equal(post_receive(&b, BYTES), 0);
    assert_int_equal(run(request(IBV_WR_SEND, BYTES)), IBV_WC_SUCCESS);
    assert_int_equal(run(request(IBV_WR_SEND, 5)), IBV_WC_SUCCESS);
    const struct ibv_wc wc = next(&b);
    assert_true(wc.status == IBV_WC_SUCCESS && wc.byte_len == 5 && wc.wr_id == BYTES);
}

TEST(a_window_ends_where_it_was_bound)
{
    start("");
    struct ibv_mr *mr = ibv_reg_mr(b.pd, b.memory, BYTES, ALL_ACCESS | IBV_ACCESS_MW_BIND);
    struct ibv_mw *mw = ibv_alloc_mw(b.pd, IBV_MW_TYPE_1);
    struct ibv_mw_bind bind = {0, IBV_SEND_SIGNALED, {mr, (uintptr_t)b.memory, 8, IBV_ACCESS_REMOTE_WRITE}};

    assert_int_equal(ibv_bind_mw(b.qp, mw, &bind), 0);
    assert_int_equal(next(&b).status, IBV_WC_SUCCESS);
    for (uint32_t bytes = 8; bytes <= 9; bytes++) {
        struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, bytes);
        wr.wr.rdma.rkey = mw->rkey;
        assert_int_equal(run(wr), bytes == 8 ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
    }
    connect_pair();
    assert_int_equal(hcomm_mock_inject("{\"kind\": \"completion\", \"status\": \"window_bind\", \"nth\": 1}"),
                     0);
    assert_int_equal(ibv_bind_mw(b.qp, mw, &bind), 0);
    assert_int_equal(next(&b).status, IBV_WC_MW_BIND_ERR);
    assert_int_equal(ibv_dealloc_mw(mw), 0);
    assert_int_equal(ibv_dereg_mr(mr), 0);
}

TEST(a_completion_names_the_window_that_its_send_invalidated)
{
    start("");
    struct ibv_mw *mw = ibv_alloc_mw(b.pd, IBV_MW_TYPE_2);
    struct ibv_send_wr wr = request(IBV_WR_SEND_WITH_INV, 8);

    wr.invalidate_rkey = mw->rkey;
    assert_int_equal(post_receive(&b, 8), 0);
    assert_int_equal(run(wr), IBV_WC_SUCCESS);
    const struct ibv_wc wc = next(&b);
    assert_true((wc.wc_flags & IBV_WC_WITH_INV) != 0 && wc.invalidated_rkey == mw->rkey);
    assert_int_equal(ibv_dealloc_mw(mw), 0);
}

static uint64_t device_clock(void)
{
    struct ibv_values_ex values = {.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};

    assert_int_equal(ibv_query_rt_values_ex(a.context, &values), 0);
    return (uint64_t)values.raw_clock.tv_nsec;
}

TEST(a_timestamp_is_of_the_completion_and_not_of_the_poll)
{
    start("");
    struct ibv_cq_ex *cq = ibv_create_cq_ex(
        a.context, &(struct ibv_cq_init_attr_ex){.cqe = 1, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP});
    struct end end = a;

    end.cq = ibv_cq_ex_to_cq(cq);
    end.qp = new_qp(&end, IBV_QPT_RC);
    assert_int_equal(step_to(&end, end.qp, IBV_QPS_INIT), 0);
    assert_int_equal(post_receive(&end, 8), 0);
    const uint64_t before = device_clock();
    assert_int_equal(step_to(&end, end.qp, IBV_QPS_ERR), 0);
    const uint64_t after = device_clock();
    assert_int_equal(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0}), 0);
    assert_in_range(ibv_wc_read_completion_ts(cq), before, after);
    ibv_end_poll(cq);
    assert_int_equal(ibv_destroy_qp(end.qp), 0);
    assert_int_equal(ibv_destroy_cq(end.cq), 0);
}

int run_feature_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(each_profile_has_its_limits, close_pair),
        cmocka_unit_test_teardown(a_fixed_source_port_keeps_datagrams_on_one_path, close_pair),
        cmocka_unit_test_teardown(what_is_absent_is_explained_once, close_pair),
        cmocka_unit_test_teardown(long_sends_to_a_shared_queue_keep_apart, close_pair),
        cmocka_unit_test_teardown(faults_strike_a_shared_queue, close_pair),
        cmocka_unit_test_teardown(uc_drops_a_message_that_loses_a_frame, close_pair),
        cmocka_unit_test_teardown(a_window_ends_where_it_was_bound, close_pair),
        cmocka_unit_test_teardown(a_completion_names_the_window_that_its_send_invalidated, close_pair),
        cmocka_unit_test_teardown(a_timestamp_is_of_the_completion_and_not_of_the_poll, close_pair),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
