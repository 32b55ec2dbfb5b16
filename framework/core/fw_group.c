/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Connects N ranks through the public calls. A core plugin may ignore channel names, so the pairs meet in
 * rounds, in which each listener has one caller. Strict plugins need only one round.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "fw_log.h"
#include "hcomm_nic.h"
#include "kit_base.h"
#include "kit_port.h"
#include "kit_thread.h"

enum {
    CARD_MAGIC = 0x0fcf1f4f,
    MAX_BLOB_BYTES = 65536,
    POLL_US = 200, /* about one step of a handshake */
    GRACE_MS = 200 /* for a round to see the deadline itself, and say whom it missed */
};

/* What a rank tells the others, before each step. */
struct card {
    uint32_t magic, rank, rank_count, mem_count;
    uint32_t blob_bytes; /* its longest memory descriptor */
    uint32_t is_strict, port;
    int32_t result;
    EndpointDesc endpoint;
};

struct group {
    HcommNicGroup shown;
    HcommNicGroupDesc desc;
    HcommChannelDesc channel;
    uint64_t deadline_ns;
    struct card mine, *cards;
    HcommNicPeer *peers;
    CommMem *mems; /* by rank, then by index */
    HcommMemHandle regions[HCOMM_NIC_GROUP_MAX_MEMS];
    void *exports[HCOMM_NIC_GROUP_MAX_MEMS];
    uint32_t export_bytes[HCOMM_NIC_GROUP_MAX_MEMS];
    uint32_t region_count;
    uint8_t *blobs; /* as `mems`, each a length and a descriptor */
    uint32_t blob_stride;
    size_t imported_count; /* of `mems` */
    bool lacks_listen_port, is_strict;

    uint32_t round;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int32_t round_result;
    bool is_round_over, is_abandoned;
};

static bool is_own(const struct group *group, size_t mem_index)
{
    return mem_index / group->desc.memNum == group->desc.rank;
}

static uint8_t *blob_at(const struct group *group, size_t mem_index)
{
    return group->blobs + mem_index * group->blob_stride;
}

static int32_t destroy(struct group *group)
{
    int32_t result = HCCL_SUCCESS;

    for (uint32_t rank = 0; group->peers != NULL && rank < group->desc.rankNum; rank++) {
        const int32_t ended =
            group->peers[rank].channel != 0 ? HcommChannelDestroy(&group->peers[rank].channel, 1) : 0;
        result = result != HCCL_SUCCESS ? result : ended;
    }
    for (size_t i = 0; i < group->imported_count; i++) {
        if (!is_own(group, i))
            HcommMemUnimport(group->shown.endpoint, blob_at(group, i) + 4, kit_get32(blob_at(group, i)));
    }
    for (uint32_t i = 0; i < group->region_count; i++) {
        HcommMemUnreg(group->shown.endpoint, group->regions[i]); /* if it fails, so does the endpoint's end */
        free(group->exports[i]);
    }
    const int32_t ended = group->shown.endpoint != NULL ? HcommEndpointDestroy(group->shown.endpoint) : 0;
    pthread_cond_destroy(&group->changed);
    pthread_mutex_destroy(&group->lock);
    free(group->blobs);
    free(group->mems);
    free(group->peers);
    free(group->cards);
    free(group);
    return result != HCCL_SUCCESS ? result : ended;
}

static int32_t offer(struct group *group, const CommMem *mem)
{
    const uint32_t i = group->region_count;
    void *blob = NULL;
    int32_t result = HcommMemReg(group->shown.endpoint, "group", mem, &group->regions[i]);

    if (result != HCCL_SUCCESS)
        return result;
    group->region_count++;
    result = HcommMemExport(group->shown.endpoint, group->regions[i], &blob, &group->export_bytes[i]);
    if (result != HCCL_SUCCESS)
        return result;
    const uint32_t bytes = group->export_bytes[i];
    if (bytes == 0 || bytes > MAX_BLOB_BYTES)
        return FW_ERROR(HCCL_E_INTERNAL, "HcommNicGroupCreate: a descriptor has %u bytes, expected 1 to %d.",
                        bytes, MAX_BLOB_BYTES);
    if ((group->exports[i] = malloc(bytes)) == NULL)
        return HCCL_E_MEMORY;
    memcpy(group->exports[i], blob, bytes);
    group->mine.blob_bytes = bytes > group->mine.blob_bytes ? bytes : group->mine.blob_bytes;
    return HCCL_SUCCESS;
}

static int32_t open_endpoint(struct group *group)
{
    const void *table = NULL;
    HcommNicCaps caps;
    int32_t result = HcommEndpointCreate(&group->desc.endpoint, &group->shown.endpoint);

    for (uint32_t i = 0; i < group->desc.memNum && result == HCCL_SUCCESS; i++)
        result = offer(group, &group->desc.mems[i]);
    HcommNicGetExtension(group->desc.endpoint.protocol, HCOMM_NIC_CAPS_NAME, HCOMM_NIC_CAPS_VERSION, &table);
    HcommNicCopyTable(table, HCOMM_NIC_CAPS_MAGIC_WORD, HCOMM_NIC_CAPS_MIN_SIZE, &caps, sizeof caps);
    group->mine.is_strict = (caps.flags & HCOMM_NIC_CAP_STRICT) != 0;
    return result;
}

/* For the next round. Only a listening port is sure to take a second channel. */
static int32_t choose_port(struct group *group)
{
    if (group->channel.port != 0) {
        group->mine.port = group->channel.port + group->desc.rank;
        return HCCL_SUCCESS;
    }
    if (!group->lacks_listen_port) {
        const int32_t result = HcommEndpointGetListenPort(group->shown.endpoint, &group->mine.port);
        if (result != HCCL_E_NOT_SUPPORT)
            return result;
        group->lacks_listen_port = true;
    }
    group->mine.port = kit_free_port();
    return group->mine.port != 0
               ? HCCL_SUCCESS
               : FW_ERROR(HCCL_E_SYSCALL, "HcommNicGroupCreate: cannot find a free port: %m.");
}

static int32_t gather(const struct group *group, const void *mine, void *all, uint32_t bytes)
{
    const uint64_t now_ns = kit_now_ns();
    const int32_t result =
        now_ns >= group->deadline_ns
            ? HCCL_E_TIMEOUT
            : group->desc.allGather(group->desc.user, mine, all, bytes,
                                    (uint32_t)((group->deadline_ns - now_ns - 1) / KIT_NS_PER_MS + 1));

    if (result != HCCL_SUCCESS)
        return FW_ERROR(result, "HcommNicGroupCreate: rank %u did not hear from all %u ranks: %s.",
                        group->desc.rank, group->desc.rankNum, HcommNicResultName(result));
    return HCCL_SUCCESS;
}

/* Tells the others how a step went, so that all go on or none does. */
static int32_t agree(struct group *group, int32_t result)
{
    const struct card *mine = &group->mine;

    group->mine.result = result;
    const int32_t heard = gather(group, mine, group->cards, sizeof *mine);
    if (result != HCCL_SUCCESS)
        return FW_ERROR(result, "HcommNicGroupCreate: rank %u failed with %s.", mine->rank,
                        HcommNicResultName(result));
    if (heard != HCCL_SUCCESS)
        return heard;
    for (uint32_t rank = 0; rank < mine->rank_count; rank++) {
        const struct card *card = &group->cards[rank];
        if (card->magic != CARD_MAGIC || card->blob_bytes > MAX_BLOB_BYTES || card->port > UINT16_MAX)
            return FW_ERROR(HCCL_E_PARA, "HcommNicGroupCreate: allGather did not deliver rank %u's bytes.",
                            rank);
        if (card->rank != rank || card->rank_count != mine->rank_count || card->mem_count != mine->mem_count)
            return FW_ERROR(HCCL_E_PARA,
                            "HcommNicGroupCreate: expected rank %u of %u with memNum %u, but heard from rank "
                            "%u of %u with memNum %u.",
                            rank, mine->rank_count, mine->mem_count, card->rank, card->rank_count,
                            card->mem_count);
        if (card->result != HCCL_SUCCESS)
            return FW_ERROR(HCCL_E_REMOTE,
                            "HcommNicGroupCreate: rank %u gives up, as rank %u failed with %s.", mine->rank,
                            rank, HcommNicResultName(card->result));
    }
    return HCCL_SUCCESS;
}

static int32_t gather_blobs(struct group *group)
{
    const uint32_t count = group->desc.memNum;
    uint32_t longest_bytes = 0;

    for (uint32_t rank = 0; rank < group->desc.rankNum; rank++) {
        if (group->cards[rank].blob_bytes > longest_bytes)
            longest_bytes = group->cards[rank].blob_bytes;
    }
    group->blob_stride = 4 + longest_bytes;
    /* One more row is this rank's own, since an exchange may not want its two buffers to overlap. */
    group->blobs = calloc((size_t)(group->desc.rankNum + 1) * count, group->blob_stride);
    if (group->blobs == NULL)
        return FW_ERROR(HCCL_E_MEMORY, "HcommNicGroupCreate: no memory for the descriptors.");
    const size_t spare = (size_t)group->desc.rankNum * count;
    for (uint32_t i = 0; i < count; i++) {
        kit_put32(blob_at(group, spare + i), group->export_bytes[i]);
        memcpy(blob_at(group, spare + i) + 4, group->exports[i], group->export_bytes[i]);
    }
    return gather(group, blob_at(group, spare), group->blobs, count * group->blob_stride);
}

static int32_t import_all(struct group *group)
{
    for (size_t i = 0; i < (size_t)group->desc.rankNum * group->desc.memNum; i++) {
        const uint32_t bytes = kit_get32(blob_at(group, i));
        int32_t result = HCCL_SUCCESS;

        group->mems[i] = group->desc.mems[i % group->desc.memNum]; /* some plugins leave the type unset */
        if (bytes > group->blob_stride - 4)
            return FW_ERROR(HCCL_E_PARA, "HcommNicGroupCreate: allGather garbled a memory descriptor.");
        if (!is_own(group, i))
            result = HcommMemImport(group->shown.endpoint, blob_at(group, i) + 4, bytes, &group->mems[i]);
        if (result != HCCL_SUCCESS)
            return result;
        group->imported_count++;
    }
    return HCCL_SUCCESS;
}

static bool meets_now(const struct group *group, uint32_t peer)
{
    return peer != group->desc.rank &&
           (group->is_strict || (peer + group->desc.rank) % group->desc.rankNum == group->round);
}

static int32_t create_channel(struct group *group, uint32_t peer)
{
    const uint32_t rank = group->desc.rank, server = rank < peer ? rank : peer;
    HcommChannelDesc desc = group->channel;
    char name[32];

    snprintf(name, sizeof name, "ranks-%u-%u", server, rank + peer - server);
    desc.remoteEndpoint = group->cards[peer].endpoint;
    desc.notifyNum = group->desc.notifyNum;
    desc.exchangeAllMems = true;
    desc.role = rank == server ? HCOMM_SOCKET_ROLE_SERVER : HCOMM_SOCKET_ROLE_CLIENT;
    desc.port = (uint16_t)group->cards[server].port;
    desc.channelName = name;
    return HcommChannelCreate(group->shown.endpoint, COMM_ENGINE_CPU, &desc, 1, &group->peers[peer].channel);
}

/* AGAIN while it connects. A plugin without getStatus has connected in create. */
static int32_t poll_channel(const struct group *group, uint32_t peer)
{
    const ChannelHandle channel = group->peers[peer].channel;
    int32_t status = HCOMM_CHANNEL_STATUS_READY;
    uint64_t slots = 0;
    int32_t result = HcommNicChannelGetSlots(channel, &slots);

    if (slots & HCOMM_NIC_CHANNEL_SLOT_BIT(getStatus))
        result = HcommChannelGetStatus(&channel, 1, &status);
    if (result != HCCL_SUCCESS || status == HCOMM_CHANNEL_STATUS_READY)
        return result == HCCL_E_NOT_SUPPORT ? HCCL_SUCCESS : result;
    if (status == HCOMM_CHANNEL_STATUS_CONNECTING)
        return kit_now_ns() < group->deadline_ns ? HCCL_E_AGAIN : HCCL_E_TIMEOUT;
    return status == HCOMM_CHANNEL_STATUS_TIMEOUT ? HCCL_E_TIMEOUT : HCCL_E_NETWORK;
}

static int32_t missed(const struct group *group, uint32_t peer, int32_t result)
{
    return FW_ERROR(result, "HcommNicGroupCreate: rank %u could not connect to rank %u at %s: %s.",
                    group->desc.rank, peer, kit_address_spell(&group->cards[peer].endpoint.commAddr).text,
                    HcommNicResultName(result));
}

static int32_t connect_round(struct group *group)
{
    for (uint32_t peer = 0; peer < group->desc.rankNum; peer++) {
        const int32_t result = meets_now(group, peer) ? create_channel(group, peer) : HCCL_SUCCESS;
        if (result != HCCL_SUCCESS)
            return missed(group, peer, result);
    }
    for (bool is_waiting = true; is_waiting;) {
        is_waiting = false;
        for (uint32_t peer = 0; peer < group->desc.rankNum; peer++) {
            const int32_t result = meets_now(group, peer) ? poll_channel(group, peer) : HCCL_SUCCESS;
            if (result != HCCL_SUCCESS && result != HCCL_E_AGAIN)
                return missed(group, peer, result);
            is_waiting |= result == HCCL_E_AGAIN;
        }
        if (is_waiting)
            usleep(POLL_US);
    }
    return HCCL_SUCCESS;
}

static void *run_round(void *argument)
{
    struct group *group = argument;
    const int32_t result = connect_round(group);

    pthread_mutex_lock(&group->lock);
    const bool is_abandoned = group->is_abandoned;
    group->round_result = result;
    group->is_round_over = true;
    pthread_cond_signal(&group->changed);
    pthread_mutex_unlock(&group->lock);
    if (is_abandoned)
        destroy(group);
    return NULL;
}

/* False if the plugin is still blocked at the deadline. The group then belongs to the round's thread. */
static bool await_round(struct group *group, int32_t *result)
{
    const struct timespec limit = kit_timespec(group->deadline_ns + GRACE_MS * KIT_NS_PER_MS);
    pthread_t thread;

    group->is_round_over = false;
    const int error = kit_start_thread(&thread, run_round, group);
    if (error != 0) {
        *result = FW_ERROR(HCCL_E_SYSCALL, "HcommNicGroupCreate: no thread: %s.", kit_strerror(error));
        return true;
    }
    pthread_mutex_lock(&group->lock);
    while (!group->is_round_over && pthread_cond_timedwait(&group->changed, &group->lock, &limit) == 0)
        continue;
    const bool is_over = group->is_round_over;
    *result = is_over ? group->round_result : HCCL_E_TIMEOUT;
    for (uint32_t peer = 0; !is_over && peer < group->desc.rankNum; peer++) {
        if (meets_now(group, peer))
            missed(group, peer, *result);
    }
    group->is_abandoned = !is_over;
    pthread_mutex_unlock(&group->lock);
    if (is_over)
        pthread_join(thread, NULL);
    else
        pthread_detach(thread);
    return is_over;
}

static int32_t check(const HcommNicGroupDesc *desc, HcommNicGroup *const *group)
{
    if (desc == NULL || group == NULL || desc->allGather == NULL || (desc->mems == NULL && desc->memNum > 0))
        return FW_ERROR(HCCL_E_PTR, "HcommNicGroupCreate: an argument, allGather or mems is NULL.");
    if (desc->rank >= desc->rankNum || desc->rankNum > HCOMM_NIC_GROUP_MAX_RANKS)
        return FW_ERROR(HCCL_E_PARA, "HcommNicGroupCreate: expected rank[%u] < rankNum[%u] <= %u.",
                        desc->rank, desc->rankNum, HCOMM_NIC_GROUP_MAX_RANKS);
    if (desc->memNum > HCOMM_NIC_GROUP_MAX_MEMS)
        return FW_ERROR(HCCL_E_PARA, "HcommNicGroupCreate: memNum[%u] is above %u.", desc->memNum,
                        HCOMM_NIC_GROUP_MAX_MEMS);
    if (desc->timeoutMs == 0)
        return FW_ERROR(HCCL_E_PARA, "HcommNicGroupCreate: timeoutMs is 0.");
    if (desc->channel != NULL && desc->channel->port + desc->rankNum - 1 > UINT16_MAX)
        return FW_ERROR(HCCL_E_PARA, "HcommNicGroupCreate: port[%u] leaves no room for %u ranks.",
                        desc->channel->port, desc->rankNum);
    return HCCL_SUCCESS;
}

static struct group *allocate(const HcommNicGroupDesc *desc)
{
    struct group *group = calloc(1, sizeof *group);
    pthread_condattr_t monotonic;

    if (group == NULL)
        return NULL;
    group->desc = *desc;
    group->deadline_ns = kit_now_ns() + desc->timeoutMs * KIT_NS_PER_MS;
    group->mine = (struct card){.magic = CARD_MAGIC,
                                .rank = desc->rank,
                                .rank_count = desc->rankNum,
                                .mem_count = desc->memNum,
                                .endpoint = desc->endpoint};
    HcommChannelDescInit(&group->channel, 1);
    if (desc->channel != NULL)
        group->channel = *desc->channel;
    pthread_mutex_init(&group->lock, NULL);
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&group->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    group->cards = calloc(desc->rankNum, sizeof *group->cards);
    group->shown.peers = group->peers = calloc(desc->rankNum, sizeof *group->peers);
    group->mems = calloc((size_t)desc->rankNum * desc->memNum + 1, sizeof *group->mems);
    if (group->cards == NULL || group->peers == NULL || group->mems == NULL) {
        destroy(group);
        return NULL;
    }
    for (uint32_t rank = 0; rank < desc->rankNum; rank++)
        group->peers[rank].mems = &group->mems[(size_t)rank * desc->memNum];
    return group;
}

HcommResult HcommNicGroupCreate(const HcommNicGroupDesc *desc, HcommNicGroup **group)
{
    int32_t result = check(desc, group);
    if (result != HCCL_SUCCESS)
        return result;
    struct group *made = allocate(desc);
    if (made == NULL)
        return FW_ERROR(HCCL_E_MEMORY, "HcommNicGroupCreate: no memory for %u ranks.", desc->rankNum);

    result = agree(made, open_endpoint(made));
    if (result == HCCL_SUCCESS && desc->memNum > 0)
        result = gather_blobs(made);
    if (result != HCCL_SUCCESS) {
        destroy(made);
        return result;
    }
    made->is_strict = true;
    for (uint32_t rank = 0; rank < desc->rankNum; rank++)
        made->is_strict &= made->cards[rank].is_strict != 0;

    /* Imports come first, since a channel may reach only the regions that it was created with. */
    result = import_all(made);
    for (const uint32_t rounds = made->is_strict ? 1 : desc->rankNum;; made->round++) {
        if (result == HCCL_SUCCESS && made->round < rounds)
            result = choose_port(made);
        result = agree(made, result);
        if (result != HCCL_SUCCESS || made->round == rounds)
            break;
        if (!await_round(made, &result))
            return result;
    }
    if (result == HCCL_SUCCESS)
        *group = &made->shown;
    else
        destroy(made);
    return result;
}

HcommResult HcommNicGroupDestroy(HcommNicGroup *group)
{
    return group != NULL ? destroy(KIT_CONTAINER(group, struct group, shown)) : HCCL_SUCCESS;
}
