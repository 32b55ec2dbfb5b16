/*
 * All that one side of hcomm-perf hears from the other, with no network. The first byte chooses the side. The
 * framework is a stand-in, which requires that whatever it is asked to touch is registered.
 */
#include "control.h"
#include "perf.h"
#include "test.h"

/* The stand-ins have the parameters of the real calls, and need few of them. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters,readability-inconsistent-*) */

enum {
    MAX_MEMORY_BYTES = 1 << 18,
    MAX_CALLS = 256
};

static const uint8_t *input;
static size_t input_bytes;
static jmp_buf ended;
static struct perf_session session;
static CommMem registered;
static uint32_t calls;

static void require(bool condition)
{
    if (!condition)
        abort();
}

void perf_fail(enum perf_exit status, const char *format, ...)
{
    require(status != PERF_GOOD);
    longjmp(ended, 1);
}

void perf_peer_stopped(void)
{
    longjmp(ended, 1);
}

void *__wrap_aligned_alloc(size_t alignment, size_t bytes)
{
    return bytes <= MAX_MEMORY_BYTES ? malloc(bytes) : NULL;
}

int __wrap_control_dial(const struct addrinfo *addresses)
{
    return 0;
}

int __wrap_control_listen(const struct kit_address *address, uint16_t *port)
{
    abort();
}

int __wrap_control_send(int fd, const void *data, size_t bytes, int64_t timeout_ms)
{
    return 0;
}

int __wrap_control_receive(int fd, void *data, size_t bytes, int64_t timeout_ms)
{
    if (bytes > input_bytes)
        return -EPIPE;
    memcpy(data, input, bytes);
    input += bytes;
    input_bytes -= bytes;
    return 0;
}

/* A peer may ask for any number of operations. */
static int32_t for_a_while(void)
{
    return ++calls <= MAX_CALLS ? HCCL_SUCCESS : HCCL_E_TIMEOUT;
}

static int32_t transfer(const void *local, uint64_t bytes)
{
    const uint64_t offset = (uintptr_t)local - (uintptr_t)registered.addr;

    require(offset <= registered.size && bytes <= registered.size - offset);
    return for_a_while();
}

const char *HcommNicResultName(int32_t result)
{
    return "";
}

HcommResult HcommNicMemAlloc(uint64_t bytes, void **address)
{
    *address = __wrap_aligned_alloc(1, bytes);
    return *address != NULL ? HCCL_SUCCESS : HCCL_E_MEMORY;
}

HcommResult HcommEndpointCreate(const EndpointDesc *desc, EndpointHandle *endpoint)
{
    require((int32_t)desc->protocol >= 0);
    return HCCL_SUCCESS;
}

HcommResult HcommEndpointGetListenPort(EndpointHandle endpoint, uint32_t *port)
{
    *port = 1;
    return HCCL_SUCCESS;
}

HcommResult HcommMemReg(EndpointHandle endpoint, const char *tag, const CommMem *memory,
                        HcommMemHandle *handle)
{
    registered = *memory;
    require(memory->size > 0);
    ((uint8_t *)memory->addr)[memory->size - 1] = 0;
    return for_a_while();
}

HcommResult HcommMemExport(EndpointHandle endpoint, HcommMemHandle handle, void **descriptor, uint32_t *bytes)
{
    *descriptor = &registered;
    *bytes = sizeof registered;
    return HCCL_SUCCESS;
}

HcommResult HcommMemImport(EndpointHandle endpoint, const void *descriptor, uint32_t bytes, CommMem *memory)
{
    *memory = registered;
    return bytes > 0 && ((const uint8_t *)descriptor)[bytes - 1] != 0 ? HCCL_SUCCESS : HCCL_E_PARA;
}

HcommResult HcommChannelCreate(EndpointHandle endpoint, CommEngine engine, HcommChannelDesc *descs,
                               uint32_t count, ChannelHandle *channels)
{
    require(descs->port != 0);
    *channels = 1;
    return for_a_while();
}

HcommResult HcommChannelGetStatus(const ChannelHandle *channels, uint32_t count, int32_t *statuses)
{
    *statuses = HCOMM_CHANNEL_STATUS_READY;
    return HCCL_SUCCESS;
}

int32_t HcommChannelFence(ChannelHandle channel)
{
    require(channel == 1);
    return for_a_while();
}

int32_t HcommChannelNotifyWait(ChannelHandle channel, uint32_t index, uint32_t timeout_s)
{
    return HcommChannelFence(channel);
}

int32_t HcommWriteWithNotifyNbi(ChannelHandle channel, void *remote, const void *local, uint64_t bytes,
                                uint32_t index)
{
    require(channel == 1);
    return transfer(local, bytes);
}

/* Only an initiator's rounds, and a session's end, come to these. */
#define UNREACHED(name, ...)  \
    int32_t name(__VA_ARGS__) \
    {                         \
        abort();              \
    }
UNREACHED(HcommWriteNbi, ChannelHandle channel, void *to, const void *from, uint64_t bytes)
UNREACHED(HcommReadNbi, ChannelHandle channel, void *to, const void *from, uint64_t bytes)
UNREACHED(HcommWriteReduceOnThread, ThreadHandle thread, ChannelHandle channel, void *to, const void *from,
          uint64_t count, HcommDataType type, HcommReduceOp op)
UNREACHED(HcommChannelNotifyRecord, ChannelHandle channel, uint32_t index)
UNREACHED(HcommChannelDestroy, const ChannelHandle *channels, uint32_t count)
UNREACHED(HcommEndpointDestroy, EndpointHandle endpoint)
UNREACHED(HcommNicMemFree, void *address)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    input = data + 1;
    input_bytes = size - 1;
    calls = 0;
    session = (struct perf_session){.is_initiator = data[0] & 1};
    if (session.is_initiator)
        session.settings = (struct perf_settings){.bytes = 8, .channels = 1, .regions = 1};
    if (setjmp(ended) == 0) {
        session.control_fd = perf_control_connect("127.0.0.1", 1); /* both sides greet alike */
        perf_session_open(&session);
        if (!session.is_initiator)
            perf_follow(&session);
    }
    free(session.channels);
    free(session.memory);
    return 0;
}
/* NOLINTEND(misc-unused-parameters,readability-inconsistent-*) */
