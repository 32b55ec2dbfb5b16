/* CANN's libraries, loaded when the first responder starts. */
#ifndef HCCN_CANN_H
#define HCCN_CANN_H

#include "rping_api.h"

struct hccn_cann {
    __typeof__(aclrtSetDevice) *set_device;
    __typeof__(HccnRpingInit) *init;
    __typeof__(HccnRpingDeinit) *deinit;
    __typeof__(HccnRpingAddTarget) *add;
    __typeof__(HccnRpingRemoveTarget) *remove;
    __typeof__(HccnRpingBatchPingStart) *start;
    __typeof__(HccnRpingBatchPingStop) *stop;
    __typeof__(HccnRpingGetResult) *result;
    /* Not every version has these. */
    __typeof__(rtGetDeviceIndexByPhyId) *logical_id;
    __typeof__(HccnRpingAddTargetWithCfg) *add_with_config;
    __typeof__(HccnRpingGetPayload) *payload;
};

/* A failure is tried again at the next call. Loaded libraries stay: they have threads of their own. */
int32_t hccn_cann_load(const struct hccn_cann **cann);

#endif
