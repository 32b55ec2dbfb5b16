#include "verbs_rig.h"

struct end a, b;

struct ibv_qp *new_qp(const struct end *end, enum ibv_qp_type type)
{
    struct ibv_qp_init_attr_ex attr = {
        .send_cq = end->cq,
        .recv_cq = end->cq,
        .srq = end->srq,
        .cap = {DEPTH, DEPTH, 2, 1, INLINE_BYTES},
        .qp_type = type,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = end->pd,
        .send_ops_flags = type == IBV_QPT_RC ? IBV_QP_EX_WITH_RDMA_WRITE : IBV_QP_EX_WITH_SEND,
    };
    struct ibv_qp *qp = ibv_create_qp_ex(end->context, &attr);
    assert_non_null(qp);
    return qp;
}

static uint8_t ipv4_gid_index(struct ibv_context *context)
{
    struct ibv_gid_entry entry;

    for (int index = 0; index < GID_IPV4; index++)
        if (ibv_query_gid_ex(context, 1, index, &entry, 0) == 0 && entry.gid_type == IBV_GID_TYPE_ROCE_V2 &&
            entry.gid.raw[0] == 0)
            return index;
    return GID_IPV4;
}

void default_attributes(struct end *end)
{
    const uint8_t index = ipv4_gid_index(end->context);

    end->attr = (struct ibv_qp_attr){
        .path_mtu = IBV_MTU_1024,
        .qkey = QKEY,
        .rq_psn = PSN,
        .sq_psn = PSN,
        .qp_access_flags = ALL_ACCESS,
        .ah_attr = {.grh = {.sgid_index = index, .hop_limit = 9}, .is_global = 1, .port_num = 1},
        .max_rd_atomic = 4,
        .max_dest_rd_atomic = 4,
        .min_rnr_timer = 12,
        .port_num = 1,
        .timeout = 8,
        .retry_cnt = 2,
        .rnr_retry = 7,
    };
    assert_int_equal(ibv_query_gid(end->context, 1, index, &end->attr.ah_attr.grh.dgid), 0);
}

void open_end(struct end *end, int device, enum ibv_qp_type type)
{
    int count;
    struct ibv_device **list = ibv_get_device_list(&count);

    assert_non_null(list);
    end->context = ibv_open_device(list[device % count]);
    ibv_free_device_list(list);
    assert_non_null(end->context);
    end->pd = ibv_alloc_pd(end->context);
    end->channel = ibv_create_comp_channel(end->context);
    end->cq = ibv_create_cq(end->context, 4 * DEPTH, end, end->channel, 0);
    end->memory = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    end->mr = ibv_reg_mr(end->pd, end->memory, BYTES, ALL_ACCESS);
    assert_non_null(end->mr);
    end->qp = new_qp(end, type);
    default_attributes(end);
}

void share_receives(struct end *end)
{
    const enum ibv_qp_type type = end->qp->qp_type;

    assert_int_equal(ibv_destroy_qp(end->qp), 0);
    end->srq = ibv_create_srq(end->pd, &(struct ibv_srq_init_attr){.attr = {DEPTH, 1, 0}});
    assert_non_null(end->srq);
    end->qp = new_qp(end, type);
}

void close_end(struct end *end)
{
    if (end->context == NULL)
        return;
    assert_int_equal(ibv_destroy_qp(end->qp), 0);
    assert_true(end->srq == NULL || ibv_destroy_srq(end->srq) == 0);
    end->srq = NULL;
    assert_int_equal(ibv_dereg_mr(end->mr), 0);
    assert_int_equal(ibv_destroy_cq(end->cq), 0);
    assert_int_equal(ibv_destroy_comp_channel(end->channel), 0);
    assert_int_equal(ibv_dealloc_pd(end->pd), 0);
    assert_int_equal(ibv_close_device(end->context), 0);
    munmap(end->memory, BYTES);
    end->context = NULL;
}

enum ibv_qp_state state_of(struct ibv_qp *qp)
{
    struct ibv_qp_init_attr init;
    struct ibv_qp_attr attr;
    assert_int_equal(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init), 0);
    return attr.qp_state;
}

const char *state_name(enum ibv_qp_state state)
{
    static const char *const names[] = {"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
    return names[state];
}

int mask_for(enum ibv_qp_type type, enum ibv_qp_state state)
{
    static const int rc[IBV_QPS_ERR + 1] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] =
            IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC,
    };
    static const int ud[IBV_QPS_ERR + 1] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, [IBV_QPS_RTS] = IBV_QP_SQ_PSN};

    static const int uc[IBV_QPS_ERR + 1] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
        [IBV_QPS_RTS] = IBV_QP_SQ_PSN,
    };

    return IBV_QP_STATE | (type == IBV_QPT_RC ? rc : type == IBV_QPT_UC ? uc : ud)[state];
}

int step_to(struct end *end, struct ibv_qp *qp, enum ibv_qp_state state)
{
    end->attr.qp_state = state;
    return ibv_modify_qp(qp, &end->attr, mask_for(qp->qp_type, state));
}

int connect_qp(struct end *end, struct ibv_qp *qp, uint32_t peer)
{
    int error = 0;

    end->attr.dest_qp_num = peer;
    for (int state = IBV_QPS_RESET; state <= IBV_QPS_RTS && error == 0; state++)
        error = step_to(end, qp, state);
    return error;
}

void connect_pair(void)
{
    assert_int_equal(connect_qp(&a, a.qp, b.qp->qp_num), 0);
    assert_int_equal(connect_qp(&b, b.qp, a.qp->qp_num), 0);
}

struct ibv_send_wr request(enum ibv_wr_opcode opcode, uint32_t length)
{
    struct ibv_send_wr wr = {
        .sg_list = &a.sge, .num_sge = 1, .opcode = opcode, .send_flags = IBV_SEND_SIGNALED};

    a.sge = (struct ibv_sge){(uintptr_t)a.memory, length, a.mr->lkey};
    wr.wr.rdma.remote_addr = (uintptr_t)b.memory;
    if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
        wr.wr.atomic.rkey = b.mr->rkey;
    else
        wr.wr.rdma.rkey = b.mr->rkey;
    return wr;
}

int post(struct ibv_qp *qp, struct ibv_send_wr wr)
{
    struct ibv_send_wr *bad;
    return ibv_post_send(qp, &wr, &bad);
}

int post_receive(struct end *end, uint32_t length)
{
    struct ibv_sge sge = {(uintptr_t)end->memory, length, end->mr->lkey};
    struct ibv_recv_wr *bad;
    struct ibv_recv_wr wr = {.wr_id = length, .sg_list = &sge, .num_sge = 1};
    return end->srq != NULL ? ibv_post_srq_recv(end->srq, &wr, &bad) : ibv_post_recv(end->qp, &wr, &bad);
}

struct ibv_wc next(const struct end *end)
{
    struct ibv_wc wc;
    AWAIT(ibv_poll_cq(end->cq, 1, &wc) == 1);
    return wc;
}

enum ibv_wc_status run(struct ibv_send_wr wr)
{
    assert_int_equal(post(a.qp, wr), 0);
    return next(&a).status;
}

enum ibv_event_type next_event(const struct end *end)
{
    struct ibv_async_event event;

    await_readable(end->context->async_fd);
    assert_int_equal(ibv_get_async_event(end->context, &event), 0);
    ibv_ack_async_event(&event);
    return event.event_type;
}
