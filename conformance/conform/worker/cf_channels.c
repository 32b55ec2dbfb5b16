/* Channels. Create and getStatus may block until the peer arrives, so neither end waits for the other's. */
#include <stdio.h>

#include "abi_names.h"
#include "cf_world.h"

enum {
    HEAD_START_MS = 500,
    BLOCKED_HEAD_START_MS = 10
};

void cf_describe_channel(struct cf_world *w, uint32_t index, uint32_t side, uint16_t port)
{
    struct cf_channel *channel = &w->channels[index];
    HcommChannelDesc *desc = &channel->desc;

    snprintf(channel->name, sizeof(channel->name), "conform-%012lx-%u", w->plan->nonce >> 16,
             w->channels_made++);
    HcommChannelDescInit(desc, 1);
    desc->remoteEndpoint = w->paired ? w->peer_desc : w->desc;
    cf_settings_fill_channel(&w->settings, desc);
    desc->notifyNum = w->notify_num;
    desc->exchangeAllMems = true;
    desc->role = side == CF_SERVER ? HCOMM_SOCKET_ROLE_SERVER : HCOMM_SOCKET_ROLE_CLIENT;
    desc->port = port;
    desc->channelName = channel->name;
}

static uint16_t choose_port(struct cf_world *w, uint32_t index)
{
    uint32_t port = cf_settings_get(&w->plan->settings, "port", w->reuses_port ? w->last_port : 0);

    if (w->facts.needs_listen_port)
        cf_expect_success(ABI_EP_GET_LISTEN_PORT,
                          cf_call(&w->endpoint, ABI_EP_GET_LISTEN_PORT,
                                  &(struct cf_args){{[ABI_PARAM_PORT_OUT] = (uintptr_t)&port}}));
    return port ? (uint16_t)port : cf_claim_free_port(&w->port_claims[index]);
}

HcommChannelDesc *cf_plan_channel(struct cf_world *w, uint32_t index)
{
    if (w->side == CF_SERVER) {
        w->last_port = choose_port(w, index);
        cf_send(&w->last_port, sizeof(w->last_port));
    } else {
        cf_receive(&w->last_port, sizeof(w->last_port));
    }
    cf_describe_channel(w, index, w->side, w->last_port);
    return &w->channels[index].desc;
}

int32_t cf_try_channel(struct cf_world *w, uint32_t index, const char **failed_in)
{
    struct cf_channel *channel = &w->channels[index];
    HcommChannelDesc *desc = cf_lend(w, &channel->desc, sizeof(*desc));
    size_t handles_bytes = desc->memHandleNum * sizeof(*desc->memHandles);

    if (desc->channelName)
        desc->channelName = cf_lend(w, desc->channelName, sizeof(channel->name));
    if (desc->memHandles)
        desc->memHandles = cf_lend(w, desc->memHandles, handles_bytes);
    int32_t result = cf_create_channel(&w->plugin, &w->endpoint, desc, &channel->object, failed_in);
    if (desc->channelName)
        cf_withdraw(w, desc->channelName, sizeof(channel->name));
    if (desc->memHandles)
        cf_withdraw(w, desc->memHandles, handles_bytes);
    cf_withdraw(w, desc, sizeof(*desc));
    return result;
}

void cf_make_channel(struct cf_world *w, uint32_t index)
{
    const char *failed_in;
    int32_t result = cf_try_channel(w, index, &failed_in);

    if (result == HCCL_E_NOT_SUPPORT && w->facts.stage < CF_STAGE_CHANNEL && !cf_caps(&w->plugin) &&
        cf_diag(&w->plugin)) {
        w->facts.diagnostics_only = true;
        cf_publish(&w->facts, w->facts.stage);
        cf_skip("the plugin has diagnostics only");
    }
    if (result == HCCL_E_NOT_SUPPORT && index > 0)
        cf_skip("the plugin answers NOT_SUPPORT for channel number %u of an endpoint", index + 1);
    if (result != HCCL_SUCCESS)
        cf_refused(w, CF_REFUSAL_BY_RESULT,
                   cf_format("%s returned %s", failed_in, cf_result_text(result).text).text);
    if (result != HCCL_SUCCESS)
        cf_fail(cf_format("a channel on port %u with notifyNum %u", w->channels[index].desc.port,
                          w->channels[index].desc.notifyNum)
                    .text,
                "%s returned %s", failed_in, cf_result_text(result).text);
}

int32_t cf_status(const struct cf_world *w, uint32_t index)
{
    int32_t status = HCOMM_CHANNEL_STATUS_READY; /* as the host's starts */
    int32_t result = cf_call(&w->channels[index].object, ABI_CH_GET_STATUS,
                             &(struct cf_args){{[ABI_PARAM_STATUS_OUT] = (uintptr_t)&status}});

    /* A plugin without getStatus must have connected in create. */
    if (result == HCCL_E_NOT_SUPPORT)
        return HCOMM_CHANNEL_STATUS_READY;
    if (result != HCCL_SUCCESS && !w->channels[index].ready)
        cf_refused(w, CF_REFUSAL_BY_STATUS,
                   cf_format("getStatus returned %s", cf_result_text(result).text).text);
    cf_expect_success(ABI_CH_GET_STATUS, result);
    return status;
}

bool cf_poll_ready(struct cf_world *w, uint32_t index, int64_t since_ms)
{
    bool overdue = cf_now_ms() - since_ms > w->plan->timeout_s * 1000;
    int32_t status = cf_status(w, index);

    w->channels[index].ready = status == HCOMM_CHANNEL_STATUS_READY;
    if (w->channels[index].ready || (status == HCOMM_CHANNEL_STATUS_CONNECTING && !overdue))
        return w->channels[index].ready;
    cf_refused(w, status == HCOMM_CHANNEL_STATUS_CONNECTING ? CF_REFUSAL_BY_SILENCE : CF_REFUSAL_BY_STATUS,
               cf_format("getStatus reported %s (%d)", abi_status_name(status), status).text);
    cf_fail("getStatus reports READY (0)", "it reported %s (%d) after %ld ms", abi_status_name(status),
            status, cf_now_ms() - since_ms);
}

void cf_await_ready(struct cf_world *w, uint32_t index)
{
    int64_t since_ms = cf_now_ms();

    while (!w->channels[index].ready && !cf_poll_ready(w, index, since_ms)) {
        if (!w->polls_without_pause)
            cf_sleep_us(cf_now_ms() - since_ms < 20 ? 100 : 1000);
    }
}

void cf_join_channel(struct cf_world *w, uint32_t index)
{
    bool heard = false;

    if (w->side == CF_CLIENT) {
        heard = cf_link_ready(w->facts.connect_blocks ? BLOCKED_HEAD_START_MS : HEAD_START_MS);
        if (!heard)
            w->facts.connect_blocks = true;
    }
    cf_make_channel(w, index);
    if (w->side == CF_SERVER)
        cf_send(&(uint8_t){cf_poll_ready(w, index, cf_now_ms())}, 1);
    cf_await_ready(w, index);
    if (w->side == CF_CLIENT) {
        uint8_t ready_at_once;

        cf_help_until_heard(w);
        cf_receive(&ready_at_once, 1);
        if (heard && ready_at_once && w->facts.stage < CF_STAGE_CHANNEL)
            cf_note("the server reported READY before its client existed; if transfers then fail, check that "
                    "getStatus always writes the status");
    }
    cf_meet_helping(w);
}

void cf_connect(struct cf_world *w, uint32_t index)
{
    cf_doubt(w->channels_made == 0 || cf_cases[w->plan->case_index].fallbacks > 0);
    cf_plan_channel(w, index);
    cf_join_channel(w, index);
    cf_doubt(false);
}

void cf_destroy_channel(struct cf_world *w, uint32_t index)
{
    int32_t result = cf_destroy(&w->channels[index].object, ABI_CH_DESTROY);

    w->channels[index].ready = false;
    if (result != HCCL_SUCCESS && w->checks_teardown && !(w->facts.broken & CF_BIT(ABI_CH_DESTROY)))
        cf_note("channel destroy returned %s, which a host only logs", cf_result_text(result).text);
}
