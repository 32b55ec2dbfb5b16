#include "cf_plan.h"

#include <errno.h>
#include <time.h>

#include "abi_names.h"
#include "kit_base.h"

enum {
    CASE_TIMEOUTS = 6
};

const char *const cf_features[] = {"write", "read", "notify", "fence", "reduce", NULL};

uint32_t cf_spoke_count(const struct cf_case *test)
{
    return test->flags & CF_THREE_SPOKES ? 3 : test->flags & CF_TWO_SPOKES ? 2 : 0;
}

uint32_t cf_case_timeout_s(const struct cf_plan *plan)
{
    uint32_t flags = cf_cases[plan->case_index].flags;

    return (CASE_TIMEOUTS + (flags & CF_LONG ? CF_LONG_TIMEOUTS : 0U)) * plan->timeout_s +
           plan->lonely_timeout_s + (flags & CF_SOAKS ? plan->soak_s : 0);
}

uint32_t cf_route_slot(uint32_t route)
{
    return route < CF_BATCH_ROUTE ? route : ABI_CH_BATCH_TRANSFER_ON_THREAD;
}

uint32_t cf_route_effects(uint32_t route)
{
    return route < CF_BATCH_ROUTE ? abi_slots[route].effects
                                  : abi_transfer_type_effects((int32_t)(route - CF_BATCH_ROUTE));
}

struct cf_text cf_route_name(uint32_t route)
{
    if (route >= CF_BATCH_ROUTE)
        return cf_format("batch entry %s", abi_transfer_type_name((int32_t)(route - CF_BATCH_ROUTE)));
    if (route == ABI_EP_INIT || route == ABI_EP_DESTROY)
        return cf_format("endpoint %s", abi_slots[route].name);
    if (route == ABI_CH_INIT || route == ABI_CH_DESTROY)
        return cf_format("channel %s", abi_slots[route].name);
    return cf_format("%s", abi_slots[route].name);
}

int64_t cf_now_ms(void)
{
    return (int64_t)(kit_now_ns() / KIT_NS_PER_MS);
}

void cf_sleep_us(uint32_t duration_us)
{
    struct timespec left = {duration_us / 1000000, duration_us % 1000000 * 1000L};

    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}
