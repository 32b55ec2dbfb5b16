/* Registrations. */
#include "kit_memory.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "kit_access.h"
#include "kit_base.h"
#include "kit_channel.h"

enum {
    MAX_TAG_BYTES = 255
};

/* Never reused, so a stale handle or another endpoint's matches nothing. */
static _Atomic uint64_t last_id;

/* The index of the first registration whose id is not below `id`. */
static size_t lower_bound(const struct kit_endpoint_state *endpoint, uint64_t id)
{
    size_t low = 0;
    size_t high = endpoint->registration_count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (endpoint->registrations[middle]->region.id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct kit_registration *registration_of(const struct kit_endpoint_state *endpoint, uint64_t id)
{
    const size_t at = lower_bound(endpoint, id);
    const bool found = at < endpoint->registration_count && endpoint->registrations[at]->region.id == id;
    return found ? endpoint->registrations[at] : NULL;
}

const struct kit_registration *kit_memory_find(const struct kit_endpoint_state *endpoint, uint64_t id)
{
    const struct kit_registration *registration = registration_of(endpoint, id);
    return registration != NULL && registration->state == KIT_REGISTRATION_LIVE ? registration : NULL;
}

static int32_t add(struct kit_endpoint_state *endpoint, struct kit_registration *registration)
{
    const size_t count = endpoint->registration_count;
    if (count == endpoint->registration_capacity) {
        const size_t capacity = 2 * count + 8;
        void *grown = realloc(endpoint->registrations, capacity * sizeof(struct kit_registration *));
        if (grown == NULL)
            return KIT_ERROR(HCCL_E_MEMORY, "no memory for a registration");
        endpoint->registrations = grown;
        endpoint->registration_capacity = capacity;
    }
    if (registration->region.id > endpoint->newest_id)
        endpoint->newest_id = registration->region.id;
    if (!kit_regions_insert(&endpoint->regions, &registration->region))
        return KIT_ERROR(HCCL_E_MEMORY, "no memory for a registration");
    kit_tokens_enable(&endpoint->tokens, &registration->region);

    const size_t at = lower_bound(endpoint, registration->region.id);
    memmove(endpoint->registrations + at + 1, endpoint->registrations + at,
            (count - at) * sizeof(struct kit_registration *));
    endpoint->registrations[at] = registration;
    endpoint->registration_count++;
    return HCCL_SUCCESS;
}

int32_t kit_region_register(struct kit_endpoint_state *endpoint, struct kit_region *region)
{
    const struct kit_plugin *plugin = endpoint->runtime->plugin;
    const int32_t result =
        plugin->region_register != NULL ? plugin->region_register(&endpoint->face, region) : HCCL_SUCCESS;

    if (result != HCCL_SUCCESS || region->blob_bytes <= sizeof region->blob)
        return result;
    kit_region_unregister(endpoint, region);
    return KIT_ERROR(HCCL_E_INTERNAL, "region_register set blob_bytes to %u: the most is %d",
                     region->blob_bytes, KIT_REGION_BLOB_BYTES);
}

static void fail_busy_channels(struct kit_endpoint_state *endpoint)
{
    bool (*const is_busy)(struct kit_channel *) = endpoint->runtime->engine.is_busy;

    kit_reactor_lock(endpoint->reactor);
    for (struct kit_channel *channel = NULL;
         (channel = kit_channel_next(&endpoint->face, channel)) != NULL;) {
        if (is_busy == NULL || is_busy(channel))
            kit_channel_fail(channel, HCCL_E_UNAVAIL,
                             "memory was unregistered before a fence ended its transfer");
    }
    kit_reactor_unlock(endpoint->reactor);
}

/* The caller is about to reuse the memory, so whatever can still reach it has to stop. */
void kit_region_unregister(struct kit_endpoint_state *endpoint, struct kit_region *region)
{
    const struct kit_plugin *plugin = endpoint->runtime->plugin;
    int result = plugin->region_unregister != NULL ? plugin->region_unregister(&endpoint->face, region) : 0;

    if (result == -EAGAIN) {
        fail_busy_channels(endpoint);
        result = plugin->region_unregister(&endpoint->face, region);
    }
    if (result == 0)
        return;
    kit_log(HCOMM_NIC_LOG_WARNING, "%" PRIu64 " bytes stay pinned: %s", region->bytes,
            kit_strerror(abs(result)));
    kit_endpoint_fail(&endpoint->face, "the device would not end a registration: make a new endpoint");
}

static int32_t check_memory(const struct kit_plugin *plugin, const CommMem *mem, const char *tag)
{
    if (mem->type == COMM_MEM_TYPE_DEVICE && (plugin->flags & HCOMM_NIC_CAP_DEVICE_MEMORY) == 0)
        return KIT_ERROR(HCCL_E_NOT_SUPPORT, "device memory cannot be registered: use host memory");
    if (mem->type != COMM_MEM_TYPE_HOST && mem->type != COMM_MEM_TYPE_DEVICE)
        return KIT_ERROR(HCCL_E_PARA, "memory type %d is unknown: set COMM_MEM_TYPE_HOST", (int)mem->type);
    if (mem->addr == NULL)
        return KIT_ERROR(HCCL_E_PTR, "the address to register is NULL");
    if (mem->size == 0 || mem->size > UINT64_MAX - (uintptr_t)mem->addr)
        return KIT_ERROR(HCCL_E_PARA, "%" PRIu64 " bytes at %p is empty or wraps", mem->size, mem->addr);
    if (mem->size >> KIT_LENGTH_BITS != 0)
        return KIT_ERROR(HCCL_E_PARA, "%" PRIu64 " bytes is too much: a region is under 256 TiB", mem->size);
    if (tag != NULL && strnlen(tag, MAX_TAG_BYTES + 1) > MAX_TAG_BYTES)
        return KIT_ERROR(HCCL_E_PARA, "a memory tag has at most %d bytes", MAX_TAG_BYTES);
    return HCCL_SUCCESS;
}

/* The region has its token. */
static int32_t enrol(struct kit_endpoint_state *endpoint, struct kit_registration *registration)
{
    struct kit_region *region = &registration->region;

    int32_t result = kit_region_register(endpoint, region);
    if (result != HCCL_SUCCESS)
        return result;
    const struct kit_descriptor descriptor = {(uint32_t)endpoint->face.desc.protocol,
                                              endpoint->runtime->wire_version, endpoint->id, *region};
    registration->descriptor_bytes = kit_descriptor_encode(&descriptor, registration->descriptor);

    kit_reactor_lock(endpoint->reactor);
    result = add(endpoint, registration);
    kit_reactor_unlock(endpoint->reactor);
    if (result != HCCL_SUCCESS)
        kit_region_unregister(endpoint, region);
    return result;
}

int32_t kit_memory_register(void *ctx, const CommMem *mem, const char *tag, void **handle)
{
    struct kit_endpoint_state *endpoint = kit_endpoint_state_of(ctx);

    if (mem == NULL || handle == NULL)
        return KIT_ERROR(HCCL_E_PTR, "registerMemory: the memory or the handle is NULL");
    uint16_t rights = KIT_MAY_READ | KIT_MAY_WRITE;
    int32_t result = check_memory(endpoint->runtime->plugin, mem, tag);
    if (result == HCCL_SUCCESS && mem->type == COMM_MEM_TYPE_HOST)
        result = kit_access_check(mem, &rights); /* a peer's transfer must not fault in this process */
    if (result != HCCL_SUCCESS)
        return result;
    struct kit_registration *registration = calloc(1, sizeof *registration);
    if (registration == NULL)
        return KIT_ERROR(HCCL_E_MEMORY, "no memory for a registration");

    const uint64_t id = atomic_fetch_add(&last_id, 1) + 1;
    registration->region =
        (struct kit_region){.start = (uintptr_t)mem->addr, .bytes = mem->size, .id = id, .rights = rights};
    kit_reactor_lock(endpoint->reactor);
    result = kit_tokens_issue(&endpoint->tokens, &registration->region);
    kit_reactor_unlock(endpoint->reactor);
    if (result == HCCL_SUCCESS && (result = enrol(endpoint, registration)) != HCCL_SUCCESS) {
        kit_reactor_lock(endpoint->reactor);
        kit_tokens_return(&endpoint->tokens, &registration->region);
        kit_reactor_unlock(endpoint->reactor);
    }
    if (result == HCCL_SUCCESS)
        *handle = (void *)(uintptr_t)id;
    else
        free(registration);
    return result;
}

void kit_memory_quiesce(struct kit_endpoint_state *endpoint, const struct kit_region *region)
{
    KIT_LIST_EACH (node, &endpoint->channels) {
        struct kit_channel_state *channel = KIT_CONTAINER(node, struct kit_channel_state, node);
        if (channel->opened && channel->transport->quiesce != NULL)
            channel->transport->quiesce(&channel->face, region);
    }
}

static void remove_registration(struct kit_endpoint_state *endpoint, const struct kit_region *region)
{
    const size_t at = lower_bound(endpoint, region->id);

    endpoint->registration_count--;
    memmove(endpoint->registrations + at, endpoint->registrations + at + 1,
            (endpoint->registration_count - at) * sizeof(struct kit_registration *));
    KIT_LIST_EACH (node, &endpoint->channels)
        kit_shown_remove(&KIT_CONTAINER(node, struct kit_channel_state, node)->shown, region->token);
    kit_tokens_return(&endpoint->tokens, region);
}

/* Called with the lock, and returns without it. Unless `is_final`, a failure keeps the handle. */
static int32_t end_registration(struct kit_endpoint_state *endpoint, struct kit_registration *registration,
                                bool is_final)
{
    const struct kit_engine *engine = &endpoint->runtime->engine;
    struct kit_region *region = &registration->region;

    registration->state = KIT_REGISTRATION_ENDING;
    kit_tokens_disable(&endpoint->tokens, region);
    kit_regions_remove(&endpoint->regions, region);
    kit_memory_quiesce(endpoint, region);
    kit_reactor_unlock(endpoint->reactor);

    const int32_t result =
        engine->region_settle != NULL ? engine->region_settle(endpoint, region) : HCCL_SUCCESS;
    const bool stays = result != HCCL_SUCCESS && !is_final;

    kit_reactor_lock(endpoint->reactor);
    if (stays)
        registration->state = KIT_REGISTRATION_STUCK;
    else
        remove_registration(endpoint, region);
    kit_reactor_unlock(endpoint->reactor);
    if (stays)
        return result;
    kit_region_unregister(endpoint, region);
    if (engine->region_ended != NULL)
        engine->region_ended(endpoint);
    free(registration);
    return result;
}

static int32_t unknown_handle(const void *handle)
{
    return KIT_ERROR(HCCL_E_NOT_FOUND, "memory handle %p is not registered with this endpoint", handle);
}

int32_t kit_memory_unregister(void *ctx, void *handle)
{
    struct kit_endpoint_state *endpoint = kit_endpoint_state_of(ctx);

    if (handle == NULL)
        return KIT_ERROR(HCCL_E_PTR, "unregisterMemory: the handle is NULL");
    kit_reactor_lock(endpoint->reactor);
    struct kit_registration *registration = registration_of(endpoint, (uintptr_t)handle);
    if (registration != NULL && registration->state != KIT_REGISTRATION_ENDING)
        return end_registration(endpoint, registration, false);
    kit_reactor_unlock(endpoint->reactor);
    return unknown_handle(handle);
}

int32_t kit_memory_unregister_all(struct kit_endpoint_state *endpoint)
{
    for (int32_t first_error = HCCL_SUCCESS;;) {
        kit_reactor_lock(endpoint->reactor);
        const size_t count = endpoint->registration_count;
        if (count == 0) {
            kit_reactor_unlock(endpoint->reactor);
            return first_error;
        }
        const int32_t result = end_registration(endpoint, endpoint->registrations[count - 1], true);
        first_error = first_error != HCCL_SUCCESS ? first_error : result;
    }
}

bool kit_channel_take_token(struct kit_channel_state *channel, uint64_t token)
{
    if (kit_tokens_find(&channel->endpoint->tokens, token) == NULL)
        return false;
    if (!kit_shown_add(&channel->shown, token))
        kit_channel_mark_failed(channel, HCCL_E_MEMORY, "no memory to note the peer's regions");
    return true;
}

bool kit_channel_was_shown(const struct kit_channel_state *channel, uint64_t start, uint64_t bytes,
                           uint32_t need, struct kit_found *found)
{
    for (uint64_t newest_id = UINT64_MAX;
         kit_regions_search(&channel->endpoint->regions, start, bytes, need, newest_id, found);
         newest_id = found->id - 1) {
        if (kit_shown_has(&channel->shown, found->token))
            return true;
    }
    return false;
}

int32_t kit_memory_export(void *ctx, void *handle, void **desc, uint32_t *desc_bytes)
{
    struct kit_endpoint_state *endpoint = kit_endpoint_state_of(ctx);

    if (handle == NULL || desc == NULL || desc_bytes == NULL)
        return KIT_ERROR(HCCL_E_PTR, "memoryExport: the handle or an output is NULL");
    kit_reactor_lock(endpoint->reactor);
    const struct kit_registration *registration = kit_memory_find(endpoint, (uintptr_t)handle);
    if (registration != NULL) {
        *desc = (void *)registration->descriptor;
        *desc_bytes = registration->descriptor_bytes;
    }
    kit_reactor_unlock(endpoint->reactor);
    return registration != NULL ? HCCL_SUCCESS : unknown_handle(handle);
}
