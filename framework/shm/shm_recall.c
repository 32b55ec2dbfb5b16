/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Gets peers out of this process's HcommNicMemAlloc memory, so that nothing lands once an unregistration or
 * a destroy has returned.
 *
 * An initiator takes a seat in the channel's inbox, checks that the registration is live and the channel
 * open, copies, and leaves. The owner withdraws the one or closes the other, and waits for the seats to
 * empty. One of the two must see the other's store, and membarrier() lets the owner pay for that alone.
 *
 * One whose range is covered by another registration that it holds need not leave: its seat passes to that
 * one. Any other that stays seated, and is alive, has been stopped in the middle of its copy. It is evicted:
 * we replace the pages under that copy with private ones, and it finishes into pages that nobody reads. From
 * then on the allocation is ordinary memory, which everybody reaches through the ring.
 */
#include <errno.h>
#include <inttypes.h>
#include <linux/membarrier.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kit_access.h"
#include "shm.h"

#define PATIENCE_NS \
    (500 * KIT_NS_PER_MS) /* many time slices, so that a peer which only waits its turn stays */
#define PAUSE_NS (50 * KIT_NS_PER_US)
#define STORES_DRAIN_NS KIT_NS_PER_MS

/* A channel's peer, as a user of our allocations. Under shm_lock. */
struct shm_borrower {
    struct kit_list node;
    struct shm_inbox *inbox;
    size_t inbox_bytes;
    struct kit_channel_state *channel; /* NULL for an orphan, which a later call may yet evict */
    pid_t pid;                         /* 0 if it is in another namespace */
    bool is_dead;                      /* its seats mean nothing */
};

/* Which seats. A member that is 0 admits any. */
struct seat_filter {
    struct shm_borrower *borrower;
    const struct kit_region *region;
    bool in_recalled; /* only those in an allocation that has been recalled */
};

typedef int32_t (*seat_action)(struct shm_seat *seat, uint64_t token, struct shm_allocation *allocation);

static struct kit_list borrowers = {&borrowers, &borrowers};

static void forget_borrowers_in_child(void)
{
    kit_list_init(&borrowers);
}

__attribute__((constructor)) static void forget_borrowers_across_fork(void)
{
    pthread_atfork(NULL, NULL, forget_borrowers_in_child);
}

int32_t shm_borrower_add(struct shm_channel *channel, size_t inbox_bytes)
{
    struct shm_borrower *borrower = calloc(1, sizeof *borrower);

    if (borrower == NULL) {
        munmap(channel->mine, inbox_bytes);
        channel->mine = NULL;
        return KIT_ERROR(HCCL_E_MEMORY, "no memory for a channel");
    }
    *borrower = (struct shm_borrower){
        .inbox = channel->mine, .inbox_bytes = inbox_bytes, .channel = &channel->stream.channel};
    channel->borrower = borrower;
    pthread_mutex_lock(&shm_lock);
    kit_list_append(&borrowers, &borrower->node);
    pthread_mutex_unlock(&shm_lock);
    return HCCL_SUCCESS;
}

void shm_borrower_meet(struct shm_channel *channel)
{
    struct ucred peer = {0};
    socklen_t bytes = sizeof peer;

    getsockopt(channel->stream.channel.face.socket.fd, SOL_SOCKET, SO_PEERCRED, &peer, &bytes);
    pthread_mutex_lock(&shm_lock);
    channel->borrower->pid = peer.pid;
    pthread_mutex_unlock(&shm_lock);
}

/* Whether it is gone, or is a zombie with no thread left. A number in use again only makes us cautious. */
static bool has_exited(pid_t pid)
{
    char text[1024] = "";
    char state = 0, threads[8] = "";

    if (pid == 0 || kill(pid, 0) != 0)
        return pid != 0 && errno == ESRCH;
    snprintf(text, sizeof text, "/proc/%d/stat", (int)pid);
    FILE *file = fopen(text, "re");
    if (file == NULL)
        return false;
    const char *fields = fgets(text, sizeof text, file) != NULL ? strrchr(text, ')') : NULL;
    fclose(file);
    return fields != NULL &&
           sscanf(fields, ") %c %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %7s", &state,
                  threads) == 2 &&
           state == 'Z' && strcmp(threads, "1") == 0;
}

static bool pass_seat_on(const struct shm_borrower *borrower, struct shm_seat *seat,
                         const struct kit_region *ending)
{
    struct kit_found other;

    return borrower->channel != NULL &&
           kit_channel_was_shown(borrower->channel, seat->address, seat->bytes,
                                 ending->rights & KIT_MAY_WRITE, &other) &&
           other.aux != NULL &&
           atomic_compare_exchange_strong(&seat->token, &(uint64_t){ending->token}, other.token);
}

void shm_borrower_died(struct shm_borrower *borrower)
{
    pthread_mutex_lock(&shm_lock);
    borrower->is_dead = true;
    pthread_mutex_unlock(&shm_lock);
}

/* Calls `action`, if any, on the seats that are taken, up to its first error. Returns that, or AGAIN for a
 * seat. */
static int32_t visit_borrower(struct shm_borrower *borrower, const struct seat_filter *filter,
                              seat_action action)
{
    for (size_t i = 0; i < SHM_SEATS && !borrower->is_dead; i++) {
        struct shm_seat *seat = &borrower->inbox->seats[i];
        const uint64_t token = seat->token;
        if (token == 0 || token == SHM_SEAT_EVICTED ||
            (filter->region != NULL &&
             (token != filter->region->token || pass_seat_on(borrower, seat, filter->region))))
            continue;
        struct shm_allocation *allocation = shm_allocation_holding(seat->address, 1);
        if (allocation == NULL ||
            (filter->in_recalled && !shm_trailer_at(allocation->base, allocation->bytes)->recalled))
            continue;
        borrower->is_dead = has_exited(borrower->pid);
        if (borrower->is_dead)
            break;
        const int32_t result = action != NULL ? action(seat, token, allocation) : HCCL_E_AGAIN;
        if (result != HCCL_SUCCESS)
            return result;
    }
    return HCCL_SUCCESS;
}

static int32_t visit_seats(const struct seat_filter *filter, seat_action action)
{
    int32_t result = HCCL_SUCCESS;

    pthread_mutex_lock(&shm_lock);
    if (filter->borrower != NULL)
        result = visit_borrower(filter->borrower, filter, action);
    for (struct kit_list *node = borrowers.next;
         filter->borrower == NULL && node != &borrowers && result == HCCL_SUCCESS; node = node->next)
        result = visit_borrower(KIT_CONTAINER(node, struct shm_borrower, node), filter, action);
    pthread_mutex_unlock(&shm_lock);
    return result;
}

void shm_borrower_release(struct shm_borrower *released)
{
    pthread_mutex_lock(&shm_lock);
    released->channel = NULL;
    kit_list_remove(&released->node);
    kit_list_append(borrowers.next, &released->node); /* orphans come first */
    KIT_LIST_EACH (node, &borrowers) {
        struct shm_borrower *borrower = KIT_CONTAINER(node, struct shm_borrower, node);
        if (borrower->channel != NULL)
            break;
        if (visit_borrower(borrower, &(struct seat_filter){0}, NULL) != HCCL_SUCCESS)
            continue;
        kit_list_remove(node);
        munmap(borrower->inbox, borrower->inbox_bytes);
        free(borrower);
    }
    pthread_mutex_unlock(&shm_lock);
}

/* A full fence in every peer's threads. Where a sandbox refuses the call, time does as well. */
static void fence_peers(void)
{
    const struct timespec drain = kit_timespec(STORES_DRAIN_NS);

    if (syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0) != 0)
        nanosleep(&drain, NULL);
}

static bool await_vacant(const struct seat_filter *filter)
{
    const struct timespec pause = kit_timespec(PAUSE_NS);
    const uint64_t until_ns = kit_now_ns() + PATIENCE_NS;

    fence_peers();
    while (visit_seats(filter, NULL) != HCCL_SUCCESS) {
        if (kit_now_ns() > until_ns)
            return false;
        nanosleep(&pause, NULL);
    }
    return true;
}

static int32_t check_unpinned(const struct shm_allocation *allocation)
{
    if (allocation->pins == 0)
        return HCCL_SUCCESS;
    return KIT_ERROR(
        HCCL_E_UNAVAIL,
        "a stopped peer may still write to the allocation at %p, whose pages cannot be taken from "
        "it while another plugin has them pinned: unregister it there and then here, or let the "
        "peer go on",
        (void *)allocation->base);
}

static int32_t recall_allocation(struct shm_seat *seat, uint64_t token, struct shm_allocation *allocation)
{
    struct shm_trailer *trailer = shm_trailer_at(allocation->base, allocation->bytes);
    (void)seat, (void)token;

    const int32_t result = check_unpinned(allocation);
    if (result != HCCL_SUCCESS || atomic_exchange(&trailer->recalled, true))
        return result;
    kit_log(HCOMM_NIC_LOG_WARNING,
            "a peer has stopped in the middle of a transfer, so the allocation at %p is ordinary memory from "
            "now on",
            (void *)allocation->base);
    for (size_t i = 0; i < KIT_MAX_REGIONS; i++) {
        if (trailer->live[i] != 0)
            trailer->live[i] = 0;
    }
    return HCCL_SUCCESS;
}

static int32_t cannot_evict(const struct shm_allocation *allocation, int error)
{
    return KIT_ERROR(HCCL_E_MEMORY, "cannot take the allocation at %p from a stopped peer: %s",
                     (void *)allocation->base, kit_strerror(error));
}

static bool can_touch(const uint8_t *page, bool writes)
{
    return kit_access_touch((uintptr_t)page, (uintptr_t)page + 1, writes) != (uintptr_t)page;
}

/*
 * A private mapping of the same file takes a page's place at once, and its first write then copies it. So no
 * store of our own threads is lost. It keeps the protection that it had.
 */
static int32_t take_pages(struct shm_allocation *allocation, uint64_t offset, uint64_t bytes)
{
    const uint64_t page_bytes = (uint64_t)sysconf(_SC_PAGESIZE);
    const uint64_t end = bytes < allocation->bytes - offset ? offset + bytes : allocation->bytes;

    if (allocation->taken == NULL && (allocation->taken = calloc(allocation->bytes / page_bytes, 1)) == NULL)
        return cannot_evict(allocation, ENOMEM);
    for (uint64_t at = offset - offset % page_bytes; at < end; at += page_bytes) {
        uint8_t *page = allocation->base + at;
        if (allocation->taken[at / page_bytes])
            continue;
        const int rights = can_touch(page, true)    ? PROT_READ | PROT_WRITE
                           : can_touch(page, false) ? PROT_READ
                                                    : PROT_NONE;
        if (mmap(page, page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, allocation->fd,
                 (off_t)at) == MAP_FAILED ||
            !can_touch(page, true) || mprotect(page, page_bytes, rights) != 0)
            return cannot_evict(allocation, errno);
        allocation->taken[at / page_bytes] = true;
    }
    return HCCL_SUCCESS;
}

static int32_t evict_seat(struct shm_seat *seat, uint64_t token, struct shm_allocation *allocation)
{
    const uint64_t offset = seat->address - (uintptr_t)allocation->base;
    const uint64_t bytes = seat->bytes;

    int32_t result = check_unpinned(allocation);
    if (result != HCCL_SUCCESS || offset >= allocation->bytes ||
        !atomic_compare_exchange_strong(&seat->token, &(uint64_t){token}, SHM_SEAT_EVICTED))
        return result;
    fence_peers(); /* either it sees that, or all of its copy is in the pages */
    result = take_pages(allocation, offset, bytes);
    if (result != HCCL_SUCCESS)
        atomic_compare_exchange_strong(&seat->token, &(uint64_t){SHM_SEAT_EVICTED}, token);
    else
        allocation->has_evicted = true;
    return result;
}

static int32_t settle_seats(const struct seat_filter *filter)
{
    const struct seat_filter recalled = {.in_recalled = true};

    if (await_vacant(filter))
        return HCCL_SUCCESS;
    const int32_t result = visit_seats(filter, recall_allocation);
    /* Others may be in the same pages, and get their own time to finish. */
    return result != HCCL_SUCCESS || await_vacant(&recalled) ? result : visit_seats(&recalled, evict_seat);
}

int32_t shm_settle_region(struct kit_endpoint_state *endpoint, const struct kit_region *region)
{
    const struct shm_allocation *allocation = region->aux;
    (void)endpoint;

    if (allocation == NULL)
        return HCCL_SUCCESS;
    struct shm_trailer *trailer = shm_trailer_at(allocation->base, allocation->bytes);
    atomic_compare_exchange_strong(&trailer->live[region->key], &(uint64_t){region->token}, 0);
    return trailer->was_lent ? settle_seats(&(struct seat_filter){.region = region}) : HCCL_SUCCESS;
}

int32_t shm_settle_channel(struct kit_channel_state *kit)
{
    const struct shm_channel *channel = shm_channel_of(&kit->face);

    if (channel->borrower == NULL)
        return HCCL_SUCCESS;
    channel->mine->closed = 1;
    return settle_seats(&(struct seat_filter){.borrower = channel->borrower});
}
