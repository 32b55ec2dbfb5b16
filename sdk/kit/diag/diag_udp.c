#include "diag_udp_private.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#include <linux/errqueue.h>
#include <linux/filter.h>
#include <linux/net_tstamp.h>

enum {
    READ_BATCH = 16,
    /* Bounds the time under the lock, whatever floods the port. */
    MAX_BATCHES_PER_DRAIN = 64,
    RECEIVE_BUFFER_BYTES = 1 << 20,
    SEND_ATTEMPTS = 8,
    /* Waking costs more than answering, so probes gather for this long. Their wait is subtracted like any. */
    REST_MS = 4,
    REST_BELOW_PROBES = 128, /* more at once could fill the socket */
    AWAIT_SLICE_MS = 5,
    ICMP4_TIME_EXCEEDED = 11,
    ICMP6_TIME_EXCEEDED_TYPE = 3,
    ICMP4_UNREACHABLE = 3,
    ICMP4_PROHIBITED_CODES = 1 << 9 | 1 << 10 | 1 << 13, /* network, host, filter */
    ICMP6_UNREACHABLE_TYPE = 1,
    ICMP6_PROHIBITED_CODES = 1 << 1 | 1 << 5 | 1 << 6, /* filter, policy, reject route */
};

struct diag_inbox {
    struct mmsghdr messages[READ_BATCH];
    struct {
        struct sockaddr_storage address;
        struct iovec part;
        _Alignas(struct cmsghdr) char control[192];
        uint8_t bytes[DIAG_PACKET_MAX_BYTES + 1]; /* one more, so that an oversized packet shows */
    } slots[READ_BATCH];
};

struct diag_udp *diag_udp_new(const struct diag_netif *netif)
{
    struct diag_udp *udp = calloc(1, sizeof *udp);
    if (udp == NULL)
        return NULL;
    udp->inbox = calloc(1, sizeof *udp->inbox);
    if (udp->inbox == NULL) {
        free(udp);
        return NULL;
    }
    udp->netif = *netif;
    pthread_mutex_init(&udp->lock, NULL);
    pthread_mutex_init(&udp->trace_lock, NULL);
    pthread_mutex_init(&udp->responder_lock, NULL);
    return udp;
}

void diag_udp_free(struct diag_udp *udp)
{
    if (udp == NULL)
        return;
    diag_udp_stop(udp);
    pthread_mutex_destroy(&udp->lock);
    pthread_mutex_destroy(&udp->trace_lock);
    pthread_mutex_destroy(&udp->responder_lock);
    free(udp->inbox);
    free(udp);
}

int32_t diag_udp_check_peer(const struct diag_udp *udp, const struct kit_address *peer)
{
    if (diag_family(peer) != diag_family(&udp->netif.ip))
        return KIT_DIAG_ERROR(HCCL_E_PARA, "%s cannot reach %s: one is IPv4 and the other IPv6",
                              kit_diag_address_text(&udp->netif.ip).text, kit_diag_address_text(peer).text);
    return HCCL_SUCCESS;
}

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

static bool configure(int fd, int family)
{
    if (!set_option(fd, SOL_SOCKET, SO_RCVBUFFORCE, RECEIVE_BUFFER_BYTES))
        set_option(fd, SOL_SOCKET, SO_RCVBUF, RECEIVE_BUFFER_BYTES);
    if (!set_option(fd, SOL_SOCKET, SO_TIMESTAMPING,
                    SOF_TIMESTAMPING_RX_SOFTWARE | SOF_TIMESTAMPING_SOFTWARE | SOF_TIMESTAMPING_OPT_TSONLY))
        return false;
    /* Fragments have no ports, so switches would hash them to another path. */
    if (family == AF_INET)
        return set_option(fd, SOL_IP, IP_RECVERR, 1) &&
               set_option(fd, SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE);
    return set_option(fd, SOL_IPV6, IPV6_RECVERR, 1) &&
           set_option(fd, SOL_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_PROBE);
}

static bool send_through(int fd, int family, uint32_t ifindex)
{
    const bool v4 = family == AF_INET;
    return set_option(fd, v4 ? SOL_IP : SOL_IPV6, v4 ? IP_UNICAST_IF : IPV6_UNICAST_IF, (int)htonl(ifindex));
}

static bool receive_through(int fd, uint32_t ifindex)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, (uint32_t)(SKF_AD_OFF + SKF_AD_IFINDEX)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ifindex, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };
    const struct sock_fprog filter = {.len = sizeof code / sizeof *code, .filter = code};
    return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter) == 0;
}

/*
 * SO_BINDTODEVICE needs CAP_NET_RAW before Linux 5.7, and to move a socket ever since. IPv4 can do without
 * it. To IPv6 the other option is only a hint, and a probe might leave by another port.
 */
static bool tie(const struct diag_netif *netif, struct diag_socket *socket)
{
    if (setsockopt(socket->fd, SOL_SOCKET, SO_BINDTODEVICE, netif->name, IF_NAMESIZE) == 0) {
        socket->bound_to_device = true;
        return true;
    }
    return errno == EPERM && kit_address_is_v4(&netif->ip) && !socket->bound_to_device &&
           send_through(socket->fd, AF_INET, socket->ifindex) && receive_through(socket->fd, socket->ifindex);
}

/* Both families have it in one place. */
static uint16_t port_of(const struct sockaddr_storage *address)
{
    return kit_get16((const uint8_t *)address + offsetof(struct sockaddr_in, sin_port));
}

static int32_t bind_port(const struct diag_netif *netif, struct diag_socket *socket, bool sends_only)
{
    /* Without this, two ports of one host would talk over loopback and never meet their switch. */
    if (!netif->loopback) {
        socket->ifindex = if_nametoindex(netif->name);
        if (socket->ifindex == 0 ||
            !(sends_only ? send_through(socket->fd, diag_family(&netif->ip), socket->ifindex)
                         : tie(netif, socket)))
            return KIT_DIAG_ERROR(HCCL_E_UNAVAIL, "cannot tie a socket to %s: %s%s", netif->name,
                                  kit_strerror(errno),
                                  errno == EPERM ? "; before Linux 5.7, IPv6 needs CAP_NET_RAW" : "");
    }
    struct sockaddr_storage address;
    socklen_t length = kit_address_to_socket(&netif->ip, socket->port, &netif->ip, &address);
    if (bind(socket->fd, (struct sockaddr *)&address, length) != 0 ||
        getsockname(socket->fd, (struct sockaddr *)&address, &length) != 0)
        return KIT_DIAG_ERROR(HCCL_E_UNAVAIL, "cannot use UDP port %u of %s: %s%s", socket->port,
                              kit_diag_address_text(&netif->ip).text, kit_bind_strerror(errno),
                              errno == EADDRINUSE ? "; see `ss -uap`, or choose another port" : "");
    socket->port = port_of(&address);
    return HCCL_SUCCESS;
}

static int32_t open_socket(struct diag_udp *udp, uint16_t port, bool sends_only, struct diag_socket **out)
{
    struct diag_socket *made = malloc(sizeof *made);
    if (made == NULL)
        return KIT_DIAG_ERROR(HCCL_E_MEMORY, "out of memory");
    const int fd = socket(diag_family(&udp->netif.ip), SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    *made =
        (struct diag_socket){.next = udp->sockets, .fd = fd, .own = udp->netif.ip, .port = port, .users = 1};
    const int32_t result =
        fd >= 0 && configure(fd, diag_family(&udp->netif.ip))
            ? bind_port(&udp->netif, made, sends_only)
            : KIT_DIAG_ERROR(HCCL_E_SYSCALL, "cannot open a UDP socket: %s", kit_strerror(errno));
    if (result != HCCL_SUCCESS) {
        if (fd >= 0)
            close(fd);
        free(made);
        return result;
    }
    udp->sockets = *out = made;
    return HCCL_SUCCESS;
}

int32_t diag_socket_get(struct diag_udp *udp, uint16_t port, struct diag_socket **out)
{
    for (struct diag_socket *open = udp->sockets; open != NULL; open = open->next) {
        if (open->port == port) {
            open->users++;
            *out = open;
            return HCCL_SUCCESS;
        }
    }
    return open_socket(udp, port, false, out);
}

int32_t diag_socket_get_loose(struct diag_udp *udp, struct diag_socket **out)
{
    return open_socket(udp, 0, true, out);
}

void diag_socket_put(struct diag_udp *udp, struct diag_socket *socket)
{
    if (--socket->users > 0)
        return;
    struct diag_socket **link = &udp->sockets;
    while (*link != socket)
        link = &(*link)->next;
    *link = socket->next;
    close(socket->fd);
    free(socket);
}

void diag_udp_follow_interface(const struct diag_udp *udp)
{
    struct diag_socket *socket = udp->responder_socket;
    const uint32_t ifindex = socket != NULL && !udp->netif.loopback ? if_nametoindex(udp->netif.name) : 0;
    if (ifindex == 0 || ifindex == socket->ifindex)
        return;
    socket->ifindex = ifindex;
    if (!tie(&udp->netif, socket))
        kit_log(HCOMM_NIC_LOG_ERROR,
                "%s was made again, and answers no probe until the responder restarts: %s%s", udp->netif.name,
                kit_strerror(errno), errno == EPERM ? "; following it needs CAP_NET_RAW" : "");
}

void diag_listener_add(struct diag_udp *udp, struct diag_listener *listener)
{
    listener->next = udp->listeners;
    udp->listeners = listener;
}

void diag_listener_remove(struct diag_udp *udp, const struct diag_listener *listener)
{
    struct diag_listener **link = &udp->listeners;
    while (*link != listener)
        link = &(*link)->next;
    *link = listener->next;
}

static void add_control(struct msghdr *message, int level, int type, int value)
{
    struct cmsghdr *header = (struct cmsghdr *)((char *)message->msg_control + message->msg_controllen);
    header->cmsg_len = CMSG_LEN(sizeof value);
    header->cmsg_level = level;
    header->cmsg_type = type;
    memcpy(CMSG_DATA(header), &value, sizeof value);
    message->msg_controllen += CMSG_SPACE(sizeof value);
}

int diag_socket_send(const struct diag_socket *socket, const struct diag_send *send, uint8_t *bytes,
                     size_t length)
{
    const bool v4 = kit_address_is_v4(send->to);
    struct sockaddr_storage address;
    _Alignas(struct cmsghdr) char control[3 * CMSG_SPACE(sizeof(int))] = {0};
    struct iovec part = {bytes, length};
    struct msghdr message = {.msg_name = &address,
                             .msg_namelen =
                                 kit_address_to_socket(send->to, send->port, &socket->own, &address),
                             .msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = control};
    add_control(&message, v4 ? SOL_IP : SOL_IPV6, v4 ? IP_TOS : IPV6_TCLASS, send->traffic_class);
    if (send->hop_limit != 0)
        add_control(&message, v4 ? SOL_IP : SOL_IPV6, v4 ? IP_TTL : IPV6_HOPLIMIT, send->hop_limit);
    /* Taken before the queueing discipline, so that a backlog at this port counts as its delay. */
    if (send->stamp)
        add_control(&message, SOL_SOCKET, SO_TIMESTAMPING, SOF_TIMESTAMPING_TX_SCHED);
    for (int attempt = 1;; attempt++) {
        if (sendmsg(socket->fd, &message, 0) >= 0)
            return 0;
        /* An ICMP error about an earlier packet fails the next send, once. Drops are final. */
        if (errno == ENOBUFS || errno == EPERM || errno == EAGAIN || attempt == SEND_ATTEMPTS)
            return errno;
    }
}

static void read_control(struct msghdr *message, struct diag_event *event, struct sock_extended_err *error)
{
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part != NULL; part = CMSG_NXTHDR(message, part)) {
        if (part->cmsg_level == SOL_SOCKET && part->cmsg_type == SCM_TIMESTAMPING) {
            struct timespec stamp;
            memcpy(&stamp, CMSG_DATA(part), sizeof stamp);
            event->wall_ns = diag_timespec_ns(stamp);
        } else if ((part->cmsg_level == SOL_IP && part->cmsg_type == IP_RECVERR) ||
                   (part->cmsg_level == SOL_IPV6 && part->cmsg_type == IPV6_RECVERR)) {
            memcpy(error, CMSG_DATA(part), sizeof *error);
            kit_address_from_socket((struct sockaddr *)(CMSG_DATA(part) + sizeof *error), &event->reporter);
        }
    }
}

static void answer(struct diag_udp *udp, const struct diag_event *event, uint8_t *bytes, size_t length)
{
    /* A source port answers only traces, which is how a trace of the reply direction ends. */
    if (event->socket != udp->responder_socket && event->packet->kind != DIAG_PACKET_TRACE)
        return;
    udp->probes_answered += event->packet->kind == DIAG_PACKET_PROBE;
    const struct diag_send reply = {
        .to = &event->remote, .port = event->remote_port, .traffic_class = event->packet->traffic_class};
    if (diag_packet_answer(bytes, length, diag_wall_ns() - event->wall_ns, udp->offer))
        diag_socket_send(event->socket, &reply, bytes, length);
}

static bool is_prohibition(const struct sock_extended_err *error)
{
    const bool v4 = error->ee_origin == SO_EE_ORIGIN_ICMP;
    return error->ee_type == (v4 ? ICMP4_UNREACHABLE : ICMP6_UNREACHABLE_TYPE) && error->ee_code < 16 &&
           ((v4 ? ICMP4_PROHIBITED_CODES : ICMP6_PROHIBITED_CODES) >> error->ee_code & 1) != 0;
}

static void dispatch(struct diag_udp *udp, const struct diag_socket *socket, struct mmsghdr *received)
{
    struct msghdr *message = &received->msg_hdr;
    struct diag_event event = {.socket = socket};
    struct sock_extended_err error = {.ee_origin = SO_EE_ORIGIN_NONE};
    read_control(message, &event, &error);
    if (error.ee_origin == SO_EE_ORIGIN_TIMESTAMPING) {
        for (struct diag_listener *listener = udp->listeners; listener != NULL; listener = listener->next) {
            if (listener->on_stamp != NULL)
                listener->on_stamp(listener, socket, event.wall_ns);
        }
        return;
    }
    if (message->msg_namelen == 0 || !kit_address_from_socket(message->msg_name, &event.remote))
        return;
    event.remote_port = port_of(message->msg_name);
    if (event.wall_ns == 0)
        event.wall_ns = diag_wall_ns();
    uint8_t *bytes = message->msg_iov->iov_base;
    struct diag_packet packet;
    if (diag_packet_read(bytes, received->msg_len, &packet))
        event.packet = &packet;

    if (message->msg_flags & MSG_ERRQUEUE) {
        if (error.ee_origin != SO_EE_ORIGIN_ICMP && error.ee_origin != SO_EE_ORIGIN_ICMP6)
            return;
        event.is_error = true;
        event.expired = error.ee_type == (error.ee_origin == SO_EE_ORIGIN_ICMP ? ICMP4_TIME_EXCEEDED
                                                                               : ICMP6_TIME_EXCEEDED_TYPE);
        event.refused = error.ee_errno == ECONNREFUSED && kit_address_equal(&event.reporter, &event.remote);
        event.prohibited = is_prohibition(&error) && kit_address_equal(&event.reporter, &event.remote);
    } else if (event.packet == NULL) {
        return;
    } else if (packet.kind % 2 == 1) {
        answer(udp, &event, bytes, received->msg_len);
        return;
    }
    for (struct diag_listener *listener = udp->listeners; listener != NULL; listener = listener->next)
        listener->on_event(listener, &event);
}

static void drain_queue(struct diag_udp *udp, const struct diag_socket *socket, int flags)
{
    struct diag_inbox *inbox = udp->inbox;
    for (int batch = 0; batch < MAX_BATCHES_PER_DRAIN; batch++) {
        for (int i = 0; i < READ_BATCH; i++) {
            inbox->slots[i].part = (struct iovec){inbox->slots[i].bytes, sizeof inbox->slots[i].bytes};
            inbox->messages[i].msg_hdr = (struct msghdr){.msg_name = &inbox->slots[i].address,
                                                         .msg_namelen = sizeof inbox->slots[i].address,
                                                         .msg_iov = &inbox->slots[i].part,
                                                         .msg_iovlen = 1,
                                                         .msg_control = inbox->slots[i].control,
                                                         .msg_controllen = sizeof inbox->slots[i].control};
        }
        const int count = recvmmsg(socket->fd, inbox->messages, READ_BATCH, flags, NULL);
        for (int i = 0; i < count; i++)
            dispatch(udp, socket, &inbox->messages[i]);
        /* Any other failure is an ICMP error's shadow, which reading has now cleared. */
        if (count < 0 ? errno == EAGAIN : count < READ_BATCH)
            return;
    }
}

void diag_socket_drain(struct diag_udp *udp, const struct diag_socket *socket)
{
    drain_queue(udp, socket, MSG_ERRQUEUE);
    drain_queue(udp, socket, 0);
}

void diag_socket_await(struct diag_udp *udp, const struct diag_socket *socket, uint64_t deadline_ns)
{
    struct pollfd ready = {.fd = socket->fd, .events = POLLIN};
    pthread_mutex_unlock(&udp->lock);
    poll(&ready, 1, kit_diag_ms_until(deadline_ns, AWAIT_SLICE_MS));
    pthread_mutex_lock(&udp->lock);
    diag_socket_drain(udp, socket);
}

static void *respond(void *argument)
{
    struct diag_udp *udp = argument;
    const struct diag_socket *socket = udp->responder_socket;
    struct pollfd ready[2] = {{.fd = socket->fd, .events = POLLIN}, {.fd = udp->stop_fd, .events = POLLIN}};
    const uint64_t rest_ns = REST_MS * KIT_NS_PER_MS;
    while (ready[1].revents == 0) {
        if (poll(ready, 2, -1) <= 0)
            continue;
        pthread_mutex_lock(&udp->lock);
        const uint64_t before = udp->probes_answered;
        drain_queue(udp, socket, 0);
        if (ready[0].revents & POLLERR)
            drain_queue(udp, socket, MSG_ERRQUEUE);
        const uint64_t answered = udp->probes_answered - before;
        pthread_mutex_unlock(&udp->lock);
        if (answered > 0 && answered < REST_BELOW_PROBES)
            kit_diag_sleep_until((kit_now_ns() / rest_ns + 1) * rest_ns);
    }
    return NULL;
}

static void release_responder_socket(struct diag_udp *udp)
{
    pthread_mutex_lock(&udp->lock);
    diag_socket_put(udp, udp->responder_socket);
    udp->responder_socket = NULL;
    pthread_mutex_unlock(&udp->lock);
}

static int32_t start_responder(struct diag_udp *udp, uint16_t port, uint32_t offer)
{
    pthread_mutex_lock(&udp->lock);
    udp->offer = offer;
    const int32_t result = diag_socket_get(udp, port, &udp->responder_socket);
    pthread_mutex_unlock(&udp->lock);
    if (result != HCCL_SUCCESS)
        return result;
    udp->stop_fd = eventfd(0, EFD_CLOEXEC);
    const int error = udp->stop_fd < 0 ? errno : kit_diag_start_thread(&udp->responder, respond, udp);
    if (error == 0)
        return HCCL_SUCCESS;
    if (udp->stop_fd >= 0)
        close(udp->stop_fd);
    release_responder_socket(udp);
    return KIT_DIAG_ERROR(HCCL_E_SYSCALL, "cannot start the responder: %s", kit_strerror(error));
}

int32_t diag_udp_respond(struct diag_udp *udp, uint16_t port, uint32_t offer)
{
    int32_t result = HCCL_SUCCESS;
    pthread_mutex_lock(&udp->responder_lock);
    if (udp->responder_socket == NULL)
        result = start_responder(udp, port, offer);
    else if (udp->responder_socket->port != port)
        result = KIT_DIAG_ERROR(HCCL_E_PARA, "the responder is on port %u; stop it before moving it to %u",
                                udp->responder_socket->port, port);
    pthread_mutex_unlock(&udp->responder_lock);
    return result;
}

void diag_udp_stop(struct diag_udp *udp)
{
    pthread_mutex_lock(&udp->responder_lock);
    if (udp->responder_socket != NULL) {
        eventfd_write(udp->stop_fd, 1);
        pthread_join(udp->responder, NULL);
        close(udp->stop_fd);
        release_responder_socket(udp);
    }
    pthread_mutex_unlock(&udp->responder_lock);
}
