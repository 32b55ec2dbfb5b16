/*
 * The region table: which memory region holds an address range. Lookups take no lock, and return copies,
 * since an overlapping region may end at any moment. The newest region that holds the whole range with
 * the rights needed wins.
 */
#ifndef KIT_REGIONS_H
#define KIT_REGIONS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kit_transport.h"

/* What a lookup copies of a region. */
struct kit_found {
    uint64_t start, end, id, token, key;
    void *aux;
    uint8_t rights;
    uint32_t sequence; /* the table's, for as long as this is the answer */
};

enum {
    KIT_TOKEN_BITS = 48,
    KIT_LENGTH_BITS = 48,
};
#define KIT_TOKEN_MASK ((UINT64_C(1) << KIT_TOKEN_BITS) - 1)

struct kit_region_entry {
    _Atomic uint64_t start;
    _Atomic uint64_t end;
    _Atomic uint64_t reach; /* the greatest end among this entry and those before it */
    _Atomic uint64_t id;
    _Atomic uint64_t grant; /* the rights, above the token */
    _Atomic uint64_t key;
    _Atomic(void *) aux;
    _Atomic(struct kit_region *) region;
};

struct kit_region_array {
    struct kit_region_array *retired; /* outgrown arrays stay, as a reader may still be in one */
    size_t capacity;
    _Atomic size_t count;
    struct kit_region_entry entries[]; /* sorted by start, then id */
};

/* All zero is an empty table. One thread at a time may change it. */
struct kit_regions {
    _Atomic uint32_t sequence; /* odd during a change */
    _Atomic(struct kit_region_array *) array;
};

bool kit_regions_insert(struct kit_regions *table, struct kit_region *region); /* false: no memory */
void kit_regions_remove(struct kit_regions *table, const struct kit_region *region);
void kit_regions_fini(struct kit_regions *table);

/* For the thread that changes the table. */
void kit_regions_set_rights(struct kit_regions *table, struct kit_region *region, uint16_t rights);
size_t kit_regions_count(const struct kit_regions *table);
struct kit_region *kit_regions_at(const struct kit_regions *table, size_t index);
struct kit_region *kit_regions_exact(const struct kit_regions *table, uint64_t start, uint64_t id);
size_t kit_regions_before(const struct kit_regions *table, uint64_t address); /* how many start below it */
bool kit_regions_is_alone(const struct kit_regions *table, size_t index);
bool kit_regions_overlap(const struct kit_regions *table, uint64_t start, uint64_t bytes);

/* kit_regions_find() among the regions whose id is at most `newest_id`. */
bool kit_regions_search(const struct kit_regions *table, uint64_t start, uint64_t bytes, uint32_t need,
                        uint64_t newest_id, struct kit_found *found);

static inline bool kit_region_entry_read(const struct kit_region_entry *entry, uint32_t need,
                                         struct kit_found *found)
{
    const uint64_t grant = atomic_load_explicit(&entry->grant, memory_order_acquire);

    found->start = atomic_load_explicit(&entry->start, memory_order_acquire);
    found->end = atomic_load_explicit(&entry->end, memory_order_acquire);
    found->id = atomic_load_explicit(&entry->id, memory_order_acquire);
    found->key = atomic_load_explicit(&entry->key, memory_order_acquire);
    found->aux = atomic_load_explicit(&entry->aux, memory_order_acquire);
    found->token = grant & KIT_TOKEN_MASK;
    found->rights = (uint8_t)(grant >> KIT_TOKEN_BITS);
    return (found->rights & need) == need;
}

/* kit_regions_find() for a table of one, which is what most programs have. False for any other table. */
__attribute__((always_inline)) static inline bool kit_regions_find_sole(const struct kit_regions *table,
                                                                        uint64_t start, uint64_t bytes,
                                                                        uint32_t need,
                                                                        struct kit_found *found)
{
    const uint32_t sequence = atomic_load_explicit(&table->sequence, memory_order_acquire) & ~1U;
    const struct kit_region_array *array = atomic_load_explicit(&table->array, memory_order_acquire);

    found->sequence = sequence;
    return array != NULL && atomic_load_explicit(&array->count, memory_order_acquire) == 1 &&
           kit_region_entry_read(array->entries, need, found) && start >= found->start &&
           start <= found->end && bytes <= found->end - start &&
           atomic_load_explicit(&table->sequence, memory_order_relaxed) == sequence;
}

/* The region that holds all of [start, start + bytes) with that right. Any thread. */
__attribute__((always_inline)) static inline bool kit_regions_find(const struct kit_regions *table,
                                                                   uint64_t start, uint64_t bytes,
                                                                   uint32_t need, struct kit_found *found)
{
    if (__builtin_expect(kit_regions_find_sole(table, start, bytes, need, found), 1))
        return true;

    struct kit_found searched; /* apart from the caller's, which can then stay in registers */
    const bool exists = kit_regions_search(table, start, bytes, need, UINT64_MAX, &searched);
    *found = searched;
    return exists;
}

#endif
