/* SPDX-License-Identifier: Apache-2.0 */
/* Scenes of shared receive queues, memory windows, extended completion queues and long UC messages. */
#include "scenes.h"

enum {
    WINDOW_BYTES = 4096
};

static void saw_send(uint32_t length)
{
    saw_outcome(post(a.qp, request(IBV_WR_SEND, length)));
}

TEST(shared_receives)
{
    struct ibv_srq_attr attr = {.srq_limit = 2};
    struct ibv_recv_wr *bad;

    share_receives(&b);
    renew(IBV_QPT_RC);
    a.attr.rnr_retry = 1;
    connect_pair();
    scene("SRQ: a send, with no receive");
    saw_send(8);
    connected();
    scene("SRQ: a receive posted to the queue pair");
    saw_error(ibv_post_recv(b.qp, &(struct ibv_recv_wr){0}, &bad));
    scene("SRQ: too many entries");
    saw_error(ibv_post_srq_recv(
        b.srq, &(struct ibv_recv_wr){.sg_list = (struct ibv_sge[9]){{0}}, .num_sge = 9}, &bad));
    scene("SRQ: destroy it under a queue pair");
    saw_error(ibv_destroy_srq(b.srq));
    for (int i = 0; i < 5; i++)
        assert_int_equal(post_receive(&b, i < 4 ? BYTES : 4), 0);
    scene("SRQ: a long send");
    saw_send(BYTES);
    scene("SRQ: a limit above its depth");
    saw_error(ibv_modify_srq(b.srq, &(struct ibv_srq_attr){.srq_limit = 1000}, IBV_SRQ_LIMIT));
    scene("SRQ: set a limit");
    saw_error(ibv_modify_srq(b.srq, &attr, IBV_SRQ_LIMIT));
    scene("SRQ: its queue pair enters ERR");
    saw_outcome(step_to(&b, b.qp, IBV_QPS_ERR));
    connected();
    for (int left = 3; left > 0; left--) {
        scene("SRQ: a send to a new queue pair leaves %d", left);
        saw_send(8);
    }
    assert_int_equal(ibv_query_srq(b.srq, &attr), 0);
    scene("SRQ: the limit, once reached");
    saw("%u", attr.srq_limit);
    assert_int_equal(post_receive(&b, 100), 0);
    scene("SRQ: a short receive");
    saw_send(8);
    renew(IBV_QPT_UC);
    connect_pair();
    scene("SRQ: the receive after it, on UC");
    saw_send(8);
    scene("SRQ: of no depth");
    saw_error(ibv_create_srq(b.pd, &(struct ibv_srq_init_attr){.attr = {0, 1, 0}}) != NULL ? 0 : errno);
}

TEST(long_unreliable_messages)
{
    renew(IBV_QPT_UC);
    a.attr.sq_psn++;
    connect_pair();
    assert_int_equal(post_receive(&b, BYTES), 0);
    scene("UC: a long send, with another PSN than expected");
    saw_send(70000);
    assert_int_equal(step_to(&b, b.qp, IBV_QPS_ERR), 0);
    scene("UC: a send to a peer in ERR");
    saw_send(8);
}

static struct ibv_mr *bindable;
static struct ibv_mw *window;
static uint32_t window_key;

/* The window is b's, onto the start of its memory. */
static void new_window(enum ibv_mw_type type, int region_access)
{
    assert_true(window == NULL || (ibv_dealloc_mw(window) == 0 && ibv_dereg_mr(bindable) == 0));
    window = NULL;
    connected();
    if (type == 0)
        return;
    bindable = ibv_reg_mr(b.pd, b.memory, 2 * WINDOW_BYTES, region_access);
    window = ibv_alloc_mw(b.pd, type);
    assert_true(bindable != NULL && window != NULL);
    window_key = window->rkey;
}

static int bind_window(uint64_t length, unsigned int access)
{
    const struct ibv_mw_bind_info info = {bindable, (uintptr_t)b.memory, length, access};

    window_key = ibv_inc_rkey(window_key);
    if (window->type == IBV_MW_TYPE_1)
        return ibv_bind_mw(b.qp, window, &(struct ibv_mw_bind){0, IBV_SEND_SIGNALED, info});
    const int error = post(b.qp, (struct ibv_send_wr){.opcode = IBV_WR_BIND_MW,
                                                      .send_flags = IBV_SEND_SIGNALED,
                                                      .bind_mw = {window, window_key, info}});
    window->rkey = window_key;
    return error;
}

static void bound_window(enum ibv_mw_type type)
{
    new_window(type, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
    assert_int_equal(bind_window(WINDOW_BYTES, IBV_ACCESS_REMOTE_WRITE), 0);
    assert_int_equal(next(&b).opcode, IBV_WC_BIND_MW);
}

static void saw_through_window(enum ibv_wr_opcode opcode, uint32_t key, uint64_t offset)
{
    struct ibv_send_wr wr = request(opcode, 8);

    wr.wr.rdma.rkey = key;
    wr.wr.rdma.remote_addr += offset;
    saw_outcome(post(a.qp, wr));
}

static void saw_invalidation(struct end *end, enum ibv_wr_opcode opcode)
{
    struct ibv_send_wr wr = request(opcode, 8);

    wr.invalidate_rkey = window_key;
    wr.num_sge = opcode == IBV_WR_SEND_WITH_INV;
    saw_outcome(post(end->qp, wr));
}

static void windows_of(enum ibv_mw_type type)
{
    const int rights = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND;

    new_window(type, rights);
    scene("window %d: a write before it is bound", type);
    saw_through_window(IBV_WR_RDMA_WRITE, window_key, 0);
    bound_window(type);
    scene("window %d: a write at its end", type);
    saw_through_window(IBV_WR_RDMA_WRITE, window_key, WINDOW_BYTES - 8);
    bound_window(type);
    scene("window %d: a write past its region", type);
    saw_through_window(IBV_WR_RDMA_WRITE, window_key, 2 * WINDOW_BYTES - 4);
    bound_window(type);
    scene("window %d: a read without the right", type);
    saw_through_window(IBV_WR_RDMA_READ, window_key, 0);
    bound_window(type);
    scene("window %d: a write with another tag", type);
    saw_through_window(IBV_WR_RDMA_WRITE, window_key ^ 1, 0);
    bound_window(type);
    scene("window %d: bind it again", type);
    saw_outcome(bind_window(WINDOW_BYTES, IBV_ACCESS_REMOTE_READ));
    bound_window(type);
    scene("window %d: invalidate it", type);
    saw_invalidation(&b, IBV_WR_LOCAL_INV);
    new_window(type, IBV_ACCESS_LOCAL_WRITE);
    scene("window %d: bind to a region that does not allow it", type);
    saw_outcome(bind_window(WINDOW_BYTES, IBV_ACCESS_REMOTE_WRITE));
    new_window(type, IBV_ACCESS_MW_BIND);
    scene("window %d: bind for writes to a region that is not writable", type);
    saw_outcome(bind_window(WINDOW_BYTES, IBV_ACCESS_REMOTE_WRITE));
    new_window(type, rights);
    scene("window %d: bind past the region", type);
    saw_outcome(bind_window(3 * WINDOW_BYTES, IBV_ACCESS_REMOTE_WRITE));
    new_window(type, rights);
    scene("window %d: bind to nothing", type);
    saw_outcome(bind_window(0, IBV_ACCESS_REMOTE_WRITE));
}

TEST(windows)
{
    windows_of(IBV_MW_TYPE_1);
    windows_of(IBV_MW_TYPE_2);
    bound_window(IBV_MW_TYPE_2);
    assert_int_equal(post_receive(&b, 8), 0);
    scene("window 2: a send that invalidates it");
    saw_invalidation(&a, IBV_WR_SEND_WITH_INV);
    scene("window 2: a write after that");
    saw_through_window(IBV_WR_RDMA_WRITE, window_key, 0);
    bound_window(IBV_MW_TYPE_1);
    scene("window 1: deregister its region");
    saw_error(ibv_dereg_mr(bindable));
    connected();
    scene("window 1: a write to another queue pair");
    saw_through_window(IBV_WR_RDMA_WRITE, window_key, 0);
    new_window(0, 0);
}

TEST(extended_completions)
{
    struct ibv_cq_init_attr_ex attr = {.cqe = 4 * DEPTH, .wc_flags = IBV_WC_STANDARD_FLAGS};
    struct ibv_cq_ex *cq = ibv_create_cq_ex(b.context, &attr);
    struct ibv_poll_cq_attr poll = {0};
    struct ibv_send_wr wr = request(IBV_WR_SEND_WITH_IMM, 5);
    struct ibv_cq *plain = b.cq;

    assert_non_null(cq);
    scene("extended CQ: poll an empty one");
    saw_error(ibv_start_poll(cq, &poll));
    b.cq = ibv_cq_ex_to_cq(cq);
    connected();
    wr.imm_data = 77;
    assert_int_equal(post_receive(&b, 9), 0);
    assert_int_equal(run(wr), IBV_WC_SUCCESS);
    AWAIT(ibv_start_poll(cq, &poll) == 0);
    scene("extended CQ: a receive");
    saw("id %d, status %d, opcode %d, %u bytes, immediate %u, flags %#x, own number %d", (int)cq->wr_id,
        cq->status, ibv_wc_read_opcode(cq), ibv_wc_read_byte_len(cq), ibv_wc_read_imm_data(cq),
        ibv_wc_read_wc_flags(cq) & (IBV_WC_GRH | IBV_WC_WITH_IMM), ibv_wc_read_qp_num(cq) == b.qp->qp_num);
    scene("extended CQ: poll past the last");
    const int error = ibv_next_poll(cq);
    saw_error(error);
    ibv_end_poll(cq);
    b.cq = plain;
    renew(IBV_QPT_RC);
    assert_int_equal(ibv_destroy_cq(ibv_cq_ex_to_cq(cq)), 0);
    attr.cqe = 0;
    scene("extended CQ: of no depth");
    saw_error(ibv_create_cq_ex(b.context, &attr) != NULL ? 0 : errno);
}

int play_feature_scenes(void)
{
    const struct CMUnitTest scenes[] = {
        SCENES(shared_receives),
        SCENES(long_unreliable_messages),
        SCENES(extended_completions),
        SCENES(windows),
    };
    return cmocka_run_group_tests(scenes, NULL, NULL);
}
