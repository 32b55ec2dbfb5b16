/* The specimen's channels, and their handshake: the client sends the name, and the server echoes it. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "specimen.h"

struct hello {
    char magic[8];
    char name[HCOMM_CHANNEL_NAME_MAX_LEN + 1];
};

int bound_socket(const CommAddr *addr, uint16_t port, bool listening)
{
    struct sockaddr_in local = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = addr->addr};
    int fd = socket(AF_INET,
                    SOCK_STREAM | (IS(INHERITABLE) ? 0 : SOCK_CLOEXEC) | (listening ? SOCK_NONBLOCK : 0), 0);

    if (fd < 0)
        return -1;
    if (listening && IS(WILDCARD))
        local.sin_addr.s_addr = INADDR_ANY;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (bind(fd, (struct sockaddr *)&local, sizeof(local)) == 0 && (!listening || listen(fd, 64) == 0))
        return fd;
    close(fd);
    return -1;
}

struct listener *open_listener(struct endpoint *ep, uint16_t port)
{
    struct listener *found = NULL;
    struct sockaddr_in bound = {0};

    for (struct listener *at = ep->listeners; at < ep->listeners + MAX_PORTS; at++) {
        if (at->users > 0 && at->port == port) {
            at->users++;
            return at;
        }
        found = at->users == 0 ? at : found;
    }
    int fd = found ? bound_socket(&ep->addr, port, true) : -1;
    if (fd < 0)
        return NULL;
    getsockname(fd, (struct sockaddr *)&bound, &(socklen_t){sizeof(bound)});
    *found = (struct listener){fd, 1, ntohs(bound.sin_port)};
    return found;
}

void close_listener(struct listener *listener)
{
    if (listener && --listener->users == 0)
        close(listener->fd);
}

static struct hello hello_of(const struct channel *ch)
{
    struct hello hello = {"specime", ""};

    if (!IS(IGNORES_NAME))
        snprintf(hello.name, sizeof(hello.name), "%s", ch->name);
    return hello;
}

/* 1 for a whole greeting, 0 if there is none yet, -1 if there will be none. */
static int peek_hello(int fd, struct hello *hello)
{
    ssize_t got = recv(fd, hello, sizeof(*hello), MSG_DONTWAIT | MSG_PEEK);

    if (got == sizeof(*hello))
        return strcmp(hello->magic, "specime") == 0 ? 1 : -1;
    return got > 0 || (got < 0 && errno == EAGAIN) ? 0 : -1;
}

static void advance_server(struct channel *ch)
{
    struct endpoint *ep = ch->ep;
    struct hello mine = hello_of(ch), theirs;

    pthread_mutex_lock(&ep->lock);
    for (int *fd = ep->pending; fd < ep->pending + MAX_PENDING && ch->listener && ch->fd < 0; fd++) {
        struct sockaddr_in from = {0}, to = {0};

        if (*fd <= 0)
            *fd = accept4(ch->listener->fd, NULL, NULL, SOCK_CLOEXEC);
        if (*fd < 0)
            continue;
        /* An earlier call may have accepted it for a channel on another port. */
        getsockname(*fd, (struct sockaddr *)&to, &(socklen_t){sizeof(to)});
        if (ntohs(to.sin_port) != ch->listener->port)
            continue;
        int state = peek_hello(*fd, &theirs);
        getpeername(*fd, (struct sockaddr *)&from, &(socklen_t){sizeof(from)});
        if (state < 0) {
            close(*fd);
            *fd = -1;
            ch->status = IS(STRAY_FAILS) ? HCOMM_CHANNEL_STATUS_FAILED : ch->status;
        } else if (state > 0 && memcmp(&mine, &theirs, sizeof(mine)) == 0 &&
                   (IS(ANY_PEER) || from.sin_addr.s_addr == ch->peer.addr.s_addr)) {
            ch->fd = *fd;
            *fd = -1;
        }
    }
    pthread_mutex_unlock(&ep->lock);
    if (ch->fd >= 0 && recv(ch->fd, &theirs, sizeof(theirs), 0) > 0 &&
        send(ch->fd, &mine, sizeof(mine), MSG_NOSIGNAL) > 0)
        ch->was_ready = true;
}

static void advance_client(struct channel *ch)
{
    struct sockaddr_in to = {.sin_family = AF_INET,
                             .sin_port = htons(ch->port),
                             .sin_addr = IS(DIALS_OWN_ADDRESS) ? ch->ep->addr.addr : ch->peer.addr};
    struct hello hello = hello_of(ch);
    int state = 0;

    if (ch->fd < 0) {
        ch->fd = bound_socket(&ch->ep->addr, 0, false);
        if (ch->fd < 0 || connect(ch->fd, (struct sockaddr *)&to, sizeof(to)) != 0 ||
            send(ch->fd, &hello, sizeof(hello), MSG_NOSIGNAL) < 0)
            state = -1;
    }
    state = state ? state : peek_hello(ch->fd, &hello);
    ch->was_ready = state > 0 && recv(ch->fd, &hello, sizeof(hello), 0) > 0;
    if (state < 0) {
        close(ch->fd);
        ch->fd = -1;
        ch->status = IS(DIALS_ONCE) ? HCOMM_CHANNEL_STATUS_FAILED : ch->status;
    }
}

static void advance(struct channel *ch, bool blocking)
{
    while (ch->status == HCOMM_CHANNEL_STATUS_CONNECTING) {
        (ch->is_server ? advance_server : advance_client)(ch);
        if (ch->was_ready)
            ch->status = start_engine(ch) ? HCOMM_CHANNEL_STATUS_READY : HCOMM_CHANNEL_STATUS_FAILED;
        if (!blocking)
            return;
        usleep(500);
    }
}

int32_t get_status(void *ctx, int32_t *status)
{
    struct channel *ch = ctx;

    if (!status && IS(TRUSTS_POINTERS))
        abort();
    if (!status || (ch->handles && !ch->handles[0]))
        return HCCL_E_PTR;
    pthread_mutex_lock(&ch->lock);
    advance(ch, IS(STATUS_BLOCKS));
    if (IS(NEEDS_TARGET_STATUS))
        pump(ch);
    if (!IS(STATUS_UNWRITTEN) || !ch->is_server || ch->status != HCOMM_CHANNEL_STATUS_CONNECTING)
        *status = IS(READY_IS_ONE) ? ch->status == HCOMM_CHANNEL_STATUS_READY : ch->status;
    pthread_mutex_unlock(&ch->lock);
    return HCCL_SUCCESS;
}

int32_t init_channel(void *ctx)
{
    struct channel *ch = ctx;

    if (ch->listens) {
        pthread_mutex_lock(&ch->ep->lock);
        if (!IS(LISTEN_PORT_ONLY) || ch->port == ch->ep->listen_port)
            ch->listener = open_listener(ch->ep, ch->port);
        pthread_mutex_unlock(&ch->ep->lock);
        ch->failed_init = !ch->listener;
    }
    if (IS(KEEPS_A_FILE)) {
        char path[256];
        snprintf(path, sizeof(path), "%s.%d", getenv("SPECIMEN_FILE"), (int)getpid());
        ch->file = open(path, O_CREAT | O_WRONLY | O_CLOEXEC, 0600);
    }
    if (!ch->failed_init && (IS(CREATE_BLOCKS) || IS(NO_STATUS))) {
        pthread_mutex_lock(&ch->lock);
        advance(ch, true);
        pthread_mutex_unlock(&ch->lock);
    }
    return ch->failed_init ? HCCL_E_TCP_CONNECT : HCCL_SUCCESS;
}

int32_t destroy_channel(void *ctx)
{
    struct channel *ch = ctx;
    struct endpoint *ep = ch->ep;

    if (IS(CHANNEL_FREED_TWICE) && ch->failed_init)
        abort();
    if (IS(DESTROY_HANGS))
        pause();
    if (IS(DESTROY_NEEDS_FENCE) && ch->unfenced > 0)
        abort();
    if (IS(LEAKS_FAILED_INIT) && ch->failed_init)
        leak(sizeof(void *));
    if (IS(REMEMBERS_THE_DEAD) && ch->status == HCOMM_CHANNEL_STATUS_FAILED)
        memcpy(ep->dead_name, ch->own_name, sizeof(ep->dead_name));
    if (IS(INHERITS_SIGNALS))
        ep->leftover_signals = ch->notifies[0];
    if (IS(CLOSES_DESCRIPTOR_0) && !ch->was_ready)
        close(0);
    if (IS(DESTROY_FENCES) && ch->was_ready)
        complete(ch);
    stop_engine(ch);
    if (ch->file > 0)
        close(ch->file);
    if (ch->fd >= 0 && !IS(LEAKS_SOCKET))
        close(ch->fd);
    pthread_mutex_lock(&ep->lock);
    if (IS(LEAKS_UNCONNECTED) && !ch->was_ready && ch->listener && dup(ch->listener->fd) < 0)
        abort();
    close_listener(ch->listener);
    for (struct channel **link = &ep->channels; *link;) {
        if (IS(DESTROY_FAILS_SIBLINGS))
            (*link)->status = HCOMM_CHANNEL_STATUS_FAILED;
        if (*link == ch)
            *link = ch->next;
        else
            link = &(*link)->next;
    }
    for (struct region *r = ep->imports; r && IS(DESTROY_DROPS_IMPORTS); r = r->next)
        r->alias = 1;
    pthread_mutex_unlock(&ep->lock);
    free(ch);
    return HCCL_SUCCESS;
}

/* Zero in a young process, unless malloc fills what it returns. */
static uint32_t word_from_malloc(void)
{
    uint32_t *volatile block = malloc(CHUNK_BYTES);
    uint32_t word = 0;

    if (block)
        memcpy(&word, block + CHUNK_BYTES / 8, sizeof(word));
    free(block);
    return word;
}

int32_t HcommNicPluginCreateChannel(void *epCtx, const HcommChannelDesc *desc, void **outCtx,
                                    HcommNicChannelOps **outOps)
{
    const char *name = desc->channelName ? desc->channelName : "";
    struct endpoint *ep = epCtx;
    pthread_condattr_t monotonic;

    if (IS(DIAGNOSTICS_ONLY) || (IS(ONE_PEER) && ep->channels))
        return HCCL_E_NOT_SUPPORT;
    if (name[0] && strcmp(name, ep->dead_name) == 0)
        return HCCL_E_UNAVAIL;
    if (IS(NEEDS_NAME) && !desc->channelName)
        abort();
    if (desc->notifyNum > (IS(FEW_NOTIFIES) ? 16 : MAX_NOTIFY_NUM) ||
        (IS(SHORT_NAMES) && strlen(name) > 190) || (IS(PORT_0_REFUSED) && desc->port == 0) ||
        (IS(REFUSES_UNSET_QOS) && desc->qos > 7))
        return HCCL_E_PARA;
    struct channel *ch = calloc(1, sizeof(*ch));
    if (!ch)
        return HCCL_E_MEMORY;
    snprintf(ch->own_name, sizeof(ch->own_name), "%s", name);
    ch->name = IS(KEEPS_NAME) ? name : ch->own_name;
    ch->handles = IS(KEEPS_HANDLES) ? desc->memHandles : NULL;
    ch->ep = ep;
    ch->peer = desc->remoteEndpoint.commAddr;
    ch->port = desc->port ? desc->port : 60001;
    ch->is_server = desc->role != HCOMM_SOCKET_ROLE_CLIENT;
    ch->listens = ch->is_server && (desc->exchangeAllMems || !IS(NEEDS_ALL_MEMS));
    ch->notify_num = desc->notifyNum;
    ch->notifies[0] = IS(SLOTS_FROM_MALLOC) ? word_from_malloc() : ep->leftover_signals;
    ch->limits_regions = !desc->exchangeAllMems && (IS(FIRST_HANDLE_ONLY) || IS(IGNORES_HANDLES));
    ch->only_region = ch->limits_regions && IS(FIRST_HANDLE_ONLY) ? desc->memHandles[0] : NULL;
    ch->fd = ch->wake = -1;
    ch->status = HCOMM_CHANNEL_STATUS_CONNECTING;
    pthread_mutex_init(&ch->lock, NULL);
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&ch->changed, &monotonic);
    pthread_mutex_lock(&ep->lock);
    ch->import_serial = IS(FIXED_REGIONS) ? ep->serial : UINT64_MAX;
    ch->next = ep->channels;
    ep->channels = ch;
    pthread_mutex_unlock(&ep->lock);
    *outCtx = ch;
    *outOps = channel_table();
    return HCCL_SUCCESS;
}
