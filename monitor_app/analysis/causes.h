/* Everything that could be at fault, and the planned tasks that each would affect. */
#ifndef MONITOR_CAUSES_H
#define MONITOR_CAUSES_H

#include "fabric_graph.h"
#include "turn_view.h"

enum cause_kind {
    CAUSE_ACCESS,    /* by device */
    CAUSE_HOP,       /* one direction of a fabric link, by hop */
    CAUSE_CABLE,     /* both directions, by the lower hop */
    CAUSE_HOST,      /* every task of a host */
    CAUSE_SENDER,    /* those that a host starts */
    CAUSE_RESPONDER, /* those that it answers */
    CAUSE_SWITCH,    /* by the graph's switch number */
    CAUSE_UPLINKS,   /* all that leaves or enters a domain */
    CAUSE_UNSEEN,    /* a link whose far end gave no answer to a trace */
    CAUSE_KINDS,
};

/* Names a cause in a way that outlasts a rebuild of the map. */
struct cause_name {
    enum cause_kind kind;
    uint64_t anchor;
};

/* Tasks of one class have paths of one length, so their round trips can be compared. */
enum {
    CLASS_INNER,
    CLASS_UNTRACED,
    CLASS_FIRST_TRACED,
    TASK_CLASSES = 16,
};

struct task_route {
    uint8_t class;
    bool partly_traced; /* some of its links, out or back, are not known */
};

struct unseen_link {
    uint64_t anchor;
    uint32_t from_hop;
    uint32_t tail; /* a switch, or TOPO_NONE */
};

struct index_span {
    const uint32_t *items;
    uint32_t count;
};

/* Causes are numbered by kind, then by their own index. Start it as {0}. */
struct cause_map {
    const struct turn_view *view;
    struct fabric_graph graph;
    uint32_t first[CAUSE_KINDS];
    uint32_t count;
    struct task_route *routes;
    struct index_list partly_traced;
    uint32_t *task_first;
    struct index_list task_causes;
    uint32_t *cause_first;
    uint32_t *cause_tasks;
    uint32_t *switch_hop; /* by switch: a link that arrives at it */
    struct unseen_link *unseen;
    uint32_t unseen_capacity;
    struct index_map unseen_by_anchor;
};

void cause_map_build(struct cause_map *map, const struct turn_view *view);
void cause_map_free(struct cause_map *map);

static inline struct index_span cause_tasks(const struct cause_map *map, uint32_t cause)
{
    return (struct index_span){map->cause_tasks + map->cause_first[cause],
                               map->cause_first[cause + 1] - map->cause_first[cause]};
}

static inline struct index_span task_causes(const struct cause_map *map, uint32_t task)
{
    return (struct index_span){map->task_causes.items + map->task_first[task],
                               map->task_first[task + 1] - map->task_first[task]};
}

enum cause_kind cause_kind(const struct cause_map *map, uint32_t cause);
uint32_t cause_index(const struct cause_map *map, uint32_t cause);
bool cause_is_link(const struct cause_map *map, uint32_t cause);
bool cause_is_tor(const struct cause_map *map, uint32_t cause);

/* Whether it lies above the ToRs, where a task's untraced links may meet it. */
bool cause_is_in_fabric(const struct cause_map *map, uint32_t cause);

/* The cause that stands for the whole piece of equipment: the cable, the host or the switch. */
uint32_t cause_site(const struct cause_map *map, uint32_t cause);

/* Whether two links whose cables are unknown could be the two directions of one. Either may be TOPO_NONE. */
bool cause_may_reverse(const struct cause_map *map, uint32_t a, uint32_t b);

struct cause_name cause_name_of(const struct cause_map *map, uint32_t cause);
uint64_t cause_key(const struct cause_map *map, uint32_t cause);

/* TOPO_NONE if it has gone. */
uint32_t cause_find(const struct cause_map *map, struct cause_name name);

/* Appends the tasks that are not known to cross the cause, but may. */
void cause_shadow(const struct cause_map *map, uint32_t cause, struct index_list *tasks);

#endif
