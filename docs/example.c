/* Moves a greeting over one protocol. Both ends are in this process, to keep it short. */
#include <stdio.h>
#include <stdlib.h>

#include <hcomm_nic.h>

#define CHECK(call)                                                         \
    do {                                                                    \
        const HcommResult result = (call);                                  \
        if (result != HCCL_SUCCESS) {                                       \
            fprintf(stderr, "%s: %s\n", #call, HcommNicResultName(result)); \
            exit(1);                                                        \
        }                                                                   \
    } while (0)

int main(int argc, char **argv)
{
    static char buffers[2][16] = {"hello"};
    const HcommSocketRole roles[2] = {HCOMM_SOCKET_ROLE_CLIENT, HCOMM_SOCKET_ROLE_SERVER};
    EndpointHandle endpoints[2];
    HcommMemHandle regions[2];
    ChannelHandle channels[2];
    EndpointDesc here;

    EndpointDescInit(&here, 1);
    here.protocol = argc > 1 ? (CommProtocol)strtol(argv[1], NULL, 10) : COMM_PROTOCOL_PCIE;
    here.commAddr.type = COMM_ADDR_TYPE_IP_V4;
    here.commAddr.addr.s_addr = htonl(INADDR_LOOPBACK);
    here.loc.locType = ENDPOINT_LOC_TYPE_HOST;
    for (int i = 0; i < 2; i++) {
        const CommMem memory = {COMM_MEM_TYPE_HOST, buffers[i], sizeof buffers[i]};
        CHECK(HcommEndpointCreate(&here, &endpoints[i]));
        CHECK(HcommMemReg(endpoints[i], "greeting", &memory, &regions[i]));
    }

    /* Two real processes carry the port and the descriptor across by their own means. */
    uint32_t port;
    uint32_t descriptor_bytes;
    void *descriptor;
    CommMem remote;
    CHECK(HcommEndpointGetListenPort(endpoints[1], &port));
    CHECK(HcommMemExport(endpoints[1], regions[1], &descriptor, &descriptor_bytes));
    CHECK(HcommMemImport(endpoints[0], descriptor, descriptor_bytes, &remote));

    for (int i = 0; i < 2; i++) {
        HcommChannelDesc desc;
        HcommChannelDescInit(&desc, 1);
        desc.remoteEndpoint = here;
        desc.notifyNum = 1;
        desc.exchangeAllMems = true;
        desc.role = roles[i];
        desc.port = (uint16_t)port;
        CHECK(HcommChannelCreate(endpoints[i], COMM_ENGINE_CPU, &desc, 1, &channels[i]));
    }
    /* The plugin's connect timeout ends this loop, and the write then reports the failure. */
    int32_t status[2];
    do
        CHECK(HcommChannelGetStatus(channels, 2, status));
    while (status[0] == HCOMM_CHANNEL_STATUS_CONNECTING || status[1] == HCOMM_CHANNEL_STATUS_CONNECTING);

    CHECK(HcommWriteWithNotifyNbi(channels[0], remote.addr, buffers[0], sizeof buffers[0], 0));
    CHECK(HcommChannelNotifyWait(channels[1], 0, 10));
    CHECK(HcommChannelFence(channels[0]));
    puts(buffers[1]);

    CHECK(HcommChannelDestroy(channels, 2));
    for (int i = 0; i < 2; i++)
        CHECK(HcommEndpointDestroy(endpoints[i]));
    return 0;
}
