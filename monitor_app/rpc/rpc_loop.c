#include "rpc_loop.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum {
    MAX_DESCRIPTORS = 65536
};

void rpc_prepare_process(void)
{
    struct rlimit files;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max < MAX_DESCRIPTORS ? files.rlim_max : MAX_DESCRIPTORS;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

static _Noreturn void give_up(const char *step)
{
    mon_log_error("cannot %s the event loop: %s", step, strerror(errno));
    _Exit(MON_EXIT_MISUSE);
}

struct event_base *rpc_new_loop(void)
{
    struct event_config *config = mon_allocated(event_config_new());
    event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);
    struct event_base *base = event_base_new_with_config(config);
    if (base == NULL)
        give_up("create");
    event_config_free(config);
    return base;
}

void rpc_free_loop(struct event_base *base)
{
    /* Links that were just destroyed hold their memory until their deferred callbacks have run. */
    event_base_loop(base, EVLOOP_NONBLOCK);
    event_base_free(base);
}

void rpc_run_loop(struct event_base *base, int flags)
{
    if (event_base_loop(base, flags) < 0)
        give_up("run");
}

struct event *rpc_new_event(struct event_base *base, int fd, short what, event_callback_fn callback,
                            void *arg)
{
    return mon_allocated(event_new(base, fd, what, callback, arg));
}

void rpc_start_event(struct event *event)
{
    if (event_add(event, NULL) != 0)
        give_up("add to");
}

void rpc_start_timer(struct event *timer, uint64_t delay_ms)
{
    struct timeval delay = {(time_t)(delay_ms / 1000), (suseconds_t)(delay_ms % 1000 * 1000)};
    if (evtimer_add(timer, &delay) != 0)
        give_up("add to");
}
