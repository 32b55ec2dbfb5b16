/* The overhead model of RFC 0001, section 8.4. */
#include <math.h>
#include <stdlib.h>

#include "plan.h"

/*
 * RPing's probe, the largest of any back end: its 216-byte header, RoCE v2 UD (IPv4 20, UDP 8, BTH 12, DETH
 * 8, ICRC 4), and Ethernet with a VLAN tag, preamble and gap (42).
 */
enum {
    PROBE_OVERHEAD_BYTES = 216 + 52 + 42
};

static double line_rate_gbps(const struct plan_traffic *traffic)
{
    return traffic->link_gbps > 0 ? traffic->link_gbps : 100;
}

struct plan_bandwidth plan_estimate(const struct topology *topo, const struct plan *plan,
                                    const struct plan_traffic *traffic)
{
    struct plan_bandwidth cost = {.packet_bytes = PROBE_OVERHEAD_BYTES + traffic->payload_len};
    uint32_t *started = mon_calloc(topo->device_count, sizeof(*started));
    for (uint32_t i = 0; i < plan->tasks.count; i++) {
        uint32_t count = ++started[plan->tasks.items[i].from];
        cost.device_tasks = count > cost.device_tasks ? count : cost.device_tasks;
    }
    free(started);
    cost.cycle_s =
        fmax(fmax((double)traffic->times * traffic->interval_ms, traffic->turn_interval_ms), 1) / 1e3;
    double task_mbps = traffic->times * 2.0 * cost.packet_bytes * 8 / cost.cycle_s / 1e6;
    cost.cluster_mbps = plan->tasks.count * task_mbps;
    cost.device_mbps = cost.device_tasks * task_mbps;
    cost.device_utilisation = cost.device_mbps / (line_rate_gbps(traffic) * 1e3);
    return cost;
}

void plan_print_bandwidth(FILE *out, const struct plan_bandwidth *bandwidth,
                          const struct plan_traffic *traffic)
{
    fprintf(out,
            "[pingpong-plan][bandwidth] cluster=%.3f Mbit/s, busiest_device=%.3f Mbit/s (%u tasks, %.6f%% of "
            "%g Gbit/s), packet=%u bytes, cycle>=%.3f s\n",
            bandwidth->cluster_mbps, bandwidth->device_mbps, bandwidth->device_tasks,
            bandwidth->device_utilisation * 100, line_rate_gbps(traffic), bandwidth->packet_bytes,
            bandwidth->cycle_s);
}

static double excess(double mbps, double budget_mbps)
{
    return budget_mbps > 0 ? mbps / budget_mbps : 0;
}

bool plan_check_budget(const struct plan_bandwidth *bandwidth, const struct plan_traffic *traffic,
                       struct mon_error *err)
{
    double device = excess(bandwidth->device_mbps, traffic->budget_device_mbps);
    double cluster = excess(bandwidth->cluster_mbps, traffic->budget_cluster_mbps);
    if (device <= 1 + 1e-9 && cluster <= 1 + 1e-9)
        return true;
    bool by_device = device >= cluster;
    return mon_fail(
        err,
        "the plan needs %.3f Mbit/s %s, over the budget of %g; set probe.pingpong.turn_interval_ms to "
        "%.0f or more, lower probe.pingpong.times, or raise the budget",
        by_device ? bandwidth->device_mbps : bandwidth->cluster_mbps,
        by_device ? "on its busiest device" : "across the cluster",
        by_device ? traffic->budget_device_mbps : traffic->budget_cluster_mbps,
        ceil(bandwidth->cycle_s * 1e3 * fmax(device, cluster)));
}
