/* Agents are killed, restarted and held up at random while turns follow each other without a pause. */
#include <signal.h>
#include <unistd.h>

#include "bench.h"
#include "runs.h"

static void disturb(uint64_t *random)
{
    uint32_t host = (uint32_t)(test_random(random) % bench.hosts);
    bool dies = test_random(random) % 2 == 0;
    mon_sleep_ms(test_random(random) % 200);
    if (dies)
        bench_kill_agent(host);
    else
        kill(bench.agents[host], SIGSTOP);
    mon_sleep_ms(test_random(random) % 600);
    if (dies)
        bench_start_agent(host);
    else
        kill(bench.agents[host], SIGCONT);
}

static void soak(const char *backend, const char *plugin)
{
    const char *wanted = getenv("HCOMM_SOAK_ROUNDS");
    uint64_t random = 5;
    bench.backend = backend;
    bench.base_plugin = plugin;
    bench.named_interfaces = true;
    bench_start("",
                bench_keep(mon_format("'domains':{'a':['host0','host1'],'b':['host2']},'responder_port':%d,"
                                      "'topology':{'sport_begin':%d},"
                                      "'pingpong':{'turn_interval_ms':0}",
                                      20000 + getpid() % 2000, 22000 + getpid() % 50 * 200)));
    bench_expect(0, TOPO());
    pid_t probe = bench_spawn("probe", PROBE());
    run_await_full_turn();
    for (unsigned long round = wanted != NULL ? strtoul(wanted, NULL, 10) : 15; round > 0; round--)
        disturb(&random);
    run_await_full_turn();
    assert_int_equal(bench_finish("probe", probe, SIGINT), 0);
    assert_true(run_count_reason("peer_unreachable") > 0);
    assert_no_loss();
}

static void udp_probes_never_show_an_agents_trouble_as_loss(void **state)
{
    (void)state;
    soak("socket", HCOMM_BUILD_DIR "/lib/hcomm_plugin/libhcomm_nic_socket.so");
}

static void channels_always_come_back(void **state)
{
    (void)state;
    soak("1000", TEMPLATE_PLUGIN);
}

int runs_soak(void)
{
    const struct CMUnitTest tests[] = {
        BENCH_TEST(udp_probes_never_show_an_agents_trouble_as_loss),
        BENCH_TEST(channels_always_come_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
