#include "cf_cases.h"

const struct cf_case cf_cases[] = {
#define CASE(rule, function, needs, flags, part, fallbacks, ...) \
    {ABI_RULE_##rule, cf_case_##function, CF_STAGE_##needs, flags, part, fallbacks, "" __VA_ARGS__},
#define AGAIN(rule, function, needs, flags, part, fallbacks, ...) \
    {ABI_RULE_##rule, cf_case_##function, CF_STAGE_##needs, flags, part, fallbacks, "" __VA_ARGS__},
#include "cf_cases.def"
#undef CASE
#undef AGAIN
};

const uint32_t cf_case_count = CF_COUNT(cf_cases);
_Static_assert(CF_COUNT(cf_cases) <= CF_MAX_CASES, "a report has room for each case");
