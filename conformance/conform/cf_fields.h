/* The descriptor fields that --set changes. */
#ifndef CF_FIELDS_H
#define CF_FIELDS_H

#include <hcomm_nic_plugin.h>

#include "cf_text.h"

enum {
    CF_MAX_SETTINGS = 32,
    CF_MIN_NOTIFY_NUM = 4
};

struct cf_settings {
    uint32_t count;
    struct cf_setting {
        uint32_t field, index, value;
    } items[CF_MAX_SETTINGS];
};

/* Adds "FIELD=VALUE", or says why not. */
bool cf_settings_add(struct cf_settings *settings, const char *assignment, struct cf_text *error);
bool cf_settings_are_valid(const struct cf_settings *settings);

/* The value given for the field with this name, or `otherwise`. */
uint32_t cf_settings_get(const struct cf_settings *settings, const char *name, uint32_t otherwise);

void cf_settings_fill_endpoint(const struct cf_settings *settings, EndpointDesc *desc);

/* Also normalises the descriptor as HCOMM does, which leaves most unset attributes at 0xFF. */
void cf_settings_fill_channel(const struct cf_settings *settings, HcommChannelDesc *desc);

#endif
