#include "plan.h"

#include <stdlib.h>
#include <string.h>

#include "planners.h"

const char *plan_kind_name(enum plan_kind kind)
{
    return kind == PLAN_RFC ? "rfc" : "sparse";
}

bool plan_kind_parse(const char *name, enum plan_kind *kind)
{
    if (strcmp(name, "rfc") != 0 && strcmp(name, "sparse") != 0)
        return false;
    *kind = name[0] == 'r' ? PLAN_RFC : PLAN_SPARSE;
    return true;
}

struct plan *plan_build(const struct topology *topo, const struct plan_options *options,
                        const struct path_set *traced, const struct plan *previous)
{
    struct plan *plan = mon_calloc(1, sizeof(*plan));
    plan->options = *options;
    struct path_set *none = path_set_create();
    if (options->kind == PLAN_RFC)
        plan_fill_rfc(plan, topo);
    else
        plan_fill_sparse(plan, topo, traced != NULL ? traced : none, previous);
    path_set_destroy(none);
    return plan;
}

void plan_destroy(struct plan *plan)
{
    if (plan != NULL)
        flow_list_free(&plan->tasks);
    free(plan);
}

struct mesh_tasks {
    const char *name;
    uint32_t first;
    uint32_t count;
};

static int compare_by_name(const void *left, const void *right)
{
    return strcmp(((const struct mesh_tasks *)left)->name, ((const struct mesh_tasks *)right)->name);
}

static void print_ends(FILE *out, const struct topology *topo, struct flow task)
{
    const struct topo_device *from = &topo->devices[task.from];
    const struct topo_device *to = &topo->devices[task.to];
    fprintf(out, "%s(%s) -> %s(%s)", from->label, from->ip, to->label, to->ip);
}

static void print_meshes(FILE *out, const struct topology *topo, const struct plan *plan, bool with_empty)
{
    struct mesh_tasks *meshes = mon_calloc(topo->domain_count, sizeof(*meshes));
    for (uint32_t d = 0; d < topo->domain_count; d++)
        meshes[d].name = topo->domains[d].name;
    for (uint32_t i = plan->l1_count; i-- > 0;) {
        struct mesh_tasks *mesh = &meshes[topo->devices[plan->tasks.items[i].from].domain];
        mesh->first = i;
        mesh->count++;
    }
    qsort(meshes, topo->domain_count, sizeof(*meshes), compare_by_name);
    uint32_t printed = 0;
    for (const struct mesh_tasks *mesh = meshes; mesh < meshes + topo->domain_count; mesh++) {
        if (mesh->count == 0 && !with_empty)
            continue;
        printed++;
        fprintf(out, "[pingpong-plan] mesh=%s, task_count=%u, port_count=%u\n", mesh->name, mesh->count,
                mesh->count);
        for (uint32_t i = 0; i < mesh->count; i++) {
            fprintf(out, "  [%u] ", i);
            print_ends(out, topo, plan->tasks.items[mesh->first + i]);
            fputs(", port_num=1\n", out);
        }
    }
    fprintf(out, "[pingpong-plan] total_mesh_count=%u, total_task_count=%u, total_port_count=%u\n", printed,
            plan->l1_count, plan->l1_count);
    free(meshes);
}

void plan_print(FILE *out, const struct topology *topo, const struct plan *plan, bool with_empty_meshes)
{
    fputs("[pingpong-plan] begin\n", out);
    print_meshes(out, topo, plan, with_empty_meshes);
    fputs("[pingpong-plan] end\n", out);
    if (plan->options.l1_only) {
        fputs("[pingpong-plan][L2] disabled by --l1-only\n", out);
        return;
    }
    fprintf(out, "[pingpong-plan][L2] task_count=%u\n", plan->tasks.count - plan->l1_count);
    for (uint32_t i = plan->l1_count; i < plan->tasks.count; i++) {
        struct flow task = plan->tasks.items[i];
        const struct topo_device *from = &topo->devices[task.from];
        const struct topo_device *to = &topo->devices[task.to];
        fprintf(out, "  [%u] l2-fullmesh:%s->%s:%s->%s ", i - plan->l1_count,
                topo->domains[from->domain].name, topo->domains[to->domain].name, from->label, to->label);
        print_ends(out, topo, task);
        fprintf(out, ", src_sport=%u\n", task.sport);
    }
}
