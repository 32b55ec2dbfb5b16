/* SPDX-License-Identifier: Apache-2.0 */
/* Registration: once in the endpoint's domain, or once for each channel if the provider binds regions. */
#include <stdlib.h>

#include "ofi.h"

struct ofi_region {
    void *start;
    size_t bytes;
    uint64_t access, key;
    struct fid_mr *mr;       /* unless it is bound */
    struct ofi_region *next; /* if it is */
};

struct ofi_binding {
    const struct ofi_region *region;
    struct fid_mr *mr;
    struct ofi_binding *next;
};

static int register_in(struct fid_domain *domain, const struct ofi_region *region, struct fid_mr **mr)
{
    return fi_mr_reg(domain, region->start, region->bytes, region->access, 0, region->key, 0, mr, NULL);
}

static int bind_region(struct ofi_channel *channel, const struct ofi_region *region)
{
    struct ofi_binding *binding = malloc(sizeof *binding);
    int result = binding ? register_in(channel->own_domain, region, &binding->mr) : -FI_ENOMEM;
    if (result) {
        free(binding);
        return result;
    }
    binding->region = region;
    binding->next = channel->bindings;
    channel->bindings = binding;
    result = fi_mr_bind(binding->mr, &channel->ep->fid, 0);
    return result ? result : fi_mr_enable(binding->mr);
}

/* Of one region, or with NULL of all. */
static int unbind(struct ofi_channel *channel, const struct ofi_region *region)
{
    int result = 0;
    for (struct ofi_binding **at = &channel->bindings; *at;) {
        struct ofi_binding *binding = *at;
        if (region && binding->region != region) {
            at = &binding->next;
            continue;
        }
        const int closed = fi_close(&binding->mr->fid);
        result = result ? result : closed;
        *at = binding->next;
        free(binding);
    }
    return result;
}

int ofi_bind_regions(struct ofi_channel *channel)
{
    struct ofi_endpoint *owner = ofi_owner(channel);
    int result = 0;
    pthread_mutex_lock(&owner->lock);
    channel->next = owner->channels;
    owner->channels = channel;
    for (const struct ofi_region *region = owner->regions; region && !result; region = region->next)
        result = bind_region(channel, region);
    pthread_mutex_unlock(&owner->lock);
    return result;
}

void ofi_unbind_regions(struct ofi_channel *channel)
{
    struct ofi_endpoint *owner = ofi_owner(channel);
    pthread_mutex_lock(&owner->lock);
    struct ofi_channel **at = &owner->channels;
    while (*at && *at != channel)
        at = &(*at)->next;
    if (*at)
        *at = channel->next;
    unbind(channel, NULL);
    pthread_mutex_unlock(&owner->lock);
}

static int end_region(struct ofi_endpoint *owner, struct ofi_region *region)
{
    int result = region->mr ? fi_close(&region->mr->fid) : 0;
    pthread_mutex_lock(&owner->lock);
    struct ofi_region **at = &owner->regions;
    while (*at && *at != region)
        at = &(*at)->next;
    if (*at)
        *at = region->next;
    for (struct ofi_channel *channel = owner->channels; channel; channel = channel->next) {
        const int unbound = unbind(channel, region);
        result = result ? result : unbound;
    }
    pthread_mutex_unlock(&owner->lock);
    free(region);
    return result;
}

int32_t ofi_register(struct kit_endpoint *endpoint, struct kit_region *region)
{
    struct ofi_endpoint *owner = (struct ofi_endpoint *)endpoint;
    struct ofi_region *own = calloc(1, sizeof *own);
    if (!own)
        return ofi_error(-FI_ENOMEM, "register memory");
    own->start = (void *)(uintptr_t)region->start;
    own->bytes = region->bytes;
    own->access =
        FI_WRITE | FI_REMOTE_READ | (region->rights & KIT_MAY_WRITE ? FI_READ | FI_REMOTE_WRITE : 0);

    int result = 0;
    pthread_mutex_lock(&owner->lock);
    /* The low half keeps keys apart, dead ones too. The high half keeps a peer from hitting one by mistake.
     */
    own->key = ++owner->last_key;
    if (owner->info->domain_attr->mr_key_size >= sizeof own->key)
        own->key |= (uint64_t)(kit_rdma_random() >> 1) << 32;
    if (owner->binds_regions) {
        own->next = owner->regions;
        owner->regions = own;
        for (struct ofi_channel *channel = owner->channels; channel && !result; channel = channel->next)
            result = bind_region(channel, own);
    }
    pthread_mutex_unlock(&owner->lock);
    struct fid_mr *mr = NULL;
    if (!owner->binds_regions)
        result = register_in(owner->domain, own, &mr);
    if (result) {
        end_region(owner, own);
        return ofi_error(result, "register memory");
    }
    own->mr = mr;
    region->aux = own;
    region->key = mr ? (uintptr_t)fi_mr_desc(mr) : 0;
    kit_put64(region->blob, mr ? fi_mr_key(mr) : own->key);
    region->blob_bytes = sizeof own->key;
    return HCCL_SUCCESS;
}

int ofi_unregister(struct kit_endpoint *endpoint, struct kit_region *region)
{
    return end_region((struct ofi_endpoint *)endpoint, region->aux) ? -EIO : 0;
}

int32_t ofi_import(struct kit_endpoint *endpoint, struct kit_region *region)
{
    (void)endpoint;
    if (region->blob_bytes != sizeof region->key)
        return KIT_ERROR(HCCL_E_PARA, "the region has no libfabric key");
    region->key = kit_get64(region->blob);
    return HCCL_SUCCESS;
}
