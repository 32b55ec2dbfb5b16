/*
 * The region table: which memory region holds an address range. Lookups take no lock and cost
 * O(log n). Regions may overlap; the newest one that holds the whole range wins.
 */
#ifndef KIT_REGIONS_H
#define KIT_REGIONS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    KIT_REGION_BLOB_BYTES = 96
};

struct kit_region {
    uint64_t start; /* in the owner's address space */
    uint64_t bytes;
    uint64_t id;    /* rises with each registration by the owner */
    uint64_t key;   /* the transport's, such as an lkey or an rkey */
    void *aux;      /* the transport's, such as a device handle */
    bool read_only; /* a local region, part of which this process cannot write */
    /* What the owner's transport tells importers, in a fixed byte order. */
    uint16_t blob_bytes;
    uint8_t blob[KIT_REGION_BLOB_BYTES];
};

struct kit_region_entry {
    _Atomic uint64_t start;
    _Atomic uint64_t end;
    _Atomic uint64_t reach; /* the greatest end among this entry and those before it */
    _Atomic uint64_t id;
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
size_t kit_regions_count(const struct kit_regions *table);
struct kit_region *kit_regions_at(const struct kit_regions *table, size_t index);
struct kit_region *kit_regions_exact(const struct kit_regions *table, uint64_t start, uint64_t id);

struct kit_region *kit_regions_search(const struct kit_regions *table, uint64_t start, uint64_t bytes);

/* The region that holds all of [start, start + bytes), or NULL. Any thread. */
static inline struct kit_region *kit_regions_find(const struct kit_regions *table, uint64_t start,
                                                  uint64_t bytes)
{
    const uint32_t sequence = atomic_load_explicit(&table->sequence, memory_order_acquire);
    const struct kit_region_array *array = atomic_load_explicit(&table->array, memory_order_acquire);

    /* Most programs register one buffer. */
    if (array != NULL && atomic_load_explicit(&array->count, memory_order_acquire) == 1) {
        const struct kit_region_entry *only = array->entries;
        const uint64_t first = atomic_load_explicit(&only->start, memory_order_acquire);
        const uint64_t end = atomic_load_explicit(&only->end, memory_order_acquire);
        struct kit_region *region = atomic_load_explicit(&only->region, memory_order_acquire);
        if (start >= first && start <= end && bytes <= end - start &&
            atomic_load_explicit(&table->sequence, memory_order_relaxed) == (sequence & ~1U))
            return region;
    }
    return kit_regions_search(table, start, bytes);
}

#endif
