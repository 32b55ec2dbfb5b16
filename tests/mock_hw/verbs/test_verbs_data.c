/* The mock libibverbs moves the right bytes, at the times and in the orders that hardware may. */
#include "verbs_rig.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>

#include "child.h"

TEST(random_transfers_match_a_model)
{
    static uint8_t model_a[BYTES], model_b[BYTES];
    uint64_t seed = 5;

    start("");
    memcpy(model_a, a.memory, BYTES);
    for (int i = 0; i < 100; i++) {
        const uint32_t length = test_random(&seed) % (i % 4 == 0 ? BYTES : 3000);
        const uint32_t cut = test_random(&seed) % (length + 1);
        const size_t local = test_random(&seed) % (BYTES - length);
        const size_t remote = test_random(&seed) % (BYTES - length);
        const bool reads = test_random(&seed) % 3 == 0;
        struct ibv_sge list[] = {{(uintptr_t)a.memory + local, cut, a.mr->lkey},
                                 {(uintptr_t)a.memory + local + cut, length - cut, a.mr->lkey}};
        struct ibv_send_wr wr = request(reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, 0);

        wr.sg_list = list;
        wr.num_sge = 2;
        wr.wr.rdma.remote_addr += remote;
        assert_int_equal(run(wr), IBV_WC_SUCCESS);
        memcpy(reads ? model_a + local : model_b + remote, reads ? model_b + remote : model_a + local,
               length);
        assert_true(memcmp(a.memory, model_a, BYTES) == 0 && memcmp(b.memory, model_b, BYTES) == 0);
    }
}

TEST(sends_and_immediates_take_receives)
{
    struct ibv_send_wr wr;
    struct ibv_wc wc;

    start("");
    assert_int_equal(post_receive(&b, BYTES), 0);
    assert_int_equal(post_receive(&b, 0), 0);
    assert_int_equal(run(request(IBV_WR_SEND, 100001)), IBV_WC_SUCCESS);
    wc = next(&b);
    assert_true(wc.opcode == IBV_WC_RECV && wc.byte_len == 100001 && wc.wr_id == BYTES &&
                wc.wc_flags == IBV_WC_GRH);
    assert_memory_equal(a.memory, b.memory, 100001);
    assert_int_equal(b.memory[100001], 0);

    wr = request(IBV_WR_RDMA_WRITE_WITH_IMM, BYTES);
    wr.imm_data = 42;
    assert_int_equal(post(a.qp, wr), 0);
    wc = next(&b);
    assert_true(wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM && wc.imm_data == 42 &&
                wc.wc_flags == (IBV_WC_WITH_IMM | IBV_WC_GRH));
    assert_memory_equal(a.memory, b.memory, BYTES);
}

TEST(atomics_return_the_old_value)
{
    struct ibv_send_wr wr;

    start("");
    *(uint64_t *)b.memory = 40;
    wr = request(IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
    wr.wr.atomic.compare_add = 2;
    assert_int_equal(run(wr), IBV_WC_SUCCESS);
    assert_int_equal(*(uint64_t *)a.memory, 40);
    wr = request(IBV_WR_ATOMIC_CMP_AND_SWP, 8);
    wr.wr.atomic.compare_add = 42;
    wr.wr.atomic.swap = 7;
    assert_int_equal(run(wr), IBV_WC_SUCCESS);
    assert_true(*(uint64_t *)a.memory == 42 && *(uint64_t *)b.memory == 7);
    wr.wr.atomic.remote_addr += 4;
    assert_int_equal(post(a.qp, wr), EINVAL);
}

/* The peer is not ready, so nothing can leave until the source has been changed. */
TEST(the_source_is_read_late_unless_inline)
{
    struct ibv_send_wr wr;

    open_pair("", IBV_QPT_RC);
    a.attr.retry_cnt = 7;
    assert_int_equal(connect_qp(&a, a.qp, b.qp->qp_num), 0);
    a.memory[0] = 1;
    wr = request(IBV_WR_RDMA_WRITE, 1);
    wr.send_flags = IBV_SEND_INLINE;
    assert_int_equal(post(a.qp, wr), 0);
    wr = request(IBV_WR_RDMA_READ, 0);
    wr.send_flags = 0;
    assert_int_equal(post(a.qp, wr), 0);
    wr = request(IBV_WR_RDMA_WRITE, 1);
    wr.wr.rdma.remote_addr++;
    wr.send_flags |= IBV_SEND_FENCE;
    assert_int_equal(post(a.qp, wr), 0);
    a.memory[0] = 2;
    assert_int_equal(connect_qp(&b, b.qp, a.qp->qp_num), 0);
    assert_int_equal(next(&a).status, IBV_WC_SUCCESS);
    assert_true(b.memory[0] == 1 && b.memory[1] == 2);
}

static int reads_overtaken(unsigned int flags)
{
    int overtaken = 0;

    for (int i = 0; i < 60; i++) {
        struct ibv_send_wr read = request(IBV_WR_RDMA_READ, 1);
        struct ibv_send_wr write = request(IBV_WR_RDMA_WRITE, 1);

        write.sg_list = &(struct ibv_sge){(uintptr_t)a.memory + 8, 1, a.mr->lkey};
        write.send_flags |= flags;
        read.send_flags = 0;
        read.next = &write;
        a.memory[8] = 1;
        b.memory[0] = 0;
        assert_int_equal(run(read), IBV_WC_SUCCESS);
        overtaken += a.memory[0];
    }
    return overtaken;
}

TEST(a_missing_fence_shows)
{
    start("");
    assert_true(reads_overtaken(0) > 0);
    assert_int_equal(reads_overtaken(IBV_SEND_FENCE), 0);
}

TEST(queues_overtake_each_other)
{
    struct ibv_qp *second_a, *second_b;
    bool first_seen[2] = {false};

    start("");
    second_a = new_qp(&a, IBV_QPT_RC);
    second_b = new_qp(&b, IBV_QPT_RC);
    assert_int_equal(connect_qp(&a, second_a, second_b->qp_num), 0);
    assert_int_equal(connect_qp(&b, second_b, second_a->qp_num), 0);
    for (int round = 0; !first_seen[0] || !first_seen[1]; round++) {
        assert_true(round < 5000);
        assert_int_equal(post(a.qp, request(IBV_WR_RDMA_WRITE, 8)), 0);
        assert_int_equal(post(second_a, request(IBV_WR_RDMA_WRITE, 8)), 0);
        first_seen[next(&a).qp_num == second_a->qp_num] = true;
        next(&a);
    }
    assert_int_equal(ibv_destroy_qp(second_a) | ibv_destroy_qp(second_b), 0);
}

TEST(a_batch_is_posted_whole_or_not_at_all)
{
    struct ibv_qp_ex *qp;

    start("");
    qp = ibv_qp_to_qp_ex(a.qp);
    for (int count = DEPTH + 1; count >= DEPTH; count--) {
        ibv_wr_start(qp);
        for (int i = 0; i < count; i++) {
            uint8_t value = (uint8_t)count;
            qp->wr_id = (uint64_t)count;
            qp->wr_flags = IBV_SEND_INLINE | (i == count - 1 ? IBV_SEND_SIGNALED : 0);
            ibv_wr_rdma_write(qp, b.mr->rkey, (uintptr_t)b.memory + 100 * count + i);
            ibv_wr_set_inline_data(qp, &value, 1);
        }
        assert_int_equal(ibv_wr_complete(qp), count > DEPTH ? ENOMEM : 0);
    }
    assert_int_equal(next(&a).wr_id, DEPTH);
    assert_true(b.memory[100 * DEPTH] == DEPTH && b.memory[101 * DEPTH - 1] == DEPTH &&
                b.memory[100 * (DEPTH + 1)] == 0);
}

TEST(datagrams_carry_their_ip_header)
{
    for (int gid = GID_IPV4; gid <= GID_IPV6; gid += 2) {
        struct ibv_ah_attr *address = &a.attr.ah_attr;
        struct ibv_ah_attr back;
        struct ibv_send_wr wr;
        struct ibv_wc wc;

        open_pair("", IBV_QPT_UD);
        connect_pair();
        address->grh =
            (struct ibv_global_route){.flow_label = 0xabcde, .sgid_index = gid, .traffic_class = 132};
        assert_int_equal(ibv_query_gid(b.context, 1, gid, &address->grh.dgid), 0);
        wr = request(IBV_WR_SEND, 9);
        wr.wr.ud.ah = ibv_create_ah(a.pd, address);
        wr.wr.ud.remote_qpn = b.qp->qp_num;
        wr.wr.ud.remote_qkey = QKEY + 1;
        assert_int_equal(post_receive(&b, 100), 0);
        assert_int_equal(run(wr), IBV_WC_SUCCESS);
        wr.wr.ud.remote_qkey = QKEY;
        a.sge.length = 10;
        assert_int_equal(run(wr), IBV_WC_SUCCESS);
        wc = next(&b);
        assert_true(wc.byte_len == 50 && wc.wc_flags == IBV_WC_GRH && wc.src_qp == a.qp->qp_num);
        assert_memory_equal(b.memory + 40, a.memory, 10);
        assert_int_equal(ibv_init_ah_from_wc(b.context, 1, &wc, (struct ibv_grh *)b.memory, &back), 0);
        assert_true(back.grh.sgid_index == gid && back.grh.traffic_class == 132);
        assert_int_equal(back.grh.flow_label, 0);
        assert_memory_equal(&back.grh.dgid, &address->grh.dgid, 16);
        assert_int_equal(post_receive(&b, BYTES), 0);
        for (a.sge.length = 4097; a.sge.length >= 4096; a.sge.length--)
            assert_int_equal(run(wr), IBV_WC_SUCCESS);
        assert_int_equal(next(&b).byte_len, 40 + 4096);
        assert_int_equal(ibv_destroy_ah(wr.wr.ud.ah), 0);
    }
}

TEST(an_armed_queue_raises_one_event)
{
    struct ibv_cq *cq;
    void *context;

    start("");
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 1)), IBV_WC_SUCCESS);
    assert_int_equal(ibv_req_notify_cq(a.cq, 0), 0);
    assert_int_equal(poll(&(struct pollfd){.fd = a.channel->fd, .events = POLLIN}, 1, 0), 0);
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 1)), IBV_WC_SUCCESS);
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 1)), IBV_WC_SUCCESS);
    assert_int_equal(ibv_get_cq_event(a.channel, &cq, &context), 0);
    assert_true(cq == a.cq && context == &a);
    assert_int_equal(poll(&(struct pollfd){.fd = a.channel->fd, .events = POLLIN}, 1, 0), 0);
    ibv_ack_cq_events(cq, 1);
}

static void *hammer(void *argument)
{
    struct end *end = argument;
    const struct end *peer = end == &a ? &b : &a;
    struct ibv_sge sge = {(uintptr_t)end->memory, 8, end->mr->lkey};
    struct ibv_send_wr wr = {
        .sg_list = &sge,
        .num_sge = 1,
        .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
        .send_flags = IBV_SEND_SIGNALED,
        .wr.atomic = {.remote_addr = (uintptr_t)peer->memory + 8, .compare_add = 1, .rkey = peer->mr->rkey}};

    for (int i = 0; i < 100; i++)
        if (post(end->qp, wr) != 0 || next(end).status != IBV_WC_SUCCESS)
            return end;
    return NULL;
}

TEST(threads_share_queue_pairs)
{
    pthread_t threads[4];
    void *failed;

    start("");
    memset(a.memory, 0, 16);
    for (int i = 0; i < 4; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, hammer, i % 2 == 0 ? &a : &b), 0);
    for (int i = 0; i < 4; i++)
        assert_true(pthread_join(threads[i], &failed) == 0 && failed == NULL);
    assert_true(((uint64_t *)a.memory)[1] == 200 && ((uint64_t *)b.memory)[1] == 200);
}

enum {
    IDLE_MS = 20
};

static int64_t processor_ms_while_asleep(void)
{
    const int64_t before_ms = clock_ms(CLOCK_PROCESS_CPUTIME_ID);
    usleep(300000);
    return clock_ms(CLOCK_PROCESS_CPUTIME_ID) - before_ms;
}

TEST(an_idle_device_uses_no_processor)
{
    start("");
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 1)), IBV_WC_SUCCESS);
    assert_true(processor_ms_while_asleep() < IDLE_MS);
}

/* With one descriptor left, the thread can connect to itself but not accept. */
TEST(a_lack_of_descriptors_is_waited_out_quietly)
{
    struct rlimit limit;
    int64_t used_ms;
    int last;

    start("");
    last = dup(STDERR_FILENO);
    close(last);
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){last + 1, limit.rlim_max});
    post(a.qp, request(IBV_WR_RDMA_WRITE, 1));
    used_ms = processor_ms_while_asleep();
    setrlimit(RLIMIT_NOFILE, &limit);
    assert_true(used_ms < IDLE_MS);
    assert_int_equal(next(&a).status, IBV_WC_SUCCESS);
}

TEST(another_process_is_reached_until_it_is_killed)
{
    struct {
        uint64_t address;
        uint32_t number, key;
    } peer;
    struct ibv_send_wr wr;
    int ends[2];
    pid_t child;

    use_fabric("");
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    child = child_fork();
    close(ends[child == 0]);
    open_end(&a, 0, IBV_QPT_RC);
    if (child == 0) {
        fill(a.memory, BYTES, 9);
        if (read(ends[0], &peer.number, 4) != 4 || connect_qp(&a, a.qp, peer.number) != 0)
            _exit(1);
        peer.address = (uintptr_t)a.memory;
        peer.number = a.qp->qp_num;
        peer.key = a.mr->rkey;
        _exit(write(ends[0], &peer, sizeof(peer)) + read(ends[0], &peer, 1) < 0);
    }
    assert_int_equal(write(ends[1], &a.qp->qp_num, 4), 4);
    assert_int_equal(read(ends[1], &peer, sizeof(peer)), sizeof(peer));
    open_end(&b, 0, IBV_QPT_RC);
    assert_int_equal(connect_qp(&a, a.qp, peer.number), 0);
    wr = request(IBV_WR_RDMA_READ, BYTES);
    wr.wr.rdma.remote_addr = peer.address;
    wr.wr.rdma.rkey = peer.key;
    assert_int_equal(run(wr), IBV_WC_SUCCESS);
    fill(b.memory, BYTES, 9);
    assert_memory_equal(a.memory, b.memory, BYTES);
    child_stop(child, SIGKILL);
    close(ends[1]);
    assert_int_equal(run(wr), IBV_WC_RETRY_EXC_ERR);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(another_process_is_reached_until_it_is_killed, close_pair),
        cmocka_unit_test_teardown(random_transfers_match_a_model, close_pair),
        cmocka_unit_test_teardown(sends_and_immediates_take_receives, close_pair),
        cmocka_unit_test_teardown(atomics_return_the_old_value, close_pair),
        cmocka_unit_test_teardown(the_source_is_read_late_unless_inline, close_pair),
        cmocka_unit_test_teardown(a_missing_fence_shows, close_pair),
        cmocka_unit_test_teardown(queues_overtake_each_other, close_pair),
        cmocka_unit_test_teardown(a_batch_is_posted_whole_or_not_at_all, close_pair),
        cmocka_unit_test_teardown(datagrams_carry_their_ip_header, close_pair),
        cmocka_unit_test_teardown(an_armed_queue_raises_one_event, close_pair),
        cmocka_unit_test_teardown(threads_share_queue_pairs, close_pair),
        cmocka_unit_test_teardown(an_idle_device_uses_no_processor, close_pair),
        cmocka_unit_test_teardown(a_lack_of_descriptors_is_waited_out_quietly, close_pair),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) + run_rule_tests() + run_fault_tests() +
           run_feature_tests() + run_program_tests();
}
