/* SPDX-License-Identifier: Apache-2.0 */
/* Names, and the short way to a synchronous id. All of it is made of the other public calls. */
#include "cm_mock.h"

#include <netdb.h>
#include <rdma/rdma_verbs.h>
#include <stdlib.h>

enum {
    RESOLVE_TIMEOUT_MS = 2000
};

static bool copy_address(struct sockaddr **to, socklen_t *to_bytes, const struct sockaddr *from,
                         socklen_t bytes)
{
    if (*to != NULL || from == NULL || bytes == 0)
        return true;
    *to = malloc(bytes);
    if (*to != NULL)
        memcpy(*to, from, *to_bytes = bytes);
    return *to != NULL;
}

/* Returns as getaddrinfo() does. */
static int look_up(const char *node, const char *service, struct rdma_addrinfo *made)
{
    const bool passive = (made->ai_flags & RAI_PASSIVE) != 0;
    const struct addrinfo hints = {
        .ai_flags =
            (passive ? AI_PASSIVE : 0) | ((made->ai_flags & RAI_NUMERICHOST) != 0 ? AI_NUMERICHOST : 0),
        .ai_family =
            (made->ai_flags & RAI_FAMILY) != 0 && made->ai_family != AF_INET && made->ai_family != AF_INET6
                ? AF_UNSPEC
                : made->ai_family,
        .ai_socktype = made->ai_qp_type == IBV_QPT_UD ? SOCK_DGRAM : SOCK_STREAM,
    };
    struct addrinfo *found;
    const int error = getaddrinfo(node, service, &hints, &found);

    if (error != 0)
        return error;
    made->ai_family = found->ai_family;
    const bool copied =
        passive ? copy_address(&made->ai_src_addr, &made->ai_src_len, found->ai_addr, found->ai_addrlen)
                : copy_address(&made->ai_dst_addr, &made->ai_dst_len, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return copied ? 0 : EAI_MEMORY;
}

int rdma_getaddrinfo(const char *node, const char *service, const struct rdma_addrinfo *hints,
                     struct rdma_addrinfo **res)
{
    static const struct rdma_addrinfo no_hints;

    if (node == NULL && service == NULL && hints == NULL)
        return cm_result(EINVAL);
    hints = hints != NULL ? hints : &no_hints;
    struct rdma_addrinfo *made = malloc(sizeof(*made));
    if (made == NULL)
        return -1;
    const bool is_datagram = hints->ai_qp_type == IBV_QPT_UD || hints->ai_port_space == RDMA_PS_UDP ||
                             hints->ai_port_space == RDMA_PS_IPOIB;
    *made = (struct rdma_addrinfo){
        .ai_flags = hints->ai_flags,
        .ai_family = hints->ai_family,
        .ai_qp_type = hints->ai_qp_type != 0 ? hints->ai_qp_type
                      : is_datagram          ? IBV_QPT_UD
                                             : IBV_QPT_RC,
        .ai_port_space = hints->ai_port_space != 0 ? hints->ai_port_space
                         : is_datagram             ? RDMA_PS_UDP
                                                   : RDMA_PS_TCP,
    };
    int error = node != NULL || service != NULL ? look_up(node, service, made) : 0;
    if (error == 0 &&
        (!copy_address(&made->ai_src_addr, &made->ai_src_len, hints->ai_src_addr, hints->ai_src_len) ||
         !copy_address(&made->ai_dst_addr, &made->ai_dst_len, hints->ai_dst_addr, hints->ai_dst_len)))
        error = EAI_MEMORY;
    if (error != 0)
        rdma_freeaddrinfo(made);
    else
        *res = made;
    return error;
}

void rdma_freeaddrinfo(struct rdma_addrinfo *res)
{
    for (struct rdma_addrinfo *next; res != NULL; res = next) {
        next = res->ai_next;
        free(res->ai_src_addr);
        free(res->ai_dst_addr);
        free(res->ai_src_canonname);
        free(res->ai_dst_canonname);
        free(res->ai_route);
        free(res->ai_connect);
        free(res);
    }
}

static int prepare_passive(struct rdma_cm_id *id, const struct rdma_addrinfo *names, struct ibv_pd *pd,
                           const struct ibv_qp_init_attr *attr)
{
    struct cm_id *mock = (struct cm_id *)id;

    if (rdma_bind_addr(id, names->ai_src_addr) != 0)
        return -1;
    id->pd = pd != NULL ? pd : id->pd;
    if (attr == NULL)
        return 0;
    mock->qp_template = malloc(sizeof(*attr));
    if (mock->qp_template == NULL)
        return -1;
    *mock->qp_template = *attr;
    return 0;
}

static int prepare_active(struct rdma_cm_id *id, const struct rdma_addrinfo *names, struct ibv_pd *pd,
                          struct ibv_qp_init_attr *attr)
{
    if (rdma_resolve_addr(id, names->ai_src_addr, names->ai_dst_addr, RESOLVE_TIMEOUT_MS) != 0 ||
        rdma_resolve_route(id, RESOLVE_TIMEOUT_MS) != 0)
        return -1;
    return attr != NULL ? rdma_create_qp(id, pd, attr) : 0;
}

int rdma_create_ep(struct rdma_cm_id **id, struct rdma_addrinfo *res, struct ibv_pd *pd,
                   struct ibv_qp_init_attr *qp_init_attr)
{
    struct rdma_cm_id *made;

    if (rdma_create_id(NULL, &made, NULL, (enum rdma_port_space)res->ai_port_space) != 0)
        return -1;
    made->qp_type = res->ai_qp_type != 0 ? (enum ibv_qp_type)res->ai_qp_type : made->qp_type;
    if (qp_init_attr != NULL)
        qp_init_attr->qp_type = made->qp_type;
    if (((res->ai_flags & RAI_PASSIVE) != 0 ? prepare_passive(made, res, pd, qp_init_attr)
                                            : prepare_active(made, res, pd, qp_init_attr)) == 0) {
        *id = made;
        return 0;
    }
    const int error = errno;
    rdma_destroy_ep(made);
    errno = error;
    return -1;
}

void rdma_destroy_ep(struct rdma_cm_id *id)
{
    if (id->qp != NULL)
        rdma_destroy_qp(id);
    if (id->srq != NULL)
        rdma_destroy_srq(id);
    rdma_destroy_id(id);
}

int rdma_get_request(struct rdma_cm_id *listen, struct rdma_cm_id **id)
{
    const struct cm_id *listener = (struct cm_id *)listen;
    struct rdma_cm_event *event;

    if (!listener->synchronous || listener->state != CM_LISTENING)
        return cm_result(cm_wrong_state(__func__));
    if (rdma_get_cm_event(listen->channel, &event) != 0)
        return -1;
    struct rdma_cm_id *made = event->id;
    made->event = event;
    if (listener->qp_template != NULL) {
        struct ibv_qp_init_attr attr = *listener->qp_template;
        if (rdma_create_qp(made, listen->pd, &attr) != 0) {
            const int error = errno;
            rdma_destroy_id(made);
            errno = error;
            return -1;
        }
    }
    *id = made;
    return 0;
}
