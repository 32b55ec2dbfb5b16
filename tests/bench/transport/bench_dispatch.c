/* Cycles for a whole HcommWriteNbi through the shared library, into a slot that does nothing. Usage: PROTOCOL
 */
#include <stdio.h>
#include <stdlib.h>

#include "fw_holder.h"
#include "hcomm_nic.h"
#include "kit_base.h"

enum {
    CALLS = 20000000,
    CHAIN = 8
};

static int32_t nothing(void *ctx, void *dst, const void *src, uint64_t len)
{
    (void)ctx, (void)dst, (void)src, (void)len;
    return 0;
}

/* Virtual machines often have no cycle counter, but a dependent register addition takes one cycle. */
static double ns_per_cycle(void)
{
    const uint64_t start_ns = kit_now_ns();
    uint64_t sum = 1;

    for (int i = 0; i < CALLS; i++) {
#pragma GCC unroll 8
        for (int link = 0; link < CHAIN; link++) {
            sum += start_ns;
            __asm__ volatile("" : "+r"(sum));
        }
    }
    return (double)(kit_now_ns() - start_ns) / CALLS / CHAIN;
}

int main(int argc, char **argv)
{
    const EndpointDesc here = {.protocol = (CommProtocol)strtol(argc > 1 ? argv[1] : "2", NULL, 10),
                               .commAddr.addr = {htonl(INADDR_LOOPBACK)},
                               .loc.locType = ENDPOINT_LOC_TYPE_HOST};
    EndpointHandle endpoint = NULL;
    ChannelHandle channel = 0;
    HcommChannelDesc desc;
    uint32_t port = 0;
    int32_t results = 0;

    HcommChannelDescInit(&desc, 1);
    desc.remoteEndpoint = here;
    desc.role = HCOMM_SOCKET_ROLE_SERVER;
    if (HcommEndpointCreate(&here, &endpoint) != 0 || HcommEndpointGetListenPort(endpoint, &port) != 0)
        return 2;
    desc.port = (uint16_t)port;
    if (HcommChannelCreate(endpoint, COMM_ENGINE_CPU, &desc, 1, &channel) != 0)
        return 2;
    ((struct fw_channel *)fw_channel_decode(channel))->ops.writeNbi = nothing;

    ns_per_cycle();
    const uint64_t start_ns = kit_now_ns();
    for (int i = 0; i < CALLS; i++)
        results |= HcommWriteNbi(channel, &desc, &port, sizeof port);
    const double call_ns = (double)(kit_now_ns() - start_ns) / CALLS;
    printf("{\"cycles\":%.2f}\n", call_ns / ns_per_cycle());
    return results != 0;
}
