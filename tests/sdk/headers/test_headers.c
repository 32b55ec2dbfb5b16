/* The inline functions of the public headers. */
#define HCOMM_NIC_STATIC
#include "test.h"

#include <hcomm_nic_plugin.h>

static void endpoint_init_unsets_every_byte(void **state)
{
    (void)state;
    EndpointDesc descs[3] = {0};
    uint8_t expected[3 * 160] = {0};
    memset(expected, 0xFF, 2 * 160);
    assert_int_equal(EndpointDescInit(descs, 2), HCCL_SUCCESS);
    assert_memory_equal(descs, expected, sizeof expected);
    assert_int_equal(EndpointDescInit(NULL, 1), HCCL_E_PTR);
    assert_int_equal(EndpointDescInit(NULL, 0), HCCL_SUCCESS);
}

static void channel_init_zeroes_only_what_upstream_does(void **state)
{
    (void)state;
    static const size_t zeroed[][2] = {{176, 5}, {184, 12}, {200, 8}, {212, 2}, {240, 8}, {352, 8}};
    uint8_t expected[360];
    memset(expected, 0xFF, sizeof expected);
    memcpy(expected, (uint32_t[]){4, 0x0fcf0f0f, 360, 0}, 16);
    for (size_t i = 0; i < sizeof zeroed / sizeof *zeroed; i++)
        memset(expected + zeroed[i][0], 0, zeroed[i][1]);

    HcommChannelDesc descs[3] = {0};
    assert_int_equal(HcommChannelDescInit(descs, 2), HCCL_SUCCESS);
    assert_memory_equal(&descs[0], expected, sizeof expected);
    assert_memory_equal(&descs[1], expected, sizeof expected);
    assert_int_equal(descs[2].header.size, 0);
    assert_int_equal(HcommChannelDescInit(NULL, 1), HCCL_E_PTR);
    assert_int_equal(HcommChannelDescInit(NULL, 0), HCCL_SUCCESS);
}

static void thread_init_refuses_null_even_for_none(void **state)
{
    (void)state;
    static const uint32_t expected[8] = {1, 0x0f0f0f2f, 32};
    ThreadConfig config;
    memset(&config, 0x55, sizeof config);
    assert_int_equal(ThreadConfigInit(&config, 1), HCCL_SUCCESS);
    assert_memory_equal(&config, expected, sizeof expected);
    assert_int_equal(ThreadConfigInit(NULL, 0), HCCL_E_PTR);
}

/* Stand-ins for the library, whose result spells out which was called and with what. */
static int32_t digits(int32_t function, ThreadHandle thread, ChannelHandle channel, uint32_t index,
                      uint32_t timeout)
{
    return function * 10000 + (int32_t)(thread * 1000 + channel * 100 + index * 10 + timeout);
}

int32_t HcommChannelNotifyRecord(ChannelHandle channel, uint32_t remoteNotifyIdx)
{
    return digits(1, 0, channel, remoteNotifyIdx, 0);
}

int32_t HcommChannelNotifyRecordOnThread(ThreadHandle thread, ChannelHandle channel, uint32_t remoteNotifyIdx)
{
    return digits(2, thread, channel, remoteNotifyIdx, 0);
}

int32_t HcommChannelNotifyWait(ChannelHandle channel, uint32_t localNotifyIdx, uint32_t timeOut)
{
    return digits(3, 0, channel, localNotifyIdx, timeOut);
}

int32_t HcommChannelNotifyWaitOnThread(ThreadHandle thread, ChannelHandle channel, uint32_t localNotifyIdx,
                                       uint32_t timeOut)
{
    return digits(4, thread, channel, localNotifyIdx, timeOut);
}

int32_t HcommChannelNotifyWaitOnThreadWithDefaultTimeout(ThreadHandle thread, ChannelHandle channel,
                                                         uint32_t localNotifyIdx)
{
    return digits(5, thread, channel, localNotifyIdx, 0);
}

int32_t HcommChannelFence(ChannelHandle channel)
{
    return digits(6, 0, channel, 0, 0);
}

static void rfc_spellings_forward_their_arguments(void **state)
{
    (void)state;
    assert_int_equal(HcommNotifyRecord(2, 3), 10230);
    assert_int_equal(HcommNotifyRecordOnThread(1, 2, 3), 21230);
    assert_int_equal(HcommNotifyWait(2, 3, 4), 30234);
    assert_int_equal(HcommNotifyWaitOnThread(1, 2, 3, 4), 41234);
    assert_int_equal(HcommNotifyWaitOnThreadWithDefaultTimeout(1, 2, 3), 51230);
    assert_int_equal(HcommFence(2), 60200);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(endpoint_init_unsets_every_byte),
        cmocka_unit_test(channel_init_zeroes_only_what_upstream_does),
        cmocka_unit_test(thread_init_refuses_null_even_for_none),
        cmocka_unit_test(rfc_spellings_forward_their_arguments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
