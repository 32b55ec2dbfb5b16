/* Any bytes are a fabric within its limits, or are refused with a message. */
#include "check_fabric.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct mock_hardware hardware;
    struct mock_config config;

    if (mock_config_parse(&config, "fuzz", data, size))
        mock_check_fabric(&config, &hardware);
    mock_config_free(&config);
    if (mock_config_error(&config) != NULL)
        return 0;
    for (uint32_t i = 0; i < hardware.device_count; i++) {
        const struct mock_device *device = &hardware.devices[i];
        if (device->name[0] == '\0' || device->address_count > MOCK_MAX_ADDRESSES ||
            device->max_sge > MOCK_MAX_SGE || __builtin_popcount(device->mtu_bytes) != 1)
            abort();
    }
    for (uint32_t i = 0; i < hardware.fault_count; i++)
        if (hardware.faults[i].device >= (int32_t)hardware.device_count ||
            hardware.faults[i].status >= MOCK_STATUS_COUNT)
            abort();
    return 0;
}
