/* A sequence lock over a sorted array. Every shared word is atomic, so a torn read is retried, not undefined.
 */
#include "kit_regions.h"

#include <sched.h>
#include <stdlib.h>

#define GET(word) atomic_load_explicit(&(word), memory_order_acquire)
#define SET(word, value) atomic_store_explicit(&(word), value, memory_order_release)

enum {
    FIRST_CAPACITY = 8
};

/* The number of entries that sort at or before (start, id). */
static size_t upper_bound(const struct kit_region_array *array, uint64_t start, uint64_t id)
{
    size_t low = 0;
    size_t high = GET(array->count);
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        const uint64_t key = GET(array->entries[middle].start);
        if (key < start || (key == start && GET(array->entries[middle].id) <= id))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void copy_entry(struct kit_region_entry *to, const struct kit_region_entry *from)
{
    SET(to->start, GET(from->start));
    SET(to->end, GET(from->end));
    SET(to->reach, GET(from->reach));
    SET(to->id, GET(from->id));
    SET(to->region, GET(from->region));
}

static void finish_change(struct kit_regions *table, struct kit_region_array *array, size_t from,
                          size_t count)
{
    uint64_t reach = from > 0 ? GET(array->entries[from - 1].reach) : 0;
    for (size_t i = from; i < count; i++) {
        const uint64_t end = GET(array->entries[i].end);
        reach = end > reach ? end : reach;
        SET(array->entries[i].reach, reach);
    }
    SET(array->count, count);
    atomic_fetch_add(&table->sequence, 1);
}

static struct kit_region_array *with_room(struct kit_regions *table)
{
    struct kit_region_array *old = GET(table->array);
    const size_t count = kit_regions_count(table);
    if (old != NULL && count < old->capacity)
        return old;

    const size_t capacity = count > 0 ? 2 * count : FIRST_CAPACITY;
    struct kit_region_array *array = calloc(1, sizeof *array + capacity * sizeof array->entries[0]);
    if (array == NULL)
        return NULL;
    array->retired = old;
    array->capacity = capacity;
    for (size_t i = 0; old != NULL && i < count; i++)
        copy_entry(&array->entries[i], &old->entries[i]);
    SET(array->count, count);
    SET(table->array, array);
    return array;
}

bool kit_regions_insert(struct kit_regions *table, struct kit_region *region)
{
    struct kit_region_array *array = with_room(table);
    if (array == NULL)
        return false;
    const size_t count = GET(array->count);
    const size_t at = upper_bound(array, region->start, region->id);

    atomic_fetch_add(&table->sequence, 1);
    for (size_t i = count; i > at; i--)
        copy_entry(&array->entries[i], &array->entries[i - 1]);
    SET(array->entries[at].start, region->start);
    SET(array->entries[at].end, region->start + region->bytes);
    SET(array->entries[at].id, region->id);
    SET(array->entries[at].region, region);
    finish_change(table, array, at, count + 1);
    return true;
}

void kit_regions_remove(struct kit_regions *table, const struct kit_region *region)
{
    if (kit_regions_exact(table, region->start, region->id) != region)
        return;
    struct kit_region_array *array = GET(table->array);
    const size_t count = GET(array->count);
    const size_t at = upper_bound(array, region->start, region->id) - 1;

    atomic_fetch_add(&table->sequence, 1);
    for (size_t i = at; i + 1 < count; i++)
        copy_entry(&array->entries[i], &array->entries[i + 1]);
    finish_change(table, array, at, count - 1);
}

void kit_regions_fini(struct kit_regions *table)
{
    struct kit_region_array *array = atomic_exchange(&table->array, NULL);
    while (array != NULL) {
        struct kit_region_array *retired = array->retired;
        free(array);
        array = retired;
    }
}

size_t kit_regions_count(const struct kit_regions *table)
{
    const struct kit_region_array *array = GET(table->array);
    return array != NULL ? GET(array->count) : 0;
}

struct kit_region *kit_regions_at(const struct kit_regions *table, size_t index)
{
    const struct kit_region_array *array = GET(table->array);
    return GET(array->entries[index].region);
}

struct kit_region *kit_regions_exact(const struct kit_regions *table, uint64_t start, uint64_t id)
{
    const struct kit_region_array *array = GET(table->array);
    const size_t after = array != NULL ? upper_bound(array, start, id) : 0;
    if (after == 0)
        return NULL;
    const struct kit_region_entry *entry = &array->entries[after - 1];
    return GET(entry->start) == start && GET(entry->id) == id ? GET(entry->region) : NULL;
}

static struct kit_region *newest_holding(const struct kit_region_array *array, uint64_t start, uint64_t end)
{
    struct kit_region *best = NULL;
    uint64_t best_id = 0;
    for (size_t i = upper_bound(array, start, UINT64_MAX); i > 0; i--) {
        const struct kit_region_entry *entry = &array->entries[i - 1];
        if (GET(entry->reach) < end)
            break;
        if (GET(entry->end) >= end && GET(entry->id) >= best_id) {
            best = GET(entry->region);
            best_id = GET(entry->id);
        }
    }
    return best;
}

struct kit_region *kit_regions_search(const struct kit_regions *table, uint64_t start, uint64_t bytes)
{
    if (bytes > UINT64_MAX - start)
        return NULL;
    for (;;) {
        const uint32_t sequence = GET(table->sequence);
        const struct kit_region_array *array = GET(table->array);
        struct kit_region *region = array != NULL ? newest_holding(array, start, start + bytes) : NULL;
        if (GET(table->sequence) == (sequence & ~1U))
            return region;
        sched_yield();
    }
}
