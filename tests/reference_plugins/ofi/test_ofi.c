/* SPDX-License-Identifier: Apache-2.0 */
/* What libfabric's tcp provider would get wrong by itself. */
#include <fcntl.h>
#include <sched.h>

#include "kit_base.h"
#include "rig.h"

enum {
    LONG_BYTES = 64 * MIB, /* many times what the sockets hold */
    DESCRIPTORS = 256,
};

TEST(a_write_that_has_started_does_not_outlive_the_registration)
{
    const struct rig_pair pair = rig_connect(test_protocol, NULL, NULL);
    uint8_t *target = rig_memory(RIG_HEAP, LONG_BYTES);
    uint8_t *source = memset(rig_memory(RIG_HEAP, LONG_BYTES), 1, LONG_BYTES);
    HcommMemHandle lent = rig_lend(&pair, target, LONG_BYTES);

    rig_register(pair.peer, source, LONG_BYTES);
    OK(HcommWriteNbi(pair.at_peer, target, source, LONG_BYTES));
    for (const uint64_t end_ns = kit_now_ns() + WAIT_S * KIT_NS_PER_S; !*(volatile uint8_t *)target;) {
        assert_true(kit_now_ns() < end_ns);
        sched_yield();
    }
    OK(HcommMemUnreg(pair.owner, lent));
    target[LONG_BYTES - 1] = 2;
    OK(HcommChannelFence(pair.at_peer));
    assert_int_equal(target[LONG_BYTES - 1], 2);
}

TEST(no_descriptor_outlives_an_exec)
{
    bool was_open[DESCRIPTORS];
    for (int fd = 0; fd < DESCRIPTORS; fd++)
        was_open[fd] = fcntl(fd, F_GETFD) >= 0;
    const struct rig_pair pair = rig_connect(test_protocol, NULL, NULL);
    OK(HcommChannelNotifyRecordOnThread(0, pair.at_peer, 0));
    OK(HcommChannelFence(pair.at_peer));
    for (int fd = 0; fd < DESCRIPTORS; fd++)
        assert_true(was_open[fd] || fcntl(fd, F_GETFD) != 0);
}

TEST(ends_with_different_providers_refuse_each_other)
{
    EndpointHandle on_tcp = rig_endpoint(test_protocol);
    setenv("HCOMM_NIC_OFI_PROVIDER", "shm", 1);
    EndpointHandle on_shm = rig_endpoint(test_protocol);
    unsetenv("HCOMM_NIC_OFI_PROVIDER");
    uint32_t port = 0;
    ChannelHandle ends[2];

    OK(HcommEndpointGetListenPort(on_tcp, &port));
    HcommChannelDesc server = channel_to(test_address, HCOMM_SOCKET_ROLE_SERVER, port);
    HcommChannelDesc client = channel_to(test_address, HCOMM_SOCKET_ROLE_CLIENT, port);
    OK(HcommChannelCreate(on_tcp, COMM_ENGINE_CPU, &server, 1, &ends[0]));
    OK(HcommChannelCreate(on_shm, COMM_ENGINE_CPU, &client, 1, &ends[1]));
    assert_int_equal(settled_status(ends[1]), HCOMM_CHANNEL_STATUS_FAILED);
    OK(HcommChannelDestroy(ends, 2));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(no_descriptor_outlives_an_exec),
        RIG_TEST(a_write_that_has_started_does_not_outlive_the_registration),
        RIG_TEST(ends_with_different_providers_refuse_each_other),
    };
    test_protocol = (CommProtocol)1103;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
