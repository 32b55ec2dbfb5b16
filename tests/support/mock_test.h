/* What the tests of both mock device libraries share. */
#ifndef MOCK_TEST_H
#define MOCK_TEST_H

#include "test.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum {
    DEADLINE_MS = 30000
};

size_t hcomm_mock_live_objects(void);
size_t hcomm_mock_refusals(void);
size_t hcomm_mock_misuses(void);
size_t hcomm_mock_strikes(void);
int hcomm_mock_inject(const char *fault);

static inline int64_t clock_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Repeats until `condition` holds, and fails the test at the deadline. */
#define AWAIT(condition)                                                                           \
    for (const int64_t end_ms = clock_ms(CLOCK_MONOTONIC) + DEADLINE_MS; !(condition); usleep(20)) \
    assert_true(clock_ms(CLOCK_MONOTONIC) < end_ms)

/* The sections of a fabric file, with ' for ". Each gets a new name, which makes the mock read it. */
static inline void use_fabric(const char *sections)
{
    const int fd = memfd_create("fabric", 0);
    char text[2048];

    snprintf(text, sizeof(text), "{'version': 1%s%s}", sections[0] != '\0' ? ", " : "", sections);
    for (char *quote = text; (quote = strchr(quote, '\'')) != NULL;)
        *quote = '"';
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    snprintf(text, sizeof(text), "/proc/self/fd/%d", fd);
    setenv("HCOMM_MOCK_FABRIC", text, 1);
}

static inline void await_readable(int fd)
{
    assert_int_equal(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, DEADLINE_MS), 1);
}

static inline void fill(uint8_t *bytes, size_t size, uint64_t seed)
{
    for (size_t i = 0; i < size; i += sizeof(uint64_t)) {
        const uint64_t word = test_random(&seed);
        memcpy(bytes + i, &word, size - i < sizeof(word) ? size - i : sizeof(word));
    }
}

#endif
