/*
 * The built-in transport's internals. Bytes take one of two ways, and neither needs cross-memory attach:
 *
 * - Ordinary memory: the kit's stream, carried by a ring in the receiver's inbox, a file that both map.
 * - HcommNicMemAlloc memory: the initiator maps the allocation at first use, and then copies directly.
 *
 * The handshake's Unix socket stays open. It carries doorbells and descriptors, and shows a peer's death.
 */
#ifndef SHM_H
#define SHM_H

#include "kit_stream_engine.h"

enum {
    SHM_LINE_BYTES = 64,
    SHM_INLINE_BYTES = SHM_LINE_BYTES - 8,
    SHM_SLOTS = 256,
    SHM_BULK_BYTES = 256 << 10,
    SHM_OWN_SEAT_BITS = 3,
    SHM_OWN_SEATS = 1 << SHM_OWN_SEAT_BITS, /* each for one thread, which then needs no locked instruction */
    SHM_SEATS = 2 * SHM_OWN_SEATS,          /* the rest are for any thread */
};

/* One cache line, so a small message and the sign of its arrival travel together. */
struct shm_slot {
    _Atomic uint32_t sequence; /* its number, from 1 */
    _Atomic uint32_t bytes;    /* above SHM_INLINE_BYTES, they are next in the bulk ring */
    uint8_t data[SHM_INLINE_BYTES];
};

/* Where a thread of the initiator says which of the owner's bytes it is touching: see shm_recall.c. */
struct shm_seat {
    _Alignas(SHM_LINE_BYTES) _Atomic uint64_t token; /* of the registration; 0 while it is vacant */
    _Atomic uint64_t address;
    _Atomic uint64_t bytes;
};
#define SHM_SEAT_EVICTED UINT64_MAX /* taken, but by nobody who is in the owner's pages */

/* Words that different sides write are two lines apart, as processors fetch lines in pairs. */
struct shm_inbox {
    struct kit_bell bell;
    _Atomic uint32_t armed;       /* the owner wants a doorbell */
    _Atomic uint32_t room_wanted; /* the sender waits for the ring to drain */
    _Alignas(2 *
             SHM_LINE_BYTES) _Atomic uint64_t consumed;   /* slots in the low half, bulk bytes in the high */
    _Alignas(2 * SHM_LINE_BYTES) _Atomic uint32_t closed; /* the owner has destroyed its end */
    _Alignas(2 * SHM_LINE_BYTES) struct shm_seat seats[SHM_SEATS];
    _Alignas(2 * SHM_LINE_BYTES) struct shm_slot slots[SHM_SLOTS];
    uint8_t bulk[SHM_BULK_BYTES];
    _Atomic uint64_t posted[]; /* the notify counters */
};

/* Follows an allocation's pages in its file. */
struct shm_trailer {
    pthread_mutex_t reduce_lock; /* robust, and shared between processes */
    _Atomic bool was_lent;       /* a peer has been given the file */
    _Atomic bool recalled;       /* nobody may touch it directly any more */
    _Alignas(2 * SHM_LINE_BYTES) _Atomic uint64_t live[KIT_MAX_REGIONS]; /* the tokens of its registrations */
};

/* One of this process's allocations. Under shm_lock, but for what never changes. */
struct shm_allocation {
    struct kit_list node;
    uint8_t *base;
    size_t bytes; /* whole pages, without the trailer */
    uint64_t id;
    int fd;
    bool is_marked;           /* with the lock that tells who keeps it */
    _Atomic bool has_evicted; /* whoever may hold the trailer's lock is no longer in our pages */
    size_t registrations;
    size_t pins; /* registrations with plugins that may have pinned its pages */
    uint32_t next_index;
    bool *taken; /* for each page, whether an eviction has made it private; NULL before the first */
};

/* A peer's allocation. Every region of the peer inside it points here. */
struct shm_mapping {
    _Atomic(uint8_t *) base; /* NULL until it is mapped */
    _Atomic bool refused;    /* it cannot be, so the ring is used */
    _Atomic uint32_t misses; /* requests for it that named a region which had ended */
    uint64_t start;          /* in the peer's address space */
    uint64_t bytes;
    uint64_t id;
    size_t references;
    struct kit_list node;
};

struct shm_endpoint {
    struct kit_endpoint face;
    struct kit_list mappings; /* under the reactor's lock */
};

struct shm_channel {
    struct kit_stream stream;
    struct shm_inbox *mine, *theirs;
    struct kit_timer service;
    _Atomic bool reactor_driven;
    _Atomic bool peer_gone;
    struct shm_borrower *borrower;                /* owns `mine` */
    _Atomic uintptr_t seat_owners[SHM_OWN_SEATS]; /* our threads, in the peer's inbox */

    /* The sender's, changed under the stream's send lock. */
    _Alignas(SHM_LINE_BYTES) _Atomic uint32_t slots_sent;
    _Atomic uint32_t bulk_sent;
    uint64_t consumed_seen;
    _Atomic uint32_t slots_drained; /* any thread: slots_sent when the ring was last found empty */

    /* The receiver's, changed under the stream's receive lock. */
    _Alignas(SHM_LINE_BYTES) _Atomic uint32_t slots_taken;
    uint32_t bulk_taken;
    uint32_t bulk_shown;
};

static inline struct shm_channel *shm_channel_of(struct kit_channel *face)
{
    return KIT_CONTAINER(face, struct shm_channel, stream.channel.face);
}

/* shm_file.c: sealed memory files. Both log their errors. */
int32_t shm_file_create(const char *name, size_t bytes, int *fd, void **base);
int32_t shm_file_map(int fd, size_t bytes, void **base);

/* shm_allocation.c: this process's allocations, and their part of a region's blob. */
enum {
    SHM_BLOB_ID = 0,
    SHM_BLOB_START = 8,
    SHM_BLOB_BYTES = 16,
    SHM_BLOB_INDEX = 24, /* in the trailer's `live` */
    SHM_BLOB_LENGTH = 28,
};
int32_t shm_region_register(struct kit_endpoint *endpoint, struct kit_region *region);
int shm_region_unregister(struct kit_endpoint *endpoint, struct kit_region *region);
int shm_region_lend(const struct kit_region *region, uint64_t allocation_id); /* a new descriptor, or -1 */
extern pthread_mutex_t shm_lock;
struct shm_allocation *shm_allocation_holding(uint64_t start, uint64_t bytes); /* under the lock */
int shm_lock_trailer(struct shm_trailer *trailer, uint64_t limit_ns);          /* 0 or an errno value */

static inline struct shm_trailer *shm_trailer_at(uint8_t *base, uint64_t bytes)
{
    return (struct shm_trailer *)(void *)(base + bytes);
}

/* shm_recall.c: getting peers out of this process's allocations. */
int32_t shm_borrower_add(struct shm_channel *channel, size_t inbox_bytes); /* takes `mine`, even on failure */
void shm_borrower_meet(struct shm_channel *channel);                       /* once it has its socket */
void shm_borrower_died(struct shm_borrower *borrower);
int32_t shm_settle_region(struct kit_endpoint_state *endpoint, const struct kit_region *region);
int32_t shm_settle_channel(struct kit_channel_state *kit);
void shm_borrower_release(struct shm_borrower *released);

/* shm_mapping.c: a peer's allocations. */
extern _Atomic bool shm_is_fenced_by_owners; /* an owner's membarrier() reaches this process's threads */
int32_t shm_region_import(struct kit_endpoint *endpoint, struct kit_region *region);
void shm_region_unimport(struct kit_endpoint *endpoint, struct kit_region *region);
void shm_mapping_answered(struct shm_endpoint *endpoint, uint64_t allocation_id, int fd);
void shm_mapping_missed(struct shm_endpoint *endpoint, uint64_t allocation_id);

/* shm_direct.c */
int32_t shm_post(struct kit_channel *face, const struct kit_op *op);
void shm_shorten_slots(const struct kit_plugin *plugin, HcommNicChannelOps *ops);

/* shm_ring.c */
extern const struct kit_carrier shm_carrier;
int32_t shm_ring_post(struct shm_channel *channel, const struct kit_op *op);
bool shm_poll(struct kit_channel *face);
bool shm_ring_has_work(struct shm_channel *channel);
bool shm_ring_is_drained(struct shm_channel *channel); /* the peer has applied all that we sent */

/* shm_control.c: the socket, and the reactor's share of the work. */
void shm_ring_doorbell(struct shm_channel *channel);
bool shm_request_mapping(struct shm_channel *channel, uint64_t allocation_id, uint64_t token);
void shm_socket_ready(struct kit_channel *face, uint32_t events);
void shm_arm(struct kit_channel *face, bool on);
void shm_on_service(struct kit_timer *timer);

#endif
