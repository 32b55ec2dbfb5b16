#include "sim_fixture.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "scratch.h"

const HcommNicDiagOps *diag;
const HcommNicCaps *caps;
HcommNicPluginCreateEndpointFunc fixture_create_endpoint;
HcommNicPluginCreateChannelFunc fixture_create_channel;
char fixture_file[192];
char fixture_logged[4096];
uint16_t fixture_port;

static void keep_line(HcommNicLogLevel level, const char *source, const char *message)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (level <= HCOMM_NIC_LOG_WARNING)
        snprintf(fixture_logged + strlen(fixture_logged), sizeof fixture_logged - strlen(fixture_logged),
                 "%s: %s\n", source, message);
    pthread_mutex_unlock(&lock);
}

/* The kernel picks a port, and the socket keeps it from other runs until this one ends. */
static uint16_t reserve_port(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    const int fd = socket(AF_INET, SOCK_STREAM, 0);

    if (bind(fd, (struct sockaddr *)&address, length) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &length) != 0)
        return 0;
    return ntohs(address.sin_port);
}

int fixture_setup(void **state)
{
    static const HcommNicHost host = {.header = {1, HCOMM_NIC_HOST_MAGIC_WORD, sizeof host, 0},
                                      .log = keep_line};
    void *library = dlopen(HCOMM_BUILD_DIR "/lib/hcomm_plugin/libhcomm_nic_sim.so", RTLD_NOW);

    (void)state;
    fixture_port = reserve_port();
    if (library == NULL || fixture_port == 0)
        return -1;
    const HcommNicPluginGetExtensionFunc extension =
        (HcommNicPluginGetExtensionFunc)dlsym(library, "HcommNicPluginGetExtension");
    fixture_create_endpoint =
        (HcommNicPluginCreateEndpointFunc)dlsym(library, "HcommNicPluginCreateEndpoint");
    fixture_create_channel = (HcommNicPluginCreateChannelFunc)dlsym(library, "HcommNicPluginCreateChannel");
    diag = extension(HCOMM_NIC_DIAG_NAME, HCOMM_NIC_DIAG_VERSION);
    caps = extension(HCOMM_NIC_CAPS_NAME, HCOMM_NIC_CAPS_VERSION);
    caps->setHost(&host);
    snprintf(fixture_file, sizeof fixture_file, "%s/fabric.json", scratch_folder());
    unsetenv("HCOMM_MOCK_RUN_ID");
    return setenv("HCOMM_MOCK_FABRIC", fixture_file, 1);
}

void fixture_write(const char *network)
{
    char draft[sizeof fixture_file + 8];
    fixture_logged[0] = '\0';
    snprintf(draft, sizeof draft, "%s.new", fixture_file);
    FILE *file = fopen(draft, "w");
    assert_non_null(file);
    fputs("{\"version\": 1, \"seed\": 5, \"network\": {", file);
    for (const char *at = network; *at != '\0'; at++)
        fputc(*at == '\'' ? '"' : *at, file);
    fputs("}}", file);
    assert_int_equal(fclose(file), 0);
    assert_int_equal(rename(draft, fixture_file), 0);
}

int32_t fixture_try_open(const char *device, struct fixture_endpoint *endpoint)
{
    int32_t result = diag->resolveDevice(&(HcommNicDiagDevice){.name = device}, &endpoint->desc);
    if (result == 0)
        result = fixture_create_endpoint(&endpoint->desc, &endpoint->ctx, &endpoint->ops);
    if (result == 0 && endpoint->ops->init != NULL && (result = endpoint->ops->init(endpoint->ctx)) != 0)
        fixture_close(*endpoint);
    return result;
}

struct fixture_endpoint fixture_open(const char *device)
{
    struct fixture_endpoint endpoint = {0};
    if (fixture_try_open(device, &endpoint) != 0)
        fail_msg("%s: %s %s", device, diag->lastError(), fixture_logged);
    return endpoint;
}

void fixture_close(struct fixture_endpoint endpoint)
{
    assert_non_null(endpoint.ops);
    assert_int_equal(endpoint.ops->destroy(endpoint.ctx), 0);
}
