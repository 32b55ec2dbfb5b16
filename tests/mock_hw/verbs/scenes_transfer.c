/* Scenes of requests, and how they complete. */
#include "scenes.h"

#include <fcntl.h>

enum {
    WRITE,
    READ,
    SEND,
    SEND_WITH_IMMEDIATE,
    WRITE_WITH_IMMEDIATE,
};

static const struct operation {
    const char *name;
    enum ibv_wr_opcode opcode;
} operations[] = {
    [WRITE] = {"write", IBV_WR_RDMA_WRITE},
    [READ] = {"read", IBV_WR_RDMA_READ},
    [SEND] = {"send", IBV_WR_SEND},
    [SEND_WITH_IMMEDIATE] = {"send with immediate", IBV_WR_SEND_WITH_IMM},
    [WRITE_WITH_IMMEDIATE] = {"write with immediate", IBV_WR_RDMA_WRITE_WITH_IMM},
    {"fetch and add", IBV_WR_ATOMIC_FETCH_AND_ADD},
    {"compare and swap", IBV_WR_ATOMIC_CMP_AND_SWP},
};

enum flaw {
    NONE,
    NO_BYTES,
    LOCAL_KEY,
    LOCAL_BOUNDS,
    LOCAL_RIGHTS,
    LOCAL_DOMAIN,
    REMOTE_KEY,
    REMOTE_BOUNDS,
    REMOTE_RIGHTS,
    REMOTE_DOMAIN,
    QUEUE_RIGHTS,
    NO_RECEIVE,
    SHORT_RECEIVE,
    NO_READS,
    NO_READS_AT_PEER,
    FLAW_COUNT,
};

static const char *const flaw_names[FLAW_COUNT] = {
    "nothing wrong",
    "no bytes and no keys",
    "a wrong local key",
    "a local range past the region",
    "a local region that is not writable",
    "a local region of another domain",
    "a wrong key at the peer",
    "a range past the peer's region",
    "a region without rights at the peer",
    "a region of another domain at the peer",
    "a peer's queue pair without rights",
    "no receive",
    "a short receive",
    "max_rd_atomic 0",
    "max_dest_rd_atomic 0 at the peer",
};

/* One request, and two receives at the peer. A send's target is the first receive. */
static void try_request(const struct operation *operation, enum flaw flaw, enum ibv_qp_type type,
                        struct ibv_ah *ah)
{
    const bool local = flaw == LOCAL_RIGHTS || flaw == LOCAL_DOMAIN;
    const bool sends = operation->opcode == IBV_WR_SEND || operation->opcode == IBV_WR_SEND_WITH_IMM;
    const bool atomic =
        operation->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || operation->opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
    const uint32_t received_bytes = ah != NULL ? 48 : 8;
    struct end *owner = local ? &a : &b;
    struct ibv_pd *pd = ibv_alloc_pd(owner->context);
    struct ibv_mr *odd = flaw == LOCAL_DOMAIN || flaw == REMOTE_DOMAIN
                             ? ibv_reg_mr(pd, owner->memory, BYTES, ALL_ACCESS)
                             : ibv_reg_mr(owner->pd, owner->memory, BYTES, 0);
    const struct ibv_mr *target = flaw == REMOTE_RIGHTS || flaw == REMOTE_DOMAIN ? odd : b.mr;
    const uint32_t wrong = flaw == REMOTE_KEY || flaw == NO_BYTES;
    const uint64_t address = (uintptr_t)b.memory + (flaw == REMOTE_BOUNDS ? BYTES : 0);
    struct ibv_sge receive = {address, received_bytes - (flaw == SHORT_RECEIVE), target->lkey ^ wrong};
    struct ibv_send_wr wr = request(operation->opcode, flaw == NO_BYTES ? 0 : 8);
    struct ibv_recv_wr *bad;

    renew(type);
    a.attr.rnr_retry = 1;
    a.attr.max_rd_atomic = flaw != NO_READS;
    b.attr.max_dest_rd_atomic = flaw != NO_READS_AT_PEER;
    b.attr.qp_access_flags = flaw == QUEUE_RIGHTS ? 0 : ALL_ACCESS;
    connect_pair();
    if (flaw != NO_RECEIVE) {
        receive = sends ? receive : (struct ibv_sge){0};
        assert_int_equal(ibv_post_recv(b.qp, &(struct ibv_recv_wr){.sg_list = &receive, .num_sge = 1}, &bad),
                         0);
        assert_int_equal(post_receive(&b, 100), 0);
    }
    a.sge.lkey = local ? odd->lkey : a.mr->lkey ^ (flaw == LOCAL_KEY || flaw == NO_BYTES);
    a.sge.addr += flaw == LOCAL_BOUNDS ? BYTES - 4 : 0;
    if (ah != NULL)
        wr.wr = (__typeof__(wr.wr)){.ud = {ah, b.qp->qp_num, QKEY}};
    else if (atomic)
        wr.wr = (__typeof__(wr.wr)){
            .atomic = {address, operation->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD, 1, target->rkey ^ wrong}};
    else
        wr.wr = (__typeof__(wr.wr)){.rdma = {address, target->rkey ^ wrong}};
    scene("%s %s, %s", type_name(a.qp->qp_type), operation->name, flaw_names[flaw]);
    saw_outcome(post(a.qp, wr));
    renew(IBV_QPT_RC);
    assert_int_equal(ibv_dereg_mr(odd) | ibv_dealloc_pd(pd), 0);
}

TEST(each_operation_with_each_flaw)
{
    struct ibv_ah *ah = ibv_create_ah(a.pd, &a.attr.ah_attr);

    assert_non_null(ah);
    for (size_t i = 0; i < COUNT(operations); i++)
        for (enum flaw flaw = NONE; flaw < FLAW_COUNT; flaw++)
            try_request(&operations[i], flaw, IBV_QPT_RC, NULL);
    for (enum flaw flaw = NONE; flaw <= SHORT_RECEIVE; flaw++)
        try_request(&operations[SEND], flaw, IBV_QPT_UD, ah);
    try_request(&operations[SEND_WITH_IMMEDIATE], NONE, IBV_QPT_UD, ah);
    for (enum flaw flaw = NONE; flaw <= SHORT_RECEIVE; flaw++) {
        try_request(&operations[WRITE], flaw, IBV_QPT_UC, NULL);
        try_request(&operations[SEND], flaw, IBV_QPT_UC, NULL);
        try_request(&operations[WRITE_WITH_IMMEDIATE], flaw, IBV_QPT_UC, NULL);
    }
    try_request(&operations[READ], NONE, IBV_QPT_UC, NULL);
    assert_int_equal(ibv_destroy_ah(ah), 0);
}

TEST(requests_that_make_no_sense)
{
    struct ibv_qp_ex *builder;
    struct ibv_send_wr wr;

    connected();
    wr = request(IBV_WR_RDMA_READ, 8);
    wr.send_flags |= IBV_SEND_INLINE;
    scene("an inline read");
    saw_outcome(post(a.qp, wr));
    connected();
    scene("an atomic of 16 bytes");
    saw_error(post(a.qp, request(IBV_WR_ATOMIC_FETCH_AND_ADD, 16)));
    scene("the status of that atomic");
    saw("%d", next(&a).status);
    connected();
    builder = ibv_qp_to_qp_ex(a.qp);
    ibv_wr_start(builder);
    builder->wr_flags = IBV_SEND_SIGNALED;
    ibv_wr_rdma_write(builder, b.mr->rkey, (uintptr_t)b.memory);
    ibv_wr_set_inline_data(builder, a.memory, 8);
    scene("inline data from the builder, without the flag");
    saw_outcome(ibv_wr_complete(builder));
    renew(IBV_QPT_UD);
    connect_pair();
    scene("a write on UD");
    saw_outcome(post(a.qp, request(IBV_WR_RDMA_WRITE, 8)));
}

TEST(receives_in_part)
{
    struct ibv_sge longer = {(uintptr_t)b.memory + BYTES - 8, 100, b.mr->lkey};
    struct ibv_recv_wr *bad;

    connected();
    assert_int_equal(ibv_post_recv(b.qp, &(struct ibv_recv_wr){.sg_list = &longer, .num_sge = 1}, &bad), 0);
    scene("a send into the valid start of an overlong receive");
    saw_outcome(post(a.qp, request(IBV_WR_SEND, 8)));
    renew(IBV_QPT_RC);
    a.attr.rnr_retry = 0;
    connect_pair();
    scene("a write of several packets with an immediate, and no receive");
    saw_outcome(post(a.qp, request(IBV_WR_RDMA_WRITE_WITH_IMM, 5000)));
    scene("the bytes that it wrote");
    saw("%zu", strlen((const char *)b.memory));
}

static uint32_t psn_of(struct ibv_qp *qp, int which)
{
    struct ibv_qp_init_attr init;
    struct ibv_qp_attr attr;
    assert_int_equal(ibv_query_qp(qp, &attr, which, &init), 0);
    return which == IBV_QP_SQ_PSN ? attr.sq_psn : attr.rq_psn;
}

TEST(sequence_numbers)
{
    for (uint32_t psn = PSN; psn <= PSN + 4; psn += 4) {
        connected();
        assert_int_equal(run(request(IBV_WR_RDMA_WRITE, 2049)) | run(request(IBV_WR_RDMA_READ, 8)), 0);
        scene("numbers used by a write of 2049 bytes and a read, before %u", psn);
        saw("%u %u", psn_of(a.qp, IBV_QP_SQ_PSN) - PSN, psn_of(b.qp, IBV_QP_RQ_PSN) - PSN);
        memset(b.memory, 0, BYTES);
        a.attr.sq_psn = psn;
        assert_int_equal(connect_qp(&a, a.qp, b.qp->qp_num), 0);
        scene("one end starts again from the %s number", psn == PSN ? "first" : "next");
        saw_outcome(post(a.qp, request(IBV_WR_RDMA_WRITE, 8)));
    }
    renew(IBV_QPT_RC);
    a.attr.timeout = AT_ONCE;
    assert_int_equal(connect_qp(&b, b.qp, b.qp->qp_num + 100) | connect_qp(&a, a.qp, b.qp->qp_num), 0);
    scene("write to a queue pair that is connected to another");
    saw_outcome(post(a.qp, request(IBV_WR_RDMA_WRITE, 8)));
}

TEST(memory_that_has_gone)
{
    uint8_t *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct ibv_mr *mr = ibv_reg_mr(b.pd, page, 4096, ALL_ACCESS);

    assert_int_equal(mprotect(page, 4096, PROT_NONE), 0);
    for (size_t i = WRITE; i <= READ; i++) {
        struct ibv_send_wr wr = request(operations[i].opcode, 8);
        connected();
        wr.wr.rdma.remote_addr = (uintptr_t)page;
        wr.wr.rdma.rkey = mr->rkey;
        scene("%s memory that was protected after its registration", operations[i].name);
        saw_outcome(post(a.qp, wr));
    }
    assert_int_equal(ibv_dereg_mr(mr) | munmap(page, 4096), 0);
}

TEST(odd_requests)
{
    struct ibv_send_wr wr, second;

    connected();
    wr = request(IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
    wr.wr.atomic.remote_addr += 4;
    scene("a misaligned atomic");
    saw_outcome(post(a.qp, wr));
    connected();
    scene("an atomic of 4 bytes");
    saw_outcome(post(a.qp, request(IBV_WR_ATOMIC_FETCH_AND_ADD, 4)));
    connected();
    wr = second = request(IBV_WR_RDMA_WRITE, 8);
    wr.send_flags = second.send_flags = 0;
    wr.wr.rdma.rkey ^= 1;
    wr.next = &second;
    scene("an unsignalled error, and a write behind it");
    saw_outcome(post(a.qp, wr));
    connected();
    wr = request(IBV_WR_RDMA_WRITE, 8);
    wr.send_flags |= IBV_SEND_INLINE;
    a.sge.lkey ^= 1;
    scene("an inline write with a wrong local key");
    saw_outcome(post(a.qp, wr));
    connected();
    wr = request(IBV_WR_RDMA_WRITE, 5000);
    wr.wr.rdma.remote_addr += BYTES - 4999;
    scene("a write of several packets that ends past the region");
    saw_outcome(post(a.qp, wr));
    connected();
    assert_int_equal(post(a.qp, request(IBV_WR_SEND, 8)) | post(a.qp, request(IBV_WR_SEND, 8)), 0);
    scene("move to ERR with sends waiting");
    saw_outcome(step_to(&a, a.qp, IBV_QPS_ERR));
    connected();
    assert_int_equal(post_receive(&a, 8), 0);
    scene("move to RESET with a receive waiting");
    saw_outcome(step_to(&a, a.qp, IBV_QPS_RESET));
}

static void try_mtus(const struct operation *operation, uint32_t length, enum ibv_mtu own, enum ibv_mtu peers)
{
    renew(IBV_QPT_RC);
    a.attr.timeout = b.attr.timeout = QUARTER_SECOND;
    a.attr.retry_cnt = 1;
    a.attr.path_mtu = own;
    b.attr.path_mtu = peers;
    connect_pair();
    assert_int_equal(post_receive(&b, BYTES), 0);
    scene("%s %u bytes, MTU %d to %d", operation->name, length, 128 << own, 128 << peers);
    saw_outcome(post(a.qp, request(operation->opcode, length)));
}

TEST(ends_that_disagree)
{
    static const struct operation *const tried[] = {&operations[WRITE], &operations[READ], &operations[SEND]};

    for (size_t i = 0; i < COUNT(tried); i++) {
        for (uint32_t length = 512; length <= 2048; length *= 4) {
            try_mtus(tried[i], length, IBV_MTU_512, IBV_MTU_1024);
            try_mtus(tried[i], length, IBV_MTU_1024, IBV_MTU_512);
        }
    }
    for (int step = -1; step <= 1; step += 2) {
        renew(IBV_QPT_RC);
        a.attr.timeout = AT_ONCE;
        a.attr.sq_psn += step;
        connect_pair();
        scene("write with a sequence number that is %s", step < 0 ? "behind" : "ahead");
        saw_outcome(post(a.qp, request(IBV_WR_RDMA_WRITE, 8)));
    }
}

/* The second device's port has an MTU of 1024. A longer write is not tried: on a veth, Soft-RoCE takes
 * the drop for congestion and spins. */
TEST(a_path_wider_than_the_port)
{
    for (int narrow_peer = 0; narrow_peer < 2; narrow_peer++) {
        close_both(NULL);
        open_end(&a, !narrow_peer, IBV_QPT_RC);
        open_end(&b, narrow_peer, IBV_QPT_RC);
        renew(IBV_QPT_RC);
        const union ibv_gid own = a.attr.ah_attr.grh.dgid;
        a.attr.ah_attr.grh.dgid = b.attr.ah_attr.grh.dgid;
        b.attr.ah_attr.grh.dgid = own;
        a.attr.path_mtu = b.attr.path_mtu = IBV_MTU_4096;
        connect_pair();
        scene("write 1024 bytes at MTU 4096, %s a port of 1024", narrow_peer ? "to" : "from");
        saw_outcome(post(a.qp, request(IBV_WR_RDMA_WRITE, 1024)));
    }
}

static void try_datagram(const char *what, uint32_t length, uint32_t qkey)
{
    struct ibv_send_wr wr = request(IBV_WR_SEND, length);
    struct ibv_ah *ah = ibv_create_ah(a.pd, &a.attr.ah_attr);

    renew(IBV_QPT_UD);
    connect_pair();
    assert_int_equal(post_receive(&b, BYTES), 0);
    wr.wr = (__typeof__(wr.wr)){.ud = {ah, b.qp->qp_num, qkey}};
    scene("a datagram %s", what);
    saw_outcome(post(a.qp, wr));
    assert_int_equal(ibv_destroy_ah(ah), 0);
}

TEST(datagrams)
{
    try_datagram("of the MTU", 4096, QKEY);
    try_datagram("above the MTU", 4097, QKEY);
    try_datagram("with a wrong Q_Key", 8, QKEY + 1);
    try_datagram("with the sender's own Q_Key", 8, 1U << 31);
}

static int cq_events(const struct end *end)
{
    struct ibv_cq *cq;
    void *context;
    int count = 0;

    fcntl(end->channel->fd, F_SETFL, O_NONBLOCK);
    for (; ibv_get_cq_event(end->channel, &cq, &context) == 0; count++)
        ibv_ack_cq_events(cq, 1);
    return count;
}

TEST(completion_queues)
{
    struct ibv_send_wr wr = request(IBV_WR_SEND, 8);
    struct ibv_wc completions[4 * DEPTH];

    connected();
    assert_int_equal(ibv_req_notify_cq(b.cq, 1), 0);
    for (int send = 0; send < 3; send++) {
        wr.send_flags |= send > 0 ? IBV_SEND_SOLICITED : 0;
        assert_int_equal(post_receive(&b, 8), 0);
        assert_int_equal(run(wr), IBV_WC_SUCCESS);
        next(&b);
        if (send == 1)
            await_readable(b.channel->fd);
        scene("armed for solicited sends: events after send %d", send);
        saw("%d", cq_events(&b));
    }
    assert_int_equal(ibv_req_notify_cq(a.cq, 1), 0);
    wr.opcode = IBV_WR_RDMA_WRITE;
    wr.wr.rdma.rkey ^= 1;
    assert_int_equal(run(wr), IBV_WC_REM_ACCESS_ERR);
    scene("armed for solicited sends: events after a failed write");
    saw("%d", cq_events(&a));
    connected();
    assert_int_equal(ibv_req_notify_cq(a.cq, 0) | post(a.qp, request(IBV_WR_RDMA_WRITE, 8)), 0);
    await_readable(a.channel->fd);
    cq_events(&a);
    scene("move to RESET with a completion unread");
    saw_outcome(step_to(&a, a.qp, IBV_QPS_RESET));
    connected();
    assert_int_equal(ibv_resize_cq(a.cq, 1), 0);
    for (int i = 0; i <= a.cq->cqe; i++)
        assert_int_equal(post(a.qp, request(IBV_WR_RDMA_WRITE, 1)), 0);
    scene("one completion too many");
    saw("%s", ibv_event_type_str(next_event(&a)));
    scene("completions missing after the overflow");
    saw("%d", a.cq->cqe - ibv_poll_cq(a.cq, COUNT(completions), completions));
    scene("poll again");
    saw("%d", ibv_poll_cq(a.cq, 1, completions));
    scene("write after the overflow");
    saw_outcome(post(a.qp, request(IBV_WR_RDMA_WRITE, 1)));
}

int play_transfer_scenes(void)
{
    const struct CMUnitTest scenes[] = {
        SCENES(each_operation_with_each_flaw),
        SCENES(requests_that_make_no_sense),
        SCENES(receives_in_part),
        SCENES(sequence_numbers),
        SCENES(memory_that_has_gone),
        SCENES(odd_requests),
        SCENES(ends_that_disagree),
        SCENES(a_path_wider_than_the_port),
        SCENES(datagrams),
        SCENES(completion_queues),
    };
    return cmocka_run_group_tests(scenes, NULL, NULL);
}
