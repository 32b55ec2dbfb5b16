#include "side.h"

#include <dirent.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "child.h"
#include "kit_base.h"

struct message {
    int64_t value; /* the order, or its result */
    uint64_t arguments[4];
    uint32_t blob_bytes;
    uint8_t blob[512];
};

struct side me;
CommProtocol test_protocol;
const char *test_address = "127.0.0.1";
pid_t peer_pid;
uint32_t peer_port;

static int control_fd = -1;
static struct message message;
static size_t descriptors_before, threads_before;

bool is_ours_alone(void)
{
    return test_protocol == COMM_PROTOCOL_PCIE || test_protocol == 1100;
}

EndpointDesc endpoint_at(const char *address)
{
    EndpointDesc desc;
    EndpointDescInit(&desc, 1);
    desc.protocol = test_protocol;
    desc.loc.locType = ENDPOINT_LOC_TYPE_HOST;
    assert_true(kit_address_parse(address, &desc.commAddr));
    return desc;
}

HcommChannelDesc channel_to(const char *address, HcommSocketRole role, uint32_t port)
{
    HcommChannelDesc desc;
    HcommChannelDescInit(&desc, 1);
    desc.remoteEndpoint = endpoint_at(address);
    desc.notifyNum = NOTIFY_NUM;
    desc.role = role;
    desc.port = (uint16_t)port;
    return desc;
}

int32_t settled_status(ChannelHandle channel)
{
    const uint64_t until_ns = kit_now_ns() + WAIT_S * KIT_NS_PER_S;
    int32_t status = -1;
    while (HcommChannelGetStatus(&channel, 1, &status) == 0 && status == HCOMM_CHANNEL_STATUS_CONNECTING &&
           kit_now_ns() < until_ns)
        usleep(200);
    return status;
}

size_t count_entries(const char *folder)
{
    DIR *directory = opendir(folder);
    size_t count = 0;
    assert_non_null(directory);
    while (readdir(directory) != NULL)
        count++;
    closedir(directory);
    return count;
}

static int64_t side_open(uint64_t bytes)
{
    const EndpointDesc desc = endpoint_at(test_address);
    void *shared = NULL;

    OK(HcommEndpointCreate(&desc, &me.endpoint));
    OK(HcommNicMemAlloc(bytes, &shared));
    me.bytes = bytes;
    me.memory[0] = calloc(1, bytes + 1); /* so that no region adjoins another */
    me.memory[1] = shared;
    for (int i = 0; i < BUFFERS; i++)
        OK(HcommMemReg(me.endpoint, NULL, &(CommMem){COMM_MEM_TYPE_HOST, me.memory[i], bytes},
                       &me.handles[i]));
    OK(HcommEndpointGetListenPort(me.endpoint, &me.port));
    return me.port;
}

static int64_t side_create(uint64_t count, HcommSocketRole role, uint32_t port, enum naming naming)
{
    for (uint32_t n = 0; n < count; n++) {
        const uint32_t i = me.channel_count + (naming == NAMED_BACKWARDS ? (uint32_t)count - 1 - n : n);
        HcommChannelDesc desc = channel_to(test_address, role, port);
        char name[16];
        snprintf(name, sizeof name, "channel %u", i);
        desc.channelName = naming == ANONYMOUS ? NULL : name;
        OK(HcommChannelCreate(me.endpoint, COMM_ENGINE_CPU, &desc, 1, &me.channels[i]));
    }
    me.channel_count += (uint32_t)count;
    return 0;
}

static int64_t side_connect(void)
{
    int32_t worst = HCOMM_CHANNEL_STATUS_READY;
    for (uint32_t i = 0; i < me.channel_count && worst == HCOMM_CHANNEL_STATUS_READY; i++)
        worst = settled_status(me.channels[i]);
    return worst;
}

/* The pattern starts at the range's first byte, and never repeats. Polling it is a race by design. */
__attribute__((no_sanitize_thread)) static int64_t walk(const uint64_t *range, bool fills)
{
    typedef uint64_t loose_word __attribute__((aligned(1), may_alias));
    uint8_t *data = me.memory[range[0]] + range[1];
    const uint64_t step = range[3] * 0x9e3779b97f4a7c15U;
    uint64_t word = step;
    uint64_t at = 0;

    for (; at + sizeof word <= range[2]; at += sizeof word, word += step) {
        if (fills)
            *(volatile loose_word *)(data + at) = word;
        else if (*(volatile loose_word *)(data + at) != word)
            return (int64_t)at + 1;
    }
    for (; at < range[2]; at++, word >>= 8) {
        if (fills)
            data[at] = (uint8_t)word;
        else if (data[at] != (uint8_t)word)
            return (int64_t)at + 1;
    }
    return 0;
}

static int64_t side_stream(uint64_t bytes, uint64_t rounds, bool reads)
{
    int32_t result = 0;
    for (uint64_t i = 0; i < rounds && result == 0; i++)
        result = reads ? HcommReadNbi(me.channels[0], me.memory[0] + me.bytes / 2, me.remote[0], bytes)
                       : HcommWriteNbi(me.channels[0], me.remote[0] + me.bytes / 2, me.memory[0], bytes);
    return result != 0 ? result : HcommChannelFence(me.channels[0]);
}

static int64_t side_fork(void)
{
    const pid_t child = fork(); /* not child_fork(): it must outlive this process */
    if (child == 0)
        _exit(poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLRDHUP}, 1, WAIT_S * 1000) < 0);
    return child < 0;
}

static void stop_in_fault(int signal_number)
{
    (void)signal_number;
    raise(SIGSTOP);
}

static int64_t side_stall(void)
{
    OK(mprotect(me.memory[1] + MIB, MIB, PROT_NONE));
    signal(SIGSEGV, stop_in_fault);
    return HcommWriteNbi(me.channels[0], me.remote[1], me.memory[1], 2 * MIB);
}

static int64_t side_close(void)
{
    if (me.channel_count > 0)
        OK(HcommChannelDestroy(me.channels, me.channel_count));
    if (me.endpoint != NULL)
        OK(HcommEndpointDestroy(me.endpoint));
    OK(HcommNicMemFree(me.memory[1]));
    free(me.memory[0]);
    memset(&me, 0, sizeof me);
    return 0;
}

int64_t side_do(enum order order, const uint64_t *arguments)
{
    const uint64_t until_ns = kit_now_ns() + WAIT_S * KIT_NS_PER_S;
    const uint64_t a = arguments[0];
    void *blob = NULL;
    CommMem mem;

    switch (order) {
    case DO_OPEN:
        return side_open(a);
    case DO_CREATE:
        return side_create(a, (HcommSocketRole)arguments[1], (uint32_t)arguments[2],
                           (enum naming)arguments[3]);
    case DO_CONNECT:
        return side_connect();
    case DO_AWAIT_DATA:
        while (walk(arguments, false) != 0 && kit_now_ns() < until_ns)
            usleep(100);
        return walk(arguments, false);
    case DO_FILL:
    case DO_CHECK:
        return walk(arguments, order == DO_FILL);
    case DO_WAIT:
        return HcommChannelNotifyWait(me.channels[a], (uint32_t)arguments[1], (uint32_t)arguments[2]);
    case DO_RECORD:
        return HcommChannelNotifyRecord(me.channels[a], (uint32_t)arguments[1]);
    case DO_STREAM:
        return side_stream(a, arguments[1], arguments[2] != 0);
    case DO_WRITE_SECOND: {
        const int32_t result = HcommWriteNbi(me.channels[0], me.remote[1], me.memory[0], 8);
        return result != 0 ? result : HcommChannelFence(me.channels[0]);
    }
    case DO_STALL:
        return side_stall();
    case DO_UNREGISTER:
        return HcommMemUnreg(me.endpoint, me.handles[a]);
    case DO_FORK:
        return side_fork();
    case DO_EXPORT:
        OK(HcommMemExport(me.endpoint, me.handles[a], &blob, &message.blob_bytes));
        assert_in_range(message.blob_bytes, 1, sizeof message.blob);
        memcpy(message.blob, blob, message.blob_bytes);
        return 0;
    case DO_IMPORT:
        OK(HcommMemImport(me.endpoint, message.blob, message.blob_bytes, &mem));
        me.remote[a] = mem.addr;
        return 0;
    default:
        return side_close();
    }
}

int peer_main(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    while (read(STDIN_FILENO, &message, sizeof message) == sizeof message) {
        message.value = side_do((enum order)message.value, message.arguments);
        if (send(STDIN_FILENO, &message, sizeof message, MSG_NOSIGNAL) != sizeof message)
            break;
    }
    return (int)side_close();
}

void peer_order(enum order order, const uint64_t *arguments)
{
    message.value = order;
    memcpy(message.arguments, arguments, sizeof message.arguments);
    assert_int_equal(send(control_fd, &message, sizeof message, MSG_NOSIGNAL), sizeof message);
}

int64_t peer_answer(void)
{
    assert_int_equal(read(control_fd, &message, sizeof message), sizeof message);
    return message.value;
}

static void peer_start(void)
{
    posix_spawn_file_actions_t actions;
    char protocol[16];
    int ends[2];

    snprintf(protocol, sizeof protocol, "%d", (int)test_protocol);
    char *const argv[] = {"test_transport", protocol, (char *)test_address, "--peer", NULL};
    OK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends));
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    /* Under qemu-user this call is replaced, and an exec would not be. */
    OK(posix_spawn(&peer_pid, "/proc/self/exe", &actions, NULL, argv, environ));
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    control_fd = ends[0];
}

static int peer_collect(void)
{
    int status = 0;
    if (peer_pid != 0) {
        close(control_fd);
        status = child_wait(peer_pid);
    }
    peer_pid = 0;
    return status;
}

void peer_kill(void)
{
    kill(peer_pid, SIGKILL);
    peer_collect();
}

void pair_open(uint64_t bytes)
{
    peer_start();
    peer_port = (uint32_t)THERE(DO_OPEN, bytes);
    if (me.endpoint == NULL)
        HERE(DO_OPEN, bytes);
    for (uint64_t i = 0; i < BUFFERS; i++) {
        OK(THERE(DO_EXPORT, i));
        OK(HERE(DO_IMPORT, i));
        OK(HERE(DO_EXPORT, i));
        OK(THERE(DO_IMPORT, i));
    }
}

void pair_connect(uint64_t bytes, uint32_t channels)
{
    pair_open(bytes);
    OK(HERE(DO_CREATE, channels, HCOMM_SOCKET_ROLE_CLIENT, peer_port, NAMED));
    OK(THERE(DO_CREATE, channels, HCOMM_SOCKET_ROLE_SERVER, peer_port, NAMED_BACKWARDS));
    assert_int_equal(HERE(DO_CONNECT, 0), HCOMM_CHANNEL_STATUS_READY);
    assert_int_equal(THERE(DO_CONNECT, 0), HCOMM_CHANNEL_STATUS_READY);
}

/* The first case sets the baseline, as a library or a sanitizer may keep something from its first use. */
int pair_close(void **state)
{
    const uint64_t until_ns = kit_now_ns() + 10 * KIT_NS_PER_S;
    (void)state;

    side_close();
    if (peer_pid != 0)
        kill(peer_pid, SIGCONT);
    OK(peer_collect());
    if (descriptors_before == 0) {
        descriptors_before = count_entries("/proc/self/fd");
        threads_before = count_entries("/proc/self/task");
    }
    while (count_entries("/proc/self/task") > threads_before && kit_now_ns() < until_ns)
        usleep(1000); /* a joined thread is listed a moment longer */
    assert_in_range(count_entries("/proc/self/task"), 0, threads_before);
    assert_int_equal(count_entries("/proc/self/fd"), descriptors_before);
    return 0;
}
