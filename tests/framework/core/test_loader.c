/* Discovery, and the checks on a file. */
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "harness.h"

static const char *server_of(int protocol)
{
    const HcommNicPluginInfo *info = NULL;
    return HcommNicGetPlugin((CommProtocol)protocol, &info, NULL) == 0 ? info->name : "nobody";
}

static void the_last_plugin_wins_protocol_by_protocol(void)
{
    struct mock *upper = install_mock("hcomm_plugin/B.so", "upper", 2000);
    install_mock("hcomm_plugin/a.so", "lower", 2000);
    install_mock("hcomm_plugin/.hidden.so", "hidden", 2002);
    install_mock("hcomm_plugin/skipped.so.1", "skipped", 2003);
    install_mock("./named.lib", "named", 2002);
    upper->info.protocolCount = 2;
    upper->info.protocols[1] = 2001;
    setenv("ASCEND_HOME_PATH", ".", 1);
    setenv("HCOMM_NIC_PLUGIN_SO", "::./named.lib:", 1);

    assert_string_equal(server_of(2000), "lower");
    assert_string_equal(server_of(2001), "upper");
    assert_string_equal(server_of(2002), "named");
    assert_string_equal(server_of(2003), "nobody");
    assert_true(
        logged("warning: [NicPlugin] protocol[2000] handler[upper] is overwritten by plugin[lower]."));
    assert_true(
        logged("warning: [NicPlugin] protocol[2002] handler[hidden] is overwritten by plugin[named]."));
    assert_true(logged("info: [NicPlugin] protocol[2001] is handled by plugin[upper]."));
}

static void a_plugin_replaces_the_built_in_with_no_fall_back(void)
{
    struct mock *mock = only_mock();
    mock->info.protocols[0] = COMM_PROTOCOL_PCIE;
    mock->info.name = NULL;
    mock->create_result = HCCL_E_DRV;
    assert_int_equal(try_endpoint(COMM_PROTOCOL_PCIE, NULL), HCCL_E_DRV);
    assert_true(logged("protocol[2] handler[shm] is overwritten by plugin[unknown]."));
    OK(mock->destroys);
}

static void an_unserved_protocol_is_an_error(void)
{
    CommProtocol protocol = 0;
    assert_int_equal(try_endpoint(4242, NULL), HCCL_E_PARA);
    assert_true(logged("error: [NicPlugin] protocol[4242] is served by no plugin."));
    OK(try_endpoint(COMM_PROTOCOL_PCIE, NULL));
    OK(HcommNicFindProtocol("shm", &protocol));
    assert_int_equal(protocol, COMM_PROTOCOL_PCIE);
}

static void *create_endpoint(void *result)
{
    *(int32_t *)result = try_endpoint(2000, NULL);
    return NULL;
}

static void discovery_runs_once_for_all_threads(void)
{
    struct mock *mock = only_mock();
    pthread_t threads[8];
    int32_t results[8];

    for (int i = 0; i < 8; i++)
        OK(pthread_create(&threads[i], NULL, create_endpoint, &results[i]));
    for (int i = 0; i < 8; i++) {
        OK(pthread_join(threads[i], NULL));
        OK(results[i]);
    }
    install_mock("./late.so", "late", 2001);
    setenv("HCOMM_NIC_PLUGIN_SO", "./late.so", 1);
    assert_string_equal(server_of(2001), "nobody");
    assert_int_equal(try_endpoint(2001, NULL), HCCL_E_PARA);
    assert_true(logged("Ignored HCOMM_NIC_PLUGIN_SO: it was changed after the search"));
    assert_false(logged("Ignored ASCEND_HOME_PATH"));
    assert_int_equal(mock->info_calls, 1);
    assert_int_equal(HcommNicLoadOnly("./late.so"), HCCL_E_UNAVAIL);
}

static void load_only_leaves_nobody_else(void)
{
    install_mock("./bare.so", "bare", 2000);
    setenv("HCOMM_NIC_PLUGIN_SO", MOCKS "mock_whole.so", 1);
    OK(HcommNicLoadOnly("bare.so"));
    assert_int_equal(try_endpoint(2001, NULL), HCCL_E_PARA);
    assert_true(logged("Ignored HCOMM_NIC_PLUGIN_SO: this program chose its one plugin"));
    assert_true(logged("No folder was searched"));
    assert_string_equal(server_of(2000), "bare");
    assert_string_equal(server_of(COMM_PROTOCOL_PCIE), "nobody");
}

static void bad_info_refuses_the_whole_plugin_and_no_other(void)
{
    install_mock("hcomm_plugin/a.so", "a", 2000)->info.header.magicWord = 7;
    install_mock("hcomm_plugin/b.so", "b", 2000)->info.header.version = 2;
    install_mock("hcomm_plugin/c.so", "c", 2000)->info.header.size = 15;
    install_mock("hcomm_plugin/d.so", "d", 2000)->info.header.size = 43;
    install_mock("hcomm_plugin/e.so", "e", 2000)->info.protocolCount = 0;
    install_mock("hcomm_plugin/f.so", "f", 2000)->info.protocolCount = 5;
    install_mock("hcomm_plugin/g.so", "g", 2000)->null_info = true;
    install_mock("hcomm_plugin/h.so", "h", 10);
    install_mock("hcomm_plugin/i.so", "i", -1);
    struct mock *partly = install_mock("hcomm_plugin/j.so", "j", 2000);
    partly->info.protocolCount = 2;
    partly->info.protocols[1] = 999;
    install_mock("hcomm_plugin/k.so", "least", 9)->info.header.size = 44;
    install_mock("hcomm_plugin/l.so", "longer", 1000)->info.header.size = 4096;
    setenv("ASCEND_HOME_PATH", ".", 1);

    assert_string_equal(server_of(2000), "nobody");
    assert_string_equal(server_of(9), "least");
    assert_string_equal(server_of(1000), "longer");
    assert_true(
        logged("warning: [NicPlugin] plugin info magicWord[0x00000007] mismatch, expected[0x0fcf0f1f]."));
    assert_true(logged("plugin info version[2] mismatch, expected[1]. ./hcomm_plugin/b.so is refused."));
    assert_true(logged("plugin info size[15] is smaller than ABI header[16]."));
    assert_true(logged("d.so plugin info size[43] is smaller than required[44]."));
    assert_true(logged("e.so invalid protocolCount[0].") && logged("f.so invalid protocolCount[5]."));
    assert_true(logged("g.so exports null plugin info."));
    assert_true(logged("h.so invalid protocol[10].") && logged("i.so invalid protocol[-1]."));
    assert_true(logged("j.so invalid protocol[999]."));
}

static void a_named_file_that_cannot_load_is_an_error_with_its_reason(void)
{
    const uint16_t machine = EM_PPC64;

    copy_file(MOCKS "mock_whole.so", "cut.so", 5000);
    copy_file(MOCKS "mock_whole.so", "foreign.so", INT32_MAX);
    copy_file(HCOMM_SOURCE_DIR "/LICENSE", "text.so", 500);
    const int fd = open("foreign.so", O_WRONLY);
    assert_int_equal(pwrite(fd, &machine, sizeof machine, offsetof(Elf64_Ehdr, e_machine)), sizeof machine);
    close(fd);
    OK(mkfifo("pipe.so", 0600));
    install_mock("./good.so", "good", 2000);
    setenv("HCOMM_NIC_PLUGIN_SO",
           "./none.so:cut.so:foreign.so:text.so:pipe.so:" MOCKS "mock_no_channel.so:" MOCKS
           "mock_needs_library.so:./good.so",
           1);

    assert_string_equal(server_of(2000), "good");
    assert_true(logged("error: [NicPlugin] dlopen ./none.so failed: No such file"));
    assert_true(logged("cut.so failed: the file is truncated"));
    assert_true(logged("foreign.so failed: wrong architecture: it is built for ppc64"));
    assert_true(logged("text.so failed: it is not an ELF"));
    assert_true(logged("pipe.so failed: it is not a regular file"));
    assert_true(logged("dlsym HcommNicPluginCreateChannel from"));
    assert_true(logged("libmock_absent.so: cannot open"));
    assert_null(dlopen(MOCKS "mock_no_channel.so", RTLD_NOW | RTLD_NOLOAD));
}

static void a_file_named_twice_wins_at_its_last_place_and_keeps_its_names(void)
{
    struct mock *twice = install_mock("hcomm_plugin/libhcomm_nic_first.so", "twice", 2000);
    CommProtocol protocol = 0;

    install_mock("hcomm_plugin/z.so", "between", 2000);
    OK(symlink("hcomm_plugin/libhcomm_nic_first.so", "libhcomm_nic_second.so.1"));
    setenv("ASCEND_HOME_PATH", ".", 1);
    setenv("HCOMM_NIC_PLUGIN_SO", "./libhcomm_nic_second.so.1", 1);
    assert_string_equal(server_of(2000), "twice");
    assert_int_equal(twice->info_calls, 1);
    OK(HcommNicFindProtocol("first", &protocol));
    OK(HcommNicFindProtocol("second", &protocol));
    assert_int_equal(HcommNicFindProtocol("secon", &protocol), HCCL_E_NOT_FOUND);
}

static void the_default_log_level_hides_info(void)
{
    unsetenv("HCOMM_NIC_LOG_LEVEL");
    only_mock();
    OK(try_endpoint(2000, NULL));
    assert_false(logged("is handled by"));
}

int main(void)
{
    const struct CMUnitTest loader[] = {
        ISOLATED(the_last_plugin_wins_protocol_by_protocol),
        ISOLATED(a_plugin_replaces_the_built_in_with_no_fall_back),
        ISOLATED(an_unserved_protocol_is_an_error),
        ISOLATED(discovery_runs_once_for_all_threads),
        ISOLATED(load_only_leaves_nobody_else),
        ISOLATED(bad_info_refuses_the_whole_plugin_and_no_other),
        ISOLATED(a_named_file_that_cannot_load_is_an_error_with_its_reason),
        ISOLATED(a_file_named_twice_wins_at_its_last_place_and_keeps_its_names),
        ISOLATED(the_default_log_level_hides_info),
    };
    const int failed = cmocka_run_group_tests(loader, NULL, NULL);
    return failed + run_object_tests() != 0;
}
