/* Connecting, and channels side by side. */
#include <unistd.h>

#include "abi_names.h"
#include "cf_cases.h"

enum {
    DEFAULT_PORT = 60001,
    LATE_US = 250000,
    MAX_LISTENERS = 16
};

static void open_without_channel(struct cf_world *w)
{
    cf_open_endpoints(w);
    cf_add_region(w, 0, CF_USUAL_BYTES, 0);
}

/* With one worker: an endpoint and a region, which a plugin may need before it makes a channel. */
static void open_alone(struct cf_world *w)
{
    void *handle;

    cf_open_endpoint(w);
    cf_register(w, cf_map(CF_USUAL_BYTES), CF_USUAL_BYTES, &handle);
}

void cf_case_connect(struct cf_world *w)
{
    int32_t status = 0;

    open_without_channel(w);
    /* A plugin may listen only where getListenPort says. */
    w->facts.needs_listen_port = w->plan->variant > 0;
    cf_connect(w, 0);
    for (uint32_t i = 0; i < 10; i++) {
        status = cf_status(w, 0);
        if (status != HCOMM_CHANNEL_STATUS_READY)
            cf_fail("the channel stays READY (0)", "getStatus went on to report %s (%d)",
                    abi_status_name(status), status);
        cf_sleep_us(1000);
    }
    int32_t result = cf_call(&w->channels[0].object, ABI_CH_GET_STATUS,
                             &(struct cf_args){{[ABI_PARAM_STATUS_OUT] = (uintptr_t)&status}});
    *(result == HCCL_E_NOT_SUPPORT ? &w->facts.absent : &w->facts.present) |= CF_BIT(ABI_CH_GET_STATUS);
    cf_publish(&w->facts, CF_STAGE_CHANNEL);
    cf_meet();
    int32_t destroyed = cf_destroy(&w->channels[0].object, ABI_CH_DESTROY);
    w->channels[0].ready = false;
    if (destroyed != HCCL_SUCCESS)
        cf_note("channel destroy returned %s, which a host only logs", cf_result_text(destroyed).text);
}

/* The early end transfers the moment that it is READY, whether or not the other exists. */
void cf_case_either_first(struct cf_world *w)
{
    open_without_channel(w);
    cf_plan_channel(w, 0);
    cf_add(w, cf_mover(w), w->part, 1024);
    cf_prepare(w);
    cf_hint(cf_format("the %s was created %d ms before its peer", w->part == CF_CLIENT ? "client" : "server",
                      LATE_US / 1000)
                .text);
    if (w->side != w->part)
        cf_sleep_us(LATE_US);
    cf_doubt(true);
    cf_make_channel(w, 0);
    cf_await_ready(w, 0);
    cf_doubt(false);
    cf_submit(w, w->ops, w->op_count);
    cf_conclude(w);
    cf_exercise(w, 0);
}

static void poll_without_peer(struct cf_world *w, uint32_t polls)
{
    int32_t status = 0;

    for (uint32_t i = 0; i < polls && w->channels[0].object.live; i++) {
        cf_call(&w->channels[0].object, ABI_CH_GET_STATUS,
                &(struct cf_args){{[ABI_PARAM_STATUS_OUT] = (uintptr_t)&status}});
        cf_sleep_us(500);
    }
}

static void abandon_after(struct cf_world *w, uint32_t side, uint16_t port, uint32_t polls)
{
    const char *failed_in;

    cf_describe_channel(w, 0, side, port);
    cf_set_patience(CF_PATIENCE_MAY_BLOCK);
    cf_try_channel(w, 0, &failed_in);
    poll_without_peer(w, polls);
    cf_set_patience(CF_PATIENCE_LONELY);
    cf_destroy_channel(w, 0);
    cf_set_patience(CF_PATIENCE_USUAL);
}

void cf_abandon_channel(struct cf_world *w, uint32_t side, uint16_t port)
{
    abandon_after(w, side, port, 2);
}

/* A port that is free at the server's end, and that nobody is told to listen on. */
static uint16_t unused_port(struct cf_world *w)
{
    uint16_t mine = cf_claim_free_port(&w->port_claims[0]), theirs;

    cf_swap(&mine, &theirs, sizeof(mine));
    return w->side == CF_SERVER ? cf_claim_free_port(&w->port_claims[1]) : theirs;
}

void cf_case_unconnected(struct cf_world *w)
{
    open_without_channel(w);
    cf_hint("the channel had never connected");
    abandon_after(w, w->side, unused_port(w), 0);
    abandon_after(w, w->side, unused_port(w), 3);
}

bool cf_abandon_on_taken_port(struct cf_world *w)
{
    if (w->desc.commAddr.type != COMM_ADDR_TYPE_IP_V4 && w->desc.commAddr.type != COMM_ADDR_TYPE_IP_V6)
        return false;
    uint16_t port = cf_claim_free_port(&w->port_claims[0]);
    int squatter = cf_try_bind(&w->desc.commAddr, port, SOCK_STREAM, false);
    if (squatter < 0)
        return false;
    if (listen(squatter, 1) != 0)
        cf_system_failed("listen on a port");
    cf_hint("another socket was listening on the channel's port");
    abandon_after(w, CF_SERVER, port, 3);
    close(squatter);
    return true;
}

void cf_case_port_taken(struct cf_world *w)
{
    open_alone(w);
    if (!cf_abandon_on_taken_port(w))
        cf_skip("the endpoint has no IP address of this host");
}

void cf_case_not_kept(struct cf_world *w)
{
    w->withdraws_inputs = true;
    cf_hint("each descriptor, name and tag became unreadable when the call that received it returned");
    open_without_channel(w);
    cf_plan_channel(w, 0);
    if (w->side == CF_SERVER)
        cf_sleep_us(LATE_US / 5); /* so that the client has to dial again */
    cf_doubt(true);
    cf_join_channel(w, 0);
    cf_doubt(false);
    cf_exercise(w, 0);
}

/* A plugin need not support memHandles, so nothing is asked of this channel: only a crash fails it. */
void cf_case_handles_not_kept(struct cf_world *w)
{
    const char *failed_in;

    open_without_channel(w);
    cf_need(w->regions[0].registered, "registerMemory");
    HcommChannelDesc *desc = cf_plan_channel(w, 0);
    if (w->side == CF_CLIENT) {
        desc->exchangeAllMems = false;
        desc->memHandles = &w->regions[0].handle;
        desc->memHandleNum = 1;
    }
    w->withdraws_inputs = true;
    cf_hint("the memHandles array became unreadable when create and init had returned");
    cf_set_patience(CF_PATIENCE_MAY_BLOCK);
    cf_try_channel(w, 0, &failed_in);
    poll_without_peer(w, 60);
}

void cf_case_name(struct cf_world *w)
{
    char *name = w->channels[0].name;

    open_without_channel(w);
    HcommChannelDesc *desc = cf_plan_channel(w, 0);
    if (w->part == 0)
        desc->channelName = NULL;
    for (size_t i = strlen(name); i < w->part; i++)
        name[i] = (char)('a' + i % 26);
    cf_doubt(true);
    cf_join_channel(w, 0);
    cf_doubt(false);
    cf_exercise(w, 0);
}

/* A plugin may want one port for each channel, or one for the endpoint. */
static void connect_several(struct cf_world *w, uint32_t count)
{
    w->reuses_port = w->plan->variant > 0;
    open_without_channel(w);
    for (uint32_t i = 0; i < count; i++) {
        if (i == 1 && !w->channels[0].object.ctx)
            cf_skip("the plugin's channel has no ctx, so it serves one at a time");
        cf_connect(w, i);
    }
}

static void destroy_together(struct cf_world *w, uint32_t index)
{
    cf_meet_helping(w);
    cf_destroy_channel(w, index);
    cf_meet();
}

void cf_case_reconnect(struct cf_world *w)
{
    connect_several(w, 1);
    for (uint32_t i = 0; i < 2; i++) {
        cf_exercise(w, 0);
        destroy_together(w, 0);
        cf_hint("an earlier channel of the endpoint had been destroyed");
        cf_connect(w, 0);
    }
    cf_exercise(w, 0);
}

void cf_case_channels(struct cf_world *w)
{
    enum {
        CHANNELS = 3
    };

    connect_several(w, CHANNELS);
    for (uint32_t i = 0; i < CHANNELS; i++)
        cf_exercise(w, i);
    /* A target may have to help: so one end sends at a time, and none does if the help is a wait. */
    for (uint32_t round = 0; round < 8 && w->facts.progress != CF_PROGRESS_WAIT && w->has_time; round++) {
        for (uint32_t i = 0; i < 4 * CHANNELS; i++) {
            uint32_t route = cf_any_route(w, i % 2 ? ABI_READS : ABI_WRITES);
            cf_add(w, route < CF_ROUTE_COUNT ? route : cf_mover(w), round % 2, 1 + cf_below(w, 4 * CF_KIB))
                ->channel = i % CHANNELS;
        }
        cf_run(w);
    }
}

void cf_case_channel_notifies(struct cf_world *w)
{
    uint32_t signaller = cf_signaller(w);
    enum abi_slot_id wait = cf_timed_wait(w);

    connect_several(w, 2);
    if (w->facts.progress == CF_PROGRESS_WAIT)
        cf_skip("a signal may not leave while its target waits on another channel");
    /* Each end signals on one channel and waits on the other, where the peer signals another index. */
    for (uint32_t side = 0; side < 2; side++) {
        if (w->side == side)
            cf_signal(w, signaller, side, side);
        cf_meet_helping(w);
    }
    if (cf_try_wait(w, wait, w->side, !w->side, 1) == HCCL_SUCCESS)
        cf_fail_in(wait, cf_format("a wait on channel %u fails", w->side).text,
                   "it returned 0, although only channel %u had been signalled", !w->side);
    cf_wait(w, !w->side, !w->side);
}

void cf_case_channel_destroy(struct cf_world *w)
{
    connect_several(w, 3);
    cf_hint("another channel of the endpoint had been destroyed");
    destroy_together(w, 0);
    cf_exercise(w, 1);
    destroy_together(w, 2);
    cf_exercise(w, 1);
}

/* The source is unmapped soon afterwards, so a thread that still sends from it crashes. */
void cf_case_busy_destroy(struct cf_world *w)
{
    enum {
        TRANSFERS = 4,
        BYTES = 8 * CF_KIB
    };
    struct cf_op op = {.route = cf_mover(w), .side = CF_CLIENT, .bytes = BYTES};

    cf_need(cf_route_effects(op.route) <= ABI_READS, "write or read");
    if (w->facts.progress == CF_PROGRESS_WAIT)
        cf_skip("transfers stop between the target's waits");
    cf_open_all(w, CF_USUAL_BYTES);
    cf_hint("the client destroyed its channel straight after four transfers, with no fence");
    if (w->side == CF_CLIENT) {
        for (uint32_t i = 0; i < TRANSFERS; i++) {
            op.offsets[CF_CLIENT] = op.offsets[CF_SERVER] = i * BYTES;
            cf_submit(w, &op, 1);
        }
        cf_destroy_channel(w, 0);
    }
    cf_close_all(w);
    cf_sleep_us(20000);
}

static void await_all(struct cf_world *w, uint32_t count)
{
    int64_t since_ms = cf_now_ms();

    for (uint32_t ready = 0; ready < count; cf_sleep_us(200)) {
        ready = 0;
        for (uint32_t i = 0; i < count; i++)
            ready += w->channels[i].ready || cf_poll_ready(w, i, since_ms);
    }
}

void cf_case_never_blocks(struct cf_world *w)
{
    open_alone(w);
    cf_hint("one thread was driving both ends");
    for (uint32_t first = 0; first < 2; first++) {
        uint16_t port = cf_claim_free_port(&w->port_claims[first]);

        for (uint32_t i = 0; i < 2; i++) {
            w->channels_made = first;
            cf_describe_channel(w, i, i ? !first : first, port);
            cf_make_channel(w, i);
            cf_poll_ready(w, i, cf_now_ms());
        }
        await_all(w, 2);
        cf_destroy_channel(w, 0);
        cf_destroy_channel(w, 1);
    }
}

void cf_case_shared_port(struct cf_world *w)
{
    enum {
        CHANNELS = 4
    };

    open_without_channel(w);
    /* The port is the one that the endpoint offers, if it offers one. */
    w->facts.needs_listen_port = cf_has(w, ABI_EP_GET_LISTEN_PORT);
    w->reuses_port = true;
    for (uint32_t i = 0; i < CHANNELS; i++)
        cf_plan_channel(w, i);
    for (uint32_t i = 0; i < CHANNELS; i++) {
        uint32_t index = w->side == CF_SERVER ? i : CHANNELS - 1 - i;
        cf_make_channel(w, index);
        cf_poll_ready(w, index, cf_now_ms());
    }
    await_all(w, CHANNELS);
    cf_hint("the two ends had created their channels in opposite orders");
    for (uint32_t i = 0; i < CHANNELS; i++)
        cf_exercise(w, i);
}

static bool can_listen(const CommAddr *addr, uint16_t port)
{
    int probe = cf_try_bind(addr, port, SOCK_STREAM, true);

    if (probe >= 0)
        close(probe);
    return probe >= 0;
}

void cf_case_default_port(struct cf_world *w)
{
    open_without_channel(w);
    for (int64_t since_ms = cf_now_ms(); w->side == CF_SERVER; cf_sleep_us(20000)) {
        if (w->port_claims[0] < 0)
            w->port_claims[0] = cf_claim_port(DEFAULT_PORT);
        if (w->port_claims[0] >= 0 && can_listen(&w->desc.commAddr, DEFAULT_PORT))
            break;
        if (cf_now_ms() - since_ms > w->plan->timeout_s * 500)
            cf_skip("port %d is in use, or the endpoint's address is not one of this host's", DEFAULT_PORT);
    }
    cf_meet();
    cf_describe_channel(w, 0, w->side, w->side == CF_SERVER ? 0 : DEFAULT_PORT);
    cf_doubt(true);
    cf_join_channel(w, 0);
    cf_doubt(false);
    cf_exercise(w, 0);
}

void cf_case_binds_address(struct cf_world *w)
{
    struct sockaddr_storage listeners[MAX_LISTENERS], any;
    socklen_t sizes[MAX_LISTENERS];
    uint32_t port = 0;

    open_alone(w);
    cf_call(&w->endpoint, ABI_EP_GET_LISTEN_PORT,
            &(struct cf_args){{[ABI_PARAM_PORT_OUT] = (uintptr_t)&port}});
    cf_describe_channel(w, 0, CF_SERVER, cf_claim_free_port(&w->port_claims[0]));
    cf_set_patience(CF_PATIENCE_MAY_BLOCK);
    cf_make_channel(w, 0);
    poll_without_peer(w, 3);
    cf_set_patience(CF_PATIENCE_USUAL);
    for (uint32_t i = cf_list_listeners(listeners, sizes, MAX_LISTENERS); i-- > 0;) {
        CommAddr zero = {.type =
                             listeners[i].ss_family == AF_INET ? COMM_ADDR_TYPE_IP_V4 : COMM_ADDR_TYPE_IP_V6};
        if (memcmp(&any, &listeners[i], cf_socket_address(&zero, cf_port_of(&listeners[i]), &any)) == 0)
            cf_fail(cf_format("listeners on %s alone", kit_address_spell(&w->desc.commAddr).text).text,
                    "port %u is open on every address", cf_port_of(&listeners[i]));
    }
}

/* The strays come from the server's own process, to the sockets that its plugin listens on. */
static void connect_strays(struct cf_world *w)
{
    struct sockaddr_storage listeners[MAX_LISTENERS];
    socklen_t sizes[MAX_LISTENERS];
    uint8_t noise[2048];
    uint32_t strays = 0;

    cf_fill_random(noise, sizeof(noise), w->plan->seed);
    for (uint32_t i = 2 * cf_list_listeners(listeners, sizes, MAX_LISTENERS); i-- > 0;) {
        int stray = socket(listeners[i / 2].ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (stray < 0)
            cf_system_failed("open a socket");
        if (connect(stray, (struct sockaddr *)&listeners[i / 2], sizes[i / 2]) != 0)
            continue;
        strays++;
        if (i % 2)
            send(stray, noise, sizeof(noise), MSG_NOSIGNAL);
    }
    if (strays == 0)
        cf_skip("the plugin listens on no stream socket");
}

void cf_case_stray_bytes(struct cf_world *w)
{
    open_without_channel(w);
    cf_plan_channel(w, 0);
    if (w->side == CF_SERVER) {
        cf_set_patience(CF_PATIENCE_MAY_BLOCK);
        cf_make_channel(w, 0);
        poll_without_peer(w, 2);
        cf_set_patience(CF_PATIENCE_USUAL);
        connect_strays(w);
        cf_hint("one stray connection had sent random bytes, and another nothing");
        poll_without_peer(w, 20);
    }
    cf_meet();
    if (w->side == CF_CLIENT)
        cf_make_channel(w, 0);
    cf_await_ready(w, 0);
    cf_exercise(w, 0);
}

void cf_case_declared_peer(struct cf_world *w)
{
    const char *failed_in;

    open_without_channel(w);
    CommAddr *declared = &cf_plan_channel(w, 0)->remoteEndpoint.commAddr;
    if (declared->type == COMM_ADDR_TYPE_ID)
        cf_skip("the endpoint has no IP address or EID");
    /* A loopback address, in case the server dials it. */
    if (w->side == CF_SERVER && declared->type == COMM_ADDR_TYPE_IP_V4)
        memcpy(declared->raws, (uint8_t[]){127, 0, 77, 7}, 4);
    else if (w->side == CF_SERVER)
        memcpy(declared->raws, (uint8_t[16]){[10] = 0xff, 0xff, 127, 0, 77, 7}, 16);
    cf_set_patience(CF_PATIENCE_MAY_BLOCK);
    if (!cf_both(cf_try_channel(w, 0, &failed_in) == HCCL_SUCCESS))
        return;
    cf_set_patience(CF_PATIENCE_USUAL);
    for (uint32_t i = 0; i < 100; i++) {
        if (cf_status(w, 0) == HCOMM_CHANNEL_STATUS_READY && w->side == CF_SERVER)
            cf_fail(cf_format("the server waits for %s", kit_address_spell(declared).text).text,
                    "it became READY with a client at %s", kit_address_spell(&w->peer_desc.commAddr).text);
        cf_sleep_us(2000);
        cf_meet();
    }
}
