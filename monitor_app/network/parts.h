/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What can be blamed, and the chance that each task crosses it. A part is a list of stretches, and a stretch
 * lists its tasks once for all the parts that hold it.
 */
#ifndef MONITOR_PARTS_H
#define MONITOR_PARTS_H

#include "graph.h"

enum part_kind {
    PART_ACCESS, /* of a device */
    PART_LINK,
    PART_CABLE,  /* two links, or one and whatever returns untraced */
    PART_UNSEEN, /* a link of a leaf at which traces fall silent */
    PART_FIRST_WIDE,
    PART_SENDER = PART_FIRST_WIDE, /* the tasks that a host starts, as when its agent is starved */
    PART_RESPONDER,
    PART_HOST,
    PART_LEAF,
    PART_BUNDLE, /* all the uplinks of a leaf */
    PART_POD,    /* all the links that lead out of a pod */
    PART_SWITCH,
    PART_FABRIC,
    PART_CLUSTER,
    PART_KINDS,
};

struct part {
    enum part_kind kind;
    uint32_t index; /* of the device, link, domain, host or switch */
    uint32_t other; /* a cable's second link, or NET_UNKNOWN; 1 for an unseen link going down */
    uint32_t first_holding;
};

/* A stretch of a part, or a task of one: with the chance that the part is crossed. */
struct share {
    uint32_t index;
    float chance;
};

struct share_list {
    struct share *items;
    uint32_t count;
    uint32_t capacity;
};

enum {
    CLASS_INNER,
    CLASS_UNTRACED, /* the others go by the number of links */
    TASK_CLASSES = 10,
};

struct parts {
    const struct network *net;
    struct part *items; /* and one more, which ends the last one's holdings */
    uint32_t count;
    uint32_t capacity;
    uint32_t kind_counts[PART_KINDS];
    struct share_list holdings;
    uint32_t stretch_count;
    uint32_t *first_task; /* by stretch, and one more */
    uint32_t *tasks;
    uint32_t task_count;
    uint8_t *classes; /* by task: those of one class have paths of one length */
    uint32_t *places; /* by task: its place among all that parts_list_tasks() has listed; then their count */
};

/* A flow from a device to itself stands for a task that is left out. */
void parts_build(struct parts *parts, const struct network *net, const struct flow *flows, uint32_t count);
void parts_free(struct parts *parts);
/* Replaces @tasks by those of a part, each once. */
void parts_list_tasks(const struct parts *parts, uint32_t part, struct share_list *tasks);
/* Appends the fabric links of a part. */
void parts_list_links(const struct network *net, struct part part, struct index_list *links);

/* The tasks whose traces name a link are tasks[first_task[link]] and on. */
static inline uint32_t parts_crossings(const struct parts *parts, uint32_t link)
{
    return parts->first_task[link + 1] - parts->first_task[link];
}

#endif
