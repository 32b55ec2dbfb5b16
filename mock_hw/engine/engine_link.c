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
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    FRAMES_PER_TURN = 16,
    ACCEPT_PAUSE_NS = 20000000,
    MAX_WAITING_DATAGRAMS = 4096,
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
    bool stalled; /* until the peer reads its replies */
    uint32_t waiting;
    struct parcel *head;
    struct parcel *tail;
};

static struct {
    int listener;
    uint32_t process;
    size_t owed_datagrams;
    uint64_t accept_again_ns; /* out of descriptors, the listener would stay readable and spin the thread */
    size_t count;
    struct engine_link *links[ENGINE_MAX_LINKS];
} wire = {.listener = -1};

static socklen_t address_of(uint32_t process, struct sockaddr_un *address)
{
    int length;
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    length = snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1, "hcomm-mock/%u/%s/%u",
                      (unsigned)geteuid(), engine_kind() == MOCK_VERBS ? "verbs" : "urma", process);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

int engine_links_open(void)
{
    struct sockaddr_un address;

    engine_identity_begin();
    wire.listener = new_socket();
    if (wire.listener < 0)
        return errno;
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
    struct engine_queue *queue;

    for (uint32_t cursor = 0; (queue = engine_queue_next(&cursor)) != NULL;)
        if (queue->link == link)
            engine_on_loss(queue);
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
}

/* Takes the descriptor. Abstract sockets have no permissions, so the peer's user is checked here. */
static struct engine_link *add_link(int fd, uint32_t peer)
{
    struct ucred credentials;
    socklen_t size = sizeof(credentials);
    struct engine_link *link = NULL;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size) == 0 && credentials.uid == geteuid() &&
        wire.count < ENGINE_MAX_LINKS)
        link = malloc(sizeof(*link));
    if (link == NULL) {
        close(fd);
        return NULL;
    }
    *link = (struct engine_link){.fd = fd, .peer = peer};
    wire.links[wire.count++] = link;
    return link;
}

struct engine_link *engine_link_to(uint32_t queue_number)
{
    const uint32_t peer = queue_number >> ENGINE_QUEUE_BITS;
    struct sockaddr_un address;
    int fd;

    if (peer == ACCEPTED)
        return NULL;
    for (size_t i = 0; i < wire.count; i++)
        if (wire.links[i]->peer == peer)
            return wire.links[i];
    fd = new_socket();
    if (fd < 0)
        return NULL;
    if (connect(fd, (struct sockaddr *)&address, address_of(peer, &address)) == 0)
        return add_link(fd, peer);
    close(fd);
    return NULL;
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
        if ((fds[i].revents & (wire.links[i]->stalled ? ~0 : ~POLLOUT)) != 0 && !receive(wire.links[i]))
            remove_link(i);
    }
    if (fds[count - 1].revents != 0) {
        const int fd = accept4(wire.listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0)
            add_link(fd, ACCEPTED);
        else if (errno != EAGAIN)
            wire.accept_again_ns = kit_now_ns() + ACCEPT_PAUSE_NS;
    }
}
