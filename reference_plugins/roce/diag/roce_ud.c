#include "roce_ud.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    QUEUE_KEY = 0x484e4450,
    SEND_DEPTH = 1024,
    /* UD drops what finds no buffer, so there are enough for an agent that is starved for a while. */
    RECEIVE_DEPTH = 4096,
    POLL_BATCH = 32,
    HOP_LIMIT = 64,
    ROUTE_LIFETIME_S = 60, /* an address handle holds the gateway's MAC address, which may change */
    GRH_BYTES = 40,
    GRH_IPV6_SOURCE = 8,
    GRH_IPV4_SOURCE = 32,
};

#define SEND_FLAG (UINT64_C(1) << 32)

/* Nobody reads a payload, so all packets share one. */
struct roce_ud_memory {
    uint8_t received[RECEIVE_DEPTH][GRH_BYTES + DIAG_PACKET_HEADER_BYTES];
    uint8_t sent[SEND_DEPTH][DIAG_PACKET_HEADER_BYTES];
    uint8_t payload_in[DIAG_MAX_PAYLOAD_BYTES], payload_out[DIAG_MAX_PAYLOAD_BYTES];
    struct roce_route *sending[SEND_DEPTH]; /* not registered; NULL for a free slot */
};

static union ibv_gid gid_of(const struct diag_ip *ip)
{
    union ibv_gid gid = {.raw = {[10] = 0xff, 0xff}};
    const size_t length = ip->family == AF_INET ? 4 : sizeof gid.raw;
    memcpy(gid.raw + sizeof gid.raw - length, ip->bytes, length);
    return gid;
}

static bool same_way(const struct roce_way *a, const struct roce_way *b)
{
    return a->src_port == b->src_port && a->traffic_class == b->traffic_class &&
           a->service_level == b->service_level && diag_ip_equal(&a->peer, &b->peer);
}

static struct roce_route *keep_route(struct roce_ud *ud, const struct roce_way *way, struct ibv_ah *handle)
{
    struct roce_route *oldest = NULL;
    for (struct roce_route *route = ud->routes; route < ud->routes + ROCE_UD_ROUTES; route++) {
        if (route->users == 0 && (oldest == NULL || route->made_ns < oldest->made_ns))
            oldest = route;
    }
    if (oldest == NULL) {
        ibv_destroy_ah(handle);
        errno = ENOMEM;
        return NULL;
    }
    if (oldest->handle != NULL)
        ibv_destroy_ah(oldest->handle);
    *oldest = (struct roce_route){*way, handle, diag_now_ns(), .users = 1};
    return oldest;
}

struct roce_route *roce_ud_route(struct roce_ud *ud, const struct roce_way *way)
{
    const int64_t stale_ns = diag_now_ns() - ROUTE_LIFETIME_S * DIAG_NS_PER_S;
    for (struct roce_route *route = ud->routes; route < ud->routes + ROCE_UD_ROUTES; route++) {
        if (route->handle != NULL && route->made_ns > stale_ns && same_way(&route->way, way)) {
            route->users++;
            return route;
        }
    }
    struct ibv_ah_attr address = {.grh = {.dgid = gid_of(&way->peer),
                                          .flow_label = roce_flow_label(way->src_port),
                                          .sgid_index = ud->device->gid_index,
                                          .hop_limit = HOP_LIMIT,
                                          .traffic_class = way->traffic_class},
                                  .sl = way->service_level,
                                  .is_global = 1,
                                  .port_num = ud->device->port};
    /* The kernel may wait for ARP here. */
    pthread_mutex_unlock(&ud->lock);
    struct ibv_ah *handle = ibv_create_ah(ud->pd, &address);
    const int error = errno;
    pthread_mutex_lock(&ud->lock);
    errno = error;
    return handle != NULL ? keep_route(ud, way, handle) : NULL;
}

int roce_ud_send(struct roce_ud *ud, struct roce_route *route, uint32_t qp_number,
                 const uint8_t header[DIAG_PACKET_HEADER_BYTES], size_t length)
{
    struct roce_ud_memory *memory = ud->memory;
    const uint32_t slot = ud->next_send;
    if (memory->sending[slot] != NULL)
        return EAGAIN;
    memcpy(memory->sent[slot], header, DIAG_PACKET_HEADER_BYTES);
    struct ibv_sge parts[] = {
        {(uintptr_t)memory->sent[slot], DIAG_PACKET_HEADER_BYTES, ud->mr->lkey},
        {(uintptr_t)memory->payload_out, (uint32_t)length - DIAG_PACKET_HEADER_BYTES, ud->mr->lkey}};
    struct ibv_send_wr *refused, request = {.wr_id = SEND_FLAG | slot,
                                            .sg_list = parts,
                                            .num_sge = parts[1].length > 0 ? 2 : 1,
                                            .opcode = IBV_WR_SEND,
                                            .send_flags = IBV_SEND_SIGNALED,
                                            .wr.ud = {route->handle, qp_number, QUEUE_KEY}};
    const int error = ibv_post_send(ud->qp, &request, &refused);
    if (error == 0) {
        memory->sending[slot] = route;
        route->users++;
        ud->next_send = (slot + 1) % ud->send_depth;
    }
    return error;
}

static void finish_send(const struct roce_ud *ud, uint32_t slot)
{
    if (ud->memory->sending[slot] != NULL)
        ud->memory->sending[slot]->users--;
    ud->memory->sending[slot] = NULL;
}

static int post_receive(const struct roce_ud *ud, uint32_t slot)
{
    struct roce_ud_memory *memory = ud->memory;
    struct ibv_sge parts[] = {
        {(uintptr_t)memory->received[slot], sizeof memory->received[slot], ud->mr->lkey},
        {(uintptr_t)memory->payload_in, sizeof memory->payload_in, ud->mr->lkey}};
    struct ibv_recv_wr *refused, request = {.wr_id = slot, .sg_list = parts, .num_sge = 2};
    return ibv_post_recv(ud->qp, &request, &refused);
}

static int move_to(const struct roce_ud *ud, enum ibv_qp_state state, int mask)
{
    struct ibv_qp_attr attributes = {.qp_state = state, .port_num = ud->device->port, .qkey = QUEUE_KEY};
    return ibv_modify_qp(ud->qp, &attributes, IBV_QP_STATE | mask);
}

/* From any state, so it also recovers from an error. The queue pair keeps its number. */
static int make_ready(struct roce_ud *ud)
{
    struct ibv_wc stale[POLL_BATCH];
    int error = move_to(ud, IBV_QPS_RESET, 0);
    while (ibv_poll_cq(ud->cq, POLL_BATCH, stale) > 0) {
    }
    for (uint32_t slot = 0; slot < ud->send_depth; slot++)
        finish_send(ud, slot);
    if (error == 0)
        error = move_to(ud, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    for (uint32_t slot = 0; slot < ud->receive_depth && error == 0; slot++)
        error = post_receive(ud, slot);
    if (error == 0)
        error = move_to(ud, IBV_QPS_RTR, 0);
    return error != 0 ? error : move_to(ud, IBV_QPS_RTS, IBV_QP_SQ_PSN);
}

static void take_packet(struct roce_ud *ud, const struct ibv_wc *completion, int64_t now_ns)
{
    uint8_t *grh = ud->memory->received[completion->wr_id], *header = grh + GRH_BYTES;
    const size_t length = completion->byte_len - (size_t)GRH_BYTES;
    struct diag_packet packet;
    if (!diag_packet_read(header, length, &packet))
        return;
    const struct kit_address own = roce_gid_address(&ud->device->gid);
    struct diag_ip from = {.family = kit_address_is_v4(&own) ? AF_INET : AF_INET6};
    if (from.family == AF_INET)
        memcpy(from.bytes, grh + GRH_IPV4_SOURCE, 4);
    else
        memcpy(from.bytes, grh + GRH_IPV6_SOURCE, 16);
    if (ud->batch != NULL)
        diag_batch_reply(ud->batch, &packet, &from, now_ns);
    if (packet.kind != DIAG_PACKET_PROBE || !ud->answering)
        return;
    /* IPv4 carries no flow label, so the request names the source port, and the reply takes it too. */
    const struct roce_way back = {from, (uint16_t)packet.value, packet.traffic_class, packet.service_level};
    struct roce_route *route = roce_ud_route(ud, &back);
    if (route == NULL)
        return;
    diag_packet_answer(header, length, diag_now_ns() - now_ns, 0);
    roce_ud_send(ud, route, completion->src_qp, header, length);
    route->users--;
}

/* False when there was nothing. */
static bool read_completions(struct roce_ud *ud)
{
    struct ibv_wc completions[POLL_BATCH];
    const int count = ibv_poll_cq(ud->cq, POLL_BATCH, completions);
    const int64_t now_ns = diag_now_ns();
    pthread_mutex_lock(&ud->lock);
    for (const struct ibv_wc *completion = completions; completion < completions + count; completion++) {
        if (completion->status != IBV_WC_SUCCESS) {
            /* What this host dropped is not the link's loss. */
            for (uint32_t f = 0; ud->batch != NULL && f < ud->batch->flow_count; f++)
                ud->batch->overflowed[f] = true;
            make_ready(ud);
            break;
        }
        if (completion->wr_id & SEND_FLAG) {
            finish_send(ud, (uint32_t)completion->wr_id);
        } else {
            take_packet(ud, completion, now_ns);
            post_receive(ud, (uint32_t)completion->wr_id);
        }
    }
    pthread_mutex_unlock(&ud->lock);
    return count > 0;
}

static void *read_queue(void *argument)
{
    struct roce_ud *ud = argument;
    struct pollfd ready[2] = {{.fd = ud->events->fd, .events = POLLIN},
                              {.fd = ud->stop_fd, .events = POLLIN}};
    /* A device that has gone hangs up its channel. */
    while (ready[1].revents == 0 && (ready[0].revents & ~POLLIN) == 0) {
        struct ibv_cq *cq;
        void *unused;
        if (ready[0].revents != 0 && ibv_get_cq_event(ud->events, &cq, &unused) == 0)
            ibv_ack_cq_events(cq, 1);
        ibv_req_notify_cq(ud->cq, 0);
        poll(ready, 2, read_completions(ud) ? 0 : -1);
    }
    return NULL;
}

static uint32_t least(uint32_t wanted, int allowed)
{
    return allowed > 0 && (uint32_t)allowed < wanted ? (uint32_t)allowed : wanted;
}

/* Returns what it could not make, with errno set, or NULL. */
static const char *build(struct roce_ud *ud)
{
    struct ibv_context *context = ud->device->context;
    const struct ibv_device_attr *device = &ud->device->attr;
    ud->send_depth = least(least(SEND_DEPTH, device->max_qp_wr), device->max_cqe / 2);
    ud->receive_depth = least(least(RECEIVE_DEPTH, device->max_qp_wr), device->max_cqe / 2);
    if ((ud->memory = calloc(1, sizeof *ud->memory)) == NULL || (ud->pd = ibv_alloc_pd(context)) == NULL)
        return "a protection domain";
    if ((ud->mr = ibv_reg_mr(ud->pd, ud->memory, offsetof(struct roce_ud_memory, sending),
                             IBV_ACCESS_LOCAL_WRITE)) == NULL)
        return "pinned memory (see ulimit -l)";
    if ((ud->events = ibv_create_comp_channel(context)) == NULL ||
        fcntl(ud->events->fd, F_SETFL, O_NONBLOCK) != 0 ||
        (ud->cq = ibv_create_cq(context, (int)(ud->send_depth + ud->receive_depth), NULL, ud->events, 0)) ==
            NULL)
        return "a completion queue";
    struct ibv_qp_init_attr shape = {.send_cq = ud->cq,
                                     .recv_cq = ud->cq,
                                     .cap = {ud->send_depth, ud->receive_depth, 2, 2, 0},
                                     .qp_type = IBV_QPT_UD};
    if ((ud->qp = ibv_create_qp(ud->pd, &shape)) == NULL || (errno = make_ready(ud)) != 0)
        return "a UD queue pair";
    if ((ud->stop_fd = eventfd(0, EFD_CLOEXEC)) < 0 ||
        (errno = kit_start_thread(&ud->reader, read_queue, ud)) != 0)
        return "a thread";
    ud->reading = true;
    return NULL;
}

int32_t roce_ud_open(const struct roce_device *device, struct roce_ud **out)
{
    struct roce_ud *ud = calloc(1, sizeof *ud);
    if (ud == NULL)
        return DIAG_FAIL(HCCL_E_MEMORY, "out of memory");
    ud->stop_fd = -1;
    pthread_mutex_init(&ud->lock, NULL);
    ud->device = device;
    const char *missing = build(ud);
    if (missing == NULL) {
        *out = ud;
        return HCCL_SUCCESS;
    }
    const int32_t result = DIAG_FAIL(HCCL_E_DRV, "%s refused %s: %s", device->context->device->name, missing,
                                     kit_strerror(errno));
    roce_ud_close(ud);
    return result;
}

void roce_ud_close(struct roce_ud *ud)
{
    if (ud->reading) {
        eventfd_write(ud->stop_fd, 1);
        pthread_join(ud->reader, NULL);
    }
    if (ud->stop_fd >= 0)
        close(ud->stop_fd);
    if (ud->qp != NULL)
        ibv_destroy_qp(ud->qp);
    for (size_t i = 0; i < ROCE_UD_ROUTES; i++) {
        if (ud->routes[i].handle != NULL)
            ibv_destroy_ah(ud->routes[i].handle);
    }
    if (ud->cq != NULL)
        ibv_destroy_cq(ud->cq);
    if (ud->events != NULL)
        ibv_destroy_comp_channel(ud->events);
    if (ud->mr != NULL)
        ibv_dereg_mr(ud->mr);
    if (ud->pd != NULL)
        ibv_dealloc_pd(ud->pd);
    pthread_mutex_destroy(&ud->lock);
    free(ud->memory);
    free(ud);
}
