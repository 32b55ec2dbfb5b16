/* SPDX-License-Identifier: Apache-2.0 */
/* A plain plugin on libibverbs, in the manner of HCOMM's own: regions fixed at connect, and a handshake that
 * blocks. It is legal at the core level until SPECIMEN names a bug. It finds its limits by being refused. */
#include <arpa/inet.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include <hcomm_nic_plugin.h>

#define HAS(bug) has_bug(#bug)

enum {
    MAX_REGIONS = 64,
    MAX_QUEUES = 4,
    DEPTH = 64,
    RECEIVES = 16,
    NOTIFIES = 1024,
    STRIPE_BYTES = 4096,
    PATIENCE_S = 30
};

struct remote {
    uint64_t addr, size, key;
};

struct hello {
    union ibv_gid gid;
    uint32_t mtu, numbers[MAX_QUEUES];
    struct remote regions[MAX_REGIONS];
};

struct endpoint {
    struct in_addr addr;
    struct ibv_context *context;
    struct ibv_pd *pd;
    union ibv_gid gid;
    int gid_index;
    pthread_mutex_t lock; /* all that follows, and the channels */
    struct ibv_mr *regions[MAX_REGIONS];
    struct remote blobs[MAX_REGIONS], latest[MAX_REGIONS];
    bool dead;
};

struct channel {
    struct endpoint *ep;
    HcommChannelDesc desc;
    struct ibv_cq *sends, *receives;
    struct ibv_qp *queues[MAX_QUEUES];
    uint32_t queue_count, outstanding, notifies[NOTIFIES];
    struct hello peer;
    int listener;
    bool ready, failed;
};

static bool has_bug(const char *name)
{
    const char *bugs = getenv("SPECIMEN");

    return bugs && strstr(bugs, name);
}

static void unlock(pthread_mutex_t **lock)
{
    pthread_mutex_unlock(*lock);
}

#define LOCKED(ep)                   \
    pthread_mutex_lock(&(ep)->lock); \
    pthread_mutex_t *held __attribute__((cleanup(unlock), unused)) = &(ep)->lock

static double now_s(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void rest(struct endpoint *ep)
{
    pthread_mutex_unlock(&ep->lock);
    usleep(50);
    pthread_mutex_lock(&ep->lock);
}

static int32_t register_memory(void *ctx, const CommMem *mem, const char *tag, void **handle)
{
    struct endpoint *ep = ctx;
    LOCKED(ep);

    (void)tag;
    for (int i = 0; i < MAX_REGIONS; i++) {
        if (ep->regions[i])
            continue;
        ep->regions[i] =
            ibv_reg_mr(ep->pd, mem->addr, mem->size,
                       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ);
        if (!ep->regions[i])
            break;
        ep->blobs[i] = (struct remote){(uintptr_t)mem->addr, mem->size, ep->regions[i]->rkey};
        *handle = &ep->blobs[i];
        return HCCL_SUCCESS;
    }
    return HCCL_E_MEMORY;
}

static int32_t unregister_memory(void *ctx, void *handle)
{
    struct endpoint *ep = ctx;
    ptrdiff_t i = (struct remote *)handle - ep->blobs;
    LOCKED(ep);

    ibv_dereg_mr(ep->regions[i]);
    ep->regions[i] = NULL;
    ep->blobs[i].size = 0;
    return HCCL_SUCCESS;
}

static int32_t memory_export(void *ctx, void *handle, void **desc, uint32_t *bytes)
{
    (void)ctx;
    *desc = handle;
    *bytes = sizeof(struct remote);
    return HCCL_SUCCESS;
}

static int32_t memory_import(void *ctx, const void *desc, uint32_t bytes, CommMem *mem)
{
    struct remote blob;

    (void)ctx, (void)bytes;
    memcpy(&blob, desc, sizeof(blob));
    *mem = (CommMem){COMM_MEM_TYPE_HOST, (void *)blob.addr, blob.size};
    return HCCL_SUCCESS;
}

static int32_t destroy_endpoint(void *ctx)
{
    struct endpoint *ep = ctx;

    for (int i = 0; i < MAX_REGIONS; i++) {
        if (ep->regions[i])
            ibv_dereg_mr(ep->regions[i]);
    }
    if (!HAS(KEEPS_DOMAIN))
        ibv_dealloc_pd(ep->pd);
    ibv_close_device(ep->context);
    free(ep);
    return HCCL_SUCCESS;
}

static void post_receive(struct channel *ch)
{
    struct ibv_recv_wr wr = {0}, *bad;

    ch->failed |= ibv_post_recv(ch->queues[0], &wr, &bad) != 0;
}

static void read_events(struct endpoint *ep)
{
    struct ibv_async_event event;

    while (!HAS(IGNORES_EVENTS) && poll(&(struct pollfd){ep->context->async_fd, POLLIN, 0}, 1, 0) > 0 &&
           ibv_get_async_event(ep->context, &event) == 0) {
        ep->dead |= event.event_type == IBV_EVENT_DEVICE_FATAL || event.event_type == IBV_EVENT_CQ_ERR;
        ibv_ack_async_event(&event);
    }
}

static void reap(struct channel *ch, bool heeds_errors)
{
    struct ibv_wc wc;

    while (ibv_poll_cq(ch->sends, 1, &wc) > 0) {
        ch->outstanding--;
        ch->failed |= heeds_errors && wc.status != IBV_WC_SUCCESS &&
                      !(HAS(TAKES_LOSS_FOR_SUCCESS) &&
                        (wc.status == IBV_WC_RETRY_EXC_ERR || wc.status == IBV_WC_WR_FLUSH_ERR));
    }
    read_events(ch->ep);
    ch->failed |= ch->ep->dead;
}

static int32_t await_fewer(struct channel *ch, uint32_t most)
{
    for (double until_s = now_s() + PATIENCE_S;
         reap(ch, !HAS(IGNORES_STATUS)), ch->outstanding > most && !ch->failed; rest(ch->ep))
        ch->failed |= now_s() > until_s;
    return ch->failed ? HCCL_E_NETWORK : HCCL_SUCCESS;
}

static int32_t post(struct channel *ch, uint32_t queue, struct ibv_send_wr *wr)
{
    struct ibv_send_wr *bad;
    int error = 0;

    wr->send_flags = IBV_SEND_SIGNALED;
    while (!ch->failed && (error = ibv_post_send(ch->queues[queue], wr, &bad)) == ENOMEM)
        await_fewer(ch, 0);
    ch->failed |= error != 0;
    ch->outstanding += !ch->failed;
    return ch->failed ? HCCL_E_NETWORK : HCCL_SUCCESS;
}

static int find(const struct remote *regions, uint64_t addr, uint64_t len)
{
    for (int i = 0; i < MAX_REGIONS; i++) {
        if (addr >= regions[i].addr && len <= regions[i].size &&
            addr - regions[i].addr <= regions[i].size - len)
            return i;
    }
    return -1;
}

static int32_t transfer(struct channel *ch, enum ibv_wr_opcode opcode, uintptr_t local, uintptr_t remote,
                        uint64_t len)
{
    LOCKED(ch->ep);
    const struct remote *regions =
        HAS(KEYS_BY_ADDRESS) && find(ch->ep->latest, remote, len) >= 0 ? ch->ep->latest : ch->peer.regions;
    int mine = find(ch->ep->blobs, local, len), theirs = find(regions, remote, len);
    uint32_t stripes = len >= ch->queue_count * STRIPE_BYTES ? ch->queue_count : 1;
    int32_t result = len > 0 && mine >= 0 && theirs >= 0 ? HCCL_SUCCESS : HCCL_E_PARA;

    for (uint32_t i = 0; i < stripes && result == HCCL_SUCCESS; i++) {
        uint64_t from = len * i / stripes;
        struct ibv_sge sge = {local + from, (uint32_t)(len * (i + 1) / stripes - from),
                              ch->ep->regions[mine]->lkey};
        result = post(ch, i,
                      &(struct ibv_send_wr){.sg_list = &sge,
                                            .num_sge = 1,
                                            .opcode = opcode,
                                            .wr.rdma = {remote + from, (uint32_t)regions[theirs].key}});
    }
    return result;
}

static int32_t write_nbi(void *ctx, void *dst, const void *src, uint64_t len)
{
    return transfer(ctx, IBV_WR_RDMA_WRITE, (uintptr_t)src, (uintptr_t)dst, len);
}

static int32_t read_nbi(void *ctx, void *dst, const void *src, uint64_t len)
{
    return transfer(ctx, IBV_WR_RDMA_READ, (uintptr_t)dst, (uintptr_t)src, len);
}

static int32_t fence(void *ctx)
{
    struct channel *ch = ctx;
    LOCKED(ch->ep);

    return await_fewer(ch, 0);
}

static int32_t record(void *ctx, uint32_t index)
{
    struct channel *ch = ctx;
    LOCKED(ch->ep);

    if (ch->queue_count > 1 && !HAS(SIGNALS_ON_FIRST_QUEUE))
        await_fewer(ch, 0);
    return post(ch, 0, &(struct ibv_send_wr){.opcode = IBV_WR_SEND_WITH_IMM, .imm_data = index});
}

static int32_t write_with_notify(void *ctx, void *dst, const void *src, uint64_t len, uint32_t index)
{
    int32_t result = write_nbi(ctx, dst, src, len);

    return result == HCCL_SUCCESS ? record(ctx, index) : result;
}

static int32_t wait_for(void *ctx, uint32_t index, uint32_t timeout_s)
{
    struct channel *ch = ctx;
    struct ibv_wc wc;
    LOCKED(ch->ep);

    for (double until_s = now_s() + timeout_s; ch->notifies[index] == 0;) {
        if (ibv_poll_cq(ch->receives, 1, &wc) <= 0) {
            if (now_s() > until_s)
                return HCCL_E_TIMEOUT;
            rest(ch->ep);
        } else if (wc.status != IBV_WC_SUCCESS) {
            return HAS(FLUSH_IS_SIGNAL) ? HCCL_SUCCESS : HCCL_E_NETWORK;
        } else {
            ch->notifies[wc.imm_data % NOTIFIES]++;
            post_receive(ch);
        }
    }
    ch->notifies[index]--;
    return HCCL_SUCCESS;
}

static bool move_bytes(int fd, void *data, size_t bytes, bool sending)
{
    for (size_t at = 0; at < bytes;) {
        ssize_t done = sending ? send(fd, (char *)data + at, bytes - at, MSG_NOSIGNAL)
                               : recv(fd, (char *)data + at, bytes - at, 0);
        if (done == 0 || (done < 0 && errno != EINTR))
            return false;
        at += done > 0 ? (size_t)done : 0;
    }
    return true;
}

static bool connect_queue(struct channel *ch, uint32_t i, const struct hello *mine)
{
    const bool has_retries = ch->desc.roceAttr.retryCnt <= 7;
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTR,
                               .path_mtu =
                                   HAS(USES_OWN_MTU) || mine->mtu < ch->peer.mtu ? mine->mtu : ch->peer.mtu,
                               .dest_qp_num = ch->peer.numbers[i],
                               .max_dest_rd_atomic = 16,
                               .min_rnr_timer = 1,
                               .ah_attr = {.grh = {.dgid = HAS(SENDS_TO_OWN_GID) ? mine->gid : ch->peer.gid,
                                                   .sgid_index = (uint8_t)ch->ep->gid_index,
                                                   .hop_limit = 64},
                                           .is_global = 1,
                                           .port_num = 1},
                               .timeout = has_retries ? (uint8_t)ch->desc.roceAttr.retryInterval : 14,
                               .retry_cnt = has_retries ? (uint8_t)ch->desc.roceAttr.retryCnt : 2,
                               .rnr_retry = 7,
                               .max_rd_atomic = 16};

    if (ibv_modify_qp(ch->queues[i], &attr,
                      IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) != 0)
        return false;
    attr.qp_state = IBV_QPS_RTS;
    return ibv_modify_qp(ch->queues[i], &attr,
                         IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                             IBV_QP_MAX_QP_RD_ATOMIC) == 0;
}

static bool shake_hands(struct channel *ch, int fd)
{
    struct hello mine = {.gid = ch->ep->gid};
    struct ibv_port_attr port = {0};
    bool good = ibv_query_port(ch->ep->context, 1, &port) == 0;

    mine.mtu = port.active_mtu;
    memcpy(mine.regions, ch->ep->blobs, sizeof(mine.regions));
    for (uint32_t i = 0; i < ch->queue_count; i++)
        mine.numbers[i] = ch->queues[i]->qp_num;
    good =
        good && move_bytes(fd, &mine, sizeof(mine), true) && move_bytes(fd, &ch->peer, sizeof(mine), false);
    memcpy(ch->ep->latest, ch->peer.regions, sizeof(mine.regions));
    for (uint32_t i = 0; good && i < ch->queue_count; i++)
        good = connect_queue(ch, i, &mine);
    return good && move_bytes(fd, &mine, 1, true) && move_bytes(fd, &mine, 1, false);
}

static int32_t get_status(void *ctx, int32_t *status)
{
    struct channel *ch = ctx;
    struct sockaddr_in peer = {AF_INET, htons(ch->desc.port), ch->desc.remoteEndpoint.commAddr.addr, {0}};
    LOCKED(ch->ep);

    if (ch->ready && HAS(STATUS_DROPS_ERRORS))
        reap(ch, false);
    if (!ch->ready && !ch->failed) {
        int fd = ch->listener >= 0 ? accept4(ch->listener, NULL, NULL, SOCK_CLOEXEC)
                                   : socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd >= 0 && (ch->listener >= 0 || connect(fd, (struct sockaddr *)&peer, sizeof(peer)) == 0)) {
            ch->ready = shake_hands(ch, fd);
            ch->failed = !ch->ready;
        }
        if (fd >= 0)
            close(fd);
    }
    *status = ch->failed  ? HCOMM_CHANNEL_STATUS_FAILED
              : ch->ready ? HCOMM_CHANNEL_STATUS_READY
                          : HCOMM_CHANNEL_STATUS_CONNECTING;
    return HCCL_SUCCESS;
}

static int32_t init_channel(void *ctx)
{
    struct channel *ch = ctx;
    struct sockaddr_in local = {AF_INET, htons(ch->desc.port), ch->ep->addr, {0}};
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT,
                               .port_num = 1,
                               .qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ};

    ch->sends = ibv_create_cq(ch->ep->context, MAX_QUEUES * DEPTH, NULL, NULL, 0);
    ch->receives = ibv_create_cq(ch->ep->context, RECEIVES, NULL, NULL, 0);
    for (uint32_t i = 0, inline_bytes = 1024; i < ch->queue_count; i++) {
        for (; !ch->queues[i] && inline_bytes > 0; inline_bytes /= ch->queues[i] ? 1 : 2)
            ch->queues[i] = ibv_create_qp(
                ch->ep->pd, &(struct ibv_qp_init_attr){.send_cq = ch->sends,
                                                       .recv_cq = ch->receives,
                                                       .cap = {DEPTH, RECEIVES, 1, 1, inline_bytes},
                                                       .qp_type = IBV_QPT_RC});
        if (!ch->queues[i] ||
            ibv_modify_qp(ch->queues[i], &attr,
                          IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) != 0)
            return HCCL_E_DRV;
    }
    for (int i = 0; i < RECEIVES; i++)
        post_receive(ch);
    if (ch->desc.role == HCOMM_SOCKET_ROLE_CLIENT)
        return HCCL_SUCCESS;
    ch->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return bind(ch->listener, (struct sockaddr *)&local, sizeof(local)) == 0 && listen(ch->listener, 1) == 0
               ? HCCL_SUCCESS
               : HCCL_E_TCP_CONNECT;
}

static int32_t destroy_channel(void *ctx)
{
    struct channel *ch = ctx;
    struct ibv_wc wc;

    if (HAS(DRAINS_AFTER_DESTROY))
        ibv_modify_qp(ch->queues[0], &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
    for (uint32_t i = 0; i < ch->queue_count && ch->queues[i]; i++)
        ibv_destroy_qp(ch->queues[i]);
    while (HAS(DRAINS_AFTER_DESTROY) && ibv_poll_cq(ch->receives, 1, &wc) == 0)
        usleep(1000);
    ibv_destroy_cq(ch->sends);
    ibv_destroy_cq(ch->receives);
    if (ch->listener >= 0)
        close(ch->listener);
    free(ch);
    return HCCL_SUCCESS;
}

const HcommNicPluginInfo *HcommNicPluginGetInfo(void)
{
    static const HcommNicPluginInfo info = {.header = {1, HCOMM_NIC_PLUGIN_INFO_MAGIC_WORD, sizeof(info), 0},
                                            .name = "verbs specimen",
                                            .protocolCount = 1,
                                            .protocols = {COMM_PROTOCOL_ROCE}};

    return &info;
}

int32_t HcommNicPluginCreateEndpoint(const EndpointDesc *desc, void **outCtx, HcommNicEndpointOps **outOps)
{
    static HcommNicEndpointOps ops = {.header = {1, HCOMM_NIC_ENDPOINT_OPS_MAGIC_WORD, sizeof(ops), 0},
                                      .destroy = destroy_endpoint,
                                      .registerMemory = register_memory,
                                      .unregisterMemory = unregister_memory,
                                      .memoryExport = memory_export,
                                      .memoryImport = memory_import};
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct endpoint *ep = devices && devices[0] ? calloc(1, sizeof(*ep)) : NULL;
    union ibv_gid gid;

    if (ep)
        *ep = (struct endpoint){.addr = desc->commAddr.addr,
                                .context = ibv_open_device(devices[0]),
                                .gid = {{[10] = 0xff, 0xff}},
                                .gid_index = -1,
                                .lock = PTHREAD_MUTEX_INITIALIZER};
    if (devices)
        ibv_free_device_list(devices);
    if (!ep || !ep->context) {
        free(ep);
        return HCCL_E_UNAVAIL;
    }
    ep->pd = ibv_alloc_pd(ep->context);
    memcpy(ep->gid.raw + 12, &ep->addr, sizeof(ep->addr));
    for (int i = 0; i < 8 && desc->commAddr.type == COMM_ADDR_TYPE_IP_V4; i++) {
        if (ibv_query_gid(ep->context, 1, i, &gid) == 0 && memcmp(gid.raw, ep->gid.raw, sizeof(gid.raw)) == 0)
            ep->gid_index = i;
    }
    if (ep->gid_index < 0) {
        destroy_endpoint(ep);
        return HCCL_E_NOT_FOUND;
    }
    *outCtx = ep;
    *outOps = &ops;
    return HCCL_SUCCESS;
}

int32_t HcommNicPluginCreateChannel(void *epCtx, const HcommChannelDesc *desc, void **outCtx,
                                    HcommNicChannelOps **outOps)
{
    static HcommNicChannelOps ops = {.header = {1, HCOMM_NIC_CHANNEL_OPS_MAGIC_WORD, sizeof(ops), 0},
                                     .init = init_channel,
                                     .destroy = destroy_channel,
                                     .getStatus = get_status,
                                     .writeNbi = write_nbi,
                                     .writeWithNotifyNbi = write_with_notify,
                                     .readNbi = read_nbi,
                                     .notifyRecord = record,
                                     .notifyWait = wait_for,
                                     .fence = fence};
    struct channel *ch =
        desc->roceAttr.queueNum <= MAX_QUEUES && desc->notifyNum <= NOTIFIES ? calloc(1, sizeof(*ch)) : NULL;

    if (!ch)
        return HCCL_E_PARA;
    *ch =
        (struct channel){.ep = epCtx, .desc = *desc, .queue_count = desc->roceAttr.queueNum, .listener = -1};
    *outCtx = ch;
    *outOps = &ops;
    return HCCL_SUCCESS;
}
