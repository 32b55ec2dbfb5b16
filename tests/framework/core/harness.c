#include "harness.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static int log_fd = -1;

static const char *whole_log(void)
{
    static char text[1 << 16];
    const ssize_t bytes = pread(log_fd, text, sizeof text - 1, 0);
    text[bytes > 0 ? bytes : 0] = '\0';
    return text;
}

bool logged(const char *text)
{
    return strstr(whole_log(), text) != NULL;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

void run_isolated(void **state)
{
    char folder[] = HCOMM_BUILD_DIR "/tests/case-XXXXXX";
    int status = -1;

    assert_non_null(mkdtemp(folder));
    log_fd = memfd_create("log", 0);
    fflush(NULL);
    const pid_t child = fork();
    if (child == 0) {
        dup2(log_fd, STDERR_FILENO);
        dup2(log_fd, STDOUT_FILENO);
        setvbuf(stdout, NULL, _IONBF, 0);
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        setenv("HCOMM_NIC_LOG_LEVEL", "info", 1);
        unsetenv("ASCEND_HOME_PATH");
        unsetenv("HCOMM_NIC_PLUGIN_SO");
        OK(chdir(folder));
        OK(mkdir("hcomm_plugin", 0700));
        ((struct body_of *)*state)->run();
        _exit(0);
    }
    waitpid(child, &status, 0);
    if (status != 0)
        fputs(whole_log(), stderr);
    close(log_fd);
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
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
