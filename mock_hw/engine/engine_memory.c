/* Registered regions, their keys, and the lists of a work request that point into them. */
#include "engine_internal.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    TAG_BITS = 8,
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
    return (offset + region->length + page - 1) / page * page;
}

int engine_region_add(struct engine_region *region, const char *call)
{
    const uint64_t limit = engine_hardware()->memlock_bytes;
    uint8_t *first_page;
    const uint64_t span = page_span(region, &first_page);

    if (region->length > INT64_MAX || region->address + region->length < region->address)
        return engine_decline(EINVAL, call, "the range wraps around");
    if (msync(first_page, span, MS_ASYNC) != 0)
        return engine_decline(EFAULT, call, "%" PRIu64 " bytes at %p are not all mapped", region->length,
                              (void *)region->memory);
    if (span > limit - pinned_bytes)
        return engine_decline(ENOMEM, call,
                              "%" PRIu64 " bytes beside %" PRIu64 " pass the memlock limit of %" PRIu64, span,
                              pinned_bytes, limit);
    if ((region->access & ENGINE_LOCAL_WRITE) != 0 && !engine_touch(region->memory, region->length, true))
        return engine_decline(EFAULT, call, "%" PRIu64 " bytes at %p are not all writable", region->length,
                              (void *)region->memory);
    for (uint32_t tries = 0; tries < ENGINE_MAX_REGIONS; tries++) {
        const uint32_t index = registrations++ % ENGINE_MAX_REGIONS;
        /* The tag tells apart processes, and successive users of an index. */
        const uint32_t tag = (engine_process_number() + registrations / ENGINE_MAX_REGIONS) % 255 + 1;
        if (regions[index] != NULL)
            continue;
        regions[index] = region;
        region->local_key = index << TAG_BITS | tag;
        region->remote_key = region->local_key | REMOTE_KEY_BIT;
        pinned_bytes += span;
        return 0;
    }
    return engine_decline(ENOMEM, call, "the limit of %d regions is reached", ENGINE_MAX_REGIONS);
}

static struct engine_region **entry_of(uint32_t key)
{
    return &regions[(key >> TAG_BITS) % ENGINE_MAX_REGIONS];
}

void engine_region_remove(struct engine_region *region)
{
    uint8_t *first_page;
    pinned_bytes -= page_span(region, &first_page);
    *entry_of(region->local_key) = NULL;
}

bool engine_region_in_use(const struct engine_region *region)
{
    const struct engine_queue *queue;
    for (uint32_t cursor = 0; (queue = engine_queue_next(&cursor)) != NULL;) {
        if (queue->state != ENGINE_READY)
            continue;
        for (const struct engine_work *work = queue->head; work != NULL; work = work->next)
            for (uint32_t i = 0; i < work->sge_count; i++)
                if (!work->is_inline && work->sges[i].key == region->local_key)
                    return true;
    }
    return false;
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

uint8_t *engine_remote_memory(const void *domain, const struct engine_request *request, uint32_t access)
{
    const struct engine_region *region = *entry_of(request->key);
    if (region == NULL || region->remote_key != request->key ||
        (region->has_token && region->token != request->token) ||
        check(region, domain, request->address, request->length, access) != ENGINE_VALID)
        return NULL;
    return region->memory + (request->address - region->address);
}

enum engine_verdict engine_check_sges(const void *domain, const struct engine_work *work, uint64_t length,
                                      uint32_t access)
{
    enum engine_verdict verdict = ENGINE_VALID;

    for (uint32_t i = 0; i < work->sge_count && !work->is_inline && verdict == ENGINE_VALID; i++) {
        const struct engine_sge *sge = &work->sges[i];
        const struct engine_region *region = *entry_of(sge->key);
        const uint64_t used = sge->length < length ? sge->length : length;
        length -= used;
        if (used > 0)
            verdict = region != NULL && region->local_key == sge->key
                          ? check(region, domain, sge->address, used, access)
                          : ENGINE_BAD_KEY;
    }
    return verdict;
}

/* The contiguous piece at `offset` within the work's list; shortens `length` to it. */
static uint8_t *piece_at(const struct engine_work *work, uint64_t offset, uint32_t *length)
{
    const struct engine_sge *sge = work->sges;
    const struct engine_region *region;

    for (; offset >= sge->length; sge++)
        offset -= sge->length;
    if (*length > sge->length - offset)
        *length = (uint32_t)(sge->length - offset);
    region = *entry_of(sge->key);
    return region->memory + (sge->address - region->address) + offset;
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
