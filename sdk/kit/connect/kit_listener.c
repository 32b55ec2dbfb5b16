#include "kit_listener.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kit_base.h"
#include "kit_socket.h"

/* A real client that is turned away dials again, so these limits bound only what strangers can hold. */
enum {
    MAX_SILENT = 128,
    MAX_EARLY = 512,
    GUEST_LIMIT_S = 10,
    ACCEPT_BATCH = 32,
};
#define ACCEPT_PAUSE_NS (100 * KIT_NS_PER_MS)

struct guest {
    struct kit_list node;
    struct kit_listener *listener;
    struct kit_link *link;
    struct kit_timer deadline;
    struct kit_address source;
    struct kit_hello hello;
    bool greeted;
};

static struct kit_link *free_guest(struct guest *guest)
{
    struct kit_link *link = guest->link;
    if (guest->greeted)
        guest->listener->early_count--;
    else
        guest->listener->silent_count--;
    kit_timer_cancel(guest->listener->reactor, &guest->deadline);
    kit_list_remove(&guest->node);
    free(guest);
    return link;
}

static void turn_away(struct guest *guest, int limit, const char *of_what)
{
    kit_log(HCOMM_NIC_LOG_INFO, "dropped a connection to port %u, at the limit of %d %s",
            guest->listener->port, limit, of_what);
    kit_link_close(free_guest(guest));
}

static bool matches(const struct kit_seat *seat, const struct guest *guest)
{
    return strcmp(seat->name, guest->hello.name) == 0 &&
           (kit_address_compare(seat->peer, &guest->hello.address) == 0 || kit_address_is_any(seat->peer));
}

static void pair(struct kit_seat *seat, struct guest *guest)
{
    const struct kit_hello hello = guest->hello;
    kit_list_remove(&seat->node);
    seat->on_client(seat, free_guest(guest), &hello);
}

static void greet(struct guest *guest)
{
    struct kit_listener *listener = guest->listener;

    /* Over TCP a client is where its packets come from, whatever it says. */
    if (listener->plugin->rendezvous == KIT_RENDEZVOUS_TCP)
        guest->hello.address = guest->source;
    guest->greeted = true;
    listener->silent_count--;
    listener->early_count++;
    kit_list_remove(&guest->node);
    kit_list_append(&listener->early, &guest->node);
    KIT_LIST_EACH (node, &listener->seats) {
        struct kit_seat *seat = KIT_CONTAINER(node, struct kit_seat, node);
        if (matches(seat, guest)) {
            pair(seat, guest);
            return;
        }
    }
    if (listener->early_count > MAX_EARLY)
        turn_away(guest, MAX_EARLY, "that wait for their channel");
}

static void on_guest_ready(struct kit_watch *watch, uint32_t events)
{
    struct kit_link *link = KIT_CONTAINER(watch, struct kit_link, watch);
    struct guest *guest = link->owner;
    struct kit_listener *listener = guest->listener;
    (void)events;

    int error = kit_link_receive(link);
    if (error == 0 && (guest->greeted || link->type != KIT_MESSAGE_HELLO ||
                       !kit_hello_decode(link->body, link->body_bytes, &guest->hello)))
        error = EPROTO;
    if (error == 0) {
        greet(guest);
    } else if (error != EAGAIN) {
        if (error == EPROTO || error == EPROTONOSUPPORT || error == EMSGSIZE) {
            kit_log(listener->complained ? HCOMM_NIC_LOG_INFO : HCOMM_NIC_LOG_WARNING,
                    "dropped a connection to port %u: %s", listener->port, kit_link_strerror(error));
            listener->complained = true;
        }
        if (error == EPROTONOSUPPORT)
            kit_link_refuse(link, HCOMM_CHANNEL_STATUS_FAILED, "the two ends run incompatible releases");
        kit_link_close(free_guest(guest));
    }
}

static void on_guest_due(struct kit_timer *timer)
{
    turn_away(KIT_CONTAINER(timer, struct guest, deadline), GUEST_LIMIT_S, "s without a channel");
}

static void welcome(struct kit_listener *listener, int fd, const struct kit_address *source)
{
    if (listener->silent_count == MAX_SILENT)
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a freed guest has left the list
        turn_away(KIT_CONTAINER(listener->silent.next, struct guest, node), MAX_SILENT, "silent ones");
    struct guest *guest = calloc(1, sizeof *guest);
    if (guest == NULL) {
        close(fd);
        return;
    }
    guest->link = kit_link_open(listener->reactor, fd, EPOLLIN, on_guest_ready, guest);
    if (guest->link == NULL) {
        free(guest);
        return;
    }
    guest->listener = listener;
    guest->source = *source;
    listener->silent_count++;
    kit_list_append(&listener->silent, &guest->node);
    kit_timer_init(&guest->deadline, on_guest_due);
    kit_timer_set(listener->reactor, &guest->deadline, kit_now_ns() + GUEST_LIMIT_S * KIT_NS_PER_S);
    on_guest_ready(&guest->link->watch, EPOLLIN);
}

static void on_connection(struct kit_watch *watch, uint32_t events)
{
    struct kit_listener *listener = KIT_CONTAINER(watch, struct kit_listener, watch);
    (void)events;

    for (int i = 0; i < ACCEPT_BATCH; i++) {
        struct kit_address source = {0};
        int fd = -1;
        const int error = kit_socket_accept(listener->plugin->rendezvous, watch->fd, &fd, &source);
        if (error == 0) {
            listener->cannot_accept = false;
            welcome(listener, fd, &source);
        } else if (error == EAGAIN) {
            return;
        } else if (error != EACCES && error != ECONNABORTED && error != EINTR) {
            /* The connection stays queued, and would wake us without end. */
            if (!listener->cannot_accept)
                kit_log(HCOMM_NIC_LOG_ERROR, "cannot accept on port %u: %s%s", listener->port,
                        kit_strerror(error), kit_socket_advice(error));
            listener->cannot_accept = true;
            kit_reactor_rewatch(listener->reactor, watch, 0);
            kit_timer_set(listener->reactor, &listener->resume, kit_now_ns() + ACCEPT_PAUSE_NS);
            return;
        }
    }
}

static void on_resume(struct kit_timer *timer)
{
    struct kit_listener *listener = KIT_CONTAINER(timer, struct kit_listener, resume);
    if (!kit_reactor_rewatch(listener->reactor, &listener->watch, EPOLLIN))
        kit_timer_set(listener->reactor, timer, kit_now_ns() + ACCEPT_PAUSE_NS);
}

int kit_listener_acquire(const struct kit_endpoint_state *endpoint, uint16_t port, struct kit_listener **out)
{
    struct kit_list *listeners = kit_reactor_listeners(endpoint->reactor);
    struct kit_place place = {endpoint->runtime->plugin, endpoint->face.address, port};

    KIT_LIST_EACH (node, listeners) {
        struct kit_listener *listener = KIT_CONTAINER(node, struct kit_listener, node);
        if (listener->port == port && listener->plugin == endpoint->runtime->plugin &&
            kit_address_compare(&listener->address, &endpoint->face.address) == 0) {
            listener->references++;
            *out = listener;
            return 0;
        }
    }
    struct kit_listener *listener = calloc(1, sizeof *listener);
    if (listener == NULL)
        return ENOMEM;
    listener->watch.on_ready = on_connection;
    int error = kit_socket_listen(&place, &listener->watch.fd);
    if (error == 0 && kit_reactor_watch(endpoint->reactor, &listener->watch, EPOLLIN) != HCCL_SUCCESS) {
        close(listener->watch.fd);
        error = ENOMEM;
    }
    if (error != 0) {
        free(listener);
        return error;
    }
    listener->reactor = endpoint->reactor;
    listener->plugin = endpoint->runtime->plugin;
    listener->address = endpoint->face.address;
    listener->port = place.port;
    listener->owner_id = endpoint->id;
    listener->references = 1;
    kit_timer_init(&listener->resume, on_resume);
    kit_list_init(&listener->seats);
    kit_list_init(&listener->silent);
    kit_list_init(&listener->early);
    kit_list_append(listeners, &listener->node);
    *out = listener;
    return 0;
}

void kit_listener_release(struct kit_listener *listener)
{
    if (listener == NULL || --listener->references != 0)
        return;
    KIT_LIST_EACH (node, &listener->silent)
        kit_link_close(free_guest(KIT_CONTAINER(node, struct guest, node)));
    KIT_LIST_EACH (node, &listener->early)
        kit_link_close(free_guest(KIT_CONTAINER(node, struct guest, node)));
    kit_timer_cancel(listener->reactor, &listener->resume);
    kit_reactor_unwatch(listener->reactor, &listener->watch);
    close(listener->watch.fd);
    kit_list_remove(&listener->node);
    free(listener);
}

int32_t kit_listener_error(const struct kit_endpoint_state *endpoint, uint16_t port, int error)
{
    const int32_t code = error == ENOMEM       ? HCCL_E_MEMORY
                         : error == EADDRINUSE ? HCCL_E_UNAVAIL
                                               : HCCL_E_SYSCALL;
    return KIT_ERROR(code, "cannot listen on %s port %u: %s%s",
                     kit_address_format(&endpoint->face.address).text, port, kit_bind_strerror(error),
                     kit_socket_advice(error));
}

/* A client that gave up while it waited must not take the seat of its successor. */
static bool still_there(const struct guest *guest)
{
    char byte;
    return recv(guest->link->watch.fd, &byte, 1, MSG_PEEK) < 0 && errno == EAGAIN;
}

void kit_listener_wait(struct kit_listener *listener, struct kit_seat *seat)
{
    kit_list_append(&listener->seats, &seat->node);
    KIT_LIST_EACH (node, &listener->early) {
        struct guest *guest = KIT_CONTAINER(node, struct guest, node);
        if (matches(seat, guest) && still_there(guest)) {
            pair(seat, guest);
            return;
        }
    }
}

const struct kit_hello *kit_listener_unmatched(const struct kit_listener *listener)
{
    return kit_list_empty(&listener->early) ? NULL
                                            : &KIT_CONTAINER(listener->early.next, struct guest, node)->hello;
}
