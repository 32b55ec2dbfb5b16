#include "diag_common.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "kit_thread.h"

static _Thread_local char error_text[512];

void kit_diag_set_error(const char *format, ...)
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

const char *kit_diag_last_error(void)
{
    return error_text;
}

int64_t diag_timespec_ns(struct timespec time)
{
    return time.tv_sec * (int64_t)KIT_NS_PER_S + time.tv_nsec;
}

int64_t diag_wall_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return diag_timespec_ns(now);
}

void kit_diag_sleep_until(uint64_t deadline_ns)
{
    const struct timespec until = kit_timespec(deadline_ns);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR) {
    }
}

int kit_diag_ms_until(uint64_t deadline_ns, int most_ms)
{
    const uint64_t now_ns = kit_now_ns();
    const uint64_t left_ms = now_ns < deadline_ns ? (deadline_ns - now_ns - 1) / KIT_NS_PER_MS + 1 : 0;
    return left_ms < (uint64_t)most_ms ? (int)left_ms : most_ms;
}

int kit_diag_start_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
    return kit_start_thread(thread, run, argument);
}

bool kit_diag_parse_address(const char *text, size_t length, struct kit_address *address)
{
    char copy[HCOMM_NIC_DIAG_ADDRESS_SIZE];
    CommAddr comm = {0};

    *address = (struct kit_address){{0}};
    if (length >= sizeof copy || memchr(text, '\0', length) != NULL)
        return false;
    memcpy(copy, text, length);
    copy[length] = '\0';
    const bool v4 = strchr(copy, ':') == NULL;
    comm.type = v4 ? COMM_ADDR_TYPE_IP_V4 : COMM_ADDR_TYPE_IP_V6;
    return inet_pton(v4 ? AF_INET : AF_INET6, copy, comm.raws) == 1 && kit_address_from_comm(&comm, address);
}

bool kit_diag_read_address(const HcommNicDiagAddress *text, struct kit_address *address)
{
    return kit_diag_parse_address(text->text, strnlen(text->text, sizeof text->text), address);
}

HcommNicDiagAddress kit_diag_address_text(const struct kit_address *address)
{
    HcommNicDiagAddress text = {""};
    if (kit_address_is_v4(address) || !kit_address_is_any(address))
        snprintf(text.text, sizeof text.text, "%s", kit_address_format(address).text);
    return text;
}

void kit_diag_copy_name(char out[HCOMM_NIC_DIAG_TEXT_SIZE], const void *bytes, size_t length)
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

void kit_diag_set_counter(HcommNicDiagCounters *counters, HcommNicDiagCounter which, uint64_t value)
{
    counters->values[which] = value;
    counters->present |= 1U << which;
}

bool kit_diag_parse_u64(const char *text, size_t length, uint64_t *value)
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
