/* Two connected ends in one process, driven through the public API, with the log captured. */
#ifndef RDMA_FIXTURE_H
#define RDMA_FIXTURE_H

#include <hcomm_nic.h>

#include "test.h"

enum {
    REGION_BYTES = 1 << 20,
    NOTIFY_NUM = 4,
    WAIT_S = 60,
};

struct end {
    CommAddr address;
    HcommChannelDesc desc; /* a case may change its attributes before connecting */
    EndpointHandle endpoint;
    HcommMemHandle handle;
    ChannelHandle channel;
    uint8_t *memory;
};

/* `b` is the server. Each end's remote addresses are the other's `memory`. */
struct pair {
    CommProtocol protocol;
    struct end a;
    struct end b;
    uint64_t random;
};

/* Set before the cases run. */
extern CommProtocol fixture_protocol;
extern const char *fixture_addresses[2];

/* Leaves the enclosing function with the code of a call that fails. */
#define TRY(call)                      \
    do {                               \
        const int32_t failed = (call); \
        if (failed != 0)               \
            return failed;             \
    } while (0)

int fixture_setup(void **state);
int fixture_teardown(void **state);
#define PAIR_TEST(name) cmocka_unit_test_setup_teardown(name, fixture_setup, fixture_teardown)

/* Sets the plugin's option, such as "STAGE_KIB", until the case ends. Call it while no endpoint exists. */
void set_option(const char *name, const char *value);
void set_address(struct end *end, const char *text);

/* Each makes what is missing, so that it can be called again after a failure. */
int32_t open_end(struct pair *pair, struct end *end);
int32_t create_channel(struct pair *pair, struct end *end);
int32_t connect_pair(struct pair *pair);

void disconnect_pair(struct pair *pair);
void close_pair(struct pair *pair);

void fill(struct pair *pair, uint8_t *bytes, size_t count);

/* One of each kind of transfer from a to b. Wrong data fails the case; a failed call is returned. */
int32_t exercise(struct pair *pair, size_t bytes);

/* Writes `bytes` at a time with a notify, and checks the data as soon as each notify is seen. */
void check_notifies_follow_data(struct pair *pair, size_t bytes, int rounds);

/* Reads and writes without a pause, until a call fails. */
int32_t transfer_until_failure(struct pair *pair);

/* Everything that went to stderr since the case began or the log was cleared. */
bool log_has(const char *text);
void log_clear(void);
#define assert_logged(text) check_logged(text, __FILE__, __LINE__)
void check_logged(const char *text, const char *file, int line);

size_t count_descriptors(void);

#endif
