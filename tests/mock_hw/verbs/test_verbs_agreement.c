/*
 * The same scenes on the mock and on the kernel's Soft-RoCE, each held to soft-roce.tsv.
 * With no argument, prints that transcript anew: see tests/system/soft_roce/jobs/agreement.sh.
 */
#include "transcript.h"

#include <fcntl.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Values of the timeout attribute. An emulated guest can stall, so a scene that succeeds has a long one. */
enum {
    AT_ONCE = 8,
    QUARTER_SECOND = 16,
    SECOND = 18,
};

enum {
    WRITE,
    READ,
    SEND,
    SEND_WITH_IMMEDIATE,
};

static const enum ibv_qp_type types[] = {IBV_QPT_RC, IBV_QPT_UD};
static const enum ibv_qp_state states[] = {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS,
                                           IBV_QPS_ERR};

static const struct operation {
    const char *name;
    enum ibv_wr_opcode opcode;
} operations[] = {
    [WRITE] = {"write", IBV_WR_RDMA_WRITE},
    [READ] = {"read", IBV_WR_RDMA_READ},
    [SEND] = {"send", IBV_WR_SEND},
    [SEND_WITH_IMMEDIATE] = {"send with immediate", IBV_WR_SEND_WITH_IMM},
    {"write with immediate", IBV_WR_RDMA_WRITE_WITH_IMM},
    {"fetch and add", IBV_WR_ATOMIC_FETCH_AND_ADD},
    {"compare and swap", IBV_WR_ATOMIC_CMP_AND_SWP},
};

static const char *type_name(enum ibv_qp_type type)
{
    return type == IBV_QPT_RC ? "RC" : "UD";
}

/* New queue pairs, in RESET, on the devices that are open. */
static void renew(enum ibv_qp_type type)
{
    struct end *const ends[] = {&a, &b};
    struct ibv_wc wc;

    for (size_t i = 0; i < COUNT(ends); i++) {
        assert_int_equal(ibv_destroy_qp(ends[i]->qp), 0);
        while (ibv_poll_cq(ends[i]->cq, 1, &wc) > 0)
            continue;
        ends[i]->qp = new_qp(ends[i], type);
        default_attributes(ends[i]);
        ends[i]->attr.timeout = SECOND;
    }
    a.attr.dest_qp_num = b.qp->qp_num;
    memset(a.memory, 1, BYTES);
    memset(b.memory, 0, BYTES);
}

static void connected(void)
{
    renew(IBV_QPT_RC);
    connect_pair();
}

static void reach(enum ibv_qp_type type, enum ibv_qp_state state)
{
    renew(type);
    for (size_t i = 1; i < COUNT(states) && states[i] <= state; i++)
        assert_int_equal(step_to(&a, a.qp, states[i]), 0);
}

static int open_both(void **state)
{
    (void)state;
    open_end(&a, 0, IBV_QPT_RC);
    open_end(&b, 0, IBV_QPT_RC);
    return 0;
}

static int close_both(void **state)
{
    (void)state;
    close_end(&a);
    close_end(&b);
    return 0;
}

TEST(steps_between_states)
{
    for (size_t type = 0; type < COUNT(types); type++) {
        for (size_t from = 0; from < COUNT(states); from++) {
            for (size_t to = 0; to < COUNT(states); to++) {
                reach(types[type], states[from]);
                scene("%s from %s to %s", type_name(types[type]), state_name(states[from]),
                      state_name(states[to]));
                saw_error(step_to(&a, a.qp, states[to]));
            }
        }
    }
}

/* Which of the mask's bits can be added to a step, or left out of it. */
TEST(attributes_of_each_step)
{
    static const enum ibv_qp_state steps[][2] = {{IBV_QPS_RESET, IBV_QPS_INIT}, {IBV_QPS_INIT, IBV_QPS_INIT},
                                                 {IBV_QPS_INIT, IBV_QPS_RTR},   {IBV_QPS_RTR, IBV_QPS_RTS},
                                                 {IBV_QPS_RTS, IBV_QPS_RTS},    {IBV_QPS_RTS, IBV_QPS_ERR}};
    const int absent = IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE;

    for (size_t type = 0; type < COUNT(types); type++) {
        for (size_t step = 0; step < COUNT(steps); step++) {
            const enum ibv_qp_state from = steps[step][0], to = steps[step][1];
            const int usual = from == to ? IBV_QP_STATE : mask_for(types[type], to);
            int free_bits = 0;

            reach(types[type], from);
            for (int bit = IBV_QP_CUR_STATE; bit <= IBV_QP_DEST_QPN; bit <<= 1) {
                a.attr.cur_qp_state = from;
                a.attr.qp_state = to;
                if ((bit & absent) == 0 && ibv_modify_qp(a.qp, &a.attr, usual ^ bit) == 0) {
                    free_bits |= bit;
                    reach(types[type], from);
                }
            }
            scene("optional attributes, %s from %s to %s", type_name(types[type]), state_name(from),
                  state_name(to));
            saw("%#x", free_bits);
        }
    }
}

#define CONNECT_WITH(change) \
    (renew(IBV_QPT_RC), a.attr.change, scene("%s", #change), saw_error(connect_qp(&a, a.qp, b.qp->qp_num)))

TEST(values_of_attributes)
{
    struct ibv_device_attr device;

    assert_int_equal(ibv_query_device(a.context, &device), 0);
    CONNECT_WITH(port_num = 0);
    CONNECT_WITH(port_num = 2);
    CONNECT_WITH(pkey_index = 1);
    CONNECT_WITH(qp_access_flags = 1 << 12);
    CONNECT_WITH(path_mtu = 0);
    CONNECT_WITH(path_mtu = IBV_MTU_4096 + 1);
    CONNECT_WITH(timeout = 31);
    CONNECT_WITH(timeout = 32);
    CONNECT_WITH(retry_cnt = 8);
    CONNECT_WITH(rnr_retry = 8);
    CONNECT_WITH(min_rnr_timer = 32);
    CONNECT_WITH(sq_psn = 1 << 24);
    CONNECT_WITH(rq_psn = 1 << 24);
    CONNECT_WITH(max_rd_atomic = device.max_qp_init_rd_atom);
    CONNECT_WITH(max_rd_atomic = device.max_qp_init_rd_atom + 1);
    CONNECT_WITH(max_dest_rd_atomic = device.max_qp_rd_atom + 1);
    CONNECT_WITH(ah_attr.is_global = 0);
    CONNECT_WITH(ah_attr.port_num = 2);
    CONNECT_WITH(ah_attr.sl = 16);
    CONNECT_WITH(ah_attr.grh.flow_label = 1 << 20);
    CONNECT_WITH(ah_attr.grh.sgid_index = 100);
    CONNECT_WITH(ah_attr.grh.sgid_index = 0);
    CONNECT_WITH(ah_attr.grh.dgid = (union ibv_gid){0});
    renew(IBV_QPT_RC);
    scene("a peer's number of 25 bits");
    saw_error(connect_qp(&a, a.qp, 1 << 24));
}

static void try_region(const char *what, void *memory, size_t length, int access)
{
    struct ibv_mr *mr = ibv_reg_mr(a.pd, memory, length, access);

    scene("register %s", what);
    saw_error(mr != NULL ? 0 : errno);
    assert_true(mr == NULL || ibv_dereg_mr(mr) == 0);
}

TEST(registration)
{
    const size_t page = (size_t)getpagesize();
    uint8_t *pages = mmap(NULL, 4 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    assert_int_equal(mprotect(pages + page, page, PROT_READ) | mprotect(pages + 2 * page, page, PROT_NONE),
                     0);
    try_region("no bytes", pages, 0, ALL_ACCESS);
    try_region("unmapped memory", (void *)4096, 8, 0);
    try_region("a range that wraps", pages, SIZE_MAX, 0);
    try_region("remote write alone", pages, 8, IBV_ACCESS_REMOTE_WRITE);
    try_region("remote atomics alone", pages, 8, IBV_ACCESS_REMOTE_ATOMIC);
    try_region("relaxed ordering", pages, 8, IBV_ACCESS_RELAXED_ORDERING);
    try_region("an unknown flag", pages, 8, 1 << 15);
    try_region("on demand", pages, 8, IBV_ACCESS_ON_DEMAND);
    try_region("read-only memory to read", pages + page, 8, IBV_ACCESS_REMOTE_READ);
    try_region("read-only memory to write", pages + page, 8, IBV_ACCESS_LOCAL_WRITE);
    try_region("a read-only second page to write", pages, 2 * page, IBV_ACCESS_LOCAL_WRITE);
    try_region("an inaccessible page", pages + 2 * page, 8, 0);
    munmap(pages, 4 * page);
}

static void try_qp(const char *what, struct ibv_qp_cap cap)
{
    struct ibv_qp *qp = ibv_create_qp(
        a.pd,
        &(struct ibv_qp_init_attr){.send_cq = a.cq, .recv_cq = a.cq, .cap = cap, .qp_type = IBV_QPT_RC});

    scene("a queue pair with %s", what);
    saw_error(qp != NULL ? 0 : errno);
    assert_true(qp == NULL || ibv_destroy_qp(qp) == 0);
}

static void try_cq(const char *what, int depth, int vector)
{
    struct ibv_cq *cq = ibv_create_cq(a.context, depth, NULL, NULL, vector);

    scene("a completion queue with %s", what);
    saw_error(cq != NULL ? 0 : errno);
    assert_true(cq == NULL || ibv_destroy_cq(cq) == 0);
}

TEST(objects)
{
    struct ibv_device_attr device;
    struct ibv_gid_entry entry;
    struct ibv_port_attr port;

    assert_int_equal(ibv_query_device(a.context, &device), 0);
    try_qp("no slots", (struct ibv_qp_cap){0});
    try_qp("too many send slots", (struct ibv_qp_cap){.max_send_wr = device.max_qp_wr + 1});
    try_qp("too many receive slots", (struct ibv_qp_cap){.max_recv_wr = device.max_qp_wr + 1});
    try_qp("too many entries", (struct ibv_qp_cap){.max_send_sge = device.max_sge + 1});
    try_qp("512 inline bytes", (struct ibv_qp_cap){.max_inline_data = 512});
    try_qp("513 inline bytes", (struct ibv_qp_cap){.max_inline_data = 513});
    try_cq("no slots", 0, 0);
    try_cq("too many slots", device.max_cqe + 1, 0);
    try_cq("an unknown vector", 1, a.context->num_comp_vectors);
    scene("query port 2");
    saw_error(ibv_query_port(a.context, 2, &port));
    scene("query an empty GID entry");
    saw_error(ibv_query_gid_ex(a.context, 1, 100, &entry, 0));
    scene("query a GID past the table");
    saw_error(ibv_query_gid_ex(a.context, 1, 100000, &entry, 0));
    scene("destroy a completion queue in use");
    saw_error(ibv_destroy_cq(a.cq));
    scene("destroy a completion channel in use");
    saw_error(ibv_destroy_comp_channel(a.channel));
    scene("destroy a domain in use");
    saw_error(ibv_dealloc_pd(a.pd));
}

TEST(posting_in_each_state)
{
    for (size_t i = 0; i < COUNT(states); i++) {
        reach(IBV_QPT_RC, states[i]);
        const int error = post_receive(&a, 8);
        /* Soft-RoCE's receives are posted without a system call, so it flushes a late one at the next. */
        assert_true(states[i] != IBV_QPS_ERR || step_to(&a, a.qp, IBV_QPS_ERR) == 0);
        scene("post a receive in %s", state_name(states[i]));
        saw_outcome(error);
        if (states[i] == IBV_QPS_RTS)
            continue;
        reach(IBV_QPT_RC, states[i]);
        scene("post a write in %s", state_name(states[i]));
        saw_outcome(post(a.qp, request(IBV_WR_RDMA_WRITE, 8)));
    }
    for (size_t i = 0; i < COUNT(states); i++) {
        if (states[i] == IBV_QPS_RTS)
            continue;
        reach(IBV_QPT_RC, states[i]);
        b.attr.timeout = states[i] == IBV_QPS_RTR ? SECOND : AT_ONCE;
        assert_int_equal(connect_qp(&b, b.qp, a.qp->qp_num), 0);
        scene("write to a peer in %s", state_name(states[i]));
        saw_outcome(
            post(b.qp, (struct ibv_send_wr){.opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED}));
    }
}

static struct ibv_qp_cap granted(struct ibv_qp *qp)
{
    struct ibv_qp_init_attr init;
    struct ibv_qp_attr attr;
    assert_int_equal(ibv_query_qp(qp, &attr, IBV_QP_CAP, &init), 0);
    return attr.cap;
}

/* A device may grant more than was asked, so these go by what it reports. */
TEST(capacities)
{
    static struct ibv_sge empty[64];
    struct ibv_recv_wr *bad;
    struct ibv_send_wr wr;
    uint32_t posted = 0;
    int error;

    connected();
    while ((error = post(a.qp, request(IBV_WR_SEND, 8))) == 0)
        posted++;
    scene("sends beyond the granted depth");
    saw("%d, then %s", (int)(posted - granted(a.qp).max_send_wr), strerrorname_np(error));
    for (posted = 0; (error = post_receive(&a, 8)) == 0;)
        posted++;
    scene("receives beyond the granted depth");
    saw("%d, then %s", (int)(posted - granted(a.qp).max_recv_wr), strerrorname_np(error));
    connected();
    wr = request(IBV_WR_RDMA_WRITE, granted(a.qp).max_inline_data + 1);
    wr.send_flags |= IBV_SEND_INLINE;
    scene("too many inline bytes");
    saw_outcome(post(a.qp, wr));
    wr = request(IBV_WR_RDMA_WRITE, 0);
    wr.sg_list = empty;
    wr.num_sge = (int)granted(a.qp).max_send_sge + 1;
    scene("too many entries to send");
    saw_outcome(post(a.qp, wr));
    scene("too many entries to receive");
    saw_outcome(ibv_post_recv(
        a.qp, &(struct ibv_recv_wr){.sg_list = empty, .num_sge = (int)granted(a.qp).max_recv_sge + 1}, &bad));
}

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
static void try_request(const struct operation *operation, enum flaw flaw, struct ibv_ah *ah)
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

    renew(ah != NULL ? IBV_QPT_UD : IBV_QPT_RC);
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
            try_request(&operations[i], flaw, NULL);
    for (enum flaw flaw = NONE; flaw <= SHORT_RECEIVE; flaw++)
        try_request(&operations[SEND], flaw, ah);
    try_request(&operations[SEND_WITH_IMMEDIATE], NONE, ah);
    assert_int_equal(ibv_destroy_ah(ah), 0);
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

int main(int argc, char **argv)
{
#define SCENES(name) cmocka_unit_test_setup_teardown(name, open_both, close_both)
    const struct CMUnitTest tests[] = {
        SCENES(steps_between_states),
        SCENES(attributes_of_each_step),
        SCENES(values_of_attributes),
        SCENES(registration),
        SCENES(objects),
        SCENES(posting_in_each_state),
        SCENES(capacities),
        SCENES(each_operation_with_each_flaw),
        SCENES(odd_requests),
        SCENES(ends_that_disagree),
        SCENES(a_path_wider_than_the_port),
        SCENES(datagrams),
        SCENES(completion_queues),
    };
    int failures;

    transcript_open(argc > 1 ? argv[1] : NULL);
    failures = cmocka_run_group_tests(tests, NULL, NULL);
    return failures + transcript_close() != 0;
}
