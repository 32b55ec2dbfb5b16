/* The regions of other endpoints, which arrive by import or in a handshake. */
#include <stdlib.h>

#include "kit_base.h"
#include "kit_channel.h"
#include "kit_memory.h"

struct remote_region {
    struct kit_region region;
    struct kit_peer *peer;
    size_t imports;
    size_t holds; /* the imports, and each channel to which it was offered */
    struct kit_list overlap_node;
    uint64_t overlap_number; /* 0 unless it overlaps another */
    bool has_overlapped;
};

static struct kit_peer *find_peer(struct kit_endpoint_state *endpoint, uint64_t id)
{
    KIT_LIST_EACH (node, &endpoint->peers) {
        struct kit_peer *peer = KIT_CONTAINER(node, struct kit_peer, node);
        if (peer->id == id)
            return peer;
    }
    return NULL;
}

struct kit_peer *kit_peer_acquire(struct kit_endpoint_state *endpoint, uint64_t id)
{
    struct kit_peer *peer = find_peer(endpoint, id);
    if (peer == NULL) {
        peer = calloc(1, sizeof *peer);
        if (peer == NULL)
            return NULL;
        peer->id = id;
        kit_list_init(&peer->overlapping);
        kit_list_append(&endpoint->peers, &peer->node);
    }
    peer->references++;
    return peer;
}

void kit_peer_release(struct kit_peer *peer)
{
    if (--peer->references != 0)
        return;
    kit_list_remove(&peer->node);
    kit_regions_fini(&peer->regions);
    free(peer);
}

static int32_t decode(const struct kit_endpoint_state *endpoint, const void *desc, size_t desc_bytes,
                      struct kit_descriptor *descriptor)
{
    const char *problem = kit_descriptor_decode(desc, desc_bytes, descriptor);
    if (problem != NULL)
        return KIT_ERROR(HCCL_E_PARA, "a memory descriptor of %zu bytes is refused: %s", desc_bytes, problem);
    if (descriptor->protocol != (uint32_t)endpoint->face.desc.protocol ||
        descriptor->wire_version != endpoint->runtime->wire_version)
        return KIT_ERROR(HCCL_E_PARA, "a memory descriptor is for protocol %u version %u, not %d version %u",
                         descriptor->protocol, descriptor->wire_version, (int)endpoint->face.desc.protocol,
                         endpoint->runtime->wire_version);
    return HCCL_SUCCESS;
}

static struct remote_region *find_region(struct kit_endpoint_state *endpoint,
                                         const struct kit_descriptor *descriptor)
{
    const struct kit_peer *peer = find_peer(endpoint, descriptor->owner_id);
    const struct kit_region *wanted = &descriptor->region;
    return peer == NULL
               ? NULL
               : (struct remote_region *)kit_regions_exact(&peer->regions, wanted->start, wanted->id);
}

static struct remote_region *overlapping_region(const struct kit_list *node)
{
    return KIT_CONTAINER(node, struct remote_region, overlap_node);
}

static void count_overlap(struct remote_region *remote)
{
    struct kit_peer *peer = remote->peer;

    if (remote->overlap_number != 0)
        return;
    remote->has_overlapped = true;
    peer->newest_overlap = remote->overlap_number = ++peer->overlaps_counted;
    kit_list_append(&peer->overlapping, &remote->overlap_node);
}

static void uncount_overlap(struct remote_region *remote)
{
    remote->overlap_number = 0;
    kit_list_remove(&remote->overlap_node);
    if (kit_list_empty(&remote->peer->overlapping))
        remote->peer->newest_overlap = 0;
}

/*
 * Counts the regions that `changed` is about to overlap, or uncounts those that only it did. It is not in the
 * table. Of those that start earlier, all but the last overlap that last one, and so do not change.
 */
static void recount_neighbours(const struct remote_region *changed, bool is_added)
{
    const struct kit_regions *table = &changed->peer->regions;
    const uint64_t start = changed->region.start;

    for (size_t i = kit_regions_before(table, start + changed->region.bytes); i > 0; i--) {
        struct remote_region *other = (struct remote_region *)kit_regions_at(table, i - 1);
        if (is_added && other->region.start + other->region.bytes > start)
            count_overlap(other);
        else if (!is_added && kit_regions_is_alone(table, i - 1))
            uncount_overlap(other);
        if (other->region.start <= start)
            break;
    }
}

/* A transfer to a region that it overlaps may have picked this one, and the peer may count on our having it.
 */
static void let_go_of_overlap(struct kit_endpoint_state *endpoint, const struct remote_region *remote)
{
    const struct kit_runtime *runtime = endpoint->runtime;

    recount_neighbours(remote, false);
    if (runtime->plugin->region_unimport != NULL)
        kit_memory_quiesce(endpoint, &remote->region);
    KIT_LIST_EACH (node, &endpoint->channels) {
        struct kit_channel_state *channel = KIT_CONTAINER(node, struct kit_channel_state, node);
        if (runtime->transport.hide_token != NULL && channel->peer == remote->peer &&
            channel->overlaps_shown != 0 && channel->error == HCCL_SUCCESS)
            runtime->transport.hide_token(&channel->face, remote->region.token);
    }
}

int32_t kit_peer_show_overlaps(struct kit_channel_state *channel)
{
    const struct kit_list *head = &channel->peer->overlapping;
    const struct kit_list *node = head;
    size_t count = 0;

    kit_reactor_lock(channel->endpoint->reactor);
    const uint64_t newest = channel->peer->overlaps_counted;
    uint64_t shown = channel->overlaps_shown;
    for (; node->prev != head && overlapping_region(node->prev)->overlap_number > shown; node = node->prev)
        count++;
    uint64_t *tokens = calloc(count + 1, sizeof *tokens);
    for (size_t i = 0; tokens != NULL && i < count; i++, node = node->next)
        tokens[i] = overlapping_region(node)->region.token;
    kit_reactor_unlock(channel->endpoint->reactor);
    if (tokens == NULL)
        return KIT_ERROR(HCCL_E_MEMORY, "%s: no memory for a list of the peer's regions", channel->label);

    const int32_t result = channel->transport->show_tokens != NULL
                               ? channel->transport->show_tokens(&channel->face, tokens, count)
                               : HCCL_SUCCESS;
    free(tokens);
    while (result == HCCL_SUCCESS && shown < newest &&
           !atomic_compare_exchange_weak(&channel->overlaps_shown, &shown, newest))
        continue;
    return result;
}

void kit_channel_forget(struct kit_channel_state *channel, uint64_t token)
{
    struct kit_peer *peer = channel->peer;

    for (const struct kit_list *node = peer->overlapping.prev; node != &peer->overlapping;
         node = node->prev) {
        struct remote_region *remote = overlapping_region(node);
        if (remote->region.token == token) {
            kit_regions_set_rights(&peer->regions, &remote->region, 0);
            uncount_overlap(remote);
            return;
        }
    }
}

int32_t kit_region_import(struct kit_endpoint_state *endpoint, struct kit_region *region)
{
    const struct kit_plugin *plugin = endpoint->runtime->plugin;
    return plugin->region_import != NULL ? plugin->region_import(&endpoint->face, region) : HCCL_SUCCESS;
}

void kit_region_unimport(struct kit_endpoint_state *endpoint, struct kit_region *region)
{
    const struct kit_plugin *plugin = endpoint->runtime->plugin;
    if (plugin->region_unimport != NULL)
        plugin->region_unimport(&endpoint->face, region);
}

static int32_t admit(struct kit_endpoint_state *endpoint, struct remote_region *remote)
{
    const int32_t result = kit_region_import(endpoint, &remote->region);
    if (result != HCCL_SUCCESS)
        return result;
    kit_list_init(&remote->overlap_node);
    if (kit_regions_overlap(&remote->peer->regions, remote->region.start, remote->region.bytes)) {
        recount_neighbours(remote, true);
        count_overlap(remote);
    }
    if (kit_regions_insert(&remote->peer->regions, &remote->region))
        return HCCL_SUCCESS;
    uncount_overlap(remote);
    kit_region_unimport(endpoint, &remote->region);
    return KIT_ERROR(HCCL_E_MEMORY, "no memory for a peer's region");
}

static int32_t hold(struct kit_endpoint_state *endpoint, const struct kit_descriptor *descriptor,
                    struct remote_region **held)
{
    struct remote_region *remote = find_region(endpoint, descriptor);
    if (remote == NULL) {
        remote = calloc(1, sizeof *remote);
        if (remote == NULL || (remote->peer = kit_peer_acquire(endpoint, descriptor->owner_id)) == NULL) {
            free(remote);
            return KIT_ERROR(HCCL_E_MEMORY, "no memory for a peer's region");
        }
        remote->region = descriptor->region;
        const int32_t result = admit(endpoint, remote);
        if (result != HCCL_SUCCESS) {
            kit_peer_release(remote->peer);
            free(remote);
            return result;
        }
    }
    remote->holds++;
    *held = remote;
    return HCCL_SUCCESS;
}

int32_t kit_peer_hold(struct kit_endpoint_state *endpoint, const struct kit_peer *peer, const uint8_t *desc,
                      size_t desc_bytes, struct kit_region **region)
{
    struct kit_descriptor descriptor;
    struct remote_region *remote = NULL;

    int32_t result = decode(endpoint, desc, desc_bytes, &descriptor);
    if (result == HCCL_SUCCESS && descriptor.owner_id != peer->id)
        result = KIT_ERROR(HCCL_E_PARA, "the peer offered memory of another endpoint");
    if (result == HCCL_SUCCESS)
        result = hold(endpoint, &descriptor, &remote);
    if (result == HCCL_SUCCESS)
        *region = &remote->region;
    return result;
}

void kit_peer_drop(struct kit_endpoint_state *endpoint, struct kit_region *region)
{
    struct remote_region *remote = (struct remote_region *)region;
    if (--remote->holds != 0)
        return;
    kit_regions_remove(&remote->peer->regions, region);
    uncount_overlap(remote);
    if (remote->has_overlapped)
        let_go_of_overlap(endpoint, remote);
    kit_region_unimport(endpoint, region);
    kit_peer_release(remote->peer);
    free(remote);
}

int32_t kit_memory_import(void *ctx, const void *desc, uint32_t desc_bytes, CommMem *out)
{
    struct kit_endpoint_state *endpoint = kit_endpoint_state_of(ctx);
    struct kit_descriptor descriptor;
    struct remote_region *remote = NULL;

    if (desc == NULL || out == NULL)
        return KIT_ERROR(HCCL_E_PTR, "memoryImport: the descriptor or the output is NULL");
    int32_t result = decode(endpoint, desc, desc_bytes, &descriptor);
    if (result != HCCL_SUCCESS)
        return result;
    kit_reactor_lock(endpoint->reactor);
    result = hold(endpoint, &descriptor, &remote);
    if (result == HCCL_SUCCESS) {
        remote->imports++;
        *out = (CommMem){(remote->region.rights & KIT_MAY_TOUCH) != 0 ? COMM_MEM_TYPE_HOST
                                                                      : COMM_MEM_TYPE_DEVICE,
                         (void *)(uintptr_t)remote->region.start, remote->region.bytes};
    }
    kit_reactor_unlock(endpoint->reactor);
    return result;
}

int32_t kit_memory_unimport(void *ctx, const void *desc, uint32_t desc_bytes)
{
    struct kit_endpoint_state *endpoint = kit_endpoint_state_of(ctx);
    struct kit_descriptor descriptor;

    if (desc == NULL)
        return KIT_ERROR(HCCL_E_PTR, "memoryUnimport: the descriptor is NULL");
    const int32_t result = decode(endpoint, desc, desc_bytes, &descriptor);
    if (result != HCCL_SUCCESS)
        return result;
    kit_reactor_lock(endpoint->reactor);
    struct remote_region *remote = find_region(endpoint, &descriptor);
    const bool imported = remote != NULL && remote->imports > 0;
    if (imported) {
        remote->imports--;
        kit_peer_drop(endpoint, &remote->region);
    }
    kit_reactor_unlock(endpoint->reactor);
    return imported ? HCCL_SUCCESS : KIT_ERROR(HCCL_E_NOT_FOUND, "this memory descriptor is not imported");
}

void kit_memory_fini(struct kit_endpoint_state *endpoint)
{
    kit_reactor_lock(endpoint->reactor);
    KIT_LIST_EACH (node, &endpoint->peers) {
        struct kit_peer *peer = KIT_CONTAINER(node, struct kit_peer, node);
        peer->references++;
        for (size_t left = kit_regions_count(&peer->regions); left > 0; left--) {
            struct remote_region *remote = (struct remote_region *)kit_regions_at(&peer->regions, left - 1);
            remote->holds = 1;
            kit_peer_drop(endpoint, &remote->region);
        }
        kit_peer_release(peer); // NOLINT(clang-analyzer-unix.Malloc): held by the reference above
    }
    kit_reactor_unlock(endpoint->reactor);
    kit_regions_fini(&endpoint->regions);
    kit_tokens_fini(&endpoint->tokens);
    free(endpoint->registrations);
}
