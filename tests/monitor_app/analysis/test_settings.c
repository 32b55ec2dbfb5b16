#include "fixtures.h"

#include <time.h>

#include "settings_config.h"

static bool read_probe(const char *members, struct analysis_settings *settings, struct mon_error *err)
{
    char *text = mon_format("{\"schema_version\":2,\"hosts\":[{\"id\":\"a\",\"ip\":\"192.0.2.1\"}],"
                            "\"probe\":{\"scope\":{\"a\":[0]},%s}}",
                            members);
    struct config *config = NULL;
    assert_true(config_parse("c.json", text, strlen(text), &config, err));
    bool ok = analysis_read_config(config, settings, err);
    config_free(config);
    free(text);
    return ok;
}

static void thresholds_and_windows_are_read(void **state)
{
    (void)state;
    struct analysis_settings settings;
    struct mon_error err;
    assert_true(
        read_probe("\"detector\":\"rfc\",\"thresholds\":{\"loss\":\"0.02\"},\"maintenance\":["
                   "{\"start\":\"2026-01-02T03:00:00Z\",\"end\":\"2026-01-02 12:00+08:00\",\"target\":\"a\"},"
                   "{\"start\":5,\"end\":\"6\",\"note\":1,\"reason\":1}]",
                   &settings, &err));
    assert_int_equal(settings.detector, DETECTOR_RFC);
    assert_near(settings.thresholds.loss, 0.02);
    assert_near(settings.thresholds.pass_rate, 0.99);
    assert_near(settings.windows[0].start_s, 1767322800);
    assert_near(settings.windows[0].end_s, 1767326400);
    assert_string_equal(settings.windows[0].target, "192.0.2.1");
    assert_near(settings.windows[1].end_s, 6);
    analysis_free_settings(&settings);
}

static void bad_values_are_refused_by_name(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {"\"thresholds\":{\"loss\":1}", "thresholds.loss"},
        {"\"thresholds\":{\"delay_ratio\":0}", "thresholds.delay_ratio"},
        {"\"maintenance\":{}", "probe.maintenance"},
        {"\"maintenance\":[{\"start\":1}]", "probe.maintenance[0].end"},
        {"\"maintenance\":[{\"start\":\"2026-02-30 01:00\",\"end\":2}]", "probe.maintenance[0].start"},
        {"\"maintenance\":[{\"start\":2,\"end\":1}]", "its end after its start"},
        {"\"maintenance\":[{\"start\":1,\"end\":2,\"targets\":[\"a\"]}]", "rename \"targets\""},
        {"\"maintenance\":[{\"start\":1,\"end\":2,\"host\":\"a\"}]", "would cover everything"},
    };
    struct analysis_settings settings;
    struct mon_error err;
    for (size_t i = 0; i < MON_COUNT(cases); i++) {
        assert_false(read_probe(cases[i][0], &settings, &err));
        assert_holds(err.text, cases[i][1]);
    }
    for (int length = 255; length <= 256; length++) {
        char *window = mon_format("\"maintenance\":[{\"start\":1,\"end\":2,\"target\":\"%0*d\"}]", length, 0);
        assert_int_equal(read_probe(window, &settings, &err), length == 255);
        analysis_free_settings(&settings);
        free(window);
    }
    assert_holds(err.text, "target: expected at most 255 bytes");
    settings = analysis_default_settings();
    settings.window_count = ANALYSIS_MAX_WINDOWS + 1;
    assert_false(analysis_check_settings(&settings, &err));
    assert_holds(err.text, "the limit is 4096");
}

static bool read_times(const char *start, const char *end, struct maintenance_window *window,
                       struct mon_error *err)
{
    struct analysis_settings settings;
    char *members = mon_format("\"maintenance\":[{\"start\":%s,\"end\":%s}]", start, end);
    bool ok = read_probe(members, &settings, err);
    if (ok)
        *window = settings.windows[0];
    analysis_free_settings(&settings);
    free(members);
    return ok;
}

static void a_time_is_understood_or_refused(void **state)
{
    static const struct {
        const char *text;
        double after_s; /* 2026-01-02 03:00 UTC */
    } good[] = {
        {"\"2026-01-02T03:00:43.000Z\"", 43},
        {"\"2026-01-02t03:00:00.25z\"", 0.25},
        {"\"2026-01-02T11:00:00,500000000+08:00\"", 0.5},
        {"\"2026-01-01 22:00:00 -0500\"", 0},
        {"\"2026-01-02 03:00:00 UTC\"", 0},
        {"\" 2026-1-2 4:00 \"", 0},
        {"\"2026-01-01T23:59:60Z\"", -10800},
        {"\"2026-03-29 03:00\"", 86 * 86400 - 7200},
        {"\"1767322800.5\"", 0.5},
        {"1.7673228e9", 0},
    };
    static const char *const bad[][2] = {
        {"1767322800000", "milliseconds"},
        {"\"1767322800000\"", "milliseconds"},
        {"1767322800000000", "milliseconds"},
        {"1767322800000000000", "milliseconds"},
        {"20261229", "before 2002"},
        {"\"261229\"", "before 2002"},
        {"46385.5", "before 2002"},
        {"2099122911", "looks like a date"},
        {"6812291147", "looks like a date"},
        {"202612291147", "looks like a date"},
        {"261229114743", "looks like a date"},
        {"\"20261229114743\"", "looks like a date"},
        {"\"26-12-29 11:47\"", "four digits"},
        {"\"29-12-2026 11:47\"", "four digits"},
        {"\"01/02/2026 11:47\"", "four digits"},
        {"\"2026-12-29\"", "time of day"},
        {"\"2026-02-29 01:00\"", "month does not have"},
        {"\"2026-12-29 11:47 PM\"", "found \"PM\""},
        {"\"2026-12-29 11:47 CST\"", "found \"CST\""},
        {"\"2026-12-29 11:47+80:00\"", "an offset"},
        {"\"2026-03-29 02:30\"", "never comes"},
        {"\"2026-10-25 02:30\"", "comes twice"},
        {"true", "expected Unix seconds"},
    };
    (void)state;
    struct maintenance_window window = {0};
    struct mon_error err;
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    for (size_t i = 0; i < MON_COUNT(good); i++) {
        assert_true(read_times(good[i].text, "9999999999", &window, &err));
        assert_near(window.start_s - 1767322800, good[i].after_s);
    }
    for (size_t i = 0; i < 2 * MON_COUNT(bad); i++) {
        assert_false(read_times(i % 2 ? "0" : bad[i / 2][0], i % 2 ? bad[i / 2][0] : "1e18", &window, &err));
        assert_holds(err.text, i % 2 ? "maintenance[0].end" : "maintenance[0].start");
        assert_holds(err.text, bad[i / 2][1]);
    }
    static const char *const never[] = {"4102444800", "253402300799", "1e12", "9999999999999", "1e18"};
    for (size_t i = 0; i < MON_COUNT(never); i++)
        assert_true(read_times("0", never[i], &window, &err));
    assert_false(read_times("1e12", "1e18", &window, &err));
    unsetenv("TZ");
    tzset();
}

static void keep_line(void *kept, enum mon_log_level level, const char *line)
{
    (void)level;
    mon_error_set(kept, "%s", line);
}

/* With U+200F, which the topology replaces. As a target it must still match. */
#define MARKED_NAME "leaf\xe2\x80\x8f"

static void a_window_far_from_the_run_gets_a_warning(void **state)
{
    static const struct {
        double start_days;
        const char *warning;
    } cases[] = {{-366, "ended 365 days before"}, {365, "starts 365 days after"}, {-30, ""}, {30, ""}};
    (void)state;
    struct topology *topo = topo_create();
    topo_add_host(topo, "h");
    topo_add_device(topo, "0");
    topo_set_neighbour(topo, 0, "10.9.0.1", MARKED_NAME, "");
    topo_group(topo);
    for (size_t i = 0; i < MON_COUNT(cases); i++) {
        double start_s = 1767322800 + cases[i].start_days * 86400;
        struct analysis_settings settings = analysis_default_settings();
        settings.windows = &(struct maintenance_window){start_s, start_s + 86400, MARKED_NAME};
        settings.window_count = 1;
        struct analysis *analysis = analysis_create(topo, &settings);
        struct mon_error kept = {""};
        mon_log_redirect(keep_line, &kept);
        analysis_step(analysis, &(struct turn){.time_s = 1767322800});
        mon_log_redirect(NULL, NULL);
        assert_holds(kept.text, cases[i].warning);
        assert_int_equal(kept.text[0] == '\0', cases[i].warning[0] == '\0');
        analysis_destroy(analysis);
    }
    topo_destroy(topo);
}

int run_settings(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(thresholds_and_windows_are_read),
        cmocka_unit_test(bad_values_are_refused_by_name),
        cmocka_unit_test(a_time_is_understood_or_refused),
        cmocka_unit_test(a_window_far_from_the_run_gets_a_warning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
