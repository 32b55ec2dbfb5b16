/* The charts of the user guide: the worst ten as lines, over a band that holds all the others. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "mon_file.h"
#include "report_draw.h"
#include "report_output.h"

enum {
    WIDTH = 1100,
    HEIGHT = 520,
    LEFT = 78,
    RIGHT = 800,
    TOP = 50,
    BOTTOM = 460,
    LEGEND_LEFT = RIGHT + 18,
    LEGEND_STEP = 34,
    WORST = 10,
    TICKS = 7,
    BAND_COLOUR = 0xdfe5ec,
};

static const uint32_t colours[WORST] = {0xd7191c, 0x1f77b4, 0xf08c00, 0x2ca02c, 0x9467bd,
                                        0x8c564b, 0xe377c2, 0x17becf, 0xa3a41b, 0x3b4252};

struct chart {
    const char *file;
    const char *title;
    const struct report_series *series;
    bool of_paths;
    bool of_pass; /* a rate, drawn in percent, of which less is worse */
    bool with_band;
};

struct plot {
    cairo_t *cr;
    const struct report_data *data;
    const struct chart *chart;
    struct report_rank *ranks;
    uint32_t rank_count;
    uint32_t line_count;
    double *band_low; /* by turn of the span */
    double *band_high;
    double low;
    double high;
    double step;
};

static double shown(const struct plot *plot, double value)
{
    return plot->chart->of_pass ? value * 100 : value;
}

static double value_at(const struct plot *plot, uint32_t rank, uint32_t column)
{
    return shown(plot, report_series_get(plot->chart->series, plot->data->span.first + column,
                                         plot->ranks[rank].index));
}

static double x_of(const struct plot *plot, uint32_t column)
{
    return LEFT + (RIGHT - LEFT) * (column + 0.5) / plot->data->span.count;
}

static double y_of(const struct plot *plot, double value)
{
    return BOTTOM - (BOTTOM - TOP) * (value - plot->low) / (plot->high - plot->low);
}

/* 1, 2 or 5 times a power of ten. */
static double tick_step(double range)
{
    double power = pow(10, floor(log10(range / TICKS)));
    double times = range / TICKS / power;
    return power * (times > 5 ? 10 : times > 2 ? 5 : times > 1 ? 2 : 1);
}

static void measure(struct plot *plot)
{
    plot->low = plot->chart->of_pass ? 99 : 0;
    plot->high = plot->chart->of_pass ? 100 : 1;
    uint32_t drawn = plot->chart->with_band ? plot->rank_count : plot->line_count;
    for (uint32_t column = 0; column < plot->data->span.count; column++) {
        plot->band_low[column] = plot->band_high[column] = NAN;
        for (uint32_t rank = 0; rank < drawn; rank++) {
            double value = value_at(plot, rank, column);
            plot->low = fmin(plot->low, value);
            plot->high = fmax(plot->high, value);
            if (rank >= plot->line_count) {
                plot->band_low[column] = fmin(plot->band_low[column], value);
                plot->band_high[column] = fmax(plot->band_high[column], value);
            }
        }
    }
    double range = plot->high - plot->low;
    plot->step = tick_step(range);
    plot->low -= range * 0.03;
    plot->high += range * 0.03;
}

static void draw_axes(const struct plot *plot)
{
    cairo_t *cr = plot->cr;
    struct report_span span = plot->data->span;
    for (int tick = (int)ceil(plot->low / plot->step); tick * plot->step <= plot->high; tick++) {
        double y = y_of(plot, tick * plot->step);
        report_draw_line(cr, LEFT, y, RIGHT, y, 0.7, REPORT_RULE);
        report_draw_text(cr, LEFT - 8, y, (struct report_text){12, 1, 44, REPORT_INK, false}, "%g",
                         tick * plot->step);
    }
    uint64_t every = (uint64_t)fmax(1, tick_step(span.count + 1));
    for (uint32_t column = 0; column < span.count; column++) {
        if ((span.first + column) % every != 0)
            continue;
        double x = x_of(plot, column);
        report_draw_line(cr, x, BOTTOM, x, BOTTOM + 5, 1, REPORT_FAINT_INK);
        report_draw_text(cr, x, BOTTOM + 16, (struct report_text){12, 0.5, 0, REPORT_INK, false}, "%" PRIu64,
                         span.first + column);
    }
    report_draw_line(cr, LEFT, TOP, LEFT, BOTTOM, 1, REPORT_FAINT_INK);
    report_draw_line(cr, LEFT, BOTTOM, RIGHT, BOTTOM, 1, REPORT_FAINT_INK);
    report_draw_text(cr, (LEFT + RIGHT) / 2.0, BOTTOM + 40,
                     (struct report_text){13, 0.5, 0, REPORT_INK, false}, "Turn");
    report_draw_text(cr, 16, (TOP + BOTTOM) / 2.0, (struct report_text){13, 0.5, 0, REPORT_INK, true}, "%s",
                     plot->chart->of_pass ? "Pass rate (%)" : "Share of the P99 round trip (\xc2\xb5s)");
}

static void draw_band(const struct plot *plot)
{
    double width = (double)(RIGHT - LEFT) / plot->data->span.count;
    report_draw_colour(plot->cr, BAND_COLOUR);
    for (uint32_t column = 0; column < plot->data->span.count; column++) {
        double top = y_of(plot, plot->band_high[column]);
        if (!isnan(top))
            cairo_rectangle(plot->cr, x_of(plot, column) - width / 2, top - 1, width,
                            y_of(plot, plot->band_low[column]) - top + 2);
    }
    cairo_fill(plot->cr);
}

/* A turn without a value is a gap, and a value between two gaps is a dot. */
static void draw_series(const struct plot *plot, uint32_t rank)
{
    cairo_t *cr = plot->cr;
    bool joined = false;
    report_draw_colour(cr, colours[rank]);
    cairo_set_line_width(cr, rank == 0 ? 2.2 : 1.3);
    cairo_set_line_cap(cr, CAIRO_LINE_CAP_ROUND);
    for (uint32_t column = 0; column < plot->data->span.count; column++) {
        double x = x_of(plot, column);
        double y = y_of(plot, value_at(plot, rank, column));
        if (!isnan(y) && !joined) {
            cairo_new_sub_path(cr);
            cairo_arc(cr, x, y, 0.8, 0, 2 * M_PI);
        } else if (!isnan(y)) {
            cairo_line_to(cr, x, y);
        }
        joined = !isnan(y);
    }
    cairo_stroke(cr);
}

static void draw_legend(const struct plot *plot)
{
    const struct topo_device *devices = plot->data->topo->devices;
    struct report_text name = {12, 0, WIDTH - LEGEND_LEFT - 34, REPORT_INK, false};
    struct report_text note = {10, 0, name.max_width, REPORT_FAINT_INK, false};
    const char *unit = plot->chart->of_pass ? "%" : " \xc2\xb5s";
    double y = TOP + 8;
    for (uint32_t rank = 0; rank < plot->line_count; rank++) {
        uint32_t index = plot->ranks[rank].index;
        double mean = shown(plot, plot->ranks[rank].mean);
        report_draw_line(plot->cr, LEGEND_LEFT, y, LEGEND_LEFT + 18, y, 3, colours[rank]);
        if (plot->chart->of_paths) {
            struct flow flow = plot->data->flows.items[index];
            report_draw_text(plot->cr, LEGEND_LEFT + 26, y, name, "%s \xe2\x86\x92 %s", devices[flow.from].ip,
                             devices[flow.to].ip);
            report_draw_text(plot->cr, LEGEND_LEFT + 26, y + 14, note, "mean %.2f%s; %s \xe2\x86\x92 %s",
                             mean, unit, devices[flow.from].label, devices[flow.to].label);
        } else {
            const struct topo_device *device = &devices[index];
            report_draw_text(plot->cr, LEGEND_LEFT + 26, y, name, "%s \xe2\x80\x93 %s", device->ip,
                             device->tor);
            report_draw_text(plot->cr, LEGEND_LEFT + 26, y + 14, note, "mean %.2f%s; %s %s %s", mean, unit,
                             device->label, device->switch_name, device->switch_port);
        }
        y += LEGEND_STEP;
    }
    if (plot->chart->with_band && plot->rank_count > plot->line_count) {
        report_draw_box(plot->cr, LEGEND_LEFT, y - 6, 18, 12, BAND_COLOUR);
        report_draw_text(plot->cr, LEGEND_LEFT + 26, y, name, "range of the other %u",
                         plot->rank_count - plot->line_count);
    }
}

static bool write_chart(const struct report_data *data, const struct chart *chart, const char *folder,
                        struct mon_error *err)
{
    struct plot plot = {.cr = report_draw_begin(WIDTH, HEIGHT), .data = data, .chart = chart};
    plot.ranks = report_series_rank(chart->series, data->span, !chart->of_pass, &plot.rank_count);
    plot.line_count = plot.rank_count < WORST ? plot.rank_count : WORST;
    plot.band_low = mon_calloc(data->span.count, sizeof(*plot.band_low));
    plot.band_high = mon_calloc(data->span.count, sizeof(*plot.band_high));
    measure(&plot);
    report_draw_text(plot.cr, LEFT, 24, (struct report_text){.size = 16, .rgb = REPORT_INK}, "%s",
                     chart->title);
    draw_band(&plot);
    draw_axes(&plot);
    for (uint32_t rank = plot.line_count; rank-- > 0;)
        draw_series(&plot, rank);
    draw_legend(&plot);
    if (plot.rank_count == 0)
        report_draw_text(plot.cr, (LEFT + RIGHT) / 2.0, (TOP + BOTTOM) / 2.0,
                         (struct report_text){15, 0.5, 0, REPORT_FAINT_INK, false},
                         "This run has no such measurements.");
    free(plot.band_high);
    free(plot.band_low);
    free(plot.ranks);
    return report_draw_end(plot.cr, folder, chart->file, err);
}

static bool write_table(const struct report_data *data, const char *folder, struct mon_error *err)
{
    uint32_t count = 0;
    struct report_rank *ranks = report_series_rank(&data->path_latency_us, data->span, true, &count);
    char *text = NULL;
    size_t size = 0;
    FILE *out = mon_open_text(&text, &size);
    fputs("rank\tavg_l2_path_lat\tpair\tpath\n", out);
    for (uint32_t i = 0; i < count && i < WORST; i++) {
        struct flow flow = data->flows.items[ranks[i].index];
        const struct path *path = path_set_find(data->paths, flow, PATH_REQUEST);
        const char *hops[PATH_MAX_HOPS];
        size_t hop_count = path != NULL ? path_set_texts(data->paths, path, hops) : 0;
        fprintf(out, "%u\t%f\t%s->%s\tsport=%u;", i + 1, ranks[i].mean, data->topo->devices[flow.from].label,
                data->topo->devices[flow.to].label, flow.sport);
        for (size_t j = 0; j < hop_count; j++)
            fprintf(out, "%s%s", j != 0 ? "->" : "", *hops[j] != '\0' ? hops[j] : "*");
        fputc('\n', out);
    }
    mon_close_text(out);
    char *path = mon_format("%s/l2_latency_top10.txt", folder);
    bool ok = mon_write_file(path, text, size, 0644, err);
    free(path);
    free(text);
    free(ranks);
    return ok;
}

bool report_write_plots(const struct report_data *data, const char *folder, struct mon_error *err)
{
    const struct chart charts[] = {
        {"l1_latency.png", "Latency of access links (L1), slowest first", &data->link_latency_us, false,
         false, true},
        {"l1_passrate.png", "Pass rate of access links (L1), lowest first", &data->link_pass, false, true,
         true},
        {"l2_passrate.png", "Pass rate of paths across domains (L2), lowest first", &data->path_pass, true,
         true, true},
        {"l2_latency_top10.png", "The ten slowest paths across domains (L2), less their access links",
         &data->path_latency_us, true, false, false},
    };
    for (size_t i = 0; i < MON_COUNT(charts); i++) {
        if (!write_chart(data, &charts[i], folder, err))
            return false;
    }
    return write_table(data, folder, err);
}
