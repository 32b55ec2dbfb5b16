/* The validate layer: reports the caller's mistakes by rule ID. */
#include "abi_names.h"
#include "layer.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum reaction {
    REPORT,
    REFUSE,
    ABORT,
};

/* A registration, found by its handle, or an import, found by its descriptor. */
struct region {
    struct kit_list node;
    uint64_t address;
    uint64_t size;
    size_t key_bytes;
    uint8_t key[];
};

static const char layer[] = "validate";
static enum reaction reaction;
static _Atomic uint64_t reports[ABI_RULE_COUNT];
/* Set when a region could not be recorded, after which a failed search proves nothing. */
static atomic_bool regions_unknown;

int32_t layer_validate_start(void)
{
    static const char *const names[] = {[REPORT] = "report", [REFUSE] = "refuse", [ABORT] = "abort"};
    const char *text = getenv("HCOMM_NIC_VALIDATE");

    for (reaction = REPORT; reaction <= ABORT; reaction++)
        if (text == NULL || text[0] == '\0' || strcasecmp(text, names[reaction]) == 0)
            return HCCL_SUCCESS;
    layer_log(HCOMM_NIC_LOG_ERROR, layer, NULL, "HCOMM_NIC_VALIDATE is \"%s\"; use report, refuse or abort.",
              text);
    return HCCL_E_PARA;
}

static void publish(enum abi_rule_id rule, const struct layer_call *call, const char *mistake)
{
    const uint64_t count = ++reports[rule];

    if (count <= LAYER_REPORTS_SHOWN)
        layer_log(HCOMM_NIC_LOG_ERROR, layer, call, "%s [%s]. %s%s", mistake, abi_rules[rule].id,
                  abi_rules[rule].fix,
                  count == LAYER_REPORTS_SHOWN ? " More of this rule are only counted." : "");
    if (reaction == ABORT)
        abort();
}

void layer_validate_report(enum abi_rule_id rule, const char *function, const char *mistake)
{
    char text[256];
    snprintf(text, sizeof(text), "%s: %s", function, mistake);
    publish(rule, NULL, text);
}

__attribute__((destructor)) static void summarise(void)
{
    for (size_t rule = 0; rule < ABI_RULE_COUNT; rule++)
        if (reports[rule] > LAYER_REPORTS_SHOWN)
            layer_log(HCOMM_NIC_LOG_ERROR, layer, NULL, "%s was broken %" PRIu64 " times in all.",
                      abi_rules[rule].id, (uint64_t)reports[rule]);
}

/* A call being checked. */
struct check {
    const struct layer_call *call;
    char entry[32]; /* names the batch entry, if any */
    int32_t result;
};

__attribute__((format(printf, 3, 4))) static void broken(struct check *check, enum abi_rule_id rule,
                                                         const char *format, ...)
{
    char text[256];
    const size_t used = (size_t)snprintf(text, sizeof(text), "%s", check->entry);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text + used, sizeof(text) - used, format, arguments);
    va_end(arguments);
    publish(rule, check->call, text);
    if (check->result == HCCL_SUCCESS)
        check->result = rule == ABI_RULE_USE_NULL           ? HCCL_E_PTR
                        : rule == ABI_RULE_USE_BEFORE_READY ? HCCL_E_UNAVAIL
                                                            : HCCL_E_PARA;
}

static void remember(struct layer_endpoint *endpoint, struct kit_list *list, const CommMem *memory,
                     const void *key, size_t key_bytes)
{
    struct region *region = malloc(sizeof(*region) + key_bytes);

    if (region == NULL) {
        if (!atomic_exchange(&regions_unknown, true))
            layer_log(HCOMM_NIC_LOG_WARNING, layer, NULL,
                      "out of memory: ranges and handles are no longer checked.");
        return;
    }
    *region =
        (struct region){.address = (uintptr_t)memory->addr, .size = memory->size, .key_bytes = key_bytes};
    if (list == &endpoint->imported && region->size == 0)
        region->size = UINT64_MAX - region->address;
    memcpy(region->key, key, key_bytes);
    pthread_mutex_lock(&endpoint->lock);
    kit_list_append(list, &region->node);
    pthread_mutex_unlock(&endpoint->lock);
}

static bool look_up(struct layer_endpoint *endpoint, struct kit_list *list, const void *key, size_t key_bytes,
                    bool forget)
{
    bool found = false;

    pthread_mutex_lock(&endpoint->lock);
    KIT_LIST_EACH (node, list) {
        struct region *region = KIT_CONTAINER(node, struct region, node);
        found = region->key_bytes == key_bytes && memcmp(region->key, key, key_bytes) == 0;
        if (found && forget) {
            kit_list_remove(node);
            free(region);
        }
        if (found)
            break;
    }
    pthread_mutex_unlock(&endpoint->lock);
    return found || regions_unknown;
}

void layer_validate_forget(struct layer_endpoint *endpoint)
{
    struct kit_list *const lists[] = {&endpoint->registered, &endpoint->imported};

    for (size_t i = 0; i < KIT_COUNT(lists); i++)
        KIT_LIST_EACH (node, lists[i])
            free(KIT_CONTAINER(node, struct region, node));
}

/* The most bytes from `address` on that one region holds. */
static uint64_t room_at(struct layer_endpoint *endpoint, struct kit_list *list, uint64_t address,
                        uint64_t enough)
{
    uint64_t room = 0;

    pthread_mutex_lock(&endpoint->lock);
    KIT_LIST_EACH (node, list) {
        const struct region *region = KIT_CONTAINER(node, struct region, node);
        const uint64_t offset = address - region->address;
        if (offset < region->size && region->size - offset > room)
            room = region->size - offset;
        if (room >= enough)
            break;
    }
    pthread_mutex_unlock(&endpoint->lock);
    return room;
}

static void check_range(struct check *check, const struct layer_transfer *transfer, bool local)
{
    struct layer_endpoint *endpoint = check->call->endpoint;
    const enum abi_rule_id rule = local ? ABI_RULE_USE_LOCAL_RANGE : ABI_RULE_USE_REMOTE_RANGE;
    const char *name = local == ((transfer->effects & ABI_WRITES) != 0) ? "src" : "dst";
    const char *kind = local ? "registered" : "imported";
    const uint64_t address = local ? transfer->local : transfer->remote;
    const uint64_t room =
        room_at(endpoint, local ? &endpoint->registered : &endpoint->imported, address, transfer->bytes);

    if (address == 0)
        broken(check, ABI_RULE_USE_NULL, "%s is NULL", name);
    else if (room >= transfer->bytes || regions_unknown)
        return;
    else if (room == 0)
        broken(check, rule, "%s %#" PRIx64 " is in no %s region", name, address, kind);
    else
        broken(check, rule, "%s %#" PRIx64 " needs %" PRIu64 " bytes, and its %s region ends after %" PRIu64,
               name, address, transfer->bytes, kind, room);
}

static void check_transfer(struct check *check, const struct layer_transfer *transfer)
{
    const uint32_t notify_count = check->call->channel->notify_count;

    if (transfer->effects == 0)
        broken(check, ABI_RULE_USE_ENUM, "transType is not a transfer type");
    if ((transfer->effects & ABI_REDUCES) != 0 && abi_data_type_size(transfer->data_type) == 0)
        broken(check, ABI_RULE_USE_ENUM, "dataType %d does not exist", transfer->data_type);
    if ((transfer->effects & ABI_REDUCES) != 0 && (uint32_t)transfer->reduce_op > HCOMM_REDUCE_MIN)
        broken(check, ABI_RULE_USE_ENUM, "reduceOp %d does not exist", transfer->reduce_op);
    if ((transfer->effects & (ABI_WRITES | ABI_READS)) != 0) {
        check_range(check, transfer, true);
        check_range(check, transfer, false);
    }
    if ((transfer->effects & (ABI_SIGNALS | ABI_WAITS)) != 0 && transfer->notify >= notify_count)
        broken(check, ABI_RULE_USE_NOTIFY_INDEX, "notify index %u, but notifyNum is %u", transfer->notify,
               notify_count);
}

static bool is_zero(const struct layer_call *call, enum abi_param param)
{
    return call->values[param] == 0 && abi_slot_param_index(call->slot, param) >= 0;
}

static void check_data_call(struct check *check)
{
    const struct layer_call *call = check->call;
    const uint32_t count = layer_transfer_count(call);

    if (!call->channel->ready)
        broken(check, ABI_RULE_USE_BEFORE_READY, "the channel has not been seen READY");
    if (is_zero(call, ABI_PARAM_BATCH_NUM))
        broken(check, ABI_RULE_USE_EMPTY, "the batch has no entries");
    if (is_zero(call, ABI_PARAM_LEN) && strstr(abi_slots[call->slot].name, "Nbi") != NULL)
        broken(check, ABI_RULE_USE_EMPTY, "len is 0");
    if (is_zero(call, ABI_PARAM_TIMEOUT))
        broken(check, ABI_RULE_USE_TIMEOUT_ZERO, "timeOut is 0");
    for (uint32_t i = 0; i < count; i++) {
        const struct layer_transfer transfer = layer_transfer_at(call, i);
        if (call->slot == ABI_CH_BATCH_TRANSFER_ON_THREAD)
            snprintf(check->entry, sizeof(check->entry), "entry %u: ", i);
        check_transfer(check, &transfer);
    }
}

static void check_pointers(struct check *check)
{
    static const enum abi_param required[] = {
        ABI_PARAM_BATCH,      ABI_PARAM_STATUS_OUT, ABI_PARAM_MEM,      ABI_PARAM_HANDLE,
        ABI_PARAM_HANDLE_OUT, ABI_PARAM_DESC,       ABI_PARAM_DESC_OUT, ABI_PARAM_DESC_LEN_OUT,
        ABI_PARAM_MEM_OUT,    ABI_PARAM_PORT_OUT,
    };
    const CommMem *memory = layer_pointer(check->call, ABI_PARAM_MEM);

    for (size_t i = 0; i < KIT_COUNT(required); i++)
        if (is_zero(check->call, required[i]))
            broken(check, ABI_RULE_USE_NULL, "%s is NULL", abi_params[required[i]].name);
    if (memory != NULL && memory->addr == NULL)
        broken(check, ABI_RULE_USE_NULL, "mem->addr is NULL");
}

int32_t layer_validate_before(const struct layer_call *call)
{
    struct layer_endpoint *endpoint = call->endpoint;
    const void *handle = layer_pointer(call, ABI_PARAM_HANDLE);
    const void *descriptor = layer_pointer(call, ABI_PARAM_DESC);
    CommMem *imported = (CommMem *)layer_pointer(call, ABI_PARAM_MEM_OUT);
    struct check check = {.call = call};

    if (imported != NULL)
        imported->size = 0; /* a plugin may set only the address */
    if (call->slot == ABI_CH_DESTROY) {
        if (call->others > 0)
            broken(&check, ABI_RULE_USE_STALE_CHANNEL, "calls are still running on it, %u in all",
                   call->others);
        return HCCL_SUCCESS;
    }
    check_pointers(&check);
    if (handle != NULL && !look_up(endpoint, &endpoint->registered, &handle, sizeof(handle), false))
        broken(&check, ABI_RULE_USE_STALE_MEMORY, "handle %p is not registered here", handle);
    if (call->slot == ABI_EP_MEMORY_UNIMPORT && descriptor != NULL &&
        !look_up(endpoint, &endpoint->imported, descriptor, call->values[ABI_PARAM_DESC_LEN], false))
        broken(&check, ABI_RULE_USE_STALE_MEMORY, "the descriptor is not imported here");
    if (abi_slots[call->slot].effects != 0)
        check_data_call(&check);
    return reaction == REFUSE ? check.result : HCCL_SUCCESS;
}

/* A careless plugin may succeed with NULLs, so they are tested again. */
void layer_validate_after(const struct layer_call *call, int32_t result)
{
    struct layer_endpoint *endpoint = call->endpoint;
    const void *handle = layer_pointer(call, ABI_PARAM_HANDLE);
    void *const *new_handle = layer_pointer(call, ABI_PARAM_HANDLE_OUT);
    const void *descriptor = layer_pointer(call, ABI_PARAM_DESC);
    const CommMem *registered = layer_pointer(call, ABI_PARAM_MEM);
    const CommMem *imported = layer_pointer(call, ABI_PARAM_MEM_OUT);
    const int32_t *status = layer_pointer(call, ABI_PARAM_STATUS_OUT);

    /* A plugin without getStatus has connected in create. */
    if (call->slot == ABI_CH_GET_STATUS && result == HCCL_E_NOT_SUPPORT)
        call->channel->ready = true;
    if (result != HCCL_SUCCESS)
        return;
    if (status != NULL && *status == HCOMM_CHANNEL_STATUS_READY)
        call->channel->ready = true;
    else if (registered != NULL && new_handle != NULL)
        remember(endpoint, &endpoint->registered, registered, new_handle, sizeof(*new_handle));
    else if (imported != NULL && descriptor != NULL)
        remember(endpoint, &endpoint->imported, imported, descriptor, call->values[ABI_PARAM_DESC_LEN]);
    else if (call->slot == ABI_EP_UNREGISTER_MEMORY)
        look_up(endpoint, &endpoint->registered, &handle, sizeof(handle), true);
    else if (call->slot == ABI_EP_MEMORY_UNIMPORT && descriptor != NULL)
        look_up(endpoint, &endpoint->imported, descriptor, call->values[ABI_PARAM_DESC_LEN], true);
}
