/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The kit's third level, on Unix packet sockets. A transfer is cut into requests, each of which the peer
 * answers, in order. Each end passes the other one half of a socket pair, on which to serve it.
 */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <unistd.h>

#include "kit_reduce.h"
#include "kit_transport.h"

enum {
    PROTOCOL = 2003,
    PAYLOAD_BYTES = 32 * 1024, /* whole elements of any type */
    WINDOW = 4,                /* requests under way: so few that a socket always has room */
    SOCKET_BYTES = 2 * WINDOW * PAYLOAD_BYTES,
};

enum kind {
    WRITE,
    READ,
    SHOW,
    HIDE /* which has no answer */
};

/* Both ends are on one host, so byte order is no matter. An answer is one byte, and what was read. */
struct header {
    uint64_t token, start;
    uint32_t bytes, notify_index;
    uint8_t kind, notify, reduce, data_type, reduce_op, unused[3];
};

struct request {
    struct header header;
    uint8_t *local;
    uint64_t generation;
};

struct packet_channel {
    struct kit_channel kit;
    struct kit_watch asking, serving;
    pthread_mutex_t lock;
    atomic_bool is_halted;
    _Atomic uint64_t asked, answered;
    struct request window[WINDOW];
    struct {
        struct header header;
        uint8_t payload[PAYLOAD_BYTES];
    } inbox;
};

/* A failure is noted under the lock and reported after it, since kit_channel_fail() calls `halt`. */
struct round {
    bool moved;
    int32_t code;
    const char *cause;
};

static bool fault(struct round *round, int32_t code, const char *cause)
{
    round->code = code;
    round->cause = cause;
    return false;
}

/* A flag is one load and one store. */
static void copy(void *to, const void *from, uint32_t bytes)
{
#define COPY_AS(type)                                                     \
    if (bytes == sizeof(type)) {                                          \
        type flag;                                                        \
        if ((uintptr_t)from % sizeof flag)                                \
            memcpy(&flag, from, sizeof flag);                             \
        else                                                              \
            flag = __atomic_load_n((const type *)from, __ATOMIC_ACQUIRE); \
        if ((uintptr_t)to % sizeof flag)                                  \
            memcpy(to, &flag, sizeof flag);                               \
        else                                                              \
            __atomic_store_n((type *)to, flag, __ATOMIC_RELEASE);         \
        return;                                                           \
    }
    COPY_AS(uint8_t)
    COPY_AS(uint16_t)
    COPY_AS(uint32_t)
    COPY_AS(uint64_t)
    if (bytes)
        memcpy(to, from, bytes);
}

/* Nothing may follow a packet that was lost. The peer sees the end, and fails the channel. */
static void send_packet(int fd, void *head, size_t head_bytes, void *body, size_t body_bytes)
{
    uint64_t flag;
    if (body_bytes <= sizeof flag) {
        copy(&flag, body, (uint32_t)body_bytes);
        body = &flag;
    }
    struct iovec parts[] = {{head, head_bytes}, {body, body_bytes}};
    const struct msghdr message = {.msg_iov = parts, .msg_iovlen = KIT_COUNT(parts)};
    if (sendmsg(fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
        shutdown(fd, SHUT_WR);
}

/* A packet stays in its socket until it has been dealt with, so one that must wait wakes the kit again. */
static size_t peek_packet(int fd, void *into, size_t bytes, struct round *round)
{
    const ssize_t got = recv(fd, into, bytes, MSG_PEEK | MSG_DONTWAIT);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
        fault(round, HCCL_E_NETWORK, "the peer has gone");
    return got > 0 ? (size_t)got : 0;
}

static bool drop_packet(int fd, struct round *round)
{
    round->moved = true;
    return recv(fd, NULL, 0, MSG_DONTWAIT) == 0;
}

static bool place(struct packet_channel *self, const struct header *header, void *to, const void *from)
{
    const HcommDataType type = (HcommDataType)header->data_type;
    if (header->reduce)
        return kit_reduce_exclusively(&self->kit, to, from, header->bytes / kit_reduce_element_bytes(type),
                                      type, (HcommReduceOp)header->reduce_op);
    copy(to, from, header->bytes);
    return true;
}

static bool serve_request(struct packet_channel *self, struct round *round)
{
    const struct header *header = &self->inbox.header;
    const size_t got = peek_packet(self->serving.fd, &self->inbox, sizeof self->inbox, round);
    if (!got)
        return false;
    const bool reads = header->kind == READ;
    if (header->bytes > PAYLOAD_BYTES || got != sizeof *header + (reads ? 0 : header->bytes) ||
        (header->reduce &&
         !kit_reduce_supported((HcommDataType)header->data_type, (HcommReduceOp)header->reduce_op)))
        return fault(round, HCCL_E_NETWORK, "the peer sent a malformed request");
    if (header->kind == HIDE) {
        kit_channel_hidden(&self->kit, header->token);
        return drop_packet(self->serving.fd, round);
    }
    void *memory = (void *)(uintptr_t)header->start;
    uint8_t refused =
        header->bytes && !kit_channel_admits(&self->kit, header->token, header->start, header->bytes,
                                             reads ? KIT_MAY_READ : KIT_MAY_WRITE);
    if (header->kind == SHOW)
        kit_channel_shown(&self->kit, header->token);
    else if (!refused && !reads && !place(self, header, memory, self->inbox.payload))
        return false;
    /* Answer first: whoever sees the notify may destroy the channel. */
    send_packet(self->serving.fd, &refused, 1, memory, reads && !refused ? header->bytes : 0);
    if (refused)
        return fault(round, HCCL_E_REMOTE, "the peer asked for memory that it may not have");
    if (header->notify && !kit_channel_notified(&self->kit, header->notify_index))
        return fault(round, HCCL_E_NETWORK, "the peer named no notify of ours");
    return drop_packet(self->serving.fd, round);
}

static bool owns(struct packet_channel *self, const struct request *request, uint32_t rights)
{
    return !request->header.bytes ||
           kit_channel_owns(&self->kit, request->generation, (uintptr_t)request->local, request->header.bytes,
                            rights);
}

static bool take_answer(struct packet_channel *self, struct round *round)
{
    uint8_t *answer = (uint8_t *)&self->inbox;
    const size_t got = peek_packet(self->asking.fd, answer, sizeof self->inbox, round);
    const struct request *request = &self->window[self->answered % WINDOW];
    const bool reads = request->header.kind == READ;
    if (!got)
        return false;
    if (answer[0])
        return fault(round, HCCL_E_REMOTE, "the peer refused a transfer");
    if (self->answered == self->asked || got != 1 + (reads ? request->header.bytes : 0))
        return fault(round, HCCL_E_NETWORK, "the peer sent a malformed answer");
    if (reads && !owns(self, request, KIT_MAY_WRITE))
        return fault(round, HCCL_E_MEMORY, "a read's destination was unregistered");
    if (reads && !place(self, &request->header, request->local, answer + 1))
        return false;
    self->answered++;
    return drop_packet(self->asking.fd, round);
}

static bool packet_poll(struct kit_channel *channel)
{
    struct packet_channel *self = (struct packet_channel *)channel;
    struct round round = {0};
    if (pthread_mutex_trylock(&self->lock))
        return false;
    for (int i = 0; i <= WINDOW && !self->is_halted && take_answer(self, &round); i++)
        continue;
    for (int i = 0; i <= WINDOW && !self->is_halted && serve_request(self, &round); i++)
        continue;
    if (round.code)
        self->is_halted = true;
    pthread_mutex_unlock(&self->lock);
    if (round.moved) {
        kit_channel_heard(channel);
        kit_channel_wake(channel);
    }
    if (round.code)
        kit_channel_fail(channel, round.code, "%s", round.cause);
    return round.moved;
}

static bool has_room(void *argument)
{
    struct packet_channel *self = argument;
    return self->asked - self->answered < WINDOW;
}

static bool try_ask(struct packet_channel *self, struct request *request)
{
    const bool can = !self->is_halted && has_room(self);
    if (can) {
        self->window[self->asked++ % WINDOW] = *request;
        send_packet(self->asking.fd, &request->header, sizeof request->header, request->local,
                    request->header.kind == WRITE ? request->header.bytes : 0);
    }
    return can;
}

struct attempt {
    struct packet_channel *self;
    struct request request;
    bool is_stale;
};

static bool is_over(void *argument)
{
    struct attempt *attempt = argument;
    pthread_mutex_lock(&attempt->self->lock);
    attempt->is_stale = !owns(attempt->self, &attempt->request, KIT_MAY_READ);
    const bool over = attempt->is_stale || try_ask(attempt->self, &attempt->request);
    pthread_mutex_unlock(&attempt->self->lock);
    return over;
}

static int32_t ask(struct kit_channel *channel, struct request request)
{
    struct attempt attempt = {(struct packet_channel *)channel, request, false};
    const int32_t code = kit_channel_wait(channel, is_over, &attempt);
    if (!attempt.is_stale)
        return code;
    kit_channel_fail(channel, HCCL_E_MEMORY, "a transfer's memory was unregistered");
    return HCCL_E_MEMORY;
}

static int32_t packet_post(struct kit_channel *channel, const struct kit_op *op)
{
    const uint64_t generation = kit_channel_generation(channel);
    uint64_t offset = 0;
    int32_t code;
    do {
        const uint32_t bytes = (uint32_t)MIN(op->bytes - offset, PAYLOAD_BYTES);
        const struct header header = {
            .token = op->remote_token,
            .start = op->remote + offset,
            .bytes = bytes,
            .notify_index = op->notify_index,
            .kind = op->kind == KIT_OP_READ ? READ : WRITE,
            .notify = op->notify && offset + bytes == op->bytes,
            .reduce = op->reduce,
            .data_type = (uint8_t)op->data_type,
            .reduce_op = (uint8_t)op->reduce_op,
        };
        code = ask(channel, (struct request){header, bytes ? op->local + offset : NULL, generation});
        offset += bytes;
    } while (!code && offset < op->bytes);
    return code;
}

static int32_t packet_show_tokens(struct kit_channel *channel, const uint64_t *tokens, size_t count)
{
    int32_t code = HCCL_SUCCESS;
    for (size_t i = 0; i < count && !code; i++)
        code = ask(channel, (struct request){.header = {.token = tokens[i], .kind = SHOW}});
    return code;
}

static void packet_hide_token(struct kit_channel *channel, uint64_t token)
{
    struct header header = {.token = token, .kind = HIDE};
    send_packet(((struct packet_channel *)channel)->asking.fd, &header, sizeof header, NULL, 0);
}

struct mark {
    struct packet_channel *self;
    uint64_t asked;
};

static bool is_answered(void *argument)
{
    const struct mark *mark = argument;
    return mark->self->answered >= mark->asked;
}

static int32_t packet_fence(struct kit_channel *channel)
{
    struct packet_channel *self = (struct packet_channel *)channel;
    return kit_channel_wait(channel, is_answered, &(struct mark){self, self->asked});
}

static bool packet_is_settled(struct kit_channel *channel)
{
    struct packet_channel *self = (struct packet_channel *)channel;
    return self->answered == self->asked;
}

/* With no room, answers are due anyway. */
static void packet_ping(struct kit_channel *channel)
{
    struct packet_channel *self = (struct packet_channel *)channel;
    pthread_mutex_lock(&self->lock);
    try_ask(self, &(struct request){.header.kind = WRITE});
    pthread_mutex_unlock(&self->lock);
}

static void packet_quiesce(struct kit_channel *channel, const struct kit_region *region)
{
    struct packet_channel *self = (struct packet_channel *)channel;
    (void)region;
    pthread_mutex_lock(&self->lock);
    pthread_mutex_unlock(&self->lock);
}

static void packet_arm(struct kit_channel *channel, bool on)
{
    struct packet_channel *self = (struct packet_channel *)channel;
    kit_watch_change(channel->endpoint, &self->asking, on ? EPOLLIN : 0);
    kit_watch_change(channel->endpoint, &self->serving, on ? EPOLLIN : 0);
}

static void packet_halt(struct kit_channel *channel, int32_t code, const char *cause)
{
    struct packet_channel *self = (struct packet_channel *)channel;
    (void)code, (void)cause;
    pthread_mutex_lock(&self->lock);
    self->is_halted = true;
    pthread_mutex_unlock(&self->lock);
}

static void packet_stop(struct kit_channel *channel)
{
    struct packet_channel *self = (struct packet_channel *)channel;
    kit_watch_remove(channel->endpoint, &self->asking);
    kit_watch_remove(channel->endpoint, &self->serving);
}

static void serve(struct packet_channel *self)
{
    packet_poll(&self->kit);
    if (self->is_halted)
        packet_stop(&self->kit);
}

static void on_answer(struct kit_watch *watch, uint32_t events)
{
    (void)events;
    serve(KIT_CONTAINER(watch, struct packet_channel, asking));
}

static void on_request(struct kit_watch *watch, uint32_t events)
{
    (void)events;
    serve(KIT_CONTAINER(watch, struct packet_channel, serving));
}

static int32_t packet_offer(struct kit_channel *channel, struct kit_blob *mine)
{
    const int room = SOCKET_BYTES;
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
        return KIT_ERROR(HCCL_E_SYSCALL, "%s: cannot make a socket pair: %m", channel->label);
    ((struct packet_channel *)channel)->asking.fd = pair[0];
    mine->fd = pair[1];
    for (size_t i = 0; i < KIT_COUNT(pair); i++)
        setsockopt(pair[i], SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
    return HCCL_SUCCESS;
}

static int32_t packet_accept(struct kit_channel *channel, const struct kit_blob *theirs)
{
    struct packet_channel *self = (struct packet_channel *)channel;
    self->serving.fd = fcntl(theirs->fd, F_DUPFD_CLOEXEC, 0);
    return self->serving.fd < 0
               ? KIT_ERROR(HCCL_E_SYSCALL, "%s: cannot keep the peer's socket: %m", channel->label)
               : HCCL_SUCCESS;
}

static int32_t packet_start(struct kit_channel *channel)
{
    struct packet_channel *self = (struct packet_channel *)channel;
    const int32_t code = kit_watch_add(channel->endpoint, &self->asking, EPOLLIN);
    return code ? code : kit_watch_add(channel->endpoint, &self->serving, EPOLLIN);
}

static int32_t packet_init(struct kit_channel *channel, const HcommChannelDesc *desc)
{
    struct packet_channel *self = (struct packet_channel *)channel;
    (void)desc;
    self->asking = (struct kit_watch){-1, on_answer};
    self->serving = (struct kit_watch){-1, on_request};
    pthread_mutex_init(&self->lock, NULL);
    return HCCL_SUCCESS;
}

static void packet_fini(struct kit_channel *channel)
{
    struct packet_channel *self = (struct packet_channel *)channel;
    if (self->asking.fd >= 0)
        close(self->asking.fd);
    if (self->serving.fd >= 0)
        close(self->serving.fd);
    pthread_mutex_destroy(&self->lock);
}

static const struct kit_transport transport = {
    .offer = packet_offer,
    .accept = packet_accept,
    .start = packet_start,
    .post = packet_post,
    .fence = packet_fence,
    .poll = packet_poll,
    .arm = packet_arm,
    .ping = packet_ping,
    .show_tokens = packet_show_tokens,
    .hide_token = packet_hide_token,
    .quiesce = packet_quiesce,
    .halt = packet_halt,
    .is_settled = packet_is_settled,
    .stop = packet_stop,
};

static const struct kit_plugin plugin = {
    .name = "packets",
    .protocols = {(CommProtocol)PROTOCOL},
    .protocol_count = 1,
    .flags = HCOMM_NIC_CAP_UNPINNED,
    .channel_bytes = sizeof(struct packet_channel),
    .rendezvous = KIT_RENDEZVOUS_LOCAL,
    .list_devices = kit_list_interfaces,
    .channel_init = packet_init,
    .channel_fini = packet_fini,
    .transport = &transport,
};
KIT_EXPORT_PLUGIN(plugin);
