#include "rpc_link.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <stdlib.h>
#include <string.h>

enum {
    LENGTH_BYTES = 4,
    MAX_UNSENT_BYTES = 2 * RPC_MAX_MESSAGE_BYTES
};

_Static_assert(RPC_MAX_MESSAGE_BYTES == 16 << 20 && RPC_MAX_TASKS == 65536, "a message below names these");

struct rpc_link {
    struct bufferevent *stream;
    struct event *ending;
    const char *send_failure;
    const struct rpc_link_handlers *handlers;
    void *arg;
    bool secured;
    uint32_t max_bytes;
};

static bool deliver_all(struct rpc_link *link, struct mon_error *err)
{
    struct evbuffer *input = bufferevent_get_input(link->stream);
    uint32_t size = 0;
    while (evbuffer_copyout(input, &size, LENGTH_BYTES) == LENGTH_BYTES) {
        size = ntohl(size);
        if (size > link->max_bytes)
            return mon_fail(err, "it sent a message of %u bytes; the limit is %u", size, link->max_bytes);
        if (evbuffer_get_length(input) < LENGTH_BYTES + size)
            break;
        const uint8_t *bytes = mon_allocated(evbuffer_pullup(input, LENGTH_BYTES + size));
        struct rpc_message *message = rpc_decode(bytes + LENGTH_BYTES, size);
        evbuffer_drain(input, LENGTH_BYTES + size);
        if (message == NULL)
            return mon_fail(err, "it sent a malformed message");
        link->max_bytes = RPC_MAX_MESSAGE_BYTES;
        if (!link->handlers->on_message(link->arg, message, err))
            return false;
    }
    return true;
}

static void on_readable(struct bufferevent *stream, void *arg)
{
    struct rpc_link *link = arg;
    struct mon_error err;
    (void)stream;
    if (!deliver_all(link, &err))
        link->handlers->on_end(link->arg, err.text);
}

static void on_event(struct bufferevent *stream, short what, void *arg)
{
    struct rpc_link *link = arg;
    int system_error = errno;
    const char *tls_error = NULL;
    struct mon_error err;
    link->secured |= (what & BEV_EVENT_CONNECTED) != 0;
    if ((what & (BEV_EVENT_EOF | BEV_EVENT_ERROR)) == 0)
        return;
    for (unsigned long code = 0; (code = bufferevent_get_openssl_error(stream)) != 0;) {
        const char *reason = ERR_GET_LIB(code) == ERR_LIB_SSL ? ERR_reason_error_string(code) : NULL;
        if (reason != NULL && strstr(reason, "unexpected eof") == NULL)
            tls_error = reason;
    }
    ERR_clear_error();
    if (tls_error != NULL && !link->secured)
        mon_error_set(&err, "the TLS handshake failed (%s); both ends need the same key, or none", tls_error);
    else if (tls_error != NULL)
        mon_error_set(&err, "TLS failed: %s", tls_error);
    else if (!link->secured && system_error != 0 && system_error != EAGAIN)
        mon_error_set(&err, "%s", strerror(system_error));
    else if ((what & BEV_EVENT_ERROR) && system_error != 0 && system_error != EAGAIN)
        mon_error_set(&err, "the connection was closed: %s", strerror(system_error));
    else
        mon_error_set(&err, "the connection was closed");
    link->handlers->on_end(link->arg, err.text);
}

static void on_send_failure(int fd, short what, void *arg)
{
    struct rpc_link *link = arg;
    (void)fd, (void)what;
    link->handlers->on_end(link->arg, link->send_failure);
}

/* A peer that vanishes with its machine is noticed within half a minute, even on an idle connection. */
static void tune(int fd)
{
    static const int settings[][3] = {
        {IPPROTO_TCP, TCP_NODELAY, 1},          {SOL_SOCKET, SO_KEEPALIVE, 1},
        {IPPROTO_TCP, TCP_KEEPIDLE, 15},        {IPPROTO_TCP, TCP_KEEPINTVL, 5},
        {IPPROTO_TCP, TCP_USER_TIMEOUT, 30000},
    };
    for (size_t i = 0; i < MON_COUNT(settings); i++)
        setsockopt(fd, settings[i][0], settings[i][1], &settings[i][2], sizeof(int));
}

struct rpc_link *rpc_link_create(struct event_base *base, struct rpc_tls *tls, int fd, bool accepted,
                                 const struct rpc_link_handlers *handlers, void *arg)
{
    struct rpc_link *link = mon_calloc(1, sizeof(*link));
    *link = (struct rpc_link){.handlers = handlers, .arg = arg, .max_bytes = RPC_MAX_HELLO_BYTES};
    tune(fd);
    link->ending = rpc_new_event(base, -1, 0, on_send_failure, link);
    link->stream = mon_allocated(
        bufferevent_openssl_socket_new(base, fd, mon_allocated(rpc_tls_new_connection(tls, accepted)),
                                       accepted ? BUFFEREVENT_SSL_ACCEPTING : BUFFEREVENT_SSL_CONNECTING,
                                       BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS));
    bufferevent_setcb(link->stream, on_readable, NULL, on_event, link);
    bufferevent_enable(link->stream, EV_READ | EV_WRITE);
    return link;
}

void rpc_link_destroy(struct rpc_link *link)
{
    if (link == NULL)
        return;
    bufferevent_free(link->stream);
    event_free(link->ending);
    free(link);
}

void rpc_link_send(struct rpc_link *link, const struct rpc_message *message)
{
    struct evbuffer *output = bufferevent_get_output(link->stream);
    size_t size = 0;
    uint8_t *bytes = link->send_failure == NULL ? rpc_encode(message, &size) : NULL;
    uint32_t length = htonl((uint32_t)size);
    if (bytes == NULL && link->send_failure == NULL)
        link->send_failure = "a message for it passes the limit of 16 MiB or of 65536 tasks";
    else if (evbuffer_get_length(output) > MAX_UNSENT_BYTES)
        link->send_failure = "it does not read what is sent";
    /* One piece of the buffer becomes one TLS record. */
    else if (bytes != NULL &&
             (evbuffer_expand(output, LENGTH_BYTES + size) != 0 ||
              evbuffer_add(output, &length, LENGTH_BYTES) != 0 || evbuffer_add(output, bytes, size) != 0))
        link->send_failure = "out of memory";
    if (link->send_failure != NULL)
        rpc_start_timer(link->ending, 0);
    free(bytes);
}
