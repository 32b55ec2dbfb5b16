/* SPDX-License-Identifier: Apache-2.0 */
/* Every access that the hardware makes to user memory, which it cannot pin. */
#include "engine_internal.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kit_access.h"
#include "kit_dma.h"

typedef uint64_t __attribute__((may_alias, aligned(1))) dma_word;

enum {
    POPULATE_WRITE = 23,            /* madvise's, from Linux 5.14 */
    LEAST_POPULATED_BYTES = 1 << 20 /* below this, a call for each page costs little */
};

/* True if one call showed every page to be writable. An emulator may accept any advice and do nothing, so it
 * must first be refused for page 0. */
static bool populate(const uint8_t *memory, size_t length)
{
    const size_t offset = (uintptr_t)memory % (size_t)sysconf(_SC_PAGESIZE);

    return length >= LEAST_POPULATED_BYTES && madvise(NULL, 1, POPULATE_WRITE) != 0 && errno == ENOMEM &&
           madvise((void *)(memory - offset), offset + length, POPULATE_WRITE) == 0;
}

bool engine_touch(const uint8_t *memory, size_t length, bool writes)
{
    const uint64_t end = (uintptr_t)memory + length;

    VALGRIND_DISABLE_ERROR_REPORTING;
    const bool sound =
        (writes && populate(memory, length)) || kit_access_touch((uintptr_t)memory, end, writes) == end;
    VALGRIND_ENABLE_ERROR_REPORTING;
    return sound;
}

bool engine_is_mapped(uint8_t *first_page, size_t length)
{
    VALGRIND_DISABLE_ERROR_REPORTING;
    const bool mapped = msync(first_page, length, MS_ASYNC) == 0;
    VALGRIND_ENABLE_ERROR_REPORTING;
    return mapped;
}

/* Ascending, in whole words, and unseen by ThreadSanitizer, as a device's accesses are. */
__attribute__((no_sanitize_thread, noinline)) static void dma(void *to, const void *from, size_t length)
{
    volatile uint8_t *target = to;
    const volatile uint8_t *source = from;
    size_t at = 0;

    __sync_synchronize();
    for (; at + sizeof(dma_word) <= length; at += sizeof(dma_word))
        *(volatile dma_word *)(target + at) = *(const volatile dma_word *)(source + at);
    kit_dma_copy((uint8_t *)to + at, (const uint8_t *)from + at, length - at);
}

/* A device takes no notice of mprotect, and nor does this file. */
static bool copy_despite_protection(uint8_t *to, const uint8_t *from, size_t length, bool writes)
{
    const void *memory = writes ? to : from;
    const off_t offset = (off_t)(uintptr_t)memory;
    const int fd = open("/proc/thread-self/mem", O_RDWR | O_CLOEXEC);
    ssize_t copied = -1;

    if (fd >= 0) {
        copied = writes ? pwrite(fd, from, length, offset) : pread(fd, to, length, offset);
        close(fd);
    }
    if (copied == (ssize_t)length)
        return true;
    engine_decline(
        EFAULT, "transfer",
        "registered memory at %p was unmapped or protected, and the mock cannot pin it; the transfer fails",
        memory);
    return false;
}

bool engine_dma_read(uint8_t *to, const uint8_t *memory, size_t length)
{
    if (!engine_touch(memory, length, false))
        return copy_despite_protection(to, memory, length, false);
    dma(to, memory, length);
    return true;
}

bool engine_dma_write(uint8_t *memory, const uint8_t *from, size_t length)
{
    if (!engine_touch(memory, length, true))
        return copy_despite_protection(memory, from, length, true);
    dma(memory, from, length);
    return true;
}

__attribute__((no_sanitize_thread, noinline)) static void apply_atomic(const struct engine_request *request,
                                                                       void *memory, uint8_t *old)
{
    const bool adds = request->op == ENGINE_FETCH_ADD;

    if (request->length == sizeof(uint32_t)) {
        const uint32_t operand = (uint32_t)request->operand;
        const uint32_t value =
            adds ? __sync_fetch_and_add((uint32_t *)memory, operand)
                 : __sync_val_compare_and_swap((uint32_t *)memory, (uint32_t)request->compare, operand);
        memcpy(old, &value, sizeof(value));
    } else {
        const uint64_t value =
            adds ? __sync_fetch_and_add((uint64_t *)memory, request->operand)
                 : __sync_val_compare_and_swap((uint64_t *)memory, request->compare, request->operand);
        memcpy(old, &value, sizeof(value));
    }
}

bool engine_dma_atomic(uint8_t *memory, const struct engine_request *request, uint8_t *old)
{
    _Alignas(uint64_t) uint8_t copy[sizeof(uint64_t)];

    if (engine_touch(memory, request->length, true)) {
        apply_atomic(request, memory, old);
        return true;
    }
    /* The program cannot write here, so no update comes between. */
    if (!engine_dma_read(copy, memory, request->length))
        return false;
    apply_atomic(request, copy, old);
    return engine_dma_write(memory, copy, request->length);
}
