/* SPDX-License-Identifier: Apache-2.0 */
/* Binding, listening, and resolving addresses and routes. */
#include "cm_mock.h"

#include "kit_hash.h"

enum {
    FIRST_FREE_PORT = 32768, /* Linux's default range */
    FREE_PORTS = 28232,
    PORT_ATTEMPTS = 1000,
    FLOW_LABEL_MASK = 0xfffff,
    HOP_LIMIT = 64,
    PACKET_LIFETIME = 18,
    SELECT_EXACTLY = 2,
};

static __be16 port_of(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET)
        return ((const struct sockaddr_in *)address)->sin_port;
    return address->sa_family == AF_INET6 ? ((const struct sockaddr_in6 *)address)->sin6_port : 0;
}

__be16 rdma_get_src_port(struct rdma_cm_id *id)
{
    return port_of(&id->route.addr.src_addr);
}

__be16 rdma_get_dst_port(struct rdma_cm_id *id)
{
    return port_of(&id->route.addr.dst_addr);
}

static int read_address(const struct sockaddr *given, struct kit_address *address, const char *call)
{
    if (given == NULL)
        return hcomm_mock_cm_refuse(EINVAL, call, "the address is NULL");
    if (kit_address_from_socket(given, address))
        return 0;
    hcomm_mock_cm_absent(call, "addresses other than IPv4 and IPv6");
    return EAFNOSUPPORT;
}

static const struct cm_local *find_local(const struct kit_address *address)
{
    const struct cm_local *local;

    for (size_t i = 0; (local = cm_local_at(i)) != NULL && kit_address_compare(&local->address, address) != 0;
         i++)
        continue;
    return local;
}

/* The device that has the address itself, or else the first that has one of its family. */
static const struct cm_local *choose_source(const struct kit_address *target)
{
    const struct cm_local *local = find_local(target);

    for (size_t i = 0; local == NULL && cm_local_at(i) != NULL; i++)
        if (kit_address_is_v4(&cm_local_at(i)->address) == kit_address_is_v4(target))
            local = cm_local_at(i);
    return local;
}

static int bind_port(struct cm_id *id, const struct kit_address *address, uint16_t port)
{
    const bool is_v4 = kit_address_is_v4(address);
    const struct cm_local *local;
    int error = 0;

    for (size_t i = 0; error == 0 && (local = cm_local_at(i)) != NULL; i++) {
        const bool in_family = kit_address_is_v4(&local->address) ? is_v4 || !id->v6_only : !is_v4;
        if (kit_address_is_any(address) ? in_family : kit_address_compare(&local->address, address) == 0)
            error = cm_wire_bind(id, local, port);
    }
    if (error != 0)
        cm_wire_close(id);
    return error;
}

/* The wildcard is each address of this process's devices, so processes can stand for different hosts. */
static int bind_to(struct cm_id *id, const struct kit_address *address, uint16_t port)
{
    const struct cm_local *local = find_local(address);
    const bool is_chosen = port != 0;
    int error = EADDRINUSE;

    if (local == NULL && !kit_address_is_any(address))
        return ENODEV; /* not reported: this is how programs look for a device among the host's addresses */
    for (int attempt = 0; error == EADDRINUSE && attempt < (is_chosen ? 1 : PORT_ATTEMPTS); attempt++) {
        port = is_chosen ? port : (uint16_t)(FIRST_FREE_PORT + kit_scatter(kit_now_ns()) % FREE_PORTS);
        error = bind_port(id, address, port);
    }
    if (error == 0 && local != NULL && (error = cm_attach(id, local)) != 0)
        cm_wire_close(id);
    if (error != 0)
        return error == EADDRINUSE && local == NULL ? EADDRNOTAVAIL : error; /* as Linux does */
    kit_address_to_socket(address, port, address, &id->public.route.addr.src_storage);
    id->state = CM_BOUND;
    return 0;
}

int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr)
{
    CM_LOCKED();
    struct cm_id *mock = (struct cm_id *)id;
    struct kit_address address;
    int error = mock->state == CM_IDLE ? cm_enter(__func__) : cm_wrong_state(__func__);

    if (error == 0)
        error = read_address(addr, &address, __func__);
    return cm_result(error != 0 ? error : bind_to(mock, &address, be16toh(port_of(addr))));
}

int rdma_listen(struct rdma_cm_id *id, int backlog)
{
    static const struct kit_address any = {{[10] = 0xff, 0xff}};
    CM_LOCKED();
    struct cm_id *mock = (struct cm_id *)id;
    int error = mock->state <= CM_BOUND ? cm_enter(__func__) : cm_wrong_state(__func__);

    (void)backlog;
    if (error == 0 && mock->state == CM_IDLE)
        error = bind_to(mock, &any, 0);
    if (error == 0 && (error = cm_wire_listen(mock)) == 0)
        mock->state = CM_LISTENING;
    return cm_result(error);
}

void cm_set_addresses(struct cm_id *id, uint16_t port, const struct kit_address *peer, uint16_t peer_port)
{
    struct rdma_addr *addresses = &id->public.route.addr;

    id->own.source = id->local->address;
    id->own.source_port = port;
    kit_address_to_socket(&id->local->address, port, &id->local->address, &addresses->src_storage);
    kit_address_to_socket(peer, peer_port, &id->local->address, &addresses->dst_storage);
    memcpy(addresses->addr.ibaddr.dgid.raw, peer->bytes, sizeof(peer->bytes));
}

int cm_port_attributes(const struct cm_id *id, struct ibv_port_attr *port)
{
    return ibv_query_port(id->public.verbs, CM_PORT, port);
}

/* Leaves the id bound to one address, from which `target` can be reached, or returns why not. */
static int bind_towards(struct cm_id *id, const struct kit_address *target)
{
    const uint16_t port = be16toh(rdma_get_src_port(&id->public));

    if (id->local != NULL)
        return kit_address_is_v4(&id->local->address) == kit_address_is_v4(target) ? 0 : EINVAL;
    const struct cm_local *local = choose_source(target);
    if (local == NULL)
        return hcomm_mock_cm_decline(ENODEV, "rdma_resolve_addr", "no device has an address of that family");
    cm_wire_close(id);
    return bind_to(id, &local->address, port);
}

static int resolve_address(struct cm_id *id, const struct sockaddr *source,
                           const struct sockaddr *destination)
{
    static const char call[] = "rdma_resolve_addr";
    CM_LOCKED();
    struct kit_address from;
    struct kit_address to;
    int error = id->state <= CM_BOUND ? cm_enter(call) : cm_wrong_state(call);

    if (error != 0 || (error = read_address(destination, &to, call)) != 0)
        return error;
    if (id->state == CM_IDLE && source != NULL && source->sa_family != AF_UNSPEC &&
        ((error = read_address(source, &from, call)) != 0 ||
         (error = bind_to(id, &from, be16toh(port_of(source)))) != 0))
        return error;
    error = bind_towards(id, &to);
    if (error == ENODEV)
        cm_raise(id, RDMA_CM_EVENT_ADDR_ERROR, -error, NULL, 0);
    if (error != 0)
        return error == ENODEV ? 0 : error;
    cm_set_addresses(id, be16toh(rdma_get_src_port(&id->public)),
                     kit_address_is_any(&to) ? &id->local->address : &to, be16toh(port_of(destination)));
    id->state = CM_ADDRESS_RESOLVED;
    cm_raise(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0, NULL, 0);
    return 0;
}

int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *src_addr, struct sockaddr *dst_addr,
                      int timeout_ms)
{
    (void)timeout_ms;
    return cm_complete(id, resolve_address((struct cm_id *)id, src_addr, dst_addr));
}

void cm_set_path(struct cm_id *id)
{
    const struct rdma_ib_addr *ends = &id->public.route.addr.addr.ibaddr;

    id->path = (struct ibv_sa_path_rec){
        .dgid = ends->dgid,
        .sgid = ends->sgid,
        .flow_label = htobe32(id->own.flow_label),
        .hop_limit = HOP_LIMIT,
        .traffic_class = id->own.traffic_class,
        .reversible = 1,
        .numb_path = 1,
        .pkey = ends->pkey,
        .mtu_selector = SELECT_EXACTLY,
        .mtu = id->own.mtu,
        .rate_selector = SELECT_EXACTLY,
        .rate = IBV_RATE_100_GBPS,
        .packet_life_time_selector = SELECT_EXACTLY,
        .packet_life_time = PACKET_LIFETIME,
    };
    id->public.route.path_rec = &id->path;
    id->public.route.num_paths = 1;
}

static int resolve_route(struct cm_id *id)
{
    static const char call[] = "rdma_resolve_route";
    CM_LOCKED();
    struct ibv_port_attr port;
    int error = id->state == CM_ADDRESS_RESOLVED ? cm_enter(call) : cm_wrong_state(call);

    if (error != 0 || (error = cm_port_attributes(id, &port)) != 0)
        return error;
    id->own.mtu = (uint8_t)port.active_mtu;
    id->own.flow_label =
        (uint32_t)kit_scatter((uint64_t)id->own.source_port << 16 | rdma_get_dst_port(&id->public)) &
        FLOW_LABEL_MASK;
    cm_set_path(id);
    id->state = CM_ROUTE_RESOLVED;
    cm_raise(id, RDMA_CM_EVENT_ROUTE_RESOLVED, 0, NULL, 0);
    return 0;
}

int rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms)
{
    (void)timeout_ms;
    return cm_complete(id, resolve_route((struct cm_id *)id));
}
