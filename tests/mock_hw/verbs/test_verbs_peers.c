/* SPDX-License-Identifier: Apache-2.0 */
/* Peers that leave: what they did stands, and whoever gets their number next is left alone. */
#include "mock_peers.h"
#include "verbs_rig.h"

enum {
    STALE_BYTES = 8,
    MEANT_BYTES = 9,
    GRH_BYTES = 40,
    MANY = 2000, /* frames: several times what a socket holds */
};

enum leaving {
    CLOSES,
    EXITS,
    IS_KILLED,
    LEAVING_COUNT,
};

/* What the test has done by the time that its peer leaves. */
enum progress {
    HAS_SENT,
    HAS_CONNECTED,
    HAS_ONLY_THE_NUMBER,
    PROGRESS_COUNT,
};

static enum ibv_qp_type type;
static enum leaving leaving;
static enum progress progress;
static struct ibv_qp *many[MANY];
static struct ibv_cq *deep_cq;
static struct ibv_ah *handle;

static void leave(void)
{
    if (leaving == IS_KILLED)
        raise(SIGKILL);
    if (leaving == EXITS)
        exit(0);
    for (size_t i = 0; i < MANY && many[i] != NULL; i++)
        assert_int_equal(ibv_destroy_qp(many[i]), 0);
    assert_true(deep_cq == NULL || ibv_destroy_cq(deep_cq) == 0);
    assert_true(handle == NULL || ibv_destroy_ah(handle) == 0);
    close_end(&a);
}

static void await_leaving(struct peer peer)
{
    assert_int_equal(await_peer(peer), leaving == IS_KILLED ? -SIGKILL : 0);
}

static struct ibv_send_wr message(uint32_t length, uint32_t number)
{
    a.sge = (struct ibv_sge){(uintptr_t)a.memory, length, a.mr->lkey};
    return (struct ibv_send_wr){.sg_list = &a.sge,
                                .num_sge = 1,
                                .opcode = IBV_WR_SEND,
                                .send_flags = IBV_SEND_SIGNALED,
                                .wr.ud = {handle, number, QKEY}};
}

static void drop_handle(void)
{
    assert_true(handle == NULL || ibv_destroy_ah(handle) == 0);
    handle = NULL;
}

/* What a program does on learning of a peer. */
static void aim_at(uint32_t number)
{
    drop_handle();
    handle = ibv_create_ah(a.pd, &a.attr.ah_attr);
    if (type == IBV_QPT_RC || state_of(a.qp) == IBV_QPS_RESET)
        assert_int_equal(connect_qp(&a, a.qp, number), 0);
}

static uint32_t received_bytes(void)
{
    const struct ibv_wc wc = next(&a);

    assert_true(wc.status == IBV_WC_SUCCESS && wc.opcode == IBV_WC_RECV);
    return wc.byte_len - (type == IBV_QPT_UD ? GRH_BYTES : 0);
}

static void take_number(struct end *end, uint32_t number)
{
    for (int tries = 0; end->qp->qp_num != number; tries++) {
        assert_true(tries <= 1 << QUEUE_BITS && ibv_destroy_qp(end->qp) == 0);
        end->qp = new_qp(end, type);
    }
}

/* Another test's process may hold the number for a while. */
static bool open_in_place_of(uint32_t number)
{
    close_end(&a);
    aim_for_process_of(number);
    open_end(&a, 0, type);
    return a.qp->qp_num >> QUEUE_BITS == number >> QUEUE_BITS;
}

static void serve_and_leave(int fd)
{
    open_end(&a, 0, type);
    aim_at(hear(fd));
    assert_int_equal(post_receive(&a, BYTES), 0);
    tell(fd, a.qp->qp_num);
    if (progress == HAS_SENT)
        assert_int_equal(received_bytes(), STALE_BYTES);
    hear(fd);
    leave();
}

static void succeed(int fd)
{
    const uint32_t number = hear(fd);
    const uint32_t testers = hear(fd);

    AWAIT(open_in_place_of(number));
    take_number(&a, number);
    aim_at(progress == HAS_ONLY_THE_NUMBER ? number : testers);
    assert_int_equal(post_receive(&a, BYTES), 0);
    tell(fd, 0);
    hear(fd);
    if (progress == HAS_ONLY_THE_NUMBER)
        assert_int_equal(post(a.qp, message(MEANT_BYTES, number)), 0);
    assert_int_equal(received_bytes(), MEANT_BYTES);
    assert_int_equal(hcomm_mock_refusals(), 0);
}

static void outlive_a_peer(void)
{
    const struct peer first = start_peer(serve_and_leave);
    const struct peer later = start_peer(succeed);

    open_end(&a, 0, type);
    tell(first.fd, a.qp->qp_num);
    const uint32_t number = hear(first.fd);
    if (progress != HAS_ONLY_THE_NUMBER)
        aim_at(number);
    if (progress == HAS_SENT)
        assert_int_equal(run(message(STALE_BYTES, number)), IBV_WC_SUCCESS);
    tell(first.fd, 0);
    await_leaving(first);
    if (type == IBV_QPT_UD && progress == HAS_CONNECTED)
        assert_int_equal(run(message(STALE_BYTES, number)), IBV_WC_SUCCESS);

    tell(later.fd, number);
    tell(later.fd, a.qp->qp_num);
    hear(later.fd);
    if (progress == HAS_ONLY_THE_NUMBER)
        aim_at(number);
    assert_int_equal(run(message(STALE_BYTES, number)),
                     type == IBV_QPT_RC ? IBV_WC_RETRY_EXC_ERR : IBV_WC_SUCCESS);
    if (progress != HAS_ONLY_THE_NUMBER) {
        aim_at(number);
        assert_int_equal(run(message(MEANT_BYTES, number)), IBV_WC_SUCCESS);
    }
    tell(later.fd, 0);
    assert_int_equal(await_peer(later), 0);
    drop_handle();
    close_pair(NULL);
}

TEST(a_connection_never_reaches_a_later_process)
{
    type = IBV_QPT_RC;
    for (leaving = CLOSES; leaving < LEAVING_COUNT; leaving++)
        for (progress = HAS_SENT; progress < PROGRESS_COUNT; progress++)
            outlive_a_peer();
}

TEST(datagrams_never_reach_a_later_process)
{
    type = IBV_QPT_UD;
    for (leaving = CLOSES; leaving < LEAVING_COUNT; leaving++)
        for (progress = HAS_SENT; progress < HAS_ONLY_THE_NUMBER; progress++)
            outlive_a_peer();
}

TEST(a_connection_ends_with_its_queue_pair)
{
    type = IBV_QPT_RC;
    start("");
    const uint32_t number = b.qp->qp_num;
    assert_int_equal(ibv_destroy_qp(b.qp), 0);
    b.qp = new_qp(&b, type);
    take_number(&b, number);
    assert_int_equal(connect_qp(&b, b.qp, a.qp->qp_num), 0);
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 8)), IBV_WC_RETRY_EXC_ERR);
    assert_int_equal(*(uint64_t *)b.memory, 0);
}

TEST(a_stranger_in_the_same_process_is_obeyed_as_on_soft_roce)
{
    open_pair("", IBV_QPT_RC);
    assert_int_equal(connect_qp(&b, b.qp, a.qp->qp_num ^ 1 << QUEUE_BITS), 0);
    assert_int_equal(connect_qp(&a, a.qp, b.qp->qp_num), 0);
    assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 8)), IBV_WC_RETRY_EXC_ERR);
    assert_memory_equal(a.memory, b.memory, 8);
}

/* With a number to take, it speaks first. */
static void visit(int fd)
{
    const uint32_t number = hear(fd);
    const uint32_t servers = hear(fd);

    if (number == 0) {
        open_end(&a, 0, type);
    } else {
        AWAIT(open_in_place_of(number));
        take_number(&a, number);
    }
    aim_at(servers);
    assert_true(number == 0 || run(message(MEANT_BYTES, servers)) == IBV_WC_SUCCESS);
    assert_int_equal(post_receive(&a, BYTES), 0);
    tell(fd, a.qp->qp_num);
    assert_int_equal(received_bytes(), MEANT_BYTES);
}

TEST(one_address_handle_serves_clients_that_come_later)
{
    uint32_t number = 0;

    type = IBV_QPT_UD;
    const struct peer clients[] = {start_peer(visit), start_peer(visit)};
    open_end(&a, 0, type);
    aim_at(0);
    assert_int_equal(post_receive(&a, BYTES), 0);
    for (size_t i = 0; i < 2; i++) {
        tell(clients[i].fd, number);
        tell(clients[i].fd, a.qp->qp_num);
        assert_true(number == 0 || received_bytes() == MEANT_BYTES);
        number = hear(clients[i].fd);
        assert_int_equal(run(message(MEANT_BYTES, number)), IBV_WC_SUCCESS);
        assert_int_equal(await_peer(clients[i]), 0);
    }
    drop_handle();
}

static void tell_first_number(int fd)
{
    aim_for_process_of(1 << QUEUE_BITS);
    open_end(&a, 0, IBV_QPT_UD);
    tell(fd, a.qp->qp_num % (1 << QUEUE_BITS));
}

TEST(processes_with_one_id_number_their_queues_differently)
{
    uint32_t numbers[4];

    for (size_t i = 0; i < 4; i++) {
        const struct peer peer = start_peer(tell_first_number);
        numbers[i] = hear(peer.fd);
        assert_int_equal(await_peer(peer), 0);
    }
    assert_true(memcmp(numbers, numbers + 1, 3 * sizeof(numbers[0])) != 0);
}

static void make_many(size_t count, uint32_t depth)
{
    open_end(&a, 0, type);
    deep_cq = ibv_create_cq(a.context, MANY, NULL, NULL, 0);
    for (size_t i = 0; i < count; i++) {
        many[i] = ibv_create_qp(a.pd, &(struct ibv_qp_init_attr){.send_cq = deep_cq,
                                                                 .recv_cq = deep_cq,
                                                                 .cap = {2 * depth, depth, 1, 1, 0},
                                                                 .qp_type = type});
        assert_non_null(many[i]);
    }
}

static void await_many_successes(void)
{
    struct ibv_wc wc;

    for (size_t i = 0; i < MANY; i++) {
        AWAIT(ibv_poll_cq(deep_cq, 1, &wc) == 1);
        assert_int_equal(wc.status, IBV_WC_SUCCESS);
    }
}

/* Makes the queue pairs, and connects them to those of the other peer, by way of the test. */
static size_t connect_many(int fd)
{
    const size_t count = type == IBV_QPT_RC ? MANY : 1;

    make_many(count, MANY / count);
    for (size_t i = 0; i < count; i++) {
        tell(fd, many[i]->qp_num);
        assert_int_equal(connect_qp(&a, many[i], hear(fd)), 0);
    }
    return count;
}

static void receive_many(int fd)
{
    const size_t count = connect_many(fd);
    struct ibv_sge sge = {(uintptr_t)a.memory, BYTES, a.mr->lkey};
    struct ibv_mr *mr = ibv_reg_mr_iova2(a.pd, a.memory, BYTES, 0, IBV_ACCESS_REMOTE_READ);
    struct ibv_recv_wr *bad;

    for (size_t i = 0; i < MANY; i++)
        assert_int_equal(
            ibv_post_recv(many[i % count], &(struct ibv_recv_wr){.sg_list = &sge, .num_sge = 1}, &bad), 0);
    tell(fd, mr->rkey);
    await_many_successes();
    assert_true(leaving != CLOSES || ibv_dereg_mr(mr) == 0);
    leave();
}

static void send_many(int fd)
{
    const size_t count = connect_many(fd);

    handle = ibv_create_ah(a.pd, &a.attr.ah_attr);
    struct ibv_send_wr send = message(MEANT_BYTES, a.attr.dest_qp_num);
    /* A read before each send makes the replies larger than the requests, so that they back up. */
    const struct ibv_send_wr read = {.next = &send,
                                     .sg_list = &(struct ibv_sge){(uintptr_t)a.memory, BYTES / 8, a.mr->lkey},
                                     .num_sge = 1,
                                     .opcode = IBV_WR_RDMA_READ,
                                     .wr.rdma.rkey = hear(fd)};
    for (size_t i = 0; i < MANY; i++)
        assert_int_equal(post(many[i % count], type == IBV_QPT_RC ? read : send), 0);
    if (type == IBV_QPT_RC)
        tell(fd, 0);
    await_many_successes();
    if (type == IBV_QPT_UD)
        tell(fd, 0);
    leave();
}

/* The receiver is stopped until the sender has posted all, so that the sockets between them are full. */
static void send_a_burst(void)
{
    const struct peer sender = start_peer(send_many);
    const struct peer receiver = start_peer(receive_many);

    for (size_t i = 0; i < (type == IBV_QPT_RC ? MANY : 1); i++) {
        tell(sender.fd, hear(receiver.fd));
        tell(receiver.fd, hear(sender.fd));
    }
    const uint32_t key = hear(receiver.fd);
    kill(receiver.pid, SIGSTOP);
    assert_int_equal(waitpid(receiver.pid, NULL, WUNTRACED), receiver.pid);
    tell(sender.fd, key);
    hear(sender.fd);
    kill(receiver.pid, SIGCONT);
    await_leaving(sender);
    await_leaving(receiver);
}

TEST(sends_that_were_received_complete_however_the_receiver_leaves)
{
    type = IBV_QPT_RC;
    for (leaving = CLOSES; leaving < LEAVING_COUNT; leaving++)
        send_a_burst();
}

TEST(datagrams_that_completed_arrive_after_the_sender_leaves)
{
    type = IBV_QPT_UD;
    for (leaving = CLOSES; leaving < IS_KILLED; leaving++)
        send_a_burst();
}

static int clean_up(void **state)
{
    drop_handle();
    return close_pair(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_connection_never_reaches_a_later_process, clean_up),
        cmocka_unit_test_teardown(datagrams_never_reach_a_later_process, clean_up),
        cmocka_unit_test_teardown(a_connection_ends_with_its_queue_pair, clean_up),
        cmocka_unit_test_teardown(a_stranger_in_the_same_process_is_obeyed_as_on_soft_roce, clean_up),
        cmocka_unit_test_teardown(one_address_handle_serves_clients_that_come_later, clean_up),
        cmocka_unit_test(processes_with_one_id_number_their_queues_differently),
        cmocka_unit_test(sends_that_were_received_complete_however_the_receiver_leaves),
        cmocka_unit_test(datagrams_that_completed_arrive_after_the_sender_leaves),
    };

    unsetenv("HCOMM_MOCK_FABRIC");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
