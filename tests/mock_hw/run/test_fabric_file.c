/* The fabric file: the stored sample, the forms that people save, mistakes, and limits. */
#include "check_fabric.h"
#include "mock_test.h"

#include <errno.h>

static struct mock_hardware hardware;
static struct mock_config config;

static const char *check(const char *text, size_t size)
{
    if (mock_config_parse(&config, "f.json", text, size))
        mock_check_fabric(&config, &hardware);
    mock_config_free(&config);
    return config.document.error;
}

/* The text has ' for ". */
static void expect_message(const char *text, const char *message)
{
    char *json = strdup(text);

    for (char *quote = json; (quote = strchr(quote, '\'')) != NULL;)
        *quote = '"';
    check(json, strlen(json));
    free(json);
    if (message[0] == '\0' || strstr(config.document.error, message) == NULL)
        assert_string_equal(config.document.error, message);
}

TEST(the_version_1_sample_opens_whole)
{
    const struct mock_device *roce = &hardware.devices[0], *udma = &hardware.devices[1];
    const struct mock_fault *fault = hardware.faults;

    assert_true(mock_config_load(&config, HCOMM_SOURCE_DIR "/tests/formats/fabric-v1.json"));
    mock_check_fabric(&config, &hardware);
    mock_config_free(&config);
    assert_string_equal(config.document.error, "");
    assert_true(hardware.seed == 7 && hardware.device_count == 2 && hardware.fault_count == 8);
    assert_string_equal(roce->name, "roce_a");
    assert_string_equal(roce->sysfs_path, "sysfs/roce_a");
    assert_true(roce->kind == MOCK_VERBS && roce->address_count == 2 && roce->addresses[0][12] == 127);
    assert_true(roce->addresses[1][0] == 0xfd && roce->index_shift == 4 && roce->mtu_bytes == 1024);
    assert_true(roce->max_transfer_bytes == 1 << 20 && roce->max_queue_depth == 256 &&
                roce->max_cq_depth == 4096);
    assert_true(roce->max_inline_bytes == 64 && roce->max_sge == 4 && roce->latency_us == 5 &&
                roce->jitter_us == 50);
    assert_true(!roce->atomics && roce->port_up && udma->kind == MOCK_URMA && !udma->port_up && udma->rtp &&
                !udma->ctp);
    assert_true(mock_fault_covers(&fault[0], "ibv_reg_mr") && !mock_fault_covers(&fault[0], "ibv_alloc_pd"));
    assert_true(fault[0].error_number == EFAULT && fault[0].nth == 3 && fault[0].count == 2);
    assert_true(fault[1].status == MOCK_REMOTE_ACCESS && fault[1].device == 1 && fault[1].count == 1);
    assert_true(fault[2].kind == MOCK_FAULT_LOSS && fault[2].flow_label == 0x1234 &&
                fault[2].probability == 0.25);
    assert_true(fault[3].kind == MOCK_FAULT_PORT_FLAP && fault[3].at_ms == 60000 && fault[3].down_ms == 200);
    assert_true(fault[4].kind == MOCK_FAULT_DEAD_PEER && fault[4].device == -1 && fault[4].nth == 5000);
    assert_int_equal(hardware.memlock_bytes, 65536);
    assert_true(!roce->profile->soft_roce && fault[6].kind == MOCK_FAULT_QUEUE_FATAL && fault[6].nth == 6000);
    assert_int_equal(fault[6].part, MOCK_PART_COMPLETION);
    assert_true(fault[7].kind == MOCK_FAULT_DEVICE_FATAL && fault[7].at_ms == 90000);
}

TEST(saved_forms_give_the_same_fabric)
{
    expect_message("\xef\xbb\xbf{\r\n\t'version': 1.0,\r\n'seed': 1e3, 'faults': null}\r\n", "");
    assert_true(hardware.seed == 1000 && hardware.device_count == 2);
    expect_message("{'_why': 'quoted', 'version': '1', 'seed': '12'}", "");
    assert_int_equal(hardware.seed, 12);
    static const uint16_t wide[] = u"\ufeff{\"version\": 1, \"seed\": 13}";
    assert_string_equal(check((const char *)wide, sizeof wide - sizeof *wide), "");
    assert_int_equal(hardware.seed, 13);
}

TEST(any_call_leaves_out_polls_and_teardown)
{
    expect_message("{'version': 1, 'faults': [{'kind': 'call', 'call': 'any', 'nth': 1}]}", "");
    assert_true(mock_fault_covers(hardware.faults, "urma_create_jfc"));
    assert_false(mock_fault_covers(hardware.faults, "ibv_poll_cq"));
    assert_false(mock_fault_covers(hardware.faults, "ibv_close_device"));
}

#define DEVICE(keys) "{'version': 1, 'devices': [{'name': 'a', 'kind': 'verbs', " keys "}]}"
#define FAULT(keys) "{'version': 1, 'faults': [{" keys "}]}"

TEST(mistakes_are_named)
{
    expect_message("", "empty");
    expect_message("[]", "expected a JSON object");
    expect_message("{}", "add \"version\": 1");
    expect_message("{'version': 2, 'new': 1}", "format version 2 is not supported");
    expect_message("{'version': 1,}", "comma after the last item");
    expect_message("{'version': 1 // one\n}", "JSON has no comments");
    expect_message("{'version': 1, 'seed': 1, 'seed': 2}", "duplicate");
    expect_message("{'version': 1, 'Devices': []}", "did you mean \"devices\"?");
    expect_message("{'version': 1, '\\u001b[2J': 0}", "unknown key \"?[2J\"");
    expect_message(DEVICE("'mtu': 1500"),
                   "f.json: devices[0].mtu: expected 256, 512, 1024, 2048 or 4096, not 1500");
    expect_message(DEVICE("'mtu': '1.024'"), "expected a whole number");
    expect_message(DEVICE("'addresses': ['10.0.0.1/24']"),
                   "devices[0].addresses[0]: expected an IPv4 or IPv6 address");
    expect_message(DEVICE("'mtu': 256}, {'name': 'a', 'kind': 'urma'"), "another device is named");
    expect_message(FAULT("'kind': 'loss'"), "say when it strikes");
    expect_message(FAULT("'kind': 'loss', 'probability': 5"), "from 0 to 1");
    expect_message(FAULT("'kind': 'dead_peer', 'nth': 1, 'device': 'udma1'"), "did you mean \"udma0\"?");
    expect_message(FAULT("'kind': 'call', 'call': 'ibv_regmr', 'nth': 1"), "did you mean \"ibv_reg_mr\"?");
    assert_non_null(strstr(check("\xff\xfe{\0}", 5), "UTF-16 that is damaged"));
}

static void expect_repeated(const char *head, const char *item, size_t count, const char *tail,
                            const char *message)
{
    char *text = malloc(strlen(head) + strlen(item) * count + strlen(tail) + 1);
    char *end = stpcpy(text, head);

    for (size_t i = 0; i < count; i++)
        end = stpcpy(end, item);
    stpcpy(end, tail);
    expect_message(text, message);
    free(text);
}

TEST(limits_are_refused)
{
    expect_repeated("{'version': 1}", " ", MOCK_CONFIG_MAX_BYTES, "", "limit of 4 MiB");
    expect_repeated("{'version': 1, 'comment': ", "[", 100000, "", "limit of 32 levels");
    expect_repeated("{'version': 1, 'devices': [", "{},", MOCK_MAX_DEVICES, "{}]}",
                    "has 65 items; the limit is 64");
    expect_repeated("{'version': 1, 'faults': [", "{},", MOCK_MAX_FAULTS, "{}]}",
                    "has 65 items; the limit is 64");
    expect_repeated("{'version': 1, 'devices': [{'name': 'a', 'kind': 'urma', 'addresses': [", "'::1',",
                    MOCK_MAX_ADDRESSES, "'::1']}]}", "has 9 items; the limit is 8");
}

TEST(the_limits_themselves_are_allowed)
{
    char devices[64 * 48] = "{'version': 1, 'devices': [";

    expect_repeated("{'version': 1}", " ", MOCK_CONFIG_MAX_BYTES - 14, "", "");
    expect_repeated("{'version': 1}", " ", MOCK_CONFIG_MAX_BYTES - 13, "", "limit of 4 MiB");
    expect_repeated("{'version': 1, 'comment': [[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[", "]", 31, "}", "");
    expect_repeated("{'version': 1, 'comment': ", "[", 32, "", "limit of 32 levels");
    expect_repeated("{'version': 1, 'faults': [", "{'kind': 'loss', 'nth': 1},", MOCK_MAX_FAULTS - 1,
                    "{'kind': 'loss', 'nth': 1}]}", "");
    expect_repeated("{'version': 1, 'devices': [{'name': 'a', 'kind': 'urma', 'addresses': [", "'::1',",
                    MOCK_MAX_ADDRESSES - 1, "'::1']}]}", "");
    expect_repeated("{'version': 1, 'devices': [{'kind': 'urma', 'name': '", "a", 63, "'}]}", "");
    expect_repeated("{'version': 1, 'devices': [{'kind': 'urma', 'name': '", "a", 64, "'}]}",
                    "1 to 63 bytes");
    expect_repeated("{'version': 1, 'devices': [{'name': 'a', 'kind': 'verbs', 'sysfs_path': '", "a", 255,
                    "'}]}", "");
    expect_repeated("{'version': 1, 'devices': [{'name': 'a', 'kind': 'verbs', 'sysfs_path': '", "a", 256,
                    "'}]}", "1 to 255 bytes");
    for (int i = 0; i < MOCK_MAX_DEVICES; i++)
        snprintf(devices + strlen(devices), 48, "{'name': 'd%d', 'kind': 'urma'}%s", i,
                 i + 1 < MOCK_MAX_DEVICES ? "," : "]}");
    expect_message(devices, "");
    assert_int_equal(hardware.device_count, MOCK_MAX_DEVICES);
}

static int allocations_left;

static void *allocate_a_few(size_t bytes)
{
    if (allocations_left-- > 0)
        return malloc(bytes);
    errno = ENOMEM;
    return NULL;
}

TEST(lack_of_memory_is_not_called_bad_syntax)
{
    static const char text[] = "{\"version\": 1, \"devices\": [{\"name\": \"a\", \"kind\": \"urma\"}]}";
    int allowed = 0;

    json_set_alloc_funcs(allocate_a_few, free);
    for (; allocations_left = allowed, check(text, strlen(text))[0] != '\0'; allowed++)
        assert_string_equal(config.document.error, "f.json: out of memory");
    json_set_alloc_funcs(malloc, free);
    assert_true(allowed > 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_version_1_sample_opens_whole),
        cmocka_unit_test(saved_forms_give_the_same_fabric),
        cmocka_unit_test(any_call_leaves_out_polls_and_teardown),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(limits_are_refused),
        cmocka_unit_test(the_limits_themselves_are_allowed),
        cmocka_unit_test(lack_of_memory_is_not_called_bad_syntax),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
