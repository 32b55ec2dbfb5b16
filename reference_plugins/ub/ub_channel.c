/* A channel: one reliable-message jetty with queues of its own, and a transport path to the peer's. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "ub.h"

enum {
    MAX_MESSAGE_INLINE_BYTES = 192, /* immediate data takes the rest of the queue entry */
    PSN_MASK = 0xffffff,

    BLOB_EID = 0,
    BLOB_UASID = 16,
    BLOB_JETTY = 20,
    BLOB_TOKEN = 24,
    BLOB_PSN = 28,
    BLOB_TP_HANDLE = 32,
    BLOB_TP_TYPE = 40,
    BLOB_BYTES = 41,
};

static uint32_t smaller(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

static int32_t fit_to_device(struct kit_rdma_shape *shape, const urma_device_cap_t *cap)
{
    /* The device rounds a depth up to a power of two before it compares. */
    const uint32_t depth = smaller(cap->max_jfs_depth, cap->max_jfr_depth) | 1U;

    shape->inline_bytes =
        smaller(shape->inline_bytes, smaller(cap->max_jfs_inline_len, MAX_MESSAGE_INLINE_BYTES));
    return kit_rdma_fit(shape, 1U << (31 - __builtin_clz(depth)),
                        cap->max_jfc_depth > 0 ? cap->max_jfc_depth - 1 : 0,
                        smaller(cap->max_read_size, cap->max_write_size));
}

static int32_t create_queues(struct ub_channel *channel, const struct ub_endpoint *endpoint)
{
    const uint32_t depth = channel->shape->depth;

    /* One more for the record that ends a flush. */
    urma_jfc_cfg_t jfc = {.depth = 2 * depth + 1};
    errno = 0;
    channel->jfc = ub_urma.create_jfc(endpoint->context, &jfc);
    if (channel->jfc == NULL)
        return kit_rdma_error(errno, "cannot create a completion queue of %" PRIu32, jfc.depth);

    urma_jfr_cfg_t jfr = {
        .depth = depth,
        .flag.bs.token_policy = URMA_TOKEN_PLAIN_TEXT,
        .trans_mode = URMA_TM_RM,
        .max_sge = 1,
        .min_rnr_timer = URMA_TYPICAL_MIN_RNR_TIMER,
        .jfc = channel->jfc,
        .token_value.token = channel->token,
    };
    errno = 0;
    channel->jfr = ub_urma.create_jfr(endpoint->context, &jfr);
    if (channel->jfr == NULL)
        return kit_rdma_error(errno, "cannot create a receive queue of depth %" PRIu32, depth);

    /* Without error_suspend, a fenced request that meets a remote fault hangs the hardware. */
    urma_jetty_cfg_t jetty = {
        .flag.bs.share_jfr = URMA_SHARE_JFR,
        .jfs_cfg = {.depth = depth,
                    .flag.bs.error_suspend = 1,
                    .trans_mode = URMA_TM_RM,
                    .priority = endpoint->device.priority,
                    .max_sge = 1,
                    .max_rsge = 1,
                    .max_inline_data = channel->shape->inline_bytes,
                    .rnr_retry = URMA_TYPICAL_RNR_RETRY,
                    .err_timeout = URMA_TYPICAL_ERR_TIMEOUT,
                    .jfc = channel->jfc},
        .shared = {.jfr = channel->jfr, .jfc = channel->jfc},
    };
    errno = 0;
    channel->jetty = ub_urma.create_jetty(endpoint->context, &jetty);
    if (channel->jetty == NULL)
        return kit_rdma_error(errno, "cannot create a jetty of depth %" PRIu32, depth);
    return HCCL_SUCCESS;
}

static int32_t find_path(struct ub_channel *channel, const struct ub_endpoint *endpoint)
{
    urma_get_tp_cfg_t cfg = {
        .flag.bs = {.ctp = endpoint->device.tp_type == URMA_CTP, .rtp = endpoint->device.tp_type == URMA_RTP},
        .trans_mode = URMA_TM_RM,
        .local_eid = endpoint->device.eid.eid,
        .peer_eid = channel->peer_eid,
    };
    urma_tp_info_t path = {0};
    uint32_t count = 1;

    const urma_status_t status = ub_urma.get_tp_list(endpoint->context, &cfg, &count, &path);
    if (status != URMA_SUCCESS || count != 1)
        return kit_rdma_error(status != URMA_SUCCESS ? ub_errno(status) : EHOSTUNREACH,
                              "cannot get a transport path to the peer's EID");
    channel->tp_handle = path.tp_handle;
    return HCCL_SUCCESS;
}

static int32_t read_depth(uint32_t depth, struct kit_rdma_shape *shape)
{
    if (depth == 0 || depth == UINT32_MAX)
        return HCCL_SUCCESS;
    if (depth > KIT_RDMA_MAX_DEPTH)
        return KIT_ERROR(HCCL_E_PARA, "sqDepth is %" PRIu32 ": give at most %d, or leave it unset", depth,
                         KIT_RDMA_MAX_DEPTH);
    shape->depth = depth > KIT_RDMA_MIN_DEPTH ? depth : KIT_RDMA_MIN_DEPTH;
    return HCCL_SUCCESS;
}

int32_t ub_open(struct kit_channel *base, const HcommChannelDesc *desc, struct kit_rdma_shape *shape)
{
    struct ub_channel *channel = ub_channel_of(base);
    const struct ub_endpoint *endpoint = ub_endpoint_of(base->endpoint);

    channel->shape = shape;
    channel->token = kit_rdma_random();
    channel->first_psn = kit_rdma_random() & PSN_MASK;
    int32_t result = ub_eid_of(&desc->remoteEndpoint.commAddr, &channel->peer_eid);
    if (result == HCCL_SUCCESS)
        result = read_depth(desc->ubAttr.sqDepth, shape);
    if (result == HCCL_SUCCESS)
        result = fit_to_device(shape, &endpoint->device.attr.dev_cap);
    if (result == HCCL_SUCCESS && (channel->uses = calloc(shape->depth, sizeof *channel->uses)) == NULL)
        result = KIT_ERROR(HCCL_E_MEMORY, "no memory for a channel");
    if (result == HCCL_SUCCESS)
        result = create_queues(channel, endpoint);
    return result == HCCL_SUCCESS ? find_path(channel, endpoint) : result;
}

void ub_close(struct kit_channel *base)
{
    struct ub_channel *channel = ub_channel_of(base);

    if (channel->peer != NULL) {
        ub_drain(channel);
        ub_urma.unimport_jetty(channel->peer);
    }
    if (channel->jetty != NULL)
        ub_urma.delete_jetty(channel->jetty);
    if (channel->jfr != NULL)
        ub_urma.delete_jfr(channel->jfr);
    if (channel->jfc != NULL)
        ub_urma.delete_jfc(channel->jfc);
    free(channel->uses);
}

int32_t ub_describe(struct kit_channel *base, struct kit_blob *mine)
{
    const struct ub_channel *channel = ub_channel_of(base);
    const urma_jetty_id_t *id = &channel->jetty->jetty_id;
    uint8_t *blob = mine->data;

    memcpy(blob + BLOB_EID, id->eid.raw, sizeof id->eid.raw);
    kit_put32(blob + BLOB_UASID, id->uasid);
    kit_put32(blob + BLOB_JETTY, id->id);
    kit_put32(blob + BLOB_TOKEN, channel->token);
    kit_put32(blob + BLOB_PSN, channel->first_psn);
    kit_put64(blob + BLOB_TP_HANDLE, channel->tp_handle);
    blob[BLOB_TP_TYPE] = ub_endpoint_of(base->endpoint)->device.tp_type == URMA_CTP;
    mine->bytes = BLOB_BYTES;
    return HCCL_SUCCESS;
}

int32_t ub_connect(struct kit_channel *base, const struct kit_blob *theirs)
{
    const uint8_t *blob = theirs->data;
    struct ub_channel *channel = ub_channel_of(base);
    const struct ub_endpoint *endpoint = ub_endpoint_of(base->endpoint);

    if (theirs->bytes != BLOB_BYTES ||
        memcmp(blob + BLOB_EID, channel->peer_eid.raw, sizeof channel->peer_eid.raw) != 0)
        return KIT_ERROR(HCCL_E_PARA, "%s: the peer's jetty is not on the EID in remoteEndpoint",
                         base->label);
    if (blob[BLOB_TP_TYPE] != (endpoint->device.tp_type == URMA_CTP))
        return KIT_ERROR(HCCL_E_PARA,
                         "%s: one end is UB_CTP and the other UBC_TP; give both the same protocol",
                         base->label);

    urma_rjetty_t remote = {
        .jetty_id = {.eid = channel->peer_eid,
                     .uasid = kit_get32(blob + BLOB_UASID),
                     .id = kit_get32(blob + BLOB_JETTY)},
        .trans_mode = URMA_TM_RM,
        .type = URMA_JETTY,
        .flag.bs.token_policy = URMA_TOKEN_PLAIN_TEXT,
        .tp_type = endpoint->device.tp_type,
    };
    urma_token_t token = {.token = kit_get32(blob + BLOB_TOKEN)};
    urma_active_tp_cfg_t path = {
        .tp_handle = channel->tp_handle,
        .peer_tp_handle = kit_get64(blob + BLOB_TP_HANDLE),
        .tp_attr = {.tx_psn = channel->first_psn, .rx_psn = kit_get32(blob + BLOB_PSN)},
    };
    errno = 0;
    channel->peer = ub_urma.import_jetty_ex(endpoint->context, &remote, &token, &path);
    if (channel->peer == NULL)
        return kit_rdma_error(errno, "%s: cannot import the peer's jetty", base->label);
    kit_log(HCOMM_NIC_LOG_INFO, "%s: a jetty of depth %" PRIu32 ", %" PRIu32 " bytes inline", base->label,
            channel->shape->depth, channel->shape->inline_bytes);
    return HCCL_SUCCESS;
}
