/* What the engine's files share. */
#ifndef ENGINE_INTERNAL_H
#define ENGINE_INTERNAL_H

#include "engine.h"

#include <poll.h>

/* Valgrind sees none of a device's accesses, so the mock's must not count against the program. */
#if __has_include(<valgrind/valgrind.h>)
#include <valgrind/valgrind.h>
#else
#define VALGRIND_DISABLE_ERROR_REPORTING (void)0
#define VALGRIND_ENABLE_ERROR_REPORTING (void)0
#endif

enum {
    ENGINE_MAX_PROCESSES = 1 << (24 - ENGINE_QUEUE_BITS),
    ENGINE_MAX_LINKS = 2 * ENGINE_MAX_PROCESSES,
};

#define ENGINE_NEVER UINT64_MAX
#define ENGINE_ENDLESS_NS (UINT64_C(1) << 62) /* a delay that can still be added to the time */

enum engine_frame_type {
    ENGINE_FRAME_REQUEST,
    ENGINE_FRAME_REPLY,
    /* Hardware would stay silent. Saying so lets a busy machine be slow without causing timeouts. */
    ENGINE_FRAME_DROPPED,
    /* Dropped, since the number has passed to a queue that the sender cannot have meant. */
    ENGINE_FRAME_MISDIRECTED,
};

struct engine_segment {
    struct engine_request request;
    uint64_t offset;
    uint32_t length;
    bool late; /* a read that later requests of the frame overtake */
};

/* The payload holds `count` segments in a request, and then the bytes that travel in this direction. */
struct engine_frame_header {
    enum engine_frame_type type;
    enum engine_service service;
    enum mock_status status; /* of the segment after the last one done */
    uint32_t count;          /* segments sent, or done */
    uint32_t data_bytes;
    uint32_t sender;
    uint32_t mtu_bytes;
    uint64_t sender_created_ns;
    uint64_t serial;
    uint64_t rnr_delay_ns;
    struct engine_route route;
};

struct engine_frame {
    struct engine_frame_header header;
    struct engine_segment segments[ENGINE_FRAME_SEGMENTS];
    uint8_t data[ENGINE_FRAME_BYTES];
};

static inline bool engine_op_fetches(enum engine_op op)
{
    return op == ENGINE_READ || op == ENGINE_COMPARE_SWAP || op == ENGINE_FETCH_ADD;
}

static inline bool engine_op_is_local(enum engine_op op)
{
    return op == ENGINE_BIND || op == ENGINE_INVALIDATE;
}

/* The sequence number that follows a message. */
static inline uint32_t engine_psn_after(uint32_t psn, uint64_t length, uint32_t mtu_bytes)
{
    return (psn + 1 + (uint32_t)(length > mtu_bytes && mtu_bytes != 0 ? (length - 1) / mtu_bytes : 0)) &
           ENGINE_PSN_MASK;
}

static inline bool engine_is_soft_roce(const struct engine_context *context)
{
    return engine_follows_soft_roce(context->device);
}

/* engine_thread.c */
void engine_wake(void);

/* engine_fabric.c */
const struct mock_hardware *engine_hardware(void);
enum mock_kind engine_kind(void);
bool engine_device_owns(const struct engine_device *device, const uint8_t address[16]);
/* False if a path MTU above the port's makes a packet of the frame too long for it. */
bool engine_fits_port(const struct engine_frame *frame, const struct engine_device *device);
void engine_faults_start_clock(void);
/* Fires what is due, and returns when to call again. */
uint64_t engine_faults_tick(uint64_t now_ns);
void engine_faults_on_post(struct engine_queue *queue, struct engine_work *work);
bool engine_faults_lose(const struct engine_device *device, uint32_t flow_label);

/* engine_events.c */
void engine_events_push(struct engine_events *events, enum engine_event_type type,
                        struct engine_source *source);

/* engine_dma.c */
/* Faults the pages in, as pinning does. False if the program itself could not access them so. */
bool engine_touch(const uint8_t *memory, size_t length, bool writes);
bool engine_is_mapped(uint8_t *first_page, size_t length);
/* These return false, with a report, if the program has taken the memory away since its registration. */
bool engine_dma_read(uint8_t *to, const uint8_t *memory, size_t length);
bool engine_dma_write(uint8_t *memory, const uint8_t *from, size_t length);
bool engine_dma_atomic(uint8_t *memory, const struct engine_request *request, uint8_t *old);

/* engine_memory.c */
uint8_t *engine_remote_memory(const struct engine_queue *queue, const struct engine_request *request,
                              uint32_t access);
/* Each says why it refuses. */
bool engine_window_bind(const struct engine_queue *queue, uint32_t key, const struct engine_binding *binding);
bool engine_window_invalidate(const struct engine_queue *queue, uint32_t key);
enum engine_verdict {
    ENGINE_VALID,
    ENGINE_BAD_KEY, /* or a key of another domain, or without the rights */
    ENGINE_BAD_RANGE,
};
/* Checks as much of the list as holds `length` bytes. */
enum engine_verdict engine_check_sges(const void *domain, const struct engine_work *work, uint64_t length,
                                      uint32_t access);
/* The same for a send that has been posted, and whose list may outlive its keys. */
enum engine_verdict engine_check_posted(const void *domain, struct engine_work *work);
/* Copy to or from `offset` within the work's valid list. False as for engine_dma_read(). */
bool engine_gather(const struct engine_work *work, uint64_t offset, uint8_t *to, uint32_t length);
bool engine_scatter(const struct engine_work *work, uint64_t offset, const uint8_t *from, uint32_t length);

/* engine_queue.c */
struct engine_queue *engine_queue_find(uint32_t number);
/* Iterates: start `cursor` at 0, and stop at NULL. */
struct engine_queue *engine_queue_next(uint32_t *cursor);
/* Completes finished work in order, and schedules the rest. */
void engine_queue_retire(struct engine_queue *queue);
void engine_queue_land(struct engine_queue *queue);
bool engine_queue_can_receive(const struct engine_queue *queue);
/* The receive for the arriving message. No other queue that shares the receive queue gets it from now on. */
const struct engine_work *engine_queue_claim(struct engine_queue *queue);
void engine_queue_complete_receive(struct engine_queue *queue, struct engine_completion completion);
void engine_queues_abandon(void);

/* engine_schedule.c */
void engine_queue_schedule(struct engine_queue *queue, uint64_t delay_ns);
void engine_queue_unschedule(struct engine_queue *queue);
/* Transmits for the queues that are due, and returns when the next is. */
uint64_t engine_queues_run(uint64_t now_ns);

/* engine_identity.c */
/* Called as the process takes a number. */
void engine_identity_begin(void);
/* Where the search for a free queue number starts. */
uint32_t engine_next_queue_index(void);
/* Brings a datagram's `given_ns` up to when the queue first used that number. False without memory. */
bool engine_date_datagram(struct engine_queue *queue, struct engine_route *route);
/* A datagram has come from `number`, so its present holder may be answered. */
void engine_meet(struct engine_queue *queue, uint32_t number);
void engine_forget_acquaintances(struct engine_queue *queue);
/* Whether a request for the queue's number was meant for an earlier holder of it. */
bool engine_is_misdirected(const struct engine_queue *queue, const struct engine_frame_header *header);
void engine_report_misdirected(struct engine_queue *queue, uint32_t number);

/* engine_cq.c */
void engine_cq_push(struct engine_cq *cq, const struct engine_completion *completion);
/* Removes the queue's entries, or on Soft-RoCE leaves them without it. */
void engine_cq_purge(struct engine_queue *queue);

/* engine_requester.c */
void engine_transmit(struct engine_queue *queue);
void engine_on_reply(const struct engine_frame *reply);
void engine_on_loss(struct engine_queue *queue);

/* engine_frame.c */
/* The bytes that come before the data on the wire. */
size_t engine_frame_head_bytes(const struct engine_frame_header *header);
/* Takes `size` bytes as they came off the wire. False if they are no frame. */
bool engine_on_frame(struct engine_link *link, struct engine_frame *frame, size_t size);

/* engine_responder.c */
void engine_on_request(struct engine_link *link, const struct engine_frame *frame);

/* engine_link.c */
int engine_links_open(void);
void engine_links_close(void);
/* NULL if no process owns that queue number, or with errno EMFILE if this one is out of descriptors. */
struct engine_link *engine_link_to(uint32_t queue_number);
bool engine_link_send(struct engine_link *link, const struct engine_frame *frame);
/* Until engine_queue_land(), the queue loses its frame if the link ends. */
void engine_link_await(struct engine_link *link, struct engine_queue *queue);
/* Whether datagrams that have completed are still in this process, because a socket was full. */
bool engine_links_owe_datagrams(void);
/* Fills up to ENGINE_MAX_LINKS + 1 entries, to be passed to engine_links_serve(). May bring the deadline
 * forward. */
size_t engine_links_watch(struct pollfd *fds, uint64_t *deadline_ns);
void engine_links_serve(const struct pollfd *fds, size_t count);

#endif
