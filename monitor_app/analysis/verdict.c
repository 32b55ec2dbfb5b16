/* SPDX-License-Identifier: Apache-2.0 */
#include "verdict.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "mon_base.h"
#include "mon_text.h"

void standing_add_doubt(struct standing *standing, const char *format, ...)
{
    if (standing->doubt_count++ >= VERDICT_LISTED_DOUBTS)
        return;
    char *text = standing->doubts[standing->doubt_count - 1];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, VERDICT_DOUBT_SIZE, format, arguments);
    va_end(arguments);
    kit_make_printable(text);
}

static bool is_covered(const struct standing *standing)
{
    return standing->measured_devices > 0 &&
           (double)standing->measured_devices / standing->devices >= standing->min_coverage;
}

enum verdict verdict_of(const struct standing *standing)
{
    if (standing->faults > 0)
        return VERDICT_BAD;
    bool sure = standing->objection == NULL && standing->doubt_count == 0 && is_covered(standing);
    return sure ? VERDICT_GOOD : VERDICT_UNDECIDED;
}

const char *verdict_name(enum verdict verdict)
{
    static const char *const names[VERDICTS] = {"good", "bad", "undecided"};
    return names[verdict];
}

MON_PRINTF(2) static void append(char *line, const char *format, ...)
{
    size_t used = strlen(line);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + used, VERDICT_LINE_SIZE - used, format, arguments);
    va_end(arguments);
}

static const char *plural(uint32_t count)
{
    return count == 1 ? "" : "s";
}

static void append_not_seen(char *line, const struct not_seen *unseen)
{
    if (unseen->loss_hidden_by_retries)
        append(line, "; not seen: loss, which is hidden by retries");
    else if (unseen->least_loss > 0)
        append(line, "; not seen: loss under %.2g%%", 100 * unseen->least_loss);
    else
        append(line, "; not seen: any probe");
    if (unseen->window_tasks > 0)
        append(line, ", %u path%s under a maintenance window", unseen->window_tasks,
               plural(unseen->window_tasks));
    if (unseen->unmeasured_tasks > 0)
        append(line, ", %u unmeasured path%s", unseen->unmeasured_tasks, plural(unseen->unmeasured_tasks));
    if (unseen->unprobed_links > 0)
        append(line, ", %u link%s that no probe crossed", unseen->unprobed_links,
               plural(unseen->unprobed_links));
    if (unseen->loaded_devices > 0)
        append(line, ", delay hidden by load on %u device%s", unseen->loaded_devices,
               plural(unseen->loaded_devices));
    if (unseen->separate_rails > 0)
        append(line, ", paths between rails (the %u rails are not joined)", unseen->separate_rails);
    else if (unseen->fabric)
        append(line, ", the links between switches");
}

void verdict_line(const struct standing *standing, char line[VERDICT_LINE_SIZE])
{
    enum verdict verdict = verdict_of(standing);
    line[0] = '\0';
    if (verdict == VERDICT_GOOD)
        append(line, "GOOD: no bad link");
    else if (verdict == VERDICT_BAD)
        append(line, "BAD: %u incident%s", standing->faults, plural(standing->faults));
    else if (standing->objection != NULL)
        append(line, "UNDECIDED: %s", standing->objection);
    else if (standing->doubt_count == 0)
        append(line, "UNDECIDED: coverage is too poor to say (see probe.check.min_coverage)");
    else
        append(line, "UNDECIDED: %s", standing->doubts[0]);
    if (verdict == VERDICT_UNDECIDED && standing->objection == NULL && standing->doubt_count > 1)
        append(line, ", and %u more", standing->doubt_count - 1);
    append(line, "; %u of %u devices measured", standing->measured_devices, standing->devices);
    if (standing->turns > 0)
        append(line, " over %u turns", standing->turns);
    append_not_seen(line, &standing->not_seen);
}
