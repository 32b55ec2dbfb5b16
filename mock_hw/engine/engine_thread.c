/* The lock, and the thread that plays the hardware while any device is open. */
#include "engine_internal.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#include "kit_thread.h"

enum {
    POLLS_PER_YIELD = 32,
    LINGER_S = 2, /* a peer that reads nothing for so long is stopped, and must not keep this process */
    LINGER_STEP_US = 200,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Taken first, and held while the thread starts or stops. */
static pthread_mutex_t lifecycle = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t fork_handlers = PTHREAD_ONCE_INIT;

static struct {
    struct engine_context *contexts;
    pthread_t thread;
    int wake_fd;
    bool running;
    bool asleep;
} engine;

int engine_lock(void)
{
    return pthread_mutex_lock(&lock);
}

void engine_unlock(const int *held)
{
    (void)held;
    pthread_mutex_unlock(&lock);
}

void engine_idle(void)
{
    static atomic_uint polls;
    if (atomic_fetch_add_explicit(&polls, 1, memory_order_relaxed) % POLLS_PER_YIELD == 0)
        sched_yield();
}

void engine_wake(void)
{
    if (engine.asleep)
        eventfd_write(engine.wake_fd, 1);
    engine.asleep = false;
}

struct engine_context *engine_contexts(void)
{
    return engine.contexts;
}

static void sleep_until(struct pollfd *fds, size_t count, uint64_t deadline_ns)
{
    const uint64_t now_ns = kit_now_ns();
    const uint64_t wait_ns = deadline_ns > now_ns ? deadline_ns - now_ns : 0;
    const struct timespec wait = {.tv_sec = (time_t)(wait_ns / KIT_NS_PER_S),
                                  .tv_nsec = (long)(wait_ns % KIT_NS_PER_S)};

    engine.asleep = true;
    pthread_mutex_unlock(&lock);
    ppoll(fds, count, deadline_ns == ENGINE_NEVER ? NULL : &wait, NULL);
    pthread_mutex_lock(&lock);
    engine.asleep = false;
}

static void *run(void *unused)
{
    static struct pollfd fds[ENGINE_MAX_LINKS + 2];
    ENGINE_LOCKED();

    while (engine.running) {
        const uint64_t now_ns = kit_now_ns();
        const uint64_t fault_ns = engine_faults_tick(now_ns);
        const uint64_t queue_ns = engine_queues_run(now_ns);
        uint64_t deadline_ns = fault_ns < queue_ns ? fault_ns : queue_ns;
        const size_t count = engine_links_watch(fds + 1, &deadline_ns);
        eventfd_t wakes;

        fds[0] = (struct pollfd){.fd = engine.wake_fd, .events = POLLIN};
        sleep_until(fds, count + 1, deadline_ns);
        if (fds[0].revents != 0)
            eventfd_read(engine.wake_fd, &wakes);
        engine_links_serve(fds + 1, count);
    }
    return unused;
}

static void release(void)
{
    engine_links_close();
    close(engine.wake_fd);
    engine.running = false;
    engine.asleep = false;
}

/* Lets the thread hand over the datagrams that the program has seen complete. Gives up the lock meanwhile. */
static void linger(void)
{
    const uint64_t deadline_ns = kit_now_ns() + LINGER_S * KIT_NS_PER_S;

    while (engine_links_owe_datagrams() && kit_now_ns() < deadline_ns) {
        pthread_mutex_unlock(&lock);
        usleep(LINGER_STEP_US);
        pthread_mutex_lock(&lock);
    }
}

/*
 * For a program that exits with a device open. Taking the lock also lets the thread acknowledge a write that
 * the program has just seen. It is timed, since a signal handler may call exit() while its thread holds it.
 */
__attribute__((destructor)) static void finish_at_exit(void)
{
    struct timespec deadline;

    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += LINGER_S;
    if (pthread_mutex_timedlock(&lock, &deadline) != 0)
        return;
    linger();
    pthread_mutex_unlock(&lock);
}

static void before_fork(void)
{
    pthread_mutex_lock(&lifecycle);
    pthread_mutex_lock(&lock);
}

static void after_fork(void)
{
    pthread_mutex_unlock(&lock);
    pthread_mutex_unlock(&lifecycle);
}

/* As on hardware, the parent's queues are of no use to the child, which may open the device afresh. */
static void after_fork_in_child(void)
{
    if (engine.running) {
        engine_queues_abandon();
        release();
    }
    engine.contexts = NULL;
    after_fork();
}

static void install_fork_handlers(void)
{
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

static int start(void)
{
    int error;

    engine.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (engine.wake_fd < 0)
        return errno;
    error = engine_links_open();
    if (error == 0) {
        engine_faults_start_clock();
        engine.running = true;
        error = kit_start_thread(&engine.thread, run, NULL);
    }
    if (error != 0)
        release();
    return error;
}

bool engine_open(void *owner, struct engine_context *context, struct engine_device *device)
{
    int error;

    pthread_once(&fork_handlers, install_fork_handlers);
    *context = (struct engine_context){.device = device};
    pthread_mutex_lock(&lifecycle);
    pthread_mutex_lock(&lock);
    error = engine_events_init(&context->events);
    if (error == 0 && !engine.running && (error = start()) != 0)
        engine_events_fini(&context->events);
    if (error == 0) {
        context->next = engine.contexts;
        engine.contexts = context;
    } else {
        engine_delete(owner);
        errno = error;
    }
    pthread_mutex_unlock(&lock);
    pthread_mutex_unlock(&lifecycle);
    return error == 0;
}

void engine_close(void *owner, struct engine_context *context)
{
    struct engine_context **at = &engine.contexts;

    pthread_mutex_lock(&lifecycle);
    pthread_mutex_lock(&lock);
    while (*at != NULL && *at != context)
        at = &(*at)->next;
    if (*at != NULL)
        *at = context->next;
    engine_events_fini(&context->events);
    engine_delete(owner);
    if (engine.contexts == NULL && engine.running) {
        linger();
        engine.running = false;
        engine_wake();
        pthread_mutex_unlock(&lock);
        pthread_join(engine.thread, NULL);
        pthread_mutex_lock(&lock);
        release();
    }
    pthread_mutex_unlock(&lock);
    pthread_mutex_unlock(&lifecycle);
}
