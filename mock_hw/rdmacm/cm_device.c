/* SPDX-License-Identifier: Apache-2.0 */
/* The lock, and the devices with their addresses. */
#include "cm_mock.h"

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* A child of fork() starts a new one, and keeps the old for the ids that it has inherited. */
static struct inventory {
    struct inventory *inherited;
    struct cm_device *devices;
    size_t device_count;
    struct cm_local *locals;
    size_t local_count;
} * inventory;
static bool is_open;
static int forker_cancel_state;

int cm_lock(void)
{
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&lock);
    return cancel_state;
}

void cm_unlock(const int *held)
{
    const int cancel_state = *held;

    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(cancel_state, NULL);
}

void cm_pause(void)
{
    pthread_mutex_unlock(&lock);
    poll(NULL, 0, 1);
    pthread_mutex_lock(&lock);
}

/* The hardware's thread must not wait here, since the holder may be waiting for that thread. */
static void serve(void)
{
    if (pthread_mutex_trylock(&lock) != 0) {
        sched_yield();
        return;
    }
    cm_wire_serve();
    pthread_mutex_unlock(&lock);
}

static void before_fork(void)
{
    const int cancel_state = cm_lock();
    forker_cancel_state = cancel_state;
}

static void after_fork(void)
{
    cm_unlock(&forker_cancel_state);
}

static void after_fork_in_child(void)
{
    cm_wire_abandon();
    cm_abandon_ids();
    is_open = false;
    after_fork();
}

__attribute__((constructor)) static void start(void)
{
    /* Those of libibverbs are older, so they take its lock after this one. */
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
    if (&hcomm_mock_host != NULL)
        hcomm_mock_host.list_addresses = hcomm_mock_cm_addresses;
}

static int find_gid(struct cm_local *local)
{
    struct ibv_gid_entry entries[2 * UINT8_MAX];
    const ssize_t count = ibv_query_gid_table(local->device->context, entries, KIT_COUNT(entries), 0);

    for (ssize_t i = 0; i < count; i++)
        if (entries[i].gid_type == IBV_GID_TYPE_ROCE_V2 &&
            memcmp(entries[i].gid.raw, local->address.bytes, sizeof(local->address.bytes)) == 0)
            local->gid_index = (uint8_t)entries[i].gid_index;
    return count < 0 ? (int)-count : 0;
}

static int add_device(struct inventory *made, struct ibv_device *listed, const struct mock_address *addresses,
                      size_t address_count)
{
    struct cm_device *device = &made->devices[made->device_count];
    struct ibv_device_attr attr;

    device->context = ibv_open_device(listed);
    if (device->context == NULL)
        return errno;
    made->device_count++;
    int error = ibv_query_device(device->context, &attr);
    device->max_reads = error == 0 ? (uint8_t)attr.max_qp_rd_atom : 0;
    for (size_t i = 0; error == 0 && i < address_count; i++) {
        if (addresses[i].device != (uint32_t)ibv_get_device_index(listed))
            continue;
        struct cm_local *local = &made->locals[made->local_count++];
        local->device = device;
        memcpy(local->address.bytes, addresses[i].bytes, sizeof(local->address.bytes));
        error = find_gid(local);
    }
    return error;
}

static int fill(struct inventory *made)
{
    int count;
    struct ibv_device **list = ibv_get_device_list(&count);
    struct mock_address *addresses;

    if (list == NULL)
        return errno;
    const size_t address_count = hcomm_mock_cm_addresses(&addresses);
    made->devices = calloc((size_t)count + 1, sizeof(*made->devices));
    made->locals = calloc(address_count + 1, sizeof(*made->locals));
    int error = count == 0                                                           ? ENODEV
                : addresses == NULL || made->devices == NULL || made->locals == NULL ? ENOMEM
                                                                                     : 0;
    for (int i = 0; error == 0 && i < count; i++)
        error = add_device(made, list[i], addresses, address_count);
    free(addresses);
    ibv_free_device_list(list);
    return error;
}

static int open_devices(void)
{
    struct inventory *made = calloc(1, sizeof(*made));

    if (made == NULL)
        return ENOMEM;
    int error = fill(made);
    if (error == 0)
        error = cm_wire_open(serve);
    if (error == 0) {
        made->inherited = inventory;
        inventory = made;
        is_open = true;
        return 0;
    }
    while (made->device_count > 0)
        ibv_close_device(made->devices[--made->device_count].context);
    free(made->devices);
    free(made->locals);
    free(made);
    return error;
}

int cm_enter(const char *call)
{
    const int error = is_open ? 0 : open_devices();
    return error != 0 ? error : hcomm_mock_cm_fault(call);
}

const struct cm_local *cm_local_at(size_t index)
{
    return index < inventory->local_count ? &inventory->locals[index] : NULL;
}

int cm_attach(struct cm_id *id, const struct cm_local *local)
{
    struct cm_device *device = local->device;

    if (device->ids == 0 && (device->pd = ibv_alloc_pd(device->context)) == NULL)
        return errno;
    device->ids++;
    id->local = local;
    id->public.verbs = device->context;
    id->public.pd = id->public.pd != NULL ? id->public.pd : device->pd;
    id->public.port_num = CM_PORT;
    memcpy(id->public.route.addr.addr.ibaddr.sgid.raw, local->address.bytes, sizeof(local->address.bytes));
    id->public.route.addr.addr.ibaddr.pkey = UINT16_MAX;
    return 0;
}

void cm_detach(struct cm_id *id)
{
    if (id->local != NULL && --id->local->device->ids == 0)
        ibv_dealloc_pd(id->local->device->pd);
    id->local = NULL;
    id->public.verbs = NULL;
    id->public.pd = NULL;
}

struct ibv_context **rdma_get_devices(int *num_devices)
{
    CM_LOCKED();
    struct ibv_context **list = cm_result(cm_enter(__func__)) == 0
                                    ? calloc(inventory->device_count + 1, sizeof(struct ibv_context *))
                                    : NULL;

    for (size_t i = 0; list != NULL && i < inventory->device_count; i++)
        list[i] = inventory->devices[i].context;
    if (num_devices != NULL)
        *num_devices = list != NULL ? (int)inventory->device_count : 0;
    return list;
}

void rdma_free_devices(struct ibv_context **list)
{
    free(list);
}
