/* Initialisation, devices, contexts and asynchronous events. */
#include "urma_mock.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    EID_INDEX_STEP = 3,
    FIRST_RTP_PRIORITY = 8,
};

const int hcomm_mock_urma_marker = 1;

static urma_device_t devices[MOCK_MAX_DEVICES];
static bool initialised;

bool ub_is_of(const void *object, enum ub_type type, size_t offset, const struct ub_context *context,
              const char *call)
{
    if (!engine_is(object, (int)type, call))
        return false;
    if (*(struct ub_context *const *)((const char *)object + offset) == context)
        return true;
    engine_refuse(EINVAL, call, "handle %p is of another context", object);
    return false;
}

bool ub_given(const void *argument, const char *call)
{
    if (argument == NULL)
        engine_refuse(EINVAL, call, "an argument is NULL");
    return argument != NULL;
}

uint32_t ub_uasid_of(uint32_t queue_number)
{
    return queue_number >> ENGINE_QUEUE_BITS;
}

bool ub_within(uint64_t value, uint64_t least, uint64_t most, const char *name, const char *call)
{
    if (value >= least && value <= most)
        return true;
    engine_refuse(EINVAL, call, "%s is %" PRIu64 ", not from %" PRIu64 " to %" PRIu64, name, value, least,
                  most);
    return false;
}

static bool offers(const struct mock_device *device, urma_tp_type_t type)
{
    return type == URMA_RTP ? device->rtp : type == URMA_CTP && device->ctp;
}

bool ub_has_path_type(const struct ub_context *context, urma_tp_type_t type)
{
    return offers(context->engine.device->config, type);
}

urma_tp_type_t ub_path_type_of(uint32_t priority)
{
    return priority >= FIRST_RTP_PRIORITY ? URMA_RTP : URMA_CTP;
}

urma_status_t urma_init(urma_init_attr_t *attr)
{
    ENGINE_LOCKED();
    (void)attr;
    if (initialised)
        return URMA_EEXIST;
    if (engine_load(MOCK_URMA) != 0 || engine_call_fault(__func__) != 0)
        return URMA_FAIL;
    initialised = true;
    return URMA_SUCCESS;
}

/* The mock says what it has to say on stderr. */
urma_status_t urma_register_log_func(void (*log)(int level, char *message))
{
    return log != NULL ? URMA_SUCCESS : URMA_EINVAL;
}

static bool is_initialised(const char *call)
{
    if (!initialised)
        engine_refuse(EINVAL, call, "call urma_init first");
    return initialised;
}

urma_status_t urma_uninit(void)
{
    ENGINE_LOCKED();
    if (!is_initialised(__func__))
        return URMA_FAIL;
    if (engine_contexts() != NULL) {
        engine_refuse(EBUSY, __func__, "a context is still open, and urma_init is not reference counted");
        return URMA_FAIL;
    }
    initialised = false;
    return URMA_SUCCESS;
}

urma_device_t **urma_get_device_list(int *count)
{
    ENGINE_LOCKED();
    const struct engine_device *device;
    urma_device_t **list;

    if (!ub_given(count, __func__))
        return NULL;
    *count = 0;
    if (!is_initialised(__func__) || engine_load(MOCK_URMA) != 0 || engine_call_fault(__func__) != 0)
        return NULL;
    list = calloc(MOCK_MAX_DEVICES + 1, sizeof(urma_device_t *));
    for (uint32_t i = 0; list != NULL && (device = engine_device_at(i)) != NULL; i++) {
        if (device->config->kind != MOCK_URMA)
            continue;
        /* Other threads read an unchanged device without the lock. */
        if (strcmp(devices[i].name, device->config->name) != 0) {
            snprintf(devices[i].name, sizeof(devices[i].name), "%s", device->config->name);
            snprintf(devices[i].path, sizeof(devices[i].path), "/dev/uburma_mock/%s", device->config->name);
        }
        list[(*count)++] = &devices[i];
    }
    if (*count > 0 || list == NULL)
        return list;
    free(list);
    errno = ENODEV;
    return NULL;
}

void urma_free_device_list(urma_device_t **list)
{
    free(list);
}

urma_device_t *urma_get_device_by_name(char *name)
{
    int count;
    urma_device_t **list = name != NULL ? urma_get_device_list(&count) : NULL;
    urma_device_t *found = NULL;

    for (int i = 0; list != NULL && i < count; i++)
        found = strcmp(list[i]->name, name) == 0 ? list[i] : found;
    if (list != NULL && found == NULL)
        errno = ENODEV;
    free(list);
    return found;
}

static struct engine_device *enter_device(const urma_device_t *device, const char *call)
{
    const uintptr_t index = ((uintptr_t)device - (uintptr_t)devices) / sizeof(*device);
    struct engine_device *found = index < MOCK_MAX_DEVICES ? engine_device_at((uint32_t)index) : NULL;

    if (!is_initialised(call))
        return NULL;
    if (found == NULL || found->config->kind != MOCK_URMA) {
        engine_refuse(EINVAL, call, "the device did not come from urma_get_device_list");
        return NULL;
    }
    return engine_call_fault(call) == 0 ? found : NULL;
}

/* With gaps, so that a position in the list cannot pass for an index. */
static uint32_t eid_index_of(const struct mock_device *device, uint32_t position)
{
    return device->index_shift + 1 + position * EID_INDEX_STEP;
}

urma_eid_info_t *urma_get_eid_list(urma_device_t *device, uint32_t *count)
{
    ENGINE_LOCKED();
    const struct engine_device *found = enter_device(device, __func__);
    urma_eid_info_t *list = NULL;

    if (!ub_given(count, __func__))
        return NULL;
    *count = 0;
    if (found != NULL && found->config->address_count > 0)
        list = calloc(found->config->address_count, sizeof(*list));
    for (; list != NULL && *count < found->config->address_count; ++*count) {
        memcpy(list[*count].eid.raw, found->config->addresses[*count], URMA_EID_SIZE);
        list[*count].eid_index = eid_index_of(found->config, *count);
    }
    return list;
}

void urma_free_eid_list(urma_eid_info_t *list)
{
    free(list);
}

static void describe(const struct mock_device *config, urma_device_cap_t *cap)
{
    /* rm_tp_cap and rc_tp_cap stay unset, as the real driver leaves them. */
    *cap = (urma_device_cap_t){
        .feature.bs = {.error_suspend = 1, .ctp_en = config->ctp},
        .max_jfc = ENGINE_MAX_QUEUES,
        .max_jfr = ENGINE_MAX_QUEUES,
        .max_jetty = ENGINE_MAX_QUEUES,
        .max_jfc_depth = config->max_cq_depth,
        .max_jfs_depth = config->max_queue_depth,
        .max_jfr_depth = config->max_queue_depth,
        .max_jfs_inline_len = config->max_inline_bytes,
        .max_jfs_sge = config->max_sge,
        .max_jfs_rsge = 1,
        .max_jfr_sge = UB_MAX_RECEIVE_SGE,
        .max_msg_size =
            config->max_transfer_bytes < UB_MAX_SEND_BYTES ? config->max_transfer_bytes : UB_MAX_SEND_BYTES,
        .max_read_size = config->max_transfer_bytes,
        .max_write_size = config->max_transfer_bytes,
        .max_cas_size = config->atomics ? sizeof(uint64_t) : 0,
        .max_fetch_and_add_size = config->atomics ? sizeof(uint64_t) : 0,
        .atomic_feat.bs = {.cas = config->atomics, .fetch_and_add = config->atomics},
        .trans_mode = URMA_TM_RM | URMA_TM_RC,
        .ceq_cnt = 1,
        .max_eid_cnt = eid_index_of(config, MOCK_MAX_ADDRESSES),
        .page_size_cap = UB_PAGE_BYTES,
    };
    for (uint32_t i = 0; i < URMA_MAX_PRIORITY_CNT; i++) {
        cap->priority_info[i].SL = i;
        cap->priority_info[i].tp_type.bs.rtp = config->rtp && ub_path_type_of(i) == URMA_RTP;
        cap->priority_info[i].tp_type.bs.ctp = config->ctp && ub_path_type_of(i) == URMA_CTP;
    }
}

urma_status_t urma_query_device(urma_device_t *device, urma_device_attr_t *attr)
{
    ENGINE_LOCKED();
    const struct engine_device *found = enter_device(device, __func__);

    if (found == NULL || !ub_given(attr, __func__))
        return errno;
    *attr = (urma_device_attr_t){.port_cnt = 1};
    engine_link_local(found, attr->guid.raw);
    describe(found->config, &attr->dev_cap);
    attr->port_attr[0].state = found->port_up ? URMA_PORT_ACTIVE : URMA_PORT_DOWN;
    attr->port_attr[0].active_mtu = (urma_mtu_t)engine_mtu_code(found->config->mtu_bytes);
    return URMA_SUCCESS;
}

static struct ub_context *new_context(urma_device_t *device, uint32_t eid_index, struct engine_device **found)
{
    static const char call[] = "urma_create_context";
    static uint32_t made;
    ENGINE_LOCKED();

    *found = enter_device(device, call);
    if (*found == NULL)
        return NULL;
    for (uint32_t i = 0; i < (*found)->config->address_count; i++) {
        struct ub_context *context;
        if (eid_index_of((*found)->config, i) != eid_index)
            continue;
        context = engine_new(sizeof(*context), UB_CONTEXT);
        if (context == NULL)
            return NULL;
        context->public = (urma_context_t){.dev = device, .ops = ub_operations(), .eid_index = eid_index};
        context->salt = (uint32_t)getpid() << 10 ^ made++;
        memcpy(context->public.eid.raw, (*found)->config->addresses[i], URMA_EID_SIZE);
        return context;
    }
    engine_refuse(EINVAL, call, "no EID has index %u; use the eid_index of an entry in the list", eid_index);
    return NULL;
}

urma_context_t *urma_create_context(urma_device_t *device, uint32_t eid_index)
{
    struct engine_device *found;
    struct ub_context *context = new_context(device, eid_index, &found);

    if (context == NULL || !engine_open(context, &context->engine, found))
        return NULL;
    context->public.uasid = engine_process_number();
    context->public.async_fd = context->engine.events.bell.fd;
    return &context->public;
}

static int check_deletable(const struct ub_context *context, const char *call)
{
    ENGINE_LOCKED();
    if (!engine_is(context, UB_CONTEXT, call))
        return URMA_EINVAL;
    if (context->engine.children > 0)
        return engine_refuse(URMA_EAGAIN, call, "%u queues, segments or imports are left; delete them first",
                             context->engine.children);
    return URMA_SUCCESS;
}

urma_status_t urma_delete_context(urma_context_t *context)
{
    struct ub_context *mock = (struct ub_context *)context;
    const int status = check_deletable(mock, __func__);

    if (status == URMA_SUCCESS)
        engine_close(mock, &mock->engine);
    return status;
}

urma_status_t urma_get_async_event(urma_context_t *context, urma_async_event_t *event)
{
    static const urma_async_event_type_t types[] = {
        [ENGINE_EVENT_CQ_ERROR] = URMA_EVENT_JFC_ERR,     [ENGINE_EVENT_QUEUE_FATAL] = URMA_EVENT_JETTY_ERR,
        [ENGINE_EVENT_PORT_DOWN] = URMA_EVENT_PORT_DOWN,  [ENGINE_EVENT_PORT_UP] = URMA_EVENT_PORT_ACTIVE,
        [ENGINE_EVENT_DEVICE_FATAL] = URMA_EVENT_ELR_ERR, [ENGINE_EVENT_RECEIVE_FATAL] = URMA_EVENT_JFR_ERR,
    };
    const int callers_errno = errno;
    struct engine_event taken;

    if (event == NULL) {
        ENGINE_LOCKED();
        return engine_refuse(URMA_EINVAL, __func__, "the event is NULL");
    }
    if (!engine_async_event(context, UB_CONTEXT, &((struct ub_context *)context)->engine, __func__, &taken))
        return URMA_FAIL;
    *event = (urma_async_event_t){.urma_ctx = context, .event_type = types[taken.type]};
    if (taken.type == ENGINE_EVENT_DEVICE_FATAL) {
        /* liburma has no case for this event: it fills in the type, and fails without setting errno. */
        errno = callers_errno;
        return URMA_FAIL;
    }
    if (taken.type == ENGINE_EVENT_CQ_ERROR)
        event->element.jfc = taken.source->owner;
    else if (taken.type == ENGINE_EVENT_QUEUE_FATAL)
        event->element.jetty = taken.source->owner;
    else if (taken.type == ENGINE_EVENT_RECEIVE_FATAL)
        event->element.jfr = taken.source->owner;
    return URMA_SUCCESS;
}

void urma_ack_async_event(urma_async_event_t *event)
{
    ENGINE_LOCKED();
    if (!ub_given(event, __func__))
        return;
    if (event->event_type == URMA_EVENT_JFR_ERR && engine_is(event->element.jfr, UB_JFR, __func__))
        engine_acknowledge(&event->element.jfr->rq.source, 1, __func__);
    else if (event->event_type == URMA_EVENT_JFC_ERR && engine_is(event->element.jfc, UB_JFC, __func__))
        engine_acknowledge(&event->element.jfc->engine.source, 1, __func__);
    else if (event->event_type == URMA_EVENT_JETTY_ERR && engine_is(event->element.jetty, UB_JETTY, __func__))
        engine_acknowledge(&((struct ub_jetty *)event->element.jetty)->engine.source, 1, __func__);
}
