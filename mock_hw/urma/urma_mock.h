/* The objects of the mock liburma. Where the caller sees a structure, it is the first member. */
#ifndef URMA_MOCK_H
#define URMA_MOCK_H

#include "engine.h"

#include <errno.h>
#include <urma_api.h>

enum ub_type {
    UB_CONTEXT = 1,
    UB_JFCE,
    UB_JFC,
    UB_JFR,
    UB_JETTY,
    UB_TARGET,
    UB_LOCAL_SEGMENT,
    UB_REMOTE_SEGMENT,
    UB_TOKEN_ID,
};

enum {
    UB_PAGE_BYTES = 4096,
    UB_MAX_RECEIVE_SGE = 4,
    UB_MAX_SEND_BYTES = 65536,
    UB_OPERATION_SLOTS = 256, /* more than a provider has */
};

struct ub_context {
    urma_context_t public;
    struct engine_context engine;
    uint32_t salt; /* makes its TP handles its own */
    uint32_t paths_issued;
};

struct ub_jfce {
    urma_jfce_t public;
    struct ub_context *context;
    struct engine_events events;
    uint32_t jfcs;
};

struct urma_jfc {
    struct ub_context *context;
    struct engine_cq engine;
    struct ub_jfce *jfce;
    uint32_t jfrs;
};

struct urma_jfr {
    struct ub_context *context;
    urma_jfr_cfg_t cfg;
    struct engine_rq rq;
    uint32_t jetties;
};

struct ub_jetty {
    urma_jetty_t public;
    struct ub_context *context;
    urma_jfs_cfg_t cfg;
    urma_jfr_t *jfr;
    urma_jetty_state_t state;
    bool flush_ended; /* the marker has been polled */
    struct ub_target *bound;
    struct engine_queue engine;
};

struct ub_target {
    urma_target_jetty_t public;
    struct ub_context *context;
    LIST_ENTRY(ub_target) by_path; /* these two, while its route is paired */
    LIST_ENTRY(ub_target) by_peer_path;
    urma_rjetty_t remote;
    struct engine_route route;
    uint32_t bindings;
    bool mismatch_reported;
};

struct urma_token_id {
    struct ub_context *context;
    uint32_t segments;
};

struct ub_segment {
    urma_target_seg_t public;
    struct ub_context *context;
    urma_token_id_t *token_id;
    struct engine_region engine; /* of an import, only the token, and the access if one was asked for */
};

/* urma_absent.c */
/* Stands for the provider's table, in which programs look to see whether an operation exists. */
const void *ub_operations(void);

/* urma_device.c */
/* As engine_is(), for an object that must also belong to `context`, which is `offset` bytes into it. */
bool ub_is_of(const void *object, enum ub_type type, size_t offset, const struct ub_context *context,
              const char *call);
#define UB_IS_OF(object, type, structure, owner, call) \
    ub_is_of(object, type, offsetof(structure, context), owner, call)
/* Refuses NULL. */
bool ub_given(const void *argument, const char *call);
/* Stands for the process that owns a queue or a segment. */
uint32_t ub_uasid_of(uint32_t queue_number);
/* Refuses a value outside its range, by name. */
bool ub_within(uint64_t value, uint64_t least, uint64_t most, const char *name, const char *call);
bool ub_has_path_type(const struct ub_context *context, urma_tp_type_t type);
urma_tp_type_t ub_path_type_of(uint32_t priority);

/* urma_jetty.c */
/* The order type that `order` stands for in this mode. Refuses with URMA_DEF_ORDER. */
urma_order_type_t ub_resolve_order(urma_transport_mode_t mode, uint32_t order, const char *call);

/* urma_target.c */
bool ub_admits(const struct engine_queue *queue, const struct engine_route *route, uint32_t sender);

/* urma_jfc.c */
void ub_start_record(urma_cr_t *record, urma_cr_status_t status, uint32_t jetty_id);

#endif
