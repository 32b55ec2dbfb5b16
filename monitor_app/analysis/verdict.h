/* SPDX-License-Identifier: Apache-2.0 */
/* The one verdict, which the check, the terminal, the metrics and the page all give. */
#ifndef MONITOR_VERDICT_H
#define MONITOR_VERDICT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum verdict {
    VERDICT_GOOD,
    VERDICT_BAD,
    VERDICT_UNDECIDED,
    VERDICTS,
};

enum {
    VERDICT_LISTED_DOUBTS = 20,
    VERDICT_DOUBT_SIZE = 512,
    VERDICT_LINE_SIZE = 1536,
};

/* What the probes could not have shown. */
struct not_seen {
    bool loss_hidden_by_retries;
    bool fabric;             /* no task leaves its switch */
    uint32_t separate_rails; /* 0 if they are joined */
    uint32_t window_tasks;
    uint32_t unmeasured_tasks;
    uint32_t unprobed_links;
    uint32_t loaded_devices; /* whose queues hide a small delay */
    double least_loss;       /* that would have shown on every probed link; 0 if unknown */
};

/* All that the verdict rests on. */
struct standing {
    uint32_t faults; /* incidents other than `unmeasured` */
    /* Evidence that is no incident: a fault that waits or is under a window, or a task that nothing explains.
     */
    uint32_t doubt_count;
    char doubts[VERDICT_LISTED_DOUBTS][VERDICT_DOUBT_SIZE];
    uint32_t devices;
    uint32_t measured_devices;
    double min_coverage;
    const char *objection; /* why the caller cannot vouch for the run; NULL if it can */
    uint32_t turns;        /* behind measured_devices; 0 for the last alone */
    struct not_seen not_seen;
};

/* Counts a doubt, and describes it unless enough are listed. */
void standing_add_doubt(struct standing *standing, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

enum verdict verdict_of(const struct standing *standing);
/* "good", "bad" or "undecided". */
const char *verdict_name(enum verdict verdict);
/* "GOOD: no bad link; 32 of 32 devices measured; not seen: loss under 0.2%" */
void verdict_line(const struct standing *standing, char line[VERDICT_LINE_SIZE]);

#endif
