/* Checks a fabric file, so that a mistake is reported before any program meets it. The network's "nic",
 * "stages" and "traffic" are left to the simulator, since a stage is code that would have to be loaded. */
#ifndef CHECK_FABRIC_H
#define CHECK_FABRIC_H

#include "mock_devices.h"

/* The first error goes to `config`. */
void mock_check_fabric(struct mock_config *config, struct mock_hardware *hardware);

#endif
