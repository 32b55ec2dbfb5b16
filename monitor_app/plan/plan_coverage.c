/* Finds the links that a plan does not cross, or crosses only together. */
#include <stdlib.h>

#include "graph.h"
#include "lookup.h"
#include "plan.h"

/* Access links come first, by device, then fabric links. */
struct crossing {
    uint32_t tasks;
    uint32_t last_task;
    uint64_t signature; /* of the set of tasks */
    uint32_t next_twin; /* the next link with the same set; 0 if none */
    bool has_earlier_twin;
};

static void cross(struct crossing *link, uint32_t task)
{
    if (link->tasks > 0 && link->last_task == task)
        return;
    link->tasks++;
    link->last_task = task;
    link->signature += kit_scatter(task);
}

static void count_crossings(struct crossing *links, const struct network *graph, const struct plan *plan)
{
    for (uint32_t i = 0; i < plan->tasks.count; i++) {
        struct flow task = plan->tasks.items[i];
        cross(&links[task.from], i);
        cross(&links[task.to], i);
        for (enum path_direction direction = PATH_REQUEST; direction <= PATH_REPLY; direction++) {
            struct net_route route = network_route(graph, task, direction);
            for (uint32_t k = 0; k < route.count; k++) {
                if (route.links[k] != NET_UNKNOWN)
                    cross(&links[graph->topo->device_count + route.links[k]], i);
            }
        }
    }
}

static void chain_twins(struct crossing *links, uint32_t count)
{
    struct index_map last = {0};
    for (uint32_t i = 0; i < count; i++) {
        if (links[i].tasks == 0)
            continue;
        uint32_t twin = index_map_get(&last, links[i].signature);
        if (twin != LOOKUP_NONE) {
            links[twin].next_twin = i;
            links[i].has_earlier_twin = true;
        }
        index_map_put(&last, links[i].signature, i);
    }
    index_map_free(&last);
}

static void print_link(FILE *out, const struct network *graph, uint32_t link)
{
    const struct topology *topo = graph->topo;
    if (link < topo->device_count) {
        fprintf(out, " [%s-%s]", topo->devices[link].ip, topo->devices[link].tor);
        return;
    }
    link -= topo->device_count;
    fprintf(out, " [%s-%s]", network_from_address(graph, link),
            path_set_hop_text(graph->paths, graph->links[link].arrival));
}

static void print_group(FILE *out, const char *what, const struct network *graph,
                        const struct crossing *links, uint32_t link)
{
    if (out == NULL)
        return;
    fprintf(out, "[pingpong-plan][coverage] %s:", what);
    do {
        print_link(out, graph, link);
        link = links[link].next_twin;
    } while (link != 0);
    fputc('\n', out);
}

static bool is_untraceable(const struct network *graph, uint32_t link)
{
    return graph->descent_in_doubt && graph->links[link - graph->topo->device_count].descends;
}

struct plan_coverage plan_report_coverage(FILE *out, const struct topology *topo, const struct plan *plan,
                                          const struct path_set *traced)
{
    struct path_set *none = path_set_create();
    struct network graph;
    network_build(&graph, topo, traced != NULL ? traced : none, NULL, 0);
    uint32_t count = topo->device_count + graph.link_limit;
    struct crossing *links = mon_calloc(count, sizeof(*links));
    count_crossings(links, &graph, plan);
    chain_twins(links, count);

    struct plan_coverage coverage = {0};
    for (uint32_t i = 0; i < count; i++) {
        bool fabric = i >= topo->device_count;
        if (fabric ? i == topo->device_count + NET_UNKNOWN : topo->devices[i].ip[0] == '\0')
            continue;
        coverage.fabric_links += fabric;
        coverage.unobserved_links += links[i].tasks == 0;
        coverage.thin_links += fabric && links[i].tasks == 1;
        coverage.ambiguous_links += links[i].has_earlier_twin || links[i].next_twin != 0;
        if (links[i].has_earlier_twin || (fabric && (plan->options.l1_only || is_untraceable(&graph, i))))
            continue;
        if (links[i].tasks == 0)
            print_group(out, "unobserved", &graph, links, i);
        else if (links[i].next_twin != 0)
            print_group(out, "cannot be told apart", &graph, links, i);
        else if (fabric && links[i].tasks == 1)
            print_group(out, "on one path only", &graph, links, i);
    }
    if (out != NULL && graph.descent_in_doubt)
        fputs("[pingpong-plan][coverage] switches answer from other ports, or spray: no trace names a link "
              "going down\n",
              out);
    if (out != NULL && plan->separate_rails > 0)
        fprintf(out, "[pingpong-plan][coverage] the %u rails are not joined, so tasks stay inside each\n",
                plan->separate_rails);
    if (out != NULL)
        fprintf(
            out, "[pingpong-plan][coverage] fabric_links=%u, unobserved=%u, on_one_path=%u, ambiguous=%u\n",
            coverage.fabric_links, coverage.unobserved_links, coverage.thin_links, coverage.ambiguous_links);
    free(links);
    network_free(&graph);
    path_set_destroy(none);
    return coverage;
}
