/* What only RoCE has: GID tables, MTUs, several queue pairs and their attributes. */
#include <errno.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/utsname.h>

#include "mock_fabric.h"
#include "roce.h"

static void the_gid_is_found_in_a_shifted_table(void **state)
{
    struct pair *pair = *state;

    use_fabric(", 'index_shift': 9", "", " ");
    assert_int_equal(connect_pair(pair), 0);
    assert_logged("127.0.0.1 uses a port 1");
    assert_logged("GID 12 (127.0.0.1)");
    assert_logged("GID 3 (127.0.0.2)");
    assert_int_equal(exercise(pair, 9000), 0);
}

#define IPV6_ONLY \
    "{'version': 1, 'devices': [{'name': 'six', 'kind': 'verbs', 'addresses': ['2001:db8::1']}]}"

static void an_ipv6_table_serves_its_own_address(void **state)
{
    struct pair *pair = *state;

    use_fabric_text(IPV6_ONLY);
    assert_int_equal(open_end(pair, &pair->a), HCCL_E_NOT_FOUND);
    assert_logged("no RoCE v2 GID is 127.0.0.1");
    assert_logged("six:1[3] 2001:db8::1");
    set_address(&pair->a, "2001:db8::1");
    assert_int_equal(open_end(pair, &pair->a), 0);
    assert_logged("GID 3 (2001:db8::1)");
}

static void a_named_device_carries_another_address(void **state)
{
    struct pair *pair = *state;

    use_fabric_text(IPV6_ONLY);
    set_option("DEVICE", "six:1");
    assert_int_equal(connect_pair(pair), 0);
    assert_logged("GID 3 (2001:db8::1)");
    assert_int_equal(exercise(pair, 9000), 0);
    close_pair(pair);
    set_option("DEVICE", "six:2");
    assert_int_equal(open_end(pair, &pair->a), HCCL_E_NOT_FOUND);
    assert_logged("no GID fits HCOMM_NIC_ROCE_DEVICE=\"six:2\"");
}

static void a_gid_index_is_taken_on_the_port_with_the_address(void **state)
{
    struct pair *pair = *state;

    use_plain_fabric();
    set_option("GID_INDEX", "1");
    assert_int_equal(connect_pair(pair), 0);
    assert_logged("127.0.0.2 uses b port 1");
    assert_logged("GID 1 (fe80::ff:fe00:2)");
    assert_int_equal(exercise(pair, 9000), 0);
    close_pair(pair);

    /* Another device's entry of that number is no substitute. */
    use_fabric("", ", 'index_shift': 9", " ");
    set_option("GID_INDEX", "3");
    assert_int_equal(open_end(pair, &pair->b), HCCL_E_NOT_FOUND);
}

static void gids_of_two_ip_versions_are_refused(void **state)
{
    struct pair *pair = *state;

    use_fabric_text("{'version': 1, 'devices': [{'name': 'a', 'kind': 'verbs', 'addresses': ['127.0.0.1']},"
                    "{'name': 'b', 'kind': 'verbs', 'addresses': ['2001:db8::2', '127.0.0.2']}]}");
    set_option("GID_INDEX", "3");
    assert_int_not_equal(connect_pair(pair), 0);
    assert_logged("give both ends GIDs of one IP version");
}

static void no_device_and_a_dead_link_are_explained(void **state)
{
    struct pair *pair = *state;

    use_fabric_text("{'version': 1, 'devices': []}");
    assert_int_equal(open_end(pair, &pair->a), HCCL_E_UNAVAIL);
    assert_logged("no RoCE v2 device");
    use_fabric(", 'port_up': false", "", " ");
    assert_int_equal(create_channel(pair, &pair->a), HCCL_E_UNAVAIL);
    assert_logged("check the link");
}

static void devices_are_listed(void **state)
{
    const void *extension = NULL;
    HcommNicDeviceInfo devices[4];
    uint32_t count = 0;

    (void)state;
    use_fabric(", 'mtu': 1024", ", 'port_up': false", " ");
    assert_int_equal(HcommNicGetExtension(COMM_PROTOCOL_ROCE, "caps", 1, &extension), 0);
    const HcommNicCaps *caps = extension;
    assert_int_equal(caps->getDevices(COMM_PROTOCOL_ROCE, NULL, 0, &count), 0);
    assert_int_equal(count, 4);
    assert_int_equal(caps->getDevices(COMM_PROTOCOL_ROCE, devices, 4, &count), 0);
    assert_string_equal(devices[0].name, "a");
    assert_int_equal(devices[0].addr.type, COMM_ADDR_TYPE_IP_V4);
    assert_int_equal(devices[0].mtuBytes, 1024);
    assert_int_equal(devices[0].rateMbps, 100000);
    assert_true(devices[0].up && !devices[1].up);
    assert_int_equal(devices[2].addr.type, COMM_ADDR_TYPE_IP_V6);
}

static void the_smaller_mtu_is_used(void **state)
{
    struct pair *pair = *state;

    for (int small = 0; small < 2; small++) {
        log_clear();
        use_fabric(small == 0 ? ", 'mtu': 512" : "", small == 1 ? ", 'mtu': 512" : "", " ");
        assert_int_equal(connect_pair(pair), 0);
        assert_logged("MTU 512, 128 bytes inline, tc 132, sl 4");
        assert_int_equal(exercise(pair, 9000), 0);
        close_pair(pair);
    }
}

static void stripe(struct pair *pair, uint32_t queues)
{
    pair->a.desc.roceAttr.queueNum = pair->b.desc.roceAttr.queueNum = queues;
    pair->a.desc.roceAttr.qpThreshold = pair->b.desc.roceAttr.qpThreshold = 1024;
}

static void notifies_follow_their_stripes(void **state)
{
    struct pair *pair = *state;

    use_fabric(", 'jitter_us': 2000", "", " ");
    set_option("QUEUE_DEPTH", "4");
    stripe(pair, 32);
    pair->b.desc.roceAttr.queueNum = 5;
    assert_int_equal(connect_pair(pair), 0);
    assert_logged("5 queue pairs");
    check_notifies_follow_data(pair, 20001, 20);
    check_notifies_follow_data(pair, 2048, 20);
    assert_int_equal(exercise(pair, 100000), 0);
}

static void stripes_are_split_at_the_limit(void **state)
{
    struct pair *pair = *state;

    use_fabric(", 'max_transfer_bytes': 1500, 'max_queue_depth': 4", "", " ");
    stripe(pair, 32);
    assert_int_equal(connect_pair(pair), 0);
    assert_int_equal(exercise(pair, 200004), 0);
}

/* One flow is dropped, so only a transfer that reaches the queue pair with that source port fails. */
static void each_queue_pair_has_its_source_port(void **state)
{
    static uint16_t ports[] = {50000, 0, 0xc000 + 0x1234};
    struct pair *pair = *state;

    use_fabric("", "", "{'kind': 'loss', 'flow_label': %d, 'probability': 1}", 0x1234);
    stripe(pair, 3);
    pair->a.desc.roceAttr.srcPortList = ports;
    pair->a.desc.roceAttr.retryCnt = 0;
    pair->a.desc.roceAttr.retryInterval = 5;
    assert_int_equal(connect_pair(pair), 0);
    assert_int_equal(exercise(pair, 3068), 0);
    assert_int_equal(HcommWriteNbi(pair->a.channel, pair->b.memory, pair->a.memory, 3072), 0);
    assert_int_equal(HcommChannelFence(pair->a.channel), HCCL_E_NETWORK);
}

/* Retries are endless, and the first queue pair and the peer's software stay well. */
static void one_dead_path_among_the_stripes_fails_the_channel(void **state)
{
    static uint16_t ports[] = {0, 0, 0xc000 + 0x1234};
    struct pair *pair = *state;

    set_option("PEER_TIMEOUT_MS", "1000");
    use_fabric("", "", "{'kind': 'loss', 'flow_label': %d, 'probability': 1}", 0x1234);
    stripe(pair, 3);
    pair->a.desc.roceAttr.srcPortList = ports;
    assert_int_equal(connect_pair(pair), 0);
    assert_int_equal(HcommWriteWithNotifyNbi(pair->a.channel, pair->b.memory, pair->a.memory, 3072, 0), 0);
    assert_int_equal(HcommChannelNotifyWait(pair->a.channel, 0, 10), HCCL_E_NETWORK);
    assert_logged("the path of queue 2 was silent for 1000 ms");
}

/* Sits between one end and its device. */
static struct {
    int (*post_send)(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **refused);
    struct ibv_qp *_Atomic qp;
    _Atomic unsigned doorbells;
    _Atomic unsigned writes;
    _Atomic unsigned signalled;
} spy;

static int spy_on_post(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **refused)
{
    spy.qp = qp;
    spy.doorbells++;
    for (const struct ibv_send_wr *wr = first; wr != NULL; wr = wr->next) {
        spy.writes += wr->opcode == IBV_WR_RDMA_WRITE;
        spy.signalled += wr->opcode == IBV_WR_RDMA_WRITE && (wr->send_flags & IBV_SEND_SIGNALED);
    }
    return spy.post_send(qp, first, refused);
}

static void connect_with_spy(struct pair *pair)
{
    const void *caps = NULL;
    void *endpoint = NULL;

    assert_int_equal(open_end(pair, &pair->a), 0);
    assert_int_equal(HcommNicEndpointGetExtension(pair->a.endpoint, "caps", 1, &caps, &endpoint), 0);
    struct ibv_context_ops *ops = &roce_endpoint_of(endpoint)->device.context->ops;
    spy.post_send = ops->post_send;
    spy.doorbells = spy.writes = spy.signalled = 0;
    ops->post_send = spy_on_post;
    assert_int_equal(connect_pair(pair), 0);
}

static void one_write_in_64_is_signalled(void **state)
{
    struct pair *pair = *state;

    use_plain_fabric();
    connect_with_spy(pair);
    for (size_t i = 0; i < 200; i++)
        assert_int_equal(HcommWriteNbi(pair->a.channel, pair->b.memory, pair->a.memory, i % 2 ? 8 : 1000), 0);
    assert_int_equal(spy.writes, 200);
    assert_int_equal(spy.signalled, 3);
    assert_int_equal(HcommChannelFence(pair->a.channel), 0);
}

static void a_striped_batch_rings_once_for_each_queue_pair(void **state)
{
    struct pair *pair = *state;
    HcommBatchTransferDesc batch[11] = {[10].transType = HCOMM_TRANSFER_TYPE_NOTIFY_RECORD};

    use_plain_fabric();
    stripe(pair, 4);
    connect_with_spy(pair);
    fill(pair, pair->a.memory, 10 * 4096);
    for (size_t i = 0; i < 10; i++) {
        batch[i].transType = HCOMM_TRANSFER_TYPE_WRITE;
        batch[i].transferInfo.write.dst = pair->b.memory + i * 4096;
        batch[i].transferInfo.write.src = pair->a.memory + i * 4096;
        batch[i].transferInfo.write.len = 4096;
    }
    assert_int_equal(HcommBatchTransferOnThread(0, pair->a.channel, batch, 11), 0);
    assert_int_equal(spy.writes, 40);
    assert_int_equal(spy.doorbells, 4);
    assert_int_equal(HcommChannelNotifyWait(pair->b.channel, 0, WAIT_S), 0);
    assert_memory_equal(pair->b.memory, pair->a.memory, 10 * 4096);
}

static void assert_attributes(struct pair *pair, int tc, int sl, int retries, int interval)
{
    struct ibv_qp_attr attr;
    struct ibv_qp_init_attr init;

    connect_with_spy(pair);
    assert_int_equal(exercise(pair, 16), 0);
    assert_int_equal(ibv_query_qp(spy.qp, &attr, IBV_QP_AV | IBV_QP_RETRY_CNT | IBV_QP_TIMEOUT, &init), 0);
    assert_int_equal(attr.ah_attr.grh.traffic_class, tc);
    assert_int_equal(attr.ah_attr.sl, sl);
    assert_int_equal(attr.retry_cnt, retries);
    assert_int_equal(attr.timeout, interval);
    close_pair(pair);
}

static void attributes_reach_the_queue_pair(void **state)
{
    struct pair *pair = *state;
    struct HcommNicRoceAttr *attr = &pair->a.desc.roceAttr;

    use_plain_fabric();
    assert_attributes(pair, 132, 4, 7, 20);
    attr->tc = 96;
    attr->sl = 3;
    attr->retryCnt = 0;
    attr->retryInterval = 24;
    attr->cqAttrFlags = 2;
    assert_attributes(pair, 96, 3, 0, 24);
    assert_logged("does not support cqAttrFlags 2");
    pair->a.desc.qos = 6;
    assert_attributes(pair, 132, 6, 0, 24);
}

static void assert_refused(struct pair *pair, const char *reason)
{
    assert_int_equal(create_channel(pair, &pair->a), HCCL_E_PARA);
    assert_logged(reason);
    HcommChannelDescInit(&pair->a.desc, 1);
}

static void bad_attributes_are_refused(void **state)
{
    static uint16_t port = 49151;
    struct pair *pair = *state;
    struct HcommNicRoceAttr *attr = &pair->a.desc.roceAttr;

    use_plain_fabric();
    attr->queueNum = 33;
    assert_refused(pair, "queueNum is 33");
    attr->retryCnt = 8;
    assert_refused(pair, "retryCnt is 8");
    attr->retryInterval = 4;
    assert_refused(pair, "retryInterval is 4");
    attr->sl = 8;
    assert_refused(pair, "sl is 8");
    attr->srcPortList = &port;
    assert_refused(pair, "srcPortList[0] is 49151");
}

static void an_unset_port_list_is_not_read(void **state)
{
    struct pair *pair = *state;

    use_plain_fabric();
    memset(pair->a.desc.raws, 0xff, sizeof pair->a.desc.raws);
    assert_int_equal(connect_pair(pair), 0);
    assert_int_equal(exercise(pair, 9000), 0);
}

static int fork_init_calls, fork_init_error;

/* The plugin's call comes here, since the mock has nothing to guard. */
__attribute__((visibility("default"))) int ibv_fork_init(void)
{
    fork_init_calls++;
    return fork_init_error;
}

static void an_old_kernel_is_guarded_against_fork(void **state)
{
    struct pair *pair = *state;
    struct utsname host;

    use_plain_fabric();
    fork_init_calls = 0;
    assert_int_equal(uname(&host), 0);
    assert_int_equal(open_end(pair, &pair->b), 0);
    assert_int_equal(fork_init_calls == 0, strverscmp(host.release, "5.12") >= 0);

    const int before = personality(UNAME26); /* the kernel then calls itself 2.6 */
    fork_init_error = EINVAL;
    const int32_t too_late = open_end(pair, &pair->a);
    fork_init_error = fork_init_calls = 0;
    const int32_t in_time = open_end(pair, &pair->a);
    personality((unsigned long)before);
    assert_int_equal(too_late, HCCL_E_UNAVAIL);
    assert_logged("RDMAV_FORK_SAFE=1");
    assert_int_equal(in_time, 0);
    assert_int_not_equal(fork_init_calls, 0);
}

int run_roce_tests(void)
{
    const struct CMUnitTest roce[] = {
        MOCK_TEST(the_gid_is_found_in_a_shifted_table),
        MOCK_TEST(an_ipv6_table_serves_its_own_address),
        MOCK_TEST(a_named_device_carries_another_address),
        MOCK_TEST(a_gid_index_is_taken_on_the_port_with_the_address),
        MOCK_TEST(gids_of_two_ip_versions_are_refused),
        MOCK_TEST(no_device_and_a_dead_link_are_explained),
        MOCK_TEST(devices_are_listed),
        MOCK_TEST(the_smaller_mtu_is_used),
        MOCK_TEST(notifies_follow_their_stripes),
        MOCK_TEST(stripes_are_split_at_the_limit),
        MOCK_TEST(each_queue_pair_has_its_source_port),
        MOCK_TEST(one_dead_path_among_the_stripes_fails_the_channel),
        MOCK_TEST(one_write_in_64_is_signalled),
        MOCK_TEST(a_striped_batch_rings_once_for_each_queue_pair),
        MOCK_TEST(attributes_reach_the_queue_pair),
        MOCK_TEST(bad_attributes_are_refused),
        MOCK_TEST(an_unset_port_list_is_not_read),
        MOCK_TEST(an_old_kernel_is_guarded_against_fork),
    };
    return cmocka_run_group_tests(roce, NULL, NULL);
}
