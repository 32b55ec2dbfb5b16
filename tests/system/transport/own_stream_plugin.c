/* SPDX-License-Identifier: Apache-2.0 */
/* The kit's second level on a connection of the plugin's own: an abstract Unix socket, named in the blob. */
#include <errno.h>
#include <pthread.h>
#include <sys/un.h>
#include <unistd.h>

#include "kit_stream.h"

enum {
    PROTOCOL = 2002,
    INBOX_BYTES = 64 * 1024,
    HOLD_BYTES = 4096
};

struct own_channel {
    struct kit_channel kit;
    struct kit_watch watch;
    int listener;
    pthread_mutex_t events_lock; /* `arm` runs beside `want_room` */
    bool is_armed, wants_room;
    uint8_t inbox[INBOX_BYTES];
};

static void own_on_ready(struct kit_watch *watch, uint32_t events)
{
    (void)events;
    kit_stream_serve(&KIT_CONTAINER(watch, struct own_channel, watch)->kit);
}

static int32_t own_init(struct kit_channel *channel, const HcommChannelDesc *desc)
{
    struct own_channel *self = (struct own_channel *)channel;
    (void)desc;
    self->watch = (struct kit_watch){-1, own_on_ready};
    self->listener = -1;
    self->is_armed = true;
    pthread_mutex_init(&self->events_lock, NULL);
    return HCCL_SUCCESS;
}

static void own_fini(struct kit_channel *channel)
{
    struct own_channel *self = (struct own_channel *)channel;
    if (self->listener >= 0)
        close(self->listener);
    if (self->watch.fd >= 0)
        close(self->watch.fd);
    pthread_mutex_destroy(&self->events_lock);
}

static int32_t own_describe(struct kit_channel *channel, struct kit_blob *mine)
{
    struct own_channel *self = (struct own_channel *)channel;
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    socklen_t bytes = sizeof name;
    if (!channel->is_server)
        return HCCL_SUCCESS;
    self->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    /* With the family alone, Linux chooses an abstract name. */
    if (self->listener < 0 || bind(self->listener, (struct sockaddr *)&name, sizeof name.sun_family) ||
        listen(self->listener, 1) || getsockname(self->listener, (struct sockaddr *)&name, &bytes))
        return KIT_ERROR(HCCL_E_SYSCALL, "%s: cannot listen: %m", channel->label);
    mine->bytes = bytes - (uint32_t)sizeof name.sun_family;
    memcpy(mine->data, name.sun_path, mine->bytes);
    return HCCL_SUCCESS;
}

static int32_t own_connect(struct kit_channel *channel, const struct kit_blob *theirs)
{
    struct own_channel *self = (struct own_channel *)channel;
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    struct ucred peer;
    socklen_t peer_bytes = sizeof peer;
    if (channel->is_server) {
        self->watch.fd = accept4(self->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (self->watch.fd < 0)
            return KIT_ERROR(HCCL_E_SYSCALL, "%s: cannot accept: %m", channel->label);
        close(self->listener);
        self->listener = -1;
    } else {
        if (!theirs->bytes || theirs->bytes > sizeof name.sun_path || theirs->data[0])
            return KIT_ERROR(HCCL_E_PARA, "%s: the peer names no abstract socket", channel->label);
        memcpy(name.sun_path, theirs->data, theirs->bytes);
        self->watch.fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (self->watch.fd < 0 || connect(self->watch.fd, (struct sockaddr *)&name,
                                          (socklen_t)sizeof name.sun_family + theirs->bytes))
            return KIT_ERROR(HCCL_E_NETWORK, "%s: cannot connect: %m", channel->label);
    }
    if (getsockopt(self->watch.fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_bytes) || peer.uid != geteuid())
        return KIT_ERROR(HCCL_E_NETWORK, "%s: the peer is another user's", channel->label);
    return HCCL_SUCCESS;
}

static void set_events(struct own_channel *self, bool *flag, bool value)
{
    pthread_mutex_lock(&self->events_lock);
    *flag = value;
    const uint32_t events = self->wants_room ? EPOLLIN | EPOLLOUT : EPOLLIN;
    kit_watch_change(self->kit.endpoint, &self->watch, self->is_armed ? events : 0);
    pthread_mutex_unlock(&self->events_lock);
}

static int32_t own_start(struct kit_channel *channel)
{
    return kit_watch_add(channel->endpoint, &((struct own_channel *)channel)->watch, EPOLLIN);
}

static void own_stop(struct kit_channel *channel)
{
    kit_watch_remove(channel->endpoint, &((struct own_channel *)channel)->watch);
}

static void own_arm(struct kit_channel *channel, bool on)
{
    struct own_channel *self = (struct own_channel *)channel;
    set_events(self, &self->is_armed, on);
}

static void own_want_room(struct kit_channel *channel, bool wanted)
{
    struct own_channel *self = (struct own_channel *)channel;
    set_events(self, &self->wants_room, wanted);
}

static ssize_t as_count(ssize_t result)
{
    return result >= 0 ? result : errno == EAGAIN || errno == EINTR ? 0 : -errno;
}

static ssize_t own_send(struct kit_channel *channel, const struct iovec *parts, size_t count)
{
    const struct msghdr message = {.msg_iov = (struct iovec *)(uintptr_t)parts, .msg_iovlen = count};
    return as_count(sendmsg(((struct own_channel *)channel)->watch.fd, &message, MSG_NOSIGNAL));
}

static ssize_t own_receive(struct kit_channel *channel, uint8_t *destination, size_t bytes)
{
    const ssize_t got = recv(((struct own_channel *)channel)->watch.fd, destination, bytes, 0);
    return got ? as_count(got) : -EPIPE;
}

static ssize_t own_peek(struct kit_channel *channel, const uint8_t **data)
{
    struct own_channel *self = (struct own_channel *)channel;
    *data = self->inbox;
    return own_receive(channel, self->inbox, sizeof self->inbox);
}

static const struct kit_carrier carrier = {
    .hold_bytes = HOLD_BYTES,
    .send = own_send,
    .want_room = own_want_room,
    .peek = own_peek,
    .receive = own_receive,
    .arm = own_arm,
    .describe = own_describe,
    .connect = own_connect,
    .start = own_start,
    .stop = own_stop,
};

static const struct kit_plugin plugin = {
    .name = "own_stream",
    .protocols = {(CommProtocol)PROTOCOL},
    .protocol_count = 1,
    .flags = HCOMM_NIC_CAP_UNPINNED,
    .channel_bytes = sizeof(struct own_channel),
    .list_devices = kit_list_interfaces,
    .channel_init = own_init,
    .channel_fini = own_fini,
    .stream = &carrier,
};
KIT_EXPORT_PLUGIN(plugin);
