/*
 * A complete NIC plugin, small enough to read in one sitting: one-sided writes, reads and notifies over TCP.
 *
 * A channel is two connections. On one, this end sends a request and waits for the answer; on the other, a
 * thread answers the peer's. So every transfer is complete when it returns, and neither direction can block
 * the other. To drive a real device, replace the "Transport" and "Connecting" parts and keep the rest.
 *
 * It uses only names that CANN's own hcomm_nic_plugin.h has, and is valid C and C++.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <endian.h>
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include <hcomm_nic_plugin.h>

#ifdef __cplusplus
#define EXPORT extern "C" __attribute__((visibility("default")))
#else
#define EXPORT __attribute__((visibility("default")))
#endif

/* CANN's plugin header names neither results nor statuses, so these are their numbers. */
enum {
    OK = 0,
    E_PARA = 1,
    E_PTR = 2,
    E_MEMORY = 3,
    E_NOT_SUPPORT = 5,
    E_NOT_FOUND = 6,
    E_UNAVAIL = 7,
    E_TIMEOUT = 9,
    E_NETWORK = 19
};
enum {
    READY = 0,
    CONNECTING = 1,
    FAILED = 2
};

enum {
    PROTOCOL = 1000,
    DEFAULT_PORT = 60001,
    IO_TIMEOUT_S = 30,
    CONNECT_TIMEOUT_S = 120,
    MAX_NOTIFIES = 65536
};
enum {
    WRITE,
    READ
};
#define NO_NOTIFY UINT64_MAX
#define WIRE_MAGIC "tmplate1"

/* What is exported, and what crosses the wire. Numbers are big-endian. */
struct blob {
    char magic[8];
    uint64_t addr, size;
};
struct hello {
    char magic[8];
    char name[192];
};
struct request {
    uint64_t kind, addr, len, notify;
};

struct region {
    struct region *next;
    uint64_t addr, size;
    struct blob blob;
};

struct endpoint {
    CommAddr addr;
    pthread_rwlock_t lock; /* held for reading while a peer uses a region */
    struct region *regions;
    int listener; /* from getListenPort, or -1 */
    uint16_t port;
};

struct channel {
    struct endpoint *ep;
    CommAddr peer;
    uint16_t port;
    bool is_server, has_thread;
    struct hello hello;
    time_t connect_deadline_s;
    int listener, fds[2], greeted; /* the client asks on fds[0], the server on fds[1] */
    pthread_t thread;
    pthread_mutex_t request_lock; /* one request at a time */
    pthread_mutex_t lock;         /* status and notifies */
    pthread_cond_t changed;
    int32_t status;
    uint32_t notify_num;
    uint64_t *notifies;
};

/* A result is only a number, so the cause goes to stderr. Stdout is the application's. */
static void complain(const char *what, int error)
{
    fprintf(stderr, "%s: %s: %s\n", "template", what, strerror(error));
}

/* ---- Memory ---- */

/* The caller holds ep->lock. Written so that no sum can wrap. */
static bool is_registered(const struct endpoint *ep, uint64_t addr, uint64_t len)
{
    for (const struct region *r = ep->regions; r; r = r->next) {
        if (addr >= r->addr && len <= r->size && addr - r->addr <= r->size - len)
            return true;
    }
    return len == 0;
}

static int32_t register_memory(void *ctx, const CommMem *mem, const char *tag, void **handle)
{
    struct endpoint *ep = (struct endpoint *)ctx;

    (void)tag;
    if (!mem || !handle || !mem->addr)
        return E_PTR;
    if (mem->type == COMM_MEM_TYPE_DEVICE)
        return E_NOT_SUPPORT;
    if (mem->type != COMM_MEM_TYPE_HOST || mem->size == 0)
        return E_PARA;
    struct region *r = (struct region *)calloc(1, sizeof(*r));
    if (!r)
        return E_MEMORY;
    r->addr = (uintptr_t)mem->addr;
    r->size = mem->size;
    memcpy(r->blob.magic, WIRE_MAGIC, sizeof(r->blob.magic));
    r->blob.addr = htobe64(r->addr);
    r->blob.size = htobe64(r->size);
    pthread_rwlock_wrlock(&ep->lock);
    r->next = ep->regions;
    ep->regions = r;
    pthread_rwlock_unlock(&ep->lock);
    *handle = r;
    return OK;
}

/* The link that points to `handle`, or to NULL if it is not registered. The caller holds ep->lock. */
static struct region **find_handle(struct endpoint *ep, const void *handle)
{
    struct region **link = &ep->regions;

    while (*link && *link != handle)
        link = &(*link)->next;
    return link;
}

static int32_t unregister_memory(void *ctx, void *handle)
{
    struct endpoint *ep = (struct endpoint *)ctx;

    pthread_rwlock_wrlock(&ep->lock);
    struct region **link = find_handle(ep, handle), *r = *link;
    int32_t result = r ? OK : E_NOT_FOUND;
    if (r)
        *link = r->next;
    pthread_rwlock_unlock(&ep->lock);
    free(r);
    return result;
}

static int32_t memory_export(void *ctx, void *handle, void **desc, uint32_t *desc_len)
{
    struct endpoint *ep = (struct endpoint *)ctx;

    if (!desc || !desc_len)
        return E_PTR;
    pthread_rwlock_rdlock(&ep->lock);
    struct region *r = *find_handle(ep, handle);
    pthread_rwlock_unlock(&ep->lock);
    if (!r)
        return E_NOT_FOUND;
    *desc = &r->blob; /* the registration owns it; the caller copies it */
    *desc_len = sizeof(r->blob);
    return OK;
}

/* The owner checks every access, so an import has nothing to remember. A real NIC keeps the key here, with
 * the identity of its owner: two peers' buffers may have one address, and one peer's may overlap. */
static int32_t memory_import(void *ctx, const void *desc, uint32_t desc_len, CommMem *mem)
{
    struct blob blob;

    (void)ctx;
    if (!desc || !mem)
        return E_PTR;
    if (desc_len != sizeof(blob) || memcmp(desc, WIRE_MAGIC, sizeof(blob.magic)) != 0)
        return E_PARA;
    memcpy(&blob, desc, sizeof(blob));
    mem->type = COMM_MEM_TYPE_HOST;
    mem->addr = (void *)(uintptr_t)be64toh(blob.addr);
    mem->size = be64toh(blob.size);
    return OK;
}

static int32_t memory_unimport(void *ctx, const void *desc, uint32_t desc_len)
{
    CommMem unused;

    return memory_import(ctx, desc, desc_len, &unused);
}

/* ---- Transport ---- */

static bool move_bytes(int fd, void *data, uint64_t len, bool sending)
{
    for (char *at = (char *)data; len > 0;) {
        ssize_t done = sending ? send(fd, at, len, MSG_NOSIGNAL) : recv(fd, at, len, 0);
        if (done < 0 && errno == EINTR)
            continue;
        if (done < 0 && errno != EPIPE && errno != ECONNRESET) /* a peer that has left is no news */
            complain(sending ? "send" : "recv", errno);
        if (done <= 0)
            return false;
        at += done;
        len -= (uint64_t)done;
    }
    return true;
}

static bool discard_bytes(int fd, uint64_t len)
{
    char sink[4096];

    for (; len > sizeof(sink); len -= sizeof(sink)) {
        if (!move_bytes(fd, sink, sizeof(sink), false))
            return false;
    }
    return move_bytes(fd, sink, len, false);
}

static void fail_channel(struct channel *ch)
{
    pthread_mutex_lock(&ch->lock);
    ch->status = FAILED;
    pthread_cond_broadcast(&ch->changed);
    pthread_mutex_unlock(&ch->lock);
}

/* Answers one request with a result byte. Nothing in it is trusted. False ends the channel. */
static bool answer(struct channel *ch, int fd)
{
    struct request request;

    if (!move_bytes(fd, &request, sizeof(request), false) || be64toh(request.kind) > READ)
        return false;
    bool writing = be64toh(request.kind) == WRITE, alive = true;
    uint64_t addr = be64toh(request.addr), len = be64toh(request.len), notify = be64toh(request.notify);

    pthread_rwlock_rdlock(&ch->ep->lock);
    bool allowed = is_registered(ch->ep, addr, len) && (notify == NO_NOTIFY || notify < ch->notify_num);
    uint8_t result = allowed ? OK : E_PARA;
    if (writing)
        alive = allowed ? move_bytes(fd, (void *)(uintptr_t)addr, len, false) : discard_bytes(fd, len);
    alive = alive && move_bytes(fd, &result, 1, true);
    if (!writing && allowed)
        alive = alive && move_bytes(fd, (void *)(uintptr_t)addr, len, true);
    pthread_rwlock_unlock(&ch->ep->lock);

    if (alive && allowed && notify != NO_NOTIFY) {
        pthread_mutex_lock(&ch->lock);
        ch->notifies[notify]++;
        pthread_cond_broadcast(&ch->changed);
        pthread_mutex_unlock(&ch->lock);
    }
    return alive;
}

static void *answer_requests(void *arg)
{
    struct channel *ch = (struct channel *)arg;
    struct pollfd next = {ch->fds[!ch->is_server], POLLIN, 0};

    /* A channel may idle for ever, so the socket's timeout starts only with a request. */
    while (poll(&next, 1, -1) < 0 ? errno == EINTR : answer(ch, next.fd))
        continue;
    shutdown(next.fd, SHUT_RDWR); /* or the peer would wait for its answer */
    fail_channel(ch);
    return NULL;
}

static int32_t transfer(void *ctx, uint64_t kind, const void *local, const void *remote, uint64_t len,
                        uint64_t notify)
{
    struct channel *ch = (struct channel *)ctx;
    struct request request = {htobe64(kind), htobe64((uintptr_t)remote), htobe64(len), htobe64(notify)};
    uint8_t result = OK;

    if (len > 0 && (!local || !remote)) /* an empty write still goes, since it may carry a notify */
        return E_PTR;
    pthread_rwlock_rdlock(&ch->ep->lock);
    bool registered = is_registered(ch->ep, (uintptr_t)local, len);
    pthread_rwlock_unlock(&ch->ep->lock);
    if (!registered)
        return E_PARA;
    pthread_mutex_lock(&ch->lock);
    int32_t status = ch->status;
    pthread_mutex_unlock(&ch->lock);
    if (status != READY)
        return status == CONNECTING ? E_UNAVAIL : E_NETWORK;

    int fd = ch->fds[ch->is_server];
    pthread_mutex_lock(&ch->request_lock);
    bool alive = move_bytes(fd, &request, sizeof(request), true) &&
                 (kind != WRITE || move_bytes(fd, (void *)local, len, true)) &&
                 move_bytes(fd, &result, 1, false) &&
                 (kind != READ || result != OK || move_bytes(fd, (void *)local, len, false));
    if (!alive) {
        shutdown(fd, SHUT_RDWR); /* half a request may be on the wire */
        fail_channel(ch);
    }
    pthread_mutex_unlock(&ch->request_lock);
    return alive ? (int32_t)result : (int32_t)E_NETWORK;
}

/* ---- Connecting ---- */

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static union address make_address(const CommAddr *addr, uint16_t port)
{
    union address made;

    memset(&made, 0, sizeof(made));
    made.any.sa_family = addr->type == COMM_ADDR_TYPE_IP_V4 ? AF_INET : AF_INET6;
    made.v4.sin_port = htons(port); /* where sin6_port is too */
    if (addr->type == COMM_ADDR_TYPE_IP_V4)
        made.v4.sin_addr = addr->addr;
    else
        made.v6.sin6_addr = addr->addr6;
    return made;
}

static bool is_ip(const CommAddr *addr)
{
    return addr->type == COMM_ADDR_TYPE_IP_V4 || addr->type == COMM_ADDR_TYPE_IP_V6;
}

static time_t now_s(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec;
}

static void close_socket(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* A socket bound to the endpoint's address, or -1 and errno. Accepted sockets inherit a listener's options.
 */
static int open_socket(const struct endpoint *ep, uint16_t port, bool listening)
{
    union address local = make_address(&ep->addr, port);
    struct timeval timeout = {IO_TIMEOUT_S, 0};
    int on = 1,
        fd = socket(local.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | (listening ? SOCK_NONBLOCK : 0), 0);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) != 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) != 0 ||
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) != 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) != 0 ||
        bind(fd, &local.any, sizeof(local)) != 0 || (listening && listen(fd, SOMAXCONN) != 0))
        close_socket(&fd);
    return fd;
}

static int32_t get_listen_port(void *ctx, uint32_t *port)
{
    struct endpoint *ep = (struct endpoint *)ctx;
    union address bound = make_address(&ep->addr, 0);
    socklen_t size = sizeof(bound);

    if (!port)
        return E_PTR;
    pthread_rwlock_wrlock(&ep->lock);
    if (ep->listener < 0)
        ep->listener = open_socket(ep, 0, true);
    if (ep->listener >= 0 && getsockname(ep->listener, &bound.any, &size) == 0)
        ep->port = ntohs(bound.v4.sin_port);
    else
        complain("cannot listen", errno);
    *port = ep->port;
    pthread_rwlock_unlock(&ep->lock);
    return *port ? OK : E_UNAVAIL;
}

/* The next connection to or from the peer, or -1 if there is none yet. */
static int next_connection(struct channel *ch)
{
    union address peer = make_address(&ch->peer, ch->port);

    if (!ch->is_server) {
        int fd = open_socket(ch->ep, 0, false);
        if (fd >= 0 && connect(fd, &peer.any, sizeof(peer)) != 0)
            close_socket(&fd);
        return fd;
    }
    pthread_rwlock_rdlock(&ch->ep->lock);
    int shared = ch->ep->port == ch->port ? ch->ep->listener : -1;
    pthread_rwlock_unlock(&ch->ep->lock);
    if (shared < 0 && ch->listener < 0)
        ch->listener = open_socket(ch->ep, ch->port, true); /* if a sibling has the port, try again later */
    return accept4(shared >= 0 ? shared : ch->listener, NULL, NULL, SOCK_CLOEXEC);
}

/* The client greets on each connection in turn, and the server echoes a greeting that has its own name. */
static void advance_handshake(struct channel *ch)
{
    while (ch->greeted < 2) {
        int *fd = &ch->fds[ch->greeted];
        struct hello mine = ch->hello, theirs;

        mine.magic[0] = (char)('0' + ch->greeted); /* so the two connections cannot be swapped */
        if (*fd < 0) {
            *fd = next_connection(ch);
            if (*fd >= 0 && !ch->is_server && !move_bytes(*fd, &mine, sizeof(mine), true))
                close_socket(fd);
            if (*fd < 0)
                return;
        }
        ssize_t got = recv(*fd, &theirs, sizeof(theirs), MSG_DONTWAIT | MSG_PEEK);
        if (got < 0 ? errno == EAGAIN || errno == ENOMEM : got > 0 && got < (ssize_t)sizeof(theirs))
            return;
        if (got <= 0 || memcmp(&mine, &theirs, sizeof(mine)) != 0) {
            close_socket(fd);
            return;
        }
        if (!move_bytes(*fd, &theirs, sizeof(theirs), false) ||
            (ch->is_server && !move_bytes(*fd, &mine, sizeof(mine), true))) {
            ch->status = FAILED; /* the peer may have counted this connection, so there is no way back */
            return;
        }
        ch->greeted++;
    }
    close_socket(&ch->listener);
    int error = pthread_create(&ch->thread, NULL, answer_requests, ch);
    if (error != 0)
        complain("cannot start a thread", error);
    ch->has_thread = error == 0;
    ch->status = ch->has_thread ? READY : FAILED;
}

static int32_t get_status(void *ctx, int32_t *status)
{
    struct channel *ch = (struct channel *)ctx;

    if (!status)
        return E_PTR;
    pthread_mutex_lock(&ch->lock);
    if (ch->status == CONNECTING)
        advance_handshake(ch);
    if (ch->status == CONNECTING && now_s() > ch->connect_deadline_s)
        ch->status = FAILED;
    *status = ch->status; /* always written: the host's variable starts as READY */
    pthread_mutex_unlock(&ch->lock);
    return OK;
}

/* ---- Data slots ---- */

static int32_t write_nbi(void *ctx, void *dst, const void *src, uint64_t len)
{
    return transfer(ctx, WRITE, src, dst, len, NO_NOTIFY);
}

static int32_t write_with_notify(void *ctx, void *dst, const void *src, uint64_t len, uint32_t index)
{
    return transfer(ctx, WRITE, src, dst, len, index);
}

static int32_t read_nbi(void *ctx, void *dst, const void *src, uint64_t len)
{
    return transfer(ctx, READ, dst, src, len, NO_NOTIFY);
}

static int32_t notify_record(void *ctx, uint32_t index)
{
    return transfer(ctx, WRITE, NULL, NULL, 0, index);
}

static int32_t notify_wait(void *ctx, uint32_t index, uint32_t timeout_s)
{
    struct channel *ch = (struct channel *)ctx;
    struct timespec deadline;
    int32_t result = OK;

    if (index >= ch->notify_num)
        return E_PARA;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += timeout_s;
    pthread_mutex_lock(&ch->lock);
    while (ch->notifies[index] == 0 && ch->status == READY &&
           pthread_cond_timedwait(&ch->changed, &ch->lock, &deadline) == 0)
        continue;
    if (ch->notifies[index] > 0)
        ch->notifies[index]--;
    else
        result = ch->status == READY ? E_TIMEOUT : ch->status == CONNECTING ? E_UNAVAIL : E_NETWORK;
    pthread_mutex_unlock(&ch->lock);
    return result;
}

/* Transfers finish before they return. A device with a queue waits for its completions here, with a deadline,
 * and fails if any of them failed, whichever call polled it. */
static int32_t fence(void *ctx)
{
    (void)ctx;
    return OK;
}

/* On a host channel the thread handle means nothing. */
#define ON_THREAD(name, arguments, ...)                                          \
    static int32_t name##_on_thread(void *ctx, ThreadHandle thread, __VA_ARGS__) \
    {                                                                            \
        (void)thread;                                                            \
        return name arguments;                                                   \
    }

ON_THREAD(write_nbi, (ctx, dst, src, len), void *dst, const void *src, uint64_t len)
ON_THREAD(write_with_notify, (ctx, dst, src, len, index), void *dst, const void *src, uint64_t len,
          uint32_t index)
ON_THREAD(read_nbi, (ctx, dst, src, len), void *dst, const void *src, uint64_t len)
ON_THREAD(notify_record, (ctx, index), uint32_t index)
ON_THREAD(notify_wait, (ctx, index, timeout_s), uint32_t index, uint32_t timeout_s)

static int32_t fence_on_thread(void *ctx, ThreadHandle thread)
{
    (void)thread;
    return fence(ctx);
}

/* ---- Objects and entry points ---- */

static int32_t destroy_channel(void *ctx)
{
    struct channel *ch = (struct channel *)ctx;

    if (ch->has_thread) {
        shutdown(ch->fds[!ch->is_server], SHUT_RDWR); /* wakes the thread */
        pthread_join(ch->thread, NULL);
    }
    close_socket(&ch->fds[0]);
    close_socket(&ch->fds[1]);
    close_socket(&ch->listener);
    pthread_cond_destroy(&ch->changed);
    pthread_mutex_destroy(&ch->lock);
    pthread_mutex_destroy(&ch->request_lock);
    free(ch->notifies);
    free(ch);
    return OK;
}

/* If this fails the host calls destroy, so it frees nothing itself. */
static int32_t init_endpoint(void *ctx)
{
    int fd = open_socket((struct endpoint *)ctx, 0, false); /* is the address this host's? */

    if (fd < 0) {
        complain("cannot use the endpoint's address", errno);
        return E_UNAVAIL;
    }
    close(fd);
    return OK;
}

static int32_t destroy_endpoint(void *ctx)
{
    struct endpoint *ep = (struct endpoint *)ctx;

    while (ep->regions)
        unregister_memory(ep, ep->regions);
    close_socket(&ep->listener);
    pthread_rwlock_destroy(&ep->lock);
    free(ep);
    return OK;
}

/* The host answers NOT_SUPPORT for each slot that is left out. Only destroy is required. */
static HcommNicEndpointOps endpoint_ops = {
    .header = {HCOMM_NIC_ENDPOINT_OPS_VERSION, HCOMM_NIC_ENDPOINT_OPS_MAGIC_WORD, sizeof(HcommNicEndpointOps),
               0},
    .init = init_endpoint,
    .destroy = destroy_endpoint,
    .registerMemory = register_memory,
    .unregisterMemory = unregister_memory,
    .memoryExport = memory_export,
    .memoryImport = memory_import,
    .memoryUnimport = memory_unimport,
    .getListenPort = get_listen_port,
};

static HcommNicChannelOps channel_ops = {
    .header = {HCOMM_NIC_CHANNEL_OPS_VERSION, HCOMM_NIC_CHANNEL_OPS_MAGIC_WORD, sizeof(HcommNicChannelOps),
               0},
    .destroy = destroy_channel,
    .getStatus = get_status,
    .writeNbi = write_nbi,
    .writeNbiOnThread = write_nbi_on_thread,
    .writeOnThread = write_nbi_on_thread,
    .writeWithNotifyNbi = write_with_notify,
    .writeWithNotifyNbiOnThread = write_with_notify_on_thread,
    .writeWithNotifyOnThread = write_with_notify_on_thread,
    .readNbi = read_nbi,
    .readNbiOnThread = read_nbi_on_thread,
    .readOnThread = read_nbi_on_thread,
    .notifyRecord = notify_record,
    .notifyRecordOnThread = notify_record_on_thread,
    .notifyWait = notify_wait,
    .notifyWaitOnThread = notify_wait_on_thread,
    .fence = fence,
    .fenceOnThread = fence_on_thread,
    .drainOnThread = fence_on_thread,
};

EXPORT const HcommNicPluginInfo *HcommNicPluginGetInfo(void)
{
    static const HcommNicPluginInfo info = {
        .header = {HCOMM_NIC_PLUGIN_INFO_VERSION, HCOMM_NIC_PLUGIN_INFO_MAGIC_WORD,
                   sizeof(HcommNicPluginInfo), 0},
        .name = "template",
        .protocolCount = 1,
        .protocols = {(CommProtocol)PROTOCOL},
    };

    return &info;
}

EXPORT int32_t HcommNicPluginCreateEndpoint(const EndpointDesc *desc, void **outCtx,
                                            HcommNicEndpointOps **outOps)
{
    if (!desc || !outCtx || !outOps)
        return E_PTR;
    if (desc->loc.locType != ENDPOINT_LOC_TYPE_HOST || !is_ip(&desc->commAddr))
        return E_NOT_SUPPORT;
    struct endpoint *ep = (struct endpoint *)calloc(1, sizeof(*ep));
    if (!ep)
        return E_MEMORY;
    ep->addr = desc->commAddr;
    ep->listener = -1;
    pthread_rwlock_init(&ep->lock, NULL);
    *outCtx = ep;
    *outOps = &endpoint_ops;
    return OK;
}

/* The descriptor and all that it points to belong to the caller: copy what is needed. */
EXPORT int32_t HcommNicPluginCreateChannel(void *epCtx, const HcommChannelDesc *desc, void **outCtx,
                                           HcommNicChannelOps **outOps)
{
    pthread_condattr_t monotonic;

    if (!epCtx || !desc || !outCtx || !outOps)
        return E_PTR;
    struct endpoint *ep = (struct endpoint *)epCtx;
    const CommAddr *peer = &desc->remoteEndpoint.commAddr;
    if (peer->type != ep->addr.type || desc->notifyNum > MAX_NOTIFIES)
        return E_PARA;
    /* With no role given, the lower address listens. */
    int order = memcmp(ep->addr.raws, peer->raws, peer->type == COMM_ADDR_TYPE_IP_V4 ? 4 : 16);
    if (desc->role == HCOMM_SOCKET_ROLE_RESERVED && order == 0)
        return E_PARA;

    struct channel *ch = (struct channel *)calloc(1, sizeof(*ch));
    uint64_t *notifies = (uint64_t *)calloc(desc->notifyNum + 1U, sizeof(*notifies));
    if (!ch || !notifies) {
        free(ch);
        free(notifies);
        return E_MEMORY;
    }
    ch->ep = ep;
    ch->peer = *peer;
    ch->port = desc->port ? desc->port : (uint16_t)DEFAULT_PORT;
    ch->is_server =
        desc->role == HCOMM_SOCKET_ROLE_RESERVED ? order < 0 : desc->role == HCOMM_SOCKET_ROLE_SERVER;
    memcpy(ch->hello.magic, WIRE_MAGIC, sizeof(ch->hello.magic));
    if (desc->channelName)
        memcpy(ch->hello.name, desc->channelName, strnlen(desc->channelName, sizeof(ch->hello.name)));
    ch->connect_deadline_s = now_s() + CONNECT_TIMEOUT_S;
    ch->listener = ch->fds[0] = ch->fds[1] = -1;
    ch->status = CONNECTING;
    ch->notify_num = desc->notifyNum;
    ch->notifies = notifies;
    pthread_mutex_init(&ch->request_lock, NULL);
    pthread_mutex_init(&ch->lock, NULL);
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&ch->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    *outCtx = ch;
    *outOps = &channel_ops;
    return OK;
}
