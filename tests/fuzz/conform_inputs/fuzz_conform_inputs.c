/* SPDX-License-Identifier: Apache-2.0 */
/* The files of --expect and --compare. What is taken from either is printable. */
#include <stdlib.h>

#include "runner/cf_runner.h"

static void require_printable(const char *text)
{
    if (strcmp(cf_clean(text, sizeof(struct cf_text), false).text, text) != 0)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct cf_options options = {.expect = "waivers"};
    static struct cf_report report;

    if (!report.options)
        stderr = fopen("/dev/null", "we"); /* a sanitizer still has descriptor 2 */
    report.options = &options;
    report.protocol_count = 1;
    report.protocols[0].facts.present = CF_BIT(ABI_CH_WRITE_REDUCE_ON_THREAD);
    memset(options.waivers, 0, sizeof(options.waivers));
    cf_parse_waivers(&options, (const char *)data, size);
    for (uint32_t rule = 0; rule < ABI_RULE_COUNT; rule++)
        require_printable(options.waivers[rule].text);

    json_t *earlier = cf_parse_report("report", (const char *)data, size);
    if (!earlier)
        return 0;
    cf_compare(&report, earlier);
    for (size_t i = 0; i < json_array_size(report.regressions); i++)
        require_printable(json_string_value(json_array_get(report.regressions, i)));
    json_decref(report.regressions);
    json_decref(earlier);
    return 0;
}
