/* hcomm-conform as a user meets it: options, exit statuses, reports, two hosts and what it leaves behind. */
#include <arpa/inet.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "runs.h"
#include "scratch.h"

enum {
    PATIENCE_TICKS = 6000,
    TICK_US = 10000
};

static struct run run, server;

static void conform_exits(int status, const char *traits, const char *const *arguments)
{
    run_free(&run);
    run_conform(&run, traits, arguments);
    if (run.status != status)
        fail_msg("status %d instead of %d:\n%s%s", run.status, status, run.out, run.err);
}

static char *read_source(const char *name)
{
    char path[512], *text = NULL;
    size_t capacity = 0;

    snprintf(path, sizeof(path), "%s/%s", HCOMM_SOURCE_DIR, name);
    FILE *file = fopen(path, "re");
    assert_non_null(file);
    assert_true(getdelim(&text, &capacity, '\0', file) > 0);
    fclose(file);
    return text;
}

static void help_warns_and_the_rules_page_is_current(void **state)
{
    (void)state;
    conform_exits(0, "", ARGUMENTS("--help"));
    assert_holds(run.out, "no sandbox");
    conform_exits(0, "", ARGUMENTS("--list"));
    assert_holds(run.out, "NOTIFY-003  core    Timeouts are seconds");
    conform_exits(0, "", ARGUMENTS("--list=markdown"));
    char *page = read_source("docs/conformance-rules.md");
    if (strcmp(run.out, page) != 0)
        fail_msg("run: hcomm-conform --list=markdown > docs/conformance-rules.md");
    free(page);
}

static void a_failure_is_explained_once_with_fitting_advice(void **state)
{
    (void)state;
    conform_exits(1, "CLOSES_DESCRIPTOR_0", ARGUMENTS(SPECIMEN, "--only=CONN-004,CONN-005"));
    assert_holds(run.out, "it closed descriptor 0");
    assert_holds(run.out, "in the same way as CONN-004");
    conform_exits(1, "DESTROY_HANGS", ARGUMENTS(SPECIMEN, "--only=CONN-001", "--timeout=2"));
    assert_holds(run.out, "Wake the channel's threads");
}

static void misuse_is_status_2_with_the_cause(void **state)
{
    static const char *const cases[][4] = {
        {"name a PLUGIN.so", "--strict"},
        {"No such file", "missing.so"},
        {"is not a file", "/tmp"},
        {"one plugin at a time", SPECIMEN, SPECIMEN},
        {"see --help", SPECIMEN, "--frobnicate"},
        {"'NOTIFY-99'", SPECIMEN, "--only=NOTIFY-99"},
        {"'USE-001'", SPECIMEN, "--only=USE-001"},
        {"add --strict", SPECIMEN, "--only=ARG"},
        {"from 1 to 86400", SPECIMEN, "--timeout=0"},
        {"from 1 to 86400", SPECIMEN, "--timeout=86401"},
        {"from 1 to 64", SPECIMEN, "--jobs=65"},
        {"--addr takes", SPECIMEN, "--addr=localhost"},
        {"there are notifyNum", SPECIMEN, "--set=colour=1"},
        {"from 0 to 255", SPECIMEN, "--set=tc=256"},
        {"from 0 to 127", SPECIMEN, "--set=raws[128]=1"},
        {"cannot write", SPECIMEN, "--json=no/such/folder"},
        {"is the plugin", SPECIMEN, ("--json=" SAMPLE_PATH("specimen"))},
        {"goes with --serve", SPECIMEN, "--listen=127.0.0.1"},
        {"only 1234", SPECIMEN, "--protocol=7"},
        {"no plugin serves protocol 4321", "--protocol=4321"},
        {"without running the worker", SPECIMEN, "--wrap=false"},
    };
    const char *many[40] = {SPECIMEN};

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        conform_exits(2, "", ARGUMENTS(cases[i][1], cases[i][2]));
        assert_holds(run.err, cases[i][0]);
    }
    for (size_t i = 1; i <= 33; i++)
        many[i] = "--set=qos=1";
    conform_exits(2, "", many);
    assert_holds(run.err, "at most 32");
}

static void no_device_and_no_library_are_no_verdict(void **state)
{
    (void)state;
    conform_exits(2, "", ARGUMENTS(SPECIMEN, "--addr", "id:3"));
    assert_holds(run.err, "no usable device for protocol 1234: at id:3");
    assert_string_equal(text_at(run.report, "verdict"), "could_not_run");
    conform_exits(2, "", ARGUMENTS(SAMPLE("stub_dependent")));
    assert_holds(run.err, "libstub_exporting.so");
    assert_holds(run.junit, "errors=\"1\"");
    conform_exits(1, "", ARGUMENTS(HCOMM_SOURCE_DIR "/LICENSE"));
    assert_holds(run.out, "invalid ELF header");
}

/* The stub claims the socket plugin's protocol, which must not answer for it. */
static void a_plugin_that_moves_nothing_does_not_conform(void **state)
{
    (void)state;
    conform_exits(1, "", ARGUMENTS(SAMPLE("stub")));
    assert_string_equal(text_at(run.report, "verdict"), "fails");
    assert_string_equal(text_at(run_rule(&run, "WRITE-001"), "reason"), "it depends on MEM-001");
    conform_exits(0, "DIAGNOSTICS_ONLY", ARGUMENTS(SPECIMEN));
    assert_string_equal(text_at(run.report, "verdict"), "conforms_diagnostics_only");
    assert_string_equal(text_at(run_rule(&run, "DIAG-004"), "status"), "passed");
    conform_exits(1, "DIAGNOSTICS_ONLY,NO_EXTENSIONS", ARGUMENTS(SPECIMEN));
}

static void the_run_goes_on_after_a_crash(void **state)
{
    (void)state;
    conform_exits(1, "READ_ABORTS", ARGUMENTS(SPECIMEN, "--only", "READ-001,MEM-003"));
    const json_t *rule = run_rule(&run, "DATA-001");
    assert_string_equal(text_at(rule, "failure.kind"), "crash");
    assert_string_equal(text_at(rule, "failure.slot"), "readOnThread");
    assert_int_equal(json_integer_value(json_object_get(json_object_get(rule, "failure"), "signal")),
                     SIGABRT);
    assert_string_equal(text_at(run_rule(&run, "READ-001"), "status"), "passed");
    assert_string_equal(text_at(run_rule(&run, "MEM-003"), "status"), "passed");
}

static void a_seed_repeats_a_failure(void **state)
{
    char first[1024];

    (void)state;
    conform_exits(1, "RARELY_WRONG",
                  ARGUMENTS(SPECIMEN, "--only", "DATA-006", "--seed", "5", "--set", "qos=3"));
    const json_t *rule = run_rule(&run, "DATA-006");
    assert_string_equal(text_at(rule, "failure.repeat"),
                        CONFORM " " SAMPLE_PATH("specimen") " --set qos=3 --only DATA-006 --seed 5");
    snprintf(first, sizeof(first), "%s", text_at(rule, "failure.expected"));
    assert_holds(first, "of the destination of");
    conform_exits(1, "RARELY_WRONG", ARGUMENTS(SPECIMEN, "--only", "DATA-006", "--seed", "5"));
    assert_string_equal(text_at(run_rule(&run, "DATA-006"), "failure.expected"), first);
    conform_exits(1, "RARELY_WRONG", ARGUMENTS(SPECIMEN, "--only", "DATA-006", "--seed", "6"));
    assert_string_not_equal(text_at(run_rule(&run, "DATA-006"), "failure.expected"), first);
}

static void assert_has_keys(const json_t *object, json_t *sample)
{
    const char *key;
    json_t *value;

    assert_non_null(sample);
    json_object_foreach(sample, key, value)
    {
        if (!json_object_get(object, key) || json_typeof(json_object_get(object, key)) != json_typeof(value))
            fail_msg("the report has lost '%s'", key);
    }
}

static void reports_describe_the_run(void **state)
{
    json_t *sample = json_load_file(HCOMM_SOURCE_DIR "/tests/formats/conform-report-v1.json", 0, NULL);
    json_t *sample_protocol = json_array_get(json_object_get(sample, "protocols"), 0);

    (void)state;
    conform_exits(1, "TWO_PROTOCOLS,UPSTREAM_SLOTS,LAST_BYTE_REFUSED",
                  ARGUMENTS(SPECIMEN, "--only", "mem-004,BATCH"));
    json_t *protocols = json_object_get(run.report, "protocols");
    assert_int_equal(json_array_size(protocols), 2);
    assert_string_equal(text_at(json_array_get(protocols, 1), "device"), "127.0.0.1");
    assert_string_equal(text_at(run.report, "level"), "core");
    assert_int_equal(strlen(text_at(run.report, "plugin.sha256")), 64);
    assert_holds(run.out, text_at(run.report, "plugin.sha256"));
    assert_holds(run.junit, text_at(run.report, "plugin.sha256"));
    assert_holds(run.out, "Absent: writeOnThread, ");
    assert_holds(run.out, "--protocol 1 --only MEM-004");
    assert_holds(text_at(run_rule(&run, "BATCH-001"), "reason"), "no working batch");
    assert_holds(run.err, "FAIL  MEM-004");
    assert_has_keys(run.report, sample);
    assert_has_keys(json_array_get(protocols, 0), sample_protocol);
    assert_has_keys(json_object_get(run_rule(&run, "MEM-004"), "failure"),
                    json_object_get(json_array_get(json_object_get(sample_protocol, "rules"), 1), "failure"));
    json_decref(sample);
    /* The digest of an empty file is well known. */
    char empty[PATH_MAX];
    snprintf(empty, sizeof(empty), "%s/empty", scratch_folder());
    scratch_write(empty, "");
    conform_exits(1, "", ARGUMENTS(empty));
    assert_holds(run.out, "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
}

static void a_plugins_words_stay_text(void **state)
{
    (void)state;
    conform_exits(1, "ODD_NAME,INFO_CHANGES", ARGUMENTS(SPECIMEN, "--only", "LOAD-004"));
    assert_string_equal(text_at(run.report, "plugin.name"),
                        "<a href=\"x\">&\\x1b[2J\\x0a%n]]>\\xff\\xe2\\x80\\xae \xe7\xbd\x91");
    assert_holds(run.out, "printed:  | <a href");
    assert_holds(run.junit, "&#60;a href=&#34;x&#34;&#62;&#38;\\x1b[2J");
    assert_null(strstr(run.junit, "<a "));
    const char *texts[] = {run.out, run.err, run.junit};
    for (size_t i = 0; i < COUNT(texts); i++)
        assert_null(strpbrk(texts[i], "\x1b\xff"));
}

static void settings_and_wrappers_reach_the_workers(void **state)
{
    (void)state;
    conform_exits(0, "REFUSES_UNSET_QOS", ARGUMENTS(SPECIMEN, "--only", "CONN-001", "--set", "qos=7"));
    conform_exits(1, "",
                  ARGUMENTS(SPECIMEN, "--only", "CONN-001", "--wrap", "env SPECIMEN=CHANNEL_VERSION_2"));
    conform_exits(
        1, "",
        ARGUMENTS(SPECIMEN, "--only", "LOAD-001", "--wrap", "sh -c '\"$@\"; echo checked; exit 9' sh"));
    assert_holds(run.out, "status 9 after the case had passed");
    assert_holds(run.err, "checked");
}

static void assert_all_gone(const char *pids)
{
    size_t count = 0;

    for (char *end; *pids; pids = end + 1, count++)
        assert_int_equal(kill((pid_t)strtol(pids, &end, 10), 0), -1);
    assert_true(count > 0);
}

static char *await_text(const struct run *running, const char *file, const char *part)
{
    for (int tick = 0; tick < PATIENCE_TICKS; tick++, usleep(TICK_US)) {
        char *text = run_read(running, file);
        if (strstr(text, part))
            return text;
        free(text);
    }
    fail_msg("'%s' never appeared", part);
    return NULL;
}

static void nothing_is_left_behind(void **state)
{
    (void)state;
    conform_exits(0, "FORKS", ARGUMENTS(SPECIMEN, "--only", "EP-001"));
    assert_all_gone(run.file);
    run_free(&run);
    run_start(&run, "FORKS,FENCE_HANGS", ARGUMENTS(SPECIMEN, "--timeout", "100"));
    free(await_text(&run, "err", "CONN-001"));
    kill(run.pid, SIGTERM);
    run_finish(&run);
    assert_int_equal(run.status, -SIGTERM);
    assert_all_gone(run.file);
}

static void start_server(const char *traits, char peer[32])
{
    run_start(&server, traits, ARGUMENTS("--serve", SPECIMEN, "--listen", "127.0.0.2:0"));
    char *said = await_text(&server, "err", "for one run");
    long port = strtol(strstr(said, "on port ") + strlen("on port "), NULL, 10);
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(0x7f000002)}};
    char noise[4096] = "not a greeting";

    free(said);
    snprintf(peer, 32, "127.0.0.2:%ld", port);
    int stray = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(stray, (struct sockaddr *)&address, sizeof(address)), 0);
    assert_true(send(stray, noise, sizeof(noise), MSG_NOSIGNAL) > 0);
    close(stray);
}

static void finish_server(int status)
{
    run_finish(&server);
    assert_int_equal(server.status, status);
    assert_holds(server.err, "dropped a connection");
    run_free(&server);
}

static void two_hosts_share_a_run(void **state)
{
    char peer[32];

    (void)state;
    start_server("", peer);
    conform_exits(0, "",
                  ARGUMENTS(SPECIMEN, "--peer", peer, "--only", "READ,MEM-003,PEER-002,PEER-003,CONN-004"));
    assert_string_equal(text_at(run_rule(&run, "PEER-003"), "status"), "passed");
    assert_string_equal(text_at(run.report, "plugin.peer_sha256"), text_at(run.report, "plugin.sha256"));
    assert_holds(text_at(run.report, "environment.peer.kernel"), "Linux");
    assert_null(strstr(run.out, "on one host"));
    finish_server(0);
    start_server("READ_ABORTS", peer);
    conform_exits(1, "", ARGUMENTS(SPECIMEN, "--peer", peer, "--only", "READ"));
    assert_string_equal(text_at(run_rule(&run, "READ-001"), "failure.end"), "server");
    assert_string_equal(text_at(run_rule(&run, "READ-001"), "failure.slot"), "readOnThread");
    finish_server(1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(help_warns_and_the_rules_page_is_current),
        cmocka_unit_test(a_failure_is_explained_once_with_fitting_advice),
        cmocka_unit_test(misuse_is_status_2_with_the_cause),
        cmocka_unit_test(no_device_and_no_library_are_no_verdict),
        cmocka_unit_test(a_plugin_that_moves_nothing_does_not_conform),
        cmocka_unit_test(the_run_goes_on_after_a_crash),
        cmocka_unit_test(a_seed_repeats_a_failure),
        cmocka_unit_test(reports_describe_the_run),
        cmocka_unit_test(a_plugins_words_stay_text),
        cmocka_unit_test(settings_and_wrappers_reach_the_workers),
        cmocka_unit_test(nothing_is_left_behind),
        cmocka_unit_test(two_hosts_share_a_run),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);

    run_free(&run);
    return failed;
}
