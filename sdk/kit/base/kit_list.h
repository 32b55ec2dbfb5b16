/* An intrusive circular list. A node that is on no list points at itself. */
#ifndef KIT_LIST_H
#define KIT_LIST_H

#include <stdbool.h>
#include <stddef.h>

#include "kit_base.h"

struct kit_list {
    struct kit_list *prev;
    struct kit_list *next;
};

/* The body may remove `node`, and no other. */
// NOLINTBEGIN(bugprone-macro-parentheses): `node` is a declarator
#define KIT_LIST_EACH(node, head)                                                          \
    for (struct kit_list *node = (head)->next, *node##_after = node->next; node != (head); \
         node = node##_after, node##_after = node->next)
// NOLINTEND(bugprone-macro-parentheses)

static inline void kit_list_init(struct kit_list *list)
{
    list->prev = list;
    list->next = list;
}

static inline bool kit_list_empty(const struct kit_list *list)
{
    return list->next == list;
}

static inline void kit_list_append(struct kit_list *list, struct kit_list *node)
{
    node->prev = list->prev;
    node->next = list;
    list->prev->next = node;
    list->prev = node;
}

static inline void kit_list_remove(struct kit_list *node)
{
    node->prev->next = node->next;
    node->next->prev = node->prev;
    kit_list_init(node);
}

#endif
