/* SPDX-License-Identifier: Apache-2.0 */
/* The limits and habits in which verbs devices differ. */
#ifndef MOCK_PROFILES_H
#define MOCK_PROFILES_H

#include <stdbool.h>
#include <stdint.h>

enum mock_feature {
    MOCK_HAS_UD = 1 << 0, /* and address handles */
    MOCK_HAS_UC = 1 << 1,
    MOCK_HAS_ATOMICS = 1 << 2,
    MOCK_HAS_WINDOWS = 1 << 3,
    MOCK_HAS_BUILDER = 1 << 4, /* the ibv_wr_* calls */
    MOCK_HAS_EXTENDED_CQ = 1 << 5,
    MOCK_HAS_TIMESTAMPS = 1 << 6,
    MOCK_HAS_RESIZE = 1 << 7,
    MOCK_HAS_REREGISTRATION = 1 << 8,
    MOCK_HAS_PARENT_DOMAINS = 1 << 9,
    MOCK_HAS_PAGING = 1 << 10,
    MOCK_HAS_SRQ = 1 << 11,
    MOCK_HAS_SRQ_RESIZE = 1 << 12,
    MOCK_HAS_ALL = (1 << 13) - 1,
};

/* What a new queue pair gets for asking for more inline bytes than the device has. */
enum mock_inline_excess {
    MOCK_INLINE_REFUSED,
    MOCK_INLINE_REFUSED_WITHOUT_ERRNO,
    MOCK_INLINE_LOWERED, /* and an inline request must also fit the path MTU */
};

/* The rows that "follows" picks come first, and then those of "profile". */
enum {
    MOCK_FOLLOWS_SOFT_ROCE,
    MOCK_FOLLOWS_SPECIFICATION,
    MOCK_FIRST_DRIVER,
    MOCK_PROFILE_COUNT = MOCK_FIRST_DRIVER + 5,
    MOCK_MAX_COUNTERS = 6,
};

struct mock_profile {
    const char *name;
    uint32_t vendor_id;
    uint32_t part_id;
    uint32_t features;
    uint32_t max_inline_bytes;
    uint32_t max_sge;
    enum mock_inline_excess inline_excess;
    bool soft_roce;     /* else it follows the specification, where the two differ */
    bool fixed_ud_port; /* a datagram's flow label does not choose its UDP source port, and so not its path */
    const char *counters[MOCK_MAX_COUNTERS]; /* files in the port's hw_counters */
};

extern const struct mock_profile mock_profiles[MOCK_PROFILE_COUNT];

#endif
