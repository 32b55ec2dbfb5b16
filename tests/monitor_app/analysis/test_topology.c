#include "fixtures.h"

#include "graph.h"
#include "topo_files.h"

static const char upstream_lldp[] =
    "{\"configured_device_count\":3,\"configured_devices\":[\"0\",\"1\",\"0_2\"],\"discovered_device_count\":"
    "3,"
    "\"discovered_device_ips\":[\"10.0.0.1\",\"10.0.0.2\",\"10.0.1.1\"],\"mesh_map\":{"
    "\"TOPO[0,0]\":{\"kid_to_link\":{\"10.0.0.1\":[[\"\",\"10.9.0.1\",0]],\"10.0.0.2\":[[\"\",\"10.9.0.1\",1]"
    "]},"
    "\"level\":0,\"name\":\"TOPO[0,0]\"},\"TOPO[0,1]\":{\"kid_to_link\":{\"10.0.1.1\":[]},\"level\":0,"
    "\"name\":\"TOPO[0,1]\"}},\"root_mesh\":\"TOPO[0,0]\",\"status\":\"complete\",\"tracert_res_id\":{}}";

static void put(struct path_set *paths, uint32_t from, uint32_t to, uint16_t sport, const char *hops)
{
    char *copy = mon_strdup(hops);
    const char *list[PATH_MAX_HOPS];
    size_t count = 0;
    for (char *rest = hops[0] != '\0' ? copy : NULL; rest != NULL;)
        list[count++] = strsep(&rest, ",");
    path_set_put(paths, (struct flow){from, to, sport}, PATH_REQUEST, list, count);
    free(copy);
}

static json_t *load(const char *path)
{
    json_t *root = json_load_file(path, 0, NULL);
    assert_non_null(root);
    return root;
}

static void assert_json(json_t *value, const char *expected)
{
    char *text = json_dumps(value, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY);
    assert_non_null(text);
    assert_string_equal(text, expected);
    free(text);
}

static void labels_count_occurrences_of_an_id(void **state)
{
    (void)state;
    struct topology *topo = DOMAINS(2, 3);
    const char *const labels[] = {"dev0", "dev1", "dev0_2", "dev1_2", "dev2"};
    for (size_t i = 0; i < MON_COUNT(labels); i++)
        assert_string_equal(topo->devices[i].label, labels[i]);
    topo_destroy(topo);
}

static void domains_sort_bytewise_and_unknown_neighbours_stand_alone(void **state)
{
    (void)state;
    struct topology *topo = DOMAINS(5);
    const char *const tors[] = {"10.9.0.9", NULL, "10.9.0.10", "10.9.0.9", "not an address"};
    for (uint32_t i = 0; i < MON_COUNT(tors); i++)
        topo_set_neighbour(topo, i, tors[i], NULL, NULL);
    topo_group(topo);
    const uint32_t domains[] = {1, 2, 0, 1, 3};
    const uint32_t links[] = {1, TOPO_NONE, 0, 2, TOPO_NONE};
    for (uint32_t i = 0; i < MON_COUNT(tors); i++) {
        assert_int_equal(topo->devices[i].domain, domains[i]);
        assert_int_equal(topo->devices[i].link_id, links[i]);
    }
    topo_destroy(topo);
}

static void bad_addresses_and_lookups_are_refused(void **state)
{
    (void)state;
    struct topology *topo = DOMAINS(2);
    struct mon_error err;
    assert_false(topo_set_address(topo, 1, "10.0.0.1", &err));
    assert_holds(err.text, "already the address of device 0");
    assert_false(topo_set_address(topo, 1, "10.0.0.1,\t", &err));
    assert_int_equal(topo_find_device(topo, "10.0.0.3"), TOPO_NONE);
    assert_int_equal(topo_find_host_device(topo, TOPO_NONE, "0"), TOPO_NONE);
    topo_destroy(topo);
}

static void upstreams_file_is_read_and_written_back_the_same(void **state)
{
    (void)state;
    struct mon_error err;
    struct topology *topo = topo_parse(upstream_lldp, strlen(upstream_lldp), &err);
    assert_non_null(topo);
    assert_int_equal(topo->host_count, 2);
    assert_false(topo->hosts_known);
    assert_true(topo_write_lldp("out.json", topo, false, &err));
    json_t *written = load("out.json");
    json_object_del(written, TOPO_INVENTORY_KEY);
    assert_json(written, upstream_lldp);
    json_decref(written);
    const char *text = slurp("out.json");
    assert_memory_equal(text, "{\n  \"configured_device_count\": 3,", 33);
    assert_int_equal(text[strlen(text) - 1], '}');
    topo_destroy(topo);
}

static void hosts_and_lldp_names_survive_a_round_trip(void **state)
{
    (void)state;
    struct mon_error err;
    struct topology *topo = DOMAINS(2, 3);
    topo_set_neighbour(topo, 4, "10.9.0.1", "leaf \"a\"\n", "Eth1/5");
    topo_group(topo);
    assert_true(topo_write_lldp("out.json", topo, false, &err));
    struct topology *again = topo_read("out.json", NULL, &err);
    assert_non_null(again);
    assert_string_equal(again->hosts[again->devices[4].host].address, "192.0.2.2");
    assert_string_equal(again->devices[4].switch_name, "leaf \"a\"?");
    assert_int_equal(again->devices[4].domain, 0);
    assert_true(topo_apply_stored(topo, again, &err));
    struct topology *smaller = DOMAINS(2, 2);
    assert_false(topo_apply_stored(smaller, again, &err));
    assert_holds(err.text, "device count mismatch");
    topo_destroy(smaller);
    topo_destroy(again);
    topo_destroy(topo);
}

static void a_path_file_gives_the_hosts_of_a_topology_with_only_meshes(void **state)
{
    (void)state;
    struct mon_error err;
    scratch_write(
        "lldp.json",
        "{\"mesh_map\":{\"m\":{\"kid_to_link\":{\"10.0.0.1\":[],\"10.0.0.2\":[],\"10.0.1.1\":[]}}}}");
    for (uint32_t stale = 0; stale < 2; stale++) {
        struct topology *written = DOMAINS(2, 1 + stale);
        struct path_set *paths = path_set_create();
        assert_true(topo_write_l2("l2.json", written, paths, &err));
        struct topology *topo = topo_read("lldp.json", "l2.json", &err);
        assert_non_null(topo);
        assert_int_equal(topo->device_count, 3);
        assert_int_equal(topo->host_count, stale ? 3 : 2);
        assert_string_equal(topo->hosts[topo->devices[2].host].address, stale ? "host-3" : "192.0.2.2");
        topo_destroy(topo);
        topo_destroy(written);
        path_set_destroy(paths);
    }
}

static void an_incomplete_topology_has_no_meshes_unless_allowed(void **state)
{
    (void)state;
    struct mon_error err;
    struct topology *topo = DOMAINS(3);
    topo_add_device(topo, "3");
    topo_group(topo);
    for (int keep = 0; keep < 2; keep++) {
        assert_true(topo_write_lldp("out.json", topo, keep, &err));
        json_t *root = load("out.json");
        assert_json(json_object_get(root, "status"), "\"incomplete\"");
        assert_int_equal(json_object_size(json_object_get(root, "mesh_map")), keep);
        json_decref(root);
        struct topology *again = topo_read("out.json", NULL, &err);
        assert_non_null(again);
        assert_false(again->complete);
        topo_destroy(again);
    }
    topo_destroy(topo);
}

static void damaged_files_are_refused_with_the_cause(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {"{\n\"mesh_map\":", "line 2"},
        {"[]", "a JSON object"},
        {"{}", "mesh_map"},
        {"{\"mesh_map\":{\"m\":{}}}", "kid_to_link"},
        {"{\"mesh_map\":{\"m\":{\"kid_to_link\":{\"a b\":[]}}}}", "not an address"},
        {"{\"mesh_map\":{},\"inventory\":{\"version\":2.0}}", "version is 2"},
    };
    for (size_t i = 0; i < MON_COUNT(cases); i++) {
        struct mon_error err;
        assert_null(topo_parse(cases[i][0], strlen(cases[i][0]), &err));
        assert_holds(err.text, cases[i][1]);
    }
}

static void the_tree_has_a_level_for_each_path_length(void **state)
{
    (void)state;
    struct mon_error err;
    struct topology *topo = DOMAINS(2, 1);
    struct path_set *ring = path_set_create();
    put(ring, 0, 1, 1, "10.0.0.254,10.0.0.2");
    put(ring, 1, 2, 1, "10.0.0.254,,10.8.0.3,10.0.1.1");
    put(ring, 2, 0, 1, "10.0.1.254,10.8.0.4,10.8.0.2,10.0.0.1");
    assert_true(topo_write_tree("tree.json", topo, ring, false, &err));
    json_t *root = load("tree.json");
    assert_json(json_object_get(root, "root_mesh"), "\"TOPO[1,0]\"");
    assert_json(json_object_get(json_object_get(root, "mesh_map"), "TOPO[1,0]"),
                "{\"kid_to_link\":{\"TOPO[0,0]\":[],\"TOPO[0,1]\":[]},\"level\":1,\"name\":\"TOPO[1,0]\"}");
    json_decref(root);
    path_set_destroy(ring);
    topo_destroy(topo);
}

static void path_files_count_empty_and_distinct_paths_and_read_back(void **state)
{
    (void)state;
    struct mon_error err;
    struct topology *topo = DOMAINS(2, 1);
    struct path_set *paths = path_set_create();
    put(paths, 0, 2, 49152, "10.0.0.254,,10.8.0.3,10.0.1.1");
    put(paths, 0, 2, 49153, "10.0.0.254,,10.8.0.3,10.0.1.1");
    put(paths, 0, 2, 49154, "");
    put(paths, 2, 0, 49152, "10.0.0.1");
    assert_true(topo_write_allpath("all.json", topo, paths, 49152, 3, &err));
    json_t *root = load("all.json");
    assert_json(json_object_get(root, "summary_total"),
                "{\"empty_count\":1,\"pair_count\":2,\"sample_count\":4,\"unique_path_count_sum\":2}");
    assert_json(json_object_get(json_object_get(root, "paths"), "dev0_2"),
                "{\"dev0\":[{\"hops\":[\"\",\"10.0.0.1\"],\"sport\":49152}]}");
    assert_json(json_object_get(root, "scope"), "{\"192.0.2.1\":[\"0\",\"1\"],\"192.0.2.2\":[\"0\"]}");
    json_decref(root);
    struct path_set *again = path_set_create();
    assert_true(topo_read_paths("all.json", topo, again, &err));
    const struct path *path = path_set_find(again, (struct flow){0, 2, 49153}, PATH_REQUEST);
    assert_non_null(path);
    assert_int_equal(path->hops[1], PATH_SILENT);
    assert_string_equal(path_set_hop_text(again, path->hops[2]), "10.8.0.3");
    assert_true(topo_write_l2("l2.json", topo, again, &err));
    assert_holds(slurp("l2.json"), TOPO_L2_SCHEMA);
    assert_true(topo_read_paths("l2.json", topo, paths, &err));
    scratch_write("new.json", "{\"schema\":\"disp_probe.allpath.v2\",\"paths\":{}}");
    assert_false(topo_read_paths("new.json", topo, paths, &err));
    assert_holds(err.text, "allpath.v2");
    path_set_destroy(again);
    path_set_destroy(paths);
    topo_destroy(topo);
}

static void switches_are_known_by_chassis(void **state)
{
    (void)state;
    static const char *const tors[][4] = {{"172.17.0.1", "172.17.0.1", "172.17.0.1", "172.17.0.1"},
                                          {"10.9.0.4", "10.9.0.3", "10.9.0.2", "10.9.0.1"}};
    for (size_t round = 0; round < MON_COUNT(tors); round++) {
        struct topology *topo = DOMAINS(4);
        for (uint32_t i = 0; i < 4; i++) {
            topo_set_neighbour(topo, i, tors[round][i], NULL, NULL);
            topo_set_chassis(topo, i, i % 2 == 0 ? "02:00:00:00:00:01" : "02:00:00:00:00:02");
        }
        topo_group(topo);
        assert_int_equal(topo->domain_count, 2);
        assert_int_equal(topo->devices[0].domain, topo->devices[2].domain);
        topo_destroy(topo);
    }
}

/* With two leaves, no path shows that the spine on the way out is the one on the way back. */
static void addresses_pair_the_ends_of_a_cable_only_when_they_all_fit(void **state)
{
    (void)state;
    const char *const backs[] = {"10.0.1.254,10.8.1.2,10.8.0.1,10.0.0.1",
                                 "10.0.1.254,10.8.0.1,10.8.1.2,10.0.0.1"};
    for (size_t i = 0; i < MON_COUNT(backs); i++) {
        struct topology *topo = DOMAINS(1, 1);
        struct path_set *paths = path_set_create();
        struct network graph;
        put(paths, 0, 1, 1, "10.0.0.254,10.8.0.2,10.8.1.1,10.0.1.1");
        put(paths, 1, 0, 1, backs[i]);
        network_build(&graph, topo, paths, NULL, 0);
        uint32_t up = graph.routes[0].links[0];
        assert_int_equal(graph.links[up].reverse, i == 0 ? graph.routes[1].links[1] : NET_UNKNOWN);
        network_free(&graph);
        path_set_destroy(paths);
        topo_destroy(topo);
    }
}

int run_topology(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(labels_count_occurrences_of_an_id),
        cmocka_unit_test(domains_sort_bytewise_and_unknown_neighbours_stand_alone),
        cmocka_unit_test(switches_are_known_by_chassis),
        cmocka_unit_test(bad_addresses_and_lookups_are_refused),
        FIXTURE_TEST(upstreams_file_is_read_and_written_back_the_same),
        FIXTURE_TEST(hosts_and_lldp_names_survive_a_round_trip),
        FIXTURE_TEST(a_path_file_gives_the_hosts_of_a_topology_with_only_meshes),
        FIXTURE_TEST(an_incomplete_topology_has_no_meshes_unless_allowed),
        cmocka_unit_test(damaged_files_are_refused_with_the_cause),
        FIXTURE_TEST(the_tree_has_a_level_for_each_path_length),
        FIXTURE_TEST(path_files_count_empty_and_distinct_paths_and_read_back),
        cmocka_unit_test(addresses_pair_the_ends_of_a_cable_only_when_they_all_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
