/* SPDX-License-Identifier: Apache-2.0 */
/*
 * An all-gather between processes, on any plugin that meets the core contract: allgather [PROTOCOL [RANKS]]
 *
 * The ranks are forked here, and meet in a shared page. In a real job MPI or the launcher's store does that.
 */
#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE
#endif
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <hcomm_nic.h>

enum {
    MAX_RANKS = 64,
    PART_WORDS = 16384,
    TIMEOUT_S = 30,
    PATIENCE_MS = 200 /* before a call that takes a whole second */
};

static struct board {
    atomic_uint arrivals;
    char notes[MAX_RANKS][4096];
} * board;
static uint32_t rank, rank_count, parts[MAX_RANKS][PART_WORDS];

static void check(HcommResult result, const char *step)
{
    if (result != HCCL_SUCCESS) {
        fprintf(stderr, "rank %u: %s: %s\n", rank, step, HcommNicResultName(result));
        exit(1);
    }
}

/* Any slot may be absent or decline, so a function tries each that would do until one takes the work. */
struct link {
    ChannelHandle channel;
    uint64_t slots;
};
#define TRY(slot, call)                                                                   \
    if (result == HCCL_E_NOT_SUPPORT && (link->slots & HCOMM_NIC_CHANNEL_SLOT_BIT(slot))) \
    result = call

static HcommResult fence(const struct link *link)
{
    HcommResult result = HCCL_E_NOT_SUPPORT;

    TRY(fence, HcommChannelFence(link->channel));
    TRY(fenceOnThread, HcommChannelFenceOnThread(0, link->channel));
    TRY(drainOnThread, HcommChannelDrainOnThread(0, link->channel));
    return result;
}

static HcommResult await_notify(const struct link *link, uint32_t timeout_s)
{
    HcommResult result = HCCL_E_NOT_SUPPORT;

    TRY(notifyWait, HcommChannelNotifyWait(link->channel, 0, timeout_s));
    TRY(notifyWaitOnThread, HcommChannelNotifyWaitOnThread(0, link->channel, 0, timeout_s));
    return result;
}

/* Pushes our part to the peer, or else pulls the peer's. Both ends have one plugin, so they choose alike. */
static HcommResult submit(const struct link *link, uint32_t peer, char *remote, bool *notifies)
{
    const ChannelHandle channel = link->channel;
    const uint64_t bytes = sizeof parts[0];
    HcommResult result = HCCL_E_NOT_SUPPORT;
    char *to = remote + rank * bytes, *from = remote + peer * bytes;

    TRY(writeWithNotifyNbi, HcommWriteWithNotifyNbi(channel, to, parts[rank], bytes, 0));
    TRY(writeWithNotifyNbiOnThread, HcommWriteWithNotifyNbiOnThread(0, channel, to, parts[rank], bytes, 0));
    TRY(writeWithNotifyOnThread, HcommWriteWithNotifyOnThread(0, channel, to, parts[rank], bytes, 0));
    *notifies = result == HCCL_SUCCESS;
    TRY(writeNbi, HcommWriteNbi(channel, to, parts[rank], bytes));
    TRY(writeNbiOnThread, HcommWriteNbiOnThread(0, channel, to, parts[rank], bytes));
    TRY(writeOnThread, HcommWriteOnThread(0, channel, to, parts[rank], bytes));
    TRY(readNbi, HcommReadNbi(channel, parts[peer], from, bytes));
    TRY(readNbiOnThread, HcommReadNbiOnThread(0, channel, parts[peer], from, bytes));
    TRY(readOnThread, HcommReadOnThread(0, channel, parts[peer], from, bytes));
    return result;
}

/* One transfer never fills a queue. A program that posts more answers AGAIN with a fence, and repeats. */
static void swap_parts(const struct link *link, uint32_t peer, char *remote)
{
    bool notifies;

    check(submit(link, peer, remote, &notifies), "transfer");
    const HcommResult fenced = fence(link); /* first, as a plugin may send nothing until then */
    const HcommResult heard = notifies ? await_notify(link, TIMEOUT_S) : HCCL_E_NOT_SUPPORT;
    /* Either shows that the data has arrived, and a plugin has at least one. */
    check(fenced == HCCL_E_NOT_SUPPORT ? heard : fenced, "completion");
    check(heard == HCCL_E_NOT_SUPPORT ? fenced : heard, "notify");
}

static int64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Waits for all ranks. Some plugins serve a peer only inside one of our calls, so `link` is kept busy. */
static HcommResult barrier(const struct link *link, uint32_t timeout_ms)
{
    const uint32_t all = (atomic_fetch_add(&board->arrivals, 1) / rank_count + 1) * rank_count;
    const int64_t start_ms = now_ms();

    for (; board->arrivals < all; usleep(500)) {
        HcommResult result = HCCL_E_NOT_SUPPORT;
        int32_t status;

        if (now_ms() - start_ms > timeout_ms)
            return HCCL_E_TIMEOUT;
        if (link == NULL)
            continue;
        TRY(getStatus, HcommChannelGetStatus(&link->channel, 1, &status));
        fence(link);
        if (now_ms() - start_ms > PATIENCE_MS)
            await_notify(link, 1); /* never 0, which may mean for ever */
    }
    return HCCL_SUCCESS;
}

static int32_t gather_notes(void *user, const void *mine, void *all, uint32_t bytes, uint32_t timeout_ms)
{
    (void)user;
    if (bytes > sizeof board->notes[0])
        return HCCL_E_PARA;
    memcpy(board->notes[rank], mine, bytes);
    const HcommResult result = barrier(NULL, timeout_ms);
    for (uint32_t i = 0; i < rank_count; i++)
        memcpy((char *)all + (size_t)i * bytes, board->notes[i], bytes);
    return result != HCCL_SUCCESS ? result : barrier(NULL, timeout_ms);
}

static void run_rank(CommProtocol protocol)
{
    const CommMem memory = {COMM_MEM_TYPE_HOST, parts, rank_count * sizeof parts[0]};
    HcommNicGroupDesc desc = {.rank = rank,
                              .rankNum = rank_count,
                              .mems = &memory,
                              .memNum = 1,
                              .notifyNum = 1,
                              .timeoutMs = TIMEOUT_S * 1000,
                              .allGather = gather_notes};
    HcommNicGroup *group;

    for (uint32_t i = 0; i < PART_WORDS; i++)
        parts[rank][i] = rank * PART_WORDS + i + 1;
    EndpointDescInit(&desc.endpoint, 1);
    desc.endpoint.protocol = protocol;
    desc.endpoint.commAddr.type = COMM_ADDR_TYPE_IP_V4;
    desc.endpoint.commAddr.addr.s_addr = htonl(INADDR_LOOPBACK);
    desc.endpoint.loc.locType = ENDPOINT_LOC_TYPE_HOST;
    check(HcommNicGroupCreate(&desc, &group), "connect");

    /* In each round a rank meets one other, or sits out. */
    for (uint32_t round = 0; round < rank_count; round++) {
        const uint32_t peer = (round + rank_count - rank) % rank_count;
        struct link link = {group->peers[peer].channel, 0};

        if (peer != rank) {
            check(HcommNicChannelGetSlots(link.channel, &link.slots), "slots");
            swap_parts(&link, peer, group->peers[peer].mems[0].addr);
        }
        check(barrier(&link, TIMEOUT_S * 1000), "barrier");
    }
    check(barrier(NULL, TIMEOUT_S * 1000), "barrier"); /* now nobody is using a channel */
    check(HcommNicGroupDestroy(group), "destroy");

    for (uint32_t i = 0; i < rank_count * PART_WORDS; i++)
        check(parts[i / PART_WORDS][i % PART_WORDS] == i + 1 ? HCCL_SUCCESS : HCCL_E_INTERNAL, "wrong data");
}

int main(int argc, char **argv)
{
    const CommProtocol protocol = argc > 1 ? (CommProtocol)strtol(argv[1], NULL, 10) : COMM_PROTOCOL_PCIE;
    uint32_t good_count = 0;

    rank_count = argc > 2 ? (uint32_t)strtoul(argv[2], NULL, 10) : 4;
    if (rank_count == 0 || rank_count > MAX_RANKS) {
        fprintf(stderr, "Usage: allgather [PROTOCOL [RANKS]], with 1 to %d ranks\n", MAX_RANKS);
        return 2;
    }
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    check(board != MAP_FAILED ? HCCL_SUCCESS : HCCL_E_MEMORY, "mmap");
    for (rank = 0; rank < rank_count; rank++) {
        const pid_t child = fork();
        check(child >= 0 ? HCCL_SUCCESS : HCCL_E_SYSCALL, "fork");
        if (child == 0) {
            run_rank(protocol);
            return 0;
        }
    }
    for (int status; wait(&status) > 0;)
        good_count += status == 0;
    printf("%u of %u ranks have every part\n", good_count, rank_count);
    return good_count != rank_count;
}
