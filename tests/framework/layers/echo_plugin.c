/* A plugin that prints each call's arguments and touches no memory. Its name needs escaping everywhere. */
#include "layer_scenes.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CONTEXT ((void *)0xc0ffee)
#define U(value) ((uint64_t)(uintptr_t)(value))
#define ECHO(...) echo(__func__, ctx, (const uint64_t[8]){__VA_ARGS__})

static int32_t echo(const char *slot, void *ctx, const uint64_t values[8])
{
    if (ctx != CONTEXT)
        abort();
    printf("%s", slot);
    for (int i = 0; i < 8; i++)
        printf(" %" PRIx64, values[i]);
    printf("\n");
    return 0;
}

static int32_t init(void *ctx)
{
    return ECHO(0);
}
static int32_t destroy(void *ctx)
{
    return ECHO(0);
}

static int32_t register_memory(void *ctx, const CommMem *mem, const char *tag, void **handle)
{
    *handle = mem->addr;
    return ECHO(U(mem->addr), mem->size, tag != NULL ? tag[0] : 0);
}

static int32_t unregister_memory(void *ctx, void *handle)
{
    return ECHO(U(handle));
}

static int32_t export_memory(void *ctx, void *handle, void **desc, uint32_t *length)
{
    static char descriptor[] = "abc";
    *desc = descriptor;
    *length = 3;
    return ECHO(U(handle));
}

static int32_t import_memory(void *ctx, const void *desc, uint32_t length, CommMem *mem)
{
    if (getenv("ECHO_SPARSE") != NULL)
        mem->addr = REMOTE;
    else
        *mem = (CommMem){COMM_MEM_TYPE_HOST, REMOTE, REGION_BYTES};
    return ECHO(*(const char *)desc, length);
}

static int32_t unimport_memory(void *ctx, const void *desc, uint32_t length)
{
    return ECHO(*(const char *)desc, length);
}

static int32_t get_port(void *ctx, uint32_t *port)
{
    *port = 7;
    return ECHO(0);
}

static int32_t get_status(void *ctx, int32_t *status)
{
    static int calls;
    *status = calls++ == 0 ? HCOMM_CHANNEL_STATUS_CONNECTING : HCOMM_CHANNEL_STATUS_READY;
    return ECHO(0);
}

static int32_t copy(void *ctx, void *dst, const void *src, uint64_t len)
{
    return ECHO(U(dst), U(src), len);
}
static int32_t copy_on(void *ctx, ThreadHandle thread, void *dst, const void *src, uint64_t len)
{
    return ECHO(thread, U(dst), U(src), len);
}
static int32_t signal_copy(void *ctx, void *dst, const void *src, uint64_t len, uint32_t index)
{
    return ECHO(U(dst), U(src), len, index);
}
static int32_t signal_copy_on(void *ctx, ThreadHandle thread, void *dst, const void *src, uint64_t len,
                              uint32_t index)
{
    return ECHO(thread, U(dst), U(src), len, index);
}
static int32_t reduce(void *ctx, ThreadHandle thread, void *dst, const void *src, uint64_t count,
                      HcommDataType type, HcommReduceOp op)
{
    return ECHO(thread, U(dst), U(src), count, type, op);
}
static int32_t signal_reduce(void *ctx, ThreadHandle thread, void *dst, const void *src, uint64_t count,
                             HcommDataType type, HcommReduceOp op, uint32_t index)
{
    return ECHO(thread, U(dst), U(src), count, type, op, index);
}
static int32_t notify(void *ctx, uint32_t index)
{
    return ECHO(index);
}
static int32_t notify_on(void *ctx, ThreadHandle thread, uint32_t index)
{
    return ECHO(thread, index);
}
static int32_t wait_on(void *ctx, ThreadHandle thread, uint32_t index, uint32_t timeout)
{
    return ECHO(thread, index, timeout);
}

static int32_t wait_for(void *ctx, uint32_t index, uint32_t timeout)
{
    char byte;

    if (timeout == TIMEOUT_KILLS)
        raise(SIGKILL);
    if (timeout == TIMEOUT_BLOCKS && (write(GATE_FD, "", 1) != 1 || read(GATE_FD, &byte, 1) != 1))
        abort();
    return timeout == TIMEOUT_FAILS ? -7 : ECHO(index, timeout);
}

static int32_t batch(void *ctx, ThreadHandle thread, const HcommBatchTransferDesc *entries, uint32_t count)
{
    return ECHO(thread, count > 0 ? entries[0].transType : 0, count);
}
static int32_t fence(void *ctx)
{
    return ECHO(0);
}
static int32_t fence_on(void *ctx, ThreadHandle thread)
{
    return ECHO(thread);
}

const HcommNicPluginInfo *HcommNicPluginGetInfo(void)
{
    static const HcommNicPluginInfo info = {
        {1, HCOMM_NIC_PLUGIN_INFO_MAGIC_WORD, sizeof(info), 0}, "echo\"\\\n\xff", 1, {ECHO_PROTOCOL}, {0}};
    return &info;
}

int32_t HcommNicPluginCreateEndpoint(const EndpointDesc *desc, void **outCtx, HcommNicEndpointOps **outOps)
{
    static HcommNicEndpointOps ops = {{1, HCOMM_NIC_ENDPOINT_OPS_MAGIC_WORD, sizeof(ops), 0},
                                      init,
                                      destroy,
                                      register_memory,
                                      unregister_memory,
                                      export_memory,
                                      import_memory,
                                      unimport_memory,
                                      get_port};

    (void)desc;
    *outCtx = CONTEXT;
    *outOps = &ops;
    return 0;
}

int32_t HcommNicPluginCreateChannel(void *epCtx, const HcommChannelDesc *desc, void **outCtx,
                                    HcommNicChannelOps **outOps)
{
    static HcommNicChannelOps ops = {{1, HCOMM_NIC_CHANNEL_OPS_MAGIC_WORD, sizeof(ops), 0},
                                     init,
                                     destroy,
                                     get_status,
                                     copy,
                                     copy_on,
                                     copy_on,
                                     signal_copy,
                                     signal_copy_on,
                                     signal_copy_on,
                                     reduce,
                                     signal_reduce,
                                     copy,
                                     copy_on,
                                     copy_on,
                                     reduce,
                                     notify,
                                     notify_on,
                                     wait_for,
                                     wait_on,
                                     notify_on,
                                     batch,
                                     fence,
                                     fence_on,
                                     fence_on};

    (void)desc;
    if (getenv("ECHO_SPARSE") != NULL)
        ops.getStatus = NULL;
    *outCtx = epCtx;
    *outOps = &ops;
    return 0;
}
