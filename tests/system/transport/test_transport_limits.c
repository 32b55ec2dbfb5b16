/* The limits of the kit's transports, at and past each, on sockets of this process and under a cap. */
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "kit_base.h"
#include "kit_dma.h"
#include "kit_link.h"
#include "side.h"

enum {
    MOST = 65536,
    HELLO_BYTES = 35,
};

static int log_fd;

/* Background threads log too, so this waits. What it has seen is forgotten. */
static void expect_logged(const char *words)
{
    static char text[1 << 16];
    const uint64_t until_ns = kit_now_ns() + WAIT_S * KIT_NS_PER_S;

    for (;; usleep(1000)) {
        const ssize_t bytes = pread(log_fd, text, sizeof text - 1, 0);
        text[bytes > 0 ? bytes : 0] = '\0';
        if (strstr(text, words) != NULL)
            break;
        if (kit_now_ns() > until_ns)
            fail_msg("\"%s\" is not in: %s", words, text);
    }
    OK(ftruncate(log_fd, 0));
}

#define REFUSED(call, result, words) (assert_int_equal(call, result), expect_logged(words))

static int32_t register_byte(const char *tag, uint64_t offset, HcommMemHandle *handle)
{
    return HcommMemReg(me.endpoint, tag, &(CommMem){COMM_MEM_TYPE_HOST, me.memory[0] + offset, 1}, handle);
}

static int32_t create(HcommChannelDesc desc)
{
    const int32_t result =
        HcommChannelCreate(me.endpoint, COMM_ENGINE_CPU, &desc, 1, &me.channels[me.channel_count]);
    me.channel_count += result == 0;
    return result;
}

static void tags_notifies_and_transfers(void **state)
{
    HcommMemHandle handle;
    char tag[257] = "";
    (void)state;

    HERE(DO_OPEN, MIB);
    OK(register_byte(memset(tag, 't', 255), 0, &handle));
    REFUSED(register_byte(memset(tag, 't', 256), 0, &handle), HCCL_E_PARA, "at most 255 bytes");

    HcommChannelDesc desc = channel_to(test_address, HCOMM_SOCKET_ROLE_SERVER, me.port);
    desc.notifyNum = MOST + 1;
    REFUSED(create(desc), HCCL_E_PARA, "the most is 65536");
    desc.notifyNum = MOST;
    desc.exchangeAllMems = true;
    OK(create(desc));
    desc.role = HCOMM_SOCKET_ROLE_CLIENT;
    OK(create(desc));
    OK(HERE(DO_CONNECT, 0));
    OK(HcommWriteWithNotifyNbi(me.channels[1], me.memory[1], me.memory[0], MIB, MOST - 1));
    OK(HERE(DO_WAIT, 0, MOST - 1, WAIT_S));
    REFUSED(HcommWriteNbi(me.channels[1], me.memory[1], me.memory[0], MIB + 1), HCCL_E_PARA,
            "not inside one region");
}

static void every_registration_can_be_offered(void **state)
{
    static HcommMemHandle handles[MOST + 1];
    (void)state;

    HERE(DO_OPEN, MIB);
    OK(HcommMemUnreg(me.endpoint, me.handles[0]));
    OK(HcommMemUnreg(me.endpoint, me.handles[1]));
    for (uint64_t i = 0; i < MOST; i++)
        OK(register_byte(NULL, i, &handles[i]));
    REFUSED(register_byte(NULL, MOST, &handles[MOST]), HCCL_E_UNAVAIL, "at most 65536 registrations");

    HcommChannelDesc desc = channel_to(test_address, HCOMM_SOCKET_ROLE_SERVER, me.port);
    desc.memHandles = handles;
    desc.memHandleNum = MOST + 1;
    REFUSED(create(desc), HCCL_E_PARA, "the most is 65536");
    desc.memHandleNum = MOST;
    OK(create(desc));
    OK(create(channel_to(test_address, HCOMM_SOCKET_ROLE_CLIENT, me.port)));
    OK(HERE(DO_CONNECT, 0));
    me.memory[0][0] = 7;
    OK(HcommWriteNbi(me.channels[1], me.memory[0] + MOST - 1, me.memory[0], 1));
    OK(HcommChannelFence(me.channels[1]));
    assert_int_equal(me.memory[0][MOST - 1], 7);
}

static void a_timeout_is_at_most_a_day(void **state)
{
    const EndpointDesc desc = endpoint_at(test_address);
    (void)state;

    setenv("HCOMM_NIC_SOCKET_CONNECT_TIMEOUT_MS", "86400001", 1);
    REFUSED(HcommEndpointCreate(&desc, &me.endpoint), HCCL_E_PARA, "from 1 to 86400000");
    setenv("HCOMM_NIC_SOCKET_CONNECT_TIMEOUT_MS", "86400000", 1);
    OK(HcommEndpointCreate(&desc, &me.endpoint));
    unsetenv("HCOMM_NIC_SOCKET_CONNECT_TIMEOUT_MS");
}

static int dial_with(int fd)
{
    const struct sockaddr_in name = {AF_INET, htons((uint16_t)me.port), {htonl(INADDR_LOOPBACK)}, {0}};
    OK(connect(fd, (const struct sockaddr *)&name, sizeof name));
    return fd;
}

static int dial(void)
{
    return dial_with(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
}

static void send_header(int fd, enum kit_message_type type, uint32_t bytes)
{
    uint8_t header[KIT_MESSAGE_HEADER_BYTES] = {'H', 'N', 'I', 'C', 0, 1, 0, (uint8_t)type};
    kit_put32(header + 8, bytes);
    assert_int_equal(send(fd, header, sizeof header, MSG_NOSIGNAL), sizeof header);
}

static int dial_and_greet(void)
{
    uint8_t hello[HELLO_BYTES] = {[33] = 2}; /* wire version 2 */
    const int fd = dial();
    kit_put32(hello, (uint32_t)test_protocol);
    send_header(fd, KIT_MESSAGE_HELLO, sizeof hello);
    assert_int_equal(send(fd, hello, sizeof hello, MSG_NOSIGNAL), sizeof hello);
    return fd;
}

static size_t count_hung_up(const int *fds, size_t count, int wait_ms)
{
    struct pollfd ends[600];
    for (size_t i = 0; i < count; i++)
        ends[i] = (struct pollfd){.fd = fds[i], .events = POLLRDHUP};
    return (size_t)poll(ends, count, wait_ms);
}

static void close_all(const int *fds, size_t count)
{
    for (size_t i = 0; i < count; i++)
        close(fds[i]);
}

static void a_message_is_refused_by_its_header(void **state)
{
    (void)state;
    HERE(DO_OPEN, MIB);
    int fd = dial();
    send_header(fd, KIT_MESSAGE_HELLO, 257);
    expect_logged("limit of 256 bytes");
    close(fd);

    OK(create(channel_to(test_address, HCOMM_SOCKET_ROLE_SERVER, me.port)));
    fd = dial_and_greet();
    send_header(fd, KIT_MESSAGE_OFFER, 16 * MIB + 1);
    REFUSED(settled_status(me.channels[0]), HCOMM_CHANNEL_STATUS_FAILED, "16 MiB for an offer");
    close(fd);
}

static void strangers_are_limited_in_number(void **state)
{
    int fds[513];
    (void)state;

    HERE(DO_OPEN, MIB);
    for (size_t i = 0; i < 129; i++)
        fds[i] = dial();
    expect_logged("limit of 128 silent ones");
    assert_int_equal(count_hung_up(fds, 1, WAIT_S * 1000), 1);
    assert_int_equal(count_hung_up(fds, 129, 0), 1);
    close_all(fds, 129);

    for (size_t i = 0; i < 513; i++)
        fds[i] = dial_and_greet();
    expect_logged("limit of 512 that wait");
    assert_int_equal(count_hung_up(fds, 513, WAIT_S * 1000), 1);
    close_all(fds, 513);
}

static void strangers_are_limited_in_time(void **state)
{
    (void)state;
    HERE(DO_OPEN, MIB);
    const int fds[] = {dial(), dial_and_greet()};
    expect_logged("limit of 10 s");
    assert_int_equal(count_hung_up(&fds[0], 1, WAIT_S * 1000) + count_hung_up(&fds[1], 1, WAIT_S * 1000), 2);
    close_all(fds, 2);
}

static void a_stranger_does_not_hide_a_lack_of_descriptors(void **state)
{
    struct rlimit files;
    (void)state;

    HERE(DO_OPEN, MIB);
    const int fds[] = {socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), dial()};
    send_header(fds[1], KIT_MESSAGE_DONE, 0);
    expect_logged("does not speak this protocol");
    OK(getrlimit(RLIMIT_NOFILE, &files));
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, files.rlim_max}));
    dial_with(fds[0]);
    expect_logged("Too many open files; raise ulimit -n");
    REFUSED(register_byte(NULL, 0, &(HcommMemHandle){0}), HCCL_E_SYSCALL, "/proc/self/maps");
    OK(setrlimit(RLIMIT_NOFILE, &files));
    close_all(fds, 2);
}

/* The log goes to a file that can be searched. CMocka's own output is on stdout from here on. */
static void capture_log(void)
{
    char path[64];

    log_fd = memfd_create("log", MFD_CLOEXEC);
    snprintf(path, sizeof path, "/proc/self/fd/%d", log_fd);
    setenv("HCOMM_NIC_LOG_LEVEL", "info", 1);
    setenv("CMOCKA_MESSAGE_OUTPUT", "TAP", 1);
    stderr = fopen(path, "ae");
    assert_non_null(stderr);
    setvbuf(stderr, NULL, _IONBF, 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest quick[] = {
        cmocka_unit_test_teardown(tags_notifies_and_transfers, pair_close),
        cmocka_unit_test_teardown(a_timeout_is_at_most_a_day, pair_close),
        cmocka_unit_test_teardown(a_message_is_refused_by_its_header, pair_close),
        cmocka_unit_test_teardown(strangers_are_limited_in_number, pair_close),
        cmocka_unit_test_teardown(a_stranger_does_not_hide_a_lack_of_descriptors, pair_close),
    };
    const struct CMUnitTest slow[] = {
        cmocka_unit_test_teardown(every_registration_can_be_offered, pair_close),
        cmocka_unit_test_teardown(strangers_are_limited_in_time, pair_close),
    };
    struct rlimit files;

    test_protocol = (CommProtocol)1100;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
#if !defined(KIT_THREAD_SANITIZER) && !defined(__SANITIZE_ADDRESS__)
    setrlimit(RLIMIT_AS, &(struct rlimit){512 * MIB, 512 * MIB});
    setrlimit(RLIMIT_CPU, &(struct rlimit){30, 30});
#endif
    capture_log();
    return argc > 1 && strcmp(argv[1], "--slow") == 0 ? cmocka_run_group_tests(slow, NULL, NULL)
                                                      : cmocka_run_group_tests(quick, NULL, NULL);
}
