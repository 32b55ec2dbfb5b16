/* Discovery runs once in a process, so each case runs in a child of its own, with its log captured. */
#ifndef HARNESS_H
#define HARNESS_H

#include "hcomm_nic.h"
#include "mock_plugin.h"
#include "test.h"

#define MOCKS HCOMM_BUILD_DIR "/tests/mock_plugins/"
#define OK(call) assert_int_equal((call), 0)
#define ISOLATED(body) ((struct CMUnitTest){#body, run_isolated, NULL, NULL, &(struct body_of){body}})

struct body_of {
    void (*run)(void);
};

void run_isolated(void **state);

/* Paths are relative to the case's own folder, which holds an empty hcomm_plugin/. */
void copy_file(const char *from, const char *to, size_t most_bytes);
struct mock *install_mock(const char *path, const char *name, int protocol);
struct mock *only_mock(void); /* protocol 2000, named in HCOMM_NIC_PLUGIN_SO */

bool logged(const char *text);
int32_t try_endpoint(int protocol, EndpointHandle *endpoint);

int run_object_tests(void);

#endif
