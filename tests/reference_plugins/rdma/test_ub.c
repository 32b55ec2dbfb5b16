/* What only UB has: two path types, EIDs, and segments that start on a page. */
#include <string.h>

#include "mock_fabric.h"

static void both_protocols_work_with_gaps_in_the_eid_table(void **state)
{
    struct pair *pair = *state;

    use_fabric(", 'index_shift': 9", "", " ");
    for (int rtp = 0; rtp < 2; rtp++) {
        pair->protocol = rtp ? COMM_PROTOCOL_UBC_TP : COMM_PROTOCOL_UB_CTP;
        assert_int_equal(connect_pair(pair), 0);
        assert_logged(rtp ? "RTP at priority" : "CTP at priority");
        assert_int_equal(exercise(pair, 9000), 0);
        close_pair(pair);
    }
}

static void a_missing_path_type_is_explained(void **state)
{
    struct pair *pair = *state;

    use_fabric(", 'ctp': false", "", " ");
    pair->protocol = COMM_PROTOCOL_UB_CTP;
    assert_int_equal(open_end(pair, &pair->a), HCCL_E_NOT_SUPPORT);
    assert_logged("no priority for CTP");
}

static void a_missing_device_is_explained(void **state)
{
    struct pair *pair = *state;

    use_fabric_text("{'version': 1, 'devices': []}");
    assert_int_equal(open_end(pair, &pair->a), HCCL_E_UNAVAIL);
    assert_logged("no UB device");
    use_plain_fabric();
    set_option("DEVICE", "b");
    assert_int_equal(open_end(pair, &pair->a), HCCL_E_NOT_FOUND);
    assert_logged("no device named b has EID 127.0.0.1: use one of a 127.0.0.1");
}

#define EID "eid:000000000000020000100000df00bf00"

static void an_eid_that_is_no_address_has_a_rendezvous(void **state)
{
    struct pair *pair = *state;

    use_fabric_text("{'version': 1, 'devices': [{'name': 'udma0', 'kind': 'urma', 'addresses': "
                    "['::200:10:0:df00:bf00']}]}");
    set_address(&pair->a, EID);
    set_address(&pair->b, EID);
    set_option("RENDEZVOUS", "::9=127.0.0.9, " EID "=127.0.0.1,");
    assert_int_equal(connect_pair(pair), 0);
    assert_int_equal(exercise(pair, 9000), 0);
    close_pair(pair);
    set_option("RENDEZVOUS", EID "=nowhere");
    assert_int_equal(open_end(pair, &pair->a), HCCL_E_PARA);
    assert_logged("=nowhere\": write EID=IP");
}

static void the_descriptor_sets_the_depth(void **state)
{
    struct pair *pair = *state;

    use_plain_fabric();
    pair->a.desc.ubAttr.sqDepth = 16;
    assert_int_equal(connect_pair(pair), 0);
    assert_logged("a jetty of depth 16");
    disconnect_pair(pair);
    pair->a.desc.ubAttr.sqDepth = 65536;
    assert_int_equal(create_channel(pair, &pair->a), HCCL_E_PARA);
    assert_logged("sqDepth is 65536");
}

static void a_region_may_start_inside_a_page(void **state)
{
    static uint8_t other[8192] __attribute__((aligned(4096)));
    const CommMem memory = {COMM_MEM_TYPE_HOST, other + 4001, 200};
    struct pair *pair = *state;
    HcommMemHandle handle = NULL;

    use_plain_fabric();
    assert_int_equal(open_end(pair, &pair->b), 0);
    assert_int_equal(HcommMemReg(pair->b.endpoint, "odd", &memory, &handle), 0);
    assert_int_equal(connect_pair(pair), 0);
    fill(pair, pair->a.memory, 200);
    assert_int_equal(HcommWriteNbi(pair->a.channel, other + 4000, pair->a.memory, 8), HCCL_E_PARA);
    assert_int_equal(HcommWriteNbi(pair->a.channel, other + 4001, pair->a.memory, 200), 0);
    assert_int_equal(HcommChannelFence(pair->a.channel), 0);
    assert_memory_equal(other + 4001, pair->a.memory, 200);
}

static void devices_are_listed_by_protocol(void **state)
{
    const void *extension = NULL;
    HcommNicDeviceInfo device;
    uint32_t count = 0;

    (void)state;
    use_fabric(", 'ctp': false", "", " ");
    assert_int_equal(HcommNicGetExtension(COMM_PROTOCOL_UB_CTP, "caps", 1, &extension), 0);
    const HcommNicCaps *caps = extension;
    assert_int_equal(caps->getDevices(COMM_PROTOCOL_UBC_TP, &device, 1, &count), 0);
    assert_int_equal(count, 2);
    assert_int_equal(caps->getDevices(COMM_PROTOCOL_UB_CTP, &device, 1, &count), 0);
    assert_int_equal(count, 1);
    assert_string_equal(device.name, "b");
    assert_int_equal(device.addr.type, COMM_ADDR_TYPE_EID);
    assert_true(device.up);
}

int run_ub_tests(void)
{
    const struct CMUnitTest ub[] = {
        MOCK_TEST(both_protocols_work_with_gaps_in_the_eid_table),
        MOCK_TEST(a_missing_path_type_is_explained),
        MOCK_TEST(a_missing_device_is_explained),
        MOCK_TEST(an_eid_that_is_no_address_has_a_rendezvous),
        MOCK_TEST(the_descriptor_sets_the_depth),
        MOCK_TEST(a_region_may_start_inside_a_page),
        MOCK_TEST(devices_are_listed_by_protocol),
    };
    return cmocka_run_group_tests(ub, NULL, NULL);
}
