#include "diag_common.h"

#include <errno.h>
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

int64_t diag_now_ns(void)
{
    return (int64_t)kit_now_ns();
}

int64_t diag_wall_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * DIAG_NS_PER_S + now.tv_nsec;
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
