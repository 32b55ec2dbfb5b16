#include "service.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "job.h"

enum {
    TICK_MS = 20,
    SAMPLE_INTERVAL_MS = 1000,
    HANDOVER_WAIT_MS = 3000, /* longer than a piece of a turn, and shorter than a controller's patience */
};

struct call {
    struct call *next;
    struct job *job;
    struct rpc_session *session; /* NULL once it is answered or its controller has gone */
    uint64_t deadline_ms;
};

/* A controller that has opened the station. */
struct user {
    struct rpc_session *session;
    bool wants_counters;
    uint64_t readings_seen[RPC_MAX_DEVICES];
};

struct service {
    const char *log_directory;
    struct station *station;
    struct user users[RPC_MAX_CONNECTIONS];
    size_t user_count;
    struct call *calls;
    size_t call_count;
    int wake_fd;
    struct event *wake;
    struct event *tick; /* runs while there are users */
    uint64_t tick_due_ms;
    uint64_t steady_since_ms;
    uint64_t sample_due_ms;
};

static struct user *find_user(struct service *service, const struct rpc_session *session)
{
    for (size_t i = 0; i < service->user_count; i++) {
        if (service->users[i].session == session)
            return &service->users[i];
    }
    return NULL;
}

static void answer(struct service *service, struct call *call)
{
    const struct rpc_message *request = job_request(call->job);
    struct user *user = find_user(service, call->session);
    struct rpc_message reply = {.limits = service->station->backend.limits};
    job_collect(call->job, &reply);
    if (request->call == RPC_PROBE && user != NULL && user->wants_counters)
        reply.readings = station_take_readings(service->station, user->readings_seen, &reply.reading_count);
    rpc_session_reply(call->session, request, &reply);
    call->session = NULL;
    free(reply.items);
    free(reply.readings);
}

static void remove_call(struct service *service, struct call **place)
{
    struct call *call = *place;
    *place = call->next;
    service->call_count--;
    job_free(call->job);
    free(call);
}

static void settle_calls(struct service *service)
{
    uint64_t now_ms = mon_monotonic_ms();
    for (struct call **place = &service->calls; *place != NULL;) {
        struct call *call = *place;
        bool finished = job_is_finished(call->job);
        bool late = !finished && now_ms >= call->deadline_ms;
        if (call->session != NULL && (finished || late))
            answer(service, call);
        if (late)
            job_cancel(call->job, true);
        if (finished)
            remove_call(service, place);
        else
            place = &call->next;
    }
}

static void on_wake(int fd, short what, void *service)
{
    eventfd_t count = 0;
    (void)what;
    eventfd_read(fd, &count);
    settle_calls(service);
}

static void note_stall(struct service *service, uint64_t now_ms)
{
    if (now_ms > service->tick_due_ms + SERVICE_STALL_MS)
        service->steady_since_ms = now_ms;
}

/* Sampling starts with the first turn, when the devices are open. */
static bool may_sample(const struct service *service)
{
    bool wanted = false;
    for (size_t i = 0; i < service->user_count; i++)
        wanted |= service->users[i].wants_counters;
    return wanted && service->sample_due_ms != 0;
}

static void sample_if_due(struct service *service, uint64_t now_ms)
{
    if (!may_sample(service) || now_ms < service->sample_due_ms)
        return;
    station_sample(service->station);
    bool behind = now_ms - service->sample_due_ms >= SAMPLE_INTERVAL_MS;
    service->sample_due_ms = (behind ? now_ms : service->sample_due_ms) + SAMPLE_INTERVAL_MS;
}

static void on_tick(int fd, short what, void *arg)
{
    struct service *service = arg;
    uint64_t now_ms = mon_monotonic_ms();
    (void)fd, (void)what;
    note_stall(service, now_ms);
    settle_calls(service);
    sample_if_due(service, now_ms);
    service->tick_due_ms = now_ms + TICK_MS;
    if (service->user_count != 0)
        rpc_start_timer(service->tick, TICK_MS);
}

static void close_station(struct service *service)
{
    for (struct call *call = service->calls; call != NULL; call = call->next)
        job_cancel(call->job, false);
    station_destroy(service->station);
    service->station = NULL;
    while (service->calls != NULL)
        remove_call(service, &service->calls);
}

/* The calls of controllers that have left are cancelled, but one may be stuck in a driver. */
static bool await_idle_station(struct service *service, struct mon_error *err)
{
    uint64_t deadline_ms = mon_monotonic_ms() + HANDOVER_WAIT_MS;
    for (const struct unit *busy = NULL;
         service->station != NULL && (busy = station_busy_unit(service->station)) != NULL; mon_sleep_ms(1)) {
        if (mon_monotonic_ms() > deadline_ms)
            return mon_fail(
                err,
                "its device %u has not returned from an earlier controller's call, so the back end "
                "and devices cannot change yet; if that lasts, restart the agent",
                busy->device.config.id);
    }
    return true;
}

static bool admit(struct service *service, struct rpc_session *session, const struct rpc_message *request,
                  struct mon_error *err)
{
    bool matches = service->station != NULL && station_matches(service->station, request);
    if (!matches && service->user_count != 0)
        return mon_fail(err,
                        "another controller is using this agent, with another back end or other devices");
    if (!matches) {
        if (!await_idle_station(service, err))
            return false;
        close_station(service);
        service->station = station_create(request, service->log_directory, err);
    }
    if (service->station == NULL)
        return false;
    if (service->user_count == 0) {
        service->sample_due_ms = 0;
        service->tick_due_ms = service->steady_since_ms = mon_monotonic_ms();
        rpc_start_timer(service->tick, 0);
    }
    if (find_user(service, session) == NULL) {
        struct user *user = &service->users[service->user_count++];
        uint32_t stale = 0;
        *user = (struct user){.session = session, .wants_counters = request->wants_counters};
        free(station_take_readings(service->station, user->readings_seen, &stale));
    }
    return true;
}

static bool check_call(struct service *service, struct rpc_session *session,
                       const struct rpc_message *request, struct mon_error *err)
{
    if (service->call_count >= SERVICE_MAX_CALLS)
        return mon_fail(err, "the agent has its limit of %d calls in progress", SERVICE_MAX_CALLS);
    if (request->call == RPC_OPEN)
        return admit(service, session, request, err);
    if (find_user(service, session) == NULL)
        return mon_fail(err, "the devices are not open");
    for (uint32_t i = 0; i < request->count; i++) {
        if (request->tasks[i].device >= service->station->unit_count)
            return mon_fail(err, "a task names a device that is not open");
    }
    return true;
}

static void start_call(struct service *service, struct rpc_session *session, struct rpc_message *request)
{
    struct call *call = mon_calloc(1, sizeof(*call));
    *call = (struct call){.next = service->calls,
                          .session = session,
                          .deadline_ms = mon_monotonic_ms() + request->work.deadline_ms};
    call->job = job_start(service->station, request, service->wake_fd);
    service->calls = call;
    service->call_count++;
    settle_calls(service);
}

static void on_request(void *arg, struct rpc_session *session, struct rpc_message *request)
{
    struct service *service = arg;
    uint64_t now_ms = mon_monotonic_ms();
    struct mon_error err;
    if (request->call == RPC_STATUS) {
        note_stall(service, now_ms);
        uint64_t steady_ms = now_ms - service->steady_since_ms;
        rpc_session_reply(
            session, request,
            &(struct rpc_message){.steady_ms = steady_ms < UINT32_MAX ? (uint32_t)steady_ms : UINT32_MAX});
        rpc_message_free(request);
        return;
    }
    if (!check_call(service, session, request, &err)) {
        rpc_session_refuse(session, request, err.text);
        rpc_message_free(request);
        return;
    }
    if (request->call == RPC_PROBE && service->sample_due_ms == 0) {
        service->sample_due_ms = now_ms;
        sample_if_due(service, now_ms);
    }
    start_call(service, session, request);
}

static void on_session_end(void *arg, struct rpc_session *session)
{
    struct service *service = arg;
    struct user *user = find_user(service, session);
    if (user != NULL)
        *user = service->users[--service->user_count];
    for (struct call *call = service->calls; call != NULL; call = call->next) {
        if (call->session == session) {
            call->session = NULL;
            job_cancel(call->job, false);
        }
    }
    /* Some plugins poll while they wait, so channels are not kept for nobody. */
    if (user != NULL && service->user_count == 0 &&
        !(service->station->backend.limits.features & HCOMM_NIC_DIAG_HAS_PROBE)) {
        struct rpc_message *none = mon_calloc(1, sizeof(*none));
        *none = (struct rpc_message){.call = RPC_LISTEN, .work.deadline_ms = UINT32_MAX};
        start_call(service, NULL, none);
    }
}

const struct rpc_server_handlers service_handlers = {on_request, on_session_end};

struct service *service_create(struct event_base *base, const char *log_directory, struct mon_error *err)
{
    int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake_fd < 0) {
        mon_error_set(err, "cannot create an eventfd: %s", strerror(errno));
        return NULL;
    }
    struct service *service = mon_calloc(1, sizeof(*service));
    service->log_directory = log_directory;
    service->wake_fd = wake_fd;
    service->wake = rpc_new_event(base, wake_fd, EV_READ | EV_PERSIST, on_wake, service);
    service->tick = rpc_new_event(base, -1, 0, on_tick, service);
    rpc_start_event(service->wake);
    return service;
}

void service_destroy(struct service *service)
{
    if (service == NULL)
        return;
    close_station(service);
    event_free(service->tick);
    event_free(service->wake);
    close(service->wake_fd);
    free(service);
}
