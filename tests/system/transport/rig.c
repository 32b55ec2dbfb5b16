/* SPDX-License-Identifier: Apache-2.0 */
#include "rig.h"

#include <sys/mman.h>

enum {
    MOST = 32
};

static struct {
    EndpointHandle endpoints[MOST];
    size_t endpoint_count;
    struct {
        ChannelHandle handle;
        EndpointHandle endpoint;
    } channels[MOST];
    size_t channel_count;
    struct {
        void *start;
        size_t bytes;
        enum rig_memory kind;
    } buffers[MOST];
    size_t buffer_count;
} rig;

EndpointHandle rig_endpoint(CommProtocol protocol)
{
    EndpointDesc desc = endpoint_at(test_address);

    desc.protocol = protocol;
    assert_in_range(rig.endpoint_count, 0, MOST - 1);
    OK(HcommEndpointCreate(&desc, &rig.endpoints[rig.endpoint_count]));
    return rig.endpoints[rig.endpoint_count++];
}

static ChannelHandle create_channel(CommProtocol protocol, EndpointHandle endpoint, HcommSocketRole role,
                                    uint32_t port)
{
    HcommChannelDesc desc = channel_to(test_address, role, port);

    desc.remoteEndpoint.protocol = protocol;
    desc.exchangeAllMems = false;
    assert_in_range(rig.channel_count, 0, MOST - 1);
    OK(HcommChannelCreate(endpoint, COMM_ENGINE_CPU, &desc, 1, &rig.channels[rig.channel_count].handle));
    rig.channels[rig.channel_count].endpoint = endpoint;
    return rig.channels[rig.channel_count++].handle;
}

struct rig_pair rig_connect(CommProtocol protocol, EndpointHandle owner, EndpointHandle peer)
{
    struct rig_pair pair = {0};
    uint32_t port = 0;

    pair.owner = owner != NULL ? owner : rig_endpoint(protocol);
    pair.peer = peer != NULL ? peer : rig_endpoint(protocol);
    OK(HcommEndpointGetListenPort(pair.owner, &port));
    pair.at_owner = create_channel(protocol, pair.owner, HCOMM_SOCKET_ROLE_SERVER, port);
    pair.at_peer = create_channel(protocol, pair.peer, HCOMM_SOCKET_ROLE_CLIENT, port);
    assert_int_equal(settled_status(pair.at_owner), HCOMM_CHANNEL_STATUS_READY);
    assert_int_equal(settled_status(pair.at_peer), HCOMM_CHANNEL_STATUS_READY);
    return pair;
}

uint8_t *rig_memory(enum rig_memory kind, size_t bytes)
{
    void *start = NULL;

    assert_in_range(rig.buffer_count, 0, MOST - 1);
    if (kind == RIG_SHARED)
        OK(HcommNicMemAlloc(bytes, &start));
    else
        start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(start != MAP_FAILED);
    rig.buffers[rig.buffer_count].start = start;
    rig.buffers[rig.buffer_count].bytes = bytes;
    rig.buffers[rig.buffer_count++].kind = kind;
    return start;
}

HcommMemHandle rig_register(EndpointHandle endpoint, void *start, size_t bytes)
{
    HcommMemHandle handle = NULL;
    OK(HcommMemReg(endpoint, NULL, &(CommMem){COMM_MEM_TYPE_HOST, start, bytes}, &handle));
    return handle;
}

struct rig_descriptor rig_import(EndpointHandle importer, EndpointHandle owner, HcommMemHandle handle)
{
    struct rig_descriptor descriptor;
    void *data = NULL;
    CommMem mem;

    OK(HcommMemExport(owner, handle, &data, &descriptor.bytes));
    assert_in_range(descriptor.bytes, 1, sizeof descriptor.data);
    memcpy(descriptor.data, data, descriptor.bytes);
    OK(HcommMemImport(importer, descriptor.data, descriptor.bytes, &mem));
    return descriptor;
}

HcommMemHandle rig_lend(const struct rig_pair *pair, void *start, size_t bytes)
{
    HcommMemHandle handle = rig_register(pair->owner, start, bytes);
    rig_import(pair->peer, pair->owner, handle);
    return handle;
}

int32_t rig_write(const struct rig_pair *pair, void *to, const void *from, size_t bytes)
{
    const int32_t result = HcommWriteNbi(pair->at_peer, to, from, bytes);
    return result != 0 ? result : HcommChannelFence(pair->at_peer);
}

int32_t rig_read(const struct rig_pair *pair, void *to, const void *from, size_t bytes)
{
    const int32_t result = HcommReadNbi(pair->at_peer, to, from, bytes);
    return result != 0 ? result : HcommChannelFence(pair->at_peer);
}

bool rig_is_all(const uint8_t *memory, size_t bytes, uint8_t value)
{
    return memory[0] == value && memcmp(memory, memory + 1, bytes - 1) == 0;
}

/* A test may have destroyed a channel already, which is safe to do again. */
static int32_t destroy_with_channels(EndpointHandle endpoint)
{
    int32_t result = 0;

    for (size_t i = 0; i < rig.channel_count; i++) {
        if (rig.channels[i].endpoint == endpoint) {
            result |= HcommChannelDestroy(&rig.channels[i].handle, 1);
            rig.channels[i].endpoint = NULL;
        }
    }
    return result | HcommEndpointDestroy(endpoint);
}

void rig_destroy(EndpointHandle endpoint, int32_t expected)
{
    for (size_t i = 0; i < rig.endpoint_count; i++) {
        if (rig.endpoints[i] == endpoint)
            rig.endpoints[i] = NULL;
    }
    assert_int_equal(destroy_with_channels(endpoint), expected);
}

int rig_close(void **state)
{
    for (size_t i = 0; i < rig.endpoint_count; i++) {
        if (rig.endpoints[i] != NULL)
            rig_destroy(rig.endpoints[i], 0);
    }
    for (size_t i = 0; i < rig.buffer_count; i++)
        OK(rig.buffers[i].kind == RIG_SHARED ? HcommNicMemFree(rig.buffers[i].start)
                                             : munmap(rig.buffers[i].start, rig.buffers[i].bytes));
    memset(&rig, 0, sizeof rig);
    return pair_close(state);
}
