/*
 * A signal is one way of looking at the tasks' recent history, such as loss over ten turns. It judges whether
 * a set of tasks shows a fault, and what each task says about that. Where the fault lies is not its business.
 */
#ifndef MONITOR_SIGNALS_H
#define MONITOR_SIGNALS_H

#include "peers.h"

/* A vote this low shows a task to be healthy. */
#define SIGNAL_REFUTES (-5.0)

enum family {
    FAMILY_DOWN,
    FAMILY_LOSS,
    FAMILY_DELAY,
    FAMILIES,
};

/* By task: how many open incidents of a family account for it, and whether one may. */
struct explained {
    uint8_t count[FAMILIES];
    bool shadowed[FAMILIES];
};

/* What the signals share. */
struct scene {
    const struct turn_view *view;
    struct cause_map map;
    struct peer_sample peers;
    struct explained *explained;
};

struct finding {
    double size;        /* a loss rate or microseconds, above what is normal */
    double test_size;   /* the size that the votes are about */
    double threshold;   /* the least size that would have counted */
    double baseline_us; /* NaN for loss */
    double dispersion;  /* packets lost at a time */
    bool decisive;      /* a healthy task among these would have stood out */
};

enum fault_trend {
    TREND_PRESENT,
    TREND_UNSURE,
    TREND_GONE,
};

struct signal {
    enum family family;
    bool tail_only;
    bool against_peers; /* it would take a long path for a slow one, unless the path is traced */
    uint32_t window;    /* turns */
    void *history;
    struct index_list suspicious; /* this turn's tasks that are worth a look */

    bool (*shows_fault)(const struct signal *signal, struct index_span tasks, struct finding *finding);
    /* The log of the likelihood ratio: positive if the task has the fault, negative if it is healthy. */
    double (*vote)(const struct signal *signal, uint32_t task, const struct finding *finding);
    /* Whether a fault that was found is still there in this turn. @memory is its own, and starts as 0. */
    enum fault_trend (*trend)(const struct signal *signal, struct index_span tasks,
                              const struct finding *finding, double *memory);
};

/*
 * With two domains, a slow ToR slows every task between them, which passes for load: only its own can tell.
 * Without traces the median sets the level, so the same holds wherever it slows half of them.
 */
static inline bool signal_needs_inner_tasks(const struct signal *signal, const struct cause_map *map,
                                            uint32_t cause)
{
    uint32_t domains = map->view->topo->domain_count;
    return signal->family == FAMILY_DELAY && cause_is_tor(map, cause) &&
           (domains == 2 || (domains <= 4 && path_set_count(map->view->paths) == 0));
}

enum {
    LOSS_SIGNALS = 5,
    DELAY_SIGNALS = 5,
};

/* Each fills in its signals, most urgent first. Forgetting drops a task's bad turns. */
struct loss_history *loss_create(const struct scene *scene, struct signal *signals);
void loss_add_turn(struct loss_history *history);
void loss_forget(struct loss_history *history, uint32_t task);
void loss_destroy(struct loss_history *history);

struct delay_history *delay_create(const struct scene *scene, struct signal *signals);
void delay_add_turn(struct delay_history *history);
void delay_forget(struct delay_history *history, uint32_t task);
void delay_destroy(struct delay_history *history);

#endif
