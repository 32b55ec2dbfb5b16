/* The event loop. One that cannot be made or used ends the program with a message and status 2. */
#ifndef RPC_LOOP_H
#define RPC_LOOP_H

#include <event2/event.h>

#include "mon_base.h"

/* Makes a closed peer or a full file an error and not a signal, and allows a descriptor for every host. */
void rpc_prepare_process(void);

struct event_base *rpc_new_loop(void) MON_ALLOCATES;
void rpc_free_loop(struct event_base *base);
/* `flags` are those of event_base_loop(). */
void rpc_run_loop(struct event_base *base, int flags);

struct event *rpc_new_event(struct event_base *base, int fd, short what, event_callback_fn callback,
                            void *arg) MON_ALLOCATES;
/* Starts waiting for an event's descriptor or signal. */
void rpc_start_event(struct event *event);
void rpc_start_timer(struct event *timer, uint64_t delay_ms);

#endif
