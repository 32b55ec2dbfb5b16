/* The RoCE plugin on the kernel's verbs. Runs only in the guest, whose network network.sh describes. */
#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "child.h"
#include "rdma_fixture.h"

enum {
    ROCE_PORT = 4791,
    NOBODY = 65534,
};

static void run(const char *command)
{
    assert_int_equal(child_run(ARGUMENTS("sh", "-c", command), NULL, NULL), 0);
}

static void retry(struct pair *pair, uint32_t count, uint32_t interval)
{
    pair->a.desc.roceAttr.retryCnt = pair->b.desc.roceAttr.retryCnt = count;
    pair->a.desc.roceAttr.retryInterval = pair->b.desc.roceAttr.retryInterval = interval;
}

static void transfers_cross_the_wire(void **state)
{
    struct pair *pair = *state;

    pair->a.desc.roceAttr.cqAttrFlags = 1;
    assert_int_equal(connect_pair(pair), 0);
    assert_logged("192.0.2.1 uses rxe0 port 1");
    assert_logged("192.0.2.2 uses rxe1 port 1");
    assert_logged("MTU 4096, 128 bytes inline");
    assert_int_equal(exercise(pair, 16), 0);
    assert_int_equal(exercise(pair, REGION_BYTES), 0);
}

static void ipv6_works(void **state)
{
    struct pair *pair = *state;

    set_address(&pair->a, "2001:db8::1");
    set_address(&pair->b, "2001:db8::1");
    assert_int_equal(connect_pair(pair), 0);
    assert_int_equal(exercise(pair, 20000), 0);
}

static void the_smaller_mtu_is_used(void **state)
{
    struct pair *pair = *state;

    run("ip link set wire1 mtu 1500");
    assert_int_equal(connect_pair(pair), 0);
    assert_int_equal(exercise(pair, 20000), 0);
    run("ip link set wire1 mtu 4200");
    assert_false(log_has("MTU 4096, 128 bytes"));
    assert_logged("MTU 1024, 128 bytes");
}

static void stripes_carry_their_ports_and_class(void **state)
{
    static uint16_t ports[] = {0xc000, 53812, 0xffff};
    const struct sockaddr_ll wire = {.sll_family = AF_PACKET,
                                     .sll_protocol = htons(ETH_P_IP),
                                     .sll_ifindex = (int)if_nametoindex("wire1")};
    const int capture = socket(AF_PACKET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct pair *pair = *state;
    uint8_t packet[28];
    unsigned seen = 0;

    pair->a.desc.roceAttr.queueNum = pair->b.desc.roceAttr.queueNum = 3;
    pair->a.desc.roceAttr.qpThreshold = 1024;
    pair->a.desc.roceAttr.srcPortList = ports;
    pair->a.desc.roceAttr.tc = 96;
    assert_int_equal(connect_pair(pair), 0);
    assert_int_equal(bind(capture, (const struct sockaddr *)&wire, sizeof wire), 0);
    check_notifies_follow_data(pair, 30001, 10);
    while (recv(capture, packet, sizeof packet, 0) == sizeof packet) {
        if (packet[9] != IPPROTO_UDP || (packet[22] << 8 | packet[23]) != ROCE_PORT)
            continue;
        size_t queue = 0;
        while (queue < 3 && ports[queue] != (packet[20] << 8 | packet[21]))
            queue++;
        seen |= 1U << queue;
        assert_int_equal(packet[1] & 0xfc, 96);
    }
    close(capture);
    assert_int_equal(seen, 7);
}

static void loss_is_recovered(void **state)
{
    struct pair *pair = *state;

    retry(pair, 7, 12);
    pair->a.desc.roceAttr.queueNum = pair->b.desc.roceAttr.queueNum = 2;
    pair->a.desc.roceAttr.qpThreshold = 8192;
    assert_int_equal(connect_pair(pair), 0);
    run("tc qdisc add dev wire0 root netem loss 5% && tc qdisc add dev wire1 root netem loss 5%");
    assert_int_equal(exercise(pair, 200000), 0);
    check_notifies_follow_data(pair, 100000, 6);
    run("tc -s qdisc show | grep -q 'dropped [1-9]'");
    run("tc qdisc del dev wire0 root && tc qdisc del dev wire1 root");
}

/* This kernel takes 7 retries as for ever, which leaves it to the plugin's own deadline. */
static void a_dead_path_fails_and_a_new_channel_works(void **state)
{
    struct pair *pair = *state;

    set_option("PEER_TIMEOUT_MS", "1500");
    for (int endless = 0; endless < 2; endless++) {
        retry(pair, endless ? 7 : 2, 12);
        assert_int_equal(connect_pair(pair), 0);
        run("tc qdisc add dev wire0 root netem loss 100%");
        const int32_t result = transfer_until_failure(pair);
        run("tc qdisc del dev wire0 root");
        assert_int_equal(result, HCCL_E_NETWORK);
        assert_logged(endless ? "silent for 1500 ms" : "retries exceeded");
    }
    assert_int_equal(connect_pair(pair), 0);
    assert_int_equal(exercise(pair, 20000), 0);
}

static void await_status(ChannelHandle channel, int32_t wanted)
{
    int32_t status = HCOMM_CHANNEL_STATUS_CONNECTING;
    for (int i = 0; i < WAIT_S * 1000 && status == HCOMM_CHANNEL_STATUS_CONNECTING; i++) {
        usleep(1000);
        HcommChannelGetStatus(&channel, 1, &status);
    }
    if (status != wanted)
        _exit(1);
}

/* The child makes an endpoint of its own, as a forked process must, and is then killed. */
static void a_killed_peer_fails_the_channel(void **state)
{
    struct pair *pair = *state;

    assert_int_equal(create_channel(pair, &pair->b), 0);
    const pid_t child = child_fork();
    if (child == 0) {
        if (create_channel(pair, &pair->a) == 0) {
            await_status(pair->a.channel, HCOMM_CHANNEL_STATUS_READY);
            HcommChannelNotifyWait(pair->a.channel, 0, WAIT_S);
        }
        raise(SIGKILL);
    }
    await_status(pair->b.channel, HCOMM_CHANNEL_STATUS_READY);
    assert_int_equal(HcommReadNbi(pair->b.channel, pair->b.memory, pair->a.memory, 1000), 0);
    assert_int_equal(HcommChannelFence(pair->b.channel), 0);
    assert_int_equal(HcommChannelNotifyRecord(pair->b.channel, 0), 0);
    assert_int_equal(HcommChannelNotifyWait(pair->b.channel, 0, WAIT_S), HCCL_E_NETWORK);
    assert_logged("has died");
    assert_int_equal(child_wait(child), -SIGKILL);
    assert_int_equal(connect_pair(pair), 0);
    assert_int_equal(exercise(pair, 20000), 0);
}

/* Without the kernel's copy at fork, the parent's writes would move it off the pages that the device has. */
static void a_parent_keeps_its_channels_across_fork(void **state)
{
    struct pair *pair = *state;

    assert_int_equal(connect_pair(pair), 0);
    assert_int_equal(exercise(pair, 20000), 0);
    const pid_t child = child_fork();
    if (child == 0) {
        sleep(WAIT_S);
        _exit(0);
    }
    const int32_t result = exercise(pair, 20000);
    child_stop(child, SIGKILL);
    assert_int_equal(result, 0);
}

static void unregistered_memory_is_out_of_reach(void **state)
{
    struct pair *pair = *state;

    assert_int_equal(connect_pair(pair), 0);
    assert_int_equal(HcommMemUnreg(pair->b.endpoint, pair->b.handle), 0);
    assert_int_equal(transfer_until_failure(pair), HCCL_E_REMOTE);
    assert_logged("remote access error");
}

static void failures_to_pin_are_explained(void **state)
{
    const CommMem read_only = {COMM_MEM_TYPE_HOST,
                               mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096};
    struct pair *pair = *state;
    HcommMemHandle handle = NULL;

    /* Root is exempt from the limit. */
    assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){512 << 10, RLIM_INFINITY}), 0);
    assert_int_equal(seteuid(NOBODY), 0);
    const int32_t result = open_end(pair, &pair->a);
    assert_int_equal(seteuid(0), 0);
    assert_int_equal(result, HCCL_E_MEMORY);
    assert_logged("cannot pin 1048576 bytes: Cannot allocate memory; the memlock limit is 512 KiB");
    assert_int_equal(HcommMemReg(pair->a.endpoint, "constant", &read_only, &handle), HCCL_E_PARA);
    assert_logged("must be mapped and writable");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        PAIR_TEST(transfers_cross_the_wire),
        PAIR_TEST(ipv6_works),
        PAIR_TEST(the_smaller_mtu_is_used),
        PAIR_TEST(stripes_carry_their_ports_and_class),
        PAIR_TEST(loss_is_recovered),
        PAIR_TEST(a_dead_path_fails_and_a_new_channel_works),
        PAIR_TEST(a_killed_peer_fails_the_channel),
        PAIR_TEST(a_parent_keeps_its_channels_across_fork),
        PAIR_TEST(unregistered_memory_is_out_of_reach),
        PAIR_TEST(failures_to_pin_are_explained),
    };

    /* The cases change the network. */
    if (access("/run/exchange/command", F_OK) != 0) {
        fputs("Run this through tests/system/soft_roce/in_guest.sh.\n", stderr);
        return 2;
    }
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    fixture_addresses[0] = "192.0.2.1";
    fixture_addresses[1] = "192.0.2.2";
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
