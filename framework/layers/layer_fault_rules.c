#include "layer_fault_rules.h"

#include "abi_names.h"
#include "abi_slots.h"
#include "hcomm_res_defs.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

__attribute__((format(printf, 2, 3))) static bool refuse(struct layer_fault_rules *rules, const char *format,
                                                         ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(rules->problem, sizeof(rules->problem), format, arguments);
    va_end(arguments);
    return false;
}

static uint32_t slots_matching(const char *pattern)
{
    uint32_t slots = 0;

    for (uint32_t slot = 0; slot < ABI_SLOT_COUNT; slot++)
        if (fnmatch(pattern, abi_slots[slot].name, FNM_CASEFOLD) == 0 ||
            fnmatch(pattern, abi_slots[slot].function, FNM_CASEFOLD) == 0)
            slots |= UINT32_C(1) << slot;
    return slots;
}

static bool read_number(const char *text, uint64_t most, uint64_t *value)
{
    char *end;

    errno = 0;
    *value = strtoull(text, &end, 10);
    return text[0] >= '0' && text[0] <= '9' && *end == '\0' && errno == 0 && *value >= 1 && *value <= most;
}

static bool read_error(struct layer_fault_rules *rules, const char *text, int32_t *error)
{
    static const char prefix[] = "HCCL_E_";
    const char *name = strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : text;
    uint64_t number;

    for (*error = HCCL_E_PARA; *error <= HCCL_E_OOM; ++*error)
        if (strcasecmp(name, abi_result_name(*error)) == 0)
            return true;
    if (!read_number(text, INT32_MAX, &number))
        return refuse(
            rules, "error \"%.40s\" is neither a name, such as AGAIN or TIMEOUT, nor a number above 0", text);
    *error = (int32_t)number;
    return true;
}

static bool read_setting(struct layer_fault_rules *rules, struct layer_fault_rule *rule, char *setting)
{
    const struct {
        const char *key;
        uint64_t *value;
        uint64_t most;
        uint64_t scale;
    } numbers[] = {
        {"delay_ms", &rule->delay_us, LAYER_FAULT_MAX_DELAY_MS, 1000},
        {"delay_us", &rule->delay_us, LAYER_FAULT_MAX_DELAY_MS * UINT64_C(1000), 1},
        {"nth", &rule->nth, INT64_MAX, 1},
        {"every", &rule->every, INT64_MAX, 1},
        {"count", &rule->count, INT64_MAX, 1},
        {"percent", &rule->percent, 100, 1},
    };
    const char *key = strsep(&setting, "=");

    if (setting != NULL && strcmp(key, "error") == 0)
        return read_error(rules, setting, &rule->error);
    for (size_t i = 0; setting != NULL && i < sizeof(numbers) / sizeof(numbers[0]); i++) {
        if (strcmp(key, numbers[i].key) != 0)
            continue;
        if (!read_number(setting, numbers[i].most, numbers[i].value))
            return refuse(rules, "%s is \"%.40s\", not a whole number from 1 to %" PRIu64, key, setting,
                          numbers[i].most);
        *numbers[i].value *= numbers[i].scale;
        return true;
    }
    return refuse(
        rules,
        "\"%.40s\" is not one of error=, delay_ms=, delay_us=, nth=, every=, count= and percent=", key);
}

static bool read_rule(struct layer_fault_rules *rules, struct layer_fault_rule *rule, char *text)
{
    const char *pattern = strsep(&text, ":");

    *rule = (struct layer_fault_rule){.slots = slots_matching(pattern)};
    if (rule->slots == 0)
        return refuse(rules,
                      "\"%.60s\" matches no slot, such as writeNbi, and no function, such as HcommWriteNbi",
                      pattern);
    while (text != NULL)
        if (!read_setting(rules, rule, strsep(&text, ":")))
            return false;
    if (rule->error == 0 && rule->delay_us == 0)
        return refuse(rules, "the rule for \"%.60s\" does nothing: add :error=NAME or :delay_ms=N", pattern);
    if (rule->count == 0)
        rule->count = rule->nth != 0 && rule->every == 0 && rule->percent == 0 ? 1 : UINT64_MAX;
    rule->every = rule->every != 0 ? rule->every : 1;
    rule->nth = rule->nth != 0 ? rule->nth : rule->every;
    rule->percent = rule->percent != 0 ? rule->percent : 100;
    return true;
}

bool layer_fault_parse(const char *text, struct layer_fault_rules *rules)
{
    static const char separators[] = ", \t\r\n";
    const size_t length = strlen(text);
    char copy[LAYER_FAULT_MAX_BYTES + 1];
    char *rest;

    *rules = (struct layer_fault_rules){0};
    if (length > LAYER_FAULT_MAX_BYTES)
        return refuse(rules, "longer than the limit of %d bytes", LAYER_FAULT_MAX_BYTES);
    memcpy(copy, text, length + 1);
    for (char *rule = strtok_r(copy, separators, &rest); rule != NULL;
         rule = strtok_r(NULL, separators, &rest)) {
        if (rules->count == LAYER_FAULT_MAX_RULES)
            return refuse(rules, "more than the limit of %d rules", LAYER_FAULT_MAX_RULES);
        if (!read_rule(rules, &rules->rules[rules->count++], rule))
            return false;
    }
    return rules->count > 0 || refuse(rules, "there is no rule; set one such as writeNbi:error=AGAIN:nth=3");
}
