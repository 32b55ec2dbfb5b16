#include "watch_http.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <netdb.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "kit_base.h"
#include "kit_thread.h"
#include "mon_text.h"
#include "rpc_address.h"

enum {
    ACCEPT_PAUSE_MS = 100
};

struct arrival {
    struct watch_http *http;
    struct bufferevent *stream;
};

struct watch_http {
    struct evhttp_connection *connections[WATCH_HTTP_MAX_CONNECTIONS]; /* oldest first */
    size_t connection_count;
    struct event_base *base;
    struct evhttp *server;
    struct event *stop_event;
    int stop_fd;
    pthread_t thread;
    pthread_mutex_t mutex;
    char *page;
};

static void serve(struct evhttp_request *request, void *arg)
{
    struct watch_http *http = arg;
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
                      "text/plain; version=0.0.4; charset=utf-8");
    pthread_mutex_lock(&http->mutex);
    int failed = evbuffer_add(evhttp_request_get_output_buffer(request), http->page, strlen(http->page));
    pthread_mutex_unlock(&http->mutex);
    evhttp_send_reply(request, failed ? HTTP_INTERNAL : HTTP_OK, NULL, NULL);
}

static void serve_other(struct evhttp_request *request, void *arg)
{
    (void)arg;
    evhttp_send_error(request, HTTP_NOTFOUND, "Not found; the metrics are at /metrics");
}

static void forget(struct watch_http *http, const struct evhttp_connection *connection)
{
    size_t count = 0;
    for (size_t i = 0; i < http->connection_count; i++) {
        if (http->connections[i] != connection)
            http->connections[count++] = http->connections[i];
    }
    http->connection_count = count;
}

/* libevent would stop watching the descriptor only after closing it, when another thread may have its number.
 */
static void on_close(struct evhttp_connection *connection, void *http)
{
    bufferevent_disable(evhttp_connection_get_bufferevent(connection), EV_READ | EV_WRITE);
    forget(http, connection);
}

/* Clients must not use up the descriptors that the agents need, nor shut a scrape out by staying. */
static void admit(struct watch_http *http, struct evhttp_connection *added)
{
    if (http->connection_count == WATCH_HTTP_MAX_CONNECTIONS) {
        struct evhttp_connection *oldest = http->connections[0];
        shutdown(bufferevent_getfd(evhttp_connection_get_bufferevent(oldest)), SHUT_RDWR);
        forget(http, oldest);
    }
    http->connections[http->connection_count++] = added;
    evhttp_connection_set_closecb(added, on_close, http);
}

static void on_arrival(evutil_socket_t unused, short events, void *arg)
{
    (void)unused;
    (void)events;
    struct arrival *arrival = arg;
    /* Before its first request, libevent 2.1 shows a connection only as the argument of its stream's
     * callbacks. It is NULL once closed. */
    void *connection = NULL;
    bufferevent_getcb(arrival->stream, NULL, NULL, NULL, &connection);
    if (connection != NULL)
        admit(arrival->http, connection);
    bufferevent_decref(arrival->stream);
    free(arrival);
}

/* The stream gets its connection only after this returns, so it is counted a moment later. */
static struct bufferevent *make_stream(struct event_base *base, void *http)
{
    struct bufferevent *stream = mon_allocated(bufferevent_socket_new(base, -1, 0));
    bufferevent_setwatermark(stream, EV_READ, 0, (size_t)2 * WATCH_HTTP_MAX_HEADER_BYTES);
    struct arrival *arrival = mon_calloc(1, sizeof(*arrival));
    *arrival = (struct arrival){http, stream};
    if (event_base_once(base, -1, EV_TIMEOUT, on_arrival, arrival, NULL) == 0)
        bufferevent_incref(stream);
    else
        free(arrival);
    return stream;
}

/* Out of descriptors, the listener would otherwise spin. */
static void pause_accepting(struct evconnlistener *listener, void *arg)
{
    (void)listener;
    (void)arg;
    mon_sleep_ms(ACCEPT_PAUSE_MS);
}

static void stop_loop(evutil_socket_t fd, short events, void *base)
{
    (void)fd;
    (void)events;
    event_base_loopexit(base, NULL);
}

static void *run_loop(void *base)
{
    event_base_dispatch(base);
    return NULL;
}

static bool resolve(const char *text, struct rpc_address *address, struct mon_error *err)
{
    const char *colon = strrchr(text, ':');
    uint64_t port = 0;
    if (colon == NULL || !mon_parse_u64(colon + 1, UINT16_MAX, &port))
        return mon_fail(err, "expected HOST:PORT, such as 127.0.0.1:9810, [::1]:9810 or :9810");
    int brackets = *text == '[' && colon[-1] == ']';
    char *host = mon_format("%.*s", (int)(colon - text) - 2 * brackets, text + brackets);
    bool found = rpc_resolve(*host != '\0' ? host : "0.0.0.0", (uint32_t)port, address, err);
    free(host);
    return found;
}

static void log_address(struct evconnlistener *listener)
{
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof(bound);
    char host[NI_MAXHOST];
    char port[NI_MAXSERV];
    if (getsockname(evconnlistener_get_fd(listener), (struct sockaddr *)&bound, &size) == 0 &&
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV) == 0) {
        bool v6 = bound.ss_family == AF_INET6;
        mon_log_info("metrics at http://%s%s%s:%s/metrics", v6 ? "[" : "", host, v6 ? "]" : "", port);
    }
}

static bool listen_on(struct watch_http *http, const char *address, struct mon_error *err)
{
    struct rpc_address found;
    if (!resolve(address, &found, err))
        return false;
    struct evconnlistener *listener = evconnlistener_new_bind(
        http->base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE, -1,
        &found.any, (int)found.size);
    int cause = errno;
    if (listener == NULL)
        return mon_fail(err, "%s; choose a free port on an address of this host", kit_bind_strerror(cause));
    if (evhttp_bind_listener(http->server, listener) == NULL) {
        evconnlistener_free(listener);
        return mon_fail(err, "out of memory");
    }
    evconnlistener_set_error_cb(listener, pause_accepting);
    log_address(listener);
    return true;
}

static bool make_server(struct watch_http *http, uint32_t timeout_s, struct mon_error *err)
{
    http->stop_fd = eventfd(0, EFD_CLOEXEC);
    http->base = http->stop_fd >= 0 ? event_base_new() : NULL;
    if (http->base != NULL) {
        http->server = evhttp_new(http->base);
        http->stop_event = event_new(http->base, http->stop_fd, EV_READ, stop_loop, http->base);
    }
    if (http->server == NULL || http->stop_event == NULL || event_add(http->stop_event, NULL) != 0 ||
        evhttp_set_cb(http->server, "/metrics", serve, http) != 0)
        return mon_fail(err, "cannot make the server: %s", strerror(errno));
    evhttp_set_gencb(http->server, serve_other, NULL);
    evhttp_set_allowed_methods(http->server, EVHTTP_REQ_GET);
    evhttp_set_max_headers_size(http->server, WATCH_HTTP_MAX_HEADER_BYTES);
    evhttp_set_max_body_size(http->server, 0);
    evhttp_set_timeout(http->server, (int)timeout_s);
    evhttp_set_bevcb(http->server, make_stream, http);
    return true;
}

static bool start_thread(struct watch_http *http, struct mon_error *err)
{
    int cause = kit_start_thread(&http->thread, run_loop, http->base);
    return cause == 0 || mon_fail(err, "cannot start a thread: %s", strerror(cause));
}

static void destroy(struct watch_http *http)
{
    if (http->stop_event != NULL)
        event_free(http->stop_event);
    if (http->server != NULL)
        evhttp_free(http->server);
    if (http->base != NULL)
        event_base_free(http->base);
    if (http->stop_fd >= 0)
        close(http->stop_fd);
    pthread_mutex_destroy(&http->mutex);
    free(http->page);
    free(http);
}

struct watch_http *watch_http_start(const char *address, uint32_t timeout_s, char *page,
                                    struct mon_error *err)
{
    struct watch_http *http = mon_calloc(1, sizeof(*http));
    http->page = page;
    pthread_mutex_init(&http->mutex, NULL);
    if (make_server(http, timeout_s, err) && listen_on(http, address, err) && start_thread(http, err))
        return http;
    mon_error_prefix(err, "--metrics-listen %s", address);
    destroy(http);
    return NULL;
}

void watch_http_publish(struct watch_http *http, char *page)
{
    pthread_mutex_lock(&http->mutex);
    free(http->page);
    http->page = page;
    pthread_mutex_unlock(&http->mutex);
}

void watch_http_stop(struct watch_http *http)
{
    if (http == NULL)
        return;
    eventfd_write(http->stop_fd, 1);
    pthread_join(http->thread, NULL);
    destroy(http);
}
