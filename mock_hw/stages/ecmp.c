/* ECMP entropy: chooses the source port that switches hash, once for a flow or anew for each packet. */
#include <stdlib.h>

#include <hcomm_nic_stage.h>

enum {
    FIRST_PORT = 49152
};

enum mode {
    PER_FLOW,
    PER_PACKET
};

static const char *const modes[] = {"per_flow", "per_packet", NULL};
static const HcommNicStageParam params[] = {
    {.name = "mode",
     .defaultValue = "per_flow",
     .help = "per_flow keeps a flow on one path; per_packet sprays it over all of them.",
     .type = HCOMM_NIC_PARAM_CHOICE,
     .choices = modes},
    {.name = "values", .defaultValue = "16384", .help = "How many ports to use.", .min = 1, .max = 16384},
    {.name = "salt",
     .defaultValue = "0",
     .help = "Another salt moves flows to other paths.",
     .max = INT64_MAX},
};

struct ecmp {
    const HcommNicStageHost *host;
    enum mode mode;
    uint64_t values;
    uint64_t salt;
};

static int32_t create(const HcommNicStageHost *host, const HcommNicStageValue *values, void **ctx)
{
    struct ecmp *ecmp = malloc(sizeof *ecmp);
    if (ecmp == NULL)
        return HCCL_E_MEMORY;
    *ecmp = (struct ecmp){host, (enum mode)values[0].number, (uint64_t)values[1].number,
                          host->random(host) ^ (uint64_t)values[2].number};
    *ctx = ecmp;
    return HCCL_SUCCESS;
}

static uint64_t mix(uint64_t z)
{
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

static HcommNicStageVerdict outgoing(void *ctx, HcommNicPacket *packet)
{
    const struct ecmp *ecmp = ctx;
    const uint64_t choice = ecmp->mode == PER_PACKET ? ecmp->host->random(ecmp->host) : packet->flow;

    packet->entropy = (uint16_t)(FIRST_PORT + mix(mix(ecmp->salt) + choice) % ecmp->values);
    return HCOMM_NIC_STAGE_PASS;
}

const HcommNicStageOps *HcommNicStageGetOps(void)
{
    static const HcommNicStageOps ops = {
        .header = HCOMM_NIC_STAGE_HEADER,
        .name = "ecmp",
        .outgoing = outgoing,
        .create = create,
        .destroy = free,
        .params = params,
        .paramCount = sizeof params / sizeof params[0],
    };
    return &ops;
}
