/* SPDX-License-Identifier: Apache-2.0 */
/* A channel's life: its libfabric endpoint, and how that finds the peer's. */
#include <rdma/fi_cm.h>
#include <stdio.h>
#include <stdlib.h>

#include "ofi.h"

/* What `describe` tells the peer. */
enum {
    PROVIDER_BYTES = 64,          /* its name and ways, which must be the peer's too */
    AT_PASSWORD = PROVIDER_BYTES, /* by which a server knows its client's connection from a stray one */
    PASSWORD_BYTES = 8,
    AT_ADDRESS = AT_PASSWORD + PASSWORD_BYTES,
};

static bool is_connected_kind(const struct ofi_channel *self)
{
    return ofi_owner(self)->info->ep_attr->type == FI_EP_MSG;
}

static void ofi_on_ready(struct kit_watch *watch, uint32_t events)
{
    struct ofi_channel *self = KIT_CONTAINER(watch, struct ofi_channel, watch);
    (void)events;
    /* The descriptor stays ready until the next fi_trywait(). */
    kit_watch_change(self->kit.endpoint, watch, 0);
    kit_rdma_event(&self->kit);
}

static int open_completions(struct ofi_channel *self, struct fid_domain *domain, uint32_t depth)
{
    struct fi_cq_attr wanted = {
        .size = 2 * (size_t)depth, .format = FI_CQ_FORMAT_DATA, .wait_obj = FI_WAIT_FD};
    if (fi_cq_open(domain, &wanted, &self->cq, NULL) == 0) {
        if (fi_control(&self->cq->fid, FI_GETWAIT, &self->watch.fd) == 0)
            self->watch.on_ready = ofi_on_ready;
        return 0;
    }
    self->cq = NULL;
    wanted.wait_obj = FI_WAIT_NONE;
    return fi_cq_open(domain, &wanted, &self->cq, NULL);
}

static int open_endpoint(struct ofi_channel *self, struct fi_info *info)
{
    const struct ofi_endpoint *owner = ofi_owner(self);
    int result = fi_endpoint(owner->binds_regions ? self->own_domain : owner->domain, info, &self->ep, NULL);
    result = result ? result : fi_ep_bind(self->ep, self->eq ? &self->eq->fid : &self->av->fid, 0);
    result = result ? result : fi_ep_bind(self->ep, &self->cq->fid, FI_TRANSMIT | FI_RECV);
    result = result ? result : fi_enable(self->ep);
    result = result || !owner->binds_regions ? result : ofi_bind_regions(self);
    return result ? result : ofi_keep_receiving(self);
}

/* A connected endpoint is opened later, from the request to connect. */
static int open_queues(struct ofi_channel *self, uint32_t depth)
{
    const struct ofi_endpoint *owner = ofi_owner(self);
    int result = owner->binds_regions ? fi_domain(owner->fabric, owner->info, &self->own_domain, NULL) : 0;
    struct fid_domain *domain = owner->binds_regions ? self->own_domain : owner->domain;
    struct fi_av_attr one_peer = {.type = owner->info->domain_attr->av_type, .count = 1};
    struct fi_eq_attr events = {.wait_obj = FI_WAIT_UNSPEC};

    result = result ? result : open_completions(self, domain, depth);
    if (is_connected_kind(self))
        return result ? result : fi_eq_open(owner->fabric, &events, &self->eq, NULL);
    result = result ? result : fi_av_open(domain, &one_peer, &self->av, NULL);
    return result ? result : open_endpoint(self, owner->info);
}

static int32_t ofi_open(struct kit_channel *channel, const HcommChannelDesc *desc,
                        struct kit_rdma_shape *shape)
{
    struct ofi_channel *self = (struct ofi_channel *)channel;
    const struct fi_info *info = ofi_owner(self)->info;
    (void)desc;
    shape->inline_bytes = 0;
    const int32_t code = kit_rdma_fit(shape, info->tx_attr->size, UINT32_MAX, info->ep_attr->max_msg_size);
    if (code)
        return code;
    self->slots = calloc(shape->depth, sizeof *self->slots);
    if (!self->slots)
        return ofi_error(-FI_ENOMEM, "open an endpoint");
    for (uint32_t i = 0; i < shape->depth; i++) {
        self->slots[i].next_free = self->free_slots;
        self->free_slots = &self->slots[i];
    }
    const int result = open_queues(self, shape->depth);
    if (result)
        return ofi_error(result, "open an endpoint");
    return self->watch.on_ready ? kit_watch_add(channel->endpoint, &self->watch, 0) : HCCL_SUCCESS;
}

static void name_provider(const struct fi_info *info, char name[PROVIDER_BYTES])
{
    snprintf(name, PROVIDER_BYTES, "%s (type %d, address format %u, mr_mode %#x)",
             info->fabric_attr->prov_name, (int)info->ep_attr->type, info->addr_format,
             (unsigned)info->domain_attr->mr_mode & (FI_MR_VIRT_ADDR | FI_MR_ENDPOINT));
}

static int start_listening(struct ofi_channel *self)
{
    int result = fi_passive_ep(ofi_owner(self)->fabric, ofi_owner(self)->info, &self->listener, NULL);
    result = result ? result : fi_pep_bind(self->listener, &self->eq->fid, 0);
    return result ? result : fi_listen(self->listener);
}

static int32_t ofi_describe(struct kit_channel *channel, struct kit_blob *mine)
{
    struct ofi_channel *self = (struct ofi_channel *)channel;
    size_t bytes = KIT_RDMA_BLOB_BYTES - AT_ADDRESS;

    name_provider(ofi_owner(self)->info, (char *)mine->data);
    self->password = (uint64_t)kit_rdma_random() << 32 | kit_rdma_random();
    memcpy(mine->data + AT_PASSWORD, &self->password, PASSWORD_BYTES);
    mine->bytes = AT_ADDRESS;
    if (is_connected_kind(self) && !channel->is_server)
        return HCCL_SUCCESS;
    int result = is_connected_kind(self) ? start_listening(self) : 0;
    if (!result)
        result = fi_getname(self->listener ? &self->listener->fid : &self->ep->fid, mine->data + AT_ADDRESS,
                            &bytes);
    mine->bytes += (uint32_t)bytes;
    return result ? ofi_error(result, "give its endpoint an address") : HCCL_SUCCESS;
}

static int answer(struct ofi_channel *self, const struct fi_eq_cm_entry *request, size_t bytes)
{
    int result = 0;
    if (self->ep || bytes < sizeof *request + PASSWORD_BYTES ||
        memcmp(request->data, &self->password, PASSWORD_BYTES) != 0) {
        fi_reject(self->listener, request->info->handle, NULL, 0);
    } else {
        result = open_endpoint(self, request->info);
        result = result ? result : fi_accept(self->ep, NULL, 0);
    }
    ofi_calls.freeinfo(request->info);
    return result;
}

/* One step of a connection. -FI_EAGAIN until it is made. */
static int await_connection(struct ofi_channel *self)
{
    uint64_t entry[64]; /* a fi_eq_cm_entry, and the most that a provider passes with one */
    uint32_t event = 0;
    const ssize_t bytes = fi_eq_read(self->eq, &event, entry, sizeof entry, 0);

    if (bytes == -FI_EAVAIL) {
        struct fi_eq_err_entry failure = {0};
        fi_eq_readerr(self->eq, &failure, 0);
        return self->ep && failure.fid == &self->ep->fid ? -abs(failure.err ? failure.err : FI_EIO)
                                                         : -FI_EAGAIN;
    }
    if (bytes < 0)
        return (int)bytes;
    if (event == FI_CONNREQ) {
        const int result = answer(self, (const struct fi_eq_cm_entry *)entry, (size_t)bytes);
        return result ? result : -FI_EAGAIN;
    }
    if (self->listener)
        fi_close(&self->listener->fid);
    self->listener = NULL;
    return event == FI_CONNECTED ? 0 : -FI_ECONNABORTED;
}

static int32_t ofi_connect(struct kit_channel *channel, const struct kit_blob *theirs)
{
    struct ofi_channel *self = (struct ofi_channel *)channel;
    char ours[PROVIDER_BYTES] = "";

    name_provider(ofi_owner(self)->info, ours);
    if (theirs->bytes < AT_ADDRESS || theirs->bytes > KIT_RDMA_BLOB_BYTES)
        return KIT_ERROR(HCCL_E_PARA, "%s: the peer gave no libfabric address", channel->label);
    if (memcmp(ours, theirs->data, PROVIDER_BYTES) != 0)
        return KIT_ERROR(HCCL_E_PARA, "%s: the peer uses %.*s, and this end %s: set HCOMM_NIC_OFI_PROVIDER",
                         channel->label, PROVIDER_BYTES, (const char *)theirs->data, ours);
    /* libfabric is given no length, so the address is aligned and followed by zeros. */
    uint64_t address[KIT_RDMA_BLOB_BYTES / sizeof(uint64_t)] = {0};
    memcpy(address, theirs->data + AT_ADDRESS, theirs->bytes - AT_ADDRESS);
    if (!is_connected_kind(self)) {
        const int count = fi_av_insert(self->av, address, 1, &self->peer, 0, NULL);
        return count == 1 ? HCCL_SUCCESS
                          : ofi_error(count < 0 ? count : -FI_EINVAL, "take the peer's address");
    }
    int result = 0;
    if (!channel->is_server && !self->ep) {
        result = open_endpoint(self, ofi_owner(self)->info);
        result = result ? result : fi_connect(self->ep, address, theirs->data + AT_PASSWORD, PASSWORD_BYTES);
    }
    result = result ? result : await_connection(self);
    return result == -FI_EAGAIN ? HCCL_E_AGAIN : result ? ofi_error(result, "connect") : HCCL_SUCCESS;
}

static void ofi_halt(struct kit_channel *channel)
{
    struct ofi_channel *self = (struct ofi_channel *)channel;
    ofi_unbind_regions(self);
    if (self->ep)
        fi_close(&self->ep->fid);
    self->ep = NULL;
}

static void ofi_close(struct kit_channel *channel)
{
    struct ofi_channel *self = (struct ofi_channel *)channel;
    kit_watch_remove(channel->endpoint, &self->watch);
    ofi_halt(channel);
    if (self->listener)
        fi_close(&self->listener->fid);
    if (self->eq)
        fi_close(&self->eq->fid);
    if (self->av)
        fi_close(&self->av->fid);
    if (self->cq)
        fi_close(&self->cq->fid);
    if (self->own_domain)
        fi_close(&self->own_domain->fid);
    free(self->slots);
}

const struct kit_rdma_driver ofi_driver = {
    .flags = KIT_RDMA_ANY_ORDER | KIT_RDMA_NO_FENCE | KIT_RDMA_CHECKS_ONCE,
    .bare_bytes = 8,
    .open = ofi_open,
    .describe = ofi_describe,
    .connect = ofi_connect,
    .submit = ofi_submit,
    .poll = ofi_poll,
    .request_event = ofi_request_event,
    .halt = ofi_halt,
    .close = ofi_close,
};
