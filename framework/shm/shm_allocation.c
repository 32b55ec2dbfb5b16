/* HcommNicMemAlloc memory, as its owner sees it. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "kit_base.h"
#include "kit_fork.h"
#include "shm.h"
#include "shm_plugin.h"

struct allocation {
    struct kit_list node;
    uint8_t *base;
    size_t bytes; /* whole pages, without the trailer */
    uint64_t id;
    int fd;
    size_t registrations;
    uint32_t next_index;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
KIT_HOLD_ACROSS_FORK(lock);
static struct kit_list allocations = {&allocations, &allocations};

static struct shm_trailer *trailer_of(const struct allocation *allocation)
{
    return (struct shm_trailer *)(void *)(allocation->base + allocation->bytes);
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

    kit_log_set_source(shm_info.name);
    /* A memory file of any size can be mapped, and would fail only when touched. */
    if (sysinfo(&host) != 0 || bytes / host.mem_unit > host.totalram + host.totalswap)
        return KIT_ERROR(HCCL_E_MEMORY, "%" PRIu64 " bytes is more memory than this host has", bytes);
    struct allocation *allocation = calloc(1, sizeof *allocation);
    if (allocation == NULL)
        return KIT_ERROR(HCCL_E_MEMORY, "no memory for an allocation");
    allocation->bytes = (bytes + page_bytes - 1) / page_bytes * page_bytes;
    const int32_t result =
        getrandom(&allocation->id, sizeof allocation->id, 0) != sizeof allocation->id
            ? KIT_ERROR(HCCL_E_SYSCALL, "getrandom failed: %s", kit_strerror(errno))
            : shm_file_create("hcomm-nic-memory", allocation->bytes + sizeof(struct shm_trailer),
                              &allocation->fd, &base);
    if (result != HCCL_SUCCESS) {
        free(allocation);
        return result;
    }
    allocation->base = base;
    init_reduce_lock(&trailer_of(allocation)->reduce_lock);
    pthread_mutex_lock(&lock);
    kit_list_append(&allocations, &allocation->node);
    pthread_mutex_unlock(&lock);
    *address = base;
    return HCCL_SUCCESS;
}

static struct allocation *find(uint64_t start, uint64_t bytes)
{
    KIT_LIST_EACH (node, &allocations) {
        struct allocation *allocation = KIT_CONTAINER(node, struct allocation, node);
        const uint64_t offset = start - (uintptr_t)allocation->base;
        if (offset < allocation->bytes && bytes <= allocation->bytes - offset)
            return allocation;
    }
    return NULL;
}

int32_t shm_free(void *address)
{
    pthread_mutex_lock(&lock);
    struct allocation *allocation = find((uintptr_t)address, 1);
    const bool known = allocation != NULL && allocation->base == address;
    const bool unused = known && allocation->registrations == 0;
    if (unused)
        kit_list_remove(&allocation->node);
    pthread_mutex_unlock(&lock);

    if (!known)
        return KIT_ERROR(HCCL_E_NOT_FOUND, "%p did not come from HcommNicMemAlloc, or is already freed",
                         address);
    if (!unused)
        return KIT_ERROR(HCCL_E_UNAVAIL, "%p is still registered: call HcommMemUnreg first", address);
    munmap(allocation->base, allocation->bytes + sizeof(struct shm_trailer));
    close(allocation->fd);
    free(allocation);
    return HCCL_SUCCESS;
}

/* With a compare-and-swap, since a forked child shares the trailer. */
static bool claim(struct allocation *allocation, struct kit_region *region)
{
    for (uint32_t tries = 0; tries < KIT_MAX_REGIONS; tries++) {
        const uint32_t index = allocation->next_index++ % KIT_MAX_REGIONS;
        uint64_t vacant = 0;
        if (atomic_compare_exchange_strong(&trailer_of(allocation)->live[index], &vacant, region->id)) {
            region->key = index;
            return true;
        }
    }
    return false;
}

int32_t shm_region_register(struct kit_endpoint *endpoint, struct kit_region *region)
{
    (void)endpoint;
    pthread_mutex_lock(&lock);
    struct allocation *allocation = find(region->start, region->bytes);
    if (allocation != NULL && claim(allocation, region)) {
        allocation->registrations++;
        region->aux = allocation;
        region->blob_bytes = SHM_BLOB_LENGTH;
        kit_put64(region->blob + SHM_BLOB_ID, allocation->id);
        kit_put64(region->blob + SHM_BLOB_START, (uintptr_t)allocation->base);
        kit_put64(region->blob + SHM_BLOB_BYTES, allocation->bytes);
        kit_put32(region->blob + SHM_BLOB_INDEX, (uint32_t)region->key);
    }
    pthread_mutex_unlock(&lock);
    return HCCL_SUCCESS;
}

void shm_region_unregister(struct kit_endpoint *endpoint, struct kit_region *region)
{
    struct allocation *allocation = region->aux;
    (void)endpoint;
    if (allocation == NULL)
        return;
    pthread_mutex_lock(&lock);
    trailer_of(allocation)->live[region->key] = 0;
    allocation->registrations--;
    pthread_mutex_unlock(&lock);
}

int shm_region_fd(const struct kit_region *region, uint64_t allocation_id)
{
    const struct allocation *allocation = region != NULL ? region->aux : NULL;
    return allocation != NULL && allocation->id == allocation_id ? allocation->fd : -1;
}
