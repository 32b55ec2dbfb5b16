/* Regions: their pages and models, and their way through register, export and import. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <hcomm_nic.h>

#include "cf_world.h"

#define UNWRITTEN UINT64_C(0xa5a5a5a5a5a5a5a5)

int32_t cf_register(const struct cf_world *w, void *addr, uint64_t size, void **handle)
{
    CommMem mem = {COMM_MEM_TYPE_HOST, addr, size};
    char tag[48];

    snprintf(tag, sizeof(tag), "conform-%p", addr);
    const void *lent_mem = cf_lend(w, &mem, sizeof(mem)), *lent_tag = cf_lend(w, tag, sizeof(tag));
    int32_t result = cf_call(&w->endpoint, ABI_EP_REGISTER_MEMORY,
                             &(struct cf_args){{[ABI_PARAM_MEM] = (uintptr_t)lent_mem,
                                                [ABI_PARAM_TAG] = w->omits_tags ? 0 : (uintptr_t)lent_tag,
                                                [ABI_PARAM_HANDLE_OUT] = (uintptr_t)handle}});
    cf_withdraw(w, lent_mem, sizeof(mem));
    cf_withdraw(w, lent_tag, sizeof(tag));
    return result;
}

int32_t cf_unregister(const struct cf_world *w, void *handle)
{
    return cf_call(&w->endpoint, ABI_EP_UNREGISTER_MEMORY,
                   &(struct cf_args){{[ABI_PARAM_HANDLE] = (uintptr_t)handle}});
}

int32_t cf_export(const struct cf_world *w, void *handle, struct cf_blob *blob)
{
    void *desc = NULL;

    blob->bytes = 0;
    int32_t result = cf_call(&w->endpoint, ABI_EP_MEMORY_EXPORT,
                             &(struct cf_args){{[ABI_PARAM_HANDLE] = (uintptr_t)handle,
                                                [ABI_PARAM_DESC_OUT] = (uintptr_t)&desc,
                                                [ABI_PARAM_DESC_LEN_OUT] = (uintptr_t)&blob->bytes}});
    if (result != HCCL_SUCCESS) {
        blob->bytes = 0;
        return result;
    }
    if (!desc || blob->bytes == 0)
        cf_fail_in(ABI_EP_MEMORY_EXPORT, "memoryExport gives a descriptor",
                   "it returned 0 with desc %p and descLen %u, so no peer can reach the memory", desc,
                   blob->bytes);
    if (blob->bytes > sizeof(blob->data))
        cf_cannot_run("memoryExport gave %u bytes, and the suite's limit is %zu", blob->bytes,
                      sizeof(blob->data));
    blob->origin = desc;
    cf_enter("the copy of memoryExport's descriptor");
    memcpy(blob->data, desc, blob->bytes);
    cf_exit();
    return result;
}

static int32_t call_with_blob(const struct cf_world *w, enum abi_slot_id slot, const struct cf_blob *blob,
                              CommMem *mem)
{
    const void *lent = cf_lend(w, blob->data, blob->bytes);
    int32_t result = cf_call(&w->endpoint, slot,
                             &(struct cf_args){{[ABI_PARAM_DESC] = (uintptr_t)lent,
                                                [ABI_PARAM_DESC_LEN] = blob->bytes,
                                                [ABI_PARAM_MEM_OUT] = (uintptr_t)mem}});

    cf_withdraw(w, lent, blob->bytes);
    return result;
}

/* Whether the slot did its work. An absent one is noted, and the case goes on without it. */
static bool worked(struct cf_world *w, enum abi_slot_id slot, int32_t result)
{
    if (result == HCCL_E_NOT_SUPPORT && !(w->facts.present & CF_BIT(slot))) {
        w->facts.absent |= CF_BIT(slot) & ~w->facts.broken;
        return false;
    }
    if (result != HCCL_SUCCESS && !w->checks_teardown)
        cf_refused(w, CF_REFUSAL_BY_RESULT,
                   cf_format("%s returned %s", abi_slots[slot].name, cf_result_text(result).text).text);
    cf_expect_success(slot, result);
    w->facts.present |= CF_BIT(slot);
    return true;
}

static void make_models(struct cf_world *w, struct cf_region *region)
{
    region->cursors[CF_CLIENT] = region->cursors[CF_SERVER] = 0;
    for (uint32_t side = 0; side < 2; side++) {
        region->models[side] = cf_map(region->span);
        cf_fill_random(region->models[side], region->span, kit_random(&w->random));
    }
    cf_store(w, region, 0, region->span);
}

static void allocate(struct cf_world *w, uint32_t index, uint64_t size, uint32_t skew)
{
    struct cf_region *region = &w->regions[index];
    void *pages = NULL;

    region->size = size;
    region->lead = CF_GUARD_BYTES + skew;
    region->span = region->lead + size + CF_GUARD_BYTES;
    /* The built-in transport has a path of its own for the framework's memory. */
    region->from_framework = w->facts.built_in && cf_below(w, 2) && !w->next_pages;
    if (w->next_pages)
        pages = cf_map_at(w->next_pages, region->span);
    w->next_pages = NULL;
    if (region->from_framework && HcommNicMemAlloc(region->span, &pages) != HCCL_SUCCESS)
        cf_cannot_run("HcommNicMemAlloc cannot give %lu bytes", region->span);
    region->pages = pages ? pages : cf_map(region->span);
    make_models(w, region);
}

static int32_t import_region(struct cf_world *w, struct cf_region *region, uint64_t size)
{
    CommMem mem = {COMM_MEM_TYPE_INVALID, (void *)UNWRITTEN, UNWRITTEN};
    int32_t result = call_with_blob(w, ABI_EP_MEMORY_IMPORT, &region->peer_blob, &mem);

    region->imported = result == HCCL_SUCCESS;
    if (!region->imported)
        return result;
    if ((uintptr_t)mem.addr == UNWRITTEN)
        cf_fail_in(ABI_EP_MEMORY_IMPORT, "memoryImport sets outMem.addr", "it returned 0 and left it unset");
    bool whole_pages = mem.size > size && mem.size % CF_GUARD_BYTES == 0;
    if (mem.size != size && mem.size != UNWRITTEN && !whole_pages)
        cf_fail_in(ABI_EP_MEMORY_IMPORT, cf_format("memoryImport sets outMem.size to %lu", size).text,
                   "it set %lu", mem.size);
    region->remote = (uintptr_t)mem.addr;
    return result;
}

/* Exports the region, and returns whether there is a descriptor of the peer's to import. */
static bool exchange(struct cf_world *w, struct cf_region *region, const uint8_t *start)
{
    static struct cf_blob blob;

    blob.bytes = 0;
    if (region->registered)
        worked(w, ABI_EP_MEMORY_EXPORT, cf_export(w, region->handle, &blob));
    cf_swap(&(uint64_t){(uintptr_t)start}, &region->peer_start, sizeof(region->peer_start));
    cf_swap(&blob.bytes, &region->peer_blob.bytes, sizeof(blob.bytes));
    if (region->peer_blob.bytes > sizeof(blob.data))
        cf_cannot_run("the other worker sent a memory descriptor of %u bytes", region->peer_blob.bytes);
    cf_send(blob.data, blob.bytes);
    cf_receive(region->peer_blob.data, region->peer_blob.bytes);
    /* Without export and import, the owner's address is all that a caller could use. */
    region->remote = region->peer_start;
    return region->peer_blob.bytes > 0 && !(w->server_imports_nothing && w->side == CF_SERVER);
}

/* The first end's error, if there is one. */
static struct cf_text refusal_of_either(const struct cf_world *w, enum abi_slot_id slot, int32_t mine)
{
    int32_t theirs;

    if (mine == HCCL_E_NOT_SUPPORT && !cf_has(w, slot))
        mine = HCCL_SUCCESS;
    cf_swap(&mine, &theirs, sizeof(mine));
    if (mine == HCCL_SUCCESS && theirs == HCCL_SUCCESS)
        return (struct cf_text){""};
    return cf_format("%s returned %s", abi_slots[slot].name, cf_result_text(mine ? mine : theirs).text);
}

struct cf_text cf_share(struct cf_world *w, struct cf_region *shared, uint8_t *start, uint64_t size)
{
    int32_t result = cf_register(w, start, size, &shared->handle);
    uint64_t peer_size;

    shared->pages = start;
    shared->registered = result == HCCL_SUCCESS;
    shared->imported = false;
    struct cf_text refusal = refusal_of_either(w, ABI_EP_REGISTER_MEMORY, result);
    if (refusal.text[0])
        return refusal;
    cf_swap(&size, &peer_size, sizeof(size));
    result = exchange(w, shared, start) ? import_region(w, shared, peer_size) : HCCL_SUCCESS;
    return refusal_of_either(w, ABI_EP_MEMORY_IMPORT, result);
}

void cf_add_view(struct cf_world *w, uint32_t index, const struct cf_region *shared,
                 const uint64_t offsets[2], uint64_t size)
{
    struct cf_region *view = &w->regions[index];

    view->pages = shared->pages + offsets[w->side];
    view->remote = shared->remote + offsets[!w->side];
    view->peer_start = shared->peer_start + offsets[!w->side];
    view->size = view->span = size;
    view->lead = 0;
    view->is_view = true;
    view->from_framework = false;
    make_models(w, view);
}

void cf_add_region(struct cf_world *w, uint32_t index, uint64_t size, uint32_t skew)
{
    struct cf_region *region = &w->regions[index];
    struct rlimit lockable;

    allocate(w, index, size, skew);
    uint8_t *start = region->pages + region->lead;
    int32_t result = cf_register(w, start, size, &region->handle);
    if (result != HCCL_SUCCESS && result != HCCL_E_NOT_SUPPORT && size >= CF_MIB &&
        getrlimit(RLIMIT_MEMLOCK, &lockable) == 0 && lockable.rlim_cur < 2 * size &&
        (result == HCCL_E_MEMORY || result == HCCL_E_OOM || result == HCCL_E_DRV))
        cf_omit(CF_UNSEEN, "registering %lu KiB gave %s, and only %lu KiB may be locked: raise ulimit -l",
                size / CF_KIB, cf_result_text(result).text, lockable.rlim_cur / CF_KIB);
    cf_doubt(index >= 2); /* a plugin may have room for only a few */
    region->registered = worked(w, ABI_EP_REGISTER_MEMORY, result);
    if (exchange(w, region, start))
        worked(w, ABI_EP_MEMORY_IMPORT, import_region(w, region, size));
    cf_doubt(false);
    cf_meet();
}

static void check_teardown(struct cf_world *w, enum abi_slot_id slot, int32_t result)
{
    if (w->checks_teardown && !(w->facts.broken & CF_BIT(slot)))
        worked(w, slot, result);
}

/* Returns whether the plugin may still use the memory. */
static bool withdraw(struct cf_world *w, struct cf_region *region)
{
    bool still_registered = false;

    if (region->imported)
        check_teardown(w, ABI_EP_MEMORY_UNIMPORT,
                       call_with_blob(w, ABI_EP_MEMORY_UNIMPORT, &region->peer_blob, NULL));
    if (w->paired)
        cf_meet();
    if (region->registered) {
        int32_t result = cf_unregister(w, region->handle);
        check_teardown(w, ABI_EP_UNREGISTER_MEMORY, result);
        still_registered = result != HCCL_SUCCESS;
    }
    region->registered = region->imported = false;
    return still_registered;
}

void cf_unshare(struct cf_world *w, struct cf_region *shared)
{
    withdraw(w, shared);
}

void cf_drop_region(struct cf_world *w, uint32_t index)
{
    struct cf_region *region = &w->regions[index];

    if (!region->pages)
        return;
    bool keeps_pages = withdraw(w, region) || region->is_view;
    if (w->checks_teardown)
        cf_check_memory(w, "after unregisterMemory");
    if (region->from_framework)
        HcommNicMemFree(region->pages);
    else if (!keeps_pages)
        munmap(region->pages, region->span);
    munmap(region->models[CF_CLIENT], region->span);
    munmap(region->models[CF_SERVER], region->span);
    region->pages = NULL;
    region->is_view = false;
}
