/* The data path: the engine's requests as work requests, and work completions as its completions. */
#include <errno.h>
#include <stdlib.h>

#include "roce.h"

static int submit(struct kit_channel *base, uint32_t queue, const struct kit_rdma_request *requests,
                  uint32_t count)
{
    struct ibv_send_wr wrs[KIT_RDMA_DOORBELL];
    struct ibv_sge sges[KIT_RDMA_DOORBELL];
    struct ibv_send_wr *refused = NULL;

    for (uint32_t i = 0; i < count; i++) {
        const struct kit_rdma_request *request = &requests[i];
        const uint32_t flags = request->flags;
        struct ibv_send_wr *wr = &wrs[i];

        sges[i] = (struct ibv_sge){(uintptr_t)request->local, request->bytes, (uint32_t)request->local_key};
        wr->wr_id = request->id;
        wr->next = i + 1 < count ? wr + 1 : NULL;
        wr->sg_list = &sges[i];
        wr->num_sge = request->bytes != 0; /* some devices read a length of 0 as 2 GiB */
        wr->opcode = (flags & KIT_RDMA_READ)      ? IBV_WR_RDMA_READ
                     : (flags & KIT_RDMA_MESSAGE) ? IBV_WR_RDMA_WRITE_WITH_IMM
                                                  : IBV_WR_RDMA_WRITE;
        wr->send_flags = ((flags & KIT_RDMA_SIGNAL) ? IBV_SEND_SIGNALED : 0U) |
                         ((flags & KIT_RDMA_INLINE) ? IBV_SEND_INLINE : 0U) |
                         ((flags & KIT_RDMA_MESSAGE) ? IBV_SEND_SOLICITED : 0U) |
                         ((flags & KIT_RDMA_AFTER_READS) ? IBV_SEND_FENCE : 0U);
        wr->imm_data = htobe32(request->message);
        wr->wr.rdma.remote_addr = request->remote;
        wr->wr.rdma.rkey = (uint32_t)request->remote_key;
    }
    const int error = ibv_post_send(roce_channel_of(base)->qps[queue], wrs, &refused);
    return error != 0 ? -abs(error) : (int)count;
}

/* An inline write needs no lkey. */
static int write_inline(struct kit_channel *base, uint64_t remote, uint64_t remote_key, const void *local,
                        uint32_t bytes, uint64_t local_key)
{
    struct roce_channel *channel = roce_channel_of(base);
    (void)local_key;

    channel->small_sge.addr = (uintptr_t)local;
    channel->small_sge.length = bytes;
    channel->small_wr.wr.rdma.remote_addr = remote;
    channel->small_wr.wr.rdma.rkey = (uint32_t)remote_key;
    return ibv_post_send(channel->qps[0], &channel->small_wr, &channel->refused_wr);
}

/* A write with immediate data puts nothing in its receive, so these have no buffer. */
static int receive(struct kit_channel *base, uint32_t queue, const struct kit_rdma_request *request,
                   uint32_t count)
{
    struct ibv_recv_wr wrs[KIT_RDMA_DOORBELL];
    struct ibv_recv_wr *refused = NULL;

    for (uint32_t i = 0; i < count; i++)
        wrs[i] = (struct ibv_recv_wr){.wr_id = request->id, .next = i + 1 < count ? &wrs[i + 1] : NULL};
    return -abs(ibv_post_recv(roce_channel_of(base)->qps[queue], wrs, &refused));
}

static struct kit_rdma_completion failure(enum ibv_wc_status status)
{
    struct kit_rdma_completion done = {.error = HCCL_E_ROCE_TRANSFER, .cause = ibv_wc_status_str(status)};

    switch (status) {
    case IBV_WC_RETRY_EXC_ERR:
        done.error = HCCL_E_NETWORK;
        done.cause = "transport retries exceeded: the peer or the path is down, or drops this traffic class";
        break;
    case IBV_WC_REM_ACCESS_ERR:
        done.error = HCCL_E_REMOTE;
        done.cause =
            "remote access error: the peer has unregistered that memory, or it is another endpoint's";
        break;
    case IBV_WC_LOC_PROT_ERR:
        done.cause = "local protection error: memory was unregistered before a fence ended its transfer";
        break;
    case IBV_WC_LOC_QP_OP_ERR:
        done.cause = "local QP operation error: on Soft-RoCE, memory unregistered before a fence ended its "
                     "transfer";
        break;
    case IBV_WC_WR_FLUSH_ERR:
        done.cause = "requests were flushed: the queue pair failed, as it does on refusing one of the peer's";
        break;
    default:
        break;
    }
    return done;
}

static int poll_cq(struct kit_channel *base, struct kit_rdma_completion *done, uint32_t capacity)
{
    struct ibv_wc wcs[KIT_RDMA_POLL_BATCH];
    const int polled = ibv_poll_cq(roce_channel_of(base)->cq, (int)capacity, wcs);

    if (polled < 0)
        return -EIO;
    for (int i = 0; i < polled; i++) {
        const struct ibv_wc *wc = &wcs[i];
        if (wc->status != IBV_WC_SUCCESS)
            done[i] = failure(wc->status);
        else
            done[i] = (struct kit_rdma_completion){
                .id = wc->wr_id, .message = (wc->wc_flags & IBV_WC_WITH_IMM) ? be32toh(wc->imm_data) : 0};
    }
    return polled;
}

static int request_event(struct kit_channel *base, enum kit_rdma_events events)
{
    return -abs(ibv_req_notify_cq(roce_channel_of(base)->cq, events == KIT_RDMA_MESSAGE_EVENTS));
}

/* If this fails, destroying the queue pairs still stops them. */
static void halt(struct kit_channel *base)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_ERR};
    for (uint32_t i = 0; i < roce_channel_of(base)->shape->queues; i++)
        ibv_modify_qp(roce_channel_of(base)->qps[i], &attr, IBV_QP_STATE);
}

const struct kit_rdma_driver roce_driver = {
    .bare_bytes = 0,
    .open = roce_open,
    .describe = roce_describe,
    .connect = roce_connect,
    .submit = submit,
    .receive = receive,
    .poll = poll_cq,
    .request_event = request_event,
    .write_inline = write_inline,
    .halt = halt,
    .close = roce_close,
};
