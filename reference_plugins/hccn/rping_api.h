/* Our declarations of CANN's RPing calls, and of the two runtime calls that they need. */
#ifndef RPING_API_H
#define RPING_API_H

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

enum rping_status {
    RPING_SUCCESS = 0,
    RPING_E_AGAIN = 1,
    RPING_E_FAIL = 2,
    RPING_E_PARA = 3,
    RPING_E_MEM = 4,
};

enum rping_target_state {
    RPING_TARGET_DONE = 0,
    RPING_TARGET_DOING = 1,
    RPING_TARGET_FAIL = 2,
    RPING_TARGET_TIMEOUT = 3,
};

enum rping_result_state {
    RPING_RESULT_NOT_FOUND = 0,
    RPING_RESULT_INVALID = 1,
    RPING_RESULT_VALID = 2,
};

enum {
    RPING_MODE_ROCE = 0,
    RPING_MAX_TARGETS = 16, /* in one call */
    RPING_MAX_PAYLOAD_BYTES = 1500,
    RPING_MAX_INTERVAL_MS = 999,
    RPING_SLOT_BYTES = 2048,
    RPING_WIRE_HEADER_BYTES = 216,
    /* Where a slot that holds a raw IP header has the addresses. */
    RPING_RAW_TARGET_OFFSET = 32,
    RPING_RAW_CLIENT_OFFSET = 36,
};

struct rping_init {
    uint32_t mode, port, npu_count, buffer_bytes, sl, tc;
    char *address;
};

struct rping_target {
    uint32_t src_port, address_type, sl, tc, port, payload_bytes;
    char payload[RPING_MAX_PAYLOAD_BYTES];
    char *src_address, *dst_address;
};

struct rping_result {
    uint32_t sent, received, min_us, max_us, smoothed_us, state, reserved[5];
};

struct rping_add_config {
    uint32_t connect_timeout_ms;
    uint8_t reserved[32];
};

struct rping_time {
    uint64_t s, us;
};

/* The start of a slot of the payload buffer. t1 and t4 are the client's; t2 and t3 the target's. */
struct rping_slot {
    char src_address[64], dst_address[64];
    uint32_t payload_bytes, reserved[3];
    struct rping_time t1, t2, t3, t4;
    uint32_t batch_id, address_type;
    uint8_t padding[40];
};

static_assert(sizeof(struct rping_init) == 32, "CANN's layout");
static_assert(sizeof(struct rping_target) == 1544 && offsetof(struct rping_target, src_address) == 1528,
              "CANN's layout");
static_assert(sizeof(struct rping_result) == 44, "CANN's layout");
static_assert(sizeof(struct rping_add_config) == 36, "CANN's layout");
static_assert(sizeof(struct rping_slot) == 256 && offsetof(struct rping_slot, t1) == 144 &&
                  offsetof(struct rping_slot, batch_id) == 208,
              "CANN's layout");

/* libascendcl.so, and the runtime behind it. */
int aclrtSetDevice(int32_t logical_id);
int rtGetDeviceIndexByPhyId(uint32_t physical_id, uint32_t *logical_id);

/* libhccl_plf.so. Each needs aclrtSetDevice() on the calling thread. */
int HccnRpingInit(uint32_t logical_id, struct rping_init *init, void **handle);
int HccnRpingDeinit(void *handle);
int HccnRpingAddTarget(void *handle, uint32_t count, struct rping_target *targets);
int HccnRpingAddTargetWithCfg(void *handle, uint32_t count, struct rping_target *targets,
                              struct rping_add_config *config);
int HccnRpingRemoveTarget(void *handle, uint32_t count, struct rping_target *targets);
int HccnRpingGetTarget(void *handle, uint32_t count, struct rping_target *targets, int *states);
int HccnRpingBatchPingStart(void *handle, uint32_t packets, uint32_t interval_ms, uint32_t timeout_ms);
int HccnRpingBatchPingStop(void *handle);
int HccnRpingGetResult(void *handle, uint32_t count, struct rping_target *targets,
                       struct rping_result *results);
int HccnRpingGetPayload(void *handle, void **buffer, uint32_t *bytes);

#endif
