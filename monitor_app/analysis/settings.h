/* The settings that decide what the analysis concludes. run.json holds them, so that a replay agrees. */
#ifndef MONITOR_ANALYSIS_SETTINGS_H
#define MONITOR_ANALYSIS_SETTINGS_H

#include "topology.h"

enum detector_kind {
    DETECTOR_ROBUST,
    DETECTOR_RFC,
};

enum {
    ANALYSIS_MAX_WINDOWS = 4096
};

/* Tasks that touch the target are left out of detection from start_s until end_s, in Unix seconds. */
struct maintenance_window {
    double start_s;
    double end_s;
    char target[TOPO_HOST_SIZE]; /* a host, device, ToR or hop address, or a switch name; "" is everything */
};

struct thresholds {
    double pass_rate;     /* rfc: a link below this is bad; (0, 1], default 0.99 */
    double loss;          /* robust: the least loss rate worth an incident; (0, 1), default 0.001 */
    double delay_ratio;   /* robust: the least added delay, over the healthy round trip; > 0, default 0.25 */
    double delay_us;      /* robust: and in microseconds; >= 0, default 1 */
    uint32_t clear_turns; /* robust: healthy turns before an incident clears; >= 1, default 20 */
};

struct analysis_settings {
    enum detector_kind detector;
    struct thresholds thresholds;
    const struct maintenance_window *windows; /* copied by whoever keeps the settings */
    uint32_t window_count;
    /* These change only the verdict. */
    double min_coverage; /* the share of devices that must be measured; default 1 */
    bool loss_hidden_by_retries;
    bool l1_only;        /* the plan was told to stay inside domains */
    bool scope_in_doubt; /* the configuration repeats a key of its scope */
};

struct analysis_settings analysis_default_settings(void);

/* Fails for a threshold outside its range, and names it. */
bool analysis_check_settings(const struct analysis_settings *settings, struct mon_error *err);

const char *detector_name(enum detector_kind kind);
bool detector_parse(const char *name, enum detector_kind *kind);

#endif
