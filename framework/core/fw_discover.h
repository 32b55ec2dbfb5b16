/* Where plugin files are looked for. */
#ifndef FW_DISCOVER_H
#define FW_DISCOVER_H

/* In load order. The last plugin to claim a protocol serves it. */
enum fw_origin {
    FW_ORIGIN_OWN_FOLDER,
    FW_ORIGIN_ASCEND_HOME,
    FW_ORIGIN_NAMED, /* in HCOMM_NIC_PLUGIN_SO */
};

typedef void (*fw_visitor)(const char *path, enum fw_origin origin, void *argument);

/* Visits every candidate, and opens none. */
void fw_discover(fw_visitor visit, void *argument);

#endif
