#include "lookup.h"

#include <stdlib.h>
#include <string.h>

#include "mon_base.h"

struct index_slot {
    uint64_t key;
    uint32_t index_plus_one;
};

void *lookup_grow(void *items, uint32_t *capacity, uint32_t count, size_t item_size)
{
    if (items != NULL && count <= *capacity)
        return items;
    uint32_t wanted = *capacity + *capacity / 2 + 4;
    if (wanted < count)
        wanted = count;
    char *grown = mon_realloc(items, wanted, item_size);
    memset(grown + *capacity * item_size, 0, (wanted - *capacity) * item_size);
    *capacity = wanted;
    return grown;
}

static struct index_slot *find_slot(const struct index_map *map, uint64_t key)
{
    uint32_t at = (uint32_t)kit_scatter(key) & (map->capacity - 1);
    while (map->slots[at].index_plus_one != 0 && map->slots[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->slots[at];
}

uint32_t index_map_get(const struct index_map *map, uint64_t key)
{
    return map->capacity == 0 ? LOOKUP_NONE : find_slot(map, key)->index_plus_one - 1;
}

void index_map_put(struct index_map *map, uint64_t key, uint32_t index)
{
    if (map->count >= map->capacity / 2) {
        struct index_map grown = {.capacity = map->capacity != 0 ? map->capacity * 2 : 16,
                                  .count = map->count};
        grown.slots = mon_calloc(grown.capacity, sizeof(*grown.slots));
        for (uint32_t i = 0; i < map->capacity; i++) {
            if (map->slots[i].index_plus_one != 0)
                *find_slot(&grown, map->slots[i].key) = map->slots[i];
        }
        free(map->slots);
        *map = grown;
    }
    struct index_slot *slot = find_slot(map, key);
    map->count += slot->index_plus_one == 0;
    *slot = (struct index_slot){key, index + 1};
}

void index_map_free(struct index_map *map)
{
    free(map->slots);
    *map = (struct index_map){0};
}

/* Gives the key under which @name is, or would be, stored: names with one hash take successive keys. */
static uint32_t find_name(const struct name_table *table, const char *name, uint64_t *key)
{
    *key = kit_fnv64_text(KIT_FNV64_START, name);
    for (;; ++*key) {
        uint32_t index = index_map_get(&table->by_hash, *key);
        if (index >= table->count)
            return LOOKUP_NONE;
        if (strcmp(table->names[index], name) == 0)
            return index;
    }
}

uint32_t name_table_find(const struct name_table *table, const char *name)
{
    uint64_t key;
    return find_name(table, name, &key);
}

uint32_t name_table_add(struct name_table *table, const char *name)
{
    uint64_t key;
    uint32_t index = find_name(table, name, &key);
    if (index != LOOKUP_NONE)
        return index;
    table->names = lookup_grow(table->names, &table->capacity, table->count + 1, sizeof(char *));
    table->names[table->count] = mon_strdup(name);
    index_map_put(&table->by_hash, key, table->count);
    return table->count++;
}

void name_table_free(struct name_table *table)
{
    for (uint32_t i = 0; i < table->count; i++)
        free(table->names[i]);
    free(table->names);
    index_map_free(&table->by_hash);
    *table = (struct name_table){0};
}

void index_list_add(struct index_list *list, uint32_t item)
{
    LOOKUP_GROW(list->items, list->capacity, list->count + 1);
    list->items[list->count++] = item;
}

void index_list_free(struct index_list *list)
{
    free(list->items);
    *list = (struct index_list){0};
}

uint32_t *lookup_new_sets(uint32_t count)
{
    uint32_t *sets = mon_calloc(count, sizeof(*sets));
    for (uint32_t i = 0; i < count; i++)
        sets[i] = i;
    return sets;
}

uint32_t lookup_root(uint32_t *sets, uint32_t member)
{
    while (sets[member] != member)
        member = sets[member] = sets[sets[member]];
    return member;
}

void lookup_join(uint32_t *sets, uint32_t a, uint32_t b)
{
    a = lookup_root(sets, a);
    b = lookup_root(sets, b);
    sets[a > b ? a : b] = a > b ? b : a;
}
