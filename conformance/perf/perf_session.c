/* Sets both sides up, asking no more of a plugin than the core contract gives. */
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "kit_base.h"
#include "kit_list.h"
#include "perf.h"

enum {
    PAGE_BYTES = 4096,
    EXTRA_REGION_BYTES = 64,
    MAX_DESCRIPTOR_BYTES = 64 << 10,
    NAME_BYTES = 16,
};

static void must(HcommResult result, const char *call)
{
    if (result != HCCL_SUCCESS)
        perf_fail(PERF_CANNOT_RUN, "%s failed with %s (%d)", call, HcommNicResultName(result), result);
}

static void *must_have(void *memory)
{
    if (memory == NULL)
        perf_fail(PERF_CANNOT_RUN, "out of memory; try a smaller --size");
    return memory;
}

static uint64_t whole_pages(uint64_t bytes)
{
    return (bytes + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
}

static void swap_settings(struct perf_session *session)
{
    struct perf_settings *settings = &session->settings;
    uint64_t numbers[sizeof *settings / sizeof(uint64_t)];

    memcpy(numbers, settings, sizeof numbers);
    for (size_t i = 0; i < KIT_COUNT(numbers); i++) {
        if (session->is_initiator)
            perf_send_number(session->control_fd, numbers[i]);
        else
            numbers[i] = perf_receive_number(session->control_fd);
    }
    memcpy(settings, numbers, sizeof numbers);
    if (settings->protocol > INT32_MAX || settings->test >= PERF_TEST_COUNT ||
        settings->bytes - 1 >= PERF_MAX_BYTES || settings->channels - 1 >= PERF_MAX_CHANNELS ||
        settings->regions - 1 >= PERF_MAX_REGIONS)
        perf_fail(
            PERF_CANNOT_RUN,
            "the other side asks for an unknown test or protocol, or for more than the limits of %" PRIu64
            " bytes, %d channels and %d regions",
            PERF_MAX_BYTES, PERF_MAX_CHANNELS, PERF_MAX_REGIONS);
}

static EndpointDesc describe(const struct perf_session *session, const CommAddr *address)
{
    EndpointDesc desc;
    EndpointDescInit(&desc, 1);
    desc.protocol = (CommProtocol)session->settings.protocol;
    desc.commAddr = *address;
    desc.loc.locType = ENDPOINT_LOC_TYPE_HOST;
    desc.loc.host.id = 0;
    return desc;
}

static HcommMemHandle register_memory(struct perf_session *session)
{
    const uint64_t half_bytes = whole_pages(session->settings.bytes);
    const uint64_t bytes = 2 * half_bytes + whole_pages((session->settings.regions - 1) * EXTRA_REGION_BYTES);
    HcommMemHandle handle = NULL;
    void *memory = NULL;

    if (bytes / (uint64_t)sysconf(_SC_PAGESIZE) > (uint64_t)sysconf(_SC_PHYS_PAGES) / 2)
        perf_fail(PERF_CANNOT_RUN, "--size %" PRIu64 " is above the limit of a quarter of this host's memory",
                  session->settings.bytes);
    if (session->settings.shared)
        must(HcommNicMemAlloc(bytes, &memory), "HcommNicMemAlloc");
    else
        memory = must_have(aligned_alloc(PAGE_BYTES, bytes));
    session->memory = session->out = memset(memory, 0, bytes);
    session->in = session->out + half_bytes;
    for (uint64_t i = 1; i < session->settings.regions; i++) {
        const CommMem extra = {COMM_MEM_TYPE_HOST, session->in + half_bytes + (i - 1) * EXTRA_REGION_BYTES,
                               EXTRA_REGION_BYTES};
        must(HcommMemReg(session->endpoint, "extra", &extra, &handle), "HcommMemReg");
    }
    must(HcommMemReg(session->endpoint, "perf", &(CommMem){COMM_MEM_TYPE_HOST, memory, 2 * half_bytes},
                     &handle),
         "HcommMemReg");
    return handle;
}

static void check_descriptor_size(uint64_t bytes)
{
    if (bytes > MAX_DESCRIPTOR_BYTES)
        perf_fail(PERF_CANNOT_RUN, "a memory descriptor has %" PRIu64 " bytes; the limit is %d", bytes,
                  MAX_DESCRIPTOR_BYTES);
}

static void swap_memory(struct perf_session *session, HcommMemHandle handle)
{
    static _Alignas(max_align_t) uint8_t theirs[MAX_DESCRIPTOR_BYTES];
    void *mine = NULL;
    uint32_t bytes = 0;
    CommMem remote = {0};

    must(HcommMemExport(session->endpoint, handle, &mine, &bytes), "HcommMemExport");
    check_descriptor_size(bytes);
    perf_send_number(session->control_fd, bytes);
    perf_send(session->control_fd, mine, bytes);
    const uint64_t their_bytes = perf_receive_number(session->control_fd);
    check_descriptor_size(their_bytes);
    perf_receive(session->control_fd, theirs, their_bytes);
    must(HcommMemImport(session->endpoint, theirs, (uint32_t)their_bytes, &remote), "HcommMemImport");
    session->remote_out = remote.addr;
    session->remote_in = session->remote_out + (session->in - session->out);
}

static CommAddr swap_address(const struct perf_session *session)
{
    CommAddr theirs;
    perf_send_number(session->control_fd, (uint64_t)session->address.type);
    perf_send(session->control_fd, session->address.raws, sizeof session->address.raws);
    theirs.type = (CommAddrType)perf_receive_number(session->control_fd);
    perf_receive(session->control_fd, theirs.raws, sizeof theirs.raws);
    return theirs;
}

static uint16_t agree_port(const struct perf_session *session)
{
    uint32_t port = 0;

    if (session->is_initiator) {
        const uint64_t theirs = perf_receive_number(session->control_fd);
        if (theirs == 0 || theirs > UINT16_MAX)
            perf_fail(PERF_CANNOT_RUN, "the other side's plugin listens on %" PRIu64 ", which is no port",
                      theirs);
        return (uint16_t)theirs;
    }
    const HcommResult result = HcommEndpointGetListenPort(session->endpoint, &port);
    if (result == HCCL_E_NOT_SUPPORT)
        port = perf_free_port(&session->address);
    else
        must(result, "HcommEndpointGetListenPort");
    perf_send_number(session->control_fd, port);
    return (uint16_t)port;
}

static void connect_channel(const struct perf_session *session, HcommChannelDesc *desc,
                            ChannelHandle *channel)
{
    const uint64_t until_ns = kit_now_ns() + PERF_WAIT_S * KIT_NS_PER_S;
    struct pollfd control = {.fd = session->control_fd, .events = POLLRDHUP};
    int32_t status = HCOMM_CHANNEL_STATUS_CONNECTING;

    must(HcommChannelCreate(session->endpoint, COMM_ENGINE_CPU, desc, 1, channel), "HcommChannelCreate");
    for (;;) {
        must(HcommChannelGetStatus(channel, 1, &status), "HcommChannelGetStatus");
        if (status == HCOMM_CHANNEL_STATUS_READY)
            return;
        if (status != HCOMM_CHANNEL_STATUS_CONNECTING || kit_now_ns() > until_ns)
            perf_fail(PERF_CANNOT_RUN, "a channel did not connect%s: its status is %d",
                      status == HCOMM_CHANNEL_STATUS_CONNECTING ? " in time" : "", status);
        if (ppoll(&control, 1, &(struct timespec){.tv_nsec = 200000}, NULL) > 0)
            perf_peer_stopped();
    }
}

static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

void perf_session_open(struct perf_session *session)
{
    HcommChannelDesc desc;
    char name[NAME_BYTES];

    swap_settings(session);
    const EndpointDesc local = describe(session, &session->address);
    raise_descriptor_limit();
    /* The initiator goes first, so that a mistake common to both sides is reported once. */
    if (!session->is_initiator)
        perf_receive_number(session->control_fd);
    must(HcommEndpointCreate(&local, &session->endpoint), "HcommEndpointCreate");
    const HcommMemHandle handle = register_memory(session);
    if (session->is_initiator)
        perf_send_number(session->control_fd, 0);
    swap_memory(session, handle);

    const CommAddr remote = swap_address(session);
    HcommChannelDescInit(&desc, 1);
    desc.remoteEndpoint = describe(session, &remote);
    desc.notifyNum = 1;
    desc.exchangeAllMems = true;
    desc.role = session->is_initiator ? HCOMM_SOCKET_ROLE_CLIENT : HCOMM_SOCKET_ROLE_SERVER;
    desc.port = agree_port(session);
    desc.channelName = name;
    session->channels = must_have(calloc(session->settings.channels, sizeof session->channels[0]));
    for (uint32_t i = 0; i < session->settings.channels; i++) {
        snprintf(name, sizeof name, "perf%u", i);
        connect_channel(session, &desc, &session->channels[i]);
    }
}

void perf_session_close(struct perf_session *session)
{
    perf_send_number(session->control_fd, 0);
    perf_receive_number(session->control_fd);
    must(HcommChannelDestroy(session->channels, (uint32_t)session->settings.channels), "HcommChannelDestroy");
    must(HcommEndpointDestroy(session->endpoint), "HcommEndpointDestroy");
    free(session->channels);
    if (session->settings.shared)
        must(HcommNicMemFree(session->memory), "HcommNicMemFree");
    else
        free(session->memory);
}
