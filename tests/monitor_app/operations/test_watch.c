#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cluster.h"
#include "run_tables.h"
#include "scratch.h"
#include "watch.h"
#include "watch_http.h"
#include "watch_metrics.h"

struct rig {
    struct cluster cluster;
    struct config *config;
    struct watch *watch;
    FILE *out;
};

static struct config *make_config(const char *probe_keys, const char *top_keys)
{
    struct config *config = NULL;
    struct mon_error err;
    char *text = mon_format("{\"schema_version\":2,\"hosts\":[{\"id\":\"a\",\"ip\":\"127.0.0.1\"}],"
                            "\"probe\":{\"scope\":{\"a\":[0]}%s}%s}",
                            probe_keys, top_keys);
    assert_true(config_parse("test.json", text, strlen(text), &config, &err));
    free(text);
    return config;
}

static void rig_open(struct rig *rig, struct config *config, struct watch_options options)
{
    struct mon_error err;
    rig->config = config;
    rig->out = options.out = options.out != NULL ? options.out : fopen("out", "w");
    rig->watch = watch_create(config, &options, &err);
    assert_non_null(rig->watch);
    cluster_open(&rig->cluster, "output/run", 4, 8);
    rig->cluster.settings.scope_in_doubt = config->scope_in_doubt;
    cluster_start_analysis(&rig->cluster);
    assert_true(watch_begin(rig->watch, "output/run", rig->cluster.topo, &err));
}

static void rig_turns(struct rig *rig, uint64_t count)
{
    struct mon_error err;
    while (count-- > 0)
        assert_true(watch_turn(rig->watch, rig->cluster.run, cluster_turn(&rig->cluster), &err));
}

static int rig_close(struct rig *rig)
{
    int status = watch_finish(rig->watch);
    cluster_close(&rig->cluster);
    config_free(rig->config);
    fclose(rig->out);
    return status;
}

static void expect_verdict(const char *keys, uint32_t lossy, uint32_t silent, uint64_t short_by, int status,
                           const char *words)
{
    void *state = NULL;
    struct rig rig;
    assert_int_equal(scratch_enter(&state), 0);
    rig_open(&rig, make_config(keys, ""), (struct watch_options){.check = true});
    rig.cluster.lossy_device = lossy;
    rig.cluster.silent_host = silent;
    rig_turns(&rig, watch_turn_limit(rig.watch) - short_by);
    assert_int_equal(rig_close(&rig), status);
    char *out = scratch_read("out");
    assert_holds(out, words);
    free(out);
    scratch_leave(&state);
}

static void a_check_gives_each_verdict(void **state)
{
    (void)state;
    expect_verdict("", TOPO_NONE, TOPO_NONE, 0, 0,
                   "GOOD: no bad link; 32 of 32 devices measured over 10 turns; not seen: loss under 0.");
    expect_verdict("", 9, TOPO_NONE, 0, 1, "10.1.1.2");
    expect_verdict("", 9, 5, 0, 1, "BAD: 1 incident; 28 of 32");
    expect_verdict("", TOPO_NONE, 5, 0, 2,
                   "unmeasured: host node-0005 device 3: measured in 0 of 10 turns\nUNDECIDED");
    expect_verdict(",\"check\":{\"min_coverage\":0.875,\"turns\":6}", TOPO_NONE, 5, 0, 0,
                   "28 of 32 devices measured over 6");
    expect_verdict("", TOPO_NONE, TOPO_NONE, 1, 2, "ended before its 10 turns");
}

static void a_check_is_not_good_when_a_repeated_key_may_have_dropped_a_host(void **state)
{
    static const char text[] = "{\"control_topo\":{\"h\":[0],\"h\":[1]}}";
    (void)state;
    struct rig rig;
    struct mon_error err;
    assert_true(config_parse("old.json", text, strlen(text), &rig.config, &err));
    rig_open(&rig, rig.config, (struct watch_options){.check = true});
    rig_turns(&rig, watch_turn_limit(rig.watch));
    assert_int_equal(rig_close(&rig), 2);
}

static void a_broken_link_under_a_window_raises_nothing_and_is_not_good(void **state)
{
    (void)state;
    struct rig rig;
    rig_open(&rig, make_config("", ""), (struct watch_options){.check = true});
    rig.cluster.settings.windows = &(struct maintenance_window){0, 4e9, "10.1.1.2"};
    rig.cluster.settings.window_count = 1;
    rig.cluster.settings.loss_hidden_by_retries = true;
    cluster_start_analysis(&rig.cluster);
    rig.cluster.lossy_device = 9;
    rig_turns(&rig, watch_turn_limit(rig.watch));
    assert_int_equal(rig_close(&rig), 2);
    char *alerts = scratch_read("output/run/alerts.jsonl");
    assert_string_equal(alerts, "");
    free(alerts);
    const char *const files[] = {"out", "output/run/" RUNDIR_VERDICT_FILE};
    for (size_t i = 0; i < MON_COUNT(files); i++) {
        char *text = scratch_read(files[i]);
        assert_holds(text, "UNDECIDED: under a window, loss");
        assert_holds(strstr(text, "UNDECIDED"), "10.1.1.2");
        assert_holds(text, "hidden by retries, ");
        assert_holds(text, " paths under a maintenance window");
        free(text);
    }
}

static void a_check_is_long_enough_to_see_delay(void **state)
{
    (void)state;
    struct rig rig;
    rig_open(&rig, make_config("", ""), (struct watch_options){.check = true});
    rig.cluster.slow_device = 9;
    rig_turns(&rig, watch_turn_limit(rig.watch));
    assert_int_equal(rig_close(&rig), 1);
}

static void a_pipe_gets_plain_lines(void **state)
{
    (void)state;
    struct rig rig;
    rig_open(&rig, make_config("", ""), (struct watch_options){0});
    assert_ptr_equal(watch_echo(rig.watch), rig.out);
    rig.cluster.lossy_device = 1;
    rig_turns(&rig, 8);
    rig.cluster.lossy_device = TOPO_NONE;
    rig_turns(&rig, 60);
    assert_int_equal(rig_close(&rig), 0);
    char *out = scratch_read("out");
    assert_int_equal(count_matches(out, "measured 32/32 devices"), 68);
    assert_int_equal(count_matches(out, "RAISED #1: loss"), 1);
    assert_int_equal(count_matches(out, "cleared #1"), 1);
    assert_holds(out, "onerror");
    assert_null(strpbrk(out, "\033\r\xff" CLUSTER_REORDERING));
    free(out);
}

static void a_terminal_gets_a_block_that_is_redrawn(void **state)
{
    (void)state;
    int screen = -1;
    int line = -1;
    assert_int_equal(openpty(&screen, &line, NULL, NULL, &(struct winsize){.ws_row = 6, .ws_col = 80}), 0);
    setenv("TERM", "xterm", 1);
    struct rig rig;
    rig_open(&rig, make_config("", ""), (struct watch_options){.out = fdopen(line, "w")});
    assert_null(watch_echo(rig.watch));
    rig.cluster.lossy_device = 1;
    rig.cluster.slow_device = 29;
    rig.cluster.silent_host = 4;
    rig_turns(&rig, 8);
    rig_close(&rig);
    static char shown[1 << 16];
    size_t size = 0;
    for (ssize_t got; (got = read(screen, shown + size, sizeof(shown) - size - 1)) > 0;)
        size += (size_t)got;
    close(screen);
    assert_int_equal(count_matches(shown, "A\033[J"), 7);
    assert_holds(shown, "turn 7 (8/1000): measured 28/32 devices");
    assert_holds(shown, "and 2 more");
    assert_holds(shown, "onerror");
    assert_null(strstr(shown, "\033[2J"));
    assert_null(strpbrk(shown, CLUSTER_REORDERING));
}

static void note_port(void *port, enum mon_log_level level, const char *line)
{
    (void)level;
    if (strstr(line, "metrics at http://127.0.0.1:") != NULL)
        *(uint16_t *)port = (uint16_t)strtoul(strrchr(line, ':') + 1, NULL, 10);
}

static int dial(uint16_t port)
{
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof(address)), 0);
    return fd;
}

static const char *fetch(uint16_t port, const char *request, int padding)
{
    static char reply[1 << 17];
    int fd = dial(port);
    char *text = mon_format("%s HTTP/1.0\r\nX: %0*d\r\n\r\n", request, padding, 0);
    assert_true(send(fd, text, strlen(text), MSG_NOSIGNAL) > 0);
    free(text);
    size_t size = 0;
    for (ssize_t got; (got = read(fd, reply + size, sizeof(reply) - size - 1)) > 0;)
        size += (size_t)got;
    reply[size] = '\0';
    close(fd);
    return reply;
}

static void metrics_are_served_and_names_stay_text(void **state)
{
    (void)state;
    struct rig rig;
    uint16_t port = 0;
    mon_log_redirect(note_port, &port);
    rig_open(&rig, make_config("", ""), (struct watch_options){.metrics_listen = "127.0.0.1:0"});
    mon_log_redirect(NULL, NULL);
    assert_holds(fetch(port, "GET /metrics", 1), "\nhcomm_monitor_turns_total 0\n");
    rig.cluster.lossy_device = 1;
    rig.cluster.silent_host = 5;
    rig_turns(&rig, 8);
    const char *page = fetch(port, "GET /metrics", 1);
    assert_holds(page, "\nhcomm_monitor_devices_measured 28\n");
    assert_holds(page, "\nhcomm_monitor_verdict{verdict=\"bad\"} 1\n");
    assert_holds(page, "\nhcomm_monitor_incidents_open{kind=\"loss\",layer=\"l1\"} 1\n");
    assert_holds(page, "\nhcomm_monitor_incidents_raised_total{kind=\"loss\",layer=\"l1\"} 1\n");
    assert_holds(page, "place=\"10.1.0.2 -> 10.250.0.1\",host=\"node-0000\","
                       "switch=\"</script><img src=x onerror=document.title=1>\\\"\\\\?[2J?");
    assert_null(strpbrk(page, CLUSTER_REORDERING));
    assert_int_equal(count_matches(page, "\nhcomm_monitor_link_latency_seconds{"), 28);
    assert_holds(fetch(port, "GET /", 1), " 404 ");
    assert_holds(fetch(port, "DELETE /metrics", 1), " 501 ");
    assert_holds(fetch(port, "GET /metrics", WATCH_HTTP_MAX_HEADER_BYTES - 64), "hcomm_monitor");
    assert_holds(fetch(port, "GET /metrics", WATCH_HTTP_MAX_HEADER_BYTES), " 400 ");
    assert_holds(fetch(port, "GET /metrics HTTP/1.0\r\nContent-Length: 1\r\n\r\n", 1), " 413 ");
    assert_holds(fetch(port, "GET /metrics HTTP/1.0\r\nContent-Length: 32769\r\nY:", 1), " 413 ");

    struct mon_error err;
    char *taken = mon_format("127.0.0.1:%u", port);
    assert_null(watch_create(rig.config, &(struct watch_options){.metrics_listen = taken}, &err));
    assert_holds(err.text, "choose a free port");
    assert_null(watch_create(rig.config, &(struct watch_options){.metrics_listen = "9810"}, &err));
    assert_holds(err.text, "expected HOST:PORT");
    free(taken);
    rig_close(&rig);
}

static struct watch_http *start_server(uint32_t timeout_s, uint16_t *port)
{
    struct mon_error err;
    mon_log_redirect(note_port, port);
    struct watch_http *http = watch_http_start("127.0.0.1:0", timeout_s, mon_strdup("the page"), &err);
    mon_log_redirect(NULL, NULL);
    assert_non_null(http);
    return http;
}

static bool is_closed(int fd, int wait_ms)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, wait_ms) == 1;
}

static void idle_clients_give_way_and_time_out(void **state)
{
    (void)state;
    uint16_t port = 0;
    int idle[WATCH_HTTP_MAX_CONNECTIONS + 8];
    struct watch_http *http = start_server(3600, &port);
    idle[0] = dial(port);
    for (size_t i = 0; i < MON_COUNT(idle); i++)
        assert_holds(fetch(port, "GET /metrics", 1), "the page");
    /* However a connection ends, its place is free again. */
    for (size_t i = 0; i < MON_COUNT(idle); i++) {
        int fd = dial(port);
        assert_true(i % 2 == 0 || write(fd, "GET /met", 8) == 8);
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){i % 4 < 2, 0}, sizeof(struct linger));
        close(fd);
        assert_holds(fetch(port, "GET /metrics", i % 3 ? 1 : WATCH_HTTP_MAX_HEADER_BYTES), "HTTP/1.");
    }
    assert_false(is_closed(idle[0], 0));
    for (size_t i = 1; i < MON_COUNT(idle); i++)
        idle[i] = dial(port);
    assert_holds(fetch(port, "GET /metrics", 1), "the page");
    for (size_t i = 0; i < MON_COUNT(idle); i++) {
        bool displaced = i <= 8;
        assert_int_equal(is_closed(idle[i], displaced ? 20000 : 0), displaced);
        close(idle[i]);
    }
    watch_http_stop(http);

    http = start_server(1, &port);
    int silent = dial(port);
    assert_true(is_closed(silent, 20000));
    close(silent);
    watch_http_stop(http);
}

static size_t count_series(const char *dir, uint32_t leaves, uint32_t max_incidents, const char *wanted)
{
    struct cluster cluster;
    struct watch_metrics metrics = {.max_links = 16, .max_incidents = max_incidents};
    char *page = NULL;
    cluster_open(&cluster, dir, leaves, 8);
    cluster.lossy_device = 1;
    cluster.silent_host = 5;
    for (int turn = 0; turn < 8; turn++) {
        free(page);
        page = watch_metrics_turn(&metrics, cluster.topo, cluster.run, cluster_turn(&cluster));
    }
    assert_holds(page, wanted);
    assert_holds(page, "incident_start_time_seconds{kind=\"loss\"");
    size_t count = count_matches(page, "\nhcomm_");
    free(page);
    cluster_close(&cluster);
    return count;
}

static void series_do_not_grow_with_the_cluster(void **state)
{
    (void)state;
    size_t few = count_series("small", 4, 9, "link_pass_ratio{host=\"node-0000\",device=\"1\"");
    assert_int_equal(count_series("large", 40, 9, "incidents_unlisted 0\n"), few);
    assert_int_equal(count_series("capped", 4, 1, "incidents_unlisted 1\n"), few - 1);
}

static void counters_have_series_only_while_they_are_read(void **state)
{
    static const struct {
        int reading; /* 1 valid, -1 failed, 0 none */
        uint32_t turns;
        size_t series;
    } steps[] = {{0, 1, 0}, {-1, 1, 0}, {1, 1, 4}, {0, 2, 4}, {-1, 1, 0}, {0, 1, 0}, {1, 1, 4}, {0, 7, 0}};
    (void)state;
    struct cluster cluster;
    struct watch_metrics metrics = {.max_links = 99};
    cluster_open(&cluster, "run", 1, 4);
    for (size_t i = 0; i < MON_COUNT(steps); i++) {
        if (steps[i].reading != 0)
            rundir_add_counters(
                cluster.run,
                &(struct counter_reading){2, steps[i].reading > 0, 1767322800.0 + (double)cluster.turn, {0}});
        for (uint32_t k = 1; k < steps[i].turns; k++)
            cluster_turn(&cluster);
        char *page = watch_metrics_turn(&metrics, cluster.topo, cluster.run, cluster_turn(&cluster));
        assert_int_equal(count_matches(page, "\nhcomm_monitor_link_congestion_packets_total{"),
                         steps[i].series);
        assert_int_equal(count_matches(page, "\nhcomm_monitor_congestion_packets_total{"), steps[i].series);
        assert_holds(page, steps[i].series != 0 ? "\nhcomm_monitor_devices_counted 1"
                                                : "\nhcomm_monitor_devices_counted 0");
        free(page);
    }
    cluster_close(&cluster);
}

static void a_run_rotates_as_configured(void **state)
{
    (void)state;
    struct rig rig;
    struct mon_error err;
    uint64_t turns = 0;
    rig_open(&rig, make_config("", ",\"retention\":{\"rotate\":\"200 KiB\"}"), (struct watch_options){0});
    rig_turns(&rig, 20);
    assert_true(scratch_has("output/run/rotated"));
    struct run_table samples;
    assert_true(run_table_open(&samples, RUN_SAMPLES, "output/run", rig.cluster.topo, &err));
    for (struct turn turn; run_next_turn(&samples, &turn, &err) == READ_ROW; turns++)
        assert_int_equal(turn.turn, turns);
    run_table_close(&samples);
    assert_int_equal(turns, 20);
    rig_close(&rig);
}

static void expect_bound(bool in_probe, const char *group, const char *key, uint32_t most)
{
    for (uint32_t value = most; value <= most + 1; value++) {
        struct mon_error err = {""};
        char *keys = mon_format(",\"%s\":{\"%s\":%u}", group, key, value);
        struct config *config = make_config(in_probe ? keys : "", in_probe ? "" : keys);
        struct watch *watch = watch_create(config, &(struct watch_options){0}, &err);
        assert_int_equal(watch != NULL, value == most);
        if (watch == NULL)
            assert_holds(err.text, key);
        char bound[16];
        snprintf(bound, sizeof(bound), " %u", most);
        assert_true(watch != NULL || strstr(err.text, bound) != NULL);
        watch_finish(watch);
        config_free(config);
        free(keys);
    }
}

static void settings_have_their_bounds(void **state)
{
    (void)state;
    expect_bound(false, "prometheus", "max_links", 65536);
    expect_bound(false, "prometheus", "max_incidents", 10000);
    expect_bound(true, "check", "turns", 100000);

    for (uint32_t limit_bytes = 65535; limit_bytes <= 65536; limit_bytes++) {
        struct mon_error err = {""};
        char *keys = mon_format(",\"retention\":{\"limit\":%u}", limit_bytes);
        struct config *config = make_config("", keys);
        struct watch *watch = watch_create(config, &(struct watch_options){0}, &err);
        assert_int_equal(watch != NULL, limit_bytes == 65536);
        assert_true(watch != NULL || strstr(err.text, "64 KiB; give it a unit") != NULL);
        watch_finish(watch);
        config_free(config);
        free(keys);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_check_gives_each_verdict),
        SCRATCH_TEST(a_check_is_not_good_when_a_repeated_key_may_have_dropped_a_host),
        SCRATCH_TEST(a_broken_link_under_a_window_raises_nothing_and_is_not_good),
        SCRATCH_TEST(a_check_is_long_enough_to_see_delay),
        SCRATCH_TEST(a_pipe_gets_plain_lines),
        SCRATCH_TEST(a_terminal_gets_a_block_that_is_redrawn),
        SCRATCH_TEST(metrics_are_served_and_names_stay_text),
        SCRATCH_TEST(series_do_not_grow_with_the_cluster),
        SCRATCH_TEST(counters_have_series_only_while_they_are_read),
        SCRATCH_TEST(a_run_rotates_as_configured),
        cmocka_unit_test(idle_clients_give_way_and_time_out),
        cmocka_unit_test(settings_have_their_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
