/* Whole runs: real agents and controllers in a scratch folder. In JSON here, single quotes stand for double.
 */
#ifndef TESTS_BENCH_H
#define TESTS_BENCH_H

#include <jansson.h>
#include <string.h>
#include <sys/types.h>

#include "child.h"
#include "mon_base.h"
#include "scratch.h"

#define PROGRAM(name) (HCOMM_BUILD_DIR "/" name)
#define MONITOR(...) ARGUMENTS(PROGRAM("hcomm-monitor"), __VA_ARGS__)
/* The spare elements are NULL, so these may have no arguments. */
#define CONFIGURED(command, ...) \
    ((const char *const[12]){PROGRAM("hcomm-monitor"), command, "-f", "config.json", __VA_ARGS__})
#define TOPO(...) CONFIGURED("topo", __VA_ARGS__)
#define PROBE(...) CONFIGURED("probe", __VA_ARGS__)

enum {
    BENCH_MAX_HOSTS = 8
};

/* Set the first fields, then call bench_start(). Host H is 127.1.0.(H+1), and its device P is 10.1.H.(P+1).
 */
extern struct bench {
    uint32_t hosts;
    uint32_t devices;
    uint32_t leaves;
    const char *wiring;
    const char *base_plugin; /* what the quirky plugin wraps */
    const char *backend;
    const char *fabric_devices; /* of the RDMA mocks */
    const char *agent_option;
    bool named_interfaces;   /* device P of host H is 127.2.H.(P+1) */
    uint64_t max_file_bytes; /* for the next program */

    pid_t agents[BENCH_MAX_HOSTS];
    uint32_t ports[BENCH_MAX_HOSTS];
    char *out; /* of the last program that ended */
    char *err;
} bench;

int bench_enter(void **state);
int bench_leave(void **state);
#define BENCH_TEST(test) cmocka_unit_test_setup_teardown(test, bench_enter, bench_leave)

/* `network` is more members of the fabric's "network", and `probe` is merged into the configuration's. */
void bench_start(const char *network, const char *probe);
void bench_set_network(const char *network);
void bench_configure(const char *probe);
void bench_start_agent(uint32_t host);
void bench_kill_agent(uint32_t host);

/* Its output goes to NAME.out and NAME.err. */
pid_t bench_spawn(const char *name, const char *const *argv);
/* Sends `signal` unless it is 0, and returns the exit status, as child_wait() does. */
int bench_finish(const char *name, pid_t pid, int signal);
void bench_expect(int status, const char *const *argv);
/* Returns what follows `text` in the file, once it is there. It lasts until the test ends. */
const char *bench_await_text(const char *path, const char *text);

/* Frees `memory` when the test ends. */
void *bench_keep(void *memory);
const char *bench_read(const char *path);
json_t *bench_json(const char *path);
/* The member at a path such as "mesh_map/TOPO[0,0]/level", or NULL. */
json_t *json_at(json_t *root, const char *path);
void assert_json(const json_t *value, const char *expected);

/* ---- The newest run directory ---- */

/* NULL while there is none. */
const char *run_directory(void);
const char *run_file(const char *name);
const char *run_read(const char *name);

struct row {
    uint64_t turn;
    char from[48];
    char to[48];
    uint32_t sent;
    uint32_t received;
    double p50_us;
    bool all_lost;
    char reason[32];
};

/* The whole lines of samples.tsv. The last row has an empty `from`. */
const struct row *run_samples(void);
uint64_t run_turn_count(void);
/* Until `count` more turns are written. */
void run_await_turns(uint64_t count);
/* Until a whole turn from now on has every task measured. Returns its number of tasks. */
size_t run_await_full_turn(void);
size_t run_count_reason(const char *reason);
void assert_no_loss(void);

#endif
