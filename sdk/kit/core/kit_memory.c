/* Registrations. */
#include "kit_memory.h"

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
static size_t lower_bound(const struct kit_endpoint *endpoint, uint64_t id)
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

const struct kit_registration *kit_memory_find(const struct kit_endpoint *endpoint, uint64_t id)
{
    const size_t at = lower_bound(endpoint, id);
    const bool found = at < endpoint->registration_count && endpoint->registrations[at]->region.id == id;
    return found ? endpoint->registrations[at] : NULL;
}

static int32_t add(struct kit_endpoint *endpoint, struct kit_registration *registration)
{
    const size_t count = endpoint->registration_count;
    if (count == KIT_MAX_REGIONS)
        return KIT_ERROR(HCCL_E_UNAVAIL, "an endpoint holds at most %d registrations: unregister some",
                         KIT_MAX_REGIONS);
    if (count == endpoint->registration_capacity) {
        const size_t capacity = 2 * count + 8;
        void *grown = realloc(endpoint->registrations, capacity * sizeof(struct kit_registration *));
        if (grown == NULL)
            return KIT_ERROR(HCCL_E_MEMORY, "no memory for a registration");
        endpoint->registrations = grown;
        endpoint->registration_capacity = capacity;
    }
    if (!kit_regions_insert(&endpoint->regions, &registration->region))
        return KIT_ERROR(HCCL_E_MEMORY, "no memory for a registration");

    const size_t at = lower_bound(endpoint, registration->region.id);
    memmove(endpoint->registrations + at + 1, endpoint->registrations + at,
            (count - at) * sizeof(struct kit_registration *));
    endpoint->registrations[at] = registration;
    endpoint->registration_count++;
    return HCCL_SUCCESS;
}

static void discard(struct kit_endpoint *endpoint, struct kit_registration *registration)
{
    if (endpoint->transport->region_unregister != NULL)
        endpoint->transport->region_unregister(endpoint, &registration->region);
    free(registration);
}

static int32_t check_memory(const CommMem *mem, const char *tag)
{
    if (mem->type == COMM_MEM_TYPE_DEVICE)
        return KIT_ERROR(HCCL_E_NOT_SUPPORT, "device memory cannot be registered: use host memory");
    if (mem->type != COMM_MEM_TYPE_HOST)
        return KIT_ERROR(HCCL_E_PARA, "memory type %d is unknown: set COMM_MEM_TYPE_HOST", (int)mem->type);
    if (mem->addr == NULL)
        return KIT_ERROR(HCCL_E_PTR, "the address to register is NULL");
    if (mem->size == 0 || mem->size > UINT64_MAX - (uintptr_t)mem->addr)
        return KIT_ERROR(HCCL_E_PARA, "%" PRIu64 " bytes at %p is empty or wraps", mem->size, mem->addr);
    if (tag != NULL && strnlen(tag, MAX_TAG_BYTES + 1) > MAX_TAG_BYTES)
        return KIT_ERROR(HCCL_E_PARA, "a memory tag has at most %d bytes", MAX_TAG_BYTES);
    return HCCL_SUCCESS;
}

int32_t kit_memory_register(void *ctx, const CommMem *mem, const char *tag, void **handle)
{
    struct kit_endpoint *endpoint = ctx;
    const struct kit_transport *transport = endpoint->transport;

    if (mem == NULL || handle == NULL)
        return KIT_ERROR(HCCL_E_PTR, "registerMemory: the memory or the handle is NULL");
    bool read_only = false;
    int32_t result = check_memory(mem, tag);
    if (result == HCCL_SUCCESS)
        result = kit_access_check(mem, &read_only); /* a peer's transfer must not fault in this process */
    if (result != HCCL_SUCCESS)
        return result;
    struct kit_registration *registration = calloc(1, sizeof *registration);
    if (registration == NULL)
        return KIT_ERROR(HCCL_E_MEMORY, "no memory for a registration");

    const uint64_t id = atomic_fetch_add(&last_id, 1) + 1;
    registration->region = (struct kit_region){
        .start = (uintptr_t)mem->addr, .bytes = mem->size, .id = id, .read_only = read_only};
    if (transport->region_register != NULL)
        result = transport->region_register(endpoint, &registration->region);
    if (result != HCCL_SUCCESS) {
        free(registration);
        return result;
    }
    const struct kit_descriptor descriptor = {(uint32_t)endpoint->desc.protocol, transport->wire_version,
                                              endpoint->id, registration->region};
    registration->descriptor_bytes = kit_descriptor_encode(&descriptor, registration->descriptor);

    kit_reactor_lock(endpoint->reactor);
    result = add(endpoint, registration);
    kit_reactor_unlock(endpoint->reactor);
    if (result == HCCL_SUCCESS)
        *handle = (void *)(uintptr_t)id;
    else
        discard(endpoint, registration);
    return result;
}

static struct kit_registration *take(struct kit_endpoint *endpoint, size_t at)
{
    struct kit_registration *registration = endpoint->registrations[at];

    endpoint->registration_count--;
    memmove(endpoint->registrations + at, endpoint->registrations + at + 1,
            (endpoint->registration_count - at) * sizeof(struct kit_registration *));
    kit_regions_remove(&endpoint->regions, &registration->region);
    if (endpoint->transport->channel_quiesce != NULL) {
        KIT_LIST_EACH (node, &endpoint->channels) {
            struct kit_channel *channel = KIT_CONTAINER(node, struct kit_channel, node);
            if (channel->opened)
                endpoint->transport->channel_quiesce(channel);
        }
    }
    return registration;
}

static int32_t unknown_handle(const void *handle)
{
    return KIT_ERROR(HCCL_E_NOT_FOUND, "memory handle %p is not registered with this endpoint", handle);
}

int32_t kit_memory_unregister(void *ctx, void *handle)
{
    struct kit_endpoint *endpoint = ctx;
    struct kit_registration *registration = NULL;

    if (handle == NULL)
        return KIT_ERROR(HCCL_E_PTR, "unregisterMemory: the handle is NULL");
    kit_reactor_lock(endpoint->reactor);
    if (kit_memory_find(endpoint, (uintptr_t)handle) != NULL)
        registration = take(endpoint, lower_bound(endpoint, (uintptr_t)handle));
    kit_reactor_unlock(endpoint->reactor);
    if (registration == NULL)
        return unknown_handle(handle);
    discard(endpoint, registration);
    return HCCL_SUCCESS;
}

void kit_memory_unregister_all(struct kit_endpoint *endpoint)
{
    for (;;) {
        kit_reactor_lock(endpoint->reactor);
        const size_t count = endpoint->registration_count;
        struct kit_registration *registration = count > 0 ? take(endpoint, count - 1) : NULL;
        kit_reactor_unlock(endpoint->reactor);
        if (registration == NULL)
            return;
        discard(endpoint, registration);
    }
}

int32_t kit_memory_export(void *ctx, void *handle, void **desc, uint32_t *desc_bytes)
{
    struct kit_endpoint *endpoint = ctx;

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
