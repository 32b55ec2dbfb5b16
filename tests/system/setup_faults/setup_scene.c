/*
 * A careful application, for fault-walk: sets up two ends of one protocol, uses them and takes them down.
 * Exits 1 after a call has returned an error, and 3 if calls that succeeded gave a wrong result.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "hcomm_nic.h"
#include "hcomm_nic_diag.h"
#include "kit_base.h"

enum {
    BYTES = 64 << 10,
    PACKETS = 3,
    SRC_PORT = 50000,
    PATIENCE_S = 20,
};

static struct end {
    EndpointDesc desc;
    EndpointHandle endpoint;
    void *memory[2]; /* the heap, then HcommNicMemAlloc */
    HcommMemHandle handles[2];
    CommMem remote[2];
    ChannelHandle channel;
    void *diag_ctx;
    HcommNicDiagAddress address;
} ends[2];

static CommProtocol protocol;
static const HcommNicDiagOps *diag;

static void take_down(void)
{
    for (struct end *end = ends; end < ends + 2; end++) {
        if (end->channel != 0)
            HcommChannelDestroy(&end->channel, 1);
    }
    for (struct end *end = ends; end < ends + 2; end++) {
        if (end->endpoint != NULL)
            HcommEndpointDestroy(end->endpoint);
        free(end->memory[0]);
        if (HcommNicMemFree(end->memory[1]) != HCCL_SUCCESS)
            _exit(3);
    }
}

static void check(int32_t result, const char *call)
{
    if (result == HCCL_SUCCESS)
        return;
    fprintf(stderr, "%.*s: HCCL_E_%s %s\n", (int)strcspn(call, "("), call, HcommNicResultName(result),
            diag != NULL ? diag->lastError() : "");
    /* The other end may know the cause, and logs it when it is asked. */
    for (struct end *end = ends; end < ends + 2; end++) {
        for (int i = 0; i < 2 && end->channel != 0; i++)
            HcommChannelGetStatus(&end->channel, 1, &result);
    }
    exit(1);
}
#define CHECK(call) check(call, #call)

static void require(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "wrong result: %s\n", what);
        exit(3);
    }
}
#define REQUIRE(condition) require(condition, #condition)

static void open_end(struct end *end, const char *address)
{
    EndpointDescInit(&end->desc, 1);
    end->desc.protocol = protocol;
    end->desc.loc.locType = ENDPOINT_LOC_TYPE_HOST;
    REQUIRE(kit_address_parse(address, &end->desc.commAddr));
    CHECK(HcommEndpointCreate(&end->desc, &end->endpoint));
    end->memory[0] = calloc(1, BYTES);
    CHECK(HcommNicMemAlloc(BYTES, &end->memory[1]));
    for (int i = 0; i < 2; i++)
        CHECK(HcommMemReg(end->endpoint, "tag", &(CommMem){COMM_MEM_TYPE_HOST, end->memory[i], BYTES},
                          &end->handles[i]));
}

static void connect_ends(void)
{
    int32_t status[2];
    uint32_t port;

    CHECK(HcommEndpointGetListenPort(ends[1].endpoint, &port));
    for (int i = 1; i >= 0; i--) {
        HcommChannelDesc desc;
        HcommChannelDescInit(&desc, 1);
        desc.remoteEndpoint = ends[!i].desc;
        desc.notifyNum = 1;
        desc.memHandles = ends[i].handles;
        desc.memHandleNum = 1;
        desc.role = (HcommSocketRole)i;
        desc.port = (uint16_t)port;
        CHECK(HcommChannelCreate(ends[i].endpoint, COMM_ENGINE_CPU, &desc, 1, &ends[i].channel));
    }
    do {
        usleep(200);
        CHECK(HcommChannelGetStatus((ChannelHandle[]){ends[0].channel, ends[1].channel}, 2, status));
        check(status[0] > 1 || status[1] > 1 ? HCCL_E_TCP_CONNECT : HCCL_SUCCESS, "connecting");
    } while (status[0] + status[1] > 0);
}

static void move_data(const char *address)
{
    ThreadHandle thread;

    CHECK(HcommThreadAlloc(COMM_ENGINE_CPU, 1, &(uint32_t){1}, &thread));
    open_end(&ends[0], address);
    open_end(&ends[1], address);
    connect_ends();
    for (int i = 0; i < 4; i++) {
        struct end *from = &ends[i % 2], *to = &ends[!(i % 2)];
        const int kind = i / 2;
        uint8_t *source = memset(from->memory[kind], i + 1, BYTES);
        uint32_t descriptor_bytes;
        void *descriptor;

        CHECK(HcommMemExport(to->endpoint, to->handles[kind], &descriptor, &descriptor_bytes));
        CHECK(HcommMemImport(from->endpoint, descriptor, descriptor_bytes, &from->remote[kind]));
        CHECK(HcommWriteWithNotifyOnThread(thread, from->channel, from->remote[kind].addr, source, BYTES, 0));
        CHECK(HcommChannelFence(from->channel)); /* first, so that the target has made no call */
        CHECK(HcommChannelNotifyWait(to->channel, 0, PATIENCE_S));
        REQUIRE(memcmp(to->memory[kind], source, BYTES) == 0);
        usleep(4000); /* both channels go back to the background thread */
    }
    uint8_t *destination = memset(ends[0].memory[0], 0, BYTES);
    CHECK(HcommReadNbi(ends[0].channel, destination, ends[0].remote[1].addr, BYTES));
    CHECK(HcommChannelFence(ends[0].channel));
    REQUIRE(destination[BYTES - 1] == 4);
    CHECK(HcommThreadFree(&thread, 1));
}

/* A device is a number or a name. */
static void open_device(struct end *end, const char *device)
{
    const bool numbered = strlen(device) == 1;
    HcommNicDiagNeighbor neighbor;
    HcommNicDiagCounters counters;
    const void *table;

    CHECK(diag->resolveDevice(
        &(HcommNicDiagDevice){.id = numbered ? device[0] - '0' : 0, .name = numbered ? NULL : device},
        &end->desc));
    CHECK(HcommEndpointCreate(&end->desc, &end->endpoint));
    CHECK(HcommNicEndpointGetExtension(end->endpoint, HCOMM_NIC_DIAG_NAME, HCOMM_NIC_DIAG_VERSION, &table,
                                       &end->diag_ctx));
    CHECK(diag->getAddress(end->diag_ctx, &end->address));
    CHECK(diag->getNeighbor(end->diag_ctx, 0, &neighbor));
    CHECK(diag->getCounters(end->diag_ctx, &counters));
    CHECK(diag->startResponder(end->diag_ctx, 0));
    printf("%s: neighbour '%s', counters %#x\n", end->address.text, neighbor.chassis, counters.present);
}

static void diagnose(char *const *devices)
{
    const HcommNicDiagProbeParams params = {.count = PACKETS, .timeoutUs = 10000000};
    HcommNicDiagSample samples[PACKETS];
    HcommNicDiagFlowResult result;
    HcommNicDiagPath path;

    REQUIRE(HcommNicGetExtension(protocol, HCOMM_NIC_DIAG_NAME, HCOMM_NIC_DIAG_VERSION,
                                 (const void **)&diag) == HCCL_SUCCESS);
    open_device(&ends[0], devices[0]);
    open_device(&ends[1], devices[1]);
    const HcommNicDiagFlow flow = {.peer = ends[1].address, .srcPort = SRC_PORT};
    CHECK(diag->probe(ends[0].diag_ctx, &params, &flow, 1, &result, samples));
    CHECK(result.status);
    REQUIRE(result.received + result.late == result.sent); /* this host's trouble is never the link's loss */
    CHECK(diag->trace(ends[0].diag_ctx, &flow, &(HcommNicDiagTraceParams){0}, &path));
    REQUIRE(path.reached);
}

int main(int argc, char **argv)
{
    char *plugin;

    if (argc != 3 && argc != 4) {
        fputs("Usage: setup_scene PROTOCOL[=PLUGIN.so] ADDRESS | DEVICE DEVICE\n", stderr);
        return 2;
    }
    protocol = (CommProtocol)strtol(argv[1], &plugin, 10);
    atexit(take_down);
    if (*plugin == '=')
        CHECK(HcommNicLoadOnly(plugin + 1));
    CHECK(HcommNicGetPlugin(protocol, NULL, NULL));
    if (argc == 3)
        move_data(argv[2]);
    else
        diagnose(argv + 2);
    return 0;
}
