/* Two processes with an endpoint each. The test is one; it gives orders to the other, which makes no call
 * of its own in between. */
#ifndef SIDE_H
#define SIDE_H

#include <sys/types.h>

#include "hcomm_nic.h"
#include "test.h"

enum {
    MAX_CHANNELS = 1000,
    NOTIFY_NUM = 16,
    WAIT_S = 60,
    MIB = 1 << 20,
    BUFFERS = 2, /* heap, then HcommNicMemAlloc */
};

enum naming {
    NAMED,
    NAMED_BACKWARDS,
    ANONYMOUS
};

enum order {
    DO_OPEN,         /* bytes of each buffer; gives the port */
    DO_CREATE,       /* count, role, port, naming */
    DO_CONNECT,      /* gives the worst status */
    DO_FILL,         /* buffer, offset, bytes, seed; seed 0 is zeros */
    DO_CHECK,        /* the same; gives 0 if they match */
    DO_AWAIT_DATA,   /* DO_CHECK, repeated until it holds */
    DO_WAIT,         /* channel, index, seconds */
    DO_RECORD,       /* channel, index */
    DO_STREAM,       /* bytes, rounds, whether to read: the heap's first half to or from the other's second */
    DO_WRITE_SECOND, /* 8 bytes of the heap to the other's second buffer, and a fence */
    DO_STALL,        /* stops in the middle of a write to the other's second buffer */
    DO_UNREGISTER,   /* buffer */
    DO_FORK,         /* a child that lives until the test hangs up */
    DO_CLOSE,
    DO_EXPORT,
    DO_IMPORT,
};

struct side {
    EndpointHandle endpoint;
    uint64_t bytes;
    uint8_t *memory[BUFFERS];
    HcommMemHandle handles[BUFFERS];
    uint8_t *remote[BUFFERS];
    ChannelHandle channels[MAX_CHANNELS];
    uint32_t channel_count;
    uint32_t port;
};

extern struct side me;
extern CommProtocol test_protocol;
extern const char *test_address;
extern pid_t peer_pid;
extern uint32_t peer_port;

#define HERE(order, ...) side_do(order, (const uint64_t[4]){__VA_ARGS__})
#define THERE(order, ...) (peer_order(order, (const uint64_t[4]){__VA_ARGS__}), peer_answer())
#define OK(call) assert_int_equal((call), 0)

int64_t side_do(enum order order, const uint64_t *arguments);
void peer_order(enum order order, const uint64_t *arguments);
int64_t peer_answer(void);
int peer_main(void);

void pair_open(uint64_t bytes); /* both endpoints, and the peer's memory imported at each */
void pair_connect(uint64_t bytes, uint32_t channels);
void peer_kill(void);
int pair_close(void **state); /* a teardown; fails if a descriptor or thread is left */

EndpointDesc endpoint_at(const char *address);
HcommChannelDesc channel_to(const char *address, HcommSocketRole role, uint32_t port);
int32_t settled_status(ChannelHandle channel);
size_t count_entries(const char *folder);
bool is_ours_alone(void); /* shm or socket: no mock hardware stands in between */

int run_connecting_tests(void);
int run_failure_tests(void);
int run_device_memory_tests(void);
int run_region_tests(void);
int run_sharing_tests(void);

#endif
