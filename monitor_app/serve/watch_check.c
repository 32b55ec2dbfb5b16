#include "watch_check.h"

#include <stdlib.h>

#include "mon_text.h"

enum {
    LINE_SIZE = 512,
    MAX_LISTED = 20,
};

struct findings {
    char lines[MAX_LISTED][LINE_SIZE];
    uint32_t count;
};

struct watch_check {
    struct watch_check_settings settings;
    const struct topology *topo;
    uint32_t turns;
    uint32_t *measured_turns; /* by device */
    bool *doubtful;           /* by device: its host was too slow for its figures to be believed */
    struct standing last;
    struct findings bad;
    struct findings unmeasured;
};

struct watch_check *watch_check_create(const struct watch_check_settings *settings,
                                       const struct topology *topo)
{
    struct watch_check *check = mon_calloc(1, sizeof(*check));
    check->settings = *settings;
    check->topo = topo;
    check->measured_turns = mon_calloc(topo->device_count, sizeof(*check->measured_turns));
    check->doubtful = mon_calloc(topo->device_count, sizeof(*check->doubtful));
    return check;
}

/* Counts a finding, and returns where to describe it unless enough are listed. */
static char *add_finding(struct findings *findings)
{
    uint32_t index = findings->count++;
    return index < MAX_LISTED ? findings->lines[index] : NULL;
}

void watch_check_turn(struct watch_check *check, const struct assessment *result)
{
    check->turns++;
    check->last = result->standing;
    for (uint32_t i = 0; i < check->topo->device_count; i++)
        check->measured_turns[i] += result->links[i].measured;
    /* An incident that clears before the end still counts: a flapping link is a bad link. */
    for (uint32_t i = 0; i < result->event_count; i++) {
        const struct incident *incident = result->events[i];
        if (incident->cleared || incident->kind == INCIDENT_UNMEASURED)
            continue;
        if (incident->layer == LAYER_HOST && incident->kind == INCIDENT_LATENCY) {
            for (uint32_t j = 0; j < incident->suspect_count; j++) {
                if (incident->suspects[j].device != TOPO_NONE)
                    check->doubtful[incident->suspects[j].device] = true;
            }
            continue;
        }
        char *line = add_finding(&check->bad);
        if (line != NULL)
            incident_describe(incident, line, LINE_SIZE);
    }
}

static void find_unmeasured(struct watch_check *check)
{
    const struct topology *topo = check->topo;
    for (uint32_t i = 0; i < topo->device_count; i++) {
        if (check->measured_turns[i] * 2 > check->turns && !check->doubtful[i])
            continue;
        char *line = add_finding(&check->unmeasured);
        if (line == NULL)
            continue;
        const struct topo_device *device = &topo->devices[i];
        snprintf(line, LINE_SIZE, "host %s device %s: measured in %u of %u turns%s",
                 topo->hosts[device->host].address, device->id, check->measured_turns[i], check->turns,
                 check->doubtful[i] ? ", but the host is too slow to trust" : "");
        kit_make_printable(line);
    }
}

static void print_findings(FILE *out, const char *word, const struct findings *findings)
{
    for (uint32_t i = 0; i < findings->count && i < MAX_LISTED; i++)
        fprintf(out, "%s: %s\n", word, findings->lines[i]);
    if (findings->count > MAX_LISTED)
        fprintf(out, "%s: and %u more\n", word, findings->count - MAX_LISTED);
}

static int print_verdict(struct watch_check *check, FILE *out)
{
    find_unmeasured(check);
    print_findings(out, "bad", &check->bad);
    print_findings(out, "unmeasured", &check->unmeasured);
    struct standing *standing = &check->last;
    for (uint32_t i = 0; i < standing->doubt_count && i < VERDICT_LISTED_DOUBTS; i++)
        fprintf(out, "doubt: %s\n", standing->doubts[i]);
    char early[64];
    snprintf(early, sizeof(early), "the check ended before its %u turns", check->settings.turns);
    standing->objection = check->turns < check->settings.turns ? early : standing->objection;
    standing->faults = check->bad.count;
    standing->devices = check->topo->device_count;
    standing->measured_devices = standing->devices - check->unmeasured.count;
    standing->min_coverage = check->settings.min_coverage;
    standing->turns = check->turns;
    char line[VERDICT_LINE_SIZE];
    verdict_line(standing, line);
    fprintf(out, "%s\n", line);
    static const int statuses[VERDICTS] = {MON_EXIT_GOOD, MON_EXIT_BAD, MON_EXIT_MISUSE};
    return statuses[verdict_of(standing)];
}

int watch_check_finish(struct watch_check *check, FILE *out)
{
    int status = MON_EXIT_MISUSE;
    if (check == NULL) {
        fputs("UNDECIDED: probing did not start\n", out);
    } else {
        status = print_verdict(check, out);
        free(check->doubtful);
        free(check->measured_turns);
        free(check);
    }
    fflush(out);
    return status;
}
