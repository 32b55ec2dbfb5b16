/* What every plugin on the engine needs besides its queues. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/resource.h>

#include "kit_base.h"
#include "kit_rdma.h"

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

int32_t kit_rdma_watch(struct kit_endpoint *endpoint, struct kit_watch *watch)
{
    if (fcntl(watch->fd, F_SETFL, fcntl(watch->fd, F_GETFL) | O_NONBLOCK) != 0)
        return KIT_ERROR(HCCL_E_SYSCALL, "cannot make the device's events non-blocking: %s",
                         kit_strerror(errno));
    kit_reactor_lock(endpoint->reactor);
    const int32_t result = kit_watch_add(endpoint->reactor, watch, EPOLLIN);
    kit_reactor_unlock(endpoint->reactor);
    return result;
}

/* The descriptors of a device that was removed stay ready for ever, and fail each read. */
void kit_rdma_on_failed_read(struct kit_endpoint *endpoint, struct kit_watch *watch, int error)
{
    char cause[160];

    if (error == EAGAIN || error == EINTR)
        return;
    snprintf(cause, sizeof cause, "the device is gone (%s): make a new endpoint once it is back",
             kit_strerror(error));
    kit_watch_remove(endpoint->reactor, watch);
    kit_rdma_on_device_fault(endpoint, cause);
}

void kit_rdma_unwatch(struct kit_endpoint *endpoint, struct kit_watch *watch)
{
    kit_reactor_lock(endpoint->reactor);
    kit_watch_remove(endpoint->reactor, watch);
    kit_reactor_unlock(endpoint->reactor);
}

int32_t kit_rdma_create_channel(void *endpoint_ctx, const HcommChannelDesc *desc, void **ctx,
                                HcommNicChannelOps **ops, kit_rdma_write_slot write,
                                kit_rdma_write_on_thread_slot write_on_thread)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static HcommNicChannelOps table;

    const int32_t result = kit_create_channel(endpoint_ctx, desc, ctx, ops);
    if (result != HCCL_SUCCESS)
        return result;
    pthread_mutex_lock(&lock);
    if (table.writeNbi == NULL) {
        table = kit_channel_ops;
        table.writeNbi = write;
        table.writeNbiOnThread = write_on_thread;
        table.writeOnThread = write_on_thread;
    }
    pthread_mutex_unlock(&lock);
    *ops = &table;
    return HCCL_SUCCESS;
}
