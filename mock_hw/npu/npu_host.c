#include "npu_host.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "mock_config.h"

void npu_settings_read(struct mock_config *config, struct npu_settings *settings)
{
    const struct tool_node section = mock_section(config, "hccn");
    tool_keys(section, TOOL_WORDS("first_physical_id", "query_ms", "trace_ms", "payload"));
    settings->first_physical_id = (uint32_t)tool_uint(tool_member(section, "first_physical_id"), 0, 15, 0);
    settings->query_ms = (uint32_t)tool_uint(tool_member(section, "query_ms"), 0, 600000, 0);
    settings->trace_ms = (uint32_t)tool_uint(tool_member(section, "trace_ms"), 0, 600000, 0);
    settings->payload = (enum npu_payload)tool_choice(
        tool_member(section, "payload"), TOOL_WORDS("mixed", "text", "unknown"), NPU_PAYLOAD_MIXED);
}

bool npu_host_open(struct npu_host *host)
{
    struct fabric_error error;
    *host = (struct npu_host){.fabric = fabric_open(NULL, &error)};
    if (host->fabric == NULL) {
        fprintf(stderr, "mock NPU: %s\n", error.text);
        return false;
    }
    struct mock_config *config = fabric_config(host->fabric);
    npu_settings_read(config, &host->settings);
    const char *name = getenv(NPU_HOST_ENV);
    if (name != NULL && name[0] != '\0')
        host->index = fabric_find_host(host->fabric, name);
    if (mock_config_error(config) != NULL)
        fprintf(stderr, "mock NPU: %s\n", mock_config_error(config));
    else if (host->index == FABRIC_NONE)
        fprintf(stderr, "mock NPU: " NPU_HOST_ENV " names no host; the fabric has host0 to host%u\n",
                fabric_host_count(host->fabric) - 1);
    else
        return true;
    npu_host_close(host);
    return false;
}

void npu_host_close(struct npu_host *host)
{
    fabric_free(host->fabric);
    host->fabric = NULL;
}

uint32_t npu_device(const struct npu_host *host, uint32_t logical_id)
{
    const uint32_t ports = fabric_devices_per_host(host->fabric);
    return logical_id < ports ? host->index * ports + logical_id : FABRIC_NONE;
}

void npu_shared_name(char *name, size_t size, const char *kind, uint32_t device, uint32_t port)
{
    const char *run = getenv(MOCK_RUN_ID_ENV);
    snprintf(name, size, "hcomm-mock-%u-%.40s-%s-%u-%u", getuid(), run != NULL ? run : "", kind, device,
             port);
    for (char *slash = strchr(name, '/'); slash != NULL; slash = strchr(slash, '/'))
        *slash = '_';
}

socklen_t npu_shared_address(struct sockaddr_un *address, const char *kind, uint32_t device, uint32_t port)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    npu_shared_name(address->sun_path + 1, sizeof address->sun_path - 1, kind, device, port);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address->sun_path + 1));
}

void npu_sleep_ms(uint32_t ms)
{
    struct timespec left = {ms / 1000, ms % 1000 * 1000000L};
    while (nanosleep(&left, &left) != 0 && errno == EINTR) {
    }
}
