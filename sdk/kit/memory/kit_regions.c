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

/* The same with no regard to ids, which is all that a lookup needs, and half the work. */
static size_t count_starting_by(const struct kit_region_array *array, uint64_t start)
{
    const struct kit_region_entry *first = array->entries;
    size_t left = GET(array->count);

    if (left == 0)
        return 0;
    for (; left > 1; left -= left / 2)
        first = GET(first[left / 2].start) <= start ? first + left / 2 : first;
    return (size_t)(first - array->entries) + (GET(first->start) <= start);
}

static void copy_entry(struct kit_region_entry *to, const struct kit_region_entry *from)
{
    SET(to->start, GET(from->start));
    SET(to->end, GET(from->end));
    SET(to->reach, GET(from->reach));
    SET(to->id, GET(from->id));
    SET(to->grant, GET(from->grant));
    SET(to->key, GET(from->key));
    SET(to->aux, GET(from->aux));
    SET(to->region, GET(from->region));
}

static uint64_t grant_of(const struct kit_region *region)
{
    return (uint64_t)region->rights << KIT_TOKEN_BITS | region->token;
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
    SET(array->entries[at].grant, grant_of(region));
    SET(array->entries[at].key, region->key);
    SET(array->entries[at].aux, region->aux);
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

void kit_regions_set_rights(struct kit_regions *table, struct kit_region *region, uint16_t rights)
{
    struct kit_region_array *array = GET(table->array);

    region->rights = rights;
    atomic_fetch_add(&table->sequence, 1);
    SET(array->entries[upper_bound(array, region->start, region->id) - 1].grant, grant_of(region));
    atomic_fetch_add(&table->sequence, 1);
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

size_t kit_regions_before(const struct kit_regions *table, uint64_t address)
{
    const struct kit_region_array *array = GET(table->array);
    return array != NULL && address != 0 ? count_starting_by(array, address - 1) : 0;
}

bool kit_regions_is_alone(const struct kit_regions *table, size_t index)
{
    const struct kit_region_array *array = GET(table->array);
    const struct kit_region_entry *entry = &array->entries[index];

    return (index == 0 || GET(entry[-1].reach) <= GET(entry->start)) &&
           (index + 1 == GET(array->count) || GET(entry[1].start) >= GET(entry->end));
}

bool kit_regions_overlap(const struct kit_regions *table, uint64_t start, uint64_t bytes)
{
    const size_t before_end = kit_regions_before(table, start + bytes);
    const struct kit_region_array *array = GET(table->array);
    return before_end != 0 && GET(array->entries[before_end - 1].reach) > start;
}

static const struct kit_region_entry *newest_holding(const struct kit_region_array *array, uint64_t start,
                                                     uint64_t end, uint32_t need, uint64_t newest_id)
{
    const struct kit_region_entry *best = NULL;
    uint64_t best_id = 0;
    for (size_t i = count_starting_by(array, start); i > 0; i--) {
        const struct kit_region_entry *entry = &array->entries[i - 1];
        if (GET(entry->reach) < end)
            break;
        if (GET(entry->end) < end)
            continue;
        const uint64_t id = GET(entry->id);
        if (id >= best_id && id <= newest_id && (GET(entry->grant) >> KIT_TOKEN_BITS & need) == need) {
            best = entry;
            best_id = id;
        }
    }
    return best;
}

bool kit_regions_search(const struct kit_regions *table, uint64_t start, uint64_t bytes, uint32_t need,
                        uint64_t newest_id, struct kit_found *found)
{
    for (;;) {
        const uint32_t sequence = GET(table->sequence) & ~1U;
        const struct kit_region_array *array = GET(table->array);
        const struct kit_region_entry *entry =
            array != NULL && bytes <= UINT64_MAX - start
                ? newest_holding(array, start, start + bytes, need, newest_id)
                : NULL;
        *found = (struct kit_found){.sequence = sequence};
        const bool exists = entry != NULL && kit_region_entry_read(entry, need, found);
        if (GET(table->sequence) == sequence)
            return exists;
        sched_yield();
    }
}
