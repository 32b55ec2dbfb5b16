/* SPDX-License-Identifier: Apache-2.0 */
/* A peer's HcommNicMemAlloc memory, as this process maps it. Under the reactor's lock. */
#include <linux/membarrier.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shm.h"

_Atomic bool shm_is_fenced_by_owners;

static struct shm_mapping *find(struct shm_endpoint *endpoint, uint64_t id)
{
    KIT_LIST_EACH (node, &endpoint->mappings) {
        struct shm_mapping *mapping = KIT_CONTAINER(node, struct shm_mapping, node);
        if (mapping->id == id)
            return mapping;
    }
    return NULL;
}

int32_t shm_region_import(struct kit_endpoint *endpoint, struct kit_region *region)
{
    if (region->blob_bytes == 0)
        return HCCL_SUCCESS;
    const uint64_t id = kit_get64(region->blob + SHM_BLOB_ID);
    const uint64_t start = kit_get64(region->blob + SHM_BLOB_START);
    const uint64_t bytes = kit_get64(region->blob + SHM_BLOB_BYTES);
    const uint64_t offset = region->start - start;
    struct shm_mapping *mapping = find((struct shm_endpoint *)endpoint, id);

    region->key = kit_get32(region->blob + SHM_BLOB_INDEX);
    if (region->blob_bytes != SHM_BLOB_LENGTH || region->key >= KIT_MAX_REGIONS || bytes > INT64_MAX ||
        bytes % _Alignof(struct shm_trailer) != 0 || offset >= bytes || region->bytes > bytes - offset ||
        (mapping != NULL && (mapping->start != start || mapping->bytes != bytes)))
        return KIT_ERROR(HCCL_E_PARA, "a memory descriptor does not fit the allocation that it names");
    if (mapping == NULL) {
        mapping = calloc(1, sizeof *mapping);
        if (mapping == NULL)
            return KIT_ERROR(HCCL_E_MEMORY, "no memory for a peer's region");
        mapping->id = id;
        mapping->start = start;
        mapping->bytes = bytes;
        kit_list_append(&((struct shm_endpoint *)endpoint)->mappings, &mapping->node);
    }
    mapping->references++;
    region->aux = mapping;
    return HCCL_SUCCESS;
}

void shm_region_unimport(struct kit_endpoint *endpoint, struct kit_region *region)
{
    struct shm_mapping *mapping = region->aux;
    (void)endpoint;
    if (mapping == NULL || --mapping->references != 0)
        return;
    if (mapping->base != NULL)
        munmap(mapping->base, mapping->bytes + sizeof(struct shm_trailer));
    kit_list_remove(&mapping->node);
    free(mapping);
}

void shm_mapping_answered(struct shm_endpoint *endpoint, uint64_t allocation_id, int fd)
{
    struct shm_mapping *mapping = find(endpoint, allocation_id);
    void *base = NULL;

    if (mapping == NULL || mapping->base != NULL)
        return;
    shm_is_fenced_by_owners = syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0, 0) == 0;
    if (fd >= 0 && shm_file_map(fd, mapping->bytes + sizeof(struct shm_trailer), &base) == HCCL_SUCCESS)
        mapping->base = base;
    else
        mapping->refused = true;
}

void shm_mapping_missed(struct shm_endpoint *endpoint, uint64_t allocation_id)
{
    struct shm_mapping *mapping = find(endpoint, allocation_id);
    if (mapping != NULL)
        mapping->misses++;
}
