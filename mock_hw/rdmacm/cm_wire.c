/* SPDX-License-Identifier: Apache-2.0 */
/* The sockets that stand for ports and connections, and their timers. */
#include "cm_mock.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    EVENTS_PER_TURN = 16,
    TIME_WAIT_MS = 2000, /* about Linux's on RoCE */
    REDIAL_MS = 5,
    /* Resolving and connecting take a device some time, and programs such as perftest count on their server
     * to listen by then. This allows for a busy machine too. */
    LISTENER_WAIT_MS = 500,
    BACKLOG_WAIT_MS = 20000, /* for a listener's process to take one more caller */
};

/* All of a list's ids wait equally long, so it is in order. */
TAILQ_HEAD(cm_waiters, cm_id);
static struct cm_waiters redialling = TAILQ_HEAD_INITIALIZER(redialling);
static struct cm_waiters in_time_wait = TAILQ_HEAD_INITIALIZER(in_time_wait);

static struct {
    int poller;
    int timer;
    int spare; /* with which to turn a caller away when descriptors have run out */
    uid_t user;
} wire = {-1, -1, -1, 0};

static void set_timer(void)
{
    const struct cm_id *one = TAILQ_FIRST(&redialling);
    const struct cm_id *other = TAILQ_FIRST(&in_time_wait);
    const struct cm_id *first = one == NULL || (other != NULL && other->due_ns < one->due_ns) ? other : one;
    const struct itimerspec when = {.it_value = kit_timespec(first != NULL ? first->due_ns : 0)};

    timerfd_settime(wire.timer, TFD_TIMER_ABSTIME, &when, NULL);
}

static void start_waiting(struct cm_id *id, struct cm_waiters *waiters, uint64_t delay_ms)
{
    id->waits_in = waiters;
    id->due_ns = kit_now_ns() + delay_ms * KIT_NS_PER_MS;
    TAILQ_INSERT_TAIL(waiters, id, of_waiters);
    set_timer();
}

static void stop_waiting(struct cm_id *id)
{
    if (id->waits_in != NULL)
        TAILQ_REMOVE(id->waits_in, id, of_waiters);
    id->waits_in = NULL;
}

static int watch(int fd, struct cm_socket *socket)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = socket};
    return epoll_ctl(wire.poller, EPOLL_CTL_ADD, fd, &event) == 0 ? 0 : errno;
}

void cm_wire_abandon(void)
{
    int *const fds[] = {&wire.poller, &wire.timer, &wire.spare};

    for (size_t i = 0; i < KIT_COUNT(fds); i++) {
        if (*fds[i] >= 0)
            close(*fds[i]);
        *fds[i] = -1;
    }
}

int cm_wire_open(void (*serve)(void))
{
    wire.user = geteuid();
    if ((wire.poller = epoll_create1(EPOLL_CLOEXEC)) < 0 || (wire.spare = mock_socket(-1)) < 0 ||
        (wire.timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC)) < 0 ||
        watch(wire.timer, NULL) != 0) {
        const int error = errno;
        cm_wire_abandon();
        return error;
    }
    hcomm_mock_cm_watch(wire.poller, serve);
    return 0;
}

static socklen_t name_of(const struct cm_id *id, const struct kit_address *address, uint16_t port,
                         struct sockaddr_un *name)
{
    return mock_socket_name(name, "%u/cm/%x/%s/%u", (unsigned)wire.user, id->public.ps,
                            kit_address_format(address).text, port);
}

static int explain_shortage(int error)
{
    static bool explained;

    if (error == EMFILE && !explained)
        hcomm_mock_cm_decline(error, "rdma_cm",
                              "the mock needs a descriptor for each id, and has run out; raise ulimit -n");
    explained |= error == EMFILE;
    return error;
}

/* Takes the descriptor. No socket of the id is watched yet, so they may move. */
static int add_socket(struct cm_id *id, int fd, const struct cm_local *local)
{
    struct cm_socket *sockets = reallocarray(id->sockets, id->socket_count + 1, sizeof(*sockets));

    if (sockets == NULL) {
        close(fd);
        return ENOMEM;
    }
    id->sockets = sockets;
    sockets[id->socket_count++] = (struct cm_socket){fd, id, local};
    return 0;
}

int cm_wire_bind(struct cm_id *id, const struct cm_local *local, uint16_t port)
{
    struct sockaddr_un name;

    for (size_t i = 0; i < id->socket_count; i++)
        if (kit_address_compare(&id->sockets[i].local->address, &local->address) == 0)
            return 0; /* two devices have it */
    const int fd = mock_socket(-1);
    if (fd < 0)
        return explain_shortage(errno);
    if (bind(fd, (struct sockaddr *)&name, name_of(id, &local->address, port, &name)) == 0)
        return add_socket(id, fd, local);
    const int error = errno;
    close(fd);
    return error;
}

int cm_wire_listen(struct cm_id *id)
{
    for (size_t i = 0; i < id->socket_count; i++)
        if (listen(id->sockets[i].fd, SOMAXCONN) != 0 || watch(id->sockets[i].fd, &id->sockets[i]) != 0)
            return errno;
    return 0;
}

/* Abstract sockets have no permissions, so each end checks the other's user. */
static bool is_our_user(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
        (peer.uid == wire.user || peer.uid == geteuid()))
        return true;
    hcomm_mock_cm_decline(EACCES, "rdma_cm", "a connection with a process of another user is refused");
    return false;
}

void cm_wire_dial(struct cm_id *id)
{
    const int fd = id->sockets[0].fd;
    const uint64_t waited_ms = (kit_now_ns() - id->called_ns) / KIT_NS_PER_MS;
    struct kit_address target;
    struct sockaddr_un name;

    kit_address_from_socket(&id->public.route.addr.dst_addr, &target);
    if (connect(fd, (struct sockaddr *)&name,
                name_of(id, &target, be16toh(rdma_get_dst_port(&id->public)), &name)) == 0)
        cm_on_dialled(id, is_our_user(fd) ? watch(fd, &id->sockets[0]) : ECONNREFUSED);
    else if (waited_ms < (errno == EAGAIN ? BACKLOG_WAIT_MS : LISTENER_WAIT_MS))
        start_waiting(id, &redialling, REDIAL_MS);
    else
        cm_on_dialled(id, errno);
}

/* At most two messages go each way, so there is room. If the peer has gone, its hang-up follows. */
void cm_wire_send(const struct cm_id *id, enum cm_message_type type)
{
    struct cm_message message = id->own;

    message.type = type;
    send(id->sockets[0].fd, &message, sizeof(message), MSG_NOSIGNAL);
}

void cm_wire_close(struct cm_id *id)
{
    stop_waiting(id);
    for (size_t i = 0; i < id->socket_count; i++) {
        /* A child that is between fork and exec would otherwise keep it in the set. */
        if (wire.poller >= 0)
            epoll_ctl(wire.poller, EPOLL_CTL_DEL, id->sockets[i].fd, NULL);
        close(id->sockets[i].fd);
    }
    free(id->sockets);
    id->sockets = NULL;
    id->socket_count = 0;
}

static void turn_away(int listener)
{
    close(wire.spare);
    const int fd = mock_socket(listener);
    if (fd >= 0)
        close(fd);
    wire.spare = mock_socket(-1);
}

static void take_caller(const struct cm_socket *socket)
{
    struct cm_id *listener = socket->id;
    const int fd = mock_socket(socket->fd);

    if (fd < 0) {
        if (explain_shortage(errno) == EMFILE)
            turn_away(socket->fd);
        return;
    }
    struct cm_id *id = is_our_user(fd) ? cm_new_id(listener->public.channel, NULL, listener->public.ps,
                                                   listener->public.qp_type)
                                       : NULL;
    if (id == NULL) {
        close(fd);
        return;
    }
    id->state = CM_CALLED;
    id->listener = listener;
    LIST_INSERT_HEAD(&listener->callers, id, of_listener);
    if (add_socket(id, fd, socket->local) != 0 || cm_attach(id, socket->local) != 0 ||
        watch(fd, &id->sockets[0]) != 0)
        cm_delete_id(id);
}

static void take_message(const struct cm_socket *socket)
{
    struct cm_message message;
    const ssize_t size = recv(socket->fd, &message, sizeof(message), MSG_TRUNC);

    /* A reset is reported once, ahead of what the peer sent before it went. */
    if (size == sizeof(message))
        cm_on_message(socket->id, &message);
    else if (size >= 0 || (errno != EAGAIN && errno != ECONNRESET))
        cm_on_hang_up(socket->id);
}

void cm_time_wait_begin(struct cm_id *id)
{
    start_waiting(id, &in_time_wait, TIME_WAIT_MS);
}

static struct cm_id *take_due(struct cm_waiters *waiters, uint64_t now_ns)
{
    struct cm_id *id = TAILQ_FIRST(waiters);

    if (id == NULL || id->due_ns > now_ns)
        return NULL;
    stop_waiting(id);
    return id;
}

static void end_waits(void)
{
    const uint64_t now_ns = kit_now_ns();

    for (struct cm_id *id; (id = take_due(&redialling, now_ns)) != NULL;)
        cm_wire_dial(id);
    for (struct cm_id *id; (id = take_due(&in_time_wait, now_ns)) != NULL;)
        cm_raise(id, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0, NULL, 0);
    set_timer();
}

/* One at a time, since each may delete an id. */
void cm_wire_serve(void)
{
    struct epoll_event event;

    for (int turn = 0; turn < EVENTS_PER_TURN && epoll_wait(wire.poller, &event, 1, 0) == 1; turn++) {
        const struct cm_socket *socket = event.data.ptr;
        if (socket == NULL)
            end_waits();
        else if (socket->id->state == CM_LISTENING)
            take_caller(socket);
        else
            take_message(socket);
    }
}
