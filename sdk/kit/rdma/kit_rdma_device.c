/* The engine as a transport, and what it offers a driver. */
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/resource.h>

#include "kit_base.h"
#include "kit_rdma_private.h"

int32_t kit_rdma_error(int error, const char *format, ...)
{
    int32_t code = HCCL_E_DRV;
    struct rlimit limit;
    char action[400];
    char hint[96] = "";
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(action, sizeof action, format, arguments);
    va_end(arguments);
    /* Queues are pinned like registered memory. With a limit of 0 the kernel says EPERM. */
    if ((error == ENOMEM || error == EPERM) && getrlimit(RLIMIT_MEMLOCK, &limit) == 0) {
        code = HCCL_E_MEMORY;
        if (limit.rlim_cur == RLIM_INFINITY)
            snprintf(hint, sizeof hint, "; there is no memlock limit, so look at the device's own");
        else
            snprintf(hint, sizeof hint, "; the memlock limit is %ju KiB, which ulimit -l raises",
                     (uintmax_t)limit.rlim_cur / 1024);
    } else if (error == EACCES) {
        snprintf(hint, sizeof hint, "; this user must be able to read and write the device's file in /dev");
    } else if (error == EFAULT) {
        code = HCCL_E_PARA;
        snprintf(hint, sizeof hint, "; the memory must be mapped and writable");
    }
    return KIT_ERROR(code, "%s: %s%s", action,
                     error != 0 ? kit_strerror(error) : "the library gave no reason", hint);
}

/* Sequence numbers and tokens guard against stale packets, so the clock will do if the pool is not ready. */
uint32_t kit_rdma_random(void)
{
    uint32_t value = 0;
    return getrandom(&value, sizeof value, GRND_NONBLOCK) == sizeof value ? value : (uint32_t)kit_now_ns();
}

int32_t kit_rdma_fit(struct kit_rdma_shape *shape, uint64_t max_depth, uint64_t max_completions,
                     uint64_t max_transfer_bytes)
{
    max_depth = kit_rdma_min(max_depth, max_completions / 2 / (shape->queues != 0 ? shape->queues : 1));
    if (max_depth < KIT_RDMA_MIN_DEPTH || max_transfer_bytes < KIT_RDMA_MIN_TRANSFER_BYTES)
        return KIT_ERROR(HCCL_E_UNAVAIL,
                         "the device allows %" PRIu32 " queues a depth of %" PRIu64
                         ", and transfers of %" PRIu64 " bytes; a channel needs %d and %d",
                         shape->queues, max_depth, max_transfer_bytes, KIT_RDMA_MIN_DEPTH,
                         KIT_RDMA_MIN_TRANSFER_BYTES);
    shape->depth = (uint32_t)kit_rdma_min(shape->depth, max_depth);
    shape->max_transfer_bytes = (uint32_t)kit_rdma_min(shape->max_transfer_bytes, max_transfer_bytes);
    return HCCL_SUCCESS;
}

const char *kit_rdma_problem(const struct kit_rdma_driver *driver)
{
    if (driver->open == NULL)
        return "its driver has no `open`";
    if (driver->describe == NULL)
        return "its driver has no `describe`";
    if (driver->connect == NULL)
        return "its driver has no `connect`";
    if (driver->submit == NULL)
        return "its driver has no `submit`";
    if (driver->poll == NULL)
        return "its driver has no `poll`";
    if (driver->halt == NULL)
        return "its driver has no `halt`";
    return driver->bare_bytes > sizeof(uint64_t) ? "its driver's `bare_bytes` is above 8" : NULL;
}

static const HcommNicOptionInfo options[KIT_RDMA_OPTION_COUNT - KIT_COMMON_OPTION_COUNT] = {
    KIT_OPTION_INT("QUEUE_DEPTH", "256", KIT_RDMA_MIN_DEPTH, KIT_RDMA_MAX_DEPTH,
                   "Requests and receives per queue, if the descriptor sets none; capped by the device."),
    KIT_OPTION_INT("INLINE_BYTES", "128", 0, 1024,
                   "Writes up to this size travel inside their request; capped by the device."),
    KIT_OPTION_INT(
        "STAGE_KIB", "1024", 4, 1048576,
        "Memory that a channel pins at its first read-reduce, and at the peer's first write-reduce."),
};

static const struct kit_engine engine = {
    .state_bytes = offsetof(struct kit_rdma_channel, kit),
    .options = options,
    .option_count = KIT_COUNT(options),
    .open = kit_rdma_open,
    .close = kit_rdma_close,
    .region_settle = kit_rdma_settle_region,
    .region_ended = kit_rdma_outlast_transfers,
    .is_busy = kit_rdma_is_busy,
    .shorten_slots = kit_rdma_shorten_slots,
};

const struct kit_transport kit_rdma_transport = {
    .offer = kit_rdma_offer,
    .accept = kit_rdma_accept,
    .start = kit_rdma_start,
    .socket_ready = kit_rdma_socket_ready,
    .post = kit_rdma_post,
    .fence = kit_rdma_fence,
    .poll = kit_rdma_poll,
    .arm = kit_rdma_arm,
    .ping = kit_rdma_ping,
    .show_tokens = kit_rdma_show_tokens,
    .quiesce = kit_rdma_quiesce,
    .halt = kit_rdma_on_fault,
    .is_settled = kit_rdma_is_settled,
    .linger = kit_rdma_linger,
    .stop = kit_rdma_stop,
    .engine = &engine,
};
