#include "roce_device.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "kit_base.h"
#include "kit_rdma.h"

/* An address handle has 8 bits for the index. */
enum {
    MAX_GIDS = 256
};

/* Calls `visit` for each GID of each port. A device that fails is skipped, and remembered. */
struct walk {
    void (*visit)(struct walk *walk, const struct roce_device *candidate, bool is_v2);
    struct ibv_context *kept; /* a visitor may keep one open by putting it here */
    int error;
    char failed[IBV_SYSFS_NAME_MAX];
};

static int walk_port(struct walk *walk, struct roce_device *candidate)
{
    int error = ibv_query_port(candidate->context, candidate->port, &candidate->port_attr);
    if (error != 0 || candidate->port_attr.link_layer != IBV_LINK_LAYER_ETHERNET)
        return error;
    for (int i = 0; i < candidate->port_attr.gid_tbl_len && i < MAX_GIDS; i++) {
        struct ibv_gid_entry entry;
        error = ibv_query_gid_ex(candidate->context, candidate->port, (uint32_t)i, &entry, 0);
        if (error == ENODATA) /* tables have holes */
            continue;
        if (error != 0)
            return error;
        candidate->gid = entry.gid;
        candidate->gid_index = (uint8_t)i;
        candidate->ifindex = entry.ndev_ifindex;
        walk->visit(walk, candidate, entry.gid_type == IBV_GID_TYPE_ROCE_V2);
    }
    return 0;
}

static int walk_device(struct walk *walk, struct ibv_device *device)
{
    struct ibv_context *kept_before = walk->kept;
    struct roce_device candidate = {.context = ibv_open_device(device)};

    if (candidate.context == NULL)
        return errno != 0 ? errno : ENODEV;
    int error = ibv_query_device(candidate.context, &candidate.attr);
    for (uint32_t port = 1; error == 0 && port <= candidate.attr.phys_port_cnt; port++) {
        candidate.port = (uint8_t)port;
        error = walk_port(walk, &candidate);
    }
    struct ibv_context *unwanted = walk->kept == candidate.context ? kept_before : candidate.context;
    if (unwanted != NULL)
        ibv_close_device(unwanted);
    return error;
}

/*
 * Before Linux 5.12 a fork leaves the device with pages that the parent no longer sees, unless they are kept
 * from the child. libibverbs does that only if it is asked before it first pins any. Returns 0 or an errno
 * value.
 */
static int guard_against_fork(void)
{
    struct utsname host;
    return uname(&host) == 0 && strverscmp(host.release, "5.12") >= 0 ? 0 : ibv_fork_init();
}

static void walk_devices(struct walk *walk)
{
    guard_against_fork(); /* opening a device may pin pages; a failure matters only to an endpoint */
    struct ibv_device **list = ibv_get_device_list(NULL);

    /* ENOSYS is a kernel without RDMA, which is no device rather than a failure. */
    if (list == NULL) {
        walk->error = errno != ENOSYS ? errno : 0;
        snprintf(walk->failed, sizeof walk->failed, "the list of devices");
        return;
    }
    for (struct ibv_device **device = list; *device != NULL; device++) {
        const int error = (*device)->transport_type == IBV_TRANSPORT_IB ? walk_device(walk, *device) : 0;
        if (error != 0) {
            walk->error = error;
            snprintf(walk->failed, sizeof walk->failed, "%s", ibv_get_device_name(*device));
        }
    }
    ibv_free_device_list(list);
}

struct search {
    struct walk walk;
    const struct kit_address *address;
    const struct roce_override *override;
    struct roce_device *best;
    uint32_t best_score;
    char seen[400];
};

static bool is_named(const char *wanted, const struct roce_device *candidate)
{
    const char *name = ibv_get_device_name(candidate->context->device);
    char with_port[IBV_SYSFS_NAME_MAX + 4];

    snprintf(with_port, sizeof with_port, "%s:%u", name, candidate->port);
    return wanted[0] == '\0' || strcmp(wanted, name) == 0 || strcmp(wanted, with_port) == 0;
}

static bool port_holds(const struct roce_device *candidate, const struct kit_address *address)
{
    for (int i = 0; i < candidate->port_attr.gid_tbl_len && i < MAX_GIDS; i++) {
        struct ibv_gid_entry entry;
        if (ibv_query_gid_ex(candidate->context, candidate->port, (uint32_t)i, &entry, 0) == 0 &&
            memcmp(entry.gid.raw, address->bytes, sizeof address->bytes) == 0)
            return true;
    }
    return false;
}

/* 0 rules a GID out. The address counts most, then being routable, the family, and the state of the link. */
static uint32_t score(const struct search *search, const struct roce_device *candidate, bool is_v2)
{
    const struct roce_override *override = search->override;
    const struct kit_address gid = roce_gid_address(&candidate->gid);
    const bool indexed = override->gid_index >= 0;

    if (!is_named(override->device, candidate) ||
        (indexed ? candidate->gid_index != override->gid_index : !is_v2))
        return 0;
    const bool matches =
        indexed ? port_holds(candidate, search->address) : kit_address_compare(&gid, search->address) == 0;
    if (!matches && override->device[0] == '\0')
        return 0;
    const bool link_local = gid.bytes[0] == 0xfe && (gid.bytes[1] & 0xc0) == 0x80;
    return 1 + 8U * matches + 4U * !link_local +
           2U * (kit_address_is_v4(&gid) == kit_address_is_v4(search->address)) +
           (candidate->port_attr.state == IBV_PORT_ACTIVE);
}

static void consider(struct walk *walk, const struct roce_device *candidate, bool is_v2)
{
    struct search *search = KIT_CONTAINER(walk, struct search, walk);
    const struct kit_address gid = roce_gid_address(&candidate->gid);
    const size_t used = strlen(search->seen);
    const uint32_t points = score(search, candidate, is_v2);

    if (is_v2)
        snprintf(search->seen + used, sizeof search->seen - used, "%s%s:%u[%u] %s", used != 0 ? ", " : "",
                 ibv_get_device_name(candidate->context->device), candidate->port, candidate->gid_index,
                 kit_address_format(&gid).text);
    if (points > search->best_score) {
        search->best_score = points;
        *search->best = *candidate;
        walk->kept = candidate->context;
    }
}

static int32_t report_no_match(const struct search *search)
{
    const struct roce_override *override = search->override;

    if (search->walk.error != 0)
        return kit_rdma_error(search->walk.error, "cannot examine %s", search->walk.failed);
    if (search->seen[0] == '\0')
        return KIT_ERROR(HCCL_E_UNAVAIL, "this host has no RoCE v2 device: see ibv_devinfo, or try the "
                                         "program under hcomm-mock run");
    if (override->device[0] != '\0' || override->gid_index >= 0)
        return KIT_ERROR(
            HCCL_E_NOT_FOUND,
            "no GID fits HCOMM_NIC_ROCE_DEVICE=\"%s\" and HCOMM_NIC_ROCE_GID_INDEX=%jd for %s; there are %s",
            override->device, (intmax_t) override->gid_index, kit_address_format(search->address).text,
            search->seen);
    return KIT_ERROR(HCCL_E_NOT_FOUND,
                     "no RoCE v2 GID is %s: use one of these addresses, or set HCOMM_NIC_ROCE_DEVICE: %s",
                     kit_address_format(search->address).text, search->seen);
}

int32_t roce_device_open(const struct kit_address *address, const struct roce_override *override,
                         struct roce_device *device)
{
    struct search search = {.walk.visit = consider, .address = address, .override = override, .best = device};

    const int error = guard_against_fork();
    if (error != 0)
        return KIT_ERROR(
            error == ENOMEM ? HCCL_E_MEMORY : HCCL_E_UNAVAIL,
            "on this kernel a fork would corrupt transfers, and libibverbs cannot guard against it "
            "(%s), as when the process has used it already: start it with RDMAV_FORK_SAFE=1",
            kit_strerror(error));
    walk_devices(&search.walk);
    if (search.walk.kept == NULL)
        return report_no_match(&search);

    const struct kit_address gid = roce_gid_address(&device->gid);
    kit_log(HCOMM_NIC_LOG_INFO, "%s uses %s port %u (%s), GID %u (%s), MTU %u",
            kit_address_format(address).text, ibv_get_device_name(device->context->device), device->port,
            ibv_port_state_str(device->port_attr.state), device->gid_index, kit_address_format(&gid).text,
            roce_mtu_bytes(device->port_attr.active_mtu));
    return HCCL_SUCCESS;
}

struct listing {
    struct walk walk;
    HcommNicDeviceInfo *devices;
    uint32_t capacity;
    uint32_t count;
};

/* Both fields have one bit set, and number their choices in the order that they were standardised. */
static uint64_t rate_mbps(const struct ibv_port_attr *port)
{
    static const uint32_t lanes[] = {1, 4, 8, 12, 2};
    static const uint32_t lane_mbps[] = {2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000};

    if (port->active_width == 0 || port->active_speed == 0)
        return 0;
    const size_t width = (size_t)__builtin_ctz(port->active_width);
    return width < KIT_COUNT(lanes) ? (uint64_t)lanes[width] * lane_mbps[__builtin_ctz(port->active_speed)]
                                    : 0;
}

static void list_gid(struct walk *walk, const struct roce_device *candidate, bool is_v2)
{
    struct listing *listing = KIT_CONTAINER(walk, struct listing, walk);
    const struct kit_address gid = roce_gid_address(&candidate->gid);

    if (!is_v2 || listing->count++ >= listing->capacity)
        return;
    HcommNicDeviceInfo *info = &listing->devices[listing->count - 1];
    *info = (HcommNicDeviceInfo){
        .addr = kit_address_to_comm(&gid),
        .up = candidate->port_attr.state == IBV_PORT_ACTIVE,
        .mtuBytes = roce_mtu_bytes(candidate->port_attr.active_mtu),
        .rateMbps = rate_mbps(&candidate->port_attr),
    };
    snprintf(info->name, sizeof info->name, "%s", ibv_get_device_name(candidate->context->device));
}

/* Callers take a device's first entry, so the link-local GID that leads every table goes last. */
static void put_link_local_last(HcommNicDeviceInfo *devices, uint32_t count)
{
    for (uint32_t i = count; i-- > 0;) {
        const HcommNicDeviceInfo info = devices[i];
        if (info.addr.type == COMM_ADDR_TYPE_IP_V6 && IN6_IS_ADDR_LINKLOCAL(&info.addr.addr6)) {
            memmove(&devices[i], &devices[i + 1], (--count - i) * sizeof info);
            devices[count] = info;
        }
    }
}

int32_t roce_list_devices(CommProtocol protocol, HcommNicDeviceInfo *devices, uint32_t capacity,
                          uint32_t *count)
{
    struct listing listing = {.walk.visit = list_gid, .devices = devices, .capacity = capacity};

    (void)protocol;
    walk_devices(&listing.walk);
    if (listing.walk.error != 0)
        kit_log(HCOMM_NIC_LOG_WARNING, "cannot examine %s: %s", listing.walk.failed,
                kit_strerror(listing.walk.error));
    put_link_local_last(devices, listing.count < capacity ? listing.count : capacity);
    *count = listing.count;
    return HCCL_SUCCESS;
}
