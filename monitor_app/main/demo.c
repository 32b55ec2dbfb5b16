/* hcomm-monitor demo: real agents on a simulated cluster, one of whose links goes bad. */
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "commands.h"
#include "mon_file.h"
#include "mon_text.h"
#include "probe.h"
#include "rpc_key.h"
#include "tool_options.h"

#define FOLDER "output/demo"
#define FABRIC_FILE FOLDER "/fabric.json"
#define CONFIG_FILE FOLDER "/config.json"
#define KEY_FILE FOLDER "/control.key"
#define BAD_DEVICE "10.1.5.3"

enum {
    HOSTS = 8,
    DEVICES_PER_HOST = 4,
    LEAVES = 4,
    SPINES = 2,
    TURN_MS = 200,
    HEALTHY_TURNS = 12,
    MAX_TURNS = 150,
    LOSS_PERCENT = 5,
    START_DEADLINE_MS = 20000,
};

static const char usage[] = "Usage: hcomm-monitor demo\n"
                            "\n"
                            "Starts agents on a simulated leaf-spine cluster, discovers it, probes it, "
                            "degrades one link and names it.\n"
                            "It needs no hardware and no root, and leaves its files in output/.\n";

struct demo {
    pid_t agents[HOSTS];
    uint32_t ports[HOSTS];
    char *run_dir;
    bool named;
    bool failed;
};

static bool write_json(const char *path, json_t *root, struct mon_error *err)
{
    char *text = mon_allocated(json_dumps(root, JSON_INDENT(2) | JSON_REAL_PRECISION(6)));
    bool ok = mon_write_file(path, text, strlen(text), 0644, err);
    json_decref(root);
    free(text);
    return ok;
}

static bool write_fabric(bool degraded, struct mon_error *err)
{
    json_t *faults = degraded ? json_pack("[{s:s, s:s, s:f}]", "kind", "loss", "device", BAD_DEVICE,
                                          "probability", LOSS_PERCENT / 100.0)
                              : json_array();
    return write_json(FABRIC_FILE,
                      json_pack("{s:i, s:i, s:{s:{s:s, s:i, s:i, s:i, s:i}, s:o}}", "version", 1, "seed", 1,
                                "network", "topology", "kind", "leaf_spine", "hosts", HOSTS,
                                "devices_per_host", DEVICES_PER_HOST, "leaves", LEAVES, "spines", SPINES,
                                "faults", faults),
                      err);
}

/* The simulator's hosts are these loopback addresses. */
static char *host_address(size_t host)
{
    return mon_format("127.1.0.%zu", host + 1);
}

static char *log_path(size_t host)
{
    return mon_format(FOLDER "/host%zu.log", host);
}

static bool write_config(const struct demo *demo, struct mon_error *err)
{
    json_t *hosts = json_array();
    json_t *scope = json_object();
    for (size_t i = 0; i < HOSTS; i++) {
        char *id = mon_format("host%zu", i);
        char *address = host_address(i);
        json_array_append_new(
            hosts, json_pack("{s:s, s:s, s:i}", "id", id, "ip", address, "rpc_port", (int)demo->ports[i]));
        json_object_set_new(scope, id, json_pack("{s:[i, i]}", "device_range", 0, DEVICES_PER_HOST - 1));
        free(address);
        free(id);
    }
    /* A real cluster's topology and runs may be in output/ too, and stay as they are. */
    bool is_free = mon_is_absent("output/probe_topo_lldp.json") && mon_is_absent("output/probe_topo.json") &&
                   mon_is_absent("output/allpath.json");
    const char *subdirectory = is_free ? "" : "demo";
    return write_json(CONFIG_FILE,
                      json_pack("{s:i, s:o, s:{s:s, s:o, s:{s:s}, s:{s:i, s:i}}, s:{s:s}, s:{s:i}}",
                                "schema_version", 2, "hosts", hosts, "probe", "backend", "sim", "scope",
                                scope, "topology", "output_subdir", subdirectory, "pingpong", "turns",
                                MAX_TURNS, "turn_interval_ms", TURN_MS, "security", "key_file", KEY_FILE,
                                "retention", "limit", 0),
                      err);
}

static bool start_agent(struct demo *demo, size_t host, struct mon_error *err)
{
    char *program = mon_beside_program("rpc_host");
    char *address = host_address(host);
    char *log = log_path(host);
    int fd = open(log, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    pid_t parent = getpid();
    demo->agents[host] = fd >= 0 ? fork() : -1;
    if (demo->agents[host] == 0) {
        /* It ends with the demo, however that ends. */
        if (prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && getppid() == parent && dup2(fd, STDERR_FILENO) >= 0 &&
            dup2(fd, STDOUT_FILENO) >= 0 && setenv("HCOMM_NIC_LOG_LEVEL", "info", 1) == 0)
            execl(program, program, "-i", address, "-p", "0", "--key-file", KEY_FILE, (char *)NULL);
        perror(program);
        _exit(MON_EXIT_MISUSE);
    }
    bool ok =
        demo->agents[host] > 0 || mon_fail(err, "cannot start an agent with %s: %s", log, strerror(errno));
    if (fd >= 0)
        close(fd);
    free(log);
    free(address);
    free(program);
    return ok;
}

/* An agent takes any free port, and names it in its log. */
static bool await_agent(struct demo *demo, size_t host, uint64_t deadline_ms, struct mon_error *err)
{
    char *log = log_path(host);
    bool ok = true;
    while (ok && demo->ports[host] == 0) {
        char *text = NULL;
        size_t size = 0;
        siginfo_t ended = {0};
        waitid(P_PID, (id_t)demo->agents[host], &ended, WEXITED | WNOHANG | WNOWAIT);
        ok = mon_read_file(log, 1 << 20, &text, &size, err);
        const char *line = ok ? strstr(text, "listening on ") : NULL;
        if (line != NULL && strchr(line, '\n') != NULL && strchr(line, ':') != NULL)
            demo->ports[host] = (uint32_t)strtoul(strchr(line, ':') + 1, NULL, 10);
        else if (ok && (ended.si_pid != 0 || mon_monotonic_ms() > deadline_ms))
            ok = mon_fail(err, "an agent did not start; %s says: %.300s", log, text);
        else
            mon_sleep_ms(10);
        free(text);
    }
    free(log);
    return ok;
}

static bool start_cluster(struct demo *demo, struct mon_error *err)
{
    char *run_id = mon_format("demo-%ld", (long)getpid());
    setenv("HCOMM_MOCK_RUN_ID", run_id, 1);
    setenv("HCOMM_MOCK_FABRIC", FABRIC_FILE, 1);
    free(run_id);
    bool ok =
        mon_make_directories(FOLDER, 0755, err) && rpc_key_create(KEY_FILE, err) && write_fabric(false, err);
    for (size_t i = 0; ok && i < HOSTS; i++)
        ok = start_agent(demo, i, err);
    uint64_t deadline_ms = mon_monotonic_ms() + START_DEADLINE_MS;
    for (size_t i = 0; ok && i < HOSTS; i++)
        ok = await_agent(demo, i, deadline_ms, err);
    return ok && write_config(demo, err);
}

static void stop_cluster(const struct demo *demo)
{
    for (size_t i = 0; i < HOSTS && demo->agents[i] > 0; i++)
        kill(demo->agents[i], SIGTERM);
    for (size_t i = 0; i < HOSTS && demo->agents[i] > 0; i++)
        waitpid(demo->agents[i], NULL, 0);
}

static bool follow(void *arg, const char *run_dir, const struct topology *topo,
                   const struct assessment *result)
{
    struct demo *demo = arg;
    struct mon_error err;
    uint32_t bad_device = topo_find_device(topo, BAD_DEVICE);
    if (demo->run_dir == NULL)
        demo->run_dir = mon_strdup(run_dir);
    for (uint32_t i = 0; i < result->event_count; i++) {
        const struct incident *incident = result->events[i];
        char text[1024];
        incident_describe(incident, text, sizeof(text));
        printf("   turn %llu, %s: %s\n", (unsigned long long)result->turn,
               incident->cleared ? "cleared" : "raised", text);
        demo->named |= incident->kind == INCIDENT_LOSS && incident->layer == LAYER_L1 &&
                       incident->suspect_count == 1 && incident->suspects[0].device == bad_device;
    }
    if (result->turn + 1 == HEALTHY_TURNS) {
        printf("   %d turns, %u of %u paths measured, %u incidents\n", HEALTHY_TURNS,
               result->measured_task_count, result->task_count, result->open_count);
        printf("4. Making the cable of %s drop %d%% of its packets each way. The monitor is not told.\n",
               BAD_DEVICE, LOSS_PERCENT);
        demo->failed = !write_fabric(true, &err);
        if (demo->failed)
            mon_log_error("%s", err.text);
    }
    return !demo->named && !demo->failed;
}

static int run_demo(struct demo *demo)
{
    struct mon_error err;
    char name[] = "topo";
    char file_option[] = "--file=" CONFIG_FILE;
    printf("1. Starting %d agents on a simulated cluster: %d devices, %d leaves, %d spines.\n", HOSTS,
           HOSTS * DEVICES_PER_HOST, LEAVES, SPINES);
    if (!start_cluster(demo, &err)) {
        mon_log_error("%s", err.text);
        return MON_EXIT_MISUSE;
    }
    puts("2. Discovering it: hcomm-monitor topo -f " CONFIG_FILE);
    int status = topo_command(2, (char *[]){name, file_option, NULL});
    if (status != MON_EXIT_GOOD)
        return status;
    puts("3. Probing it: hcomm-monitor probe -f " CONFIG_FILE);
    status = probe_run(&(struct probe_options){.file = CONFIG_FILE, .follow = follow, .follow_arg = demo});
    if (status != MON_EXIT_GOOD || demo->failed)
        return MON_EXIT_MISUSE;
    if (!demo->named) {
        mon_log_error("the run ended before the degraded link was named");
        return MON_EXIT_BAD;
    }
    printf("5. That is the degraded link. The run, with alerts.jsonl, is in \"%s\".\n", demo->run_dir);
    char report[] = "report";
    status = report_command(2, (char *[]){report, demo->run_dir, NULL});
    return status;
}

int demo_command(int argc, char **argv)
{
    struct tool_command_line line = {.usage = usage};
    struct demo demo = {.named = false};
    int status = MON_EXIT_GOOD;
    if (!tool_parse_options(argc, argv, &line, &status))
        return status;
    setvbuf(stdout, NULL, _IOLBF, 0);
    status = run_demo(&demo);
    stop_cluster(&demo);
    free(demo.run_dir);
    return status;
}
