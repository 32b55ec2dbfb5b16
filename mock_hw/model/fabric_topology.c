/* Reads a topology and lays its cables: first one for each device, then those between switches. */
#include "fabric_internal.h"

#include <inttypes.h>
#include <stdlib.h>

#define UNREACHED UINT16_MAX

static bool failed(struct tool_node node)
{
    return node.document->error[0] != '\0';
}

static uint32_t read_count(struct tool_node object, const char *key, uint32_t max, uint32_t fallback)
{
    return (uint32_t)tool_uint(tool_member(object, key), 1, max, fallback);
}

static void read_dimensions(struct tool_node list, uint32_t count, uint32_t *sizes)
{
    if (tool_length(list, SIZE_MAX) != count)
        tool_fail(list, "expected a list of %" PRIu32 " sizes", count);
    for (uint32_t i = 0; i < count; i++)
        sizes[i] = (uint32_t)tool_uint(tool_item(list, i), 1, 1024, 1);
}

static void check_limit(struct tool_node node, const char *what, uint64_t count, uint64_t limit)
{
    if (count > limit)
        tool_fail(node, "this makes %" PRIu64 " %s; the limit is %" PRIu64, count, what, limit);
}

/* Checks the sizes against the limits and allocates. @trunks is at least the cables between switches. */
static bool reserve(struct fabric *fabric, struct tool_node node, uint64_t hosts, uint64_t switches,
                    uint64_t trunks, uint64_t longest_path)
{
    const uint64_t devices = hosts * fabric->devices_per_host;

    check_limit(node, "hosts", hosts, FABRIC_MAX_HOSTS);
    check_limit(node, "devices", devices, FABRIC_MAX_DEVICES);
    check_limit(node, "switches", switches, FABRIC_MAX_SWITCHES);
    check_limit(node, "cables", devices + trunks, FABRIC_MAX_CABLES);
    check_limit(node, "links in the longest path", longest_path, FABRIC_MAX_HOPS);
    if (failed(node) || devices == 0 || switches == 0)
        return false;
    fabric->hosts = (uint32_t)hosts;
    fabric->devices = (uint32_t)devices;
    fabric->switches = (uint32_t)switches;
    fabric->cable = calloc(devices + trunks, sizeof(*fabric->cable));
    fabric->exits = calloc(2 * trunks + 1, sizeof(*fabric->exits));
    fabric->first_exit = calloc(switches + 2, sizeof(*fabric->first_exit));
    fabric->device_port = calloc(devices, sizeof(*fabric->device_port));
    fabric->switch_flags = calloc(switches, sizeof(*fabric->switch_flags));
    fabric->schedule.touches = calloc(2 * (devices + trunks), sizeof(*fabric->schedule.touches));
    if (fabric->cable != NULL && fabric->exits != NULL && fabric->first_exit != NULL &&
        fabric->device_port != NULL && fabric->switch_flags != NULL && fabric->schedule.touches != NULL)
        return true;
    tool_fail(node, "out of memory");
    return false;
}

static void lay(struct fabric *fabric, uint32_t a, uint32_t b)
{
    fabric->cable[fabric->cables++] = (struct fabric_cable){{a, b}};
}

/* Plugs the devices in order into the first @switches switches, as evenly as they go. */
static void spread_devices(struct fabric *fabric, uint32_t switches)
{
    for (uint32_t device = 0; device < fabric->devices; device++)
        lay(fabric, FABRIC_NONE, (uint32_t)((uint64_t)device * switches / fabric->devices));
}

/* Each group of hosts has one leaf for each port number. */
static void rail_devices(struct fabric *fabric)
{
    const uint32_t rails = fabric->devices_per_host;
    for (uint32_t host = 0; host < fabric->hosts; host++) {
        const uint32_t group = (uint32_t)((uint64_t)host * (fabric->clos.leaves / rails) / fabric->hosts);
        for (uint32_t port = 0; port < rails; port++)
            lay(fabric, FABRIC_NONE, group * rails + port);
    }
}

static void build_leaf_spine(struct fabric *fabric, struct tool_node node)
{
    tool_keys(node,
              TOOL_WORDS("kind", "hosts", "devices_per_host", "leaves", "spines", "pods", "cores", "wiring"));
    const uint32_t hosts = read_count(node, "hosts", FABRIC_MAX_HOSTS, 4);
    const uint32_t leaves = fabric->clos.leaves = read_count(node, "leaves", FABRIC_MAX_SWITCHES, 4);
    const uint32_t spines = fabric->clos.spines = read_count(node, "spines", 1024, 2);
    const uint32_t pods = fabric->clos.pods = read_count(node, "pods", 1024, 1);
    const uint32_t cores = fabric->clos.cores = pods > 1 ? read_count(node, "cores", 1024, 2) : 0;
    const bool rail = tool_choice(tool_member(node, "wiring"), TOOL_WORDS("block", "rail"), 0) == 1;

    fabric->devices_per_host = read_count(node, "devices_per_host", FABRIC_MAX_DEVICES_PER_HOST, 4);
    if (pods == 1 && tool_member(node, "cores").json != NULL)
        tool_fail(tool_member(node, "cores"), "cores join pods; set \"pods\" to 2 or more");
    if (pods > 1 && leaves % pods != 0)
        tool_fail(node, "%" PRIu32 " leaves do not divide into %" PRIu32 " pods", leaves, pods);
    if (rail && leaves % fabric->devices_per_host != 0)
        tool_fail(node, "rail wiring needs \"leaves\" to be a multiple of \"devices_per_host\"");
    if (!reserve(fabric, node, hosts, leaves + (uint64_t)spines * (pods + cores),
                 (uint64_t)spines * (leaves + (uint64_t)pods * cores), 6))
        return;
    if (rail)
        rail_devices(fabric);
    else
        spread_devices(fabric, leaves);
    /* The router computes cable numbers from this order. */
    for (uint32_t leaf = 0; leaf < leaves; leaf++)
        for (uint32_t plane = 0; plane < spines; plane++)
            lay(fabric, leaf, leaves + leaf * pods / leaves * spines + plane);
    for (uint32_t spine = 0; spine < pods * spines; spine++)
        for (uint32_t core = 0; core < cores; core++)
            lay(fabric, leaves + spine, leaves + pods * spines + spine % spines * cores + core);
}

/* By default each of @nodes switches has one device, and each host one device. */
static uint64_t read_hosts(struct fabric *fabric, struct tool_node node, uint64_t nodes)
{
    const uint32_t ports = read_count(node, "devices_per_host", FABRIC_MAX_DEVICES_PER_HOST, 1);
    fabric->devices_per_host = ports;
    return tool_uint(tool_member(node, "hosts"), 1, FABRIC_MAX_HOSTS, (nodes + ports - 1) / ports);
}

static void build_torus(struct fabric *fabric, struct tool_node node)
{
    const uint32_t *size = fabric->size;

    tool_keys(node, TOOL_WORDS("kind", "hosts", "devices_per_host", "size"));
    read_dimensions(tool_required(node, "size"), 3, fabric->size);
    const uint64_t nodes = (uint64_t)size[0] * size[1] * size[2];
    if (!reserve(fabric, node, read_hosts(fabric, node, nodes), nodes, 3 * nodes,
                 size[0] / 2 + size[1] / 2 + size[2] / 2 + 2))
        return;
    spread_devices(fabric, fabric->switches);
    for (uint32_t at = 0; at < fabric->switches; at++) {
        for (uint32_t axis = 0, stride = 1; axis < 3; stride *= size[axis++]) {
            const uint32_t place = at / stride % size[axis];
            if (place + 1 < size[axis])
                lay(fabric, at, at + stride);
            else if (size[axis] > 2) /* a ring of two has its cable already */
                lay(fabric, at, at - place * stride);
        }
    }
}

/* Boards are meshes. One switch joins the board edges of each row, and one those of each column. */
static void build_hammingmesh(struct fabric *fabric, struct tool_node node)
{
    const uint32_t *board = fabric->board;
    uint32_t *size = fabric->size;

    tool_keys(node, TOOL_WORDS("kind", "hosts", "devices_per_host", "board", "boards"));
    read_dimensions(tool_required(node, "board"), 2, fabric->board);
    read_dimensions(tool_required(node, "boards"), 2, size);
    size[0] *= board[0];
    size[1] *= board[1];
    const uint64_t nodes = (uint64_t)size[0] * size[1];
    if (!reserve(fabric, node, read_hosts(fabric, node, nodes), nodes + size[0] + size[1], 4 * nodes,
                 (board[0] - 1) / 2 * 2 + (board[1] - 1) / 2 * 2 + 6))
        return;
    const uint32_t first_row = (uint32_t)nodes;
    spread_devices(fabric, first_row);
    for (uint32_t at = 0; at < first_row; at++) {
        const uint32_t place[2] = {at % size[0], at / size[0]};
        const uint32_t stride[2] = {1, size[0]};
        const uint32_t outside[2] = {first_row + place[1], first_row + size[1] + place[0]};
        for (uint32_t axis = 0; axis < 2; axis++) {
            const uint32_t on_board = place[axis] % board[axis];
            if (on_board + 1 < board[axis])
                lay(fabric, at, at + stride[axis]);
            if (on_board == 0 || on_board + 1 == board[axis])
                lay(fabric, at, outside[axis]);
        }
    }
}

static void build_graph(struct fabric *fabric, struct tool_node node)
{
    tool_keys(node, TOOL_WORDS("kind", "devices_per_host", "switches", "cables", "devices"));
    const struct tool_node cables = tool_required(node, "cables");
    const struct tool_node devices = tool_required(node, "devices");
    const uint64_t switches = tool_uint(tool_required(node, "switches"), 1, FABRIC_MAX_GRAPH_SWITCHES, 1);
    const size_t cable_count = tool_length(cables, FABRIC_MAX_GRAPH_CABLES);
    const size_t device_count = tool_length(devices, FABRIC_MAX_DEVICES);

    fabric->devices_per_host = read_count(node, "devices_per_host", FABRIC_MAX_DEVICES_PER_HOST, 1);
    if (device_count == 0 || device_count % fabric->devices_per_host != 0)
        tool_fail(devices, "expected a switch number for each device of one or more whole hosts");
    if (!reserve(fabric, node, device_count / fabric->devices_per_host, switches, cable_count, 2))
        return;
    for (size_t i = 0; i < device_count; i++)
        lay(fabric, FABRIC_NONE, (uint32_t)tool_uint(tool_item(devices, i), 0, switches - 1, 0));
    for (size_t i = 0; i < cable_count; i++) {
        const struct tool_node cable = tool_item(cables, i);
        const uint32_t a = (uint32_t)tool_uint(tool_item(cable, 0), 0, switches - 1, 0);
        const uint32_t b = (uint32_t)tool_uint(tool_item(cable, 1), 0, switches - 1, 0);
        if (tool_length(cable, SIZE_MAX) != 2 || a == b)
            tool_fail(cable, "expected the numbers of two different switches, such as [0, 1]");
        lay(fabric, a, b);
    }
}

/* Numbers the devices' ports, and sorts the other links by the switch that they leave. */
static void index_links(struct fabric *fabric)
{
    uint32_t *first = fabric->first_exit;

    for (uint32_t device = 0; device < fabric->devices; device++) {
        fabric->device_port[device] = first[fabric_device_switch(fabric, device)]++;
        fabric->switch_flags[fabric_device_switch(fabric, device)] |= FABRIC_HAS_DEVICE;
    }
    for (uint32_t at = 0; at < fabric->switches; at++)
        first[at] = 0;
    for (uint32_t link = 2 * fabric->devices; link < 2 * fabric->cables; link++)
        first[fabric_link_from(fabric, link) + 2]++;
    for (uint32_t at = 0; at < fabric->switches; at++)
        first[at + 2] += first[at + 1];
    for (uint32_t link = 2 * fabric->devices; link < 2 * fabric->cables; link++)
        fabric->exits[first[fabric_link_from(fabric, link) + 1]++] = link;
}

/* Breadth-first search. */
static void measure_from(const struct fabric *fabric, uint32_t start, uint16_t *distances)
{
    uint16_t queue[FABRIC_MAX_GRAPH_SWITCHES];
    uint32_t queued = 0;

    for (uint32_t at = 0; at < fabric->switches; at++)
        distances[at] = UNREACHED;
    distances[start] = 0;
    queue[queued++] = (uint16_t)start;
    for (uint32_t next = 0; next < queued; next++) {
        const uint32_t at = queue[next];
        for (uint32_t i = fabric->first_exit[at]; i < fabric->first_exit[at + 1]; i++) {
            const uint32_t to = fabric_link_to(fabric, fabric->exits[i]);
            if (distances[to] == UNREACHED) {
                distances[to] = (uint16_t)(distances[at] + 1);
                queue[queued++] = (uint16_t)to;
            }
        }
    }
}

static void measure_graph(struct fabric *fabric, struct tool_node node)
{
    const size_t count = fabric->switches;

    for (uint32_t link = 2 * fabric->devices; link < 2 * fabric->cables; link += 2)
        if (fabric_link_between(fabric, fabric_link_from(fabric, link), fabric_link_to(fabric, link)) != link)
            tool_fail(tool_item(tool_member(node, "cables"), link / 2 - fabric->devices),
                      "these switches have a cable already");
    fabric->distances = calloc(count * count + 1, sizeof(*fabric->distances));
    if (fabric->distances == NULL) {
        tool_fail(node, "out of memory");
        return;
    }
    for (uint32_t from = 0; from < count && !failed(node); from++) {
        uint16_t *row = fabric->distances + from * count;
        measure_from(fabric, from, row);
        for (uint32_t to = 0; to < count; to++) {
            if (row[to] == UNREACHED)
                tool_fail(node, "no cables lead from switch %" PRIu32 " to switch %" PRIu32, from, to);
            check_limit(node, "links in a path", row[to] + 2U, FABRIC_MAX_HOPS);
        }
    }
}

void fabric_read_topology(struct fabric *fabric, struct tool_node topology)
{
    static void (*const builders[])(struct fabric *, struct tool_node) = {
        [FABRIC_LEAF_SPINE] = build_leaf_spine,
        [FABRIC_TORUS] = build_torus,
        [FABRIC_HAMMINGMESH] = build_hammingmesh,
        [FABRIC_GRAPH] = build_graph,
    };

    fabric->kind = (enum fabric_kind)tool_choice(tool_member(topology, "kind"),
                                                 TOOL_WORDS("leaf_spine", "torus", "hammingmesh", "graph"),
                                                 FABRIC_LEAF_SPINE);
    builders[fabric->kind](fabric, topology);
    if (failed(topology))
        return;
    index_links(fabric);
    if (fabric->kind == FABRIC_GRAPH)
        measure_graph(fabric, topology);
}
