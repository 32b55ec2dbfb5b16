/*
 * A listening socket, shared by every server channel of the process on that address and port. It pairs
 * clients with channels, whichever comes first. Private to the kit; all under the reactor's lock.
 */
#ifndef KIT_LISTENER_H
#define KIT_LISTENER_H

#include "kit_endpoint.h"
#include "kit_link.h"

/* A server channel that waits for its client. */
struct kit_seat {
    struct kit_list node;
    const char *name;
    const struct kit_address *peer; /* the unspecified address admits any */
    /* Called with the seat off the list. It takes the link. */
    void (*on_client)(struct kit_seat *seat, struct kit_link *link, const struct kit_hello *hello);
};

struct kit_listener {
    struct kit_list node;
    struct kit_reactor *reactor;
    const struct kit_plugin *plugin;
    struct kit_address address;
    uint16_t port;
    uint64_t owner_id; /* of the endpoint that opened it */
    size_t references;
    struct kit_watch watch;
    struct kit_timer resume;
    struct kit_list seats;  /* each list is oldest first */
    struct kit_list silent; /* connections that have sent no HELLO yet */
    struct kit_list early;  /* clients whose channel does not exist yet */
    size_t silent_count, early_count;
    bool complained;    /* of a stranger; later ones are logged as information */
    bool cannot_accept; /* and has said so */
};

/* Returns 0 or an errno, and logs nothing. Port 0 opens a new listener on a free port. */
int kit_listener_acquire(const struct kit_endpoint_state *endpoint, uint16_t port, struct kit_listener **out);
void kit_listener_release(struct kit_listener *listener); /* NULL does nothing */

/* Logs why the listener could not be had, and returns the result code. */
int32_t kit_listener_error(const struct kit_endpoint_state *endpoint, uint16_t port, int error);

/* Calls on_client at once if the client is already there. To give up, take the seat off its list. */
void kit_listener_wait(struct kit_listener *listener, struct kit_seat *seat);

/* The oldest client that no channel has taken, or NULL. */
const struct kit_hello *kit_listener_unmatched(const struct kit_listener *listener);

#endif
