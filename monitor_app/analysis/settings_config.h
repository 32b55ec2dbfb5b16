/* The analysis's sections of the configuration: probe.detector, probe.thresholds and probe.maintenance. */
#ifndef MONITOR_SETTINGS_CONFIG_H
#define MONITOR_SETTINGS_CONFIG_H

#include "config.h"
#include "settings.h"

/* Fills all of @settings. On success, release it with analysis_free_settings(). */
bool analysis_read_config(const struct config *config, struct analysis_settings *settings,
                          struct mon_error *err);

/* Frees the windows of settings that were read from a file. */
void analysis_free_settings(struct analysis_settings *settings);

#endif
