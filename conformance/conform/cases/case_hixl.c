/* SPDX-License-Identifier: Apache-2.0 */
/* What HIXL, the caller of host endpoints in CANN, does and relies on. */
#include <stdio.h>

#include "cf_cases.h"
#include "kit_base.h"

enum {
    BATCH_TRANSFERS = 128,
    PIECE_BYTES = 4 * CF_KIB,
    FLAG_BYTES = 8,
    LATE_US = 100000
};

void cf_case_hixl_calls(struct cf_world *w)
{
    static const uint32_t slots[] = {ABI_EP_GET_LISTEN_PORT,    ABI_EP_REGISTER_MEMORY,
                                     ABI_EP_UNREGISTER_MEMORY,  ABI_EP_MEMORY_EXPORT,
                                     ABI_EP_MEMORY_IMPORT,      ABI_EP_MEMORY_UNIMPORT,
                                     ABI_CH_GET_STATUS,         ABI_CH_WRITE_NBI_ON_THREAD,
                                     ABI_CH_READ_NBI_ON_THREAD, ABI_CH_FENCE_ON_THREAD};
    struct cf_text absent = {""};
    uint32_t port;

    cf_open_endpoint(w);
    if (cf_call(&w->endpoint, ABI_EP_GET_LISTEN_PORT,
                &(struct cf_args){{[ABI_PARAM_PORT_OUT] = (uintptr_t)&port}}) != HCCL_SUCCESS)
        w->facts.present &= ~CF_BIT(ABI_EP_GET_LISTEN_PORT);
    for (uint32_t i = 0; i < CF_COUNT(slots); i++) {
        if (!cf_has(w, slots[i]))
            cf_append(&absent, ", ", "%s", cf_route_name(slots[i]).text);
    }
    if (absent.text[0])
        cf_fail("every slot that HIXL calls", "absent: %s", absent.text);
}

static void imitate_hixl(struct cf_world *w)
{
    cf_need(cf_has(w, ABI_CH_WRITE_NBI_ON_THREAD) && cf_has(w, ABI_CH_READ_NBI_ON_THREAD) &&
                cf_has(w, ABI_CH_FENCE_ON_THREAD),
            "writeNbiOnThread, readNbiOnThread and fenceOnThread");
    w->fence_slot = ABI_CH_FENCE_ON_THREAD;
    w->notify_num = 1;
    w->omits_tags = w->server_imports_nothing = w->polls_without_pause = w->target_idles = true;
    w->facts.needs_listen_port = cf_has(w, ABI_EP_GET_LISTEN_PORT);
    cf_default_field(w, "qos", 0);
    if (w->plan->protocol == COMM_PROTOCOL_ROCE) {
        cf_default_field(w, "roceAttr.tc", 132);
        cf_default_field(w, "roceAttr.sl", 4);
        cf_default_field(w, "roceAttr.retryCnt", 7);
        cf_default_field(w, "roceAttr.retryInterval", 20);
    }
}

static void connect_as_hixl(struct cf_world *w)
{
    const HcommChannelDesc *desc = cf_plan_channel(w, 0);
    const EndpointDesc *client = w->side == CF_CLIENT ? &w->desc : &w->peer_desc,
                       *server = w->side == CF_CLIENT ? &w->peer_desc : &w->desc;

    snprintf(w->channels[0].name, sizeof(w->channels[0].name), "%.48s_%.48s_%u_%u",
             kit_address_spell(&client->commAddr).text, kit_address_spell(&server->commAddr).text, desc->port,
             w->channels_made);
    if (w->side == CF_SERVER && w->part == CF_ON_SESSION && w->round == 0)
        cf_sleep_us(LATE_US);
    cf_doubt(true);
    cf_make_channel(w, 0);
    cf_await_ready(w, 0);
    cf_doubt(false);
    cf_meet();
}

static void transfer_batches(struct cf_world *w)
{
    for (uint32_t reads = 0; reads < 2; reads++) {
        w->regions[0].cursors[CF_CLIENT] = w->regions[0].cursors[CF_SERVER] = 0;
        for (uint32_t i = 0; i < BATCH_TRANSFERS; i++)
            cf_add(w, reads ? ABI_CH_READ_NBI_ON_THREAD : ABI_CH_WRITE_NBI_ON_THREAD, CF_CLIENT, PIECE_BYTES);
        cf_run(w);
    }
}

/* A descriptor is exported once, and its pointer is used after others have been. */
static void check_kept_descriptor(struct cf_world *w)
{
    static struct cf_blob copy, other;
    void *handles[2];

    for (uint32_t i = 0; i < 2; i++) {
        cf_expect_success(ABI_EP_REGISTER_MEMORY,
                          cf_register(w, cf_map(PIECE_BYTES), PIECE_BYTES, &handles[i]));
        cf_expect_success(ABI_EP_MEMORY_EXPORT, cf_export(w, handles[i], i == 0 ? &copy : &other));
    }
    cf_enter("the reading of a descriptor that memoryExport gave earlier");
    bool same = memcmp(copy.origin, copy.data, copy.bytes) == 0;
    cf_exit();
    if (!same)
        cf_fail_in(ABI_EP_MEMORY_EXPORT, "a descriptor stays valid while its region is registered",
                   "it changed when another region was exported");
    for (uint32_t i = 0; i < 2; i++)
        cf_unregister(w, handles[i]);
}

void cf_case_hixl(struct cf_world *w)
{
    imitate_hixl(w);
    cf_hint("as in HIXL: no tag, notifyNum 1, qos 0, only the client imports, and the server makes no call "
            "once READY");
    cf_open_endpoints(w);
    if (w->part == CF_ON_SESSION && cf_has(w, ABI_EP_MEMORY_EXPORT))
        check_kept_descriptor(w);
    cf_add_region(w, 0, CF_MIB, 0);
    if (w->part == CF_ON_OWNERS_ADDRESS) {
        cf_hint("the remote address was the owner's own, not outMem.addr");
        w->regions[0].remote = w->regions[0].peer_start;
    }
    connect_as_hixl(w);
    transfer_batches(w);
    if (w->part == CF_ON_SESSION) {
        cf_destroy_channel(w, 0);
        cf_meet();
        connect_as_hixl(w);
        transfer_batches(w);
    }
    for (uint32_t i = 0; i < 4 && w->part == CF_ON_LONE_READ; i++) {
        cf_hint("no call had followed the read");
        w->fence_slot = CF_NO_SLOT;
        cf_add(w, ABI_CH_READ_NBI_ON_THREAD, CF_CLIENT, FLAG_BYTES);
        cf_run(w);
    }
}
