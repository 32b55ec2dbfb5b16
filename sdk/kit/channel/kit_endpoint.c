#include "kit_endpoint.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "kit_base.h"
#include "kit_lifecycle.h"
#include "kit_listener.h"
#include "kit_memory.h"

enum {
    CACHE_LINE_BYTES = 64
};

void *kit_allocate_object(size_t face_at, size_t face_bytes, size_t plugin_bytes)
{
    const size_t bytes = face_at + (plugin_bytes > face_bytes ? plugin_bytes : face_bytes);
    const size_t rounded = (bytes + CACHE_LINE_BYTES - 1) / CACHE_LINE_BYTES * CACHE_LINE_BYTES;
    void *object = aligned_alloc(CACHE_LINE_BYTES, rounded);
    return object != NULL ? memset(object, 0, rounded) : NULL;
}

int32_t kit_rendezvous_of(const struct kit_plugin *plugin, const CommAddr *comm, struct kit_address *address)
{
    if (plugin->rendezvous_address != NULL)
        return plugin->rendezvous_address(comm, address);
    if (!kit_address_from_comm(comm, address))
        return KIT_ERROR(HCCL_E_NOT_SUPPORT, "address type %d is not supported: give an IPv4 or IPv6 address",
                         (int)comm->type);
    return HCCL_SUCCESS;
}

static void free_endpoint(struct kit_endpoint_state *endpoint)
{
    const struct kit_plugin *plugin = endpoint->runtime->plugin;

    if (endpoint->release_diag != NULL)
        endpoint->release_diag(endpoint);
    if (endpoint->started && plugin->endpoint_fini != NULL)
        plugin->endpoint_fini(&endpoint->face);
    if (endpoint->reactor != NULL)
        kit_reactor_release(endpoint->reactor);
    free(endpoint);
}

void kit_endpoint_release(struct kit_endpoint_state *endpoint)
{
    kit_reactor_lock(endpoint->reactor);
    const bool last = --endpoint->references == 0;
    kit_reactor_unlock(endpoint->reactor);
    if (last) {
        kit_memory_fini(endpoint);
        free_endpoint(endpoint);
    }
}

static int32_t init(void *ctx)
{
    (void)ctx; /* create did the work, so that a failure leaves the host nothing to undo */
    return HCCL_SUCCESS;
}

/* Channels that outlive their endpoint fail, and keep it allocated until they are destroyed. */
static int32_t destroy(void *ctx)
{
    struct kit_endpoint_state *endpoint = kit_endpoint_state_of(ctx);

    kit_reactor_lock(endpoint->reactor);
    KIT_LIST_EACH (node, &endpoint->channels) {
        struct kit_channel_state *channel = KIT_CONTAINER(node, struct kit_channel_state, node);
        kit_handshake_stop(channel);
        kit_channel_mark_failed(channel, HCCL_E_UNAVAIL, "its endpoint was destroyed");
    }
    kit_listener_release(endpoint->listener);
    endpoint->listener = NULL;
    kit_reactor_unlock(endpoint->reactor);
    const int32_t result = kit_memory_unregister_all(endpoint);
    kit_endpoint_release(endpoint);
    return result;
}

static int32_t get_listen_port(void *ctx, uint32_t *port)
{
    struct kit_endpoint_state *endpoint = kit_endpoint_state_of(ctx);

    if (port == NULL)
        return KIT_ERROR(HCCL_E_PTR, "getListenPort: the output is NULL");
    kit_reactor_lock(endpoint->reactor);
    const int error = endpoint->listener == NULL ? kit_listener_acquire(endpoint, 0, &endpoint->listener) : 0;
    if (endpoint->listener != NULL)
        *port = endpoint->listener->port;
    kit_reactor_unlock(endpoint->reactor);
    return error == 0 ? HCCL_SUCCESS : kit_listener_error(endpoint, 0, error);
}

static const HcommNicEndpointOps endpoint_ops = {
    .header = {HCOMM_NIC_ENDPOINT_OPS_VERSION, HCOMM_NIC_ENDPOINT_OPS_MAGIC_WORD, sizeof endpoint_ops, 0},
    .init = init,
    .destroy = destroy,
    .registerMemory = kit_memory_register,
    .unregisterMemory = kit_memory_unregister,
    .memoryExport = kit_memory_export,
    .memoryImport = kit_memory_import,
    .memoryUnimport = kit_memory_unimport,
    .getListenPort = get_listen_port,
};

static const HcommNicEndpointOps diagnostic_endpoint_ops = {
    .header = {HCOMM_NIC_ENDPOINT_OPS_VERSION, HCOMM_NIC_ENDPOINT_OPS_MAGIC_WORD, sizeof endpoint_ops, 0},
    .destroy = destroy,
};

static int32_t read_timeout(const struct kit_runtime *runtime, size_t row, uint64_t *timeout_ns)
{
    int64_t timeout_ms = 0;
    const int32_t result = kit_option_int(&runtime->options[row], &timeout_ms);
    *timeout_ns = (uint64_t)timeout_ms * KIT_NS_PER_MS;
    return result;
}

static int32_t prepare_channels(struct kit_endpoint_state *endpoint)
{
    const struct kit_runtime *runtime = endpoint->runtime;

    int32_t result =
        kit_rendezvous_of(runtime->plugin, &endpoint->face.desc.commAddr, &endpoint->face.address);
    if (result == HCCL_SUCCESS)
        result = read_timeout(runtime, KIT_OPTION_CONNECT_TIMEOUT, &endpoint->connect_timeout_ns);
    if (result == HCCL_SUCCESS)
        result = read_timeout(runtime, KIT_OPTION_PEER_TIMEOUT, &endpoint->peer_timeout_ns);
    if (result == HCCL_SUCCESS && getrandom(&endpoint->id, sizeof endpoint->id, 0) != sizeof endpoint->id)
        result = KIT_ERROR(HCCL_E_SYSCALL, "getrandom failed: %s", kit_strerror(errno));
    return result;
}

static int32_t start(struct kit_endpoint_state *endpoint)
{
    static atomic_flag options_checked = ATOMIC_FLAG_INIT;
    const struct kit_runtime *runtime = endpoint->runtime;
    int32_t result = HCCL_SUCCESS;

    if (!atomic_flag_test_and_set(&options_checked))
        kit_options_check(runtime->prefix, runtime->options, runtime->caps.optionCount);
    if (runtime->transport.post != NULL)
        result = prepare_channels(endpoint);
    else
        kit_address_from_comm(&endpoint->face.desc.commAddr,
                              &endpoint->face.address); /* or it is a device id */
    if (result == HCCL_SUCCESS)
        result = kit_reactor_acquire(&endpoint->reactor);
    endpoint->started = result == HCCL_SUCCESS;
    if (endpoint->started && runtime->plugin->endpoint_init != NULL)
        result = runtime->plugin->endpoint_init(&endpoint->face);
    return result;
}

int32_t kit_create_endpoint(const struct kit_runtime *runtime, const EndpointDesc *desc, void **ctx,
                            HcommNicEndpointOps **ops)
{
    if (desc == NULL || ctx == NULL || ops == NULL)
        return KIT_ERROR(HCCL_E_PTR, "the endpoint's descriptor or an output is NULL");
    if (kit_runtime_check(runtime) != HCCL_SUCCESS)
        return HCCL_E_INTERNAL;
    if (desc->loc.locType == ENDPOINT_LOC_TYPE_DEVICE)
        return KIT_ERROR(HCCL_E_NOT_SUPPORT,
                         "device endpoints are not supported: use ENDPOINT_LOC_TYPE_HOST");
    struct kit_endpoint_state *endpoint = kit_allocate_object(
        offsetof(struct kit_endpoint_state, face), sizeof endpoint->face, runtime->plugin->endpoint_bytes);
    if (endpoint == NULL)
        return KIT_ERROR(HCCL_E_MEMORY, "no memory for an endpoint");

    endpoint->runtime = runtime;
    endpoint->face.desc = *desc;
    endpoint->references = 1;
    kit_list_init(&endpoint->peers);
    kit_list_init(&endpoint->channels);
    kit_list_init(&endpoint->dialling);
    const int32_t result = start(endpoint);
    if (result != HCCL_SUCCESS) {
        free_endpoint(endpoint);
        return result;
    }
    *ctx = &endpoint->face;
    *ops =
        (HcommNicEndpointOps *)(runtime->transport.post != NULL ? &endpoint_ops : &diagnostic_endpoint_ops);
    return HCCL_SUCCESS;
}
