/* Loads the sim plugin on a fabric file of the test's own. */
#ifndef SIM_FIXTURE_H
#define SIM_FIXTURE_H

#include "hcomm_nic_caps.h"
#include "hcomm_nic_diag.h"
#include "test.h"

struct fixture_endpoint {
    EndpointDesc desc;
    void *ctx;
    HcommNicEndpointOps *ops;
};

extern const HcommNicDiagOps *diag;
extern const HcommNicCaps *caps;
extern HcommNicPluginCreateEndpointFunc fixture_create_endpoint;
extern HcommNicPluginCreateChannelFunc fixture_create_channel;
extern char fixture_file[];
extern char fixture_logged[]; /* the plugin's errors and warnings since the file was written */
extern uint16_t fixture_port; /* no other run of the tests has it */

int fixture_setup(void **state);
/* Replaces the file. `network` holds the members of that object, with ' for ". */
void fixture_write(const char *network);
int32_t fixture_try_open(const char *device, struct fixture_endpoint *endpoint);
struct fixture_endpoint fixture_open(const char *device);
void fixture_close(struct fixture_endpoint endpoint);

#endif
