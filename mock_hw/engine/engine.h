/*
 * The RDMA NIC behind the mock libibverbs and liburma. Each library holds its own copy.
 *
 * A thread in every process plays the hardware: it packs posted work into frames, sends them over a Unix
 * socket to the process that owns the target queue, and carries out the frames that arrive. One lock guards
 * everything; unless a function says otherwise, its caller holds it.
 */
#ifndef ENGINE_H
#define ENGINE_H

#include <sys/queue.h>

#include "kit_base.h"
#include "mock_descriptors.h"
#include "mock_devices.h"

enum {
    ENGINE_QUEUE_BITS = 14,
    ENGINE_MAX_QUEUES = 1 << ENGINE_QUEUE_BITS,
    ENGINE_MAX_REGIONS = 1 << 18,
    ENGINE_FRAME_BYTES = 65536,
    ENGINE_FRAME_SEGMENTS = 32,
    ENGINE_GRH_BYTES = 40,
    ENGINE_RETRY_FOREVER = 7,
    ENGINE_PSN_MASK = 0xffffff,
};

/* The lock. Its holder cannot be cancelled: engine_lock() returns the state to go back to. */

int engine_lock(void);
void engine_unlock(const int *held);

/* Holds the lock until the end of the block. */
#define ENGINE_LOCKED() const int engine_held __attribute__((cleanup(engine_unlock), unused)) = engine_lock()

/* Objects. Handles are looked up before use, so a stale or foreign one is reported rather than followed. */

void *engine_new(size_t size, int type);
void engine_delete(void *object);
/* If it is not a live object of that type, reports misuse of `call` and sets errno. */
bool engine_is(const void *object, int type, const char *call);
/* engine_is(), then engine_call_fault(). Returns 0 or an errno value, which is also in errno. */
int engine_enter(const void *object, int type, const char *call);

/* Says on stderr how `call` is misused, in a line that ends in "[misuse]" and fails a case of hcomm-conform.
 * Sets errno to `error`, and returns it. */
int engine_refuse(int error, const char *call, const char *format, ...) __attribute__((format(printf, 3, 4)));
/* The same without the mark, for what a correct program may meet: a full queue, a limit, an absent feature,
 * or memory that its own caller chose. */
int engine_decline(int error, const char *call, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Declines with EOPNOTSUPP, and explains each `feature` once. The text must be static. */
int engine_absent(const char *call, const char *feature);

/* Exported by both libraries, for tests. They take the lock. */
size_t hcomm_mock_live_objects(void);
size_t hcomm_mock_refusals(void);
size_t hcomm_mock_misuses(void);
/* Adds a fault, written as in the fabric file and counted from now. Returns 0 or an errno value. */
int hcomm_mock_inject(const char *fault);
/* How many times a fault has struck. */
size_t hcomm_mock_strikes(void);

/* Devices and faults. */

struct engine_device {
    const struct mock_device *config;
    uint32_t index;
    bool port_up;
    uint64_t up_again_ns;
};

static inline bool engine_follows_soft_roce(const struct engine_device *device)
{
    return device->config->profile->soft_roce;
}

/* Reports what the specification forbids and Soft-RoCE lets pass. Returns EINVAL, or 0 if it passes. */
int engine_frown(const struct engine_device *device, const char *call, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Reads the fabric file, unless that was done already. Returns 0 or an errno value. */
int engine_load(enum mock_kind kind);
/* NULL past the last. Includes the devices of the other kind. */
struct engine_device *engine_device_at(uint32_t index);
void engine_link_local(const struct engine_device *device, uint8_t address[16]);
bool engine_is_ipv4(const uint8_t address[16]);
/* 1 for 256 bytes up to 5 for 4096, as both libraries count. */
uint32_t engine_mtu_code(uint32_t mtu_bytes);
/* The errno value with which the fabric file fails this call, also put in errno; or 0. */
int engine_call_fault(const char *call);
/* Seeded, and apart from the faults' own numbers. */
uint64_t engine_random(void);

/* Events, behind a descriptor that is readable while any is waiting. */

enum engine_event_type {
    ENGINE_EVENT_COMPLETION,
    ENGINE_EVENT_CQ_ERROR,
    ENGINE_EVENT_QUEUE_ACCESS,
    ENGINE_EVENT_QUEUE_REQUEST,
    ENGINE_EVENT_QUEUE_FATAL,
    ENGINE_EVENT_RECEIVE_FATAL,
    ENGINE_EVENT_RECEIVE_LIMIT,
    ENGINE_EVENT_LAST_RECEIVE,
    ENGINE_EVENT_PORT_DOWN,
    ENGINE_EVENT_PORT_UP,
    ENGINE_EVENT_DEVICE_FATAL,
};

struct engine_source {
    void *owner;
    uint32_t unacknowledged;
    LIST_HEAD(, engine_pending_event) pending;
};

struct engine_event {
    enum engine_event_type type;
    struct engine_source *source; /* NULL for a port or a device */
};

struct engine_events {
    struct mock_bell bell;
    TAILQ_HEAD(, engine_pending_event) pending;
};

int engine_events_init(struct engine_events *events);
void engine_events_fini(struct engine_events *events);
bool engine_events_take(struct engine_events *events, struct engine_event *event);
/* Called without the lock. Blocks unless the descriptor is non-blocking. Returns 0 or an errno value. */
int engine_events_get(struct engine_events *events, struct engine_event *event);
/* Drops the events of `source` that have not been fetched. */
void engine_events_forget(struct engine_source *source);
void engine_acknowledge(struct engine_source *source, uint32_t count, const char *call);
/* Gives up the lock while other threads acknowledge. EBUSY where hardware would wait for ever. */
int engine_await_acknowledgement(const struct engine_source *source, const char *call);

/* An open device. The first starts the thread and the last stops it. Both are called without the lock. */

struct engine_context {
    LIST_ENTRY(engine_context) of_process;
    struct engine_device *device;
    struct engine_events events;
    uint32_t children;
    bool dead; /* after a fatal error it moves no data, and completes nothing by itself */
};

/* `context` lies in `owner`, from engine_new(). A failed open sets errno and deletes it, as a close does. */
bool engine_open(void *owner, struct engine_context *context, struct engine_device *device);
void engine_close(void *owner, struct engine_context *context);
/* engine_enter() on the owner, then engine_events_get(). Called without the lock. On failure sets errno. */
bool engine_async_event(const void *owner, int type, struct engine_context *context, const char *call,
                        struct engine_event *event);
/* The top bits of its queues' numbers, while any device is open. */
uint32_t engine_process_number(void);
/* The list of open ones. */
struct engine_context *engine_contexts(void);
/* Has the thread call `serve`, without the lock, while `fd` is readable. There is one such descriptor. */
void engine_watch(int fd, void (*serve)(void));

/* Registered memory. */

enum engine_access {
    ENGINE_LOCAL_WRITE = 1,
    ENGINE_REMOTE_WRITE = 2,
    ENGINE_REMOTE_READ = 4,
    ENGINE_REMOTE_ATOMIC = 8,
    ENGINE_BINDABLE = 16,
    ENGINE_ZERO_BASED = 32, /* of a binding */
};

enum engine_region_kind {
    ENGINE_PINNED,
    ENGINE_ON_DEMAND,
    ENGINE_DOMAIN_WINDOW, /* type 1 */
    ENGINE_QUEUE_WINDOW,  /* type 2 */
};

/* A window is a region that has no local key, and takes its range and rights from each binding. */
struct engine_region {
    enum engine_region_kind kind;
    const void *domain;
    uint8_t *memory;
    uint64_t address; /* what work requests call its first byte */
    uint64_t length;
    uint32_t access;
    bool has_token;
    uint32_t token;
    /* The engine's own. */
    uint32_t local_key;
    uint32_t remote_key;
    uint32_t windows;             /* bound to this region */
    struct engine_region *parent; /* of a bound window */
    uint32_t queue_number;        /* that bound the window */
};

int engine_region_add(struct engine_region *region, const char *call);
/* Gives the region the domain, range and rights of `wanted`, under the same keys. A failure changes nothing.
 */
int engine_region_change(struct engine_region *region, const struct engine_region *wanted, const char *call);
void engine_region_remove(struct engine_region *region);
/* The region with that local key, or NULL. */
const struct engine_region *engine_region_find(uint32_t local_key);

/* Work and its completion. */

enum engine_op {
    ENGINE_WRITE,
    ENGINE_SEND,
    ENGINE_READ,
    ENGINE_COMPARE_SWAP,
    ENGINE_FETCH_ADD,
    ENGINE_NOP,
    ENGINE_BIND, /* this and the next are carried out where they are posted */
    ENGINE_INVALIDATE,
};

enum engine_order {
    ENGINE_UNORDERED,
    ENGINE_RELAXED,
    ENGINE_STRONG,
};

struct engine_sge {
    uint64_t address;
    uint32_t length;
    uint32_t key;
};

struct engine_route {
    uint8_t source[16];
    uint8_t target[16];
    uint32_t number; /* of the target queue */
    uint32_t token;  /* its Q_Key or jetty token */
    /* When the program gave the route. Numbers are used again, and it cannot have meant a later holder. */
    uint64_t given_ns;
    uint32_t flow_label;
    uint8_t traffic_class;
    uint8_t hop_limit;
    bool paired; /* whether the target must hold the mirror image of the next four */
    uint32_t psn;
    uint32_t peer_psn;
    uint64_t path;
    uint64_t peer_path;
};

/* What the target needs to know of a work request. */
struct engine_request {
    enum engine_op op;
    bool has_immediate;
    bool solicited;
    bool invalidates; /* a send, the window that has `key` */
    uint64_t length;
    uint64_t address;
    uint32_t key;
    uint32_t token;
    uint64_t operand; /* the immediate, the addend or the value swapped in */
    uint64_t compare;
};

/* What to bind the window that has the request's key to. */
struct engine_binding {
    uint64_t address;
    uint64_t length;
    uint32_t region_key;
    uint32_t new_key;
    uint32_t access;
};

struct engine_work {
    struct engine_work *next;
    uint64_t id;
    struct engine_request request;
    struct engine_route route;
    struct engine_binding binding;
    enum engine_order order;
    bool signalled;
    bool fenced;
    bool is_inline;
    /* Its list is checked as it is posted. After that it reaches those addresses, registered or not. */
    bool outlives_keys;
    uint32_t sge_count;
    struct engine_sge sges[MOCK_MAX_SGE];
    /* The engine's own; a status other than MOCK_OK at posting is reported in its turn. */
    enum mock_status status;
    bool done;
    bool stray_reported;
    uint32_t in_flight_bytes;
    bool in_flight;
    uint64_t serial;
    uint64_t progress;
    uint8_t inline_data[];
};

enum engine_service {
    ENGINE_RC,
    ENGINE_DATAGRAM,
    ENGINE_MESSAGE, /* reliable, any peer, in the order that each request asks for */
    ENGINE_UC,
    ENGINE_SERVICE_COUNT,
};

struct engine_traits {
    bool connected;      /* to one peer, in order */
    bool reliable;       /* else each request is a frame of its own, and succeeds whatever becomes of it */
    bool flushes;        /* an error ends both queues; else the owner takes back what was posted */
    uint32_t operations; /* a bit for each engine_op */
};

extern const struct engine_traits engine_traits[ENGINE_SERVICE_COUNT];

static inline bool engine_carries(enum engine_service service, enum engine_op op)
{
    return (engine_traits[service].operations >> op & 1) != 0;
}

struct engine_queue;

struct engine_completion {
    struct engine_queue *queue; /* NULL once it has been reset or removed */
    uint32_t number;
    enum engine_service service;
    uint64_t id;
    uint64_t serial;
    uint64_t immediate; /* or the key that was invalidated */
    uint64_t time_ns;
    enum mock_status status;
    enum engine_op op;
    uint32_t length;
    uint32_t source_number;
    uint8_t source[16];
    bool received;
    bool has_immediate;
    bool invalidated;
    bool solicited;
    bool marker; /* stands for no work request: the flush has ended */
};

enum engine_arming {
    ENGINE_UNARMED,
    ENGINE_ARMED_SOLICITED,
    ENGINE_ARMED,
};

struct engine_cq {
    struct engine_source source;
    struct engine_context *context;
    struct engine_events *channel;
    enum engine_arming arming;
    uint32_t depth;
    uint32_t users;
    uint32_t count;
    uint32_t owed; /* signalled requests that have not completed */
    bool overflowed;
    bool overrunning; /* the last entry was lost */
    bool overrun_reported;
    bool dead; /* takes no more entries, and only its event says so */
    TAILQ_HEAD(, engine_cq_entry) entries;
};

void engine_cq_init(struct engine_cq *cq, void *owner, struct engine_context *context, uint32_t depth);
void engine_cq_fini(struct engine_cq *cq);
void engine_cq_arm(struct engine_cq *cq, bool solicited_only);
bool engine_cq_take(struct engine_cq *cq, struct engine_completion *completion);
/* Called without the lock after an empty poll, so that pollers cannot starve the hardware's thread. */
void engine_idle(void);

/* Queues. */

struct engine_rq {
    struct engine_source source; /* with no owner where it is part of its queue */
    const void *domain;
    struct engine_work *head;
    struct engine_work *tail;
    uint32_t depth;
    uint32_t held;    /* posted, and not yet polled */
    uint32_t waiting; /* posted, and not yet claimed by a message */
    uint32_t limit;   /* fewer waiting than this raises an event, once */
};

enum engine_state {
    ENGINE_CLOSED,
    ENGINE_RECEIVING,
    ENGINE_READY,
    ENGINE_HALTED, /* receives, but holds what was posted */
    ENGINE_FAILED,
};

struct engine_queue {
    /* Set by the library. */
    struct engine_source source;
    struct engine_context *context;
    const void *domain;
    enum engine_service service;
    enum engine_state state;
    struct engine_cq *send_cq;
    struct engine_cq *receive_cq;
    struct engine_rq *rq;
    uint32_t depth;
    uint32_t access;
    uint32_t mtu_bytes;
    uint32_t max_reads;
    bool has_token;
    uint32_t token;
    bool halts_on_error;
    uint64_t timeout_ns; /* 0 never retries */
    uint64_t rnr_delay_ns;
    uint8_t retries; /* ENGINE_RETRY_FOREVER is a plain count here, except on Soft-RoCE */
    uint8_t rnr_retries;
    /* Of a connected queue. The engine counts the sequence numbers on. */
    uint32_t peer_number;
    uint64_t connected_ns; /* 0 while it has no peer */
    uint32_t next_psn;
    uint32_t expected_psn;
    bool (*admits)(const struct engine_queue *queue, const struct engine_route *route, uint32_t sender);
    /* The engine's own. */
    uint32_t number;
    uint64_t created_ns;
    void *acquaintances; /* of a datagram queue: a tree of the numbers that it has sent to */
    struct engine_work *head;
    struct engine_work *tail;
    struct engine_work *claimed; /* the receive that the arriving message fills */
    uint64_t arrived_bytes;      /* of that message on UC, whose PSN is expected_psn */
    LIST_HEAD(, engine_cq_entry) unpolled;
    uint64_t posted;
    uint64_t reclaimed;
    uint64_t due_ns;
    uint8_t losses;
    uint8_t rnr_naks;
    bool peer_dead;
    bool has_executed;
    bool disorder_reported;
    bool successor_reported;
    uint32_t place; /* in the schedule, or 0 */
    LIST_ENTRY(engine_queue) of_link;
    struct engine_link *link; /* of the frame in flight; a reliable queue has one at a time */
    uint64_t frame_serial;
    uint32_t flight_count;
    struct engine_work *flight[ENGINE_FRAME_SEGMENTS];
};

int engine_queue_add(struct engine_queue *queue);
void engine_queue_remove(struct engine_queue *queue);
/* Drops posted sends, and unread completions unless the device follows Soft-RoCE. */
void engine_queue_reset(struct engine_queue *queue);
/* Flushes. A message queue flushes only what is in flight, adds a marker, and keeps the rest. */
void engine_queue_fail(struct engine_queue *queue);
/* Takes back the oldest work request that a failed message queue kept. */
bool engine_queue_take_back(struct engine_queue *queue, uint64_t *id);
uint32_t engine_queue_room(const struct engine_queue *queue);

/* A copy to post or free(), with its inline data read. NULL without memory. */
struct engine_work *engine_work_copy(const struct engine_work *work);
void engine_work_free_all(struct engine_work *first);
/* Takes the copy. The caller has checked for room. */
void engine_post(struct engine_queue *queue, struct engine_work *work);
/* Copies `work`. Returns ENOMEM when full. */
int engine_rq_post(struct engine_rq *rq, const struct engine_work *work);
/* The same through a queue, which flushes the receive if it has failed. */
int engine_post_receive(struct engine_queue *queue, const struct engine_work *work);
void engine_rq_clear(struct engine_rq *rq);
/* The delay that InfiniBand's five-bit RNR timer code stands for. */
uint64_t engine_rnr_delay_ns(uint8_t code);

#endif
