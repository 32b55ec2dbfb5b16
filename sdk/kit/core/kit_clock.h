/* Monotonic time. */
#ifndef KIT_CLOCK_H
#define KIT_CLOCK_H

#include <stdint.h>
#include <time.h>

#define KIT_NS_PER_US UINT64_C(1000)
#define KIT_NS_PER_MS UINT64_C(1000000)
#define KIT_NS_PER_S UINT64_C(1000000000)

static inline uint64_t kit_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * KIT_NS_PER_S + (uint64_t)now.tv_nsec;
}

static inline struct timespec kit_timespec(uint64_t time_ns)
{
    return (struct timespec){(time_t)(time_ns / KIT_NS_PER_S), (long)(time_ns % KIT_NS_PER_S)};
}

#endif
