#include "roce_gid.h"

#include <errno.h>
#include <string.h>

static const uint8_t ipv4_prefix[12] = {[10] = 0xff, 0xff};

union ibv_gid roce_gid_from_ip(const struct diag_ip *ip)
{
    union ibv_gid gid;
    memcpy(gid.raw, ip->bytes, sizeof gid.raw);
    if (ip->family == AF_INET) {
        memcpy(gid.raw, ipv4_prefix, sizeof ipv4_prefix);
        memcpy(gid.raw + sizeof ipv4_prefix, ip->bytes, 4);
    }
    return gid;
}

struct diag_ip roce_gid_to_ip(const uint8_t raw[16])
{
    const size_t skipped = memcmp(raw, ipv4_prefix, sizeof ipv4_prefix) == 0 ? sizeof ipv4_prefix : 0;
    struct diag_ip ip = {.family = skipped > 0 ? AF_INET : AF_INET6};
    memcpy(ip.bytes, raw + skipped, sizeof ip.bytes - skipped);
    return ip;
}

/* With family 0, `wanted` is any routable address. */
static bool search(struct ibv_context *context, const struct diag_ip *wanted, struct roce_gid *gid)
{
    struct ibv_device_attr device;
    *gid = (struct roce_gid){0};
    if (ibv_query_device(context, &device) != 0)
        return false;
    for (uint32_t number = 1; number <= device.phys_port_cnt; number++) {
        struct ibv_port_attr port;
        if (ibv_query_port(context, (uint8_t)number, &port) != 0)
            continue;
        for (int index = 0; index < port.gid_tbl_len && index <= UINT8_MAX; index++) {
            struct ibv_gid_entry entry;
            if (ibv_query_gid_ex(context, number, (uint32_t)index, &entry, 0) != 0 ||
                entry.gid_type != IBV_GID_TYPE_ROCE_V2)
                continue;
            const struct diag_ip ip = roce_gid_to_ip(entry.gid.raw);
            const bool fits = wanted->family != 0 ? diag_ip_equal(&ip, wanted) : !diag_ip_is_link_local(&ip);
            if (fits && (gid->context == NULL || ip.family == AF_INET))
                *gid = (struct roce_gid){context, (uint8_t)number, (uint8_t)index, ip};
            if (fits && (wanted->family != 0 || ip.family == AF_INET))
                return true;
        }
    }
    return gid->context != NULL;
}

static int32_t try_device(struct ibv_device *device, const struct diag_ip *wanted, struct roce_gid *gid)
{
    struct ibv_context *context = ibv_open_device(device);
    if (context == NULL)
        return DIAG_FAIL(HCCL_E_UNAVAIL, "cannot open %s: %s", ibv_get_device_name(device),
                         diag_errno_text(errno));
    if (search(context, wanted, gid))
        return HCCL_SUCCESS;
    ibv_close_device(context);
    return DIAG_FAIL(HCCL_E_UNAVAIL, "%s has no routable RoCE v2 address; see `ibv_devinfo -v`",
                     ibv_get_device_name(device));
}

int32_t roce_gid_by_ip(const struct diag_ip *ip, struct roce_gid *gid)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    bool found = false;
    for (size_t i = 0; list != NULL && list[i] != NULL && !found; i++)
        found = try_device(list[i], ip, gid) == HCCL_SUCCESS;
    if (list != NULL)
        ibv_free_device_list(list);
    return found ? HCCL_SUCCESS
                 : DIAG_FAIL(HCCL_E_NOT_FOUND, "no RoCE v2 port has the address %s; see `ibv_devinfo -v`",
                             diag_ip_text(ip).text);
}

int32_t roce_gid_by_device(const char *name, uint32_t position, struct roce_gid *gid)
{
    struct ibv_device **list = ibv_get_device_list(NULL), *device = NULL;
    for (size_t i = 0; list != NULL && list[i] != NULL; i++) {
        if (name != NULL ? strcmp(ibv_get_device_name(list[i]), name) == 0 : i == position)
            device = list[i];
    }
    int32_t result;
    if (device != NULL)
        result = try_device(device, &(struct diag_ip){0}, gid);
    else if (name != NULL)
        result = DIAG_FAIL(HCCL_E_NOT_FOUND, "there is no verbs device \"%s\"; see `ibv_devices`", name);
    else
        result = DIAG_FAIL(HCCL_E_NOT_FOUND, "there is no verbs device %u; see `ibv_devices`", position);
    if (list != NULL)
        ibv_free_device_list(list);
    return result;
}
