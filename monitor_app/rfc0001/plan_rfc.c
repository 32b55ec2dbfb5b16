/* RFC 0001's plan: an odd ring in each domain, and a full mesh from each domain to the next. */
#include <stdlib.h>
#include <string.h>

#include "planners.h"
#include "topo_files.h"

uint64_t plan_rfc_hash(const char *text)
{
    const uint64_t multiplier = 0xc6a4a7935bd1e995U;
    size_t length = strlen(text);
    uint64_t hash = 0xc70f6907U ^ (length * multiplier);
    for (size_t at = 0; at < length; at += 8) {
        size_t bytes = length - at < 8 ? length - at : 8;
        uint64_t word = 0;
        for (size_t i = 0; i < bytes; i++)
            word |= (uint64_t)(uint8_t)text[at + i] << (8 * i);
        if (bytes == 8) {
            word *= multiplier;
            word = (word ^ (word >> 47)) * multiplier;
        }
        hash = (hash ^ word) * multiplier;
    }
    hash = (hash ^ (hash >> 47)) * multiplier;
    return hash ^ (hash >> 47);
}

static int compare_by_address(const void *left, const void *right, void *devices)
{
    const struct topo_device *all = devices;
    return strcmp(all[*(const uint32_t *)left].ip, all[*(const uint32_t *)right].ip);
}

static void add_ring(struct flow_list *tasks, const struct topology *topo, const struct topo_domain *domain)
{
    uint32_t count = domain->device_count;
    if (count < 2)
        return;
    uint32_t *order = mon_calloc(count, sizeof(*order));
    memcpy(order, domain->devices, count * sizeof(*order));
    qsort_r(order, count, sizeof(*order), compare_by_address, topo->devices);
    uint32_t ring = count % 2 == 1 ? count : count - 1;
    if (count == 2) {
        flow_list_add(tasks, (struct flow){order[0], order[1], TOPO_DEFAULT_SPORT});
    } else {
        for (uint32_t i = 0; i < ring; i++)
            flow_list_add(tasks, (struct flow){order[i], order[(i + 1) % ring], TOPO_DEFAULT_SPORT});
        if (ring < count)
            flow_list_add(tasks, (struct flow){order[ring], order[plan_rfc_hash(domain->name) % ring],
                                               TOPO_DEFAULT_SPORT});
    }
    free(order);
}

void plan_fill_rfc(struct plan *plan, const struct topology *topo)
{
    for (uint32_t d = 0; d < topo->domain_count; d++)
        add_ring(&plan->tasks, topo, &topo->domains[d]);
    plan->l1_count = plan->tasks.count;
    if (!plan->options.l1_only)
        topo_l2_flows(topo, &plan->tasks);
}
