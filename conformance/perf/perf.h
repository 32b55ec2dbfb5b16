/* hcomm-perf: an initiator measures, and a target follows its orders over a control connection. */
#ifndef PERF_H
#define PERF_H

#include "hcomm_nic.h"

enum perf_exit {
    PERF_GOOD,
    PERF_BAD, /* a transfer failed, or the data was wrong */
    PERF_CANNOT_RUN
};

enum perf_test {
    PERF_WRITE_LAT,
    PERF_WRITE_BW,
    PERF_READ_BW,
    PERF_REDUCE_BW,
    PERF_TEST_COUNT
};

enum {
    PERF_MAX_CHANNELS = 10000,
    PERF_MAX_REGIONS = 60000,
    PERF_WAIT_S = 60,
};
#define PERF_MAX_BYTES (UINT64_C(1) << 40)

/* The initiator sends these to the target, so every member is a uint64_t. */
struct perf_settings {
    uint64_t protocol;
    uint64_t test;
    uint64_t bytes;
    uint64_t shared; /* HcommNicMemAlloc memory */
    uint64_t touch;  /* write_lat reads and checks each message */
    uint64_t channels;
    uint64_t regions;
    uint64_t duration_ms;
};

struct perf_session {
    struct perf_settings settings;
    bool is_initiator;
    int control_fd;
    CommAddr address;

    EndpointHandle endpoint;
    ChannelHandle *channels;
    uint8_t *memory; /* `out`, `in`, then a line for each extra region */
    uint8_t *out, *in;
    uint8_t *remote_out, *remote_in;
};

struct perf_result {
    double latency_us; /* median: half a round trip, or the time for one operation of a stream */
    double latency_p99_us;
    double ops_per_s;
    uint64_t operations;
};

/* Each file below uses only those above it, and perf_main.c uses them all. */

/* perf_process.c. Starting the target gives each side its end of the control connection. */
int perf_start_target(bool *is_target);
enum perf_exit perf_collect_target(void);
/* Prints the message and ends the process. The other side then sees its control connection close. */
_Noreturn void perf_fail(enum perf_exit status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
_Noreturn void perf_peer_stopped(void);

/* perf_control.c. Each call has a deadline, and fails the process. */
int perf_control_accept(const CommAddr *address, uint16_t port);
int perf_control_connect(const char *host, uint16_t port);
CommAddr perf_control_address(int fd);
uint16_t perf_free_port(const CommAddr *address);
void perf_send(int fd, const void *data, size_t bytes);
void perf_receive(int fd, void *data, size_t bytes);
void perf_send_number(int fd, uint64_t number);
uint64_t perf_receive_number(int fd);

/* perf_session.c */
void perf_session_open(struct perf_session *session);
void perf_session_close(struct perf_session *session);

/* perf_tests.c */
struct perf_result perf_lead(struct perf_session *session);
void perf_follow(struct perf_session *session);

#endif
