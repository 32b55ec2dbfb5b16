/* The data path: the engine's requests as work requests, and completion records as its completions. */
#include <errno.h>

#include "ub.h"

#define DRAIN_LIMIT_NS (1000 * KIT_NS_PER_MS)
#define DRAIN_PAUSE_NS (100 * KIT_NS_PER_US)

/*
 * The engine expects a queue that keeps order, and UB's does only on request. HCOMM too makes each transfer
 * strong, and relaxes only the pieces of one that passes the device's limit.
 */
static inline void translate(const struct ub_channel *channel, const struct kit_rdma_request *request,
                             urma_jfs_wr_t *wr, urma_sge_t sges[2])
{
    const uint32_t flags = request->flags;
    const bool reads = (flags & KIT_RDMA_READ) != 0;

    sges[reads] = (urma_sge_t){.addr = (uintptr_t)request->local,
                               .len = request->bytes,
                               .tseg = ub_own_segment_of(request->local_key)->handle};
    sges[!reads] = (urma_sge_t){
        .addr = request->remote, .len = request->bytes, .tseg = ub_segment_of(request->remote_key)};
    *wr = (urma_jfs_wr_t){
        .opcode = reads                        ? URMA_OPC_READ
                  : (flags & KIT_RDMA_MESSAGE) ? URMA_OPC_WRITE_IMM
                                               : URMA_OPC_WRITE,
        .flag.bs = {.place_order = URMA_STRONG_ORDER,
                    .comp_order = 1,
                    .fence = (flags & KIT_RDMA_MESSAGE) != 0,
                    .complete_enable = (flags & KIT_RDMA_SIGNAL) != 0,
                    .inline_flag = (flags & KIT_RDMA_INLINE) != 0},
        .tjetty = channel->peer,
        .user_ctx = request->id,
        .rw = {.src = {.sge = &sges[0], .num_sge = 1},
               .dst = {.sge = &sges[1], .num_sge = 1},
               .notify_data = request->message},
    };
}

static void begin_uses(struct ub_channel *channel, const struct kit_rdma_request *requests, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        if ((requests[i].flags & KIT_RDMA_INLINE) != 0)
            continue;
        struct ub_own_segment *segment = ub_own_segment_of(requests[i].local_key);
        atomic_fetch_add_explicit(&segment->requests, 1, memory_order_relaxed);
        channel->uses[(channel->first_use + channel->use_count++) % channel->shape->depth] =
            (struct ub_use){requests[i].id, segment};
    }
}

/* Ids rise, and a completion covers the requests before it. */
static void end_uses(struct ub_channel *channel, uint64_t last_id)
{
    for (; channel->use_count > 0 && channel->uses[channel->first_use].id <= last_id; channel->use_count--) {
        atomic_fetch_sub_explicit(&channel->uses[channel->first_use].segment->requests, 1,
                                  memory_order_release);
        channel->first_use = (channel->first_use + 1) % channel->shape->depth;
    }
}

static int submit(struct kit_channel *base, uint32_t queue, const struct kit_rdma_request *requests,
                  uint32_t count)
{
    struct ub_channel *channel = ub_channel_of(base);
    urma_jfs_wr_t wrs[KIT_RDMA_DOORBELL];
    urma_sge_t sges[KIT_RDMA_DOORBELL][2];
    urma_jfs_wr_t *refused = NULL;

    (void)queue;
    for (uint32_t i = 0; i < count; i++) {
        translate(channel, &requests[i], &wrs[i], sges[i]);
        wrs[i].next = i + 1 < count ? &wrs[i + 1] : NULL;
    }
    const urma_status_t status = ub_urma.post_jetty_send_wr(channel->jetty, wrs, &refused);
    begin_uses(channel, requests,
               status == URMA_SUCCESS ? count
               : refused != NULL      ? (uint32_t)(refused - wrs)
                                      : 0);
    if (status == URMA_EAGAIN && refused != NULL)
        return (int)(refused - wrs);
    return status == URMA_SUCCESS ? (int)count : -ub_errno(status);
}

static int write_inline(struct kit_channel *base, uint64_t remote, uint64_t remote_key, const void *local,
                        uint32_t bytes, uint64_t local_key)
{
    const struct ub_channel *channel = ub_channel_of(base);
    const struct kit_rdma_request request = {.local = (uint8_t *)local,
                                             .remote = remote,
                                             .local_key = local_key,
                                             .remote_key = remote_key,
                                             .bytes = bytes,
                                             .flags = KIT_RDMA_INLINE};
    urma_jfs_wr_t wr;
    urma_sge_t sges[2];
    urma_jfs_wr_t *refused = NULL;

    translate(channel, &request, &wr, sges);
    const urma_status_t status = ub_urma.post_jetty_send_wr(channel->jetty, &wr, &refused);
    return status == URMA_SUCCESS ? 0 : ub_errno(status);
}

/* Nothing is put in these, but an empty receive is not known to be allowed. */
static int receive(struct kit_channel *base, uint32_t queue, const struct kit_rdma_request *request,
                   uint32_t count)
{
    urma_sge_t scratch = {.addr = (uintptr_t)request->local,
                          .len = request->bytes,
                          .tseg = ub_own_segment_of(request->local_key)->handle};
    urma_jfr_wr_t wrs[KIT_RDMA_DOORBELL];
    urma_jfr_wr_t *refused = NULL;

    (void)queue;
    for (uint32_t i = 0; i < count; i++)
        wrs[i] = (urma_jfr_wr_t){.src = {.sge = &scratch, .num_sge = 1},
                                 .user_ctx = request->id,
                                 .next = i + 1 < count ? &wrs[i + 1] : NULL};
    return -ub_errno(ub_urma.post_jetty_recv_wr(ub_channel_of(base)->jetty, wrs, &refused));
}

static struct kit_rdma_completion failure(urma_cr_status_t status)
{
    static const char *const causes[] = {
        [URMA_CR_UNSUPPORTED_OPCODE_ERR] = "unsupported opcode",
        [URMA_CR_LOC_LEN_ERR] = "local length error",
        [URMA_CR_LOC_OPERATION_ERR] = "local operation error",
        [URMA_CR_LOC_ACCESS_ERR] =
            "local access error: memory was unregistered before a fence ended its transfer",
        [URMA_CR_REM_RESP_LEN_ERR] = "the peer's response has the wrong length",
        [URMA_CR_REM_UNSUPPORTED_REQ_ERR] = "the peer does not support the request",
        [URMA_CR_REM_OPERATION_ERR] = "remote operation error",
        [URMA_CR_REM_ACCESS_ABORT_ERR] =
            "remote access error: the peer has unregistered that memory, or it is another endpoint's",
        [URMA_CR_ACK_TIMEOUT_ERR] = "transport retries exceeded: the peer or the path is down",
        [URMA_CR_RNR_RETRY_CNT_EXC_ERR] = "RNR retries exceeded: the peer has no receive posted",
        [URMA_CR_LOC_DATA_POISON] = "local memory is poisoned",
        [URMA_CR_REM_DATA_POISON] = "the peer's memory is poisoned",
    };
    const char *cause = (size_t)status < KIT_COUNT(causes) ? causes[status] : "an unknown completion status";

    return (struct kit_rdma_completion){
        .error = status == URMA_CR_REM_ACCESS_ABORT_ERR ? HCCL_E_REMOTE : HCCL_E_NETWORK,
        .cause = cause != NULL ? cause : "requests were flushed: the jetty has failed",
    };
}

static int poll_jfc(struct kit_channel *base, struct kit_rdma_completion *done, uint32_t capacity)
{
    urma_cr_t records[KIT_RDMA_POLL_BATCH];
    const int polled = ub_urma.poll_jfc(ub_channel_of(base)->jfc, (int)capacity, records);

    if (polled < 0)
        return -EIO;
    for (int i = 0; i < polled; i++) {
        const urma_cr_t *record = &records[i];
        const bool is_message = record->flag.bs.s_r && record->opcode == URMA_CR_OPC_WRITE_WITH_IMM;
        if (record->status == URMA_CR_SUCCESS && !record->flag.bs.s_r)
            end_uses(ub_channel_of(base), record->user_ctx);
        if (record->status != URMA_CR_SUCCESS)
            done[i] = failure(record->status);
        else
            done[i] = (struct kit_rdma_completion){.id = record->user_ctx,
                                                   .message = is_message ? (uint32_t)record->imm_data : 0};
    }
    return polled;
}

static void halt(struct kit_channel *base)
{
    struct ub_channel *channel = ub_channel_of(base);
    urma_jetty_attr_t attr = {.mask = JETTY_STATE, .state = URMA_JETTY_STATE_ERROR};
    channel->aborted = ub_urma.modify_jetty(channel->jetty, &attr) == URMA_SUCCESS;
    if (channel->use_count > 0) /* their memory may be unregistered next */
        ub_drain(channel);
}

static bool await_end_of_flush(const struct ub_channel *channel)
{
    const uint64_t deadline_ns = kit_now_ns() + DRAIN_LIMIT_NS;
    const struct timespec pause = kit_timespec(DRAIN_PAUSE_NS);
    urma_cr_t records[KIT_RDMA_POLL_BATCH];

    for (;;) {
        const int polled = ub_urma.poll_jfc(channel->jfc, KIT_RDMA_POLL_BATCH, records);
        for (int i = 0; i < polled; i++) {
            if (records[i].status == URMA_CR_WR_FLUSH_ERR_DONE)
                return true;
        }
        if (polled < 0 || (polled == 0 && kit_now_ns() >= deadline_ns))
            return false;
        if (polled == 0)
            nanosleep(&pause, NULL);
    }
}

/* Takes back the requests of a halted jetty. Deleting one that still has some can block for over a minute. */
void ub_drain(struct ub_channel *channel)
{
    urma_cr_t records[KIT_RDMA_MIN_DEPTH];

    if (channel->drained)
        return;
    channel->drained = true;
    const bool flushed = channel->aborted && await_end_of_flush(channel);
    if (!flushed)
        kit_log(HCOMM_NIC_LOG_WARNING, "%s: the jetty did not flush, so deleting it may be slow",
                channel->kit.label);
    while (flushed && ub_urma.flush_jetty(channel->jetty, KIT_RDMA_MIN_DEPTH, records) > 0)
        continue;
    end_uses(channel, UINT64_MAX);
}

const struct kit_rdma_driver ub_driver = {
    .bare_bytes = 8,
    .open = ub_open,
    .describe = ub_describe,
    .connect = ub_connect,
    .submit = submit,
    .receive = receive,
    .poll = poll_jfc,
    .write_inline = write_inline,
    .halt = halt,
    .close = ub_close,
};
