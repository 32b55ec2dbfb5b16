/* Shortest paths with ECMP. Only a free-form graph needs a table; the other shapes are computed. */
#include "fabric_internal.h"

static uint32_t least(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

static uint32_t apart(uint32_t a, uint32_t b)
{
    return a < b ? b - a : a - b;
}

static uint32_t torus_distance(const struct fabric *fabric, uint32_t from, uint32_t to)
{
    uint32_t distance = 0;
    for (uint32_t axis = 0; axis < 3; axis++) {
        const uint32_t size = fabric->size[axis];
        const uint32_t direct = apart(from % size, to % size);
        distance += least(direct, size - direct);
        from /= size;
        to /= size;
    }
    return distance;
}

/* Hops from a place in a row or column to the switch that joins its boards. */
static uint32_t off_board(uint32_t board, uint32_t place)
{
    return least(place % board, board - 1 - place % board) + 1;
}

static uint32_t line_distance(uint32_t board, uint32_t from, uint32_t to)
{
    const uint32_t outside = off_board(board, from) + off_board(board, to);
    return from / board == to / board ? least(apart(from, to), outside) : outside;
}

/* @to is on a board, as every device's switch is. */
static uint32_t hammingmesh_distance(const struct fabric *fabric, uint32_t from, uint32_t to)
{
    const uint32_t *board = fabric->board;
    const uint32_t width = fabric->size[0];
    const uint32_t first_row = width * fabric->size[1];
    const uint32_t first_column = first_row + fabric->size[1];
    const uint32_t x = to % width;
    const uint32_t y = to / width;

    if (from >= first_column)
        return line_distance(board[0], from - first_column, x) + off_board(board[1], y);
    if (from >= first_row)
        return off_board(board[0], x) + line_distance(board[1], from - first_row, y);
    return line_distance(board[0], from % width, x) + line_distance(board[1], from / width, y);
}

static uint32_t distance(const struct fabric *fabric, uint32_t from, uint32_t to)
{
    if (fabric->kind == FABRIC_TORUS)
        return torus_distance(fabric, from, to);
    if (fabric->kind == FABRIC_HAMMINGMESH)
        return hammingmesh_distance(fabric, from, to);
    return fabric->distances[(size_t)to * fabric->switches + from];
}

/* Of the exits that lead closer, the one whose hash with the flow is highest. */
static uint32_t next_link(const struct fabric *fabric, uint32_t at, uint32_t goal, uint64_t flow_hash)
{
    const uint32_t remaining = distance(fabric, at, goal);
    uint32_t chosen = FABRIC_NONE;
    uint64_t highest = 0;

    for (uint32_t i = fabric->first_exit[at]; i < fabric->first_exit[at + 1]; i++) {
        const uint32_t link = fabric->exits[i];
        const uint64_t hash = fabric_hash(flow_hash, link);
        if (hash >= highest && distance(fabric, fabric_link_to(fabric, link), goal) < remaining) {
            highest = hash;
            chosen = link;
        }
    }
    return chosen;
}

static void route_leaf_spine(const struct fabric *fabric, uint32_t from, uint32_t to, uint64_t flow_hash,
                             struct fabric_path *path)
{
    const uint32_t spines = fabric->clos.spines;
    const uint32_t cores = fabric->clos.cores;
    const uint32_t leaves_per_pod = fabric->clos.leaves / fabric->clos.pods;
    const uint32_t plane = (uint32_t)(fabric_hash(flow_hash, from) % spines);
    const uint32_t up = from / leaves_per_pod * spines + plane;
    const uint32_t down = to / leaves_per_pod * spines + plane;

    path->links[path->length++] = 2 * (fabric->devices + from * spines + plane);
    if (up != down) {
        const uint32_t core = (uint32_t)(fabric_hash(flow_hash, fabric->clos.leaves + up) % cores);
        const uint32_t first = fabric->devices + fabric->clos.leaves * spines;
        path->links[path->length++] = 2 * (first + up * cores + core);
        path->links[path->length++] = 2 * (first + down * cores + core) + 1;
    }
    path->links[path->length++] = 2 * (fabric->devices + to * spines + plane) + 1;
}

static void route(const struct fabric *fabric, struct fabric_flow flow, uint64_t draw,
                  struct fabric_path *path)
{
    const uint64_t ports = draw << 32 | (uint64_t)flow.source_port << 16 | flow.destination_port;
    const uint64_t hash =
        fabric_hash(fabric_hash(fabric->seed, (uint64_t)flow.source << 32 | flow.destination), ports);
    const uint32_t goal = fabric_device_switch(fabric, flow.destination);
    uint32_t at = fabric_device_switch(fabric, flow.source);

    path->length = 0;
    path->links[path->length++] = 2 * flow.source;
    if (fabric->kind == FABRIC_LEAF_SPINE && at != goal) {
        route_leaf_spine(fabric, at, goal, hash, path);
        at = goal;
    }
    while (at != goal) {
        const uint32_t link = next_link(fabric, at, goal, hash);
        path->links[path->length++] = link;
        at = fabric_link_to(fabric, link);
    }
    path->links[path->length++] = 2 * flow.destination + 1;
}

void fabric_route(const struct fabric *fabric, struct fabric_flow flow, struct fabric_path *path)
{
    route(fabric, flow, 0, path);
}

bool fabric_probe_route(const struct fabric *fabric, struct fabric_flow flow, int64_t time_ns,
                        uint64_t packet, struct fabric_path *path)
{
    enum {
        DRAWS = 64
    };
    for (uint64_t draw = 0; draw < DRAWS; draw++) {
        bool open = true;
        route(fabric, flow, draw + (fabric->sprays ? packet * DRAWS : 0), path);
        for (uint32_t i = 0; i < path->length; i++)
            open = open && !fabric_link_withdrawn(fabric, path->links[i], time_ns);
        if (open)
            return !fabric->rail_only || path->length == 2 ||
                   flow.source % fabric->devices_per_host == flow.destination % fabric->devices_per_host;
    }
    return false;
}

uint32_t fabric_link_between(const struct fabric *fabric, uint32_t from_switch, uint32_t to_switch)
{
    if (from_switch >= fabric->switches)
        return FABRIC_NONE;
    for (uint32_t i = fabric->first_exit[from_switch]; i < fabric->first_exit[from_switch + 1]; i++)
        if (fabric_link_to(fabric, fabric->exits[i]) == to_switch)
            return fabric->exits[i];
    return FABRIC_NONE;
}

bool fabric_route_through(const struct fabric *fabric, uint32_t source, uint32_t destination,
                          const uint32_t *switches, uint32_t count, struct fabric_path *path)
{
    if (count == 0 || count >= FABRIC_MAX_HOPS || switches[0] != fabric_device_switch(fabric, source) ||
        switches[count - 1] != fabric_device_switch(fabric, destination))
        return false;
    path->length = count + 1;
    path->links[0] = 2 * source;
    path->links[count] = 2 * destination + 1;
    for (uint32_t i = 1; i < count; i++) {
        path->links[i] = fabric_link_between(fabric, switches[i - 1], switches[i]);
        if (path->links[i] == FABRIC_NONE)
            return false;
    }
    return true;
}

static uint32_t answer(const struct fabric *fabric, struct fabric_flow flow, uint32_t link)
{
    const uint32_t to = fabric_link_to(fabric, link);
    const uint32_t flags = to != FABRIC_NONE ? fabric->switch_flags[to] : 0;
    if (flags & FABRIC_SILENT)
        return 0;
    if (link / 2 >= fabric->devices && (flags & FABRIC_UNNUMBERED))
        return fabric_switch_address(to);
    if (link / 2 >= fabric->devices && (flags & FABRIC_OTHER_PORT) && (flags & FABRIC_HAS_DEVICE)) {
        const uint32_t exits = fabric->first_exit[to + 1] - fabric->first_exit[to];
        link = fabric->exits[fabric->first_exit[to] + fabric_hash(flow.source, flow.source_port) % exits] ^ 1;
    }
    return fabric_hop_address(fabric, link);
}

uint32_t fabric_trace(const struct fabric *fabric, struct fabric_flow flow, int64_t time_ns,
                      uint32_t hops[FABRIC_MAX_HOPS])
{
    struct fabric_path path;
    bool cut = false;
    const bool routed = fabric_probe_route(fabric, flow, time_ns, 0, &path);
    for (uint32_t i = 0; i < path.length; i++) {
        if (fabric->sprays)
            fabric_probe_route(fabric, flow, time_ns, (uint64_t)time_ns + i, &path);
        cut = cut || fabric_link_down(fabric, path.links[i], time_ns) || (!routed && i > 0);
        hops[i] = cut ? 0 : answer(fabric, flow, path.links[i]);
    }
    return path.length;
}
