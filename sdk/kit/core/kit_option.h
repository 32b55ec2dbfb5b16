/* Settings, read from the environment by the rows that `caps` publishes. */
#ifndef KIT_OPTION_H
#define KIT_OPTION_H

#include "hcomm_nic_caps.h"

#define KIT_OPTION_INT(name, default_text, min, max, help)          \
    {                                                               \
        name, default_text, help, min, max, HCOMM_NIC_OPTION_INT, 0 \
    }
#define KIT_OPTION_TEXT(name, default_text, help)                \
    {                                                            \
        name, default_text, help, 0, 0, HCOMM_NIC_OPTION_TEXT, 0 \
    }

/* The value in force. Never NULL. */
const char *kit_option_text(const HcommNicOptionInfo *option);

/* Returns PARA, having logged why, for text that is not an integer in the row's range. */
int32_t kit_option_int(const HcommNicOptionInfo *option, int64_t *value);

/* Warns of each variable that starts with `prefix` and is not in the table, suggesting the nearest. */
void kit_options_check(const char *prefix, const HcommNicOptionInfo *options, uint32_t count);

#endif
