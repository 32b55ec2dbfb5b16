#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "retention.h"
#include "retention_layout.h"
#include "scratch.h"

enum {
    TURN_BYTES = 1000,
    AMPLE_BYTES = 1 << 30,
};

struct writer {
    const char *dir;
    char samples[64];
    struct retention *retention;
    uint64_t turn;
    uint64_t seed;
};

static void begin_with(struct writer *writer, const char *dir, struct retention_options options)
{
    struct mon_error err;
    *writer = (struct writer){.dir = dir};
    snprintf(writer->samples, sizeof(writer->samples), "%s/samples.tsv", dir);
    scratch_write(writer->samples, "turn\tnoise\n");
    writer->retention = retention_start(dir, &options, &err);
    assert_non_null(writer->retention);
}

static void begin(struct writer *writer, const char *dir, uint64_t limit_bytes, uint64_t rotate_bytes)
{
    begin_with(writer, dir,
               (struct retention_options){.limit_bytes = limit_bytes, .rotate_bytes = rotate_bytes});
}

static void add_turns(struct writer *writer, uint64_t count)
{
    for (; count > 0; count--, writer->turn++) {
        FILE *file = fopen(writer->samples, "a");
        assert_non_null(file);
        fprintf(file, "%" PRIu64 "\t", writer->turn);
        for (int i = 0; i < TURN_BYTES / 16; i++)
            fprintf(file, "%016" PRIx64, test_random(&writer->seed));
        fputc('\n', file);
        fclose(file);
        struct mon_error err;
        bool rotated = false;
        assert_true(retention_after_turn(writer->retention, writer->turn, &rotated, &err));
        if (rotated)
            scratch_write(writer->samples, "turn\tnoise\n");
    }
}

static struct retention_stream open_samples(const char *dir, uint64_t tail)
{
    struct retention_stream stream;
    struct mon_error err;
    assert_true(retention_open(dir, "samples.tsv", tail, &stream, &err));
    assert_non_null(stream.file);
    return stream;
}

/* Checks that the run reads as one header and consecutive turns up to `end`, and returns the first. */
static uint64_t first_turn_of(const char *dir, uint64_t tail, uint64_t end)
{
    struct retention_stream stream = open_samples(dir, tail);
    uint64_t first = stream.first_turn;
    FILE *file = stream.file;
    char line[2 * TURN_BYTES];
    assert_string_equal(fgets(line, sizeof(line), file), "turn\tnoise\n");
    uint64_t turn = first;
    for (; fgets(line, sizeof(line), file) != NULL; turn++) {
        assert_true(line[0] != 't');
        assert_int_equal(strtoull(line, NULL, 10), turn);
    }
    assert_false(ferror(file));
    assert_int_equal(turn, end);
    fclose(file);
    return first;
}

static uint64_t bytes_of(const char *dir)
{
    size_t count = 0;
    struct retention_part *parts = retention_list_parts(dir, &count);
    uint64_t bytes = retention_turn_file_bytes(dir);
    for (size_t i = 0; i < count; i++) {
        char *path = retention_part_path(dir, parts[i]);
        bytes += retention_turn_file_bytes(path);
        free(path);
    }
    free(parts);
    return bytes;
}

static void any_rotation_reads_back_whole(void **state)
{
    (void)state;
    uint64_t seed = 7;
    for (int round = 0; round < 8; round++) {
        char dir[32];
        struct writer writer;
        snprintf(dir, sizeof(dir), "output/%d", round);
        uint64_t turns = 1 + test_random(&seed) % 25;
        begin(&writer, dir, 0, 1 + test_random(&seed) % (8 * TURN_BYTES));
        add_turns(&writer, turns);
        assert_int_equal(first_turn_of(dir, 0, turns), 0);
        retention_finish(writer.retention);
        assert_int_equal(first_turn_of(dir, 0, turns), 0);
        uint64_t tail = 1 + test_random(&seed) % turns;
        assert_true(first_turn_of(dir, tail, turns) <= turns - tail);
    }
}

static void parts_are_compressed_and_damage_shows(void **state)
{
    (void)state;
    const char *part = "run/rotated/0000000000-0000000004/samples.tsv.gz";
    struct writer writer;
    begin(&writer, "run", 0, 4500);
    add_turns(&writer, 22);
    retention_finish(writer.retention);
    assert_true(scratch_has(part));
    assert_in_range(bytes_of("run"), 10 * TURN_BYTES, 16 * TURN_BYTES);
    assert_int_equal(first_turn_of("run", 5, 22), 15);

    assert_int_equal(truncate(part, 500), 0);
    FILE *file = open_samples("run", 0).file;
    while (fgetc(file) != EOF)
        continue;
    assert_true(ferror(file));
    fclose(file);
}

/* The program is linked with --wrap=gzopen, so that a turn can pass just before the live file is opened. */
static struct writer *interloper;
void *__real_gzopen(const char *path, const char *mode);
void *__wrap_gzopen(const char *path, const char *mode)
{
    struct writer *writer = interloper;
    interloper = NULL;
    if (writer != NULL)
        add_turns(writer, 1);
    return __real_gzopen(path, mode);
}

static void a_rotation_while_a_run_is_being_opened_leaves_no_gap(void **state)
{
    (void)state;
    struct writer writer;
    begin(&writer, "run", 0, 4500);
    add_turns(&writer, 9);
    interloper = &writer;
    assert_int_equal(first_turn_of("run", 0, 10), 0);
    assert_true(scratch_has("run/rotated/0000000005-0000000009"));
    retention_finish(writer.retention);
}

static void the_limit_drops_the_oldest_turns(void **state)
{
    (void)state;
    struct writer writer;
    begin(&writer, "output/run", 20 * TURN_BYTES, RETENTION_DEFAULT_ROTATE_BYTES);
    add_turns(&writer, 100);
    retention_finish(writer.retention);
    assert_in_range(bytes_of("output/run"), 10 * TURN_BYTES, 20 * TURN_BYTES);
    assert_in_range(first_turn_of("output/run", 0, 100), 60, 90);
}

static void only_our_finished_files_are_removed(void **state)
{
    (void)state;
    struct writer finished;
    struct writer live;
    struct writer current;
    begin(&finished, "output/finished", AMPLE_BYTES, 4500);
    add_turns(&finished, 12);
    retention_finish(finished.retention);
    begin(&finished, "elsewhere/linked", AMPLE_BYTES, 0);
    add_turns(&finished, 12);
    retention_finish(finished.retention);
    assert_int_equal(symlink("../elsewhere/linked", "output/linked"), 0);
    assert_int_equal(symlink("../../elsewhere/metrics", "output/finished/metrics"), 0);
    static const char *const kept[] = {"output/finished/alerts.jsonl",
                                       "output/finished/notes.txt",
                                       "output/finished/rotated/0000000000-0000000004/notes.txt",
                                       "output/upstream/link_lat.txt",
                                       "output/probe_topo_lldp.json",
                                       "elsewhere/metrics/mac_tx_pfc_pkt_num.txt"};
    for (size_t i = 0; i < MON_COUNT(kept); i++)
        scratch_write(kept[i], "kept\n");
    begin(&live, "output/live", AMPLE_BYTES, 4500);
    add_turns(&live, 12);

    begin(&current, "output/current", 4 * TURN_BYTES, 0);
    add_turns(&current, 30);
    retention_finish(current.retention);
    assert_int_equal(retention_file_bytes("output/finished", "samples.tsv", ""), 0);
    assert_false(scratch_has("output/finished/rotated/0000000000-0000000004/samples.tsv.gz"));
    for (size_t i = 0; i < MON_COUNT(kept); i++)
        assert_true(scratch_has(kept[i]));
    retention_finish(live.retention);
    assert_int_equal(first_turn_of("output/live", 0, 12), 0);
    assert_int_equal(first_turn_of("elsewhere/linked", 0, 12), 0);
}

static void record(const char *dir, uint64_t turns, struct retention_options options)
{
    struct writer writer;
    begin_with(&writer, dir, options);
    add_turns(&writer, turns);
    retention_finish(writer.retention);
}

static void runs_that_were_meant_to_stay_are_neither_removed_nor_counted(void **state)
{
    (void)state;
    const struct retention_options limited = {.limit_bytes = AMPLE_BYTES, .rotate_bytes = 4500};
    record("output/unlimited", 40, (struct retention_options){.rotate_bytes = 4500});
    record("output/2026-01-02 03:04:05", 40, limited);
    assert_int_equal(rename("output/2026-01-02 03:04:05", "output/2026-01-02 03:04:0"), 0);
    record("output/released", 40, limited);
    scratch_write("output/released/retention.txt", "hcomm-monitor retention format 1\nfirst_live_turn 40\n");
    record("output/ordinary", 5, limited);

    record("output/fits", 5, (struct retention_options){.limit_bytes = 20 * TURN_BYTES});
    assert_int_equal(first_turn_of("output/ordinary", 0, 5), 0);
    record("output/long", 60, (struct retention_options){.limit_bytes = 20 * TURN_BYTES});
    assert_int_equal(bytes_of("output/ordinary"), 0);
    assert_int_equal(first_turn_of("output/unlimited", 0, 40), 0);
    assert_int_equal(first_turn_of("output/2026-01-02 03:04:0", 0, 40), 0);
    assert_int_equal(first_turn_of("output/released", 0, 40), 0);
}

static void a_late_rotation_comes_only_past_the_limit(void **state)
{
    (void)state;
    const struct retention_options late = {
        .limit_bytes = 20 * TURN_BYTES, .rotate_bytes = 2000, .rotates_late = true};
    struct writer writer;
    record("output/earlier", 10, late);
    begin_with(&writer, "output/fits", late);
    add_turns(&writer, 19);
    for (int i = 0; i < 3000 && bytes_of("output/earlier") != 0; i++)
        mon_sleep_ms(10);
    assert_int_equal(bytes_of("output/earlier"), 0);
    retention_finish(writer.retention);
    assert_false(scratch_has("output/fits/rotated"));
    assert_int_equal(first_turn_of("output/fits", 0, 19), 0);

    record("output/outgrows", 100, late);
    assert_in_range(bytes_of("output/outgrows"), 10 * TURN_BYTES, 20 * TURN_BYTES);
    assert_in_range(first_turn_of("output/outgrows", 0, 100), 60, 90);
    record("output/unlimited", 30, (struct retention_options){.rotate_bytes = 2000, .rotates_late = true});
    assert_false(scratch_has("output/unlimited/rotated"));
}

static void a_folder_that_took_the_runs_place_is_left_alone(void **state)
{
    (void)state;
    struct writer writer;
    struct mon_error err;
    bool rotated = false;
    record("other/earlier", 30, (struct retention_options){.limit_bytes = AMPLE_BYTES});
    record("other/run", 30, (struct retention_options){.limit_bytes = AMPLE_BYTES});
    /* The thread's first pass is over once it has removed this. */
    record("output/doomed", 30, (struct retention_options){.limit_bytes = AMPLE_BYTES});
    begin(&writer, "output/run", 8 * TURN_BYTES, 0);
    for (int i = 0; i < 3000 && scratch_has("output/doomed/retention.txt"); i++)
        mon_sleep_ms(10);
    assert_int_equal(rename("output", "moved") + rename("other", "output"), 0);
    assert_false(retention_after_turn(writer.retention, 0, &rotated, &err));
    assert_holds(err.text, "output/run was removed, renamed or replaced");
    retention_finish(writer.retention);
    assert_false(scratch_has("output/run/rotated"));
    assert_int_equal(first_turn_of("output/run", 0, 30), 0);
    assert_int_equal(first_turn_of("output/earlier", 0, 30), 0);
}

static void format_1_opens_and_another_is_refused(void **state)
{
    (void)state;
    assert_int_equal(first_turn_of(HCOMM_SOURCE_DIR "/tests/formats/rotated-v1", 0, 7), 3);
    scratch_write("run/samples.tsv", "turn\n");
    scratch_write("run/retention.txt", "hcomm-monitor retention format 2\nfirst_live_turn 0\n");
    struct retention_stream stream;
    struct mon_error err;
    assert_false(retention_open("run", "samples.tsv", 0, &stream, &err));
    assert_holds(err.text, "retention.txt is not retention format 1");
    scratch_write("run/retention.txt", "hcomm-monitor retention format 1\r\nfirst_live_turn 5\r\n");
    stream = open_samples("run", 0);
    assert_int_equal(stream.first_turn, 5);
    fclose(stream.file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(any_rotation_reads_back_whole),
        SCRATCH_TEST(parts_are_compressed_and_damage_shows),
        SCRATCH_TEST(a_rotation_while_a_run_is_being_opened_leaves_no_gap),
        SCRATCH_TEST(the_limit_drops_the_oldest_turns),
        SCRATCH_TEST(only_our_finished_files_are_removed),
        SCRATCH_TEST(runs_that_were_meant_to_stay_are_neither_removed_nor_counted),
        SCRATCH_TEST(a_late_rotation_comes_only_past_the_limit),
        SCRATCH_TEST(a_folder_that_took_the_runs_place_is_left_alone),
        SCRATCH_TEST(format_1_opens_and_another_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
