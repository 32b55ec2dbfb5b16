/* Whatever outcome a worker or a peer gives, both reports can be written, and hold only printable text.
 * The input is the outcome's numbers, its facts, and then its six texts with a NUL after each. */
#include <stdlib.h>

#include "runner/cf_runner.h"

static void take(void *to, size_t wanted, const uint8_t **data, size_t *size)
{
    const size_t bytes = wanted < *size ? wanted : *size;

    memcpy(to, *data, bytes);
    *data += bytes;
    *size -= bytes;
}

static char *written(const struct cf_report *report, bool (*write_format)(FILE *, const struct cf_report *))
{
    char *text = NULL;
    size_t bytes = 0;
    FILE *file = open_memstream(&text, &bytes);

    if (!file || !write_format(file, report) || fclose(file) != 0)
        abort();
    for (size_t i = 0; i < bytes; i++) {
        if (((uint8_t)text[i] < ' ' && text[i] != '\n') || (uint8_t)text[i] > 0xf4)
            abort();
    }
    return text;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct cf_options options;
    static struct cf_report report;
    struct cf_outcome *outcome = &report.protocols[0].results[ABI_RULE_WRITE].outcome;
    struct cf_text *texts[] = {&outcome->call, &outcome->expected, &outcome->seen,
                               &outcome->note, &outcome->hint,     &outcome->output};

    memset(outcome, 0, sizeof(*outcome));
    take(outcome, offsetof(struct cf_outcome, call), &data, &size);
    take(&outcome->facts, sizeof(outcome->facts), &data, &size);
    for (uint32_t i = 0; i < CF_COUNT(texts); i++) {
        const size_t bytes = strnlen((const char *)data, size) + 1;
        take(texts[i]->text, bytes < sizeof(texts[i]->text) ? bytes : sizeof(texts[i]->text), &data, &size);
    }
    cf_outcome_clean(outcome);
    options.plan.facts = report.protocols[0].facts = outcome->facts;
    for (uint32_t rule = 0; rule < ABI_RULE_COUNT; rule++) {
        if (rule != ABI_RULE_WRITE)
            report.protocols[0].results[rule].outcome.verdict = CF_PASSED;
    }
    report.options = &options;
    report.protocol_count = 1;

    char *json = written(&report, cf_write_json), *xml = written(&report, cf_write_junit);
    if (strstr(xml, "<script"))
        abort();
    free(json);
    free(xml);
    return 0;
}
