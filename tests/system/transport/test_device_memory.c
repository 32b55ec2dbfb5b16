/* SPDX-License-Identifier: Apache-2.0 */
/* DEVICE memory, which faults when the processor touches it. Only the awkward plugin declares it. */
#include <sys/mman.h>

#include "awkward_plugin.h"
#include "rig.h"

enum {
    DEVICE_BYTES = AWKWARD_DEVICE_SHIFT
};

/* The test reaches its bytes DEVICE_BYTES further on. */
static uint8_t *device_memory(EndpointHandle endpoint, HcommMemHandle *handle)
{
    uint8_t *memory = rig_memory(RIG_HEAP, 2 * DEVICE_BYTES);

    OK(mprotect(memory, DEVICE_BYTES, PROT_NONE));
    OK(HcommMemReg(endpoint, NULL, &(CommMem){COMM_MEM_TYPE_DEVICE, memory, DEVICE_BYTES}, handle));
    return memory;
}

TEST(device_memory_moves_and_is_never_touched)
{
    const struct rig_pair pair = rig_connect(test_protocol, NULL, NULL);
    HcommMemHandle mine, theirs;
    uint8_t *here = device_memory(pair.peer, &mine), *there = device_memory(pair.owner, &theirs);
    uint8_t *host_here = rig_memory(RIG_HEAP, DEVICE_BYTES), *host_there = rig_memory(RIG_HEAP, DEVICE_BYTES);
    const struct rig_descriptor descriptor = rig_import(pair.peer, pair.owner, theirs);
    CommMem imported;

    OK(HcommMemImport(pair.peer, descriptor.data, descriptor.bytes, &imported));
    assert_int_equal(imported.type, COMM_MEM_TYPE_DEVICE);
    rig_register(pair.peer, host_here, DEVICE_BYTES);
    rig_lend(&pair, host_there, DEVICE_BYTES);
    for (size_t bytes = 1, round = 1; bytes <= DEVICE_BYTES / 2; bytes *= 8, round++) {
        memset(here + DEVICE_BYTES, (int)round, bytes);
        memset(host_here, 0, bytes);
        memset(host_there, 0, bytes);
        OK(HcommWriteWithNotifyNbi(pair.at_peer, there + 3, here, bytes, 0));
        OK(HcommChannelNotifyWait(pair.at_owner, 0, WAIT_S));
        assert_true(rig_is_all(there + DEVICE_BYTES + 3, bytes, (uint8_t)round));
        OK(rig_write(&pair, there + 3, here, bytes));
        OK(rig_read(&pair, here + DEVICE_BYTES / 2, there + 3, bytes));
        assert_true(rig_is_all(here + DEVICE_BYTES + DEVICE_BYTES / 2, bytes, (uint8_t)round));

        /* It may be the source of a reduction, as only the device reads that. */
        OK(HcommWriteReduceOnThread(0, pair.at_peer, host_there, here, bytes, HCOMM_DATA_TYPE_UINT8,
                                    HCOMM_REDUCE_SUM));
        OK(HcommReadReduceOnThread(0, pair.at_peer, host_here, there + 3, bytes, HCOMM_DATA_TYPE_UINT8,
                                   HCOMM_REDUCE_SUM));
        OK(HcommChannelFence(pair.at_peer));
        assert_true(rig_is_all(host_there, bytes, (uint8_t)round) &&
                    rig_is_all(host_here, bytes, (uint8_t)round));
    }
    assert_int_equal(HcommWriteReduceOnThread(0, pair.at_peer, there, host_here, 8, HCOMM_DATA_TYPE_UINT8,
                                              HCOMM_REDUCE_SUM),
                     HCCL_E_NOT_SUPPORT);
    assert_int_equal(HcommReadReduceOnThread(0, pair.at_peer, here, host_there, 8, HCOMM_DATA_TYPE_UINT8,
                                             HCOMM_REDUCE_SUM),
                     HCCL_E_NOT_SUPPORT);
    OK(HcommChannelFence(pair.at_peer));
}

TEST(a_plugin_that_does_not_declare_device_memory_refuses_it)
{
    const CommMem memory = {COMM_MEM_TYPE_DEVICE, rig_memory(RIG_HEAP, 8), 8};
    HcommMemHandle handle = NULL;

    assert_int_equal(HcommMemReg(rig_endpoint(test_protocol), NULL, &memory, &handle), HCCL_E_NOT_SUPPORT);
}

int run_device_memory_tests(void)
{
    const struct CMUnitTest declared[] = {RIG_TEST(device_memory_moves_and_is_never_touched)};
    const struct CMUnitTest undeclared[] = {
        RIG_TEST(a_plugin_that_does_not_declare_device_memory_refuses_it)};

    return (int)test_protocol == AWKWARD_PROTOCOL ? cmocka_run_group_tests(declared, NULL, NULL)
                                                  : cmocka_run_group_tests(undeclared, NULL, NULL);
}
