/* What a case works with: an endpoint, regions and channels at each end, and rounds of operations whose
 * effect on both ends' memory is predicted by a model. Unless it says otherwise, both workers call each
 * function, in the same order. */
#ifndef CF_WORLD_H
#define CF_WORLD_H

#include <sys/socket.h>
#include <sys/types.h>

#include "cf_worker.h"
#include "kit_hash.h"

enum {
    CF_CLIENT = 0,
    CF_SERVER = 1,
    CF_MAX_REGIONS = 8,
    CF_MAX_CHANNELS = 6,
    CF_MAX_OPS = 4096,
    CF_MAX_BLOB_BYTES = 32768,
    CF_GUARD_BYTES = 4096,
    CF_KIB = 1024,
    CF_MIB = 1024 * 1024,
    CF_USUAL_BYTES = 64 * CF_KIB
};

struct cf_blob {
    const void *origin; /* where memoryExport put it */
    uint32_t bytes;
    uint8_t data[CF_MAX_BLOB_BYTES];
};

/* One region at each end, of equal size, with guard bytes on both sides. */
struct cf_region {
    uint8_t *pages;
    uint8_t *models[2];  /* what each end's pages should hold */
    uint64_t span, lead; /* the bytes of all pages, and those before the region */
    uint64_t size;
    uint64_t cursors[2]; /* where the next operation goes */
    void *handle;
    uint64_t remote;     /* the peer's region, as this end names it */
    uint64_t peer_start; /* and as the peer does */
    bool registered, imported, from_framework;
    bool is_view; /* its pages are part of a registration that the case keeps */
    struct cf_blob peer_blob;
};

struct cf_channel {
    struct cf_object object;
    HcommChannelDesc desc;
    char name[HCOMM_CHANNEL_NAME_MAX_LEN + 1];
    bool ready;
};

struct cf_op {
    uint32_t route, side, channel;
    uint32_t regions[2]; /* by side */
    uint64_t offsets[2];
    uint64_t bytes;
    int32_t type, reduce_op;
    uint32_t notify;
    bool fence_before;
    bool as_found; /* works on whatever is there, which earlier operations of the round may have written */
};

/* The ways in which a plugin may decline what a case asks. Each includes those before it. */
enum cf_refusal {
    CF_REFUSAL_NONE,
    CF_REFUSAL_BY_RESULT, /* of a create, a registration or an import */
    CF_REFUSAL_BY_STATUS,
    CF_REFUSAL_BY_SILENCE /* the channel stays CONNECTING */
};

/* One end of a pair of workers. A hub has one for each spoke, all with copies of one endpoint. */
struct cf_world {
    const struct cf_plan *plan;
    struct cf_settings settings; /* the plan's, and the case's own */
    struct cf_facts facts;
    struct cf_plugin plugin;
    uint32_t side, part, link;
    uint64_t random; /* in step at both ends */
    int64_t started_ms;
    int64_t budget_ms;
    bool has_time; /* for repetitions beyond what the rule needs */
    enum cf_refusal tolerated;
    const char *asked; /* what may be refused */

    struct cf_object endpoint;
    EndpointDesc desc, peer_desc;
    bool has_desc, paired;
    pid_t peer_pid;
    struct cf_region regions[CF_MAX_REGIONS];
    struct cf_channel channels[CF_MAX_CHANNELS];
    uint32_t notify_num, channels_made;
    uint16_t last_port;
    int port_claims[CF_MAX_CHANNELS];

    /* Ways for a case to sharpen the usual steps. */
    bool checks_teardown;    /* a failure to unimport or unregister fails the case */
    bool withdraws_inputs;   /* a descriptor becomes unreadable once its call has returned */
    bool reuses_port;        /* later channels take the first one's port */
    bool overwrites_sources; /* as soon as the fence returns */
    bool notifies_in_order;  /* a signal vouches for all earlier writes */
    bool target_idles;       /* no call is made to help the peer's transfers */
    bool omits_tags, server_imports_nothing, polls_without_pause;
    void *next_pages; /* where the next region is to be mapped, or NULL */
    uint64_t thread_handle;
    enum abi_slot_id fence_slot, wait_slot; /* CF_NO_SLOT if there is none */

    struct cf_op ops[CF_MAX_OPS];
    uint32_t op_count, round;
};

/* ---- Setting up (cf_world.c, cf_memory.c, cf_channels.c) ---- */

void cf_world_init(struct cf_world *w, const struct cf_plan *plan);

/* cf_conditions.c. This end alone. */
void cf_begin_conditions(struct cf_world *w);
void cf_end_conditions(void);

/* Sets a field of later channels' descriptors. The second leaves alone one that --set gave. */
void cf_set_field(struct cf_world *w, const char *name, uint32_t value);
void cf_default_field(struct cf_world *w, const char *name, uint32_t value);

/* From now on, such a refusal is told in the verdict, and is no failure. Without `asked`, another rule tells
 * it. */
void cf_tolerate(struct cf_world *w, enum cf_refusal refusal, const char *asked);

/* Ends the case if the refusal is tolerated. */
void cf_refused(const struct cf_world *w, enum cf_refusal refusal, const char *how);

/* After `done` of the `total` steps that the rule needs: ends a CF_LONG case that will not get there. */
void cf_keep_pace(struct cf_world *w, uint64_t done, uint64_t total, const char *steps);

/* Sets `fence_slot` and `wait_slot` from the facts. */
void cf_choose_slots(struct cf_world *w);

uint64_t cf_below(struct cf_world *w, uint64_t limit);

bool cf_has(const struct cf_world *w, uint32_t route);

/* The first or a random working route with exactly these effects, or CF_ROUTE_COUNT. Slots come first. */
uint32_t cf_route(const struct cf_world *w, uint32_t effects);
uint32_t cf_any_route(struct cf_world *w, uint32_t effects);

/* A route that moves bytes, without a signal if possible. */
uint32_t cf_mover(const struct cf_world *w);

/* A write or a read, whichever the plugin has, preferring the given one. */
uint32_t cf_copier(struct cf_world *w, bool reads);

/* A route that signals, by a bare record if possible. Skips the case unless signals can be awaited. */
uint32_t cf_signaller(const struct cf_world *w);

/* A wait slot that takes a timeout. Skips the case if there is none. */
enum abi_slot_id cf_timed_wait(const struct cf_world *w);

/* This end alone. */
EndpointDesc cf_describe_endpoint(const struct cf_world *w, const CommAddr *addr);
void cf_open_endpoint(struct cf_world *w);

/* Both endpoints, each knowing the other. */
void cf_open_endpoints(struct cf_world *w);

/* The endpoints, region 0 of `bytes`, and channel 0. */
void cf_open_all(struct cf_world *w, uint64_t bytes);
void cf_close_all(struct cf_world *w);

/* All but the endpoint. */
void cf_close_pair(struct cf_world *w);

/* `input`, or with `withdraws_inputs` a copy in pages of its own, which cf_withdraw() makes unreadable. */
void *cf_lend(const struct cf_world *w, const void *input, size_t bytes);
void cf_withdraw(const struct cf_world *w, const void *lent, size_t bytes);

/* Allocates, registers and exchanges a region that starts `skew` bytes into a page. */
void cf_add_region(struct cf_world *w, uint32_t index, uint64_t size, uint32_t skew);
void cf_drop_region(struct cf_world *w, uint32_t index);

/* The same for memory of the case's own, which has no model and may differ in size between the ends.
 * Returns how either end refused it, or "". cf_unshare() follows either way. */
struct cf_text cf_share(struct cf_world *w, struct cf_region *shared, uint8_t *start, uint64_t size);
void cf_unshare(struct cf_world *w, struct cf_region *shared);

/* Models `size` bytes of shared memory, a multiple of 16, as region `index`. The offsets are by side. */
void cf_add_view(struct cf_world *w, uint32_t index, const struct cf_region *shared,
                 const uint64_t offsets[2], uint64_t size);

/* This end alone. */
int32_t cf_register(const struct cf_world *w, void *addr, uint64_t size, void **handle);
int32_t cf_export(const struct cf_world *w, void *handle, struct cf_blob *blob);
int32_t cf_unregister(const struct cf_world *w, void *handle);

/* This end alone: a port that is free, and that no other worker takes while `*claim` is open. */
uint16_t cf_claim_free_port(int *claim);

/* The claim, or -1 if another worker has it. */
int cf_claim_port(uint16_t port);

/* A socket bound to that place, or -1 if it is taken or not of this host. */
int cf_try_bind(const CommAddr *addr, uint16_t port, int type, bool reusing);
socklen_t cf_socket_address(const CommAddr *addr, uint16_t port, struct sockaddr_storage *address);

/* This end alone: finds the plugin's listening sockets, which are those that the worker did not start with.
 */
void cf_ignore_inherited_listeners(void);
uint32_t cf_list_listeners(struct sockaddr_storage *addresses, socklen_t *sizes, uint32_t capacity);
uint16_t cf_port_of(const struct sockaddr_storage *address);

/* Agrees on a port and fills the channel's descriptor, which the case may then change. */
HcommChannelDesc *cf_plan_channel(struct cf_world *w, uint32_t index);

/* This end alone. */
void cf_describe_channel(struct cf_world *w, uint32_t index, uint32_t side, uint16_t port);
int32_t cf_try_channel(struct cf_world *w, uint32_t index, const char **failed_in);
void cf_make_channel(struct cf_world *w, uint32_t index);
int32_t cf_status(const struct cf_world *w, uint32_t index);
bool cf_poll_ready(struct cf_world *w, uint32_t index, int64_t since_ms);
void cf_await_ready(struct cf_world *w, uint32_t index);
void cf_destroy_channel(struct cf_world *w, uint32_t index);

/* Creates a planned channel at both ends, the server first, and waits until both are READY. */
void cf_join_channel(struct cf_world *w, uint32_t index);
void cf_connect(struct cf_world *w, uint32_t index);

/* ---- Operations (cf_submit.c): this end alone ---- */

struct cf_text cf_describe_op(const struct cf_world *w, const struct cf_op *op);
struct cf_args cf_op_args(const struct cf_world *w, const struct cf_op *op);

/* One call of a route, through a batch of one if need be. */
int32_t cf_call_route(const struct cf_world *w, uint32_t channel, uint32_t route, const struct cf_args *args);

/* Fences and repeats after AGAIN. */
int32_t cf_try(const struct cf_world *w, const struct cf_op *op);

/* Submits this end's share of the operations, batch entries together, and fails on any error. */
void cf_submit(const struct cf_world *w, const struct cf_op *ops, uint32_t count);

int32_t cf_try_fence(const struct cf_world *w, uint32_t channel);
void cf_fence(const struct cf_world *w, uint32_t channel);

/* An operation that signals `index` through `route`. Any data goes to the first bytes of region 0. */
struct cf_op cf_signal_op(const struct cf_world *w, uint32_t route, uint32_t channel, uint32_t index);

/* Signals, and fences, since a plugin may hold everything until then. */
void cf_signal(const struct cf_world *w, uint32_t route, uint32_t channel, uint32_t index);
int32_t cf_try_wait(const struct cf_world *w, enum abi_slot_id slot, uint32_t channel, uint32_t index,
                    uint32_t timeout_s);
void cf_wait(const struct cf_world *w, uint32_t channel, uint32_t index);

/* Makes the calls that the peer's transfers may need of their target. */
void cf_help_peer(const struct cf_world *w);
void cf_help_until_heard(const struct cf_world *w);
void cf_hear_helping(const struct cf_world *w);

/* Both ends: meets the other worker, helping meanwhile. cf_finish() also waits on `channel`, if that is the
 * help that is needed, so no signal may be outstanding. */
void cf_meet_helping(const struct cf_world *w);
void cf_finish(const struct cf_world *w, uint32_t channel);

/* ---- Rounds (cf_round.c) ---- */

/* Adds an operation on fresh ranges of region 0, and may run the round first to make room. A reduction gets
 * a random accepted type and operator, and `bytes` is rounded to elements. The case may change the result. */
struct cf_op *cf_add(struct cf_world *w, uint32_t route, uint32_t side, uint64_t bytes);
struct cf_op *cf_add_reduce(struct cf_world *w, uint32_t route, uint32_t side, uint64_t count, int32_t type,
                            int32_t reduce_op);

/* Fills the operands, predicts the outcome and meets the other worker. */
void cf_prepare(struct cf_world *w);

/* After submitting: fences, waits for signals, and checks all memory. */
void cf_conclude(struct cf_world *w);

/* Prepares, submits and concludes the round. */
void cf_run(struct cf_world *w);

/* A small round of whatever works, in both directions. */
void cf_exercise(struct cf_world *w, uint32_t channel);

/* This end alone. */
uint32_t cf_target_side(const struct cf_op *op);
void cf_check_op(const struct cf_world *w, const struct cf_op *op, const char *when);
bool cf_op_landed(const struct cf_world *w, const struct cf_op *op);
void cf_check_memory(const struct cf_world *w, const char *when);
void cf_fill_random(uint8_t *bytes, uint64_t size, uint64_t seed);

/* Copies part of this end's model to its memory. */
void cf_store(const struct cf_world *w, const struct cf_region *region, uint64_t from, uint64_t bytes);

#endif
