/* HcommNicMemAlloc memory, as its owner sees it. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "kit_access.h"
#include "kit_base.h"
#include "kit_exclusion.h"
#include "kit_fork.h"
#include "shm.h"
#include "shm_plugin.h"

/* Long enough for a peer's step of a reduction, and short enough to hold a channel's locks for. */
#define TRAILER_WAIT_NS KIT_NS_PER_MS

struct shm_pin {
    struct kit_list node;
    struct shm_allocation *allocation; /* NULL once it is freed */
    const void *endpoint;
    void *handle;
    bool has_handle;
};

pthread_mutex_t shm_lock = PTHREAD_MUTEX_INITIALIZER;
KIT_HOLD_ACROSS_FORK(shm_lock);
static struct kit_list allocations = {&allocations, &allocations};
static struct kit_list pins = {&pins, &pins};
static _Atomic size_t allocation_count;

static struct shm_trailer *trailer_of(const struct shm_allocation *allocation)
{
    return shm_trailer_at(allocation->base, allocation->bytes);
}

/*
 * The file's first description has a lock, which lasts while the allocator or any forked child has the
 * memory. Peers get other descriptions, so the last to free it can tell that only they are left.
 */
static struct flock keepers_lock(short type)
{
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_len = 1};
}

static int reopen_file(int fd)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/thread-self/fd/%d", fd);
    return open(path, O_RDWR | O_CLOEXEC);
}

static void init_reduce_lock(pthread_mutex_t *mutex)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

int32_t shm_allocate(uint64_t bytes, void **address)
{
    const size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    struct sysinfo host;
    void *base = NULL;

    shm_info(); /* which names our log lines */
    /* A memory file of any size can be mapped, and would fail only when touched. */
    if (sysinfo(&host) != 0 || bytes / host.mem_unit > host.totalram + host.totalswap)
        return KIT_ERROR(HCCL_E_MEMORY, "%" PRIu64 " bytes is more memory than this host has", bytes);
    struct shm_allocation *allocation = calloc(1, sizeof *allocation);
    if (allocation == NULL)
        return KIT_ERROR(HCCL_E_MEMORY, "no memory for an allocation");
    allocation->bytes = (bytes + page_bytes - 1) / page_bytes * page_bytes;
    const int32_t result =
        getrandom(&allocation->id, sizeof allocation->id, 0) != sizeof allocation->id
            ? KIT_ERROR(HCCL_E_SYSCALL, "getrandom failed: %s", kit_strerror(errno))
            : shm_file_create(KIT_ALLOCATION_NAME, allocation->bytes + sizeof(struct shm_trailer),
                              &allocation->fd, &base);
    if (result != HCCL_SUCCESS) {
        free(allocation);
        return result;
    }
    struct flock kept = keepers_lock(F_RDLCK);
    allocation->is_marked = fcntl(allocation->fd, F_OFD_SETLK, &kept) == 0;
    allocation->base = base;
    init_reduce_lock(&trailer_of(allocation)->reduce_lock);
    pthread_mutex_lock(&shm_lock);
    kit_list_append(&allocations, &allocation->node);
    allocation_count++;
    pthread_mutex_unlock(&shm_lock);
    *address = base;
    return HCCL_SUCCESS;
}

struct shm_allocation *shm_allocation_holding(uint64_t start, uint64_t bytes)
{
    KIT_LIST_EACH (node, &allocations) {
        struct shm_allocation *allocation = KIT_CONTAINER(node, struct shm_allocation, node);
        const uint64_t offset = start - (uintptr_t)allocation->base;
        if (offset < allocation->bytes && bytes <= allocation->bytes - offset)
            return allocation;
    }
    return NULL;
}

static void remove_allocation(struct shm_allocation *allocation)
{
    kit_list_remove(&allocation->node);
    allocation_count--;
    KIT_LIST_EACH (node, &pins) {
        struct shm_pin *pin = KIT_CONTAINER(node, struct shm_pin, node);
        if (pin->allocation == allocation)
            pin->allocation = NULL;
    }
}

/* A peer's mapping would keep the pages for as long as it keeps its import. */
static void release_pages(const struct shm_allocation *allocation)
{
    const bool was_lent = trailer_of(allocation)->was_lent;
    const int fd = was_lent && allocation->is_marked ? reopen_file(allocation->fd) : -1;
    struct flock keeper = keepers_lock(F_WRLCK);

    munmap(allocation->base, allocation->bytes + sizeof(struct shm_trailer));
    close(allocation->fd);
    if (was_lent && (fd < 0 || fcntl(fd, F_OFD_GETLK, &keeper) != 0 ||
                     (keeper.l_type == F_UNLCK && fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                                                            (off_t)allocation->bytes) != 0)))
        kit_log(HCOMM_NIC_LOG_WARNING, "%zu freed bytes stay in use until peers unimport them: %s",
                allocation->bytes, kit_strerror(errno));
    if (fd >= 0)
        close(fd);
}

int32_t shm_free(void *address)
{
    pthread_mutex_lock(&shm_lock);
    struct shm_allocation *allocation = shm_allocation_holding((uintptr_t)address, 1);
    const bool known = allocation != NULL && allocation->base == address;
    const bool unused = known && allocation->registrations == 0;
    if (unused)
        remove_allocation(allocation);
    pthread_mutex_unlock(&shm_lock);

    if (!known)
        return KIT_ERROR(HCCL_E_NOT_FOUND, "%p did not come from HcommNicMemAlloc, or is already freed",
                         address);
    if (!unused)
        return KIT_ERROR(HCCL_E_UNAVAIL, "%p is still registered: call HcommMemUnreg first", address);
    release_pages(allocation);
    free(allocation->taken);
    free(allocation);
    return HCCL_SUCCESS;
}

/* With a compare-and-swap, since a forked child shares the trailer. */
static bool claim(struct shm_allocation *allocation, struct kit_region *region)
{
    for (uint32_t tries = 0; tries < KIT_MAX_REGIONS; tries++) {
        const uint32_t index = allocation->next_index++ % KIT_MAX_REGIONS;
        uint64_t vacant = 0;
        if (atomic_compare_exchange_strong(&trailer_of(allocation)->live[index], &vacant, region->token)) {
            region->key = index;
            return true;
        }
    }
    return false;
}

int32_t shm_region_register(struct kit_endpoint *endpoint, struct kit_region *region)
{
    (void)endpoint;
    pthread_mutex_lock(&shm_lock);
    struct shm_allocation *allocation = shm_allocation_holding(region->start, region->bytes);
    if (allocation != NULL) {
        allocation->registrations++;
        region->aux = allocation;
    }
    if (allocation != NULL && !trailer_of(allocation)->recalled && claim(allocation, region)) {
        region->blob_bytes = SHM_BLOB_LENGTH;
        kit_put64(region->blob + SHM_BLOB_ID, allocation->id);
        kit_put64(region->blob + SHM_BLOB_START, (uintptr_t)allocation->base);
        kit_put64(region->blob + SHM_BLOB_BYTES, allocation->bytes);
        kit_put32(region->blob + SHM_BLOB_INDEX, (uint32_t)region->key);
    }
    pthread_mutex_unlock(&shm_lock);
    return HCCL_SUCCESS;
}

int shm_region_unregister(struct kit_endpoint *endpoint, struct kit_region *region)
{
    struct shm_allocation *allocation = region->aux;
    (void)endpoint;
    if (allocation == NULL)
        return 0;
    pthread_mutex_lock(&shm_lock);
    atomic_compare_exchange_strong(&trailer_of(allocation)->live[region->key], &(uint64_t){region->token}, 0);
    allocation->registrations--;
    pthread_mutex_unlock(&shm_lock);
    return 0;
}

int shm_region_lend(const struct kit_region *region, uint64_t allocation_id)
{
    struct shm_allocation *allocation = region->aux;

    if (allocation == NULL || allocation->id != allocation_id)
        return -1;
    trailer_of(allocation)->was_lent = true;
    const int fd = reopen_file(allocation->fd);
    return fd >= 0 ? fd
                   : fcntl(allocation->fd, F_DUPFD_CLOEXEC, 0); /* with no /proc, the peer is a keeper too */
}

int shm_lock_trailer(struct shm_trailer *trailer, uint64_t limit_ns)
{
    struct timespec now;
    int error = pthread_mutex_trylock(&trailer->reduce_lock);

    if (error == EBUSY) {
        clock_gettime(CLOCK_REALTIME, &now);
        const struct timespec until =
            kit_timespec((uint64_t)now.tv_sec * KIT_NS_PER_S + (uint64_t)now.tv_nsec + limit_ns);
        error = pthread_mutex_timedlock(&trailer->reduce_lock, &until);
    }
    return error == EOWNERDEAD ? pthread_mutex_consistent(&trailer->reduce_lock) : error;
}

/* Peers that map an allocation reduce into it themselves, under its trailer's lock. */
int32_t shm_run_exclusive(void *dst, uint64_t bytes, void (*work)(void *argument), void *argument)
{
    struct shm_trailer *trailer = NULL;

    if (allocation_count != 0) {
        pthread_mutex_lock(&shm_lock);
        const struct shm_allocation *allocation = shm_allocation_holding((uintptr_t)dst, 1);
        trailer = allocation != NULL && !allocation->has_evicted ? trailer_of(allocation) : NULL;
        pthread_mutex_unlock(&shm_lock);
    }
    if (trailer != NULL && shm_lock_trailer(trailer, TRAILER_WAIT_NS) != 0)
        return HCCL_E_AGAIN;
    const int32_t result = kit_run_exclusive(dst, bytes, work, argument);
    if (trailer != NULL)
        pthread_mutex_unlock(&trailer->reduce_lock);
    return result;
}

int32_t shm_pin_begin(const void *endpoint, const CommMem *mem, struct shm_pin **pin)
{
    *pin = NULL;
    if (mem == NULL || allocation_count == 0)
        return HCCL_SUCCESS;
    pthread_mutex_lock(&shm_lock);
    struct shm_allocation *allocation = shm_allocation_holding((uintptr_t)mem->addr, 1);
    if (allocation != NULL && (*pin = calloc(1, sizeof **pin)) != NULL) {
        **pin = (struct shm_pin){.allocation = allocation, .endpoint = endpoint};
        kit_list_append(&pins, &(*pin)->node);
        allocation->pins++;
    }
    pthread_mutex_unlock(&shm_lock);
    return allocation == NULL || *pin != NULL ? HCCL_SUCCESS
                                              : KIT_ERROR(HCCL_E_MEMORY, "no memory for a registration");
}

static void remove_pin(struct shm_pin *pin)
{
    if (pin->allocation != NULL)
        pin->allocation->pins--;
    kit_list_remove(&pin->node);
    free(pin);
}

void shm_pin_end(struct shm_pin *pin, void *const *handle)
{
    if (pin == NULL)
        return;
    pthread_mutex_lock(&shm_lock);
    if (handle != NULL) {
        pin->handle = *handle;
        pin->has_handle = true;
    } else {
        remove_pin(pin);
    }
    pthread_mutex_unlock(&shm_lock);
}

/* Some plugins give one handle for each registration of a range, and count them. So do these. */
void shm_unpin(const void *endpoint, void *const *handle)
{
    pthread_mutex_lock(&shm_lock);
    KIT_LIST_EACH (node, &pins) {
        struct shm_pin *pin = KIT_CONTAINER(node, struct shm_pin, node);
        if (pin->endpoint != endpoint || !pin->has_handle || (handle != NULL && pin->handle != *handle))
            continue;
        remove_pin(pin);
        if (handle != NULL)
            break;
    }
    pthread_mutex_unlock(&shm_lock);
}
