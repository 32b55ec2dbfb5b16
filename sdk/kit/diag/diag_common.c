#include "diag_common.h"

#include <arpa/inet.h>
#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

static _Thread_local char error_text[512];

void diag_set_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error_text, sizeof error_text, format, arguments);
    va_end(arguments);
    for (char *c = error_text; *c != '\0'; c++) {
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = ' ';
    }
}

const char *diag_last_error(void)
{
    return error_text;
}

const char *diag_errno_text(int error)
{
    static _Thread_local char text[64];
    return strerror_r(error, text, sizeof text);
}

static int64_t read_clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * DIAG_NS_PER_S + now.tv_nsec;
}

int64_t diag_now_ns(void)
{
    return read_clock_ns(CLOCK_MONOTONIC);
}

int64_t diag_wall_ns(void)
{
    return read_clock_ns(CLOCK_REALTIME);
}

void diag_sleep_until(int64_t deadline_ns)
{
    const struct timespec until = {deadline_ns / DIAG_NS_PER_S, deadline_ns % DIAG_NS_PER_S};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR) {
    }
}

int diag_ms_until(int64_t deadline_ns, int most_ms)
{
    const int64_t left_ms = (deadline_ns - diag_now_ns() + DIAG_NS_PER_MS - 1) / DIAG_NS_PER_MS;
    return left_ms <= 0 ? 0 : left_ms < most_ms ? (int)left_ms : most_ms;
}

int diag_start_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

bool diag_ip_parse(const char *text, size_t length, struct diag_ip *ip)
{
    char copy[HCOMM_NIC_DIAG_ADDRESS_SIZE];
    *ip = (struct diag_ip){0};
    if (length >= sizeof copy || memchr(text, '\0', length) != NULL)
        return false;
    memcpy(copy, text, length);
    copy[length] = '\0';
    const int family = strchr(copy, ':') != NULL ? AF_INET6 : AF_INET;
    if (inet_pton(family, copy, ip->bytes) != 1)
        return false;
    ip->family = family;
    return true;
}

bool diag_ip_from_address(const HcommNicDiagAddress *address, struct diag_ip *ip)
{
    return diag_ip_parse(address->text, strnlen(address->text, sizeof address->text), ip);
}

bool diag_ip_from_comm(const CommAddr *address, struct diag_ip *ip)
{
    *ip = (struct diag_ip){0};
    if (address->type == COMM_ADDR_TYPE_IP_V4) {
        ip->family = AF_INET;
        memcpy(ip->bytes, &address->addr, 4);
    } else if (address->type == COMM_ADDR_TYPE_IP_V6) {
        ip->family = AF_INET6;
        memcpy(ip->bytes, &address->addr6, 16);
    }
    return ip->family != 0;
}

bool diag_ip_from_sockaddr(const struct sockaddr *address, struct diag_ip *ip, uint16_t *port)
{
    union diag_sockaddr copy;
    uint16_t found = 0;
    *ip = (struct diag_ip){0};
    if (address != NULL && address->sa_family == AF_INET) {
        memcpy(&copy.v4, address, sizeof copy.v4);
        ip->family = AF_INET;
        memcpy(ip->bytes, &copy.v4.sin_addr, 4);
        found = ntohs(copy.v4.sin_port);
    } else if (address != NULL && address->sa_family == AF_INET6) {
        memcpy(&copy.v6, address, sizeof copy.v6);
        ip->family = AF_INET6;
        memcpy(ip->bytes, &copy.v6.sin6_addr, 16);
        found = ntohs(copy.v6.sin6_port);
    }
    if (port != NULL)
        *port = found;
    return ip->family != 0;
}

socklen_t diag_ip_to_sockaddr(const struct diag_ip *ip, uint16_t port, union diag_sockaddr *address)
{
    memset(address, 0, sizeof *address);
    if (ip->family == AF_INET) {
        address->v4.sin_family = AF_INET;
        address->v4.sin_port = htons(port);
        memcpy(&address->v4.sin_addr, ip->bytes, 4);
        return sizeof address->v4;
    }
    address->v6.sin6_family = AF_INET6;
    address->v6.sin6_port = htons(port);
    memcpy(&address->v6.sin6_addr, ip->bytes, 16);
    return sizeof address->v6;
}

HcommNicDiagAddress diag_ip_text(const struct diag_ip *ip)
{
    HcommNicDiagAddress address = {""};
    if (ip->family != 0)
        inet_ntop(ip->family, ip->bytes, address.text, sizeof address.text);
    return address;
}

bool diag_ip_is_link_local(const struct diag_ip *ip)
{
    return ip->family == AF_INET6 && ip->bytes[0] == 0xfe && (ip->bytes[1] & 0xc0) == 0x80;
}

bool diag_ip_equal(const struct diag_ip *a, const struct diag_ip *b)
{
    return a->family == b->family && memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

void diag_describe(int32_t protocol, uint32_t device_id, const struct diag_ip *ip, EndpointDesc *desc)
{
    EndpointDescInit(desc, 1);
    desc->protocol = (CommProtocol)protocol;
    desc->loc.locType = ENDPOINT_LOC_TYPE_HOST;
    desc->loc.host.id = device_id;
    memset(desc->commAddr.raws, 0, sizeof desc->commAddr.raws);
    if (ip == NULL) {
        desc->commAddr.type = COMM_ADDR_TYPE_ID;
        desc->commAddr.id = device_id;
    } else {
        desc->commAddr.type = ip->family == AF_INET ? COMM_ADDR_TYPE_IP_V4 : COMM_ADDR_TYPE_IP_V6;
        memcpy(desc->commAddr.raws, ip->bytes, sizeof ip->bytes);
    }
}

void diag_copy_name(char out[HCOMM_NIC_DIAG_TEXT_SIZE], const void *bytes, size_t length)
{
    const unsigned char *in = bytes;
    if (length >= HCOMM_NIC_DIAG_TEXT_SIZE)
        length = HCOMM_NIC_DIAG_TEXT_SIZE - 1;
    while (length > 0 && in[length - 1] <= ' ')
        length--;
    for (size_t i = 0; i < length; i++)
        out[i] = (char)(in[i] < ' ' || in[i] == 0x7f ? ' ' : in[i]);
    out[length] = '\0';
}

void diag_set_counter(HcommNicDiagCounters *counters, HcommNicDiagCounter which, uint64_t value)
{
    counters->values[which] = value;
    counters->present |= 1U << which;
}

bool diag_parse_u64(const char *text, size_t length, uint64_t *value)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < length; i++) {
        if (text[i] < '0' || text[i] > '9' || __builtin_mul_overflow(sum, 10U, &sum) ||
            __builtin_add_overflow(sum, (uint64_t)(text[i] - '0'), &sum))
            return false;
    }
    *value = sum;
    return length > 0;
}

static int32_t check_range(const char *what, uint32_t value, uint32_t least, uint32_t most)
{
    if (value < least || value > most)
        return DIAG_FAIL(HCCL_E_PARA, "%s is %u; this back end takes %u to %u", what, value, least, most);
    return HCCL_SUCCESS;
}

static bool is_unicast(const struct diag_ip *ip)
{
    const struct diag_ip unspecified = {.family = ip->family};
    if (diag_ip_equal(ip, &unspecified))
        return false;
    return ip->family == AF_INET ? ip->bytes[0] < 224 : ip->bytes[0] != 0xff;
}

static int32_t check_flow(const HcommNicDiagLimits *limits, const HcommNicDiagFlow *flow)
{
    struct diag_ip peer;
    if (!diag_ip_from_address(&flow->peer, &peer) || !is_unicast(&peer))
        return DIAG_FAIL(HCCL_E_PARA, "the peer \"%.*s\" is not a numeric unicast IP address",
                         HCOMM_NIC_DIAG_ADDRESS_SIZE, flow->peer.text);
    if (check_range("the source port", flow->srcPort, limits->minSrcPort, limits->maxSrcPort) != HCCL_SUCCESS)
        return HCCL_E_PARA;
    return check_range("the service level", flow->serviceLevel, 0, DIAG_MAX_SERVICE_LEVEL);
}

int32_t diag_begin_probe(const HcommNicDiagLimits *limits, const HcommNicDiagProbeParams *params,
                         const HcommNicDiagFlow *flows, uint32_t flow_count, HcommNicDiagFlowResult *results,
                         HcommNicDiagSample *samples)
{
    if (params == NULL || (flow_count > 0 && (flows == NULL || results == NULL || samples == NULL)))
        return DIAG_FAIL_NULL();
    if (check_range("the number of flows", flow_count, 0, limits->maxTargets) != HCCL_SUCCESS ||
        check_range("the packet count", params->count, 1, limits->maxCount) != HCCL_SUCCESS ||
        check_range("the interval in us", params->intervalUs, 0, limits->maxIntervalUs) != HCCL_SUCCESS ||
        check_range("the timeout in us", params->timeoutUs, 1, DIAG_MAX_TIMEOUT_US) != HCCL_SUCCESS ||
        check_range("the payload size", params->payloadBytes, 0, limits->maxPayloadBytes) != HCCL_SUCCESS)
        return HCCL_E_PARA;
    for (uint32_t f = 0; f < flow_count; f++) {
        if (check_flow(limits, &flows[f]) != HCCL_SUCCESS)
            return HCCL_E_PARA;
    }
    if (flow_count > 0) {
        memset(results, 0, flow_count * sizeof *results);
        memset(samples, 0, (size_t)flow_count * params->count * sizeof *samples);
    }
    return HCCL_SUCCESS;
}

void diag_tally(HcommNicDiagFlowResult *result, HcommNicDiagSample *samples, uint32_t count)
{
    *result = (HcommNicDiagFlowResult){.status = result->status};
    if (result->status != HCCL_SUCCESS)
        memset(samples, 0, count * sizeof *samples);
    for (uint32_t i = 0; i < count; i++) {
        result->sent += samples[i].outcome != HCOMM_NIC_DIAG_NOT_SENT;
        result->received += samples[i].outcome == HCOMM_NIC_DIAG_ANSWERED;
        result->late += samples[i].outcome == HCOMM_NIC_DIAG_LATE;
    }
}

int32_t diag_begin_trace(const HcommNicDiagLimits *limits, const HcommNicDiagFlow *flow,
                         const HcommNicDiagTraceParams *params, HcommNicDiagTraceParams *settled,
                         HcommNicDiagPath *path)
{
    if (flow == NULL || params == NULL || path == NULL)
        return DIAG_FAIL_NULL();
    if (check_flow(limits, flow) != HCCL_SUCCESS ||
        check_range("the direction", params->direction, 0, HCOMM_NIC_DIAG_REPLY) != HCCL_SUCCESS ||
        check_range("the hop limit", params->maxHops, 0, HCOMM_NIC_DIAG_MAX_HOPS) != HCCL_SUCCESS ||
        check_range("the hop timeout in ms", params->hopTimeoutMs, 0, DIAG_MAX_HOP_TIMEOUT_MS) !=
            HCCL_SUCCESS)
        return HCCL_E_PARA;
    if (params->direction == HCOMM_NIC_DIAG_REPLY && !(limits->features & HCOMM_NIC_DIAG_HAS_REPLY_TRACE))
        return DIAG_FAIL(HCCL_E_NOT_SUPPORT,
                         "this back end cannot trace replies: their source port is unknown");
    *settled = *params;
    if (settled->maxHops == 0)
        settled->maxHops = DIAG_DEFAULT_MAX_HOPS;
    if (settled->hopTimeoutMs == 0)
        settled->hopTimeoutMs = DIAG_DEFAULT_HOP_TIMEOUT_MS;
    memset(path, 0, sizeof *path);
    return HCCL_SUCCESS;
}

void diag_finish_path(HcommNicDiagPath *path, const struct diag_ip *peer)
{
    const HcommNicDiagAddress end = diag_ip_text(peer);
    path->hopCount = path->reached = 0;
    for (uint32_t i = 0; i < HCOMM_NIC_DIAG_MAX_HOPS; i++) {
        if (path->reached) {
            path->hops[i] = (HcommNicDiagAddress){""};
        } else if (path->hops[i].text[0] != '\0') {
            path->hopCount = i + 1;
            path->reached = strcmp(path->hops[i].text, end.text) == 0;
        }
    }
}
