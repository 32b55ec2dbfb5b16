#include "watch_metrics.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "lookup.h"
#include "mon_text.h"

#define PREFIX "hcomm_monitor_"
#define SECONDS_PER_US 1e-6

struct page {
    FILE *out;
    const struct watch_metrics *metrics;
    const struct topology *topo;
    const struct rundir *run;
    const struct assessment *result;
};

static void family(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help, name, type);
}

/* What is unknown has no sample, so that it is never graphed as a value. */
static void gauge(FILE *out, const char *name, const char *help, double value)
{
    family(out, name, "gauge", help);
    if (isfinite(value))
        fprintf(out, PREFIX "%s %.15g\n", name, value);
}

static void label(FILE *out, const char *lead, const char *value)
{
    char printable[TOPO_HOST_SIZE];
    mon_copy_text(printable, sizeof(printable), value);
    kit_make_printable(printable);
    fprintf(out, "%s=\"", lead);
    for (const char *at = printable; *at != '\0'; at++) {
        if (*at == '"' || *at == '\\')
            fputc('\\', out);
        fputc(*at, out);
    }
    fputc('"', out);
}

static void write_process(FILE *out, const struct watch_metrics *metrics)
{
    family(out, "build_info", "gauge", "The controller's version.");
    fputs(PREFIX "build_info{version=\"" HCOMM_NIC_VERSION_STRING "\"} 1\n", out);
    gauge(out, "start_time_seconds", "When the controller started.", metrics->start_time_s);
    family(out, "turns_total", "counter", "Turns finished.");
    fprintf(out, PREFIX "turns_total %" PRIu64 "\n", metrics->turns);
}

static void write_coverage(const struct page *page)
{
    FILE *out = page->out;
    const struct assessment *result = page->result;
    gauge(out, "last_turn_timestamp_seconds", "When the last turn was measured.", result->time_s);
    gauge(out, "hosts", "Hosts in the probe scope.", page->topo->host_count);
    gauge(out, "hosts_missing", "Hosts with no measured device in the last turn.",
          result->missing_host_count);
    gauge(out, "devices", "Devices in the probe scope.", page->topo->device_count);
    gauge(out, "devices_measured", "Devices measured in the last turn.", result->measured_device_count);
    gauge(out, "paths", "Paths in the probe plan.", result->task_count);
    gauge(out, "paths_measured", "Paths measured in the last turn.", result->measured_task_count);
}

static void write_verdict(const struct page *page)
{
    const struct standing *standing = &page->result->standing;
    family(page->out, "verdict", "gauge", "1 for the verdict on the cluster, and 0 for the others.");
    for (enum verdict verdict = 0; verdict < VERDICTS; verdict++)
        fprintf(page->out, PREFIX "verdict{verdict=\"%s\"} %d\n", verdict_name(verdict),
                verdict == verdict_of(standing));
    gauge(page->out, "doubts",
          "Signs of a fault that are no incident: waiting, under a window or unexplained.",
          standing->doubt_count);
    gauge(page->out, "links_unprobed", "Known links that no probe crosses.",
          standing->not_seen.unprobed_links);
    bool sees_loss = standing->not_seen.least_loss > 0 && !standing->not_seen.loss_hidden_by_retries;
    gauge(page->out, "least_loss_ratio", "The least loss that would have shown on every probed link.",
          sees_loss ? standing->not_seen.least_loss : NAN);
}

static void write_by_kind(FILE *out, const char *name, const uint64_t *counts)
{
    for (enum incident_kind kind = 0; kind < INCIDENT_KINDS; kind++) {
        for (enum incident_layer layer = 0; layer < INCIDENT_LAYERS; layer++)
            fprintf(out, PREFIX "%s{kind=\"%s\",layer=\"%s\"} %" PRIu64 "\n", name, incident_kind_name(kind),
                    incident_layer_name(layer), *counts++);
    }
}

/* The labels name the place and not the incident's number, so a link that flaps keeps one series. */
static char *incident_labels(const struct topology *topo, const struct incident *incident)
{
    static const struct suspect none = {.device = TOPO_NONE};
    const struct suspect *first = incident->suspect_count != 0 ? &incident->suspects[0] : &none;
    const struct suspect *link =
        incident->layer == LAYER_L1 || incident->layer == LAYER_FABRIC ? first : &none;
    bool one_switch = incident->layer != LAYER_HOST && incident->layer != LAYER_CLUSTER;
    for (uint32_t i = 1; one_switch && i < incident->suspect_count; i++)
        one_switch = strcmp(incident->suspects[i].switch_name, first->switch_name) == 0;
    char *place = incident->place[0] != '\0' || incident->layer == LAYER_CLUSTER
                      ? mon_strdup(incident->place)
                      : mon_format("%s -> %s", first->from, first->to);
    char *text = NULL;
    size_t size = 0;
    FILE *out = mon_open_text(&text, &size);
    label(out, "kind", incident_kind_name(incident->kind));
    label(out, ",layer", incident_layer_name(incident->layer));
    label(out, ",confidence", incident->ambiguous ? "ambiguous" : "identified");
    label(out, ",place", place);
    label(out, ",host",
          link->device != TOPO_NONE ? topo->hosts[topo->devices[link->device].host].address : "");
    label(out, ",switch", one_switch ? first->switch_name : "");
    label(out, ",port", link->switch_port);
    mon_close_text(out);
    free(place);
    return text;
}

static void write_incidents(const struct page *page)
{
    FILE *out = page->out;
    const struct assessment *result = page->result;
    uint64_t open[INCIDENT_KINDS * INCIDENT_LAYERS] = {0};
    for (uint32_t i = 0; i < result->open_count; i++)
        open[result->open[i]->kind * INCIDENT_LAYERS + result->open[i]->layer]++;
    family(out, "incidents_open", "gauge", "Incidents that are open.");
    write_by_kind(out, "incidents_open", open);
    family(out, "incidents_raised_total", "counter", "Incidents raised.");
    write_by_kind(out, "incidents_raised_total", page->metrics->raised);

    family(out, "incident_start_time_seconds", "gauge", "When an open incident was raised.");
    struct name_table written = {0};
    uint32_t listed = 0;
    /* Many hosts that are merely unmeasured must not crowd out a bad link. */
    for (int unmeasured = 0; unmeasured <= 1; unmeasured++) {
        for (uint32_t i = 0; i < result->open_count && listed < page->metrics->max_incidents; i++) {
            const struct incident *incident = result->open[i];
            if ((incident->kind == INCIDENT_UNMEASURED) != unmeasured)
                continue;
            char *labels = incident_labels(page->topo, incident);
            if (name_table_find(&written, labels) == LOOKUP_NONE) {
                name_table_add(&written, labels);
                fprintf(out, PREFIX "incident_start_time_seconds{%s} %.3f\n", labels,
                        incident->raised_time_s);
            }
            free(labels);
            listed++;
        }
    }
    name_table_free(&written);
    gauge(out, "incidents_unlisted", "Open incidents beyond prometheus.max_incidents.",
          result->open_count - listed);
}

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

/* A solved rate can stray past its range. */
static double as_ratio(double pass_rate)
{
    return isnan(pass_rate) ? NAN : fmin(fmax(pass_rate, 0), 1);
}

static void write_spread(const struct page *page, bool fabric)
{
    const struct assessment *result = page->result;
    uint32_t count = fabric ? result->l2_count : page->topo->device_count;
    double *latencies_s = mon_calloc(count, sizeof(*latencies_s));
    uint32_t known = 0;
    double least_pass = NAN;
    for (uint32_t i = 0; i < count; i++) {
        double latency_us = fabric ? result->l2[i].latency_us : result->links[i].latency_us;
        if (isfinite(latency_us))
            latencies_s[known++] = latency_us * SECONDS_PER_US;
        least_pass =
            fmin(least_pass, as_ratio(fabric ? result->l2[i].pass_rate : result->links[i].pass_rate));
    }
    qsort(latencies_s, known, sizeof(*latencies_s), compare_doubles);
    gauge(page->out, fabric ? "fabric_latency_median_seconds" : "access_latency_median_seconds",
          "The median share of the P99 round trip in the last turn.",
          known != 0 ? latencies_s[known / 2] : NAN);
    gauge(page->out, fabric ? "fabric_latency_max_seconds" : "access_latency_max_seconds",
          "The largest share of the P99 round trip in the last turn.",
          known != 0 ? latencies_s[known - 1] : NAN);
    gauge(page->out, fabric ? "fabric_pass_min_ratio" : "access_pass_min_ratio",
          "The lowest pass rate in the last turn.", least_pass);
    free(latencies_s);
}

static void choose_links(const struct page *page, struct index_list *chosen)
{
    uint32_t device_count = page->topo->device_count;
    uint32_t limit = page->metrics->max_links;
    bool *suspected = mon_calloc(device_count, sizeof(*suspected));
    for (uint32_t i = 0; i < page->result->open_count; i++) {
        const struct incident *incident = page->result->open[i];
        for (uint32_t j = 0; incident->kind != INCIDENT_UNMEASURED && j < incident->suspect_count; j++) {
            if (incident->suspects[j].device != TOPO_NONE)
                suspected[incident->suspects[j].device] = true;
        }
    }
    for (uint32_t i = 0; i < device_count && chosen->count < limit; i++) {
        if (device_count <= limit || suspected[i])
            index_list_add(chosen, i);
    }
    free(suspected);
}

static void link_sample(const struct page *page, const char *name, uint32_t index, const char *extra,
                        double value)
{
    const struct topo_device *device = &page->topo->devices[index];
    if (!isfinite(value))
        return;
    fprintf(page->out, PREFIX "%s", name);
    label(page->out, "{host", page->topo->hosts[device->host].address);
    label(page->out, ",device", device->id);
    label(page->out, ",address", device->ip);
    label(page->out, ",tor", device->tor);
    fprintf(page->out, "%s} %.15g\n", extra, value);
}

static const char *const counter_labels[COUNTER_KINDS] = {
    ",signal=\"pfc\",direction=\"tx\"", ",signal=\"pfc\",direction=\"rx\"",
    ",signal=\"cnp\",direction=\"tx\"", ",signal=\"cnp\",direction=\"rx\""};

static void write_congestion(const struct page *page)
{
    uint64_t totals[COUNTER_KINDS] = {0};
    uint32_t counted = 0;
    for (uint32_t i = 0; i < page->topo->device_count; i++) {
        const uint64_t *counts = rundir_counter_totals(page->run, i);
        counted += rundir_counters_are_current(page->run, i);
        for (size_t kind = 0; kind < COUNTER_KINDS; kind++)
            totals[kind] += counts[kind];
    }
    gauge(page->out, "devices_counted", "Devices whose PFC and CNP counters are being read.", counted);
    family(page->out, "congestion_packets_total", "counter", "PFC and CNP packets of those devices.");
    for (size_t kind = 0; counted != 0 && kind < COUNTER_KINDS; kind++)
        fprintf(page->out, PREFIX "congestion_packets_total{%s} %" PRIu64 "\n", counter_labels[kind] + 1,
                totals[kind]);
}

static void write_links(const struct page *page)
{
    const struct link_result *links = page->result->links;
    struct index_list chosen = {0};
    choose_links(page, &chosen);
    family(page->out, "link_latency_seconds", "gauge", "An access link's share of the P99 round trip.");
    for (uint32_t i = 0; i < chosen.count; i++)
        link_sample(page, "link_latency_seconds", chosen.items[i], "",
                    links[chosen.items[i]].latency_us * SECONDS_PER_US);
    family(page->out, "link_pass_ratio", "gauge", "The share of probes that an access link lets through.");
    for (uint32_t i = 0; i < chosen.count; i++)
        link_sample(page, "link_pass_ratio", chosen.items[i], "", as_ratio(links[chosen.items[i]].pass_rate));
    family(page->out, "link_congestion_packets_total", "counter", "PFC and CNP packets of a device.");
    for (uint32_t i = 0; i < chosen.count; i++) {
        const uint64_t *counts = rundir_counter_totals(page->run, chosen.items[i]);
        bool known = rundir_counters_are_current(page->run, chosen.items[i]);
        for (size_t kind = 0; known && kind < COUNTER_KINDS; kind++)
            link_sample(page, "link_congestion_packets_total", chosen.items[i], counter_labels[kind],
                        (double)counts[kind]);
    }
    index_list_free(&chosen);
}

char *watch_metrics_before_turns(const struct watch_metrics *metrics)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = mon_open_text(&text, &size);
    write_process(out, metrics);
    mon_close_text(out);
    return text;
}

char *watch_metrics_turn(struct watch_metrics *metrics, const struct topology *topo, const struct rundir *run,
                         const struct assessment *result)
{
    metrics->turns++;
    for (uint32_t i = 0; i < result->event_count; i++)
        metrics->raised[result->events[i]->kind * INCIDENT_LAYERS + result->events[i]->layer] +=
            !result->events[i]->cleared;
    char *text = NULL;
    size_t size = 0;
    struct page page = {mon_open_text(&text, &size), metrics, topo, run, result};
    write_process(page.out, metrics);
    write_verdict(&page);
    write_coverage(&page);
    write_incidents(&page);
    write_spread(&page, false);
    write_spread(&page, true);
    write_congestion(&page);
    write_links(&page);
    mon_close_text(page.out);
    return text;
}
