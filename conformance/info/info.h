/* hcomm-info: a child process examines each file, and fills a report that holds no pointers. */
#ifndef INFO_H
#define INFO_H

#include <stdatomic.h>

#include "fw_discover.h"
#include "fw_plugin.h"

enum {
    INFO_MAX_DEVICES = 256,
    INFO_MAX_OPTIONS = 64,
    INFO_MAX_WARNINGS = 8,
};

enum info_status {
    INFO_GOOD,
    INFO_REFUSED,
    INFO_CANNOT_RUN
};

struct info_device {
    int32_t protocol;
    HcommNicDeviceInfo device;
};

struct info_option {
    char name[96];
    char default_value[128];
    char value[256]; /* from the environment */
    char help[320];
    bool is_integer;
    int64_t min, max;
};

struct info_findings {
    char step[64]; /* what the child was doing, should it not come back */
    bool finished;
    atomic_bool trying_channel; /* the findings stand, should the child not come back from this */
    bool accepted;
    struct fw_reason reason;
    char name[128];
    uint32_t protocol_count;
    int32_t protocols[HCOMM_NIC_PLUGIN_MAX_PROTOCOLS];
    bool has_caps, has_diag;
    bool has_endpoint_table, has_channel_table; /* one was made, and is valid */
    char description[256];
    char version[64];
    uint64_t flags, channel_slots;
    uint32_t reduce_types, reduce_ops, max_notify_num;
    uint32_t device_count, option_count, warning_count;
    struct info_device devices[INFO_MAX_DEVICES];
    struct info_option options[INFO_MAX_OPTIONS];
    struct fw_reason warnings[INFO_MAX_WARNINGS];
};

struct info_report {
    char *path; /* NULL for the built-in */
    const char *origin;
    struct info_findings found;
};

/* `thorough` also creates an endpoint and a channel, to check their tables. False if no child could be run.
 */
bool info_examine(struct info_report *report, bool thorough);

/* Reports are in load order. `findings` is NULL where one file was examined, and nothing searched. */
void info_print_text(const struct info_report *reports, size_t count, const struct fw_finding *findings);
void info_print_json(const struct info_report *reports, size_t count, const struct fw_finding *findings);

#endif
