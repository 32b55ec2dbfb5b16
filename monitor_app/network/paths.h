/* Traced paths between devices. */
#ifndef MONITOR_PATHS_H
#define MONITOR_PATHS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PATH_MAX_HOPS = 32
};

/* One probe flow, from device to device. It identifies a task for the whole of a run. */
struct flow {
    uint32_t from;
    uint32_t to;
    uint16_t sport;
};

/* A number that only this flow has. */
static inline uint64_t flow_key(struct flow flow)
{
    return (uint64_t)flow.from << 40 | (uint64_t)flow.to << 16 | flow.sport;
}

/* A list that grows. Start it as {0}. */
struct flow_list {
    struct flow *items;
    uint32_t count;
    uint32_t capacity;
};

void flow_list_add(struct flow_list *list, struct flow flow);
void flow_list_free(struct flow_list *list);

enum path_direction {
    PATH_REQUEST,
    PATH_REPLY, /* of the same flow: its hops lead from flow.to back to flow.from */
};

/* A silent hop. Other hops are numbers that path_set_hop_text() turns into addresses. */
#define PATH_SILENT 0U

/* The hops omit the source, and end with the destination if it was reached. None: the trace failed. */
struct path {
    struct flow flow;
    enum path_direction direction;
    uint32_t hop_count;
    uint32_t *hops;
};

struct path_set;

struct path_set *path_set_create(void);
void path_set_destroy(struct path_set *set);

/*
 * Stores or replaces a path, and returns whether it is new or differs. "" is a silent hop, and so is a hop
 * that is not a valid address. Hops past PATH_MAX_HOPS are dropped.
 */
bool path_set_put(struct path_set *set, struct flow flow, enum path_direction direction,
                  const char *const *hops, size_t hop_count);

struct topology;
/* Makes failed traces of the paths of devices that have come to another switch after @revision. */
void path_set_forget_moved(struct path_set *set, const struct topology *topo, uint32_t revision);
/* NULL if it was never traced. A path is valid until the set next changes. */
const struct path *path_set_find(const struct path_set *set, struct flow flow, enum path_direction direction);

/* In the order of first insertion. */
uint32_t path_set_count(const struct path_set *set);
const struct path *path_set_at(const struct path_set *set, uint32_t index);

const char *path_set_hop_text(const struct path_set *set, uint32_t hop);

/* UINT32_MAX if no path has the address. */
uint32_t path_set_find_hop(const struct path_set *set, const char *address);

/* Hop numbers are below this. */
uint32_t path_set_hop_limit(const struct path_set *set);

/* Fills @hops, which has room for PATH_MAX_HOPS, with text that lives as long as the set. */
size_t path_set_texts(const struct path_set *set, const struct path *path, const char **hops);

/*
 * Returns whether @hops, a new trace towards @end, takes another way than @old. If not, what only @old saw is
 * filled in, for which @hops needs room: a trace that stops at a dead link erases nothing.
 */
bool path_merge(const char *const *old, size_t old_count, const char *end, const char **hops, size_t *count);

#endif
