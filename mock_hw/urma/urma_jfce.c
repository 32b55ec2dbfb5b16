/* SPDX-License-Identifier: Apache-2.0 */
/* Events of completion queues. */
#include "urma_mock.h"

#include <poll.h>

urma_jfce_t *urma_create_jfce(urma_context_t *context)
{
    ENGINE_LOCKED();
    struct ub_jfce *jfce =
        engine_enter(context, UB_CONTEXT, __func__) == 0 ? engine_new(sizeof(*jfce), UB_JFCE) : NULL;

    if (jfce == NULL)
        return NULL;
    if (engine_events_init(&jfce->events) != 0) {
        engine_delete(jfce);
        return NULL;
    }
    jfce->public = (urma_jfce_t){.urma_ctx = context, .fd = jfce->events.bell.fd};
    jfce->context = (struct ub_context *)context;
    jfce->context->engine.children++;
    return &jfce->public;
}

urma_status_t urma_delete_jfce(urma_jfce_t *jfce)
{
    ENGINE_LOCKED();
    struct ub_jfce *mock = (struct ub_jfce *)jfce;

    if (!engine_is(jfce, UB_JFCE, __func__))
        return URMA_EINVAL;
    if (mock->jfcs > 0) {
        engine_refuse(EBUSY, __func__, "%u JFCs still use the JFCE", mock->jfcs);
        return URMA_FAIL;
    }
    engine_events_fini(&mock->events);
    mock->context->engine.children--;
    engine_delete(jfce);
    return URMA_SUCCESS;
}

urma_status_t urma_rearm_jfc(urma_jfc_t *jfc, bool solicited_only)
{
    ENGINE_LOCKED();

    if (engine_enter(jfc, UB_JFC, __func__) != 0)
        return errno;
    engine_cq_arm(&jfc->engine, solicited_only);
    return URMA_SUCCESS;
}

/* Gives how many it took, or -1. */
static int take(urma_jfce_t *jfce, uint32_t count, urma_jfc_t *jfcs[])
{
    static const char call[] = "urma_wait_jfc";
    ENGINE_LOCKED();
    struct engine_event event;
    uint32_t taken = 0;

    if (!engine_is(jfce, UB_JFCE, call) || !ub_given(jfcs, call) ||
        !ub_within(count, 1, INT32_MAX, "the count", call))
        return -1;
    while (taken < count && engine_events_take(&((struct ub_jfce *)jfce)->events, &event))
        jfcs[taken++] = event.source->owner;
    return (int)taken;
}

int urma_wait_jfc(urma_jfce_t *jfce, uint32_t count, int timeout_ms, urma_jfc_t *jfcs[])
{
    const uint64_t start_ns = kit_now_ns();
    int taken;

    while ((taken = take(jfce, count, jfcs)) == 0) {
        const int64_t left_ms = timeout_ms - (int64_t)((kit_now_ns() - start_ns) / KIT_NS_PER_MS);
        if (timeout_ms >= 0 && left_ms <= 0)
            break;
        if (timeout_ms < 0 ? mock_bell_wait(jfce->fd) != 0
                           : poll(&(struct pollfd){.fd = jfce->fd, .events = POLLIN}, 1, (int)left_ms) < 0)
            return -1;
    }
    return taken;
}

void urma_ack_jfc(urma_jfc_t *jfcs[], uint32_t events[], uint32_t count)
{
    ENGINE_LOCKED();

    if (!ub_given(jfcs, __func__) || !ub_given(events, __func__))
        return;
    for (uint32_t i = 0; i < count; i++)
        if (engine_is(jfcs[i], UB_JFC, __func__))
            engine_acknowledge(&jfcs[i]->engine.source, events[i], __func__);
}
