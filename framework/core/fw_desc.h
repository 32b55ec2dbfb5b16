/* Channel descriptors of every version, brought to the current one. */
#ifndef FW_DESC_H
#define FW_DESC_H

#include "hcomm_channel.h"

/* Past the fields that every version has, reads only what the header declares. Logs why it returns PARA. */
int32_t fw_desc_normalise(const HcommChannelDesc *given, HcommChannelDesc *desc);

#endif
