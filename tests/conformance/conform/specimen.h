/* A plugin over TCP that meets the strict contract until SPECIMEN names traits from traits.def, with commas
 * between them. It shares no code with the kit, so it also checks the suite against a second reading. */
#ifndef SPECIMEN_H
#define SPECIMEN_H

#include <pthread.h>
#include <stdatomic.h>

#include <hcomm_nic_plugin.h>

enum trait {
#define QUIRK(name) name,
#define BUG(name, rule, words) name,
#define LEGAL(name, rule, words) name,
#include "traits.def"
#undef QUIRK
#undef BUG
#undef LEGAL
    TRAIT_COUNT
};

extern bool traits[TRAIT_COUNT];
#define IS(trait) (traits[trait])

enum {
    CHUNK_BYTES = 65536,
    MAX_PORTS = 16,
    MAX_PENDING = 32,
    MAX_HELD = 4096,
    MAX_ARRIVALS = 4096,
    MAX_NOTIFY_NUM = 1024,
    NO_REDUCE = -2
};
#define NO_SIGNAL UINT64_MAX

struct blob {
    uint64_t magic, addr, size, owner;
};

struct region {
    struct region *next;
    struct blob blob;
    uint64_t alias; /* how the caller names it */
    uint64_t serial;
    const void *imported_from;
};

struct endpoint {
    CommAddr addr;
    pthread_mutex_t lock; /* taken after a channel's */
    struct region *regions, *imports;
    struct channel *channels;
    uint64_t serial, registered, exported;
    uint32_t leftover_signals;
    struct listener {
        int fd, users;
        uint16_t port;
    } listeners[MAX_PORTS];
    int pending[MAX_PENDING];
    uint16_t listen_port;
    bool failed_init;
    char dead_name[HCOMM_CHANNEL_NAME_MAX_LEN + 1];
};

enum frame_kind {
    FRAME_WRITE,
    FRAME_READ,
    FRAME_ANSWER
};

/* A request, or with at most a chunk of it, a frame's header. */
struct request {
    uint64_t kind, local, remote, bytes, signal;
    int32_t type, op; /* type is NO_REDUCE for a copy */
    int64_t result;
};

struct frame {
    struct frame *next;
    size_t size, done;
    struct request header;
    uint8_t payload[];
};

struct channel {
    struct endpoint *ep;
    struct channel *next;
    CommAddr peer;
    char own_name[HCOMM_CHANNEL_NAME_MAX_LEN + 1];
    const char *name;
    uint16_t port;
    bool is_server, listens, failed_init, has_thread, was_ready;
    struct listener *listener;
    uint64_t import_serial;
    bool limits_regions, ends_at_fence;
    const struct region *only_region;
    int fd, wake, file;
    const HcommMemHandle *handles;
    pthread_t thread;

    pthread_mutex_t lock; /* the rest */
    pthread_cond_t changed;
    bool stopping;
    atomic_int status;
    int32_t error;
    struct frame *first, *last, *incoming;
    uint64_t posted, answered, reads_posted, reads_answered, unfenced, queued_bytes, requests;
    struct request *held, previous;
    uint32_t held_count, notify_num, waiters, signals_taken, windows;
    atomic_uint notifies[MAX_NOTIFY_NUM];
    uint16_t arrivals[MAX_ARRIVALS];
    uint32_t arrived, taken;
};

static inline bool is_offered(const struct channel *ch, const struct region *region)
{
    return !ch->limits_regions || region == ch->only_region;
}

/* The caller holds ep->lock. */
struct region *find_region(struct region *list, uint64_t addr, uint64_t bytes);
struct listener *open_listener(struct endpoint *ep, uint16_t port);
void close_listener(struct listener *listener);
int bound_socket(const CommAddr *addr, uint16_t port, bool listening);
void leak(size_t bytes);

uint32_t element_bytes(int32_t type);
void combine(uint8_t *dst, const uint8_t *src, uint64_t bytes, int32_t type, int32_t op);

bool start_engine(struct channel *ch);
void stop_engine(struct channel *ch);
void pump(struct channel *ch);
int32_t post(struct channel *ch, struct request request);
int32_t await_signal(struct channel *ch, uint32_t index, uint32_t timeout_s);
int32_t complete(struct channel *ch);

int32_t init_channel(void *ctx);
int32_t destroy_channel(void *ctx);
int32_t get_status(void *ctx, int32_t *status);
HcommNicChannelOps *channel_table(void);

#endif
