/* What fault-walk shares, through a mapped file, with the injector in each process of the command. */
#ifndef TESTS_FAULT_STATE_H
#define TESTS_FAULT_STATE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define FAULT_STATE_VARIABLE "FAULT_WALK_STATE"

enum {
    FAULT_SITES = 1 << 14,
    FAULT_FRAMES = 8,
    FAULT_TEXT_BYTES = 1024
};

enum fault_resource {
    FAULT_BLOCKS,
    FAULT_DESCRIPTORS,
    FAULT_THREADS,
    FAULT_RESOURCES
};

/* A function together with the callers that led to it. */
struct fault_site {
    _Atomic uint64_t id;
    _Atomic uint32_t seen_in_run;
    _Atomic uint32_t failed;
    _Atomic uint32_t blocks_kept; /* by the untouched run, at exit */
};

struct fault_frame {
    char file[256];
    uint64_t offset;
};

struct fault_state {
    /* Settings. The lists are separated by commas. */
    uint32_t depth, hits;
    bool count_blocks;
    uint64_t only_site;
    char programs[FAULT_TEXT_BYTES], skipped_calls[FAULT_TEXT_BYTES], skipped_files[FAULT_TEXT_BYTES];

    /* One run. */
    struct {
        bool armed;
        _Atomic int32_t failed_pid;
        uint64_t site;
        int32_t error;
        char call[32];
        struct fault_frame frames[FAULT_FRAMES];
        _Atomic uint32_t held_at_exit[FAULT_RESOURCES];
        struct fault_frame held_blocks[FAULT_FRAMES];
    } run;

    struct fault_site sites[FAULT_SITES];
};

#endif
