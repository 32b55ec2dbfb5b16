#include "rpc_client.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct pending {
    struct pending *next;
    uint32_t id;
    uint32_t count;
    uint8_t call;
    uint64_t deadline_ms;
    rpc_reply_fn *on_reply; /* NULL for a heartbeat */
    void *arg;
};

struct rpc_client {
    struct event_base *base;
    struct rpc_tls *tls;
    uint32_t timeout_ms;
    rpc_end_fn *on_end;
    void *arg;
    struct rpc_link *link;
    struct event *watchdog;
    struct pending *pending;
    uint32_t last_id;
    uint64_t heard_ms;
    uint64_t checked_ms;
};

static void on_link_end(void *arg, const char *reason)
{
    struct rpc_client *client = arg;
    struct pending *call = client->pending;
    rpc_link_destroy(client->link);
    client->link = NULL;
    client->pending = NULL;
    evtimer_del(client->watchdog);
    client->on_end(client->arg, reason);
    while (call != NULL) {
        struct pending *next = call->next;
        if (call->on_reply != NULL)
            call->on_reply(call->arg, NULL);
        free(call);
        call = next;
    }
}

static bool check_reply(const struct pending *call, const struct rpc_message *reply, struct mon_error *err)
{
    if (reply->kind == RPC_REFUSAL)
        return mon_fail(err, "%s", reply->text);
    if (call == NULL || reply->kind != RPC_REPLY || reply->call != call->call || reply->count != call->count)
        return mon_fail(err, "it sent a reply that matches no call");
    if (reply->call == RPC_HELLO && reply->version != RPC_PROTOCOL_VERSION)
        return mon_fail(err, "the agent speaks protocol %u and this controller %d; deploy the agent again",
                        reply->version, RPC_PROTOCOL_VERSION);
    return true;
}

static bool on_message(void *arg, struct rpc_message *reply, struct mon_error *err)
{
    struct rpc_client *client = arg;
    struct pending **place = &client->pending;
    while (*place != NULL && (*place)->id != reply->id)
        place = &(*place)->next;
    struct pending *call = *place;
    bool ok = check_reply(call, reply, err);
    if (ok) {
        *place = call->next;
        client->heard_ms = mon_monotonic_ms();
        if (call->on_reply != NULL)
            call->on_reply(call->arg, reply);
        free(call);
    }
    rpc_message_free(reply);
    return ok;
}

static uint64_t check_period_ms(const struct rpc_client *client)
{
    return client->timeout_ms / 4 + 1;
}

/* A call may take minutes, so heartbeats tell a busy agent from a stopped one. */
static void on_watchdog(int fd, short what, void *arg)
{
    struct rpc_client *client = arg;
    uint64_t now_ms = mon_monotonic_ms();
    uint64_t due_ms = client->checked_ms + check_period_ms(client);
    bool short_call = false;
    (void)fd, (void)what;
    for (struct pending *call = client->pending; call != NULL; call = call->next) {
        /* Time in which this process did not run is not held against the agent. */
        call->deadline_ms += now_ms > due_ms ? now_ms - due_ms : 0;
        short_call |= call->call < RPC_OPEN;
        if (now_ms >= call->deadline_ms) {
            struct mon_error err;
            mon_error_set(&err, "no answer within probe.rpc_timeout_ms (%u)", client->timeout_ms);
            on_link_end(client, err.text);
            return;
        }
    }
    if (client->pending == NULL)
        return;
    client->checked_ms = now_ms;
    rpc_start_timer(client->watchdog, check_period_ms(client));
    if (!short_call && now_ms - client->heard_ms >= check_period_ms(client))
        rpc_client_call(client, &(struct rpc_message){.call = RPC_STATUS}, NULL, NULL);
}

struct rpc_client *rpc_client_create(struct event_base *base, struct rpc_tls *tls, uint32_t timeout_ms,
                                     rpc_end_fn *on_end, void *arg)
{
    struct rpc_client *client = mon_calloc(1, sizeof(*client));
    *client = (struct rpc_client){base, tls, timeout_ms, on_end, arg, .link = NULL};
    client->watchdog = rpc_new_event(base, -1, 0, on_watchdog, client);
    return client;
}

void rpc_client_destroy(struct rpc_client *client)
{
    while (client->pending != NULL) {
        struct pending *call = client->pending;
        client->pending = call->next;
        free(call);
    }
    rpc_link_destroy(client->link);
    event_free(client->watchdog);
    free(client);
}

bool rpc_client_connect(struct rpc_client *client, const struct sockaddr *address, socklen_t address_size,
                        rpc_reply_fn *on_ready, void *arg, struct mon_error *err)
{
    static const struct rpc_link_handlers handlers = {on_message, on_link_end};
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (connect(fd, address, address_size) != 0 && errno != EINPROGRESS)) {
        mon_error_set(err, "%s", strerror(errno));
        if (fd >= 0)
            close(fd);
        return false;
    }
    client->link = rpc_link_create(client->base, client->tls, fd, false, &handlers, client);
    rpc_client_call(client, &(struct rpc_message){.call = RPC_HELLO, .version = RPC_PROTOCOL_VERSION},
                    on_ready, arg);
    return true;
}

void rpc_client_call(struct rpc_client *client, struct rpc_message *request, rpc_reply_fn *on_reply,
                     void *arg)
{
    struct pending *call = mon_calloc(1, sizeof(*call));
    uint64_t now_ms = mon_monotonic_ms();
    if (client->pending == NULL) {
        client->checked_ms = now_ms;
        rpc_start_timer(client->watchdog, check_period_ms(client));
    }
    request->id = ++client->last_id;
    *call = (struct pending){.next = client->pending,
                             .id = request->id,
                             .count = request->count,
                             .call = request->call,
                             .deadline_ms = now_ms + request->work.deadline_ms + client->timeout_ms,
                             .on_reply = on_reply,
                             .arg = arg};
    client->pending = call;
    rpc_link_send(client->link, request);
}
