/* SPDX-License-Identifier: Apache-2.0 */
/* The kit's requests and completions, in libfabric's terms. */
#include <rdma/fi_rma.h>
#include <stdlib.h>

#include "ofi.h"

int ofi_keep_receiving(struct ofi_channel *self)
{
    if (self->is_receiving || !ofi_owner(self)->binds_regions)
        return 0;
    const int result = (int)fi_recv(self->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, &self->receive);
    self->is_receiving = result == 0;
    return result == -FI_EAGAIN ? 0 : result;
}

static int post(struct ofi_channel *self, const struct kit_rdma_request *request, struct ofi_slot *slot)
{
    const struct ofi_endpoint *owner = ofi_owner(self);
    const uint64_t flags = FI_COMPLETION | FI_DELIVERY_COMPLETE;
    if (self->has_written) {
        const struct fi_msg message = {.addr = self->peer, .context = slot, .data = request->message};
        return (int)fi_sendmsg(self->ep, &message, flags | FI_REMOTE_CQ_DATA);
    }
    void *desc = (void *)(uintptr_t)request->local_key;
    const struct iovec local = {request->local, request->bytes};
    const bool by_address = owner->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
    const struct fi_rma_iov remote = {by_address ? request->remote : request->remote_offset, request->bytes,
                                      request->remote_key};
    const struct fi_msg_rma transfer = {&local, &desc, 1, self->peer, &remote, 1, slot, request->message};
    if (request->flags & KIT_RDMA_READ)
        return (int)fi_readmsg(self->ep, &transfer, FI_COMPLETION);
    const bool has_data = (request->flags & KIT_RDMA_MESSAGE) && !owner->binds_regions;
    return (int)fi_writemsg(self->ep, &transfer, flags | (has_data ? FI_REMOTE_CQ_DATA : 0));
}

/* Without the provider's order, a request starts once the one before it has been delivered. */
int ofi_submit(struct kit_channel *channel, uint32_t queue, const struct kit_rdma_request *requests,
               uint32_t count)
{
    struct ofi_channel *self = (struct ofi_channel *)channel;
    const struct ofi_endpoint *owner = ofi_owner(self);
    uint32_t taken = 0;
    (void)queue;
    while (taken < count && self->free_slots && (owner->is_ordered || !self->under_way)) {
        const struct kit_rdma_request *request = &requests[taken];
        struct ofi_slot *slot = self->free_slots;
        const int result = post(self, request, slot);
        if (result == -FI_EAGAIN)
            break;
        if (result)
            return -result < FI_ERRNO_OFFSET ? result : -EIO;
        self->free_slots = slot->next_free;
        self->under_way++;
        self->has_written = owner->binds_regions && (request->flags & KIT_RDMA_MESSAGE) && !self->has_written;
        slot->id = request->id;
        slot->is_silent = self->has_written;
        taken += !self->has_written;
    }
    return (int)taken;
}

static int report_failure(struct ofi_channel *self, struct kit_rdma_completion *done)
{
    struct fi_cq_err_entry failure = {0};
    if (fi_cq_readerr(self->cq, &failure, 0) != 1)
        return -EIO;
    const int error = abs(failure.err);
    const bool refused = error == FI_EACCES || error == FI_ENOKEY || error == FI_EKEYREJECTED;
    *done = (struct kit_rdma_completion){.error = refused ? HCCL_E_REMOTE : HCCL_E_NETWORK,
                                         .cause = ofi_calls.strerror(error)};
    return 1;
}

static int try_wait(struct ofi_channel *self)
{
    struct fid *cq = &self->cq->fid;
    return fi_trywait(ofi_owner(self)->fabric, &cq, 1);
}

/* An empty read may have begun to answer the peer, and tcp waits for room in its socket only from the next
 * call. So before a sleep, the last call must be fi_trywait(). */
static ssize_t read_completions(struct ofi_channel *self, struct fi_cq_data_entry *found, uint32_t capacity)
{
    const ssize_t count = fi_cq_read(self->cq, found, capacity);
    if (count != -FI_EAGAIN || !self->will_sleep)
        return count;
    self->will_sleep = try_wait(self) == -FI_EAGAIN;
    return self->will_sleep ? fi_cq_read(self->cq, found, capacity) : count;
}

int ofi_poll(struct kit_channel *channel, struct kit_rdma_completion *done, uint32_t capacity)
{
    struct ofi_channel *self = (struct ofi_channel *)channel;
    struct fi_cq_data_entry found[KIT_RDMA_POLL_BATCH];
    const ssize_t count = read_completions(self, found, capacity);
    if (count == -FI_EAVAIL)
        return report_failure(self, done);
    if (count < 0 && count != -FI_EAGAIN)
        return -EIO;
    int reported = 0;
    for (ssize_t i = 0; i < count; i++) {
        if (found[i].flags & (FI_RECV | FI_REMOTE_WRITE | FI_REMOTE_READ)) {
            self->is_receiving &= !(found[i].flags & FI_RECV);
            if (found[i].flags & FI_REMOTE_CQ_DATA)
                done[reported++] = (struct kit_rdma_completion){.id = KIT_RDMA_RECEIVE_ID(0),
                                                                .message = (uint32_t)found[i].data};
            continue;
        }
        struct ofi_slot *slot = found[i].op_context;
        if (!slot->is_silent)
            done[reported++] = (struct kit_rdma_completion){.id = slot->id};
        slot->next_free = self->free_slots;
        self->free_slots = slot;
        self->under_way--;
    }
    return ofi_keep_receiving(self) ? -EIO : reported;
}

int ofi_request_event(struct kit_channel *channel, enum kit_rdma_events events)
{
    struct ofi_channel *self = (struct ofi_channel *)channel;
    (void)events;
    if (!self->watch.on_ready)
        return -ENOSYS;
    const int result = try_wait(self);
    if (result)
        return result == -FI_EAGAIN ? -EAGAIN : -ENOSYS;
    self->will_sleep = true;
    if (!kit_watch_change(channel->endpoint, &self->watch, EPOLLIN))
        return -EIO;
    return self->under_way ? -ENOSYS
                           : 0; /* the kit's timer as well: a lost event would stall those requests */
}
