/* The flows that each batch of discovery traces. */
#include <stdlib.h>
#include <string.h>

#include "topo_files.h"

static void add_ports(struct flow_list *flows, uint32_t from, uint32_t to, uint16_t sport_begin,
                      uint32_t sport_count)
{
    for (uint32_t i = 0; i < sport_count && sport_begin + i <= UINT16_MAX; i++)
        flow_list_add(flows, (struct flow){from, to, (uint16_t)(sport_begin + i)});
}

void topo_ring_flows(const struct topology *topo, uint16_t sport_begin, uint32_t sport_count,
                     struct flow_list *flows)
{
    for (uint32_t d = 0; topo->discovered_count > 1 && d < topo->domain_count; d++) {
        const struct topo_domain *domain = &topo->domains[d];
        for (uint32_t i = 0; i < domain->device_count; i++) {
            uint32_t next = i + 1 < domain->device_count
                                ? domain->devices[i + 1]
                                : topo->domains[(d + 1) % topo->domain_count].devices[0];
            add_ports(flows, domain->devices[i], next, sport_begin, sport_count);
        }
    }
}

void topo_allpath_flows(const struct topology *topo, bool optimized, uint16_t sport_begin,
                        uint32_t sport_count, struct flow_list *flows)
{
    for (uint32_t d = 0; topo->domain_count > 1 && d < topo->domain_count; d++) {
        const struct topo_domain *domain = &topo->domains[d];
        const struct topo_domain *next = &topo->domains[(d + 1) % topo->domain_count];
        for (uint32_t i = 0; i < domain->device_count; i++) {
            if (optimized && i < next->device_count)
                add_ports(flows, domain->devices[i], next->devices[i], sport_begin, sport_count);
            for (uint32_t to = 0; !optimized && to < topo->device_count; to++) {
                if (topo->devices[to].domain != d && topo->devices[to].domain != TOPO_NONE)
                    add_ports(flows, domain->devices[i], to, sport_begin, sport_count);
            }
        }
    }
}

static int compare_by_id(const void *left, const void *right, void *devices)
{
    const struct topo_device *a = (const struct topo_device *)devices + *(const uint32_t *)left;
    const struct topo_device *b = (const struct topo_device *)devices + *(const uint32_t *)right;
    unsigned long long id_a = strtoull(a->id, NULL, 10);
    unsigned long long id_b = strtoull(b->id, NULL, 10);
    return id_a != id_b ? (id_a > id_b) - (id_a < id_b) : strcmp(a->ip, b->ip);
}

uint32_t *topo_l2_order(const struct topology *topo, uint32_t domain)
{
    uint32_t count = topo->domains[domain].device_count;
    uint32_t *order = mon_calloc(count, sizeof(*order));
    memcpy(order, topo->domains[domain].devices, count * sizeof(*order));
    qsort_r(order, count, sizeof(*order), compare_by_id, topo->devices);
    return order;
}

void topo_l2_flows(const struct topology *topo, struct flow_list *flows)
{
    for (uint32_t d = 0; topo->domain_count > 1 && d < topo->domain_count; d++) {
        uint32_t next = (d + 1) % topo->domain_count;
        uint32_t *from = topo_l2_order(topo, d);
        uint32_t *to = topo_l2_order(topo, next);
        for (uint32_t i = 0; i < topo->domains[d].device_count; i++) {
            for (uint32_t j = 0; j < topo->domains[next].device_count; j++)
                flow_list_add(flows, (struct flow){from[i], to[j], TOPO_DEFAULT_SPORT});
        }
        free(from);
        free(to);
    }
}
