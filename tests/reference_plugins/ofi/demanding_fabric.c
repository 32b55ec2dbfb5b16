/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A libfabric.so.1 in front of the real one, which makes the demands that hardware's providers do. It
 * promises no order, and aborts if requests overlap. DEMANDS=keys, as in fi_efa(7), adds the provider's keys,
 * virtual addresses, local descriptors and no descriptor to wait on. DEMANDS=binding, as in fi_cxi(7), adds
 * regions that work only once bound to an endpoint, and no remote CQ data with a write.
 */
#include <dlfcn.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))
#define REAL(name) ((__typeof__(name) *)(uintptr_t)dlsym(dlopen(REAL_LIBFABRIC, RTLD_NOW), #name))

/* Gives an object a copy of its table, with one member replaced. All objects of a kind have one table. */
#define HOOK(table, member, replacement, original) \
    do {                                           \
        static __typeof__(*(table)) copy;          \
        if (!copy.size) {                          \
            copy = *(table);                       \
            (original) = copy.member;              \
            copy.member = (replacement);           \
        }                                          \
        (table) = &copy;                           \
    } while (0)

enum {
    KEY_MODES = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_LOCAL
};

static struct fi_ops_fabric real_fabric;
static struct fi_ops_domain real_domain;
static struct fi_ops_mr real_mr;
static struct fi_ops_cq real_cq;
static struct fi_ops real_ep;
static struct fi_ops_rma real_rma;
static struct fi_ops_msg real_msg;

static bool binds(void)
{
    const char *demands = getenv("DEMANDS");
    return demands && strcmp(demands, "binding") == 0;
}

static void demand(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "the provider demands %s\n", what);
    abort();
}

/* An endpoint's context is its completion queue, whose own is set while a request is under way. */
static ssize_t posted(struct fid_ep *ep, ssize_t result)
{
    struct fid *cq = ep->fid.context;
    demand(!cq->context, "one request at a time");
    cq->context = result == 0 ? ep : NULL;
    return result;
}

static ssize_t write_message(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags)
{
    demand(flags & FI_DELIVERY_COMPLETE, "delivery before a completion");
    demand(binds() ? !(flags & FI_REMOTE_CQ_DATA) : message->desc[0] != NULL, "another kind of write");
    return posted(ep, real_rma.writemsg(ep, message, flags));
}

static ssize_t read_message(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags)
{
    return posted(ep, real_rma.readmsg(ep, message, flags));
}

static ssize_t send_message(struct fid_ep *ep, const struct fi_msg *message, uint64_t flags)
{
    return posted(ep, real_msg.sendmsg(ep, message, flags));
}

static ssize_t read_completions(struct fid_cq *cq, void *buffer, size_t capacity)
{
    const ssize_t count = real_cq.read(cq, buffer, capacity);
    for (ssize_t i = 0; i < count; i++) {
        if (((struct fi_cq_data_entry *)buffer)[i].flags & (FI_READ | FI_WRITE | FI_SEND))
            cq->fid.context = NULL;
    }
    return count;
}

static int bind_endpoint(struct fid *ep, struct fid *other, uint64_t flags)
{
    if (other->fclass == FI_CLASS_CQ)
        ep->context = other;
    return real_ep.bind(ep, other, flags);
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context)
{
    const int result = real_domain.endpoint(domain, info, ep, context);
    if (result == 0) {
        HOOK((*ep)->fid.ops, bind, bind_endpoint, real_ep.bind);
        HOOK((*ep)->rma, writemsg, write_message, real_rma.writemsg);
        HOOK((*ep)->rma, readmsg, read_message, real_rma.readmsg);
        HOOK((*ep)->msg, sendmsg, send_message, real_msg.sendmsg);
    }
    return result;
}

static int open_cq(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq, void *context)
{
    if (!binds() && attr->wait_obj != FI_WAIT_NONE)
        return -FI_ENOSYS;
    const int result = real_domain.cq_open(domain, attr, cq, context);
    if (result == 0)
        HOOK((*cq)->ops, read, read_completions, real_cq.read);
    return result;
}

/* The real registration waits for fi_mr_enable(). */
struct late_region {
    struct fid_mr face, *real;
    struct fid *domain;
    const void *start;
    size_t bytes;
    uint64_t access;
    bool is_bound;
};

static int close_region(struct fid *fid)
{
    struct late_region *region = (struct late_region *)fid;
    const int result = region->real ? fi_close(&region->real->fid) : 0;
    free(region);
    return result;
}

static int bind_region(struct fid *fid, struct fid *ep, uint64_t flags)
{
    ((struct late_region *)fid)->is_bound = ep->fclass == FI_CLASS_EP && flags == 0;
    return 0;
}

static int control_region(struct fid *fid, int command, void *argument)
{
    struct late_region *region = (struct late_region *)fid;
    demand(command == FI_ENABLE && !argument && region->is_bound, "a bound region");
    return real_mr.reg(region->domain, region->start, region->bytes, region->access, 0, region->face.key, 0,
                       &region->real, NULL);
}

static int register_late(struct fid *domain, const void *start, size_t bytes, uint64_t access,
                         uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr, void *context)
{
    static struct fi_ops ops = {
        .size = sizeof ops, .close = close_region, .bind = bind_region, .control = control_region};
    (void)offset, (void)flags, (void)context;
    demand(key <= UINT32_MAX, "keys of 32 bits");
    struct late_region *region = malloc(sizeof *region);
    if (!region)
        return -FI_ENOMEM;
    *region = (struct late_region){{.fid.ops = &ops, .key = key}, NULL, domain, start, bytes, access, false};
    *mr = &region->face;
    return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                       void *context)
{
    const int result = real_fabric.domain(fabric, info, domain, context);
    if (result == 0) {
        HOOK((*domain)->ops, endpoint, open_endpoint, real_domain.endpoint);
        HOOK((*domain)->ops, cq_open, open_cq, real_domain.cq_open);
        if (binds())
            HOOK((*domain)->mr, reg, register_late, real_mr.reg);
    }
    return result;
}

EXPORT int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
    const int result = REAL(fi_fabric)(attr, fabric, context);
    if (result == 0)
        HOOK((*fabric)->ops, domain, open_domain, real_fabric.domain);
    return result;
}

EXPORT int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
                      const struct fi_info *hints, struct fi_info **info)
{
    const int modes = binds() ? FI_MR_ENDPOINT : KEY_MODES;
    if ((hints->tx_attr->msg_order & FI_ORDER_RMA_RAW) || (hints->domain_attr->mr_mode & modes) != modes)
        return -FI_ENODATA;
    const int result = REAL(fi_getinfo)(version, node, service, flags, hints, info);
    for (struct fi_info *each = result == 0 ? *info : NULL; each; each = each->next) {
        each->domain_attr->mr_mode = modes;
        each->domain_attr->mr_key_size = binds() ? sizeof(uint32_t) : sizeof(uint64_t);
    }
    return result;
}

EXPORT struct fi_info *fi_dupinfo(const struct fi_info *info)
{
    return REAL(fi_dupinfo)(info);
}

EXPORT void fi_freeinfo(struct fi_info *info)
{
    REAL(fi_freeinfo)(info);
}

EXPORT const char *fi_strerror(int errnum)
{
    return REAL(fi_strerror)(errnum);
}
