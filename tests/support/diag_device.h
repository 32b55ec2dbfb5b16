/* One device of a plugin, reached as a host reaches it, and the rules that every back end keeps. */
#ifndef DIAG_DEVICE_H
#define DIAG_DEVICE_H

#include "scratch.h"

#include "hcomm_nic_caps.h"
#include "hcomm_nic_diag.h"

enum {
    TEST_COUNT = 20,
    TEST_MAX_FLOWS = 16
};

struct device {
    void *ctx;
    HcommNicEndpointOps *ops;
    HcommNicDiagAddress address;
};

struct outcome {
    HcommNicDiagFlowResult results[TEST_MAX_FLOWS];
    HcommNicDiagSample samples[TEST_MAX_FLOWS * TEST_COUNT];
};

extern const HcommNicDiagOps *diag;
extern const HcommNicCaps *caps;
/* A new folder, which goes at exit. */

void load_plugin(const char *name);
/* Writes a file in the scratch folder in one step, and returns its path, which lasts until the next call. */
const char *put_file(const char *name, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* A loopback address of this process's own, so that runs which overlap share no port. */
HcommNicDiagAddress own_loopback(uint32_t number);

int32_t try_open_device(uint32_t id, const char *name, struct device *device);
/* Also asks for the address. */
struct device open_device(uint32_t id, const char *name);
void close_device(struct device *device);

HcommNicDiagFlow flow_to(const struct device *peer, uint16_t src_port, uint16_t responder_port);
/* TEST_COUNT packets to each flow. The call must succeed. */
struct outcome probe_flows(const struct device *device, const HcommNicDiagFlow *flows, uint32_t count,
                           uint32_t timeout_us);

#define assert_ok(call)                             \
    do {                                            \
        const int32_t result_ = (call);             \
        if (result_ != HCCL_SUCCESS)                \
            print_error("%s\n", diag->lastError()); \
        assert_int_equal(result_, HCCL_SUCCESS);    \
    } while (0)
void assert_says(const char *words);
#define assert_refused(call, result, words) (assert_int_equal(call, result), assert_says(words))

/* The header's rules, on two healthy devices that have no responder yet. */
void check_diag_contract(const struct device *a, const struct device *b, uint16_t src_port,
                         uint16_t responder_port);

#endif
