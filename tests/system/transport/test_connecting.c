/* Pairing channels. */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/un.h>
#include <unistd.h>

#include "kit_base.h"
#include "side.h"

static void expect_paired_by_index(void)
{
    for (uint32_t i = 0; i < me.channel_count; i++)
        OK(HcommChannelNotifyRecord(me.channels[i], i % NOTIFY_NUM));
    for (uint32_t i = 0; i < me.channel_count; i++)
        OK(THERE(DO_WAIT, i, i % NOTIFY_NUM, WAIT_S));
}

static long context_switches(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw + usage.ru_nivcsw;
}

static void a_thousand_channels_share_one_port_and_one_thread(void **state)
{
    (void)state;

    pair_connect(MIB, 1);
    const size_t threads = count_entries("/proc/self/task");
    pair_close(NULL);
    pair_connect(MIB, is_ours_alone() ? MAX_CHANNELS : 50);
    expect_paired_by_index();
    assert_in_range(count_entries("/proc/self/task"), 0, threads);

    /* Idle channels wake nothing: this thread's own sleep, and a sanitizer's, are all there is. */
    const uint64_t until_ns = kit_now_ns() + 20 * KIT_NS_PER_S;
    for (long before = 0; is_ours_alone() && context_switches() - before > 4;) {
        assert_true(kit_now_ns() < until_ns);
        before = context_switches();
        usleep(100000);
    }
}

static void unnamed_channels_pair_in_order_of_creation(void **state)
{
    (void)state;
    pair_open(MIB);
    OK(THERE(DO_CREATE, 4, HCOMM_SOCKET_ROLE_SERVER, peer_port, ANONYMOUS));
    OK(HERE(DO_CREATE, 12, HCOMM_SOCKET_ROLE_CLIENT, peer_port, ANONYMOUS));
    OK(THERE(DO_CREATE, 8, HCOMM_SOCKET_ROLE_SERVER, peer_port, ANONYMOUS));
    OK(HERE(DO_CONNECT, 0));
    OK(THERE(DO_CONNECT, 0));
    expect_paired_by_index();
}

static void equal_addresses_need_no_roles(void **state)
{
    (void)state;
    pair_open(MIB);
    OK(THERE(DO_CREATE, 3, (uint64_t)HCOMM_SOCKET_ROLE_RESERVED, me.port, NAMED));
    OK(HERE(DO_CREATE, 3, (uint64_t)HCOMM_SOCKET_ROLE_RESERVED, me.port, NAMED));
    OK(HERE(DO_CONNECT, 0));
    OK(THERE(DO_CONNECT, 0));
    expect_paired_by_index();
}

static ChannelHandle create(EndpointHandle endpoint, HcommChannelDesc desc)
{
    ChannelHandle channel = 0;
    OK(HcommChannelCreate(endpoint, COMM_ENGINE_CPU, &desc, 1, &channel));
    return channel;
}

/* Offered memory needs no import, and only what memHandles names is offered. */
static void one_thread_connects_both_ends_and_offers_memory(void **state)
{
    const EndpointDesc desc = endpoint_at(test_address);
    static uint8_t source[64] = "offered";
    EndpointHandle other = NULL;
    HcommMemHandle handle = NULL;
    (void)state;

    HERE(DO_OPEN, MIB);
    OK(HcommEndpointCreate(&desc, &other));
    OK(HcommMemReg(other, "source", &(CommMem){COMM_MEM_TYPE_HOST, source, sizeof source}, &handle));
    HcommChannelDesc serving = channel_to(test_address, HCOMM_SOCKET_ROLE_SERVER, me.port);
    serving.memHandles = me.handles;
    serving.memHandleNum = 1;
    const ChannelHandle client = create(other, channel_to(test_address, HCOMM_SOCKET_ROLE_CLIENT, me.port));
    assert_int_equal(HcommChannelNotifyRecord(client, 0), HCCL_E_UNAVAIL);
    me.channels[me.channel_count++] = create(me.endpoint, serving);
    OK(settled_status(client));

    assert_int_equal(HcommWriteNbi(client, me.memory[1], source, sizeof source), HCCL_E_PARA);
    OK(HcommWriteWithNotifyNbi(client, me.memory[0], source, sizeof source, 1));
    OK(HcommChannelFence(client));
    OK(HcommChannelDestroy(&client, 1));
    OK(HcommEndpointDestroy(other));

    /* The client came and went before the server looked, and nothing is lost. */
    OK(settled_status(me.channels[0]));
    OK(HERE(DO_WAIT, 0, 1, WAIT_S));
    assert_string_equal((char *)me.memory[0], "offered");
}

static void only_the_declared_peer_is_admitted(void **state)
{
    const EndpointDesc desc = endpoint_at("127.0.0.2");
    EndpointHandle stranger = NULL;
    int32_t status = -1;
    (void)state;

    HERE(DO_OPEN, MIB);
    setenv("HCOMM_NIC_SHM_CONNECT_TIMEOUT_MS", "300", 1);
    setenv("HCOMM_NIC_SOCKET_CONNECT_TIMEOUT_MS", "300", 1);
    OK(HcommEndpointCreate(&desc, &stranger));
    unsetenv("HCOMM_NIC_SHM_CONNECT_TIMEOUT_MS");
    unsetenv("HCOMM_NIC_SOCKET_CONNECT_TIMEOUT_MS");
    OK(HERE(DO_CREATE, 1, HCOMM_SOCKET_ROLE_SERVER, me.port, ANONYMOUS));
    const ChannelHandle client =
        create(stranger, channel_to(test_address, HCOMM_SOCKET_ROLE_CLIENT, me.port));
    assert_int_equal(settled_status(client), HCOMM_CHANNEL_STATUS_TIMEOUT);
    OK(HcommChannelGetStatus(me.channels, 1, &status));
    assert_int_equal(status, HCOMM_CHANNEL_STATUS_CONNECTING);
    OK(HcommChannelDestroy(&client, 1));
    OK(HcommEndpointDestroy(stranger));
}

static int dial_own_listener(void)
{
    const EndpointDesc desc = endpoint_at(test_address);
    struct sockaddr_storage name = {0};
    struct kit_address address;
    socklen_t length;

    kit_address_from_comm(&desc.commAddr, &address);
    if (test_protocol == COMM_PROTOCOL_PCIE) {
        struct sockaddr_un *local = (struct sockaddr_un *)&name;
        local->sun_family = AF_UNIX;
        length = offsetof(struct sockaddr_un, sun_path) + 1 +
                 sprintf(local->sun_path + 1, "hcomm-nic/shm/%u/%s/%u", geteuid(), test_address, me.port);
    } else {
        length = kit_address_to_socket(&address, (uint16_t)me.port, &address, &name);
    }
    const int fd = socket(name.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    OK(connect(fd, (struct sockaddr *)&name, length));
    return fd;
}

static void garbage_on_the_port_harms_nothing(void **state)
{
    int silent[200];
    uint64_t random = 3;
    (void)state;

    pair_open(MIB);
    OK(HERE(DO_CREATE, 1, HCOMM_SOCKET_ROLE_SERVER, me.port, NAMED));
    for (int i = 0; i < 200; i++) {
        uint8_t junk[400] = "HNIC\0\1\0\1\0\0\0";
        const int fd = dial_own_listener();
        for (size_t at = (size_t)i % 12; at < sizeof junk; at++)
            junk[at] = (uint8_t)test_random(&random);
        assert_true(send(fd, junk, 1 + test_random(&random) % sizeof junk, MSG_NOSIGNAL) > 0);
        close(fd);
    }
    for (int i = 0; i < 200; i++)
        silent[i] = dial_own_listener();
    OK(THERE(DO_CREATE, 1, HCOMM_SOCKET_ROLE_CLIENT, me.port, NAMED));
    OK(HERE(DO_CONNECT, 0));
    OK(THERE(DO_CONNECT, 0));
    expect_paired_by_index();
    for (int i = 0; i < 200; i++)
        close(silent[i]);
}

int run_connecting_tests(void)
{
    const struct CMUnitTest connecting[] = {
        cmocka_unit_test_teardown(a_thousand_channels_share_one_port_and_one_thread, pair_close),
        cmocka_unit_test_teardown(unnamed_channels_pair_in_order_of_creation, pair_close),
        cmocka_unit_test_teardown(equal_addresses_need_no_roles, pair_close),
        cmocka_unit_test_teardown(one_thread_connects_both_ends_and_offers_memory, pair_close),
    };
    /* The listener is the kit's, so two transports are enough. */
    const struct CMUnitTest listener[] = {
        cmocka_unit_test_teardown(only_the_declared_peer_is_admitted, pair_close),
        cmocka_unit_test_teardown(garbage_on_the_port_harms_nothing, pair_close),
    };
    const int failed = cmocka_run_group_tests(connecting, NULL, NULL);
    return failed + (is_ours_alone() ? cmocka_run_group_tests(listener, NULL, NULL) : 0);
}
