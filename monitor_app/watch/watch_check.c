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

void watch_check_turn(struct watch_check *check, const struct turn_result *result)
{
    check->turns++;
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
    uint32_t devices = check->topo->device_count;
    uint32_t measured = devices - check->unmeasured.count;
    int status = MON_EXIT_MISUSE;
    if (check->bad.count != 0) {
        fprintf(out, "BAD: %u incident%s", check->bad.count, check->bad.count == 1 ? "" : "s");
        status = MON_EXIT_BAD;
    } else if (check->turns < check->settings.turns) {
        fprintf(out, "UNDECIDED: the check ended before its %u turns", check->settings.turns);
    } else if (measured == 0 || (double)measured / devices < check->settings.min_coverage) {
        fputs("UNDECIDED: coverage is too poor to say (see probe.check.min_coverage)", out);
    } else if (check->settings.scope_in_doubt) {
        fputs("UNDECIDED: the configuration repeats a key of its scope, so devices may be missing", out);
    } else {
        fputs("GOOD: no bad link", out);
        status = MON_EXIT_GOOD;
    }
    fprintf(out, "; %u of %u devices measured over %u turns\n", measured, devices, check->turns);
    return status;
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
