/* The catalogue of rules. hcomm-conform checks all but the caller's, which the validate layer quotes. */
#ifndef ABI_RULES_H
#define ABI_RULES_H

enum abi_level {
    ABI_LEVEL_CORE,   /* every plugin */
    ABI_LEVEL_STRICT, /* what this project's transports add */
    ABI_LEVEL_ASKED,  /* what a buyer names with --require or --profile */
    ABI_LEVEL_CALLER  /* the application */
};

enum abi_rule_id {
#define RULE(name, id, level, title, requirement, source, fix) ABI_RULE_##name,
#include "abi_rules.def"
#undef RULE
    ABI_RULE_COUNT
};

struct abi_rule {
    const char *id; /* never reused for another rule */
    enum abi_level level;
    const char *title;
    const char *requirement;
    const char *source;
    const char *fix;
};

extern const struct abi_rule abi_rules[ABI_RULE_COUNT];

const char *abi_level_name(enum abi_level level);

#endif
