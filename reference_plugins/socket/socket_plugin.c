/* The custom-protocol reference: one-sided transfers over TCP. The kit does all but move the bytes. */
#include <errno.h>
#include <unistd.h>

#include "kit_diag.h"
#include "socket_carrier.h"

#define SOCKET_PROTOCOL ((CommProtocol)1100)

/* A wrong address is reported here, and not as a channel that never connects. */
static int32_t endpoint_init(struct kit_endpoint *endpoint)
{
    struct sockaddr_storage name;
    const socklen_t length = kit_address_to_socket(&endpoint->address, 0, &endpoint->address, &name);
    const int fd = socket(name.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    const int error = fd < 0 || bind(fd, (struct sockaddr *)&name, length) != 0 ? errno : 0;

    if (fd >= 0)
        close(fd);
    if (error == 0)
        return HCCL_SUCCESS;
    return KIT_ERROR(error == EADDRNOTAVAIL || error == EAFNOSUPPORT ? HCCL_E_NOT_FOUND : HCCL_E_SYSCALL,
                     "cannot use address %s: %s; hcomm-info lists this host's addresses",
                     kit_address_format(&endpoint->address).text, kit_strerror(error));
}

/* UDP probes and traces, LLDP and counters are all the kit's. */
static const struct kit_diag_backend diag = {.limits = {.traceCostMs = 10}};

static const struct kit_plugin plugin = {
    .name = "socket",
    .description = "One-sided transfers over TCP, and UDP probes, on any Linux interface",
    .version = HCOMM_NIC_VERSION_STRING,
    .protocols = {SOCKET_PROTOCOL},
    .protocol_count = 1,
    .flags = HCOMM_NIC_CAP_CROSS_HOST | HCOMM_NIC_CAP_UNPINNED,
    .channel_bytes = sizeof(struct socket_channel),
    .list_devices = kit_list_interfaces,
    .endpoint_init = endpoint_init,
    .channel_init = socket_channel_init,
    .channel_fini = socket_channel_fini,
    .stream = &socket_carrier,
    .diag = &diag,
};

KIT_EXPORT_PLUGIN(plugin);
