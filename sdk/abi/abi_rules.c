#include "abi_rules.h"

#define RFC(section) "RFC 0002 " section
#define HOST(topic) "HCOMM's host: " topic
#define DOC(topic) "HCOMM API reference: " topic
#define EXTENSION(name) "hcomm_nic_" name ".h"
#define CORE_CONTRACT "Core contract: a correct caller meets no crash, hang, corruption or leak"
#define SEVERAL_PEERS "Core contract: an endpoint that accepts several peers keeps them apart"
#define HONEST_COMPLETION "Core contract: a transfer that failed is never reported as done"
#define HIXL "HIXL's client and server layer"
#define STRICT_CONTRACT "Strict contract"

const struct abi_rule abi_rules[ABI_RULE_COUNT] = {
#define RULE(name, id, level, title, requirement, source, fix) \
    {id, ABI_LEVEL_##level, title, requirement, source, fix},
#include "abi_rules.def"
#undef RULE
};

const char *abi_level_name(enum abi_level level)
{
    static const char *const names[] = {"core", "strict", "asked", "caller"};

    return names[level];
}
