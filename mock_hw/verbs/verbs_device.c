/* Devices, their one port, and asynchronous events. */
#include "mock_host.h"
#include "verbs_mock.h"

#include <endian.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    PHYSICAL_DISABLED = 3,
    PHYSICAL_LINK_UP = 5,
    WIDTH_4X = 2,
    SPEED_25_GBPS = 32,
    DEFAULT_PKEY = 0xffff,
    CLOCK_KHZ = 1000000,
    PROVIDER_WORDS = 8,
};

/* A vendor's library looks behind the public part for its own table of operations, and finds none. */
static struct listed_device {
    struct ibv_device public;
    const void *provider[PROVIDER_WORDS];
} devices[MOCK_MAX_DEVICES];

static struct verbs_open_device *open_device_of(const struct ibv_context *context)
{
    return (struct verbs_open_device *)((uintptr_t)context - offsetof(struct verbs_context, context));
}

struct engine_context *verbs_engine(struct ibv_context *context)
{
    return &open_device_of(context)->engine;
}

const struct mock_device *verbs_config(const struct ibv_context *context)
{
    return open_device_of(context)->engine.device->config;
}

int verbs_enter(const void *handle, enum verbs_type type, const char *call)
{
    return engine_enter(type == VERBS_CONTEXT ? open_device_of(handle) : handle, (int)type, call);
}

int verbs_check_port(uint32_t port, const char *call)
{
    return port == VERBS_PORT ? 0
                              : engine_decline(EINVAL, call, "there is no port %u; the only port is 1", port);
}

static void describe(const struct engine_device *device)
{
    const struct mock_device *config = device->config;
    struct ibv_device made = {.node_type = IBV_NODE_CA, .transport_type = IBV_TRANSPORT_IB};

    snprintf(made.name, sizeof(made.name), "%s", config->name);
    snprintf(made.dev_name, sizeof(made.dev_name), MOCK_NODE_NAME "%u", device->index);
    if (config->sysfs_path[0] != '\0')
        snprintf(made.ibdev_path, sizeof(made.ibdev_path), "%s", config->sysfs_path);
    else
        snprintf(made.ibdev_path, sizeof(made.ibdev_path), MOCK_SYSFS "%s", config->name);
    /* Other threads read an unchanged device without the lock. */
    if (strcmp(devices[device->index].public.name, made.name) != 0 ||
        strcmp(devices[device->index].public.ibdev_path, made.ibdev_path) != 0)
        devices[device->index].public = made;
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
    ENGINE_LOCKED();
    const struct engine_device *device;
    struct ibv_device **list;
    int count = 0;

    if (num_devices != NULL)
        *num_devices = 0;
    if (engine_load(MOCK_VERBS) != 0 || engine_call_fault(__func__) != 0)
        return NULL;
    verbs_show_sysfs();
    list = calloc(MOCK_MAX_DEVICES + 1, sizeof(struct ibv_device *));
    for (uint32_t i = 0; list != NULL && (device = engine_device_at(i)) != NULL; i++) {
        if (device->config->kind != MOCK_VERBS)
            continue;
        describe(device);
        list[count++] = &devices[i].public;
    }
    if (num_devices != NULL)
        *num_devices = count;
    return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
    free(list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
    return device->name;
}

int ibv_get_device_index(struct ibv_device *device)
{
    return (int)((struct listed_device *)device - devices);
}

__be64 ibv_get_device_guid(struct ibv_device *device)
{
    return htobe64(UINT64_C(0x020000fffe000001) + (uint64_t)ibv_get_device_index(device));
}

static struct verbs_open_device *new_open_device(const struct ibv_device *device,
                                                 struct engine_device **found)
{
    ENGINE_LOCKED();
    const uintptr_t index = ((uintptr_t)device - (uintptr_t)devices) / sizeof(*devices);

    *found = index < MOCK_MAX_DEVICES ? engine_device_at((uint32_t)index) : NULL;
    if (*found == NULL || (*found)->config->kind != MOCK_VERBS) {
        engine_refuse(ENODEV, "ibv_open_device", "the device did not come from ibv_get_device_list");
        return NULL;
    }
    if (engine_call_fault("ibv_open_device") != 0)
        return NULL;
    return engine_new(sizeof(struct verbs_open_device), VERBS_CONTEXT);
}

static int query_device_ex(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
                           struct ibv_device_attr_ex *attr, size_t size)
{
    const uint32_t sends = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_SRQ_RECV;
    const uint32_t writes = sends | IBV_ODP_SUPPORT_WRITE;
    struct ibv_device_attr_ex all = {.phys_port_cnt_ex = 1};
    const int error = ibv_query_device(context, &all.orig_attr);

    (void)input;
    if (error != 0)
        return error;
    const uint32_t features = verbs_config(context)->profile->features;
    all.device_cap_flags_ex = all.orig_attr.device_cap_flags;
    if ((features & MOCK_HAS_TIMESTAMPS) != 0) {
        all.completion_timestamp_mask = UINT64_MAX;
        all.hca_core_clock = CLOCK_KHZ;
    }
    if ((features & MOCK_HAS_PAGING) != 0)
        all.odp_caps =
            (struct ibv_odp_caps){IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT,
                                  {writes | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC, writes, sends}};
    memset(attr, 0, size);
    memcpy(attr, &all, size < sizeof(all) ? size : sizeof(all));
    return 0;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct engine_device *found;
    struct verbs_open_device *opened = new_open_device(device, &found);

    if (opened == NULL || !engine_open(opened, &opened->engine, found))
        return NULL;
    opened->extended = (struct verbs_context){
        .sz = sizeof(opened->extended),
        .create_qp_ex = verbs_create_qp_ex,
        .create_cq_ex = verbs_create_cq_ex,
        .query_device_ex = query_device_ex,
        .query_rt_values = verbs_query_rt_values,
        .alloc_parent_domain = verbs_alloc_parent_domain,
        .alloc_td = verbs_alloc_td,
        .dealloc_td = verbs_dealloc_td,
        .advise_mr = verbs_advise_mr,
    };
    verbs_explain_absent(&opened->extended);
    opened->extended.context = (struct ibv_context){
        .device = device,
        .ops = {.poll_cq = verbs_poll_cq,
                .req_notify_cq = verbs_req_notify_cq,
                .post_send = verbs_post_send,
                .post_recv = verbs_post_recv,
                .post_srq_recv = verbs_post_srq_recv,
                .alloc_mw = verbs_alloc_mw,
                .bind_mw = verbs_bind_mw,
                .dealloc_mw = verbs_dealloc_mw},
        .cmd_fd = opened->engine.events.bell.fd, /* takes no commands, but programs duplicate it */
        .async_fd = opened->engine.events.bell.fd,
        .num_comp_vectors = 1,
        .abi_compat = __VERBS_ABI_IS_EXTENDED,
    };
    return &opened->extended.context;
}

/* Returns 0, an errno value, or -1 if what is left keeps the context, which is then as good as closed. */
static int prepare_close(struct ibv_context *context, const char *call)
{
    ENGINE_LOCKED();
    struct engine_context *engine = verbs_engine(context);

    if (verbs_enter(context, VERBS_CONTEXT, call) != 0)
        return EINVAL;
    if (engine->children == 0)
        return 0;
    if (engine_frown(engine->device, call, "%u domains, completion queues or channels are left",
                     engine->children) != 0)
        return errno = EBUSY;
    engine->dead = true;
    return -1;
}

int ibv_close_device(struct ibv_context *context)
{
    const int error = prepare_close(context, __func__);

    if (error == 0)
        engine_close(open_device_of(context), verbs_engine(context));
    return error > 0 ? -1 : 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    ENGINE_LOCKED();
    const int error = verbs_enter(context, VERBS_CONTEXT, __func__);
    const struct mock_device *config;

    if (error != 0)
        return error;
    config = verbs_config(context);
    const bool has_windows = (config->profile->features & MOCK_HAS_WINDOWS) != 0;
    const bool has_srq = (config->profile->features & MOCK_HAS_SRQ) != 0;
    const bool resizes_srq = (config->profile->features & MOCK_HAS_SRQ_RESIZE) != 0;
    *device_attr = (struct ibv_device_attr){
        .fw_ver = HCOMM_NIC_VERSION_STRING,
        .node_guid = ibv_get_device_guid(context->device),
        .sys_image_guid = ibv_get_device_guid(context->device),
        .max_mr_size = INT64_MAX,
        .page_size_cap = ~UINT64_C(0xfff),
        .vendor_id = config->profile->vendor_id,
        .vendor_part_id = config->profile->part_id,
        .max_qp = ENGINE_MAX_QUEUES,
        .max_qp_wr = (int)config->max_queue_depth,
        .device_cap_flags = (unsigned)(IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID |
                                       IBV_DEVICE_RC_RNR_NAK_GEN | (resizes_srq ? IBV_DEVICE_SRQ_RESIZE : 0) |
                                       (has_windows ? IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B |
                                                          IBV_DEVICE_MEM_MGT_EXTENSIONS
                                                    : 0)),
        .max_sge = (int)config->max_sge,
        .max_sge_rd = (int)config->max_sge,
        .max_cq = INT_MAX,
        .max_cqe = (int)config->max_cq_depth,
        .max_mr = ENGINE_MAX_REGIONS,
        .max_pd = INT_MAX,
        .max_qp_rd_atom = VERBS_MAX_READS,
        .max_res_rd_atom = VERBS_MAX_READS * ENGINE_MAX_QUEUES,
        .max_qp_init_rd_atom = VERBS_MAX_READS,
        .atomic_cap = config->atomics ? IBV_ATOMIC_HCA : IBV_ATOMIC_NONE,
        .max_mw = has_windows ? ENGINE_MAX_REGIONS : 0,
        .max_ah = INT_MAX,
        .max_srq = has_srq ? INT_MAX : 0,
        .max_srq_wr = has_srq ? (int)config->max_queue_depth : 0,
        .max_srq_sge = has_srq ? (int)config->max_sge : 0,
        .max_pkeys = 1,
        .phys_port_cnt = 1,
    };
    return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t port_num, struct _compat_ibv_port_attr *port_attr)
{
    ENGINE_LOCKED();
    const struct engine_device *device;
    struct ibv_port_attr attr;

    if (verbs_enter(context, VERBS_CONTEXT, __func__) != 0 || verbs_check_port(port_num, __func__) != 0)
        return errno;
    device = verbs_engine(context)->device;
    attr = (struct ibv_port_attr){
        .state = device->port_up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = (enum ibv_mtu)engine_mtu_code(device->config->mtu_bytes),
        .gid_tbl_len = VERBS_GID_TABLE_LENGTH,
        .port_cap_flags = IBV_PORT_IP_BASED_GIDS,
        .max_msg_sz = device->config->max_transfer_bytes,
        .pkey_tbl_len = 1,
        .max_vl_num = 1,
        .active_width = WIDTH_4X,
        .active_speed = SPEED_25_GBPS,
        .phys_state = device->port_up ? PHYSICAL_LINK_UP : PHYSICAL_DISABLED,
        .link_layer = IBV_LINK_LAYER_ETHERNET,
        .flags = IBV_QPF_GRH_REQUIRED,
    };
    /* The exported function fills only the members that its first version had. */
    memcpy(port_attr, &attr, offsetof(struct ibv_port_attr, port_cap_flags2));
    return 0;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
    ENGINE_LOCKED();
    if (verbs_enter(context, VERBS_CONTEXT, __func__) != 0 || verbs_check_port(port_num, __func__) != 0 ||
        index != 0)
        return -1;
    *pkey = DEFAULT_PKEY;
    return 0;
}

int ibv_get_pkey_index(struct ibv_context *context, uint8_t port_num, __be16 pkey)
{
    __be16 only;
    return ibv_query_pkey(context, port_num, 0, &only) == 0 && only == pkey ? 0 : -1;
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    static const enum ibv_event_type types[] = {
        [ENGINE_EVENT_CQ_ERROR] = IBV_EVENT_CQ_ERR,
        [ENGINE_EVENT_QUEUE_ACCESS] = IBV_EVENT_QP_ACCESS_ERR,
        [ENGINE_EVENT_QUEUE_REQUEST] = IBV_EVENT_QP_REQ_ERR,
        [ENGINE_EVENT_QUEUE_FATAL] = IBV_EVENT_QP_FATAL,
        [ENGINE_EVENT_RECEIVE_FATAL] = IBV_EVENT_SRQ_ERR,
        [ENGINE_EVENT_RECEIVE_LIMIT] = IBV_EVENT_SRQ_LIMIT_REACHED,
        [ENGINE_EVENT_LAST_RECEIVE] = IBV_EVENT_QP_LAST_WQE_REACHED,
        [ENGINE_EVENT_PORT_DOWN] = IBV_EVENT_PORT_ERR,
        [ENGINE_EVENT_PORT_UP] = IBV_EVENT_PORT_ACTIVE,
        [ENGINE_EVENT_DEVICE_FATAL] = IBV_EVENT_DEVICE_FATAL,
    };
    struct engine_event taken;

    if (!engine_async_event(open_device_of(context), VERBS_CONTEXT, verbs_engine(context), __func__, &taken))
        return -1;
    *event = (struct ibv_async_event){.event_type = types[taken.type]};
    if (taken.source == NULL)
        event->element.port_num = VERBS_PORT;
    else
        event->element.qp = taken.source->owner; /* or the pointer that shares its place */
    return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
    ENGINE_LOCKED();
    const bool of_qp = event->event_type == IBV_EVENT_QP_ACCESS_ERR ||
                       event->event_type == IBV_EVENT_QP_REQ_ERR || event->event_type == IBV_EVENT_QP_FATAL ||
                       event->event_type == IBV_EVENT_QP_LAST_WQE_REACHED;
    const bool of_srq =
        event->event_type == IBV_EVENT_SRQ_ERR || event->event_type == IBV_EVENT_SRQ_LIMIT_REACHED;

    if (event->event_type == IBV_EVENT_CQ_ERR && engine_is(event->element.cq, VERBS_CQ, __func__))
        engine_acknowledge(&((struct verbs_cq *)event->element.cq)->engine.source, 1, __func__);
    else if (of_srq && engine_is(event->element.srq, VERBS_SRQ, __func__))
        engine_acknowledge(&((struct verbs_srq *)event->element.srq)->engine.source, 1, __func__);
    else if (of_qp && engine_is(event->element.qp, VERBS_QP, __func__))
        engine_acknowledge(&((struct verbs_qp *)event->element.qp)->engine.source, 1, __func__);
}

/* As with a recent kernel, which copies pinned pages at a fork. */
int ibv_fork_init(void)
{
    return 0;
}

enum ibv_fork_status ibv_is_fork_initialized(void)
{
    return IBV_FORK_UNNEEDED;
}

int ibv_dontfork_range(void *base, size_t size)
{
    (void)base, (void)size;
    return 0;
}

int ibv_dofork_range(void *base, size_t size)
{
    return ibv_dontfork_range(base, size);
}
