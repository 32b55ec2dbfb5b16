/* The "devices" and "faults" sections of the fabric file: the RDMA hardware, and what goes wrong with it. */
#ifndef MOCK_DEVICES_H
#define MOCK_DEVICES_H

#include "mock_config.h"
#include "mock_profiles.h"

enum {
    MOCK_MAX_DEVICES = 64,
    MOCK_MAX_ADDRESSES = 8,
    MOCK_MAX_FAULTS = 64,
    MOCK_MAX_SGE = 16,
    MOCK_MAX_INLINE_BYTES = 1024,
    MOCK_ANY_FLOW = 1 << 20, /* past the widest flow label */
};

enum mock_kind {
    MOCK_VERBS,
    MOCK_URMA,
};

/* How a work request ends. Each library has its own numbers for these. */
enum mock_status {
    MOCK_OK,
    MOCK_LOCAL_LENGTH,
    MOCK_LOCAL_OPERATION,
    MOCK_LOCAL_ACCESS,
    MOCK_BAD_RESPONSE,
    MOCK_REMOTE_INVALID,
    MOCK_REMOTE_OPERATION,
    MOCK_REMOTE_ACCESS,
    MOCK_RETRY_EXCEEDED,
    MOCK_RNR_EXCEEDED,
    MOCK_FLUSHED,
    MOCK_UNSUPPORTED,
    MOCK_LOCAL_POISON,
    MOCK_REMOTE_POISON,
    MOCK_WINDOW_BIND,
    MOCK_STATUS_COUNT,
};

struct mock_device {
    char name[64];
    char sysfs_path[256];
    enum mock_kind kind;
    const struct mock_profile *profile;
    uint8_t addresses[MOCK_MAX_ADDRESSES][16];
    uint32_t address_count;
    uint32_t index_shift;
    uint32_t mtu_bytes;
    uint32_t max_transfer_bytes;
    uint32_t max_queue_depth;
    uint32_t max_cq_depth;
    uint32_t max_inline_bytes;
    uint32_t max_sge;
    uint32_t latency_us;
    uint32_t jitter_us;
    bool atomics;
    bool port_up;
    bool rtp;
    bool ctp;
};

enum mock_fault_kind {
    MOCK_FAULT_CALL,
    MOCK_FAULT_COMPLETION,
    MOCK_FAULT_LOSS,
    MOCK_FAULT_PORT_FLAP,
    MOCK_FAULT_DEAD_PEER,
    MOCK_FAULT_QUEUE_FATAL,
    MOCK_FAULT_DEVICE_FATAL,
    MOCK_FAULT_MEMLOCK,
};

/* What a fault of kind MOCK_FAULT_QUEUE_FATAL breaks. */
enum mock_queue_part {
    MOCK_PART_SEND,
    MOCK_PART_RECEIVE,
    MOCK_PART_COMPLETION,
};

struct mock_fault {
    enum mock_fault_kind kind;
    int32_t device;   /* an index into the devices, or -1 for all */
    const char *call; /* NULL for any */
    uint64_t nth;     /* the first occasion, from 1; 0 when `at_ms` starts it */
    uint64_t count;   /* occasions from then on */
    double probability;
    uint32_t at_ms;
    uint32_t down_ms;
    uint32_t flow_label;
    int error_number;
    enum mock_status status;
    enum mock_queue_part part;
};

struct mock_hardware {
    uint64_t seed;
    uint64_t memlock_bytes; /* UINT64_MAX for no limit */
    struct mock_device devices[MOCK_MAX_DEVICES];
    uint32_t device_count;
    struct mock_fault faults[MOCK_MAX_FAULTS];
    uint32_t fault_count;
};

/* Errors go to `config`. The result does not refer to it. */
void mock_hardware_read(struct mock_config *config, struct mock_hardware *hardware);
/* Appends the faults of `config`, or on an error none of them. */
void mock_hardware_add_faults(struct mock_config *config, struct mock_hardware *hardware);

/* Whether a fault of kind MOCK_FAULT_CALL counts this call. */
bool mock_fault_covers(const struct mock_fault *fault, const char *call);

#endif
