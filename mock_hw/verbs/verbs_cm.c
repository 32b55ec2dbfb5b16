/* SPDX-License-Identifier: Apache-2.0 */
#include "verbs_cm.h"
#include "verbs_mock.h"

#include <stdlib.h>

void hcomm_mock_cm_watch(int fd, void (*serve)(void))
{
    ENGINE_LOCKED();
    engine_watch(fd, serve);
}

int hcomm_mock_cm_fault(const char *call)
{
    ENGINE_LOCKED();
    return engine_call_fault(call);
}

int hcomm_mock_cm_refuse(int error, const char *call, const char *reason)
{
    ENGINE_LOCKED();
    return engine_refuse(error, call, "%s", reason);
}

int hcomm_mock_cm_decline(int error, const char *call, const char *reason)
{
    ENGINE_LOCKED();
    return engine_decline(error, call, "%s", reason);
}

int hcomm_mock_cm_absent(const char *call, const char *feature)
{
    ENGINE_LOCKED();
    return engine_absent(call, feature);
}

size_t hcomm_mock_cm_addresses(struct mock_address **addresses)
{
    ENGINE_LOCKED();
    const struct engine_device *device;
    size_t count = 0;

    *addresses = engine_load(MOCK_VERBS) == 0
                     ? calloc((size_t)MOCK_MAX_DEVICES * MOCK_MAX_ADDRESSES, sizeof(**addresses))
                     : NULL;
    for (uint32_t i = 0; *addresses != NULL && (device = engine_device_at(i)) != NULL; i++) {
        for (uint32_t j = 0; device->config->kind == MOCK_VERBS && j < device->config->address_count; j++) {
            memcpy((*addresses)[count].bytes, device->config->addresses[j], sizeof((*addresses)->bytes));
            (*addresses)[count++].device = i;
        }
    }
    return count;
}
