/*
 * The one background thread of a plugin. It runs handshakes, and serves channels whose owner makes no
 * call. It exists while any endpoint does, blocks all signals, and sleeps when there is nothing to do.
 *
 * Callbacks run with the reactor's lock held, and the control plane takes the same lock, so an object
 * is never destroyed under its callback. Take it before any lock of a channel, never after. It is
 * recursive, so that a plugin need not know whether its caller holds it.
 */
#ifndef KIT_REACTOR_H
#define KIT_REACTOR_H

#include "kit_list.h"
#include "kit_transport.h"

struct kit_reactor;

struct kit_timer {
    struct kit_list node;
    uint64_t due_ns;
    void (*on_due)(struct kit_timer *timer);
};

/* Counted. A forked child gets a reactor of its own. Call both without the lock. */
int32_t kit_reactor_acquire(struct kit_reactor **reactor);
void kit_reactor_release(struct kit_reactor *reactor);

void kit_reactor_lock(struct kit_reactor *reactor);
void kit_reactor_unlock(struct kit_reactor *reactor);

/* The listeners that this reactor's endpoints share. Under the lock. */
struct kit_list *kit_reactor_listeners(struct kit_reactor *reactor);

/* Under the lock. Removing a watch that is not there does nothing; neither call closes the descriptor. */
int32_t kit_reactor_watch(struct kit_reactor *reactor, struct kit_watch *watch, uint32_t events);
void kit_reactor_unwatch(struct kit_reactor *reactor, struct kit_watch *watch);

/*
 * Any thread. With no events the descriptor leaves the set, so that arrivals cost their sender nothing.
 * Does nothing to a watch that is not added. False, and logged, if the system refuses.
 */
bool kit_reactor_rewatch(struct kit_reactor *reactor, const struct kit_watch *watch, uint32_t events);

void kit_timer_init(struct kit_timer *timer, void (*on_due)(struct kit_timer *timer));

/* Any thread. Fires once. A timer that is already set keeps the earlier of the two times. */
void kit_timer_set(struct kit_reactor *reactor, struct kit_timer *timer, uint64_t due_ns);

/* Under the lock. */
void kit_timer_cancel(struct kit_reactor *reactor, struct kit_timer *timer);

#endif
