#include "harness.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "child.h"
#include "scratch.h"

bool logged(const char *text)
{
    char *log = scratch_read("log");
    const bool found = strstr(log, text) != NULL;
    free(log);
    return found;
}

void run_isolated(void **state)
{
    void *folder = NULL;

    OK(scratch_enter(&folder));
    const pid_t child = child_fork();
    if (child == 0) {
        child_redirect("log", "log");
        setvbuf(stdout, NULL, _IONBF, 0);
        setenv("HCOMM_NIC_LOG_LEVEL", "info", 1);
        unsetenv("ASCEND_HOME_PATH");
        unsetenv("HCOMM_NIC_PLUGIN_SO");
        OK(mkdir("hcomm_plugin", 0700));
        ((struct body_of *)*state)->run();
        _exit(0);
    }
    const int status = child_wait(child);
    char *log = scratch_read("log");
    fputs(status != 0 ? log : "", stderr);
    free(log);
    OK(scratch_leave(&folder));
    OK(status);
}

void copy_file(const char *from, const char *to, size_t most_bytes)
{
    const int in = open(from, O_RDONLY);
    const int out = open(to, O_WRONLY | O_CREAT | O_TRUNC, 0700);
    assert_true(sendfile(out, in, NULL, most_bytes) > 0);
    close(in);
    close(out);
}

struct mock *install_mock(const char *path, const char *name, int protocol)
{
    copy_file(MOCKS "mock_whole.so", path, INT32_MAX);
    void *library = dlopen(path, RTLD_NOW);
    assert_non_null(library);
    struct mock *mock = dlsym(library, "mock");
    assert_non_null(mock);
    mock->info.name = name;
    mock->info.protocols[0] = (CommProtocol)protocol;
    return mock;
}

struct mock *only_mock(void)
{
    setenv("HCOMM_NIC_PLUGIN_SO", "./mock.so", 1);
    return install_mock("./mock.so", "mock", 2000);
}

int32_t try_endpoint(int protocol, EndpointHandle *endpoint)
{
    EndpointHandle ignored = NULL;
    EndpointDesc desc;

    EndpointDescInit(&desc, 1);
    desc.protocol = (CommProtocol)protocol;
    desc.loc.locType = ENDPOINT_LOC_TYPE_HOST;
    desc.commAddr = (CommAddr){.type = COMM_ADDR_TYPE_IP_V4, .addr = {htonl(INADDR_LOOPBACK)}};
    return HcommEndpointCreate(&desc, endpoint != NULL ? endpoint : &ignored);
}
