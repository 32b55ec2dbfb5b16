/* SPDX-License-Identifier: Apache-2.0 */
/* The least driver on libibverbs: one RoCE v2 queue pair for each channel. The kit does the rest. */
#include <errno.h>
#include <infiniband/verbs.h>
#include <sys/param.h>

#include "kit_rdma.h"

enum {
    PROTOCOL = 1000,
    MAX_GIDS = 256,       /* of one device that are searched */
    READS_UNDER_WAY = 16, /* at most; a device may allow fewer */
    /* What `describe` tells the peer. */
    AT_GID = 0,
    AT_QUEUE = 16,
    AT_SEQUENCE = 20,
    AT_MTU = 24,
    AT_READS = 25,
    BLOB_BYTES = 26,
};

struct starter_endpoint {
    struct kit_endpoint kit;
    struct ibv_context *device;
    struct ibv_device_attr limits;
    struct ibv_gid_entry gid;
    struct ibv_pd *pd;
};

struct starter_channel {
    struct kit_channel kit;
    struct kit_watch watch;
    struct ibv_comp_channel *events;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    uint32_t first_sequence;
    uint8_t mtu, reads;
};

static bool find_gid(struct starter_endpoint *self)
{
    struct ibv_gid_entry gids[MAX_GIDS];
    for (ssize_t i = ibv_query_gid_table(self->device, gids, MAX_GIDS, 0) - 1; i >= 0; i--) {
        self->gid = gids[i];
        if (gids[i].gid_type == IBV_GID_TYPE_ROCE_V2 && !memcmp(&gids[i].gid, &self->kit.address, 16))
            return true;
    }
    return false;
}

static int32_t starter_endpoint_init(struct kit_endpoint *endpoint)
{
    struct starter_endpoint *self = (struct starter_endpoint *)endpoint;
    if (ibv_fork_init()) /* which Linux needs before 5.12 */
        return KIT_ERROR(HCCL_E_UNAVAIL, "a fork would lose transfers: set RDMAV_FORK_SAFE=1");
    struct ibv_device **list = ibv_get_device_list(NULL);
    for (size_t i = 0; list && list[i] && !self->device; i++) {
        self->device = ibv_open_device(list[i]);
        if (self->device && !find_gid(self)) {
            ibv_close_device(self->device);
            self->device = NULL;
        }
    }
    if (list)
        ibv_free_device_list(list);
    if (!self->device)
        return KIT_ERROR(HCCL_E_NOT_FOUND, "no RoCE v2 device has the address %s: see ibv_devinfo -v",
                         kit_address_format(&endpoint->address).text);
    const int error = ibv_query_device(self->device, &self->limits);
    self->pd = error ? NULL : ibv_alloc_pd(self->device);
    return self->pd ? HCCL_SUCCESS : kit_rdma_error(error ? error : errno, "cannot use the device");
}

static void starter_endpoint_fini(struct kit_endpoint *endpoint)
{
    const struct starter_endpoint *self = (struct starter_endpoint *)endpoint;
    if (self->pd)
        ibv_dealloc_pd(self->pd);
    if (self->device)
        ibv_close_device(self->device);
}

static int32_t starter_register(struct kit_endpoint *endpoint, struct kit_region *region)
{
    const unsigned writes =
        region->rights & KIT_MAY_WRITE ? IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE : 0;
    struct ibv_mr *mr =
        ibv_reg_mr(((struct starter_endpoint *)endpoint)->pd, (void *)(uintptr_t)region->start, region->bytes,
                   IBV_ACCESS_REMOTE_READ | writes);
    if (!mr)
        return kit_rdma_error(errno, "cannot register memory");
    region->aux = mr;
    region->key = mr->lkey;
    kit_put32(region->blob, mr->rkey);
    region->blob_bytes = sizeof mr->rkey;
    return HCCL_SUCCESS;
}

static int starter_unregister(struct kit_endpoint *endpoint, struct kit_region *region)
{
    (void)endpoint;
    return -ibv_dereg_mr(region->aux);
}

static int32_t starter_import(struct kit_endpoint *endpoint, struct kit_region *region)
{
    (void)endpoint;
    region->key = kit_get32(region->blob);
    return region->blob_bytes == 4 ? HCCL_SUCCESS : KIT_ERROR(HCCL_E_PARA, "the region has no key");
}

static void starter_on_event(struct kit_watch *watch, uint32_t events)
{
    struct starter_channel *self = KIT_CONTAINER(watch, struct starter_channel, watch);
    struct ibv_cq *cq;
    void *unused;
    (void)events;
    if (ibv_get_cq_event(self->events, &cq, &unused)) {
        kit_watch_read_failed(self->kit.endpoint, watch, errno);
        return;
    }
    ibv_ack_cq_events(cq, 1);
    kit_rdma_event(&self->kit);
}

static int32_t starter_open(struct kit_channel *channel, const HcommChannelDesc *desc,
                            struct kit_rdma_shape *shape)
{
    struct starter_channel *self = (struct starter_channel *)channel;
    const struct starter_endpoint *owner = (struct starter_endpoint *)channel->endpoint;
    const struct ibv_device_attr *most = &owner->limits;
    struct ibv_port_attr port;
    (void)desc;
    if (ibv_query_port(owner->device, (uint8_t)owner->gid.port_num, &port) || port.state != IBV_PORT_ACTIVE)
        return KIT_ERROR(HCCL_E_UNAVAIL, "the port is down");
    shape->inline_bytes = 0;
    if (kit_rdma_fit(shape, (uint64_t)most->max_qp_wr, (uint64_t)most->max_cqe, port.max_msg_sz))
        return HCCL_E_UNAVAIL;
    self->mtu = (uint8_t)port.active_mtu;
    self->reads = (uint8_t)MIN(READS_UNDER_WAY, MIN(most->max_qp_rd_atom, most->max_qp_init_rd_atom));
    self->first_sequence = kit_rdma_random() & 0xffffff;

    self->events = ibv_create_comp_channel(owner->device);
    self->cq =
        self->events ? ibv_create_cq(owner->device, 2 * (int)shape->depth, NULL, self->events, 0) : NULL;
    struct ibv_qp_init_attr wanted = {.send_cq = self->cq, .recv_cq = self->cq, .qp_type = IBV_QPT_RC};
    wanted.cap = (struct ibv_qp_cap){shape->depth, shape->depth, .max_send_sge = 1, .max_recv_sge = 1};
    self->qp = self->cq ? ibv_create_qp(owner->pd, &wanted) : NULL;
    struct ibv_qp_attr init = {.qp_state = IBV_QPS_INIT, .port_num = (uint8_t)owner->gid.port_num};
    init.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
    const int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
    const int error = self->qp ? ibv_modify_qp(self->qp, &init, mask) : errno;
    if (!self->qp || error)
        return kit_rdma_error(error, "cannot create a queue pair");
    self->watch = (struct kit_watch){self->events->fd, starter_on_event};
    return kit_watch_add(channel->endpoint, &self->watch, EPOLLIN);
}

static int32_t starter_describe(struct kit_channel *channel, struct kit_blob *mine)
{
    const struct starter_channel *self = (struct starter_channel *)channel;
    memcpy(mine->data + AT_GID, &channel->endpoint->address, 16);
    kit_put32(mine->data + AT_QUEUE, self->qp->qp_num);
    kit_put32(mine->data + AT_SEQUENCE, self->first_sequence);
    mine->data[AT_MTU] = self->mtu;
    mine->data[AT_READS] = self->reads;
    mine->bytes = BLOB_BYTES;
    return HCCL_SUCCESS;
}

static int32_t starter_connect(struct kit_channel *channel, const struct kit_blob *theirs)
{
    const struct starter_channel *self = (struct starter_channel *)channel;
    const struct ibv_gid_entry *gid = &((struct starter_endpoint *)channel->endpoint)->gid;
    if (theirs->bytes != BLOB_BYTES)
        return KIT_ERROR(HCCL_E_PARA, "%s: the peer describes no queue pair", channel->label);
    struct ibv_qp_attr to = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = (enum ibv_mtu)MIN(self->mtu, theirs->data[AT_MTU]),
        .dest_qp_num = kit_get32(theirs->data + AT_QUEUE),
        .rq_psn = kit_get32(theirs->data + AT_SEQUENCE),
        .sq_psn = self->first_sequence,
        .max_dest_rd_atomic = self->reads,
        .max_rd_atomic = MIN(self->reads, theirs->data[AT_READS]),
        .ah_attr = {.grh = {.sgid_index = (uint8_t)gid->gid_index, .hop_limit = 64}, .is_global = 1},
        .timeout = 20, /* 4.3 s between 7 retries, as HCOMM has by default */
        .retry_cnt = 7,
    };
    to.ah_attr.port_num = (uint8_t)gid->port_num;
    memcpy(&to.ah_attr.grh.dgid, theirs->data + AT_GID, 16);
    const int to_receive = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    const int to_send = IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                        IBV_QP_MAX_QP_RD_ATOMIC;
    int error = ibv_modify_qp(self->qp, &to, to_receive);
    to.qp_state = IBV_QPS_RTS;
    error = error ? error : ibv_modify_qp(self->qp, &to, to_send);
    return error ? kit_rdma_error(error, "%s: cannot connect", channel->label) : HCCL_SUCCESS;
}

static int starter_submit(struct kit_channel *channel, uint32_t queue,
                          const struct kit_rdma_request *requests, uint32_t count)
{
    (void)queue;
    for (const struct kit_rdma_request *r = requests; r < requests + count; r++) {
        struct ibv_sge part = {(uintptr_t)r->local, r->bytes, (uint32_t)r->local_key};
        struct ibv_send_wr *refused, work = {.wr_id = r->id, .sg_list = &part, .num_sge = r->bytes > 0};
        work.opcode = r->flags & KIT_RDMA_MESSAGE ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE;
        work.opcode = r->flags & KIT_RDMA_READ ? IBV_WR_RDMA_READ : work.opcode;
        work.send_flags = (r->flags & KIT_RDMA_SIGNAL ? IBV_SEND_SIGNALED : 0) |
                          (r->flags & KIT_RDMA_AFTER_READS ? IBV_SEND_FENCE : 0);
        work.imm_data = htobe32(r->message);
        work.wr.rdma.remote_addr = r->remote;
        work.wr.rdma.rkey = (uint32_t)r->remote_key;
        const int error = ibv_post_send(((struct starter_channel *)channel)->qp, &work, &refused);
        if (error)
            return -error;
    }
    return (int)count;
}

static int starter_receive(struct kit_channel *channel, uint32_t queue,
                           const struct kit_rdma_request *receive, uint32_t count)
{
    struct ibv_recv_wr *refused, work = {.wr_id = receive->id};
    int error = 0;
    (void)queue;
    while (count-- && !error)
        error = ibv_post_recv(((struct starter_channel *)channel)->qp, &work, &refused);
    return -error;
}

static int starter_poll(struct kit_channel *channel, struct kit_rdma_completion *done, uint32_t capacity)
{
    struct ibv_wc found[KIT_RDMA_POLL_BATCH];
    const int count = ibv_poll_cq(((struct starter_channel *)channel)->cq, (int)capacity, found);
    for (int i = 0; i < count; i++) {
        done[i] = (struct kit_rdma_completion){.id = found[i].wr_id, .message = be32toh(found[i].imm_data)};
        if (found[i].status != IBV_WC_SUCCESS) {
            done[i].error = found[i].status == IBV_WC_REM_ACCESS_ERR ? HCCL_E_REMOTE : HCCL_E_NETWORK;
            done[i].cause = ibv_wc_status_str(found[i].status);
        }
    }
    return count < 0 ? -EIO : count;
}

static int starter_request_event(struct kit_channel *channel, enum kit_rdma_events events)
{
    (void)events;
    return -ibv_req_notify_cq(((struct starter_channel *)channel)->cq, 0);
}

static void starter_halt(struct kit_channel *channel)
{
    struct ibv_qp_attr to = {.qp_state = IBV_QPS_ERR};
    ibv_modify_qp(((struct starter_channel *)channel)->qp, &to, IBV_QP_STATE);
}

static void starter_close(struct kit_channel *channel)
{
    struct starter_channel *self = (struct starter_channel *)channel;
    kit_watch_remove(channel->endpoint, &self->watch);
    if (self->qp)
        ibv_destroy_qp(self->qp);
    if (self->cq)
        ibv_destroy_cq(self->cq);
    if (self->events)
        ibv_destroy_comp_channel(self->events);
}

static const struct kit_rdma_driver driver = {
    .open = starter_open,
    .describe = starter_describe,
    .connect = starter_connect,
    .submit = starter_submit,
    .receive = starter_receive,
    .poll = starter_poll,
    .request_event = starter_request_event,
    .halt = starter_halt,
    .close = starter_close,
};

static const struct kit_plugin plugin = {
    .name = "starter",
    .protocols = {(CommProtocol)PROTOCOL},
    .protocol_count = 1,
    .flags = HCOMM_NIC_CAP_CROSS_HOST,
    .endpoint_bytes = sizeof(struct starter_endpoint),
    .channel_bytes = sizeof(struct starter_channel),
    .endpoint_init = starter_endpoint_init,
    .endpoint_fini = starter_endpoint_fini,
    .region_register = starter_register,
    .region_unregister = starter_unregister,
    .region_import = starter_import,
    .rdma = &driver,
};
KIT_EXPORT_PLUGIN(plugin);
