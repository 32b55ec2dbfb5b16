/* SPDX-License-Identifier: Apache-2.0 */
/* The libfabric plugin. A channel has a libfabric endpoint to itself, as only closing one stops its
 * transfers. */
#ifndef OFI_H
#define OFI_H

#include <pthread.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include "kit_rdma.h"

/* The calls of libfabric that are not inline. */
struct ofi_library {
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_strerror) *strerror;
};

/* The oldest interface that has all that is used here. */
#define OFI_API_VERSION FI_VERSION(1, 9)

struct ofi_endpoint {
    struct kit_endpoint kit;
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain; /* NULL if `binds_regions` */
    bool is_ordered;           /* The provider keeps writes, and reads after them, in order. */
    /*
     * FI_MR_ENDPOINT, as on Slingshot. Each channel then has a domain of its own, and registers every region
     * there under the same key. Such keys do not work with remote CQ data there, so a message is a send.
     */
    bool binds_regions;
    pthread_mutex_t lock; /* of what follows, and of each channel's `bindings` */
    uint32_t last_key;
    struct ofi_region *regions;   /* if `binds_regions` */
    struct ofi_channel *channels; /* likewise */
};

/* A request that libfabric has. */
struct ofi_slot {
    struct fi_context2 context;
    uint64_t id;
    bool is_silent; /* A write whose message has yet to be sent. */
    struct ofi_slot *next_free;
};

struct ofi_channel {
    struct kit_channel kit;
    struct fid_domain *own_domain;
    struct fid_cq *cq;
    struct fid_ep *ep;
    struct fid_av *av; /* for FI_EP_RDM, with the one `peer` */
    fi_addr_t peer;
    struct fid_eq *eq; /* for FI_EP_MSG, as are the next two */
    struct fid_pep *listener;
    uint64_t password;
    struct kit_watch watch; /* with no `on_ready` if the provider has no descriptor to wait on */
    struct ofi_slot *slots, *free_slots;
    uint32_t under_way;

    /* If the endpoint `binds_regions`. */
    struct ofi_channel *next;
    struct ofi_binding *bindings;
    struct fi_context2 receive;
    bool is_receiving;
    bool will_sleep;  /* an event has been asked for, and no read has been empty since */
    bool has_written; /* the data of the message that is submitted next */
};

static inline struct ofi_endpoint *ofi_owner(const struct ofi_channel *channel)
{
    return (struct ofi_endpoint *)channel->kit.endpoint;
}

/* ofi_library.c */
extern struct ofi_library ofi_calls;
int32_t ofi_load_library(void);
/* Logs libfabric's negative `result`, and gives the code for it. */
int32_t ofi_error(int result, const char *action);

/* ofi_descriptors.c */
void ofi_close_descriptors_on_exec(void *library);

/* ofi_provider.c: sets `info`, `is_ordered` and `binds_regions`. An empty name means any. */
int32_t ofi_choose_provider(struct ofi_endpoint *endpoint, const char *provider, const char *domain);

/* ofi_memory.c */
int32_t ofi_register(struct kit_endpoint *endpoint, struct kit_region *region);
int ofi_unregister(struct kit_endpoint *endpoint, struct kit_region *region);
int32_t ofi_import(struct kit_endpoint *endpoint, struct kit_region *region);
/* Gives the channel every region, from now until ofi_unbind_regions(). Returns libfabric's result. */
int ofi_bind_regions(struct ofi_channel *channel);
void ofi_unbind_regions(struct ofi_channel *channel);

/* ofi_queue.c */
int ofi_submit(struct kit_channel *channel, uint32_t queue, const struct kit_rdma_request *requests,
               uint32_t count);
int ofi_poll(struct kit_channel *channel, struct kit_rdma_completion *done, uint32_t capacity);
int ofi_request_event(struct kit_channel *channel, enum kit_rdma_events events);
int ofi_keep_receiving(struct ofi_channel *self); /* the peer's next message, if that is a send */

/* ofi_channel.c */
extern const struct kit_rdma_driver ofi_driver;

#endif
