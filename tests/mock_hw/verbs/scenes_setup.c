/* Scenes of objects, states, attributes and capacities. */
#include "scenes.h"

static const enum ibv_qp_type types[] = {IBV_QPT_RC, IBV_QPT_UD, IBV_QPT_UC};
static const enum ibv_qp_state states[] = {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS,
                                           IBV_QPS_ERR};

static void reach(enum ibv_qp_type type, enum ibv_qp_state state)
{
    renew(type);
    for (size_t i = 1; i < COUNT(states) && states[i] <= state; i++)
        assert_int_equal(step_to(&a, a.qp, states[i]), 0);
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
    a.attr.cur_qp_state = IBV_QPS_INIT;
    scene("a wrong cur_qp_state");
    saw_error(ibv_modify_qp(a.qp, &a.attr, IBV_QP_STATE | IBV_QP_CUR_STATE));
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
    try_region("window binding", pages, 8, ALL_ACCESS | IBV_ACCESS_MW_BIND);
    try_region("zero based", pages, 8, ALL_ACCESS | IBV_ACCESS_ZERO_BASED);
    try_region("huge pages", pages, 8, ALL_ACCESS | IBV_ACCESS_HUGETLB);
    scene("register with an iova at another offset in its page");
    saw_error(ibv_reg_mr_iova(a.pd, pages + 16, 8, 0, 0) != NULL ? 0 : errno);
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
    for (enum ibv_rate rate = IBV_RATE_MAX; rate <= IBV_RATE_600_GBPS; rate++) {
        scene("rate %d", rate);
        saw("%d %d %d %d", ibv_rate_to_mult(rate), ibv_rate_to_mbps(rate),
            mult_to_ibv_rate(ibv_rate_to_mult(rate)), mbps_to_ibv_rate(ibv_rate_to_mbps(rate)));
    }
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
    struct ibv_context *other = ibv_open_device(a.context->device);
    static struct ibv_pd *volatile left; /* so that a leak checker finds it */
    left = ibv_alloc_pd(other);
    assert_non_null(left);
    scene("close a device with a domain left");
    saw("%d", ibv_close_device(other));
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

int play_setup_scenes(void)
{
    const struct CMUnitTest scenes[] = {
        SCENES(steps_between_states),
        SCENES(attributes_of_each_step),
        SCENES(values_of_attributes),
        SCENES(registration),
        SCENES(objects),
        SCENES(posting_in_each_state),
        SCENES(capacities),
    };
    return cmocka_run_group_tests(scenes, NULL, NULL);
}
