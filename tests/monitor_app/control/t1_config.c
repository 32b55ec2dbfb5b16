/* T1 of RFC 0001: configuration, and migrate-config. */
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "commands.h"
#include "config.h"
#include "scratch.h"

#define HOSTS "'hosts':[{'id':'b','ip':'192.0.2.9'},{'id':'a','ip':'192.0.2.10'}]"
#define V2(probe) "{'schema_version':2," HOSTS ",'probe':{" probe "}}"
#define SCOPE(devices) V2("'scope':{'a':" devices "}")
#define WITH(settings) V2("'scope':{'a':[0,1]}," settings)
#define SAMPLE(name) HCOMM_SOURCE_DIR "/tests/formats/" name

static char logged[16384];

static void keep_line(void *arg, enum mon_log_level level, const char *line)
{
    size_t used = strlen(logged);
    (void)arg, (void)level;
    snprintf(logged + used, sizeof(logged) - used, "%s\n", line);
}

/* Single quotes stand for double ones. */
static struct config *parse(const char *text, struct mon_error *err)
{
    struct config *config = NULL;
    char *json = mon_strdup(text);
    for (char *at = json; *at != '\0'; at++)
        *at = *at == '\'' ? '"' : *at;
    logged[0] = '\0';
    config_parse("my.json", json, strlen(json), &config, err);
    free(json);
    return config;
}

static struct config *accept_text(const char *text)
{
    struct mon_error err = {""};
    struct config *config = parse(text, &err);
    assert_string_equal(err.text, "");
    assert_non_null(config);
    return config;
}

static struct config *load(const char *path)
{
    struct mon_error err = {""};
    struct config *config = NULL;
    config_load(path, &config, &err);
    assert_string_equal(err.text, "");
    assert_non_null(config);
    return config;
}

static void assert_refused(const char *text, const char *message)
{
    struct mon_error err = {""};
    assert_null(parse(text, &err));
    assert_holds(err.text, "my.json");
    assert_holds(err.text, message);
}

/* As "192.0.2.1:0,1 192.0.2.2:0", in device order. */
static void assert_scope(const struct config *config, const char *expected)
{
    char text[1024] = "";
    FILE *out = fmemopen(text, sizeof(text), "w");
    for (size_t i = 0; i < config->scope_count; i++) {
        const struct config_host *host = &config->hosts[config->scope[i]];
        fprintf(out, "%s%s", i > 0 ? " " : "", host->ip);
        for (size_t k = 0; k < host->device_count; k++)
            fprintf(out, "%c%u", k == 0 ? ':' : ',', host->devices[k]);
    }
    fclose(out);
    assert_string_equal(text, expected);
}

static void defaults_are_the_documented_ones(void **state)
{
    (void)state;
    struct config *config = accept_text(V2("'scope':{'b':{'device_range':[2,4]},'a':{'devices':[7,'1']}}"));
    assert_scope(config, "192.0.2.10:7,1 192.0.2.9:2,3,4");
    const uint32_t numbers[][2] = {
        {config->topology.sport_begin, 49152},
        {config->topology.sport_count, 1},
        {config->topology.tree_probe_sport_count, 1},
        {config->topology.topology_optimized, true},
        {config->topology.l2_path_aware, true},
        {config->pingpong.times, 50},
        {config->pingpong.turns, 1000},
        {config->pingpong.payload_len, 12},
        {config->pingpong.interval_ms, 1},
        {config->pingpong.turn_interval_ms, 1000},
        {config->tc, 132},
        {config->sl, 4},
        {config->timeout_ms, 10},
        {config->hosts[0].rpc_port, 8081},
        {config->deploy.default_timeout_s, 5},
    };
    for (size_t i = 0; i < MON_COUNT(numbers); i++)
        assert_int_equal(numbers[i][0], numbers[i][1]);
    assert_string_equal(config->topology.allpath_output, "allpath.json");
    assert_string_equal(config->topology.l2_path_output, "l2_fullmesh_path.json");
    assert_string_equal(config->backend, "hccn");
    assert_string_equal(config->plan, "sparse");
    assert_string_equal(config->detector, "robust");
    assert_string_equal(config->hosts[0].user, "root");
    assert_string_equal(logged, "");
    config_free(config);
}

static void errors_name_the_place_and_what_is_expected(void **state)
{
    static const char *const cases[][2] = {
        {"", "is empty"},
        {"[]", "expected a JSON object"},
        {"{\n'hosts': [],\n}", "my.json: line 3, column 1: not valid JSON"},
        {"```json\n{}\n```", "remove the ``` lines"},
        {"{'a':1,}", "remove the comma"},
        {"{\n// hosts\n}", "JSON has no comments"},
        {"{'schema_version':3}", "schema_version: expected 1 or 2"},
        {"{'schema_version':2}", "hosts: expected a list"},
        {"{" HOSTS ",'probe':{'scope':{'a':[0]}}}", "add \"schema_version\": 2"},
        {"{'schema_version':2,'hosts':[{'id':'a'}]}", "hosts[0]: the \"ip\" is missing"},
        {"{'schema_version':2,'hosts':[{'id':'a','ip':'x'},{'id':'b','ip':'x'}]}", "must be unique"},
        {"{'probe_scope':{'x':[0]},'probe_topo':{'tracert':{}}}", "probe_controller.pingpong is missing"},
        {"{'control_topo':{'0':['0']}}", "a local port from 1 to 65535"},
        {"{'control_topo':{'65536':['0']}}", "a local port from 1 to 65535"},
        {V2(""), "probe.scope: expected an object"},
        {V2("'scope':{'c':[0]}"), "\"c\" is not an id in hosts"},
        {SCOPE("[]"), "probe.scope.a: expected device ids"},
        {SCOPE("[0,'0']"), "device 0 is listed twice"},
        {SCOPE("['0-3',2]"), "device 2 is listed twice"},
        {SCOPE("[-1]"), "found -1"},
        {SCOPE("[1.5]"), "found 1.5"},
        {SCOPE("['npu0']"), "found \"npu0\""},
        {SCOPE("'7-0'"), "runs backwards"},
        {SCOPE("[4096]"), "from 0 to 4095"},
        {SCOPE("'0-64'"), "limit of 64 devices"},
        {SCOPE("{'device_range':[1]}"), "expected [first, last]"},
        {SCOPE("{'devices':[0],'device_range':[0,1]}"), "exactly one of"},
        {WITH("'pingpong':{'times':0}"),
         "probe.pingpong.times: expected a whole number from 1 to 100000, found 0"},
        {WITH("'pingpong':{'times':'1.000'}"), "probe.pingpong.times"},
        {WITH("'pingpong':{'payload_len':1501}"), "from 1 to 1500"},
        {WITH("'pingpong':{'turns':-1}"), "\"unlimited\""},
        {WITH("'topology':{'l2_path_aware':'maybe'}"), "expected true or false"},
        {WITH("'topology':{'sport_begin':65535,'sport_count':2}"), "pass 65535"},
        {WITH("'topology':{'output_subdir':'/abs'}"), "output_subdir"},
        {WITH("'topology':{'output_subdir':'a/../b'}"), "output_subdir"},
        {WITH("'topology':{'output_subdir':'./a'}"), "output_subdir"},
        {WITH("'topology':{'output_subdir':'a/'}"), "output_subdir"},
        {WITH("'topology':{'allpath_output':'../x.json'}"), "allpath_output"},
        {WITH("'topology':{'l2_path_output':''}"), "l2_path_output"},
        {WITH("'topology':{'allpath_output':'probe_topo.json'}"), "another topology file"},
        {WITH("'topology':{'l2_path_output':'paths.tsv'}"), "another topology file"},
        {WITH("'plan':'dense'"), "expected \"sparse\" or \"rfc\""},
        {WITH("'domains':{'x':['a'],'y':{'a':[1]}}"), "already in a domain"},
        {WITH("'domains':{'a b':['a']}"), "the switch's address"},
    };
    (void)state;
    for (size_t i = 0; i < MON_COUNT(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
}

static void files_are_read_as_people_save_them(void **state)
{
    static const char *const spellings[] = {
        SCOPE("[0,1,2,5]"),
        SCOPE("['0','1','2','5']"),
        SCOPE("'0-2, 5'"),
        SCOPE("['0-2',5]"),
        SCOPE("{'devices':'0\xe2\x80\x93"
              "2,5'}"),
        SCOPE("[0.0,1,' 2 ',5]"),
        "\xef\xbb\xbf" SCOPE("[0,1,2,5]"),
        "{\r\n'schema_version':'2',\r\n'_note':1," HOSTS
        ",\r\n'probe':{'scope':{'192.0.2.10':[0,1,2,5]}}}\r\n",
    };
    (void)state;
    for (size_t i = 0; i < MON_COUNT(spellings); i++) {
        struct config *config = accept_text(spellings[i]);
        assert_scope(config, "192.0.2.10:0,1,2,5");
        assert_string_equal(logged, "");
        config_free(config);
    }
    struct config *config = accept_text(WITH(
        "'backend':1000,'pingpong':{'times':'20','turns':'unlimited'},'topology':{'l2_path_aware':'False'}"));
    assert_int_equal(config->pingpong.times, 20);
    assert_int_equal(config->pingpong.turns, 0);
    assert_false(config->topology.l2_path_aware);
    assert_string_equal(config->backend, "1000");
    config_free(config);
}

static void utf16_is_read(void **state)
{
    static const char text[] = "{\"control_topo\":{\"192.0.2.1\":[\"3\"]}}";
    char wide[2 * sizeof(text)] = "\xff\xfe";
    struct config *config = NULL;
    struct mon_error err;
    (void)state;
    for (size_t i = 0; i + 1 < sizeof(text); i++)
        wide[2 + 2 * i] = text[i];
    for (size_t mark = 0; mark <= 2; mark += 2) {
        assert_true(config_parse("wide.json", wide + mark, sizeof(wide) - mark, &config, &err));
        assert_scope(config, "192.0.2.1:3");
        config_free(config);
    }
}

static void a_misspelt_key_gets_a_suggestion(void **state)
{
    (void)state;
    struct config *config = accept_text(WITH("'pingpong':{'tims':5}"));
    assert_holds(logged, "my.json: probe.pingpong: unknown key \"tims\" is ignored; did you mean \"times\"?");
    assert_int_equal(config->pingpong.times, 50);
    config_free(config);
}

static void a_key_with_two_values_is_refused_at_any_depth(void **state)
{
    static const char *const cases[][2] = {
        {V2("'scope':{'a':[0],\n'a':[1]}"), "my.json:2: probe.scope.a is given twice"},
        {V2("'scope':{'a':[0],'\\u0061':[1]}"), "probe.scope.a is given twice"},
        {V2("'scope':{'a':[0]},'scope':{'b':[0]}"), "probe.scope is given twice"},
        {WITH("'tc':1,'tc':1,'sl':2,'sl':3"), "probe.sl is given twice"},
        {WITH("'tc':1,'tc':2,'tc':1"), "probe.tc is given twice"},
        {WITH("'tc':1,'tc':null"), "probe.tc is given twice"},
        {WITH("'budget':{'link_gbps':1,'link_gbps':2},'budget':{'link_gbps':2}"),
         "budget.link_gbps is given"},
        {WITH("'maintenance':[{},{'target':'a','target':'b'}]"),
         "probe.maintenance[1].target is given twice"},
        {WITH("'domains':{'_s':['a'],'_s':['b']}"), "probe.domains._s is given twice"},
        {"{'hosts':[{'id':'a','ip':'x','id':'b','ip':'y'}],'schema_version':'2'}",
         "hosts[0].id is given twice"},
        {"{'schema_version':2,'hosts':[{'id':'a','ip':'x','user':'p','User':'q'}]}", "are one setting"},
    };
    (void)state;
    for (size_t i = 0; i < MON_COUNT(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
    struct config *config =
        accept_text(V2("'scope':{'a':[0, 1],'a':[0,1]},'tc':1 ,'tc':1,'_':'x\\'}','_':{'k':1,"
                       "'k':-2.5e3},'#':true,'#':[],'budget':{},'budget':{ }"));
    assert_scope(config, "192.0.2.10:0,1");
    assert_holds(logged, "probe.scope.a is given twice; if one was meant for another host");
    assert_int_equal(count_matches(logged, "twice"), 1);
    config_free(config);
}

static void an_older_file_with_a_repeated_key_opens_and_is_doubted(void **state)
{
    static const char text[] = "{\"control_topo\":{\"h\":[0],\"h\":[1]}}";
    struct mon_error err;
    (void)state;
    struct config *config = accept_text(text);
    assert_scope(config, "h:1");
    assert_true(config->scope_in_doubt);
    config_free(config);
    assert_null(config_migrate("old.json", text, strlen(text), &err));
    assert_holds(err.text, "devices would be lost");
    config = accept_text("{'control_topo':{'h':0},'probe':{'tc':1,'tc':2,'sl':1,'sl':2}}");
    assert_holds(logged, "probe.sl is given twice, with different values; the last one counts");
    assert_int_equal(config->tc, 2);
    assert_false(config->scope_in_doubt);
    config_free(config);
}

static void errors_never_quote_a_password(void **state)
{
    static const char *const texts[] = {
        "{'schema_version':2,'hosts':[{'id':'a','ip':'x','password':hunter2}]}",
        "{'schema_version':2,'hosts':[{'id':'a','ip':'x','password':['hunter2']}]}",
        "{'deploy':{'host_to_user_pair':{'x':'hunter2'}}}",
        "{'schema_version':2,'hosts':[{'id':'a','ip':'x','password':'hunter2','password':'hunter22'}]}",
    };
    struct mon_error err;
    (void)state;
    for (size_t i = 0; i < MON_COUNT(texts); i++) {
        assert_null(parse(texts[i], &err));
        assert_null(strstr(err.text, "hunter2"));
    }
}

static void host_names_take_upstreams_forms(void **state)
{
    (void)state;
    struct config *config =
        accept_text("{'control_topo':{'9001':['0'],'ops@192.0.2.7':['0'],'node-3':['0']}}");
    assert_string_equal(config->hosts[0].rpc_address, "127.0.0.1");
    assert_int_equal(config->hosts[0].rpc_port, 9001);
    assert_string_equal(config->hosts[1].rpc_address, "192.0.2.7");
    assert_string_equal(config->hosts[2].rpc_address, "node-3");
    config_free(config);
}

/* `head`, `item` for each number below `count`, `middle`, as many of `closing`, and `tail`. Free it. */
static char *repeated(const char *head, const char *item, int count, const char *middle, const char *closing,
                      const char *tail)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = mon_open_text(&text, &size);
    fputs(head, out);
    for (int i = 0; i < count; i++)
        fprintf(out, item, i);
    fputs(middle, out);
    for (int i = 0; i < count; i++)
        fputs(closing, out);
    fputs(tail, out);
    mon_close_text(out);
    return text;
}

static void limits_hold_exactly_and_are_refused_by_name(void **state)
{
    static const struct {
        const char *head, *item;
        int most;
        const char *middle, *closing, *tail, *message;
    } cases[] = {
        {"{'control_topo':{", "'h%d':0,", 16383, "'h':0", "", "}}", "limit of 16384 hosts"},
        {"{'control_topo':{", "'h%d':'0-63',", 4095, "'h':'4032-4095'", "", "}}", "limit of 262144 devices"},
        {"{'control_topo':{'h':", "{'h%d':", 32, "0", "}", "}}", "nested deeper than the limit of 32"},
        {"{'control_topo':{'h':0},'deploy':{'control_topo':", "{'h%d':", 32, "null", "}", "}}",
         "nested deeper than the limit of 32"},
        {"{'control_topo':{'h':0},'_':", "[", 127, "'[[\\'[['", "]", "}", "depth limit of 128"},
        {"{'control_topo':{'h':0},'_':[", "null,", 1499995, "null", "", "]}", "limit of 1500000 values"},
        {"{'control_topo':{'", "h", 255, "", "", "':0}}", "at most 255 printable bytes"},
        {"{'control_topo':{'h':0},'probe':{'domains':{'", "s", 45, "", "", "':['h']}}}", "up to 45 letters"},
    };
    (void)state;
    for (size_t i = 0; i < MON_COUNT(cases); i++) {
        for (int past = 0; past < 2; past++) {
            char *text = repeated(cases[i].head, cases[i].item, cases[i].most + past, cases[i].middle,
                                  cases[i].closing, cases[i].tail);
            if (past)
                assert_refused(text, cases[i].message);
            else
                config_free(accept_text(text));
            free(text);
        }
    }
    config_free(accept_text(WITH("'pingpong':{'times':100000}")));
    assert_refused(WITH("'pingpong':{'times':100001}"), "from 1 to 100000");
}

static void a_file_may_have_16_mib_and_no_more(void **state)
{
    struct config *config = NULL;
    struct mon_error err;
    (void)state;
    char *text = mon_format("%-*s", CONFIG_MAX_BYTES, "{\"control_topo\":{\"h\":0}}");
    scratch_write("large.json", text);
    free(text);
    config_free(load("large.json"));
    assert_int_equal(truncate("large.json", CONFIG_MAX_BYTES + 1), 0);
    assert_false(config_load("large.json", &config, &err));
    assert_holds(err.text, "larger than the limit of 16777216 bytes");
}

static void the_stored_samples_open(void **state)
{
    (void)state;
    struct config *config = load(SAMPLE("config-v2.json"));
    assert_scope(config, "192.0.2.11:0,1,2,3 192.0.2.12:4,5");
    assert_int_equal(config->hosts[1].rpc_port, 9000);
    assert_string_equal(config->hosts[1].interfaces[4], "eth4");
    assert_int_equal(config->hosts[1].jump_host, 0);
    assert_int_equal(config->static_device_count, 2);
    assert_int_equal(config->topology.sport_count, 8);
    config_free(config);

    config = load(SAMPLE("config-v1.json"));
    assert_int_equal(config->schema, CONFIG_V1);
    assert_scope(config, "192.0.2.1:0,1 192.0.2.2:0,1 192.0.2.3:2");
    assert_string_equal(config->hosts[0].su_password, "example-su-1");
    assert_string_equal(config->hosts[1].password, "example-2");
    assert_string_equal(config->hosts[1].su_password, "example-su-2");
    assert_string_equal(config->hosts[2].su_password, "example-3");
    assert_string_equal(config->hosts[2].ssh_key, "~/.ssh/third");
    assert_int_equal(config->pingpong.times, 20);
    config_free(config);

    config = load(SAMPLE("config-legacy.json"));
    assert_int_equal(config->schema, CONFIG_LEGACY);
    assert_scope(config, "192.0.2.1:0,1 192.0.2.2:0,1");
    config_free(config);
}

static int migrate(const char *from, const char *to)
{
    logged[0] = '\0';
    return migrate_command(3, (char *[]){"migrate-config", (char *)from, (char *)to, NULL});
}

static void migration_accounts_for_every_credential(void **state)
{
    static const char *const variables[][2] = {
        {"DISP_PROBE_PASS_192_0_2_1", "example-1"}, {"DISP_PROBE_SU_PASS_192_0_2_1", "example-su-1"},
        {"DISP_PROBE_PASS_192_0_2_2", "example-2"}, {"DISP_PROBE_SU_PASS_192_0_2_2", "example-su-2"},
        {"DISP_PROBE_PASS_192_0_2_3", "example-3"},
    };
    struct stat status;
    (void)state;
    assert_int_equal(migrate(SAMPLE("config-v1.json"), "new.json"), 0);
    for (size_t i = 0; i < MON_COUNT(variables); i++) {
        assert_holds(logged, variables[i][0]);
        setenv(variables[i][0], variables[i][1], 1);
    }
    assert_holds(logged, "spare@192.0.2.2 is left out");
    char *text = scratch_read("new.json");
    assert_null(strstr(text, "example-"));
    assert_null(strstr(logged, "example-"));
    assert_int_equal(stat("new.json", &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);

    struct config *old = load(SAMPLE("config-v1.json"));
    struct config *new = load("new.json");
    assert_int_equal(new->schema, CONFIG_V2);
    assert_scope(new, "192.0.2.1:0,1 192.0.2.2:0,1 192.0.2.3:2");
    assert_memory_equal(&new->pingpong, &old->pingpong, sizeof(old->pingpong));
    for (size_t i = 0; i < old->host_count; i++) {
        assert_string_equal(new->hosts[i].user, old->hosts[i].user);
        assert_string_equal(new->hosts[i].password, old->hosts[i].password);
        assert_string_equal(new->hosts[i].su_password, old->hosts[i].su_password);
        assert_string_equal(new->hosts[i].ssh_key, old->hosts[i].ssh_key);
        assert_int_equal(new->hosts[i].jump_host, old->hosts[i].jump_host);
    }
    config_free(old);
    config_free(new);

    assert_int_equal(migrate("new.json", "again.json"), 0);
    char *again = scratch_read("again.json");
    assert_string_equal(again, text);
    free(again);
    free(text);
}

static void migration_keeps_its_input_and_takes_legacy_files(void **state)
{
    (void)state;
    assert_int_equal(migrate(SAMPLE("config-legacy.json"), "new.json"), 0);
    struct config *config = load("new.json");
    assert_scope(config, "192.0.2.1:0,1 192.0.2.2:0,1");
    config_free(config);
    assert_int_equal(migrate("new.json", "./new.json"), 2);
    scratch_write("bad.json", "{\"probe_scope\":{\"192.0.2.1\":[0]}}");
    assert_int_equal(migrate("bad.json", "out.json"), 1);
    assert_holds(logged, "deploy.host_to_user_pair");
    assert_false(scratch_has("out.json"));

    struct stat status;
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_int_equal(migrate("new.json", "pipe"), 2);
    assert_true(stat("pipe", &status) == 0 && S_ISFIFO(status.st_mode));
}

static void migration_keeps_the_host_list_of_a_legacy_file(void **state)
{
    (void)state;
    setenv("FIRST_LOGIN", "example-1", 1);
    scratch_write("old.json", "{\"control_topo\":{\"a\":[1]},\"hosts\":[{\"id\":\"a\",\"ip\":\"192.0.2.1\","
                              "\"rpc_port\":9000,\"ssh_port\":2222,\"interfaces\":[\"e0\",\"e1\"],"
                              "\"password_env\":\"FIRST_LOGIN\"}]}");
    assert_int_equal(migrate("old.json", "new.json"), 0);
    struct config *config = load("new.json");
    assert_int_equal(config->hosts[0].rpc_port, 9000);
    assert_int_equal(config->hosts[0].ssh_port, 2222);
    assert_string_equal(config->hosts[0].interfaces[1], "e1");
    assert_string_equal(config->hosts[0].password_env, "FIRST_LOGIN");
    config_free(config);
}

static void an_agents_copy_holds_no_credentials(void **state)
{
    (void)state;
    struct config *config = load(SAMPLE("config-v1.json"));
    char *text = config_for_agent(config, 1);
    assert_null(strstr(text, "example-"));
    struct config *copy = accept_text(text);
    assert_scope(copy, "192.0.2.2:0,1");
    config_free(copy);
    config_free(config);
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_are_the_documented_ones),
        cmocka_unit_test(errors_name_the_place_and_what_is_expected),
        cmocka_unit_test(files_are_read_as_people_save_them),
        cmocka_unit_test(utf16_is_read),
        cmocka_unit_test(a_misspelt_key_gets_a_suggestion),
        cmocka_unit_test(a_key_with_two_values_is_refused_at_any_depth),
        cmocka_unit_test(an_older_file_with_a_repeated_key_opens_and_is_doubted),
        cmocka_unit_test(errors_never_quote_a_password),
        cmocka_unit_test(host_names_take_upstreams_forms),
        cmocka_unit_test(limits_hold_exactly_and_are_refused_by_name),
        SCRATCH_TEST(a_file_may_have_16_mib_and_no_more),
        cmocka_unit_test(the_stored_samples_open),
        SCRATCH_TEST(migration_accounts_for_every_credential),
        SCRATCH_TEST(migration_keeps_its_input_and_takes_legacy_files),
        SCRATCH_TEST(migration_keeps_the_host_list_of_a_legacy_file),
        cmocka_unit_test(an_agents_copy_holds_no_credentials),
    };
    mon_log_redirect(keep_line, NULL);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
