#include "check_fabric.h"

#include "fabric.h"
#include "npu_host.h"

void mock_check_fabric(struct mock_config *config, struct mock_hardware *hardware)
{
    mock_hardware_read(config, hardware);
    fabric_check_config(config);
    npu_settings_read(config, &(struct npu_settings){0});
}
