/* Replaces each slot of a table with a libffi closure, made from the table of slot signatures. */
#include "fw_layers.h"
#include "kit_base.h"
#include "layer.h"

#include <ffi.h>
#include <stdlib.h>
#include <string.h>

struct hook {
    struct wrapper *wrapper;
    enum abi_slot_id slot;
    abi_function original;
    abi_function replacement;
    ffi_closure *closure;
};

struct wrapper {
    struct fw_layer_endpoint *endpoint;
    struct layer_channel *channel;
    /* The framework, each call in progress, and an endpoint's channels: a call may outlast a destroy. */
    _Atomic uint32_t users;
    uint32_t count;
    struct hook hooks[ABI_CHANNEL_SLOT_COUNT];
};

struct fw_layer_endpoint {
    struct wrapper wrapper;
    struct layer_endpoint state;
};

struct fw_layer_channel {
    struct wrapper wrapper;
    struct layer_channel state;
};

static pthread_once_t signatures_once = PTHREAD_ONCE_INIT;
static ffi_cif signatures[ABI_SLOT_COUNT];

static void prepare_signatures(void)
{
    static ffi_type *parameters[ABI_SLOT_COUNT][1 + ABI_MAX_PARAMS];
    ffi_type *const types[] = {[ABI_TYPE_POINTER] = &ffi_type_pointer,
                               [ABI_TYPE_U64] = &ffi_type_uint64,
                               [ABI_TYPE_U32] = &ffi_type_uint32,
                               [ABI_TYPE_I32] = &ffi_type_sint32};

    for (size_t slot = 0; slot < ABI_SLOT_COUNT; slot++) {
        parameters[slot][0] = &ffi_type_pointer;
        for (uint32_t i = 0; i < abi_slots[slot].param_count; i++)
            parameters[slot][1 + i] = types[abi_params[abi_slots[slot].params[i]].type];
        ffi_prep_cif(&signatures[slot], FFI_DEFAULT_ABI, 1 + abi_slots[slot].param_count, &ffi_type_sint32,
                     parameters[slot]);
    }
}

static bool put_wrapper(struct wrapper *wrapper)
{
    if (atomic_fetch_sub(&wrapper->users, 1) != 1)
        return false;
    for (uint32_t i = 0; i < wrapper->count; i++)
        ffi_closure_free(wrapper->hooks[i].closure);
    return true;
}

void fw_layers_release_endpoint(struct fw_layer_endpoint *state)
{
    if (state == NULL || !put_wrapper(&state->wrapper))
        return;
    layer_stats_finish(state->state.stats);
    layer_validate_forget(&state->state);
    pthread_mutex_destroy(&state->state.lock);
    free(state);
}

void fw_layers_release_channel(struct fw_layer_channel *state)
{
    if (state == NULL || !put_wrapper(&state->wrapper))
        return;
    fw_layers_release_endpoint(state->wrapper.endpoint);
    free(state);
}

static uint64_t value_of(enum abi_type type, const void *argument)
{
    switch (type) {
    case ABI_TYPE_POINTER:
        return (uintptr_t)((void *const *)argument)[0];
    case ABI_TYPE_U64:
        return *(const uint64_t *)argument;
    case ABI_TYPE_U32:
        return *(const uint32_t *)argument;
    case ABI_TYPE_I32:
        break;
    }
    return (uint64_t)(int64_t)((const int32_t *)argument)[0];
}

static int32_t reach_plugin(const struct hook *hook, const struct layer_call *call, void **arguments)
{
    const int32_t injected = (layer_enabled() & LAYER_FAULT) != 0 ? layer_fault_apply(call) : HCCL_SUCCESS;
    ffi_sarg result = 0;

    /* A failed destroy is not tried again, so the plugin gets its turn to free the object. */
    if (injected == HCCL_SUCCESS || call->slot == ABI_EP_DESTROY || call->slot == ABI_CH_DESTROY)
        ffi_call(&signatures[call->slot], hook->original, &result, arguments);
    return injected != HCCL_SUCCESS ? injected : (int32_t)result;
}

static int32_t pass_through(const struct hook *hook, const struct layer_call *call, void **arguments)
{
    const uint32_t layers = layer_enabled();
    uint64_t start_ns;
    int32_t result;

    if ((layers & LAYER_TRACE) != 0)
        layer_trace_begin(call);
    result = (layers & LAYER_VALIDATE) != 0 ? layer_validate_before(call) : HCCL_SUCCESS;
    start_ns = (layers & LAYER_STATS) != 0 ? kit_now_ns() : 0;
    if (result == HCCL_SUCCESS)
        result = reach_plugin(hook, call, arguments);
    if ((layers & LAYER_STATS) != 0)
        layer_stats_record(call, result, kit_now_ns() - start_ns);
    if ((layers & LAYER_VALIDATE) != 0)
        layer_validate_after(call, result);
    if ((layers & LAYER_TRACE) != 0)
        layer_trace_end(call, result);
    return result;
}

static void intercept(ffi_cif *signature, void *result, void **arguments, void *data)
{
    const struct hook *hook = data;
    const struct abi_slot *slot = &abi_slots[hook->slot];
    struct wrapper *wrapper = hook->wrapper;
    struct layer_call call = {
        .slot = hook->slot,
        .endpoint = &wrapper->endpoint->state,
        .channel = wrapper->channel,
        .others = atomic_fetch_add(&wrapper->users, 1) - 1,
    };

    for (uint32_t i = 1; i < signature->nargs; i++)
        call.values[slot->params[i - 1]] = value_of(abi_params[slot->params[i - 1]].type, arguments[i]);
    *(ffi_sarg *)result = pass_through(hook, &call, arguments);
    if (wrapper->channel != NULL)
        fw_layers_release_channel((struct fw_layer_channel *)wrapper);
    else
        fw_layers_release_endpoint(wrapper->endpoint);
}

/* Changes the table only once every closure is made. */
static bool wrap(struct wrapper *wrapper, void *table, enum abi_slot_id first, uint32_t count)
{
    pthread_once(&signatures_once, prepare_signatures);
    while (wrapper->count < count) {
        const enum abi_slot_id slot = first + wrapper->count;
        struct hook *hook = &wrapper->hooks[wrapper->count];
        void *code;

        *hook = (struct hook){.wrapper = wrapper,
                              .slot = slot,
                              .original = abi_slot_get(table, slot),
                              .closure = ffi_closure_alloc(sizeof(ffi_closure), &code)};
        if (hook->closure == NULL)
            return false;
        wrapper->count++;
        if (ffi_prep_closure_loc(hook->closure, &signatures[slot], intercept, hook, code) != FFI_OK)
            return false;
        memcpy(&hook->replacement, &code, sizeof(code));
    }
    for (uint32_t i = 0; i < count; i++)
        abi_slot_set(table, wrapper->hooks[i].slot, wrapper->hooks[i].replacement);
    return true;
}

static int32_t cannot_wrap(void)
{
    layer_log(HCOMM_NIC_LOG_ERROR, "layers", NULL,
              "no memory, or no executable memory, for the layers; unset HCOMM_NIC_LAYERS.");
    return HCCL_E_MEMORY;
}

/* Into characters that are plain text both on a terminal and in JSON. */
static void copy_name(char to[LAYER_NAME_BYTES], const char *name)
{
    for (size_t i = 0; i < LAYER_NAME_BYTES - 1 && name[i] != '\0'; i++)
        to[i] = name[i] >= ' ' && name[i] <= '~' && name[i] != '"' && name[i] != '\\' ? name[i] : '?';
}

int32_t fw_layers_wrap_endpoint(const char *plugin_name, HcommNicEndpointOps *ops,
                                struct fw_layer_endpoint **state)
{
    static _Atomic uint32_t made;
    struct fw_layer_endpoint *endpoint;
    uint32_t layers;
    const int32_t result = layer_settings_load(&layers);

    *state = NULL;
    if (layers == 0)
        return result;
    endpoint = calloc(1, sizeof(*endpoint));
    if (endpoint == NULL)
        return cannot_wrap();
    endpoint->wrapper.endpoint = endpoint;
    endpoint->wrapper.users = 1;
    endpoint->state.number = ++made;
    copy_name(endpoint->state.plugin, plugin_name);
    pthread_mutex_init(&endpoint->state.lock, NULL);
    kit_list_init(&endpoint->state.registered);
    kit_list_init(&endpoint->state.imported);
    if ((layers & LAYER_STATS) != 0)
        endpoint->state.stats = layer_stats_create(&endpoint->state);
    if (((layers & LAYER_STATS) != 0 && endpoint->state.stats == NULL) ||
        !wrap(&endpoint->wrapper, ops, ABI_EP_INIT, ABI_ENDPOINT_SLOT_COUNT)) {
        fw_layers_release_endpoint(endpoint);
        return cannot_wrap();
    }
    *state = endpoint;
    return HCCL_SUCCESS;
}

int32_t fw_layers_wrap_channel(struct fw_layer_endpoint *endpoint, const HcommChannelDesc *desc,
                               HcommNicChannelOps *ops, struct fw_layer_channel **state)
{
    static _Atomic uint32_t made;
    struct fw_layer_channel *channel;

    *state = NULL;
    if (endpoint == NULL)
        return HCCL_SUCCESS;
    channel = calloc(1, sizeof(*channel));
    if (channel == NULL)
        return cannot_wrap();
    endpoint->wrapper.users++;
    channel->wrapper.endpoint = endpoint;
    channel->wrapper.channel = &channel->state;
    channel->wrapper.users = 1;
    channel->state.number = ++made;
    channel->state.notify_count = desc->notifyNum;
    if (!wrap(&channel->wrapper, ops, ABI_CH_INIT, ABI_CHANNEL_SLOT_COUNT)) {
        fw_layers_release_channel(channel);
        return cannot_wrap();
    }
    *state = channel;
    return HCCL_SUCCESS;
}

bool fw_layers_report(enum abi_rule_id rule, const char *function, const char *mistake)
{
    if ((layer_enabled() & LAYER_VALIDATE) == 0)
        return false;
    layer_validate_report(rule, function, mistake);
    return true;
}
