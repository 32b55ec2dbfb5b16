/* Finds the fewest causes that account for what a signal shows and no open incident explains. */
#ifndef MONITOR_LOCALISE_H
#define MONITOR_LOCALISE_H

#include "signals.h"

struct placement {
    uint32_t cause;
    struct finding finding;
    uint32_t supporters;
    struct index_list rivals; /* causes that would explain it as well */
    bool premature;           /* more turns may tell it from a rival */
};

/* Start it as {0}. The results last until the next call. */
struct localiser {
    struct placement *verdicts;
    uint32_t verdict_count;
    /* Faulty tasks that no cause explains, and whose untraced links may. */
    struct index_list unplaced;
    struct finding unplaced_finding;

    const struct scene *scene;
    const struct signal *signal;
    uint32_t verdict_capacity;
    struct task_marks *marks;
    uint32_t mark_capacity;
    float *sums; /* by cause; zero between uses */
    uint32_t sum_capacity;
    struct index_list summed;
    struct index_list usable;
    struct index_list marked;
    struct candidate *heap;
    uint32_t heap_count;
    uint32_t heap_capacity;
};

void localise(struct localiser *localiser, const struct scene *scene, const struct signal *signal);
void localiser_free(struct localiser *localiser);

#endif
