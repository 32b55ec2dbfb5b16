/* The fabric file's devices and faults, as a verbs program meets them. */
#include "verbs_rig.h"

TEST(gid_tables_shift_and_may_be_ipv6_only)
{
    struct ibv_gid_entry entries[8];

    open_pair("'devices': [{'name': 'x', 'kind': 'verbs', 'addresses': ['fd00::1'], 'index_shift': 3}]",
              IBV_QPT_RC);
    assert_int_equal(ibv_query_gid_table(a.context, entries, 8, 0), 4);
    assert_true(entries[3].gid_index == 6 && entries[3].gid_type == IBV_GID_TYPE_ROCE_V2 &&
                entries[3].gid.raw[0] == 0xfd);
    assert_int_equal(ibv_query_gid_ex(a.context, 1, GID_IPV4, entries, 0), ENODATA);
    a.attr.ah_attr.grh.dgid = entries[3].gid;
    assert_int_equal(connect_qp(&a, a.qp, b.qp->qp_num), ENODATA);
    a.attr.ah_attr.grh.sgid_index = 6;
    b.attr = a.attr;
    connect_pair();
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 8)), IBV_WC_SUCCESS);
}

TEST(unequal_mtus_fail_the_first_long_message)
{
    open_pair("'devices': [{'name': 'x', 'kind': 'verbs'},"
              "{'name': 'y', 'kind': 'verbs', 'mtu': 1024, 'follows': 'specification'}]",
              IBV_QPT_RC);
    a.attr.path_mtu = b.attr.path_mtu = IBV_MTU_4096;
    assert_int_equal(connect_qp(&b, b.qp, a.qp->qp_num), EINVAL);
    b.attr.path_mtu = IBV_MTU_1024;
    connect_pair();
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 1024)), IBV_WC_SUCCESS);
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 1025)), IBV_WC_RETRY_EXC_ERR);
    b.attr.path_mtu = IBV_MTU_512;
    connect_pair();
    assert_int_equal(run(request(IBV_WR_RDMA_READ, 513)), IBV_WC_REM_INV_REQ_ERR);
}

TEST(a_packet_too_long_for_its_own_port_is_lost)
{
    open_pair("'devices': [{'name': 'x', 'kind': 'verbs', 'mtu': 512}, {'name': 'y', 'kind': 'verbs'}]",
              IBV_QPT_RC);
    connect_pair();
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 512)), IBV_WC_SUCCESS);
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 513)), IBV_WC_RETRY_EXC_ERR);
}

TEST(transfers_have_a_limit)
{
    start("'devices': [{'name': 'x', 'kind': 'verbs', 'max_transfer_bytes': 100}]");
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 100)), IBV_WC_SUCCESS);
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 101)), IBV_WC_LOC_LEN_ERR);
}

TEST(an_injected_fault_counts_from_the_call)
{
    start("'seed': 3");
    const size_t strikes = hcomm_mock_strikes();
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 8)), IBV_WC_SUCCESS);
    assert_int_equal(hcomm_mock_inject("{\"kind\": \"completion\"}"), EINVAL);
    assert_int_equal(
        hcomm_mock_inject("{\"kind\": \"completion\", \"status\": \"remote_access\", \"nth\": 2}"), 0);
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 8)), IBV_WC_SUCCESS);
    assert_int_equal(hcomm_mock_strikes(), strikes);
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 8)), IBV_WC_REM_ACCESS_ERR);
    assert_int_equal(hcomm_mock_strikes(), strikes + 1);
}

TEST(a_legal_refusal_is_no_misuse)
{
    start("'faults': [{'kind': 'memlock', 'bytes': 786432}]");
    const size_t misuses = hcomm_mock_misuses(), refusals = hcomm_mock_refusals();
    struct ibv_mr *mr = ibv_reg_mr(a.pd, a.memory, BYTES, 0);
    assert_null(ibv_reg_mr(a.pd, a.memory, BYTES, 0));
    assert_true(hcomm_mock_misuses() == misuses && hcomm_mock_refusals() == refusals + 1);
    assert_null(ibv_reg_mr(a.pd, a.memory, 8, IBV_ACCESS_REMOTE_WRITE));
    assert_int_equal(hcomm_mock_misuses(), misuses + 1);
    assert_int_equal(ibv_dereg_mr(mr), 0);
}

TEST(the_memlock_limit_counts_pages)
{
    struct ibv_mr *mr;

    start("'faults': [{'kind': 'memlock', 'bytes': 786432}]");
    mr = ibv_reg_mr(a.pd, a.memory + 1, BYTES - 2, 0);
    assert_non_null(mr);
    assert_null(ibv_reg_mr(a.pd, a.memory, 1, 0));
    assert_int_equal(errno, ENOMEM);
    assert_int_equal(ibv_dereg_mr(mr), 0);
    assert_int_equal(ibv_dereg_mr(ibv_reg_mr(a.pd, a.memory, 1, 0)), 0);
}

TEST(the_nth_call_fails)
{
    start("'faults': [{'kind': 'call', 'call': 'ibv_post_send', 'nth': 2, 'count': 2, 'errno': 'EIO'}]");
    for (int call = 1; call <= 4; call++)
        assert_int_equal(post(a.qp, request(IBV_WR_RDMA_WRITE, 1)), call == 2 || call == 3 ? EIO : 0);
}

static uint64_t failure_pattern(int seed)
{
    struct ibv_device_attr attr;
    uint64_t pattern = 0;
    char fabric[200];

    snprintf(fabric, sizeof(fabric),
             "'seed': %d, 'faults': [{'kind': 'call', 'call': 'ibv_query_device', 'probability': 0.3}]",
             seed);
    start(fabric);
    for (int i = 0; i < 24; i++)
        pattern = pattern << 1 | (ibv_query_device(a.context, &attr) != 0);
    return pattern;
}

TEST(a_seed_repeats_its_faults)
{
    const uint64_t pattern = failure_pattern(7);
    assert_int_equal(failure_pattern(7), pattern);
    assert_int_not_equal(failure_pattern(8), pattern);
}

TEST(the_nth_request_completes_in_error)
{
    start("'faults': [{'kind': 'completion', 'nth': 2, 'status': 'remote_operation'}]");
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 1)), IBV_WC_SUCCESS);
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 1)), IBV_WC_REM_OP_ERR);
}

TEST(loss_is_retried_up_to_the_count)
{
    start("'faults': [{'kind': 'loss', 'nth': 1, 'count': 2}, {'kind': 'loss', 'nth': 4, 'count': 3}]");
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 1)), IBV_WC_SUCCESS);
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 1)), IBV_WC_RETRY_EXC_ERR);
}

TEST(loss_can_pick_a_flow)
{
    start("'faults': [{'kind': 'loss', 'flow_label': 9, 'probability': 1}]");
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 1)), IBV_WC_SUCCESS);
    a.attr.ah_attr.grh.flow_label = 9;
    connect_pair();
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 1)), IBV_WC_RETRY_EXC_ERR);
}

TEST(a_port_flap_is_announced_and_survived)
{
    open_pair("'faults': [{'kind': 'port_flap', 'nth': 1, 'down_ms': 20}]", IBV_QPT_RC);
    a.attr.retry_cnt = 7;
    connect_pair();
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 1)), IBV_WC_SUCCESS);
    assert_int_equal(next_event(&a), IBV_EVENT_PORT_ERR);
    assert_int_equal(next_event(&a), IBV_EVENT_PORT_ACTIVE);
}

TEST(a_long_flap_outlasts_the_retries)
{
    struct ibv_port_attr port;

    start("'faults': [{'kind': 'port_flap', 'at_ms': 0, 'down_ms': 1000000}]");
    AWAIT(ibv_query_port(a.context, 1, &port) == 0 && port.state == IBV_PORT_DOWN);
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 1)), IBV_WC_RETRY_EXC_ERR);
}

TEST(a_dead_peer_ends_one_connection)
{
    start("'faults': [{'kind': 'dead_peer', 'nth': 2}]");
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 1)), IBV_WC_SUCCESS);
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 1)), IBV_WC_RETRY_EXC_ERR);
    connect_pair();
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 1)), IBV_WC_SUCCESS);
}

TEST(a_fatal_error_stops_the_device_until_it_is_opened_again)
{
    struct ibv_wc wc;

    start("'faults': [{'kind': 'device_fatal', 'nth': 1}]");
    assert_int_equal(post(a.qp, request(IBV_WR_RDMA_WRITE, 8)), 0);
    assert_true(next_event(&a) == IBV_EVENT_DEVICE_FATAL && next_event(&b) == IBV_EVENT_DEVICE_FATAL);
    usleep(20000);
    assert_int_equal(ibv_poll_cq(a.cq, 1, &wc), 0);
    assert_int_equal(step_to(&a, a.qp, IBV_QPS_ERR), 0);
    assert_int_equal(next(&a).status, IBV_WC_WR_FLUSH_ERR);
    close_pair(NULL);
    open_end(&a, 0, IBV_QPT_RC);
    open_end(&b, 0, IBV_QPT_RC);
    connect_pair();
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 8)), IBV_WC_SUCCESS);
}

/* With no queue pair, since the fault may come before one could be made. */
TEST(a_fatal_error_may_come_by_the_clock)
{
    use_fabric("'faults': [{'kind': 'device_fatal', 'at_ms': 0}]");
    struct ibv_device **list = ibv_get_device_list(NULL);
    struct end bare = {.context = ibv_open_device(list[0])};

    ibv_free_device_list(list);
    assert_int_equal(next_event(&bare), IBV_EVENT_DEVICE_FATAL);
    assert_int_equal(ibv_close_device(bare.context), 0);
}

TEST(a_bad_fabric_file_gives_no_devices)
{
    use_fabric("'devices': 3");
    assert_null(ibv_get_device_list(NULL));
}

int run_fault_tests(void)
{
    const struct CMUnitTest faults[] = {
        cmocka_unit_test_teardown(gid_tables_shift_and_may_be_ipv6_only, close_pair),
        cmocka_unit_test_teardown(unequal_mtus_fail_the_first_long_message, close_pair),
        cmocka_unit_test_teardown(a_packet_too_long_for_its_own_port_is_lost, close_pair),
        cmocka_unit_test_teardown(transfers_have_a_limit, close_pair),
        cmocka_unit_test_teardown(an_injected_fault_counts_from_the_call, close_pair),
        cmocka_unit_test_teardown(a_legal_refusal_is_no_misuse, close_pair),
        cmocka_unit_test_teardown(the_memlock_limit_counts_pages, close_pair),
        cmocka_unit_test_teardown(the_nth_call_fails, close_pair),
        cmocka_unit_test_teardown(a_seed_repeats_its_faults, close_pair),
        cmocka_unit_test_teardown(the_nth_request_completes_in_error, close_pair),
        cmocka_unit_test_teardown(loss_is_retried_up_to_the_count, close_pair),
        cmocka_unit_test_teardown(loss_can_pick_a_flow, close_pair),
        cmocka_unit_test_teardown(a_port_flap_is_announced_and_survived, close_pair),
        cmocka_unit_test_teardown(a_long_flap_outlasts_the_retries, close_pair),
        cmocka_unit_test_teardown(a_dead_peer_ends_one_connection, close_pair),
        cmocka_unit_test_teardown(a_fatal_error_stops_the_device_until_it_is_opened_again, close_pair),
        cmocka_unit_test_teardown(a_fatal_error_may_come_by_the_clock, close_pair),
        cmocka_unit_test(a_bad_fabric_file_gives_no_devices),
    };
    return cmocka_run_group_tests(faults, NULL, NULL);
}
