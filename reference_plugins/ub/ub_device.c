/* Which device, EID and priority serve an endpoint, and where its handshake takes place. */
#include <errno.h>
#include <stdio.h>

#include "kit_base.h"
#include "ub.h"

#define BONDING_PREFIX "bonding_dev"

/* Calls `visit` for each EID of each plain UB device. A device that fails is skipped, and remembered. */
struct walk {
    void (*visit)(struct walk *walk, const struct ub_device *candidate, bool has_type);
    CommProtocol protocol;
    int error;
    char failed[URMA_MAX_NAME];
};

/* rm_tp_cap is left unset by the driver, so the priorities are the only sign of what a device carries. */
static bool find_priority(struct ub_device *device, CommProtocol protocol)
{
    union urma_tp_type_en wanted = {.value = 0};

    device->tp_type = protocol == COMM_PROTOCOL_UB_CTP ? URMA_CTP : URMA_RTP;
    wanted.bs.ctp = device->tp_type == URMA_CTP;
    wanted.bs.rtp = device->tp_type == URMA_RTP;
    for (device->priority = 0; device->priority < URMA_MAX_PRIORITY_CNT; device->priority++) {
        if (device->attr.dev_cap.priority_info[device->priority].tp_type.value == wanted.value)
            return true;
    }
    return false;
}

static int walk_device(struct walk *walk, urma_device_t *handle)
{
    struct ub_device candidate = {.handle = handle};
    uint32_t count = 0;

    const urma_status_t status = ub_urma.query_device(handle, &candidate.attr);
    if (status != URMA_SUCCESS)
        return ub_errno(status);
    const bool has_type = find_priority(&candidate, walk->protocol);
    errno = 0;
    urma_eid_info_t *eids = ub_urma.get_eid_list(handle, &count);
    if (eids == NULL)
        return errno;
    for (uint32_t i = 0; i < count; i++) {
        candidate.eid = eids[i];
        walk->visit(walk, &candidate, has_type);
    }
    ub_urma.free_eid_list(eids);
    return 0;
}

static void walk_devices(struct walk *walk)
{
    int count = 0;

    errno = 0;
    urma_device_t **list = ub_urma.get_device_list(&count);
    if (list == NULL) {
        walk->error = errno != ENODEV ? errno : 0;
        snprintf(walk->failed, sizeof walk->failed, "the list of devices");
        return;
    }
    for (int i = 0; i < count; i++) {
        const bool plain = list[i]->type == URMA_TRANSPORT_UB &&
                           strncmp(list[i]->name, BONDING_PREFIX, strlen(BONDING_PREFIX)) != 0;
        const int error = plain ? walk_device(walk, list[i]) : 0;
        if (error != 0) {
            walk->error = error;
            snprintf(walk->failed, sizeof walk->failed, "%s", list[i]->name);
        }
    }
    ub_urma.free_device_list(list);
}

static struct kit_address address_of(const urma_eid_t *eid)
{
    struct kit_address address;
    memcpy(address.bytes, eid->raw, sizeof address.bytes);
    return address;
}

int32_t ub_eid_of(const CommAddr *comm, urma_eid_t *eid)
{
    struct kit_address address;
    if (!kit_address_from_comm(comm, &address))
        return KIT_ERROR(HCCL_E_NOT_SUPPORT, "address type %d is not an EID or an IP address",
                         (int)comm->type);
    memcpy(eid->raw, address.bytes, sizeof address.bytes);
    return HCCL_SUCCESS;
}

struct search {
    struct walk walk;
    urma_eid_t eid;
    const char *name;
    struct ub_device *found;
    bool lacks_type;
    char seen[400];
};

static void consider(struct walk *walk, const struct ub_device *candidate, bool has_type)
{
    struct search *search = KIT_CONTAINER(walk, struct search, walk);
    const struct kit_address address = address_of(&candidate->eid.eid);
    const size_t used = strlen(search->seen);

    snprintf(search->seen + used, sizeof search->seen - used, "%s%s %s", used != 0 ? ", " : "",
             candidate->handle->name, kit_address_format(&address).text);
    if (search->found->handle != NULL || memcmp(address.bytes, search->eid.raw, sizeof address.bytes) != 0 ||
        (search->name[0] != '\0' && strcmp(search->name, candidate->handle->name) != 0))
        return;
    if (has_type)
        *search->found = *candidate;
    else
        search->lacks_type = true;
}

int32_t ub_device_choose(const EndpointDesc *desc, struct ub_device *device)
{
    struct search search = {.walk = {.visit = consider, .protocol = desc->protocol},
                            .name = kit_option_text(&ub_options[UB_OPTION_DEVICE]),
                            .found = device};
    const char *type = desc->protocol == COMM_PROTOCOL_UB_CTP ? "CTP" : "RTP";

    const int32_t result = ub_eid_of(&desc->commAddr, &search.eid);
    if (result != HCCL_SUCCESS)
        return result;
    const struct kit_address address = address_of(&search.eid);
    const struct kit_address_text eid = kit_address_format(&address);
    device->handle = NULL;
    walk_devices(&search.walk);
    if (device->handle != NULL) {
        kit_log(HCOMM_NIC_LOG_INFO, "%s uses %s, EID %u, %s at priority %u", eid.text, device->handle->name,
                device->eid.eid_index, type, device->priority);
        return HCCL_SUCCESS;
    }
    if (search.lacks_type)
        return KIT_ERROR(HCCL_E_NOT_SUPPORT,
                         "the device with EID %s has no priority for %s: try the other UB protocol", eid.text,
                         type);
    if (search.walk.error != 0)
        return kit_rdma_error(search.walk.error, "cannot examine %s", search.walk.failed);
    if (search.seen[0] == '\0')
        return KIT_ERROR(HCCL_E_UNAVAIL, "this host has no UB device with an EID: see urma_admin show");
    return KIT_ERROR(HCCL_E_NOT_FOUND, "no device%s%s has EID %s: use one of %s",
                     search.name[0] != '\0' ? " named " : "", search.name, eid.text, search.seen);
}

struct listing {
    struct walk walk;
    HcommNicDeviceInfo *devices;
    uint32_t capacity;
    uint32_t count;
};

static void list_eid(struct walk *walk, const struct ub_device *candidate, bool has_type)
{
    struct listing *listing = KIT_CONTAINER(walk, struct listing, walk);
    const urma_device_attr_t *attr = &candidate->attr;

    if (!has_type || listing->count++ >= listing->capacity)
        return;
    HcommNicDeviceInfo *info = &listing->devices[listing->count - 1];
    *info = (HcommNicDeviceInfo){.addr.type = COMM_ADDR_TYPE_EID};
    memcpy(info->addr.eid, candidate->eid.eid.raw, sizeof info->addr.eid);
    snprintf(info->name, sizeof info->name, "%s", candidate->handle->name);
    for (size_t i = 0; i < attr->port_cnt && i < KIT_COUNT(attr->port_attr); i++) {
        const urma_mtu_t mtu = attr->port_attr[i].active_mtu;
        if (attr->port_attr[i].state != URMA_PORT_ACTIVE)
            continue;
        info->up = 1;
        info->mtuBytes = mtu >= URMA_MTU_256 && mtu <= URMA_MTU_8192 ? 128U << mtu : 0;
    }
}

int32_t ub_list_devices(CommProtocol protocol, HcommNicDeviceInfo *devices, uint32_t capacity,
                        uint32_t *count)
{
    struct listing listing = {
        .walk = {.visit = list_eid, .protocol = protocol}, .devices = devices, .capacity = capacity};

    if (count == NULL || (devices == NULL && capacity != 0))
        return KIT_ERROR(HCCL_E_PTR, "getDevices was given NULL");
    if ((protocol == COMM_PROTOCOL_UB_CTP || protocol == COMM_PROTOCOL_UBC_TP) &&
        ub_library_acquire(true) == HCCL_SUCCESS) {
        walk_devices(&listing.walk);
        ub_library_release();
    }
    if (listing.walk.error != 0)
        kit_log(HCOMM_NIC_LOG_WARNING, "cannot examine %s: %s", listing.walk.failed,
                kit_strerror(listing.walk.error));
    *count = listing.count;
    return HCCL_SUCCESS;
}

static bool parse_address(const char *text, struct kit_address *address)
{
    CommAddr comm;
    return kit_address_parse(text, &comm) && kit_address_from_comm(&comm, address);
}

/* The handshake is TCP, and an EID need not be an address of the host. */
int32_t ub_rendezvous_address(const CommAddr *comm, struct kit_address *address)
{
    const HcommNicOptionInfo *option = &ub_options[UB_OPTION_RENDEZVOUS];
    urma_eid_t eid;

    const int32_t result = ub_eid_of(comm, &eid);
    if (result != HCCL_SUCCESS)
        return result;
    *address = address_of(&eid);
    for (const char *rest = kit_option_text(option); *rest != '\0'; rest += strspn(rest, ", ")) {
        const size_t length = strcspn(rest, ", ");
        char pair[128] = "";
        struct kit_address from;
        struct kit_address to;

        if (length == 0)
            continue;
        if (length < sizeof pair)
            memcpy(pair, rest, length);
        char *equals = strchr(pair, '=');
        if (equals != NULL)
            *equals = '\0';
        if (equals == NULL || !parse_address(pair, &from) || !parse_address(equals + 1, &to))
            return KIT_ERROR(HCCL_E_PARA, "%s has \"%.*s\": write EID=IP, as in eid:HEX=192.0.2.1",
                             option->name, (int)(length < sizeof pair ? length : sizeof pair), rest);
        if (memcmp(from.bytes, eid.raw, sizeof from.bytes) == 0)
            *address = to;
        rest += length;
    }
    return HCCL_SUCCESS;
}
