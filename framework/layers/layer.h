/*
 * What the debugging layers share. One closure per slot turns the call into a struct layer_call, and passes
 * it through trace, validate, stats and fault, in that order, to the plugin.
 */
#ifndef LAYER_H
#define LAYER_H

#include "abi_rules.h"
#include "abi_slots.h"
#include "hcomm_nic_caps.h"
#include "hcomm_nic_plugin.h"
#include "kit_list.h"

#include <pthread.h>
#include <stdatomic.h>

enum layer_bit {
    LAYER_VALIDATE = 1 << 0,
    LAYER_TRACE = 1 << 1,
    LAYER_STATS = 1 << 2,
    LAYER_FAULT = 1 << 3,
};

enum {
    LAYER_NAME_BYTES = 64,
    LAYER_REPORTS_SHOWN = 10, /* of one rule, or of one fault */
};

struct layer_endpoint {
    uint32_t number; /* from 1, in order of creation */
    char plugin[LAYER_NAME_BYTES];
    struct layer_stats *stats;
    pthread_mutex_t lock; /* of the two lists */
    struct kit_list registered;
    struct kit_list imported;
};

struct layer_channel {
    uint32_t number;
    uint32_t notify_count;
    atomic_bool ready;
};

struct layer_call {
    enum abi_slot_id slot;
    struct layer_endpoint *endpoint;
    struct layer_channel *channel; /* NULL for an endpoint's slot */
    uint32_t others;               /* calls in progress on the channel */
    uint64_t values[ABI_PARAM_KINDS];
};

/* A data call, or one entry of a batch. */
struct layer_transfer {
    uint32_t effects; /* 0 for an entry of unknown type */
    uint64_t local;
    uint64_t remote;
    uint64_t bytes; /* UINT64_MAX if the count is too large to say */
    int32_t data_type;
    int32_t reduce_op;
    uint32_t notify;
};

/* layer_call.c */
static inline void *layer_pointer(const struct layer_call *call, enum abi_param param)
{
    return (void *)(uintptr_t)call->values[param];
}

uint32_t layer_transfer_count(const struct layer_call *call);
struct layer_transfer layer_transfer_at(const struct layer_call *call, uint32_t index);
/* Logs "FUNCTION on channel N of PLUGIN: ...", or with no call just the message. */
void layer_log(HcommNicLogLevel level, const char *layer, const struct layer_call *call, const char *format,
               ...) __attribute__((format(printf, 4, 5)));

/* layer_settings.c. The environment is read once, when it first names a layer and is right. */
int32_t layer_settings_load(uint32_t *layers);
uint32_t layer_enabled(void);
bool layer_settings_parse(const char *list, uint32_t *layers); /* logs why not */

/* Each layer's `start` reads its settings, and logs an error that it returns. */

int32_t layer_validate_start(void);
/* An error if the call must not reach the plugin. */
int32_t layer_validate_before(const struct layer_call *call);
void layer_validate_after(const struct layer_call *call, int32_t result);
void layer_validate_forget(struct layer_endpoint *endpoint);
/* For mistakes that the framework meets before any slot. */
void layer_validate_report(enum abi_rule_id rule, const char *function, const char *mistake);

int32_t layer_trace_start(void);
void layer_trace_begin(const struct layer_call *call);
void layer_trace_end(const struct layer_call *call, int32_t result);

struct layer_stats *layer_stats_create(const struct layer_endpoint *endpoint);
void layer_stats_record(const struct layer_call *call, int32_t result, uint64_t elapsed_ns);
/* Prints the table. NULL does nothing. */
void layer_stats_finish(struct layer_stats *stats);

int32_t layer_fault_start(void);
/* Sleeps for any delay, and returns the error to inject, or 0. */
int32_t layer_fault_apply(const struct layer_call *call);

#endif
