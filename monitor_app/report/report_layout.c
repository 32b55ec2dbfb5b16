#include "report_layout.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "graph.h"
#include "lookup.h"

enum {
    MARGIN = 12,
    GAP = 4,
    BOX_HEIGHT = 26,
    BOX_WIDTH = 150,
    TIER_GAP = 80,
    TILE_HEAD = 15,
    TREE_LABEL_HEIGHT = 90,
    INNER_WIDTH = REPORT_LAYOUT_WIDTH - 2 * MARGIN,
    MAX_TIERS = 4,
    MAX_TREE_DEVICES = 72,
    MAX_ROW_DOMAINS = 16,
    MAX_HEALTHY_LINKS = 1024,
};

struct builder {
    struct report_layout *layout;
    const struct topology *topo;
    struct network graph;
    enum report_mark *link_marks; /* by link */
    uint32_t *tiers;              /* by switch: 0 for a ToR, TOPO_NONE for a number that is not in use */
    struct index_map by_ends;
    uint32_t line_capacity;
};

static bool joins_switches(const struct net_link *link)
{
    return link->tail != TOPO_NONE && link->tail != link->head;
}

/* A switch's tier is its distance from the nearest ToR. */
static void find_tiers(struct builder *builder)
{
    const struct network *graph = &builder->graph;
    uint32_t *tiers = builder->tiers;
    for (uint32_t i = 0; i < builder->layout->switch_count; i++)
        tiers[i] = i < builder->topo->domain_count ? 0 : TOPO_NONE;
    for (uint32_t tier = 1; tier <= MAX_TIERS; tier++) {
        for (uint32_t i = 0; i < graph->link_limit; i++) {
            const struct net_link *link = &graph->links[i];
            if (!joins_switches(link))
                continue;
            if (tiers[link->head] == TOPO_NONE && (tiers[link->tail] == tier - 1 || tier == MAX_TIERS))
                tiers[link->head] = tier;
            if (tiers[link->tail] == TOPO_NONE && (tiers[link->head] == tier - 1 || tier == MAX_TIERS))
                tiers[link->tail] = tier;
        }
    }
}

static void name_switches(struct builder *builder)
{
    const struct topology *topo = builder->topo;
    struct report_box *boxes = builder->layout->switches;
    for (uint32_t i = 0; i < builder->layout->switch_count; i++)
        boxes[i].name = boxes[i].address = "";
    for (uint32_t i = 0; i < topo->domain_count; i++) {
        const struct topo_domain *domain = &topo->domains[i];
        const char *name = topo->devices[domain->devices[0]].switch_name;
        boxes[i].address = domain->tor;
        boxes[i].name = *name != '\0' ? name : *domain->tor != '\0' ? domain->tor : "unknown ToR";
    }
    for (uint32_t i = 0; i < builder->graph.link_limit; i++) {
        const struct net_link *link = &builder->graph.links[i];
        if (!joins_switches(link) || link->head < topo->domain_count)
            continue;
        const char *hop = path_set_hop_text(builder->graph.paths, link->arrival);
        if (*boxes[link->head].name == '\0' || strverscmp(hop, boxes[link->head].name) < 0)
            boxes[link->head].name = boxes[link->head].address = hop;
    }
}

enum report_mark report_mark_of(const struct incident *incident)
{
    if (incident->cleared)
        return REPORT_CLEARED;
    return incident->kind == INCIDENT_UNMEASURED ? REPORT_UNMEASURED : REPORT_FAULTY;
}

static void raise_mark(enum report_mark *mark, enum report_mark to)
{
    *mark = to > *mark ? to : *mark;
}

static uint64_t ends_key(const struct builder *builder, const char *from, const char *to)
{
    return (uint64_t)path_set_find_hop(builder->graph.paths, from) << 32 |
           path_set_find_hop(builder->graph.paths, to);
}

/* By both ends, or else by where it arrives. */
static uint32_t find_link(const struct builder *builder, const char *from, const char *to)
{
    uint32_t link = index_map_get(&builder->by_ends, ends_key(builder, from, to));
    link = link != LOOKUP_NONE ? link : index_map_get(&builder->by_ends, ends_key(builder, "", to));
    return link != LOOKUP_NONE && to[0] != '\0' ? link : NET_UNKNOWN;
}

static void mark_incidents(struct builder *builder, const struct incident_list *incidents)
{
    const struct topology *topo = builder->topo;
    struct report_layout *layout = builder->layout;
    for (uint32_t i = 0; i < incidents->count; i++) {
        const struct incident *incident = &incidents->items[i];
        if (incident->cleared && incident->kind == INCIDENT_UNMEASURED)
            continue;
        enum report_mark mark = report_mark_of(incident);
        for (uint32_t j = 0; j < incident->suspect_count; j++) {
            const struct suspect *suspect = &incident->suspects[j];
            if (suspect->device != TOPO_NONE)
                raise_mark(&layout->devices[suspect->device].mark, mark);
            else
                raise_mark(&builder->link_marks[find_link(builder, suspect->from, suspect->to)], mark);
        }
        if (incident->layer != LAYER_SWITCH || incident->place[0] == '\0')
            continue;
        uint32_t link = find_link(builder, "", incident->place);
        if (link != NET_UNKNOWN)
            raise_mark(&layout->switches[builder->graph.links[link].head].mark, mark);
        for (uint32_t j = 0; j < topo->domain_count; j++) {
            if (strcmp(topo->domains[j].tor, incident->place) == 0)
                raise_mark(&layout->switches[j].mark, mark);
        }
    }
}

static void place(struct report_box *box, double x, double y, double width, double height)
{
    box->x = x;
    box->y = y;
    box->width = width;
    box->height = height;
}

static int compare_names(const void *left, const void *right, void *boxes)
{
    const struct report_box *box = boxes;
    return strverscmp(box[*(const uint32_t *)left].name, box[*(const uint32_t *)right].name);
}

/* In the natural order of their names: leaf-9 before leaf-10. */
static struct index_list tier_members(const struct builder *builder, uint32_t tier)
{
    struct index_list members = {0};
    for (uint32_t i = 0; i < builder->layout->switch_count; i++) {
        if (builder->tiers[i] == tier)
            index_list_add(&members, i);
    }
    if (members.count != 0)
        qsort_r(members.items, members.count, sizeof(*members.items), compare_names,
                builder->layout->switches);
    return members;
}

static void place_tier(struct builder *builder, uint32_t tier)
{
    struct report_layout *layout = builder->layout;
    struct index_list members = tier_members(builder, tier);
    if (members.count == 0)
        return;
    layout->has_upper_switches = true;
    /* Past a few rows of labelled boxes, the switches shrink to cells. */
    bool small = members.count > 4 * MAX_ROW_DOMAINS;
    uint32_t columns = small ? 6 * MAX_ROW_DOMAINS : MAX_ROW_DOMAINS;
    columns = members.count < columns ? members.count : columns;
    double pitch = (double)INNER_WIDTH / columns;
    double width = fmin(pitch - GAP, BOX_WIDTH);
    double height = small ? width : BOX_HEIGHT;
    for (uint32_t i = 0; i < members.count; i++) {
        if (i != 0 && i % columns == 0)
            layout->height += height + GAP;
        place(&layout->switches[members.items[i]], MARGIN + pitch * (i % columns + 0.5) - width / 2,
              layout->height, width, height);
    }
    layout->height += height + TIER_GAP;
    index_list_free(&members);
}

static struct report_line *add_line(struct builder *builder, const struct report_box *a,
                                    const struct report_box *b, enum report_mark mark)
{
    struct report_layout *layout = builder->layout;
    const struct report_box *upper = a->y <= b->y ? a : b;
    const struct report_box *lower = a->y <= b->y ? b : a;
    LOOKUP_GROW(layout->lines, builder->line_capacity, layout->line_count + 1);
    struct report_line *line = &layout->lines[layout->line_count++];
    *line = (struct report_line){upper->x + upper->width / 2,
                                 upper->y + upper->height,
                                 lower->x + lower->width / 2,
                                 lower->y,
                                 mark,
                                 TOPO_NONE,
                                 "",
                                 ""};
    return line;
}

/* A domain's share of the width goes by its devices, and a little more for the gap to the next. */
static void place_tree(struct builder *builder, const uint32_t *order)
{
    const struct topology *topo = builder->topo;
    struct report_layout *layout = builder->layout;
    double pitch = (double)INNER_WIDTH / (topo->discovered_count + topo->domain_count);
    double side = fmin(pitch - GAP, BOX_HEIGHT - GAP);
    double x = MARGIN;
    for (uint32_t i = 0; i < topo->domain_count; i++) {
        const struct topo_domain *domain = &topo->domains[order[i]];
        double share = pitch * (domain->device_count + 1);
        double width = fmin(share - GAP, BOX_WIDTH);
        place(&layout->switches[order[i]], x + (share - width) / 2, layout->height, width, BOX_HEIGHT);
        for (uint32_t j = 0; j < domain->device_count; j++) {
            struct report_box *box = &layout->devices[domain->devices[j]];
            place(box, x + pitch * (j + 1) - side / 2, layout->height + BOX_HEIGHT + TIER_GAP, side, side);
            add_line(builder, &layout->switches[order[i]], box, box->mark)->device = domain->devices[j];
        }
        x += share;
    }
    layout->height += BOX_HEIGHT + TIER_GAP + side + TREE_LABEL_HEIGHT;
}

static void place_tiles(struct builder *builder, const uint32_t *order)
{
    const struct topology *topo = builder->topo;
    struct report_layout *layout = builder->layout;
    uint32_t columns = topo->domain_count < MAX_ROW_DOMAINS ? topo->domain_count : MAX_ROW_DOMAINS;
    double pitch = (double)INNER_WIDTH / columns;
    double inside = pitch - 2 * GAP;
    uint32_t cells = (uint32_t)(inside / (topo->discovered_count > 1024 ? 8 : 14));
    double cell = inside / cells;
    double row_height = 0;
    for (uint32_t i = 0; i < topo->domain_count; i++) {
        const struct topo_domain *domain = &topo->domains[order[i]];
        if (i != 0 && i % columns == 0) {
            layout->height += row_height + GAP;
            row_height = 0;
        }
        struct report_box *tile = &layout->switches[order[i]];
        double height = TILE_HEAD + cell * ceil((double)domain->device_count / cells) + GAP / 2.0;
        place(tile, MARGIN + pitch * (i % columns) + GAP / 2.0, layout->height, pitch - GAP, height);
        row_height = fmax(row_height, height);
        for (uint32_t j = 0; j < domain->device_count; j++) {
            uint32_t row = j / cells;
            place(&layout->devices[domain->devices[j]], tile->x + (GAP + 1) / 2.0 + cell * (j % cells),
                  tile->y + TILE_HEAD + cell * row, cell - 1, cell - 1);
        }
    }
    layout->height += row_height + MARGIN;
}

static void add_fabric_lines(struct builder *builder)
{
    struct report_layout *layout = builder->layout;
    const struct network *graph = &builder->graph;
    layout->links_omitted =
        graph->link_limit > MAX_HEALTHY_LINKS || builder->topo->domain_count > MAX_ROW_DOMAINS;
    for (uint32_t i = 0; i < graph->link_limit; i++) {
        const struct net_link *link = &graph->links[i];
        if (!joins_switches(link) || (layout->links_omitted && builder->link_marks[i] == REPORT_HEALTHY))
            continue;
        struct report_line *line = add_line(builder, &layout->switches[link->tail],
                                            &layout->switches[link->head], builder->link_marks[i]);
        line->from = network_from_address(graph, i);
        line->to = path_set_hop_text(graph->paths, link->arrival);
    }
}

static int compare_marks(const void *left, const void *right)
{
    return (int)((const struct report_line *)left)->mark - (int)((const struct report_line *)right)->mark;
}

void report_layout_build(struct report_layout *layout, const struct topology *topo,
                         const struct path_set *paths, const struct incident_list *incidents)
{
    struct builder builder = {.layout = layout, .topo = topo};
    network_build(&builder.graph, topo, paths, NULL, 0);
    uint32_t count = builder.graph.switch_limit;
    *layout = (struct report_layout){
        .height = MARGIN,
        .tree = topo->discovered_count <= MAX_TREE_DEVICES && topo->domain_count <= MAX_ROW_DOMAINS,
        .switches = mon_calloc(count, sizeof(*layout->switches)),
        .switch_count = count,
        .devices = mon_calloc(topo->device_count, sizeof(*layout->devices)),
    };
    builder.tiers = mon_calloc(count, sizeof(*builder.tiers));
    builder.link_marks = mon_calloc(builder.graph.link_limit, sizeof(*builder.link_marks));
    for (uint32_t i = 1; i < builder.graph.link_limit; i++) {
        const char *to = path_set_hop_text(paths, builder.graph.links[i].arrival);
        index_map_put(&builder.by_ends, ends_key(&builder, "", to), i);
        index_map_put(&builder.by_ends, ends_key(&builder, network_from_address(&builder.graph, i), to), i);
    }
    find_tiers(&builder);
    name_switches(&builder);
    mark_incidents(&builder, incidents);
    for (uint32_t tier = MAX_TIERS; tier > 0; tier--)
        place_tier(&builder, tier);
    struct index_list tors = tier_members(&builder, 0);
    if (tors.count != 0)
        (layout->tree ? place_tree : place_tiles)(&builder, tors.items);
    index_list_free(&tors);
    add_fabric_lines(&builder);
    if (layout->line_count != 0)
        qsort(layout->lines, layout->line_count, sizeof(*layout->lines), compare_marks);
    free(builder.link_marks);
    free(builder.tiers);
    index_map_free(&builder.by_ends);
    network_free(&builder.graph);
}

void report_layout_free(struct report_layout *layout)
{
    free(layout->lines);
    free(layout->devices);
    free(layout->switches);
}
