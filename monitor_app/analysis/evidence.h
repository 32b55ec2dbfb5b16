/* SPDX-License-Identifier: Apache-2.0 */
/* What each task's samples say, for loss and for delay. A test is one way of looking at a symptom. */
#ifndef MONITOR_EVIDENCE_H
#define MONITOR_EVIDENCE_H

#include "infer.h"
#include "turn_view.h"

enum {
    SYMPTOM_LOSS,
    SYMPTOM_DELAY,
    SYMPTOM_COUNT,
    SYMPTOM_TESTS = 3,
};

enum loss_test {
    TEST_SUDDEN,
    TEST_STEADY,
    TEST_SLIGHT
};
enum delay_test {
    TEST_STEP,
    TEST_OFFSET,
    TEST_TAIL
};

enum certainty {
    CERTAINTY_NONE,
    CERTAINTY_DOUBT, /* enough to keep the verdict from GOOD */
    CERTAINTY_SURE,  /* it has lasted, and is large enough */
};

/* What a pick's witnesses show. */
struct finding {
    enum certainty certainty;
    uint32_t test;
    double size; /* a loss rate, or microseconds */
    double threshold_us;
    double baseline_us;
    bool dead;
    bool loaded; /* counters rose at its tasks' ends */
    bool wide;   /* set by the caller: it is more than a link */
};

/* The tasks that open incidents of one symptom account for. */
struct cover {
    uint8_t *counts;
    float *sizes;
};

/* Devices that share a delay, and so have no fault. */
struct crowd {
    struct index_list devices;
    double delay_us;
};

/* One test of one symptom; the context of `weigh`. */
struct hearing {
    void *record;
    uint32_t test;
};

struct symptom {
    void *(*create)(const struct turn_view *view);
    void (*destroy)(void *record);
    /* Takes in the turn, and lists for each test the tasks that may show something. */
    void (*add_turn)(void *record, const struct cover *cover, struct index_list stirring[SYMPTOM_TESTS]);
    bool (*weigh)(const void *hearing, uint32_t task, float weights[FAULT_SIZES]);
    struct finding (*judge)(const struct hearing *hearing, const struct witness *witnesses, uint32_t count,
                            bool whole);
    /* What a task shows on its own. */
    struct finding (*judge_alone)(const void *record, uint32_t task);
    /* Whether this turn's samples of @tasks show the fault still, or that it has gone; DOUBT for neither. */
    enum certainty (*follow)(const void *record, const struct finding *finding,
                             const struct index_list *tasks, double *memory);
    void (*forget)(void *record, uint32_t task);
};

extern const struct symptom loss_symptom;
extern const struct symptom delay_symptom;

/* Whether nearly all of @tasks lost every probe in each of the last DEAD_TURNS. */
bool loss_is_total(const void *context, const struct index_list *tasks);
/* The least rate that would have shown on @task_count tasks like @task; 1 with no probes. */
double loss_least_shown(const void *context, uint32_t task, uint32_t task_count);
const struct crowd *delay_crowd(const void *record, enum delay_test test);

#endif
