#include "kit_reactor.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "kit_base.h"
#include "kit_thread.h"

enum {
    EVENT_BATCH = 64
};

#define NEVER_NS UINT64_MAX

struct kit_reactor {
    pthread_t thread;
    int epoll_fd;
    int timer_fd;
    size_t references; /* under instance_lock */

    pthread_mutex_t lock;
    _Atomic uint32_t contenders;
    bool stopping;
    /* By descriptor, so that an event for a watch that has just gone finds nothing. */
    struct kit_watch **watches;
    size_t watch_capacity;
    pthread_mutex_t table_lock; /* also held to change those two, so that a fork copies them whole */
    struct kit_list listeners;

    pthread_mutex_t timer_lock;
    struct kit_list timers;
    uint64_t alarm_ns;
};

static pthread_mutex_t instance_lock = PTHREAD_MUTEX_INITIALIZER;
static struct kit_reactor *instance;
static bool fork_handled;

/* Not the reactor's lock: that is held across calls to a device library, whose own handler may have run. */
static void before_fork(void)
{
    pthread_mutex_lock(&instance_lock);
    if (instance != NULL)
        pthread_mutex_lock(&instance->table_lock);
}

static void after_fork(void)
{
    if (instance != NULL)
        pthread_mutex_unlock(&instance->table_lock);
    pthread_mutex_unlock(&instance_lock);
}

/*
 * The thread does not survive a fork, so the child starts afresh. It lets go of the parent's sockets, or it
 * would hide the parent's death and keep its ports. Their numbers stay taken, by a descriptor of no use.
 */
static void after_fork_in_child(void)
{
    struct kit_reactor *inherited = instance;

    after_fork();
    instance = NULL;
    if (inherited == NULL)
        return;
    close(inherited->timer_fd); /* first, so that there is a number free */
    inherited->timer_fd = open("/", O_PATH | O_CLOEXEC);
    dup3(inherited->timer_fd, inherited->epoll_fd, O_CLOEXEC);
    for (size_t fd = 0; fd < inherited->watch_capacity; fd++) {
        if (inherited->watches[fd] != NULL)
            dup3(inherited->timer_fd, (int)fd, O_CLOEXEC);
    }
}

void kit_reactor_lock(struct kit_reactor *reactor)
{
    atomic_fetch_add(&reactor->contenders, 1);
    pthread_mutex_lock(&reactor->lock);
    atomic_fetch_sub(&reactor->contenders, 1);
}

void kit_reactor_unlock(struct kit_reactor *reactor)
{
    pthread_mutex_unlock(&reactor->lock);
}

struct kit_list *kit_reactor_listeners(struct kit_reactor *reactor)
{
    return &reactor->listeners;
}

static void set_alarm(struct kit_reactor *reactor, uint64_t due_ns)
{
    struct itimerspec setting = {0};
    if (due_ns != NEVER_NS)
        setting.it_value = kit_timespec(due_ns > 0 ? due_ns : 1);
    reactor->alarm_ns = due_ns;
    timerfd_settime(reactor->timer_fd, TFD_TIMER_ABSTIME, &setting, NULL);
}

void kit_timer_init(struct kit_timer *timer, void (*on_due)(struct kit_timer *timer))
{
    kit_list_init(&timer->node);
    timer->on_due = on_due;
}

void kit_timer_set(struct kit_reactor *reactor, struct kit_timer *timer, uint64_t due_ns)
{
    pthread_mutex_lock(&reactor->timer_lock);
    if (kit_list_empty(&timer->node)) {
        kit_list_append(&reactor->timers, &timer->node);
        timer->due_ns = due_ns;
    } else if (due_ns < timer->due_ns) {
        timer->due_ns = due_ns;
    }
    if (due_ns < reactor->alarm_ns)
        set_alarm(reactor, due_ns);
    pthread_mutex_unlock(&reactor->timer_lock);
}

void kit_timer_cancel(struct kit_reactor *reactor, struct kit_timer *timer)
{
    pthread_mutex_lock(&reactor->timer_lock);
    kit_list_remove(&timer->node);
    pthread_mutex_unlock(&reactor->timer_lock);
}

static void run_timers(struct kit_reactor *reactor)
{
    const uint64_t now_ns = kit_now_ns();
    uint64_t next_ns = NEVER_NS;
    struct kit_list due;

    kit_list_init(&due);
    pthread_mutex_lock(&reactor->timer_lock);
    reactor->alarm_ns = 0; /* callbacks need not set the alarm: that is done once, below */
    KIT_LIST_EACH (node, &reactor->timers) {
        if (KIT_CONTAINER(node, struct kit_timer, node)->due_ns <= now_ns) {
            kit_list_remove(node);
            kit_list_append(&due, node);
        }
    }
    while (!kit_list_empty(&due)) {
        struct kit_timer *timer = KIT_CONTAINER(due.next, struct kit_timer, node);
        kit_list_remove(&timer->node);
        pthread_mutex_unlock(&reactor->timer_lock);
        timer->on_due(timer);
        pthread_mutex_lock(&reactor->timer_lock);
    }
    KIT_LIST_EACH (node, &reactor->timers) {
        const uint64_t due_ns = KIT_CONTAINER(node, struct kit_timer, node)->due_ns;
        next_ns = due_ns < next_ns ? due_ns : next_ns;
    }
    set_alarm(reactor, next_ns); /* which also clears the expiry */
    pthread_mutex_unlock(&reactor->timer_lock);
}

/*
 * Zeroed, and on pages of its own. A forked child's handler reads it, and before Linux 5.12 the child lacks
 * any page that has registered memory on it.
 */
static void *allocate_for_fork(size_t bytes)
{
    const size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    const size_t rounded = (bytes + page_bytes - 1) / page_bytes * page_bytes;
    void *memory = aligned_alloc(page_bytes, rounded);
    return memory != NULL ? memset(memory, 0, rounded) : NULL;
}

static bool grow_table(struct kit_reactor *reactor, size_t capacity)
{
    pthread_mutex_lock(&reactor->table_lock);
    struct kit_watch **watches = allocate_for_fork(capacity * sizeof(struct kit_watch *));
    if (watches != NULL) {
        for (size_t i = 0; i < reactor->watch_capacity; i++)
            watches[i] = reactor->watches[i];
        free(reactor->watches);
        reactor->watches = watches;
        reactor->watch_capacity = capacity;
    }
    pthread_mutex_unlock(&reactor->table_lock);
    return watches != NULL;
}

static void set_watch(struct kit_reactor *reactor, size_t index, struct kit_watch *watch)
{
    pthread_mutex_lock(&reactor->table_lock);
    reactor->watches[index] = watch;
    pthread_mutex_unlock(&reactor->table_lock);
}

int32_t kit_reactor_watch(struct kit_reactor *reactor, struct kit_watch *watch, uint32_t events)
{
    const size_t index = (size_t)watch->fd;
    struct epoll_event event = {.events = events, .data.fd = watch->fd};

    if (index >= reactor->watch_capacity && !grow_table(reactor, 2 * index + EVENT_BATCH))
        return KIT_ERROR(HCCL_E_MEMORY, "no memory to watch a descriptor");
    if (epoll_ctl(reactor->epoll_fd, EPOLL_CTL_ADD, watch->fd, &event) != 0)
        return KIT_ERROR(HCCL_E_SYSCALL, "cannot watch a descriptor: %s", kit_strerror(errno));
    set_watch(reactor, index, watch);
    return HCCL_SUCCESS;
}

static bool is_watched(const struct kit_reactor *reactor, const struct kit_watch *watch)
{
    const size_t index = (size_t)watch->fd;
    return watch->fd >= 0 && index < reactor->watch_capacity && reactor->watches[index] == watch;
}

void kit_reactor_unwatch(struct kit_reactor *reactor, struct kit_watch *watch)
{
    if (!is_watched(reactor, watch))
        return;
    set_watch(reactor, (size_t)watch->fd, NULL); /* first, so that no other thread's change brings it back */
    epoll_ctl(reactor->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
}

static bool set_events(const struct kit_reactor *reactor, int fd, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.fd = fd};

    if (events == 0)
        return epoll_ctl(reactor->epoll_fd, EPOLL_CTL_DEL, fd, NULL) == 0 || errno == ENOENT;
    return epoll_ctl(reactor->epoll_fd, EPOLL_CTL_MOD, fd, &event) == 0 ||
           epoll_ctl(reactor->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

/* A ready descriptor with no watch to serve it would keep the thread spinning. */
bool kit_reactor_rewatch(struct kit_reactor *reactor, const struct kit_watch *watch, uint32_t events)
{
    pthread_mutex_lock(&reactor->table_lock);
    const int error = !is_watched(reactor, watch) || set_events(reactor, watch->fd, events) ? 0 : errno;
    pthread_mutex_unlock(&reactor->table_lock);
    if (error != 0)
        kit_log(HCOMM_NIC_LOG_ERROR, "cannot watch a descriptor: %s", kit_strerror(error));
    return error == 0;
}

/* Mutexes are unfair, and a busy reactor would otherwise keep the control plane out. Bounded, for the
 * reverse. */
static void let_callers_in(const struct kit_reactor *reactor)
{
    if (atomic_load(&reactor->contenders) == 0)
        return;
    const uint64_t until_ns = kit_now_ns() + 200 * KIT_NS_PER_US;
    while (atomic_load(&reactor->contenders) != 0 && kit_now_ns() < until_ns)
        sched_yield();
}

static void *run(void *argument)
{
    struct kit_reactor *reactor = argument;
    struct epoll_event events[EVENT_BATCH];
    bool stopping = false;

    pthread_setname_np(pthread_self(), "hcomm-nic");
    while (!stopping) {
        const int count = epoll_wait(reactor->epoll_fd, events, EVENT_BATCH, -1);
        let_callers_in(reactor);
        pthread_mutex_lock(&reactor->lock);
        for (int i = 0; i < count; i++) {
            const size_t index = (size_t)events[i].data.fd;
            if (events[i].data.fd == reactor->timer_fd)
                run_timers(reactor);
            else if (index < reactor->watch_capacity && reactor->watches[index] != NULL)
                reactor->watches[index]->on_ready(reactor->watches[index], events[i].events);
        }
        stopping = reactor->stopping;
        pthread_mutex_unlock(&reactor->lock);
    }
    return NULL;
}

static void destroy(struct kit_reactor *reactor)
{
    if (reactor->timer_fd >= 0)
        close(reactor->timer_fd);
    if (reactor->epoll_fd >= 0)
        close(reactor->epoll_fd);
    pthread_mutex_destroy(&reactor->timer_lock);
    pthread_mutex_destroy(&reactor->table_lock);
    pthread_mutex_destroy(&reactor->lock);
    free(reactor->watches);
    free(reactor);
}

static int start(struct kit_reactor *reactor)
{
    reactor->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    reactor->timer_fd =
        reactor->epoll_fd < 0 ? -1 : timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    struct epoll_event event = {.events = EPOLLIN, .data.fd = reactor->timer_fd};
    if (reactor->timer_fd < 0 || epoll_ctl(reactor->epoll_fd, EPOLL_CTL_ADD, reactor->timer_fd, &event) != 0)
        return errno;
    return kit_start_thread(&reactor->thread, run, reactor);
}

static int32_t create_instance(void)
{
    if (!fork_handled)
        fork_handled = pthread_atfork(before_fork, after_fork, after_fork_in_child) == 0;
    struct kit_reactor *reactor = fork_handled ? allocate_for_fork(sizeof *reactor) : NULL;
    if (reactor == NULL)
        return KIT_ERROR(HCCL_E_MEMORY, "no memory for the progress thread");
    reactor->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    pthread_mutex_init(&reactor->timer_lock, NULL);
    pthread_mutex_init(&reactor->table_lock, NULL);
    kit_list_init(&reactor->listeners);
    kit_list_init(&reactor->timers);
    reactor->alarm_ns = NEVER_NS;

    const int error = start(reactor);
    if (error != 0) {
        destroy(reactor);
        return KIT_ERROR(HCCL_E_SYSCALL, "cannot start the progress thread: %s; see ulimit -n and ulimit -u",
                         kit_strerror(error));
    }
    instance = reactor;
    return HCCL_SUCCESS;
}

int32_t kit_reactor_acquire(struct kit_reactor **reactor)
{
    pthread_mutex_lock(&instance_lock);
    const int32_t result = instance != NULL ? HCCL_SUCCESS : create_instance();
    if (result == HCCL_SUCCESS) {
        instance->references++;
        *reactor = instance;
    }
    pthread_mutex_unlock(&instance_lock);
    return result;
}

void kit_reactor_release(struct kit_reactor *reactor)
{
    pthread_mutex_lock(&instance_lock);
    const bool last = reactor == instance && --reactor->references == 0;
    if (last)
        instance = NULL;
    pthread_mutex_unlock(&instance_lock);
    if (!last)
        return;

    kit_reactor_lock(reactor);
    reactor->stopping = true;
    pthread_mutex_lock(&reactor->timer_lock);
    set_alarm(reactor, 0);
    pthread_mutex_unlock(&reactor->timer_lock);
    kit_reactor_unlock(reactor);
    pthread_join(reactor->thread, NULL);
    destroy(reactor);
}
