/* Tables, holders, descriptors and dispatch. */
#include <math.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "abi_slots.h"
#include "child.h"
#include "harness.h"

static struct mock *mock;
static EndpointHandle endpoint;

static HcommChannelDesc fresh_desc(int protocol)
{
    HcommChannelDesc desc;
    HcommChannelDescInit(&desc, 1);
    desc.remoteEndpoint.protocol = (CommProtocol)protocol;
    return desc;
}

static int32_t try_channel(HcommChannelDesc desc, ChannelHandle *channel)
{
    ChannelHandle ignored = 0;
    return HcommChannelCreate(endpoint, COMM_ENGINE_CPU, &desc, 1, channel != NULL ? channel : &ignored);
}

static void open_mock(void)
{
    mock = only_mock();
    OK(try_endpoint(2000, &endpoint));
}

/* A copy whose last byte is the last of its page, so that reading beyond it crashes. */
static void *at_page_end(const void *data, size_t bytes)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    OK(mprotect(pages + page, page, PROT_NONE));
    return memcpy(pages + page - bytes, data, bytes);
}

static uint64_t seen[8];

/* Every slot passes integers and pointers only, so on our targets one function can stand for all. */
static int32_t spy(uint64_t ctx, uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f,
                   uint64_t g)
{
    memcpy(seen, (uint64_t[]){ctx, a, b, c, d, e, f, g}, sizeof seen);
    return 77;
}

#define P(number) ((void *)(number))

/* Calls the slot's public function so that the slot gets 1, 2, 3... after its ctx. */
static int32_t call(enum abi_slot_id slot, ChannelHandle c)
{
    /* clang-format off */
    switch (slot) {
    case ABI_EP_REGISTER_MEMORY: return HcommMemReg(endpoint, P(2), P(1), P(3));
    case ABI_EP_UNREGISTER_MEMORY: return HcommMemUnreg(endpoint, P(1));
    case ABI_EP_MEMORY_EXPORT: return HcommMemExport(endpoint, P(1), P(2), P(3));
    case ABI_EP_MEMORY_IMPORT: return HcommMemImport(endpoint, P(1), 2, P(3));
    case ABI_EP_MEMORY_UNIMPORT: return HcommMemUnimport(endpoint, P(1), 2);
    case ABI_EP_GET_LISTEN_PORT: return HcommEndpointGetListenPort(endpoint, P(1));
    case ABI_CH_WRITE_NBI: return HcommWriteNbi(c, P(1), P(2), 3);
    case ABI_CH_WRITE_NBI_ON_THREAD: return HcommWriteNbiOnThread(1, c, P(2), P(3), 4);
    case ABI_CH_WRITE_ON_THREAD: return HcommWriteOnThread(1, c, P(2), P(3), 4);
    case ABI_CH_WRITE_WITH_NOTIFY_NBI: return HcommWriteWithNotifyNbi(c, P(1), P(2), 3, 4);
    case ABI_CH_WRITE_WITH_NOTIFY_NBI_ON_THREAD: return HcommWriteWithNotifyNbiOnThread(1, c, P(2), P(3), 4, 5);
    case ABI_CH_WRITE_WITH_NOTIFY_ON_THREAD: return HcommWriteWithNotifyOnThread(1, c, P(2), P(3), 4, 5);
    case ABI_CH_WRITE_REDUCE_ON_THREAD: return HcommWriteReduceOnThread(1, c, P(2), P(3), 4, 5, 6);
    case ABI_CH_WRITE_REDUCE_WITH_NOTIFY_ON_THREAD:
        return HcommWriteReduceWithNotifyOnThread(1, c, P(2), P(3), 4, 5, 6, 7);
    case ABI_CH_READ_NBI: return HcommReadNbi(c, P(1), P(2), 3);
    case ABI_CH_READ_NBI_ON_THREAD: return HcommReadNbiOnThread(1, c, P(2), P(3), 4);
    case ABI_CH_READ_ON_THREAD: return HcommReadOnThread(1, c, P(2), P(3), 4);
    case ABI_CH_READ_REDUCE_ON_THREAD: return HcommReadReduceOnThread(1, c, P(2), P(3), 4, 5, 6);
    case ABI_CH_NOTIFY_RECORD: return HcommNotifyRecord(c, 1);
    case ABI_CH_NOTIFY_RECORD_ON_THREAD: return HcommNotifyRecordOnThread(1, c, 2);
    case ABI_CH_NOTIFY_WAIT: return HcommNotifyWait(c, 1, 2);
    case ABI_CH_NOTIFY_WAIT_ON_THREAD: return HcommNotifyWaitOnThread(1, c, 2, 3);
    case ABI_CH_NOTIFY_WAIT_DEFAULT: return HcommNotifyWaitOnThreadWithDefaultTimeout(1, c, 2);
    case ABI_CH_BATCH_TRANSFER_ON_THREAD: return HcommBatchTransferOnThread(1, c, P(2), 3);
    case ABI_CH_FENCE: return HcommFence(c);
    case ABI_CH_FENCE_ON_THREAD: return HcommChannelFenceOnThread(1, c);
    case ABI_CH_DRAIN_ON_THREAD: return HcommChannelDrainOnThread(1, c);
    default: return -1;
    }
    /* clang-format on */
}

static void each_call_reaches_its_own_slot_or_its_default(void)
{
    mock = only_mock();
    for (enum abi_slot_id slot = ABI_EP_REGISTER_MEMORY; slot < ABI_SLOT_COUNT; slot++) {
        const bool of_channel = abi_slot_is_channel(slot);
        void *table = of_channel ? (void *)mock->channel_ops : (void *)mock->endpoint_ops;
        ChannelHandle channel = 0;
        if (slot >= ABI_CH_INIT && slot <= ABI_CH_GET_STATUS)
            continue;

        abi_slot_set(table, slot, (abi_function)spy);
        OK(try_endpoint(2000, &endpoint));
        OK(try_channel(fresh_desc(2000), &channel));
        abi_slot_set(table, slot, NULL); /* the object has its own copy */
        assert_int_equal(call(slot, channel), 77);
        assert_ptr_equal(seen[0], &mock->contexts[of_channel]);
        for (uint32_t i = 1; i <= abi_slots[slot].param_count; i++)
            assert_int_equal((uint32_t)seen[i], i);

        OK(try_endpoint(2000, &endpoint));
        OK(try_channel(fresh_desc(2000), &channel));
        assert_int_equal(call(slot, channel), HCCL_E_NOT_SUPPORT);
        OK(HcommEndpointDestroy(endpoint));
        assert_int_equal(call(slot, channel), HCCL_E_NOT_FOUND);
        assert_int_equal(call(slot, 0), of_channel ? HCCL_E_PTR : HCCL_E_NOT_FOUND);
    }
    assert_true(logged("warning: [NicPlugin] channel drainOnThread is not supported."));
    assert_true(logged("warning: [NicPlugin] plugin endpoint memoryExport is not supported."));
}

static void tables_may_be_short_or_long(void)
{
    struct {
        HcommNicChannelOps ops;
        char future[64];
    } longer;
    ChannelHandle channel = 0;

    open_mock();
    memset(&longer, 0x5a, sizeof longer);
    longer.ops = *mock->channel_ops;
    longer.ops.init = NULL;
    abi_slot_set(&longer.ops, ABI_CH_WRITE_NBI, (abi_function)spy);
    for (uint32_t size = 32; size <= sizeof longer; size += 4) {
        longer.ops.header.size = size;
        mock->channel_ops = at_page_end(&longer, (size + 7) / 8 * 8);
        if (size == 112)
            continue;
        OK(try_channel(fresh_desc(2000), &channel));
        assert_int_equal(call(ABI_CH_WRITE_NBI, channel), size >= 48 ? 77 : HCCL_E_NOT_SUPPORT);
    }
}

static void bad_tables_are_refused_as_upstream_does(void)
{
    open_mock();
    const HcommNicEndpointOps good = *mock->endpoint_ops;
    const HcommNicChannelOps good_channel = *mock->channel_ops;

    for (int flaw = 0; flaw < 5; flaw++) {
        HcommNicEndpointOps ops = good;
        HcommNicChannelOps channel_ops = good_channel;
        ops.header.magicWord ^= flaw == 0;
        channel_ops.header.magicWord ^= flaw == 0;
        ops.header.version = channel_ops.header.version = flaw == 1 ? 2 : 1;
        if (flaw == 2)
            ops.header.size = channel_ops.header.size = 24;
        if (flaw == 3)
            ops.destroy = channel_ops.destroy = NULL;
        mock->endpoint_ops = flaw == 4 ? NULL : &ops;
        mock->channel_ops = flaw == 4 ? NULL : &channel_ops;
        mock->destroys = 0;
        assert_int_equal(try_endpoint(2000, NULL), HCCL_E_PARA);
        OK(mock->destroys);
        assert_int_equal(try_channel(fresh_desc(2000), NULL), HCCL_E_INTERNAL);
        assert_int_equal(mock->destroys, flaw < 2);
        mock->endpoint_ops = NULL;
        mock->channel_ops = NULL;
    }
    assert_true(logged("channel ops version[2] mismatch, expected[1]."));
    assert_true(logged("error: [NicPlugin] plugin endpoint destroy is not implemented."));
}

static void pre_rfc_sizes_need_a_setting(void)
{
    open_mock();
    mock->endpoint_ops->header.size = 72;
    mock->channel_ops->header.size = 112;
    assert_int_equal(try_endpoint(2000, NULL), HCCL_E_PARA);
    assert_int_equal(try_channel(fresh_desc(2000), NULL), HCCL_E_INTERNAL);
    OK(mock->destroys);
    assert_true(logged("channel ops size[112] is that of the pre-RFC layout"));
    setenv("HCOMM_NIC_ALLOW_PRE_RFC_SIZES", "1", 1);
    OK(try_endpoint(2000, NULL));
    OK(try_channel(fresh_desc(2000), NULL));
}

static void a_failed_create_is_rolled_back(void)
{
    HcommChannelDesc descs[4] = {fresh_desc(2000), fresh_desc(2000), fresh_desc(2000), fresh_desc(2000)};
    ChannelHandle channels[4] = {1, 1, 1, 1};

    open_mock();
    mock->channels_until_failure = 3;
    assert_int_equal(HcommChannelCreate(endpoint, COMM_ENGINE_CPU, descs, 4, channels), HCCL_E_DRV);
    assert_int_equal(mock->destroys, 2);
    OK(channels[0] | channels[1] | channels[2] | channels[3]);

    descs[3].header.magicWord = 0;
    assert_int_equal(HcommChannelCreate(endpoint, COMM_ENGINE_CPU, descs, 4, channels), HCCL_E_PARA);
    assert_int_equal(mock->channels, 3);

    mock->init_result = HCCL_E_TIMEOUT;
    assert_int_equal(try_channel(descs[0], NULL), HCCL_E_TIMEOUT);
    assert_int_equal(try_endpoint(2000, NULL), HCCL_E_TIMEOUT);
    assert_int_equal(mock->destroys, 4);
}

static void call_the_host(void)
{
    assert_int_equal(HcommEndpointDestroy(P(1)), HCCL_E_NOT_FOUND); /* would hang if a lock were held */
}

static void stale_handles_are_harmless(void)
{
    ChannelHandle first = 0;
    ChannelHandle channel = 0;
    int32_t status = -1;

    open_mock();
    OK(try_channel(fresh_desc(2000), &first));
    assert_true(first >> 63);
    assert_int_equal(HcommChannelGetStatus(&first, 1, &status), HCCL_E_NOT_SUPPORT);
    OK(HcommChannelDestroy(&first, 1));
    /* Long enough for its holder to be used again. */
    for (int i = 1; i <= 1100; i++) {
        OK(try_channel(fresh_desc(2000), &channel));
        OK(HcommChannelDestroy((ChannelHandle[]){first, 12345, channel + 8}, i % 100 == 25 ? 3 : 1));
        assert_int_equal(mock->destroys, i);
        OK(HcommChannelDestroy(&channel, 1));
    }
    assert_int_equal(HcommChannelGetStatus(&first, 1, &status), HCCL_E_NOT_FOUND);

    mock->destroys = 0;
    mock->on_destroy = call_the_host;
    OK(try_channel(fresh_desc(2000), &channel));
    OK(HcommEndpointDestroy(endpoint));
    assert_int_equal(HcommEndpointDestroy(endpoint), HCCL_E_NOT_FOUND);
    OK(HcommChannelDestroy(&channel, 1));
    assert_int_equal(mock->destroys, 2);
}

static void descriptors_of_every_version_are_normalised(void)
{
    static const uint32_t sizes[] = {0, 344, 352, 360, 360, 360};
    uint16_t ports[1];
    ChannelHandle channel = 0;

    open_mock();
    for (uint32_t version = 1; version <= 5; version++) {
        HcommChannelDesc desc = fresh_desc(COMM_PROTOCOL_ROCE);
        desc.header.version = version;
        desc.header.size = sizes[version];
        desc.port = 9;
        desc.qos = 5;
        desc.channelName = "name";
        desc.roceAttr.srcPortList = ports;
        OK(HcommChannelCreate(endpoint, COMM_ENGINE_CPU, at_page_end(&desc, sizes[version]), 1, &channel));

        assert_int_equal(mock->desc.header.version, 4);
        assert_int_equal(mock->desc.header.size, 360);
        assert_int_equal(mock->desc.port, 9);
        assert_int_equal(mock->desc.roceAttr.queueNum, 1);
        assert_int_equal(mock->desc.roceAttr.cqAttrFlags, 0);
        assert_int_equal(mock->desc.roceAttr.retryCnt, UINT32_MAX);
        assert_int_equal(mock->desc.roceAttr.sl, version >= 2 ? 5 : 0xff);
        assert_int_equal(mock->desc.roceAttr.tc, version >= 2 ? 132 : 0xff);
        assert_int_equal(mock->desc.channelName != NULL, version >= 3);
        assert_int_equal(mock->desc.roceAttr.srcPortList != NULL, version >= 4);
    }
}

static void descriptor_fields_are_checked(void)
{
    static const uint32_t depths[][2] = {{0, 0}, {1, 1}, {2, 2}, {3, 4}, {64, 64}, {65, 128}, {~0U, ~0U}};
    HcommChannelDesc desc = fresh_desc(COMM_PROTOCOL_UB_CTP);
    char name[193] = "";

    open_mock();
    for (size_t i = 0; i < sizeof depths / sizeof depths[0]; i++) {
        desc.ubAttr.sqDepth = depths[i][0];
        OK(try_channel(desc, NULL));
        assert_int_equal(mock->desc.ubAttr.sqDepth, depths[i][1]);
    }
    desc = fresh_desc(COMM_PROTOCOL_UB_MEM);
    desc.channelName = P(UINTPTR_MAX);
    OK(try_channel(desc, NULL));
    assert_true(mock->desc.ubMemAttr.pathMode == 0 && mock->desc.channelName == NULL);
    desc.ubMemAttr.pathMode = 3;
    assert_int_equal(try_channel(desc, NULL), HCCL_E_PARA);

    desc = fresh_desc(2000);
    desc.channelName = memset(name, 'n', 191);
    OK(try_channel(desc, NULL));
    assert_int_equal(mock->desc.roceAttr.queueNum, UINT32_MAX);
    name[191] = 'n';
    assert_int_equal(try_channel(desc, NULL), HCCL_E_PARA);
    assert_true(logged("longer than 191 bytes"));
    desc = fresh_desc(2000);
    desc.qos = 8;
    assert_int_equal(try_channel(desc, NULL), HCCL_E_PARA);
}

static void *take_the_locks(void *stop)
{
    while (!*(_Atomic bool *)stop) {
        HcommEndpointGetListenPort(endpoint, NULL);
        HcommNicMemFree(&endpoint);
    }
    return NULL;
}

static void a_forked_child_finds_no_lock_held(void)
{
    _Atomic bool stop = false;
    pthread_t thread;

    setenv("HCOMM_NIC_LOG_LEVEL", "off", 1);
    open_mock();
    OK(pthread_create(&thread, NULL, take_the_locks, &stop));
    for (int i = 0; i < 100; i++) {
        const pid_t child = child_fork();
        if (child == 0) {
            syscall(SYS_exit_group, HcommEndpointDestroy(NULL) != HCCL_E_NOT_FOUND ||
                                        HcommNicMemFree(&stop) != HCCL_E_NOT_FOUND);
        }
        OK(child_wait_for(child, 30));
    }
    stop = true;
    pthread_join(thread, NULL);
}

static void the_other_calls_check_their_arguments(void)
{
    EndpointDesc desc;
    ThreadHandle threads[2];
    void *memory = NULL;

    EndpointDescInit(&desc, 1);
    assert_int_equal(HcommEndpointCreate(NULL, &endpoint), HCCL_E_PTR);
    assert_int_equal(HcommEndpointCreate(&desc, &endpoint), HCCL_E_PARA);
    desc.loc.locType = ENDPOINT_LOC_TYPE_DEVICE;
    assert_int_equal(HcommEndpointCreate(&desc, &endpoint), HCCL_E_NOT_SUPPORT);
    assert_false(logged("is handled by"));

    OK(HcommThreadAlloc(COMM_ENGINE_CPU, 2, &(uint32_t){64}, threads));
    assert_true(threads[0] != 0 && threads[0] != threads[1]);
    OK(HcommThreadFree(threads, 2));
    assert_int_equal(HcommThreadAlloc(COMM_ENGINE_CPU, 1, &(uint32_t){65}, threads), HCCL_E_PARA);
    assert_int_equal(HcommThreadAlloc(COMM_ENGINE_AIV, 1, &(uint32_t){1}, threads), HCCL_E_PARA);
    assert_int_equal(HcommThreadFree(threads, 1001), HCCL_E_PARA);
    assert_int_equal(HcommSetNotifyWaitTimeOut(NAN), HCCL_E_PARA);
    assert_int_equal(HcommSetNotifyWaitTimeOut(-1), HCCL_E_PARA);
    assert_int_equal(HcommSetNotifyWaitTimeOut(4294967296.0F), HCCL_E_PARA);

    assert_int_equal(HcommNicMemAlloc(0, &memory), HCCL_E_PARA);
    assert_int_equal(HcommNicMemAlloc(UINT64_MAX, &memory), HCCL_E_MEMORY);
    assert_true(logged("more memory than this host has"));
    OK(HcommNicMemAlloc(5000, &memory));
    assert_int_equal(HcommNicMemFree((char *)memory + 1), HCCL_E_NOT_FOUND);
    OK(HcommNicMemFree(memory));
    assert_int_equal(HcommNicMemFree(memory), HCCL_E_NOT_FOUND);
    assert_string_equal(HcommNicResultName(HCCL_E_TIMEOUT), "TIMEOUT");
}

static void counts_stop_at_their_limits(void)
{
    static ThreadHandle threads[1000];
    HcommChannelDesc desc = fresh_desc(2000);
    ChannelHandle channel;

    OK(HcommThreadAlloc(COMM_ENGINE_CPU, 1000, &(uint32_t){64}, threads));
    assert_int_equal(HcommThreadAlloc(COMM_ENGINE_CPU, 1001, &(uint32_t){64}, threads), HCCL_E_PARA);
    assert_true(logged("expected 1 to 1000."));
    assert_int_equal(HcommThreadAlloc(COMM_ENGINE_CPU, 1, &(uint32_t){65}, threads), HCCL_E_PARA);
    assert_true(logged("is above 64."));
    open_mock();
    assert_int_equal(HcommChannelCreate(endpoint, COMM_ENGINE_CPU, &desc, (1 << 20) + 1, &channel),
                     HCCL_E_PARA);
    assert_true(logged("expected 1 to 1048576."));
    assert_int_equal(mock->channels, 0);
}

int run_object_tests(void)
{
    const struct CMUnitTest objects[] = {
        ISOLATED(each_call_reaches_its_own_slot_or_its_default),
        ISOLATED(tables_may_be_short_or_long),
        ISOLATED(bad_tables_are_refused_as_upstream_does),
        ISOLATED(pre_rfc_sizes_need_a_setting),
        ISOLATED(a_failed_create_is_rolled_back),
        ISOLATED(stale_handles_are_harmless),
        ISOLATED(descriptors_of_every_version_are_normalised),
        ISOLATED(descriptor_fields_are_checked),
        ISOLATED(a_forked_child_finds_no_lock_held),
        ISOLATED(the_other_calls_check_their_arguments),
        ISOLATED(counts_stop_at_their_limits),
    };
    return cmocka_run_group_tests(objects, NULL, NULL);
}
