/* Any text of HCOMM_NIC_FAULT gives usable rules, or a problem. */
#include "layer_fault_rules.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct layer_fault_rules rules;
    char *text = strndup(size > 0 ? (const char *)data : "", size);
    const bool parsed = layer_fault_parse(text, &rules);

    free(text);
    if (parsed == (rules.problem[0] != '\0'))
        abort();
    for (uint32_t i = 0; parsed && i < rules.count; i++) {
        const struct layer_fault_rule *rule = &rules.rules[i];
        if (rule->slots == 0 || rule->nth == 0 || rule->every == 0 || rule->error < 0 ||
            rule->delay_us > LAYER_FAULT_MAX_DELAY_MS * UINT64_C(1000))
            abort();
    }
    return 0;
}
