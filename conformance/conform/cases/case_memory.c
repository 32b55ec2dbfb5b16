/* Regions. */
#include "cf_cases.h"

void cf_case_memory(struct cf_world *w)
{
    w->checks_teardown = true;
    cf_open_endpoints(w);
    cf_add_region(w, 0, CF_USUAL_BYTES, 0);
    cf_add_region(w, 1, CF_MIB / 4 + 1001, 13);
    cf_check_memory(w, "after register, export and import");
    cf_publish(&w->facts, CF_STAGE_MEMORY);
    cf_meet();
    cf_drop_region(w, 0);
    cf_drop_region(w, 1);
    cf_publish(&w->facts, CF_STAGE_MEMORY);
}

void cf_case_unimport(struct cf_world *w)
{
    static struct cf_blob copy;
    struct cf_region *region = &w->regions[0];

    cf_open_endpoints(w);
    cf_add_region(w, 0, CF_USUAL_BYTES, 0);
    cf_need(region->imported && cf_has(w, ABI_EP_MEMORY_UNIMPORT), "memoryUnimport");
    copy = region->peer_blob;
    memset(region->peer_blob.data, 0xee, copy.bytes);
    region->imported = false;
    cf_hint("the descriptor was a copy of the imported one, which had been overwritten");
    struct cf_args args = {{[ABI_PARAM_DESC] = (uintptr_t)copy.data,
                            [ABI_PARAM_DESC_LEN] = copy.bytes,
                            [ABI_PARAM_MEM_OUT] = (uintptr_t) & (CommMem){0}}};
    cf_expect_success(ABI_EP_MEMORY_UNIMPORT, cf_call(&w->endpoint, ABI_EP_MEMORY_UNIMPORT, &args));
    cf_hint("the descriptor had been imported and unimported before");
    cf_expect_success(ABI_EP_MEMORY_IMPORT, cf_call(&w->endpoint, ABI_EP_MEMORY_IMPORT, &args));
    cf_expect_success(ABI_EP_MEMORY_UNIMPORT, cf_call(&w->endpoint, ABI_EP_MEMORY_UNIMPORT, &args));
}

/* Transfers between every pair of the regions that exist, from both ends. */
static void cross_regions(struct cf_world *w)
{
    enum {
        SLICE_BYTES = 128
    };

    for (uint32_t turn = 0; turn < 4; turn++) {
        for (uint32_t pair = 0; pair < CF_MAX_REGIONS * CF_MAX_REGIONS; pair++) {
            uint32_t regions[2] = {pair / CF_MAX_REGIONS, pair % CF_MAX_REGIONS};
            if (!w->regions[regions[0]].pages || !w->regions[regions[1]].pages)
                continue;
            struct cf_op *op = cf_add(w, cf_copier(w, turn / 2), turn % 2, 1 + cf_below(w, SLICE_BYTES / 2));
            for (uint32_t side = 0; side < 2; side++) {
                op->regions[side] = regions[side];
                op->offsets[side] = (1 + regions[!side]) * SLICE_BYTES + cf_below(w, SLICE_BYTES / 2);
            }
        }
        cf_run(w);
    }
}

void cf_case_regions(struct cf_world *w)
{
    cf_open_endpoints(w);
    cf_add_region(w, 0, CF_USUAL_BYTES, 0);
    for (uint32_t i = 1; i < (w->plan->variant == 0 ? 6U : 2U); i++)
        cf_add_region(w, i, 2 * CF_KIB + i * 1001, i * 611 % CF_GUARD_BYTES);
    cf_connect(w, 0);
    cross_regions(w);
}

void cf_case_edges(struct cf_world *w)
{
    enum {
        SIZE = 2 * CF_GUARD_BYTES + 77
    };
    static const uint64_t ranges[][2] = {{0, 1}, {SIZE - 1, 1}, {0, SIZE}, {SIZE - 4099, 4099}};

    cf_open_endpoints(w);
    cf_add_region(w, 0, CF_USUAL_BYTES, 0);
    cf_add_region(w, 1, SIZE, 3);
    cf_connect(w, 0);
    for (uint32_t i = 0; i < 4 * CF_COUNT(ranges); i++) {
        struct cf_op *op = cf_add(w, cf_copier(w, i & 2), i % 2, ranges[i / 4][1]);
        op->regions[CF_CLIENT] = op->regions[CF_SERVER] = 1;
        op->offsets[CF_CLIENT] = op->offsets[CF_SERVER] = ranges[i / 4][0];
        cf_run(w);
    }
}

/* All before connecting, since a plugin may fix its regions then. */
void cf_case_unregister(struct cf_world *w)
{
    cf_need(cf_has(w, ABI_EP_UNREGISTER_MEMORY), "unregisterMemory");
    cf_open_endpoints(w);
    cf_add_region(w, 1, 8 * CF_KIB, 0);
    cf_add_region(w, 0, CF_USUAL_BYTES, 0);
    w->checks_teardown = true;
    /* More often than a small table has room for, and mostly at the same address. */
    for (uint32_t i = 0; i < 80; i++) {
        cf_keep_pace(w, i, 80, "registrations");
        cf_hint(cf_format("%u regions had been withdrawn", i).text);
        cf_drop_region(w, 1);
        cf_add_region(w, 1, 4 * CF_KIB + i % 2 * 512, i % 2);
    }
    cf_connect(w, 0);
    cross_regions(w);
}

void cf_case_late_import(struct cf_world *w)
{
    cf_open_all(w, CF_USUAL_BYTES);
    cf_exercise(w, 0);
    cf_add_region(w, 1, 4 * CF_KIB, 5);
    cross_regions(w);
}

void cf_case_mem_handles(struct cf_world *w)
{
    cf_open_endpoints(w);
    cf_add_region(w, 0, CF_USUAL_BYTES, 0);
    cf_add_region(w, 1, 4 * CF_KIB, 5);
    HcommMemHandle handles[] = {w->regions[1].handle, w->regions[0].handle};
    HcommChannelDesc *desc = cf_plan_channel(w, 0);
    desc->exchangeAllMems = false;
    desc->memHandles = handles;
    desc->memHandleNum = CF_COUNT(handles);
    w->withdraws_inputs = true;
    cf_join_channel(w, 0);
    cross_regions(w);
}

/* Whether both ends get a READY channel. Neither is held to it. */
static bool try_to_join(struct cf_world *w)
{
    const char *failed_in;
    int32_t status = HCOMM_CHANNEL_STATUS_CONNECTING;

    cf_set_patience(CF_PATIENCE_MAY_BLOCK);
    bool made = cf_both(cf_try_channel(w, 0, &failed_in) == HCCL_SUCCESS);
    for (int64_t since_ms = cf_now_ms();
         made && status == HCOMM_CHANNEL_STATUS_CONNECTING && cf_now_ms() - since_ms < 3 * w->plan->budget_ms;
         cf_sleep_us(500)) {
        status = HCOMM_CHANNEL_STATUS_READY;
        int32_t result = cf_call(&w->channels[0].object, ABI_CH_GET_STATUS,
                                 &(struct cf_args){{[ABI_PARAM_STATUS_OUT] = (uintptr_t)&status}});
        made = result == HCCL_SUCCESS || result == HCCL_E_NOT_SUPPORT;
    }
    w->channels[0].ready = made && status == HCOMM_CHANNEL_STATUS_READY;
    cf_meet_helping(w);
    return cf_both(w->channels[0].ready);
}

/* Only the client gives a list, since a server may listen only with exchangeAllMems. */
void cf_case_all_handles(struct cf_world *w)
{
    uint32_t route = cf_copier(w, false);
    bool reached = true;

    if (w->facts.progress == CF_PROGRESS_WAIT || w->fence_slot == CF_NO_SLOT)
        cf_skip("the plugin has no fence that tells whether a region is reached");
    cf_need(cf_route_effects(route) <= ABI_READS, "write or read");
    cf_open_endpoints(w);
    cf_add_region(w, 0, CF_USUAL_BYTES, 0);
    cf_add_region(w, 1, 4 * CF_KIB, 5);
    HcommMemHandle handles[] = {w->regions[0].handle, w->regions[1].handle};
    HcommChannelDesc *desc = cf_plan_channel(w, 0);
    if (w->side == CF_CLIENT) {
        desc->exchangeAllMems = false;
        desc->memHandles = handles;
        desc->memHandleNum = CF_COUNT(handles);
    }
    if (!try_to_join(w))
        cf_skip("a channel with memHandles does not connect");
    const struct cf_op *first = cf_add(w, route, CF_SERVER, 64);
    cf_prepare(w);
    if (w->side == CF_SERVER)
        reached = cf_try(w, first) == HCCL_SUCCESS && cf_try_fence(w, 0) == HCCL_SUCCESS;
    cf_meet_helping(w);
    if (!cf_both(reached && cf_op_landed(w, first)))
        cf_skip("the plugin ignores memHandles");
    w->op_count = 0;
    cf_set_patience(CF_PATIENCE_USUAL);
    cf_hint("the client had offered regions 0 and 1 in memHandles, and region 0 had been reached");
    cross_regions(w);
}
