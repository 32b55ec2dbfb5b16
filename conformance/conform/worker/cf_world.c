/* The world's start and end, its endpoint, and the choice of routes. */
#include "cf_world.h"

#include <sys/mman.h>
#include <unistd.h>

enum {
    USUAL_NOTIFY_NUM = 8,
    MAX_DEVICES = 16
};

uint64_t cf_below(struct cf_world *w, uint64_t limit)
{
    uint64_t value = kit_random(&w->random);

    return limit > 0 ? value % limit : 0;
}

static enum abi_slot_id first_slot(const struct cf_world *w, uint32_t effects)
{
    uint32_t route = cf_route(w, effects);

    return (enum abi_slot_id)(route < CF_BATCH_ROUTE ? route : CF_NO_SLOT);
}

void cf_choose_slots(struct cf_world *w)
{
    w->fence_slot = first_slot(w, ABI_COMPLETES);
    w->wait_slot = first_slot(w, ABI_WAITS);
}

void cf_world_init(struct cf_world *w, const struct cf_plan *plan)
{
    w->plan = plan;
    w->settings = plan->settings;
    w->budget_ms = plan->budget_ms;
    w->facts = plan->facts;
    w->side = plan->side;
    w->part = cf_cases[plan->case_index].part;
    /* The rule's ID, unlike the case's place in the table, is the same in every version. */
    w->random = plan->seed + w->part;
    for (const char *letter = abi_rules[cf_cases[plan->case_index].rule].id; *letter; letter++)
        w->random = w->random * 131 + (uint8_t)*letter;
    w->started_ms = cf_now_ms();
    w->has_time = true;
    cf_ignore_inherited_listeners();
    w->notify_num = cf_settings_get(&plan->settings, "notifyNum", USUAL_NOTIFY_NUM);
    cf_choose_slots(w);
    for (uint32_t i = 0; i < CF_MAX_CHANNELS; i++)
        w->port_claims[i] = -1;
}

void cf_tolerate(struct cf_world *w, enum cf_refusal refusal, const char *asked)
{
    w->tolerated = refusal;
    w->asked = asked;
}

void cf_refused(const struct cf_world *w, enum cf_refusal refusal, const char *how)
{
    if (w->tolerated >= refusal && !w->asked)
        cf_skip("the plugin refuses the case's descriptor: %s", how);
    if (w->tolerated >= refusal)
        cf_omit(CF_REFUSED, "the plugin refuses %s: %s", w->asked, how);
}

void cf_keep_pace(struct cf_world *w, uint64_t done, uint64_t total, const char *steps)
{
    int64_t allowed_ms = (int64_t)w->plan->timeout_s * 1000 * CF_LONG_TIMEOUTS;
    int64_t spent_ms = cf_now_ms() - w->started_ms;
    /* The pace is judged over a whole timeout, and generously, since a machine may be busy only for a while.
     */
    bool hopeless =
        spent_ms > w->plan->timeout_s * 1000 &&
        (spent_ms > allowed_ms || (uint64_t)spent_ms * total > (uint64_t)allowed_ms * done * 3 / 2);

    if (!cf_both(done >= total || !hopeless))
        cf_omit(CF_CUT_SHORT, "cut short after %lu of %lu %s in %ld s; raise --timeout", done, total, steps,
                spent_ms / 1000);
}

bool cf_has(const struct cf_world *w, uint32_t route)
{
    if (route >= CF_ROUTE_COUNT || !(w->facts.present & CF_BIT(route)) ||
        (w->facts.broken & CF_BIT(cf_route_slot(route))))
        return false;
    /* A signal that nobody consumes may fill a queue. */
    return !(cf_route_effects(route) & ABI_SIGNALS) || w->wait_slot != CF_NO_SLOT;
}

uint32_t cf_route(const struct cf_world *w, uint32_t effects)
{
    uint32_t route = 0;

    while (route < CF_ROUTE_COUNT && (cf_route_effects(route) != effects || !cf_has(w, route)))
        route++;
    return route;
}

uint32_t cf_any_route(struct cf_world *w, uint32_t effects)
{
    uint32_t chosen = CF_ROUTE_COUNT, seen = 0;

    for (uint32_t route = 0; route < CF_ROUTE_COUNT; route++) {
        if (cf_route_effects(route) == effects && cf_has(w, route) && cf_below(w, ++seen) == 0)
            chosen = route;
    }
    return chosen;
}

static uint32_t first_of(const struct cf_world *w, const uint32_t *effects, uint32_t count, const char *what)
{
    for (uint32_t i = 0; i < count; i++) {
        if (cf_route(w, effects[i]) != CF_ROUTE_COUNT)
            return cf_route(w, effects[i]);
    }
    cf_skip("the plugin has no working %s", what);
}

uint32_t cf_mover(const struct cf_world *w)
{
    static const uint32_t effects[] = {ABI_WRITES,
                                       ABI_READS,
                                       ABI_WRITES | ABI_SIGNALS,
                                       ABI_WRITES | ABI_REDUCES,
                                       ABI_READS | ABI_REDUCES,
                                       ABI_WRITES | ABI_REDUCES | ABI_SIGNALS};

    return first_of(w, effects, CF_COUNT(effects), "transfer");
}

uint32_t cf_copier(struct cf_world *w, bool reads)
{
    uint32_t route = cf_any_route(w, reads ? ABI_READS : ABI_WRITES);

    if (route == CF_ROUTE_COUNT)
        route = cf_mover(w);
    cf_need(!(cf_route_effects(route) & ABI_REDUCES), "write or read");
    return route;
}

uint32_t cf_signaller(const struct cf_world *w)
{
    static const uint32_t effects[] = {ABI_SIGNALS, ABI_WRITES | ABI_SIGNALS};

    return first_of(w, effects, CF_COUNT(effects), "notify");
}

enum abi_slot_id cf_timed_wait(const struct cf_world *w)
{
    cf_need(w->wait_slot < ABI_CH_NOTIFY_WAIT_DEFAULT, "notify wait that takes a timeout");
    return w->wait_slot;
}

void *cf_lend(const struct cf_world *w, const void *input, size_t bytes)
{
    return w->withdraws_inputs ? memcpy(cf_map(bytes), input, bytes) : (void *)input;
}

void cf_withdraw(const struct cf_world *w, const void *lent, size_t bytes)
{
    if (w->withdraws_inputs && mprotect((void *)lent, bytes, PROT_NONE) != 0)
        cf_system_failed("protect a page");
}

EndpointDesc cf_describe_endpoint(const struct cf_world *w, const CommAddr *addr)
{
    size_t bytes = addr->type == COMM_ADDR_TYPE_IP_V6 || addr->type == COMM_ADDR_TYPE_EID ? 16 : 4;
    EndpointDesc desc;

    EndpointDescInit(&desc, 1);
    desc.protocol = (CommProtocol)w->plan->protocol;
    desc.commAddr.type = addr->type;
    memcpy(desc.commAddr.raws, addr->raws, bytes);
    desc.loc.locType = ENDPOINT_LOC_TYPE_HOST;
    cf_settings_fill_endpoint(&w->plan->settings, &desc);
    return desc;
}

static bool try_endpoint(struct cf_world *w, EndpointDesc desc, struct cf_text *errors)
{
    const char *failed_in;

    w->desc = desc;
    const EndpointDesc *lent = cf_lend(w, &w->desc, sizeof(w->desc));
    int32_t result = cf_create_endpoint(&w->plugin, lent, &w->endpoint, &failed_in);
    cf_withdraw(w, lent, sizeof(*lent));
    if (result != HCCL_SUCCESS)
        cf_append(errors, "; ", "at %s, %s returned %s", kit_address_spell(&desc.commAddr).text, failed_in,
                  cf_result_text(result).text);
    return result == HCCL_SUCCESS;
}

/* A device that has no address of this host, such as an NPU's port, is known to its diag extension. */
static bool try_diag_device(struct cf_world *w, struct cf_text *errors)
{
    const HcommNicDiagOps *diag = cf_diag(&w->plugin);
    HcommNicDiagDevice device = {.id = w->plan->addr.type == COMM_ADDR_TYPE_ID ? w->plan->addr.id : 0};
    EndpointDesc desc;

    if (!diag || !diag->resolveDevice)
        return false;
    cf_enter("diag resolveDevice");
    int32_t result = diag->resolveDevice(&device, &desc);
    cf_exit();
    return result == HCCL_SUCCESS && try_endpoint(w, desc, errors);
}

static bool try_listed_devices(struct cf_world *w, struct cf_text *errors)
{
    const HcommNicCaps *caps = cf_caps(&w->plugin);
    HcommNicDeviceInfo devices[MAX_DEVICES];
    uint32_t count = 0;

    if (!caps || !caps->getDevices)
        return false;
    cf_enter("caps getDevices");
    int32_t result = caps->getDevices((CommProtocol)w->plan->protocol, devices, MAX_DEVICES, &count);
    cf_exit();
    for (uint32_t i = 0; result == HCCL_SUCCESS && i < count && i < MAX_DEVICES; i++) {
        if (devices[i].up && try_endpoint(w, cf_describe_endpoint(w, &devices[i].addr), errors))
            return true;
    }
    return false;
}

static bool find_endpoint(struct cf_world *w, struct cf_text *errors)
{
    const struct cf_plan *plan = w->plan;
    CommAddr eid = {.type = COMM_ADDR_TYPE_EID, .eid = {[10] = 0xff, [11] = 0xff}};

    if (w->has_desc)
        return try_endpoint(w, w->desc, errors);
    if (try_endpoint(w, cf_describe_endpoint(w, &plan->addr), errors))
        return true;
    if (w->facts.diagnostics_only && (!plan->addr_given || plan->addr.type == COMM_ADDR_TYPE_ID))
        return try_diag_device(w, errors);
    if (plan->addr_given)
        return false;
    memcpy(eid.eid + 12, &plan->addr.addr, sizeof(plan->addr.addr));
    return (plan->addr.type == COMM_ADDR_TYPE_IP_V4 &&
            try_endpoint(w, cf_describe_endpoint(w, &eid), errors)) ||
           try_listed_devices(w, errors);
}

void cf_open_endpoint(struct cf_world *w)
{
    struct cf_text errors = {""};

    cf_doubt(!w->has_desc);
    if (!find_endpoint(w, &errors)) {
        if (w->facts.stage < CF_STAGE_ENDPOINT)
            cf_cannot_run("no usable device for protocol %d: %s; name one with --addr", w->plan->protocol,
                          errors.text);
        cf_refused(w, CF_REFUSAL_BY_RESULT, errors.text);
        cf_fail("an endpoint, as before", "%s", errors.text);
    }
    cf_doubt(false);
    w->has_desc = true;
}

void cf_open_endpoints(struct cf_world *w)
{
    if (!w->endpoint.live)
        cf_open_endpoint(w);
    cf_swap(&w->desc, &w->peer_desc, sizeof(w->desc));
    cf_swap(&(pid_t){getpid()}, &w->peer_pid, sizeof(w->peer_pid));
    w->paired = true;
}

void cf_open_all(struct cf_world *w, uint64_t bytes)
{
    cf_open_endpoints(w);
    cf_add_region(w, 0, bytes, 0);
    cf_connect(w, 0);
}

void cf_close_pair(struct cf_world *w)
{
    if (w->paired)
        cf_meet_helping(w);
    for (uint32_t i = 0; i < CF_MAX_CHANNELS; i++)
        cf_destroy_channel(w, i);
    for (uint32_t i = 0; i < CF_MAX_REGIONS; i++)
        cf_drop_region(w, i);
    w->paired = false;
    w->last_port = 0;
}

void cf_close_all(struct cf_world *w)
{
    cf_close_pair(w);
    int32_t result = cf_destroy(&w->endpoint, ABI_EP_DESTROY);
    if (result != HCCL_SUCCESS && w->checks_teardown && !(w->facts.broken & CF_BIT(ABI_EP_DESTROY)))
        cf_note("endpoint destroy returned %s, which a host only logs", cf_result_text(result).text);
}
