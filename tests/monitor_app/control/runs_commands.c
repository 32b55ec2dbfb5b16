/* Command lines: help, inspect, the agent's address and key, and the demo. */
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bench.h"
#include "runs.h"

#define INSPECT(...) MONITOR("inspect", "--backend", "sim", __VA_ARGS__)

static void every_program_has_help_and_refuses_misuse(void **state)
{
    static const char *const programs[] = {PROGRAM("hcomm-monitor"), PROGRAM("rpc_host"),
                                           PROGRAM("probe_topo"), PROGRAM("probe_controller")};
    (void)state;
    for (size_t i = 0; i < MON_COUNT(programs); i++) {
        bench_expect(0, ARGUMENTS(programs[i], "--help"));
        assert_holds(bench.out, "Usage: ");
        bench_expect(0, ARGUMENTS(programs[i], "--version"));
        assert_holds(bench.out, HCOMM_NIC_VERSION_STRING);
        bench_expect(2, ARGUMENTS(programs[i], "--no-such-option"));
        assert_string_equal(bench.out, "");
    }
    bench_expect(2, MONITOR("prob"));
    assert_holds(bench.err, "did you mean \"probe\"?");
    bench_expect(2, TOPO());
    assert_holds(bench.err, "cannot read config.json");
    bench_expect(2, MONITOR("topo", "-xy"));
    assert_holds(bench.err, "unknown option -x;");
    bench_expect(2, MONITOR("topo", "--plot=yes"));
    assert_holds(bench.err, "--plot takes no value");
    bench_expect(2, MONITOR("agent", "--make-key", "--key-file", ""));
    assert_holds(bench.err, "--key-file needs a value");
}

static void results_that_cannot_be_written_are_an_error(void **state)
{
    (void)state;
    bench_expect(2, ARGUMENTS("/bin/sh", "-c", "exec \"$0\" inspect --backend sim ip >/dev/full",
                              PROGRAM("hcomm-monitor")));
    assert_holds(bench.err, "cannot write to standard output: No space left");
}

static void inspect_answers_in_json(void **state)
{
    (void)state;
    bench_set_network("'no_lldp':['leaf1'],'silent':['spine0','spine1']");
    bench_expect(0, INSPECT("--device", "2", "ip", "--json"));
    assert_string_equal(bench.out, "{\"ip\":\"10.1.0.3\"}\n");
    bench_expect(0, INSPECT("--device", "0", "lldp", "--json"));
    assert_json(json_at(bench_json("last.out"), "mgmt"), "'10.250.0.1'");
    assert_json(json_at(bench_json("last.out"), "name"), "'leaf0'");
    bench_expect(0, INSPECT("--device", "host1/0", "lldp", "--json"));
    assert_json(bench_json("last.out"), "{'mgmt':null,'chassis':null,'port':null,'name':null}");
    bench_expect(0, INSPECT("counters", "--json"));
    assert_json(bench_json("last.out"), "{'valid':true,'tx_pfc':0,'rx_pfc':0,'tx_cnp':0,'rx_cnp':0}");
    bench_expect(0, INSPECT("trace", "10.1.2.1", "--json"));
    assert_json(json_at(bench_json("last.out"), "hops/1"), "''");
    assert_json(json_at(bench_json("last.out"), "hops/3"), "'10.1.2.1'");
    bench_expect(0, INSPECT("trace", "10.1.2.1"));
    assert_holds(bench.out, " * ");
    bench_expect(1, INSPECT("--device", "9", "ip", "--json"));
    assert_holds(bench.err, "no device 9");
    bench_expect(2, INSPECT("trace"));
    bench_expect(2, INSPECT("trace", bench_keep(mon_format("10.1.2.1%100s", "x"))));
    assert_holds(bench.err, "DST is longer than the limit of");
    bench_expect(2, INSPECT("--device", bench_keep(mon_format("%256s", "x")), "ip"));
    assert_holds(bench.err, "--device is longer than the limit of 255 bytes");
    bench_expect(2, MONITOR("inspect", "--backend", "none", "ip"));
}

#define DEFAULT_KEY ".config/hcomm-monitor/control.key"

static void run_agent_briefly(const char *const *command)
{
    pid_t agent = bench_spawn("agent", command);
    bench_await_text("agent.err", "listening on 127.0.0.2:");
    assert_int_equal(bench_finish("agent", agent, SIGTERM), 0);
}

static void an_agent_has_a_key_unless_it_is_told_otherwise(void **state)
{
    struct stat status;
    (void)state;
    bench_expect(2, MONITOR("agent", "-i", "127.0.0.2", "-p", "0", "--key-file", "absent.key"));
    assert_holds(bench.err, "there is no key in absent.key");
    bench_expect(2, MONITOR("agent", "-i", "127.0.0.2", "-p", "0", "--key-file", "absent.key", "--insecure"));
    scratch_write("named.json",
                  "{\"schema_version\":2,\"hosts\":[{\"id\":\"h\",\"ip\":\"127.0.0.2\"}],"
                  "\"probe\":{\"scope\":{\"h\":[0]}},\"security\":{\"key_file\":\"absent.key\"}}");
    bench_expect(2, MONITOR("agent", "-f", "named.json", "-i", "127.0.0.2", "-p", "0"));
    assert_holds(bench.err, "there is no key in absent.key");
    bench_expect(2, MONITOR("topo", "-f", "named.json"));
    assert_holds(bench.err, "there is no key in absent.key");
    run_agent_briefly(MONITOR("agent", "-i", "127.0.0.2", "-p", "0", "--insecure"));
    assert_holds(bench.err, "anyone who can reach this agent");
    assert_true(stat("absent.key", &status) != 0 && stat(".config", &status) != 0);

    scratch_write(".config", "not a folder");
    bench_expect(2, MONITOR("agent", "-i", "127.0.0.2", "-p", "0"));
    assert_holds(bench.err, "name a key with --key-file");
    assert_int_equal(remove(".config"), 0);
    run_agent_briefly(MONITOR("agent", "-i", "127.0.0.2", "-p", "0"));
    assert_true(stat(DEFAULT_KEY, &status) == 0 && (status.st_mode & 0777) == 0600);

    assert_true(remove(DEFAULT_KEY) == 0 && symlink("unmounted/key", DEFAULT_KEY) == 0);
    bench_expect(2, MONITOR("agent", "-i", "127.0.0.2", "-p", "0"));
    assert_holds(bench.err, "leads nowhere");
}

static void an_agent_s_own_key_serves_its_account_and_no_other(void **state)
{
    (void)state;
    bench.hosts = bench.leaves = 1;
    bench.agent_option = "--insecure";
    bench_start("", "");
    bench_kill_agent(0);
    assert_int_equal(remove(DEFAULT_KEY), 0);
    bench_start_agent(0);
    bench_expect(0, TOPO());
    pid_t probe = bench_spawn("probe", PROBE());
    run_await_full_turn();

    /* The controller is older than the key. */
    bench_kill_agent(0);
    bench_await_text("probe.err", "no usable agent");
    bench.agent_option = NULL;
    bench_start_agent(0);
    run_await_full_turn();
    assert_int_equal(bench_finish("probe", probe, SIGINT), 0);
    bench_expect(
        2, ARGUMENTS("/usr/bin/env", "HOME=other", PROGRAM("hcomm-monitor"), "topo", "-f", "config.json"));
    assert_holds(bench.err, "both ends need the same key");
}

/* 203.0.113.1 is only ever bound, never dialled. It is not local, so an agent that tries to listen there
 * fails. */
static void an_agent_listens_where_it_is_told(void **state)
{
    (void)state;
    bench_expect(2, MONITOR("agent", "-i", "203.0.113.1", "-p", "0"));
    assert_holds(bench.err, "cannot listen at 203.0.113.1");
    bench_expect(2, MONITOR("agent", "-d", "no-such-interface"));

    scratch_write("broken.json", "{");
    pid_t agent = bench_spawn("agent", MONITOR("agent", "-f", "broken.json", "-d", "lo", "-p", "0"));
    bench_await_text("agent.err", "listening on 127.0.0.1:");
    assert_int_equal(bench_finish("agent", agent, SIGINT), 0);
    assert_holds(bench.err, "warning: broken.json: line 1");
}

static void a_controller_is_told_why_it_is_turned_away(void **state)
{
    (void)state;
    bench.hosts = bench.leaves = 1;
    bench_start("", "");
    bench_expect(0, TOPO());
    bench_expect(0, MONITOR("agent", "--make-key", "--key-file", "other.key"));
    bench_expect(2, PROBE("--key-file", "other.key"));
    assert_holds(bench.err, "both ends need the same key");
    assert_holds(bench.err, "no agent answers");

    pid_t probe = bench_spawn("probe", PROBE());
    run_await_full_turn();
    bench_expect(0, TOPO());
    bench_configure("'scope':{'host0':'0-1'}");
    bench_expect(2, TOPO());
    assert_holds(bench.err, "another controller is using this agent");
    assert_int_equal(bench_finish("probe", probe, SIGINT), 0);
    bench_expect(0, TOPO());
}

static void a_stuck_device_does_not_hang_an_agent_whose_devices_change(void **state)
{
    (void)state;
    bench.hosts = bench.leaves = 1;
    bench_start("", "");
    bench_expect(0, TOPO());
    scratch_write("stuck@10.1.0.1", "");
    pid_t probe = bench_spawn("probe", PROBE());
    while (!scratch_has("is_stuck"))
        mon_sleep_ms(5);
    bench_finish("probe", probe, SIGKILL);
    bench_configure("'scope':{'host0':'0-1'}");
    bench_expect(2, TOPO());
    assert_holds(bench.err, "its device 0 has not returned from an earlier controller's call");
    unlink("stuck@10.1.0.1");
    bench_expect(0, TOPO());
}

static void discovery_that_would_trace_too_much_is_refused(void **state)
{
    (void)state;
    bench.devices = 6;
    bench_start("", "'topology':{'topology_optimized':false,'sport_begin':1,'sport_count':19418}");
    /* 18 devices, each with 12 peers in other domains; then the ring, and 3 meshes of 36. */
    bench_expect(2, TOPO());
    assert_holds(bench.err, "would trace 4194414 paths, and the limit is 4194304");
}

static void the_agents_log_is_set_aside_when_full(void **state)
{
    struct stat status;
    (void)state;
    scratch_write("agent.log", "");
    pid_t agent =
        bench_spawn("agent", MONITOR("agent", "-i", "127.0.0.1", "-p", "0", "--log-file", "agent.log"));
    bench_await_text("agent.log", "listening on");
    assert_int_equal(truncate("agent.log", 16 << 20), 0);
    while (!scratch_has("agent.log.1") || !scratch_has("agent.log"))
        mon_sleep_ms(20);
    bench_await_text("agent.log", "earlier lines are in agent.log.1");
    assert_true(stat("agent.log.1", &status) == 0 && status.st_size == 16 << 20);
    assert_int_equal(unlink("agent.log"), 0);
    for (int i = 0; i < 3000 && !scratch_has("agent.log"); i++)
        mon_sleep_ms(20);
    bench_await_text("agent.log", "the earlier log was removed");
    assert_int_equal(bench_finish("agent", agent, SIGTERM), 0);
}

static void the_demo_names_its_link_and_spares_a_real_topology(void **state)
{
    (void)state;
    scratch_write("output/probe_topo_lldp.json", "an operator's");
    bench_expect(0, MONITOR("demo"));
    assert_holds(bench.out, "10.1.5.3");
    assert_holds(run_read("alerts.jsonl"), "\"from\":\"10.1.5.3\",\"to\":\"10.250.0.3\"");
    assert_string_equal(bench_read("output/probe_topo_lldp.json"), "an operator's");
}

int runs_commands(void)
{
    const struct CMUnitTest tests[] = {
        BENCH_TEST(every_program_has_help_and_refuses_misuse),
        BENCH_TEST(results_that_cannot_be_written_are_an_error),
        BENCH_TEST(inspect_answers_in_json),
        BENCH_TEST(an_agent_has_a_key_unless_it_is_told_otherwise),
        BENCH_TEST(an_agent_s_own_key_serves_its_account_and_no_other),
        BENCH_TEST(an_agent_listens_where_it_is_told),
        BENCH_TEST(a_controller_is_told_why_it_is_turned_away),
        BENCH_TEST(a_stuck_device_does_not_hang_an_agent_whose_devices_change),
        BENCH_TEST(discovery_that_would_trace_too_much_is_refused),
        BENCH_TEST(the_agents_log_is_set_aside_when_full),
        BENCH_TEST(the_demo_names_its_link_and_spares_a_real_topology),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
