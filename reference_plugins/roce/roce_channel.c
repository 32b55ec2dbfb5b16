/* A channel: reliably connected queue pairs on one completion queue, from their attributes to RTS. */
#include <errno.h>
#include <inttypes.h>

#include "roce.h"

enum {
    DEFAULT_RETRY_COUNT = 7,
    DEFAULT_RETRY_INTERVAL = 20,
    DEFAULT_TRAFFIC_CLASS = 132,
    DEFAULT_SERVICE_LEVEL = 4,
    HOP_LIMIT = 64,
    RNR_RETRY_FOREVER = 7, /* a safety net: credits keep a sender from finding no receive */
    RNR_TIMER_640_US = 12,
    PSN_MASK = 0xffffff,
    PORT_LIST_SINCE_VERSION = 4,

    BLOB_GID = 0,
    BLOB_MTU = 16,
    BLOB_READS = 17,
    BLOB_PSN = 20,
    BLOB_QPNS = 24,
};

static int32_t read_attribute(const char *name, uint32_t value, uint32_t unset, uint32_t least, uint32_t most,
                              uint8_t *out)
{
    if (value == unset)
        return HCCL_SUCCESS;
    if (value < least || value > most)
        return KIT_ERROR(HCCL_E_PARA, "%s is %" PRIu32 ": give %" PRIu32 " to %" PRIu32 ", or leave it unset",
                         name, value, least, most);
    *out = (uint8_t)value;
    return HCCL_SUCCESS;
}

static int32_t read_source_ports(const uint16_t *ports, uint32_t count, uint32_t *labels)
{
    for (uint32_t i = 0; ports != NULL && i < count; i++) {
        if (ports[i] != 0 && ports[i] < ROCE_MIN_SRC_PORT)
            return KIT_ERROR(HCCL_E_PARA,
                             "srcPortList[%" PRIu32
                             "] is %u: RoCE v2 sends from 49152 to 65535, and 0 is any",
                             i, ports[i]);
        labels[i] = ports[i] != 0 ? roce_flow_label(ports[i]) : 0;
    }
    return HCCL_SUCCESS;
}

static int32_t read_attributes(struct roce_channel *channel, const HcommChannelDesc *desc)
{
    const struct HcommNicRoceAttr *attr = &desc->roceAttr;
    struct roce_path *path = &channel->path;
    uint8_t queues = 1;

    *path = (struct roce_path){.retry_count = DEFAULT_RETRY_COUNT,
                               .retry_interval = DEFAULT_RETRY_INTERVAL,
                               .traffic_class = attr->tc != UINT8_MAX ? attr->tc : DEFAULT_TRAFFIC_CLASS,
                               .service_level = DEFAULT_SERVICE_LEVEL};
    if (read_attribute("queueNum", attr->queueNum, UINT32_MAX, 0, KIT_RDMA_MAX_QUEUES, &queues) != 0 ||
        read_attribute("retryCnt", attr->retryCnt, UINT32_MAX, 0, 7, &path->retry_count) != 0 ||
        read_attribute("retryInterval", attr->retryInterval, UINT32_MAX, 5, 24, &path->retry_interval) != 0 ||
        read_attribute("sl", attr->sl, UINT8_MAX, 0, 7, &path->service_level) != 0 ||
        read_attribute("qos", desc->qos, UINT32_MAX, 0, 7, &path->service_level) != 0)
        return HCCL_E_PARA;
    channel->shape->queues = queues != 0 ? queues : 1;
    if (attr->qpThreshold != UINT32_MAX && attr->qpThreshold != 0)
        channel->shape->stripe_bytes = attr->qpThreshold;
    /* An older host leaves these bytes as it does all unset ones. */
    if (desc->header.version < PORT_LIST_SINCE_VERSION || (uintptr_t)attr->srcPortList == UINTPTR_MAX)
        return HCCL_SUCCESS;
    return read_source_ports(attr->srcPortList, queues, path->flow_labels);
}

static int32_t create_cq(struct roce_channel *channel, const struct roce_endpoint *endpoint, uint32_t flags)
{
    struct ibv_context *context = endpoint->device.context;
    struct ibv_cq_init_attr_ex attr = {
        .cqe = 2 * channel->shape->queues * channel->shape->depth,
        .cq_context = &channel->kit,
        .channel = endpoint->events,
        .wc_flags = IBV_WC_EX_WITH_IMM,
        .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
        .flags = flags != UINT32_MAX ? flags : 0,
    };

    /* The flags only tune, so a provider that lacks them gets a plain queue. */
    if (attr.flags != 0) {
        channel->cq = ibv_cq_ex_to_cq(ibv_create_cq_ex(context, &attr));
        if (channel->cq == NULL && errno == EOPNOTSUPP) {
            kit_log(HCOMM_NIC_LOG_WARNING, "the device does not support cqAttrFlags %" PRIu32, attr.flags);
            attr.flags = 0;
        }
    }
    if (attr.flags == 0)
        channel->cq = ibv_create_cq(context, (int)attr.cqe, attr.cq_context, attr.channel, 0);
    if (channel->cq == NULL)
        return kit_rdma_error(errno,
                              "cannot create a completion queue of %" PRIu32 " with cqAttrFlags %" PRIu32,
                              attr.cqe, attr.flags);
    return HCCL_SUCCESS;
}

static void limit_inline(struct roce_channel *channel, uint32_t most_bytes)
{
    if (channel->shape->inline_bytes > most_bytes)
        channel->shape->inline_bytes = most_bytes;
}

static int32_t create_qp(struct roce_channel *channel, const struct roce_endpoint *endpoint,
                         struct ibv_qp **qp)
{
    /* Verbs has no query for the inline limit. A driver refuses too much, with or without errno, or grants
     * less. */
    for (;; channel->shape->inline_bytes /= 2) {
        struct ibv_qp_init_attr attr = {
            .qp_context = &channel->kit,
            .send_cq = channel->cq,
            .recv_cq = channel->cq,
            .cap = {.max_send_wr = channel->shape->depth,
                    .max_recv_wr = channel->shape->depth,
                    .max_send_sge = 1,
                    .max_recv_sge = 1,
                    .max_inline_data = channel->shape->inline_bytes},
            .qp_type = IBV_QPT_RC,
        };
        errno = 0;
        *qp = ibv_create_qp(endpoint->pd, &attr);
        if (*qp != NULL) {
            limit_inline(channel, attr.cap.max_inline_data);
            break;
        }
        if ((errno != EINVAL && errno != 0) || channel->shape->inline_bytes == 0)
            return kit_rdma_error(errno, "cannot create a queue pair of depth %" PRIu32,
                                  channel->shape->depth);
    }

    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT,
                               .port_num = endpoint->device.port,
                               .qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ};
    const int error =
        ibv_modify_qp(*qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    return error != 0 ? kit_rdma_error(error, "cannot move a queue pair to INIT") : HCCL_SUCCESS;
}

static int32_t create_queues(struct roce_channel *channel, uint32_t cq_flags)
{
    const struct roce_endpoint *endpoint = roce_endpoint_of(channel->kit.endpoint);
    const struct roce_device *device = &endpoint->device;
    struct ibv_port_attr port;

    /* The link and its MTU may have changed since the endpoint was made. */
    const int error = ibv_query_port(device->context, device->port, &port);
    if (error != 0)
        return kit_rdma_error(error, "cannot query port %u", device->port);
    if (port.state != IBV_PORT_ACTIVE)
        return KIT_ERROR(HCCL_E_UNAVAIL, "%s port %u is %s: check the link, then create the channel again",
                         ibv_get_device_name(device->context->device), device->port,
                         ibv_port_state_str(port.state));
    channel->mtu = port.active_mtu;
    channel->first_psn = kit_rdma_random() & PSN_MASK;

    int32_t result = kit_rdma_fit(channel->shape, (uint64_t)device->attr.max_qp_wr,
                                  (uint64_t)device->attr.max_cqe, port.max_msg_sz);
    if (result == HCCL_SUCCESS)
        result = create_cq(channel, endpoint, cq_flags);
    for (uint32_t i = 0; result == HCCL_SUCCESS && i < channel->shape->queues; i++)
        result = create_qp(channel, endpoint, &channel->qps[i]);
    return result;
}

int32_t roce_open(struct kit_channel *base, const HcommChannelDesc *desc, struct kit_rdma_shape *shape)
{
    struct roce_channel *channel = roce_channel_of(base);

    channel->shape = shape;
    channel->small_wr = (struct ibv_send_wr){.sg_list = &channel->small_sge,
                                             .num_sge = 1,
                                             .opcode = IBV_WR_RDMA_WRITE,
                                             .send_flags = IBV_SEND_INLINE};
    const int32_t result = read_attributes(channel, desc);
    return result == HCCL_SUCCESS ? create_queues(channel, desc->roceAttr.cqAttrFlags) : result;
}

void roce_close(struct kit_channel *base)
{
    const struct roce_channel *channel = roce_channel_of(base);

    for (uint32_t i = 0; i < KIT_RDMA_MAX_QUEUES && channel->qps[i] != NULL; i++)
        ibv_destroy_qp(channel->qps[i]);
    if (channel->cq != NULL)
        ibv_destroy_cq(channel->cq);
}

static uint8_t as_byte(int limit)
{
    return limit < UINT8_MAX ? (uint8_t)limit : UINT8_MAX;
}

int32_t roce_describe(struct kit_channel *base, struct kit_blob *mine)
{
    const struct roce_channel *channel = roce_channel_of(base);
    const struct roce_device *device = &roce_endpoint_of(channel->kit.endpoint)->device;
    uint8_t *blob = mine->data;

    memcpy(blob + BLOB_GID, device->gid.raw, sizeof device->gid.raw);
    blob[BLOB_MTU] = (uint8_t)channel->mtu;
    blob[BLOB_READS] = as_byte(device->attr.max_qp_rd_atom);
    kit_put32(blob + BLOB_PSN, channel->first_psn);
    for (size_t i = 0; i < channel->shape->queues; i++)
        kit_put32(blob + BLOB_QPNS + 4 * i, channel->qps[i]->qp_num);
    mine->bytes = BLOB_QPNS + 4 * channel->shape->queues;
    return HCCL_SUCCESS;
}

static int32_t connect_qp(const struct roce_channel *channel, size_t index, const uint8_t *blob)
{
    const struct roce_device *device = &roce_endpoint_of(channel->kit.endpoint)->device;
    const uint8_t reads = as_byte(device->attr.max_qp_init_rd_atom);
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = channel->mtu,
        .dest_qp_num = kit_get32(blob + BLOB_QPNS + 4 * index),
        .rq_psn = kit_get32(blob + BLOB_PSN) & PSN_MASK,
        .max_dest_rd_atomic = as_byte(device->attr.max_qp_rd_atom),
        .min_rnr_timer = RNR_TIMER_640_US,
        .ah_attr = {.is_global = 1,
                    .port_num = device->port,
                    .sl = channel->path.service_level,
                    .grh = {.sgid_index = device->gid_index,
                            .flow_label = channel->path.flow_labels[index],
                            .hop_limit = HOP_LIMIT,
                            .traffic_class = channel->path.traffic_class}},
        .sq_psn = channel->first_psn,
        .timeout = channel->path.retry_interval,
        .retry_cnt = channel->path.retry_count,
        .rnr_retry = RNR_RETRY_FOREVER,
        .max_rd_atomic = reads < blob[BLOB_READS] ? reads : blob[BLOB_READS],
    };

    memcpy(attr.ah_attr.grh.dgid.raw, blob + BLOB_GID, sizeof attr.ah_attr.grh.dgid.raw);
    int error = ibv_modify_qp(channel->qps[index], &attr,
                              IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                  IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    if (error != 0) {
        const struct kit_address peer = roce_gid_address(&attr.ah_attr.grh.dgid);
        return kit_rdma_error(error, "%s: cannot move a queue pair to RTR, which needs a route to %s",
                              channel->kit.label, kit_address_format(&peer).text);
    }
    attr.qp_state = IBV_QPS_RTS;
    error = ibv_modify_qp(channel->qps[index], &attr,
                          IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                              IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
    return error != 0 ? kit_rdma_error(error, "%s: cannot move a queue pair to RTS", channel->kit.label)
                      : HCCL_SUCCESS;
}

int32_t roce_connect(struct kit_channel *base, const struct kit_blob *theirs)
{
    const uint8_t *blob = theirs->data;
    struct roce_channel *channel = roce_channel_of(base);
    const struct kit_address own = roce_gid_address(&roce_endpoint_of(channel->kit.endpoint)->device.gid);
    struct kit_address peer;
    int32_t result = HCCL_SUCCESS;

    if (theirs->bytes < BLOB_QPNS + 4 * channel->shape->queues || blob[BLOB_MTU] < IBV_MTU_256 ||
        blob[BLOB_MTU] > IBV_MTU_4096 || blob[BLOB_READS] == 0)
        return KIT_ERROR(HCCL_E_PARA, "%s: the peer's queue pairs are described wrongly", channel->kit.label);
    memcpy(peer.bytes, blob + BLOB_GID, sizeof peer.bytes);
    if (kit_address_is_v4(&own) != kit_address_is_v4(&peer))
        return KIT_ERROR(HCCL_E_PARA,
                         "%s: GID %s cannot reach the peer's %s; give both ends GIDs of one IP version",
                         channel->kit.label, kit_address_format(&own).text, kit_address_format(&peer).text);
    if (blob[BLOB_MTU] < channel->mtu)
        channel->mtu = (enum ibv_mtu)blob[BLOB_MTU];
    limit_inline(channel, roce_mtu_bytes(channel->mtu)); /* hns refuses a longer one */

    for (size_t i = 0; result == HCCL_SUCCESS && i < channel->shape->queues; i++)
        result = connect_qp(channel, i, blob);
    if (result == HCCL_SUCCESS)
        kit_log(HCOMM_NIC_LOG_INFO,
                "%s: %" PRIu32 " queue pairs of depth %" PRIu32 ", MTU %" PRIu32 ", %" PRIu32
                " bytes inline, tc %u, sl %u",
                channel->kit.label, channel->shape->queues, channel->shape->depth,
                roce_mtu_bytes(channel->mtu), channel->shape->inline_bytes, channel->path.traffic_class,
                channel->path.service_level);
    return result;
}
