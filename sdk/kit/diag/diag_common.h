/* What every `diag` back end shares: error text, addresses and the checks of a caller's arguments. */
#ifndef DIAG_COMMON_H
#define DIAG_COMMON_H

#include <netinet/in.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "hcomm_nic_diag.h"
#include "kit_base.h"
#include "kit_thread.h"

enum {
    DIAG_ROCE_PORT = 4791,
    DIAG_DEFAULT_RESPONDER_PORT = 13886,
    DIAG_DEFAULT_MAX_HOPS = 8,
    DIAG_DEFAULT_HOP_TIMEOUT_MS = 1000,
    DIAG_MAX_HOP_TIMEOUT_MS = 10000,
    DIAG_MAX_TIMEOUT_US = 10000000,
    DIAG_MAX_PAYLOAD_BYTES = 1500,
    DIAG_MAX_SERVICE_LEVEL = 7,
};

#define DIAG_NS_PER_US INT64_C(1000)
#define DIAG_NS_PER_MS INT64_C(1000000)
#define DIAG_NS_PER_S INT64_C(1000000000)

/* Sets this thread's error text. */
void diag_set_error(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *diag_last_error(void);
/* As an expression, so that the static analyser sees the result. */
#define DIAG_FAIL(result, ...) (diag_set_error(__VA_ARGS__), (int32_t)(result))
#define DIAG_FAIL_NULL() DIAG_FAIL(HCCL_E_PTR, "a required argument is NULL")

/* For deadlines. */
int64_t diag_now_ns(void);
/* The clock of the kernel's packet timestamps. */
int64_t diag_wall_ns(void);
void diag_sleep_until(int64_t deadline_ns);
/* What is left until a deadline, rounded up for poll(), and at most `most_ms`. */
int diag_ms_until(int64_t deadline_ns, int most_ms);

/* An IP address. Unused bytes are zero, and family 0 is no address. */
struct diag_ip {
    int family;
    uint8_t bytes[16];
};

union diag_sockaddr {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* `text` need not be terminated. */
bool diag_ip_parse(const char *text, size_t length, struct diag_ip *ip);
bool diag_ip_from_address(const HcommNicDiagAddress *address, struct diag_ip *ip);
bool diag_ip_from_comm(const CommAddr *address, struct diag_ip *ip);
bool diag_ip_from_sockaddr(const struct sockaddr *address, struct diag_ip *ip, uint16_t *port);
socklen_t diag_ip_to_sockaddr(const struct diag_ip *ip, uint16_t port, union diag_sockaddr *address);
HcommNicDiagAddress diag_ip_text(const struct diag_ip *ip);
bool diag_ip_is_link_local(const struct diag_ip *ip);
bool diag_ip_equal(const struct diag_ip *a, const struct diag_ip *b);

/* Fills a HOST descriptor; without `ip`, the device id is its address. */
void diag_describe(int32_t protocol, uint32_t device_id, const struct diag_ip *ip, EndpointDesc *desc);

/* Copies a name from the network: cut to fit, with a space for each control character. */
void diag_copy_name(char out[HCOMM_NIC_DIAG_TEXT_SIZE], const void *bytes, size_t length);

void diag_set_counter(HcommNicDiagCounters *counters, HcommNicDiagCounter which, uint64_t value);
/* Accepts only decimal digits whose value fits. */
bool diag_parse_u64(const char *text, size_t length, uint64_t *value);

/* Checks the arguments of `probe`, and on success clears its outputs. */
int32_t diag_begin_probe(const HcommNicDiagLimits *limits, const HcommNicDiagProbeParams *params,
                         const HcommNicDiagFlow *flows, uint32_t flow_count, HcommNicDiagFlowResult *results,
                         HcommNicDiagSample *samples);
/* Counts a flow's samples into its result; a failed flow's samples are cleared instead. */
void diag_tally(HcommNicDiagFlowResult *result, HcommNicDiagSample *samples, uint32_t count);

/* Checks the arguments of `trace`; on success `settled` has the defaults filled in and `path` is empty. */
int32_t diag_begin_trace(const HcommNicDiagLimits *limits, const HcommNicDiagFlow *flow,
                         const HcommNicDiagTraceParams *params, HcommNicDiagTraceParams *settled,
                         HcommNicDiagPath *path);
/* Sets hopCount and reached from `hops`: the path ends at the peer, or else at the last hop that answered. */
void diag_finish_path(HcommNicDiagPath *path, const struct diag_ip *peer);

#endif
