#include "socket_carrier.h"

#include <errno.h>
#include <stdlib.h>

enum {
    HOLD_BYTES = 64 << 10,
    INBOX_BYTES = 64 << 10,
    HEADER_PEEK_BYTES = 2 << 10, /* between large payloads, so that little of the next is copied twice */
};

static ssize_t outcome(ssize_t bytes)
{
    return bytes >= 0 ? bytes : errno == EAGAIN || errno == EINTR ? 0 : -errno;
}

static ssize_t carrier_send(struct kit_channel *kit, const struct iovec *parts, size_t count)
{
    const int fd = kit->socket.fd;
    const struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = count};
    return outcome(count == 1 ? send(fd, parts->iov_base, parts->iov_len, MSG_NOSIGNAL)
                              : sendmsg(fd, &message, MSG_NOSIGNAL));
}

static ssize_t receive(const struct kit_channel *kit, uint8_t *destination, size_t bytes)
{
    const ssize_t received = recv(kit->socket.fd, destination, bytes, 0);
    return received == 0 ? -EPIPE : outcome(received);
}

static ssize_t carrier_peek(struct kit_channel *kit, const uint8_t **data)
{
    struct socket_channel *channel = (struct socket_channel *)kit;
    const ssize_t received =
        receive(kit, channel->inbox, channel->expects_bulk ? HEADER_PEEK_BYTES : INBOX_BYTES);

    if (received > 0)
        channel->expects_bulk = false;
    *data = channel->inbox;
    return received;
}

static ssize_t carrier_receive(struct kit_channel *kit, uint8_t *destination, size_t bytes)
{
    ((struct socket_channel *)kit)->expects_bulk = true;
    return receive(kit, destination, bytes);
}

static void update_watch(struct socket_channel *channel)
{
    const struct kit_channel *kit = &channel->kit;
    const uint32_t events = channel->room_wanted ? EPOLLIN | EPOLLOUT : EPOLLIN;

    /* A channel that nobody serves must end, and the locks held here rule out kit_channel_fail(). */
    if (!kit_watch_change(kit->endpoint, &kit->socket, channel->armed ? events : 0))
        shutdown(kit->socket.fd, SHUT_RDWR);
}

static void carrier_want_room(struct kit_channel *kit, bool wanted)
{
    struct socket_channel *channel = (struct socket_channel *)kit;

    pthread_mutex_lock(&channel->watch_lock);
    channel->room_wanted = wanted;
    if (channel->armed)
        update_watch(channel);
    pthread_mutex_unlock(&channel->watch_lock);
}

static void carrier_arm(struct kit_channel *kit, bool on)
{
    struct socket_channel *channel = (struct socket_channel *)kit;

    pthread_mutex_lock(&channel->watch_lock);
    channel->armed = on;
    update_watch(channel);
    pthread_mutex_unlock(&channel->watch_lock);
}

const struct kit_carrier socket_carrier = {
    .hold_bytes = HOLD_BYTES,
    .send = carrier_send,
    .want_room = carrier_want_room,
    .peek = carrier_peek,
    .receive = carrier_receive,
    .arm = carrier_arm,
};

int32_t socket_channel_init(struct kit_channel *kit, const HcommChannelDesc *desc)
{
    struct socket_channel *channel = (struct socket_channel *)kit;
    (void)desc;

    pthread_mutex_init(&channel->watch_lock, NULL);
    channel->armed = true;
    channel->inbox = malloc(INBOX_BYTES);
    return channel->inbox != NULL ? HCCL_SUCCESS : KIT_ERROR(HCCL_E_MEMORY, "no memory for a channel");
}

void socket_channel_fini(struct kit_channel *kit)
{
    struct socket_channel *channel = (struct socket_channel *)kit;
    pthread_mutex_destroy(&channel->watch_lock);
    free(channel->inbox);
}
