#include <cairo.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "child.h"
#include "cluster.h"
#include "commands.h"
#include "report.h"
#include "report_output.h"
#include "retention.h"
#include "scratch.h"

#define UPSTREAM_OUTPUT HCOMM_SOURCE_DIR "/tests/formats/upstream_output"
#define UPSTREAM_RUN UPSTREAM_OUTPUT "/run"
#define FAULT_RED 0xd7191cU

static int report(const char *first, const char *second, const char *third)
{
    char *argv[] = {"report", (char *)first, (char *)second, (char *)third, NULL};
    return report_command(1 + (first != NULL) + (second != NULL) + (third != NULL), argv);
}

static size_t count_pixels(const char *path, uint32_t rgb)
{
    cairo_surface_t *picture = cairo_image_surface_create_from_png(path);
    assert_int_equal(cairo_surface_status(picture), CAIRO_STATUS_SUCCESS);
    const uint32_t *pixels = (const uint32_t *)cairo_image_surface_get_data(picture);
    size_t count = 0;
    for (int i = 0; i < cairo_image_surface_get_width(picture) * cairo_image_surface_get_height(picture); i++)
        count += (pixels[i] & 0xffffff) == rgb;
    cairo_surface_destroy(picture);
    return count;
}

static void make_rotated_run(const char *dir, uint64_t turns, uint64_t limit_bytes)
{
    struct cluster cluster;
    struct mon_error err;
    cluster_open(&cluster, dir, 4, 8);
    struct retention *retention = retention_start(
        dir, &(struct retention_options){.limit_bytes = limit_bytes, .rotate_bytes = 300000}, &err);
    while (cluster.turn < turns) {
        if (cluster.turn == turns - 12) {
            cluster.lossy_device = 1;
            cluster.slow_device = 29;
            cluster.lossy_uplink = 1;
        }
        cluster.silent_host = cluster.turn == turns - 1 ? 5 : TOPO_NONE;
        bool rotated = false;
        assert_true(retention_after_turn(retention, cluster_turn(&cluster)->turn, &rotated, &err));
        assert_true(!rotated || rundir_reopen(cluster.run, &err));
    }
    cluster_close(&cluster);
    retention_finish(retention);
}

static void values_keep_their_turns_through_rotation_and_retention(void **state)
{
    (void)state;
    struct mon_error err;
    make_rotated_run("output/run", 120, 600000);
    struct report_data *data = report_data_load("output/run", REPORT_MAX_TURNS, &err);
    assert_non_null(data);
    assert_in_range(data->span.first, 1, 100);
    assert_int_equal(data->span.first + data->span.count, 120);
    report_data_free(data);

    data = report_data_load("output/run", 20, &err);
    assert_non_null(data);
    assert_int_equal(data->span.first, 100);
    assert_float_equal(report_series_get(&data->link_latency_us, 107, 29), 6, 1);
    assert_float_equal(report_series_get(&data->link_latency_us, 108, 29), 36, 1);
    assert_float_equal(report_series_get(&data->link_pass, 107, 1), 1, 0.001);
    assert_float_equal(report_series_get(&data->link_pass, 108, 1), 0.8, 0.08);
    assert_true(report_series_get(&data->counters[COUNTER_RX_PFC], 110, 29) == 700);
    assert_true(report_series_get(&data->missing, 119, 20) == 1 &&
                isnan(report_series_get(&data->missing, 118, 20)));

    struct report_layout layout;
    report_layout_build(&layout, data->topo, data->paths, &data->incidents);
    for (uint32_t i = 0; i < data->topo->device_count; i++)
        assert_int_equal(layout.devices[i].mark, i == 1 || i == 29 ? REPORT_FAULTY : REPORT_HEALTHY);
    bool uplink_marked = false;
    for (uint32_t i = 0; i < layout.line_count; i++)
        uplink_marked |=
            layout.lines[i].mark == REPORT_FAULTY && strcmp(layout.lines[i].to, "10.200.0.1") == 0;
    assert_true(uplink_marked && layout.has_upper_switches);
    report_layout_free(&layout);
    struct path_set *untraced = path_set_create();
    report_layout_build(&layout, data->topo, untraced, &data->incidents);
    assert_false(layout.has_upper_switches);
    path_set_destroy(untraced);
    report_layout_free(&layout);
    report_data_free(data);
}

/* As when a run starts with too few devices to solve a link, and adopts more. */
static void links_that_are_first_solved_late_keep_their_turns(void **state)
{
    (void)state;
    for (uint64_t rotate_bytes = 0; rotate_bytes <= 1000; rotate_bytes += 1000) {
        struct cluster cluster;
        struct mon_error err;
        const char *dir = rotate_bytes == 0 ? "whole" : "rotated";
        cluster_open(&cluster, dir, 1, 4);
        struct retention *retention = retention_start(
            dir, &(struct retention_options){.limit_bytes = 0, .rotate_bytes = rotate_bytes}, &err);
        for (uint32_t turn = 0; turn < 20; turn++) {
            struct sample ring[3];
            for (uint32_t i = 0; i < 3; i++)
                ring[i] = (struct sample){{i, (i + 1) % 3, 1}, {9, 9, 1, 1, 2 * turn, 1}, NULL};
            bool rotated = false;
            assert_non_null(record_turn(cluster.run, cluster.analysis,
                                        &(struct turn){turn, turn, ring, turn < 15 ? 1 : 3, NULL, 0}, &err));
            assert_true(retention_after_turn(retention, turn, &rotated, &err));
            assert_true(!rotated || rundir_reopen(cluster.run, &err));
        }
        cluster_close(&cluster);
        retention_finish(retention);
        struct report_data *data = report_data_load(dir, 100, &err);
        assert_non_null(data);
        for (uint32_t turn = 0; turn < 20; turn++) {
            double value = report_series_get(&data->link_latency_us, turn, 0);
            assert_true(turn < 15 ? isnan(value) : value == turn);
        }
        report_data_free(data);
    }
}

static void the_newest_run_gets_a_page_and_every_picture(void **state)
{
    (void)state;
    assert_int_equal(report(NULL, NULL, NULL), 2);
    scratch_write("output/earlier/link_lat.txt", "");
    make_rotated_run("output/run", 20, 0);
    assert_int_equal(report(NULL, NULL, NULL), 0);
    static const char *const pictures[] = {"status_plot/l1_latency", "status_plot/l1_passrate",
                                           "status_plot/l2_passrate", "status_plot/l2_latency_top10",
                                           "topo_plot/topo"};
    for (size_t i = 0; i < MON_COUNT(pictures); i++) {
        char *path = mon_format("output/run/%s.png", pictures[i]);
        assert_true(count_pixels(path, FAULT_RED) > 800);
        free(path);
    }
    char *page = scratch_read("output/run/report.html");
    assert_holds(page, "\\u003c/script>\\u003cimg src=x");
    assert_int_equal(count_matches(page, "</script"), 2);
    assert_null(strstr(page, "<img"));
    assert_true(strstr(page, "\\u20") == NULL && strstr(page, "\\u061") == NULL);
    assert_holds(page, "\"notes\":[]");
    free(page);
}

static void lost_alerts_are_not_taken_for_health(void **state)
{
    (void)state;
    struct mon_error err;
    make_rotated_run("run", 20, 0);
    char *alerts = scratch_read("run/alerts.jsonl");
    const char *const rests[] = {alerts, strchr(alerts, '\n') + 1, "", NULL};
    for (size_t i = 0; i < MON_COUNT(rests); i++) {
        assert_int_equal(unlink("run/alerts.jsonl"), 0);
        if (rests[i] != NULL)
            scratch_write("run/alerts.jsonl", rests[i]);
        struct report_data *data = report_data_load("run", 20, &err);
        assert_non_null(data);
        assert_int_equal(data->alerts_are_short, i > 0);
        report_data_free(data);
    }
    free(alerts);
}

static void an_upstream_run_is_read(void **state)
{
    (void)state;
    struct mon_error err;
    struct report_data *data = report_data_load(UPSTREAM_RUN, REPORT_DEFAULT_TURNS, &err);
    assert_non_null(data);
    uint32_t slow = topo_find_device(data->topo, "10.0.0.2");
    assert_int_equal(data->span.count, 4);
    assert_true(isnan(report_series_get(&data->link_latency_us, 0, slow)));
    assert_true(report_series_get(&data->link_latency_us, 3, slow) == 48.5);
    assert_true(report_series_get(&data->link_pass, 3, slow) == 0.75);
    assert_true(report_series_get(&data->counters[COUNTER_RX_PFC], 2, slow) == 40);
    assert_int_equal(data->incidents.count, 1);
    assert_int_equal(data->incidents.items[0].suspects[0].device, slow);
    assert_int_equal(data->incidents.items[0].evidence.paths, 2);
    report_data_free(data);

    assert_int_equal(report(UPSTREAM_RUN, "--out", "report"), 0);
    char *table = scratch_read("report/status_plot/l2_latency_top10.txt");
    assert_string_equal(table,
                        "rank\tavg_l2_path_lat\tpair\tpath\n"
                        "1\t8.000000\tdev0_2->dev0\tsport=49152;10.0.1.254->*->10.8.0.2->10.0.0.1\n"
                        "2\t3.500000\tdev0->dev0_2\tsport=49152;10.0.0.254->10.8.0.1->10.8.0.3->10.0.1.1\n");
    free(table);
    assert_int_equal(symlink(UPSTREAM_OUTPUT "/probe_topo_lldp.json", "probe_topo_lldp.json"), 0);
    assert_true(report_plot_topology(".", "allpath.json", "l2_fullmesh_path.json", &err));
    assert_true(count_pixels("topo_plot/topo.png", FAULT_RED) <
                count_pixels("report/topo_plot/topo.png", FAULT_RED));
}

static void paths_rotate_and_outlive_retention(void **state)
{
    (void)state;
    struct mon_error err;
    make_rotated_run("whole/run", 13, 0);
    make_rotated_run("output/run", 80, 600000);
    struct report_data *whole = report_data_load("whole/run", 20, &err);
    struct report_data *pruned = report_data_load("output/run", 20, &err);
    assert_true(whole != NULL && pruned != NULL);
    assert_true(path_set_count(whole->paths) > 0);
    assert_int_equal(path_set_count(pruned->paths), path_set_count(whole->paths));
    report_data_free(whole);
    report_data_free(pruned);

    char line[256];
    struct retention_stream stream;
    assert_true(retention_open("output/run", "paths.tsv", 0, &stream, &err));
    FILE *rows = stream.file;
    assert_true(fgets(line, sizeof(line), rows) != NULL && fgets(line, sizeof(line), rows) != NULL);
    assert_in_range(strtoul(line, NULL, 10), 1, 79);
    fclose(rows);
}

static void incidents_and_paths_have_their_limits(void **state)
{
    (void)state;
    struct mon_error err;
    struct report_layout layout;
    struct report_data *data = report_data_load(UPSTREAM_RUN, 10, &err);
    assert_non_null(data);
    struct incident_list own = data->incidents;
    data->incidents = (struct incident_list){mon_calloc(2001, sizeof(struct incident)), 2001, 0};
    for (uint32_t i = 0; i < data->incidents.count; i++)
        data->incidents.items[i] = own.items[0];
    report_layout_build(&layout, data->topo, data->paths, &data->incidents);
    assert_true(report_write_page(data, &layout, ".", &err));
    char *page = scratch_read(REPORT_PAGE_FILE);
    assert_int_equal(count_matches(page, "\"suspectCount\":"), 2000);
    assert_holds(page, "\"faulty\":2001");
    free(page);
    report_layout_free(&layout);
    free(data->incidents.items);
    data->incidents = own;

    /* As if as many other paths had come before. */
    index_map_free(&data->flow_indices);
    data->flow_indices = (struct index_map){0};
    data->flows.count = REPORT_MAX_PATHS;
    assert_false(
        report_read_paths(data, "l2_status/l2_path_lat.txt", "l2_path_lat", &data->path_latency_us, &err));
    assert_holds(err.text, "limit of 2097152");
    report_data_free(data);
}

static void expect_refusal(const char *links, const char *words)
{
    struct mon_error err;
    scratch_write("run/link_lat.txt", links);
    assert_null(report_data_load("run", 10, &err));
    assert_holds(err.text, words);
}

static void expect_misuse(const char *dir, const char *option, const char *words)
{
    scratch_write("misuse.txt", "");
    pid_t child = child_fork();
    if (child == 0) {
        child_redirect(NULL, "misuse.txt");
        _exit(report(dir, option, NULL));
    }
    assert_int_equal(child_wait(child), 2);
    char *said = scratch_read("misuse.txt");
    assert_holds(said, words);
    free(said);
}

static void odd_runs_are_drawn_or_refused_by_name(void **state)
{
    (void)state;
    assert_int_equal(symlink(UPSTREAM_OUTPUT "/probe_topo_lldp.json", "probe_topo_lldp.json"), 0);
    expect_refusal("[10.0.0.1-10.9.0.1],\n1.5,\nslow,\n", "link_lat.txt: line 3: expected a number");
    expect_refusal("[10.0.0.1-10.9.0.1],\n1.5, 2,\n", "more values than");
    expect_refusal("[10.7.7.7-10.9.0.1],\n", "none of its links");
    scratch_write("run/link_lat.txt", "");
    assert_int_equal(report("run", NULL, NULL), 0);
    scratch_write("run/link_lat.txt",
                  "\xef\xbb\xbf[10.0.0.1-10.9.0.1],\r\n inf,\r\n -3e38,\r\n 3e38,\r\n -nan,\r\n 12");
    assert_int_equal(report("run", NULL, NULL), 0);
    assert_int_equal(report("run", "--turns", "1000"), 0);
    expect_misuse("run", "--turns=1001", "1000");
    assert_int_equal(report("run", "--turns", "0"), 2);
    assert_int_equal(report("absent", NULL, NULL), 2);
}

/* Whatever order the turns come in, the window holds the last value put for each of its turns. */
static void a_series_agrees_with_a_plain_table(void **state)
{
    (void)state;
    enum {
        TURNS = 40,
        INDICES = 9,
        WINDOW = 7
    };
    uint64_t seed = 3;
    for (int round = 0; round < 50; round++) {
        float table[TURNS][INDICES] = {{0}};
        struct report_series series;
        report_series_init(&series, WINDOW);
        for (int i = 1; i < 200; i++) {
            uint64_t turn = test_random(&seed) % TURNS;
            uint32_t index = (uint32_t)(test_random(&seed) % INDICES);
            report_series_put(&series, turn, index, table[turn][index] = (float)i);
        }
        struct report_span span = report_series_span(&(const struct report_series *){&series}, 1);
        assert_int_equal(span.count, WINDOW);
        for (uint64_t turn = span.first; turn < span.first + WINDOW; turn++) {
            for (uint32_t index = 0; index < INDICES; index++) {
                double value = report_series_get(&series, turn, index);
                assert_true(table[turn][index] == 0 ? isnan(value) : value == table[turn][index]);
            }
        }
        report_series_free(&series);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(values_keep_their_turns_through_rotation_and_retention),
        SCRATCH_TEST(links_that_are_first_solved_late_keep_their_turns),
        SCRATCH_TEST(the_newest_run_gets_a_page_and_every_picture),
        SCRATCH_TEST(lost_alerts_are_not_taken_for_health),
        SCRATCH_TEST(an_upstream_run_is_read),
        SCRATCH_TEST(paths_rotate_and_outlive_retention),
        SCRATCH_TEST(incidents_and_paths_have_their_limits),
        SCRATCH_TEST(odd_runs_are_drawn_or_refused_by_name),
        cmocka_unit_test(a_series_agrees_with_a_plain_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
