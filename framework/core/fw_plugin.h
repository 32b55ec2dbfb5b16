/* One plugin file: opening it and checking what it exports. */
#ifndef FW_PLUGIN_H
#define FW_PLUGIN_H

#include "fw_validate.h"
#include "hcomm_nic_caps.h"

struct fw_finding;

struct fw_plugin {
    struct fw_plugin *next;
    const struct fw_finding *found; /* set by the registry, for a file */
    void *library;                  /* this and the path are NULL for the built-in */
    char *path;
    const char *name;
    const HcommNicPluginInfo *info;
    HcommNicPluginCreateEndpointFunc create_endpoint;
    HcommNicPluginCreateChannelFunc create_channel;
    HcommNicPluginGetExtensionFunc get_extension; /* may be NULL */
    bool may_pin;                                 /* set once it is in the registry */
};

/* What is looked at before dlopen. `path` is for the message. */
bool fw_plugin_check_elf(int fd, const char *path, struct fw_reason *reason);

/* Runs the file's code. A refused file is closed again. */
bool fw_plugin_open(const char *path, struct fw_plugin *plugin, struct fw_reason *reason);
void fw_plugin_close(struct fw_plugin *plugin);
struct fw_plugin fw_plugin_built_in(void);

/*
 * What the caller is told of a destroy that gave `result`. As upstream, a plugin's failure is only logged.
 * The built-in's means that a peer may still write to the caller's memory.
 */
int32_t fw_plugin_destroyed(const struct fw_plugin *plugin, const char *object, int32_t result);

const void *fw_plugin_extension(const struct fw_plugin *plugin, const char *name, uint32_t version);

/* False, with `caps` all zero, unless the plugin has a well-formed one. */
bool fw_plugin_caps(const struct fw_plugin *plugin, HcommNicCaps *caps);

#endif
