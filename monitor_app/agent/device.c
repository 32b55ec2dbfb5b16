#include "device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "channel_probe.h"
#include "kit_base.h"
#include "mon_text.h"

enum {
    MAX_LISTED_DEVICES = 1024
};

static const void *extension(CommProtocol protocol, const char *name, uint32_t version)
{
    const void *table = NULL;
    return HcommNicGetExtension(protocol, name, version, &table) == HCCL_SUCCESS ? table : NULL;
}

static bool has_every_slot(const HcommNicDiagOps *ops)
{
    return ops->lastError && ops->getLimits && ops->resolveDevice && ops->getAddress && ops->getNeighbor &&
           ops->getCounters && ops->trace && ops->startResponder && ops->stopResponder && ops->probe;
}

bool backend_find(const char *name, struct backend *backend, struct mon_error *err)
{
    uint64_t number = 0;
    *backend = (struct backend){.has_diag = false};
    mon_copy_text(backend->name, sizeof(backend->name), name);
    bool numbered = mon_parse_u64(name, INT32_MAX, &number);
    backend->protocol = (CommProtocol)number;
    if ((numbered ? HcommNicGetPlugin(backend->protocol, NULL, NULL)
                  : HcommNicFindProtocol(name, &backend->protocol)) != HCCL_SUCCESS) {
        HcommNicLogSearch();
        return mon_fail(err,
                        "no plugin serves the back end \"%s\"; the log on its host says where it looked, and "
                        "hcomm-info lists those that load",
                        name);
    }
    const void *table = extension(backend->protocol, HCOMM_NIC_DIAG_NAME, HCOMM_NIC_DIAG_VERSION);
    HcommNicDiagOps *diag = &backend->diag;
    backend->has_diag = table != NULL;
    /* Channels in its place would hide loss. */
    if (backend->has_diag &&
        !HcommNicCopyTable(table, HCOMM_NIC_DIAG_MAGIC_WORD, HCOMM_NIC_DIAG_MIN_SIZE, diag, sizeof(*diag)))
        return mon_fail(err, "the diag extension of \"%s\" has a wrong magic word or size; see hcomm-info",
                        name);
    if (backend->has_diag && (!has_every_slot(diag) || diag->getLimits(&backend->limits) != HCCL_SUCCESS))
        return mon_fail(err, "the diag extension of \"%s\" lacks a slot or gives no limits", name);
    if ((backend->limits.features & HCOMM_NIC_DIAG_HAS_PROBE) &&
        (backend->limits.maxTargets == 0 || backend->limits.maxCount == 0))
        return mon_fail(err, "the diag extension of \"%s\" allows no packets in a probe", name);
    HcommNicCopyTable(extension(backend->protocol, HCOMM_NIC_CAPS_NAME, HCOMM_NIC_CAPS_VERSION),
                      HCOMM_NIC_CAPS_MAGIC_WORD, HCOMM_NIC_CAPS_MIN_SIZE, &backend->caps,
                      sizeof(backend->caps));
    return true;
}

void device_init(struct device *device, const struct backend *backend, const struct rpc_setup *setup,
                 const struct rpc_device *config)
{
    *device = (struct device){.backend = backend, .setup = setup, .config = *config};
    pthread_rwlock_init(&device->lock, NULL);
}

static void close_endpoint(struct device *device)
{
    channel_prober_destroy(device->channels);
    if (device->endpoint != NULL)
        HcommEndpointDestroy(device->endpoint);
    device->channels = NULL;
    device->endpoint = NULL;
}

void device_finish(struct device *device)
{
    close_endpoint(device);
    pthread_rwlock_destroy(&device->lock);
}

bool device_check(const struct device *device, int32_t result, struct mon_error *err)
{
    if (result == HCCL_SUCCESS)
        return true;
    const char *cause = device->backend->diag.lastError();
    return mon_fail(err, "%.400s", cause != NULL && *cause != '\0' ? cause : HcommNicResultName(result));
}

typedef int32_t list_devices_fn(CommProtocol, HcommNicDeviceInfo *, uint32_t, uint32_t *);

/* By name, preferring IPv4; without one, by position. */
static bool find_listed(const struct device *device, list_devices_fn *list, CommAddr *address)
{
    HcommNicDeviceInfo *all = mon_calloc(MAX_LISTED_DEVICES, sizeof(*all));
    const char *name = device->config.name;
    uint32_t count = 0;
    bool found = false;
    if (list(device->backend->protocol, all, MAX_LISTED_DEVICES, &count) != HCCL_SUCCESS)
        count = 0;
    for (uint32_t i = 0; i < count && i < MAX_LISTED_DEVICES; i++) {
        if (*name != '\0' ? strncmp(all[i].name, name, sizeof(all[i].name)) != 0 : i != device->config.id)
            continue;
        if (!found || (address->type != COMM_ADDR_TYPE_IP_V4 && all[i].addr.type == COMM_ADDR_TYPE_IP_V4))
            *address = all[i].addr;
        found = true;
    }
    free(all);
    return found;
}

static bool resolve_plain(const struct device *device, EndpointDesc *desc, struct mon_error *err)
{
    const char *name = device->config.name;
    const HcommNicCaps *caps = &device->backend->caps;
    bool lists = caps->getDevices != NULL;
    EndpointDescInit(desc, 1);
    desc->protocol = device->backend->protocol;
    desc->loc.locType = ENDPOINT_LOC_TYPE_HOST;
    desc->loc.host.id = 0;
    if (kit_address_parse(name, &desc->commAddr) ||
        (lists && find_listed(device, caps->getDevices, &desc->commAddr)) ||
        (*name != '\0' && find_listed(device, kit_list_interfaces, &desc->commAddr)))
        return true;
    if (*name != '\0')
        return mon_fail(err, "\"%s\" is no address, device or interface of this host", name);
    if (!lists && device->config.id == 0 && kit_address_parse(device->setup->host, &desc->commAddr))
        return true;
    return mon_fail(err, "%s lists no device %u; give its address or interface in hosts[].interfaces",
                    device->backend->name, device->config.id);
}

static bool resolve(const struct device *device, EndpointDesc *desc, struct mon_error *err)
{
    HcommNicDiagDevice wanted = {.id = device->config.id,
                                 .name = device->config.name[0] != '\0' ? device->config.name : NULL,
                                 .host = device->setup->host[0] != '\0' ? device->setup->host : NULL};
    if (!device->backend->has_diag)
        return resolve_plain(device, desc, err);
    return device_check(device, device->backend->diag.resolveDevice(&wanted, desc), err);
}

static bool create_endpoint(struct device *device, struct mon_error *err)
{
    /* Only `diag` promises that endpoints are independent. */
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    const void *table = NULL;
    if (!device->backend->has_diag)
        pthread_mutex_lock(&one_at_a_time);
    int32_t result = HcommEndpointCreate(&device->desc, &device->endpoint);
    if (!device->backend->has_diag)
        pthread_mutex_unlock(&one_at_a_time);
    if (result == HCCL_SUCCESS && device->backend->has_diag)
        result = HcommNicEndpointGetExtension(device->endpoint, HCOMM_NIC_DIAG_NAME, HCOMM_NIC_DIAG_VERSION,
                                              &table, &device->context);
    if (result == HCCL_SUCCESS)
        return true;
    close_endpoint(device);
    return mon_fail(err, "%s cannot create its endpoint: %s", device->backend->name,
                    HcommNicResultName(result));
}

bool device_open(struct device *device, struct mon_error *err)
{
    EndpointDesc desc;
    memset(&desc, 0, sizeof(desc));
    if (!resolve(device, &desc, err))
        return false;
    if (device->endpoint != NULL && desc.commAddr.type == device->desc.commAddr.type &&
        memcmp(desc.commAddr.raws, device->desc.commAddr.raws, sizeof(desc.commAddr.raws)) == 0)
        return true;
    pthread_rwlock_wrlock(&device->lock);
    close_endpoint(device);
    device->desc = desc;
    device->address = (HcommNicDiagAddress){""};
    bool ok = create_endpoint(device, err);
    pthread_rwlock_unlock(&device->lock);
    return ok;
}

bool device_enter(struct device *device, uint32_t feature, struct mon_error *err)
{
    if ((device->backend->limits.features & feature) != feature)
        return mon_fail(err, "the back end %s cannot tell that", device->backend->name);
    pthread_rwlock_rdlock(&device->lock);
    if (device->endpoint != NULL)
        return true;
    device_leave(device);
    return mon_fail(err, "it is not open");
}

void device_leave(struct device *device)
{
    pthread_rwlock_unlock(&device->lock);
}

static bool leave_with(struct device *device, int32_t result, struct mon_error *err)
{
    device_leave(device);
    return device_check(device, result, err);
}

/* A plugin's text is not trusted to end. */
#define TERMINATE(text) ((text)[sizeof(text) - 1] = '\0')

bool device_get_address(struct device *device, HcommNicDiagAddress *address, struct mon_error *err)
{
    int32_t result = HCCL_SUCCESS;
    *address = (HcommNicDiagAddress){""};
    if (!device_enter(device, 0, err))
        return false;
    if (device->backend->has_diag)
        result = device->backend->diag.getAddress(device->context, address);
    else
        mon_copy_text(address->text, sizeof(address->text), kit_address_spell(&device->desc.commAddr).text);
    TERMINATE(address->text);
    if (!leave_with(device, result, err))
        return false;
    if (strcmp(address->text, device->address.text) != 0) {
        pthread_rwlock_wrlock(&device->lock);
        device->address = *address;
        pthread_rwlock_unlock(&device->lock);
    }
    return true;
}

bool device_respond(struct device *device, struct rpc_region *region, struct mon_error *err)
{
    const struct backend *backend = device->backend;
    if (backend->limits.features & HCOMM_NIC_DIAG_HAS_PROBE)
        return device_enter(device, 0, err) &&
               leave_with(device,
                          backend->diag.startResponder(device->context, device->setup->responder_port), err);
    if (device->channels == NULL) {
        pthread_rwlock_wrlock(&device->lock);
        device->channels = channel_prober_create(device->endpoint, &device->desc, err);
        pthread_rwlock_unlock(&device->lock);
    }
    if (device->channels != NULL)
        *region = channel_prober_region(device->channels);
    return device->channels != NULL;
}

bool device_get_neighbour(struct device *device, uint32_t wait_ms, HcommNicDiagNeighbor *neighbour,
                          struct mon_error *err)
{
    *neighbour = (HcommNicDiagNeighbor){.name = ""};
    if (!device_enter(device, HCOMM_NIC_DIAG_HAS_NEIGHBOR, err))
        return false;
    int32_t result = device->backend->diag.getNeighbor(device->context, wait_ms, neighbour);
    TERMINATE(neighbour->management.text);
    TERMINATE(neighbour->chassis);
    TERMINATE(neighbour->port);
    TERMINATE(neighbour->name);
    return leave_with(device, result, err);
}

bool device_get_counters(struct device *device, HcommNicDiagCounters *counters, struct mon_error *err)
{
    *counters = (HcommNicDiagCounters){0};
    return device_enter(device, HCOMM_NIC_DIAG_HAS_COUNTERS, err) &&
           leave_with(device, device->backend->diag.getCounters(device->context, counters), err);
}

HcommNicDiagFlow device_flow(const struct device *device, const struct rpc_task *task,
                             const struct rpc_work *work)
{
    return (HcommNicDiagFlow){.peer = task->peer,
                              .srcPort = task->sport,
                              .responderPort = device->setup->responder_port,
                              .trafficClass = work->traffic_class,
                              .serviceLevel = work->service_level};
}

bool device_trace(struct device *device, const struct rpc_task *task, const struct rpc_work *work,
                  HcommNicDiagPath *path, struct mon_error *err)
{
    HcommNicDiagFlow flow = device_flow(device, task, work);
    HcommNicDiagTraceParams params = {.direction =
                                          task->reply_path ? HCOMM_NIC_DIAG_REPLY : HCOMM_NIC_DIAG_REQUEST};
    *path = (HcommNicDiagPath){0};
    if (!device_enter(device, task->reply_path ? HCOMM_NIC_DIAG_HAS_REPLY_TRACE : HCOMM_NIC_DIAG_HAS_TRACE,
                      err))
        return false;
    int32_t result = device->backend->diag.trace(device->context, &flow, &params, path);
    /* The default of 8 hops covers three tiers. A torus needs more, and shows it by filling them. */
    if (result == HCCL_SUCCESS && !path->reached && path->hopCount == 8) {
        params.maxHops = HCOMM_NIC_DIAG_MAX_HOPS;
        result = device->backend->diag.trace(device->context, &flow, &params, path);
    }
    if (result != HCCL_SUCCESS || path->hopCount > HCOMM_NIC_DIAG_MAX_HOPS)
        path->hopCount = 0;
    for (uint32_t i = 0; i < path->hopCount; i++)
        TERMINATE(path->hops[i].text);
    return leave_with(device, result, err);
}

bool device_listen(struct device *device, const struct rpc_work *work, const struct rpc_task *tasks,
                   uint32_t count, struct rpc_listener *listeners, struct mon_error *err)
{
    for (uint32_t i = 0; i < count; i++)
        listeners[i].outcome = RPC_DEVICE_ERROR;
    if (!device_enter(device, 0, err))
        return false;
    bool ok = device->channels != NULL
                  ? channel_prober_listen(device->channels, work, tasks, count, listeners, err)
                  : mon_fail(err, "it does not probe through channels");
    device_leave(device);
    return ok;
}
