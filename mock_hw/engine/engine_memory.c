/* Registered regions, their keys, and every access that the hardware makes to user memory. */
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
    POPULATE_READ = 22, /* MADV_POPULATE_*, which older headers lack */
    POPULATE_WRITE = 23,
};

typedef uint64_t __attribute__((may_alias, aligned(1))) dma_word;

static struct engine_region *regions[ENGINE_MAX_REGIONS];
static uint32_t registrations;
static uint64_t pinned_bytes;

/* Ascending, in whole words, and unseen by ThreadSanitizer, as a device's accesses are. */
__attribute__((no_sanitize("thread"), noinline)) static void dma(void *to, const void *from, size_t length)
{
    volatile uint8_t *target = to;
    const volatile uint8_t *source = from;
    size_t at = 0;

    __sync_synchronize();
    for (; at + sizeof(dma_word) <= length; at += sizeof(dma_word))
        *(volatile dma_word *)(target + at) = *(const volatile dma_word *)(source + at);
    for (; at < length; at++)
        target[at] = source[at];
}

/* Faults the pages in, as pinning does. True too if the kernel cannot, which a length of 0 asks. */
static bool populate(const uint8_t *memory, size_t length, bool writes)
{
    const uintptr_t offset = (uintptr_t)memory % (uintptr_t)sysconf(_SC_PAGESIZE);
    void *page = (void *)((uintptr_t)memory - offset);
    const int advice = writes ? POPULATE_WRITE : POPULATE_READ;

    return length == 0 || madvise(page, offset + length, advice) == 0 || madvise(page, 0, advice) != 0;
}

bool engine_can_reach(const uint8_t *memory, size_t length, bool writes)
{
    if (populate(memory, length, writes))
        return true;
    engine_refuse(EFAULT, "transfer",
                  "registered memory at %p was unmapped or protected; the transfer skips it",
                  (const void *)memory);
    return false;
}

void engine_dma_read(uint8_t *to, const uint8_t *memory, size_t length)
{
    if (engine_can_reach(memory, length, false))
        dma(to, memory, length);
    else
        memset(to, 0, length);
}

void engine_dma_write(uint8_t *memory, const uint8_t *from, size_t length)
{
    if (engine_can_reach(memory, length, true))
        dma(memory, from, length);
}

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
        return engine_refuse(EINVAL, call, "the range wraps around");
    if (msync(first_page, span, MS_ASYNC) != 0)
        return engine_refuse(EFAULT, call, "%" PRIu64 " bytes at %p are not all mapped", region->length,
                             (void *)region->memory);
    if (span > limit - pinned_bytes)
        return engine_refuse(ENOMEM, call,
                             "%" PRIu64 " bytes beside %" PRIu64 " pass the memlock limit of %" PRIu64, span,
                             pinned_bytes, limit);
    if ((region->access & ENGINE_LOCAL_WRITE) != 0 && !populate(region->memory, region->length, true))
        return engine_refuse(EFAULT, call, "%" PRIu64 " bytes at %p are not all writable", region->length,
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
    return engine_refuse(ENOMEM, call, "the limit of %d regions is reached", ENGINE_MAX_REGIONS);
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

void engine_gather(const struct engine_work *work, uint64_t offset, uint8_t *to, uint32_t length)
{
    if (work->is_inline) {
        memcpy(to, work->inline_data + offset, length);
        return;
    }
    for (uint32_t done = 0, piece; done < length; done += piece) {
        const uint8_t *from;
        piece = length - done;
        from = piece_at(work, offset + done, &piece);
        engine_dma_read(to + done, from, piece);
    }
}

void engine_scatter(const struct engine_work *work, uint64_t offset, const uint8_t *from, uint32_t length)
{
    for (uint32_t done = 0, piece; done < length; done += piece) {
        uint8_t *to;
        piece = length - done;
        to = piece_at(work, offset + done, &piece);
        engine_dma_write(to, from + done, piece);
    }
}
