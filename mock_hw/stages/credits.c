/*
 * End-to-end credit flow control. A sender holds each data packet until the receiver grants it a credit,
 * and a receiver keeps only so many credits out among all its senders, so an incast cannot overflow a queue.
 *
 * Every message carries running totals, so the next one makes up for any that is lost or late.
 */
#include <stdbool.h>
#include <stdlib.h>

#include <hcomm_nic_stage.h>

enum {
    PATIENCE = 4 /* retry periods after which a silent sender's credits go to the others */
};

static const HcommNicStageParam params[] = {
    {.name = "credits",
     .defaultValue = "64",
     .help = "Data packets that may be on their way to one NIC. Keep it within the smallest queue.",
     .min = 1,
     .max = 65536},
    {.name = "retry_us",
     .defaultValue = "1000",
     .help = "How often a sender without credits asks again. Keep it above the round trip.",
     .min = 1,
     .max = 10000000},
};

/* The header of a data packet, and the whole of a control packet. A total of 0 says nothing. */
struct totals {
    uint64_t sent, wanted; /* by the end that sends this */
    uint64_t granted;      /* to the other end */
};

struct flow {
    struct flow *next;
    uint64_t id;
    /* As a sender. */
    HcommNicPacket *held, *last_held;
    uint64_t sent, wanted, allowed;
    uint64_t told; /* the latest `wanted` that went out */
    /* As a receiver. */
    uint64_t seen, asked, granted;
    uint32_t silent_periods;
};

struct credits {
    const HcommNicStageHost *host;
    struct flow *flows; /* in the order of their turns */
    uint64_t spare;
    uint64_t retry_ns;
    bool timing;
};

static struct flow *find(struct credits *credits, uint64_t id)
{
    struct flow **link = &credits->flows;
    while (*link != NULL && (*link)->id != id)
        link = &(*link)->next;
    if (*link == NULL && (*link = calloc(1, sizeof **link)) != NULL)
        (*link)->id = id;
    if (*link == NULL)
        credits->host->report(credits->host, "out of memory, so a packet is dropped");
    return *link;
}

static void tell(const struct credits *credits, const struct flow *flow, struct totals totals)
{
    credits->host->sendControl(credits->host, flow->id, &totals, sizeof totals);
}

static void keep_time(struct credits *credits)
{
    if (!credits->timing)
        credits->host->setTimer(credits->host, credits->host->now(credits->host) + credits->retry_ns);
    credits->timing = true;
}

/* Sends what the credits allow. Data packets carry the demand; only a sender with none to come must ask. */
static void spend(struct credits *credits, struct flow *flow)
{
    while (flow->held != NULL && flow->sent < flow->allowed) {
        HcommNicPacket *packet = flow->held;
        const struct totals totals = {.sent = ++flow->sent, .wanted = flow->told = flow->wanted};
        flow->held = packet->next;
        credits->host->release(credits->host, packet,
                               HcommNicPacketPush(packet, &totals, sizeof totals) ? HCOMM_NIC_STAGE_PASS
                                                                                  : HCOMM_NIC_STAGE_DROP);
    }
    if (flow->held == NULL)
        return;
    if (flow->told <= flow->sent)
        tell(credits, flow, (struct totals){.wanted = flow->told = flow->wanted});
    keep_time(credits);
}

/* Gives the spare credits to the senders that ask, one each in turn. */
static void grant(struct credits *credits)
{
    struct flow **link = &credits->flows;

    while (credits->spare > 0 && *link != NULL) {
        struct flow *flow = *link;
        if (flow->granted >= flow->asked) {
            link = &flow->next;
            continue;
        }
        credits->spare--;
        tell(credits, flow, (struct totals){.granted = ++flow->granted});
        keep_time(credits);
        struct flow **end = link;
        for (*link = flow->next; *end != NULL;)
            end = &(*end)->next;
        *end = flow;
        flow->next = NULL;
    }
}

/* Takes back the credits up to @sent: their packets have arrived, or never will. */
static void settle(struct credits *credits, struct flow *flow, uint64_t sent)
{
    if (sent > flow->seen && sent <= flow->granted) {
        credits->spare += sent - flow->seen;
        flow->seen = sent;
    }
}

static HcommNicStageVerdict outgoing(void *ctx, HcommNicPacket *packet)
{
    if (packet->kind != HCOMM_NIC_PACKET_DATA)
        return HCOMM_NIC_STAGE_PASS;
    struct flow *flow = find(ctx, packet->flow);
    if (flow == NULL)
        return HCOMM_NIC_STAGE_DROP;
    packet->next = NULL;
    *(flow->held == NULL ? &flow->held : &flow->last_held->next) = packet;
    flow->last_held = packet;
    flow->wanted++;
    spend(ctx, flow);
    return HCOMM_NIC_STAGE_HOLD;
}

static HcommNicStageVerdict incoming(void *ctx, HcommNicPacket *packet)
{
    struct credits *credits = ctx;
    const bool ours = packet->kind == HCOMM_NIC_PACKET_CONTROL && packet->origin == credits->host->position;
    struct totals totals;

    if (!ours && packet->kind != HCOMM_NIC_PACKET_DATA)
        return HCOMM_NIC_STAGE_PASS;
    struct flow *flow = find(credits, packet->flow);
    if (flow == NULL || !HcommNicPacketPull(packet, &totals, sizeof totals))
        return HCOMM_NIC_STAGE_DROP;
    if (totals.granted > flow->allowed) {
        flow->allowed = totals.granted;
        spend(credits, flow);
    }
    if (totals.wanted == 0)
        return HCOMM_NIC_STAGE_PASS;
    flow->silent_periods = 0;
    flow->asked = totals.wanted > flow->asked ? totals.wanted : flow->asked;
    settle(credits, flow, totals.sent);
    if (ours && totals.sent < flow->granted)
        tell(credits, flow, (struct totals){.granted = flow->granted});
    grant(credits);
    return HCOMM_NIC_STAGE_PASS;
}

static void timer(void *ctx)
{
    struct credits *credits = ctx;

    credits->timing = false;
    for (struct flow *flow = credits->flows; flow != NULL; flow = flow->next) {
        if (flow->held != NULL)
            tell(credits, flow, (struct totals){.sent = flow->sent, .wanted = flow->told = flow->wanted});
        if (flow->seen < flow->granted && ++flow->silent_periods > PATIENCE) {
            settle(credits, flow, flow->granted);
            flow->asked = flow->granted;
        }
        if (flow->held != NULL || flow->seen < flow->granted)
            keep_time(credits);
    }
    grant(credits);
}

static void close_flow(void *ctx, uint64_t id)
{
    struct credits *credits = ctx;
    struct flow **link = &credits->flows;

    while (*link != NULL && (*link)->id != id)
        link = &(*link)->next;
    struct flow *flow = *link;
    if (flow == NULL)
        return;
    *link = flow->next;
    while (flow->held != NULL) {
        HcommNicPacket *packet = flow->held;
        flow->held = packet->next;
        credits->host->release(credits->host, packet, HCOMM_NIC_STAGE_DROP);
    }
    settle(credits, flow, flow->granted);
    free(flow);
    grant(credits);
}

static int32_t create(const HcommNicStageHost *host, const HcommNicStageValue *values, void **ctx)
{
    struct credits *credits = malloc(sizeof *credits);
    if (credits == NULL)
        return HCCL_E_MEMORY;
    *credits = (struct credits){
        .host = host, .spare = (uint64_t)values[0].number, .retry_ns = (uint64_t)values[1].number * 1000};
    *ctx = credits;
    return HCCL_SUCCESS;
}

static void destroy(void *ctx)
{
    struct credits *credits = ctx;

    while (credits->flows != NULL) {
        struct flow *flow = credits->flows;
        credits->flows = flow->next;
        free(flow);
    }
    free(credits);
}

const HcommNicStageOps *HcommNicStageGetOps(void)
{
    static const HcommNicStageOps ops = {
        .header = HCOMM_NIC_STAGE_HEADER,
        .name = "credits",
        .outgoing = outgoing,
        .incoming = incoming,
        .create = create,
        .destroy = destroy,
        .timer = timer,
        .closeFlow = close_flow,
        .params = params,
        .paramCount = sizeof params / sizeof params[0],
    };
    return &ops;
}
