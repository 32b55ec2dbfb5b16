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
    ROUTES = 2 * KIT_DIAG_MAX_FLOWS,
    POLL_BATCH = 32,
    HOP_LIMIT = 64,
    ROUTE_LIFETIME_S = 60, /* an address handle holds the gateway's MAC address, which may change */
    GRH_BYTES = 40,
    GRH_IPV6_SOURCE = 8,
    GRH_IPV4_SOURCE = 32,
};

#define SEND_FLAG (UINT64_C(1) << 32)

struct roce_route {
    struct kit_diag_way way;
    struct ibv_ah *handle;
    uint64_t made_ns;
    uint32_t users; /* the kit, and sends that have not completed */
};

/* Nobody reads a payload, so all packets share one. */
struct roce_ud_memory {
    uint8_t received[RECEIVE_DEPTH][GRH_BYTES + KIT_DIAG_HEADER_BYTES];
    uint8_t sent[SEND_DEPTH][KIT_DIAG_HEADER_BYTES];
    uint8_t payload_in[KIT_DIAG_MAX_PAYLOAD_BYTES], payload_out[KIT_DIAG_MAX_PAYLOAD_BYTES];
    struct roce_route *sending[SEND_DEPTH]; /* not registered; NULL for a free slot */
};

struct roce_ud {
    struct kit_endpoint *endpoint;
    const struct roce_device *device;
    struct ibv_pd *pd;
    struct ibv_comp_channel *events;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    struct roce_ud_memory *memory;
    uint32_t send_depth, receive_depth;
    pthread_t reader;
    bool reading;
    int stop_fd;

    pthread_mutex_t lock; /* everything below, `sending`, and every send */
    uint32_t next_send;
    struct roce_route routes[ROUTES];
};

static bool same_way(const struct kit_diag_way *a, const struct kit_diag_way *b)
{
    return a->src_port == b->src_port && a->traffic_class == b->traffic_class &&
           a->service_level == b->service_level && kit_address_equal(&a->peer, &b->peer);
}

static struct roce_route *keep_route(struct roce_ud *ud, const struct kit_diag_way *way,
                                     struct ibv_ah *handle)
{
    struct roce_route *oldest = NULL;
    for (struct roce_route *route = ud->routes; route < ud->routes + ROUTES; route++) {
        if (route->users == 0 && (oldest == NULL || route->made_ns < oldest->made_ns))
            oldest = route;
    }
    if (oldest == NULL) {
        ibv_destroy_ah(handle);
        return NULL;
    }
    if (oldest->handle != NULL)
        ibv_destroy_ah(oldest->handle);
    *oldest = (struct roce_route){*way, handle, kit_now_ns(), .users = 1};
    return oldest;
}

static struct roce_route *find_route(struct roce_ud *ud, const struct kit_diag_way *way)
{
    const uint64_t now_ns = kit_now_ns();
    for (struct roce_route *route = ud->routes; route < ud->routes + ROUTES; route++) {
        if (route->handle != NULL && now_ns < route->made_ns + ROUTE_LIFETIME_S * KIT_NS_PER_S &&
            same_way(&route->way, way)) {
            route->users++;
            return route;
        }
    }
    return NULL;
}

int roce_ud_route(struct kit_endpoint *base, const struct kit_diag_way *way, void **found)
{
    struct roce_ud *ud = roce_endpoint_of(base)->ud;

    pthread_mutex_lock(&ud->lock);
    *found = find_route(ud, way);
    pthread_mutex_unlock(&ud->lock);
    if (*found != NULL)
        return 0;
    struct ibv_ah_attr address = {.grh = {.flow_label = roce_flow_label(way->src_port),
                                          .sgid_index = ud->device->gid_index,
                                          .hop_limit = HOP_LIMIT,
                                          .traffic_class = way->traffic_class},
                                  .sl = way->service_level,
                                  .is_global = 1,
                                  .port_num = ud->device->port};
    memcpy(address.grh.dgid.raw, way->peer.bytes, sizeof way->peer.bytes);
    struct ibv_ah *handle = ibv_create_ah(ud->pd, &address); /* the kernel may wait for ARP here */
    if (handle == NULL)
        return errno != 0 ? -errno : -EIO;
    pthread_mutex_lock(&ud->lock);
    *found = keep_route(ud, way, handle);
    pthread_mutex_unlock(&ud->lock);
    return *found != NULL ? 0 : -ENOMEM;
}

void roce_ud_unroute(struct kit_endpoint *base, void *route)
{
    struct roce_ud *ud = roce_endpoint_of(base)->ud;

    pthread_mutex_lock(&ud->lock);
    ((struct roce_route *)route)->users--;
    pthread_mutex_unlock(&ud->lock);
}

static int post_send(struct roce_ud *ud, const struct kit_diag_datagram *datagram)
{
    struct roce_route *route = datagram->route;
    struct roce_ud_memory *memory = ud->memory;
    const uint32_t slot = ud->next_send;
    if (memory->sending[slot] != NULL)
        return EAGAIN;
    memcpy(memory->sent[slot], datagram->header, KIT_DIAG_HEADER_BYTES);
    struct ibv_sge parts[] = {
        {(uintptr_t)memory->sent[slot], KIT_DIAG_HEADER_BYTES, ud->mr->lkey},
        {(uintptr_t)memory->payload_out, datagram->bytes - KIT_DIAG_HEADER_BYTES, ud->mr->lkey}};
    struct ibv_send_wr *refused, request = {.wr_id = SEND_FLAG | slot,
                                            .sg_list = parts,
                                            .num_sge = parts[1].length > 0 ? 2 : 1,
                                            .opcode = IBV_WR_SEND,
                                            .send_flags = IBV_SEND_SIGNALED,
                                            .wr.ud = {route->handle, datagram->queue, QUEUE_KEY}};
    const int error = ibv_post_send(ud->qp, &request, &refused);
    if (error == 0) {
        memory->sending[slot] = route;
        route->users++;
        ud->next_send = (slot + 1) % ud->send_depth;
    }
    return error;
}

int roce_ud_send(struct kit_endpoint *base, const struct kit_diag_datagram *datagram)
{
    struct roce_ud *ud = roce_endpoint_of(base)->ud;

    pthread_mutex_lock(&ud->lock);
    const int error = post_send(ud, datagram);
    pthread_mutex_unlock(&ud->lock);
    return -error;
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

static void take_packet(const struct roce_ud *ud, const struct ibv_wc *completion, uint64_t now_ns)
{
    const uint8_t *grh = ud->memory->received[completion->wr_id];
    struct kit_address from = ud->endpoint->address;

    if (kit_address_is_v4(&from))
        memcpy(from.bytes + sizeof from.bytes - 4, grh + GRH_IPV4_SOURCE, 4);
    else
        memcpy(from.bytes, grh + GRH_IPV6_SOURCE, sizeof from.bytes);
    kit_diag_arrived(ud->endpoint, &from, completion->src_qp, grh + GRH_BYTES,
                     completion->byte_len - (size_t)GRH_BYTES, now_ns);
}

/* False when there was nothing. */
static bool read_completions(struct roce_ud *ud)
{
    struct ibv_wc completions[POLL_BATCH];
    const int count = ibv_poll_cq(ud->cq, POLL_BATCH, completions);
    const uint64_t now_ns = kit_now_ns();
    for (const struct ibv_wc *completion = completions; completion < completions + count; completion++) {
        if (completion->status != IBV_WC_SUCCESS) {
            pthread_mutex_lock(&ud->lock);
            make_ready(ud);
            pthread_mutex_unlock(&ud->lock);
            kit_diag_dropped(ud->endpoint);
            break;
        }
        if (completion->wr_id & SEND_FLAG) {
            pthread_mutex_lock(&ud->lock);
            finish_send(ud, (uint32_t)completion->wr_id);
            pthread_mutex_unlock(&ud->lock);
        } else {
            take_packet(ud, completion, now_ns);
            post_receive(ud, (uint32_t)completion->wr_id);
        }
    }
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
        (errno = kit_diag_start_thread(&ud->reader, read_queue, ud)) != 0)
        return "a thread";
    ud->reading = true;
    return NULL;
}

int32_t roce_ud_open(struct kit_endpoint *base, uint32_t *queue)
{
    struct roce_endpoint *endpoint = roce_endpoint_of(base);
    const struct roce_device *device = &endpoint->device;
    const struct kit_address gid = roce_gid_address(&device->gid);
    if (!kit_address_equal(&gid, &base->address))
        return KIT_DIAG_ERROR(
            HCCL_E_NOT_SUPPORT,
            "probes need the GID of %s itself; unset HCOMM_NIC_ROCE_DEVICE and HCOMM_NIC_ROCE_GID_INDEX",
            kit_address_format(&base->address).text);
    struct roce_ud *ud = endpoint->ud = calloc(1, sizeof *ud);
    if (ud == NULL)
        return KIT_DIAG_ERROR(HCCL_E_MEMORY, "out of memory");
    ud->stop_fd = -1;
    pthread_mutex_init(&ud->lock, NULL);
    ud->endpoint = base;
    ud->device = device;
    const char *missing = build(ud);
    if (missing == NULL) {
        *queue = ud->qp->qp_num;
        return HCCL_SUCCESS;
    }
    const int32_t result = KIT_DIAG_ERROR(HCCL_E_DRV, "%s refused %s: %s", device->context->device->name,
                                          missing, kit_strerror(errno));
    roce_ud_close(base);
    return result;
}

void roce_ud_close(struct kit_endpoint *base)
{
    struct roce_ud *ud = roce_endpoint_of(base)->ud;

    if (ud->reading) {
        eventfd_write(ud->stop_fd, 1);
        pthread_join(ud->reader, NULL);
    }
    if (ud->stop_fd >= 0)
        close(ud->stop_fd);
    if (ud->qp != NULL)
        ibv_destroy_qp(ud->qp);
    for (size_t i = 0; i < ROUTES; i++) {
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
    roce_endpoint_of(base)->ud = NULL;
}
