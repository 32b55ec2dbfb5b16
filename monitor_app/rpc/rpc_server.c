#include "rpc_server.h"

#include <errno.h>
#include <event2/listener.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kit_base.h"
#include "mon_text.h"

enum {
    COMPLAINT_INTERVAL_MS = 10000,
    ACCEPT_PAUSE_MS = 200
};

struct rpc_session {
    struct rpc_server *server;
    struct rpc_session *next; /* newest first */
    struct rpc_link *link;
    struct event *greeting_deadline;
    bool greeted;
    char peer[INET6_ADDRSTRLEN];
};

struct rpc_server {
    struct event_base *base;
    struct rpc_tls *tls;
    struct evconnlistener *listener;
    struct event *resume;
    const struct rpc_server_handlers *handlers;
    void *arg;
    struct rpc_session *sessions;
    uint64_t quiet_until_ms;
    uint16_t port;
};

static void end_session(struct rpc_server *server, struct rpc_session *session)
{
    if (session->greeted && server->handlers->on_end != NULL)
        server->handlers->on_end(server->arg, session);
    struct rpc_session **place = &server->sessions;
    while (*place != session)
        place = &(*place)->next;
    *place = session->next;
    rpc_link_destroy(session->link);
    event_free(session->greeting_deadline);
    free(session);
}

/* Strangers must not be able to fill the log. */
static bool may_complain(struct rpc_server *server)
{
    uint64_t now_ms = mon_monotonic_ms();
    if (now_ms < server->quiet_until_ms)
        return false;
    server->quiet_until_ms = now_ms + COMPLAINT_INTERVAL_MS;
    return true;
}

static void on_link_end(void *arg, const char *reason)
{
    struct rpc_session *session = arg;
    if (session->greeted)
        mon_log_debug("the controller at %s has left: %s", session->peer, reason);
    else if (may_complain(session->server))
        mon_log_warning("turned away %s: %s", session->peer, reason);
    end_session(session->server, session);
}

static void on_greeting_deadline(int fd, short what, void *arg)
{
    _Static_assert(RPC_GREETING_TIMEOUT_MS == 10000, "the message names it");
    (void)fd, (void)what;
    on_link_end(arg, "it did not greet within the limit of 10 s, with this release's protocol");
}

static bool on_message(void *arg, struct rpc_message *request, struct mon_error *err)
{
    struct rpc_session *session = arg;
    bool in_order = request->kind == RPC_REQUEST && (request->call == RPC_HELLO) != session->greeted;
    if (in_order && session->greeted) {
        session->server->handlers->on_request(session->server->arg, session, request);
        return true;
    }
    if (in_order) {
        rpc_session_reply(session, request, &(struct rpc_message){.version = RPC_PROTOCOL_VERSION});
        session->greeted = request->version == RPC_PROTOCOL_VERSION;
    }
    if (session->greeted)
        evtimer_del(session->greeting_deadline);
    rpc_message_free(request);
    return in_order || mon_fail(err, "it sent a message out of order");
}

/* When full, the oldest connection that has not greeted gives way, so idle ones cannot lock a controller out.
 */
static bool make_room(struct rpc_server *server)
{
    struct rpc_session *oldest_stranger = NULL;
    size_t count = 0;
    for (struct rpc_session *session = server->sessions; session != NULL; session = session->next, count++)
        oldest_stranger = session->greeted ? oldest_stranger : session;
    if (count >= RPC_MAX_CONNECTIONS && oldest_stranger != NULL)
        end_session(server, oldest_stranger);
    return count < RPC_MAX_CONNECTIONS || oldest_stranger != NULL;
}

static void on_accept(struct evconnlistener *listener, int fd, struct sockaddr *address, int size, void *arg)
{
    static const struct rpc_link_handlers handlers = {on_message, on_link_end};
    struct rpc_server *server = arg;
    (void)listener;
    if (!make_room(server)) {
        if (may_complain(server))
            mon_log_warning("turned away a connection: the limit is %d", RPC_MAX_CONNECTIONS);
        close(fd);
        return;
    }
    struct rpc_session *session = mon_calloc(1, sizeof(*session));
    *session = (struct rpc_session){.server = server, .next = server->sessions};
    server->sessions = session;
    getnameinfo(address, (socklen_t)size, session->peer, sizeof(session->peer), NULL, 0, NI_NUMERICHOST);
    session->link = rpc_link_create(server->base, server->tls, fd, true, &handlers, session);
    session->greeting_deadline = rpc_new_event(server->base, -1, 0, on_greeting_deadline, session);
    rpc_start_timer(session->greeting_deadline, RPC_GREETING_TIMEOUT_MS);
}

/* Out of descriptors, the listener stays readable; a pause keeps that from taking a core. */
static void on_accept_error(struct evconnlistener *listener, void *arg)
{
    struct rpc_server *server = arg;
    if (may_complain(server))
        mon_log_warning("cannot accept a connection: %s", strerror(errno));
    evconnlistener_disable(listener);
    rpc_start_timer(server->resume, ACCEPT_PAUSE_MS);
}

static void on_resume(int fd, short what, void *arg)
{
    struct rpc_server *server = arg;
    (void)fd, (void)what;
    if (evconnlistener_enable(server->listener) != 0)
        on_accept_error(server->listener, server);
}

struct rpc_server *rpc_server_create(struct event_base *base, struct rpc_tls *tls,
                                     const struct sockaddr *address, socklen_t address_size,
                                     const struct rpc_server_handlers *handlers, void *arg,
                                     struct mon_error *err)
{
    struct rpc_server *server = mon_calloc(1, sizeof(*server));
    *server = (struct rpc_server){.base = base, .tls = tls, .handlers = handlers, .arg = arg};
    server->listener = evconnlistener_new_bind(base, on_accept, server,
                                               LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC |
                                                   LEV_OPT_REUSEABLE | LEV_OPT_DISABLED,
                                               -1, address, (int)address_size);
    struct sockaddr_in6 bound = {0}; /* both families keep the port in the same place */
    socklen_t bound_size = sizeof(bound);
    if (server->listener == NULL ||
        getsockname(evconnlistener_get_fd(server->listener), (struct sockaddr *)&bound, &bound_size) != 0 ||
        evconnlistener_enable(server->listener) != 0) {
        mon_error_set(err, "%s", kit_bind_strerror(errno));
        if (server->listener != NULL)
            evconnlistener_free(server->listener);
        free(server);
        return NULL;
    }
    server->port = ntohs(bound.sin6_port);
    evconnlistener_set_error_cb(server->listener, on_accept_error);
    server->resume = rpc_new_event(base, -1, 0, on_resume, server);
    return server;
}

void rpc_server_destroy(struct rpc_server *server)
{
    if (server == NULL)
        return;
    while (server->sessions != NULL)
        end_session(server, server->sessions);
    event_free(server->resume);
    evconnlistener_free(server->listener);
    free(server);
}

uint16_t rpc_server_port(const struct rpc_server *server)
{
    return server->port;
}

void rpc_session_reply(struct rpc_session *session, const struct rpc_message *request,
                       struct rpc_message *reply)
{
    reply->id = request->id;
    reply->call = request->call;
    reply->kind = RPC_REPLY;
    rpc_link_send(session->link, reply);
}

void rpc_session_refuse(struct rpc_session *session, const struct rpc_message *request, const char *reason)
{
    struct rpc_message refusal = {.id = request->id, .call = request->call, .kind = RPC_REFUSAL};
    mon_copy_text(refusal.text, sizeof(refusal.text), reason);
    rpc_link_send(session->link, &refusal);
}
