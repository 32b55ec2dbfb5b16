/* Registered regions, windows onto them, their keys, and the lists of a work request that point into them. */
#include "engine_internal.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum {
    TAG_BITS = 8,
    TAG_MASK = (1 << TAG_BITS) - 1,
    /* Set in remote keys only, so that one kind of key cannot stand in for the other. */
    REMOTE_KEY_BIT = 1 << 30,
};

static struct engine_region *regions[ENGINE_MAX_REGIONS];
static uint32_t registrations;
static uint64_t pinned_bytes;

static uint64_t page_span(const struct engine_region *region, uint8_t **first_page)
{
    const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    const uintptr_t offset = (uintptr_t)region->memory % page;
    *first_page = (uint8_t *)((uintptr_t)region->memory - offset);
    return region->kind == ENGINE_PINNED ? (offset + region->length + page - 1) / page * page : 0;
}

static uint64_t pinned_by(const struct engine_region *region)
{
    uint8_t *first_page;
    return page_span(region, &first_page);
}

/* Whether the region could be pinned beside `others` bytes. */
static int check_pinning(const struct engine_region *region, uint64_t others, const char *call)
{
    const uint64_t limit = engine_hardware()->memlock_bytes;
    uint8_t *first_page;
    const uint64_t span = page_span(region, &first_page);

    if ((region->kind == ENGINE_PINNED && region->length > INT64_MAX) ||
        region->address + region->length < region->address)
        return engine_decline(EINVAL, call, "the range wraps around");
    if (region->kind != ENGINE_PINNED)
        return 0;
    if (!engine_is_mapped(first_page, span))
        return engine_decline(EFAULT, call, "%" PRIu64 " bytes at %p are not all mapped", region->length,
                              (void *)region->memory);
    if (span > limit - others)
        return engine_decline(ENOMEM, call,
                              "%" PRIu64 " bytes beside %" PRIu64 " pass the memlock limit of %" PRIu64, span,
                              others, limit);
    if ((region->access & ENGINE_LOCAL_WRITE) != 0 && !engine_touch(region->memory, region->length, true))
        return engine_decline(EFAULT, call, "%" PRIu64 " bytes at %p are not all writable", region->length,
                              (void *)region->memory);
    return 0;
}

static bool is_window(const struct engine_region *region)
{
    return region->kind == ENGINE_DOMAIN_WINDOW || region->kind == ENGINE_QUEUE_WINDOW;
}

int engine_region_add(struct engine_region *region, const char *call)
{
    if (check_pinning(region, pinned_bytes, call) != 0)
        return errno;
    for (uint32_t tries = 0; tries < ENGINE_MAX_REGIONS; tries++) {
        const uint32_t index = registrations++ % ENGINE_MAX_REGIONS;
        /* The tag tells apart processes, and successive users of an index. */
        const uint32_t tag = (engine_process_number() + registrations / ENGINE_MAX_REGIONS) % 255 + 1;
        if (regions[index] != NULL)
            continue;
        regions[index] = region;
        region->local_key = index << TAG_BITS | tag;
        region->remote_key = region->local_key | REMOTE_KEY_BIT;
        pinned_bytes += pinned_by(region);
        return 0;
    }
    return engine_decline(ENOMEM, call, "the limit of %d regions is reached", ENGINE_MAX_REGIONS);
}

static struct engine_region **entry_of(uint32_t key)
{
    return &regions[(key >> TAG_BITS) % ENGINE_MAX_REGIONS];
}

int engine_region_change(struct engine_region *region, const struct engine_region *wanted, const char *call)
{
    const uint64_t others = pinned_bytes - pinned_by(region);
    struct engine_region changed = *wanted;

    if (check_pinning(wanted, others, call) != 0)
        return errno;
    changed.local_key = region->local_key;
    changed.remote_key = region->remote_key;
    *region = changed;
    pinned_bytes = others + pinned_by(region);
    return 0;
}

static void unbind(struct engine_region *window)
{
    if (window->parent != NULL)
        window->parent->windows--;
    window->parent = NULL;
    window->access = 0;
}

void engine_region_remove(struct engine_region *region)
{
    pinned_bytes -= pinned_by(region);
    unbind(region);
    *entry_of(region->local_key) = NULL;
}

const struct engine_region *engine_region_find(uint32_t local_key)
{
    const struct engine_region *region = *entry_of(local_key);
    return region != NULL && region->local_key == local_key && !is_window(region) ? region : NULL;
}

static enum engine_verdict check(const struct engine_region *region, const void *domain, uint64_t address,
                                 uint64_t length, uint32_t access)
{
    if (region->domain != domain || (region->access & access) != access)
        return ENGINE_BAD_KEY;
    return address >= region->address && length <= region->length &&
                   address - region->address <= region->length - length
               ? ENGINE_VALID
               : ENGINE_BAD_RANGE;
}

static uint8_t *memory_at(const struct engine_region *region, uint64_t address)
{
    return (uint8_t *)((uintptr_t)region->memory + (address - region->address));
}

uint8_t *engine_remote_memory(const struct engine_queue *queue, const struct engine_request *request,
                              uint32_t access)
{
    const struct engine_region *region = *entry_of(request->key);
    if (region == NULL || region->remote_key != request->key ||
        (region->has_token && region->token != request->token) ||
        (region->kind == ENGINE_QUEUE_WINDOW && region->queue_number != queue->number) ||
        check(region, queue->domain, request->address, request->length, access) != ENGINE_VALID)
        return NULL;
    return memory_at(region, request->address);
}

/* Whatever its tag is now: a program need not keep that of a type 2 window up to date for binding it. */
static struct engine_region *find_window(const struct engine_queue *queue, uint32_t key)
{
    struct engine_region *window = *entry_of(key);
    return window != NULL && is_window(window) && window->domain == queue->domain ? window : NULL;
}

static const char *flaw_of_binding(const struct engine_region *window, const struct engine_binding *binding)
{
    const struct engine_region *region = engine_region_find(binding->region_key);
    const bool writes = (binding->access & (ENGINE_REMOTE_WRITE | ENGINE_REMOTE_ATOMIC)) != 0;

    if (window == NULL)
        return "no window of the queue pair's domain has that key";
    if (window->kind == ENGINE_QUEUE_WINDOW && (window->parent != NULL || binding->length == 0))
        return "a window of type 2 must be invalidated first, and cannot be bound to nothing";
    if (binding->length == 0)
        return NULL;
    if (region == NULL || check(region, window->domain, binding->address, binding->length,
                                ENGINE_BINDABLE | (writes ? ENGINE_LOCAL_WRITE : 0)) != ENGINE_VALID)
        return "the region must hold the range, and have IBV_ACCESS_MW_BIND, and local write for remote "
               "writes";
    return NULL;
}

bool engine_window_bind(const struct engine_queue *queue, uint32_t key, const struct engine_binding *binding)
{
    struct engine_region *window = find_window(queue, key);
    const char *flaw = flaw_of_binding(window, binding);

    if (window == NULL || flaw != NULL) {
        engine_refuse(EINVAL, "bind", "%s", flaw);
        return false;
    }
    unbind(window);
    window->remote_key = (window->remote_key & ~(uint32_t)TAG_MASK) | (binding->new_key & TAG_MASK);
    if (binding->length == 0)
        return true;
    window->parent = *entry_of(binding->region_key);
    window->parent->windows++;
    window->memory = memory_at(window->parent, binding->address);
    window->address = (binding->access & ENGINE_ZERO_BASED) != 0 ? 0 : binding->address;
    window->length = binding->length;
    window->access = binding->access;
    window->queue_number = queue->number;
    return true;
}

bool engine_window_invalidate(const struct engine_queue *queue, uint32_t key)
{
    struct engine_region *window = find_window(queue, key);

    if (window == NULL || window->remote_key != key || window->kind != ENGINE_QUEUE_WINDOW) {
        engine_refuse(EINVAL, "invalidate", "no window of type 2 in the queue pair's domain has key %#x",
                      key);
        return false;
    }
    unbind(window);
    return true;
}

enum engine_verdict engine_check_sges(const void *domain, const struct engine_work *work, uint64_t length,
                                      uint32_t access)
{
    enum engine_verdict verdict = ENGINE_VALID;

    for (uint32_t i = 0; i < work->sge_count && !work->is_inline && verdict == ENGINE_VALID; i++) {
        const struct engine_sge *sge = &work->sges[i];
        const struct engine_region *region = engine_region_find(sge->key);
        const uint64_t used = sge->length < length ? sge->length : length;
        length -= used;
        if (used > 0)
            verdict = region != NULL ? check(region, domain, sge->address, used, access) : ENGINE_BAD_KEY;
    }
    return verdict;
}

enum engine_verdict engine_check_posted(const void *domain, struct engine_work *work)
{
    const enum engine_verdict verdict = engine_check_sges(
        domain, work, work->request.length, engine_op_fetches(work->request.op) ? ENGINE_LOCAL_WRITE : 0);

    if (!work->outlives_keys || work->serial == 0)
        return verdict;
    if (verdict != ENGINE_VALID && !work->stray_reported)
        engine_refuse(EFAULT, "transfer",
                      "a segment was unregistered under a work request, which still uses its memory");
    work->stray_reported |= verdict != ENGINE_VALID;
    return ENGINE_VALID;
}

/* The contiguous piece at `offset` within the work's list; shortens `length` to it. */
static uint8_t *piece_at(const struct engine_work *work, uint64_t offset, uint32_t *length)
{
    const struct engine_sge *sge = work->sges;

    for (; offset >= sge->length; sge++)
        offset -= sge->length;
    if (*length > sge->length - offset)
        *length = (uint32_t)(sge->length - offset);
    return work->outlives_keys ? (uint8_t *)(uintptr_t)(sge->address + offset)
                               : memory_at(*entry_of(sge->key), sge->address + offset);
}

bool engine_gather(const struct engine_work *work, uint64_t offset, uint8_t *to, uint32_t length)
{
    if (work->is_inline) {
        memcpy(to, work->inline_data + offset, length);
        return true;
    }
    for (uint32_t done = 0, piece; done < length; done += piece) {
        const uint8_t *from;
        piece = length - done;
        from = piece_at(work, offset + done, &piece);
        if (!engine_dma_read(to + done, from, piece))
            return false;
    }
    return true;
}

bool engine_scatter(const struct engine_work *work, uint64_t offset, const uint8_t *from, uint32_t length)
{
    for (uint32_t done = 0, piece; done < length; done += piece) {
        uint8_t *to;
        piece = length - done;
        to = piece_at(work, offset + done, &piece);
        if (!engine_dma_write(to, from + done, piece))
            return false;
    }
    return true;
}
