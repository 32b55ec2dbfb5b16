/* An endpoint: one protection domain on one port, its memory regions, and the device's events. */
#include <errno.h>
#include <inttypes.h>

#include "roce.h"

enum {
    RKEY_BYTES = 4,
    EVENTS_PER_TURN = 64,
};

/* Destroying a queue waits until its events are acknowledged, which keeps its channel alive until then. */
static void on_completion_event(struct kit_watch *watch, uint32_t events)
{
    struct roce_endpoint *endpoint = KIT_CONTAINER(watch, struct roce_endpoint, completion_watch);
    struct ibv_cq *cq = NULL;
    void *channel = NULL;

    (void)events;
    for (uint32_t i = 0; i < EVENTS_PER_TURN; i++) {
        if (ibv_get_cq_event(endpoint->events, &cq, &channel) != 0) {
            kit_watch_read_failed(&endpoint->kit, watch, errno);
            return;
        }
        kit_rdma_event(channel);
        ibv_ack_cq_events(cq, 1);
    }
}

static void on_async_event(struct kit_watch *watch, uint32_t events)
{
    struct roce_endpoint *endpoint = KIT_CONTAINER(watch, struct roce_endpoint, async_watch);
    struct ibv_async_event event;

    (void)events;
    if (ibv_get_async_event(endpoint->device.context, &event) != 0) {
        kit_watch_read_failed(&endpoint->kit, watch, errno);
        return;
    }
    const char *name = ibv_get_device_name(endpoint->device.context->device);
    const char *what = ibv_event_type_str(event.event_type);
    switch (event.event_type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
        /* A caller may have met the flushes first, which do not say why. */
        kit_log(HCOMM_NIC_LOG_WARNING, "%s: queue pair %#" PRIx32 ": %s", name, event.element.qp->qp_num,
                what);
        if (event.element.qp->qp_context != NULL)
            kit_channel_fail(event.element.qp->qp_context, HCCL_E_NETWORK, "%s", what);
        break;
    case IBV_EVENT_CQ_ERR:
        if (event.element.cq->channel == endpoint->events)
            kit_channel_fail(event.element.cq->cq_context, HCCL_E_NETWORK, "%s", what);
        break;
    case IBV_EVENT_DEVICE_FATAL:
        kit_log(HCOMM_NIC_LOG_WARNING, "%s: %s", name, what);
        kit_endpoint_fail(&endpoint->kit,
                          "the device had a fatal error: see the kernel's log, and make a new endpoint");
        break;
    case IBV_EVENT_PORT_ERR: /* channels ride out a flap that is shorter than their retries */
        kit_log(HCOMM_NIC_LOG_WARNING, "%s: %s", name, what);
        break;
    default:
        kit_log(HCOMM_NIC_LOG_INFO, "%s: %s", name, what);
    }
    ibv_ack_async_event(&event);
}

static int32_t create_objects(struct roce_endpoint *endpoint)
{
    struct ibv_context *context = endpoint->device.context;

    endpoint->pd = ibv_alloc_pd(context);
    if (endpoint->pd == NULL)
        return kit_rdma_error(errno, "cannot allocate a protection domain");
    endpoint->events = ibv_create_comp_channel(context);
    if (endpoint->events == NULL)
        return kit_rdma_error(errno, "cannot create a completion channel");
    endpoint->completion_watch =
        (struct kit_watch){.fd = endpoint->events->fd, .on_ready = on_completion_event};
    endpoint->async_watch = (struct kit_watch){.fd = context->async_fd, .on_ready = on_async_event};
    const int32_t result = kit_watch_add(&endpoint->kit, &endpoint->completion_watch, EPOLLIN);
    return result != HCCL_SUCCESS ? result : kit_watch_add(&endpoint->kit, &endpoint->async_watch, EPOLLIN);
}

int32_t roce_endpoint_init(struct kit_endpoint *base)
{
    struct roce_endpoint *endpoint = roce_endpoint_of(base);
    struct roce_override override = {.device = kit_option_text(&roce_options[ROCE_OPTION_DEVICE])};

    int32_t result = kit_option_int(&roce_options[ROCE_OPTION_GID_INDEX], &override.gid_index);
    if (result == HCCL_SUCCESS)
        result = roce_device_open(&base->address, &override, &endpoint->device);
    return result == HCCL_SUCCESS ? create_objects(endpoint) : result;
}

void roce_endpoint_fini(struct kit_endpoint *base)
{
    struct roce_endpoint *endpoint = roce_endpoint_of(base);

    kit_watch_remove(base, &endpoint->async_watch);
    kit_watch_remove(base, &endpoint->completion_watch);
    if (endpoint->events != NULL)
        ibv_destroy_comp_channel(endpoint->events);
    if (endpoint->pd != NULL)
        ibv_dealloc_pd(endpoint->pd);
    if (endpoint->device.context != NULL)
        ibv_close_device(endpoint->device.context);
}

/* No relaxed ordering: a notify's completion has to vouch for the writes before it. */
int32_t roce_region_register(struct kit_endpoint *base, struct kit_region *region)
{
    struct ibv_mr *mr =
        ibv_reg_mr(roce_endpoint_of(base)->pd, (void *)(uintptr_t)region->start, region->bytes,
                   IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ);
    if (mr == NULL)
        return kit_rdma_error(errno, "cannot pin %" PRIu64 " bytes", region->bytes);
    region->aux = mr;
    region->key = mr->lkey;
    region->blob_bytes = RKEY_BYTES;
    kit_put32(region->blob, mr->rkey);
    return HCCL_SUCCESS;
}

int roce_region_unregister(struct kit_endpoint *base, struct kit_region *region)
{
    (void)base;
    return -ibv_dereg_mr(region->aux);
}

int32_t roce_region_import(struct kit_endpoint *base, struct kit_region *region)
{
    (void)base;
    if (region->blob_bytes != RKEY_BYTES)
        return KIT_ERROR(HCCL_E_PARA, "the memory descriptor holds no RoCE key: export it with this plugin");
    region->key = kit_get32(region->blob);
    return HCCL_SUCCESS;
}
