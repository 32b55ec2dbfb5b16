/* The limits of the analysis that are cheap to reach. tests/system/limits/runs.sh has the large ones. */
#include "fixtures.h"

#include "manifest.h"
#include "run_tables.h"
#include "settings_config.h"
#include "solver.h"

#define COLUMNS "turn\ttime\tfrom_ip\tto_ip\tsrc_sport\tsent\treceived\tp50_us\tp90_us\tp99_us\tmean_us"
#define CELLS "0\t9\t10.0.0.1\t10.0.0.2\t1\t50\t50\t1\t2\t3\t4"

/* Free the result. */
static char *repeated(const char *head, const char *middle, size_t count, const char *tail)
{
    char *text = mon_calloc(strlen(head) + strlen(middle) * count + strlen(tail) + 1, 1);
    char *at = stpcpy(text, head);
    while (count-- > 0)
        at = stpcpy(at, middle);
    stpcpy(at, tail);
    return text;
}

static FILE *stream_of(char *text)
{
    return fmemopen(text, strlen(text), "r");
}

/* Reads and frees @text. @refusal is NULL if it must be accepted. */
static void expect_samples(char *text, const char *refusal)
{
    struct topology *topo = DOMAINS(2);
    struct run_table table;
    struct turn turn;
    struct mon_error err = {""};
    run_table_attach(&table, RUN_SAMPLES, stream_of(text), "samples", topo);
    assert_int_equal(run_next_turn(&table, &turn, &err), refusal != NULL ? READ_FAILED : READ_ROW);
    if (refusal != NULL)
        assert_holds(err.text, refusal);
    run_table_close(&table);
    topo_destroy(topo);
    free(text);
}

static void lines_columns_and_titles_of_a_table(void **state)
{
    (void)state;
    for (size_t past = 0; past <= 1; past++) {
        expect_samples(repeated(COLUMNS "\n" CELLS, " ", (16 << 20) - strlen(CELLS) + past, "\n"),
                       past ? "line 2: longer than the limit of 16 MiB" : NULL);
        expect_samples(repeated(COLUMNS, "\tmore", 256 - 11 + past, "\n" CELLS "\n"),
                       past ? "more columns than the limit of 256" : NULL);
        expect_samples(repeated("", "A title\n", 20 + past, COLUMNS "\n" CELLS "\n"),
                       past ? "after at most 20 title lines" : NULL);
    }
}

static void maintenance_windows(void **state)
{
    (void)state;
    for (size_t past = 0; past <= 1; past++) {
        char *list = repeated("[", "{\"start\":1,\"end\":2},", 4095 + past, "{\"start\":1,\"end\":2}]");
        char *text = mon_format("{\"schema_version\":2,\"hosts\":[{\"id\":\"a\",\"ip\":\"192.0.2.1\"}],"
                                "\"probe\":{\"scope\":{\"a\":[0]},\"maintenance\":%s}}",
                                list);
        struct config *config;
        struct rundir_options options;
        struct mon_error errs[2];
        assert_true(config_parse("c.json", text, strlen(text), &config, &errs[0]));
        assert_int_equal(analysis_read_config(config, &options.analysis, &errs[0]), !past);
        analysis_free_settings(&options.analysis);
        assert_int_equal(manifest_read_options(config_lookup(config, "probe"), &options, &errs[1]), !past);
        analysis_free_settings(&options.analysis);
        for (size_t i = 0; past && i < MON_COUNT(errs); i++)
            assert_holds(errs[i].text, "at most 4096 windows");
        config_free(config);
        free(text);
        free(list);
    }
}

static void addresses_and_names(void **state)
{
    (void)state;
    struct topology *topo = DOMAINS(1);
    for (size_t past = 0; past <= 1; past++) {
        struct mon_error err;
        char *address = repeated("", "a", 63 + past, "");
        char *name = repeated("", "n", 127 + past, "");
        assert_int_equal(topo_set_address(topo, 0, address, &err), !past);
        if (past)
            assert_holds(err.text, "up to 63");
        topo_set_neighbour(topo, 0, NULL, name, name);
        assert_int_equal(strlen(topo->devices[0].switch_name), 127);
        free(name);
        free(address);
    }
    topo_destroy(topo);
}

static void hops_past_32_are_dropped(void **state)
{
    (void)state;
    struct topology *topo = DOMAINS(2);
    char *text =
        repeated("turn\tfrom_ip\tto_ip\tsrc_sport\tdirection\thops\n0\t10.0.0.1\t10.0.0.2\t1\trequest\t",
                 "a,", 31, "last,dropped\n");
    struct run_table table;
    struct run_path_row row;
    struct mon_error err;
    run_table_attach(&table, RUN_PATHS, stream_of(text), "paths", topo);
    assert_int_equal(run_next_path(&table, 0, &row, &err), READ_ROW);
    assert_int_equal(row.hop_count, 32);
    assert_string_equal(row.hops[31], "last");
    run_table_close(&table);
    topo_destroy(topo);
    free(text);
}

static void suspects_past_1024_are_dropped(void **state)
{
    (void)state;
    struct topology *topo = DOMAINS(1025);
    struct analysis_settings settings = analysis_default_settings();
    struct analysis *analysis = analysis_create(topo, &settings);
    static struct sample samples[1025];
    for (uint32_t d = 0; d < MON_COUNT(samples); d++)
        samples[d] = (struct sample){{d, (d + 1) % 1025, 1}, reduce_unmeasured(), NULL};
    analysis_step(analysis, &(struct turn){0, 0, samples, 1025, NULL, 0});
    const struct assessment *result = analysis_step(analysis, &(struct turn){1, 1, samples, 1025, NULL, 0});
    assert_int_equal(result->open_count, 1);
    assert_int_equal(result->open[0]->suspect_count, 1024);
    analysis_destroy(analysis);

    char *line = repeated("{\"event\":\"raised\",\"kind\":\"loss\",\"layer\":\"host\",\"suspects\":[", "{},",
                          1024, "{}]}\n");
    struct incident_list list;
    struct mon_error err;
    assert_true(run_parse_incidents(stream_of(line), topo, &list, &err));
    assert_int_equal(list.items[0].suspect_count, 1024);
    incident_list_free(&list);
    free(line);
    topo_destroy(topo);
}

static void a_domain_past_512_is_watched_but_not_solved(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create(&(struct cluster_spec){1, 1, 171, 3, 1, .noise_ratio = 0.05});
    assert_int_equal(cluster->topo->domains[0].device_count, SOLVER_MAX_UNKNOWNS + 1);
    struct fault fault = {AT_ACCESS, 100, .loss = 1};
    cluster_add_fault(cluster, fault);
    struct analysis_settings settings = analysis_default_settings();
    struct analysis *analysis = cluster_analysis(cluster, &settings);
    const struct assessment *result = NULL;
    for (uint32_t turn = 0; turn < 4; turn++) {
        struct turn input = cluster_turn(cluster, turn);
        result = analysis_step(analysis, &input);
    }
    assert_true(!result->links[0].solvable && isnan(result->links[0].latency_us));
    assert_int_equal(result->open_count, 1);
    assert_true(cluster_names(cluster, result->open[0], &fault));
    analysis_destroy(analysis);
    cluster_destroy(cluster);
}

int run_limits(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_columns_and_titles_of_a_table),
        cmocka_unit_test(maintenance_windows),
        cmocka_unit_test(addresses_and_names),
        cmocka_unit_test(hops_past_32_are_dropped),
        cmocka_unit_test(suspects_past_1024_are_dropped),
        cmocka_unit_test(a_domain_past_512_is_watched_but_not_solved),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
