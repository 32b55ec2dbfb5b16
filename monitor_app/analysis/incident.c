#include "incident.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "mon_text.h"

void incident_set_cause(struct incident *incident, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(incident->evidence.cause, sizeof(incident->evidence.cause), format, arguments);
    va_end(arguments);
}

const char *incident_kind_name(enum incident_kind kind)
{
    static const char *const names[INCIDENT_KINDS] = {"loss",     "latency",    "down",  "unmeasured",
                                                      "capacity", "congestion", "config"};
    return names[kind];
}

const char *incident_layer_name(enum incident_layer layer)
{
    static const char *const names[INCIDENT_LAYERS] = {"l1", "fabric", "switch", "host", "cluster"};
    return names[layer];
}

static const char *or_unknown(const char *address)
{
    return address[0] != '\0' ? address : "?";
}

static void describe_place(const struct incident *incident, char *text, size_t size)
{
    if (incident->layer == LAYER_CLUSTER) {
        snprintf(text, size, "the cluster");
        return;
    }
    if (incident->layer == LAYER_SWITCH || incident->layer == LAYER_HOST || incident->suspect_count == 0) {
        snprintf(text, size, "%s %s%s", incident_layer_name(incident->layer), or_unknown(incident->place),
                 incident->ambiguous ? " (not certain)" : "");
        return;
    }
    const struct suspect *first = &incident->suspects[0];
    char port[2 * TOPO_TEXT_SIZE + 8] = "";
    char others[48] = "";
    if (first->switch_name[0] != '\0' || first->switch_port[0] != '\0')
        snprintf(port, sizeof(port), " (%s%s%s)", first->switch_name,
                 first->switch_name[0] != '\0' && first->switch_port[0] != '\0' ? " " : "",
                 first->switch_port);
    if (incident->suspect_count > 1 && incident->ambiguous)
        snprintf(others, sizeof(others), " or %u more", incident->suspect_count - 1);
    else if (incident->suspect_count > 1)
        snprintf(others, sizeof(others), ", both ways");
    snprintf(text, size, "link %s -> %s%s%s", or_unknown(first->from), or_unknown(first->to), port, others);
}

void incident_describe(const struct incident *incident, char *text, size_t size)
{
    const struct evidence *evidence = &incident->evidence;
    char place[512];
    char amount[96] = "";
    describe_place(incident, place, sizeof(place));
    if (incident->kind == INCIDENT_LOSS && isfinite(evidence->loss_rate))
        snprintf(amount, sizeof(amount), ": %.*f%% lost", evidence->loss_rate < 0.01 ? 2 : 1,
                 evidence->loss_rate * 100);
    else if (isfinite(evidence->delay_us))
        snprintf(amount, sizeof(amount), ": +%.1f us%s", evidence->delay_us,
                 evidence->tail_only ? " in the tail" : "");
    snprintf(text, size, "%s on %s%s%s%s", incident_kind_name(incident->kind), place, amount,
             evidence->cause[0] != '\0' ? "; " : "", evidence->cause);
    kit_make_printable(text);
}
