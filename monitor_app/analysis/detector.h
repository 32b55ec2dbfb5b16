/* A detector looks at each turn, and raises and clears its own incidents in the log. */
#ifndef MONITOR_DETECTOR_H
#define MONITOR_DETECTOR_H

#include "incident_log.h"
#include "turn_view.h"

struct detector {
    void *(*create)(const struct turn_view *view);
    void (*add_turn)(void *state, const struct turn_view *view, struct incident_log *log);
    void (*destroy)(void *state);
};

extern const struct detector detect_rfc;
extern const struct detector detect_robust;

/* Runs beside either of the others. */
extern const struct detector detect_unmeasured;

#endif
