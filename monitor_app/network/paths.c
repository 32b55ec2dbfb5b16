#include "paths.h"

#include <stdlib.h>
#include <string.h>

#include "lookup.h"
#include "topology.h"

struct path_set {
    struct name_table addresses;
    struct index_map by_flow;
    struct path *paths;
    uint32_t count;
    uint32_t capacity;
};

void flow_list_add(struct flow_list *list, struct flow flow)
{
    LOOKUP_GROW(list->items, list->capacity, list->count + 1);
    list->items[list->count++] = flow;
}

void flow_list_free(struct flow_list *list)
{
    free(list->items);
    *list = (struct flow_list){0};
}

struct path_set *path_set_create(void)
{
    struct path_set *set = mon_calloc(1, sizeof(*set));
    name_table_add(&set->addresses, ""); /* PATH_SILENT */
    return set;
}

void path_set_destroy(struct path_set *set)
{
    if (set == NULL)
        return;
    for (uint32_t i = 0; i < set->count; i++)
        free(set->paths[i].hops);
    free(set->paths);
    index_map_free(&set->by_flow);
    name_table_free(&set->addresses);
    free(set);
}

static uint64_t path_key(struct flow flow, enum path_direction direction)
{
    return flow_key(flow) << 1 | (direction == PATH_REPLY);
}

bool path_set_put(struct path_set *set, struct flow flow, enum path_direction direction,
                  const char *const *hops, size_t hop_count)
{
    uint32_t numbers[PATH_MAX_HOPS];
    uint32_t count = hop_count < PATH_MAX_HOPS ? (uint32_t)hop_count : PATH_MAX_HOPS;
    for (uint32_t i = 0; i < count; i++) {
        bool heard = hops[i] != NULL && topo_address_is_valid(hops[i]);
        numbers[i] = heard ? name_table_add(&set->addresses, hops[i]) : PATH_SILENT;
    }
    uint32_t index = index_map_get(&set->by_flow, path_key(flow, direction));
    if (index == LOOKUP_NONE) {
        index = set->count++;
        LOOKUP_GROW(set->paths, set->capacity, set->count);
        index_map_put(&set->by_flow, path_key(flow, direction), index);
    } else if (set->paths[index].hop_count == count &&
               memcmp(set->paths[index].hops, numbers, count * sizeof(*numbers)) == 0) {
        return false;
    }
    struct path *path = &set->paths[index];
    *path = (struct path){flow, direction, count, mon_realloc(path->hops, count, sizeof(*numbers))};
    memcpy(path->hops, numbers, count * sizeof(*numbers));
    return true;
}

void path_set_forget_moved(struct path_set *set, const struct topology *topo, uint32_t revision)
{
    for (uint32_t i = 0; i < set->count; i++) {
        if (topo->devices[set->paths[i].flow.from].moved_revision > revision ||
            topo->devices[set->paths[i].flow.to].moved_revision > revision)
            set->paths[i].hop_count = 0;
    }
}

const struct path *path_set_find(const struct path_set *set, struct flow flow, enum path_direction direction)
{
    uint32_t index = index_map_get(&set->by_flow, path_key(flow, direction));
    return index == LOOKUP_NONE ? NULL : &set->paths[index];
}

uint32_t path_set_count(const struct path_set *set)
{
    return set->count;
}

const struct path *path_set_at(const struct path_set *set, uint32_t index)
{
    return &set->paths[index];
}

const char *path_set_hop_text(const struct path_set *set, uint32_t hop)
{
    return set->addresses.names[hop];
}

uint32_t path_set_find_hop(const struct path_set *set, const char *address)
{
    return address[0] != '\0' ? name_table_find(&set->addresses, address) : LOOKUP_NONE;
}

uint32_t path_set_hop_limit(const struct path_set *set)
{
    return set->addresses.count;
}

size_t path_set_texts(const struct path_set *set, const struct path *path, const char **hops)
{
    for (uint32_t i = 0; i < path->hop_count; i++)
        hops[i] = set->addresses.names[path->hops[i]];
    return path->hop_count;
}

bool path_merge(const char *const *old, size_t old_count, const char *end, const char **hops, size_t *count)
{
    size_t common = *count < old_count ? *count : old_count;
    for (size_t i = 0; i < common; i++) {
        if (*hops[i] != '\0' && *old[i] != '\0' && strcmp(hops[i], old[i]) != 0)
            return true;
    }
    /* The shorter one has arrived where the longer goes on. */
    if (common != 0 && *count != old_count && strcmp((*count < old_count ? hops : old)[common - 1], end) == 0)
        return true;
    for (size_t i = 0; i < old_count; i++)
        hops[i] = i < *count && *hops[i] != '\0' ? hops[i] : old[i];
    *count = *count > old_count ? *count : old_count;
    return false;
}
