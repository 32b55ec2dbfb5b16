/* Which flows are probed each turn, what that costs, and what it can see. */
#ifndef MONITOR_PLAN_H
#define MONITOR_PLAN_H

#include <stdio.h>

#include "rails.h"
#include "topology.h"

enum plan_kind {
    PLAN_SPARSE,
    PLAN_RFC,
};

enum {
    PLAN_SPARSE_TASKS_PER_DEVICE = 6
};

struct plan_options {
    enum plan_kind kind;
    bool l1_only;
    uint16_t sport_begin;          /* sparse only; 0 is 49152 */
    uint32_t max_tasks_per_device; /* the back end's limit, which the sparse plan keeps; 0 is none */
};

/*
 * Tasks inside a domain come first, domain by domain, then those across domains. No device has two tasks to
 * one destination, so every plan suits a back end that allows one source port for each.
 */
struct plan {
    struct plan_options options;
    struct flow_list tasks;
    uint32_t l1_count;       /* tasks inside a domain */
    uint32_t separate_rails; /* that it stays inside; 0 if they are joined */
};

/* The rails that no trace in @traced has passed between, though some tried. Free them with rails_free(). */
struct rails plan_find_rails(const struct network *traced);

const char *plan_kind_name(enum plan_kind kind);
bool plan_kind_parse(const char *name, enum plan_kind *kind);

/*
 * Appends the flows that are worth tracing before plan_build(), in both directions where the back end can.
 * Call it for @round 0, 1, 2 and so on, putting the results in @traced (failed ones with no hops), until it
 * appends nothing: later rounds go only where links are still being found or are thinly covered. It appends
 * nothing for the RFC's plan.
 */
void plan_candidates(const struct topology *topo, const struct plan_options *options,
                     const struct path_set *traced, uint32_t round, struct flow_list *flows);

/*
 * @traced may be NULL or empty. When planning again, after a path changed or a device was adopted, pass the
 * plan in force as @previous, and its tasks are kept where they still serve. Trace the tasks of the result
 * that are not in @traced yet.
 */
struct plan *plan_build(const struct topology *topo, const struct plan_options *options,
                        const struct path_set *traced, const struct plan *previous);
void plan_destroy(struct plan *plan);

/* Upstream's "[pingpong-plan]" lines, from "begin" to the last L2 task. A real run omits empty meshes. */
void plan_print(FILE *out, const struct topology *topo, const struct plan *plan, bool with_empty_meshes);

/* What the plan cannot see. */
struct plan_coverage {
    uint32_t fabric_links;     /* seen in any trace */
    uint32_t unobserved_links; /* access and fabric links that no task crosses */
    uint32_t thin_links;       /* fabric links that only one task crosses */
    uint32_t ambiguous_links;  /* links crossed by exactly the same tasks as another link */
};

/* Names each such link on @out in a "[pingpong-plan][coverage]" line, unless @out is NULL. */
struct plan_coverage plan_report_coverage(FILE *out, const struct topology *topo, const struct plan *plan,
                                          const struct path_set *traced);

/* The inputs of the overhead model in section 8.4 of RFC 0001. */
struct plan_traffic {
    uint32_t times;
    uint32_t payload_len;
    uint32_t interval_ms;
    uint32_t turn_interval_ms;
    double link_gbps;           /* port line rate; 0 is 100 */
    double budget_device_mbps;  /* 0 is no limit */
    double budget_cluster_mbps; /* 0 is no limit */
};

struct plan_bandwidth {
    double cycle_s; /* the shortest possible turn, so the figures are upper bounds */
    uint32_t packet_bytes;
    double cluster_mbps;
    double device_mbps; /* of the device that starts the most tasks */
    double device_utilisation;
    uint32_t device_tasks;
};

struct plan_bandwidth plan_estimate(const struct topology *topo, const struct plan *plan,
                                    const struct plan_traffic *traffic);
void plan_print_bandwidth(FILE *out, const struct plan_bandwidth *bandwidth,
                          const struct plan_traffic *traffic);

/* Fails when the estimate is over a budget, and says which turn interval would fit. */
bool plan_check_budget(const struct plan_bandwidth *bandwidth, const struct plan_traffic *traffic,
                       struct mon_error *err);

#endif
