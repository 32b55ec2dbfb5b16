/* Source routing: the sender names every switch on the way, choosing among weighted routes. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include <hcomm_nic_stage.h>

enum {
    MAX_ROUTES = 4096,
    MAX_WEIGHT = 1000000,
    WEIGHT_UNIT = 1000000, /* weights are kept in millionths */
};

static const char *const algorithms[] = {"random_weighted", "round_robin", NULL};
static const HcommNicStageParam params[] = {
    {.name = "routing_string",
     .help = "Routes as DESTINATION:WEIGHT,HOP,HOP..., joined by |, such as \"0:1.0,0,1,2|1:1.0,0,3,1\".",
     .type = HCOMM_NIC_PARAM_TEXT},
    {.name = "path_selection_algorithm",
     .defaultValue = "random_weighted",
     .help =
         "Draw each packet's route by weight, or take the routes in turn, each as often as its weight says.",
     .type = HCOMM_NIC_PARAM_CHOICE,
     .choices = algorithms},
};

struct route {
    uint32_t destination;
    uint32_t hop_count;
    int64_t weight;
    int64_t owed[2]; /* round robin: how far it is behind its share, of data and of other packets */
    uint32_t hops[HCOMM_NIC_PACKET_MAX_HOPS];
};

struct router {
    const HcommNicStageHost *host;
    bool round_robin;
    size_t count;
    struct route routes[]; /* those that start here */
};

static bool skip(const char **at, char wanted)
{
    *at += strspn(*at, " \t\r\n");
    const bool found = **at == wanted;
    *at += found && wanted != '\0';
    return found;
}

static bool read_number(const char **at, uint32_t *number)
{
    *at += strspn(*at, " \t\r\n");
    const size_t digits = strspn(*at, "0123456789");
    *number = (uint32_t)strtoul(*at, NULL, 10);
    *at += digits;
    return digits > 0 && digits < 10;
}

/* Not strtod(), whose decimal point follows the application's locale. */
static bool read_weight(const char **at, int64_t *weight)
{
    uint32_t whole = 0;
    if (!read_number(at, &whole))
        return false;
    *weight = (int64_t)whole * WEIGHT_UNIT;
    if (**at == '.')
        for (int64_t unit = WEIGHT_UNIT / 10; *++*at >= '0' && **at <= '9'; unit /= 10)
            *weight += (**at - '0') * unit;
    return *weight > 0 && *weight <= (int64_t)MAX_WEIGHT * WEIGHT_UNIT;
}

/* Returns NULL, or what is wrong. */
static const char *read_route(const char **at, struct route *route)
{
    if (!read_number(at, &route->destination) || !skip(at, ':'))
        return "expected a device number and a colon, as in 1:1.0,0,3,1";
    if (!read_weight(at, &route->weight))
        return "expected a weight from 0.000001 to 1000000 after the colon";
    while (skip(at, ',')) {
        if (route->hop_count == HCOMM_NIC_PACKET_MAX_HOPS)
            return "it has more than 32 hops";
        if (!read_number(at, &route->hops[route->hop_count++]))
            return "expected a switch number after each comma";
    }
    return skip(at, '|') || skip(at, '\0') ? NULL : "expected a comma before each hop, and | between routes";
}

static bool read_routes(struct router *router, const char *at)
{
    const HcommNicStageHost *host = router->host;
    char why[160];
    char message[300];

    for (uint32_t number = 1; number == 1 || !skip(&at, '\0'); number++) {
        const char *text = at;
        struct route route = {0};
        const char *fault = number > MAX_ROUTES ? "the limit is 4096 routes" : read_route(&at, &route);
        const HcommNicRouteCheck check = fault != NULL ? HCOMM_NIC_ROUTE_IMPOSSIBLE
                                                       : host->checkRoute(host, route.destination, route.hops,
                                                                          route.hop_count, why, sizeof why);
        if (check == HCOMM_NIC_ROUTE_IMPOSSIBLE) {
            const size_t length = strcspn(text, "|");
            snprintf(message, sizeof message, "routing_string, route %u, \"%.*s\": %s", number,
                     length < 80 ? (int)length : 80, text, fault != NULL ? fault : why);
            host->report(host, message);
            return false;
        }
        if (check == HCOMM_NIC_ROUTE_USABLE)
            router->routes[router->count++] = route;
    }
    return true;
}

static int32_t create(const HcommNicStageHost *host, const HcommNicStageValue *values, void **ctx)
{
    size_t most = 1;
    for (const char *at = values[0].text; *at != '\0' && most < MAX_ROUTES; at++)
        most += *at == '|';
    struct router *router = calloc(1, sizeof *router + most * sizeof(struct route));
    if (router == NULL)
        return HCCL_E_MEMORY;
    router->host = host;
    router->round_robin = values[1].number == 1;
    if (!read_routes(router, values[0].text)) {
        free(router);
        return HCCL_E_PARA;
    }
    *ctx = router;
    return HCCL_SUCCESS;
}

static HcommNicStageVerdict outgoing(void *ctx, HcommNicPacket *packet)
{
    struct router *router = ctx;
    /* In one rotation, data and acknowledgements that alternate would each keep to one route. */
    const bool turn = packet->kind != HCOMM_NIC_PACKET_DATA;
    struct route *chosen = NULL;
    int64_t total = 0;

    for (struct route *route = router->routes; route < router->routes + router->count; route++) {
        if (route->destination != packet->destination)
            continue;
        total += route->weight;
        if (router->round_robin) {
            route->owed[turn] += route->weight;
            chosen = chosen == NULL || route->owed[turn] > chosen->owed[turn] ? route : chosen;
        } else if (router->host->random(router->host) % (uint64_t)total < (uint64_t)route->weight) {
            chosen = route;
        }
    }
    if (chosen != NULL) {
        chosen->owed[turn] -= router->round_robin ? total : 0;
        packet->hopCount = (uint16_t)chosen->hop_count;
        memcpy(packet->hops, chosen->hops, sizeof packet->hops);
    }
    return HCOMM_NIC_STAGE_PASS;
}

const HcommNicStageOps *HcommNicStageGetOps(void)
{
    static const HcommNicStageOps ops = {
        .header = HCOMM_NIC_STAGE_HEADER,
        .name = "source_routing",
        .outgoing = outgoing,
        .create = create,
        .destroy = free,
        .params = params,
        .paramCount = sizeof params / sizeof params[0],
    };
    return &ops;
}
