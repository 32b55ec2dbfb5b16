/* A third party's stage: it changes the last byte of each packet, appends a trailer, and drops some. */
#include <stdlib.h>

#include <hcomm_nic_stage.h>

static const HcommNicStageParam params[] = {
    {.name = "drop_percent", .defaultValue = "0", .max = 100},
    {.name = "restore",
     .defaultValue = "yes",
     .type = HCOMM_NIC_PARAM_CHOICE,
     .choices = (const char *const[]){"no", "yes", NULL}},
};

struct example {
    const HcommNicStageHost *host;
    uint64_t drop_percent;
    int64_t restores;
};

static int32_t create(const HcommNicStageHost *host, const HcommNicStageValue *values, void **ctx)
{
    struct example *example = malloc(sizeof *example);
    if (example == NULL)
        return HCCL_E_MEMORY;
    *example = (struct example){host, (uint64_t)values[0].number, values[1].number};
    *ctx = example;
    return HCCL_SUCCESS;
}

static HcommNicStageVerdict chance(const struct example *example)
{
    return example->host->random(example->host) % 100 < example->drop_percent ? HCOMM_NIC_STAGE_DROP
                                                                              : HCOMM_NIC_STAGE_PASS;
}

static HcommNicStageVerdict outgoing(void *ctx, HcommNicPacket *packet)
{
    const struct example *example = ctx;
    const uint8_t key = (uint8_t)example->host->random(example->host) | 1;

    packet->data[packet->length - 1] ^= key;
    packet->data[packet->length++] = key;
    return chance(example);
}

static HcommNicStageVerdict incoming(void *ctx, HcommNicPacket *packet)
{
    const struct example *example = ctx;

    if (packet->length < 2)
        return HCOMM_NIC_STAGE_DROP;
    packet->length--;
    if (example->restores)
        packet->data[packet->length - 1] ^= packet->data[packet->length];
    return chance(example);
}

const HcommNicStageOps *HcommNicStageGetOps(void)
{
    static const HcommNicStageOps ops = {
        HCOMM_NIC_STAGE_HEADER, "example", outgoing, incoming, create, free, NULL, NULL, params, 2};
    return &ops;
}
