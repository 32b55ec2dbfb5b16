/* The input is read as a topology and as a path file, and whatever is accepted is planned on and laid out. */
#include <stdlib.h>

#include "plan.h"
#include "report_layout.h"
#include "topo_files.h"

static const char known[] =
    "{\"mesh_map\":{\"a\":{\"kid_to_link\":{\"10.1.0.1\":[[\"\",\"a\",0]],\"10.1.0.2\":[]}},"
    "\"b\":{\"kid_to_link\":{\"10.1.0.4\":[[\"\",\"b\",1]],\"10.1.0.5\":[]}}}}";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct mon_error err;
    struct topology *topo = topo_parse((const char *)data, size, &err);
    if (topo == NULL)
        topo = topo_parse(known, sizeof(known) - 1, &err);
    struct path_set *paths = path_set_create();
    topo_parse_paths((const char *)data, size, topo, paths, &err);
    for (enum plan_kind kind = PLAN_SPARSE; kind <= PLAN_RFC; kind++) {
        struct plan *plan = plan_build(topo, &(struct plan_options){.kind = kind}, paths, NULL);
        for (uint32_t i = 0; i < plan->tasks.count; i++) {
            if (plan->tasks.items[i].from == plan->tasks.items[i].to)
                abort();
        }
        plan_report_coverage(NULL, topo, plan, paths);
        plan_destroy(plan);
    }
    struct report_layout layout;
    report_layout_build(&layout, topo, paths, &(struct incident_list){0});
    report_layout_free(&layout);
    path_set_destroy(paths);
    topo_destroy(topo);
    return 0;
}
