/*
 * The GID table and address handles. As on common RoCE hardware, the link-local address comes first and
 * every address has a RoCE v1 entry and then a v2 one. The device's index_shift leaves a gap between them.
 */
#include "verbs_mock.h"

#include <endian.h>
#include <string.h>

enum {
    ENTRIES_PER_ADDRESS = 2,
    FLOW_LABEL_MASK = 0xfffff,
    MAX_SERVICE_LEVEL = 15,
    LOOPBACK_IFINDEX = 1,
    SYSFS_TYPE_ROCE_V2 = 1,
};

bool verbs_find_gid(const struct engine_device *device, uint32_t index, struct ibv_gid_entry *entry)
{
    const uint32_t first = ENTRIES_PER_ADDRESS + device->config->index_shift;
    const uint32_t place = index < first ? index : index - first;

    *entry = (struct ibv_gid_entry){.gid_index = index, .port_num = VERBS_PORT};
    if (index < ENTRIES_PER_ADDRESS)
        engine_link_local(device, entry->gid.raw);
    else if (index >= first && place / ENTRIES_PER_ADDRESS < device->config->address_count)
        memcpy(entry->gid.raw, device->config->addresses[place / ENTRIES_PER_ADDRESS],
               sizeof(entry->gid.raw));
    else
        return false;
    entry->gid_type = place % ENTRIES_PER_ADDRESS == 0 ? IBV_GID_TYPE_ROCE_V1 : IBV_GID_TYPE_ROCE_V2;
    entry->ndev_ifindex = LOOPBACK_IFINDEX;
    return true;
}

/* Returns ENODATA, with a zero GID, for an empty entry. */
static int query(struct ibv_context *context, uint32_t port, uint32_t index, struct ibv_gid_entry *entry)
{
    ENGINE_LOCKED();
    if (verbs_enter(context, VERBS_CONTEXT, "ibv_query_gid") != 0 ||
        verbs_check_port(port, "ibv_query_gid") != 0)
        return errno;
    if (index >= VERBS_GID_TABLE_LENGTH)
        return errno = EINVAL;
    return verbs_find_gid(verbs_engine(context)->device, index, entry) ? 0 : ENODATA;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index, union ibv_gid *gid)
{
    struct ibv_gid_entry entry = {0};
    const int error = query(context, port_num, (uint32_t)index, &entry);

    *gid = entry.gid;
    return error == 0 || error == ENODATA ? 0 : -1;
}

int ibv_query_gid_type(struct ibv_context *context, uint8_t port_num, unsigned int index, int *type)
{
    struct ibv_gid_entry entry = {0};
    const int error = query(context, port_num, index, &entry);

    *type = entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? SYSFS_TYPE_ROCE_V2 : 0;
    return error == 0 || error == ENODATA ? 0 : -1;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
    return flags != 0 || entry_size < sizeof(*entry) ? EINVAL : query(context, port_num, gid_index, entry);
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries, size_t max_entries,
                             uint32_t flags, size_t entry_size)
{
    ENGINE_LOCKED();
    struct ibv_gid_entry entry;
    size_t count = 0;

    if (verbs_enter(context, VERBS_CONTEXT, "ibv_query_gid") != 0)
        return -errno;
    if (flags != 0 || entry_size < sizeof(entry))
        return -EINVAL;
    for (uint32_t index = 0; index < VERBS_GID_TABLE_LENGTH; index++) {
        if (!verbs_find_gid(verbs_engine(context)->device, index, &entry))
            continue;
        if (count == max_entries)
            return -EINVAL;
        memcpy((uint8_t *)entries + count++ * entry_size, &entry, sizeof(entry));
    }
    return (ssize_t)count;
}

int verbs_route(struct ibv_context *context, const struct ibv_ah_attr *attr, struct engine_route *route,
                const char *call)
{
    static const uint8_t unspecified[16];
    const struct ibv_global_route *grh = &attr->grh;
    struct ibv_gid_entry source;

    if (verbs_check_port(attr->port_num, call) != 0)
        return EINVAL;
    if (!attr->is_global)
        return engine_refuse(EINVAL, call, "RoCE needs is_global and a GID");
    if (!verbs_find_gid(verbs_engine(context)->device, grh->sgid_index, &source))
        return engine_refuse(ENODATA, call, "GID table entry %u is empty", grh->sgid_index);
    if (memcmp(grh->dgid.raw, unspecified, sizeof(unspecified)) == 0)
        return engine_refuse(EINVAL, call, "the destination GID is zero");
    if (engine_is_ipv4(source.gid.raw) != engine_is_ipv4(grh->dgid.raw))
        return engine_refuse(EINVAL, call, "of GID %u and the destination, one is IPv4 and one IPv6",
                             grh->sgid_index);
    /* A flow label is cut to its 20 bits without a word, as in the kernel: UCX sets all of the others. */
    if (attr->sl > MAX_SERVICE_LEVEL &&
        engine_frown(verbs_engine(context)->device, call, "service level %u is too wide for its 4 bits",
                     attr->sl) != 0)
        return EINVAL;
    *route = (struct engine_route){
        .given_ns = kit_now_ns(),
        .flow_label = grh->flow_label & FLOW_LABEL_MASK,
        .traffic_class = grh->traffic_class,
        .hop_limit = grh->hop_limit,
        .path = source.gid_type,
    };
    memcpy(route->source, source.gid.raw, sizeof(route->source));
    memcpy(route->target, grh->dgid.raw, sizeof(route->target));
    return 0;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    ENGINE_LOCKED();
    struct engine_route route;
    struct verbs_ah *ah;

    if (verbs_enter(pd, VERBS_PD, __func__) != 0 || verbs_require(pd->context, MOCK_HAS_UD, __func__) != 0 ||
        verbs_route(pd->context, attr, &route, __func__) != 0)
        return NULL;
    if (verbs_config(pd->context)->profile->fixed_ud_port)
        route.flow_label = 0;
    ah = engine_new(sizeof(*ah), VERBS_AH);
    if (ah == NULL)
        return NULL;
    *ah = (struct verbs_ah){.public = {.context = pd->context, .pd = pd}, .route = route};
    ((struct verbs_pd *)pd)->children++;
    return &ah->public;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
    ENGINE_LOCKED();
    if (!engine_is(ah, VERBS_AH, __func__))
        return EINVAL;
    ((struct verbs_pd *)ah->pd)->children--;
    engine_delete(ah);
    return 0;
}

int ibv_init_ah_from_wc(struct ibv_context *context, uint8_t port_num, struct ibv_wc *wc, struct ibv_grh *grh,
                        struct ibv_ah_attr *ah_attr)
{
    ENGINE_LOCKED();
    const uint32_t first_word = be32toh(grh->version_tclass_flow);
    const uint8_t *ipv4 = (const uint8_t *)grh + ENGINE_GRH_BYTES / 2;
    union ibv_gid own = {.raw = {[10] = 0xff, 0xff}};
    struct ibv_gid_entry entry;

    if (verbs_enter(context, VERBS_CONTEXT, __func__) != 0)
        return -1;
    *ah_attr = (struct ibv_ah_attr){
        .grh = {.dgid = own, .hop_limit = UINT8_MAX}, .sl = wc->sl, .is_global = 1, .port_num = port_num};
    if (first_word >> 28 == 6) {
        own = grh->dgid;
        ah_attr->grh.dgid = grh->sgid;
        ah_attr->grh.flow_label = first_word & FLOW_LABEL_MASK;
        ah_attr->grh.traffic_class = (uint8_t)(first_word >> 20);
    } else {
        memcpy(ah_attr->grh.dgid.raw + 12, ipv4 + 12, 4);
        memcpy(own.raw + 12, ipv4 + 16, 4);
        ah_attr->grh.traffic_class = ipv4[1];
    }
    for (uint32_t index = 0; index < VERBS_GID_TABLE_LENGTH; index++) {
        if (verbs_find_gid(verbs_engine(context)->device, index, &entry) &&
            entry.gid_type == IBV_GID_TYPE_ROCE_V2 && memcmp(entry.gid.raw, own.raw, sizeof(own.raw)) == 0) {
            ah_attr->grh.sgid_index = (uint8_t)index;
            return 0;
        }
    }
    engine_refuse(EINVAL, __func__, "the header's destination is not an address of this device");
    return -1;
}

struct ibv_ah *ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc, struct ibv_grh *grh,
                                     uint8_t port_num)
{
    struct ibv_ah_attr attr;
    return ibv_init_ah_from_wc(pd->context, port_num, wc, grh, &attr) == 0 ? ibv_create_ah(pd, &attr) : NULL;
}
