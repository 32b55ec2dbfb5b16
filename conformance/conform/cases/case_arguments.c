/* Bad arguments, swept over every route from the table of signatures. */
#include "cf_cases.h"

static const enum abi_param addresses[] = {ABI_PARAM_LOCAL_SRC, ABI_PARAM_LOCAL_DST, ABI_PARAM_REMOTE_SRC,
                                           ABI_PARAM_REMOTE_DST};

/* Arguments with which the route would work. */
static struct cf_args good_args(const struct cf_world *w, uint32_t route)
{
    struct cf_op op = {.route = route, .offsets = {128, 256}, .bytes = 64, .type = HCOMM_DATA_TYPE_INT32};
    struct cf_args args = cf_op_args(w, &op);

    args.of[ABI_PARAM_TIMEOUT] = 1;
    return args;
}

static bool takes(uint32_t route, enum abi_param param)
{
    /* A batch entry takes what the slot with the same effects does. */
    for (uint32_t slot = 0; route >= CF_BATCH_ROUTE && slot < ABI_SLOT_COUNT; slot++)
        route = abi_slots[slot].effects == cf_route_effects(route) ? slot : route;
    return abi_slot_param_index((enum abi_slot_id)route, param) >= 0;
}

/* Both ends. The client's call must fail, at once or at the fence; the latter may cost the channel. */
static void expect_refusal(struct cf_world *w, uint32_t route, const struct cf_args *args, const char *what)
{
    struct cf_text call = cf_format("%s with %s", cf_route_name(route).text, what);
    bool at_once = true;

    cf_hint(cf_format("the call was %s", call.text).text);
    if (w->side == CF_CLIENT) {
        int32_t result = cf_call_route(w, 0, route, args);
        at_once = result != HCCL_SUCCESS;
        if ((cf_route_effects(route) & ABI_WAITS) && result == HCCL_E_TIMEOUT)
            cf_fail_in(route, cf_format("%s is refused", call.text).text, "it waited until its timeout");
        if (!at_once && cf_try_fence(w, 0) == HCCL_SUCCESS)
            cf_fail(cf_format("%s is refused", call.text).text, "it returned 0, and so did the fence");
    }
    cf_finish(w, 0);
    cf_check_memory(w, cf_format("after %s", call.text).text);
    if (cf_both(at_once && cf_status(w, 0) == HCOMM_CHANNEL_STATUS_READY))
        return;
    cf_destroy_channel(w, 0);
    cf_meet();
    cf_connect(w, 0);
}

static void sweep_value(struct cf_world *w, enum abi_param param, uint64_t value, const char *shown)
{
    for (uint32_t route = 0; route < CF_ROUTE_COUNT; route++) {
        if (!cf_has(w, route) || !takes(route, param))
            continue;
        struct cf_args args = good_args(w, route);
        args.of[param] = value;
        expect_refusal(w, route, &args, cf_format("%s %s", abi_params[param].name, shown).text);
    }
}

static void sweep_control_nulls(struct cf_world *w)
{
    const struct cf_region *region = &w->regions[0];
    uint64_t outputs[4][4];
    CommMem mem = {COMM_MEM_TYPE_HOST, cf_map(CF_GUARD_BYTES), CF_GUARD_BYTES};
    const struct cf_args good = {{
        [ABI_PARAM_MEM] = (uintptr_t)&mem,
        [ABI_PARAM_TAG] = (uintptr_t) "conform",
        [ABI_PARAM_HANDLE] = (uintptr_t)region->handle,
        [ABI_PARAM_HANDLE_OUT] = (uintptr_t)outputs[0],
        [ABI_PARAM_DESC] = (uintptr_t)region->peer_blob.data,
        [ABI_PARAM_DESC_LEN] = region->peer_blob.bytes,
        [ABI_PARAM_DESC_OUT] = (uintptr_t)outputs[1],
        [ABI_PARAM_DESC_LEN_OUT] = (uintptr_t)outputs[2],
        [ABI_PARAM_MEM_OUT] = (uintptr_t)outputs[3],
    }};

    for (uint32_t slot = 0; slot <= ABI_CH_GET_STATUS; slot++) {
        for (uint32_t i = 0; i < abi_slots[slot].param_count; i++) {
            enum abi_param param = abi_slots[slot].params[i];
            struct cf_args args = good;
            struct cf_text call = cf_format("%s with %s NULL", abi_slots[slot].name, abi_params[param].name);

            if (abi_params[param].type != ABI_TYPE_POINTER || param == ABI_PARAM_TAG ||
                (param == ABI_PARAM_HANDLE && !region->handle))
                continue;
            args.of[param] = 0;
            cf_hint(cf_format("the call was %s", call.text).text);
            if (cf_call(slot == ABI_CH_GET_STATUS ? &w->channels[0].object : &w->endpoint,
                        (enum abi_slot_id)slot, &args) == HCCL_SUCCESS)
                cf_fail_in(slot, cf_format("%s is refused", call.text).text, "it returned 0");
        }
    }
    cf_hint("the call was registerMemory with mem->addr NULL");
    if (cf_register(w, NULL, CF_GUARD_BYTES, &mem.addr) == HCCL_SUCCESS)
        cf_fail_in(ABI_EP_REGISTER_MEMORY, "registerMemory with mem->addr NULL is refused", "it returned 0");
}

void cf_case_nulls(struct cf_world *w)
{
    cf_open_all(w, CF_USUAL_BYTES);
    sweep_control_nulls(w);
    for (uint32_t i = 0; i < CF_COUNT(addresses); i++)
        sweep_value(w, addresses[i], 0, "NULL");
    if (cf_has(w, ABI_CH_BATCH_TRANSFER_ON_THREAD))
        expect_refusal(w, ABI_CH_BATCH_TRANSFER_ON_THREAD, &(struct cf_args){{[ABI_PARAM_BATCH_NUM] = 1}},
                       "transferDescs NULL");
}

void cf_case_bad_index(struct cf_world *w)
{
    const uint32_t indices[] = {w->notify_num, 0x10000000, UINT32_MAX};

    cf_signaller(w);
    cf_open_all(w, CF_USUAL_BYTES);
    for (uint32_t i = 0; i < CF_COUNT(indices); i++) {
        struct cf_text shown = cf_format("%u, where notifyNum is %u", indices[i], w->notify_num);
        sweep_value(w, ABI_PARAM_REMOTE_NOTIFY, indices[i], shown.text);
        sweep_value(w, ABI_PARAM_LOCAL_NOTIFY, indices[i], shown.text);
    }
}

void cf_case_bad_range(struct cf_world *w)
{
    const struct cf_region *region = &w->regions[0];

    cf_open_all(w, CF_USUAL_BYTES);
    for (uint32_t i = 0; i < CF_COUNT(addresses); i++) {
        bool local = addresses[i] == ABI_PARAM_LOCAL_SRC || addresses[i] == ABI_PARAM_LOCAL_DST;
        uint64_t start = local ? (uintptr_t)region->pages + region->lead : region->remote;

        sweep_value(w, addresses[i], start - 4, "just before its region");
        sweep_value(w, addresses[i], start + region->size - 60, "so that the range crosses its region's end");
        sweep_value(w, addresses[i], start + region->size + 1024, "outside every region");
    }
    sweep_value(w, ABI_PARAM_LEN, UINT64_MAX - 63, "2^64 - 64");
    sweep_value(w, ABI_PARAM_LEN, CF_BIT(32) + 64, "2^32 + 64");
    sweep_value(w, ABI_PARAM_COUNT, CF_BIT(62) + 4, "2^62 + 4");
    sweep_value(w, ABI_PARAM_COUNT, region->size / 2, "that fits as bytes but not as elements");
}

void cf_case_bad_enum(struct cf_world *w)
{
    static const int32_t types[] = {13, CF_TYPE_COUNT, HCOMM_DATA_TYPE_RESERVED, -1};
    static const int32_t operators[] = {CF_OP_COUNT, HCOMM_REDUCE_RESERVED, -1};
    static const int32_t kinds[] = {CF_ROUTE_COUNT - CF_BATCH_ROUTE, HCOMM_TRANSFER_TYPE_INVALID};

    cf_open_all(w, CF_USUAL_BYTES);
    for (uint32_t i = 0; i < CF_COUNT(types); i++)
        sweep_value(w, ABI_PARAM_DATA_TYPE, (uint32_t)types[i], cf_format("%d", types[i]).text);
    for (uint32_t i = 0; i < CF_COUNT(operators); i++)
        sweep_value(w, ABI_PARAM_REDUCE_OP, (uint32_t)operators[i], cf_format("%d", operators[i]).text);
    for (uint32_t i = 0; i < CF_COUNT(kinds) && cf_has(w, ABI_CH_BATCH_TRANSFER_ON_THREAD); i++) {
        struct cf_args args = good_args(w, ABI_CH_WRITE_NBI);
        HcommBatchTransferDesc entry = {.transType = (HcommTransferType)kinds[i],
                                        .transferInfo.write = {64, (void *)args.of[ABI_PARAM_REMOTE_DST],
                                                               (void *)args.of[ABI_PARAM_LOCAL_SRC]}};
        args.of[ABI_PARAM_BATCH] = (uintptr_t)&entry;
        args.of[ABI_PARAM_BATCH_NUM] = 1;
        expect_refusal(w, ABI_CH_BATCH_TRANSFER_ON_THREAD, &args, cf_format("transType %d", kinds[i]).text);
    }
}

void cf_case_too_early(struct cf_world *w)
{
    cf_open_endpoints(w);
    cf_add_region(w, 0, CF_USUAL_BYTES, 0);
    cf_plan_channel(w, 0);
    if (w->side == CF_CLIENT)
        return;
    cf_set_patience(CF_PATIENCE_MAY_BLOCK);
    cf_make_channel(w, 0);
    int32_t status = cf_status(w, 0);
    cf_set_patience(CF_PATIENCE_USUAL);
    cf_hint("the channel had no peer");
    if (status != HCOMM_CHANNEL_STATUS_CONNECTING)
        cf_fail("a channel with no peer reports CONNECTING (1)", "it reported %d", status);
    for (uint32_t route = 0; route < CF_ROUTE_COUNT; route++) {
        struct cf_args args = good_args(w, route);
        if (cf_has(w, route) && (cf_route_effects(route) & (ABI_WRITES | ABI_READS | ABI_SIGNALS)) &&
            cf_call_route(w, 0, route, &args) == HCCL_SUCCESS)
            cf_fail(cf_format("%s is refused before READY", cf_route_name(route).text).text, "it returned 0");
    }
}

void cf_case_bad_descriptor(struct cf_world *w)
{
    static struct cf_blob noise;
    const struct cf_blob *blob = &w->regions[0].peer_blob;
    CommMem mem;

    cf_open_endpoints(w);
    cf_add_region(w, 0, CF_USUAL_BYTES, 0);
    cf_need(w->regions[0].imported, "memoryImport");
    cf_fill_random(noise.data, blob->bytes, w->plan->seed);
    const uint32_t lengths[] = {0, 1, blob->bytes / 2, blob->bytes - 1, blob->bytes};
    for (uint32_t i = 0; i < CF_COUNT(lengths); i++) {
        bool whole = lengths[i] == blob->bytes;
        struct cf_args args = {{[ABI_PARAM_DESC] = (uintptr_t)(whole ? noise.data : blob->data),
                                [ABI_PARAM_DESC_LEN] = lengths[i],
                                [ABI_PARAM_MEM_OUT] = (uintptr_t)&mem}};
        if (cf_call(&w->endpoint, ABI_EP_MEMORY_IMPORT, &args) == HCCL_SUCCESS)
            cf_fail_in(
                ABI_EP_MEMORY_IMPORT,
                cf_format(whole ? "%u random bytes are refused" : "a descriptor cut to %u bytes is refused",
                          lengths[i])
                    .text,
                "memoryImport returned 0");
    }
}

void cf_case_revoked(struct cf_world *w)
{
    uint32_t route = cf_route(w, ABI_WRITES);
    struct cf_region *region = &w->regions[1];

    cf_need(route != CF_ROUTE_COUNT && w->fence_slot != CF_NO_SLOT && cf_has(w, ABI_EP_UNREGISTER_MEMORY),
            "write, fence and unregisterMemory");
    cf_open_endpoints(w);
    cf_add_region(w, 0, CF_USUAL_BYTES, 0);
    cf_add_region(w, 1, CF_USUAL_BYTES, 0);
    cf_connect(w, 0);
    struct cf_op *used = cf_add(w, route, CF_CLIENT, 256), op;
    used->regions[CF_SERVER] = 1;
    op = *used;
    cf_run(w);
    if (w->side == CF_SERVER) {
        cf_expect_success(ABI_EP_UNREGISTER_MEMORY, cf_unregister(w, region->handle));
        region->registered = false;
    }
    cf_meet();
    op.offsets[CF_SERVER] += CF_KIB;
    struct cf_args args = cf_op_args(w, &op);
    expect_refusal(w, route, &args, "a region that its owner has unregistered");
}
