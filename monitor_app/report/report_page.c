/*
 * report.html: page.html, page.css and page.js around the run's data. Text from the run travels only as JSON
 * strings, and page.js puts it only into text nodes.
 */
#include <limits.h>
#include <math.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "mon_file.h"
#include "mon_text.h"
#include "report_output.h"

extern const char report_page_markup[];
extern const char report_page_style[];
extern const char report_page_script[];

enum {
    MAX_INCIDENTS = 2000,
    MAX_SUSPECTS = 8,
    WORST_PATHS = 10,
    CODES_PER_UNIT = 1000,
    CODE_UNKNOWN = INT16_MIN,
};

static json_t *text(const char *untrusted)
{
    char *copy = mon_strdup(untrusted);
    kit_make_printable(copy);
    json_t *string = json_string(copy);
    free(copy);
    return string;
}

static json_t *number(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

static json_t *tenths(double value)
{
    return json_real(round(value * 10) / 10);
}

static json_t *index_or_null(uint32_t index)
{
    return index != TOPO_NONE ? json_integer(index) : json_null();
}

static double loss_percent(double pass_rate)
{
    return isnan(pass_rate) ? NAN : fmin(fmax(100 * (1 - pass_rate), 0), 100);
}

static double unchanged(double value)
{
    return value;
}

static json_t *deflated(const uint8_t *bytes, size_t size)
{
    uLongf packed_size = compressBound(size);
    uint8_t *packed = mon_calloc(packed_size, 1);
    /* With that much room it can fail only for want of memory. */
    packed =
        mon_allocated(compress2(packed, &packed_size, bytes, size, Z_BEST_SPEED) == Z_OK ? packed : NULL);
    unsigned char *encoded = mon_calloc(packed_size / 3 + 2, 4);
    EVP_EncodeBlock(encoded, packed, (int)packed_size);
    json_t *string = json_string((const char *)encoded);
    free(encoded);
    free(packed);
    return string;
}

/*
 * Devices by turns, as 16-bit codes of asinh(value), which keep three digits at any magnitude. All the low
 * bytes come before all the high ones, which compress well.
 */
static json_t *matrix(const struct report_data *data, const struct report_series *series,
                      struct report_span span, double (*convert)(double))
{
    size_t cells = (size_t)data->topo->device_count * span.count;
    uint8_t *bytes = mon_calloc(cells, 2);
    for (uint32_t device = 0; device < data->topo->device_count; device++) {
        for (uint32_t i = 0; i < span.count; i++) {
            double value = convert(report_series_get(series, span.first + i, device));
            double code = isnan(value)
                              ? CODE_UNKNOWN
                              : fmin(fmax(round(asinh(value) * CODES_PER_UNIT), -INT16_MAX), INT16_MAX);
            size_t cell = (size_t)device * span.count + i;
            bytes[cell] = (uint8_t)(int)code;
            bytes[cells + cell] = (uint8_t)((uint16_t)(int)code >> 8);
        }
    }
    json_t *packed = deflated(bytes, 2 * cells);
    free(bytes);
    return packed;
}

static json_t *describe_box(const struct report_box *box)
{
    return json_pack("[ooooi]", tenths(box->x), tenths(box->y), tenths(box->width), tenths(box->height),
                     box->mark);
}

static json_t *describe_devices(const struct report_data *data, const struct report_layout *layout)
{
    json_t *list = json_array();
    for (uint32_t i = 0; i < data->topo->device_count; i++) {
        const struct topo_device *device = &data->topo->devices[i];
        int missed = 0;
        for (uint32_t column = 0; column < data->span.count; column++)
            missed += !isnan(report_series_get(&data->missing, data->span.first + column, i));
        json_array_append_new(list, json_pack("[oooooooi]", text(device->ip), text(device->tor),
                                              text(data->topo->hosts[device->host].address), text(device->id),
                                              text(device->switch_name), text(device->switch_port),
                                              describe_box(&layout->devices[i]), missed));
    }
    return list;
}

static json_t *describe_layout(const struct report_data *data, const struct report_layout *layout)
{
    json_t *switches = json_array();
    json_t *lines = json_array();
    for (uint32_t i = 0; i < layout->switch_count; i++) {
        const struct report_box *box = &layout->switches[i];
        if (box->width != 0)
            json_array_append_new(switches,
                                  json_pack("[ooob]", describe_box(box), text(box->name), text(box->address),
                                            i < data->topo->domain_count && !layout->tree));
    }
    for (uint32_t i = 0; i < layout->line_count; i++) {
        const struct report_line *line = &layout->lines[i];
        json_array_append_new(lines,
                              json_pack("[ooooiooo]", tenths(line->x1), tenths(line->y1), tenths(line->x2),
                                        tenths(line->y2), line->mark, index_or_null(line->device),
                                        text(line->from), text(line->to)));
    }
    return json_pack("{s:i, s:f, s:b, s:b, s:o, s:o}", "width", REPORT_LAYOUT_WIDTH, "height", layout->height,
                     "tree", layout->tree, "linksOmitted", layout->links_omitted, "switches", switches,
                     "lines", lines);
}

static json_t *describe_incident(const struct incident *incident)
{
    json_t *suspects = json_array();
    for (uint32_t i = 0; i < incident->suspect_count && i < MAX_SUSPECTS; i++) {
        const struct suspect *suspect = &incident->suspects[i];
        json_array_append_new(suspects,
                              json_pack("{s:o, s:o, s:o, s:o, s:o}", "device", index_or_null(suspect->device),
                                        "from", text(suspect->from), "to", text(suspect->to), "name",
                                        text(suspect->switch_name), "port", text(suspect->switch_port)));
    }
    const struct evidence *evidence = &incident->evidence;
    bool congested = false;
    for (size_t kind = 0; kind < COUNTER_KINDS; kind++)
        congested = congested || evidence->congestion[kind] != 0;
    json_t *cleared = incident->cleared ? json_pack("[Io]", (json_int_t)incident->cleared_turn,
                                                    number(incident->cleared_time_s))
                                        : json_null();
    return json_pack("{s:I, s:s, s:s, s:b, s:o, s:[Io], s:o, s:o, s:I, s:o, s:o, s:o, s:I, s:b, s:b, s:o}",
                     "id", (json_int_t)incident->id, "kind", incident_kind_name(incident->kind), "layer",
                     incident_layer_name(incident->layer), "ambiguous", incident->ambiguous, "place",
                     text(incident->place), "raised", (json_int_t)incident->raised_turn,
                     number(incident->raised_time_s), "cleared", cleared, "suspects", suspects,
                     "suspectCount", (json_int_t)incident->suspect_count, "loss", number(evidence->loss_rate),
                     "delay", number(evidence->delay_us), "baseline", number(evidence->baseline_us), "paths",
                     (json_int_t)evidence->paths, "tailOnly", evidence->tail_only, "congested", congested,
                     "cause", text(evidence->cause));
}

/* Open faults, then what is unmeasured, then what has cleared; the newest of each first. */
static json_t *describe_incidents(const struct incident_list *incidents)
{
    json_t *list = json_array();
    json_int_t counts[REPORT_MARKS] = {[REPORT_CLEARED] = (json_int_t)incidents->dropped};
    for (enum report_mark mark = REPORT_FAULTY; mark > REPORT_HEALTHY; mark--) {
        for (uint32_t i = incidents->count; i-- > 0;) {
            if (report_mark_of(&incidents->items[i]) != mark)
                continue;
            counts[mark]++;
            if (json_array_size(list) < MAX_INCIDENTS)
                json_array_append_new(list, describe_incident(&incidents->items[i]));
        }
    }
    return json_pack("{s:o, s:I, s:I, s:I}", "list", list, "faulty", counts[REPORT_FAULTY], "unmeasured",
                     counts[REPORT_UNMEASURED], "cleared", counts[REPORT_CLEARED]);
}

static json_t *describe_hops(const struct report_data *data, struct flow flow, enum path_direction direction)
{
    const struct path *path = path_set_find(data->paths, flow, direction);
    json_t *hops = json_array();
    for (uint32_t i = 0; path != NULL && i < path->hop_count; i++)
        json_array_append_new(hops, text(path_set_hop_text(data->paths, path->hops[i])));
    return hops;
}

static json_t *describe_worst_paths(const struct report_data *data, bool by_loss)
{
    uint32_t count = 0;
    struct report_rank *ranks =
        report_series_rank(by_loss ? &data->path_pass : &data->path_latency_us, data->span, !by_loss, &count);
    json_t *list = json_array();
    for (uint32_t i = 0; i < count && i < WORST_PATHS && (!by_loss || ranks[i].mean < 1); i++) {
        struct flow flow = data->flows.items[ranks[i].index];
        json_array_append_new(list, json_pack("{s:i, s:i, s:i, s:o, s:o, s:o}", "from", (int)flow.from, "to",
                                              (int)flow.to, "sport", flow.sport, "mean",
                                              number(by_loss ? loss_percent(ranks[i].mean) : ranks[i].mean),
                                              "request", describe_hops(data, flow, PATH_REQUEST), "reply",
                                              describe_hops(data, flow, PATH_REPLY)));
    }
    free(ranks);
    return list;
}

static json_t *describe_coverage(const struct report_data *data)
{
    static const char *const names[] = {[REPORT_TIME_OFFSET_S] = "time",
                                        [REPORT_DEVICES_MEASURED] = "devices",
                                        [REPORT_PATHS_PLANNED] = "planned",
                                        [REPORT_PATHS_MEASURED] = "paths"};
    if (!data->coverage.any)
        return json_null();
    json_t *coverage = json_object();
    for (uint32_t i = 0; i < MON_COUNT(names); i++) {
        json_t *values = json_array();
        double base = i == REPORT_TIME_OFFSET_S ? data->time_base_s : 0;
        for (uint32_t column = 0; column < data->span.count; column++)
            json_array_append_new(
                values, number(base + report_series_get(&data->coverage, data->span.first + column, i)));
        json_object_set_new(coverage, names[i], values);
    }
    return coverage;
}

static json_t *describe_counters(const struct report_data *data)
{
    json_t *values = json_array();
    for (size_t kind = 0; kind < COUNTER_KINDS; kind++)
        json_array_append_new(values, matrix(data, &data->counters[kind], data->counter_span, unchanged));
    return json_pack("{s:I, s:I, s:b, s:o}", "first", (json_int_t)data->counter_span.first, "count",
                     (json_int_t)data->counter_span.count, "byTurn", data->counters_by_turn, "values",
                     values);
}

static json_t *describe_gaps(const struct report_data *data)
{
    json_t *notes = json_array();
    json_t *columns = json_array();
    for (uint32_t i = 0; i < data->notes.count; i++)
        json_array_append_new(notes, text(data->notes.names[i]));
    for (uint32_t column = 0; column < data->span.count; column++) {
        if (!isnan(report_series_get(&data->blank, data->span.first + column, REPORT_NO_LATENCIES)))
            json_array_append_new(columns, json_integer(column));
    }
    return json_pack("{s:o, s:o, s:b}", "notes", notes, "blankColumns", columns, "alerts",
                     data->alerts_are_short);
}

static json_t *describe_run(const struct report_data *data, const struct report_layout *layout)
{
    char resolved[PATH_MAX];
    const char *path = realpath(data->dir, resolved);
    json_t *run = json_pack("{s:o, s:s, s:I, s:I, s:b, s:I}", "name",
                            text(path != NULL ? strrchr(path, '/') + 1 : data->dir), "version",
                            HCOMM_NIC_VERSION_STRING, "first", (json_int_t)data->span.first, "count",
                            (json_int_t)data->span.count, "fromWarnings", data->from_warnings, "pathCount",
                            (json_int_t)data->flows.count);
    json_object_set_new(run, "verdict", text(data->verdict != NULL ? data->verdict : ""));
    json_object_set_new(run, "devices", describe_devices(data, layout));
    json_object_set_new(run, "layout", describe_layout(data, layout));
    json_object_set_new(run, "incidents", describe_incidents(&data->incidents));
    json_object_set_new(run, "latency", matrix(data, &data->link_latency_us, data->span, unchanged));
    json_object_set_new(run, "loss", matrix(data, &data->link_pass, data->span, loss_percent));
    json_object_set_new(run, "counters", describe_counters(data));
    json_object_set_new(run, "slowPaths", describe_worst_paths(data, false));
    json_object_set_new(run, "lossyPaths", describe_worst_paths(data, true));
    json_object_set_new(run, "coverage", describe_coverage(data));
    json_object_set_new(run, "gaps", describe_gaps(data));
    return run;
}

/* With no '<' in it, no string can end the script element that holds it. */
static int write_without_tags(const char *bytes, size_t size, void *out)
{
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] == '<')
            fputs("\\u003c", out);
        else
            fputc_unlocked(bytes[i], out);
    }
    return 0;
}

bool report_write_page(const struct report_data *data, const struct report_layout *layout, const char *folder,
                       struct mon_error *err)
{
    json_t *run = describe_run(data, layout);
    char *page = NULL;
    size_t size = 0;
    FILE *out = mon_open_text(&page, &size);
    fprintf(out, "%s<style>\n%s</style>\n<script id=\"run\" type=\"application/json\">", report_page_markup,
            report_page_style);
    bool ok = json_dump_callback(run, write_without_tags, out,
                                 JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(13)) == 0 ||
              mon_fail(err, "out of memory");
    fprintf(out, "</script>\n<script>\n%s</script>\n", report_page_script);
    mon_close_text(out);
    json_decref(run);
    char *path = mon_format("%s/" REPORT_PAGE_FILE, folder);
    ok = ok && mon_make_directories(folder, 0755, err) && mon_write_file(path, page, size, 0644, err);
    free(path);
    free(page);
    return ok;
}
