#include "bench.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "rpc_key.h"

enum {
    DEADLINE_MS = 90000,
    MAX_CHILDREN = 64
};

struct bench bench;

static pid_t children[MAX_CHILDREN];
static void **kept;
static size_t kept_count;
static json_t *kept_json;

void *bench_keep(void *memory)
{
    kept = mon_realloc(kept, kept_count + 1, sizeof(void *));
    kept[kept_count++] = memory;
    return memory;
}

const char *bench_read(const char *path)
{
    return bench_keep(scratch_read(path));
}

static json_t *parse_quoted(const char *text)
{
    char *json = bench_keep(mon_strdup(text));
    json_error_t error;
    for (char *at = json; *at != '\0'; at++)
        *at = *at == '\'' ? '"' : *at;
    json_t *value = json_loads(json, JSON_DECODE_ANY, &error);
    if (value == NULL)
        fail_msg("%s in %s", error.text, json);
    json_array_append_new(kept_json, value);
    return value;
}

json_t *bench_json(const char *path)
{
    json_t *value = json_loads(bench_read(path), 0, NULL);
    assert_non_null(value);
    json_array_append_new(kept_json, value);
    return value;
}

json_t *json_at(json_t *root, const char *path)
{
    for (char *rest = bench_keep(mon_strdup(path)); rest != NULL;) {
        const char *step = strsep(&rest, "/");
        root =
            json_is_array(root) ? json_array_get(root, strtoul(step, NULL, 10)) : json_object_get(root, step);
    }
    return root;
}

void assert_json(const json_t *value, const char *expected)
{
    if (!json_equal(value, parse_quoted(expected)))
        fail_msg("expected %s, found %s", expected,
                 value != NULL ? (char *)bench_keep(json_dumps(value, JSON_ENCODE_ANY)) : "nothing");
}

int bench_enter(void **state)
{
    int result = scratch_enter(state);
    char *here = bench_keep(getcwd(NULL, 0));
    kept_json = json_array();
    bench = (struct bench){.hosts = 3,
                           .devices = 3,
                           .leaves = 3,
                           .wiring = "block",
                           .backend = "sim",
                           .base_plugin = HCOMM_BUILD_DIR "/lib/hcomm_plugin/libhcomm_nic_sim.so"};
    setenv("HOME", here, 1);
    setenv("HCOMM_MOCK_RUN_ID", here, 1);
    setenv("HCOMM_NIC_SIM_PACE_PROBES", "0", 1);
    setenv("HCOMM_NIC_LOG_LEVEL", "info", 1);
    unsetenv("HCOMM_MOCK_FABRIC");
    unsetenv("HCOMM_NIC_PLUGIN_SO");
    return result;
}

int bench_leave(void **state)
{
    int result = 0;
    for (size_t i = 0; i < MAX_CHILDREN; i++) {
        if (children[i] != 0) {
            kill(children[i], SIGTERM);
            kill(children[i], SIGCONT);
        }
    }
    /* An agent that ends badly, as under a sanitizer's report, fails the test. */
    for (uint32_t host = 0; host < BENCH_MAX_HOSTS; host++) {
        const char *name = bench_keep(mon_format("agent%u", host));
        if (bench.agents[host] != 0 && bench_finish(name, bench.agents[host], 0) != 0) {
            print_error("%s ended badly:\n%s\n", name, bench.err);
            result = -1;
        }
    }
    for (size_t i = 0; i < MAX_CHILDREN; i++) {
        if (children[i] != 0)
            child_stop(children[i], SIGKILL);
        children[i] = 0;
    }
    while (kept_count > 0)
        free(kept[--kept_count]);
    json_decref(kept_json);
    return scratch_leave(state) | result;
}

pid_t bench_spawn(const char *name, const char *const *argv)
{
    const char *paths[] = {bench_keep(mon_format("%s.out", name)), bench_keep(mon_format("%s.err", name))};
    struct rlimit size = {bench.max_file_bytes, bench.max_file_bytes};
    size_t slot = 0;
    while (children[slot] != 0)
        slot++;
    scratch_write(paths[0], "");
    scratch_write(paths[1], "");
    children[slot] = child_fork();
    if (children[slot] == 0) {
        child_redirect(paths[0], paths[1]);
        assert_true(bench.max_file_bytes == 0 || setrlimit(RLIMIT_FSIZE, &size) == 0);
        child_exec(argv);
    }
    bench.max_file_bytes = 0;
    return children[slot];
}

int bench_finish(const char *name, pid_t pid, int signal)
{
    int status = child_stop(pid, signal);
    for (size_t i = 0; i < MAX_CHILDREN; i++)
        children[i] = children[i] == pid ? 0 : children[i];
    bench.out = bench_keep(scratch_read(bench_keep(mon_format("%s.out", name))));
    bench.err = bench_keep(scratch_read(bench_keep(mon_format("%s.err", name))));
    return status;
}

void bench_expect(int status, const char *const *argv)
{
    int found = bench_finish("last", bench_spawn("last", argv), 0);
    if (found != status)
        fail_msg("%s exited %d, not %d:\n%.2000s%.6000s", argv[1], found, status, bench.out, bench.err);
}

const char *bench_await_text(const char *path, const char *text)
{
    for (uint64_t deadline_ms = mon_monotonic_ms() + DEADLINE_MS;; mon_sleep_ms(5)) {
        char *all = scratch_read(path);
        const char *found = strstr(all, text);
        if (found != NULL && strchr(found, '\n') != NULL) {
            bench_keep(all);
            return found + strlen(text);
        }
        if (mon_monotonic_ms() > deadline_ms)
            fail_msg("\"%s\" never came in %s:\n%.4000s", text, path, all);
        free(all);
    }
}

static void save(const char *path, const json_t *root)
{
    assert_int_equal(json_dump_file(root, "draft.json", JSON_INDENT(1)), 0);
    assert_int_equal(rename("draft.json", path), 0);
}

void bench_set_network(const char *network)
{
    save("fabric.json",
         parse_quoted(bench_keep(mon_format(
             "{'version':1,'seed':3,'devices':[%s],'network':{'topology':{'hosts':%u,'devices_per_host':%u,"
             "'leaves':%u,'spines':2,'wiring':'%s'}%s%s}}",
             bench.fabric_devices != NULL ? bench.fabric_devices : "", bench.hosts, bench.devices,
             bench.leaves, bench.wiring, *network ? "," : "", network))));
    setenv("HCOMM_MOCK_FABRIC", "fabric.json", 1);
}

void bench_configure(const char *probe)
{
    json_t *root = parse_quoted(bench_keep(
        mon_format("{'schema_version':2,'hosts':[],'probe':{'backend':'%s','scope':{},'rpc_timeout_ms':30000,"
                   "'pingpong':{'turns':0,'turn_interval_ms':20}}}",
                   bench.backend)));
    for (uint32_t host = 0; host < bench.hosts; host++) {
        const char *id = bench_keep(mon_format("host%u", host));
        json_t *entry = json_pack("{s:s, s:o, s:i}", "id", id, "ip", json_sprintf("127.1.0.%u", host + 1),
                                  "rpc_port", (int)bench.ports[host]);
        if (bench.named_interfaces)
            json_object_set_new(entry, "interfaces", json_array());
        for (uint32_t device = 0; bench.named_interfaces && device < bench.devices; device++)
            json_array_append_new(json_at(entry, "interfaces"),
                                  json_sprintf("127.2.%u.%u", host, device + 1));
        json_array_append_new(json_at(root, "hosts"), entry);
        json_object_set_new(json_at(root, "probe/scope"), id, json_sprintf("0-%u", bench.devices - 1));
    }
    json_object_update_recursive(json_at(root, "probe"), parse_quoted(bench_keep(mon_format("{%s}", probe))));
    save("config.json", root);
}

static void spawn_agent(uint32_t host)
{
    bench.agents[host] =
        bench_spawn(bench_keep(mon_format("agent%u", host)),
                    ARGUMENTS(PROGRAM("rpc_host"), "-i", bench_keep(mon_format("127.1.0.%u", host + 1)), "-p",
                              bench_keep(mon_format("%u", bench.ports[host])), "--pingpong-log-dir", "logs",
                              bench.agent_option));
}

static void await_agent(uint32_t host)
{
    const char *place = bench_await_text(bench_keep(mon_format("agent%u.err", host)), "listening on ");
    bench.ports[host] = (uint32_t)strtoul(strchr(place, ':') + 1, NULL, 10);
}

void bench_start_agent(uint32_t host)
{
    spawn_agent(host);
    await_agent(host);
}

void bench_kill_agent(uint32_t host)
{
    bench_finish(bench_keep(mon_format("agent%u", host)), bench.agents[host], SIGKILL);
    bench.agents[host] = 0;
}

void bench_start(const char *network, const char *probe)
{
    struct mon_error err;
    assert_true(rpc_key_create(".config/hcomm-monitor/control.key", &err));
    setenv("QUIRKY_BASE", bench.base_plugin, 1);
    setenv("HCOMM_NIC_PLUGIN_SO", HCOMM_BUILD_DIR "/tests/libquirky_plugin.so", 1);
    bench_set_network(network);
    for (uint32_t host = 0; host < bench.hosts; host++)
        spawn_agent(host);
    for (uint32_t host = 0; host < bench.hosts; host++)
        await_agent(host);
    bench_configure(probe);
}
