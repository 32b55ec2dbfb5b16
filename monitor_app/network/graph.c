/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A hop's address names a switch, and only sometimes a port of it. An address that follows two known switches
 * is no port's. Switches before one port's address are one switch. In doubt, nothing is joined.
 */
#include "graph.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_TIERS = 4,
    SHARED = TOPO_NONE - 1, /* an address that several leaves answer from */
};

/* The switches of a path: its hops less the destination. */
struct walk {
    const uint32_t *hops;
    uint32_t count;
    uint32_t first_domain;
    uint32_t last_domain;
    bool reached;
};

struct builder {
    struct network *net;
    struct walk *walks;
    uint32_t walk_count;
    uint32_t domains;
    uint32_t hop_limit;
    bool *has_leaf;     /* by domain: LLDP knows its switch */
    uint32_t *owner;    /* by hop: the leaf that answers from it */
    bool *names_switch; /* by hop: it is no port's */
    uint32_t *parent;   /* by switch, for lookup_root() */
    uint32_t *tails;    /* by hop: a switch before it */
    uint32_t link_capacity;
    struct index_map by_key;
};

static const struct path *path_at(const struct network *net, const struct path *former, uint32_t index)
{
    uint32_t count = path_set_count(net->paths);
    return index < count ? path_set_at(net->paths, index) : &former[index - count];
}

static void list_walks(struct builder *builder, const struct path *former)
{
    const struct topology *topo = builder->net->topo;
    uint32_t(*ends)[2] = mon_calloc(topo->device_count, sizeof(*ends)); /* hop and domain, close for speed */
    bool any_arrives = false;
    for (uint32_t d = 0; d < topo->device_count; d++) {
        ends[d][0] = path_set_find_hop(builder->net->paths, topo->devices[d].ip);
        ends[d][1] = topo->devices[d].domain;
    }
    for (uint32_t i = 0; i < builder->walk_count; i++) {
        const struct path *path = path_at(builder->net, former, i);
        bool request = path->direction == PATH_REQUEST;
        const uint32_t *from = ends[request ? path->flow.from : path->flow.to];
        const uint32_t *to = ends[request ? path->flow.to : path->flow.from];
        if (path->hop_count == 0 || from[1] == TOPO_NONE || to[1] == TOPO_NONE)
            continue;
        bool arrives = path->hops[path->hop_count - 1] == to[0];
        uint32_t count = path->hop_count - arrives;
        while (!arrives && count > 0 && path->hops[count - 1] == PATH_SILENT)
            count--;
        builder->walks[i] = (struct walk){path->hops, count, from[1], to[1], arrives};
        any_arrives |= arrives;
    }
    /* Some tools never list the destination. */
    for (uint32_t i = 0; !any_arrives && i < builder->walk_count; i++)
        builder->walks[i].reached = builder->walks[i].count >= 3;
    free(ends);
}

static uint32_t leaf_at(const struct builder *builder, const struct walk *walk, uint32_t place)
{
    uint32_t domain = place == 0                                  ? walk->first_domain
                      : walk->reached && place + 1 == walk->count ? walk->last_domain
                                                                  : TOPO_NONE;
    return domain != TOPO_NONE && builder->has_leaf[domain] ? domain : TOPO_NONE;
}

static uint32_t switch_at(const struct builder *builder, const struct walk *walk, uint32_t place)
{
    uint32_t leaf = leaf_at(builder, walk, place);
    uint32_t hop = walk->hops[place];
    if (leaf != TOPO_NONE || hop == PATH_SILENT)
        return leaf;
    return lookup_root(builder->parent,
                       builder->owner[hop] < SHARED ? builder->owner[hop] : builder->domains + hop);
}

static bool is_known(const struct builder *builder, uint32_t index)
{
    return index < builder->domains ||
           (index != TOPO_NONE && builder->names_switch[index - builder->domains]);
}

static bool descends(const struct walk *walk, uint32_t place)
{
    return walk->reached ? 2 * place > walk->count : place > 1;
}

static void join(struct builder *builder, uint32_t a, uint32_t b)
{
    a = lookup_root(builder->parent, a);
    b = lookup_root(builder->parent, b);
    if (!is_known(builder, a) || !is_known(builder, b))
        lookup_join(builder->parent, a, b);
}

static void find_owners(struct builder *builder)
{
    for (const struct walk *walk = builder->walks; walk < builder->walks + builder->walk_count; walk++) {
        for (uint32_t place = 0; walk->count > 1 && place < walk->count; place += walk->count - 1) {
            uint32_t leaf = leaf_at(builder, walk, place);
            uint32_t hop = walk->hops[place];
            if (leaf == TOPO_NONE || hop == PATH_SILENT)
                continue;
            builder->owner[hop] =
                builder->owner[hop] == TOPO_NONE || builder->owner[hop] == leaf ? leaf : SHARED;
            builder->names_switch[hop] |= builder->owner[hop] == SHARED;
            if (place == 0)
                builder->net->switch_hops[leaf] = hop;
        }
    }
}

/* Returns whether it found any, which may show more in the next tier. */
static bool find_switch_addresses(struct builder *builder)
{
    bool found = false;
    memset(builder->tails, 0xff, builder->hop_limit * sizeof(*builder->tails));
    for (const struct walk *walk = builder->walks; walk < builder->walks + builder->walk_count; walk++) {
        for (uint32_t place = 1; place < walk->count; place++) {
            uint32_t tail = switch_at(builder, walk, place - 1);
            uint32_t hop = walk->hops[place];
            if (hop == PATH_SILENT || builder->names_switch[hop] || !is_known(builder, tail))
                continue;
            builder->names_switch[hop] = builder->tails[hop] != TOPO_NONE && builder->tails[hop] != tail;
            builder->tails[hop] = tail;
            found |= builder->names_switch[hop];
        }
    }
    return found;
}

static bool is_believed(const struct builder *builder, const struct walk *walk, uint32_t place)
{
    return !builder->net->descent_in_doubt || !descends(walk, place);
}

static void join_before_ports(struct builder *builder)
{
    memset(builder->tails, 0xff, builder->hop_limit * sizeof(*builder->tails));
    for (uint32_t i = 0; i < builder->net->switch_limit; i++)
        builder->parent[i] = i;
    for (const struct walk *walk = builder->walks; walk < builder->walks + builder->walk_count; walk++) {
        for (uint32_t place = 1; place < walk->count; place++) {
            uint32_t tail = switch_at(builder, walk, place - 1);
            uint32_t hop = walk->hops[place];
            if (hop == PATH_SILENT || builder->names_switch[hop] || tail == TOPO_NONE ||
                !is_believed(builder, walk, place))
                continue;
            if (builder->tails[hop] == TOPO_NONE)
                builder->tails[hop] = tail;
            else
                join(builder, builder->tails[hop], tail);
        }
    }
}

/* Joining by ports that the probes did not come in by makes one switch of all that are above a leaf. */
static bool has_collapsed(const struct builder *builder)
{
    struct {
        uint32_t first, uplinks, alike;
    } *leaves = mon_calloc(builder->domains, sizeof(*leaves));
    for (uint32_t hop = 1; hop < builder->hop_limit; hop++) {
        uint32_t leaf = builder->tails[hop];
        if (leaf >= builder->domains || builder->owner[hop] != TOPO_NONE)
            continue;
        uint32_t above = lookup_root(builder->parent, builder->domains + hop);
        if (leaves[leaf].uplinks++ == 0)
            leaves[leaf].first = above;
        leaves[leaf].alike += leaves[leaf].first == above;
    }
    uint32_t with_choice = 0;
    uint32_t collapsed = 0;
    for (uint32_t d = 0; d < builder->domains; d++) {
        with_choice += leaves[d].uplinks > 1;
        collapsed += leaves[d].uplinks > 1 && 4 * leaves[d].alike > 3 * leaves[d].uplinks;
    }
    free(leaves);
    return collapsed > 0 && 2 * collapsed >= with_choice;
}

static uint32_t add_link(struct builder *builder, const struct walk *walk, uint32_t place)
{
    struct network *net = builder->net;
    uint32_t hop = walk->hops[place];
    uint32_t tail = switch_at(builder, walk, place - 1);
    uint32_t head = switch_at(builder, walk, place);
    bool by_port = hop != PATH_SILENT && !builder->names_switch[hop];
    bool believed = !by_port || is_believed(builder, walk, place);
    if (!by_port && (!is_known(builder, tail) || !is_known(builder, head) || tail == head))
        return NET_UNKNOWN;
    uint64_t key =
        by_port ? hop : (network_switch_key(net, tail) + UINT64_C(1)) << 32 | network_switch_key(net, head);
    uint32_t index = index_map_get(&builder->by_key, key);
    if (index == LOOKUP_NONE) {
        index = net->link_limit++;
        LOOKUP_GROW(net->links, builder->link_capacity, net->link_limit);
        index_map_put(&builder->by_key, key, index);
        net->links[index] = (struct net_link){.key = key, .tail = TOPO_NONE, .head = head};
    }
    struct net_link *link = &net->links[index];
    link->descends = descends(walk, place);
    link->domain = link->descends ? walk->last_domain : walk->first_domain;
    link->arrival = link->arrival != PATH_SILENT ? link->arrival : hop;
    if (believed && link->before == PATH_SILENT && tail != TOPO_NONE) {
        link->tail = tail;
        link->before = walk->hops[place - 1];
    }
    return believed ? index : NET_UNKNOWN;
}

static void add_routes(struct builder *builder)
{
    struct network *net = builder->net;
    size_t total = 0;
    for (uint32_t i = 0; i < builder->walk_count; i++)
        total += builder->walks[i].count;
    uint32_t *next = net->route_links = mon_calloc(total, sizeof(*next));
    for (uint32_t i = 0; i < builder->walk_count; i++) {
        const struct walk *walk = &builder->walks[i];
        struct net_route *route = &net->routes[i];
        *route = (struct net_route){next, walk->count - (walk->count > 0), walk->hops != NULL, walk->reached,
                                    walk->reached};
        for (uint32_t place = 1; walk->hops != NULL && place < walk->count; place++) {
            *next = add_link(builder, walk, place);
            route->whole &= *next++ != NET_UNKNOWN;
        }
        if (walk->reached && walk->count <= 3)
            lookup_join(net->pods, walk->first_domain, walk->last_domain);
    }
    for (uint32_t d = 0; d < builder->domains; d++)
        net->pods[d] = lookup_root(net->pods, d);
}

/* Two links are the directions of one cable if they alone join their two switches. */
static void pair_by_ends(struct builder *builder)
{
    struct network *net = builder->net;
    struct index_map by_ends = {0};
    for (uint32_t i = 1; i < net->link_limit; i++) {
        struct net_link *link = &net->links[i];
        link->head = lookup_root(builder->parent, link->head);
        link->tail = link->tail != TOPO_NONE ? lookup_root(builder->parent, link->tail) : TOPO_NONE;
        uint64_t ends = (uint64_t)link->tail << 32 | link->head;
        index_map_put(&by_ends, ends, index_map_get(&by_ends, ends) == LOOKUP_NONE ? i : NET_UNKNOWN);
    }
    for (uint32_t i = 1; i < net->link_limit; i++) {
        struct net_link *link = &net->links[i];
        uint32_t back = index_map_get(&by_ends, (uint64_t)link->head << 32 | link->tail);
        if (link->reverse == NET_UNKNOWN && back != LOOKUP_NONE && back != i &&
            index_map_get(&by_ends, (uint64_t)link->tail << 32 | link->head) == i)
            link->reverse = back;
    }
    index_map_free(&by_ends);
}

/* A number whose low bits are those of the address of the link's own port; 0 if it has none. */
static uint64_t port_number(const struct builder *builder, const struct net_link *link)
{
    const char *text = path_set_hop_text(builder->net->paths, link->arrival);
    uint32_t words[4] = {0};
    if (builder->names_switch[link->arrival] ||
        (inet_pton(AF_INET, text, &words[3]) != 1 && inet_pton(AF_INET6, text, words) != 1))
        return 0;
    return kit_scatter(kit_scatter((uint64_t)words[0] << 32 | words[1]) + words[2]) << 32 | ntohl(words[3]);
}

/* Fills @mates by one numbering. Returns how many links it pairs, or 0 if any pair contradicts the paths. */
static uint32_t pair_by_numbering(const struct network *net, const uint64_t *numbers,
                                  const struct index_map *by_number, bool from_odd, uint32_t *mates)
{
    uint32_t count = 0;
    for (uint32_t i = 1; i < net->link_limit; i++) {
        const struct net_link *link = &net->links[i];
        mates[i] = numbers[i] != 0 ? index_map_get(by_number, ((numbers[i] - from_odd) ^ 1) + from_odd)
                                   : LOOKUP_NONE;
        if (mates[i] == LOOKUP_NONE)
            continue;
        uint32_t back = net->links[mates[i]].head;
        bool at_leaf = network_is_leaf(net, link->tail) || network_is_leaf(net, back);
        if ((at_leaf && link->tail != back) || (link->reverse != NET_UNKNOWN && link->reverse != mates[i]))
            return 0;
        count += at_leaf;
    }
    return count;
}

/* The two ends of a cable are usually a /31, or the .1 and .2 of a /30. One numbering must fit the whole
 * fabric. */
static void pair_by_addresses(struct builder *builder)
{
    struct network *net = builder->net;
    uint64_t *numbers = mon_calloc(net->link_limit, sizeof(*numbers));
    uint32_t *mates = mon_calloc(net->link_limit, sizeof(*mates));
    struct index_map by_number = {0};
    for (uint32_t i = 1; i < net->link_limit; i++) {
        numbers[i] = port_number(builder, &net->links[i]);
        index_map_put(&by_number, numbers[i], i);
    }
    uint32_t from_even = pair_by_numbering(net, numbers, &by_number, false, mates);
    uint32_t from_odd = pair_by_numbering(net, numbers, &by_number, true, mates);
    if (from_even > from_odd)
        pair_by_numbering(net, numbers, &by_number, false, mates);
    for (uint32_t i = 1; from_even != from_odd && i < net->link_limit; i++) {
        struct net_link *link = &net->links[i];
        if (mates[i] == LOOKUP_NONE)
            continue;
        link->reverse = mates[i];
        link->tail = link->tail != TOPO_NONE ? link->tail : net->links[mates[i]].head;
        join(builder, link->tail, net->links[mates[i]].head);
    }
    index_map_free(&by_number);
    free(numbers);
    free(mates);
}

void network_build(struct network *net, const struct topology *topo, const struct path_set *paths,
                   const struct path *former, uint32_t former_count)
{
    uint32_t domains = topo->domain_count;
    uint32_t hops = path_set_hop_limit(paths);
    struct builder builder = {net,     NULL, path_set_count(paths) + former_count,
                              domains, hops, .link_capacity = 0};
    *net = (struct network){.topo = topo, .paths = paths, .link_limit = 1, .switch_limit = domains + hops};
    LOOKUP_GROW(net->links, builder.link_capacity, 1);
    net->switch_hops = mon_calloc(net->switch_limit, sizeof(*net->switch_hops));
    net->pods = lookup_new_sets(domains);
    net->routes = mon_calloc(builder.walk_count, sizeof(*net->routes));
    builder.walks = mon_calloc(builder.walk_count, sizeof(*builder.walks));
    builder.has_leaf = mon_calloc(domains, sizeof(bool));
    builder.names_switch = mon_calloc(hops, sizeof(bool));
    builder.owner = memset(mon_calloc(hops, sizeof(uint32_t)), 0xff, hops * sizeof(uint32_t));
    builder.tails = mon_calloc(hops, sizeof(uint32_t));
    builder.parent = lookup_new_sets(net->switch_limit);
    for (uint32_t i = 0; i < net->switch_limit; i++) {
        if (i < domains)
            builder.has_leaf[i] = topo->domains[i].tor[0] != '\0';
        else
            net->switch_hops[i] = i - domains;
    }

    list_walks(&builder, former);
    find_owners(&builder);
    for (int tier = 0; tier < MOST_TIERS && find_switch_addresses(&builder);)
        tier++;
    join_before_ports(&builder);
    net->descent_in_doubt = has_collapsed(&builder);
    if (net->descent_in_doubt)
        join_before_ports(&builder);
    add_routes(&builder);
    pair_by_ends(&builder);
    pair_by_addresses(&builder);
    pair_by_ends(&builder);

    index_map_free(&builder.by_key);
    void *scratch[] = {builder.walks, builder.has_leaf, builder.names_switch,
                       builder.owner, builder.tails,    builder.parent};
    for (size_t i = 0; i < MON_COUNT(scratch); i++)
        free(scratch[i]);
}

void network_free(struct network *net)
{
    free(net->links);
    free(net->switch_hops);
    free(net->pods);
    free(net->routes);
    free(net->route_links);
    *net = (struct network){0};
}

struct net_route network_route(const struct network *net, struct flow flow, enum path_direction direction)
{
    const struct path *path = path_set_find(net->paths, flow, direction);
    return path != NULL ? net->routes[path - path_set_at(net->paths, 0)] : (struct net_route){0};
}

uint32_t network_leaf_of(const struct network *net, uint32_t link)
{
    const struct net_link *ends = &net->links[link];
    return network_is_leaf(net, ends->tail)   ? ends->tail
           : network_is_leaf(net, ends->head) ? ends->head
                                              : TOPO_NONE;
}

const char *network_from_address(const struct network *net, uint32_t link)
{
    const struct net_link *ends = &net->links[link];
    uint32_t own_end = net->links[ends->reverse].arrival;
    if (own_end == PATH_SILENT && ends->before == PATH_SILENT && network_is_leaf(net, ends->tail))
        return net->topo->domains[ends->tail].tor;
    return path_set_hop_text(net->paths, own_end != PATH_SILENT ? own_end : ends->before);
}

uint32_t network_switch_key(const struct network *net, uint32_t index)
{
    return network_is_leaf(net, index) ? net->topo->domains[index].devices[0]
                                       : TOPO_MAX_DEVICES + index - net->topo->domain_count;
}
