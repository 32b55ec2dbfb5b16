/* The mock libascendcl.so: which device a thread has chosen, and how ids translate. */
#include "npu_host.h"
#include "rping_api.h"

enum {
    INVALID_DEVICE = 107001,
};

static _Thread_local int32_t chosen = -1;

int32_t npu_runtime_device(void)
{
    return chosen;
}

/* Turns `id` into a logical id that the host has. */
static bool look_up(uint32_t *id, bool physical)
{
    struct npu_host host;
    if (!npu_host_open(&host))
        return false;
    if (physical)
        *id -= host.settings.first_physical_id;
    const bool found = npu_device(&host, *id) != FABRIC_NONE;
    npu_host_close(&host);
    return found;
}

NPU_EXPORT int aclrtSetDevice(int32_t logical_id)
{
    uint32_t id = (uint32_t)logical_id;
    if (logical_id < 0 || (logical_id != chosen && !look_up(&id, false)))
        return INVALID_DEVICE;
    chosen = logical_id;
    return 0;
}

NPU_EXPORT int rtGetDeviceIndexByPhyId(uint32_t physical_id, uint32_t *logical_id)
{
    if (logical_id == NULL || !look_up(&physical_id, true))
        return INVALID_DEVICE;
    *logical_id = physical_id;
    return 0;
}
