#include "channel_link.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kit_base.h"

enum {
    REPLY_TIMEOUT_S = 2,
    IDLE_TIMEOUT_S = 1,
};

/* Links to one peer share its import, since a plugin may refuse a second. */
struct channel_import {
    struct channel_import *next;
    uint32_t users;
    CommMem memory;
    uint32_t size;
    uint8_t bytes[];
};

int32_t channel_link_import(struct channel_link *link, struct rpc_region region)
{
    struct channel_site *site = link->site;
    int32_t result = HCCL_SUCCESS;
    if (region.size == 0)
        return HCCL_E_PARA;
    pthread_mutex_lock(&site->import_lock);
    struct channel_import *import = site->imports;
    while (import != NULL &&
           (import->size != region.size || memcmp(import->bytes, region.bytes, region.size) != 0))
        import = import->next;
    if (import == NULL) {
        import = mon_calloc(1, sizeof(*import) + region.size);
        import->size = region.size;
        import->next = site->imports;
        memcpy(import->bytes, region.bytes, region.size);
        result = HcommMemImport(site->endpoint, import->bytes, import->size, &import->memory);
        if (result == HCCL_SUCCESS)
            site->imports = import;
        else
            free(import);
    }
    if (result == HCCL_SUCCESS) {
        link->import = import;
        import->users++;
    }
    pthread_mutex_unlock(&site->import_lock);
    return result;
}

static void release_import(struct channel_site *site, struct channel_import *import)
{
    pthread_mutex_lock(&site->import_lock);
    if (--import->users == 0) {
        struct channel_import **place = &site->imports;
        while (*place != import)
            place = &(*place)->next;
        *place = import->next;
        HcommMemUnimport(site->endpoint, import->bytes, import->size);
        free(import);
    }
    pthread_mutex_unlock(&site->import_lock);
}

int32_t channel_link_create(struct channel_link *link, HcommSocketRole role)
{
    HcommChannelDesc desc;
    char name[32];
    snprintf(name, sizeof(name), "monitor-%016" PRIx64, link->generation);
    HcommChannelDescInit(&desc, 1);
    desc.remoteEndpoint = link->site->desc;
    desc.notifyNum = 1;
    desc.exchangeAllMems = true;
    desc.role = role;
    desc.port = link->port;
    desc.channelName = name;
    /* CANN's RoCE plugin has no defaults for these. */
    if (desc.remoteEndpoint.protocol == COMM_PROTOCOL_ROCE)
        desc.roceAttr = (struct HcommNicRoceAttr){.queueNum = 1,
                                                  .retryCnt = 7,
                                                  .retryInterval = 14,
                                                  .tc = link->traffic_class,
                                                  .sl = link->service_level};
    if (!kit_address_parse(link->peer.text, &desc.remoteEndpoint.commAddr))
        return HCCL_E_PARA;
    return HcommChannelCreate(link->site->endpoint, COMM_ENGINE_CPU, &desc, 1, &link->channel);
}

int32_t channel_link_poll(struct channel_link *link)
{
    int32_t status = HCOMM_CHANNEL_STATUS_READY;
    int32_t result = HcommChannelGetStatus(&link->channel, 1, &status);
    /* A plugin without getStatus has connected by the end of its create. */
    link->ready =
        result == HCCL_E_NOT_SUPPORT || (result == HCCL_SUCCESS && status == HCOMM_CHANNEL_STATUS_READY);
    if (link->ready || result != HCCL_SUCCESS)
        return link->ready ? HCCL_SUCCESS : result;
    return status == HCOMM_CHANNEL_STATUS_CONNECTING ? HCCL_E_AGAIN : HCCL_E_TCP_CONNECT;
}

static int32_t fence(ChannelHandle channel)
{
    int32_t result = HcommChannelFence(channel);
    return result == HCCL_E_NOT_SUPPORT ? HcommChannelFenceOnThread(0, channel) : result;
}

/* Some plugins send only at a fence, or free their queue only there; others have none. */
static int32_t reap(ChannelHandle channel)
{
    int32_t result = fence(channel);
    return result == HCCL_E_NOT_SUPPORT ? HCCL_SUCCESS : result;
}

static int32_t await_notify(ChannelHandle channel, uint32_t timeout_s)
{
    int32_t result = HcommChannelNotifyWait(channel, 0, timeout_s);
    return result == HCCL_E_NOT_SUPPORT ? HcommChannelNotifyWaitOnThread(0, channel, 0, timeout_s) : result;
}

static int32_t write_and_fence(ChannelHandle channel, void *to, const void *from, uint64_t size)
{
    int32_t result = HcommWriteNbi(channel, to, from, size);
    if (result == HCCL_E_NOT_SUPPORT)
        result = HcommWriteNbiOnThread(0, channel, to, from, size);
    if (result == HCCL_E_NOT_SUPPORT)
        result = HcommWriteOnThread(0, channel, to, from, size);
    return result == HCCL_SUCCESS ? fence(channel) : result;
}

static int32_t write_and_notify(ChannelHandle channel, void *to, const void *from, uint64_t size)
{
    int32_t result = HcommWriteWithNotifyNbi(channel, to, from, size, 0);
    if (result == HCCL_E_NOT_SUPPORT)
        result = HcommWriteWithNotifyNbiOnThread(0, channel, to, from, size, 0);
    if (result == HCCL_E_NOT_SUPPORT)
        result = HcommWriteWithNotifyOnThread(0, channel, to, from, size, 0);
    if (result != HCCL_E_NOT_SUPPORT)
        return result;
    result = write_and_fence(channel, to, from, size);
    if (result != HCCL_SUCCESS)
        return result;
    result = HcommChannelNotifyRecord(channel, 0);
    return result == HCCL_E_NOT_SUPPORT ? HcommChannelNotifyRecordOnThread(0, channel, 0) : result;
}

static int32_t read_and_fence(ChannelHandle channel, void *to, const void *from, uint64_t size)
{
    int32_t result = HcommReadNbi(channel, to, from, size);
    if (result == HCCL_E_NOT_SUPPORT)
        result = HcommReadNbiOnThread(0, channel, to, from, size);
    if (result == HCCL_E_NOT_SUPPORT)
        result = HcommReadOnThread(0, channel, to, from, size);
    return result == HCCL_SUCCESS ? fence(channel) : result;
}

static void *remote_area(const struct channel_link *link, uint32_t cell)
{
    return (void *)((uintptr_t)link->import->memory.addr + cell * sizeof(struct channel_cell));
}

static uint32_t probe_bytes(const struct channel_link *link)
{
    return link->payload_bytes != 0 ? link->payload_bytes : 1;
}

int32_t channel_link_round_trip(struct channel_link *link, uint64_t *rtt_ns)
{
    uint8_t *probe = link->site->cells[link->cell].out;
    void *to = remote_area(link, link->peer_cell);
    int32_t result = HCCL_E_NOT_SUPPORT;
    if (link->peer_cell >= CHANNEL_MAX_PEERS)
        return HCCL_E_PARA;
    probe[0] = (uint8_t)link->cell;
    uint64_t start_ns = kit_now_ns();
    if (!link->one_sided)
        result = write_and_notify(link->channel, to, probe, probe_bytes(link));
    if (result == HCCL_SUCCESS)
        result = reap(link->channel);
    if (result == HCCL_SUCCESS)
        result = await_notify(link->channel, REPLY_TIMEOUT_S);
    link->one_sided = result == HCCL_E_NOT_SUPPORT;
    if (link->one_sided)
        result = write_and_fence(link->channel, to, probe, probe_bytes(link));
    if (result == HCCL_E_NOT_SUPPORT)
        result = read_and_fence(link->channel, probe, to, probe_bytes(link));
    *rtt_ns = kit_now_ns() - start_ns;
    return result;
}

int32_t channel_link_answer(struct channel_link *link)
{
    struct channel_cell *cell = &link->site->cells[link->cell];
    int32_t result = await_notify(link->channel, IDLE_TIMEOUT_S);
    if (result == HCCL_E_NOT_SUPPORT || result == HCCL_E_TIMEOUT) {
        mon_sleep_ms(result == HCCL_E_NOT_SUPPORT ? 200 : 0);
        return HCCL_SUCCESS;
    }
    if (result != HCCL_SUCCESS)
        return result;
    uint8_t origin = cell->in[0];
    if (origin < CHANNEL_MAX_PEERS || origin >= CHANNEL_CELLS)
        return HCCL_E_REMOTE;
    result = write_and_notify(link->channel, remote_area(link, origin), cell->out, probe_bytes(link));
    return result == HCCL_SUCCESS ? reap(link->channel) : result;
}

void channel_link_close(struct channel_link *link)
{
    if (link->channel != 0)
        HcommChannelDestroy(&link->channel, 1);
    if (link->import != NULL)
        release_import(link->site, link->import);
    link->channel = 0;
    link->import = NULL;
    link->ready = false;
}
