#ifndef TESTS_ANALYSIS_FIXTURES_H
#define TESTS_ANALYSIS_FIXTURES_H

#include <math.h>
#include <string.h>

#include "test.h"

#include "cluster.h"
#include "recording.h"
#include "scratch.h"

#define assert_near(value, expected) assert_true(fabs((value) - (expected)) < 1e-6)

/* One host for each domain, 192.0.2.(d + 1), whose devices are 10.0.d.(i + 1) under the ToR 10.9.0.(d + 1).
 */
struct topology *domains_of(const uint32_t *sizes, uint32_t count);
#define DOMAINS(...) domains_of((const uint32_t[]){__VA_ARGS__}, MON_COUNT(((const uint32_t[]){__VA_ARGS__})))

/* A turn of the RFC's plan in which every access link takes latency_us[device], and the fabric 7 us. */
struct exact_run {
    struct topology *topo;
    struct plan *plan;
    double latency_us[64];
    struct sample samples[1024];
    uint64_t turn;
};
struct exact_run *exact_create(struct topology *topo, enum plan_kind kind);
void exact_destroy(struct exact_run *run);
struct turn exact_turn(struct exact_run *run);
void exact_set(struct exact_run *run, uint32_t device, uint32_t sent, uint32_t received);

/* Each test works in an empty folder of its own. What these return is freed when it ends. */
int fixture_enter(void **state);
int fixture_leave(void **state);
#define FIXTURE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_enter, fixture_leave)
/* rundir_create(), and a new run_analysis for it. */
struct rundir *start_run(const char *path, const struct topology *topo, const struct rundir_options *options,
                         struct mon_error *err);
extern struct analysis *run_analysis;
const char *slurp(const char *path);
const char *logged(void);

int run_topology(void);
int run_plan(void);
int run_reduce(void);
int run_solver(void);
int run_counters(void);
int run_rfc_detector(void);
int run_robust(void);
int run_settings(void);
int run_limits(void);
int run_rundir(void);
int run_replay(void);

#endif
