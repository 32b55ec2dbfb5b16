/* Reads a run's files by themselves, not through the product's readers. */
#include <glob.h>

#include "bench.h"
#include "mon_text.h"

enum {
    DEADLINE_MS = 90000
};

const char *run_directory(void)
{
    glob_t found;
    char *newest = NULL;
    if (glob("output/[0-9]*/coverage.tsv", 0, NULL, &found) == 0) {
        newest = bench_keep(mon_strdup(found.gl_pathv[found.gl_pathc - 1]));
        *strrchr(newest, '/') = '\0';
    }
    globfree(&found);
    return newest;
}

const char *run_file(const char *name)
{
    assert_non_null(run_directory());
    return bench_keep(mon_format("%s/%s", run_directory(), name));
}

const char *run_read(const char *name)
{
    return bench_read(run_file(name));
}

const struct row *run_samples(void)
{
    char *text = scratch_read(run_file("samples.tsv"));
    struct row *rows = bench_keep(mon_calloc(count_matches(text, "\n") + 1, sizeof(*rows)));
    char *rest = text;
    assert_string_equal(strsep(&rest, "\n"), "turn\ttime\tfrom_ip\tto_ip\tsrc_sport\tsent\treceived\tp50_us\t"
                                             "p90_us\tp99_us\tmean_us\tall_lost\treason");
    for (struct row *row = rows; strchr(rest, '\n') != NULL; row++) {
        char *line = strsep(&rest, "\n");
        const char *cells[13];
        for (size_t i = 0; i < MON_COUNT(cells); i++) {
            cells[i] = strsep(&line, "\t");
            assert_non_null(cells[i]);
        }
        *row = (struct row){.turn = strtoull(cells[0], NULL, 10),
                            .sent = (uint32_t)strtoul(cells[5], NULL, 10),
                            .received = (uint32_t)strtoul(cells[6], NULL, 10),
                            .p50_us = strtod(cells[7], NULL),
                            .all_lost = strcmp(cells[11], "1") == 0 || strcmp(cells[11], "true") == 0};
        mon_copy_text(row->from, sizeof(row->from), cells[2]);
        mon_copy_text(row->to, sizeof(row->to), cells[3]);
        mon_copy_text(row->reason, sizeof(row->reason), cells[12]);
    }
    free(text);
    return rows;
}

uint64_t run_turn_count(void)
{
    if (run_directory() == NULL)
        return 0;
    char *text = scratch_read(run_file("coverage.tsv"));
    size_t lines = count_matches(text, "\n");
    free(text);
    return lines > 0 ? lines - 1 : 0;
}

void run_await_turns(uint64_t count)
{
    uint64_t wanted = run_turn_count() + count;
    for (uint64_t deadline_ms = mon_monotonic_ms() + DEADLINE_MS; run_turn_count() < wanted;
         mon_sleep_ms(10)) {
        if (mon_monotonic_ms() > deadline_ms)
            fail_msg("the run has stopped:\n%s", bench_read("probe.err"));
    }
}

size_t run_await_full_turn(void)
{
    for (uint64_t deadline_ms = mon_monotonic_ms() + DEADLINE_MS; mon_monotonic_ms() < deadline_ms;) {
        run_await_turns(2);
        uint64_t turn = run_turn_count() - 1;
        size_t tasks = 0;
        size_t measured = 0;
        for (const struct row *row = run_samples(); row->from[0] != '\0'; row++) {
            tasks += row->turn == turn;
            measured += row->turn == turn && row->sent != 0;
        }
        if (tasks != 0 && measured == tasks)
            return tasks;
    }
    fail_msg("no turn was wholly measured:\n%s", bench_read("probe.err"));
    return 0;
}

size_t run_count_reason(const char *reason)
{
    size_t count = 0;
    for (const struct row *row = run_samples(); row->from[0] != '\0'; row++)
        count += row->sent == 0 && strcmp(row->reason, reason) == 0;
    return count;
}

void assert_no_loss(void)
{
    for (const struct row *row = run_samples(); row->from[0] != '\0'; row++)
        assert_int_equal(row->received, row->sent);
    assert_null(strstr(run_read("alerts.jsonl"), "\"kind\":\"loss\""));
    assert_null(strstr(run_read("alerts.jsonl"), "\"kind\":\"down\""));
    assert_null(strstr(run_read("bad_link.txt"), "bad link"));
}
