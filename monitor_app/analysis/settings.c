#include "settings.h"

#include <string.h>

struct analysis_settings analysis_default_settings(void)
{
    return (struct analysis_settings){
        .detector = DETECTOR_ROBUST,
        .min_coverage = 1,
        .thresholds =
            {.pass_rate = 0.99, .loss = 0.001, .delay_ratio = 0.25, .delay_us = 1, .clear_turns = 20},
    };
}

bool analysis_check_settings(const struct analysis_settings *settings, struct mon_error *err)
{
    const struct thresholds *limits = &settings->thresholds;
    if (!(limits->pass_rate > 0 && limits->pass_rate <= 1))
        return mon_fail(err, "thresholds.pass_rate is %g; expected above 0 and at most 1", limits->pass_rate);
    if (!(limits->loss > 0 && limits->loss < 1))
        return mon_fail(err, "thresholds.loss is %g; expected a fraction between 0 and 1", limits->loss);
    if (!(limits->delay_ratio > 0))
        return mon_fail(err, "thresholds.delay_ratio is %g; expected above 0", limits->delay_ratio);
    if (!(limits->delay_us >= 0))
        return mon_fail(err, "thresholds.delay_us is %g; expected 0 or more", limits->delay_us);
    if (limits->clear_turns == 0)
        return mon_fail(err, "thresholds.clear_turns is 0; expected 1 or more");
    if (settings->window_count > ANALYSIS_MAX_WINDOWS)
        return mon_fail(err, "maintenance has %u windows; the limit is %d", settings->window_count,
                        ANALYSIS_MAX_WINDOWS);
    for (uint32_t i = 0; i < settings->window_count; i++) {
        if (!(settings->windows[i].start_s < settings->windows[i].end_s))
            return mon_fail(err, "maintenance[%u]: expected its end after its start", i);
    }
    return true;
}

const char *detector_name(enum detector_kind kind)
{
    return kind == DETECTOR_RFC ? "rfc" : "robust";
}

bool detector_parse(const char *name, enum detector_kind *kind)
{
    bool rfc = strcmp(name, "rfc") == 0;
    if (!rfc && strcmp(name, "robust") != 0)
        return false;
    *kind = rfc ? DETECTOR_RFC : DETECTOR_ROBUST;
    return true;
}
