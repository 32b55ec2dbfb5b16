#include "fixtures.h"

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
                   "{\"start\":5,\"end\":\"6\"}]",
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

int run_settings(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(thresholds_and_windows_are_read),
        cmocka_unit_test(bad_values_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
