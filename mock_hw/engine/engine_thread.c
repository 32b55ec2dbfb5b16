/* The lock, and the thread that plays the hardware while any device is open. */
#include "engine_internal.h"

#include <dlfcn.h>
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

static struct {
    LIST_HEAD(, engine_context) contexts;
    pthread_t thread;
    int wake_fd;
    bool running;
    bool asleep;
    bool pauses; /* for a fork */
    bool paused;
    int cancel_state; /* of the thread that forks */
    int watched_fd;
    void (*serve_watched)(void);
} engine = {.watched_fd = -1};

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the sanitizers' names
extern void __asan_init(void) __attribute__((weak));
extern void __tsan_init(void) __attribute__((weak));
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

int engine_lock(void)
{
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&lock);
    return cancel_state;
}

void engine_unlock(const int *held)
{
    pthread_mutex_unlock(&lock);
    if (held != NULL)
        pthread_setcancelstate(*held, NULL);
}

static int lock_both(void)
{
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&lifecycle);
    pthread_mutex_lock(&lock);
    return cancel_state;
}

static void unlock_both(int cancel_state)
{
    pthread_mutex_unlock(&lifecycle);
    engine_unlock(&cancel_state);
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
    return LIST_FIRST(&engine.contexts);
}

void engine_watch(int fd, void (*serve)(void))
{
    engine.watched_fd = fd;
    engine.serve_watched = serve;
    engine_wake();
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
    static struct pollfd fds[ENGINE_MAX_LINKS + 3];
    ENGINE_LOCKED();

    VALGRIND_DISABLE_ERROR_REPORTING;
    while (engine.running && !engine.paused) {
        const uint64_t now_ns = kit_now_ns();
        const uint64_t fault_ns = engine_faults_tick(now_ns);
        const uint64_t queue_ns = engine_queues_run(now_ns);
        uint64_t deadline_ns = fault_ns < queue_ns ? fault_ns : queue_ns;
        const size_t count = engine_links_watch(fds + 2, &deadline_ns);
        eventfd_t wakes;

        fds[0] = (struct pollfd){.fd = engine.wake_fd, .events = POLLIN};
        fds[1] = (struct pollfd){.fd = engine.watched_fd, .events = POLLIN};
        sleep_until(fds, count + 2, deadline_ns);
        if (fds[0].revents != 0)
            eventfd_read(engine.wake_fd, &wakes);
        engine_links_serve(fds + 2, count);
        if (fds[1].revents != 0) {
            void (*const serve)(void) = engine.serve_watched;
            pthread_mutex_unlock(&lock);
            serve();
            pthread_mutex_lock(&lock);
        }
    }
    VALGRIND_ENABLE_ERROR_REPORTING;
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

/* Gives up the lock meanwhile. */
static void join_thread(void)
{
    engine_wake();
    pthread_mutex_unlock(&lock);
    pthread_join(engine.thread, NULL);
    pthread_mutex_lock(&lock);
}

static void before_fork(void)
{
    const int cancel_state = lock_both();

    engine.cancel_state = cancel_state;
    engine.paused = engine.running && engine.pauses;
    if (engine.paused)
        join_thread();
}

static void after_fork(void)
{
    const bool resumes = engine.paused && engine.running;

    engine.paused = false;
    if (resumes && kit_start_thread(&engine.thread, run, NULL) != 0) {
        engine_decline(EAGAIN, "fork", "the mock cannot start its thread again, so no more data moves");
        engine_queues_abandon();
        release();
    }
    unlock_both(engine.cancel_state);
}

/* As on hardware, the parent's queues are of no use to the child, which may open the device afresh. */
static void after_fork_in_child(void)
{
    if (engine.running) {
        engine_queues_abandon();
        release();
    }
    for (struct engine_context *context; (context = engine_contexts()) != NULL;) {
        LIST_REMOVE(context, of_process);
        context->of_process.le_prev = NULL;
    }
    engine.watched_fd = -1;
    after_fork();
}

/* Before those of any library that calls this one, so that a fork takes that library's locks first. */
__attribute__((constructor)) static void install_fork_handlers(void)
{
    /* Sanitizers do not support the child of a process with threads, and the program may have none of its
     * own. No thread can end in a fork handler under this ThreadSanitizer, of GCC 11 and before. */
    const bool old_sanitizer = __tsan_init != NULL && dlopen("libtsan.so.0", RTLD_LAZY | RTLD_NOLOAD) != NULL;

    engine.pauses = (__asan_init != NULL || __tsan_init != NULL) && !old_sanitizer;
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

    *context = (struct engine_context){.device = device};
    const int cancel_state = lock_both();
    error = engine_events_init(&context->events);
    if (error == 0 && !engine.running && (error = start()) != 0)
        engine_events_fini(&context->events);
    if (error == 0) {
        LIST_INSERT_HEAD(&engine.contexts, context, of_process);
    } else {
        engine_delete(owner);
        errno = error;
    }
    unlock_both(cancel_state);
    return error == 0;
}

void engine_close(void *owner, struct engine_context *context)
{
    const int cancel_state = lock_both();

    if (context->of_process.le_prev != NULL) /* else it was opened before a fork */
        LIST_REMOVE(context, of_process);
    engine_events_fini(&context->events);
    engine_delete(owner);
    if (engine_contexts() == NULL && engine.running) {
        linger();
        engine.running = false;
        join_thread();
        release();
    }
    unlock_both(cancel_state);
}
