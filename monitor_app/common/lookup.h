/* Small containers that give things dense indices. Start each as {0}. */
#ifndef MONITOR_LOOKUP_H
#define MONITOR_LOOKUP_H

#include <stddef.h>
#include <stdint.h>

#include "kit_hash.h"

#define LOOKUP_NONE UINT32_MAX

/* Returns @items with room for @count of them. New room is zeroed. */
void *lookup_grow(void *items, uint32_t *capacity, uint32_t count, size_t item_size)
    __attribute__((returns_nonnull, warn_unused_result));
#define LOOKUP_GROW(items, capacity, count) \
    ((items) = lookup_grow(items, &(capacity), count, sizeof(*(items))))

struct index_map {
    struct index_slot *slots;
    uint32_t capacity;
    uint32_t count;
};

uint32_t index_map_get(const struct index_map *map, uint64_t key);
void index_map_put(struct index_map *map, uint64_t key, uint32_t index);
void index_map_free(struct index_map *map);

/* Strings, numbered from 0 in the order in which they were first added. */
struct name_table {
    struct index_map by_hash;
    char **names;
    uint32_t count;
    uint32_t capacity;
};

uint32_t name_table_find(const struct name_table *table, const char *name);
uint32_t name_table_add(struct name_table *table, const char *name);
void name_table_free(struct name_table *table);

struct index_list {
    uint32_t *items;
    uint32_t count;
    uint32_t capacity;
};

void index_list_add(struct index_list *list, uint32_t item);
void index_list_free(struct index_list *list);

/* Disjoint sets, each known by its lowest member. Free the array. */
uint32_t *lookup_new_sets(uint32_t count);
uint32_t lookup_root(uint32_t *sets, uint32_t member);
void lookup_join(uint32_t *sets, uint32_t a, uint32_t b);

#endif
