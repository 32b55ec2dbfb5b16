/* libfabric's reliable messages at their quickest: no locking, injected when small, receives posted ahead. */
#include "peers.h"

#ifdef HAVE_LIBFABRIC
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <string.h>

enum {
    WINDOW = 32
};

static struct fi_info *info;
static struct fid_ep *endpoint;
static struct fid_cq *queue;
static fi_addr_t other;
static size_t sends_open, receives_open, arrived, capacity_bytes;

static void progress(void)
{
    struct fi_cq_msg_entry entries[WINDOW];
    const ssize_t count = fi_cq_read(queue, entries, WINDOW);

    peer_require(count > 0 || count == -FI_EAGAIN, "fi_cq_read");
    for (ssize_t i = 0; i < count; i++) {
        if ((entries[i].flags & FI_RECV) != 0) {
            arrived++;
            receives_open--;
        } else {
            sends_open--;
        }
    }
}

static void post_receives(const struct peer_side *side)
{
    while (receives_open < WINDOW &&
           fi_recv(endpoint, side->in, capacity_bytes, NULL, FI_ADDR_UNSPEC, NULL) == 0)
        receives_open++;
}

static void fabric_open(const struct peer_side *side)
{
    const char *provider = strchr(side->name, ':');
    struct fi_info *hints = fi_allocinfo();
    struct fid_fabric *fabric = NULL;
    struct fid_domain *domain = NULL;
    struct fid_av *addresses = NULL;
    char names[2][256] = {""};
    size_t name_bytes = sizeof names[0];

    peer_require(provider != NULL && hints != NULL, "an unknown peer");
    const bool local = strcmp(provider, ":shm") == 0;
    hints->caps = FI_MSG;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->fabric_attr->prov_name = strdup(provider + 1);
    peer_require(
        fi_getinfo(FI_VERSION(1, 9), local ? NULL : "127.0.0.1", NULL, local ? 0 : FI_SOURCE, hints, &info) ==
                0 &&
            fi_fabric(info->fabric_attr, &fabric, NULL) == 0 && fi_domain(fabric, info, &domain, NULL) == 0 &&
            fi_av_open(domain, &(struct fi_av_attr){.count = 2}, &addresses, NULL) == 0 &&
            fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_MSG}, &queue, NULL) == 0 &&
            fi_endpoint(domain, info, &endpoint, NULL) == 0 &&
            fi_ep_bind(endpoint, &addresses->fid, 0) == 0 &&
            fi_ep_bind(endpoint, &queue->fid, FI_SEND | FI_RECV) == 0 && fi_enable(endpoint) == 0 &&
            fi_getname(&endpoint->fid, names[0], &name_bytes) == 0,
        "opening the provider");
    peer_swap(side, names[0], names[1], sizeof names[0]);
    peer_require(fi_av_insert(addresses, names[1], 1, &other, 0, NULL) == 1, "fi_av_insert");
    capacity_bytes = side->bytes;
    post_receives(side);
}

static void fabric_send(const struct peer_side *side)
{
    const bool injects = side->bytes <= info->tx_attr->inject_size;
    ssize_t result;

    while ((result = sends_open == WINDOW ? -FI_EAGAIN
                     : injects            ? fi_inject(endpoint, side->out, side->bytes, other)
                               : fi_send(endpoint, side->out, side->bytes, NULL, other, NULL)) == -FI_EAGAIN)
        progress();
    peer_require(result == 0, "sending");
    sends_open += !injects;
    /* The follower's next step may be to block on the control connection. */
    while (!side->leads && sends_open > 0)
        progress();
}

static void fabric_receive(const struct peer_side *side)
{
    post_receives(side);
    while (arrived == 0)
        progress();
    arrived--;
}

static void fabric_close(void)
{
    fi_close(&endpoint->fid); /* removes the shm provider's file */
}

const struct peer peer_fabric = {fabric_open, fabric_send, fabric_receive, fabric_close};
#else
static void fabric_open(const struct peer_side *side)
{
    peer_require(side == NULL, "this was built without libfabric");
}

const struct peer peer_fabric = {fabric_open, NULL, NULL, NULL};
#endif
