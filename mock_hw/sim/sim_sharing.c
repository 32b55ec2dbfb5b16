#include "sim_sharing.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kit_base.h"
#include "sim_world.h"

#define RETRY_NS (10 * KIT_NS_PER_MS)
#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

struct member {
    struct kit_list node;
    struct kit_watch watch;
    struct kit_reactor *reactor;
};

/* One byte and one descriptor. */
struct parcel {
    struct msghdr message;
    struct iovec part;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    char byte;
};

static struct msghdr *wrap(struct parcel *parcel)
{
    memset(parcel, 0, sizeof *parcel);
    parcel->part = (struct iovec){&parcel->byte, 1};
    parcel->message.msg_iov = &parcel->part;
    parcel->message.msg_iovlen = 1;
    parcel->message.msg_control = parcel->control;
    parcel->message.msg_controllen = CMSG_LEN(sizeof(int));
    return &parcel->message;
}

static size_t memory_bytes(const struct sim_world *world)
{
    return fabric_link_count(world->fabric) * sizeof(uint64_t);
}

static bool is_own_user(int fd)
{
    struct ucred peer;
    socklen_t length = sizeof peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 && peer.uid == geteuid();
}

static void close_watch(struct kit_reactor *reactor, struct kit_watch *watch)
{
    kit_reactor_unwatch(reactor, watch);
    if (watch->fd >= 0)
        close(watch->fd);
    watch->fd = -1;
}

static void replace_memory(struct sim_world *world, int fd, void *memory)
{
    struct sim_sharing *sharing = &world->sharing;

    pthread_mutex_lock(&world->lock);
    if (sharing->idle_ns != NULL) {
        munmap((void *)sharing->idle_ns, memory_bytes(world));
        close(sharing->memory_fd);
    }
    sharing->idle_ns = memory;
    sharing->memory_fd = fd;
    pthread_mutex_unlock(&world->lock);
}

/* Takes the descriptor over. The seals promise that the memory cannot shrink under us. */
static bool adopt_memory(struct sim_world *world, int fd)
{
    const size_t bytes = memory_bytes(world);
    const int seals = fcntl(fd, F_GET_SEALS);
    const bool fits = seals >= 0 && (seals & SEALS) == SEALS && lseek(fd, 0, SEEK_END) == (off_t)bytes;
    void *memory = fits ? mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) : MAP_FAILED;

    if (memory == MAP_FAILED)
        close(fd);
    else
        replace_memory(world, fd, memory);
    return memory != MAP_FAILED;
}

/* A member says nothing, so any event is its end. */
static void drop_member(struct kit_watch *watch, uint32_t events)
{
    struct member *member = KIT_CONTAINER(watch, struct member, watch);

    (void)events;
    kit_list_remove(&member->node);
    close_watch(member->reactor, watch);
    free(member);
}

static void stand_down(struct sim_sharing *sharing)
{
    close_watch(sharing->reactor, &sharing->socket);
    KIT_LIST_EACH (node, &sharing->members)
        drop_member(&KIT_CONTAINER(node, struct member, node)->watch, 0);
}

static void retry_later(struct sim_sharing *sharing)
{
    stand_down(sharing);
    kit_timer_set(sharing->reactor, &sharing->retry, kit_now_ns() + RETRY_NS);
}

static void admit_member(struct kit_watch *watch, uint32_t events)
{
    struct sim_sharing *sharing = KIT_CONTAINER(watch, struct sim_sharing, socket);
    const int fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct parcel parcel;

    (void)events;
    if (fd < 0) {
        if (errno != EAGAIN && errno != ECONNABORTED)
            retry_later(sharing);
        return;
    }
    struct cmsghdr *rights = CMSG_FIRSTHDR(wrap(&parcel));
    *rights = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &sharing->memory_fd, sizeof(int));
    struct member *member = is_own_user(fd) ? malloc(sizeof *member) : NULL;
    if (member == NULL) {
        close(fd);
        return;
    }
    *member = (struct member){.watch = {fd, drop_member}, .reactor = sharing->reactor};
    kit_list_append(&sharing->members, &member->node);
    if (sendmsg(fd, &parcel.message, MSG_NOSIGNAL) != 1 ||
        kit_reactor_watch(sharing->reactor, &member->watch, EPOLLIN) != HCCL_SUCCESS)
        drop_member(&member->watch, 0);
}

static void hear_keeper(struct kit_watch *watch, uint32_t events)
{
    struct sim_world *world = KIT_CONTAINER(watch, struct sim_world, sharing.socket);
    struct parcel parcel;
    int fd = -1;

    (void)events;
    const ssize_t got = recvmsg(watch->fd, wrap(&parcel), MSG_CMSG_CLOEXEC);
    const struct cmsghdr *rights = got > 0 ? CMSG_FIRSTHDR(&parcel.message) : NULL;
    if (got < 0 && errno == EAGAIN)
        return;
    if (rights == NULL || rights->cmsg_type != SCM_RIGHTS || rights->cmsg_len != CMSG_LEN(sizeof fd)) {
        retry_later(&world->sharing);
        return;
    }
    memcpy(&fd, CMSG_DATA(rights), sizeof fd);
    if (!adopt_memory(world, fd))
        kit_log(HCOMM_NIC_LOG_WARNING,
                "cannot map the shared queues; other processes will not congest this one");
}

static void elect(struct kit_timer *timer)
{
    struct sim_world *world = KIT_CONTAINER(timer, struct sim_world, sharing.retry);
    struct sim_sharing *sharing = &world->sharing;
    struct sockaddr_un name;
    const socklen_t length = sim_world_socket(world, "queues", fabric_link_count(world->fabric), &name);
    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    const bool keeper = fd >= 0 && bind(fd, (const struct sockaddr *)&name, length) == 0;
    const bool placed =
        keeper ? listen(fd, SOMAXCONN) == 0
               : fd >= 0 && connect(fd, (const struct sockaddr *)&name, length) == 0 && is_own_user(fd);

    sharing->socket = (struct kit_watch){fd, keeper ? admit_member : hear_keeper};
    if (!placed || kit_reactor_watch(sharing->reactor, &sharing->socket, EPOLLIN) != HCCL_SUCCESS)
        retry_later(sharing);
}

static int32_t start(struct sim_world *world, struct kit_reactor *reactor)
{
    struct sim_sharing *sharing = &world->sharing;
    const int fd = memfd_create("hcomm-sim-queues", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd >= 0 && ftruncate(fd, (off_t)memory_bytes(world)) == 0)
        fcntl(fd, F_ADD_SEALS, SEALS);
    if (fd < 0 || !adopt_memory(world, fd))
        return KIT_ERROR(HCCL_E_MEMORY, "cannot make the memory for the fabric's queues: %s",
                         kit_strerror(errno));
    sharing->reactor = reactor;
    kit_list_init(&sharing->members);
    kit_timer_init(&sharing->retry, elect);
    elect(&sharing->retry);
    return HCCL_SUCCESS;
}

int32_t sim_sharing_join(struct sim_world *world, struct kit_reactor *reactor)
{
    kit_reactor_lock(reactor);
    const int32_t result = world->sharing.users > 0 ? HCCL_SUCCESS : start(world, reactor);
    world->sharing.users += result == HCCL_SUCCESS;
    kit_reactor_unlock(reactor);
    return result;
}

void sim_sharing_leave(struct sim_world *world)
{
    struct sim_sharing *sharing = &world->sharing;
    struct kit_reactor *reactor = sharing->reactor;

    kit_reactor_lock(reactor);
    if (--sharing->users == 0) {
        kit_timer_cancel(reactor, &sharing->retry);
        stand_down(sharing);
        replace_memory(world, -1, NULL);
    }
    kit_reactor_unlock(reactor);
}
