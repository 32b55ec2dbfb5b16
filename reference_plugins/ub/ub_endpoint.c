/* An endpoint: one context on one EID, its segments, and the device's events. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "ub.h"

/* Field by field, since the two ends may have different versions of liburma. */
enum {
    BLOB_EID = 0,
    BLOB_UASID = 16,
    BLOB_ATTR = 20,
    BLOB_VA = 24,
    BLOB_LENGTH = 32,
    BLOB_TOKEN_ID = 40,
    BLOB_TOKEN = 44,
    BLOB_BYTES = 48,
};

static void fail_owner(struct ub_endpoint *endpoint, const void *object, const char *cause)
{
    for (struct kit_channel *base = NULL; (base = kit_channel_next(&endpoint->kit, base)) != NULL;) {
        const struct ub_channel *channel = ub_channel_of(base);
        if (object == channel->jfc || object == channel->jfr || object == channel->jetty)
            kit_channel_fail(base, HCCL_E_NETWORK, "%s", cause);
    }
}

static void on_async_event(struct kit_watch *watch, uint32_t events)
{
    struct ub_endpoint *endpoint = KIT_CONTAINER(watch, struct ub_endpoint, async_watch);
    const char *name = endpoint->device.handle->name;
    urma_async_event_t event = {.event_type = URMA_EVENT_PORT_ACTIVE};

    (void)events;
    errno = EAGAIN; /* the library does not always set it */
    const bool fetched = ub_urma.get_async_event(endpoint->context, &event) == URMA_SUCCESS;
    /* It fails on the events of a whole entity too, but has filled in their type by then. */
    if (!fetched && event.event_type == URMA_EVENT_PORT_ACTIVE) {
        kit_watch_read_failed(&endpoint->kit, watch, errno);
        return;
    }
    switch (event.event_type) {
    case URMA_EVENT_JFC_ERR:
        fail_owner(endpoint, event.element.jfc, "the completion queue has failed");
        break;
    case URMA_EVENT_JFR_ERR:
        fail_owner(endpoint, event.element.jfr, "the receive queue has failed");
        break;
    case URMA_EVENT_JETTY_ERR:
        fail_owner(endpoint, event.element.jetty, "the jetty has failed");
        break;
    case URMA_EVENT_DEV_FATAL:
    case URMA_EVENT_ELR_ERR: /* of the whole entity */
        kit_log(HCOMM_NIC_LOG_WARNING, "%s: fatal error", name);
        kit_endpoint_fail(&endpoint->kit,
                          "the device had a fatal error: see the kernel's log, and make a new endpoint");
        break;
    case URMA_EVENT_PORT_DOWN: /* channels ride out a flap that is shorter than their retries */
        kit_log(HCOMM_NIC_LOG_WARNING, "%s: port %" PRIu32 " is down", name, event.element.port_id);
        break;
    case URMA_EVENT_PORT_ACTIVE:
        kit_log(HCOMM_NIC_LOG_INFO, "%s: port %" PRIu32 " is active", name, event.element.port_id);
        break;
    default:
        kit_log(HCOMM_NIC_LOG_WARNING, "%s: asynchronous event %d", name, (int)event.event_type);
    }
    if (fetched)
        ub_urma.ack_async_event(&event);
}

int32_t ub_endpoint_init(struct kit_endpoint *base)
{
    struct ub_endpoint *endpoint = ub_endpoint_of(base);

    int32_t result = ub_library_acquire(false);
    endpoint->has_library = result == HCCL_SUCCESS;
    if (endpoint->has_library)
        result = ub_device_choose(&base->desc, &endpoint->device);
    if (result != HCCL_SUCCESS)
        return result;
    errno = 0;
    endpoint->context = ub_urma.create_context(endpoint->device.handle, endpoint->device.eid.eid_index);
    if (endpoint->context == NULL)
        return kit_rdma_error(errno, "cannot create a context on %s", endpoint->device.handle->name);
    endpoint->async_watch = (struct kit_watch){.fd = endpoint->context->async_fd, .on_ready = on_async_event};
    return kit_watch_add(base, &endpoint->async_watch, EPOLLIN);
}

void ub_endpoint_fini(struct kit_endpoint *base)
{
    struct ub_endpoint *endpoint = ub_endpoint_of(base);

    kit_watch_remove(base, &endpoint->async_watch);
    if (endpoint->context != NULL)
        ub_urma.delete_context(endpoint->context);
    if (endpoint->has_library)
        ub_library_release();
}

int32_t ub_region_register(struct kit_endpoint *base, struct kit_region *region)
{
    /* A segment must start on a page. */
    const uint64_t slack = region->start % (uint64_t)sysconf(_SC_PAGESIZE);
    urma_seg_cfg_t cfg = {
        .va = region->start - slack,
        .len = region->bytes + slack,
        .token_value.token = kit_rdma_random(),
        .flag.bs = {.token_policy = URMA_TOKEN_PLAIN_TEXT, .access = URMA_ACCESS_READ | URMA_ACCESS_WRITE},
    };

    struct ub_own_segment *segment = calloc(1, sizeof *segment);
    if (segment == NULL)
        return KIT_ERROR(HCCL_E_MEMORY, "no memory for a registration");
    errno = 0;
    segment->handle = ub_urma.register_seg(ub_endpoint_of(base)->context, &cfg);
    if (segment->handle == NULL) {
        const int error = errno;
        free(segment);
        return kit_rdma_error(error, "cannot pin %" PRIu64 " bytes", region->bytes);
    }

    const urma_seg_t seg = segment->handle->seg;
    const urma_eid_t eid = seg.ubva.eid;
    region->key = (uintptr_t)segment;
    region->blob_bytes = BLOB_BYTES;
    memcpy(region->blob + BLOB_EID, eid.raw, sizeof eid.raw);
    kit_put32(region->blob + BLOB_UASID, seg.ubva.uasid);
    kit_put32(region->blob + BLOB_ATTR, seg.attr.value);
    kit_put64(region->blob + BLOB_VA, seg.ubva.va);
    kit_put64(region->blob + BLOB_LENGTH, seg.len);
    kit_put32(region->blob + BLOB_TOKEN_ID, seg.token_id);
    kit_put32(region->blob + BLOB_TOKEN, cfg.token_value.token);
    return HCCL_SUCCESS;
}

int ub_region_unregister(struct kit_endpoint *base, struct kit_region *region)
{
    struct ub_own_segment *segment = ub_own_segment_of(region->key);

    (void)base;
    if (atomic_load(&segment->requests) != 0)
        return -EAGAIN;
    const int error = ub_errno(ub_urma.unregister_seg(segment->handle));
    if (error != EAGAIN)
        free(segment);
    return -error;
}

int32_t ub_region_import(struct kit_endpoint *base, struct kit_region *region)
{
    const uint8_t *blob = region->blob;
    const urma_import_seg_flag_t flag = {
        .bs = {.access = URMA_ACCESS_READ | URMA_ACCESS_WRITE, .mapping = URMA_SEG_NOMAP}};
    urma_token_t token = {.token = kit_get32(blob + BLOB_TOKEN)};
    urma_eid_t eid;

    memcpy(eid.raw, blob + BLOB_EID, sizeof eid.raw);
    urma_seg_t seg = {
        .ubva = {.eid = eid, .uasid = kit_get32(blob + BLOB_UASID), .va = kit_get64(blob + BLOB_VA)},
        .len = kit_get64(blob + BLOB_LENGTH),
        .attr.value = kit_get32(blob + BLOB_ATTR),
        .token_id = kit_get32(blob + BLOB_TOKEN_ID),
    };
    /* That flag says that more bytes follow the structure. */
    seg.attr.bs.has_user_info = 0;
    if (region->blob_bytes != BLOB_BYTES || seg.ubva.va > region->start || seg.len < region->bytes ||
        region->start - seg.ubva.va > seg.len - region->bytes)
        return KIT_ERROR(HCCL_E_PARA,
                         "the memory descriptor holds no UB segment: export it with this plugin");

    errno = 0;
    const urma_target_seg_t *segment =
        ub_urma.import_seg(ub_endpoint_of(base)->context, &seg, &token, 0, flag);
    if (segment == NULL)
        return kit_rdma_error(errno, "cannot import a segment of %" PRIu64 " bytes", region->bytes);
    region->key = (uintptr_t)segment;
    return HCCL_SUCCESS;
}

void ub_region_unimport(struct kit_endpoint *base, struct kit_region *region)
{
    (void)base;
    ub_urma.unimport_seg(ub_segment_of(region->key));
}
