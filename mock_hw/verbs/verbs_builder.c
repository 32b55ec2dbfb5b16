/* The ibv_wr_* calls, which build a batch of work requests and post all of it or none. */
#include "verbs_mock.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct verbs_builder {
    pthread_mutex_t lock; /* from ibv_wr_start to its end, as in a provider */
    uint64_t operations;
    int error;
    uint32_t count;
    struct engine_work *first;
    struct engine_work **end;
    bool building;
    struct ibv_send_wr wr;
    struct ibv_sge sges[MOCK_MAX_SGE];
    uint8_t inline_data[MOCK_MAX_INLINE_BYTES];
};

static const char call[] = "ibv_wr_complete";

static struct verbs_builder *builder_of(struct ibv_qp_ex *qp)
{
    return ((struct verbs_qp *)qp)->builder;
}

static void refuse(struct verbs_builder *builder, const char *reason)
{
    ENGINE_LOCKED();
    builder->error = engine_refuse(EINVAL, call, "%s", reason);
}

static void finish_request(struct ibv_qp_ex *qp)
{
    ENGINE_LOCKED();
    struct verbs_builder *builder = builder_of(qp);

    if (builder->building && builder->error == 0) {
        builder->error = verbs_prepare((struct verbs_qp *)qp, &builder->wr, builder->count++, builder->end);
        if (builder->error == 0)
            builder->end = &(*builder->end)->next;
    }
    builder->building = false;
}

static struct ibv_send_wr *begin(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode)
{
    struct verbs_builder *builder = builder_of(qp);

    finish_request(qp);
    /* An operation's bit in send_ops_flags is its opcode. */
    if ((builder->operations >> opcode & 1) == 0)
        refuse(builder, "the operation is not among the queue pair's send_ops_flags");
    builder->building = true;
    builder->wr = (struct ibv_send_wr){
        .wr_id = qp->wr_id, .sg_list = builder->sges, .opcode = opcode, .send_flags = qp->wr_flags};
    return &builder->wr;
}

static struct ibv_send_wr *begin_rdma(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode, uint32_t rkey,
                                      uint64_t address)
{
    struct ibv_send_wr *wr = begin(qp, opcode);
    wr->wr.rdma.rkey = rkey;
    wr->wr.rdma.remote_addr = address;
    return wr;
}

static struct ibv_send_wr *begin_atomic(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode, uint32_t rkey,
                                        uint64_t address, uint64_t operand)
{
    struct ibv_send_wr *wr = begin(qp, opcode);
    wr->wr.atomic.rkey = rkey;
    wr->wr.atomic.remote_addr = address;
    wr->wr.atomic.compare_add = operand;
    return wr;
}

static void wr_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address)
{
    begin_rdma(qp, IBV_WR_RDMA_WRITE, rkey, address);
}

static void wr_write_imm(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, __be32 immediate)
{
    begin_rdma(qp, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, address)->imm_data = immediate;
}

static void wr_read(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address)
{
    begin_rdma(qp, IBV_WR_RDMA_READ, rkey, address);
}

static void wr_send(struct ibv_qp_ex *qp)
{
    begin(qp, IBV_WR_SEND);
}

static void wr_send_imm(struct ibv_qp_ex *qp, __be32 immediate)
{
    begin(qp, IBV_WR_SEND_WITH_IMM)->imm_data = immediate;
}

static void wr_send_invalidate(struct ibv_qp_ex *qp, uint32_t rkey)
{
    begin(qp, IBV_WR_SEND_WITH_INV)->invalidate_rkey = rkey;
}

static void wr_invalidate(struct ibv_qp_ex *qp, uint32_t rkey)
{
    begin(qp, IBV_WR_LOCAL_INV)->invalidate_rkey = rkey;
}

static void wr_bind(struct ibv_qp_ex *qp, struct ibv_mw *mw, uint32_t rkey,
                    const struct ibv_mw_bind_info *info)
{
    struct ibv_send_wr *wr = begin(qp, IBV_WR_BIND_MW);
    wr->bind_mw.mw = mw;
    wr->bind_mw.rkey = rkey;
    wr->bind_mw.bind_info = *info;
}

static void wr_compare_swap(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, uint64_t compare,
                            uint64_t swap)
{
    begin_atomic(qp, IBV_WR_ATOMIC_CMP_AND_SWP, rkey, address, compare)->wr.atomic.swap = swap;
}

static void wr_fetch_add(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, uint64_t add)
{
    begin_atomic(qp, IBV_WR_ATOMIC_FETCH_AND_ADD, rkey, address, add);
}

static void wr_set_ud_addr(struct ibv_qp_ex *qp, struct ibv_ah *ah, uint32_t number, uint32_t qkey)
{
    struct ibv_send_wr *wr = &builder_of(qp)->wr;
    wr->wr.ud.ah = ah;
    wr->wr.ud.remote_qpn = number;
    wr->wr.ud.remote_qkey = qkey;
}

static void wr_set_sge_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_sge *list)
{
    struct verbs_builder *builder = builder_of(qp);

    if (count > MOCK_MAX_SGE)
        refuse(builder, "too many scatter entries");
    else if ((builder->wr.send_flags & IBV_SEND_INLINE) != 0)
        refuse(builder, "wr_flags has IBV_SEND_INLINE, but the data is not set inline");
    for (size_t i = 0; builder->error == 0 && i < count; i++)
        builder->sges[i] = list[i];
    builder->wr.num_sge = (int)count;
}

static void wr_set_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t address, uint32_t length)
{
    wr_set_sge_list(qp, 1, &(struct ibv_sge){.addr = address, .length = length, .lkey = lkey});
}

static void wr_set_inline_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_data_buf *list)
{
    struct verbs_builder *builder = builder_of(qp);
    size_t length = 0;

    /* The request then names the builder's buffer, with no key, and fails as on Soft-RoCE. */
    if ((builder->wr.send_flags & IBV_SEND_INLINE) == 0 &&
        verbs_config(qp->qp_base.context)->profile->soft_roce) {
        ENGINE_LOCKED();
        engine_refuse(EINVAL, call, "inline data without IBV_SEND_INLINE in wr_flags, which Soft-RoCE needs");
    } else {
        builder->wr.send_flags |= IBV_SEND_INLINE;
    }
    for (size_t i = 0; i < count && builder->error == 0; length += list[i++].length) {
        if (list[i].length > sizeof(builder->inline_data) - length)
            refuse(builder, "too much inline data");
        else if (list[i].length > 0)
            memcpy(builder->inline_data + length, list[i].addr, list[i].length);
    }
    builder->sges[0] = (struct ibv_sge){.addr = (uintptr_t)builder->inline_data, .length = (uint32_t)length};
    builder->wr.num_sge = 1;
}

static void wr_set_inline(struct ibv_qp_ex *qp, void *address, size_t length)
{
    wr_set_inline_list(qp, 1, &(struct ibv_data_buf){.addr = address, .length = length});
}

static void wr_start(struct ibv_qp_ex *qp)
{
    struct verbs_builder *builder = builder_of(qp);

    pthread_mutex_lock(&builder->lock);
    builder->error = 0;
    builder->count = 0;
    builder->building = false;
    builder->end = &builder->first;
}

static void wr_abort(struct ibv_qp_ex *qp)
{
    struct verbs_builder *builder = builder_of(qp);

    engine_work_free_all(builder->first);
    builder->first = NULL;
    pthread_mutex_unlock(&builder->lock);
}

static int post_batch(struct verbs_qp *qp)
{
    ENGINE_LOCKED();
    struct verbs_builder *builder = qp->builder;
    const int error = builder->error != 0 ? builder->error : engine_call_fault("ibv_post_send");

    while (error == 0 && builder->first != NULL) {
        struct engine_work *work = builder->first;
        builder->first = work->next;
        engine_post(&qp->engine, work);
    }
    return error;
}

static int wr_complete(struct ibv_qp_ex *qp)
{
    int error;

    finish_request(qp);
    error = post_batch((struct verbs_qp *)qp);
    wr_abort(qp);
    return error;
}

static uint64_t operations_of(const struct verbs_qp *qp)
{
    const struct mock_device *device = qp->engine.context->device->config;
    const enum engine_service service = qp->engine.service;
    uint64_t operations = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;

    if (engine_carries(service, ENGINE_WRITE))
        operations |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
    if (engine_carries(service, ENGINE_READ))
        operations |= IBV_QP_EX_WITH_RDMA_READ;
    if (engine_carries(service, ENGINE_FETCH_ADD) && device->atomics)
        operations |= IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
    if (engine_carries(service, ENGINE_BIND) && (device->profile->features & MOCK_HAS_WINDOWS) != 0)
        operations |= IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_SEND_WITH_INV;
    return operations;
}

int verbs_builder_create(struct verbs_qp *qp, uint64_t operations)
{
    struct ibv_qp_ex *calls = &qp->public;

    if (verbs_require(calls->qp_base.context, MOCK_HAS_BUILDER, "ibv_create_qp") != 0)
        return errno;
    if ((operations & ~operations_of(qp)) != 0)
        return engine_absent("ibv_create_qp", "queue pair of this type with all of these send_ops_flags");
    qp->builder = calloc(1, sizeof(*qp->builder));
    if (qp->builder == NULL)
        return ENOMEM;
    pthread_mutex_init(&qp->builder->lock, NULL);
    qp->builder->operations = operations;
    calls->wr_atomic_cmp_swp = wr_compare_swap;
    calls->wr_atomic_fetch_add = wr_fetch_add;
    calls->wr_rdma_read = wr_read;
    calls->wr_rdma_write = wr_write;
    calls->wr_rdma_write_imm = wr_write_imm;
    calls->wr_send = wr_send;
    calls->wr_send_imm = wr_send_imm;
    calls->wr_send_inv = wr_send_invalidate;
    calls->wr_local_inv = wr_invalidate;
    calls->wr_bind_mw = wr_bind;
    calls->wr_set_ud_addr = wr_set_ud_addr;
    calls->wr_set_inline_data = wr_set_inline;
    calls->wr_set_inline_data_list = wr_set_inline_list;
    calls->wr_set_sge = wr_set_sge;
    calls->wr_set_sge_list = wr_set_sge_list;
    calls->wr_start = wr_start;
    calls->wr_complete = wr_complete;
    calls->wr_abort = wr_abort;
    return 0;
}

void verbs_builder_destroy(struct verbs_qp *qp)
{
    if (qp->builder != NULL)
        pthread_mutex_destroy(&qp->builder->lock);
    free(qp->builder);
}
