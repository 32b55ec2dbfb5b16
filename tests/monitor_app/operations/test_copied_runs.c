/* SPDX-License-Identifier: Apache-2.0 */
/* Runs as a copy or a crash leaves them: what is missing is named and blank, and the rest keeps its turn. */
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "cluster.h"
#include "commands.h"
#include "report_data.h"
#include "retention.h"
#include "retention_layout.h"
#include "scratch.h"

enum {
    PART_TURNS = 3,
    PARTS = 3,
    LIVE_TURN = PARTS * PART_TURNS,
    TURNS = LIVE_TURN + 2,
    COUNTED = 3, /* the only device whose counters are read */
};

static char logged[8192];

static void keep_line(void *arg, enum mon_log_level level, const char *line)
{
    (void)arg;
    if (level <= MON_LOG_WARNING)
        snprintf(logged + strlen(logged), sizeof(logged) - strlen(logged), "%s\n", line);
}

/* Of a part, or live if `part` is PARTS. It lasts for four calls. */
static const char *piece(const char *dir, uint32_t part, const char *name)
{
    static char paths[4][128];
    static size_t calls;
    char *path = paths[calls++ % 4];
    if (part == PARTS)
        snprintf(path, sizeof(paths[0]), "%s/%s", dir, name);
    else
        snprintf(path, sizeof(paths[0]), "%s/rotated/%010u-%010u/%s", dir, part * PART_TURNS,
                 (part + 1) * PART_TURNS - 1, name);
    return path;
}

static void mark(const char *dir, uint32_t turn)
{
    struct mon_error err;
    assert_true(retention_write_mark(dir, turn, false, &err));
}

static void move_files(const char *dir, uint32_t part, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++) {
        const char *name = retention_files[i].name;
        scratch_write(piece(dir, part, name), "");
        assert_int_equal(rename(piece(dir, PARTS, name), piece(dir, part, name)), 0);
    }
}

/* A run of LIVE_TURN turns ends just before its last rotation. */
static void record(const char *dir, uint32_t turns)
{
    struct cluster cluster;
    struct mon_error err;
    cluster_open(&cluster, dir, 2, 4);
    mark(dir, 0);
    for (uint32_t turn = 0; turn < turns; turn++) {
        if (turn % PART_TURNS == 0 && turn > 0) {
            move_files(dir, turn / PART_TURNS - 1, 0, RETENTION_FILE_COUNT);
            mark(dir, turn);
            assert_true(rundir_reopen(cluster.run, &err));
        }
        rundir_add_counters(cluster.run,
                            &(struct counter_reading){COUNTED, turn != 7, 1767322800.0 + turn, {turn / 2}});
        cluster_turn(&cluster);
    }
    cluster_close(&cluster);
}

static struct report_data *load(const char *dir)
{
    struct mon_error err = {""};
    logged[0] = '\0';
    struct report_data *data = report_data_load(dir, REPORT_DEFAULT_TURNS, &err);
    assert_string_equal(err.text, "");
    assert_non_null(data);
    return data;
}

static void replay(const char *dir, const char *out)
{
    logged[0] = '\0';
    assert_int_equal(replay_command(4, (char *[]){"replay", (char *)dir, "--out", (char *)out, NULL}), 0);
}

static void assert_blank_only(const struct report_series *got, const struct report_series *whole,
                              uint32_t first, uint32_t end)
{
    for (uint32_t turn = 0; turn < TURNS; turn++) {
        for (uint32_t i = 0; i < whole->count; i++) {
            double value = report_series_get(got, turn, i);
            double expected = turn >= first && turn < end ? NAN : report_series_get(whole, turn, i);
            if (isnan(expected) ? !isnan(value) : value != expected)
                fail_msg("turn %u, index %u: %g, not %g", turn, i, value, expected);
        }
    }
}

static const struct report_series *series_of(const struct report_data *data, size_t file)
{
    const struct report_series *all[] = {&data->link_latency_us, &data->link_pass, &data->path_latency_us,
                                         &data->path_pass, &data->counters[COUNTER_TX_PFC]};
    return all[file];
}

static void any_missing_piece_is_named_and_blank(void **state)
{
    static const char *const names[] = {
        "link_lat.txt",   "link_pass_rate.txt", "l2_status/l2_path_lat.txt", "l2_status/l2_path_passrate.txt",
        "congestion.tsv", "coverage.tsv"};
    (void)state;
    record("run", TURNS);
    struct report_data *whole = load("run");
    assert_string_equal(logged, "");
    for (uint32_t i = 0; i < MON_COUNT(names) * (PARTS + 1); i++) {
        uint32_t file = i / (PARTS + 1);
        uint32_t part = i % (PARTS + 1);
        assert_int_equal(rename(piece("run", part, names[file]), "aside"), 0);
        struct report_data *data = load("run");
        char *warning = mon_format("%s is missing for turns %u %s", names[file], part * PART_TURNS,
                                   part == PARTS ? "and later" : "to ");
        assert_holds(logged, warning);
        assert_int_equal(data->notes.count, 1);
        assert_true(data->span.first == 0 && data->span.count == TURNS);
        /* Without coverage.tsv, only counters that rose are known. */
        for (uint32_t k = 0; k < (file == 5 ? 4 : 5); k++)
            assert_blank_only(series_of(data, k), series_of(whole, k), part * PART_TURNS,
                              (part + (k == file)) * PART_TURNS);
        assert_int_equal(rename("aside", piece("run", part, names[file])), 0);
        report_data_free(data);
        free(warning);
    }
    report_data_free(whole);
}

static void a_missing_part_is_blank_in_a_report_and_a_replay(void **state)
{
    (void)state;
    record("run", TURNS);
    struct report_data *whole = load("run");
    for (uint32_t i = 0; i < 2 * PARTS; i++) {
        uint32_t part = i / 2;
        const char *name = i % 2 == 0 ? "samples.tsv" : "";
        assert_int_equal(rename(piece("run", part, name), "aside"), 0);
        replay("run", "again");
        assert_holds(logged, i == 1 ? "turns before 3 are gone" : "samples.tsv is missing for turns");
        char *rows = scratch_read("again/link_lat.txt");
        assert_int_equal(count_matches(rows, "\n"), 1 + TURNS - (i == 1 ? PART_TURNS : 0));
        free(rows);
        replay("again", "twice");
        const char *const dirs[] = {"again", "twice", "run"};
        for (size_t k = 0; k < 2 + i % 2; k++) {
            struct report_data *data = load(dirs[k]);
            assert_int_equal(logged[0] != '\0', k == 2);
            assert_blank_only(&data->link_latency_us, &whole->link_latency_us, part * PART_TURNS,
                              (part + 1) * PART_TURNS);
            assert_true(
                isnan(report_series_get(&data->coverage, part * PART_TURNS, REPORT_DEVICES_MEASURED)));
            report_data_free(data);
        }
        assert_int_equal(rename("aside", piece("run", part, name)), 0);
    }
    report_data_free(whole);
}

static void live_files_from_before_a_rotation_are_not_drawn_after_it(void **state)
{
    static const char *const stale[] = {"coverage.tsv", "link_lat.txt", "paths.tsv", "samples.tsv"};
    (void)state;
    record("run", TURNS);
    struct report_data *whole = load("run");
    for (size_t i = 0; i < MON_COUNT(stale); i++) {
        char *text = scratch_read(piece("run", PARTS - 1, stale[i]));
        scratch_write(piece("run", PARTS, stale[i]), text);
        free(text);
    }
    struct report_data *data = load("run");
    assert_holds(logged, "copied during a rotation");
    assert_blank_only(&data->link_latency_us, &whole->link_latency_us, LIVE_TURN, TURNS);
    replay("run", "again");
    assert_holds(logged, "samples.tsv is from before the last rotation");
    char *rows = scratch_read("again/coverage.tsv");
    assert_int_equal(count_matches(rows, "\n"), 1 + LIVE_TURN);
    free(rows);
    report_data_free(data);
    report_data_free(whole);
}

static void a_copy_without_its_two_main_live_files_is_not_a_shorter_run(void **state)
{
    (void)state;
    record("run", TURNS);
    struct report_data *whole = load("run");
    assert_true(unlink("run/samples.tsv") == 0 && unlink("run/coverage.tsv") == 0);
    replay("run", "again");
    assert_holds(logged, "samples.tsv is missing for turns 9 and later");
    struct report_data *data = load("run");
    assert_holds(logged, "coverage.tsv is missing for turns 9 and later");
    assert_int_equal(data->span.count, TURNS);
    assert_blank_only(&data->link_latency_us, &whole->link_latency_us, 0, 0);
    report_data_free(data);
    report_data_free(whole);
}

/* One copy ends just before a rotation and the other just after it, and they exchange a link file. */
static void a_link_file_from_across_a_rotation_is_not_drawn(void **state)
{
    static const char *const dirs[] = {"before", "after"};
    static const uint32_t live_turns[] = {LIVE_TURN - PART_TURNS, LIVE_TURN};
    (void)state;
    record("before", LIVE_TURN);
    record("after", LIVE_TURN + 1);
    struct report_data *wholes[] = {load("before"), load("after")};
    char *texts[] = {scratch_read("before/link_lat.txt"), scratch_read("after/link_lat.txt")};
    for (size_t i = 0; i < MON_COUNT(dirs); i++) {
        scratch_write(piece(dirs[i], PARTS, "link_lat.txt"), texts[1 - i]);
        struct report_data *data = load(dirs[i]);
        assert_holds(logged, "copied during a rotation");
        assert_blank_only(&data->link_latency_us, &wholes[i]->link_latency_us, live_turns[i], TURNS);
        report_data_free(data);
        report_data_free(wholes[i]);
        free(texts[1 - i]);
    }
}

static void a_part_that_is_cut_short_is_refused(void **state)
{
    (void)state;
    struct mon_error err;
    struct stat status;
    record("run", TURNS);
    assert_int_equal(stat(piece("run", 1, "link_lat.txt"), &status), 0);
    assert_int_equal(truncate(piece("run", 1, "link_lat.txt"), status.st_size - 13), 0);
    assert_null(report_data_load("run", TURNS, &err));
    assert_holds(err.text, "cut short");
}

static void a_run_that_stopped_inside_a_rotation_is_whole_and_the_newest(void **state)
{
    (void)state;
    record("output/older", 2);
    record("output/newest", LIVE_TURN);
    struct report_data *whole = load("output/newest");
    for (size_t i = 0; i <= RETENTION_FILE_COUNT; i++) {
        if (i < RETENTION_FILE_COUNT)
            move_files("output/newest", PARTS - 1, i, i + 1);
        else
            mark("output/newest", LIVE_TURN);
        struct report_data *data = load("output/newest");
        assert_string_equal(logged, "");
        for (size_t k = 0; k < 5; k++)
            assert_blank_only(series_of(data, k), series_of(whole, k), 0, 0);
        report_data_free(data);
    }
    report_data_free(whole);
    /* As after a copy that reached the older run last. */
    const struct timespec later[2] = {{time(NULL) + 60, 0}, {time(NULL) + 60, 0}};
    assert_int_equal(utimensat(AT_FDCWD, "output/older/link_lat.txt", later, 0), 0);
    assert_int_equal(report_command(1, (char *[]){"report", NULL}), 0);
    assert_true(scratch_has("output/newest/report.html"));
}

static void a_counter_is_zero_only_where_it_was_read(void **state)
{
    (void)state;
    record("run", TURNS);
    replay("run", "again");
    struct report_data *data = load("run");
    struct report_data *again = load("again");
    assert_true(report_series_get(&data->counters[COUNTER_TX_PFC], 4, COUNTED) == 1);
    assert_true(report_series_get(&data->counters[COUNTER_TX_PFC], 5, COUNTED) == 0);
    assert_true(isnan(report_series_get(&data->counters[COUNTER_TX_PFC], 7, COUNTED)));
    assert_true(isnan(report_series_get(&data->counters[COUNTER_TX_PFC], 5, COUNTED + 1)));
    assert_true(report_series_get(&again->counters[COUNTER_TX_PFC], 4, COUNTED) == 1);
    assert_true(isnan(report_series_get(&again->counters[COUNTER_TX_PFC], 7, COUNTED)));
    report_data_free(again);
    report_data_free(data);
}

static void windows_are_not_placed_among_rounded_times(void **state)
{
    (void)state;
    record("run", 1);
    scratch_write("run/samples.tsv",
                  "turn,time,from_ip,to_ip,src_sport,sent,received,p50_us,p90_us,p99_us,mean_us\n"
                  "0,1.77E+09,10.1.0.1,10.1.0.2,1,1,1,1,1,1,1\n");
    replay("run", "again");
    scratch_write("run/run.json", "{\"maintenance\":[{\"start\":1767322800,\"end\":1767322900}]}");
    assert_int_equal(replay_command(4, (char *[]){"replay", "run", "--out", "again", NULL}), 2);
    assert_holds(logged, "among rounded times");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(any_missing_piece_is_named_and_blank),
        SCRATCH_TEST(a_missing_part_is_blank_in_a_report_and_a_replay),
        SCRATCH_TEST(live_files_from_before_a_rotation_are_not_drawn_after_it),
        SCRATCH_TEST(a_copy_without_its_two_main_live_files_is_not_a_shorter_run),
        SCRATCH_TEST(a_link_file_from_across_a_rotation_is_not_drawn),
        SCRATCH_TEST(a_part_that_is_cut_short_is_refused),
        SCRATCH_TEST(a_run_that_stopped_inside_a_rotation_is_whole_and_the_newest),
        SCRATCH_TEST(windows_are_not_placed_among_rounded_times),
        SCRATCH_TEST(a_counter_is_zero_only_where_it_was_read),
    };
    mon_log_redirect(keep_line, NULL);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
