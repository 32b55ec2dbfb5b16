/* The fault layer: fails or delays chosen calls. */
#include "abi_names.h"
#include "kit_base.h"
#include "kit_hash.h"
#include "layer.h"
#include "layer_fault_rules.h"

#include <errno.h>
#include <inttypes.h>

static const char layer[] = "fault";
static const HcommNicOptionInfo rules_option =
    KIT_OPTION_TEXT("HCOMM_NIC_FAULT", "", "The calls to fail or delay");
static const HcommNicOptionInfo seed_option =
    KIT_OPTION_INT("HCOMM_NIC_FAULT_SEED", "1", 0, INT64_MAX, "Chooses the calls that percent= strikes");

static struct layer_fault_rules faults;
static int64_t seed;
static _Atomic uint64_t calls[LAYER_FAULT_MAX_RULES];
static _Atomic uint64_t strikes[LAYER_FAULT_MAX_RULES];

int32_t layer_fault_start(void)
{
    if (layer_fault_parse(kit_option_text(&rules_option), &faults))
        return kit_option_int(&seed_option, &seed);
    layer_log(HCOMM_NIC_LOG_ERROR, layer, NULL, "%s: %s.", rules_option.name, faults.problem);
    return HCCL_E_PARA;
}

/* A function of the call's number alone, so that threads cannot change which numbers are struck. */
static bool is_struck(uint32_t index, uint64_t number)
{
    const struct layer_fault_rule *rule = &faults.rules[index];
    const uint64_t since = number - rule->nth;

    return number >= rule->nth && since % rule->every == 0 && since / rule->every < rule->count &&
           kit_mix(kit_mix((uint64_t)seed * LAYER_FAULT_MAX_RULES + index) + number) % 100 < rule->percent;
}

static void delay(uint64_t delay_us)
{
    const struct timespec until = kit_timespec(kit_now_ns() + delay_us * KIT_NS_PER_US);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
        continue;
}

int32_t layer_fault_apply(const struct layer_call *call)
{
    int32_t error = HCCL_SUCCESS;

    for (uint32_t i = 0; i < faults.count; i++) {
        const struct layer_fault_rule *rule = &faults.rules[i];
        const uint64_t number = (rule->slots >> call->slot & 1) != 0 ? ++calls[i] : 0;

        if (!is_struck(i, number))
            continue;
        if (++strikes[i] <= LAYER_REPORTS_SHOWN)
            layer_log(HCOMM_NIC_LOG_WARNING, layer, call, "rule %u strikes its call %" PRIu64 ": %s%s.",
                      i + 1, number, rule->error != 0 ? "failed with " : "delayed",
                      rule->error != 0 ? abi_result_name(rule->error) : "");
        if (rule->delay_us != 0)
            delay(rule->delay_us);
        if (error == HCCL_SUCCESS)
            error = rule->error;
    }
    return error;
}
