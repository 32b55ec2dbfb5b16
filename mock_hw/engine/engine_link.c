/*
 * The wire between processes: abstract Unix sockets, which need no files and vanish with their owner.
 * The top bits of a queue number are its process's number, and so name the socket to connect to.
 * All of a user's processes share the wire, so two ends may be started by separate commands.
 *
 * Requests go out on a link that their process dialled, and replies come back on it. A request is read only
 * when the socket has room for its reply, so whatever was carried out is acknowledged, however the process
 * ends.
 */
#include "engine_internal.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    FRAMES_PER_TURN = 16,
    ACCEPT_PAUSE_NS = 20000000,
    MAX_WAITING_DATAGRAMS = 4096,
    SPARE_DESCRIPTORS = 5, /* both directions for two peers, and one with which to turn callers away */
    OTHER_POLLED_DESCRIPTORS = 3,
    ACCEPTED = 0, /* no process has this number */
};

struct parcel {
    struct parcel *next;
    size_t size;
    bool is_datagram;
    uint8_t bytes[];
};

struct engine_link {
    int fd;
    uint32_t peer;
    pid_t pid;
    LIST_HEAD(, engine_queue) awaiting;
    bool stalled; /* until the peer reads its replies */
    uint32_t waiting;
    struct parcel *head;
    struct parcel *tail;
};

static struct {
    int listener;
    uint32_t process;
    uid_t user; /* at the first open: the process keeps its peers after a setuid() */
    int spares[SPARE_DESCRIPTORS];
    size_t spare_count;
    bool shortage_reported;
    size_t owed_datagrams;
    uint64_t accept_again_ns; /* out of descriptors, the listener would stay readable and spin the thread */
    size_t count;
    struct engine_link *links[ENGINE_MAX_LINKS];
    struct engine_link *dialled[ENGINE_MAX_PROCESSES];
} wire = {.listener = -1};

static socklen_t address_of(uint32_t process, struct sockaddr_un *address)
{
    return mock_socket_name(address, "%u/%s/%u", (unsigned)wire.user,
                            engine_kind() == MOCK_VERBS ? "verbs" : "urma", process);
}

static void keep_spares(void)
{
    while (wire.spare_count < SPARE_DESCRIPTORS && (wire.spares[wire.spare_count] = mock_socket(-1)) >= 0)
        wire.spare_count++;
}

static bool is_shortage(int error)
{
    return error == EMFILE || error == ENFILE;
}

static void report_shortage(void)
{
    if (!wire.shortage_reported)
        engine_decline(EMFILE, "transfer",
                       "the mock needs two descriptors for each peer process, and has run out, so transfers "
                       "with new peers fail; raise ulimit -n");
    wire.shortage_reported = true;
    errno = EMFILE;
}

/* mock_socket(), in place of a spare if need be, while more than `kept` of those are left. */
static int new_socket(int listener, size_t kept)
{
    const int fd = mock_socket(listener);

    if (fd >= 0 || !is_shortage(errno) || wire.spare_count <= kept)
        return fd;
    close(wire.spares[--wire.spare_count]);
    return mock_socket(listener);
}

int engine_links_open(void)
{
    struct sockaddr_un address;

    engine_identity_begin();
    wire.user = geteuid();
    wire.listener = mock_socket(-1);
    if (wire.listener < 0)
        return errno;
    keep_spares();
    for (uint32_t i = 0; i < ENGINE_MAX_PROCESSES - 1; i++) {
        /* Starting from the process id keeps a dead process's number from being reused soon. */
        wire.process = ((uint32_t)getpid() + i) % (ENGINE_MAX_PROCESSES - 1) + 1;
        if (bind(wire.listener, (struct sockaddr *)&address, address_of(wire.process, &address)) == 0)
            return listen(wire.listener, SOMAXCONN) == 0 ? 0 : errno;
        if (errno != EADDRINUSE)
            return errno;
    }
    return engine_decline(EUSERS, "open", "the limit of %d processes of one user is reached",
                          ENGINE_MAX_PROCESSES - 1);
}

uint32_t engine_process_number(void)
{
    return wire.process;
}

static void drop_parcel(struct engine_link *link)
{
    struct parcel *parcel = link->head;
    link->head = parcel->next;
    link->waiting--;
    wire.owed_datagrams -= parcel->is_datagram;
    free(parcel);
}

static void remove_link(size_t index)
{
    struct engine_link *link = wire.links[index];

    while (!LIST_EMPTY(&link->awaiting))
        engine_on_loss(LIST_FIRST(&link->awaiting));
    wire.dialled[link->peer] = NULL;
    while (link->head != NULL)
        drop_parcel(link);
    close(link->fd);
    free(link);
    wire.links[index] = wire.links[--wire.count];
}

void engine_links_close(void)
{
    while (wire.count > 0)
        remove_link(wire.count - 1);
    if (wire.listener >= 0)
        close(wire.listener);
    wire.listener = -1;
    while (wire.spare_count > 0)
        close(wire.spares[--wire.spare_count]);
}

static struct ucred peer_of(int fd)
{
    struct ucred credentials = {.uid = (uid_t)-1};
    socklen_t size = sizeof(credentials);

    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size);
    return credentials;
}

/* Takes the descriptor. poll() takes no more of them than the soft limit. */
static struct engine_link *add_link(int fd, uint32_t peer)
{
    struct engine_link *link = NULL;
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && wire.count + OTHER_POLLED_DESCRIPTORS >= limit.rlim_cur)
        report_shortage();
    else if (wire.count < ENGINE_MAX_LINKS)
        link = malloc(sizeof(*link));
    if (link == NULL) {
        close(fd);
        return NULL;
    }
    *link = (struct engine_link){.fd = fd, .peer = peer, .pid = peer_of(fd).pid};
    wire.links[wire.count++] = link;
    return link;
}

struct engine_link *engine_link_to(uint32_t queue_number)
{
    const uint32_t peer = (queue_number >> ENGINE_QUEUE_BITS) % ENGINE_MAX_PROCESSES;
    struct sockaddr_un address;

    errno = 0;
    if (peer == ACCEPTED || wire.dialled[peer] != NULL)
        return wire.dialled[peer];
    const int fd = new_socket(-1, 1);
    if (fd < 0) {
        if (is_shortage(errno))
            report_shortage();
        return NULL;
    }
    /* Abstract sockets have no permissions, so each end checks the other's user. A caller that has changed
     * its own says in its name which listener will vouch for it. */
    if ((geteuid() == wire.user ||
         bind(fd, (struct sockaddr *)&address,
              mock_socket_name(&address, "caller/%d/%u/%u", (int)getpid(), peer, wire.process)) == 0) &&
        connect(fd, (struct sockaddr *)&address, address_of(peer, &address)) == 0 &&
        peer_of(fd).uid == wire.user)
        return wire.dialled[peer] = add_link(fd, peer);
    close(fd);
    keep_spares();
    errno = ECONNREFUSED;
    return NULL;
}

/* A listener's credentials are those that its process had when it began to listen. */
static bool is_our_user(int fd)
{
    const struct ucred caller = peer_of(fd);
    struct sockaddr_un name = {0};
    socklen_t size = sizeof(name) - 1;

    if (caller.uid == wire.user)
        return true;
    const char *last =
        getpeername(fd, (struct sockaddr *)&name, &size) == 0 ? strrchr(name.sun_path + 1, '/') : NULL;
    const struct engine_link *back =
        last != NULL ? engine_link_to((uint32_t)strtoul(last + 1, NULL, 10) << ENGINE_QUEUE_BITS) : NULL;
    return back != NULL && back->pid == caller.pid && caller.pid != 0;
}

static void accept_link(void)
{
    int fd = new_socket(wire.listener, 1);

    if (fd >= 0 && is_our_user(fd)) {
        add_link(fd, ACCEPTED);
        return;
    }
    if (fd < 0 && is_shortage(errno)) {
        report_shortage();
        fd = new_socket(wire.listener, 0); /* to hang up, since the caller would wait for ever */
    }
    if (fd >= 0)
        close(fd);
    else if (errno != EAGAIN)
        wire.accept_again_ns = kit_now_ns() + ACCEPT_PAUSE_NS;
    keep_spares();
}

void engine_link_await(struct engine_link *link, struct engine_queue *queue)
{
    queue->link = link;
    LIST_INSERT_HEAD(&link->awaiting, queue, of_link);
}

static bool keep_for_later(struct engine_link *link, const struct msghdr *message, bool is_datagram)
{
    struct parcel *parcel;
    size_t size = 0;

    for (size_t i = 0; i < message->msg_iovlen; i++)
        size += message->msg_iov[i].iov_len;
    parcel = malloc(sizeof(*parcel) + size);
    if (parcel == NULL)
        return false;
    *parcel = (struct parcel){.size = size, .is_datagram = is_datagram};
    for (size_t i = 0, at = 0; i < message->msg_iovlen; at += message->msg_iov[i++].iov_len)
        memcpy(parcel->bytes + at, message->msg_iov[i].iov_base, message->msg_iov[i].iov_len);
    *(link->head != NULL ? &link->tail->next : &link->head) = parcel;
    link->tail = parcel;
    link->waiting++;
    wire.owed_datagrams += is_datagram;
    return true;
}

bool engine_link_send(struct engine_link *link, const struct engine_frame *frame)
{
    struct iovec parts[] = {
        {(void *)frame, engine_frame_head_bytes(&frame->header)},
        {(void *)frame->data, frame->header.data_bytes},
    };
    const struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};

    if (link->head == NULL && sendmsg(link->fd, &message, MSG_NOSIGNAL) >= 0)
        return true;
    if (frame->header.service == ENGINE_DATAGRAM && link->waiting >= MAX_WAITING_DATAGRAMS)
        return false;
    return keep_for_later(link, &message, frame->header.service == ENGINE_DATAGRAM);
}

bool engine_links_owe_datagrams(void)
{
    return wire.owed_datagrams > 0;
}

static void send_waiting(struct engine_link *link)
{
    while (link->head != NULL && send(link->fd, link->head->bytes, link->head->size, MSG_NOSIGNAL) >= 0)
        drop_parcel(link);
}

/* A link whose peer has gone counts as having room, so that its last datagrams are read. */
static bool has_room(const struct engine_link *link)
{
    return poll(&(struct pollfd){.fd = link->fd, .events = POLLOUT}, 1, 0) == 1;
}

/* Returns false when the link has ended. */
static bool receive(struct engine_link *link)
{
    static struct engine_frame frame;

    for (int turn = 0; turn < FRAMES_PER_TURN; turn++) {
        link->stalled = link->peer == ACCEPTED && !has_room(link);
        if (link->stalled)
            break;
        const ssize_t size = recv(link->fd, &frame, sizeof(frame), 0);
        /* A reset is reported once, ahead of the frames that the peer sent before it went. */
        if (size < 0)
            return errno == EAGAIN || errno == ECONNRESET;
        if (!engine_on_frame(link, &frame, (size_t)size))
            return false;
    }
    return true;
}

size_t engine_links_watch(struct pollfd *fds, uint64_t *deadline_ns)
{
    const bool paused = wire.accept_again_ns > kit_now_ns();

    if (paused && wire.accept_again_ns < *deadline_ns)
        *deadline_ns = wire.accept_again_ns;
    for (size_t i = 0; i < wire.count; i++) {
        const struct engine_link *link = wire.links[i];
        fds[i] = (struct pollfd){.fd = link->fd, .events = link->stalled ? POLLOUT : POLLIN};
        if (link->head != NULL)
            fds[i].events |= POLLOUT;
    }
    fds[wire.count] = (struct pollfd){.fd = paused ? -1 : wire.listener, .events = POLLIN};
    return wire.count + 1;
}

void engine_links_serve(const struct pollfd *fds, size_t count)
{
    /* Backwards, because removing a link moves the last one into its place. */
    for (size_t i = count - 1; i-- > 0;) {
        if ((fds[i].revents & POLLOUT) != 0)
            send_waiting(wire.links[i]);
        if ((fds[i].revents & (wire.links[i]->stalled ? ~0 : ~POLLOUT)) != 0 && !receive(wire.links[i])) {
            remove_link(i);
            keep_spares();
        }
    }
    if (fds[count - 1].revents != 0)
        accept_link();
}
