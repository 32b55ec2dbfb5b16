#include "fw_holder.h"

#include <pthread.h>
#include <stdlib.h>

#include "fw_defaults.h"
#include "kit_fork.h"

enum {
    FIRST_CHUNK_HOLDERS = 64,
    QUARANTINE = 1024, /* holders that rest before the oldest is used again */
    GENERATION_MASK = 0x7fff,
};
#define PLUGIN_HANDLE_FLAG (UINT64_C(1) << 63)

struct chunk {
    struct chunk *next;
    size_t capacity, used;
    struct fw_channel holders[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
KIT_HOLD_ACROSS_FORK(lock);
static struct kit_list endpoints = {&endpoints, &endpoints};
static uintptr_t last_endpoint_id = 0x4e490000; /* far from any small number that a caller might pass */
static struct chunk *chunks;                    /* newest and largest first */
static struct kit_list resting = {&resting, &resting};
static size_t resting_count;

EndpointHandle fw_endpoint_publish(struct fw_endpoint *endpoint)
{
    kit_list_init(&endpoint->channels);
    endpoint->users = 1;
    pthread_mutex_lock(&lock);
    const uintptr_t id = endpoint->id = ++last_endpoint_id;
    kit_list_append(&endpoints, &endpoint->node);
    pthread_mutex_unlock(&lock);
    return (EndpointHandle)id;
}

static struct fw_endpoint *find_endpoint(EndpointHandle handle)
{
    KIT_LIST_EACH (node, &endpoints) {
        struct fw_endpoint *endpoint = KIT_CONTAINER(node, struct fw_endpoint, node);
        if (endpoint->id == (uintptr_t)handle)
            return endpoint;
    }
    return NULL;
}

struct fw_endpoint *fw_endpoint_get(EndpointHandle handle)
{
    pthread_mutex_lock(&lock);
    struct fw_endpoint *endpoint = find_endpoint(handle);
    if (endpoint != NULL)
        endpoint->users++;
    pthread_mutex_unlock(&lock);
    return endpoint;
}

struct fw_endpoint *fw_endpoint_withdraw(EndpointHandle handle)
{
    pthread_mutex_lock(&lock);
    struct fw_endpoint *endpoint = find_endpoint(handle);
    if (endpoint != NULL)
        kit_list_remove(&endpoint->node);
    pthread_mutex_unlock(&lock);
    return endpoint;
}

bool fw_endpoint_put(struct fw_endpoint *endpoint)
{
    pthread_mutex_lock(&lock);
    const bool last = --endpoint->users == 0;
    pthread_mutex_unlock(&lock);
    return last;
}

static struct fw_channel *fresh_holder(void)
{
    if (chunks == NULL || chunks->used == chunks->capacity) {
        const size_t capacity = chunks != NULL ? 2 * chunks->capacity : FIRST_CHUNK_HOLDERS;
        struct chunk *chunk = calloc(1, sizeof *chunk + capacity * sizeof chunk->holders[0]);
        if (chunk == NULL || (uintptr_t)&chunk->holders[capacity] >> FW_HANDLE_ADDRESS_BITS != 0) {
            free(chunk);
            return NULL;
        }
        chunk->capacity = capacity;
        chunk->next = chunks;
        chunks = chunk;
    }
    return &chunks->holders[chunks->used++];
}

struct fw_channel *fw_channel_allocate(void)
{
    struct fw_channel *channel = NULL;

    pthread_mutex_lock(&lock);
    if (resting_count > QUARANTINE) {
        channel = KIT_CONTAINER(resting.next, struct fw_channel, node);
        kit_list_remove(&channel->node);
        resting_count--;
    } else {
        channel = fresh_holder();
    }
    pthread_mutex_unlock(&lock);
    return channel;
}

void fw_channel_recycle(struct fw_channel *channel)
{
    fw_retire_channel_ops(&channel->ops);
    channel->ctx = NULL;
    channel->endpoint = NULL;
    channel->layers = NULL;
    pthread_mutex_lock(&lock);
    kit_list_append(&resting, &channel->node);
    resting_count++;
    pthread_mutex_unlock(&lock);
}

ChannelHandle fw_channel_publish(struct fw_channel *channel, struct fw_endpoint *endpoint)
{
    pthread_mutex_lock(&lock);
    if (!kit_list_empty(&endpoint->node)) {
        const uint64_t generation = ++channel->generation & GENERATION_MASK;
        channel->handle = PLUGIN_HANDLE_FLAG | generation << FW_HANDLE_ADDRESS_BITS | (uintptr_t)channel;
        channel->endpoint = endpoint;
        endpoint->users++;
        kit_list_append(&endpoint->channels, &channel->node);
    }
    const ChannelHandle handle = channel->handle;
    pthread_mutex_unlock(&lock);
    return handle;
}

static struct fw_channel *find_channel(ChannelHandle handle)
{
    for (struct chunk *chunk = chunks; chunk != NULL; chunk = chunk->next) {
        const size_t index =
            ((uintptr_t)fw_channel_decode(handle) - (uintptr_t)chunk->holders) / sizeof chunk->holders[0];
        if (index < chunk->used)
            return chunk->holders[index].handle == handle ? &chunk->holders[index] : NULL;
    }
    return NULL;
}

const struct fw_channel *fw_channel_find(ChannelHandle handle)
{
    pthread_mutex_lock(&lock);
    const struct fw_channel *channel = find_channel(handle);
    pthread_mutex_unlock(&lock);
    return channel;
}

struct fw_channel *fw_channel_withdraw(ChannelHandle handle)
{
    pthread_mutex_lock(&lock);
    struct fw_channel *channel = find_channel(handle);
    if (channel != NULL) {
        channel->handle = 0;
        kit_list_remove(&channel->node);
    }
    pthread_mutex_unlock(&lock);
    return channel;
}

ChannelHandle fw_endpoint_any_channel(struct fw_endpoint *endpoint)
{
    pthread_mutex_lock(&lock);
    const ChannelHandle handle =
        kit_list_empty(&endpoint->channels)
            ? 0
            : KIT_CONTAINER(endpoint->channels.prev, struct fw_channel, node)->handle;
    pthread_mutex_unlock(&lock);
    return handle;
}
