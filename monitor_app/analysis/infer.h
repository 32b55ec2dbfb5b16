/* SPDX-License-Identifier: Apache-2.0 */
/* Picks the few parts that best explain all tasks. It knows parts and numbers, and no symptom. */
#ifndef MONITOR_INFER_H
#define MONITOR_INFER_H

#include "parts.h"
#include "tuning.h"

/* A task of a picked part, given the other picks. */
struct witness {
    uint32_t task;
    float chance;   /* that the fault strikes it, before its samples are seen */
    int8_t beneath; /* the size of a smaller fault that it has too, or -1 */
    bool direct;    /* it is known to cross the part */
    bool struck;    /* its samples show this fault, and no other accounts for them */
};

struct pick {
    uint32_t part;
    uint32_t size; /* below FAULT_SIZES */
    float reach;   /* the share of the part's flows that it strikes */
    float merit;   /* what it adds to the score, less its cost */
};

struct question {
    const struct parts *parts;
    const struct index_list *stirring; /* the tasks that may show something */
    /* The log of how much likelier a task's samples are with each size of fault than with none. */
    bool (*weigh)(const void *context, uint32_t task, float weights[FAULT_SIZES]);
    const void *context;
    enum part_kind first_partial; /* no earlier kind has faults that strike only some flows */
    float stray_weight;           /* this much of a task's evidence is no reason to try its parts */
};

/* Start it as {0}. */
struct inference {
    struct pick picks[MOST_FAULTS]; /* the widest first */
    uint32_t pick_count;
    struct witness *witnesses;
    uint32_t witness_count;
    struct index_list shared; /* its other tasks, which an equal or larger fault strikes */

    struct question question;
    struct belief *beliefs; /* by task */
    struct outlook *outlooks;
    uint32_t belief_capacity;
    uint32_t outlook_capacity;
    uint32_t witness_capacity;
    uint32_t round;
    struct pick *candidates;
    uint32_t candidate_count;
    uint32_t candidate_capacity;
    struct share_list tasks;
};

static inline bool pick_is_whole(const struct pick *pick)
{
    return pick->reach > HALF_REACH;
}

void infer(struct inference *inference, const struct question *question);
/* Lists a pick's witnesses, and the tasks that it shares. */
void infer_witnesses(struct inference *inference, const struct pick *pick);
/* Appends the parts that could replace a pick. Returns whether more samples could tell any from it. */
bool infer_rivals(struct inference *inference, const struct pick *pick, struct index_list *rivals);
void inference_free(struct inference *inference);

#endif
