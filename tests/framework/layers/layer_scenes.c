#include "layer_scenes.h"

#include <hcomm_nic.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define MUST(condition) ((condition) ? (void)0 : (fprintf(stderr, "surprise: %s\n", #condition), exit(3)))
#define OK(call) MUST((call) == 0)
#define MISTAKE(name, call) \
    (fprintf(stderr, "mistake %s\n", name), fprintf(stderr, "result %d\n", (int)(call)))
#define THREAD UINT64_C(0xfedcba9876543210)
#define LONG ((UINT64_C(1) << 33) + 1)

static EndpointHandle endpoint;
static HcommMemHandle memory;
static ChannelHandle channel;

static void create(void)
{
    HcommChannelDesc channel_desc;
    EndpointDesc desc;
    CommMem imported = {.size = 1};

    EndpointDescInit(&desc, 1);
    desc.protocol = ECHO_PROTOCOL;
    desc.loc.locType = ENDPOINT_LOC_TYPE_HOST;
    if (HcommEndpointCreate(&desc, &endpoint) != 0)
        exit(EXIT_NO_ENDPOINT);
    OK(HcommMemReg(endpoint, "tag", &(CommMem){COMM_MEM_TYPE_HOST, LOCAL, REGION_BYTES}, &memory));
    OK(HcommMemImport(endpoint, "abc", 3, &imported));
    HcommChannelDescInit(&channel_desc, 1);
    channel_desc.remoteEndpoint = desc;
    channel_desc.notifyNum = NOTIFIES;
    OK(HcommChannelCreate(endpoint, COMM_ENGINE_CPU, &channel_desc, 1, &channel));
}

static int32_t status(void)
{
    int32_t value;
    OK(HcommChannelGetStatus(&channel, 1, &value));
    return value;
}

static void start(void)
{
    create();
    MUST(status() == HCOMM_CHANNEL_STATUS_CONNECTING);
    MUST(status() == HCOMM_CHANNEL_STATUS_READY);
}

static void finish(void)
{
    OK(HcommChannelDestroy(&channel, 1));
    OK(HcommEndpointDestroy(endpoint));
}

void scene_every_slot(void)
{
    const HcommBatchTransferDesc entries[] = {
        {HCOMM_TRANSFER_TYPE_READ, .transferInfo.read = {10, LOCAL, REMOTE}},
        {HCOMM_TRANSFER_TYPE_WRITE_REDUCE_WITH_NOTIFY,
         .transferInfo.writeReduceWithNotify = {5, REMOTE, LOCAL, HCOMM_REDUCE_MIN, HCOMM_DATA_TYPE_FP64, 3}},
        {HCOMM_TRANSFER_TYPE_NOTIFY_RECORD, .transferInfo.notifyRecord = {3}},
    };
    uint32_t number;
    void *desc;

    start();
    MUST(HcommEndpointGetListenPort(endpoint, &number) == 0 && number == 7);
    MUST(HcommMemExport(endpoint, memory, &desc, &number) == 0 && number == 3);
    OK(HcommWriteNbi(channel, REMOTE, LOCAL, REGION_BYTES));
    OK(HcommWriteNbiOnThread(THREAD, channel, REMOTE + 1, LOCAL + 2, LONG));
    OK(HcommWriteOnThread(THREAD, channel, REMOTE + 3, LOCAL + 4, LONG));
    OK(HcommWriteWithNotifyNbi(channel, REMOTE, LOCAL, LONG, 1));
    OK(HcommWriteWithNotifyNbiOnThread(THREAD, channel, REMOTE, LOCAL, LONG, 2));
    OK(HcommWriteWithNotifyOnThread(THREAD, channel, REMOTE, LOCAL, LONG, 3));
    OK(HcommWriteReduceOnThread(THREAD, channel, REMOTE, LOCAL, 9, HCOMM_DATA_TYPE_FP32, HCOMM_REDUCE_MAX));
    OK(HcommWriteReduceWithNotifyOnThread(THREAD, channel, REMOTE, LOCAL, LONG, HCOMM_DATA_TYPE_BFP16,
                                          HCOMM_REDUCE_PROD, 3));
    OK(HcommReadNbi(channel, LOCAL, REMOTE, LONG));
    OK(HcommReadNbiOnThread(THREAD, channel, LOCAL + 5, REMOTE, LONG));
    OK(HcommReadOnThread(THREAD, channel, LOCAL, REMOTE + 6, LONG));
    OK(HcommReadReduceOnThread(THREAD, channel, LOCAL, REMOTE, LONG, HCOMM_DATA_TYPE_INT64,
                               HCOMM_REDUCE_MIN));
    OK(HcommChannelNotifyRecord(channel, 1));
    OK(HcommChannelNotifyRecordOnThread(THREAD, channel, 2));
    OK(HcommChannelNotifyWait(channel, 3, UINT32_MAX));
    MUST(HcommChannelNotifyWait(channel, 3, TIMEOUT_FAILS) == -7);
    OK(HcommChannelNotifyWaitOnThread(THREAD, channel, 1, 20));
    OK(HcommChannelNotifyWaitOnThreadWithDefaultTimeout(THREAD, channel, 2));
    OK(HcommBatchTransferOnThread(THREAD, channel, entries, 3));
    OK(HcommChannelFence(channel));
    OK(HcommChannelFenceOnThread(THREAD, channel));
    OK(HcommChannelDrainOnThread(THREAD, channel));
    OK(HcommMemUnimport(endpoint, desc, number));
    OK(HcommMemUnreg(endpoint, memory));
    finish();
}

void scene_mistakes(void)
{
    const HcommBatchTransferDesc entries[] = {
        {HCOMM_TRANSFER_TYPE_WRITE, .transferInfo.write = {1, REMOTE, LOCAL}},
        {HCOMM_TRANSFER_TYPE_WRITE_WITH_NOTIFY, .transferInfo.writeWithNotify = {1, REMOTE, LOCAL, NOTIFIES}},
        {.transType = HCOMM_TRANSFER_TYPE_INVALID},
    };

    create();
    status();
    MISTAKE("early", HcommChannelFence(channel));
    status();
    MISTAKE("past local", HcommWriteNbi(channel, REMOTE, LOCAL + 1, REGION_BYTES));
    MISTAKE("below remote", HcommReadNbi(channel, LOCAL, REMOTE - 1, 2));
    MISTAKE("wrapping count", HcommReadReduceOnThread(0, channel, LOCAL, REMOTE, UINT64_C(1) << 62,
                                                      HCOMM_DATA_TYPE_FP32, HCOMM_REDUCE_SUM));
    MISTAKE("null", HcommWriteNbi(channel, NULL, LOCAL, 1));
    MISTAKE("null batch", HcommBatchTransferOnThread(0, channel, NULL, 0));
    MISTAKE("index", HcommChannelNotifyWait(channel, NOTIFIES, 1));
    MISTAKE("entry index", HcommBatchTransferOnThread(0, channel, entries, 2));
    MISTAKE("entry type", HcommBatchTransferOnThread(0, channel, entries + 2, 1));
    MISTAKE("empty", HcommReadNbi(channel, LOCAL, REMOTE, 0));
    MISTAKE("swapped", HcommWriteReduceOnThread(0, channel, REMOTE, LOCAL, 1, HCOMM_DATA_TYPE_INT8,
                                                (HcommReduceOp)HCOMM_DATA_TYPE_FP32));
    MISTAKE("timeout", HcommChannelNotifyWait(channel, 0, 0));
    OK(HcommMemUnreg(endpoint, memory));
    MISTAKE("unregistered", HcommWriteNbi(channel, REMOTE, LOCAL, 1));
    MISTAKE("stale memory", HcommMemUnreg(endpoint, memory));
    MISTAKE("stale import", HcommMemUnimport(endpoint, "abd", 3));
    MISTAKE("order", HcommEndpointDestroy(endpoint));
    MISTAKE("stale channel", HcommChannelFence(channel));
    MISTAKE("stale status", HcommChannelGetStatus(&channel, 1, &(int32_t){0}));
    MISTAKE("destroyed twice", HcommChannelDestroy(&channel, 1));
    MISTAKE("stale endpoint", HcommMemUnreg(endpoint, memory));
}

void scene_sparse_plugin(void)
{
    create();
    MUST(HcommChannelGetStatus(&channel, 1, &(int32_t){0}) == HCCL_E_NOT_SUPPORT);
    OK(HcommWriteNbi(channel, REMOTE + 8, LOCAL, 64));
    MISTAKE("below remote", HcommReadNbi(channel, LOCAL, REMOTE - 1, 2));
    finish();
}

void scene_many_mistakes(void)
{
    start();
    for (int i = 0; i < 25; i++)
        HcommChannelNotifyRecord(channel, NOTIFIES);
}

void scene_writes(void)
{
    char pattern[41] = "";

    start();
    for (int i = 0; i < 40; i++)
        pattern[i] = HcommWriteNbi(channel, REMOTE, LOCAL, 1) == HCCL_E_AGAIN ? 'x' : '.';
    printf("pattern %s\n", pattern);
    finish();
}

static void *work(void *offset)
{
    for (int i = 0; i < CALLS_PER_THREAD; i++) {
        HcommMemHandle own;
        OK(HcommMemReg(endpoint, NULL, &(CommMem){COMM_MEM_TYPE_HOST, (char *)4096 + (uintptr_t)offset, 1},
                       &own));
        OK(HcommWriteNbi(channel, REMOTE, own, 1));
        OK(HcommMemUnreg(endpoint, own));
    }
    return NULL;
}

void scene_threads(void)
{
    pthread_t threads[THREADS];

    start();
    for (uintptr_t i = 0; i < THREADS; i++)
        OK(pthread_create(&threads[i], NULL, work, (void *)i));
    for (int i = 0; i < THREADS; i++)
        OK(pthread_join(threads[i], NULL));
    finish();
}

void scene_killed(void)
{
    start();
    HcommChannelNotifyWait(channel, 0, TIMEOUT_KILLS);
}

void scene_forks(void)
{
    pid_t child;

    start();
    fflush(stdout);
    child = fork();
    if (child == 0)
        exit(HcommChannelFence(channel));
    MUST(waitpid(child, NULL, 0) == child);
    printf("child %d\n", child);
    finish();
}

void scene_floods(void)
{
    start();
    for (int i = 0; i < 6000; i++)
        OK(HcommChannelFence(channel));
    finish();
}

static void *block(void *unused)
{
    OK(HcommChannelNotifyWait(channel, 0, TIMEOUT_BLOCKS));
    return unused;
}

void scene_destroy_during_call(void)
{
    pthread_t thread;
    int gate[2];
    char byte;

    start();
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, gate) == 0 && dup2(gate[0], GATE_FD) == GATE_FD);
    OK(pthread_create(&thread, NULL, block, NULL));
    MUST(read(gate[1], &byte, 1) == 1);
    finish();
    MUST(write(gate[1], "", 1) == 1);
    OK(pthread_join(thread, NULL));
}
